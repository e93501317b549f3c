"""Ctrl-C in a long search."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from pose_support import check, reachable, same, solver_for

from mink_warp_ros.pose import launcher, stopping
from mink_warp_ros.pose.solver import MAX_ATTEMPTS

FAR = np.array([1.0, 0, 0, 0, 5, 0, 0])


@pytest.mark.parametrize("distinct", [False, True])
def test_ctrl_c_ends_a_search_of_many_minutes_and_the_solver_still_works(distinct):
    solver = solver_for("arm", attempts=MAX_ATTEMPTS)
    solver.compile()
    targets = np.tile(FAR, (20_000, 1))
    ctrl_c = threading.Timer(0.3, signal.raise_signal, [signal.SIGINT])
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            ctrl_c.start()
            solver.solve_distinct(targets, 1) if distinct else solver.solve(targets)
    finally:
        signal.signal(signal.SIGINT, previous)
    _, targets = reachable(solver, 50)
    check(solver, targets, solver.solve(targets))


@pytest.mark.parametrize("seconds", [0.0, 2e-3, 2e-2])
@pytest.mark.parametrize("starts", [1, 6000])
def test_a_batch_that_changes_threads_midway_gives_the_same_rows(monkeypatch, seconds, starts):
    solver = solver_for("arm")
    q0, targets = reachable(solver, 6000)
    targets[::500, 0], targets[7] = FAR, np.nan
    solve = partial(solver.solve, targets, q0[::-1][:starts], first_row=2**32 - 3000)
    with ThreadPoolExecutor(1) as deaf:
        in_one_launch = deaf.submit(solve).result()
    monkeypatch.setattr(launcher, "_MOST_DEAF_SECONDS", seconds)
    assert same(solve(), in_one_launch)


def test_an_ordinary_batch_needs_no_other_thread(monkeypatch):
    monkeypatch.setattr(stopping, "run_interruptibly", lambda *_: pytest.fail("it changed threads"))
    solver = solver_for("arm")
    _, targets = reachable(solver, 4096)
    check(solver, targets, solver.solve(targets), 0.999)


def test_the_search_for_one_target_can_be_stopped_too(monkeypatch):
    solver = solver_for("arm", attempts=MAX_ATTEMPTS)
    _, target = reachable(solver, 1)
    monkeypatch.setattr(launcher, "_MOST_DEAF_SECONDS", 0.0)
    solver._launcher = launcher.Launcher(solver.descent, None)
    assert same(solver.solve(target), solver_for("arm").solve(target))

    monkeypatch.setattr(stopping, "run_interruptibly", lambda run, stop: (stop(), run()))
    polished, stopped = solver_for("arm").solve(FAR), solver.solve(FAR)
    assert not stopped.position_error[0] <= polished.position_error[0]
