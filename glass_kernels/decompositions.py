"""3x3 decompositions by cyclic Jacobi rotations, at full precision over the whole float range."""

import math
from collections.abc import Callable
from typing import Any

from . import jit
from .conventions import Mat3
from .jit import Expr, Scalar
from .jit.trace.graph import operation
from .vectors import (
    Entries,
    Matrix,
    Vector,
    add,
    by_rows,
    cross,
    dot,
    identity,
    mat_mul,
    mat_scale,
    norm,
    scale,
    sub,
    transpose,
)

_PAIRS = ((0, 1), (0, 2), (1, 2))  # the pair (p, q) has the number p + q - 1
_MIN_SWEEPS = 3  # nearly every matrix needs these, so they run without a test


def _balanced(A: Entries) -> tuple[Matrix, Scalar]:
    """A divided by the power of two that brings its largest entry near 1, and that power."""
    largest = 0.0
    for entry in (x for row in A for x in row):
        largest = jit.maximum(abs(entry), largest)
    if isinstance(largest, Expr):
        reach = 126.0 if largest.kind == jit.FLOAT32 else 1022.0
        exponent = jit.clip(operation("exponent", largest), -reach, reach)
        return mat_scale(operation("pow2", -exponent), A), operation("pow2", exponent)
    size = 2.0 ** jit.clip(math.frexp(largest)[1] - 1, -1022, 1022)
    return mat_scale(1.0 / size, [[float(x) for x in row] for row in A]), size


def _rotation(pp: Scalar, qq: Scalar, pq: Scalar) -> tuple[Scalar, Scalar, Scalar]:
    """The Jacobi rotation that zeroes pq: cosine, sine, and the amount moved from pp to qq."""
    gap, twice = qq - pp, 2.0 * pq
    tiny = 1e-18 if jit.precision(gap, pq) == jit.FLOAT32 else 1e-150  # tiny² does not underflow
    skip = abs(twice) < tiny
    twice = jit.select(skip, 0.0, twice)
    spread = jit.sqrt(gap * gap + twice * twice)
    long = jit.select(skip, 1.0, abs(gap) + spread)
    inverse = 1.0 / jit.sqrt(long * long + twice * twice)
    sign = jit.copysign(1.0, jit.select(gap == 0.0, pq, gap))
    sine = (sign * twice) * inverse
    return long * inverse, sine, (sign * spread) * (sine * sine)


def _turned(columns: Entries, p: int, q: int, c: Scalar, s: Scalar) -> list[Vector]:
    """The columns, with p and q rotated by the cosine c and the sine s."""
    a, b, result = columns[p], columns[q], list(columns)
    result[p], result[q] = sub(scale(c, a), scale(s, b)), add(scale(s, a), scale(c, b))
    return result


def _sweeps(state: Any, rotate: Callable[..., Any], is_negligible: Callable[..., Scalar]) -> Any:
    """`state` after Jacobi sweeps, until another would change nothing: 6 at most, 12 in float64."""

    def sweep(_: Scalar, state: Any) -> Any:
        for p, q in _PAIRS:
            state = rotate(*state, p, q)
        return state

    def done(state: Any) -> Scalar:
        first, second, third = (is_negligible(*state, p, q) for p, q in _PAIRS)
        return first & second & third

    limit = 6 if jit.precision(*jit.flatten(state)) == jit.FLOAT32 else 12
    for i in range(_MIN_SWEEPS):
        state = sweep(i, state)
    return jit.loop(limit - _MIN_SWEEPS, sweep, state, done)


def _sorted(items: list[Any]) -> list[Any]:
    """Three tuples in stable ascending order of their first entries."""
    for i in (0, 1, 0):
        a, b = items[i : i + 2]
        items[i : i + 2] = jit.choose(b[0] < a[0], (b, a), (a, b))
    return items


