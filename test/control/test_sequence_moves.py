"""Sequences through the controller: streamed, and as a driver's goals. MuJoCo judges them."""

import numpy as np
import pytest
from scipy.spatial import cKDTree

import mink_warp_ros as mw
from evaluation.oracles.collisions import WATCHED
from evaluation.oracles.drivers import MotoRos2
from evaluation.oracles.judge import frame_pose
from evaluation.rigs.control_rig import pose_distance
from evaluation.rigs.sequence_rig import (
    CLOSE,
    FINGER,
    FINGERS,
    HAND,
    HOME,
    OPEN,
    PART,
    PICK,
    PLACE,
    RELEASE,
    TOOL,
    cycle,
    raised,
    shared_rig,
)
from mink_warp_ros.control.moves.goal import Goal, Outcome
from mink_warp_ros.control.moves.move import ACTING
from mink_warp_ros.control.status import Code

LIFT, CARRY, SET_DOWN = CLOSE + 2, CLOSE + 3, CLOSE + 4


@pytest.fixture(params=["stream", "action"])
def rig(request):
    return shared_rig(request.param).reset()


@pytest.fixture
def streamed():
    return shared_rig("stream").reset()


def reach(rig, move, segment, then=0.0):
    rig.until(lambda: move.is_over or (move.segment or 0) >= segment)
    assert not move.is_over, move.sentence
    rig.run(then)
    return move


def succeeds(rig, move):
    assert rig.finish(move) == Outcome.SUCCEEDED, move.sentence
    assert np.less(pose_distance(rig.true_part(), PLACE), [1e-3, 0.01]).all()
    assert_safe_and_true(rig)


def assert_safe_and_true(rig):
    link, pose = rig.believed_part()
    assert link == (HAND if rig.is_held else None)
    assert np.less(pose_distance(pose, rig.true_part()), [1e-3, 0.01]).all()
    assert max(rig.peaks()) <= 1.001 and rig.least_distance() == WATCHED
    assert not rig.scene.snapshot.rules  # What the sequence allowed has left no trace.


def stops(rig):
    """How often the arm came to rest and went on again."""
    is_moving = rig.speeds() > 1e-4
    return np.count_nonzero(np.diff(is_moving.astype(int)) > 0) - 1


def test_a_cycle_stops_twice_drives_the_gripper_and_edits_the_scene_at_the_stops(rig):
    move, seen = rig.start(cycle()), []

    def note():
        seen.append((move.segment, rig.scene.placement("part")[0], rig.code()))
        return move.is_over

    rig.until(note)
    succeeds(rig, move)
    assert stops(rig) == 2 and abs(rig.arm.position - HOME).max() < 0.01
    assert [ticket.trajectory.knots.item(0) for ticket in rig.grips] == [OPEN, 0.0, OPEN]
    order = [segment for segment, *_ in seen if segment is not None]
    assert order == sorted(order) and set(order) == set(range(12)) and move.segment is None
    held = {segment for segment, link, _ in seen if link}
    assert set(range(LIFT, RELEASE + 1)) <= held <= set(range(LIFT - 1, RELEASE + 2))
    assert {code for *_, code in seen[1:-1]} == {Code.TRACKING}
    assert move.course.choices == (0, 1, *[0] * 10)
    assert len(move.times) == 12 and (np.diff(move.times) > 0).all()
    assert len(rig.goals) == (3 if rig.controller.roster.sends_goals(0) else 0)
    assert min(pose[6] for _, pose, _ in rig.record) > PICK[6] - 5e-4


def test_nothing_moves_if_a_later_segment_cannot_be_planned(streamed):
    streamed.scene.add_box("crate", PLACE, [0.05] * 3)
    move = streamed.start(cycle())
    assert streamed.finish(move) == Outcome.NOT_PLANNED and "'crate'" in move.sentence
    assert move.segment in (CARRY, SET_DOWN)
    assert not (streamed.grips or streamed.speeds().any() or move.times)


def test_a_pause_anywhere_holds_the_sequence_and_it_then_goes_on(rig):
    move = rig.start(cycle())
    for place in (1, 0.3), (2, 0.2), (CLOSE, 0.1), (LIFT, 0.05), (CARRY, 0.1), (10, 0.05):
        reach(rig, move, *place)
        rig.controller.pause(True)
        rig.run(0.7)
        q = rig.qpos()
        rig.run(0.1)
        assert (rig.qpos() == q).all() and move.outcome is None
        rig.controller.pause(False)
    succeeds(rig, move)


