"""Judges a stream of trajectories as joint_trajectory_controller would follow it.

It shares no code with the controller: SciPy evaluates the cubic Hermite spline through the
controller's state at receipt and the points of the message.
"""

import numpy as np
from scipy.interpolate import PPoly

SLACK = 1e-3  # relative, on accelerations: they are second differences over as little as 1 µs
_SHARES = np.linspace(0, 1, 9)[:, None]  # of each piece, at which it is sampled


def hermite_spline(times, positions, velocities):
    """SciPy's `CubicHermiteSpline`, without the conversions that take most of its time."""
    times, x, v = (np.array(each, float) for each in (times, positions, velocities))
    spans = (times[1:] - times[:-1])[:, None]
    assert (spans > 0).all() and np.isfinite(x).all() and np.isfinite(v).all()
    slopes = (x[1:] - x[:-1]) / spans
    bend = (v[:-1] + v[1:] - 2 * slopes) / spans
    powers = [bend / spans, (slopes - v[:-1]) / spans - bend, v[:-1], x[:-1]]
    return PPoly.construct_fast(np.array(powers), times)


def check_spline(times, positions, velocities, limits):
    """Asserts (lower, upper, speed, acceleration) along the whole spline, and returns it."""
    lower, upper, speed, acceleration = limits
    assert not np.any(velocities[-1])
    spline = hermite_spline(times, positions, velocities)
    spans = spline.x[1:] - spline.x[:-1]
    dense = (spline.x[:-1] + _SHARES * spans).ravel()
    q = spline(dense)
    assert (q >= np.minimum(lower, positions[0]) - 1e-9).all()
    assert (q <= np.maximum(upper, positions[0]) + 1e-9).all()
    assert (abs(spline(dense, 1)) <= speed * (1 + 1e-6)).all()
    at_start = 2 * spline.c[1]
    at_end = at_start + 6 * spline.c[0] * spans[:, None]
    assert (np.maximum(abs(at_start), abs(at_end)) <= acceleration * (1 + SLACK)).all()
    return spline


def check_message(message, limits):
    """One JointTrajectory on its own. Returns its times, positions and velocities."""
    points = message.points
    times = np.array([p.time_from_start.sec + 1e-9 * p.time_from_start.nanosec for p in points])
    positions = np.array([p.positions for p in points])
    velocities = np.array([p.velocities for p in points])
    assert times[0] >= 0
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


class CycleJudge:
    """joint_trajectory_controller cycle by cycle, over an arm that does what it was told `lag` ago.

    Written from the controller's source (ros2_controllers 4.42), and shares no code with sim_node.

    Args:
        wander: The most seconds by which a cycle runs late, as on a wall clock. The trajectory's
            clock follows the measured period, and the command looks ahead by the nominal one.

    Attributes:
        time, stamp: When the last cycle was due, and when it ran.
        commands: The position that each cycle wrote.
        factor: The speed scaling factor.
        dropped: How many messages had ended before they arrived.
    """

    def __init__(self, start, now, rate=500, from_desired=False, lag=0.0, wander=0.0):
        self.period, self.from_desired, self.time = 1 / rate, from_desired, now
        self.factor, self.active, self.dropped = 1.0, True, 0
        self._delay = round(lag * rate)
        self._written = [np.array([start, np.zeros(len(start))], float)] * (2 + self._delay)
        self._inbox, self._curve = [], None
        self._wander, self._rng = wander, np.random.default_rng(0)
        self._lateness = [0.0] * len(self._written)

    @property
    def stamp(self):
        return self.time + self._lateness[-1]

    @property
    def periods(self):
        """The measured seconds between each two cycles."""
        return self.period + np.diff(self._lateness)

    @property
    def commands(self):
        return np.array(self._written)[:, 0]

    @property
    def command(self):
        return self._written[-1][0]

    @property
    def position(self):
        """Of the arm, as the last cycle read it."""
        return self._written[-2 - self._delay][0]

    @property
    def reference(self):
        """The position and velocity at the trajectory's clock, as `controller_state` has them."""
        if self._curve is None:
            return np.array([self.command, 0 * self.command])
        time = min(self._clock, self._curve.x[-1])
        return np.array([self._curve(time), self._curve(time, 1) * (time < self._curve.x[-1])])

    @property
    def is_through(self):
        return self._curve is None or self._clock + self._ahead() >= self._curve.x[-1]

    def _ahead(self):
        return self.period

    def deliver(self, arrival, stamp, times, positions, velocities):
        """`times` count from `stamp`, or with a stamp of 0 from the cycle that takes it up."""
        if stamp and stamp + times[-1] < arrival:
            self.dropped += 1
        else:
            self._inbox.append((arrival, stamp, times, positions, velocities))

    def run_until(self, end):
        sampled = []  # the times on the present curve of the cycles that are yet to be written
        while self.time + self.period <= end:
            self.time += self.period
            self._lateness.append(self._wander and self._rng.uniform(0, self._wander))
            period, newest = self.period + self._lateness[-1] - self._lateness[-2], None
            while self._inbox and self._inbox[0][0] <= self.stamp:
                newest = self._inbox.pop(0)
            if not self.active:
                self._curve = None
            elif newest:
                self._write(sampled)
                self._curve, self._clock = self._spline(*newest[1:]), self.stamp
            elif self._curve:
                self._clock += period * self._factor_in_use()
            if self._curve:
                sampled.append(min(self._clock + self._ahead(), self._curve.x[-1]))
            else:
                self._written.append((self.command, np.zeros(len(self.command))))
        self._write(sampled)

    def _factor_in_use(self):
        return self.factor

    def _write(self, times):
        if times:
            self._written.extend(zip(self._curve(times), self._curve(times, 1)))
            times.clear()

    def _spline(self, stamp, times, positions, velocities):
        times = (stamp or self.stamp) + np.asarray(times)
        if self.from_desired:
            since, (q, v) = self.time - self.period + self._lateness[-2], self._written[-1]
        else:
            since, (q, v) = self.stamp, self._written[-1 - self._delay]
        if since < times[0]:
            times, positions, velocities = [since, *times], [q, *positions], [v, *velocities]
        if len(times) == 1:  # It is held.
            times, positions, velocities = (
                [times[0] - 1, *times],
                [*positions] * 2,
                [*velocities] * 2,
            )
        return hermite_spline(times, positions, velocities)

    def rates(self, order):
        """By the measured periods: velocities for 1, accelerations for 2, jerks for 3."""
        rates, spans = self.commands, self.periods[:, None]
        for _ in range(order):
            rates, spans = np.diff(rates, axis=0) / spans, (spans[1:] + spans[:-1]) / 2
        return rates

    def peaks(self, *limits):
        """The largest per-cycle speed, acceleration and so on, as shares of these limits."""
        return tuple((abs(self.rates(k)) / most).max() for k, most in enumerate(limits, 1))
