"""Reductions for sampling controllers, over the first n entries of x (all, if n is None)."""

import math
import operator
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

from . import jit
from .conventions import Length, Real, Shape, VecN
from .folds import BLOCK_SLOTS, Term, fold, length, tabulate
from .jit import Scalar
from .vectors import Entries

LaneKeys = Annotated[Any, Shape(("lanes",))]
LaneIndices = Annotated[Any, Shape(("lanes",), integer=True)]

_EMPTY = 2**32 - 1
_FEW_SLOTS = 32


class Extremum(NamedTuple):
    """The index and the value of the largest or smallest entry."""

    index: Scalar  # type: ignore[assignment]
    value: Scalar


def _weights(n: Scalar, alpha: Scalar, x: Entries) -> tuple[Scalar, Term, Scalar]:
    """``M = max α x_i``, the function ``exp(α x_i - M)`` of i, and its sum.

    The difference is taken before α is applied, so the largest weight is exactly 1 even where
    the compiler fuses a product into a sum.
    """
    sign = jit.select(alpha < 0.0, -1.0, 1.0)
    peak = fold(n, lambda i: sign * x[i], jit.maximum, -math.inf)

    def weight(i: Scalar) -> Scalar:
        return jit.exp(abs(alpha) * (sign * x[i] - peak))

    return abs(alpha) * peak, weight, fold(n, weight, operator.add, 0.0)


def softmax(n: Length, alpha: Real, x: VecN) -> Any:
    """The weights ``y_i = exp(α x_i) / Σ exp(α x_j)`` of x's first n entries. α < 0 suits costs.

    An ``α x_i`` of -∞ gets no weight. A NaN, a +∞, or nothing but -∞ makes every weight NaN.
    """
    n = length(x, n)
    _, weight, total = _weights(n, alpha, x)
    return tabulate(n, lambda i: weight(i) / total)


def logsumexp(n: Length, alpha: Real, x: VecN) -> Scalar:
    """``ln Σ exp(α x_j)`` over x's first n entries, not divided by α. NaN where `softmax` is."""
    peak, _, total = _weights(length(x, n), alpha, x)
    return peak + jit.log(total)


_Beats = Callable[[Scalar, Scalar], Scalar]


def _winner(n: Scalar, keys: Entries, index: Term, beats: _Beats, slots: int) -> Extremum:
    """The pair (index(i), keys[i]) whose key `beats` the others. NaN and empty lanes never win."""

    def candidate(i: Scalar) -> Extremum:
        key = keys[i]
        return Extremum(jit.select(key == key, index(i), _EMPTY), key)

    def better(a: Extremum, b: Extremum) -> Extremum:
        ahead = beats(b.value, a.value) | (
            (b.value == a.value) & (_unsigned(b.index) < _unsigned(a.index))
        )
        return jit.choose((b.index != _EMPTY) & (ahead | (a.index == _EMPTY)), b, a)

    return fold(n, candidate, better, Extremum(_EMPTY, math.nan), slots)


def _extremum(n: Scalar, x: Entries, beats: _Beats, slots: int, with_value: bool) -> Any:
    index, value = _winner(length(x, n), x, lambda i: i, beats, slots)
    none = index == _EMPTY
    index = jit.select(none, 0, index)
    if not with_value:
        return index
    return Extremum(index, jit.select(none, jit.branch(length(x) > 0, lambda: x[0], value), value))


def argmax(n: Length, x: VecN, *, with_value: bool = False) -> Any:
    """The index of the largest entry; `with_value`, that and the entry.

    The lowest index wins a tie and NaN is skipped. If all are NaN, the answer is entry 0.
    """
    return _extremum(n, x, operator.gt, BLOCK_SLOTS, with_value)


def argmin(n: Length, x: VecN, *, with_value: bool = False) -> Any:
    """The index of the smallest entry, by the rules of `argmax`."""
    return _extremum(n, x, operator.lt, BLOCK_SLOTS, with_value)


def argmax_fast(n: Length, x: VecN, *, with_value: bool = False) -> Any:
    """`argmax`, for which a block uses an eighth of the shared memory and at most 32 threads."""
    return _extremum(n, x, operator.gt, _FEW_SLOTS, with_value)


def argmin_fast(n: Length, x: VecN, *, with_value: bool = False) -> Any:
    """`argmin`, for which a block uses an eighth of the shared memory and at most 32 threads."""
    return _extremum(n, x, operator.lt, _FEW_SLOTS, with_value)


def _unsigned(index: Scalar) -> Scalar:
    return jit.cast(index, jit.INT) & _EMPTY


def argmax_pair(key: LaneKeys, index: LaneIndices, *, with_value: bool = False) -> Any:
    """The index that goes with the largest key; `with_value`, that and the key.

    In the warp tier each lane passes its own pair. Elsewhere, pass the pairs as two sequences.
    The index 2³² - 1 (or -1) marks an empty lane, and is the result if every lane is empty or NaN.
    """
    winner = _winner(length(key), key, lambda i: _unsigned(index[i]), operator.gt, _FEW_SLOTS)
    return winner if with_value else winner.index


def argmin_pair(key: LaneKeys, index: LaneIndices, *, with_value: bool = False) -> Any:
    """The index that goes with the smallest key, by the rules of `argmax_pair`."""
    winner = _winner(length(key), key, lambda i: _unsigned(index[i]), operator.lt, _FEW_SLOTS)
    return winner if with_value else winner.index
