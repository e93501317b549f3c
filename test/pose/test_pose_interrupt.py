"""Ending a long search early: by Ctrl-C, or by a `Stop` from another thread."""

import signal
import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from pose_support import check, reachable, same, solver_for

from mink_warp_ros.pose import launcher
from mink_warp_ros.pose.solver import MAX_ATTEMPTS
from mink_warp_ros.runtime import cancel

FAR = np.array([1.0, 0, 0, 0, 5, 0, 0])


@pytest.mark.parametrize("distinct", [False, True])
def test_ctrl_c_ends_a_search_of_many_minutes_and_the_solver_still_works(distinct, monkeypatch):
    solver = solver_for("arm", attempts=MAX_ATTEMPTS)
    solver.compile()
    targets = np.tile(FAR, (20_000, 1))

    def with_ctrl_c(launch):
        """The signal reaches the worker, which is the harder case: it ends no wait."""
        cancel.run_stoppably(lambda: (signal.raise_signal(signal.SIGINT), launch()))

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(launcher, "run_stoppably", with_ctrl_c)
            solver.solve_distinct(targets, 1) if distinct else solver.solve(targets)
    finally:
        signal.signal(signal.SIGINT, previous)
    _, targets = reachable(solver, 50)
    check(solver, targets, solver.solve(targets))


@pytest.mark.parametrize("seconds", [0.0, 1e9])
@pytest.mark.parametrize("starts", [1, 6000])
def test_a_batch_gives_the_same_rows_on_any_thread(monkeypatch, seconds, starts):
    solver = solver_for("arm")
    q0, targets = reachable(solver, 6000)
    targets[::500, 0], targets[7] = FAR, np.nan
    solve = partial(solver.solve, targets, q0[::-1][:starts], first_row=2**32 - 3000)
    with ThreadPoolExecutor(1) as other:
        expected = other.submit(solve).result()
    monkeypatch.setattr(cancel, "DEAF_SECONDS", seconds)
    assert same(solve(), expected)


def test_one_target_and_a_small_batch_need_no_other_thread(monkeypatch):
    monkeypatch.setattr(launcher, "run_stoppably", lambda _: pytest.fail("it changed threads"))
    solver = solver_for("arm")
    for count in (1, 64):
        _, targets = reachable(solver, count)
        check(solver, targets, solver.solve(targets))


def test_a_stop_ends_its_own_batch_and_no_other():
    solver, stop, started = (
        solver_for("arm", attempts=MAX_ATTEMPTS),
        cancel.Stop(),
        threading.Event(),
    )
    _, targets = reachable(solver, 50)

    def search_for_minutes():
        with stop:
            started.set()
            solver.solve(np.tile(FAR, (20_000, 1)))

    with ThreadPoolExecutor(1) as other:
        search = other.submit(search_for_minutes)
        try:
            assert started.wait(60.0)
            before = solver.solve(targets)
        finally:
            stop.set()
        assert isinstance(search.exception(), CancelledError)
    check(solver, targets, before)
    assert same(solver.solve(targets), before)


def test_the_search_for_one_target_can_be_stopped_too(monkeypatch):
    solver = solver_for("arm", attempts=MAX_ATTEMPTS)
    _, target = reachable(solver, 1)
    monkeypatch.setattr(cancel, "DEAF_SECONDS", 0.0)
    solver._launcher = launcher.Launcher(solver.descent, None)
    assert same(solver.solve(target), solver_for("arm").solve(target))

    polished = solver_for("arm").solve(FAR)
    with cancel.Stop() as stop:
        stop.set()
        stopped = solver.solve(FAR)
    assert not stopped.success[0]
    assert not stopped.position_error[0] <= polished.position_error[0]


def test_what_a_stoppable_launch_raises_reaches_the_caller_and_sets_no_flag():
    with cancel.Stop() as stop, pytest.raises(ZeroDivisionError):
        cancel.run_stoppably(lambda: 1 / 0)
    assert not stop.is_set
