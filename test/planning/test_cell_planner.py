"""`CellPlanner`: several arms on one clock. Coal judges the distances, and MuJoCo the poses."""

import functools

import numpy as np
import pytest

import mink_warp_ros as mw
from evaluation.oracles.arms import Arm, least_distance
from evaluation.oracles.judge import frame_pose
from evaluation.oracles.planning import limit_shares
from evaluation.rigs.cell_rig import round_a_point
from evaluation.trials.bin_to_shelf import composed

ARM = mw.load_model()
MIDDLE, TURN = np.array([0, 0.1, 0, -2.0, 0, 2.1, 0.785]), np.eye(7)[0]
LEFT, RIGHT = MIDDLE + 1.3 * TURN, MIDDLE - 1.3 * TURN
BASES = dict(zip("ab", round_a_point(2, 0.45)))
KEPT = 0.015  # of the margin of 0.02 m


@functools.cache
def shared_planner():
    return mw.MotionPlanner(ARM, "tool", collisions=mw.CollisionScene(ARM, margin=0.02), timeout=60)


@pytest.fixture
def planner():
    yield (planner := shared_planner())
    for name in planner.collisions.obstacles:
        planner.collisions.remove(name)


def least(result, arms):
    times = np.arange(0.0, result.duration + 0.01, 0.01)
    return least_distance(arms, zip(*(each.at(times)[0] for each in result.trajectories.values())))


def judged(bases=BASES):
    return [Arm(ARM, base) for base in bases.values()]


def test_arms_that_cross_move_at_once_within_their_limits(planner):
    result = mw.CellPlanner(planner, BASES).to_joints(
        {"a": LEFT, "b": RIGHT}, {"a": RIGHT, "b": LEFT}
    )
    assert result.success and least(result, judged()) > KEPT
    assert np.allclose([*result.ends.values()], [RIGHT, LEFT], atol=1e-5)
    assert result.duration < 0.9 * 2 * planner.to_joints(LEFT, RIGHT).trajectory.duration
    limits = planner.max_velocity, planner.max_acceleration, planner.max_jerk
    for trajectory in result.trajectories.values():
        assert trajectory.times[0] == 0 and trajectory.duration == pytest.approx(result.duration)
        assert limit_shares(trajectory, limits).max() <= 1.0


def test_arms_change_places_and_an_arm_with_no_goal_stays(planner):
    cell, start, end = mw.CellPlanner(planner, BASES), MIDDLE + 0.45 * TURN, MIDDLE - 0.45 * TURN
    starts = dict.fromkeys("ab", start)
    result = cell.to_joints(starts, dict.fromkeys("ab", end))
    assert result.success and least(result, judged()) > KEPT
    result = cell.to_joints(starts, {"a": end})
    assert not result.success and result.failures == {"a": "'b' is in the way"}
    assert np.array_equal([*result.ends.values()], [start, start])


def test_random_poses_of_four_arms_are_reached_in_the_cells_world(planner):
    bases, rng = dict(zip("abcd", round_a_point(4, 0.6))), np.random.default_rng(0)
    planner.collisions.add_box("post", (0.0, 0.0, 0.15), (0.03, 0.03, 0.15))
    cell, q, reached = mw.CellPlanner(planner, bases), dict.fromkeys(bases, LEFT), 0
    arms = judged(bases)
    for _ in range(6):
        goals = {k: MIDDLE + rng.uniform(-1, 1, 7) * [1.2, 0.3, 0.3, 0.3, 1, 0.4, 1] for k in q}
        poses = {k: composed(bases[k], frame_pose(ARM, "tool", x)) for k, x in goals.items()}
        result = cell.to_pose(q, poses)
        assert least(result, arms) > KEPT
        q = result.ends
        for name in q.keys() - result.failures.keys():
            tool = composed(bases[name], frame_pose(ARM, "tool", q[name]))
            assert np.linalg.norm(tool[4:] - poses[name][4:]) < 2e-4
            reached += 1
    assert reached >= 16
    on_the_post = cell.to_pose(q, {"c": (0, 1, 0, 0, 0.0, 0.0, 0.25)})
    assert "'post'" in on_the_post.failures["c"]


def test_a_part_is_handed_over_in_one_place(planner):
    scene, cell, q = planner.collisions, mw.CellPlanner(planner, BASES), {"a": LEFT, "b": LEFT}
    first = composed(BASES["a"], frame_pose(ARM, "tool", LEFT))
    scene.add_box("part", composed(first, np.array([1, 0, 0, 0, 0, 0, 0.1])), (0.03, 0.03, 0.09))
    cell.attach("part", "a", "tool", q)
    half = np.sqrt(0.5)
    facing = {"a": (half, 0, half, 0, -0.1, 0, 0.6), "b": (0, half, 0, -half, 0.1, 0, 0.6)}
    arms = judged()
    arms[0].hold("link7", (0, 0, 0.207), (0.03, 0.03, 0.09))
    result = cell.to_pose(q, facing)
    assert result.success and least(result, arms) > 0.005
    cell.attach("part", "b", "tool", q := result.ends)
    assert np.allclose(cell.pose_of("part", q, "b")[4:], (0, 0, 0.6), atol=1e-3)
    assert cell.to_joints(q, {"b": LEFT}).failures == {"b": "'a' holds 'part' too"}
    cell.detach("part", "a", q)
    away = cell.to_joints(q, {"a": RIGHT, "b": LEFT})
    assert away.success, away.message
    cell.detach("part", "b", q := away.ends)
    last = composed(BASES["b"], frame_pose(ARM, "tool", LEFT))
    centre = composed(last, np.array([1, 0, 0, 0, 0, 0, 0.1]))[4:]
    assert np.allclose([cell.pose_of("part", q, name)[4:] for name in "ab"], centre, atol=1e-3)


@pytest.mark.parametrize(
    ("starts", "goals", "words"),
    [
        ({"a": LEFT}, {}, "lacks"),
        ({"a": LEFT, "b": LEFT[:3]}, {}, "7 finite numbers"),
        ({"a": LEFT, "b": LEFT}, {"c": []}, "no arm 'c'"),
        ({"a": LEFT, "b": LEFT}, {"a": [mw.Detach("part")]}, "between two calls"),
    ],
)
def test_bad_arguments_are_refused(planner, starts, goals, words):
    with pytest.raises(mw.InvalidArgument, match=words):
        mw.CellPlanner(planner, BASES).through(starts, goals)
