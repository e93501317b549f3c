"""The moving average by which tracking and jogging keep the jerk limits. Moves need none.

Averaging over the last T seconds turns each step of acceleration, which is 2a at most, into a ramp
with a jerk of 2a/T. An average is inside whatever range the curve is inside, so it keeps the limits
of position, velocity and acceleration, and never overshoots. It runs T/2 behind, and cuts a corner
by aT²/24 at most. The curve's pieces are quadratics, so those of its average are cubics, which a
trajectory controller reproduces exactly.
"""

import math

import numpy as np

from mink_warp_ros.trajectory import Trajectory

LONGEST_SMOOTHING = 0.1  # s: with more, the robot would answer late. It accelerates less instead.


def averaging_time(acceleration: np.ndarray, jerk: np.ndarray, corner: float) -> float:
    """Returns T in seconds, rounded up to a microsecond. It is 0 without a jerk limit.

    If it is too short for a joint's acceleration, that has to be lowered to jT/2. `corner` is the
    most by which the joints, summed, may cut a corner, in rad or m.
    """
    time = min(float((2 * acceleration / jerk).max()), LONGEST_SMOOTHING)
    while time and np.minimum(acceleration, 0.5 * jerk * time).sum() * time**2 / 24 > corner:
        time *= 0.95
    return math.ceil(time * 1e6) * 1e-6


def averaged(curve: Trajectory, time: float, since: float) -> Trajectory:
    """Returns the average over `time` of a curve of quadratics, from its knot at `since` on.

    The curve ends at rest. It begins at rest too, or else at least `time` before `since`.
    """
    origin, width = curve.times[0], round(time * 1e6)
    own = np.rint((curve.times - origin) * 1e6)  # microseconds
    ticks = np.union1d(own, own + width)
    ticks = ticks[ticks.searchsorted(round((since - origin) * 1e6)) :]

    # Relative to the first knot, so that the differences below keep their digits.
    x, v = curve.knots[:, 0] - curve.knots[0, 0], curve.knots[:, 1]
    span = 1e-6 * np.diff(own)[:, None]
    a, areas = np.zeros((2, *x.shape))
    a[:-1] = np.diff(v, axis=0) / span
    np.cumsum(span * (x[:-1] + span * (v[:-1] / 2 + span * a[:-1] / 6)), 0, out=areas[1:])

    ends = np.maximum([ticks, ticks - width], 0)
    piece = own.searchsorted(ends, "right") - 1
    t, x, v, a = 1e-6 * (ends - own[piece])[..., None], x[piece], v[piece], a[piece]
    area, position = areas[piece] + t * (x + t * (v / 2 + t * a / 6)), x + t * (v + t * a / 2)
    knots = np.stack([area[0] - area[1], position[0] - position[1]], axis=1) / time
    knots[:, 0] += curve.knots[0, 0]
    knots[-1] = curve.knots[-1]
    return Trajectory(origin + 1e-6 * ticks, knots)


def unaveraged(state: np.ndarray, time: float) -> np.ndarray:
    """Returns the parabola whose average over `time` is in a state, as knots `time` ago and now.

    With that parabola as its past, tracking goes on from a move with no step in acceleration.

    Args:
        state: (3, n) positions, velocities and accelerations.
    """
    ends = [[[1.0, t, time * time / 12.0], [0.0, 1.0, t]] for t in (-0.5 * time, 0.5 * time)]
    return np.array(np.array(ends) @ state)
