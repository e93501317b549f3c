"""Sequences whose length is known only at run time, and the two loops over them.

A formula says what to combine (`fold`) and what to produce (`tabulate`). Its tier (a thread, a warp
or a block) decides which thread does which part, by setting `folding` while it traces.
"""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from . import jit
from .jit import Expr, Scalar
from .vectors import Entries

BLOCK_SLOTS = 256
"""The number of partial results that a block keeps, whatever its number of threads."""

Term = Callable[[Scalar], Any]
Combine = Callable[[Any, Any], Any]


@dataclass(frozen=True)
class Span:
    """A traced sequence: entry i is ``at(i)``, for a traced `length`."""

    length: Scalar
    at: Term

    def __getitem__(self, index: Scalar) -> Any:
        return self.at(index)


def length(x: Entries, n: Scalar = None) -> Scalar:
    """The number of entries to use: n if it is given, else all of x."""
    return n if n is not None else x.length if isinstance(x, Span) else len(x)


def fold_serially(n: Scalar, term: Term, combine: Combine, neutral: Any, slots: int) -> Any:
    """The `fold` of a single thread, which takes the terms in order and needs no `slots`."""
    return jit.loop(n, lambda i, total: combine(total, term(i)), neutral)


folding: ContextVar[Callable[..., Any]] = ContextVar("glass_folding", default=fold_serially)


def fold(n: Scalar, term: Term, combine: Combine, neutral: Any, slots: int = BLOCK_SLOTS) -> Any:
    """``term(0), ..., term(n - 1)`` combined, in an order that depends on the tier.

    A term is a scalar or a flat tuple of them. `combine` must be commutative and associative.
    """
    if isinstance(n, Expr):
        return folding.get()(n, term, combine, neutral, slots)
    total = neutral
    for i in range(n):
        total = combine(total, term(i))
    return total


def tabulate(n: Scalar, entry: Term) -> Any:
    """``(entry(0), ..., entry(n - 1))``; for a traced n, a `Span` that the wrapper writes out."""
    return Span(n, entry) if isinstance(n, Expr) else tuple(entry(i) for i in range(n))
