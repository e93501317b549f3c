"""The second-order cone, augmented-Lagrangian (PHR) terms and relaxed barriers.

The cone is ``K = {x : |x̄| ≤ x_0}``: its axis is entry 0 and x̄ is entries 1 to m - 1. The
penalty ρ is positive. A positive σ caps the multipliers, which makes a constraint elastic (L1).
"""

import math
import operator
from typing import Any, NamedTuple

from . import jit
from .conventions import Length, Real, VecM
from .folds import fold, length, tabulate
from .jit import Scalar
from .vectors import add


class Derivatives(NamedTuple):
    """The first two derivatives of a scalar term."""

    gradient: Scalar
    curvature: Scalar


def _tail_square(i: Scalar, entry: Scalar) -> Scalar:
    return jit.select(i == 0, 0.0, entry * entry)


def soc_tail_norm(x: VecM, m: Length = None) -> Scalar:
    """The length ``|x̄|`` of entries 1 to m - 1."""
    return jit.sqrt(fold(length(x, m), lambda i: _tail_square(i, x[i]), operator.add, 0.0))


def soc_violation(x: VecM, m: Length = None) -> Scalar:
    """The cone constraint's violation ``max(0, |x̄| - x_0)``, which is not the distance to it."""
    return jit.maximum(0.0, soc_tail_norm(x, m) - x[0])


def soc_project(x: VecM, m: Length = None) -> Any:
    """``Π(x)``, the nearest point of the cone."""
    axis = x[0]
    r = soc_tail_norm(x, m)
    inside = r <= axis
    head = jit.select(inside, axis, jit.maximum(0.0, 0.5 * (axis + r)))
    shrink = jit.select(inside, 1.0, head / jit.select(r > 0.0, r, 1.0))
    return tabulate(length(x, m), lambda i: jit.select(i == 0, head, shrink * x[i]))


def al_soc_value(g: VecM, lam: VecM, rho: Real, m: Length = None) -> Scalar:
    """The augmented-Lagrangian term ``(|Π(λ - ρg)|² - |λ|²) / (2ρ)`` for g in the cone."""

    def squares(i: Scalar) -> tuple[Scalar, ...]:
        value, multiplier = g[i], lam[i]
        expanded = value * (0.5 * rho * value - multiplier)  # for use inside the cone
        return _tail_square(i, multiplier - rho * value), multiplier * multiplier, expanded

    tail, lam_square, inside = fold(length(g, m), squares, add, (0.0, 0.0, 0.0))
    axis, r = lam[0] - rho * g[0], jit.sqrt(tail)
    reach = jit.maximum(0.0, axis + r)
    return jit.select(r <= axis, inside, (0.5 * reach * reach - lam_square) / (2.0 * rho))


def interval_violation(g: Real, lo: Real, hi: Real) -> Scalar:
    """How far g is outside [lo, hi]. Bounds may be infinite."""
    return jit.maximum(0.0, g - hi) + jit.maximum(0.0, lo - g)


def al_is_eq_row(lo: Real, hi: Real) -> Scalar:
    """Whether the bounds make an equality: finite and exactly equal."""
    return jit.is_finite(lo) & (lo == hi)


def _side(
    c: Scalar, lam: Scalar, rho: Scalar, sigma: Scalar, equality: Scalar = False
) -> tuple[Scalar, Scalar, Scalar]:
    """``max over y of y c - (y - λ)² / (2ρ)``, with its two derivatives in c.

    y runs over [0, σ] for ``c ≤ 0`` and over [-σ, σ] for ``c = 0``.
    """
    cap = jit.select(sigma > 0.0, sigma, math.inf)
    z = lam + rho * c
    y = jit.clip(z, jit.select(equality, -cap, 0.0), cap)
    value = jit.select(y == 0.0, 0.0, y * c) - (y - lam) * (y - lam) / (2.0 * rho)
    active = (equality | (z > 0.0)) & (abs(z) <= cap)
    return value, y, jit.select(active, rho, 0.0)


def _interval(
    g: Scalar, lo: Scalar, hi: Scalar, lam_hi: Scalar, lam_lo: Scalar, rho: Scalar, sigma: Scalar
) -> tuple[Scalar, Derivatives]:
    equality, nothing = al_is_eq_row(lo, hi), (0.0, 0.0, 0.0)
    upper = jit.choose(abs(hi) == math.inf, nothing, _side(g - hi, lam_hi, rho, sigma, equality))
    lower = jit.choose(equality | (abs(lo) == math.inf), nothing, _side(lo - g, lam_lo, rho, sigma))
    return upper[0] + lower[0], Derivatives(upper[1] - lower[1], upper[2] + lower[2])


