"""A move as its caller sees it: what is asked, how far it has got, and how it ended."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.exceptions import InvalidArgument
from mink_warp_ros.planning.arguments import START_TOLERANCE
from mink_warp_ros.trajectory import Trajectory
from mink_warp_ros.transforms import LARGEST

LEAD_IN = 0.01  # rad or m from a fixed path, within which the robot is led onto it
LONGEST_WAIT = 10.0  # s that a move waits for joint states, the controller, the scene or a proof

TOOL_SPEED = 0.1  # m/s
_ROUNDING = 3e-6  # rad or rad/s: the planner's knots have passed through float32


class Outcome(IntEnum):
    """The constants of the Move action's result."""

    SUCCEEDED = 0
    REJECTED = 1
    NOT_PLANNED = 2
    BLOCKED = 3
    CANCELED = 4
    PREEMPTED = 5
    STOPPED = 6
    FAULT = 7


class Goal(NamedTuple):
    """Where a move is to go: one of `poses`, `joints` and `trajectory`.

    A frame or a joint that is NaN has no goal. An arm that has none does not move.

    Attributes:
        poses: (rows, frames, 7), in the model's coordinates. Several rows need `straight`.
        joints: A position for each commanded joint.
        trajectory: Cubic pieces of the commanded joints, from rest to rest.
        speed_scale: The share of the velocity limits to plan with. With None it is that of the
            settings, and a `trajectory` runs as it is. `acceleration_scale` works alike.
        up: The direction that `keep_level` refers to, in the model's axes.
    """

    poses: np.ndarray | None = None
    joints: np.ndarray | None = None
    trajectory: Trajectory | None = None
    straight: bool = False
    tool_speed: float = TOOL_SPEED
    speed_scale: float | None = None
    acceleration_scale: float | None = None
    keep_level: float | None = None
    up: tuple[float, float, float] = (0.0, 0.0, 1.0)

    @property
    def is_free(self) -> bool:
        """Whether any way to the goal will do, so that it can be planned anew."""
        return not self.straight and self.trajectory is None


@dataclass(eq=False)
class Move:
    """The controller keeps it up to date.

    Attributes:
        trajectory: The latest plan, of the commanded joints.
        outcome: Set as soon as it is known. The robot may still be braking.
        is_over: Whether the robot is at rest, or on its way elsewhere.
    """

    goal: Goal
    fraction: float = 0.0
    trajectory: Trajectory | None = None
    outcome: Outcome | None = None
    sentence: str = ""
    is_over: bool = False


def check_plan(plan: Trajectory, robot_model: RobotModel) -> None:
    """Raises `InvalidArgument` unless a trajectory is such as the planner makes, and in range.

    Its speed is not checked: pacing slows it to the limits.
    """
    if not (abs(plan.knots) < LARGEST).all():
        raise InvalidArgument("the trajectory holds NaN, infinity or a number too large")
    if not (np.diff(plan.times) >= 9e-4).all():
        raise InvalidArgument("each point's time must be at least 1 ms after the last")
    if plan.knots[[0, -1], 1].any():
        raise InvalidArgument("the trajectory must begin and end at rest")
    if not max(plan.misses_of_cubics()) <= _ROUNDING:
        raise InvalidArgument("the trajectory's pieces are not cubics, as those of a result are")
    lowest, highest, _ = plan.extremes()
    for joint, low, high, start in zip(robot_model.group.ranges, lowest, highest, plan.knots[0, 0]):
        # As a plan may, it can start a little outside, if it goes no further out.
        lower = max(min(joint.lower, start), joint.lower - START_TOLERANCE)
        upper = min(max(joint.upper, start), joint.upper + START_TOLERANCE)
        if low < lower - 1e-5 or high > upper + 1e-5:
            raise InvalidArgument(f"the trajectory takes '{joint.joint.name}' out of its range")
