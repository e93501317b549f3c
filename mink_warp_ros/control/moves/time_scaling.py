"""Time scaling: how fast a robot goes along a plan P(τ), and how it slows, stops and goes on.

The command is P(τ(t)) for a time law τ(t). At full speed τ is the time, and the command is the
plan's own cubics. Every command ends at rest on the path, and keeps the limits of position,
velocity, acceleration and jerk throughout. `output/kernel/time_law.py` finds the time law.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from glass_kernels import jit
from mink_warp_ros.control.output.kernel.profile import Limits
from mink_warp_ros.control.output.kernel.time_law import Memory, Request, State, trace_time_law
from mink_warp_ros.planning.stretches import Stretch
from mink_warp_ros.trajectory import ROUNDING, SAME_TIME, Trajectory

PLANNED_SHARE = 0.95  # of the limits of acceleration and jerk. The rest lets it slow down anywhere.

_STEP_WAY = 8e-4  # rad or m that the largest acceleration covers from rest in a step, ...
_STEP_TIMES = (0.002, 0.04)  # ... which lasts between these seconds
_RELEASE = 1.1  # times the least in which the jerk limits can take away the full acceleration
_SHORTEST_CYCLE = 1e-3  # s: a controller turns a step of acceleration into a ramp this long
_NO_LIMIT = 1e30
_LEAST_RATE = 1e-4  # below which a start from rest is given up


class Route:
    """A plan of the commanded joints, with what time scaling needs to know of it.

    Attributes:
        stretches: What the planner needs in order to prove it again. Their ends are whole q.
        table: The plan's cubics, as `trace_time_law` reads them.
        extremes: Those of the plan. A step of acceleration between two cubics counts as jerk.
        end_steps: (2, n): the magnitudes of the acceleration at its start and at its end.
    """

    def __init__(self, plan: Trajectory, stretches: tuple[Stretch, ...]) -> None:
        self.plan, self.duration = plan, plan.duration
        self.stretches = stretches
        curve = Trajectory(plan.times, plan.knots[:, :2])  # as a controller interpolates it
        span, *cubics = curve.cubics()
        count, _, joints = plan.knots.shape
        rows = np.zeros((count, 2 + 4 * joints))
        rows[:, 0], rows[:, 1] = plan.times, [*plan.times[1:], math.inf]
        rows[:-1, 2:] = np.stack(cubics, axis=2).reshape(count - 1, 4 * joints)
        rows[-1, 2::4] = plan.knots[-1, 0]
        self.table = rows.ravel()

        steps = rows[:, 4::4].copy()  # of the acceleration, at each knot
        steps[1:] -= cubics[2] + span * cubics[3]
        self.end_steps = abs(steps[[0, -1]])
        self.extremes = curve.extremes()
        self.extremes.rates[2] += abs(steps[1:-1]).max(axis=0, initial=0.0) / _SHORTEST_CYCLE

    @property
    def peak_rates(self) -> np.ndarray:
        """(3, n): its largest velocity, acceleration and jerk, with the steps at its ends."""
        rates = self.extremes.rates.copy()
        rates[2] = np.maximum(rates[2], self.end_steps.max(axis=0) / _SHORTEST_CYCLE)
        return rates

    def slowed(self, rate: float) -> "Route":
        """Returns the same path at that share of its speed. It cannot be proved again."""
        if rate == 1.0:
            return self
        knots = self.plan.knots * rate ** np.arange(3)[:, None]
        return Route(Trajectory(self.plan.times / rate, knots), ())


class Leg(NamedTuple):
    """A route, from the time `progress` of its plan on. Between two legs the robot is at rest."""

    route: Route
    progress: float = 0.0


class _Pace(NamedTuple):
    """What follows for one route from the limits of acceleration and jerk."""

    key: bytes  # those limits
    rate: float  # the highest constant one that keeps them
    end_rates: tuple[float, float]  # the highest at which the route may begin, and end
    step: float  # seconds
    release: int  # as in `Request`
    bounds: np.ndarray  # `Memory.limits`, but for the velocities


@dataclass(frozen=True, eq=False)
class ScaledPath:
    """A command along a route, which ends at rest.

    Attributes:
        begin: The time of the first of `states`. They follow each other by `step` seconds.
        states: A row for each `State` of the time law. The command can change at any of them.
        curve: The command. It may begin a little before `begin`.
        driven: How many steps go at the wanted rate before it brakes. −1 if it is yet to be made.
        pace: The limits that it was made for. None until a `TimeScaler` has continued it.
    """

    route: Route
    begin: float
    states: np.ndarray
    curve: Trajectory
    driven: int = 0
    pace: _Pace | None = None

    @classmethod
    def at_rest(cls, route: Route, progress: float) -> "ScaledPath":
        """Returns the command that stands on a route at that τ."""
        piece = route.plan.times.searchsorted(progress, "right") - 1
        curve = Trajectory(np.array([-1.0]), np.stack(route.plan.at(progress)[:2], axis=1))
        curve.knots[0, 1] = 0.0
        return cls(route, -1.0, np.array([State(progress, piece)]), curve)

    @classmethod
    def passing(cls, route: Route, progress: float, time: float) -> "ScaledPath":
        """Returns the start of a command that passes that τ of a route then, at full speed."""
        piece = route.plan.times.searchsorted(progress, "right") - 1
        curve = Trajectory(np.array([time]), np.stack(route.plan.at(progress)[:2], axis=1))
        state = State(progress, piece, rate=1.0, final_rate=1.0)
        return cls(route, time, np.array([state]), curve, -1)

    @property
    def step(self) -> float:
        """Seconds between two of its states."""
        return self.pace.step if self.pace else math.inf

    @property
    def progress(self) -> np.ndarray:
        """τ at each of its states, in seconds of the plan."""
        return self.states[:, 0]

    @property
    def is_through(self) -> bool:
        """Whether it ends at the end of the route."""
        return self.states.item(-1, 0) >= self.route.duration

    def drives_at(self, time: float) -> bool:
        """Returns whether it has not begun to brake by then."""
        return self.driven > 0 and _steps(time - self.begin, self.step) <= self.driven


class TimeScaler:
    """Makes the commands along routes. It compiles a kernel when made, and is for one thread.

    Args:
        jerk: A view of each joint's jerk limit, which is infinite if none is stated.
    """

    def __init__(self, jerk: np.ndarray) -> None:
        self._jerk = jerk
        memory = Memory(len(jerk))
        kernel = jit.Kernel(partial(trace_time_law, memory), jit.FLOAT64)
        self._memory = jit.Workspace(kernel, memory)

    def continued(
        self, last: ScaledPath, start: float, until: float, limits: Limits, rate: float = 1.0
    ) -> ScaledPath:
        """Returns a command that follows `last` to `start`, drives on to `until`, and then brakes.

        Both times are rounded up to a step. With `until` at `start` it only brakes. The result is
        `last` itself if that does as asked, or if no other way to a stop keeps the limits.

        Args:
            rate: The highest dτ/dt. It is lowered as far as the limits demand.
        """
        is_made = last.driven >= 0
        first = _steps(start - last.begin, last.step)  # the state from which it may change
        stands = is_made and first >= len(last.states) - 1
        begin = last.begin + first * last.step if first else last.begin
        state = last.states[-1 if stands else first]
        if stands:
            begin = max(start, last.curve.times.item(-1))
            if until <= begin or last.is_through:
                return last
        elif is_made and _steps(until - begin, last.step) == max(last.driven - first, 0):
            return last

        route, pace = last.route, self._pace(last, limits)
        rate = min(rate, pace.rate)
        if last.pace and last.pace is not pace and not stands:
            # Lowered limits apply once it is slow enough. The steps of a manoeuvre must not change.
            renewed = pace._replace(step=last.step, release=last.pace.release)
            pace = renewed if State(*state).rate <= pace.rate else last.pace
        memory, driven = self._memory, _steps(until - begin, pace.step)
        memory.request[0] = Request(
            round(1e6 * pace.step), pace.release, driven, rate, *pace.end_rates, route.duration
        )
        memory.limits[:], memory.limits[2] = pace.bounds, limits.velocity
        memory.states[0] = state
        memory.program.run({"plan": route.table})
        states, knots = map(int, memory.counts[0].tolist())
        if not states:
            retries = stands and rate > _LEAST_RATE
            return self.continued(last, start, until, limits, rate / 4) if retries else last

        rows = memory.knots[:knots].copy()
        curve = Trajectory(begin + 1e-6 * rows[:, 0], rows[:, 1:].reshape(knots, 2, -1))
        curve.knots[-1, 1] = 0.0
        if is_made and not stands:
            curve = last.curve.joined(curve, start)
        return ScaledPath(route, begin, memory.states[:states].copy(), curve, driven, pace)

    def _pace(self, last: ScaledPath, limits: Limits) -> _Pace:
        """Returns the pace of a command's route under these limits. They seldom change."""
        key = np.asarray(limits.acceleration).tobytes() + self._jerk.tobytes()
        if last.pace and last.pace.key == key:
            return last.pace
        route, jerk = last.route, np.minimum(self._jerk, _NO_LIMIT)
        (lowest, highest, rates), most = route.extremes, np.array([limits.acceleration, jerk])
        # How many times its largest acceleration, and its largest jerk, the limits would allow.
        room = (most / (rates[1:] + 1e-30)).min(axis=1)
        slowed = min(math.sqrt(PLANNED_SHARE * room[0]), math.cbrt(PLANNED_SHARE * room[1]))
        rate = 1.0 if room.min() * ROUNDING >= 1.0 else slowed

        step = round(float(np.clip(math.sqrt(2.0 * _STEP_WAY / most[0].max()), *_STEP_TIMES)), 3)
        release = math.ceil(_RELEASE * (most[0] / self._jerk).max() / step)
        end_rates = np.sqrt(0.5 * _SHORTEST_CYCLE * jerk / (route.end_steps + 1e-30)).min(axis=1)
        ranges = np.minimum(limits.lower, lowest), np.maximum(limits.upper, highest)
        bounds = np.vstack([ranges[0] - 1e-12, ranges[1] + 1e-12, 0.0 * jerk, ROUNDING * most])
        return _Pace(key, rate, tuple(end_rates.tolist()), step, release, bounds)


def _steps(seconds: float, step: float) -> int:
    """Returns how many steps it takes to cover that time."""
    return max(math.ceil((seconds - SAME_TIME) / step), 0)
