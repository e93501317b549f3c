"""Takes the free axes out of a tool path's poses, so that their values cannot shape the path."""

import numpy as np

import glass_kernels as glass

from ...model.goal import FrameGoal
from ...model.joints import WXYZ


def without_free_motion(goal: FrameGoal, poses: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Returns (k, 7) poses that ask the same of a tool, each as near as can be to the one before.

    Args:
        start: The tool's present position, which stands before the first pose.
    """
    poses = poses.copy()
    if not goal.needs_rotation:
        poses[:, :4] = poses[0, :4]
    elif (axis := _free_spin(goal)) is not None:
        poses[:, :4] = _untwisted(poses[:, :4], axis)
    if free := [axis for axis in range(3) if axis not in goal.along]:
        for pose in poses:
            axes = np.array(glass.quat_to_rot(pose[:4].tolist(), layout=WXYZ))[:, free]
            pose[4:] += axes @ ((start - pose[4:]) @ axes)
            start = pose[4:]
    return poses


def _free_spin(goal: FrameGoal) -> int | None:
    """Returns the axis about which a target can turn and still ask the same, if there is one."""
    for axis in range(3):
        others = {0, 1, 2} - {axis}
        if set(goal.about) in (set(), others) and len(others & set(goal.along)) != 1:
            return axis
    return None


def _untwisted(wxyz: np.ndarray, axis: int) -> np.ndarray:
    """Spins each quaternion about its own axis, until a pure tilt leads to it from the last."""
    w, v = wxyz[:, 0], wxyz[:, 1:]
    scalars = (wxyz[:-1] * wxyz[1:]).sum(axis=1)  # with `vectors`, each turn in the last one's axes
    vectors = w[:-1, None] * v[1:] - w[1:, None] * v[:-1] - np.cross(v[:-1], v[1:])
    half_angles = np.append(0.0, np.cumsum(np.arctan2(vectors[:, axis], scalars)))[:, None]
    unit = np.eye(3)[axis]
    quarter_turned = np.column_stack([-v[:, axis], w[:, None] * unit + np.cross(v, unit)])
    return np.cos(half_angles) * wxyz - np.sin(half_angles) * quarter_turned
