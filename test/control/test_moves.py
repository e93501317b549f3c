"""Planned moves through the controller, judged cycle by cycle as a real controller follows them."""

import numpy as np
import pytest
from jit_support import count_kernels
from scipy.spatial import cKDTree

import mink_warp_ros as mw
from evaluation.oracles.collisions import WATCHED
from evaluation.rigs.control_rig import Rig, pose_distance, shifted
from evaluation.rigs.cycle_rig import ARM, HOME, JOINTS, Workers
from evaluation.rigs.move_rig import LEFT, RIGHT, given, shared_rig, to_joints, to_pose, tool
from evaluation.trials.replanning import run_with_a_sudden_obstacle
from mink_warp_ros.control.moves.follower import HAND_OVER_TIME
from mink_warp_ros.control.moves.goal import Outcome
from mink_warp_ros.control.status import Code
from mink_warp_ros.exceptions import InvalidArgument


@pytest.fixture
def rig():
    return shared_rig().reset()


def add_wall(rig):
    rig.scene.add_box("wall", tool(HOME)[4:] + [0.1, 0, -0.2], [0.15, 0.005, 0.3])


def off_plan(rig, plan):
    """How far the commands ever were from the plan's path, in radians."""
    path = plan.at(np.linspace(0, plan.duration, 40_000))[0]
    return cKDTree(path).query(rig.arm.commands, p=np.inf)[0].max()


def assert_within_limits(rig):
    assert max(rig.peaks()) <= 1.001 and not rig.arm.dropped


@pytest.mark.parametrize("lag", [0.0, 0.05])
def test_a_move_goes_round_a_wall_and_succeeds_once_the_arm_is_there(rig, lag):
    add_wall(rig.reset(lag=lag))
    move, fractions = rig.start(to_pose(tool(RIGHT))), []
    rig.until(lambda: fractions.append(move.fraction) or move.is_over)
    assert move.outcome == Outcome.SUCCEEDED
    assert np.less(pose_distance(tool(rig.arm.position), tool(RIGHT)), [1.1e-3, 0.011]).all()
    assert (np.diff(fractions) >= 0).all() and len(set(fractions)) > 40 and fractions[-1] == 1
    rig.run(0.5)
    assert rig.code() == Code.REACHED and not rig.controller.commands()
    assert rig.least_distance() == WATCHED and off_plan(rig, move.trajectory) < 3e-4
    assert (rig.speeds() > 0).sum() * rig.arm.period < move.trajectory.duration + 0.06
    assert_within_limits(rig)


def test_joints_that_a_goal_leaves_out_end_where_they_were(rig):
    assert rig.finish(rig.start(to_joints([0.3], ["joint1"]))) == Outcome.SUCCEEDED
    rig.run(0.1)
    np.testing.assert_allclose(rig.arm.position, [0.3, *HOME[1:]], atol=1e-6)


@pytest.mark.parametrize("how", ["cancel", "stop", "pause", "fault", "kill"])
@pytest.mark.parametrize("after", [0.25, 0.6, 0.9])
def test_every_interruption_brakes_along_the_path(rig, how, after):
    add_wall(rig)
    move = rig.start(to_joints(RIGHT))
    rig.run(after)
    if how == "kill":
        rig.wait(2.0)
    elif how == "fault":
        rig.configure(joint_state_timeout=0.05)
        rig.delay = np.inf
    else:
        actions = {
            "cancel": lambda: move.cancel(),
            "stop": rig.controller.stop,
            "pause": lambda: rig.controller.pause(True),
        }
        actions[how]()
    rig.run({"kill": 0.0, "fault": 4.5}.get(how, 1.5))
    expected = {"cancel": Outcome.CANCELED, "stop": Outcome.STOPPED, "fault": Outcome.FAULT}
    assert move.outcome == expected.get(how) and move.is_over == (how in expected)
    assert not rig.speeds()[-100:].any() and abs(rig.arm.command - RIGHT).max() > 0.05
    assert off_plan(rig, move.trajectory) < 3e-4 and rig.least_distance() == WATCHED
    if how in ("pause", "kill"):
        rig.controller.pause(False)
        assert rig.finish(move) == Outcome.SUCCEEDED
    assert_within_limits(rig)


