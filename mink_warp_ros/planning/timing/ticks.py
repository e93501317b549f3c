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
    ends = TICK * np.array([first, last] if last > first else [first])
    inner = slice(*motion.times.searchsorted([(first + 0.5) * TICK, (last - 0.5) * TICK]).tolist())
    states = states_at(motion, ends)
    times = np.concatenate([ends[:1], motion.times[inner], ends[1:]])
    return Trajectory(times, np.concatenate([states[:1], motion.knots[inner], states[1:]]))
