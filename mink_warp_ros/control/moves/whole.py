"""Makes a plan's legs into one trajectory that a driver can run as it is.

Nothing slows such a trajectory once it is sent, so it must keep the limits in force. It may have
only so many points, on whole milliseconds, since MotoROS2 drops the rest of a time. Most plans are
like that already. Any other is timed anew and fitted, and the caller must prove it again.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mink_warp_ros.control.moves.time_scaling import PLANNED_SHARE, Leg, Route
from mink_warp_ros.planning.result import NotPlanned, PlanStatus
from mink_warp_ros.planning.stretches import Stretch
from mink_warp_ros.planning.timing.thinning import fitted
from mink_warp_ros.trajectory import ROUNDING

FIT_TOLERANCE = 2e-4  # m by which a trajectory that is fitted for a driver may move any link

_FIRST_RAMP = 0.2  # s in which a leg that begins in mid-path first tries to get up to speed
_LONGER_RAMP = 1.6
_MOST_TRIES = 12
_SHORTEST = 16  # ms that a leg lasts
_RAMP_SHARES = np.linspace(0.0, 1.0, 17)


class Whole(NamedTuple):
    """A route that a driver can run, and at each of its knots the time on the plan's last leg."""

    route: Route
    progress: np.ndarray


def allowed_rate(route: Route, most: np.ndarray) -> float:
    """Returns 1 if a route keeps (3, n) limits of its rates. Otherwise, the rate that would."""
    rates = route.peak_rates + 1e-30
    if (rates <= ROUNDING * most).all():
        return 1.0
    room = (most / rates).min(axis=1) * [0.999, PLANNED_SHARE, PLANNED_SHARE]
    return float((room ** (1.0 / np.arange(1, 4))).min())


def as_it_is(legs: Sequence[Leg], most: np.ndarray, points: int) -> Whole | None:
    """Returns the plan's one leg, if a driver can run that unchanged."""
    route, progress = legs[0]
    ticks = 1e3 * route.plan.times
    fits = len(legs) == 1 and not progress and len(ticks) <= points
    if fits and abs(ticks - np.rint(ticks)).max() < 1e-6 and allowed_rate(route, most) == 1.0:
        return Whole(route, route.plan.times)
    return None


def refitted(
    legs: Sequence[Leg], ranges: np.ndarray, most: np.ndarray, points: int, tolerances: np.ndarray
) -> Whole:
    """Returns one route along legs that begin and end at rest. See `fitted` for the arguments."""
    lowest = np.min([ranges[0], *(leg.route.extremes.lowest for leg in legs)], axis=0)
    highest = np.max([ranges[1], *(leg.route.extremes.highest for leg in legs)], axis=0)
    rate, ramp = min(allowed_rate(leg.route, most) for leg in legs), _FIRST_RAMP
    for tries in range(_MOST_TRIES):
        timing = _Timing(legs, rate, ramp)
        fit = fitted(
            timing.positions, timing.marks, points, tolerances, np.array([lowest, highest])
        )
        if fit is None:
            cause = f"the path needs more than the {points} points that the controller takes"
            raise NotPlanned(PlanStatus.CANNOT_FOLLOW, f"{cause}; send it in shorter parts")
        route = Route(fit, timing.stretches())
        if (allowed := allowed_rate(route, most)) == 1.0:
            return Whole(route, timing.progress(-1, fit.times))
        blames_ramp = legs[-1].progress and tries < _MOST_TRIES // 2
        rate *= max(allowed, 0.99) if blames_ramp else allowed
        ramp *= _LONGER_RAMP if blames_ramp else 1.0 / allowed
    raise NotPlanned(PlanStatus.CANNOT_FOLLOW, "the path could not be timed within the limits")


class _Timing:
    """Legs one after another, at a constant rate. One that begins in mid-path ramps up to it.

    Attributes:
        marks: The whole milliseconds at which their knots are passed, and some along each ramp.
    """

    def __init__(self, legs: Sequence[Leg], rate: float, ramp: float) -> None:
        self._legs, self._rate = legs, rate
        self._ramps = [ramp if leg.progress else 1e-9 for leg in legs]
        self._begins = [0.0]
        marks: list[float] = []
        for i, (route, _) in enumerate(legs):
            begin, passed = self._begins[i], self._time(i, route.plan.times)
            end = max(math.ceil(1e3 * passed[-1] - 1e-3), round(1e3 * begin) + _SHORTEST)
            inner = np.rint(1e3 * np.append(passed, begin + self._ramps[i] * _RAMP_SHARES))
            marks += [*inner[inner < end], end]
            self._begins.append(1e-3 * end)
        self.marks = np.unique(marks)

    def progress(self, leg: int, times: np.ndarray) -> np.ndarray:
        """Returns the times on a leg's plan. Its rate follows a smoothstep along the ramp."""
        leg %= len(self._legs)
        ramp, passed = self._ramps[leg], np.maximum(times - self._begins[leg], 0.0)
        share = np.minimum(passed / ramp, 1.0)
        way = ramp * share**3 * (1.0 - share / 2) + np.maximum(passed - ramp, 0.0)
        return self._legs[leg].progress + self._rate * way

    def positions(self, times: np.ndarray) -> np.ndarray:
        """Returns the (k, n) positions at k times."""
        result = np.empty((len(times), self._legs[0].route.plan.knots.shape[2]))
        for i, leg in enumerate(self._legs):
            own = times >= self._begins[i]
            result[own] = leg.route.plan.at(self.progress(i, times[own]))[0]
        return result

    def stretches(self) -> tuple[Stretch, ...]:
        """Returns the legs' stretches that are not behind the robot, in the new time."""
        return tuple(
            each._replace(until=self._time(i, np.array([each.until])).item())
            for i, leg in enumerate(self._legs)
            for each in leg.route.stretches
            if each.until > leg.progress or each is leg.route.stretches[-1]
        )

    def _time(self, leg: int, progress: np.ndarray) -> np.ndarray:
        """The inverse of `progress`."""
        last = self._ramps[leg] + self._legs[leg].route.duration / self._rate + 1.0
        times = self._begins[leg] + np.append(self._ramps[leg] * np.linspace(0, 1, 200), last)
        return np.interp(progress, self.progress(leg, times), times)
