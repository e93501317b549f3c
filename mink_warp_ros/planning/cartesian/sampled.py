"""Functions of evenly spaced samples. SciPy has both, but would add 0.5 s to a node's start."""

import numpy as np

from glass_kernels.banded import solve_banded


class Spline:
    """The not-a-knot cubic spline through (k, n) points x at evenly spaced s, for k ≥ 5."""

    def __init__(self, s: np.ndarray, x: np.ndarray) -> None:
        # The second derivatives m obey m[i − 1] + 4 m[i] + m[i + 1] = 6 bends[i]. One cubic spans
        # the first two intervals, so there m is linear and m[1] is bends[1]. So too at the end.
        step = (s[-1] - s[0]) / (len(s) - 1)
        bends = np.diff(x, 2, axis=0) / step**2
        sums = 6.0 * bends[1:-1]
        sums[0] -= bends[0]
        sums[-1] -= bends[-1]
        inner = solve_banded(np.repeat([[4.0], [1.0]], len(sums), axis=1), sums)
        first, last = bends[0], bends[-1]
        m = np.vstack([2.0 * first - inner[0], first, inner, last, 2.0 * last - inner[-1]])
        slopes = np.diff(x, axis=0) / step - step * (2.0 * m[:-1] + m[1:]) / 6.0
        self._s, self._derivatives = s, (x[:-1], slopes, m[:-1], np.diff(m, axis=0) / step)

    def __call__(self, at: np.ndarray, order: int = 0) -> np.ndarray:
        """The derivative of that order, with a row for each of `at`."""
        piece = (np.searchsorted(self._s, at, "right") - 1).clip(0, len(self._s) - 2)
        past, value = (at - self._s[piece])[:, None], self._derivatives[3][piece]
        for lower in reversed(range(order, 3)):
            value = self._derivatives[lower][piece] + value * (past / (lower - order + 1))
        return value


def running_maximum(x: np.ndarray, size: int) -> np.ndarray:
    """The largest of x within ``size // 2`` places of each entry. `size` is odd."""
    most, covered = np.pad(x, size // 2, "edge"), 1
    while covered < size:
        shift = min(covered, size - covered)
        most, covered = np.maximum(most[:-shift], most[shift:]), covered + shift
    return most
