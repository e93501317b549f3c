"""Goals and robots of other kinds: free axes, two hands, mimic, ball and free joints."""

import math

import mujoco
import numpy as np
import pytest
from pose_support import check, errors, reachable, same
from scipy.spatial.transform import Rotation
from solver_support import ZOO
from toy_robots import TURRET, TWO_ARMS

import mink_warp_ros as mw
from evaluation.oracles import judge
from evaluation.oracles.poses import MAKERS, poses

WRIST = """
<mujoco>
  <compiler angle="radian"/>
  <worldbody><body pos="{base}"><body pos="0 0 0.2">
    <joint name="rail" type="slide" axis="1 0 0" {rail}/>
    <joint name="pan" axis="0 0 1"/><joint name="tilt" axis="0 1 0" range="-1.2 1.2"/>
    <geom size="0.05"/>
    <body pos="0.4 0 0">
      <joint name="elbow" axis="0 1 0" range="-2 2"/><joint name="roll" axis="1 0 0"/>
      <geom size="0.05"/><site name="tip" pos="0.3 0 0.05" euler="0.3 0.4 0.5"/>
    </body>
  </body></body></worldbody>
</mujoco>
"""


def five_joints(base="0 0 0", rail='range="-0.3 0.3"'):
    return mujoco.MjModel.from_xml_string(WRIST.format(base=base, rail=rail))


def rotations(wxyz_xyz):
    return Rotation.from_quat(np.roll(wxyz_xyz[:, 0, :4], -1, axis=1))


def turned(targets, axis, angles):
    """The targets, turned about one of their own axes."""
    rotation = rotations(targets) * Rotation.from_rotvec(np.outer(angles, axis))
    return np.hstack([np.roll(rotation.as_quat(), 1, axis=1), targets[:, 0, 4:]])[:, None]


def test_position_only_with_a_mimic_joint_in_the_chain():
    model = mw.load_model(TURRET)
    solver = mw.PoseSolver(model, "tip", orientation_axes="")
    assert solver.joints == ["spin", "lift", "bend"]
    _, targets = reachable(solver, 1000)
    q0 = np.array([1000.0, 0.0, 0.0, 1.5])  # many turns out, and against the coupling
    result = solver.solve(targets[:, 0, 4:], q0)
    assert result.success.all() and not result.orientation_error.any()
    assert errors(solver, result.q, targets)[0].max() <= 1e-4
    assert not judge.overshoot(model, result.q).any()
    np.testing.assert_array_equal(result.q[:, 3], 2 * result.q[:, 2])
    assert abs(result.q[:, 0] - 1000.0).max() <= math.pi
    targets[..., :4] = 0.0  # not read
    np.testing.assert_array_equal(solver.solve(targets, q0).q, result.q)


def test_a_follower_that_no_position_can_keep_in_range_is_refused():
    model = mw.load_model(TURRET)
    model.joint("knuckle").range = 4.0, 5.0
    with pytest.raises(mw.ModelError, match="knuckle"):
        mw.PoseSolver(model, "tip")


def test_a_five_joint_arm_meets_any_spin_about_a_free_axis():
    solver = mw.PoseSolver(five_joints(), "tip", orientation_axes="xy")
    _, targets = reachable(solver, 1000)
    targets = turned(targets, [0, 0, 1], np.linspace(-math.pi, math.pi, 1000))
    result = solver.solve(targets)
    reached = poses(solver.model, ["tip"], result.q)
    ours, wanted = (rotations(p).apply([0, 0, 1]) for p in (reached, targets))
    tilt = np.arctan2(np.linalg.norm(np.cross(ours, wanted), axis=1), (ours * wanted).sum(axis=1))
    assert result.success.all() and tilt.max() <= 1e-3
    assert errors(solver, result.q, targets)[0].max() <= 1e-4
    np.testing.assert_allclose(result.orientation_error, tilt, atol=2e-6)


def test_single_axes_are_those_of_the_target():
    solver = mw.PoseSolver(five_joints(), "tip", position_axes="xz", orientation_axes="y")
    _, targets = reachable(solver, 1000)
    targets = turned(targets, [0.6, 0, 0.8], np.linspace(-1, 1, 1000))
    targets[:, 0, 4:] += rotations(targets).apply([0, 5.0, 0])
    result = solver.solve(targets)
    reached, back = poses(solver.model, ["tip"], result.q), rotations(targets).inv()
    offset = back.apply(reached[:, 0, 4:] - targets[:, 0, 4:])
    _, y, _, w = (back * rotations(reached)).as_quat().T
    assert result.success.all()
    assert np.linalg.norm(offset[:, [0, 2]], axis=1).max() <= 1e-4
    assert 2 * np.arctan(abs(y / w)).max() <= 1e-3


def test_a_robot_far_from_the_origin():
    solver = mw.PoseSolver(five_joints(base="500000.123 -20000.7 3"), "tip")
    _, targets = reachable(solver, 1000)
    check(solver, targets, solver.solve(targets))


@pytest.mark.parametrize("loose", ["position_tolerance", "orientation_tolerance"])
def test_a_loose_tolerance_takes_up_what_five_joints_cannot_meet(loose):
    solver = mw.PoseSolver(five_joints(base="500000.123 -20000.7 3"), "tip")  # the kernel above
    _, targets = reachable(solver, 1000)
    if loose == "position_tolerance":
        solver.position_tolerance = 0.01
        targets[:, 0, 4:] += 0.0, 0.004, 0.003
    else:
        solver.orientation_tolerance = 0.2
        targets = turned(targets, [0.6, 0, 0.8], np.linspace(-0.15, 0.15, 1000))
    check(solver, targets, solver.solve(targets), least=0.99)


