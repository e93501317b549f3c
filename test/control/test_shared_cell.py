"""Two arms in one cell, on models of their controllers. Coal judges the distances."""

import numpy as np
import pytest

import mink_warp_ros as mw
from evaluation.oracles.arms import least_distance
from evaluation.oracles.judge import frame_pose
from evaluation.rigs.cell_rig import built_in_pair
from evaluation.rigs.cycle_rig import ARM
from mink_warp_ros.control.moves.goal import Outcome
from mink_warp_ros.control.status import Code

MIDDLE = np.array([0, 0.1, 0, -2.0, 0, 2.1, 0.785])  # Both arms cannot be here at once.
LEFT, RIGHT = (MIDDLE + angle * np.eye(7)[0] for angle in (1.3, -1.3))
KEPT = 0.015  # of the margin of 0.02 m
SUCCEEDED, BLOCKED = Outcome.SUCCEEDED, Outcome.BLOCKED

both_outputs = pytest.mark.parametrize("goals", [False, True], ids=["stream", "action"])


@pytest.fixture
def rig():
    return built_in_pair()


def said(rig, robot):
    return " ".join(sentence for _, sentence in rig.sentences[robot])


def travel(rig, robot, since=0):
    return np.ptp(np.array(rig.path[since:])[:, robot], axis=0).max()


def test_the_judge_sees_arms_that_meet(rig):
    assert least_distance(rig.reset([LEFT, LEFT]).judged, [[MIDDLE, MIDDLE]]) <= 0


@both_outputs
@pytest.mark.parametrize("lag", [0.0, 0.06])
def test_goals_of_the_same_tick_never_get_the_same_space(rig, goals, lag):
    rig.reset([LEFT, LEFT], goals, lag * (not goals))
    rig.workers.delay = lag
    for side in (RIGHT, LEFT):
        assert rig.finish(rig.start(0, side), rig.start(1, side)) == [SUCCEEDED] * 2
    assert rig.least_distance() > KEPT


@both_outputs
def test_an_idle_arm_is_not_moved_and_a_goal_that_it_blocks_names_it(rig, goals):
    rig.reset([LEFT, MIDDLE], goals)
    move, began = rig.start(0, MIDDLE), rig.now
    assert rig.finish(move) == [BLOCKED] and "'b' is in the way" in move.sentence
    assert (Code.WAITING, "Waiting for 'b' to make way.") in rig.sentences[0]
    assert rig.now - began < 2 and travel(rig, 0) == travel(rig, 1) == 0
    assert rig.finish(rig.start(0, RIGHT)) == [SUCCEEDED]  # It goes round.
    assert travel(rig, 1) == 0 and rig.least_distance() > KEPT


@both_outputs
def test_a_goal_waits_for_an_arm_that_is_leaving(rig, goals):
    rig.reset([LEFT, MIDDLE], goals)
    coming, leaving = rig.start(0, MIDDLE), rig.start(1, RIGHT, speed_scale=0.3)
    assert rig.finish(coming, leaving) == [SUCCEEDED] * 2
    assert "Waiting for 'b'" in said(rig, 0) and rig.least_distance() > KEPT


@both_outputs
def test_a_goal_goes_round_a_slow_plan_if_that_is_sooner(rig, goals):
    rig.reset([LEFT, LEFT], goals)
    slow = rig.start(0, RIGHT, speed_scale=0.1)
    rig.run(0.1)
    assert rig.finish(rig.start(1, RIGHT)) == [SUCCEEDED]
    assert slow.fraction < 0.4 and "Waiting for 'a'" not in said(rig, 1)
    assert rig.least_distance() > KEPT


def test_no_goal_is_sent_to_a_driver_before_all_of_it_is_free(rig):
    rig.reset([LEFT, LEFT], goals=True)
    rig.start(0, RIGHT)
    rig.until(lambda: rig.q(0)[0] < 0.6)
    rig.arms[0].factor = 0.0
    rig.start(1, MIDDLE)
    rig.run(1.5)
    ahead = [MIDDLE + turn * np.eye(7)[0] for turn in np.linspace(0.5, -1.3, 40)]
    sent = [q for goal in rig.arms[1].goals for q in goal.positions] + [rig.q(1)]
    assert least_distance(rig.judged, [(a, b) for b in sent for a in ahead]) > KEPT


