"""What the settings and a goal ask of a move: scales, tolerances, level, and arms left alone."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from toy_robots import FIVE_AXES, TWO_ARMS

import mink_warp_ros as mw
from evaluation.rigs.control_rig import Rig, pose_distance, shifted
from evaluation.rigs.cycle_rig import ARM, HOME, JOINTS, Workers
from evaluation.rigs.move_rig import LEFT, RIGHT, given, shared_rig, to_joints, to_pose, tool
from mink_warp_ros.control.moves.given.reading import read_given
from mink_warp_ros.control.moves.goal import Goal, Outcome
from mink_warp_ros.control.settings import Costs, Settings
from mink_warp_ros.control.status import Code

DEFAULTS = {"move_speed_scale": 0.3, "move_acceleration_scale": 0.2}


def finish(rig, workers, goal):
    move = rig.controller.moves.start(0, goal, rig.controller.now())
    while not move.is_over:
        workers.run(rig.now)
        rig.tick()
    return move.outcome


@pytest.fixture(scope="module")
def five_joints():
    rig = Rig(mw.load_model(FIVE_AXES), ["tool"], start=[0, 0.2, 0.3, -0.5, 0]).stand()
    rig.controller.enable_moves(workers := Workers())
    return rig, workers


@pytest.mark.parametrize(
    ("settings", "goal", "shares"),
    [
        (DEFAULTS, {}, (0.3, 0.2)),
        (DEFAULTS, {"speed_scale": 0.5}, (0.5, 0.2)),
        (DEFAULTS, {"acceleration_scale": 1.0}, (0.3, 1.0)),
        ({"acceleration_scale": 0.4}, {"speed_scale": 0.4, "acceleration_scale": 0.8}, (0.4, 0.4)),
        ({"acceleration_scale": 0.8}, {"speed_scale": 0.4, "acceleration_scale": 0.4}, (0.4, 0.4)),
    ],
)
def test_a_move_uses_its_shares_of_the_limits(settings, goal, shares):
    rig = shared_rig().reset(**settings)
    assert rig.finish(rig.start(to_joints(RIGHT, **goal))) == Outcome.SUCCEEDED
    used = np.divide(rig.peaks(), shares)
    assert used.min() > 0.9 and used.max() <= 1.001


@pytest.mark.parametrize(("settings", "share"), [(DEFAULTS, 1), ({"acceleration_scale": 0.5}, 0.5)])
def test_tracking_is_slowed_by_the_scale_and_not_by_the_defaults_of_moves(settings, share):
    rig = shared_rig().reset(**settings)
    rig.controller.set_joints(0, dict(zip(JOINTS, RIGHT)))
    rig.until(lambda: rig.code() == Code.REACHED)
    assert rig.peaks()[0] > 0.7 and 0.95 * share < rig.peaks()[1] <= 1.001 * share


def test_a_plan_that_is_run_later_is_not_slowed_a_second_time():
    rig = shared_rig().reset(**DEFAULTS)
    preview = rig.preview(to_joints(HOME))
    plan = preview.trajectory
    assert rig.finish(rig.start(given(plan))) == Outcome.SUCCEEDED
    assert 0.29 < rig.peaks()[0] <= 0.3


def test_a_plan_out_of_a_narrow_well_can_be_run_later():
    """On the way out, the tool comes nearer to a wall than it is at the start."""
    rig = shared_rig().reset(HOME)
    for x, y in ((1, 0), (-1, 0), (0, 1), (0, -1)):
        size = (0.005, 0.06, 0.06) if x else (0.06, 0.005, 0.06)
        rig.scene.add_box(f"{x} {y}", tool(HOME)[4:] + [0.043 * x, 0.043 * y, 0.01], size)
    preview = rig.preview(to_joints(LEFT))
    start, plan = rig.scene.clearance(HOME), preview.trajectory
    assert rig.finish(rig.start(given(plan))) == Outcome.SUCCEEDED
    assert rig.least_distance() > 0.5 * start


def test_a_plan_from_just_outside_a_range_can_be_run_later():
    rig = shared_rig().reset(np.r_[ARM.jnt_range[0, 1] + 0.004, HOME[1:]])
    preview = rig.preview(to_joints(LEFT))
    segment = read_given(rig.robot_model, (), rig.arm.position, JOINTS, preview.trajectory)
    assert rig.finish(rig.start(Goal([segment]))) == Outcome.SUCCEEDED


def test_a_tolerance_that_is_lowered_reaches_the_planner():
    rig = shared_rig().reset(position_tolerance=3e-5, orientation_tolerance=1e-4)
    for q in LEFT + np.random.default_rng(0).uniform(-0.5, 0.5, (10, 7)):
        preview = rig.preview(to_pose(tool(q)))
        end = preview.trajectory.knots[-1, 0]
        assert np.less(pose_distance(tool(end), tool(q)), [1.6e-5, 5.1e-5]).all()


@pytest.mark.parametrize("straight", [False, True])
def test_a_tolerance_that_is_raised_lets_five_joints_reach_a_pose(five_joints, straight):
    """To the side, the arm has to pan, which turns the tool by 0.08 rad."""
    rig, workers = five_joints
    pose = shifted(rig.pose(), 0, 0.025, 0)
    for tolerance, outcome in ((0.01, Outcome.NOT_PLANNED), (0.15, Outcome.SUCCEEDED)):
        rig.controller.configure(Settings(orientation_tolerance=tolerance, planning_timeout=60))
        assert finish(rig, workers, to_pose(pose, straight=straight)) == outcome
    assert np.less(pose_distance(rig.pose(), pose), [1e-3, 0.15]).all()


@pytest.mark.parametrize(("speed", "is_missed"), [(0.05, False), (5.0, True)])
def test_a_straight_move_says_if_it_misses_its_speed(speed, is_missed):
    rig = shared_rig().reset()
    goal = to_pose(shifted(tool(LEFT), 0, 0, -0.1), straight=True, tool_speed=speed)
    preview, move = rig.preview(goal), rig.start(goal)
    assert rig.finish(move) == Outcome.SUCCEEDED and move.sentence.startswith("The move is done.")
    assert ("m/s" in move.sentence) == ("m/s" in preview.sentence) == is_missed


def test_keep_level_holds_the_direction_that_is_up_for_the_goal():
    """The tool turns about the model's x, which tilts it unless that is up."""
    rig, pose = shared_rig().reset(HOME), tool(HOME)
    turned = Rotation.from_rotvec([0.6, 0, 0]) * Rotation.from_quat(np.roll(pose[:4], -1))
    pose[:4] = np.roll(turned.as_quat(), 1)
    assert rig.finish(rig.start(to_pose(pose, keep_level=0.1))) == Outcome.NOT_PLANNED
    assert rig.finish(rig.start(to_pose(pose, keep_level=0.1, up=(1, 0, 0)))) == Outcome.SUCCEEDED


