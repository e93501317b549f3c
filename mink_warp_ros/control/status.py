"""What a robot is doing: a public code, and the finer reason that picks its sentence."""

from enum import IntEnum


class Code(IntEnum):
    """The constants of the IKStatus message."""

    WAITING = 0
    TRACKING = 1
    REACHED = 2
    UNREACHABLE = 3
    AT_LIMIT = 4
    NEAR_SINGULARITY = 5
    BLOCKED = 6
    STALE = 7
    PAUSED = 8
    REJECTED = 9


class Reason:
    """Plain integers, since kernels compute with them. `NO_FAULT` is never a robot's reason."""

    NO_FAULT, NO_STATE, NO_TARGET, TRACKING, ARRIVING, REACHED, UNREACHABLE, AT_LIMIT = range(8)
    SINGULAR, BLOCKED, OLD_STATE, OLD_TARGET, LAGGING, CLOCK_JUMPED, PAUSED = range(8, 15)


REASONS = {
    Reason.NO_STATE: (Code.WAITING, "Waiting for joint states of {joints}."),
    Reason.NO_TARGET: (Code.WAITING, "Waiting for a target."),
    Reason.TRACKING: (Code.TRACKING, "Moving towards the target."),
    Reason.ARRIVING: (Code.TRACKING, "The command is on the target; the robot is not there yet."),
    Reason.REACHED: (Code.REACHED, "The target is reached."),
    Reason.UNREACHABLE: (
        Code.UNREACHABLE,
        "The target is unreachable from here; at the closest pose.",
    ),
    Reason.AT_LIMIT: (Code.AT_LIMIT, "A joint limit is in the way: {joints}."),
    Reason.SINGULAR: (Code.NEAR_SINGULARITY, "Near a singularity: the tip moves slowly."),
    Reason.BLOCKED: (Code.BLOCKED, "The way is blocked by an obstacle or by the robot itself."),
    Reason.OLD_STATE: (Code.STALE, "Stopped: the joint states went stale."),
    Reason.OLD_TARGET: (Code.STALE, "Stopped: the target went stale."),
    Reason.LAGGING: (Code.STALE, "Stopped: the robot lags too far behind its command."),
    Reason.CLOCK_JUMPED: (
        Code.STALE,
        "Stopped: the clock jumped back, so the joint states are stale.",
    ),
    Reason.PAUSED: (Code.PAUSED, "Paused."),
}
