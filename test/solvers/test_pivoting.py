"""Pivoting against SciPy's bounded least squares: alone on numbers, and in the solver's kernel."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.optimize import lsq_linear
from solver_support import STACKS, Case, robot

import mink_warp_ros as mw
from mink_warp_ros.solvers.pivoting import Pivoting

DT = 0.01


def exact(A, b, lower, upper):
    """The minimiser of ‖Ax − b‖ in the box. An unknown with equal bounds is 0."""
    x, moves = np.zeros(len(lower)), lower < upper
    x[moves] = lsq_linear(A[:, moves], b, (lower[moves], upper[moves]), "bvls", tol=1e-15).x
    return x


def objective_of(A, b, weights, centre, held):
    return SimpleNamespace(
        rows=A.tolist(),
        columns=A.T.tolist(),
        rhs=b.tolist(),
        stiffness=(A * A).sum(axis=0).tolist(),
        weights=weights.tolist(),
        centre=centre.tolist(),
        held=held.tolist(),
    )


@pytest.mark.parametrize(("n", "unboxed"), [(1, 0), (7, 0), (9, 3), (30, 6)])
def test_pivoting_alone_finds_the_minimiser_from_any_guess(n, unboxed):
    rng, accurate = np.random.default_rng(n), []
    for _ in range(40):
        A, b = rng.normal(size=(n + 2, n)), 3.0 * rng.normal(size=n + 2)
        weights, centre = rng.uniform(0.01, 1.0, n), rng.normal(size=n)
        lower, held = rng.uniform(-0.6, 0.1, n), (rng.random(n) < 0.1) & (n > 1)
        upper = np.where(rng.random(n) < 0.1, np.inf, lower + rng.uniform(0.1, 0.8, n))
        boxed = np.sort(rng.permutation(n)[unboxed:]).tolist()
        box = {i: (float(lower[i]), float(upper[i])) for i in boxed}
        problem = Pivoting(objective_of(A, b, weights, centre, held), range(n), box)
        x, is_accurate = problem.solve(rng.normal(size=n).tolist())
        bounds = np.array([box.get(i, (-np.inf, np.inf)) for i in range(n)])
        bounds[held] = 0.0
        assert np.all((x >= bounds[:, 0]) & (x <= bounds[:, 1]))
        if is_accurate:
            roots = np.sqrt(weights)
            stacked = np.vstack([A, np.diag(roots)]), np.r_[b, roots * centre]
            np.testing.assert_allclose(x, exact(*stacked, *bounds.T), atol=1e-9)
        accurate.append(is_accurate)
    assert np.mean(accurate) >= 0.9


def test_a_nearly_singular_problem_is_only_a_guess():
    A, none = np.array([[1.0, 1.0]]), np.zeros(2)
    objective = objective_of(A, np.array([0.5]), np.full(2, 1e-7), none, none > 0)
    _, is_accurate = Pivoting(objective, [0, 1], {0: (-1.0, 1.0), 1: (-1.0, 1.0)}).solve([0.1, 0.0])
    assert not is_accurate


def limited(name, device, count):
    """A case whose worlds have speed limits from very tight to loose, and some held dofs."""
    case = Case(robot(name), STACKS[name], device, count, distance=0.2)
    rng, nv = np.random.default_rng(1), case.model.nv
    room = np.geomspace(1e-3, 0.3, count)[rng.permutation(count), None] * np.ones(nv)
    base = nv - sum(case.model.jnt_type > 0)
    room[:, :base] = np.inf
    return case, room, rng.random((count, nv)) < 0.05


def solver_of(case, room, held):
    model = case.model
    bounds = mw.StepBounds(model)
    bounds.set_bounds(-room, room)
    solver = mw.ConstrainedSolver(case.configuration, [bounds])
    solver.hold(held)
    return solver, bounds


@pytest.mark.parametrize("name", ["arm", "humanoid"])
def test_steps_at_their_bounds_are_exact_and_independent_of_their_neighbours(device, name):
    case, room, held = limited(name, device, 48)
    solver, bounds = solver_of(case, room, held)
    steps = []
    for _ in range(3):
        parts = [task.compute_residual(case.configuration) for task in case.tasks]
        A, b = (np.concatenate([p[i].numpy() for p in parts], 1).astype(float) for i in (0, 1))
        damping = np.sqrt(sum(p[2].numpy() for p in parts))[:, None, None] * np.eye(case.model.nv)
        A, b = np.concatenate([A, damping], 1), np.concatenate([b, 0.0 * damping[:, 0]], 1)
        steps.append(solver.step(case.tasks, DT).numpy().copy())
        for step, rows, rhs, most in zip(DT * steps[-1], A, b, np.where(held, 0.0, room)):
            best = exact(rows, rhs, -most, most)
            assert np.abs(step - best).max() < 2e-4 * np.abs(best).max()

    # Every other world now needs no pivot, or is not finite.
    room[::2], case.q[::4] = np.inf, np.nan
    bounds.set_bounds(-room, room)
    solver.reset(np.ones(48), case.q)
    for step in steps:
        np.testing.assert_array_equal(solver.step(case.tasks, DT).numpy()[1::2], step[1::2])
