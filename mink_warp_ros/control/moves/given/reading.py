"""Checks the points of a trajectory, and sorts its joints into the arm's and the grippers'."""

from collections.abc import Collection, Sequence

import numpy as np

from mink_warp_ros.control.moves.goal import LEAD_IN, GivenTrajectory
from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.exceptions import InvalidArgument, InvalidJoint, choices
from mink_warp_ros.model.joints import Joints
from mink_warp_ros.planning.point_to_point import START_TOLERANCE
from mink_warp_ros.trajectory import Trajectory
from mink_warp_ros.transforms import LARGEST

MAX_POINTS = 20_000
LONGEST = 86_400.0  # seconds

_STILL = 1e-4  # rad or m: rounding, as of a position that has passed through float32
_DETOUR = 0.1  # of a gripper's range


def check_points(names: Sequence[str], points: Trajectory) -> None:
    """Raises `InvalidArgument` unless the points of these joints describe a path."""
    if len(set(names)) < len(names):
        raise InvalidArgument("the trajectory names a joint twice")
    if not (abs(points.knots) < LARGEST).all():
        raise InvalidArgument("the trajectory holds NaN, infinity or a number too large")
    if (steps := np.diff(points.times)).min(initial=0.0) < 0.0:
        raise InvalidArgument(f"point {steps.argmin() + 1} has an earlier time than the one before")
    if points.duration > LONGEST:
        raise InvalidArgument(f"it lasts {points.duration:g} s, and {LONGEST:g} s is the most")


def moved_joints(
    tree: Joints, q: np.ndarray, names: Sequence[str], points: Trajectory
) -> list[str]:
    """Returns the named joints that do not just stay where q has them.

    A mimic joint follows its leader, so it counts only if that is not named.
    """
    moved = []
    for name, positions in zip(names, points.knots[:, 0].T):
        joint = tree.named(name)
        stays = np.ptp(positions) <= _STILL and abs(positions[0] - q[joint.qpos]) <= LEAD_IN
        if not (stays or (joint.leader and joint.leader.name in names)):
            moved.append(name)
    return moved


def read_given(
    robot_model: RobotModel,
    grippers: Collection[str],
    q: np.ndarray,
    names: Sequence[str],
    points: Trajectory,
) -> GivenTrajectory:
    """Returns the segment for the points of the named joints. q is the measured configuration.

    Raises:
        MinkWarpError: They are malformed, leave a range, or move a joint that no controller runs.
    """
    check_points(names, points)
    runnable = [*robot_model.joints, *grippers]
    if not (own := [name for name in names if name in runnable]):
        raise InvalidJoint(f"the trajectory names none of {choices(runnable)}")
    moved = moved_joints(robot_model.tree, q, names, points)
    if others := [name for name in moved if name not in runnable]:
        raise InvalidJoint(f"it moves {choices(others)}, and may move only {choices(runnable)}")
    columns = dict(zip(names, points.knots[:, 0].T))
    for name in own:
        _check_range(robot_model, name, columns[name])
    of_arm = tuple(name for name in own if name not in grippers)
    # A gripper that is listed beside the arm, and stays, must not loosen its grip.
    grips = [name for name in own if name in grippers and (name in moved or not of_arm)]
    for name in grips:
        _check_stroke(robot_model, name, columns[name], with_arm=bool(of_arm))
    if grips and set(of_arm).isdisjoint(moved):
        of_arm = ()
    knots = points.knots[..., [names.index(name) for name in of_arm]]
    ends = {name: columns[name].item(-1) for name in grips}
    return GivenTrajectory(Trajectory(points.times - points.times[0], knots), of_arm, ends)


def _check_range(robot_model: RobotModel, name: str, positions: np.ndarray) -> None:
    """As a plan may, a joint can start a little outside its range, if it goes no further out."""
    lower, upper = robot_model.group.range_of(robot_model.tree.named(name))
    least = np.clip(positions[0], lower - START_TOLERANCE, lower) - _STILL
    most = np.clip(positions[0], upper, upper + START_TOLERANCE) + _STILL
    for index in np.flatnonzero((positions < least) | (positions > most)):
        cause = f"'{name}' goes from {lower:g} to {upper:g}, not {positions[index]:g}"
        raise InvalidArgument(f"the trajectory leaves a range at point {index}: {cause}")


def _check_stroke(
    robot_model: RobotModel, name: str, positions: np.ndarray, with_arm: bool
) -> None:
    """A gripper is sent only its last position, at the start. Raises if that is another motion."""
    lower, upper = robot_model.group.range_of(robot_model.tree.named(name))
    stroke, advice = abs(positions[-1] - positions[0]), "send each stroke as a goal of its own"
    if np.ptp(positions) > stroke + _DETOUR * min(upper - lower, 1.0):
        raise InvalidArgument(f"the gripper's joint '{name}' turns back: {advice}")
    first_half = positions[: len(positions) // 2 + 1]
    if with_arm and stroke > _STILL >= np.ptp(first_half):
        raise InvalidArgument(f"the gripper's joint '{name}' waits for the arm: {advice}")
