"""Stops under the stock controller's slider, with the late messages and cycles of a wall clock."""

import numpy as np
import pytest
from scipy.spatial import cKDTree

from evaluation.rigs.cycle_rig import HOME
from evaluation.rigs.driver_rig import TWO_CONTROLLERS, shared_rig
from evaluation.rigs.move_rig import LEFT, RIGHT, to_joints, to_pose, tool
from mink_warp_ros.control.moves.goal import Outcome

BENT = RIGHT + [0, 0.3, 0.2, 0.4, 0, 0.2, 1.0]
factors = pytest.mark.parametrize("factor", [1.0, 0.5, 0.1])


def on_wall_clock(factor, wiring=(), lag=0.0, **options):
    """Goals take 2 to 14 ms, as they were measured to, and cycles run up to 0.2 ms late."""
    rig = shared_rig(wiring) if wiring else shared_rig()
    rig.reset(judge={"wander": 2e-4, "lag": lag}, **options)
    rig.rng = np.random.default_rng(0)
    rig.delivery, rig.jitter, rig.factor_jitter = 0.002, 0.012, 0.003
    rig.set_factor(factor)
    rig.run(0.05)
    return rig


def at_speed(rig, goal=None, fraction=0.3):
    move = rig.start(goal or to_joints(BENT))
    rig.until(lambda: move.fraction > fraction)
    return move


def off_path(rig, plan):
    path = plan.at(np.arange(0, plan.duration + 1e-4, 5e-5))[0]
    return cKDTree(path).query(rig.arm.commands[::5])[0].max()


def ball_at(rig, angle, radius=0.06):
    rig.scene.add_sphere("ball", tool(HOME + np.eye(7)[0] * angle)[4:], radius)


@pytest.mark.parametrize("factor", [1.0, 0.9, 0.5, 0.1])
@pytest.mark.parametrize("fraction", [0.0, 0.1, 0.4, 0.9])
def test_a_stop_keeps_the_limits_and_the_path_and_leaves_the_slider_as_it_was(factor, fraction):
    rig = on_wall_clock(factor, lag=0.02)
    rig.factor_jitter *= factor < 0.9  # For a high factor on a slow link, see the next test.
    move = at_speed(rig, fraction=fraction)
    move.cancel()
    assert rig.finish(move) == Outcome.CANCELED
    speed, acceleration = rig.peaks()
    assert acceleration <= 1.2 and speed <= 1.02 * factor and off_path(rig, move.trajectory) < 2e-4
    assert fraction == 0.9 or abs(rig.arm.command - BENT).max() > 0.1
    stopped = rig.arm.command
    rig.run(0.2)
    assert rig.arm.factor == max(rig.arm.factors) == factor and (rig.arm.command == stopped).all()
    assert not any("factor" in sentence for sentence in rig.sentences)


@pytest.mark.parametrize("factor", [1.0, 0.1])
def test_a_stop_keeps_the_limits_on_a_computer_that_delays_every_message(factor):
    rig = on_wall_clock(factor)
    rig.delivery, rig.jitter, rig.factor_jitter = 0.05, 0.0, 0.04
    move = at_speed(rig)
    move.cancel()
    assert rig.finish(move) == Outcome.CANCELED and rig.peaks()[1] <= 1.2


def test_no_stop_goes_more_than_twice_as_far_as_one_from_full_speed():
    ways = []
    for factor in (1.0, 0.9, 0.7):
        rig = on_wall_clock(factor)
        rig.factor_jitter = 0.012
        move = at_speed(rig, to_joints(RIGHT, speed_scale=0.5), 0.2)
        began = rig.arm.command[0]
        move.cancel()
        rig.finish(move)
        ways.append(abs(rig.arm.command[0] - began))
    assert max(ways) <= 2 * ways[0]


@factors
@pytest.mark.parametrize("straight", [False, True])
def test_a_pause_keeps_the_limits_and_the_move_goes_on(factor, straight):
    rig = on_wall_clock(factor)
    end = tool(LEFT) + [0, 0, 0, 0, 0.05, 0, 0]
    goal = to_pose(end, straight=True, tool_speed=0.2) if straight else to_joints(LEFT + 0.3)
    move = at_speed(rig, goal)
    plan = move.trajectory
    rig.controller.pause(True)
    rig.run(0.6)
    assert not rig.speeds()[-50:].any() and move.outcome is None
    rig.controller.pause(False)
    assert rig.finish(move) == Outcome.SUCCEEDED, move.sentence
    assert rig.peaks()[1] <= 1.2 and (not straight or off_path(rig, plan) < 2e-4)


@factors
def test_an_obstacle_is_gone_round_within_the_limits(factor):
    rig = on_wall_clock(factor)
    move = at_speed(rig, to_joints(RIGHT), 0.15)
    ball_at(rig, -0.5)
    assert rig.finish(move) == Outcome.SUCCEEDED, move.sentence
    assert rig.least_distance() > 0.005 and rig.peaks()[1] <= 1.2


