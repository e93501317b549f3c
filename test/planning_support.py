"""Planners that the tests share, so that each kernel is built once, and MuJoCo as their judge."""

from functools import cache

import mujoco
import numpy as np

import mink_warp_ros as mw
from evaluation.oracles.planning import densely, limit_shares, sampled
from mink_warp_ros.model.loader import BUILT_IN_ARM

ARM = mw.load_model()
HOME = ARM.key("home").qpos.copy()
DOWN = [0.0, 1.0, 0.0, 0.0]
PATIENT = 60.0  # seconds, so that no result depends on the machine's load


@cache
def _arm_planner():
    scene = mw.CollisionScene(ARM)
    return mw.MotionPlanner(ARM, "tool", collisions=scene, max_acceleration=15, max_jerk=500)


def arm_planner():
    """For the built-in arm, in an empty scene with a margin of 2 mm."""
    planner = _arm_planner()
    for name in list(planner.collisions.obstacles):
        planner.collisions.remove(name)
    planner.collisions.margin = 2e-3
    planner.timeout, planner.seed, planner.offset = PATIENT, 0, None
    planner.effort = 1.0
    planner.position_tolerance, planner.orientation_tolerance = 1e-4, 1e-3
    return planner


def turned(angle):
    """Home, with the base turned."""
    return HOME + np.eye(7)[0] * angle


def poses_of(model, frame, rows):
    """(k, 7) wxyz_xyz of a site or a body."""
    data, poses = mujoco.MjData(model), np.empty((len(rows), 7))
    is_site = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_SITE, frame) >= 0
    item = (data.site if is_site else data.body)(frame)
    for q, pose in zip(rows, poses):
        data.qpos = q
        mujoco.mj_kinematics(model, data)
        mujoco.mju_mat2Quat(pose[:4], item.xmat)
        pose[4:] = item.xpos
    return poses


def errors(poses, targets):
    """Distances and angles."""
    cosines = abs((poses[..., :4] * targets[..., :4]).sum(axis=-1)).clip(max=1.0)
    return np.linalg.norm(poses[..., 4:] - targets[..., 4:], axis=-1), 2 * np.arccos(cosines)


def z_axes(poses):
    w, x, y, z = poses[:, :4].T
    return np.column_stack([2 * (x * z + w * y), 2 * (y * z - w * x), 1 - 2 * (x * x + y * y)])


def gaps(scene, corners, xml=None, held=None, step=0.004):
    """The least distance that is checked, at points along lines between configurations.

    `held` maps the names of obstacles to the link that carries each, and its pose there.
    """
    spec = mujoco.MjSpec.from_string(xml or BUILT_IN_ARM.read_text())
    links, held = list(spec.geoms), held or {}
    added = {}
    for name, (shape, pose, size) in scene.obstacles.items():
        link, pose = held.get(name, ("world", pose))
        kind = getattr(mujoco.mjtGeom, f"mjGEOM_{shape.upper()}")
        added[name] = spec.body(link).add_geom(
            type=kind, size=(*size, 1, 1, 1)[:3], quat=pose[:4], pos=pose[4:], fromto=[np.nan] * 6
        )
    model = spec.compile()
    moving = [geom for geom in links if model.body_weldid[model.geom_bodyid[geom.id]]]
    moving += [added[name] for name in held]
    pairs = [(links[a].id, links[b].id) for a, b in scene.geom_pairs]
    pairs += [(a.id, b.id) for name, b in added.items() if name not in held for a in moving]
    data, least = mujoco.MjData(model), []
    first, second = np.array(pairs).T
    radii = np.where(model.geom_rbound > 0, model.geom_rbound, np.inf)
    for q in densely(corners, step):
        data.qpos = q
        mujoco.mj_kinematics(model, data)
        apart = np.linalg.norm(data.geom_xpos[first] - data.geom_xpos[second], axis=1)
        near = np.flatnonzero(apart < radii[first] + radii[second] + 0.02)
        distances = [mujoco.mj_geomDistance(model, data, *pairs[i], 0.02, None) for i in near]
        least.append(min(distances, default=0.02))
    return np.array(least)


def check_motion(planner, result, q0, at_rest=True):
    """Asserts the start, the rest at the end, and every limit. Gives positions along the motion."""
    assert result.success and result.status == mw.PlanStatus.SUCCESS, result.message
    motion, entries = result.trajectory, planner.group.entries
    assert motion.times[0] == 0 and (np.diff(motion.times) > 9e-4).all()
    np.testing.assert_allclose(motion.knots[0, 0], q0, rtol=0, atol=1e-12)
    assert not motion.knots[-1, 1:].any() and not (at_rest and motion.knots[0, 1:].any())
    limits = planner.max_velocity, planner.max_acceleration, planner.max_jerk
    assert limit_shares(mw.Trajectory(motion.times, motion.knots[..., entries]), limits).max() <= 1
    q = sampled(motion)
    for joint in map(planner.model.joint, range(planner.model.njnt)):
        if joint.limited[0]:
            values = q[:, joint.qposadr[0]]
            assert joint.range[0] - 1e-5 <= values.min() and values.max() <= joint.range[1] + 1e-5
    return q


def check_failure(result, status, *words):
    assert not result.success and result[2] is None
    assert result.status == mw.PlanStatus[status], result.message
    assert all(word in result.message for word in words), result.message
