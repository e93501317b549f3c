"""Moves that leave as goals, on a model of each maker's driver."""

import numpy as np
import pytest
from scipy.spatial import cKDTree

from evaluation.oracles.drivers import Fanuc, MotoRos2, Passthrough, Scaled, StockController
from evaluation.rigs.cycle_rig import FAR, HOME
from evaluation.rigs.driver_rig import TWO_CONTROLLERS, shared_rig
from evaluation.rigs.move_rig import LEFT, RIGHT, given, to_joints, to_pose, tool
from mink_warp_ros.control.drivers.projection import locate
from mink_warp_ros.control.moves.goal import Outcome
from mink_warp_ros.control.status import Code
from mink_warp_ros.trajectory import Trajectory

KINDS = [StockController, Fanuc, Passthrough, MotoRos2]
BENT = RIGHT + [0, 0.3, 0.2, 0.4, 0, 0.2, 1.0]
kinds = pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.__name__)


@pytest.fixture
def rig():
    return shared_rig()


@pytest.fixture
def pair():
    return shared_rig(TWO_CONTROLLERS)


def slowed(rig, factor):
    rig.set_factor(factor)
    rig.run(2.0 if rig.parts[0].has_slider else 0.05)
    return rig


def at_speed(rig, goal=None, fraction=0.3):
    move = rig.start(goal or to_joints(BENT))
    rig.until(lambda: move.fraction > fraction)
    return move


def arrives(rig, move, q=BENT):
    assert rig.finish(move) == Outcome.SUCCEEDED, move.sentence
    np.testing.assert_allclose(rig.arm.command, q, atol=1e-6)


def off_path(rig, plan):
    """The most rad by which any command is from the plan's path, to 0.1 mrad."""
    path = plan.at(np.arange(0, plan.duration + 1e-4, 5e-5))[0]
    return cKDTree(path).query(rig.arm.commands[::5])[0].max()


def line(*shifts):
    return [np.r_[tool(LEFT)[:4], tool(LEFT)[4:] + shift] for shift in shifts]


def off_lines(rig, poses):
    """The most metres by which the tool is from the lines through its start and the poses."""
    corners = np.array([tool(LEFT), *poses])[:, 4:]
    dense = np.concatenate([np.linspace(a, b, 10_000) for a, b in zip(corners, corners[1:])])
    return cKDTree(dense).query([tool(q)[4:] for q in rig.arm.commands[::10]])[0].max()


