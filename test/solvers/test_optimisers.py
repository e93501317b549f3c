"""LM and L-BFGS against the textbook algorithms, run in float64 on mink's errors and Jacobians."""

import numpy as np
import pytest
from solver_support import STACKS, Case, robot

import mink_warp_ros as mw


def residual(configuration, tasks, q):
    configuration.update(q)
    e = np.concatenate([t.cost * t.compute_error(configuration) for t in tasks])
    J = np.vstack([t.cost[:, None] * t.compute_jacobian(configuration) for t in tasks])
    return e, J


def cost_after(configuration, tasks, q, step):
    configuration.update(q)
    moved = configuration.integrate(step, 1.0)
    return 0.5 * np.sum(residual(configuration, tasks, moved)[0] ** 2), moved


def levenberg_marquardt(configuration, tasks, iterations):
    q, total, damping, growth = configuration.q, 0.0, 1e-2, 2.0
    for _ in range(iterations):
        e, J = residual(configuration, tasks, q)
        step = np.linalg.solve(J.T @ J + damping * np.eye(J.shape[1]), -J.T @ e)
        cost, moved = cost_after(configuration, tasks, q, step)
        ratio = (e @ e / 2 - cost) / ((damping * step @ step - e @ J @ step) / 2 + 1e-8)
        if ratio > 0:
            q, total, growth = moved, total + step, 2.0
            damping *= max(1 / 3, 1 - (2 * ratio - 1) ** 3)
        else:
            damping, growth = damping * growth, 2 * growth
    return q, total


def lbfgs(configuration, tasks, iterations, history=2):
    """With the inverse Hessian as a dense matrix, so that no recursion is shared with ours."""
    q, total, pairs, last = configuration.q, 0.0, [], None
    for _ in range(iterations):
        e, J = residual(configuration, tasks, q)
        g, eye = J.T @ e, np.eye(J.shape[1])
        if last is not None:
            s, y = last[0], g - last[1]
            pairs = [*pairs, (s, y) if s @ y > 1e-8 * y @ y else None][-history:]
        inverse = eye * (s @ y / (y @ y) if pairs and pairs[-1] else 1.0)
        for a, b in filter(None, pairs):
            left = eye - np.outer(a, b) / (a @ b)
            inverse = left @ inverse @ left.T + np.outer(a, a) / (a @ b)
        steps = [-size * inverse @ g for size in (0.0, 1.0, 0.5, 0.25, 0.1, 0.05, 0.01)]
        step = min(steps, key=lambda step, q=q: cost_after(configuration, tasks, q, step)[0])
        q, total, last = cost_after(configuration, tasks, q, step)[1], total + step, (step, g)
    return q, total


@pytest.mark.parametrize("name", STACKS)
@pytest.mark.parametrize("kind", ["lm", "lbfgs"])
def test_it_follows_the_textbook(device, name, kind):
    case = Case(robot(name), STACKS[name], device, count=7, distance=0.3)
    options = (
        {"history": 2, "line_search": (1, 0.5, 0.25, 0.1, 0.05, 0.01)} if kind == "lbfgs" else {}
    )
    reference, iterations = (lbfgs, 5) if kind == "lbfgs" else (levenberg_marquardt, 2)
    solver = mw.make_solver(case.configuration, kind, **options)
    velocity = solver.solve_and_integrate(case.tasks, 0.1).numpy()
    for w in range(7):
        q, total = reference(*case.in_mink(w), iterations)
        np.testing.assert_allclose(case.configuration.q.numpy()[w], q, atol=1e-4)
        np.testing.assert_allclose(0.1 * velocity[w], total, atol=1e-4)


def test_lm_drops_a_step_that_would_raise_the_cost(device):
    case = Case(robot("arm"), STACKS["arm"], device, count=64, spread=2.0, distance=3.0)
    solver = mw.LMSolver(case.configuration)
    solver.solve(case.tasks, 1.0)
    before = solver.error.numpy().copy()
    dropped = ~solver.step(case.tasks, 1.0).numpy().any(axis=1)
    assert dropped.any() and np.all(solver.error.numpy() <= before)
    case.configuration.update(case.q)
    solver.step(case.tasks, 1.0, iterations=4)
    for w in np.flatnonzero(dropped):
        expected, _ = levenberg_marquardt(*case.in_mink(w), 4)
        np.testing.assert_allclose(case.configuration.q.numpy()[w], expected, atol=2e-3)


@pytest.mark.parametrize(("name", "tolerance"), [("arm", 1e-6), ("humanoid", 0.02**2)])
def test_the_velocity_reproduces_the_state(device, name, tolerance):
    case = Case(robot(name), STACKS[name], device, distance=0.02)
    velocity = mw.LMSolver(case.configuration).solve_and_integrate(case.tasks, 0.1, iterations=6)
    again = mw.Configuration(case.model, case.q, len(case.q), device).integrate(velocity, 0.1)
    np.testing.assert_allclose(again.numpy(), case.configuration.q.numpy(), atol=tolerance)
