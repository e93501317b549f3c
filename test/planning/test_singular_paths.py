"""Tool paths at singularities, with free axes, and with too few joints. MuJoCo judges them."""

from functools import cache

import numpy as np
import pytest
from planning_support import PATIENT, check_failure, check_motion, errors, poses_of, z_axes
from scipy.spatial.transform import Rotation
from toy_robots import FIVE_AXES, SIX_AXES

import mink_warp_ros as mw

ZERO = np.zeros(6)
BENT = np.array([0, 0.3, 0.2, 0, 1.07, 0])


@cache
def planner_for(robot, **axes):
    """Nothing is checked for collisions, which keeps these kernels small."""
    return mw.MotionPlanner(mw.load_model(robot), "tool", collisions=False, timeout=PATIENT, **axes)


def pose_at(planner, q, shift=(0, 0, 0)):
    return poses_of(planner.model, "tool", [q])[0] + [0, 0, 0, 0, *shift]


def follow(planner, q0, poses, angle=5e-3):
    """Asserts that the tool keeps to lines of one orientation. Returns the result and joints."""
    result, poses = planner.along(q0, poses), np.array(poses)
    q = check_motion(planner, result, q0)
    actual = poses_of(planner.model, "tool", q[::4])
    starts, ways = poses[:-1, None, 4:], np.diff(poses[:, None, 4:], axis=0)
    shares = ((actual[:, 4:] - starts) * ways).sum(axis=-1) / (ways * ways).sum(axis=-1)
    aside = actual[:, 4:] - (starts + shares.clip(0, 1)[..., None] * ways)
    assert np.linalg.norm(aside, axis=-1).min(axis=0).max() <= 5e-4
    assert errors(actual, poses[0])[1].max() <= angle
    distance, turn = errors(pose_at(planner, q[-1]), poses[-1])
    assert distance <= 1e-4 and turn <= planner.orientation_tolerance
    return result, q


def test_lines_leave_a_straight_wrist_in_every_direction():
    planner = planner_for(SIX_AXES)
    for way in [*np.eye(3), *np.random.default_rng(0).normal(size=(5, 3))]:
        end = pose_at(planner, ZERO, 0.08 * way / np.linalg.norm(way))
        follow(planner, ZERO, [pose_at(planner, ZERO), end])


@pytest.mark.parametrize("beside", [0, 1e-4, 1e-3, 2e-3, 5e-3])
def test_a_line_passes_a_straight_wrist_and_flips_it_only_if_it_must(beside):
    planner = planner_for(SIX_AXES)
    top, bottom = (pose_at(planner, ZERO, (0, beside, z)) for z in (0.1, -0.1))
    start = planner.to_pose([0, 0, -0.2, 0, 0.2, 0], top).trajectory.knots[-1, 0]
    result, q = follow(planner, start, [top, bottom])
    if beside <= 1e-3:
        assert np.ptp(q[:, 3]) < 0.2 and result.trajectory.duration < 2.3
    if beside == 5e-3:  # Without a flip, the tool would turn by 8 mrad.
        assert np.ptp(q[:, 3]) > 3.0 and "lowest speed" in result.message


def test_a_path_may_turn_a_corner_at_a_straight_wrist():
    planner, start = planner_for(SIX_AXES), np.array([0, 0, -0.2, 0, 0.2, 0])
    poses = [pose_at(planner, start), pose_at(planner, ZERO), pose_at(planner, ZERO, (0, 0.05, 0))]
    follow(planner, start, poses)


def test_a_stretched_arm_draws_in_and_stretches_again():
    planner, start = (
        planner_for(SIX_AXES),
        np.array([0, 0.8, np.arctan(0.1) - np.pi / 2, 0, 0.7, 0]),
    )
    out, near = pose_at(planner, start), pose_at(planner, start, (-0.08, 0.02, -0.06))
    follow(planner, start, [out, near, out])


def test_a_line_from_a_hair_out_of_range_goes_no_further_out():
    planner, start = planner_for(SIX_AXES), BENT + np.eye(6)[0] * 3.008
    poses = [pose_at(planner, start), pose_at(planner, start, (0, 0.1, 0))]
    knots = planner.along(start, poses).trajectory.knots[:, 0]
    assert np.array_equal(knots[0], start) and knots[:, 0].max() <= start[0] > 3.0 > knots[-1, 0]
    back = [poses[0], pose_at(planner, start, (0, -0.02, 0))]
    check_failure(planner.along(start, back), "CANNOT_FOLLOW", "'joint1'", "limit")


def test_the_values_of_free_axes_do_not_shape_the_path():
    planner = planner_for(SIX_AXES, position_axes="xy", orientation_axes="xy")
    first, shares = pose_at(planner, BENT), np.linspace(0, 1, 7)[:, None]
    turns = Rotation.from_rotvec(shares * [0, 0, 0.4]) * Rotation.from_quat(
        first[:4], scalar_first=True
    )
    points, rng = first[4:] + shares * [0, 0.2, 0], np.random.default_rng(0)
    motions = []
    for scramble in 0.0, 1.0:
        spun = turns * Rotation.from_rotvec(scramble * rng.uniform(-3, 3, (7, 1)) * [0, 0, 1])
        slid = points + turns.apply(scramble * rng.uniform(-0.3, 0.3, (7, 1)) * [0, 0, 1])
        poses = np.column_stack([spun.as_quat(scalar_first=True), slid])
        motions.append(check_motion(planner, planner.along(BENT, poses), BENT))
    np.testing.assert_allclose(*motions, atol=1e-6)
    end = pose_at(planner, motions[1][-1])[None]
    assert np.linalg.norm(z_axes(end) - turns[-1].apply([0, 0, 1])) <= 1e-3
    assert np.linalg.norm(np.cross(z_axes(end), end[:, 4:] - points[-1])) <= 2e-4


def test_five_joints_follow_a_line_to_the_orientation_tolerance():
    planner, start = planner_for(FIVE_AXES), np.zeros(5)
    poses = [pose_at(planner, start), pose_at(planner, start, (-0.02, 0.025, 0.01))]
    for planner.orientation_tolerance in 1e-3, 0.05:  # The tool has to turn by 0.075 rad.
        check_failure(planner.along(start, poses), "CANNOT_FOLLOW", "pose 1")
    planner.orientation_tolerance = 0.1
    follow(planner, start, poses, angle=0.1)


def test_a_tight_orientation_tolerance_tightens_the_path():
    planner = planner_for(SIX_AXES)
    top, bottom = (pose_at(planner, ZERO, (0, 5e-4, z)) for z in (0.05, -0.05))
    try:
        planner.orientation_tolerance = 1e-4
        start = planner.to_pose([0, 0, -0.1, 0, 0.1, 0], top).trajectory.knots[-1, 0]
        follow(planner, start, [top, bottom], angle=5e-4)
    finally:
        planner.orientation_tolerance = 1e-3
