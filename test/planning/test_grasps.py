"""Sequences with held parts, on a Panda between a bin and a shelf. coal is the judge."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from planning_support import PATIENT, check_failure, check_motion, errors, poses_of

import mink_warp_ros as mw
from evaluation.trials import bin_to_shelf as task
from evaluation.trials.bin_to_shelf import FINGER, FINGERS, HAND, HOME, composed, shift

_cell, judge = cache(task.Cell), cache(task.Judge)
MIDDLE = np.array([1.0, 0.0, 0.0, 0.0, *task.BIN_POSE[4:6], task.WALL + task.PART[2]])


@pytest.fixture
def cell():
    cell = _cell()
    for name in set(cell.scene.obstacles) - {"floor", "bin", "shelf"}:
        cell.scene.remove(name)
    cell.part, cell.planner.timeout = MIDDLE, PATIENT
    cell.add("part", MIDDLE)
    return cell


def check_cycle(cell, segments):
    before = cell.scene.snapshot
    motion = cell.planner.through(HOME, segments)
    check_motion(cell.planner, motion, HOME)
    touches, placed = judge().touches(motion, cell.part)
    assert not touches and cell.scene.snapshot is before
    assert cell.planner.is_clear(motion.trajectory)
    return motion, placed


def grasped(cell):
    """The segments up to the `Attach`, with one grasp."""
    return cell.cycle(cell.above_grasps()[15])[:4]


@pytest.mark.parametrize("seed", [2, 3, 6])
def test_a_cycle_stops_twice_and_puts_the_part_in_its_place(cell, seed):
    cell.put(np.random.default_rng(seed))
    motion, placed = check_cycle(cell, cell.cycle())
    assert np.less(errors(placed, task.PLACE), (2e-4, 2e-3)).all()
    assert motion.stops == (motion.times[1], motion.times[6]) and motion.clearance > 0
    speeds = abs(motion.trajectory.at(np.arange(0, motion.times[-1], 1e-3))[1][:, :7]).max(axis=1)
    assert (np.diff((speeds > 0.01).astype(int)) > 0).sum() == 3
    at_grasp = motion.trajectory.at(motion.times[3])[0]
    grasp = composed(cell.part, task.grasps()[motion.choices[0]])
    assert errors(poses_of(cell.model, task.TOOL, at_grasp)[0], grasp)[0] <= 1e-4
    np.testing.assert_allclose(at_grasp[0, 7:], task.PART[1])
    moving = motion.times[-1] - np.diff(motion.times)[[1, 7]].sum()
    separate = cell.separate_moves(motion.choices[0])
    assert moving < 0.85 * sum(each.trajectory.duration for each in separate)


def test_the_judge_sees_a_part_that_is_carried_through_the_wall(cell):
    segments, planner = cell.cycle(cell.above_grasps()[15]), cell.planner
    segments[4] = mw.Line(shift=(0.0, 0.25, 0.07), speed=0.2)
    check_failure(planner.through(HOME, segments), "CANNOT_FOLLOW", "segment 4", "'bin'")
    for name in ("part", *FINGERS, HAND):
        cell.scene.allow(name, "bin")
    motion = planner.through(HOME, segments)
    for name in (*FINGERS, HAND):
        cell.scene.forbid(name, "bin")
    assert judge().touches(motion, cell.part)[0]


@pytest.mark.parametrize("segment", [1, 4, 6, 9])
def test_the_best_grasp_is_passed_over_if_a_later_line_fails(cell, segment):
    place = shift(0.45, 0.2, task.PART[2])  # On the floor, where most grasps fit.
    best = cell.planner.through(HOME, cell.cycle(place=place))
    time = best.times[segment] - (0.0 if segment in (1, 6) else 0.1)
    hand = poses_of(cell.model, HAND, best.trajectory.at(time)[0])[0]
    cell.scene.add_sphere("ball", composed(hand, shift(0.0, 0.095, 0.04))[4:], 0.005)
    alone = cell.planner.through(HOME, cell.cycle(cell.above_grasps()[best.choices[0]], place))
    assert not alone.success and "'ball'" in alone.message
    motion, placed = check_cycle(cell, cell.cycle(place=place))
    assert motion.choices[0] != best.choices[0] and errors(placed, place)[0] <= 2e-4


def test_a_free_place_is_chosen_and_none_is_a_failure(cell):
    places = np.array([composed(shift(x, 0.0, 0.0), task.PLACE) for x in (0.0, -0.12)])
    cell.scene.add_box("other", places[0, 4:] - (0.0, 0.0, 0.04), (0.01, 0.01, 0.01))
    segments = cell.cycle()
    segments[5] = replace(segments[5], poses=composed(shift(0.0, 0.0, task.SET_DOWN), places))
    segments[6] = mw.Line(shift=(0.0, 0.0, -task.SET_DOWN))
    motion, placed = check_cycle(cell, segments)
    assert motion.choices[5] == 1 and errors(placed, places[1])[0] <= 2e-4
    result = cell.planner.through(HOME, cell.cycle(cell.above_grasps()[[14, 15]]))
    check_failure(result, "CANNOT_FOLLOW", "segment 6", "'part' and 'other'")


def test_a_part_may_leave_and_reach_its_support_on_planned_ways(cell):
    place = composed(shift(0.03, 0.03, 0.0), MIDDLE)
    segments = [*grasped(cell), mw.ToPose(place, part="part"), mw.Detach("part")]
    motion = cell.planner.through(HOME, segments)
    q = check_motion(cell.planner, motion, HOME)
    hands = poses_of(cell.model, task.TOOL, q[round(1e3 * motion.times[3]) :])
    assert hands[:, 6].min() >= hands[0, 6] - 1e-3 and cell.planner.is_clear(motion.trajectory)
    assert errors(hands[-1], composed(place, task.grasps()[15]))[0] <= 2e-4


def test_a_part_cannot_be_pushed_into_its_support(cell):
    down = mw.Line(shift=(0.0, 0.0, -0.004))
    for later in ([down], [down, mw.Detach("part")]):
        result = cell.planner.through(HOME, [*grasped(cell), *later])
        check_failure(result, "CANNOT_FOLLOW", "segment 4", "'part' and 'bin'")
    on_the_floor = [mw.Line(shift=(0.0, 0.0, 0.02)), mw.Line(shift=(0.0, 0.0, -0.0205))]
    assert cell.planner.through(HOME, [*grasped(cell), *on_the_floor, mw.Detach("part")]).success
    assert cell.planner.through(HOME, [*grasped(cell), *on_the_floor]).failed_segment == 5


def test_links_may_touch_the_part_only_as_named_and_only_near_the_grasp(cell):
    planner, segments = cell.planner, cell.cycle(cell.above_grasps()[15])
    unnamed = [*segments[:3], mw.Attach("part", HAND), segments[4]]
    check_failure(planner.through(HOME, unnamed), "GOAL_COLLIDES", "segment 2 (Grip)", "'part'")
    squeezed = [*grasped(cell)[:2], mw.Grip({FINGER: 0.015}), segments[3], mw.Detach("part")]
    assert planner.through(HOME, [*squeezed, segments[9], segments[10]]).success
    check_failure(planner.through(HOME, [*squeezed, segments[10]]), "START_COLLIDES", "segment 5")
    cell.scene.forbid("part", FINGERS[0])
    assert not planner.through(HOME, segments).success


def test_the_fingers_count_where_a_grip_leaves_them_and_on_their_way(cell):
    planner, closed = cell.planner, np.append(HOME[:7], [0.0, 0.0])
    finger = poses_of(cell.model, FINGERS[0], [HOME])[0]
    cell.scene.add_sphere("ball", composed(finger, shift(0.0, 0.015, 0.1))[4:], 0.005)
    line, close = mw.Line(along_tool=(0.0, 0.0, 0.07)), mw.Grip({FINGER: 0.0}, seconds=0.6)
    check_failure(planner.through(HOME, [line]), "CANNOT_FOLLOW", "'ball'")
    motion = planner.through(
        HOME, [close, line, mw.Line(along_tool=(0.0, 0.0, -0.07)), mw.ToJoints(HOME)]
    )
    assert check_motion(planner, motion, HOME)[-1] == pytest.approx(closed)
    assert motion.times[0] == pytest.approx(0.6) and planner.is_clear(motion.trajectory)
    result = planner.through(HOME, [close, line, mw.Grip({FINGER: 0.04})])
    check_failure(result, "GOAL_COLLIDES", "segment 2", "'ball'")
    check_failure(planner.through(HOME, [mw.Grip({FINGER: 0.4})]), "OUT_OF_RANGE", FINGER)


def test_an_srdf_state_is_a_goal_for_the_planned_joints(cell):
    q0 = HOME + np.eye(9)[0]
    end = cell.planner.through(q0, [mw.ToJoints("default")]).trajectory.knots[-1, 0]
    np.testing.assert_allclose(end, HOME, atol=1e-3)


def test_a_place_is_corrected_for_the_grasp_that_the_scene_shows(cell):
    place, slip = composed(shift(0.03, 0.0, 0.0), MIDDLE), shift(0.004, 0.0, 0.0)
    lines = mw.Line(shift=(0.0, 0.0, 0.03), blend=0.01), mw.Line(place, part="part")
    motion = cell.planner.through(HOME, [*grasped(cell), *lines, mw.Detach("part")])
    q = motion.trajectory.at(motion.times[3])[0][0]
    cell.scene.move("part", composed(slip, MIDDLE))
    cell.scene.attach("part", HAND, q, FINGERS)
    rest = cell.planner.resume(motion, motion.times[3], q)
    ends = poses_of(cell.model, HAND, [each.trajectory.knots[-1, 0] for each in (rest, motion)])
    assert errors(composed(slip, ends[0]), ends[1])[0] <= 1e-4


def test_the_rest_of_a_cycle_is_proved_and_planned_again_with_the_part_held(cell):
    planner, scene = cell.planner, cell.scene
    motion, _ = check_cycle(cell, cell.cycle())
    whole, lifted = motion.trajectory, motion.times[4] + 0.01
    tool = poses_of(cell.model, task.TOOL, whole.at(np.mean(motion.times[4:6]))[0])[0]
    part = composed(tool, task.inverted(task.grasps()[motion.choices[0]]))
    for is_attached in (False, True):
        if is_attached:
            scene.attach("part", HAND, whole.at(motion.times[3])[0][0], FINGERS)
        assert planner.is_clear(whole, between=(motion.times[3], np.inf))
        scene.add_sphere("ball", composed(part, shift(0.0, 0.0, -0.045))[4:], 0.003)
        assert planner.is_clear(whole, between=(lifted, np.inf)) is False
        for time in (motion.times[3], lifted):
            rest = planner.resume(motion, time)
            check_motion(planner, rest, whole.at(time)[0][0], at_rest=False)
            assert rest.choices == motion.choices and planner.is_clear(rest.trajectory)
            placed = poses_of(cell.model, task.TOOL, rest.trajectory.at(rest.times[7])[0])[0]
            assert errors(placed, composed(task.PLACE, task.grasps()[motion.choices[0]]))[0] <= 2e-4
        scene.remove("ball")

    # Once the part has been put down, the scene says where it is.
    retreat = motion.times[8], np.inf
    scene.detach("part", whole.at(motion.times[7])[0][0])
    assert planner.is_clear(whole, between=retreat)
    scene.move("part", poses_of(cell.model, HAND, whole.at(whole.duration - 0.4)[0])[0])
    assert planner.is_clear(whole, between=retreat) is False


def test_each_world_has_its_own_part(cell):
    moved = composed(shift(0.02, 0.03, 0.0), MIDDLE)
    cell.scene.move("part", [MIDDLE, moved])
    cell.part = moved
    with cell.scene.frozen(world=1):
        motion = cell.planner.through(HOME, cell.cycle())
        assert cell.planner.is_clear(motion.trajectory)
    touches, placed = judge().touches(motion, moved)
    assert not touches and errors(placed, task.PLACE)[0] <= 2e-4


def test_a_configuration_cannot_move_the_fingers(cell):
    with pytest.raises(mw.InvalidArgument, match=f"segment 1 .*{FINGER}"):
        cell.planner.through(HOME, [mw.Wait(0.1), mw.ToJoints(HOME * (np.arange(9) < 7))])