def test_a_pause_after_an_attach_sends_the_arm_no_goal():
    rig = shared_rig("action").reset()
    move = reach(rig, rig.start(cycle(edits_first=True)), CLOSE + 1)
    rig.controller.pause(True)
    rig.run(0.1)
    rig.controller.pause(False)
    succeeds(rig, move)
    assert len(rig.goals) == 3


def interrupt(rig, move, how):
    if how == "cancel":
        move.cancel()
    elif how == "stop":
        rig.controller.stop()
    elif how == "goal":
        rig.start(Goal([mw.Wait(0.1)]))
    else:
        rig.controller.halt("obstacles", "An obstacle was refused.")
    outcome = rig.finish(move)
    rig.controller.halt("obstacles", "")
    by_way = {"cancel": Outcome.CANCELED, "stop": Outcome.STOPPED, "goal": Outcome.PREEMPTED}
    assert outcome == by_way.get(how, Outcome.FAULT)


@pytest.mark.parametrize(
    ("how", "segment", "then", "obeys", "edits_first", "is_held"),
    [
        ("cancel", CLOSE, 0.1, True, False, False),  # The fingers stop half way.
        ("stop", CLOSE, 0.1, False, False, True),  # They close all the same.
        ("goal", CLOSE, 0.1, False, False, True),
        ("fault", CLOSE + 1, 0.0, True, False, True),  # The edit is under way.
        ("cancel", CARRY, 0.2, True, False, True),
        ("goal", RELEASE, 0.0, True, False, True),  # The fingers have yet to open.
        ("stop", RELEASE, 0.1, True, False, False),
        ("cancel", CLOSE + 1, 0.1, True, True, False),  # The Attach is taken back.
        ("cancel", RELEASE, 0.0, True, True, True),  # So is the Detach.
        ("fault", RELEASE + 1, 0.1, True, True, False),
    ],
)
def test_after_any_outcome_the_scene_says_what_is_held(
    streamed, how, segment, then, obeys, edits_first, is_held
):
    streamed.obeys_cancel = obeys
    move = reach(streamed, streamed.start(cycle(edits_first)), segment, then)
    interrupt(streamed, move, how)
    assert streamed.is_held == is_held and move.segment == len(move.times) == segment
    assert_safe_and_true(streamed)


def test_a_part_that_is_held_after_a_cancel_is_lifted_by_the_rest_of_the_sequence(streamed):
    rig = streamed
    interrupt(rig, reach(rig, rig.start(cycle()), CLOSE + 1), "cancel")
    succeeds(rig, rig.start(Goal(cycle().segments[CLOSE + 1 :])))


def test_a_gripper_that_does_not_let_go_ends_the_sequence(streamed):
    move = reach(streamed, streamed.start(cycle()), CARRY)
    streamed.is_jammed = True
    assert streamed.finish(move) == Outcome.FAULT and "let go of 'part'" in move.sentence
    assert move.segment == RELEASE and streamed.is_held
    assert_safe_and_true(streamed)


def test_a_part_that_has_gone_from_the_scene_ends_the_sequence(streamed):
    move = reach(streamed, streamed.start(cycle()), 2)
    streamed.scene.remove("part")
    assert streamed.finish(move) == Outcome.FAULT and "no obstacle 'part'" in move.sentence
    assert move.segment == CLOSE + 1


@pytest.mark.parametrize(
    ("rig", "segment", "then"),
    [("stream", 2, 0.0), ("stream", LIFT, 0.05), ("action", LIFT, 0.05), ("action", CARRY, 0.0)],
    indirect=["rig"],
)
def test_an_obstacle_that_appears_on_the_way_to_the_place_is_gone_round(rig, segment, then):
    move = reach(rig, rig.start(cycle()), segment, then)
    first = move.course
    half_way = first.trajectory.at(np.dot(first.times[LIFT : CARRY + 1], [0.4, 0.6]))[0][0]
    ball = frame_pose(rig.model, TOOL, np.r_[half_way, 0, 0])[4:]
    rig.scene.add_sphere("ball", ball, 0.03)
    succeeds(rig, move)
    assert move.course is not first
    assert min(np.linalg.norm(pose[4:] - ball) for _, pose, _ in rig.record) > 0.07


def test_an_obstacle_on_the_place_ends_the_sequence_with_the_part_in_the_hand(rig):
    move = reach(rig, rig.start(cycle()), LIFT)
    rig.scene.add_box("crate", PLACE, [0.05] * 3)
    assert rig.finish(move) == Outcome.BLOCKED and rig.is_held
    assert move.segment in (CARRY, SET_DOWN) and "'crate'" in move.sentence
    assert_safe_and_true(rig)


