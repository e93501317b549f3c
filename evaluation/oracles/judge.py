"""One judge for every library's answers: MuJoCo in float64, and nothing of ours."""

import functools
from collections.abc import Sequence

import mujoco
import numpy as np

POSITION_TOLERANCE = 1e-4
ORIENTATION_TOLERANCE = 1e-3
LIMIT_TOLERANCE = 1e-6
"""What a joint may be past its limit by, since float32 cannot hold most limits exactly."""

_data = functools.lru_cache(8)(mujoco.MjData)


def locate(model: mujoco.MjModel, q: np.ndarray, frame: tuple[str, str] | None) -> np.ndarray:
    """For each row of q, a frame's pose as wxyz_xyz, or for None the centre of mass."""
    data = mujoco.MjData(model)
    found = np.empty((len(q), 7 if frame else 3))
    view = frame and getattr(data, frame[1])(frame[0])
    for data.qpos[:], row in zip(q, found):
        mujoco.mj_kinematics(model, data)
        if frame:
            mujoco.mju_mat2Quat(row[:4], view.xmat)
            row[4:] = view.xpos
        else:
            mujoco.mj_comPos(model, data)
            row[:] = data.subtree_com[1]
    return found


def frame_pose(model, frame, q):
    """wxyz_xyz of a site or body."""
    data, quat = _data(model), np.empty(4)
    data.qpos[:] = q
    mujoco.mj_kinematics(model, data)
    is_site = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_SITE, frame) >= 0
    item = data.site(frame) if is_site else data.body(frame)
    mujoco.mju_mat2Quat(quat, item.xmat)
    return np.r_[quat, item.xpos]


def pose_errors(poses: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distance and the angle between rows of wxyz_xyz."""
    a, b = (p[:, :4] / np.linalg.norm(p[:, :4], axis=1, keepdims=True) for p in (poses, targets))
    chord = np.minimum(np.linalg.norm(a - b, axis=1), np.linalg.norm(a + b, axis=1))
    return np.linalg.norm(poses[:, 4:] - targets[:, 4:], axis=1), 4.0 * np.arcsin(chord / 2.0)


def overshoot(model: mujoco.MjModel, q: np.ndarray) -> np.ndarray:
    """For each row of q, how far its worst hinge or slide is past a limit, or 0."""
    limited = model.jnt_limited.astype(bool) & (model.jnt_type >= mujoco.mjtJoint.mjJNT_SLIDE.value)
    values, (lower, upper) = q[..., model.jnt_qposadr[limited]], model.jnt_range[limited].T
    return np.maximum(lower - values, values - upper).max(axis=-1, initial=0.0)


def solved(model: mujoco.MjModel, tip: str, q: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Whether each row of q is within the joint limits and puts the body `tip` on its target."""
    distance, angle = pose_errors(locate(model, q, (tip, "body")), targets)
    near = (distance <= POSITION_TOLERANCE) & (angle <= ORIENTATION_TOLERANCE)
    return near & (overshoot(model, q) <= LIMIT_TOLERANCE)


def posture_errors(model: mujoco.MjModel, q: np.ndarray, postures: np.ndarray) -> np.ndarray:
    """``‖q ⊖ posture‖`` for each row of q, without a floating base."""
    difference = np.empty((len(q), model.nv))
    for row, posture, out in zip(q.astype(float), postures.astype(float), difference):
        mujoco.mj_differentiatePos(model, out, 1.0, posture, row)
    jointed = model.jnt_type[model.dof_jntid] != mujoco.mjtJoint.mjJNT_FREE.value
    return np.linalg.norm(difference[:, jointed], axis=1)


def loop_gaps(model: mujoco.MjModel, q: np.ndarray) -> np.ndarray:
    """The norm of the equality residuals for each row of q."""
    data, gaps = mujoco.MjData(model), []
    for data.qpos[:] in q:
        mujoco.mj_fwdPosition(model, data)
        equalities = data.efc_type == mujoco.mjtConstraint.mjCNSTR_EQUALITY.value
        gaps.append(np.linalg.norm(data.efc_pos[equalities]))
    return np.array(gaps)


def clearances(
    model: mujoco.MjModel, q: np.ndarray, pairs: Sequence[tuple[int, int]], reach: float = 0.1
) -> np.ndarray:
    """The least signed distance over pairs of geoms, up to `reach`, for each row of q."""
    data, least = mujoco.MjData(model), []
    for data.qpos[:] in q:
        mujoco.mj_kinematics(model, data)
        least.append(min(mujoco.mj_geomDistance(model, data, *p, reach, None) for p in pairs))
    return np.array(least)