def test_a_robot_far_along_an_endless_rail():
    solver = mw.PoseSolver(five_joints(rail=""), "tip")
    q, _ = reachable(solver, 1000)
    q[:, 0] = np.linspace(-20, 20, 1000)
    q[-10:, 0] = 1e4
    targets = poses(solver.model, ["tip"], q)
    check(solver, targets, solver.solve(targets))
    check(solver, targets, solver.solve(targets, q))


def test_large_angles_cost_no_solutions():
    model = five_joints()
    model.joint("elbow").range += 400.0
    solver = mw.PoseSolver(model, "tip")
    _, targets = reachable(solver, 300)
    check(solver, targets, solver.solve(targets))

    solver = mw.PoseSolver(five_joints(), "tip", joints=["rail", "tilt", "elbow", "roll"])
    q0, _ = reachable(solver, 300)
    q0[:, 1] += 1e5  # held, after many turns
    targets = poses(solver.model, ["tip"], q0)
    q0[:, 2:] = 0.0
    check(solver, targets, solver.solve(targets, q0))


def test_joints_that_do_not_move_keep_q0_exactly():
    model = mujoco.MjModel.from_xml_string(TWO_ARMS)
    names = ["left_swing", "left_lift", "left_elbow", "right_elbow"]
    solver = mw.PoseSolver(model, "left", joints=names)
    assert solver.joints == names[:3]
    q0, targets = reachable(solver, 300)
    q0[:, 1:4] = 0.0
    result = solver.solve(targets, q0)
    check(solver, targets, result)
    np.testing.assert_array_equal(result.q[:, [0, 4, 5, 6]], q0[:, [0, 4, 5, 6]])


def test_two_frames_with_axes_of_their_own():
    model = mujoco.MjModel.from_xml_string(TWO_ARMS)
    solver = mw.PoseSolver(model, ["left", "right"], orientation_axes=["xyz", ""])
    _, targets = reachable(solver, 500)
    targets[:, 1, :4] = np.nan
    targets[0, 1, 4] = 3.0
    result = solver.solve(targets)
    np.testing.assert_array_equal(result.success, np.arange(500) > 0)
    reached = poses(model, solver.frames, result.q)
    distance = np.linalg.norm(reached[..., 4:] - targets[..., 4:], axis=2).max(axis=1)
    np.testing.assert_allclose(result.position_error, distance, atol=2e-6)
    assert distance[1:].max() <= 1e-4
    assert judge.pose_errors(reached[1:, 0], targets[1:, 0])[1].max() <= 1e-3


@pytest.mark.parametrize("floats", [True, False])
def test_free_and_ball_joints_far_from_the_origin(floats):
    model, rng = mujoco.MjModel.from_xml_string(ZOO), np.random.default_rng(0)
    names = None if floats else ["skew", "rail", "spin", "ball"]
    solver = mw.PoseSolver(model, "tip", joints=names)
    q, _ = reachable(solver, 500)
    q[:, :3], q[:, 3:7] = rng.uniform(-3000, 3000, (500, 3)), rng.normal(size=(500, 4))
    q[:, 10:14] = np.roll(Rotation.from_rotvec(rng.uniform(-0.46, 0.46, (500, 3))).as_quat(), 1, 1)
    targets, q0 = poses(model, ["tip"], q), np.tile(model.qpos0, (500, 1))
    if not floats:
        q0[:, :7] = q[:, :7]
    result = solver.solve(targets, q0)
    check(solver, targets, result, least=0.99)
    ball = result.q[:, 10:14]
    np.testing.assert_allclose(np.linalg.norm(ball, axis=1), 1.0, atol=1e-12)
    assert 2 * np.arccos(abs(ball[:, 0])).max() <= 0.8
    assert floats or np.array_equal(result.q[:, :7], q0[:, :7])
    q0[:, 10:14] = 0.0  # as good as the identity that was there
    assert same(solver.solve(targets, q0), result)
    several = solver.solve_distinct(targets[:5], 2, q0[:5])
    check(solver, targets[:5], mw.PoseResult(*(a[:, 0] for a in several)))


@pytest.mark.filterwarnings("ignore::mink_warp_ros.ModelWarning")
def test_both_hands_of_a_pr2(example_robots):
    model = mw.load_model(example_robots / "pr2_description/urdf/pr2.urdf")
    solver = mw.PoseSolver(model, ["r_gripper_tool_frame", "l_gripper_tool_frame"])
    _, targets = reachable(solver, 2000)
    check(solver, targets, solver.solve(targets), least=0.99)


@pytest.mark.filterwarnings("ignore::mink_warp_ros.ModelWarning")
@pytest.mark.parametrize(("name", "frames"), [pair for pair in MAKERS if len(pair[1]) == 1])
def test_arms_as_their_makers_ship_them(shared_robots, name, frames):
    solver = mw.PoseSolver(mw.load_model(shared_robots / name), frames)
    _, targets = reachable(solver, 10_000)
    check(solver, targets, solver.solve(targets), least=0.9995)