def test_a_gripper_does_not_close_on_an_obstacle_that_has_appeared(streamed):
    move = reach(streamed, streamed.start(cycle()), 1)
    streamed.scene.add_sphere("ball", raised(PICK, 0.02)[4:], 0.021)  # It juts out of the part.
    assert streamed.finish(move) == Outcome.BLOCKED and "way of the gripper" in move.sentence
    assert move.segment == CLOSE and streamed.others[FINGER] == pytest.approx(OPEN)
    assert_safe_and_true(streamed)


def test_a_scene_that_keeps_changing_does_not_hold_up_the_contacts(streamed):
    move = streamed.start(cycle())
    while not move.is_over:
        streamed.scene.add_sphere("far", [3, 0, streamed.now % 1], 0.1)
        streamed.run(0.06)
    succeeds(streamed, move)
    assert stops(streamed) == 2


@pytest.mark.parametrize(("rig", "carry"), [("stream", True), ("action", False)], indirect=["rig"])
def test_the_place_is_corrected_for_a_part_that_was_not_where_the_plan_had_it(rig, carry):
    segments = list(cycle().segments)
    if not carry:  # Then only lines lie between the grasp and the place.
        segments[CARRY] = mw.Line(raised(PLACE, 0.1), part="part", speed=0.5, blend=0.04)
    move = reach(rig, rig.start(Goal(segments)), 2)
    rig.part = PICK + np.eye(7)[4] * 0.006
    rig.scene.move("part", rig.part)
    succeeds(rig, move)


def test_a_part_in_a_cloud_is_taken_once_it_and_the_fingers_may_touch_that(streamed):
    streamed.scene.add_points("cloud", PICK[4:] + PART * np.eye(3), 0.01)
    for name in ("part", *FINGERS):
        streamed.scene.allow(name, "cloud")
    move = streamed.start(cycle())
    assert streamed.finish(move) == Outcome.SUCCEEDED, move.sentence


def test_a_driver_that_takes_few_points_gets_each_stage_fitted_or_the_job_is_refused():
    rig = shared_rig("action").reset(kind=MotoRos2)
    succeeds(rig, rig.start(cycle()))
    assert len(rig.goals) == 3 and max(len(goal.times) for goal in rig.goals) <= 200
    zigzag = [mw.Line(shift={TOOL: (0.01 * (-1) ** i, 0.002, 0)}) for i in range(100)]
    move = rig.start(Goal([mw.Grip({FINGER: 0.0}), *zigzag]))
    assert rig.finish(move) == Outcome.NOT_PLANNED and "200 points" in move.sentence
    assert move.segment == 1 and rig.others[FINGER] == pytest.approx(OPEN)


@pytest.mark.parametrize(("pushed", "outcome"), [(0.004, 0), (0.05, Outcome.NOT_PLANNED)])
def test_a_gripper_goes_on_only_where_the_arm_was_paused(streamed, pushed, outcome):
    move = reach(streamed, streamed.start(cycle()), RELEASE)
    streamed.controller.pause(True)
    streamed.run(0.5)
    arm = type(streamed.arm)(streamed.arm.position + np.eye(7)[0] * pushed, streamed.now)
    streamed.arm, streamed.parts = arm, [arm]
    streamed.run(1.5)
    streamed.controller.pause(False)
    assert streamed.finish(move) == outcome and streamed.is_held == bool(outcome)


def test_progress_is_the_measured_distance_along_a_line_or_an_arc(rig):
    """Out along y, round a half circle, and twice along one line: there and back."""
    rig.reset(judge={"lag": 0.05})
    start, radius = frame_pose(rig.model, TOOL, rig.qpos()), 0.05
    ends = [start + np.r_[0, 0, 0, 0, x, y, 0] for x, y in ((0, 0.2), (0.1, 0.2), (0.1, 0.05))]
    centre = ends[0][4:] + [radius, 0, 0]
    segments = [
        mw.Line({TOOL: ends[0]}, speed=0.25, blend=0.01),
        mw.Arc({TOOL: centre + [0, radius, 0]}, {TOOL: ends[1]}, speed=0.1, blend=0.01),
        mw.Line({TOOL: ends[2]}, speed=0.2),
        mw.Line({TOOL: ends[1]}, speed=0.2),
    ]
    move, errors = rig.start(Goal(segments)), {}
    while not move.is_over:
        rig.run(0.015)
        index, distance = rig.moves.progress(move)
        x, y, _ = rig.link(TOOL).wxyz_xyz[4:] - centre
        true = y + 0.2, radius * np.arctan2(y, -x), -y, y + 0.15
        errors.setdefault(index, []).append(abs(distance - true[index]))
    assert move.outcome == Outcome.SUCCEEDED and [*errors] == [0, 1, 2, 3]
    for index, each in errors.items():
        assert len(each) > 20 and max(each) < 1e-3, (index, np.argmax(each), len(each))


