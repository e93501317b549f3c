"""Finds the time at which a curve passes a state. That is how far a driver has got with it."""

import numpy as np

from mink_warp_ros.trajectory import Trajectory

_VELOCITY_WEIGHT = 0.05  # s: tells the way there from the way back
_SAMPLES = 48
_MOST_STEPS = 8
_EXACT = 1e-8  # rad or m
_TIE = 1e-9  # rad or m per second from the guess, which decides only where the curve stands


def locate(
    curve: Trajectory, state: np.ndarray, low: float, high: float, guess: float
) -> tuple[float, float]:
    """Returns the time in [low, high] at which the curve is nearest to a state, and how near.

    Positions alone do not tell two passes apart, so the first of those counts.

    Args:
        state: (1, n) positions, or (2, n) with velocities. Whole turns do not count.
    """
    weights = np.array([[1.0], [_VELOCITY_WEIGHT]])[: len(state)]

    def misses(times: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        """Returns the weighted differences from the state, and their derivatives by the time."""
        values = np.stack(curve.at(times), axis=1)
        apart = values[:, : len(state)] - state
        apart[:, 0] -= 2 * np.pi * np.rint(apart[:, 0] / (2 * np.pi))
        return weights * apart, weights * values[:, 1 : len(state) + 1]

    def descend(time: float) -> tuple[float, float]:
        """Returns the end of Gauss-Newton steps from that time, and its miss."""
        (apart,), (slope,) = misses(time)
        for _ in range(_MOST_STEPS):
            step = -float(np.vdot(apart, slope)) / (float(np.vdot(slope, slope)) + 1e-30)
            later = min(max(time + step, low, time - reach), high, time + reach)
            if abs(later - time) * abs(slope).max() < _EXACT:
                break
            (closer,), (slope,) = misses(later)
            if np.vdot(closer, closer) > np.vdot(apart, apart):
                break
            time, apart = later, closer
        return time, float(abs(apart).max())

    reach, guess = (high - low) / (_SAMPLES - 1), min(max(guess, low), high)
    if len(state) > 1 and (found := descend(guess))[1] < 10 * _EXACT:
        return found
    times = np.append(np.linspace(low, high, _SAMPLES), guess)
    offsets = misses(times)[0]
    distances = np.linalg.norm(offsets, axis=(1, 2))
    if len(state) == 1:
        spacing = np.linalg.norm(np.diff(offsets[:-1], axis=0), axis=(1, 2)).max()
        is_pass = (np.diff(distances[:-1]) > 0.0) & (distances[:-2] <= distances.min() + spacing)
        if is_pass.any():
            return descend(times.item(is_pass.argmax()))
    return descend(times.item((distances + _TIE * abs(times - guess)).argmin()))
