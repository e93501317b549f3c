"""Goals for a gripper, alone and beside the arm, and the wiring of controllers."""

import functools

import numpy as np
import pytest
from toy_robots import GRIPPING

import mink_warp_ros as mw
from evaluation.rigs.driver_rig import DriverRig
from evaluation.rigs.move_rig import to_joints
from evaluation.rigs.sequence_rig import let_edit
from mink_warp_ros.control.drivers.driver import Answer
from mink_warp_ros.control.drivers.wiring import Wiring, completed, needed
from mink_warp_ros.control.moves.given.reading import read_given
from mink_warp_ros.control.moves.goal import Goal, Outcome
from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.model.joints import Joints

MODEL = mw.load_model(GRIPPING)
HAND = Wiring("hand", ("finger",), True)


class GripRig(DriverRig):
    """The test answers the gripper's goals, which are in `grips`."""

    def __init__(self):
        super().__init__((HAND,), arm=RobotModel(MODEL, ["palm"]), start=[0.0, 0.0])

    def reset(self, q=(0.0, 0.0), finger=0.02):
        self.grips, self.others = [], {"finger": finger}
        self.controller.roster.grippers[0]["finger"].describe(takes_goals=True)
        return super().reset(q)

    def _send(self, ticket, arrival):
        if not ticket.driver.wiring.is_gripper:
            super()._send(ticket, arrival)
        elif not ticket.is_withdrawn:
            ticket.answer = Answer.ACCEPTED
            self.grips.append(ticket)

    def grip(self, position, **arm):
        sent, move = len(self.grips), self.start(goal(finger=position, **arm))
        self.until(lambda: len(self.grips) > sent or move.is_over)
        return move


def goal(**positions):
    return to_joints(positions.values(), positions)


shared_rig = functools.cache(GripRig)


@functools.cache
def commanded_rig():
    arm = RobotModel(MODEL, ["palm"], ["spin", "bend", "finger"])
    let_edit(rig := DriverRig(arm=arm, start=[0.0, 0.0, 0.04]))
    return rig


@pytest.fixture
def rig():
    return shared_rig().reset()


@pytest.mark.parametrize(
    ("answer", "stalled", "outcome", "words"),
    [
        (Answer.SUCCEEDED, False, Outcome.SUCCEEDED, "done."),
        (Answer.SUCCEEDED, True, Outcome.SUCCEEDED, "stalled at 0.02"),
        (Answer.ABORTED, True, Outcome.SUCCEEDED, "stalled at 0.02"),
        (Answer.ABORTED, False, Outcome.FAULT, "'hand' aborted"),
        (Answer.REJECTED, False, Outcome.FAULT, "'hand' rejected"),
    ],
)
def test_a_stall_on_a_part_is_a_success(rig, answer, stalled, outcome, words):
    rig.scene.add_box("part", [0.55, 0, 0.3], [0.02, 0.01, 0.02])
    move = rig.grip(0.0)
    rig.run(0.5)
    (ticket,) = rig.grips
    assert ticket.trajectory.knots.item(0) == 0.0 and not (move.is_over or rig.goals)
    ticket.answer, ticket.has_stalled = answer, stalled
    assert rig.finish(move) == outcome and words in move.sentence


def test_a_hand_that_never_ends_its_trajectory_is_given_up_and_keeps_its_grip(rig, monkeypatch):
    monkeypatch.setattr("mink_warp_ros.control.moves.steps.gripper.LONGEST_WAIT", 0.5)
    move = rig.start(given(rig, 0.1, finger=[0.02, 0.0]))
    rig.run(1.5, each=lambda: rig.others.update(finger=rig.others["finger"] - 1e-4))
    assert not move.is_over
    assert rig.finish(move) == Outcome.FAULT and "does not end the goal" in move.sentence
    assert not rig.grips[0].is_withdrawn


def test_a_gripper_does_not_open_into_an_obstacle(rig):
    rig.scene.add_box("wall", [0.55, 0.045, 0.3], [0.02, 0.004, 0.02])
    move = rig.grip(0.06)
    assert move.outcome == Outcome.NOT_PLANNED and "'left' would hit 'wall'" in move.sentence
    assert not rig.grips and not rig.grip(0.03).is_over