def test_a_paused_arc_goes_on_along_its_circle(rig):
    start = frame_pose(rig.model, TOOL, rig.qpos())
    via, end = start[4:] + [0.05, 0.05, 0], start + np.eye(7)[5] * 0.1
    move = rig.start(Goal([mw.Arc({TOOL: via}, {TOOL: end})]))
    rig.until(lambda: move.fraction > 0.4)
    rig.controller.pause(True)
    rig.run(1.0)
    rig.controller.pause(False)
    assert rig.finish(move) == Outcome.SUCCEEDED
    angles = np.linspace(0, np.pi, 2000)
    circle = start[4:] + 0.05 * np.c_[np.sin(angles), 1 - np.cos(angles), 0 * angles]
    way = [frame_pose(rig.model, TOOL, q)[4:] for q, *_ in rig.record]
    assert cKDTree(circle).query(way)[0].max() < 5e-4


def test_a_paused_driver_does_not_go_back_to_an_earlier_pass():
    rig = shared_rig("action").reset()
    strokes = [mw.Line(shift={TOOL: (0, 0.03 * (-1) ** i, 0)}) for i in range(4)]
    move = reach(rig, rig.start(Goal(strokes)), 3)
    rig.controller.pause(True)
    rig.run(0.5)
    rig.controller.pause(False)
    assert rig.finish(move) == Outcome.SUCCEEDED and len(rig.goals) > 2
    way = np.array([frame_pose(rig.model, TOOL, q)[5] for q, *_ in rig.record])
    assert abs(np.diff(way)).sum() == pytest.approx(0.12, abs=2e-3)


def test_a_wait_begins_once_the_arm_is_there(streamed):
    streamed.reset(judge={"lag": 0.05})
    turn = [mw.ToJoints({"panda_joint1": angle}) for angle in (0.3, 0.0)]
    move = streamed.start(Goal([turn[0], mw.Wait(0.4), turn[1]]))
    streamed.until(lambda: move.state is ACTING)
    there = frame_pose(streamed.model, TOOL, np.r_[0.3, HOME[1:], 0, 0])
    assert pose_distance(streamed.link(TOOL).wxyz_xyz, there)[0] < 1e-3
    assert streamed.finish(move) == Outcome.SUCCEEDED
    assert 0.4 <= move.times[1] - move.times[0] < 0.42


def test_a_segments_own_scale_replaces_the_goals_but_not_the_nodes(rig):
    rig.configure(speed_scale=0.5)
    scales = {1.5: None, 0.0: 0.1, -1.5: 1.0}
    segments = [mw.ToJoints({"panda_joint1": x}, speed_scale=scales[x]) for x in (1.5, 0.0, -1.5)]
    move, peaks = rig.start(Goal(segments, speed_scale=0.3)), []
    for index in range(3):
        reach(rig, move, index, 0.8)
        peaks.append(rig.speeds()[-50:].max() / rig.speed[0])
    np.testing.assert_allclose(peaks, [0.3, 0.1, 0.5], rtol=0.03)


def test_a_preview_starts_from_a_given_state_and_leaves_the_scene_alone(streamed):
    before, start = streamed.scene.snapshot, {"panda_joint1": 0.4, FINGER: OPEN}
    preview = streamed.moves.preview(0, cycle(), streamed.controller.now(), start)
    assert streamed.finish(preview) == Outcome.SUCCEEDED
    np.testing.assert_allclose(preview.trajectory.knots[0, 0], [0.4, *HOME[1:]], atol=1e-9)
    at_grasp = np.r_[preview.trajectory.at(preview.times[CLOSE])[0][0], 0, 0]
    assert (
        np.linalg.norm(frame_pose(streamed.model, TOOL, at_grasp)[4:] - raised(PICK, 0.02)[4:])
        < 3e-4
    )
    assert streamed.scene.snapshot is before and not (streamed.grips or streamed.speeds().any())


@pytest.mark.parametrize(
    ("positions", "cause"),
    [
        ({FINGER: 40.0}, "goes from 0 to 0.04"),
        ({"panda_finger_joint2": 0.0}, "no controller runs"),
        ({FINGER: 0.0, "panda_joint7": 0.0}, "both"),
    ],
)
def test_a_grip_that_no_controller_can_do_is_refused_at_once(streamed, positions, cause):
    with pytest.raises(mw.InvalidArgument, match=f"segment 1: .*{cause}"):
        streamed.start(Goal([mw.Wait(1.0), mw.Grip(positions)]))
