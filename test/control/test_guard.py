"""Trajectories among obstacles, judged by MuJoCo's distances on the original geometry."""

import numpy as np
import pytest

import mink_warp_ros as mw
from evaluation.oracles.collisions import Judge
from evaluation.rigs.control_rig import Rig, shifted
from evaluation.trials.control_trial import Trial
from mink_warp_ros.control.settings import Settings
from mink_warp_ros.control.status import Code
from mink_warp_ros.solvers import SOLVERS

ARM = mw.load_model()
HOME = ARM.key("home").qpos


@pytest.fixture(scope="module")
def trial():
    """The benchmark runs the Panda as well. Each arm's kernels take long to compile."""
    return Trial("UR5", 16)


def test_no_trajectory_penetrates_at_full_speed_braking_tails_included(trial):
    rng = np.random.default_rng(1)
    least, pressed, speed, _ = np.hstack([trial.run(rng) for _ in range(2)])
    assert least.min() > 0
    assert pressed.mean() > 0.3 and speed.max() > 0.99


@pytest.fixture(scope="module")
def shared():
    scene = mw.CollisionScene(ARM, margin=0.02)
    return Rig(
        ARM, ["tool"], controller={"scene": scene, "backends": dict.fromkeys(SOLVERS, {})}
    ), scene


@pytest.fixture
def cell(shared):
    rig, scene = shared
    for name in scene.obstacles:
        scene.remove(name)
    rig.controller.pause(True)
    rig.run(1.5)
    rig.place(HOME)
    rig.controller.configure(Settings())
    rig.controller.pause(False)
    return rig, scene


def test_a_blocked_target_is_reported_and_reached_once_the_obstacle_goes(cell):
    rig, scene = cell
    scene.add_box("table", [0.5, 0, 0.2], [0.3, 0.5, 0.1])
    rig.controller.set_pose(0, 0, shifted(rig.pose(), 0.15, 0, -0.45))
    path = rig.settle()[:, 0]
    assert rig.code() == Code.BLOCKED
    assert scene.clearance(path).min() > 0.009
    assert not np.ptp(rig.run(0.5), axis=0).any()

    scene.remove("table")
    rig.controller.wake()
    rig.settle()
    assert rig.code() == Code.REACHED


def test_a_start_inside_an_obstacle_comes_out_and_never_goes_deeper(cell):
    rig, scene = cell
    scene.add_box("lid", rig.pose()[4:] - [0, 0, 0.04], [0.2, 0.2, 0.05])
    judge = Judge(ARM, scene.obstacles)
    rig.controller.set_pose(0, 0, shifted(rig.pose(), 0, 0, -0.2))
    distances = np.array([judge.least([q]) for q in rig.settle()[:, 0]])
    assert distances[0] < -0.005 and distances[-1] > 0
    assert distances.min() > distances[0] - 1e-5
    assert rig.code() == Code.BLOCKED


def test_an_arm_pressed_against_edges_comes_to_rest(trial):
    trial.run(np.random.default_rng(2))
    for _ in range(2000):
        if not trial.controller.is_moving():
            break
        trial.tick(0.01)
    assert not trial.controller.is_moving()


@pytest.mark.parametrize("solver", SOLVERS)
def test_every_backend_slides_round_a_ball_and_rests_above_a_table(cell, solver):
    rig, scene = cell
    rig.controller.check(settings := Settings(solver=solver))
    rig.controller.configure(settings)
    scene.add_sphere("ball", rig.pose()[4:] + [0.05, 0.2, -0.03], 0.04)
    rig.controller.set_pose(0, 0, shifted(rig.pose(), 0, 0.45, 0))
    path = rig.settle()[:, 0]
    assert rig.code() == Code.REACHED
    assert 0.016 <= scene.clearance(path, stretched=True).min() < 0.04

    scene.add_box("table", [0.6, 0, 0.1], [0.4, 0.8, 0.1])
    rig.controller.set_pose(0, 0, shifted(rig.pose(), 0.1, 0, -0.5))
    path = rig.settle()[:, 0]
    assert rig.code() == Code.BLOCKED
    assert 0.016 <= scene.clearance(path, stretched=True).min() < 0.025