@both_outputs
def test_arms_that_want_each_others_places_make_room(rig, goals):
    starts = [MIDDLE + turn * np.eye(7)[0] for turn in (0.45, 0.45)]
    ends = [MIDDLE - turn * np.eye(7)[0] for turn in (0.45, 0.45)]
    rig.reset(starts, goals)
    assert least_distance(rig.judged, [[ends[0], starts[1]]]) <= 0
    assert rig.finish(rig.start(0, ends[0]), rig.start(1, ends[1])) == [SUCCEEDED] * 2
    assert rig.least_distance() > KEPT


@both_outputs
def test_an_arm_on_a_line_finishes_that_before_it_makes_room(rig, goals):
    start, end = (MIDDLE + turn * np.eye(7)[0] for turn in (0.45, -0.45))
    rig.reset([start, start], goals)
    lift = mw.Line(shift={"tool": (0, 0, 0.04)}, speed=0.2, blend=0.01)
    assert rig.finish(rig.start(0, lift, end), rig.start(1, lift, end)) == [SUCCEEDED] * 2
    assert rig.least_distance() > KEPT


def test_arms_that_cannot_make_room_end_blocked(rig):
    start, end = (MIDDLE + turn * np.eye(7)[0] for turn in (0.45, -0.45))
    rig.reset([start, start])
    line = mw.Line({"tool": frame_pose(ARM, "tool", end)}, speed=0.5)
    moves = rig.start(0, line), rig.start(1, line)
    assert rig.finish(*moves, seconds=4) == [BLOCKED] * 2
    assert "'b'" in moves[0].sentence and "'a'" in moves[1].sentence


@pytest.mark.parametrize("factor", [0.0, 0.25])
@pytest.mark.parametrize("after", [0.3, 0.9])
def test_an_arm_that_is_slowed_keeps_the_space_ahead_of_it(rig, factor, after):
    rig.reset([LEFT, LEFT], goals=True)
    first = rig.start(0, RIGHT)
    rig.run(0.1)
    second = rig.start(1, MIDDLE)
    rig.run(after)
    rig.arms[0].factor = factor
    rig.run(2.5)
    rig.arms[0].factor = 1.0
    assert rig.finish(first, second) == [SUCCEEDED] * 2 and rig.least_distance() > KEPT


def test_no_goal_waits_for_ever_behind_an_arm_that_is_paused(rig):
    rig.reset([LEFT, LEFT], goals=True)
    rig.start(0, RIGHT)
    rig.until(lambda: rig.q(0)[0] < 0.6)
    rig.arms[0].factor = 0.0
    move = rig.start(1, MIDDLE)
    rig.run(11, step=0.04)
    assert move.outcome is BLOCKED and "'a' did not make way" in move.sentence


@both_outputs
@pytest.mark.parametrize("after", [0.4, 0.9])
def test_an_arm_that_is_canceled_in_the_way_is_not_run_into(rig, goals, after):
    rig.reset([LEFT, LEFT], goals)
    first = rig.start(0, RIGHT)
    rig.run(0.05)
    second = rig.start(1, RIGHT)
    rig.run(after)
    first.cancel()
    assert rig.finish(second) == [SUCCEEDED] and rig.least_distance() > KEPT


@both_outputs
def test_an_arm_with_no_joint_states_stops_its_neighbour(rig, goals):
    rig.reset([LEFT, LEFT], goals)
    move = rig.start(0, RIGHT, speed_scale=0.3)
    rig.run(0.3)
    rig.silent = {1}
    rig.run(1.0)
    since = len(rig.path)
    rig.run(0.5)
    assert travel(rig, 0, since) == 0
    assert rig.controller.status(0) == (Code.WAITING, "Waiting: it is not known where 'b' is.")
    rig.silent = set()
    assert rig.finish(move) == [SUCCEEDED]


