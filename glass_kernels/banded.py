"""A kernel for long banded systems, as in smoothing and splines, which spares SciPy's import."""

from functools import cache
from typing import Any

import numpy as np

from . import jit
from .jit import Scalar
from .vectors import dot

BANDS = 4
"""The diagonal, and three more on each side."""


def solve_banded(bands: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The x with ``A x = b``, for a symmetric positive definite A and b of shape (n, k).

    `bands` has up to `BANDS` rows of n: ``bands[d, i]`` is ``A[i + d, i]``, and is ignored where
    that lies outside A.
    """
    n, columns = b.shape
    rows = np.zeros((n, BANDS))
    for d, band in enumerate(bands[:n]):
        rows[: n - d, d] = band[: n - d]
    work = np.zeros((n * columns, BANDS))
    work[:, 0] = b.ravel()
    program()({"bands": rows, "work": work, "shape": np.array(b.shape, np.int32)}, columns)
    return work[:, 0].reshape(n, columns)


@cache
def program() -> jit.Program:
    """The solver's compiled program. Call it to compile ahead of the first `solve_banded`."""
    return jit.Program(jit.Kernel(_trace, jit.FLOAT64))


def _trace() -> None:
    """``A = L D Lᵀ`` by elimination, and back substitution. Each world takes one column of b."""
    shape, bands, work = jit.table("shape", jit.INT), jit.table("bands"), jit.rows("work", BANDS)
    n, column = shape[0], jit.world_row()

    def eliminate(i: Scalar, owed: Any) -> Any:
        """``owed[j]`` is what earlier columns take from row i + j: from b, and from each band."""
        place = i * shape[1] + column
        given = [work.load(place)[0], *(bands[i * BANDS + d] for d in range(BANDS))]
        y, pivot, *below = (x - taken for x, taken in zip(given, owed[0]))
        factors = [x / pivot for x in below]
        work.store([y / pivot, *factors], place)
        return [
            [total + factor * x for total, x in zip(row, [y, *below[j:], *[0.0] * BANDS])]
            for j, (row, factor) in enumerate(zip([*owed[1:], nothing], factors))
        ]

    def substitute(i: Scalar, later: Any) -> Any:
        place = (n - 1 - i) * shape[1] + column
        y, *factors = work.load(place)
        x = y - dot(factors, later)
        work.store([x, *factors], place)
        return [x, *later[:-1]]

    nothing = [0.0] * (1 + BANDS)
    jit.loop(n, eliminate, [nothing] * (BANDS - 1))
    jit.loop(n, substitute, [0.0] * (BANDS - 1))
