"""Trajectories in the forms that MoveIt's planners and clients give them.

Each is a `Trajectory` of points. The timing follows Kunz and Stilman (2012), on a grid.
"""

import numpy as np
from scipy.interpolate import BPoly

from mink_warp_ros import Trajectory

INTERVAL = 0.1  # s between MoveIt's points


def blended(corners, deviation=0.1, step=1e-3):
    """Points `step` apart on straight lines, whose corners are rounded by circular arcs."""
    corners, points = np.array(corners, float), [np.array(corners[:1], float)]
    for a, b, c in zip(corners, corners[1:], corners[2:]):
        before, after = np.linalg.norm(b - a), np.linalg.norm(c - b)
        u, w = (b - a) / before, (c - b) / after
        half = np.arccos(u @ w) / 2
        reach = min(before / 2, after / 2, deviation * np.sin(half) / (1 - np.cos(half)))
        radius = reach / np.tan(half)
        centre = b + (w - u) / np.linalg.norm(w - u) * radius / np.cos(half)
        angles = np.linspace(0, 2 * half, 20_000)[:, None]
        points.append(
            centre + (b - reach * u - centre) * np.cos(angles) + radius * u * np.sin(angles)
        )
    points = np.vstack([*points, corners[-1:]])
    s = np.append(0, np.cumsum(np.linalg.norm(np.diff(points, axis=0), axis=1)))
    even = np.linspace(0, s[-1], int(s[-1] / step) + 3)
    return np.column_stack([np.interp(even, s, x) for x in points.T])


def time_optimal(corners, velocity, acceleration):
    """As `TimeOptimalTrajectoryGeneration` gives it, resampled, with a last piece of any length.

    Its accelerations step, and are not zero at its ends. Its last velocity is tiny, but not zero.
    """
    x = blended(corners)
    step = np.linalg.norm(x[1] - x[0])
    d1 = np.gradient(x, step, axis=0)
    d2 = np.gradient(d1, step, axis=0)
    squares = np.minimum((velocity / (abs(d1) + 1e-9)) ** 2, acceleration / (abs(d2) + 1e-9)).min(1)
    squares[[0, -1]] = 0.0, 1e-10
    for order in (range(len(x)), range(len(x))[::-1]):
        for i, j in zip(order, order[1:]):
            gain = ((acceleration - abs(d2[i]) * squares[i]) / (abs(d1[i]) + 1e-9)).min()
            squares[j] = min(squares[j], squares[i] + 2 * step * max(gain, 0.0))
    speeds = np.sqrt(squares)
    passed = np.append(0, np.cumsum(2 * step / (speeds[:-1] + speeds[1:])))
    times = np.append(np.arange(0, passed[-1], INTERVAL), passed[-1])
    i = np.minimum(passed.searchsorted(times, "right") - 1, len(x) - 2)
    t, push = (times - passed[i])[:, None], (np.diff(squares) / (2 * step))[i, None]
    speed, way = speeds[i, None] + push * t, t * (speeds[i, None] + push * t / 2)
    positions = x[i] + way / step * (x[i + 1] - x[i])
    rates = d1[i] * speed, d1[i] * push + d2[i] * speed**2
    return Trajectory(times, np.stack([positions, *rates], axis=1))


def jerk_limited(start, goal, seconds):
    """Samples of a motion with continuous acceleration, as after Ruckig's smoothing."""
    times = np.append(np.arange(0, seconds - 1e-9, INTERVAL), seconds)
    shape = BPoly.from_derivatives([0, seconds], [[0, 0, 0], [1, 0, 0]])
    knots = np.stack([np.outer(shape(times, d), goal - start) for d in range(3)], axis=1)
    knots[:, 0] += start
    return Trajectory(times, knots)


def differenced(points):
    """With rates from backward differences and a last point at rest, as in Pilz's LIN and CIRC."""
    x, spans = points.knots[:, 0], np.diff(points.times)[:, None]
    v = np.vstack([0 * x[0], np.diff(x, axis=0) / spans])
    a = np.vstack([0 * x[0], np.diff(v, axis=0) / spans])
    v[-1] = a[-1] = 0.0
    return Trajectory(points.times, np.stack([x, v, a], axis=1))


def controller_curve(points):
    """What a trajectory controller makes of points, as a function of time."""
    return BPoly.from_derivatives(points.times, points.knots)
