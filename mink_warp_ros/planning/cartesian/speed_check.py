"""Finds where a timed tool path is slower than it was asked to be."""

import numpy as np

from .segments import Segments

_KEPT = 0.95  # of the speed, from which it counts as kept
_DIP = 0.02  # of the speed: a fall and rise by this much is not part of starting or stopping


def shortfall(
    lines: Segments,
    speed: float,
    times: np.ndarray,
    positions: np.ndarray,
    distances: np.ndarray,
    is_capped: np.ndarray,
) -> str:
    """Returns a clause with the tool's lowest speed, or "" if it keeps `speed`.

    Starting from rest and coming to rest do not count, nor do lines on which the tool only turns.

    Args:
        times: (k,) seconds, of the knots.
        positions: (k, frames, 3): the tools there.
        distances: (k,) metres along the path.
        is_capped: (k − 1,): whether each piece is as fast as the speed or a limit lets it be.
    """
    speeds = np.linalg.norm(np.diff(positions, axis=0), axis=-1).max(axis=1) / np.diff(times)
    middles = 0.5 * (distances[:-1] + distances[1:])
    rim = np.minimum(np.maximum.accumulate(speeds), np.maximum.accumulate(speeds[::-1])[::-1])
    under_way = np.flatnonzero(is_capped | (speeds < rim - _DIP * speed) | (speeds == speeds.max()))
    pieces = np.arange(under_way[0], under_way[-1] + 1)
    pieces = pieces[lines.shifts_at(middles[pieces])]
    if not len(pieces) or speeds[pieces].min() >= _KEPT * speed:
        return ""
    slowest = pieces[speeds[pieces].argmin()]
    digits = 3 if speed >= 0.01 else 6
    return (
        f"the tool's lowest speed is {speeds[slowest]:.{digits}f} m/s, near pose "
        f"{lines.pose_near(middles[slowest])}, where {speed:g} m/s was asked for"
    )
