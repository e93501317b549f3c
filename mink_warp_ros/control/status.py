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


_RESUME = "To go on from the measured state, call ~/pause with false."
_DISPUTE = "Stopped: the joint states put {joints} in two places. Is there a second publisher?"


class Reason(IntEnum):
    """Why a robot has its status. Kernels compute its number, which is its place in this list.

    `Controller.status` fills in the fields of its `sentence`.
    """

    code: Code
    sentence: str

    def __new__(cls, code: Code, sentence: str = "") -> "Reason":
        reason = int.__new__(cls, len(cls))
        reason._value_, reason.code, reason.sentence = len(cls), code, sentence
        return reason

    NO_FAULT = Code.WAITING, ""  # never a robot's status
    # Without a target
    NO_TARGET = Code.WAITING, "Waiting for a target."
    OLD_TARGET = Code.STALE, "Stopped: the target went stale."
    STOPPED = Code.WAITING, "Stopped on request. Waiting for a target."
    TURN_OVER = Code.WAITING, "The target was given up for another group's turn. Waiting for one."
    # Tracking
    TRACKING = Code.TRACKING, "Moving towards the target."
    ARRIVING = Code.TRACKING, "The command is on the target; the robot is not there yet."
    REACHED = Code.REACHED, "The target is reached."
    UNREACHABLE = Code.UNREACHABLE, "The target is unreachable from here; at the closest pose."
    POSITION_ONLY = (
        Code.UNREACHABLE,
        "The position is reached. The orientation is unreachable from here; at the closest one.",
    )
    AT_LIMIT = Code.AT_LIMIT, "A joint limit is in the way: {joints}."
    SINGULAR = Code.NEAR_SINGULARITY, "Near a singularity: the tip moves slowly."
    BLOCKED = Code.BLOCKED, "The way is blocked: '{pair[0]}' is up against '{pair[1]}'."
    CROWDED = Code.BLOCKED, "{cell}"  # by another arm
    STANDSTILL = (
        Code.WAITING,
        "{cell}",
    )  # Another arm's state is unknown, or it holds the same part.
    # Moves
    COMPILING = Code.WAITING, "Compiling the planner. The move starts when that is done."
    PLANNING = Code.TRACKING, "Planning a move."
    MOVING = Code.TRACKING, "On a move."
    GIVING_WAY = Code.WAITING, "{move}"
    OFF_GOAL = Code.TRACKING, "The end of the plan is no longer on the goal."
    AT_STOP = Code.TRACKING, "At a stop of a sequence."
    MOVED = Code.REACHED, "The move is done."
    NO_SOLUTION = Code.UNREACHABLE, "{move}"
    NO_WAY = Code.BLOCKED, "{move}"
    MOVE_ENDED = Code.WAITING, "{move} Waiting for a target."
    # Faults
    PAUSED = Code.PAUSED, "Paused."
    HALTED = Code.WAITING, "About to go on."
    NO_CONTROLLER = Code.WAITING, "Waiting for the controller to be active."
    ZERO_SPEED = Code.PAUSED, "Paused: the controller's speed scaling factor is 0."
    NO_STREAM = Code.REJECTED, "Streaming is refused: {refusal}."
    LAGGING = Code.STALE, "Stopped: the robot lags too far behind its command."
    CLOCK_JUMPED = Code.STALE, "Stopped: the clock jumped back, so the joint states are stale."
    NO_STATE = Code.WAITING, "Waiting for joint states of {joints}."
    NOT_AT_REST = Code.WAITING, "Waiting for fresh joint states that show the arm at rest."
    OLD_STATE = Code.STALE, "Stopped: the joint states went stale."
    REPEATED_STATE = Code.STALE, "Stopped: the joint states are stale; they repeat one stamp."
    LATE_STATE = Code.STALE, "Stopped: the joint states arrive late, by their stamps."
    DISPUTED_STATE = Code.STALE, _DISPUTE
    # Faults that only a person may clear
    DISPUTED_FOR_GOOD = Code.STALE, f"{_DISPUTE} {_RESUME}"
    MAYBE_LATE = (
        Code.STALE,
        "Stopped: the joint states contradict the command, and their stamps are {offset:.2f} s "
        f"old. Either they arrive late, or the arm lags and the clocks disagree. {_RESUME}",
    )
    LEAPT = (
        Code.STALE,
        f"Stopped: the joint states leapt away from the command, faster than an arm can. {_RESUME}",
    )
