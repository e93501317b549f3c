"""Runs the map's kernels. They hold no model and no size, so each is compiled once for all maps."""

from collections.abc import Callable
from functools import cache

import numpy as np

from glass_kernels import jit
from glass_kernels.jit import Scalar

from ...runtime.kernels import traced

Trace = Callable[[], None]


@cache
def program(trace: Trace) -> jit.Program:
    """Returns the program of a trace."""
    return jit.Program(traced(trace, "a camera's map"))


def run(trace: Trace, count: int, /, **arrays: np.ndarray) -> None:
    """Runs a kernel on `count` rows of the arrays that it declares."""
    if count:
        program(trace).run(arrays, count)


def entries(key: str, count: int) -> list[Scalar]:
    """Returns, in a trace, the first `count` numbers of a table."""
    return [jit.table(key)[i] for i in range(count)]


def loaded(key: str, kind: jit.Kind | None = None) -> Scalar:
    """Returns, in a trace, this row's entry of a flat array."""
    return jit.rows(key, 1, kind).load()[0]
