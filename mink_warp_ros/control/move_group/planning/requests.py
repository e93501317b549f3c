"""A request for a plan and its answer, as plain records, and MoveIt's codes for a failure."""

import enum
import math
from collections.abc import Sequence
from typing import NamedTuple

from mink_warp_ros.control.move_group.codes import ErrorCode, Refusal
from mink_warp_ros.control.move_group.planning.constraints import Constraints
from mink_warp_ros.control.move_group.planning.links import Link
from mink_warp_ros.planning.result import FOUND, MotionResult, PlanStatus
from mink_warp_ros.trajectory import Trajectory

DEFAULT_TIME, LONGEST_TIME = 1.0, 600.0  # seconds of planning
LEAST_FACTOR = 1e-3

_CODES = {
    PlanStatus.START_COLLIDES: ErrorCode.START_STATE_IN_COLLISION,
    PlanStatus.GOAL_COLLIDES: ErrorCode.GOAL_IN_COLLISION,
    PlanStatus.OUT_OF_RANGE: ErrorCode.START_STATE_INVALID,  # A goal's range is checked before.
    PlanStatus.OUT_OF_REACH: ErrorCode.NO_IK_SOLUTION,
    PlanStatus.NOT_LEVEL: ErrorCode.GOAL_VIOLATES_PATH_CONSTRAINTS,
}


class Way(enum.Enum):
    """The shape of a motion: any that is clear, or that of one of Pilz's planners."""

    FREE = enum.auto()
    PTP = enum.auto()
    LIN = enum.auto()
    CIRC = enum.auto()

    @staticmethod
    def of(pipeline: str, planner: str) -> "Way":
        """Returns the way for a request's two ids. Those of other planners all mean `FREE`."""
        if planner in ("PTP", "LIN", "CIRC"):
            return Way[planner]
        if "pilz" not in pipeline and planner != "POLYLINE":
            return Way.FREE
        if not planner:
            return Way.PTP
        message = f"Pilz's planner '{planner:.80}' is not served: choose PTP, LIN or CIRC"
        raise Refusal(ErrorCode.INVALID_MOTION_PLAN, message)


class Scaling(NamedTuple):
    """How fast a motion may be.

    Attributes:
        velocity, acceleration: The shares of those limits to use.
        speed: The most m/s of `link`, or else of the link that the request is about.
    """

    velocity: float = 1.0
    acceleration: float = 1.0
    speed: float = math.inf
    link: Link | None = None

    @staticmethod
    def of(velocity: float, acceleration: float, speed: float, link: Link | None) -> "Scaling":
        """Returns it from a request's fields, in which 0 stands for no limit."""
        for kind, factor in (("velocity", velocity), ("acceleration", acceleration)):
            if not (factor == 0.0 or factor >= LEAST_FACTOR):
                message = f"max_{kind}_scaling_factor must be 0, or {LEAST_FACTOR:g} to 1"
                raise Refusal(ErrorCode.INVALID_MOTION_PLAN, f"{message}, not {factor:g}")
        if not (speed <= 0.0 or speed >= 1e-4):
            message = f"max_cartesian_speed must be 0, or at least 0.0001 m/s, not {speed:g}"
            raise Refusal(ErrorCode.INVALID_MOTION_PLAN, message)
        shares = min(velocity or 1.0, 1.0), min(acceleration or 1.0, 1.0)
        return Scaling(*shares, speed if speed > 0.0 else math.inf, link)


class ThirdPoint(NamedTuple):
    """What makes a circle of a start and a goal: its centre, or else a point on the arc."""

    position: tuple[float, ...]
    is_centre: bool
    link: Link | None  # whose circle it is, if the goal is joints


class Request(NamedTuple):
    """A motion of a group to any one of `goals`, on which `path` holds throughout."""

    group: str
    goals: Sequence[Constraints]
    path: Constraints = Constraints()
    scaling: Scaling = Scaling()
    timeout: float = DEFAULT_TIME
    way: Way = Way.FREE
    third: ThirdPoint | None = None


class Motion(NamedTuple):
    """A plan for a group. `remark` is a clause on what differs from the request, or ""."""

    group: str
    names: list[str]
    trajectory: Trajectory
    remark: str = ""


def read_time(seconds: float) -> float:
    """Returns the seconds of `allowed_planning_time`. As in MoveIt, 0 stands for a default."""
    return min(max(seconds, 1e-3), LONGEST_TIME) if seconds > 0.0 else DEFAULT_TIME


def remark_of(result: MotionResult) -> str:
    """Returns the planner's own clause on a success, such as a speed that it missed, or ""."""
    return result.message.removeprefix(FOUND).removeprefix(", but ") if result.success else ""


def refusal(result: MotionResult) -> Refusal:
    """Returns the refusal for a result that is no success."""
    return Refusal(_CODES.get(result.status, ErrorCode.PLANNING_FAILED), result.message)
