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


# Plain integers, since kernels compute with them. NO_FAULT is only ever a value of `Fleet.fault`.
(
    NO_FAULT,
    NO_STATE,
    NO_TARGET,
    TRACKING,
    ARRIVING,
    REACHED,
    UNREACHABLE,
    AT_LIMIT,
    SINGULAR,
    BLOCKED,
    OLD_STATE,
    OLD_TARGET,
    LAGGING,
    CLOCK_JUMPED,
    PAUSED,
) = range(15)

REASONS = {
    NO_STATE: (Code.WAITING, "Waiting for joint states of {joints}."),
    NO_TARGET: (Code.WAITING, "Waiting for a target."),
    TRACKING: (Code.TRACKING, "Moving towards the target."),
    ARRIVING: (Code.TRACKING, "The command is on the target; the robot is not there yet."),
    REACHED: (Code.REACHED, "The target is reached."),
    UNREACHABLE: (Code.UNREACHABLE, "The target is unreachable from here; at the closest pose."),
    AT_LIMIT: (Code.AT_LIMIT, "A joint limit is in the way: {joints}."),
    SINGULAR: (Code.NEAR_SINGULARITY, "Near a singularity: the tip moves slowly."),
    BLOCKED: (Code.BLOCKED, "The way is blocked by an obstacle or by the robot itself."),
    OLD_STATE: (Code.STALE, "Stopped: the joint states went stale."),
    OLD_TARGET: (Code.STALE, "Stopped: the target went stale."),
    LAGGING: (Code.STALE, "Stopped: the robot lags too far behind its command."),
    CLOCK_JUMPED: (Code.STALE, "Stopped: the clock jumped back, so the joint states are stale."),
    PAUSED: (Code.PAUSED, "Paused."),
}
