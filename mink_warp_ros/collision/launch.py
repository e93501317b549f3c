"""Runs kernels that hold no model and no size, and so are compiled once: those of BVHs and maps."""

from collections.abc import Callable, Iterable
from functools import cache

import numpy as np

from glass_kernels import jit
from glass_kernels.jit import Scalar

from ..runtime.kernels import traced

Trace = Callable[[], None]


@cache
def program(trace: Trace) -> jit.Program:
    """Returns the program of a trace."""
    return jit.Program(traced(trace))


def compile_all(traces: Iterable[Trace]) -> None:
    """Builds some programs now, ahead of their first use."""
    with jit.compiling_together():
        for trace in traces:
            program(trace)


def run(trace: Trace, count: int, /, **arrays: np.ndarray) -> None:
    """Runs a kernel on `count` rows of the arrays that it declares."""
    if count:
        built = program(trace)
        own = {key: key.allocate() for key in built.kernel.arrays if type(key) is jit.Array}
        built.run(arrays | own, count)


def entries(key: str, count: int) -> list[Scalar]:
    """Returns, in a trace, the first `count` numbers of a table."""
    return [jit.table(key)[i] for i in range(count)]


def loaded(key: str, kind: jit.Kind | None = None) -> Scalar:
    """Returns, in a trace, this row's entry of a flat array."""
    return jit.table(key, kind)[jit.world_row()]


def beside(key: str, kind: jit.Kind | None = None) -> Callable[[int, int], Scalar]:
    """Returns, in a trace, the function that reads an image some rows and columns from this pixel.

    The table "layout" has the index of the pixel of the batch's first row, and the image's stride.
    """
    image, layout, pixel = jit.table(key, kind), jit.table("layout", jit.INT), jit.world_row()
    return lambda rows, columns: image[pixel + (layout[0] + rows * layout[1] + columns)]
