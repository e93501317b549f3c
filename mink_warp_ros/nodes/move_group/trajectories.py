"""Converts between `RobotTrajectory` and the named joints' points."""

from collections.abc import Iterable, Sequence

import numpy as np
from moveit_msgs.msg import RobotTrajectory
from trajectory_msgs.msg import JointTrajectoryPoint

from mink_warp_ros.control.move_group.codes import ErrorCode, Refusal
from mink_warp_ros.control.move_group.execution.errands import Part
from mink_warp_ros.control.move_group.execution.sampling import with_more_points
from mink_warp_ros.exceptions import MinkWarpError, choices
from mink_warp_ros.nodes.messages.trajectory import read_points, trajectory_points
from mink_warp_ros.trajectory import Trajectory

_STILL = 1e-6  # m, or of a quaternion
_SOON = 0.1  # s by which a stamp may be ahead of our clock, and still mean "now"


def robot_trajectory(
    names: Sequence[str],
    trajectory: Trajectory,
    frame: str = "",
    spare: Iterable[JointTrajectoryPoint] = (),
) -> RobotTrajectory:
    """Returns the message of a plan of the named joints. Any thread may call it.

    `spare` is as in `trajectory_points`.
    """
    message = RobotTrajectory()
    own = message.joint_trajectory
    own.header.frame_id, own.joint_names = frame, list(names)
    own.points.extend(trajectory_points(with_more_points(trajectory), spare))
    return message


def read_parts(message: RobotTrajectory, now: float) -> list[Part]:
    """Returns what there is to run, which is nothing if it has no points. Raises `Refusal`."""
    base, own = message.multi_dof_joint_trajectory, message.joint_trajectory
    if _moves(base.points):
        cause = f"it moves {choices(base.joint_names)}, and a mobile base cannot be driven"
        raise Refusal(
            ErrorCode.CONTROL_FAILED, f"The multi_dof_joint_trajectory was refused: {cause}."
        )
    if not own.points:
        return []
    try:
        if (ahead := own.header.stamp.sec + 1e-9 * own.header.stamp.nanosec - now) > _SOON:
            raise MinkWarpError(f"its stamp asks for a start in {ahead:.3g} s: leave that at 0")
        return [Part(list(own.joint_names), read_points(own))]
    except MinkWarpError as error:
        raise Refusal(
            ErrorCode.INVALID_MOTION_PLAN, f"The trajectory was refused: {error}."
        ) from None


def _moves(points: Sequence) -> bool:
    rows = [
        [
            getattr(part, axis)
            for each in point.transforms
            for part, axes in ((each.translation, "xyz"), (each.rotation, "xyzw"))
            for axis in axes
        ]
        for point in points
    ]
    return not all(
        len(row) == len(rows[0]) and np.allclose(row, rows[0], 0.0, _STILL) for row in rows
    )
