"""The groups of one model, on models of their controllers. Coal and MuJoCo judge the distances."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import mink_warp_ros as mw
from evaluation.oracles.collisions import Judge
from evaluation.oracles.judge import frame_pose
from evaluation.rigs.group_rig import dual_arm_rig
from evaluation.trials.groups import crossing_goals
from mink_warp_ros.control.moves.goal import LONGEST_WAIT, Outcome
from mink_warp_ros.control.moves.proposal import Proposal
from mink_warp_ros.control.status import Code

KEPT = 0.015  # of the margin of 0.02 m
SUCCEEDED, BLOCKED = Outcome.SUCCEEDED, Outcome.BLOCKED
FINGERS = {side: [f"{side}_wrist_roll_link"] for side in ("left", "right")}

both_outputs = pytest.mark.parametrize("goals", [False, True], ids=["stream", "action"])


def pose(left=0.0, right=0.0, waist=0.0):
    """Both forearms level, each turned inwards by an angle. At 0.7 rad, a hand is in the middle."""
    arm = [[-0.3, 0.0, turn, -1.3, 0.0, 0.0, 0.0] for turn in (-left, right)]
    return np.array([waist, *arm[0], *arm[1]])


HOME, BOTH_IN, BOTH_OUT = pose(), pose(0.7, 0.7), pose(-0.8, -0.8)


@pytest.fixture
def rig():
    return dual_arm_rig()


def moving_together(rig):
    """The number of ticks in which both arms moved."""
    steps = abs(np.diff(rig.path, axis=0)) > 1e-5
    return (steps[:, 1:8].any(axis=1) & steps[:, 8:].any(axis=1)).sum()


def assert_one_sender_at_a_time(rig):
    assert all(len(groups) < 2 for tick in rig.senders for groups in tick.values())


def test_the_judge_sees_arms_that_meet(rig):
    rig.reset(BOTH_IN).tick()
    assert rig.least_distance("left", "right") <= 0


@both_outputs
def test_two_groups_move_at_once_and_neither_preempts_the_other(rig, goals):
    rig.reset(HOME, goals)
    left = rig.start("left", BOTH_OUT)
    rig.run(0.2)
    assert rig.finish(left, rig.start("right", BOTH_OUT)) == [SUCCEEDED] * 2
    assert moving_together(rig) > 40 and rig.travel("waist") == 0
    np.testing.assert_allclose(rig.q(), BOTH_OUT, atol=1e-3)


@both_outputs
def test_an_idle_group_is_not_moved_and_a_goal_that_it_blocks_names_it(rig, goals):
    rig.reset(pose(right=0.7), goals)
    move = rig.start("left", BOTH_IN)
    assert rig.finish(move) == [BLOCKED] and "'right' is in the way" in move.sentence
    assert rig.travel("left") == rig.travel("right") == 0


@both_outputs
@pytest.mark.parametrize("trouble", ["none", "pause", "slow", "silence"])
def test_a_group_waits_for_one_that_is_leaving_whatever_happens_to_that(rig, goals, trouble):
    rig.reset(pose(left=-0.8, right=0.7), goals)
    leaving, coming = rig.start("right", BOTH_OUT, speed_scale=0.2), rig.start("left", BOTH_IN)
    rig.run(0.25)
    if trouble == "slow" and goals:
        rig.drives["right"].factor = 0.2
    elif trouble == "slow":
        right = rig.controllers["right"]
        right.configure(replace(usual := right.settings, speed_scale=0.05))
    rig.controllers["right"].pause(trouble == "pause")
    rig.silent = {"right"} if trouble == "silence" else set()
    rig.run(2.0)
    if trouble != "none":
        assert rig.status("left")[0] == Code.WAITING and "'right'" in rig.status("left")[1]
    rig.controllers["right"].pause(False)
    rig.silent, rig.drives["right"].factor = set(), 1.0
    if trouble == "slow" and not goals:
        right.configure(usual)
    assert rig.finish(leaving, coming) == [SUCCEEDED] * 2
    assert rig.least_distance("left", "right") > KEPT


def test_a_group_whose_driver_fails_on_the_way_is_not_run_into(rig):
    rig.reset(pose(left=-0.8, right=0.7), goals=True)
    leaving, coming = rig.start("right", BOTH_OUT, speed_scale=0.2), rig.start("left", BOTH_IN)
    rig.run(0.25)
    assert rig.travel("right") > 0
    rig.drives["right"].active = False
    assert rig.finish(leaving, coming) == [Outcome.FAULT, BLOCKED]
    assert "aborted" in leaving.sentence and "'right'" in coming.sentence
    assert rig.least_distance("left", "right") > KEPT


def test_a_group_whose_state_is_unknown_stops_one_that_can_reach_it(rig):
    rig.reset(HOME).silent = {"right"}
    rig.run(0.6)
    rig.controllers["left"].set_pose(0, 0, rig.pose("left", BOTH_OUT))
    rig.run(0.5)
    assert rig.status("left") == (Code.WAITING, "Stopped: it is not known where 'right' is.")
    assert rig.status("right")[0] == Code.STALE and rig.travel("left") == 0
    rig.silent = set()
    rig.until(lambda: rig.status("left")[0] == Code.REACHED)


@pytest.mark.parametrize("jogs", [False, True], ids=["pose", "jog"])
def test_groups_that_head_for_each_other_stop_apart(rig, jogs):
    def steer():
        for name, sign in (("left", -1), ("right", 1)):
            if jogs:
                rig.controllers[name].set_twist(0, [0, 0.6 * sign, 0, 0, 0, 0])
            else:
                rig.controllers[name].set_pose(
                    0, 0, rig.pose(name, HOME) + 0.3 * sign * np.eye(7)[5]
                )

    rig.reset(HOME, lag=0.04).run(2.5, steer)
    assert KEPT < rig.least_distance("left", "right") < 0.04
    assert (Code.BLOCKED, "The way is blocked by 'right'.") in rig.said["left"]


@both_outputs
def test_random_goals_and_pauses_never_bring_the_arms_together(rig, goals):
    outcomes, least = crossing_goals(rig, range(3), goals)
    assert outcomes == [SUCCEEDED] * 6 and least > KEPT


def test_a_group_keeps_clear_of_what_another_holds(rig):
    rig.reset(pose(left=-0.8))
    place = rig.pose("left", pose(left=0.1))
    rig.scene.add_sphere("part", place, 0.04)
    rig.team.hands["right"].attach("part", 0, "right_hand", rig.q(), ())
    rig.tick()
    move = rig.start("left", pose(left=0.1))
    assert rig.finish(move) == [BLOCKED] and "'right'" in move.sentence
    away, back = rig.start("right", BOTH_OUT, speed_scale=0.3), rig.start("left", pose(left=0.1))
    assert rig.finish(away, back) == [SUCCEEDED] * 2
    held = [("right_hand", rig.scene.obstacles["part"])]
    assert Judge(rig.model, {}, held).least(rig.path[::2]) > 0.005


@both_outputs
def test_a_part_is_handed_over_where_it_is(rig, goals):
    def part():
        link, placed = rig.scene.placement("part")
        return (mw.SE3(frame_pose(rig.model, link, rig.q())) @ mw.SE3(np.array(placed))).wxyz_xyz

    def hand_at(x, y):
        return mw.ToPose({"left_hand" if y > 0 else "right_hand": (1, 0, 0, 0, x, y, 0.6)})

    rig.reset(HOME, goals)
    assert rig.finish(rig.start("left", hand_at(0.36, 0.3))) == [SUCCEEDED]
    rig.scene.add_box("part", (0.375, 0.21, 0.6), (0.02, 0.11, 0.02))
    offer = rig.start("left", mw.Attach("part", "left_hand", FINGERS["left"]), hand_at(0.4, 0.09))
    assert rig.finish(offer) == [SUCCEEDED], offer.sentence
    offered = part()
    np.testing.assert_allclose(offered[4:], (0.415, 0.0, 0.6), atol=2e-3)

    take = [mw.Line(along_tool=(0.08, 0, 0)), mw.Attach("part", "right_hand", FINGERS["right"])]
    taking = rig.start("right", hand_at(0.32, -0.09), *take, mw.Line(shift=(0, -0.15, 0)))
    rig.until(lambda: rig.scene.placement("part")[0] == "right_hand" or taking.is_over)
    since = len(rig.path)
    rig.run(1.0)
    assert rig.status("right") == (Code.WAITING, "Waiting: 'left' holds 'part' too.")
    assert rig.travel("right", since) < 1e-3
    np.testing.assert_allclose(part(), offered, atol=1e-3)

    leaving = rig.start("left", mw.Detach("part"), mw.Line(along_tool=(-0.08, 0, 0)))
    assert rig.finish(leaving, taking) == [SUCCEEDED] * 2, (leaving.sentence, taking.sentence)
    np.testing.assert_allclose(part()[4:], offered[4:] - (0, 0.15, 0), atol=2e-3)
    assert rig.least_distance("left", "right") > KEPT
    with pytest.raises(mw.InvalidArgument, match="held by the group right"):
        rig.team.hands["left"].detach("part", 0, rig.q())


def test_a_taker_that_lets_go_first_leaves_the_part_with_the_giver(rig):
    rig.reset(HOME).scene.add_sphere("part", (0.6, 0, 0.6), 0.02)
    left, right = rig.team.hands["left"], rig.team.hands["right"]
    left.attach("part", 0, "left_hand", HOME, FINGERS["left"])
    before = rig.scene.placement("part")
    right.attach("part", 0, "right_hand", HOME, ())
    right.detach("part", 0, HOME)
    assert rig.scene.placement("part")[0] == "left_hand"
    np.testing.assert_allclose(rig.scene.placement("part")[1], before[1], atol=1e-9)
    assert rig.finish(rig.start("left", pose(left=-0.3))) == [SUCCEEDED]
    with pytest.raises(mw.InvalidArgument, match="'right_hand' is a link of the group right"):
        left.attach("part", 0, "right_hand", HOME, ())


@pytest.mark.parametrize("tracks", [False, True], ids=["move", "tracking"])
def test_a_coupled_group_does_not_pull_at_a_part_that_another_holds_too(rig, tracks):
    rig.reset(HOME).tick()
    rig.scene.add_sphere("part", (0.6, 0.0, 0.6), 0.02)
    for group, side in (("reach", "left"), ("right", "right")):
        rig.team.hands[group].attach("part", 0, f"{side}_hand", rig.q(), FINGERS[side])
    rig.tick()
    if tracks:
        rig.controllers["reach"].set_joints(0, {"waist": 0.3})
        rig.run(1.0)
    else:
        pull = rig.start("reach", pose(left=-0.5))
        assert rig.finish(pull) == [BLOCKED] and "holds 'part' too" in pull.sentence
    assert abs(np.array(rig.path) - HOME).max() < 1e-3
    leaving = rig.start("reach", mw.Detach("part"), mw.ToJoints(pose(left=-0.5)))
    assert rig.finish(leaving) == [SUCCEEDED], leaving.sentence


@both_outputs
def test_a_shared_joint_belongs_to_one_goal_at_a_time(rig, goals):
    rig.reset(HOME, goals)
    first = rig.start("reach", pose(left=-0.5, waist=0.6))
    second = rig.start("waist", pose(waist=-0.3))
    rig.until(lambda: first.is_over)
    assert first.outcome is SUCCEEDED and rig.q()[0] == pytest.approx(0.6, abs=1e-3)
    assert rig.status("waist") == (Code.WAITING, "Waiting for 'reach' to be done with 'waist'.")
    assert rig.finish(second) == [SUCCEEDED]
    np.testing.assert_allclose(rig.q(), pose(left=-0.5, waist=-0.3), atol=1e-3)
    assert rig.travel("right") == 0
    assert_one_sender_at_a_time(rig)
    assert abs(rig.drives["waist"].rates(2)).max() < 1.2 * 5.0


def test_a_line_that_has_waited_for_the_waist_starts_where_that_left_the_arm(rig):
    rig.reset(HOME)
    turn = rig.start("waist", pose(waist=0.8))
    line = rig.start("right", mw.Line(shift=(0, 0, 0.1)))
    assert rig.finish(turn, line) == [SUCCEEDED] * 2
    wanted = rig.pose("right", pose(waist=0.8)) + 0.1 * np.eye(7)[6]
    np.testing.assert_allclose(rig.pose("right"), wanted, atol=1e-3)


@pytest.mark.parametrize("tracks", [False, True], ids=["move", "tracking"])
def test_the_waist_does_not_carry_another_groups_arm_into_an_obstacle(rig, tracks):
    rig.reset(HOME).scene.add_sphere("post", rig.pose("right", pose(waist=-0.6)), 0.05)
    if tracks:
        rig.controllers["waist"].set_joints(0, {"waist": -1.2})
        rig.run(2.0)
        assert rig.status("waist")[0] == Code.BLOCKED and rig.travel("waist") > 0.2
    else:
        assert rig.finish(rig.start("waist", pose(waist=-0.6))) == [Outcome.NOT_PLANNED]
    assert "right_" in rig.status("waist")[1] and "post" in rig.status("waist")[1]
    assert Judge(rig.model, rig.scene.obstacles).least(rig.path[::2]) > 0.005


def test_turns_go_in_order_and_outlast_the_usual_time_out(rig):
    rig.reset(HOME)
    slow = rig.start("left", mw.Wait(LONGEST_WAIT + 1), BOTH_OUT)
    turn, last = rig.start("waist", pose(waist=0.3)), rig.start("right", BOTH_OUT)
    rig.run(LONGEST_WAIT + 0.5, step=0.04)
    assert "'left'" in rig.status("waist")[1] and "'waist'" in rig.status("right")[1]
    rig.until(lambda: turn.is_over)
    assert rig.travel("right") == 0
    assert rig.finish(slow, turn, last) == [SUCCEEDED] * 3


def test_a_goal_does_not_wait_for_ever_for_a_paused_group(rig):
    rig.reset(HOME)
    paused = rig.start("left", BOTH_OUT)
    rig.run(0.2)
    rig.controllers["left"].pause(True)
    turn = rig.start("waist", pose(waist=0.3))
    rig.run(LONGEST_WAIT + 0.5, step=0.04)
    assert turn.outcome is BLOCKED and "'left'" in turn.sentence and rig.travel("waist") == 0
    rig.controllers["left"].pause(False)
    assert rig.finish(paused) == [SUCCEEDED]


def test_tracking_keeps_the_joint_while_it_streams_and_gives_it_up_once_it_rests(rig):
    rig.reset(HOME)
    aim = partial(rig.controllers["waist"].set_joints, 0, {"waist": 0.2})
    aim()
    move = rig.start("reach", pose(waist=-0.2))
    rig.run(2.0, aim)
    assert rig.status("waist")[0] == Code.REACHED and rig.status("reach")[0] == Code.WAITING
    assert rig.finish(move) == [SUCCEEDED] and "another group's turn" in rig.status("waist")[1]
    rig.run(1.0)
    assert rig.q()[0] == pytest.approx(-0.2, abs=1e-3)
    assert_one_sender_at_a_time(rig)


@both_outputs
def test_a_proposed_move_runs_to_its_pose_after_the_waist_has_turned(rig, goals):
    rig.reset(HOME, goals)
    left, goal = rig.controllers["left"], rig.pose("left", pose(left=-0.3))
    proposal = Proposal(left.moves, 0, left.q[0])
    proposal.aim({"left_hand": tuple(goal)})
    rig.run(0.1, lambda: proposal.update(left.time))
    before = proposal.plan
    assert rig.finish(rig.start("waist", pose(waist=0.15))) == [SUCCEEDED]
    rig.run(0.1, lambda: proposal.update(left.time))
    shown = proposal.plan
    assert before and shown and rig.travel("left") == 0
    assert rig.finish(proposal.run(left.now())) == [SUCCEEDED]
    np.testing.assert_allclose(rig.q()[1:8], shown.knots[-1, 0], atol=1e-3)
    np.testing.assert_allclose(rig.pose("left")[4:], goal[4:], atol=1e-3)
