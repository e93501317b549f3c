"""Solutions among obstacles, judged by MuJoCo on the original meshes."""

import copy

import numpy as np
import pytest
from pose_support import check

import mink_warp_ros as mw
from benchmarks.collision_safety import Judge, load
from benchmarks.pose_rates import clutter, poses, uniform_q


@pytest.fixture(scope="module", params=[("Panda", "panda_hand"), ("UR5", "tool0")], ids=min)
def arm(request):
    name, frame = request.param
    model = load(name)
    scene = mw.CollisionScene(model)
    clutter(scene, np.random.default_rng(0))
    q = uniform_q(model, np.random.default_rng(1), 1500)
    q[:, 7:] = 0.0  # the Panda's fingers, as they are without q0
    return mw.PoseSolver(model, frame, collisions=scene), scene, q, poses(model, [frame], q)


def is_free(scene, rows):
    judge = Judge(scene.model, scene.obstacles)
    return np.array([judge.least([q]) > 0 for q in rows])


def test_feasible_targets_are_solved_and_no_success_collides(arm):
    solver, scene, q, targets = arm
    feasible = is_free(scene, q)
    assert 0.2 < feasible.mean() < 0.9
    for q0 in (None, q):  # which may itself collide
        result = solver.solve(targets, q0)
        check(solver, targets, result, least=0.0)
        assert result.success[feasible].mean() >= 0.995
        assert is_free(scene, result.q[result.success]).all()


def test_solutions_that_keep_the_margin_are_preferred(arm):
    solver, scene, q, targets = arm
    roomy = scene.clearance(q, stretched=True) > scene.margin
    thorough = copy.copy(solver)
    thorough.candidates = 32
    for result, least in (
        (solver.solve(targets[roomy]), 0.95),
        (thorough.solve(targets[roomy], np.zeros(q.shape[1])), 0.99),
    ):
        assert np.mean(scene.clearance(result.q, stretched=True) >= scene.margin) > least


def test_a_single_query_follows_the_scene_as_it_changes(arm):
    solver, scene, _, targets = arm
    batch = solver.solve(targets[:60])
    singles = [solver.solve(target, first_row=i) for i, target in enumerate(targets[:60])]
    assert [single.success[0] for single in singles] == batch.success.tolist()
    q = np.concatenate([single.q for single in singles])
    assert np.mean(abs(q - batch.q)[batch.success].max(axis=1) < 1e-3) > 0.95

    target = targets[np.argmax(batch.success)]
    scene.add_sphere("in the way", target[0, 4:], 0.05)
    blocked = solver.solve(target)
    scene.remove("in the way")
    assert not blocked.success[0] and blocked.position_error[0] < 1e-4
    assert solver.solve(target).success[0]


def test_a_scene_of_another_model_is_refused(arm):
    with pytest.raises(mw.InvalidArgument, match="same model"):
        mw.PoseSolver(mw.load_model(), "tool", collisions=arm[1])
