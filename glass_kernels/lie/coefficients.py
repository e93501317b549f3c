"""The scalar coefficients of SO(3) and SE(3), as functions of ``x = θ²``.

Their closed forms cancel at small angles, so up to half a turn each is one polynomial in x: no
square root, sine or division, and no threshold at which digits are lost. Larger angles use the
closed forms, in a branch that is skipped unless some lane needs it.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial

from .. import jit
from ..jit import Expr, Scalar
from ..jit.trace.derivatives import with_derivative

_MAX_X = 10.0  # the largest x for the polynomials: π², with room for rounding
_TERMS = 36  # Taylor terms: enough for float64 at that x


def _economised(series: Sequence[float], order: int, epsilon: float) -> tuple[float, ...]:
    """A short polynomial within rounding of a derivative of `series`, and exact at 0.

    Chebyshev economisation: lower terms replace the top one while the error stays below `epsilon`.
    """
    first, *tail = (math.perm(j, order) * c for j, c in enumerate(series) if j >= order)
    allowed = 0.25 * epsilon * abs(first) / _MAX_X
    while (allowed := allowed - 2 * abs(tail[-1]) * (_MAX_X / 4) ** (len(tail) - 1)) > 0:
        term, n = tail.pop(), len(tail)
        for j in reversed(range(n)):  # the terms of T_n(2x / _MAX_X - 1), from the top down
            term *= -_MAX_X * (2 * j + 1) * (2 * j + 2) / (4 * (n + j) * (n - j))
            tail[j] -= term
    return (first, *tail)


@cache
def _stumpff_polynomial(n: int, order: int, epsilon: float) -> tuple[float, ...]:
    series = [(-1) ** j / math.factorial(2 * j + n) for j in range(_TERMS)]
    return _economised(series, order, epsilon)


@cache
def _k_polynomial(order: int, epsilon: float) -> tuple[float, ...]:
    series = [1 / 12]  # the rest follows from the differential equation of the cotangent
    for j in range(1, _TERMS):
        series.append(math.fsum(series[i] * series[j - 1 - i] for i in range(j)) / (2 * j + 3))
    return _economised(series, order, epsilon)


_Form = Callable[[Scalar], list[Scalar]]


def _piecewise(x: Scalar, near: _Form, far: _Form) -> list[Scalar]:
    """``far(x) if x > _MAX_X else near(x)``, with the derivative that `jit.branch` lacks."""
    if not isinstance(x, Expr):
        return far(x) if x > _MAX_X else near(x)

    def slope(i: int) -> list[Scalar]:
        y = jit.watch(x)
        return jit.tangents([jit.select(y > _MAX_X, far(y)[i], near(y)[i])], [(y, 1.0)])

    values = jit.branch(x > _MAX_X, lambda: far(x), near(x))
    return [with_derivative(value, [x], partial(slope, i)) for i, value in enumerate(values)]


def stumpff(x: Scalar, n: int, order: int = 0) -> list[Scalar]:
    """The Stumpff functions ``c_n`` and ``c_(n+1)``, then pairs of derivatives in x up to `order`.

    ``c_n(x) = Σ (-x)ʲ / (2j + n)!``, for n up to 2. So c_0 is cos θ, c_1 is ``a = sin θ / θ``,
    c_2 is ``b = (1 - cos θ) / θ²`` and c_3 is ``c = (θ - sin θ) / θ³``.
    """
    wanted = [(m, i) for i in range(order + 1) for m in (n, n + 1)]

    def near(x: Scalar) -> list[Scalar]:
        return [jit.polynomial(x, _stumpff_polynomial(m, i, jit.epsilon(x))) for m, i in wanted]

    def far(x: Scalar) -> list[Scalar]:
        theta, inverse = jit.sqrt(x), 1.0 / x
        sine, cosine = jit.sincos(theta)
        a = sine / theta
        c = [[cosine, a, (1.0 - cosine) * inverse, (1.0 - a) * inverse]]
        for i in range(order):
            rates = [0.5 * inverse * (c[i][m - 1] - (m + 2 * i) * c[i][m]) for m in (1, 2, 3)]
            c.append([-0.5 * c[i][1], *rates])
        return [c[i][m] for m, i in wanted]

    return _piecewise(x, near, far)


def k_within_half_turn(x: Scalar, order: int = 0) -> Scalar:
    """``k = 1/θ² - cot(θ/2) / (2θ)``, or a derivative of it in x, for θ up to π."""
    return jit.polynomial(x, _k_polynomial(order, jit.epsilon(x)))


def k_and_slope(x: Scalar) -> list[Scalar]:
    """k and its derivative in x, at any angle but a whole number of turns."""

    def far(x: Scalar) -> list[Scalar]:
        half, inverse = 0.5 * jit.sqrt(x), 1.0 / x
        sine, cosine = jit.sincos(half)
        k = (1.0 - half * cosine / sine) * inverse
        return [k, 0.5 * k * k + (0.125 - 1.5 * k) * inverse]

    return _piecewise(x, lambda x: [k_within_half_turn(x), k_within_half_turn(x, 1)], far)
