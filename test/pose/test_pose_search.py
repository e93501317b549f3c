"""What a search promises on an arm: rates, honest flags, nearness, repeatability."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from pose_support import check, errors, reachable, same, solver_for
from scipy.optimize import minimize

import mink_warp_ros as mw
from evaluation.oracles.poses import poses, solves
from glass_kernels import jit


@pytest.fixture
def threads():
    before = mw.get_num_threads()
    yield mw.set_num_threads
    mw.set_num_threads(before)


@pytest.mark.parametrize("name", ["arm", "ur5"])
def test_reachable_poses_are_solved_and_errors_are_true(name, device):
    local = solver_for(name)
    solver = mw.PoseSolver(local.model, local.frames, device=device)
    _, targets = reachable(solver, 10_000)
    result = solver.solve(targets[:, 0])
    check(solver, targets, result, least=0.9995)
    distance, angle = errors(solver, result.q, targets)
    np.testing.assert_allclose(result.position_error, distance, atol=1e-6)
    np.testing.assert_allclose(result.orientation_error, angle, atol=2e-6)


def test_solutions_at_the_limits_are_exactly_inside_them():
    solver, rng = solver_for("arm"), np.random.default_rng(0)
    q, _ = reachable(solver, 1000)
    lower, upper = solver.model.jnt_range.T
    q = np.where(rng.random(q.shape) < 0.3, np.where(rng.random(q.shape) < 0.5, lower, upper), q)
    targets = poses(solver.model, solver.frames, q)
    result = solver.solve(targets, q)
    check(solver, targets, result)
    np.testing.assert_allclose(result.q, q, atol=3e-7)


def test_a_start_on_the_edge_of_the_tolerance_is_not_called_a_solution_wrongly():
    solver, rng = solver_for("arm"), np.random.default_rng(0)
    q, targets = reachable(solver, 4000)
    targets[:, 0, 4] += 1e-4 + rng.uniform(-3e-7, 3e-7, len(q))
    check(solver, targets, solver.solve(targets, q), least=0.99)


@pytest.mark.parametrize(("tolerance", "least"), [(2e-5, 0.999), (1e-9, 0.995), (1e-16, 0.0)])
def test_tight_tolerances_are_met_or_reported_missed(tolerance, least):
    solver = solver_for("arm", position_tolerance=tolerance, orientation_tolerance=tolerance)
    _, targets = reachable(solver, 1000 if least else 50)
    check(solver, targets, solver.solve(targets), least)


def test_a_target_half_a_turn_from_the_start_is_not_mistaken_for_reached():
    solver = solver_for("ur5")
    q, _ = reachable(solver, 200)
    targets = poses(solver.model, solver.frames, q + [0, 0, 0, 0, 0, math.pi])
    check(solver, targets, solver.solve(targets, q))


@pytest.mark.parametrize("distance", [1.4, 5.0, 100.0])
def test_an_unreachable_row_fails_alone_with_the_closest_pose(distance):
    solver = solver_for("ur5")
    _, targets = reachable(solver, 40)
    clean, far = solver.solve(targets), np.arange(40) % 10 == 3
    targets[far, 0, 4:] *= distance / np.linalg.norm(targets[far, 0, 4:], axis=1, keepdims=True)
    result = solver.solve(targets)
    np.testing.assert_array_equal(result.success, ~far)
    np.testing.assert_array_equal(result.q[~far], clean.q[~far])
    gap, angle = errors(solver, result.q, targets)
    np.testing.assert_allclose(result.position_error[far], gap[far], rtol=1e-5)
    np.testing.assert_allclose(result.orientation_error[far], angle[far], atol=1e-3)

    def miss(q, target):  # in metres; the UR5's links add up to 1.24 m
        gap, angle = errors(solver, q[None], target)
        return math.hypot(gap[0], 0.3 * 1.24 * 2 * math.sin(angle[0] / 2))

    for q, target in zip(result.q[far], targets[far]):
        assert miss(q, target) - minimize(miss, q, args=(target,)).fun < 0.005


def test_bad_rows_fail_alone_and_keep_q0():
    solver = solver_for("arm")
    q0, targets = reachable(solver, 50)
    q0 = q0[::-1].copy()
    clean = solver.solve(targets, q0)
    targets[0, 0, 1], targets[7, 0, 5], targets[16, 0, 6] = np.nan, np.nan, np.inf
    targets[17, 0, :4], targets[30, 0, 4], q0[49, 2] = 0.0, 1e300, np.nan
    bad = np.isin(np.arange(50), [0, 7, 16, 17, 30, 49])
    result = solver.solve(targets, q0)
    np.testing.assert_array_equal(result.success, ~bad)
    assert same([a[~bad] for a in result], [a[~bad] for a in clean])
    np.testing.assert_array_equal(result.q[bad], q0[bad])
    assert np.isnan(result.position_error[bad]).all()
    for row in np.flatnonzero(bad):
        assert same(solver.solve(targets[row], q0[row]), [a[row : row + 1] for a in result])


def test_a_solution_close_to_q0_is_the_one_returned_turns_included():
    solver, rng = solver_for("ur5"), np.random.default_rng(0)
    q, targets = reachable(solver, 2000)
    q0 = q + rng.normal(0, 0.03, q.shape)
    result = solver.solve(targets, q0)
    check(solver, targets, result)
    ours, known = (np.linalg.norm(each - q0, axis=1) for each in (result.q, q))
    assert np.mean(ours < known + 0.02) > 0.99


def test_full_turn_joints_take_the_equivalent_nearest_q0():
    solver = solver_for("ur5")
    (_, targets), (q0, _) = reachable(solver, 2000), reachable(solver, 2000, seed=1)
    result = solver.solve(targets, q0)
    check(solver, targets, result, least=0.999)
    lower, upper = solver.model.jnt_range.T
    for turn in (-2 * math.pi, 2 * math.pi):
        other = result.q + turn
        nearer = (abs(other - q0) < abs(result.q - q0) - 1e-9) & (lower <= other) & (other <= upper)
        assert not nearer.any()


def test_more_candidates_find_the_nearest_solution_more_often():
    solver = solver_for("ur5")
    (_, targets), (q0, _) = reachable(solver, 500), reachable(solver, 500, seed=1)
    least = np.linalg.norm(solver.solve_distinct(targets, 8, q0).q[:, 0] - q0, axis=1)
    shares = []
    for solver.candidates in (1, 8, 128, solver_for("ur5").candidates):
        distance = np.linalg.norm(solver.solve(targets, q0).q - q0, axis=1)
        shares.append(np.mean(distance < least + 0.02))
    assert shares[0] + 0.2 < shares[1] and shares[2] > 0.99 and shares[3] > 0.96


def test_results_depend_on_the_seed_but_not_on_threads_or_slices(threads):
    solver = solver_for("arm", seed=7)
    _, targets = reachable(solver, 5000)
    threads(1)
    alone = solver.solve(targets)
    threads(3)
    assert same(solver.solve(targets), alone)
    assert same(solver.solve(targets[1001:1500], first_row=1001), [a[1001:1500] for a in alone])
    assert not same(solver_for("arm", seed=8).solve(targets), alone)


@pytest.mark.parametrize("with_q0", [False, True])
def test_a_single_query_gives_what_its_row_of_a_batch_does(with_q0):
    solver = solver_for("arm", attempts=21)
    (_, targets), (q0, _) = reachable(solver, 400), reachable(solver, 400, seed=1)
    targets[:20, 0, 6] += 2.0
    batch = solver.solve(targets, q0 if with_q0 else None)
    singles = [
        solver.solve(targets[i], q0[i] if with_q0 else None, first_row=i) for i in range(400)
    ]
    single = mw.PoseResult(*map(np.concatenate, zip(*singles)))
    check(solver, targets, single, least=0.9)
    assert np.mean(abs(single.q - batch.q)[20:].max(axis=1) < 1e-3) > 0.99
    np.testing.assert_allclose(single.position_error[:20], batch.position_error[:20], atol=0.01)


def test_narrower_lanes_give_the_same_results(monkeypatch):
    wide = solver_for("ur5")
    _, targets = reachable(wide, 1000)
    expected = wide.solve(targets)
    monkeypatch.setenv("GLASS_LANES", "8" if jit.default_lanes() == 4 else "4")
    narrow = mw.PoseSolver(wide.model, wide.frames)
    singles = np.concatenate([narrow.solve(t, first_row=i).q for i, t in enumerate(targets)])
    for q in (narrow.solve(targets).q, singles):
        assert np.mean(abs(q - expected.q).max(axis=1) < 1e-3) > 0.99


def test_calls_from_several_threads_do_not_mix():
    solver = solver_for("arm")
    batches = [reachable(solver, size, seed)[1] for seed, size in enumerate([1, 300, 1, 40] * 3)]
    expected = [solver.solve(targets) for targets in batches]
    with ThreadPoolExecutor(4) as pool:
        assert all(map(same, pool.map(solver.solve, batches * 30), expected * 30))


def test_settings_and_batch_size_never_recompile(monkeypatch):
    solver = solver_for("arm")
    solver.compile()
    monkeypatch.delattr(jit, "Kernel")
    solver.position_tolerance, solver.orientation_tolerance = 3e-5, 4.0
    solver.seed, solver.attempts, solver.candidates = 5, 100, 3
    for size in (1, 2, 17, 1000):
        q, targets = reachable(solver, size)
        check(solver, targets, solver.solve(targets.astype(np.float32), q[0]))


def test_distinct_solutions_of_a_six_joint_arm_include_the_one_that_made_the_target():
    solver = solver_for("ur5")
    q, targets = reachable(solver, 600)  # more than one launch
    targets[0, 0, 4] = 5.0
    result = solver.solve_distinct(targets, 10)
    assert result.q.shape == (600, 10, 6)
    assert solves(solver, result.q[result.success], targets.repeat(result.success.sum(1), 0)).all()
    assert np.mean(result.success.sum(axis=1) == 8) > 0.7

    def apart(a, b):
        return abs((a - b + math.pi) % (2 * math.pi) - math.pi).max(axis=-1)

    assert np.mean(np.nanmin(apart(result.q, q[:, None]), axis=1) < 0.11) > 0.99
    pairs = apart(result.q[:, :, None], result.q[:, None]) + np.eye(10)
    assert np.nanmin(pairs) > 0.1
    assert not np.any(np.diff(np.linalg.norm(result.q, axis=2), axis=1) < 0)
    assert not result.success[0].any() and 3.5 < result.position_error[0, 0] < 4.5
    assert np.isnan(result.q[0, 1:]).all()


def test_distinct_solutions_of_a_redundant_arm_keep_the_separation():
    solver = solver_for("arm")
    q, targets = reachable(solver, 50)
    result = solver.solve_distinct(targets, 3, q, separation=0.5)
    np.testing.assert_allclose(result.q[:, 0], q, atol=1e-6)
    assert result.success.mean() > 0.9
    pairs = abs(result.q[:, :, None] - result.q[:, None]).max(axis=-1) + np.eye(3)
    assert np.nanmin(pairs) > 0.5