@kinds
@pytest.mark.parametrize("factor", [1.0, 0.5, 0.1])
def test_a_move_is_one_goal_and_the_drivers_scaling_works(rig, kind, factor):
    slowed(rig.reset(kind=kind), factor)
    move, began, fractions = rig.start(to_joints(BENT)), rig.now, []
    rig.until(lambda: fractions.append(move.fraction) or move.is_over)
    arrives(rig, move)
    (goal,) = rig.goals
    assert len(goal.times) <= 200 and not rig.streamed
    speed, acceleration = rig.peaks()
    assert 0.9 * factor < speed <= 1.02 * factor and acceleration <= 1.05
    assert rig.now - began == pytest.approx(move.trajectory.duration / factor, abs=0.15 / factor)
    assert fractions[len(fractions) // 2] == pytest.approx(0.5, abs=0.05)
    assert not any("Stopped:" in sentence for sentence in rig.sentences)


@kinds
def test_at_factor_zero_the_move_waits_for_any_time(rig, kind):
    move = at_speed(rig.reset(kind=kind))
    rig.set_factor(0.0)
    rig.run(3.0)
    stopped, fraction = rig.arm.command, move.fraction
    rig.run(11.0)
    assert move.outcome is None and move.fraction == pytest.approx(fraction, abs=1e-3)
    assert (rig.code() == Code.PAUSED) == kind.reports
    np.testing.assert_allclose(rig.arm.command, stopped, atol=1e-5)
    rig.set_factor(1.0)
    arrives(rig, move)
    assert len(rig.goals) == 1 and rig.peaks()[0] <= 1.02


def test_late_goals_and_a_node_that_stalls_or_dies_make_no_jolt(rig):
    rig.reset().jitter = 0.08
    move = rig.start(to_joints(BENT))
    for _ in range(5):
        rig.run(0.05)
        rig.wait(0.15)
    rig.wait(3.0)
    np.testing.assert_allclose(rig.arm.command, BENT, atol=1e-6)
    arrives(rig, move)
    assert len(rig.goals) == 1 and max(rig.peaks()) <= 1.0


@pytest.mark.parametrize(
    ("kind", "factor"),
    [
        (StockController, 1.0),
        (Scaled, 0.5),
        (Scaled, 0.1),
        (Fanuc, 1.0),
        (Fanuc, 0.5),
        (Fanuc, 0.1),
    ],
)
@pytest.mark.parametrize("fraction", [0.0, 0.1, 0.5, 0.9])
def test_a_stop_replaces_the_goal_and_brakes_along_the_path(rig, kind, factor, fraction):
    slowed(rig.reset(kind=kind, judge={"lag": 0.02}), factor)
    rig.jitter = 0.008 * (factor == 1.0)  # For a slowed goal that is late, see the next test.
    move = at_speed(rig, fraction=fraction)
    began = rig.now
    move.cancel()
    assert rig.finish(move) == Outcome.CANCELED and rig.now - began < 0.9
    assert [goal.status for goal in rig.goals] == ["aborted", "succeeded"]
    assert rig.peaks()[1] <= 1.2 and off_path(rig, move.trajectory) < 2e-4
    arrives(rig, rig.start(to_joints(LEFT)), LEFT)
    assert rig.peaks()[1] <= 1.2 and not rig.streamed


@pytest.mark.parametrize("factor", [0.5, 0.1])
def test_a_stop_that_misses_its_cycle_steps_by_at_most_one_cycles_travel(rig, factor):
    move = at_speed(slowed(rig.reset(kind=Scaled), factor))
    rig.delivery += rig.arm.period
    move.cancel()
    rig.finish(move)
    assert rig.peaks()[1] > 1.2 and rig.peaks()[0] <= 2.02 * factor


@pytest.mark.parametrize("kind", [Scaled, Fanuc], ids=lambda kind: kind.__name__)
@pytest.mark.parametrize("factor", [0.9, 0.5, 0.25])
def test_a_stop_on_a_slow_link_only_drops_the_speed_whenever_it_arrives(rig, kind, factor):
    for delivery in (0.001, 0.013):
        slowed(rig.reset(kind=kind), factor).delivery = 0.005
        move = at_speed(rig)
        rig.delivery, since = delivery, len(rig.arm.commands)
        move.cancel()
        assert rig.finish(move) == Outcome.CANCELED and rig.goals[-1].status == "succeeded"
        assert_one_drop(rig, factor, since)
        assert off_path(rig, move.trajectory) < 2e-4


def assert_one_drop(rig, factor, since):
    """The acceleration limit is passed only where the speed falls to `factor` times itself."""
    speeds, changes = abs(rig.arm.rates(1)[since:]), abs(rig.arm.rates(2)[since:])
    assert (changes > 1.2 * rig.acceleration).any(axis=1).sum() <= 2
    assert changes.max() * rig.arm.period <= 1.05 * (1 - factor) * speeds.max()
    assert (speeds <= 1.02 * factor * rig.speed).all()


@pytest.mark.parametrize("kind", [Passthrough, MotoRos2], ids=lambda kind: kind.__name__)
def test_a_driver_that_takes_no_replacement_is_canceled(rig, kind):
    move = at_speed(rig.reset(kind=kind, judge={"lag": 0.03}))
    rig.controller.stop()
    assert rig.finish(move) == Outcome.STOPPED
    assert [goal.status for goal in rig.goals] == ["canceled"] and not rig.speeds()[-100:].any()
    arrives(rig, rig.start(to_joints(LEFT)), LEFT)


def test_a_replacement_that_is_rejected_becomes_a_cancel(rig):
    rig.reset()
    move = at_speed(rig)
    rig.arm._verdict = lambda *_: "rejected"
    move.cancel()
    assert rig.finish(move) == Outcome.CANCELED
    assert [goal.status for goal in rig.goals] == ["canceled", "rejected"]


def test_a_stop_at_factor_zero_stays_stopped_when_the_slider_returns(rig):
    move = at_speed(rig.reset())
    slowed(rig, 0.0).controller.stop()
    stopped = rig.arm.command
    assert rig.finish(move) == Outcome.STOPPED
    slowed(rig, 1.0).run(1.0)
    np.testing.assert_allclose(rig.arm.commands[-600:] - stopped, 0, atol=1e-12)
    arrives(rig, rig.start(to_joints(BENT)))


@kinds
@pytest.mark.parametrize("factor", [1.0, 0.5])
@pytest.mark.parametrize("straight", [False, True])
def test_a_pause_brakes_and_the_move_then_goes_on(rig, kind, factor, straight):
    slowed(rig.reset(kind=kind), factor)
    poses = line([0.1, 0, 0], [0.1, 0.1, -0.1])
    move = at_speed(rig, to_pose(*poses, straight=True, tool_speed=0.2) if straight else None)
    rig.controller.pause(True)
    rig.run(1.5)
    assert not rig.speeds()[-100:].any() and move.outcome is None
    rig.controller.pause(False)
    assert rig.finish(move) == Outcome.SUCCEEDED, move.sentence
    assert not kind.reports or rig.peaks()[1] <= 1.2
    assert not straight or off_lines(rig, poses) < 7e-4


@pytest.mark.parametrize("kind", [StockController, MotoRos2], ids=lambda kind: kind.__name__)
@pytest.mark.parametrize("fraction", [0.0, 0.97, 0.999])
def test_a_straight_move_can_be_paused_at_either_end(rig, kind, fraction):
    goal = to_pose(*line([0.1, 0, 0]), straight=True, tool_speed=0.2)
    move = at_speed(rig.reset(kind=kind, judge={"lag": 0.05}), goal, fraction)
    rig.controller.pause(True)
    rig.run(1.0)
    rig.controller.pause(False)
    assert rig.finish(move) == Outcome.SUCCEEDED, move.sentence


@kinds
@pytest.mark.parametrize("factor", [1.0, 0.5])
def test_an_obstacle_that_appears_is_gone_round(rig, kind, factor):
    slowed(rig.reset(kind=kind), factor)
    move = at_speed(rig, to_joints(RIGHT), 0.15)
    rig.scene.add_sphere("ball", tool(HOME + np.eye(7)[0] * -0.5)[4:], 0.06)
    first = len(rig.arm.commands)
    rig.until(lambda: move.fraction > 0.9)
    has_stopped = rig.speeds()[first:].min() < 0.01
    arrives(rig, move, RIGHT)
    assert rig.least_distance() > 0.005 and has_stopped == (factor < 1 or not kind.reports)
    assert not kind.reports or rig.peaks()[1] <= 1.2


def test_a_straight_move_brakes_for_an_obstacle(rig):
    (end,) = line([0.3, 0, 0])
    move = at_speed(rig.reset(), to_pose(end, straight=True), 0.1)
    rig.scene.add_sphere("ball", end[4:], 0.03)
    assert rig.finish(move) == Outcome.BLOCKED and rig.least_distance() > 0.005
    assert max(rig.peaks()) <= 1.02


def test_a_robot_does_not_go_on_while_its_way_cannot_be_proved(rig):
    move = at_speed(rig.reset(speed_scale=0.3), to_joints(RIGHT), 0.1)
    rig.workers.delay = 2.0
    rig.scene.add_sphere("ball", tool(HOME)[4:], 0.06)
    rig.run(1.5)
    assert not rig.speeds()[-100:].any()
    rig.workers.delay = 0.0
    arrives(rig, move, RIGHT)
    assert rig.least_distance() > 0.005


@kinds
def test_a_newer_goal_takes_over(rig, kind):
    first = at_speed(rig.reset(kind=kind))
    since, second = len(rig.arm.commands), rig.start(to_joints(RIGHT))
    rig.until(lambda: second.fraction > 0.8)
    assert (rig.speeds()[since:].min() < 0.01) == (not kind.reports)
    arrives(rig, second, RIGHT)
    assert first.outcome == Outcome.PREEMPTED and (not kind.reports or rig.peaks()[1] <= 1.05)


@pytest.mark.parametrize("jerk", [None, 100.0])
def test_tracking_and_goals_follow_each_other_from_rest(rig, jerk):
    rig.reset(max_jerk=jerk).aim(HOME)
    rig.run(0.4)
    move = at_speed(rig)
    rig.aim(HOME)
    rig.until(lambda: rig.code() == Code.REACHED)
    assert move.outcome == Outcome.PREEMPTED
    arrives(rig, rig.start(to_joints(BENT)))
    rig.aim(FAR)
    rig.run(0.3)
    assert max(rig.arm.peaks(rig.speed, rig.acceleration, jerk or np.inf)) <= 1.02
    assert rig.speeds()[-1] > 0.1 and not rig.arm.dropped


@kinds
def test_a_lowered_limit_slows_the_move(rig, kind):
    move = at_speed(rig.reset(kind=kind), fraction=0.2)
    rig.configure(speed_scale=0.25)
    rig.run(0.6)
    since = len(rig.arm.commands)
    arrives(rig, move)
    assert 0.2 < (abs(rig.arm.rates(1)[since:]) / rig.speed).max() <= 0.25


@pytest.mark.parametrize(
    ("kind", "words"),
    [(StockController, "rejected the goal"), (MotoRos2, "not in trajectory mode")],
)
def test_a_refusal_reaches_the_result(rig, kind, words):
    rig.reset(kind=kind).arm.active = False
    move = rig.start(to_joints(BENT))
    assert rig.finish(move) == Outcome.FAULT and words in move.sentence
    rig.arm.active = True
    arrives(rig, rig.start(to_joints(BENT)))


def test_an_abort_reaches_the_result_and_the_next_move_starts_where_the_arm_is(rig):
    rig.reset(judge={"lag": 0.03}).arm.path_tolerance = 0.04
    move = rig.start(to_joints(BENT))
    assert rig.finish(move) == Outcome.FAULT and "path tolerance violation" in move.sentence
    assert len(rig.goals) == 1
    rig.arm.path_tolerance, since = 0.0, len(rig.arm.commands) - 2
    arrives(rig, rig.start(to_joints(BENT)))
    assert (abs(rig.arm.rates(2)[since:]) / rig.acceleration).max() <= 1.0


def test_a_goal_that_someone_else_replaces_is_not_taken_back(rig):
    move = at_speed(rig.reset())
    rig.arm.deliver(rig.now, 0, [3.0], [LEFT], [0 * LEFT])
    assert rig.finish(move) == Outcome.FAULT and len(rig.goals) == 1


def test_a_factor_above_one_is_refused(rig):
    move = slowed(rig.reset(), 1.5).start(to_joints(BENT))
    assert rig.finish(move) == Outcome.FAULT and "1.5 would break" in move.sentence
    assert not rig.goals


@pytest.mark.parametrize("accepted", [True, False])
def test_a_steady_error_is_a_success_if_the_controller_accepts_it(rig, accepted):
    rig.reset().arm.error = np.array([0, 0.008, 0, -0.012, 0, 0, 0])
    rig.arm.goal_tolerance = 0.02 if accepted else 0.01
    rig.run(0.5)
    for _ in range(2):
        outcome = rig.finish(move := rig.start(to_pose(tool(RIGHT))))
        if not accepted:
            assert outcome == Outcome.FAULT and "does not accept" in move.sentence
            return
        miss = 1e3 * np.linalg.norm(tool(rig.arm.position)[4:] - tool(RIGHT)[4:])
        assert outcome == Outcome.SUCCEEDED and miss > 2 and max(rig.peaks()) <= 1.0
        assert float(move.sentence.split("rests ")[1].split()[0]) == pytest.approx(miss, abs=0.15)


@pytest.mark.parametrize("restamp_period", [0.0, 0.1])
@pytest.mark.parametrize("how", ["goal", "goal with no reports", "stream"])
def test_joint_states_at_five_hertz_cause_no_stutter_and_no_fault(how, restamp_period):
    rig = shared_rig((), "stream") if how == "stream" else shared_rig()
    rng = np.random.default_rng(0)
    for _ in range(5):
        kind = Passthrough if "no reports" in how else StockController
        rig.reset(kind=kind, judge={"lag": 0.05}, max_acceleration=15.0)
        rig.state_period, rig.restamp_period = 0.2, restamp_period
        rig.run(rng.uniform(0.7, 0.9))
        for q in (BENT, LEFT):
            since, move = len(rig.arm.commands), rig.start(to_joints(q))
            arrives(rig, move, q)
            assert not [sentence for sentence in rig.sentences if "Stopped:" in sentence]
            cycles = np.count_nonzero(rig.speeds()[since:]) * rig.arm.period
            assert cycles == pytest.approx(move.trajectory.duration, abs=0.02)


@pytest.mark.parametrize("jerk", [None, 100.0])
def test_a_long_tool_path_is_thinned_within_its_tolerance(rig, jerk):
    poses = line([0.2, 0, 0], [0.2, 0.15, 0], [0.2, 0.15, -0.2], [0, 0, 0])
    rig.reset(kind=MotoRos2, max_jerk=jerk)
    move = rig.start(to_pose(*poses, straight=True))
    assert rig.finish(move) == Outcome.SUCCEEDED, move.sentence
    (goal,) = rig.goals
    assert len(goal.times) <= 200 < 1000 < len(move.trajectory.times)
    assert goal.times[-1] == pytest.approx(move.trajectory.duration, rel=0.05)
    assert off_lines(rig, poses) < 7e-4
    assert max(rig.arm.peaks(rig.speed, rig.acceleration, jerk or np.inf)) <= 1.0


def test_a_path_that_needs_more_points_is_refused(rig):
    poses = line(*([0.03 * (i % 2), 0.002 * i, 0] for i in range(1, 120)))
    move = rig.reset(kind=MotoRos2).start(to_pose(*poses, straight=True))
    assert rig.finish(move) == Outcome.NOT_PLANNED and "200 points" in move.sentence
    assert not rig.goals


@kinds
def test_a_given_trajectory_is_led_into_and_slowed_in_one_goal(rig, kind):
    plan = rig.reset().preview(to_joints(BENT)).trajectory
    rig.reset(LEFT + 0.004, kind, speed_scale=0.5)
    arrives(rig, rig.start(given(plan)))
    assert len(rig.goals) == 1 and 0.95 < max(rig.peaks()) <= 1.0
    assert off_path(rig, plan) < 0.011


@pytest.mark.parametrize("kind", [StockController, Fanuc], ids=lambda kind: kind.__name__)
@pytest.mark.parametrize("factor", [0.5, 0.0])
def test_tracking_is_refused_under_a_slider_and_goes_on_at_full_speed(rig, kind, factor):
    slowed(rig.reset(kind=kind), factor).aim(HOME)
    rig.run(1.0)
    assert not rig.streamed and rig.code() == (Code.REJECTED if factor else Code.PAUSED)
    assert ("50% of its speed" if factor else "factor is 0") in rig.sentences[-1]
    rig.set_factor(1.0)
    rig.until(lambda: rig.code() == Code.REACHED)
    assert rig.peaks()[0] <= 1.02


def test_tracking_on_a_driver_that_takes_only_goals_says_so(rig):
    rig.reset(kind=MotoRos2).aim(HOME)
    rig.run(0.1)
    assert rig.code() == Code.REJECTED and "only whole trajectories" in rig.sentences[-1]
    arrives(rig, rig.start(to_joints(BENT)))


@pytest.mark.parametrize("kind", [StockController, Scaled, MotoRos2], ids=lambda k: k.__name__)
@pytest.mark.parametrize("factor", [1.0, 0.5, 0.1])
def test_two_controllers_start_and_stop_together(pair, kind, factor):
    slowed(pair.reset(kind=kind), factor)
    move = at_speed(pair)
    move.cancel()
    pair.finish(move)
    assert off_path(pair, move.trajectory) < 2e-4 and (not kind.reports or pair.peaks()[1] <= 1.2)
    arrives(pair, pair.start(to_joints(BENT)))
    assert [goal.positions.shape[1] for goal in pair.goals[:: len(pair.goals) - 1]] == [1, 6]


def test_a_controller_whose_joints_stand_gets_no_goal_until_they_move(pair):
    move = at_speed(pair.reset(), to_joints(RIGHT), 0.15)
    assert [len(part.goals) for part in pair.parts] == [1, 0]
    pair.scene.add_sphere("ball", tool(HOME + np.eye(7)[0] * -0.5)[4:], 0.06)
    arrives(pair, move, RIGHT)
    assert pair.parts[1].goals and pair.least_distance() > 0.005 and pair.peaks()[1] <= 1.05


@pytest.mark.parametrize("event", ["deactivated", "slowed"])
def test_if_one_controller_fails_all_brake(pair, event):
    move = at_speed(pair.reset())
    setattr(pair.parts[1], *{"deactivated": ("active", False), "slowed": ("factor", 0.5)}[event])
    assert pair.finish(move) == Outcome.FAULT
    assert ("'arm' aborted" if event == "deactivated" else "factors differ") in move.sentence
    rail = pair.parts[0]
    assert (
        rail.command > BENT[0] + 0.5 and rail.peaks(pair.speed[0], pair.acceleration[0])[1] <= 1.2
    )


def test_a_stream_is_split_between_two_controllers(pair):
    pair.reset().aim(HOME + 0.2)
    pair.until(lambda: pair.code() == Code.REACHED)
    assert max(pair.peaks()) <= 1.02 and not pair.goals


def test_a_scene_may_change_while_the_result_of_a_stop_is_on_its_way(rig):
    at_speed(rig.reset()).cancel()
    rig.answer_delay = 0.06
    rig.run(0.02)
    move = rig.start(to_pose(*line([0.05, 0, 0])))
    rig.workers.delay = 0.8
    rig.run(0.8, lambda: rig.scene.add_sphere("far", rig.rng.uniform(3, 4, 3), 0.1))
    assert rig.finish(move) == Outcome.SUCCEEDED


def test_a_goal_that_comes_before_the_last_one_has_taken_over_makes_no_jump(rig):
    at_speed(rig.reset())
    rig.start(to_joints(RIGHT))
    rig.until(lambda: len(rig.goals) == 3)
    arrives(rig, rig.start(to_joints(BENT)))
    assert max(rig.peaks()) <= 1.05


@pytest.mark.parametrize("kind", [StockController, Scaled, Fanuc], ids=lambda kind: kind.__name__)
def test_a_stop_is_no_later_under_a_low_slider(rig, kind):
    move = at_speed(slowed(rig.reset(kind=kind), 0.05))
    move.cancel()
    rig.run(0.15)
    assert not rig.speeds()[-5:].any() and rig.peaks()[1] <= 1.2


def test_a_stop_allows_for_a_slider_that_is_known_to_be_on_its_way_up(rig):
    move = at_speed(slowed(rig.reset(kind=Fanuc), 0.1))
    rig.set_factor(1.0)
    rig.run(0.03)
    move.cancel()
    rig.run(0.06)  # The filter's own ramp is steepest at first.
    since = len(rig.arm.commands)
    rig.finish(move)
    assert (abs(rig.arm.rates(2)[since:]) / rig.acceleration).max() <= 1.2


def test_a_stop_does_not_return_to_where_an_old_report_was_at_factor_zero(rig):
    move = at_speed(rig.reset())
    slowed(rig, 0.0).set_factor(1.0)
    rig.arm.reports = False
    rig.run(0.15)
    move.cancel()
    rig.finish(move)
    assert rig.speeds()[-150:].max() < 0.01 and rig.peaks()[0] <= 1.02


def test_a_lost_result_ends_the_move_though_the_driver_has_no_reports(rig):
    rig.reset(kind=Passthrough).noise = 2e-5
    rig.answer_delay, rig.arm.error = 10.0, np.eye(7)[0] * 1e-3
    move, began = rig.start(to_joints(BENT)), rig.now
    assert rig.finish(move) == Outcome.FAULT and rig.now - began < 9.5


def test_the_way_there_is_not_taken_for_the_way_back():
    there_and_back = Trajectory(np.arange(3.0), np.array([[[0.0], [0]], [[1], [0]], [[0], [0]]]))
    for time in np.linspace(0.2, 0.9, 15):
        state = there_and_back.at(time)[0]
        assert locate(there_and_back, state, 0.1, 2.0, 0.1)[0] == pytest.approx(time, abs=1e-4)


def test_two_controllers_start_together_though_their_goals_are_late(pair):
    pair.reset().delivery, pair.jitter = 0.05, 0.04
    arrives(pair, move := pair.start(to_joints(BENT)))
    assert max(pair.peaks()) <= 1.02 and off_path(pair, move.trajectory) < 2e-4


def test_the_wait_for_a_common_start_counts_as_a_point(pair, monkeypatch):
    points = len(pair.reset(kind=MotoRos2).preview(to_joints(BENT)).trajectory.times)
    for driver in pair.drivers:
        monkeypatch.setattr(driver, "wiring", driver.wiring._replace(max_points=points))
    pair.finish(pair.start(to_joints(BENT)))
    assert all(len(goal.times) <= points for goal in pair.goals)


def test_a_coarse_sensor_does_not_keep_a_canceled_move_from_ending(rig):
    move = at_speed(rig.reset(kind=Passthrough))
    rig.noise = 0.005
    move.cancel()
    rig.until(lambda: move.is_over, 3.0)
