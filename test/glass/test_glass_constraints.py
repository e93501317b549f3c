"""The cone, the augmented Lagrangian and the barriers, against their defining properties."""

import mpmath
import numpy as np
import pytest
from glass_support import each, gradient, run_fixture, slope  # noqa: F401
from scipy.integrate import quad
from scipy.optimize import minimize_scalar

import glass_kernels as glass

INF = np.inf


def tail(x):
    return np.linalg.norm(x[:, 1:], axis=1)


@pytest.mark.parametrize("m", [1, 2, 3, 9])
def test_cone(run, m):
    wide = run.normal(9) * np.r_[4, [1] * 8]
    wide[:4, :2], wide[:4, 2:] = [[0, 0], [1, 1], [-1, 1], [0, 1]], 0
    x = wide[:, :m]
    run.close(run(glass.soc_tail_norm, wide, m), tail(x))
    run.close(run(glass.soc_violation, wide, m), np.maximum(0, tail(x) - x[:, 0]))
    projected = run(glass.soc_project, wide, m).astype(float)
    for inside in (projected, projected - x):  # Moreau's decomposition
        assert (tail(inside) <= inside[:, 0] + run.tolerance).all()
    run.close((projected * (projected - x)).sum(1), 0.0, 4)
    member = tail(x) <= x[:, 0]
    np.testing.assert_array_equal(projected[member], x[member])


def test_cone_lagrangian(run):
    g, lam = run.normal(4) * [4, 1, 1, 1], run.normal(4)
    projected = each(glass.soc_project, lam - 2.0 * g)
    expected = ((projected**2).sum(1) - (lam**2).sum(1)) / 4.0
    run.close(run(glass.al_soc_value, g, lam, 2.0, 4), expected, 20)
    rates = each(lambda g, lam: gradient(lambda g: glass.al_soc_value(g, lam, 2.0), g), g, lam)
    np.testing.assert_allclose(rates, -projected, atol=1e-6)


def test_intervals(run):
    g, lo, hi = np.array([[2, 0, 1], [-3, -1, INF], [5, -INF, INF], [0, 1, 1], [0, INF, INF]]).T
    np.testing.assert_array_equal(run(glass.interval_violation, g, lo, hi), [1, 2, 0, 1, INF])
    assert run(glass.al_is_eq_row, lo, hi).tolist() == [False, False, False, True, False]


def best_multiplier(c, lam, rho, sigma, equality=False):
    def value(y):
        return y * c - (y - lam) ** 2 / (2 * rho)

    cap = sigma if sigma > 0 else 100.0
    bounds = (-cap if equality else 0.0, cap)
    found = minimize_scalar(lambda y: -value(y), bounds=bounds, options={"xatol": 1e-10})
    return max(-found.fun, *map(value, bounds))


def interval_value(g, lo, hi, lam_hi, lam_lo, rho, sigma):
    if lo == hi:
        return best_multiplier(g - hi, lam_hi, rho, sigma, True)
    sides = [(g - hi, lam_hi), (lo - g, lam_lo)]
    return sum(best_multiplier(c, lam, rho, sigma) for c, lam in sides if np.isfinite(c))


@pytest.mark.parametrize("sigma", [-1.0, 0.0, 1.5])
def test_augmented_lagrangian(run, sigma):
    g, lam_hi, lam_lo = run.normal(), abs(run.normal()), abs(run.normal())
    lo, hi = np.resize([[-0.5, 0.25], [-INF, 0], [0, INF], [-INF, INF], [0.5, 0.5]], (53, 2)).T
    lam_hi[4::10] *= -1
    hinge = each(lambda c, lam: best_multiplier(c, lam, 2.0, sigma), g, lam_lo)
    run.close(run(glass.al_hinge_value, g, lam_lo, 2.0, sigma), hinge, 10)
    rest = (lo, hi, lam_hi, lam_lo)

    def value(g):
        return each(lambda *row: interval_value(*row, 2.0, sigma), g, *rest)

    run.close(run(glass.al_interval_value, g, *rest, 2.0, sigma), value(g), 10)
    rate, curvature = run(glass.al_interval_grad_hess, g, *rest, 2.0, sigma)
    np.testing.assert_allclose(rate, slope(value, g, 1e-4), atol=1e-5)
    np.testing.assert_allclose(
        curvature, (value(g + 1e-4) - 2 * value(g) + value(g - 1e-4)) * 1e8, atol=1e-3
    )


def test_seams_of_the_augmented_lagrangian(run):
    g, lo = np.array([[0, -INF], [1, -INF], [1.5, -INF], [0, 0], [-1, 0], [-1.5, 0]]).T
    zero = np.zeros(6)
    rate, curvature = run(glass.al_interval_grad_hess, g, lo, zero, zero, zero, 2.0, 2.0)
    assert rate.tolist() == [0, 2, 2, 0, -2, -2]
    assert curvature.tolist() == [0, 2, 0, 2, 2, 0]


def barrier(x, order, mu=0.5, delta=0.25):
    if x == INF:
        return 0.0
    if x > delta:
        return float(mpmath.diff(lambda x: -mu * mpmath.log(x), x, order))
    series = mpmath.taylor(lambda x: -mu * mpmath.log(x), delta, 2)
    return np.polynomial.Polynomial(list(map(float, series))).deriv(order)(x - delta)


@pytest.mark.parametrize("order, name", [(0, "value"), (1, "grad"), (2, "hess")])
def test_relaxed_barrier(run, order, name):
    x = np.r_[0.0, 0.25, run.normal()[2:]]
    expected = [barrier(v, order) for v in x]
    run.close(run(getattr(glass, f"relaxed_barrier_{name}"), x, 0.5, 0.25), expected, 20)
    lo, hi = np.resize([[-1, 2], [-INF, 0], [0, INF], [-INF, INF], [0.5, 0.5]], (53, 2)).T
    expected = each(
        lambda a, b: barrier(a, order) + (-1) ** order * barrier(b, order), x - lo, hi - x
    )
    result = run(getattr(glass, f"relaxed_barrier_interval_{name}"), x, lo, hi, 0.5, 0.25)
    run.close(result, expected, 20)


def test_smooth_hinge(run):
    def rate(x):
        return np.clip(x / 0.5 - 1, -1, 0)

    x = np.r_[0.0, 0.5, run.normal()]
    run.close(run(glass.smooth_hinge_grad, x, 0.5), rate(x))
    area = [-quad(rate, v, 9, points=[p for p in (0, 0.5) if p > v] or None)[0] for v in x]
    run.close(run(glass.smooth_hinge, x, 0.5), area)
