"""The judge must fail wrong answers, or the benchmarks would reward them."""

from pathlib import Path

import mujoco
import numpy as np
import pinocchio
import pytest
from scipy.spatial.transform import Rotation

import mink_warp_ros as mw
from benchmarks import robots, workloads
from benchmarks.players import transforms
from evaluation.oracles import judge


def pose(rotation, position):
    return np.r_[np.roll(rotation.as_quat(), 1), position][None]


@pytest.mark.parametrize("make", [robots.panda_arm, robots.ur5_arm])
def test_targets_are_the_poses_that_pinocchio_finds(make):
    arm = make()
    model, oracle = arm.model(), pinocchio.buildModelFromXML(arm.urdf)
    q = np.random.default_rng(0).uniform(*model.jnt_range.T, (20, model.nq))
    data = oracle.createData()
    for row, found in zip(q, transforms(judge.locate(model, q, (arm.tip, "body")))):
        pinocchio.framesForwardKinematics(oracle, data, row)
        np.testing.assert_allclose(
            found, data.oMf[oracle.getFrameId(arm.tip)].homogeneous, atol=1e-9
        )


@pytest.mark.parametrize("angle", [0.0, 1e-7, 1e-3, 3.0])
@pytest.mark.parametrize("scale", [1.0, -2.0])
def test_pose_errors_are_the_distance_and_the_angle(angle, scale):
    start = Rotation.from_rotvec([0.3, -1.0, 0.5])
    moved = pose(start * Rotation.from_rotvec([0.0, angle, 0.0]), [1.0, 3.0, 4.0])
    moved[:, :4] *= scale
    errors = judge.pose_errors(pose(start, [1.0, 0.0, 0.0]), moved)
    np.testing.assert_allclose(np.ravel(errors), [5.0, angle], atol=1e-12)


def test_only_answers_within_the_tolerances_and_the_limits_are_solved():
    arm = robots.panda_arm()
    model, q = arm.model(), np.tile(robots.panda().home, (7, 1))
    targets = judge.locate(model, q, (arm.tip, "body"))
    targets[0, 4] += 0.9e-4
    targets[1, 4] += 1.1e-4
    q[2, 6] += 0.9e-3  # the last joint turns the hand about its own origin
    q[3, 6] += 1.1e-3
    q[4, 0] += 2 * np.pi  # the right pose, past the joint's limit
    q[5] = np.nan
    solved = judge.solved(model, arm.tip, q, targets)
    assert solved.tolist() == [True, False, True, False, False, False, True]


def test_clearance_is_the_least_signed_distance():
    model = mujoco.MjModel.from_xml_string(
        """<mujoco><worldbody><geom size="0.1"/><geom size="0.1" pos="1 0 0"/>
        <body><joint type="slide" axis="1 0 0"/><geom size="0.1"/></body></worldbody></mujoco>"""
    )
    found = judge.clearances(model, np.array([[0.25], [0.5], [0.85]]), [(0, 2), (1, 2)])
    np.testing.assert_allclose(found, [0.05, 0.1, -0.05], atol=1e-12)


def test_cassie_has_four_loops_that_a_knee_opens():
    robot = robots.cassie()
    model, q = robot.model(), np.tile(robot.home, (2, 1))
    q[1, model.joint("left-knee-op").qposadr] -= 0.1
    closed, opened = judge.loop_gaps(model, q)
    assert (model.nv, model.neq) == (32, 4)
    assert closed < 1e-9 and opened > 0.01


def test_standing_still_leaves_the_error_by_which_the_target_moved():
    work = workloads.squatting(robots.cassie(), 3)
    sunk = work.start[:, 2] - work.targets["pelvis", "body"][-1, :, 6]
    assert work.error(work.start) == pytest.approx(sunk.mean(), rel=1e-4)


def test_every_target_moves_on_every_step():
    robot = robots.g1()
    work = workloads.swaying(robot, [*robot.tips, None], 4)
    for path in work.targets.values():
        assert np.diff(path, axis=0).any(axis=-1).all()


def test_broken_limits_are_named():
    robot = robots.panda()
    work = workloads.swaying(robot, robot.tips, 2)
    step = np.float32(workloads.MAX_SPEED * work.dt)
    assert work.broken_limit([work.start + step, work.start]) == ""
    assert "velocity" in work.broken_limit([work.start + 1.01 * step, work.start])
    assert "position" in work.broken_limit([work.start + 4.0])


@pytest.mark.filterwarnings("ignore:.*loaded without")
@pytest.mark.parametrize(("name", "tips"), [("panda", 1), ("ur5e", 1), ("g1", 4), ("cassie", 2)])
def test_a_file_keeps_its_kinematics_without_its_shapes(name, tips):
    path = Path(__file__).resolve().parents[3] / "shared" / "robots" / "mjcf" / f"{name}.xml"
    if not path.is_file():
        pytest.skip("needs makers' robot files in ../shared/robots")
    robot, whole = robots.from_file(path), mw.load_model(path)
    bare = robot.model()
    q = robot.home + np.random.default_rng(0).uniform(-0.2, 0.2, (3, bare.nq))
    assert (len(robot.tips), bare.ngeom) == (tips, 0)
    np.testing.assert_allclose(bare.jnt_range, whole.jnt_range, atol=1e-5)
    np.testing.assert_allclose(judge.loop_gaps(bare, q), judge.loop_gaps(whole, q), atol=1e-5)
    for frame in [*robot.tips, None]:
        found, expected = (judge.locate(model, q, frame) for model in (bare, whole))
        np.testing.assert_allclose(found, expected, atol=1e-5)
