"""Judges a stream of trajectories as joint_trajectory_controller would follow it.

It shares no code with the governor: the curve is SciPy's cubic Hermite spline through the
controller's state at receipt and the points of the message.
"""

import numpy as np
from scipy.interpolate import CubicHermiteSpline

SLACK = 1e-3  # relative, on accelerations: they are second differences over as little as 1 µs


def check_spline(times, positions, velocities, limits):
    """Asserts (lower, upper, speed, acceleration) along the whole spline, and returns it."""
    lower, upper, speed, acceleration = limits
    assert np.isfinite(positions).all() and np.isfinite(velocities).all()
    assert (np.diff(times) > 0).all()
    assert not np.any(velocities[-1])
    spline = CubicHermiteSpline(times, positions, velocities)
    dense = np.linspace(times[:-1], times[1:], 9).ravel()
    q = spline(dense)
    assert (q >= np.minimum(lower, positions[0]) - 1e-9).all()
    assert (q <= np.maximum(upper, positions[0]) + 1e-9).all()
    assert (abs(spline(dense, 1)) <= speed * (1 + 1e-6)).all()
    at_start = 2 * spline.c[1]
    at_end = at_start + 6 * spline.c[0] * np.diff(times)[:, None]
    assert (np.maximum(abs(at_start), abs(at_end)) <= acceleration * (1 + SLACK)).all()
    return spline


def check_message(message, limits):
    """One JointTrajectory on its own. Returns its times, positions and velocities."""
    assert (message.header.stamp.sec, message.header.stamp.nanosec) == (0, 0)
    points = message.points
    times = np.array([p.time_from_start.sec + 1e-9 * p.time_from_start.nanosec for p in points])
    positions = np.array([p.positions for p in points])
    velocities = np.array([p.velocities for p in points])
    assert times[0] > 0
    check_spline(times, positions, velocities, limits)
    return times, positions, velocities


class Follower:
    """A controller that interpolates from its desired state, and asserts the limits."""

    def __init__(self, start, limits):
        self.limits, self._rest = limits, np.array(start, dtype=float)
        self._spline, self._since = None, 0.0

    def state(self, now):
        if self._spline is None or now - self._since >= self._spline.x[-1]:
            return self._rest, np.zeros_like(self._rest)
        return self._spline(now - self._since), self._spline(now - self._since, 1)

    def receive(self, now, times, positions, velocities):
        q, v = self.state(now)
        knots = np.r_[0, times], np.vstack([q, positions]), np.vstack([v, velocities])
        self._spline, self._since = check_spline(*knots, self.limits), now
        self._rest = np.array(positions[-1])