def al_hinge_value(c: Real, lam: Real, rho: Real, sigma: Real = 0.0) -> Scalar:
    """The augmented-Lagrangian term for ``c ≤ 0``: ``(max(0, λ + ρc)² - λ²) / (2ρ)``.

    It continues linearly past ``λ + ρc = σ``, if σ is positive.
    """
    return _side(c, lam, rho, sigma)[0]


def al_interval_value(
    g: Real, lo: Real, hi: Real, lam_hi: Real, lam_lo: Real, rho: Real, sigma: Real = 0.0
) -> Scalar:
    """The augmented-Lagrangian term for ``lo ≤ g ≤ hi``: a hinge for each finite bound.

    An equality is ``λc + ρc²/2`` with ``c = g - hi`` and a signed `lam_hi`; it ignores `lam_lo`.
    """
    return _interval(g, lo, hi, lam_hi, lam_lo, rho, sigma)[0]


def al_interval_grad_hess(
    g: Real, lo: Real, hi: Real, lam_hi: Real, lam_lo: Real, rho: Real, sigma: Real = 0.0
) -> Derivatives:
    """The gradient and the curvature of `al_interval_value` in g."""
    return _interval(g, lo, hi, lam_hi, lam_lo, rho, sigma)[1]


def relaxed_barrier_value(x: Real, mu: Real, delta: Real) -> Scalar:
    """The barrier ``B = -μ ln x`` above δ > 0, continued below by its second-order expansion."""
    below = jit.minimum(0.0, (x - delta) / delta)
    return mu * (below * (0.5 * below - 1.0) - jit.log(jit.maximum(delta, x)))


def relaxed_barrier_grad(x: Real, mu: Real, delta: Real) -> Scalar:
    """The derivative in x of `relaxed_barrier_value`."""
    return mu * (jit.minimum(0.0, (x - delta) / delta) - 1.0) / jit.maximum(delta, x)


def relaxed_barrier_hess(x: Real, mu: Real, delta: Real) -> Scalar:
    """The second derivative in x of `relaxed_barrier_value`: ``μ / max(x, δ)²``."""
    floored = jit.maximum(delta, x)
    return mu / (floored * floored)


def _both_sides(
    barrier: Any, g: Scalar, lo: Scalar, hi: Scalar, mu: Scalar, delta: Scalar
) -> tuple[Scalar, Scalar]:
    return (
        jit.select(abs(lo) == math.inf, 0.0, barrier(g - lo, mu, delta)),
        jit.select(abs(hi) == math.inf, 0.0, barrier(hi - g, mu, delta)),
    )


def relaxed_barrier_interval_value(g: Real, lo: Real, hi: Real, mu: Real, delta: Real) -> Scalar:
    """The sum of `relaxed_barrier_value` at ``g - lo`` and ``hi - g``. An infinite bound adds 0."""
    return operator.add(*_both_sides(relaxed_barrier_value, g, lo, hi, mu, delta))


def relaxed_barrier_interval_grad(g: Real, lo: Real, hi: Real, mu: Real, delta: Real) -> Scalar:
    """The derivative in g of `relaxed_barrier_interval_value`."""
    return operator.sub(*_both_sides(relaxed_barrier_grad, g, lo, hi, mu, delta))


def relaxed_barrier_interval_hess(g: Real, lo: Real, hi: Real, mu: Real, delta: Real) -> Scalar:
    """The second derivative in g of `relaxed_barrier_interval_value`."""
    return operator.add(*_both_sides(relaxed_barrier_hess, g, lo, hi, mu, delta))


def smooth_hinge(x: Real, eta: Real) -> Scalar:
    """A penalty on x below η > 0: ``η/2 - x`` up to 0, then ``(x - η)² / (2η)``, then 0."""
    short = jit.minimum(0.0, x - eta)
    return jit.select(x <= 0.0, 0.5 * eta - x, short * short / (2.0 * eta))


def smooth_hinge_grad(x: Real, eta: Real) -> Scalar:
    """The derivative in x of `smooth_hinge`: ``clip(x/η - 1, -1, 0)``."""
    return jit.clip((x - eta) / eta, -1.0, 0.0)