def test_an_arm_that_is_pushed_into_a_granted_way_stops_it(rig):
    rig.reset([LEFT, LEFT])
    move = rig.start(0, RIGHT, speed_scale=0.25)
    rig.run(0.2)
    rig.arms[1].deliver(rig.now, 0, [0.6], [MIDDLE], [0 * MIDDLE])
    assert rig.finish(move) == [SUCCEEDED] and rig.least_distance() > KEPT


@pytest.mark.parametrize("options", [{}, {"lag": 0.06}, {"max_jerk": 300.0}])
def test_two_arms_that_track_one_place_stop_short_and_go_on(rig, options):
    rig.reset([LEFT, RIGHT], **options)
    for robot in rig.robots:
        rig.controller.set_pose(robot, 0, frame_pose(ARM, "tool", MIDDLE))
    rig.run(2.5)
    assert KEPT < rig.least_distance() < 0.05
    last = int(rig.controller.status(0)[0] == Code.REACHED)
    assert rig.controller.status(last) == (Code.BLOCKED, f"The way is blocked by '{'ba'[last]}'.")
    # An arm that got there first has the other behind it, so it leaves by the far side.
    is_there = rig.controller.status(1 - last)[0] == Code.REACHED
    way_out = (RIGHT, LEFT)[last ^ is_there]
    rig.controller.set_pose(1 - last, 0, frame_pose(ARM, "tool", way_out))
    rig.until(lambda: rig.controller.status(last)[0] == Code.REACHED, 6)
    assert rig.least_distance() > KEPT


@both_outputs
def test_jogging_keeps_out_of_a_plan_and_of_an_unknown_arms_reach(rig, goals):
    rig.reset([LEFT, MIDDLE + 0.9 * np.eye(7)[0]], goals)
    move = rig.start(0, MIDDLE, speed_scale=0.4)
    rig.run(0.05)

    def jog(speed):
        return lambda: rig.controller.set_joints(1, {"joint1": speed}, jog=True)

    rig.run(3.0, jog(-1.0))
    assert rig.finish(move) == [SUCCEEDED] and "blocked by 'a'" in said(rig, 1)
    assert travel(rig, 1) > 0.1 and rig.least_distance() > KEPT
    rig.silent = {0}
    rig.run(0.6)
    since = len(rig.path)
    rig.run(0.5, jog(1.0))
    assert travel(rig, 1, since) == 0 and "not known where 'a' is" in said(rig, 1)


def upset(rig, rng, started):
    """Gives one arm a random goal, target or mishap."""
    robot, controller = int(rng.integers(2)), rig.controller
    q = MIDDLE + rng.uniform(-1, 1, 7) * [1.2, 0.3, 0.3, 0.3, 1, 0.4, 1]
    kind = rng.choice(
        ["move"] * 4 + ["line", "track", "track", "cancel", "slider", "silence", "pause"]
    )
    if kind in ("move", "line"):
        lift = [mw.Line(shift={"tool": (0, 0, 0.05)}, speed=0.3, blend=0.01)] * (kind == "line")
        started.append(rig.start(robot, *lift, q))
    elif kind == "track":
        controller.set_joints(robot, dict(zip(rig.robot_model.joints, q)))
    elif kind == "cancel" and started:
        started[-1].cancel()
    elif kind == "slider" and rig.by_action:
        rig.arms[robot].factor = rng.choice([0.0, 0.4, 1.0, 1.0])
    rig.silent = {robot} if kind == "silence" else set()
    controller.pause(kind == "pause")


@both_outputs
@pytest.mark.parametrize("seed", range(2))
def test_no_mix_of_goals_targets_and_mishaps_makes_the_arms_meet(rig, goals, seed):
    rng, started = np.random.default_rng(seed), []
    rig.reset([LEFT, LEFT], goals, lag=0.04 * (seed % 2))
    rig.noise, rig.workers.delay = 1e-4, 0.02 * (seed % 3)
    for _ in range(20):
        upset(rig, rng, started)
        rig.run(rng.uniform(0.0, 0.8))
    rig.silent = set()
    rig.controller.pause(False)
    for arm in rig.arms:
        arm.factor = 1.0
    assert SUCCEEDED in rig.finish(*started, rig.start(0, LEFT), rig.start(1, LEFT))[-2:]
    assert rig.least_distance() > 0.01
