"""Fits a motion from rest to rest with few cubics, whose knots lie on whole milliseconds.

The fit is a least-squares cubic B-spline, so its acceleration is continuous. Its first and last
three control points are the motion's ends, where it therefore rests. The pieces that miss most
are halved, until all are within the tolerance.
"""

from collections.abc import Callable

import numpy as np

from ...trajectory import Trajectory

_FIRST_PIECES = 16
_SHARES = np.arange(6) / 6  # of each piece, at which the motion is sampled
_WORST = 0.2  # share of the largest miss, from which a piece is halved


def fitted(
    motion: Callable[[np.ndarray], np.ndarray],
    marks: np.ndarray,
    most: int,
    tolerances: np.ndarray,
    ranges: np.ndarray,
) -> Trajectory | None:
    """Returns a fit with at most `most` knots, or None if that is too few.

    Args:
        motion: Returns the (k, n) positions at k times.
        marks: Whole milliseconds, from 0 to the end, at which the motion changes its course. They
            become knots if there are few enough, and a motion of such cubics is then kept exactly.
        tolerances: For each joint, the miss that alone would use up the tolerance.
        ranges: (2, n): the lowest and highest positions. They must hold the motion's ends.
    """
    ticks = np.unique(np.rint(np.linspace(0, marks[-1], min(_FIRST_PIECES + 1, most))))
    if len(both := np.union1d(marks, ticks)) <= most:
        ticks = both
    at_marks = motion(1e-3 * marks)
    while True:
        times = (ticks[:-1, None] + np.diff(ticks)[:, None] * _SHARES).ravel()
        positions = np.concatenate([motion(1e-3 * times), at_marks])
        times = np.append(times, marks)
        fit, misses = _least_squares(1e-3 * ticks, 1e-3 * times, positions, ranges)
        worst = np.zeros(len(ticks) - 1)
        np.maximum.at(worst, ticks[1:-1].searchsorted(times), abs(misses) @ (1.0 / tolerances))
        if worst.max() <= 1.0:
            return fit
        worst[np.diff(ticks) < 2] = 0.0
        chosen = np.argsort(-worst)[: most - len(ticks)]
        chosen = chosen[worst[chosen] > max(0.5, _WORST * worst.max())]
        if not len(chosen):
            return None
        ticks = np.union1d(ticks, (ticks[chosen] + ticks[chosen + 1]) // 2)


def _least_squares(
    knots: np.ndarray, times: np.ndarray, positions: np.ndarray, ranges: np.ndarray
) -> tuple[Trajectory, np.ndarray]:
    """Returns the fit to samples that run from the start to the end, and its misses at them."""
    from scipy.interpolate import BSpline  # Slow to import, and seldom needed.
    from scipy.sparse.linalg import spsolve

    start = positions[0]
    way, padded = positions - start, np.pad(knots, 3, "edge")
    basis = BSpline.design_matrix(times, padded, 3).tocsc()
    points = np.zeros((len(knots) + 2, len(start)))
    points[-3:] = way[-1]
    free = basis[:, 3:-3]
    solution = spsolve((free.T @ free).tocsc(), free.T @ (way - basis @ points))
    points[3:-3] = solution.reshape(-1, len(start)).clip(*(ranges - start))  # The curve's hull.
    spline = BSpline(padded, points, 3)
    states = np.stack([start + spline(knots), spline(knots, 1), spline(knots, 2)], axis=1)
    states[[0, -1], 1:], states[-1, 0] = 0.0, positions[-1]
    return Trajectory(knots, states), basis @ points - way