def test_only_a_plan_for_a_robot_in_motion_is_hurried(rig, monkeypatch):
    hurries, plan = [], mw.MotionPlanner.through

    def noted(*arguments, **options):
        hurries.append(options.get("hurry_after"))
        return plan(*arguments, **options)

    monkeypatch.setattr(mw.MotionPlanner, "through", noted)
    rig.start(to_joints(RIGHT))
    rig.run(0.4)
    assert rig.finish(rig.start(to_joints(RIGHT + 0.3))) == Outcome.SUCCEEDED
    assert hurries[0] is None and 0 < hurries[1] < HAND_OVER_TIME / 2


@pytest.mark.parametrize("delay", [0.0, 0.03, 0.15, 1.0])
@pytest.mark.parametrize("first", ["move", "target"])
def test_a_newer_goal_takes_over_however_long_planning_takes(rig, first, delay):
    older = rig.start(to_joints(RIGHT)) if first == "move" else rig.aim(HOME)
    rig.run(0.4)
    rig.workers.delay, cycle = delay, len(rig.arm.commands)
    newer = rig.start(to_joints(RIGHT + 0.3))
    assert not older or (older.outcome == Outcome.PREEMPTED and older.is_over)
    assert rig.finish(newer) == Outcome.SUCCEEDED
    assert delay > 0.03 or rig.speeds()[cycle : cycle + 250].min() > 0.3
    assert_within_limits(rig)


@pytest.mark.parametrize("kind", ["pose", "twist", "joints"])
def test_a_target_takes_over_from_a_move(rig, kind):
    add_wall(rig)
    move = rig.start(to_joints(RIGHT))
    rig.run(0.4)
    rig.controller.set_twist(0, [0.0] * 6)  # An idle joystick is no target.
    rig.controller.set_joints(0, {"joint1": 0.0}, jog=True)
    assert move.outcome is None
    if kind == "twist":
        rig.controller.set_twist(0, [0, 0, 0.1, 0, 0, 0])
    else:
        rig.aim(LEFT) if kind == "pose" else rig.controller.set_joints(0, dict(zip(JOINTS, LEFT)))
    assert move.outcome == Outcome.PREEMPTED
    rig.run(3.0)
    assert rig.code() == (Code.STALE if kind == "twist" else Code.REACHED)
    assert rig.least_distance() == WATCHED
    assert_within_limits(rig)


def test_speed_scale_applies_live_in_both_directions(rig):
    rig.configure(speed_scale=0.3)
    move, shares = rig.start(to_joints(RIGHT - [1.5, *[0] * 6])), []
    for scale in (0.3, 0.1, 0.6):
        rig.configure(speed_scale=scale)
        rig.run(0.7)
        shares.append(abs(rig.arm.rates(1)[-100:] / rig.speed).max())
    used = np.divide(shares, [0.3, 0.1, 0.6])
    assert used.min() > 0.85 and used.max() <= 1.001
    assert rig.finish(move) == Outcome.SUCCEEDED
    assert_within_limits(rig)


def test_a_lower_acceleration_limit_applies_live(rig):
    move = rig.start(to_joints(RIGHT - [1.5, *[0] * 6]))
    rig.run(0.3)
    rig.configure(max_acceleration=1.0)
    rig.run(0.6)
    cycle = len(rig.arm.commands)
    assert rig.finish(move) == Outcome.SUCCEEDED
    assert abs(rig.arm.rates(2)[cycle:]).max() <= 1.0


