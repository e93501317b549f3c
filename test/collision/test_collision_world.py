"""Every launch sees one whole world, however it is edited meanwhile."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from collision_samples import BALL

import mink_warp_ros as mw


@pytest.fixture
def scene():
    return mw.CollisionScene(BALL, max_obstacles=256)


def elsewhere(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def test_names_and_rows_stay_together_through_random_edits(scene):
    rng, centres = np.random.default_rng(0), {}
    for name in [*map(str, range(256)), *map(str, rng.integers(0, 256, 400))]:
        if name in centres and rng.random() < 0.5:
            scene.remove(name)
            del centres[name]
        else:
            centres[name] = rng.uniform(-1, 1, 3)
            scene.add_sphere(name, centres[name], 0.01)
        q = rng.uniform(-1, 1, 2)
        distance, nearest = min((np.linalg.norm(x - (*q, 0)), n) for n, x in centres.items())
        assert scene.nearest(q) == (pytest.approx(distance - 0.06, abs=1e-5), "ball", nearest)
    assert list(scene.obstacles) == list(centres)


def test_the_edits_of_a_block_appear_together(scene):
    scene.add_sphere("old", (1, 0, 0), 0.05)
    with scene.edit():
        scene.remove("old")
        scene.add_sphere("new", (0.5, 0, 0), 0.05)
        scene.margin = 0.02
        assert (list(scene.obstacles), scene.margin) == (["new"], 0.02)
        assert elsewhere(lambda: (list(scene.obstacles), scene.margin)) == (["old"], 0.01)
        assert elsewhere(lambda: scene.nearest([0, 0]))[2] == "old"
    assert elsewhere(lambda: scene.nearest([0, 0])) == (pytest.approx(0.4), "ball", "new")


def test_a_block_that_raises_changes_nothing_and_a_caught_refusal_loses_only_itself():
    scene = mw.CollisionScene(BALL, max_obstacles=2)
    with scene.edit():
        scene.add_plane("a", (0, 0, -1))
        with pytest.raises(mw.InvalidArgument, match="no room"), scene.edit():
            scene.add_plane("b", (0, 0, -1))
            scene.add_plane("c", (0, 0, -1))
    assert list(scene.obstacles) == ["a"]
    with pytest.raises(mw.InvalidArgument), scene.edit():
        scene.remove("a")
        scene.remove("a")
    assert scene.clearance([0, 0]) == pytest.approx(0.95)


def test_edits_from_several_threads_are_all_kept(scene):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda i: scene.add_sphere(str(i), (i, 0, 0), 0.1), range(256)))
    assert sorted(map(int, scene.obstacles)) == list(range(256))


def test_a_frozen_scene_misses_later_edits(scene):
    with scene.frozen():
        elsewhere(lambda: scene.add_sphere("late", (0, 0, 0), 0.1))
        assert scene.clearance([0, 0]) == np.inf and not scene.obstacles
    assert scene.clearance([0, 0]) < 0


def test_a_users_trace_reads_the_margin_at_each_launch(scene):
    configuration = mw.Configuration(BALL, device="cpu")
    for scene.margin in (0.25, 0.5):
        [seen] = configuration.evaluate("margin", [()], lambda _: scene.margin)
        assert seen.numpy()[0] == scene.margin


def test_a_pose_solver_call_sees_one_world_while_another_thread_edits(scene):
    solver = mw.PoseSolver(BALL, "ball", orientation_axes="", collisions=scene, attempts=4)
    targets, stop = np.tile([(1.0, 0, 0), (-1.0, 0, 0)], (1000, 1)), threading.Event()

    def move():
        x = 1
        while not stop.wait(1e-4):
            x = -x
            scene.add_sphere("it", (x, 0, 0), 0.1)

    scene.add_sphere("it", (1, 0, 0), 0.1)
    mover = threading.Thread(target=move)
    mover.start()
    try:
        results = [solver.solve(targets).success for _ in range(30)]
        results += [solver.solve_distinct(targets[:200], 1).success[:, 0] for _ in range(30)]
    finally:
        stop.set()
        mover.join()
    for success in results:  # Exactly one of the two places is free, for the whole call.
        assert (success.reshape(-1, 2) == (success[0], not success[0])).all()


def test_a_replayed_graph_sees_a_world_that_has_grown(scene, device):
    configuration = mw.Configuration(BALL, nworld=2, device=device)
    solver, task = mw.ConstrainedSolver(configuration, [scene.limit()]), mw.PostureTask(BALL, 1.0)
    task.set_target([1.0, 0.0])
    for i, wall in enumerate([0.8, 0.6, 0.4]):
        scene.add_box(str(i), (wall, 0, 0), (0.1, 1, 1))
        scene.margin = 0.01 * (i + 1)
        configuration.update([0.0, 0.0])
        solver.solve_and_integrate([task], 0.01, iterations=40, use_graph=True)
        np.testing.assert_allclose(configuration.q.numpy()[:, 0], wall - 0.15 - scene.margin, 1e-3)


def test_being_deep_in_one_obstacle_does_not_allow_approaching_another():
    scene = mw.CollisionScene(BALL)
    scene.add_plane("floor", (0, 0, -0.03))
    scene.add_box("wall", (0.2, 0, 0), (0.1, 1, 1))
    configuration = mw.Configuration(BALL, [[0.0, 0.0], [0.048, 0.0]], 2, "cpu")

    def ask(kinematics):
        at = scene.at(kinematics)
        return at.free_fraction([0.06, 0.0]), at.free_fraction([-0.06, 0.0])

    towards, away = (x.numpy() for x in configuration.evaluate("edges", [(), ()], ask))
    assert 0.04 < 0.06 * towards[0] <= 0.045 + 1e-5 and towards[1] == 0
    assert away.tolist() == [1, 1]


def test_pose_ik_follows_edits_on_each_device(scene, device):
    solver = mw.PoseSolver(
        BALL, "ball", orientation_axes="", collisions=scene, attempts=4, device=device
    )
    targets = [(1.0, 0, 0), (-1.0, 0, 0)]
    assert solver.solve(targets).success.tolist() == [True, True]
    scene.add_sphere("a", targets[0], 0.1)
    assert solver.solve(targets).success.tolist() == [False, True]
    scene.add_sphere("b", targets[1], 0.1)
    scene.remove("a")
    assert solver.solve(targets).success.tolist() == [True, False]