def test_a_grippers_goal_leaves_the_arms_move_alone(rig):
    swing = rig.start(goal(spin=1.0))
    rig.until(lambda: swing.fraction > 0.2)
    first, second = rig.grip(0.04), rig.grip(0.01)
    assert first.outcome == Outcome.PREEMPTED and rig.grips[0].is_withdrawn
    assert rig.finish(swing) == Outcome.SUCCEEDED and len(rig.goals) == 1
    rig.controller.stop()
    assert rig.finish(second) == Outcome.STOPPED and rig.grips[1].is_withdrawn


def test_a_pause_cancels_the_grippers_goal_and_then_sends_it_again(rig):
    move = rig.grip(0.04)
    rig.controller.pause(True)
    rig.run(11.0)
    assert [ticket.is_withdrawn for ticket in rig.grips] == [True]
    rig.controller.pause(False)
    rig.until(lambda: len(rig.grips) == 2)
    rig.grips[1].answer = Answer.SUCCEEDED
    assert rig.finish(move) == Outcome.SUCCEEDED


@pytest.mark.parametrize("fails", ["", "gripper", "arm"])
def test_an_arm_and_its_gripper_start_together_and_fail_together(rig, fails):
    move = rig.grip(0.04, spin=1.5)
    rig.run(0.02)
    assert len(rig.goals) == 1
    rig.until(lambda: move.fraction > 0.3)
    rig.arm.active = fails != "arm"
    if fails != "arm":
        rig.grips[0].answer = Answer.ABORTED if fails else Answer.SUCCEEDED
    assert rig.finish(move) == (Outcome.FAULT if fails else Outcome.SUCCEEDED)
    ended_at = rig.arm.command
    rig.run(0.1)
    assert np.isclose(ended_at[0], 1.5) == (not fails) and (rig.arm.command == ended_at).all()
    assert rig.grips[0].is_withdrawn if fails == "arm" else rig.peaks()[1] <= 1.0


def test_an_arm_does_not_go_on_without_its_gripper(rig):
    rig.controller.roster.grippers[0]["finger"].describe(takes_goals=False)
    move = rig.start(goal(finger=0.04, spin=1.5))
    assert rig.finish(move) == Outcome.FAULT and "'hand' offers no action" in move.sentence
    assert abs(rig.arm.command[0]) < 0.02


def test_a_whole_joint_state_does_not_loosen_a_grip(rig):
    assert rig.finish(rig.start(goal(spin=0.3, finger=0.0201))) == Outcome.SUCCEEDED
    assert not rig.grips


def test_a_gripper_out_of_range_or_in_a_preview_is_refused(rig):
    with pytest.raises(mw.InvalidArgument, match="goes from 0 to 0.06, not 40"):
        rig.start(goal(finger=40))
    with pytest.raises(mw.MinkWarpError, match="plan_only"):
        rig.preview(goal(finger=0.01))


@pytest.mark.parametrize(("canceled_in", "link"), [(0, None), (2, "palm"), (3, None), (5, None)])
def test_fingers_that_are_commanded_are_planned_and_the_scene_follows_them(canceled_in, link):
    rig = commanded_rig().reset([0.0, 0.0, 0.04])
    rig.scene.add_box("part", [0.55, 0, 0.3], [0.01, 0.01, 0.01])
    take = mw.Grip({"finger": 0.01}, 0.5), mw.Attach("part", "palm", ["left", "right"])
    leave = mw.Grip({"finger": 0.04}, 0.5), mw.Detach("part")
    move = rig.start(Goal([*take, mw.ToJoints({"spin": 0.5}), *leave]))
    rig.until(lambda: move.is_over or move.segment == canceled_in)
    rig.run(0.1)
    assert move.cancel() == (canceled_in < 5), move.sentence
    rig.finish(move)
    held_by, pose = rig.scene.placement("part")
    assert held_by == link and (abs(rig.arm.position[2] - 0.01) < 1e-6) == bool(link)
    angle = 0.5 * (canceled_in > 2)
    place = [0.25, 0, 0] if link else [0.55 * np.cos(angle), 0.55 * np.sin(angle), 0.3]
    np.testing.assert_allclose(pose[4:], place, atol=1e-3)