def test_a_grasp_ends_and_starts_inside_the_margin_in_straight_lines(rig):
    above = tool(LEFT)
    grasp = shifted(above, 0, 0, -0.2)
    rig.scene.add_box("table", grasp[4:] - [0, 0, 0.053], [0.1, 0.1, 0.05])
    for pose in (grasp, above):
        assert rig.finish(rig.start(to_pose(pose, straight=True, tool_speed=0.2))) == 0
    way = np.array([tool(q)[4:] for q in rig.arm.commands[::5]])
    assert abs(way[:, :2] - above[4:6]).max() < 6e-4
    assert 0.195 < abs(np.diff(way[:, 2])).max() / (5 * rig.arm.period) < 0.203
    assert 0 < rig.least_distance() < 0.004
    assert rig.finish(rig.start(to_pose(grasp))) == Outcome.SUCCEEDED
    move = rig.start(to_joints(RIGHT))
    rig.run(0.4, each=lambda: rig.scene.add_sphere("far", [3, 0, rig.now % 1], 0.1))
    assert rig.finish(move) == Outcome.SUCCEEDED and rig.least_distance() > 0
    assert_within_limits(rig)


def test_a_straight_move_brakes_for_an_obstacle_and_says_so(rig):
    move = rig.start(to_pose(shifted(tool(LEFT), 0, 0, -0.3), straight=True))
    rig.run(0.5)
    rig.scene.add_sphere("ball", tool(LEFT)[4:] - [0, 0, 0.25], 0.03)
    assert rig.finish(move) == Outcome.BLOCKED and rig.least_distance() == WATCHED
    assert rig.code() == Code.BLOCKED and "obstacle" in rig.sentences[-1]


@pytest.mark.parametrize(("pushed", "outcome"), [(0.004, 0), (0.05, Outcome.NOT_PLANNED)])
def test_a_straight_move_resumes_only_from_near_its_path(rig, pushed, outcome):
    move = rig.start(to_pose(shifted(tool(LEFT), 0, 0, -0.2), straight=True))
    rig.run(0.8)
    rig.controller.pause(True)
    rig.run(1.0)
    rig.arm = type(rig.arm)(rig.arm.position + np.eye(7)[0] * pushed, rig.now)
    rig.run(1.5)
    rig.controller.pause(False)
    assert rig.finish(move) == outcome
    assert rig.speeds().any() == (outcome == Outcome.SUCCEEDED)
    assert_within_limits(rig)


def test_a_plan_is_run_later_only_from_its_start_and_if_it_is_clear(rig):
    preview = rig.preview(to_joints(RIGHT))
    rig.run(0.3)
    assert not rig.speeds().any()
    plan = given(preview.trajectory)
    add_wall(rig)
    move = rig.start(plan)
    assert rig.finish(move) == Outcome.NOT_PLANNED and "not clear" in move.sentence
    assert not rig.speeds().any()
    rig.reset(LEFT + 0.005)
    assert rig.finish(rig.start(plan)) == Outcome.SUCCEEDED
    move = rig.start(plan)
    assert rig.finish(move) == Outcome.NOT_PLANNED and "away from the start" in move.sentence
    assert_within_limits(rig)


def test_a_given_trajectory_is_checked_up_to_an_end_that_has_acceleration(rig):
    way = RIGHT - LEFT
    knots = np.array([[LEFT, 0 * way, 6 * way / 16], [RIGHT, 0 * way, -6 * way / 16]])
    goal = given(mw.Trajectory(np.array([0.0, 4.0]), knots))
    add_wall(rig)
    move = rig.start(goal)
    assert rig.finish(move) == Outcome.NOT_PLANNED and "not clear" in move.sentence
    rig.reset()
    assert rig.finish(rig.start(goal)) == Outcome.SUCCEEDED
    assert_within_limits(rig)


def test_a_given_trajectory_may_not_jump_in_velocity_between_close_points(rig):
    knots = np.array([[LEFT, np.full(7, speed), 0 * LEFT] for speed in (0.0, 1e-3, 0.0)])
    assert rig.finish(rig.start(given(mw.Trajectory(1e-3 * np.arange(3), knots)))) == 0
    assert not rig.speeds().any()


