"""Small linear algebra over generic scalars.

A vector is a tuple and a matrix is a tuple of rows. Arguments may be any sequences, NumPy arrays
included. Structural zeros cost nothing once traced.
"""

import math
from collections.abc import Iterable
from typing import Any, TypeAlias

from .conventions import OperatorError
from .jit import Expr, Scalar, sqrt

Vector: TypeAlias = tuple[Scalar, ...]
Entries: TypeAlias = Any
"""A sequence of scalars, or a sequence of rows."""


class Matrix(tuple[Vector, ...]):
    """A matrix as a tuple of rows, indexed ``m[row, column]`` or ``m[row][column]``."""

    __slots__ = ()

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, tuple):
            return tuple.__getitem__(self, index)
        rows, column = tuple.__getitem__(self, index[0]), index[1]
        if not isinstance(index[0], slice):
            return rows[column]
        picked = tuple(row[column] for row in rows)
        return Matrix(picked) if isinstance(column, slice) else picked


def matrix(rows: Iterable[Iterable[Scalar]]) -> Matrix:
    """The matrix with these rows."""
    return Matrix(map(tuple, rows))


def by_rows(m: Entries, n: int = 3) -> Entries:
    """The rows of an n x n matrix that is given by its rows, or flat and column-major."""
    if hasattr(m[0], "__len__"):
        return m
    if len(m) != n * n:
        raise OperatorError(f"a flat {n}x{n} matrix must have {n * n} entries, not {len(m)}")
    return matrix((m[c * n + r] for c in range(n)) for r in range(n))


def divide(a: Scalar, b: Scalar) -> Scalar:
    """``a / b``, giving infinity or NaN on numbers too where Python would raise."""
    if isinstance(b, Expr) or b != 0:
        return a / b
    return a * math.copysign(math.inf, b)


def dot(a: Entries, b: Entries) -> Scalar:
    """``a · b``."""
    total: Scalar = 0.0
    for x, y in zip(a, b, strict=True):  # not `sum`, whose rounding depends on Python's version
        total = total + x * y
    return total


def minus_dot(total: Scalar, a: Entries, b: Entries) -> Scalar:
    """``total − a · b``, as a run of fused multiply-adds."""
    for x, y in zip(a, b, strict=True):
        total = total - x * y
    return total


def cross(a: Entries, b: Entries) -> Vector:
    """``a × b``."""
    (ax, ay, az), (bx, by, bz) = a, b
    return (ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx)


def add(a: Entries, b: Entries) -> Vector:
    """``a + b``."""
    return tuple(x + y for x, y in zip(a, b, strict=True))


def sub(a: Entries, b: Entries) -> Vector:
    """``a - b``."""
    return tuple(x - y for x, y in zip(a, b, strict=True))


def neg(v: Entries) -> Vector:
    """``-v``."""
    return tuple(-x for x in v)


def scale(s: Scalar, v: Entries) -> Vector:
    """``s v``."""
    return tuple(s * x for x in v)


def norm(v: Entries) -> Scalar:
    """The Euclidean length, with no rescaling against overflow."""
    return sqrt(dot(v, v))


def transpose(m: Entries) -> Matrix:
    """``mᵀ``."""
    return Matrix(zip(*m, strict=True))


def mat_vec(m: Entries, v: Entries) -> Vector:
    """``m v``."""
    return tuple(dot(row, v) for row in m)


def mat_t_vec(m: Entries, v: Entries) -> Vector:
    """``mᵀ v``."""
    return mat_vec(transpose(m), v)


def mat_mul(a: Entries, b: Entries) -> Matrix:
    """``a b``."""
    columns = transpose(b)
    return matrix((dot(row, column) for column in columns) for row in a)


def mat_scale(s: Scalar, m: Entries) -> Matrix:
    """``s m``."""
    return Matrix(scale(s, row) for row in m)


def identity(n: int) -> Matrix:
    """The n x n identity."""
    return matrix((float(r == c) for c in range(n)) for r in range(n))


ZERO3 = matrix([[0.0] * 3] * 3)


def blocks(a: Entries, b: Entries, c: Entries, d: Entries) -> Matrix:
    """The block matrix ``(a, b; c, d)``."""
    return Matrix((*left, *right) for left, right in zip((*a, *c), (*b, *d), strict=True))
