"""The GPU's schedule: threads that claim rows, in launches of a bounded number of attempts.

Without a GPU, the CPU's lanes stand in for the threads.
"""

import copy
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest
import warp as wp
from pose_support import check, reachable, same, solver_for

import mink_warp_ros as mw
from evaluation.oracles.poses import clutter
from glass_kernels import jit
from mink_warp_ros.pose import launcher, on_gpu
from mink_warp_ros.runtime.inputs import to_numpy

FAR = np.array([1.0, 0, 0, 0, 5, 0, 0])
THREADS, POLISHES = 16, 6


@cache
def among_obstacles():
    model = mw.load_model()
    scene = mw.CollisionScene(model)
    clutter(scene, np.random.default_rng(0))
    return mw.PoseSolver(model, ["tool"], collisions=scene, attempts=8, candidates=3)


@pytest.fixture
def launches(monkeypatch):
    """Makes the GPU a small one, and lists each launch's threads and its rows after it."""
    seen, run = [], jit.Program.run

    def noted(program, arrays=None, count=None, graph=False):
        run(program, arrays, count, graph)
        if arrays and "progress" in arrays:
            seen.append(to_numpy(arrays["progress"])[:, 1:3].astype(np.int32))

    monkeypatch.setattr(jit, "resident_threads", lambda device: THREADS)
    monkeypatch.setattr(jit.Program, "run", noted)
    return seen


def solve(solver, targets, q0, device, allowance, waits=False):
    """The GPU's schedule on `device`, with so many attempts for each thread in a launch."""
    device, options = jit.get_device(device).alias, solver.options if q0 is None else solver._near
    kernel = solver._launcher.kernel(on_gpu.each_row_in_launches, options.precision, (), False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(jit, "passes_per_launch", lambda _: allowance * on_gpu._PASSES_PER_ATTEMPT)
        series = on_gpu.LaunchSeries(kernel, device, has_scene=False)
    result = launcher._empty_result(len(targets), solver.model.nq, device)
    result.position_error.fill_(-1.0)
    arrays = dict(result._asdict(), **launcher._tables(options, device))
    arrays["targets"] = wp.array(targets[:, 0], wp.float64, device=device)
    arrays["q0"] = wp.array(solver._default if q0 is None else q0, wp.float64, device=device)
    series.run(arrays, len(targets), solver.attempts + POLISHES, waits)
    assert not (to_numpy(result.position_error) == -1.0).any()
    return mw.PoseResult(*map(to_numpy, result))


def agrees(result, expected):
    """Another kernel may round differently, which now and then leads to another solution."""
    near = abs(result.q - expected.q)[expected.success].max(axis=1) < 1e-3
    return (result.success == expected.success).all() and near.mean() > 0.95


def test_other_threads_take_all_rows_while_one_is_out_of_reach(device, launches):
    solver = solver_for("arm", attempts=100)
    _, targets = reachable(solver, 100)
    targets[3, 0] = FAR
    result = solve(solver, targets, None, device, allowance=50)
    assert agrees(result, solver.solve(targets)) and result.success.sum() == 99
    assert all(len(threads) == THREADS for threads in launches)
    for number, threads in enumerate(launches[:2], 1):
        assert threads[3].tolist() == [3, 50 * number]
    assert (np.delete(launches[1][:, 0], 3) == -1).all()
    assert (launches[2][:, 0] == -1).all()


@pytest.mark.parametrize("with_q0", [False, True])
@pytest.mark.parametrize("with_scene", [False, True], ids=["free", "avoiding"])
def test_the_answers_do_not_depend_on_where_launches_end(device, launches, with_scene, with_q0):
    solver = among_obstacles() if with_scene else solver_for("arm", attempts=8, candidates=3)
    q0, targets = reachable(solver, 50)
    q0 = q0[::-1].copy() if with_q0 else None
    targets[::9, 0], targets[20] = FAR, np.nan
    whole = solve(solver, targets, q0, device, allowance=10**6)
    assert (launches[0][:, 0] == -1).all()
    assert agrees(whole, solver.solve(targets, q0))
    for allowance in (1, 5):
        assert same(solve(solver, targets, q0, device, allowance), whole)


@pytest.mark.parametrize("rows", [THREADS, THREADS + 1, 3 * THREADS])
@pytest.mark.parametrize("allowance", [1, 3, 8])
def test_the_launches_suffice_when_every_row_takes_every_attempt(device, launches, rows, allowance):
    solve(solver_for("arm", attempts=2), np.tile(FAR, (rows, 1, 1)), None, device, allowance)
    needed = sum((threads[:, 0] != -1).any() for threads in launches) + 1
    assert needed >= rows * (2 + POLISHES) / (THREADS * allowance)
    assert needed <= len(launches) <= 2 * needed + 1


def test_a_caller_who_waits_is_spared_the_launches_that_no_row_needs(device, launches):
    solver = solver_for("arm", attempts=100_000)
    _, targets = reachable(solver, 40)
    check(solver, targets, solve(solver, targets, None, device, allowance=20, waits=True))
    assert len(launches) == on_gpu._LAUNCHES_PER_LOOK


@pytest.fixture
def small_gpu(cuda, monkeypatch):
    """A solver whose batches take several rows a thread and several launches."""
    monkeypatch.setattr(jit, "resident_threads", lambda device: THREADS)
    monkeypatch.setattr(jit, "passes_per_launch", lambda _: 4 * on_gpu._PASSES_PER_ATTEMPT)
    solver = copy.copy(solver_for("arm", attempts=10))
    solver._launcher = launcher.Launcher(solver.descent, None)
    return solver


def batch(solver, seed):
    targets = reachable(solver, 40, seed)[1]
    targets[seed, 0] = FAR
    return targets


def on_host(result):
    return mw.PoseResult(*map(to_numpy, result))


def test_a_captured_search_can_be_replayed_on_new_targets(cuda, small_gpu):
    solver = small_gpu
    targets = wp.array(batch(solver, 0), wp.float64, device=cuda)
    solver.solve(targets)
    solver.seed = 987  # Its tables are first needed during the capture.
    with wp.ScopedCapture(cuda, force_module_load=False) as capture:
        result = solver.solve(targets)
    for seed in (1, 2):
        targets.assign(batch(solver, seed))
        expected = on_host(solver.solve(targets))
        launcher._tables.cache_clear()
        wp.capture_launch(capture.graph)
        assert same(on_host(result), expected)
        assert agrees(expected, solver.solve(batch(solver, seed)))


def test_searches_on_several_streams_and_threads_share_nothing(cuda, small_gpu):
    solver = small_gpu
    batches = [wp.array(batch(solver, seed), wp.float64, device=cuda) for seed in range(3)]
    expected = [on_host(solver.solve(targets)) for targets in batches]
    assert all(result.success.sum() >= 38 for result in expected)
    streams, results = [wp.Stream(cuda) for _ in batches], []
    for stream, targets in zip(streams, batches):
        with wp.ScopedStream(stream):
            results.append(solver.solve(targets))
    with ThreadPoolExecutor(3) as threads:
        results += threads.map(solver.solve, batches)
    wp.synchronize_device(cuda)
    assert all(same(on_host(a), b) for a, b in zip(results, 2 * expected, strict=True))
