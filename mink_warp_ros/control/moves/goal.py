"""What a move is asked to do, as a list of typed segments, and the ways in which it can end."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.exceptions import InvalidArgument
from mink_warp_ros.planning.point_to_point import START_TOLERANCE
from mink_warp_ros.trajectory import Trajectory
from mink_warp_ros.transforms import LARGEST, WxyzXyz, compose

LEAD_IN = 0.01  # rad or m from a fixed path, within which the robot is led onto it
LONGEST_WAIT = 10.0  # seconds that a move waits for joint states, the scene, a proof and the like
TOOL_SPEED = 0.1  # m/s
_ROUNDING = 3e-6  # rad or rad/s: the planner's knots have passed through float32


class Outcome(IntEnum):
    """How a move has ended. The values are the constants of the Move action's result."""

    SUCCEEDED = 0
    REJECTED = 1
    NOT_PLANNED = 2
    BLOCKED = 3
    CANCELED = 4
    PREEMPTED = 5
    STOPPED = 6
    FAULT = 7


@dataclass(frozen=True, eq=False)
class ToPose:
    """A planned way to a pose for some frames, by name. No joint moves that would move another."""

    poses: Mapping[str, WxyzXyz]


@dataclass(frozen=True, eq=False)
class Line:
    """A straight line to a pose for some frames, from where they are, at `speed` in m/s."""

    poses: Mapping[str, WxyzXyz]
    speed: float = TOOL_SPEED


@dataclass(frozen=True, eq=False)
class ToJoints:
    """A planned way to positions for some commanded joints or grippers, by name.

    The other joints of their limbs end where they began, and the other limbs do not move.
    """

    positions: Mapping[str, float]


@dataclass(frozen=True, eq=False)
class GivenTrajectory:
    """An earlier plan: cubic pieces of the commanded joints, from rest to rest."""

    trajectory: Trajectory


Segment = ToPose | Line | ToJoints | GivenTrajectory


@dataclass(frozen=True, eq=False)
class Goal:
    """What a move is asked to do. Poses are in the model's coordinates.

    Attributes:
        segments: One segment of any kind, or several lines of the same frames and speed.
        speed_scale: The share of the velocity limits to plan with. With None it is that of the
            settings, and a `GivenTrajectory` runs as it is. `acceleration_scale` works alike.
        keep_level: Radians by which the tool may tilt on the way. None allows any tilt.
        up: The direction that `keep_level` refers to, in the model's axes.
    """

    segments: Sequence[Segment]
    speed_scale: float | None = None
    acceleration_scale: float | None = None
    keep_level: float | None = None
    up: tuple[float, float, float] = (0.0, 0.0, 1.0)

    def __post_init__(self) -> None:
        kinds = {(*s.poses, s.speed) if isinstance(s, Line) else None for s in self.segments}
        if len(self.segments) != 1 and (len(kinds) != 1 or None in kinds):
            raise InvalidArgument("a goal is one segment, or lines of the same frames and speed")

    @property
    def is_free(self) -> bool:
        """Whether any way to the goal will do, so that it can be planned anew."""
        return isinstance(self.segments[0], ToPose | ToJoints)

    @property
    def last_poses(self) -> Mapping[str, WxyzXyz]:
        """The poses at which frames are to end. A goal in joint space has none."""
        last = self.segments[-1]
        return last.poses if isinstance(last, ToPose | Line) else {}

    def with_segment(self, segment: Segment) -> "Goal":
        """Returns the goal with the same options, and only that segment."""
        return replace(self, segments=[segment])

    def shifted(self, shift: WxyzXyz) -> "Goal":
        """Returns the goal with every pose transformed by `shift`."""
        segments = [
            replace(s, poses={frame: compose(shift, pose) for frame, pose in s.poses.items()})
            if isinstance(s, ToPose | Line)
            else s
            for s in self.segments
        ]
        return replace(self, segments=segments)


def check_plan(plan: Trajectory, robot_model: RobotModel) -> None:
    """Raises `InvalidArgument` unless a trajectory is such as the planner makes, and in range.

    Its speed is not checked: the robot runs it no faster than the limits allow.
    """
    if not (abs(plan.knots) < LARGEST).all():
        raise InvalidArgument("the trajectory holds NaN, infinity or a number too large")
    if not (np.diff(plan.times) >= 9e-4).all():
        raise InvalidArgument("each point's time must be at least 1 ms after the last")
    if plan.knots[[0, -1], 1].any():
        raise InvalidArgument("the trajectory must begin and end at rest")
    if not max(plan.misses_of_cubics()) <= _ROUNDING:
        raise InvalidArgument("the trajectory's pieces are not cubics, as those of a result are")
    # As a plan may, it can start a little outside, if it goes no further out.
    (lower, upper), start = np.array([r[1:3] for r in robot_model.group.ranges]).T, plan.knots[0, 0]
    lower = start.clip(lower - START_TOLERANCE, lower) - 1e-5
    upper = start.clip(upper, upper + START_TOLERANCE) + 1e-5
    if clause := plan.extremes().broken_limit(robot_model.joints, lower, upper):
        raise InvalidArgument(f"the trajectory leaves a range: {clause}")