def eig3(A: Mat3) -> tuple[Vector, Matrix]:
    """The eigenvalues W, ascending, and eigenvectors V of a symmetric ``A = V diag(W) Vᵀ``.

    Only the upper triangle of A is read.
    """
    A = by_rows(A)
    A, size = _balanced([[A[min(r, c)][max(r, c)] for c in range(3)] for r in range(3)])
    epsilon = jit.epsilon(size)

    def rotate(diagonal: Entries, off: Entries, V: Entries, p: int, q: int) -> Any:
        diagonal, off, r = list(diagonal), list(off), 3 - p - q
        pq, pr, qr = p + q - 1, p + r - 1, q + r - 1
        c, s, shift = _rotation(diagonal[p], diagonal[q], off[pq])
        diagonal[p], diagonal[q] = diagonal[p] - shift, diagonal[q] + shift
        off[pq], off[pr], off[qr] = 0.0, c * off[pr] - s * off[qr], s * off[pr] + c * off[qr]
        return diagonal, off, _turned(V, p, q, c, s)

    def is_negligible(diagonal: Entries, off: Entries, _: Entries, p: int, q: int) -> Scalar:
        return abs(off[p + q - 1]) <= epsilon * jit.minimum(abs(diagonal[p]), abs(diagonal[q]))

    start = [A[i][i] for i in range(3)], [A[p][q] for p, q in _PAIRS], list(identity(3))
    diagonal, _, V = _sweeps(start, rotate, is_negligible)
    values, vectors = zip(*_sorted(list(zip(diagonal, V, strict=True))), strict=True)
    return scale(size, values), transpose(vectors)


def _orthogonal_columns(A: Matrix) -> tuple[Entries, Entries]:
    """The columns of AV, orthogonal and longest first, and those of the rotation V.

    These are the rotations that `eig3` would apply to AᵀA, found from the columns themselves
    (Hestenes), since forming AᵀA would lose half the digits of the small singular values.
    """
    epsilon = jit.epsilon(*jit.flatten(A))

    def rotate(B: Entries, V: Entries, p: int, q: int) -> Any:
        c, s, _ = _rotation(dot(B[p], B[p]), dot(B[q], B[q]), dot(B[p], B[q]))
        return _turned(B, p, q, c, s), _turned(V, p, q, c, s)

    def is_negligible(B: Entries, _: Entries, p: int, q: int) -> Scalar:
        overlap = dot(B[p], B[q])
        return overlap * overlap <= (2.0 * epsilon) ** 2 * dot(B[p], B[p]) * dot(B[q], B[q])

    B, V = _sweeps((list(transpose(A)), list(identity(3))), rotate, is_negligible)
    _, B, V = zip(*_sorted([(-dot(b, b), b, v) for b, v in zip(B, V, strict=True)]), strict=True)
    return B, V


def _unit(v: Vector, least: Scalar, otherwise: Vector) -> Vector:
    v = jit.choose(dot(v, v) <= least * least, otherwise, v)
    return scale(1.0 / norm(v), v)


def _left_frame(B: Entries) -> tuple[tuple[Vector, Vector, Vector], Scalar]:
    """A right-handed frame along the first two columns, and the rounding level of a length."""
    noise = 4.0 * jit.epsilon(*B[0]) * norm(B[0])
    first = _unit(B[0], 0.0, (1.0, 0.0, 0.0))
    (x, y, z), (ex, ey, ez) = map(abs, first), identity(3)
    axis = jit.choose((x <= y) & (x <= z), ex, jit.choose(y <= z, ey, ez))
    second = _unit(sub(B[1], scale(dot(first, B[1]), first)), noise, cross(first, axis))
    return (first, second, cross(first, second)), noise


def svd3(A: Mat3) -> tuple[Matrix, Vector, Matrix]:
    """The singular value decomposition ``A = U diag(σ) Vᵀ``, as U, σ descending and V (not Vᵀ).

    Either determinant may be -1. Where σ_i is below rounding error, U is completed: u_0 is e_x, u_1
    is ``u_0 × e_i`` normalised for the smallest component i of u_0, and u_2 is ``u_0 × u_1``.
    """
    A, size = _balanced(by_rows(A))
    B, V = _orthogonal_columns(A)
    (first, second, third), noise = _left_frame(B)
    third = scale(jit.select(dot(third, B[2]) < -noise, -1.0, 1.0), third)
    return transpose((first, second, third)), tuple(size * norm(b) for b in B), transpose(V)


def closest_rotation(A: Mat3) -> Matrix:
    """The rotation nearest to A. For ``A = Σ b_i a_iᵀ`` it best maps the a_i onto the b_i."""
    B, V = _orthogonal_columns(_balanced(by_rows(A))[0])
    return mat_mul(transpose(_left_frame(B)[0]), (V[0], V[1], cross(V[0], V[1])))
