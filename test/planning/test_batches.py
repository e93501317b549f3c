"""Batches of motions, and the planner's effort."""

import threading

import numpy as np
import pytest
from planning_support import (
    ARM,
    HOME,
    PATIENT,
    arm_planner,
    check_failure,
    check_motion,
    gaps,
    poses_of,
    turned,
)
from toy_robots import TWO_ARMS

import mink_warp_ros as mw
from evaluation.oracles.planning import length
from glass_kernels import jit
from mink_warp_ros.runtime.cancel import Stop

ROWS = 12
STARTS = np.array([turned(angle) for angle in np.linspace(-1.2, -0.8, ROWS)])
GOAL = turned(1.0)
WALLS = np.column_stack([np.linspace(0.36, 0.44, ROWS), np.zeros(ROWS), np.full(ROWS, 0.3)])


@pytest.fixture
def planner():
    """Each world has its wall in another place."""
    planner = arm_planner()
    planner.collisions.add_box("wall", WALLS[0], (0.15, 0.01, 0.3))
    planner.collisions.move("wall", WALLS)
    yield planner
    mw.set_num_threads()


def same(a, b):
    return a.success and b.success and np.array_equal(a.trajectory.knots, b.trajectory.knots)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("kind", ["joints", "pose"])
def test_each_row_equals_the_single_call_in_its_world(planner, kind, threads):
    mw.set_num_threads(threads)
    goal = GOAL if kind == "joints" else poses_of(ARM, "tool", [GOAL])[0]
    rates = np.outer(np.linspace(0, 0.2, ROWS), np.eye(7)[0])
    plan = getattr(planner, f"to_{kind}_batch")
    motions = plan(STARTS, np.tile(goal, (ROWS, 1)), velocity=rates, speed_scale=0.5)
    assert type(motions) is list and len(motions) == ROWS
    for world, motion in enumerate(motions):
        with planner.collisions.frozen(world):
            plan = getattr(planner, f"to_{kind}")
            assert same(motion, plan(STARTS[world], goal, velocity=rates[world], speed_scale=0.5))


def test_each_row_is_clear_of_its_own_wall(planner):
    scene, motions = planner.collisions, planner.to_joints_batch(STARTS[0], [GOAL] * ROWS)
    for motion, wall in zip(motions[::4], WALLS[::4]):
        scene.move("wall", wall)
        least = gaps(scene, check_motion(planner, motion, STARTS[0])).min()
        assert scene.margin - 1e-5 <= motion.clearance + 1e-3 and scene.margin - 1e-5 <= least
        assert gaps(scene, np.array([STARTS[0], GOAL])).min() < 0


def test_inside_a_frozen_world_all_rows_see_that_one(planner):
    with planner.collisions.frozen(7):
        motions = planner.to_joints_batch(STARTS[0], [GOAL] * 3)
        assert all(same(motion, planner.to_joints(STARTS[0], GOAL)) for motion in motions)


def test_a_bad_row_fails_alone(planner):
    starts, poses = STARTS[:5].copy(), poses_of(ARM, "tool", [GOAL] * 5)
    starts[0, 2], poses[1, :4], poses[2, 4], starts[3] = np.nan, 0.0, 9.0, HOME
    motions = planner.to_pose_batch(starts, poses)
    check_failure(motions[0], "BAD_ARGUMENT", "q0 must be finite")
    check_failure(motions[1], "BAD_ARGUMENT", "quaternion")
    check_failure(motions[2], "OUT_OF_REACH")
    check_failure(motions[3], "START_COLLIDES", "'wall'")
    check_motion(planner, motions[4], starts[4])


