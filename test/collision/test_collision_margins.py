"""A pair keeps its own margin in every query, and no other pair is affected."""

import pickle

import numpy as np
import pytest
from collision_samples import BALL_AND_POST as BALL

import mink_warp_ros as mw


@pytest.fixture
def scene():
    """The ball touches a wall at x = 0.5 and at x = -0.5."""
    scene = mw.CollisionScene(BALL, margin=0.02)
    scene.add_box("right", (0.65, 0, 0), (0.1, 2, 1))
    scene.add_box("left", (-0.65, 0, 0), (0.1, 2, 1))
    return scene


def pressed(scene, targets):
    """Where the constrained solver stops on the way to each target, a world for each."""
    configuration = mw.Configuration(BALL, np.zeros((len(targets), 2)), len(targets), "cpu")
    task = mw.PostureTask(BALL, cost=1.0)
    task.set_target(np.array(targets, float))
    solver = mw.make_solver(configuration, "constrained", limits=[scene.limit()])
    solver.solve_and_integrate([task], 0.01, iterations=60)
    return configuration.q.numpy()


@pytest.mark.parametrize("margin", [0.002, 0.15])
def test_the_solver_stops_at_each_pairs_margin(scene, margin):
    scene.set_margin("right", "ball", margin)
    scene.set_margin("ball", "post", margin)
    targets = [(1, 0), (-1, 0), (0, 1)]
    expected = [(0.5 - margin, 0), (-0.48, 0), (0, 0.9 - margin)]
    np.testing.assert_allclose(pressed(scene, targets), expected, atol=1e-4)
    scene.set_margin("ball", "right", None)
    np.testing.assert_allclose(pressed(scene, targets)[0], (0.48, 0), atol=1e-4)


def test_margins_may_differ_between_worlds(scene):
    scene.set_margin("ball", "right", 0.005)
    scene.set_margin("ball", "right", 0.1, world=1)
    scene.set_margin("ball", "right", None, world=[2])
    expected = np.array([0.005, 0.1, 0.02, 0.005, 0.005])
    np.testing.assert_allclose(pressed(scene, [(1, 0)] * 5)[:, 0], 0.5 - expected, atol=1e-4)
    assert [scene.margin_of("right", "ball", world) for world in range(5)] == expected.tolist()
    assert scene.least_margin == 0.005
    with scene.frozen(world=1):
        assert scene.clearance([0.45, 0], stretched=True) == pytest.approx(0.01, abs=1e-5)


def test_a_held_part_has_margins_of_its_own(scene):
    scene.add_sphere("part", (0.1, 0, 0), 0.05)
    scene.set_margin("part", "right", 0.003)
    scene.attach("part", "ball", [0, 0])
    np.testing.assert_allclose(pressed(scene, [(1, 0), (-1, 0)])[:, 0], (0.397, -0.48), atol=1e-4)


def test_stretched_distances_are_shares_of_each_pairs_margin(scene):
    rng = np.random.default_rng(0)
    centres, margins = rng.uniform(-0.4, 0.4, (30, 2)), rng.choice([0.002, 0.02, 0.2], 30)
    for name in ("left", "right"):
        scene.remove(name)
    scene.allow("ball", "post")
    for i, (centre, margin) in enumerate(zip(centres, margins)):
        scene.add_sphere(str(i), (*centre, 0), 0.01)
        scene.set_margin("ball", str(i), margin)
    q = rng.uniform(-0.7, 0.7, (300, 2))
    distances = np.linalg.norm(q[:, None] - centres, axis=2) - 0.06
    stretched = distances * 0.02 / margins
    np.testing.assert_allclose(scene.clearance(q), distances.min(axis=1), atol=1e-5)
    np.testing.assert_allclose(scene.clearance(q, stretched=True), stretched.min(1), atol=1e-4)
    names = [scene.nearest(row, stretched=True)[2] for row in q[:30]]
    assert names == [str(i) for i in stretched[:30].argmin(axis=1)]

    def ask(kinematics):
        at = scene.at(kinematics)
        return at.shares_of_margins()[0], at.is_free(1.0) + 0.0

    configuration = mw.Configuration(BALL, q, len(q), "cpu")
    share, free = (x.numpy() for x in configuration.evaluate("margins", [(), ()], ask))
    np.testing.assert_allclose(share, (distances / margins).min(axis=1).clip(0, 1), atol=1e-3)
    assert (free == (distances >= margins).all(axis=1)).all() and 0 < free.sum() < len(q)


def test_a_sweep_ends_at_half_of_each_pairs_margin(scene):
    scene.set_margin("ball", "right", 0.002)
    scene.set_margin("ball", "left", 0.1)
    starts = np.array([0.3989, 0.3991, -0.349, -0.351])
    configuration = mw.Configuration(BALL, np.column_stack([starts, 0 * starts]), 4, "cpu")

    def ask(kinematics):
        step = [0.1 * kinematics.q[0] / abs(kinematics.q[0]), 0.0]
        return (scene.at(kinematics).free_fraction(step),)

    assert (configuration.evaluate("legs", [()], ask)[0].numpy() == 1).tolist() == [1, 0, 1, 0]


def test_a_margin_lasts_until_its_obstacle_is_removed(scene):
    scene.set_margin("ball", "right", 0.1)
    scene.allow("ball", "right")
    assert scene.is_free([0.55, 0])
    scene.forbid("ball", "right")
    scene.add_box("right", (0.65, 0, 0), (0.1, 2, 1))
    assert pickle.loads(pickle.dumps(scene)).margin_of("ball", "right") == 0.1
    scene.remove("right")
    scene.add_box("right", (0.65, 0, 0), (0.1, 2, 1))
    assert scene.margin_of("ball", "right") == 0.02


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("ball", "rihgt", 0.01), "no obstacle or link 'rihgt'"),
        (("ball", "ball", 0.01), "two different names"),
        (("post", "world", 0.01), "not checked against each other"),
        (("world", "right", 0.01), "'world' has no collision shape.*has one: '?post'?$"),
        (("ball", "right", 0.01, -1), "a world must be"),
        *((("ball", "right", x), "margin") for x in (0, -1, 20, np.nan, True, "wide", [0.1, 0.2])),
    ],
)
def test_a_margin_that_cannot_be_kept_is_refused(scene, arguments, cause):
    with pytest.raises(mw.InvalidArgument, match=cause):
        scene.set_margin(*arguments)
    assert scene.least_margin == scene.margin_of("ball", "right") == 0.02


def test_a_step_that_starts_too_near_one_part_of_a_mesh_keeps_clear_of_another(scene):
    """The ball can never leave the floor, 3 mm below it. A thin wall is in its way."""
    floor = [(x, y, -0.053) for x in (-1, 1) for y in (-1, 1)]
    wall = [(0.19, y, z) for y in (-1, 1) for z in (-0.05, 0.05)]
    scene.add_mesh("cell", (0, 0, 0), (floor + wall, [(0, 1, 2), (1, 2, 3), (4, 5, 6), (5, 6, 7)]))
    configuration = mw.Configuration(BALL, [[0.0, 0.0]], 1, "cpu")
    task = mw.PostureTask(BALL, cost=1.0)
    task.set_target([0.3, 0.0])
    solver = mw.make_solver(configuration, "constrained", limits=[scene.limit()])
    reached = []
    for _ in range(30):
        solver.solve_and_integrate([task], 0.01, iterations=1)
        reached.append(configuration.q.numpy()[0, 0])
    assert max(reached) < 0.13 + 1e-5 and reached[-1] == pytest.approx(0.12, abs=1e-3)
