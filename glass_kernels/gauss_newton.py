"""The damped Gauss-Newton step of a small dense problem."""

import operator
from collections.abc import Callable
from functools import reduce
from itertools import combinations_with_replacement
from typing import Annotated, Any, NamedTuple

from . import jit
from .conventions import Real, Shape, VecM
from .folds import fold, length
from .jit import Scalar
from .vectors import Entries, Vector, add, divide, minus_dot

Jacobian = Annotated[Any, Shape(("m", "n"))]


class Step(NamedTuple):
    """A step, and whether its factorisation met a pivot that was not positive."""

    delta: Vector
    failed: Scalar


def gn_step(
    J: Jacobian,
    r: VecM,
    lam: Real = 0.0,
    *,
    reg_diag: bool = True,
    regularize: bool = True,
    check: bool = True,
) -> Step:
    """The Gauss-Newton step Δ with ``(JᵀJ + λD) Δ = Jᵀr``, and a flag that says it failed.

    D is the diagonal of JᵀJ if `reg_diag`, else the identity; without `regularize` it is 0.
    With `check`, a Cholesky pivot that is not positive sets the flag and makes Δ zero.
    """
    n = len(J[0])
    pairs = list(combinations_with_replacement(range(n + 1), 2))[:-1]  # r is column n

    def products(i: Scalar) -> Vector:
        row = (*J[i], r[i])
        return tuple(row[a] * row[b] for a, b in pairs)

    H = dict(zip(pairs, fold(length(r), products, add, (0.0,) * len(pairs)), strict=True))
    if regularize:
        for a in range(n):
            H[a, a] = H[a, a] + lam * (H[a, a] if reg_diag else 1.0)

    delta, pivots = solve_symmetric(lambda a, b: H[b, a], [H[a, n] for a in range(n)])
    failed = check and jit.logical_not(reduce(operator.and_, (pivot > 0.0 for pivot in pivots)))
    return Step(tuple(jit.select(failed, 0.0, x) for x in delta), failed)


def solve_symmetric(entry: Callable[[int, int], Scalar], b: Entries) -> tuple[list, list]:
    """x with ``A x = b``, by ``A = L D Lᵀ``, and the pivots D. `entry` gives A's lower triangle."""
    lower: list[list[Scalar]] = []
    pivots: list[Scalar] = []
    inverses: list[Scalar] = []
    x: list[Scalar] = []
    for i in range(len(b)):
        scaled: list[Scalar] = []  # row i of L D
        for j in range(i):
            scaled.append(minus_dot(entry(i, j), scaled, lower[j]))
        lower.append([value * inverse for value, inverse in zip(scaled, inverses)])
        pivots.append(minus_dot(entry(i, i), scaled, lower[i]))
        inverses.append(divide(1.0, pivots[i]))
        x.append(minus_dot(b[i], lower[i], x))
    for i in reversed(range(len(x))):
        x[i] = minus_dot(x[i] * inverses[i], [row[i] for row in lower[:i:-1]], x[:i:-1])
    return x, pivots