@pytest.mark.parametrize("kind", ["pose", "line", "joints"])
def test_an_arm_that_has_no_goal_does_not_move(kind):
    rig = Rig(mw.load_model(TWO_ARMS), ["left", "right"], costs=(Costs(orientation=(0, 0, 0)),))
    rig.stand().controller.enable_moves(workers := Workers())
    q, left = np.zeros(7), slice(1, 4)
    q[left] = 0.5, -0.3, 0.4
    poses, names = {"left": rig.pose(q)}, rig.controller.robot_model.joints
    segments = {"pose": mw.ToPose(poses), "line": mw.Line(poses)}
    goal = to_joints(q[left], names[left]) if kind == "joints" else Goal([segments[kind]])
    assert finish(rig, workers, goal) == Outcome.SUCCEEDED
    assert not np.delete(rig.path, left, axis=2).any()


def test_a_halt_stops_robots_that_have_no_scene():
    rig = Rig(ARM, ["tool"], 2).stand()
    for robot in range(2):
        rig.controller.set_pose(robot, 0, tool(RIGHT))
    rig.run(0.3)
    rig.controller.halt("obstacles", "An obstacle was refused.")
    rig.run(1.0)
    assert not np.ptp(rig.run(0.5), axis=0).any() and abs(rig.actual[:, 0] - RIGHT[0]).min() > 0.2
    assert rig.controller.status(1) == (Code.REJECTED, "An obstacle was refused.")