@pytest.mark.parametrize(
    ("arguments", "options", "words"),
    [
        ((STARTS, [GOAL] * 5), {}, "12 for q0, 5 for q1"),
        ((STARTS[:, :6], GOAL), {}, r"q0 must have shape \(n, 7\)"),
        ((STARTS, "home"), {}, "made of numbers"),
        ((STARTS, GOAL), {"speed_scale": 2.0}, "speed_scale"),
        ((STARTS, GOAL), {"velocity": np.zeros((3, 7))}, "3 for velocity"),
        ((STARTS, GOAL), {"velocity": [[0.0], [0.0, 1.0]]}, "made of numbers"),
    ],
)
def test_what_is_wrong_with_the_whole_batch_raises(planner, arguments, options, words):
    with pytest.raises(mw.InvalidArgument, match=words):
        planner.to_joints_batch(*arguments, **options)


def test_an_empty_batch_has_no_results(planner):
    assert planner.to_joints_batch(HOME, []) == planner.to_pose_batch(HOME, np.zeros((0, 7))) == []


def test_goals_may_name_joints_or_frames():
    model = mw.load_model(TWO_ARMS)
    planner = mw.MotionPlanner(model, ["left", "right"], collisions=False, timeout=PATIENT)
    q0, angles = model.qpos0, [0.2, 0.4, 0.6]
    singles = [planner.to_joints(q0, {"left_elbow": angle}) for angle in angles]
    for goals in {"left_elbow": angles}, [{"left_elbow": angle} for angle in angles]:
        motions = planner.to_joints_batch(q0, goals)
        assert len(motions) == 3 and all(map(same, motions, singles))
    ends = [motion.trajectory.knots[-1, 0] for motion in singles]
    left, right = (poses_of(model, frame, ends) for frame in ("left", "right"))
    for goals, last in ({"left": left}, {"left": left[2]}), (np.stack([left, right], 1), None):
        motions = planner.to_pose_batch(q0, goals)
        assert len(motions) == 3 and same(motions[2], planner.to_pose(q0, last or goals[2]))


def test_memory_follows_the_threads_and_not_the_rows(planner, monkeypatch):
    mw.set_num_threads(2)
    users, allocate = set(), jit.Array.allocate
    monkeypatch.setattr(
        jit.Array, "allocate", lambda array: users.add(threading.get_ident()) or allocate(array)
    )
    assert all(motion.success for motion in planner.to_joints_batch(STARTS[0], [GOAL] * 200))
    assert len(users) <= 2


def test_a_stop_ends_a_batch_with_a_failure_for_each_row(planner):
    with Stop() as stop:
        stop.set()
        motions = planner.to_joints_batch(STARTS, GOAL)
    assert len(motions) == ROWS and not any(motion.success for motion in motions)


def test_more_effort_gives_shorter_paths_and_none_gives_a_clear_one(planner):
    planner.collisions.move("wall", WALLS[0])
    lengths = []
    for planner.effort in (0.0, 1.0, 5.0):
        paths = [planner.find_path(start, GOAL).q for start in STARTS]
        assert min(gaps(planner.collisions, q).min() for q in paths[::6]) >= 2e-3 - 1e-5
        lengths.append(sum(map(length, paths)))
    assert lengths == sorted(set(lengths), reverse=True)


def test_a_call_that_must_hurry_has_no_effort(planner):
    slow = [2.0] + [0.2] * 6  # Otherwise the base's turn takes longest, and every way is as quick.
    planner = mw.MotionPlanner(
        ARM, "tool", collisions=planner.collisions, max_velocity=slow, timeout=PATIENT
    )

    def plan(**options):
        return planner.to_joints_batch(STARTS, GOAL, **options)

    hurried, usual = plan(hurry_after=0.0), plan(hurry_after=PATIENT)
    assert all(map(same, usual, plan())) and not all(map(same, usual, hurried))
    planner.effort = 0
    assert all(map(same, hurried, plan()))


@pytest.mark.parametrize("effort", [-1, 101, np.nan, True, "high"])
def test_a_bad_effort_is_refused(planner, effort):
    with pytest.raises(mw.InvalidArgument, match="effort"):
        planner.effort = effort
    assert planner.effort == 1.0