def test_a_failure_has_the_planners_reason(rig):
    rig.scene.add_sphere("ball", tool(RIGHT)[4:], 0.05)
    for goal, code, words in [
        (to_joints(RIGHT), Code.BLOCKED, "'ball'"),
        (to_pose(shifted(tool(LEFT), 3, 0, 0)), Code.UNREACHABLE, "out of reach"),
        (to_joints(RIGHT + 9), Code.UNREACHABLE, "out of range"),
    ]:
        move = rig.start(goal)
        assert rig.finish(move) == Outcome.NOT_PLANNED and words in move.sentence
        rig.run(0.02)
        assert rig.controller.status(0) == (code, move.sentence)
    assert not rig.speeds().any()


def test_a_move_fails_if_the_arm_does_not_follow(rig):
    rig.arm.active = False
    move = rig.start(to_joints(RIGHT))
    assert rig.finish(move) == Outcome.FAULT and "lags" in move.sentence


def test_a_short_wait_for_obstacles_does_not_stop_a_move(rig):
    move = rig.start(to_joints(RIGHT))
    rig.run(0.5)
    rig.controller.halt("obstacles", "Waiting.", Code.WAITING)
    rig.run(0.05)
    rig.controller.halt("obstacles", "")
    assert rig.finish(move) == Outcome.SUCCEEDED
    assert rig.speeds()[-500:-250].min() > 0.5


def test_a_goal_just_behind_obstacles_is_planned_once_they_are_read(rig):
    rig.scene.add_sphere("old", tool(RIGHT)[4:], 0.05)
    rig.controller.halt("obstacles", "Waiting.", Code.WAITING)
    move = rig.start(to_joints(RIGHT))
    rig.run(0.05)
    rig.scene.remove("old")
    rig.controller.halt("obstacles", "")
    assert rig.finish(move) == Outcome.SUCCEEDED


@pytest.mark.parametrize("jerk", [20.0, 2500.0])
def test_moves_keep_a_jerk_limit_when_they_are_interrupted(rig, jerk):
    add_wall(rig.reset(max_jerk=jerk))
    rig.start(to_joints(RIGHT))
    rig.run(0.8)
    with pytest.raises(InvalidArgument, match="at rest"):
        rig.configure(max_jerk=2 * jerk)
    rig.start(to_joints(RIGHT + 0.2))
    rig.run(0.3)
    rig.aim(LEFT)
    rig.run(0.3)
    assert rig.finish(rig.start(to_joints(RIGHT))) == Outcome.SUCCEEDED
    assert max(rig.arm.peaks(rig.speed, rig.acceleration, jerk)) <= 1.001
    assert rig.least_distance() == WATCHED


def test_a_goal_just_after_a_target_just_after_a_move_joins_the_moving_command(rig):
    canceled = rig.start(to_joints(RIGHT))
    rig.run(0.5)
    canceled.cancel()
    rig.aim(HOME)
    assert canceled.is_over and canceled.outcome == Outcome.CANCELED
    rig.run(0.001)
    move = rig.start(to_joints(RIGHT))
    rig.tick()  # at the same reading of the clock
    rig.tick()
    assert rig.finish(move) == Outcome.SUCCEEDED
    assert_within_limits(rig)


@pytest.mark.parametrize(("straight", "outcome"), [(False, 0), (True, Outcome.FAULT)])
def test_a_move_succeeds_only_with_the_tool_on_the_pose(rig, straight, outcome):
    pose = shifted(tool(LEFT), 0, 0, -0.1)
    move = rig.start(to_pose(pose, straight=straight))
    rig.run(0.2)
    rig.configure(offsets=((1, 0, 0, 0, 0, 0, 0.05),))
    assert rig.finish(move) == outcome
    assert straight or pose_distance(tool(rig.arm.position), shifted(pose, 0, 0, 0.05))[0] < 1.1e-3


