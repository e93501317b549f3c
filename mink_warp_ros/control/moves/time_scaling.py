"""How fast a robot goes along a planned motion P(τ), and how it brakes on it.

The command is a quadratic B-spline with a knot every h seconds, whose control points cₖ = P(τₖ) lie
on the plan. Its velocity at a knot is (cₖ − cₖ₋₁)/h, and its acceleration up to the next is
(cₖ₊₁ − 2cₖ + cₖ₋₁)/h², so the limits are conditions on the points alone. It keeps within ah²/8 of
the plan.

Each stride τₖ₊₁ − τₖ is as near to the wanted one as the acceleration limits allow. The wanted one
is h, or less where the velocity limits have been lowered, and 0 for braking. Repeating the last
stride is always allowed, since that is the plan at a constant rate. So the robot can stop from
anywhere, at the plan's end if not before.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from glass_kernels import jit
from glass_kernels.jit import FLOAT64, INT, Points, Scalar, Workspace
from glass_kernels.vectors import sub
from mink_warp_ros.control.output.profile import Vector, largest
from mink_warp_ros.control.output.rate_limiter import Limits
from mink_warp_ros.planning.stretches import Stretch
from mink_warp_ros.trajectory import SAME_TIME, Trajectory

PLANNED_SHARE = 0.95  # of the acceleration limits; the rest lets it slow down anywhere
DEVIATION = 2e-4  # rad or m from the plan, which sets the time between knots ...
KNOT_INTERVALS = (0.002, 0.04)  # ... within these seconds
FORESIGHT = 6  # knots ahead at which it already slows for a lowered velocity limit
MOST_POINTS = 256  # of a stop. A robot is not let go so fast that it would need more.

_BISECTIONS = 16


def knot_interval(acceleration: Vector) -> float:
    """h, in whole microseconds."""
    time = math.sqrt(8 * DEVIATION / max(acceleration))
    return round(min(max(time, KNOT_INTERVALS[0]), KNOT_INTERVALS[1]), 6)


class Route:
    """A plan of cubic pieces for the commanded joints, prepared for pacing.

    Args:
        stretches: What the planner needs in order to prove it again. Their ends are whole q.
    """

    def __init__(self, plan: Trajectory, stretches: tuple[Stretch, ...]) -> None:
        self.plan, self.stretches, self.duration = plan, stretches, plan.duration
        x, v, a = plan.knots.transpose(1, 0, 2)
        rows = np.zeros((len(x), 2 + 4 * x.shape[1]))  # begin, end, and each joint's polynomial
        rows[:, 0], rows[:-1, 1], rows[-1, 1] = plan.times, plan.times[1:], math.inf
        rows[:, 2::4], rows[:-1, 3::4], rows[:-1, 4::4] = x, v[:-1], a[:-1] / 2
        rows[:-1, 5::4] = np.diff(a, axis=0) / (6 * np.diff(plan.times)[:, None])
        self.table = rows.ravel()
        self._accelerations = abs(a).max(axis=0) + 1e-12

    def piece(self, progress: float) -> int:
        return max(int(self.plan.times.searchsorted(progress, "right")) - 1, 0)

    def rate_for_acceleration(self, limits: Limits) -> float:
        """The highest dτ/dt that leaves some acceleration for braking. It is 1 for a fresh plan."""
        share = PLANNED_SHARE * (limits.acceleration / self._accelerations).min()
        return min(math.sqrt(share) * (1 + 1e-6), 1.0)


@dataclass(frozen=True, eq=False)
class ScaledPath:
    """The command along a route, up to rest.

    Attributes:
        begin: The time of the first knot, which lies between the first two points.
        progress: τ of each of the `points`.
        driven: How many strides after the first knot go at the wanted rate, before it brakes.
        acceleration: The limits that it was paced for.
    """

    route: Route
    interval: float
    acceleration: np.ndarray
    begin: float
    progress: np.ndarray
    points: np.ndarray
    driven: int = 0

    @classmethod
    def at_rest(cls, route: Route, progress: float, x: np.ndarray, limits: Limits) -> "ScaledPath":
        """Standing at x, which is on the route at that τ."""
        interval, most = knot_interval(limits.acceleration), np.array(limits.acceleration)
        return cls(route, interval, most, -1.0, np.full(2, progress), np.array([x, x]))

    @classmethod
    def entering(cls, route: Route, time: float, interval: float, limits: Limits) -> "ScaledPath":
        """At full rate from a time at which the robot is half an interval short of the route."""
        x, v = route.plan.knots[0, :2]
        points, most = np.array([x - interval * v, x]), np.array(limits.acceleration)
        return cls(route, interval, most, time, np.array([-interval, 0.0]), points, -1)

    @cached_property
    def curve(self) -> Trajectory:
        knots = np.empty((len(self.points) - 1, 2, self.points.shape[1]))
        strides = self.points[1:] - self.points[:-1]
        knots[:, 0], knots[:, 1] = self.points[:-1] + 0.5 * strides, strides / self.interval
        return Trajectory(self.begin + self.interval * np.arange(len(knots)), knots)

    @property
    def marks(self) -> Trajectory:
        """Its points that lie on the route, at the times at which its curve passes them."""
        first = int(self.progress[0] < 0)
        times = self.begin + self.interval * (np.arange(first, len(self.points)) - 0.5)
        return Trajectory(times, self.points[first:, None])

    @property
    def is_through(self) -> bool:
        """Whether it ends at the end of the route."""
        return bool(self.progress[-2] >= self.route.duration)

    def drives_at(self, time: float) -> bool:
        """Whether it has not begun to brake by then."""
        return self.driven > 0 and self.knot_at(time) <= self.driven

    def knot_at(self, time: float) -> int:
        """The index of the first knot that is not before that time."""
        return max(math.ceil((time - self.begin - SAME_TIME) / self.interval), 0)


class _Memory:
    def __init__(self, joints: int) -> None:
        self.request, self.bounds = Points(1, 4), Points(2, joints)
        self.count, self.steps = Points(1, 1), Points(MOST_POINTS, 1 + joints)  # τ, point


class Pacer:
    """Constructing it compiles its kernel. It is for one thread."""

    def __init__(self, joints: int) -> None:
        self._joints, self._layout = joints, _Memory(joints)
        self._memory = Workspace(jit.Kernel(self._trace, FLOAT64), self._layout)

    def continued(
        self, last: ScaledPath, start: float, until: float, limits: Limits, rate: float = 1.0
    ) -> ScaledPath:
        """`last` up to its first knot from `start`, then driving up to `until`, then braking.

        It drives at up to `rate` times the plan's own.
        """
        first = last.knot_at(start)
        if first >= len(last.points) - 2 and last.driven >= 0:  # It is at rest by then.
            begin = max(start, last.curve.times.item(-1))
            if until <= begin or last.is_through:
                return last
            progress, points = last.progress[[-1, -1]], last.points[[-1, -1]]
            last, first = replace(last, begin=begin, progress=progress, points=points, driven=0), 0
        driven = max(last.knot_at(until) - first, 0)
        if last.driven >= 0 and driven == max(last.driven - first, 0):
            return last

        route, memory, h = last.route, self._memory, last.interval
        before, here = last.progress[first : first + 2].tolist()
        calm = route.rate_for_acceleration(limits)
        # After the limits were lowered, the old ones hold until it is slow enough for the new.
        is_slow = here - before <= calm * h * (1 + 1e-9)
        most = np.array(limits.acceleration) if is_slow else last.acceleration
        memory.request[0] = min(calm, rate) * h, driven, route.piece(here), route.duration
        memory.bounds[0], memory.bounds[1] = np.multiply(limits.velocity, h), most * h * h
        memory.steps[:2, 0], memory.steps[:2, 1:] = (before, here), last.points[first : first + 2]
        memory.program.run({"route": route.table})
        if not (count := int(memory.count[0, 0])):  # The stop would be too long for a message.
            return last
        steps, begin = memory.steps[:count].copy(), last.begin + first * h
        return ScaledPath(route, h, most, begin, steps[:, 0], steps[:, 1:], driven)

    def _trace(self) -> None:
        layout, route, width = self._layout, jit.table("route", FLOAT64), 2 + 4 * self._joints
        longest, driven, first_piece, duration = layout.request[0]
        piece, steps = jit.Variable(jit.cast(first_piece, INT)), layout.steps

        def position(progress: Scalar) -> tuple[Scalar, Vector]:
            found = jit.Variable(piece.value)
            for _ in jit.span():
                jit.leave_if(jit.logical_not(progress >= route[found.value * width + 1]))
                found.value += 1
            row = [route[found.value * width + i] for i in range(width)]
            t = progress - row[0]
            return found.value, [jit.polynomial(t, row[i : i + 4]) for i in range(2, width, 4)]

        def wanted(here: Scalar, last: Scalar) -> Scalar:
            """A stride that keeps the velocity limits a little further on, and lastly here."""
            stride = jit.Variable(longest)
            for i in jit.span(FORESIGHT + 2):
                left = jit.maximum(jit.cast(FORESIGHT - i, FLOAT64), 0.0)
                there = here + left * last
                way = sub(position(there + stride.value)[1], position(there)[1])
                stride.value /= largest(
                    [1.0, *(x / most for x, most in zip(way, layout.bounds[0]))]
                )
            return stride.value

        layout.count[0] = [0.0]
        for k in jit.span(MOST_POINTS - 2):
            (before, *a), (here, *b) = steps[k], steps[k + 1]
            good, bad = jit.Variable(here - before), jit.Variable(0.0, FLOAT64)
            with jit.when(jit.cast(k, FLOAT64) < driven):
                bad.value = wanted(here, good.value)
            for i in jit.span(_BISECTIONS):
                trial = jit.select(i == 0, bad.value, 0.5 * (good.value + bad.value))
                points = zip(a, b, position(here + trial)[1], layout.bounds[1])
                fits = largest([(z - 2 * y + x) / most for x, y, z, most in points]) <= 1.0
                good.value = jit.select(fits, trial, good.value)
                bad.value = jit.select(fits, bad.value, trial)
                jit.leave_if(fits & (i == 0))
            piece.value, c = position(here + good.value)
            stopped = (good.value == 0.0) | (here >= duration)
            steps[k + 2] = [here + good.value, *jit.choose(stopped, list(b), c)]
            with jit.when(stopped):
                layout.count[0] = [jit.cast(k + 3, FLOAT64)]
            jit.leave_if(stopped)