def test_a_gripper_without_its_action_times_out(rig):
    rig.controller.roster.grippers[0]["finger"].describe(takes_goals=False)
    move = rig.start(goal(finger=0.01))
    assert rig.finish(move) == Outcome.FAULT and "'hand' to offer its action" in move.sentence


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ([Wiring("a", ("spin",))], "runs bend"),
        ([Wiring("a", ("spin", "bend")), Wiring("b", ("bend",))], "two controllers run bend"),
        ([Wiring("a", ("spin",)), Wiring("b")], "'controller.b.joints' must be set"),
        ([Wiring("a", ("spin", "bend", "finger"))], "finger, which 'joints' leaves out"),
        ([Wiring("a", ("spin", "elbow"))], "no joint 'elbow'"),
        ([Wiring("g", ("mirror",), True)], "mimics no other"),
        ([Wiring("g", ("bend",), True)], "'joints' must leave it out"),
    ],
)
def test_bad_wiring_is_named(given, words):
    with pytest.raises(mw.MinkWarpError, match=words):
        completed(given, ["spin", "bend"], Joints(MODEL))


def test_only_this_robots_controllers_are_needed():
    arm, other = Wiring("arm", ("bend", "spin")), Wiring("other", ("spin", "elbow"))
    assert needed([HAND, Wiring("inactive"), other, arm], ["spin"], Joints(MODEL)) == [arm, HAND]
    assert needed([HAND, other], ["spin"], Joints(MODEL)) == []


def given(rig, seconds=1.0, **columns):
    knots = np.array([*columns.values()], float).T[:, None]
    points = mw.Trajectory(np.linspace(0, seconds, len(knots)), knots)
    return Goal(
        [read_given(rig.robot_model, ["finger"], rig.controller.reported_q[0], [*columns], points)]
    )


@pytest.mark.parametrize(("asked", "least"), [(2.0, 2.0), (0.0, (6 * 0.02 / 5) ** 0.5)])
def test_a_hands_trajectory_is_one_stroke_that_keeps_its_time_and_the_limits(rig, asked, least):
    move = rig.start(given(rig, asked, mirror=[0.02, 0], finger=[0.02, 0]))
    rig.until(lambda: rig.grips)
    (ticket,) = rig.grips
    assert ticket.trajectory.times == pytest.approx([least]) and not ticket.trajectory.knots.any()
    ticket.answer, ticket.has_stalled = Answer.ABORTED, True
    assert rig.finish(move) == Outcome.SUCCEEDED and not rig.goals


def test_a_hand_in_an_arms_trajectory_gets_a_goal_only_if_it_moves(rig):
    assert rig.finish(rig.start(given(rig, finger=[0.018] * 2, spin=[0, 0.2]))) == Outcome.SUCCEEDED
    assert not rig.grips
    move = rig.start(given(rig, finger=[0.02, 0.05], spin=[0.2, 0]))
    rig.until(lambda: rig.grips and abs(rig.arm.position[0]) < 1e-9)
    assert rig.grips[0].trajectory.knots.item(0) == 0.05 and not move.is_over
    rig.grips[0].answer = Answer.SUCCEEDED
    assert rig.finish(move) == Outcome.SUCCEEDED


def test_an_arms_path_must_be_clear_at_every_opening_of_the_hand_that_moves_with_it(rig):
    rig.scene.add_sphere("pin", [0.55 * np.cos(0.3) - 0.06 * np.sin(0.3), 0.22, 0.3], 0.005)
    move = rig.start(given(rig, finger=[0.02, 0.06], spin=[0, 0.3]))
    assert rig.finish(move) == Outcome.NOT_PLANNED and "'left' is too near 'pin'" in move.sentence
    assert not (rig.grips or rig.goals)
    assert rig.finish(rig.start(given(rig, spin=[0, 0.3]))) == Outcome.SUCCEEDED


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"finger": [0.02, 0.06, 0.02]}, "turns back"),
        ({"finger": [0.02, 0.02, 0.0], "spin": [0, 1, 1]}, "waits for the arm"),
        ({"mirror": [0.02, 0.0], "spin": [0, 1]}, "moves mirror"),
    ],
)
def test_a_hands_trajectory_that_one_stroke_would_falsify_is_refused(rig, columns, words):
    with pytest.raises(mw.MinkWarpError, match=words):
        given(rig, **columns)