@pytest.mark.parametrize("jerk", [None, 200.0])
def test_positions_alone_keep_the_limits_on_a_move(jerk):
    rig = Rig(ARM, ["tool"], judged=0, controller={"follows_tail": False}, max_jerk=jerk).stand()
    moves, sent = rig.controller.enable_moves(workers := Workers()), []
    move = moves.start(0, to_joints(RIGHT), rig.controller.now())
    while not move.is_over:
        workers.run(rig.now)
        rig.tick(0.01)
        sent.append(rig.commands[0].knots[0, 0])
    assert move.outcome == Outcome.SUCCEEDED
    for order, most in enumerate([*rig.limits[2:], jerk or np.inf], 1):
        assert (abs(np.diff(sent, order, axis=0)) <= most * 0.01**order).all()


def test_a_filtered_stream_does_not_outlast_what_follows_it(rig):
    for follows in ("move", "target"):
        rig.reset(target_noise=1e-3).run(0.1, lambda: rig.aim(LEFT))
        rig.configure()
        rig.start(to_pose(tool(HOME))) if follows == "move" else rig.aim(HOME)
        rig.run(3.0)
        assert rig.code() == Code.REACHED
        assert pose_distance(tool(rig.arm.position), tool(HOME))[0] < 1e-3


def test_a_move_starts_from_just_outside_a_range(rig):
    rig.reset(np.r_[ARM.jnt_range[0, 1] + 0.004, HOME[1:]])
    assert rig.finish(rig.start(to_joints(LEFT))) == Outcome.SUCCEEDED
    assert rig.arm.commands[:, 0].max() <= ARM.jnt_range[0, 1] + 0.004
    assert_within_limits(rig)


@pytest.mark.parametrize("gap", [0.3, 0.45, 1.0])
@pytest.mark.parametrize("who", ["driver", "node"])
def test_a_move_goes_on_after_a_hiccup(rig, who, gap):
    move = rig.start(to_joints(RIGHT))
    rig.run(0.5)
    if who == "node":
        rig.wait(gap)
        rig.tick()
    else:
        rig.delay = np.inf
        rig.run(gap)
        rig.delay = 0.0
    assert rig.finish(move) == Outcome.SUCCEEDED
    assert_within_limits(rig)


def test_a_move_ends_at_once_if_the_arm_is_held(rig):
    move = rig.start(to_joints(RIGHT))
    rig.run(0.5)
    rig.arm.active = False
    rig.run(0.5)
    assert move.outcome == Outcome.FAULT and "lags" in move.sentence


def test_nothing_compiles_once_moves_are_enabled(rig):
    kernels = count_kernels()
    move = rig.start(to_joints(RIGHT))
    rig.run(0.2)
    rig.scene.add_points("cloud", tool(HOME)[4:] + 0.02 * np.eye(3))
    rig.scene.add_mesh("far", [3, 0, 0], (np.eye(3), [[0, 1, 2]]))
    rig.configure(speed_scale=0.8, max_acceleration=4.0, offsets=((1, 0, 0, 0, 0, 0, 0.1),))
    assert rig.finish(move) == Outcome.SUCCEEDED
    rig.scene.add_sphere("part", tool(RIGHT)[4:] - [0, 0, 0.03], 0.02)
    rig.scene.attach("part", "link7", RIGHT)
    for goal in (to_pose(tool(RIGHT), straight=True), to_joints(HOME), to_pose(tool(LEFT))):
        rig.finish(rig.start(goal))
    assert count_kernels() == kernels


def test_a_move_goes_on_smoothly_after_a_moment_at_factor_zero(rig):
    rig.reports, move = True, rig.start(to_joints(RIGHT))
    rig.run(0.5)
    rig.arm.factor = 0.0
    rig.run(0.15)
    rig.arm.factor, cycle = 1.0, len(rig.arm.commands) - 2
    assert rig.finish(move) == Outcome.SUCCEEDED
    assert abs(rig.arm.rates(2)[cycle:]).max() <= 5.0


def test_obstacles_that_appear_on_the_path_are_gone_round_without_stopping(rig):
    runs = [run_with_a_sudden_obstacle(rig, seed) for seed in range(200)]
    assert all(run.arrived and run.least_distance > 0 and run.peak <= 1.001 for run in runs)
    assert np.mean([not run.stopped for run in runs]) >= 0.9
