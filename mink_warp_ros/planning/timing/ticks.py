"""Parts of planned motions, whose pieces are cubics and whose knots lie on whole ticks."""

import numpy as np

from ...trajectory import Trajectory
from ..kernel.blend_timing import TICK


def ticks_of(seconds: float) -> int:
    return round(seconds / TICK)


def standing(q: np.ndarray, ticks: int = 0) -> Trajectory:
    """Returns the motion that stays at q. It has a single knot if it takes no time."""
    knots = np.zeros((2 if ticks else 1, 3, len(q)))
    knots[:, 0] = q
    return Trajectory(TICK * np.array([0, ticks][: len(knots)]), knots)


def states_at(motion: Trajectory, times: np.ndarray) -> np.ndarray:
    """Returns the (k, 3, n) knots that a motion would have at some times within it."""
    own = motion.times
    before = own.searchsorted(times + 1e-9) - 1
    after = np.minimum(before + 1, len(own) - 1)
    t = (times - own[before])[:, None]
    t *= t > 1e-9
    states = motion.knots[before]
    x, v, a = states.swapaxes(0, 1)
    change = (motion.knots[after, 2] - a) * t / (own[after] - own[before] + 1e-300)[:, None]
    x += t * (v + t * (0.5 * a + change / 6.0))
    v += t * (a + 0.5 * change)
    a += change
    return states


def cut(motion: Trajectory, first: int, last: int) -> Trajectory:
    """Returns the part of a motion between two ticks."""
    start, end = motion.times.searchsorted([(first + 0.5) * TICK, (last - 0.5) * TICK]).tolist()
    kept = slice(start - 1, max(end + 1, start))
    times, knots = motion.times[kept].copy(), motion.knots[kept].copy()
    if first == last:
        times, knots = times[:1], knots[:1]
    for side, time in ((0, first * TICK), (-1, last * TICK)):
        if abs(times.item(side) - time) > 0.5 * TICK:
            i = (start - 1, end - 1)[side]
            t, span = time - motion.times.item(i), motion.times.item(i + 1) - motion.times.item(i)
            state, jerk = motion.knots[i], (motion.knots[i + 1, 2] - motion.knots[i, 2]) / span
            taylor = np.array([[1.0, t, t * t / 2.0], [0.0, 1.0, t], [0.0, 0.0, 1.0]])
            knots[side] = taylor @ state + np.array([[t**3 / 6.0], [t * t / 2.0], [t]]) * jerk
        times[side] = time
    return Trajectory(times, knots)
