"""The damped Gauss-Newton step of a small dense problem."""

from itertools import combinations_with_replacement
from typing import Annotated, Any, NamedTuple

from . import jit
from .conventions import Real, Shape, VecM
from .folds import fold, length
from .jit import Scalar
from .vectors import Vector, add, divide, dot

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
    """Δ with ``(JᵀJ + λD) Δ = Jᵀr``, by Cholesky's method in its square-root-free form.

    D is the diagonal of JᵀJ if `reg_diag`, else the identity; without `regularize` it is 0.
    With `check`, a pivot that is not positive sets the flag and makes Δ zero.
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

    failed: Scalar = False
    factor = {}
    for a in range(n):
        failed = failed | jit.logical_not(H[a, a] > 0.0)
        inverse = divide(1.0, H[a, a])
        for b in range(a + 1, n + 1):
            factor[a, b] = H[a, b] * inverse
        for b, c in pairs:
            if b > a:
                H[b, c] = H[b, c] - factor[a, b] * H[a, c]

    delta: Vector = ()
    for a in reversed(range(n)):
        delta = (factor[a, n] - dot([factor[a, b] for b in range(a + 1, n)], delta), *delta)
    failed = failed if check else False
    return Step(tuple(jit.select(failed, 0.0, x) for x in delta), failed)
