"""The timing of a path, as straight runs at constant velocity joined by blends.

A blend changes the velocity by Δv around the time at which the runs would meet. Its acceleration
rises for a time `ramp`, stays, and falls again, so that it peaks at Δv / `push` and its jerk is
Δv / (`push` · `ramp`). It lasts `push` + `ramp`, and stays within the triangle of its corner and
the two runs, so it keeps the joints' ranges. The ends are corners with a run at rest on one side.
A straight move is then the time-optimal S-curve along its line. A doubled corner is a stop.

All times are whole ticks. That keeps pieces long enough for a controller to interpolate them.
"""

from functools import reduce

from glass_kernels import jit
from glass_kernels.jit import FLOAT64, Points, Scalar
from glass_kernels.vectors import add, scale, sub

from ...model.kinematics import Vector
from .layout import MAX_CORNERS, MAX_KNOTS
from .path import Path

TICK = 1e-3
"""Seconds."""

_ROUNDS = 10  # of slowing the runs that are too short for their blends
_CLOSE = 1.003  # the ratio of times at which that has converged


class Blends:
    """Times the versions of a path, within (3, n) limits of velocity, acceleration and jerk.

    Run k leads to corner k. Runs 0 and `count` are at rest. Times here are in ticks.

    Attributes:
        knots: What `write_knots` wrote: seconds, positions, velocities and accelerations.
    """

    def __init__(self, path: Path, limits: Points) -> None:
        self._path = path
        self._n = limits.width
        self._inverses = [[TICK ** -(k + 1) / x for x in limits[k]] for k in range(3)]
        self.knots = Points(MAX_KNOTS + 1, 1 + 3 * self._n)
        self._ways, self._velocities = (Points(MAX_CORNERS + 2, self._n) for _ in range(2))
        self._fastest, self._wanted, self._runs, self._pushes, self._ramps = (
            jit.Array(MAX_CORNERS + 2, FLOAT64) for _ in range(5)
        )

    def least_ticks(self, way: Vector) -> Scalar:
        """Returns the ticks that a displacement takes at full velocity."""
        return self._worst(way, 0)

    @jit.subroutine
    def lower_bound(self, version: Scalar) -> Scalar:
        """Returns the seconds that a version needs at full velocity. Call it before `duration`."""
        path, total = self._path, jit.Variable(0.0, FLOAT64)
        for i in jit.span(path.counts[version] - 1):
            way = self._ways[i + 1] = sub(path.corner(version, i + 1), path.corner(version, i))
            ticks = self._fastest[i + 1] = jit.maximum(self.least_ticks(way), 1.0)
            total.value += ticks
        return TICK * total.value

    @jit.subroutine
    def duration(self, count: Scalar) -> Scalar:
        """Time the `count` corners that `lower_bound` last read. Returns seconds."""
        self._velocities[0] = self._velocities[count] = [0.0] * self._n
        for i in jit.span(count - 1):
            self._wanted[i + 1] = self._fastest[i + 1]
            self._set_run(i + 1, self._fastest[i + 1])
        self._slow_down(count)
        self._round_up(count)
        total = jit.Variable(self._half(0) + self._half(count - 1))
        for i in jit.span(count - 1):
            total.value += self._runs[i + 1]
        return TICK * total.value

    def _slow_down(self, count: Scalar) -> None:
        """Approach the times at which each run just holds its halves of two blends."""
        for _ in jit.span(_ROUNDS):
            for k in jit.span(count):
                self._pushes[k], self._ramps[k] = self._needs(k)
            settled = jit.Variable(True)
            for i in jit.span(count - 1):
                run, needed = self._wanted[i + 1], self._half(i) + self._half(i + 1)
                # A blend shortens as its run slows, at most in proportion: meet half way.
                better = jit.maximum(jit.sqrt(run * needed), self._fastest[i + 1])
                with jit.when((better > _CLOSE * run) | (run > _CLOSE * better)):
                    settled.value, self._wanted[i + 1] = False, better
                    self._set_run(i + 1, better)
            jit.leave_if(settled.value)

    def _round_up(self, count: Scalar) -> None:
        """Lengthen blends, and runs to hold them, until every limit is kept.

        It ends, since blends only grow, by whole ticks, and Δv is at most twice the limit.
        """
        for k in jit.span(count):
            self._pushes[k] = self._ramps[k] = 0.0
        for _ in jit.span():
            grown = jit.Variable(False)
            for k in jit.span(count):
                push, ramp = self._needs(k)
                whole = jit.maximum(_ceil(push), jit.maximum(self._pushes[k], 1.0))
                ramp = jit.maximum(_ceil(push * ramp / whole), jit.maximum(self._ramps[k], 1.0))
                grown.value |= (whole > self._pushes[k]) | (ramp > self._ramps[k])
                self._pushes[k], self._ramps[k] = whole, jit.minimum(ramp, whole)
            jit.leave_if(jit.logical_not(grown.value))
            for i in jit.span(count - 1):
                blending = self._half(i) + self._half(i + 1)
                self._set_run(
                    i + 1, blending + _ceil(jit.maximum(self._wanted[i + 1] - blending, 0))
                )

    @jit.subroutine
    def write_knots(self, version: Scalar, first: Scalar, last: Scalar) -> Scalar:
        """Write blends `first` to `last` of the version just timed. Returns how many knots."""
        count, time = jit.Variable(0), jit.Variable(0.0, FLOAT64)
        for i in jit.span(last - first + 1):
            k = first + i
            push, ramp, half = self._pushes[k], self._ramps[k], self._half(k)
            corner = self._path.corner(version, k)
            before, after = self._velocities[k], self._velocities[k + 1]
            peak = scale(1.0 / push, sub(after, before))
            for j in jit.span(4):
                # Measured from the nearer end of the blend, where the runs give the state.
                sign, ramped = jit.select(j < 2, -1.0, 1.0), (j == 1) | (j == 2)
                inward, run = jit.select(ramped, ramp, 0.0), jit.choose(j < 2, before, after)
                offset = sign * (half - inward)
                x = add(corner, add(scale(offset, run), scale(inward * inward / 6.0, peak)))
                velocity = scale(1.0 / TICK, sub(run, scale(0.5 * sign * inward, peak)))
                acceleration = jit.choose(ramped, scale(TICK**-2, peak), [0.0] * self._n)
                now = TICK * (time.value + half + offset)
                self.knots[count.value] = [now, *x, *velocity, *acceleration]
                is_new = (count.value == 0) | (now > self.knots[count.value - 1][0])
                count.value += is_new
            time.value += half + self._runs[k + 1] - self._half(k + 1)
        return count.value

    def _set_run(self, k: Scalar, ticks: Scalar) -> None:
        self._runs[k], self._velocities[k] = ticks, scale(1.0 / ticks, self._ways[k])

    def _needs(self, k: Scalar) -> tuple[Scalar, Scalar]:
        """Returns the push and the ramp of the shortest blend at corner k."""
        change = sub(self._velocities[k + 1], self._velocities[k])
        product = self._worst(change, 2)
        push = jit.maximum(self._worst(change, 1), jit.sqrt(product)) + 1e-9
        return push, product / push

    def _half(self, k: Scalar) -> Scalar:
        """Returns half the duration of the blend at corner k."""
        return 0.5 * (self._pushes[k] + self._ramps[k])

    def _worst(self, change: Vector, order: int) -> Scalar:
        """Returns the largest ratio of a change to the limits of velocity (order 0) or a higher."""
        return reduce(jit.maximum, [abs(x) * w for x, w in zip(change, self._inverses[order])])


def _ceil(x: Scalar) -> Scalar:
    return -jit.floor(-x)
