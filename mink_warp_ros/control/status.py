"""What a robot is doing: a public code, and the finer reason that picks its sentence."""

from enum import IntEnum, auto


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


class Reason(IntEnum):
    """Why a robot has its `Code`. Kernels compute it; `REASONS` has the code and the sentence."""

    NO_FAULT = 0  # never a robot's status
    # Without a target
    NO_TARGET = auto()
    OLD_TARGET = auto()
    STOPPED = auto()
    # Tracking
    TRACKING = auto()
    ARRIVING = auto()
    REACHED = auto()
    UNREACHABLE = auto()
    POSITION_ONLY = auto()
    AT_LIMIT = auto()
    SINGULAR = auto()
    BLOCKED = auto()
    # Moves
    COMPILING = auto()
    PLANNING = auto()
    MOVING = auto()
    OFF_GOAL = auto()
    MOVED = auto()
    NO_SOLUTION = auto()
    NO_WAY = auto()
    MOVE_ENDED = auto()
    # Faults
    PAUSED = auto()
    HALTED = auto()
    NO_CONTROLLER = auto()
    ZERO_SPEED = auto()
    LAGGING = auto()
    CLOCK_JUMPED = auto()
    NO_STATE = auto()
    NOT_AT_REST = auto()
    OLD_STATE = auto()
    REPEATED_STATE = auto()
    LATE_STATE = auto()
    DISPUTED_STATE = auto()
    # Faults that only a person may clear
    DISPUTED_FOR_GOOD = auto()
    MAYBE_LATE = auto()
    LEAPT = auto()


# The reasons of a robot that rests short of its target.
STUCK = (Reason.UNREACHABLE, Reason.AT_LIMIT, Reason.BLOCKED, Reason.POSITION_ONLY)

_RESUME = "To go on from the measured state, call ~/pause with false."
_OF_MOVE = "{move}"
_DISPUTE = "Stopped: the joint states put {joints} in two places. Is there a second publisher?"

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
    Reason.BLOCKED: (Code.BLOCKED, "The way is blocked: '{pair[0]}' is up against '{pair[1]}'."),
    Reason.OLD_STATE: (Code.STALE, "Stopped: the joint states went stale."),
    Reason.OLD_TARGET: (Code.STALE, "Stopped: the target went stale."),
    Reason.LAGGING: (Code.STALE, "Stopped: the robot lags too far behind its command."),
    Reason.CLOCK_JUMPED: (
        Code.STALE,
        "Stopped: the clock jumped back, so the joint states are stale.",
    ),
    Reason.PAUSED: (Code.PAUSED, "Paused."),
    Reason.NOT_AT_REST: (Code.WAITING, "Waiting for fresh joint states that show the arm at rest."),
    Reason.REPEATED_STATE: (
        Code.STALE,
        "Stopped: the joint states are stale; they repeat one stamp.",
    ),
    Reason.LATE_STATE: (Code.STALE, "Stopped: the joint states arrive late, by their stamps."),
    Reason.DISPUTED_STATE: (Code.STALE, _DISPUTE),
    Reason.DISPUTED_FOR_GOOD: (Code.STALE, f"{_DISPUTE} {_RESUME}"),
    Reason.MAYBE_LATE: (
        Code.STALE,
        "Stopped: the joint states contradict the command, and their stamps are {offset:.2f} s "
        f"old. Either they arrive late, or the arm lags and the clocks disagree. {_RESUME}",
    ),
    Reason.LEAPT: (
        Code.STALE,
        f"Stopped: the joint states leapt away from the command, faster than an arm can. {_RESUME}",
    ),
    Reason.NO_CONTROLLER: (Code.WAITING, "Waiting for the controller to be active."),
    Reason.ZERO_SPEED: (Code.PAUSED, "Paused: the controller's speed scaling factor is 0."),
    Reason.HALTED: (Code.WAITING, "About to go on."),
    Reason.COMPILING: (Code.WAITING, "Compiling the planner. The move starts when that is done."),
    Reason.PLANNING: (Code.TRACKING, "Planning a move."),
    Reason.MOVING: (Code.TRACKING, "On a move."),
    Reason.OFF_GOAL: (Code.TRACKING, "The end of the plan is no longer on the goal."),
    Reason.MOVED: (Code.REACHED, "The move is done."),
    Reason.NO_SOLUTION: (Code.UNREACHABLE, _OF_MOVE),
    Reason.NO_WAY: (Code.BLOCKED, _OF_MOVE),
    Reason.MOVE_ENDED: (Code.WAITING, f"{_OF_MOVE} Waiting for a target."),
    Reason.STOPPED: (Code.WAITING, "Stopped on request. Waiting for a target."),
    Reason.POSITION_ONLY: (
        Code.UNREACHABLE,
        "The position is reached. The orientation is unreachable from here; at the closest one.",
    ),
}