def test_two_controllers_are_slowed_together():
    rig = on_wall_clock(0.5, TWO_CONTROLLERS)
    rig.delivery, rig.jitter = 3e-4, 0.0  # Their common start is aimed at a cycle.
    move = at_speed(rig)
    rig.jitter = 0.012
    move.cancel()
    assert rig.finish(move) == Outcome.CANCELED
    assert rig.peaks()[1] <= 1.2 and off_path(rig, move.trajectory) < 5e-4
    assert rig.parts[0].factors == rig.parts[1].factors


def test_an_obstacle_too_near_for_slowing_down_gets_the_quickest_stop():
    rig = on_wall_clock(0.5)
    rig.factor_jitter = 0.012
    at_speed(rig, to_joints(RIGHT), 0.3)
    ball_at(rig, rig.arm.command[0] - 0.7)
    rig.controller.stop()
    rig.run(1.5)
    assert rig.least_distance() > 0.005 and len(rig.goals[-1].times) > 1


def test_a_way_that_is_not_proved_is_followed_no_further_than_at_full_speed():
    ways = []
    for factor in (1.0, 0.8):
        rig = on_wall_clock(factor)
        rig.factor_jitter = 0.012
        at_speed(rig, to_joints(RIGHT, speed_scale=0.5), 0.15)
        rig.workers.delay, began = 5.0, rig.arm.command[0]
        rig.scene.add_sphere("far", [3, 3, 3], 0.1)
        rig.run(1.5)
        ways.append(abs(rig.arm.command[0] - began))
        assert not rig.speeds()[-50:].any()
    assert ways[1] <= ways[0]


@pytest.mark.parametrize("trouble", ["ignored", "slow"])
def test_the_goal_is_replaced_if_the_factor_does_not_come_down_in_time(trouble):
    rig = on_wall_clock(0.5)
    move = at_speed(rig)
    rig.arm.takes_factor, rig.factor_jitter = trouble == "slow", 0.1
    move.cancel()
    rig.run(1.0)
    assert len(rig.goals[-1].times) > 1 and not rig.speeds()[-5:].any()
    rig.run(0.3)
    assert move.is_over and rig.arm.factor == 0.5


def test_a_node_that_stalls_in_mid_stop_makes_no_jolt():
    rig = on_wall_clock(0.3)
    move = at_speed(rig, fraction=0.005)
    move.cancel()
    rig.tick()
    rig.wait(0.9)
    rig.read()
    assert rig.finish(move) == Outcome.CANCELED and rig.peaks()[1] <= 1.2


def test_lost_messages_are_written_again():
    rig = on_wall_clock(0.5)
    move, scale, losses = at_speed(rig), rig.arm.scale, iter([True, False, False, True])
    rig.arm.scale = lambda *message: next(losses, False) or scale(*message)
    move.cancel()
    rig.until(lambda: len(rig.goals) == 2)
    losses = iter([True])
    rig.run(0.3)
    assert move.is_over and rig.arm.factor == 0.5 and rig.peaks()[1] <= 1.2


@pytest.mark.parametrize("settings", [[0.0], [0.1], [1.0], [0.0, 0.5, 0.0]], ids=str)
@pytest.mark.parametrize("when", ["slowing", "standing", "given back"])
def test_what_the_operator_sets_during_a_stop_counts(settings, when):
    rig = on_wall_clock(0.5)
    move = at_speed(rig)
    move.cancel()
    rig.until(lambda: rig.arm.factor <= (0.3 if when == "slowing" else 0.0))
    if when == "given back":
        rig.until(lambda: rig.arm.factors[-1] == 0.5)
    for setting in settings:
        rig.set_factor(setting)
        rig.run(0.001)
    since = len(rig.arm.commands)
    assert rig.finish(move) == Outcome.CANCELED
    rig.run(0.3)
    assert rig.arm.factor == settings[-1] and abs(rig.arm.command - BENT).max() > 0.1
    speeds = abs(rig.arm.rates(1)[since + 3 :]) / rig.speed
    assert speeds.max() <= 1.02 * min(*settings, 0.3) + 1e-9


def test_a_factor_that_is_set_together_with_a_stop_counts():
    rig = on_wall_clock(0.5)
    move = at_speed(rig)
    rig.set_factor(0.0)
    rig.read()  # The message is heard, and no report has shown it yet.
    move.cancel()
    rig.tick()
    assert rig.finish(move) == Outcome.CANCELED
    rig.run(0.3)
    assert set(rig.arm.factors[1:]) == {0.0}


def test_a_publisher_that_repeats_the_factor_is_not_fought():
    rig = on_wall_clock(0.5)
    move = rig.start(to_joints(BENT))
    for cycle in range(20):
        rig.set_factor(0.5)
        rig.run(0.1)
        if cycle == 8:
            move.cancel()
    assert move.is_over and set(rig.arm.factors) == {0.5} and not rig.speeds()[-50:].any()
