"""Stops a goal under a slider, by lowering its controllers' speed scaling factor in steps to 0.

The goal is left as it is, so the arm stays on the proved path, and no message has to arrive at any
particular time. At a factor f on the curve P, a step of Δ in a cycle of T seconds makes that
cycle's acceleration f²P″ − ΔP′/T. Each step is the largest that keeps the limits.

Two steps must never fall into one cycle, so each waits until the reports prove that the last has
been used. That takes two cycles at least. The arm thus brakes at half its limit at best, and more
gently if messages are slow.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from mink_warp_ros.control.drivers.driver import Driver, Ticket
from mink_warp_ros.trajectory import SAME_TIME, Trajectory

# With c cycles for each step, a ramp from f goes c·f² times as far as a stop from full speed.
_LONGEST_WAY = 2.0  # So a step may take this many cycles, over f², ...
_SLOWEST = 25  # ... and never more than these.
_GRACE = 0.15  # s by which the steps may fall behind that pace
_LONGEST_TICK = 0.05  # s. A longer one is a stall, which says nothing of the steps to come.
_LANDING = 0.1  # s after a tick, within which a step is taken to reach its controller
_SHARES = np.linspace(0.0, 1.0, 9)
_LEAST_ROOM = 0.05  # of the acceleration limit: a plan leaves that, unless the limit was lowered


class FactorRamp:
    """Lowers the factors of some drivers together. It takes its first step in `follow`.

    Args:
        goals: For each driver, its goals. It gets its own factor back when they have ended.
        acceleration: The limits of the curve's joints.
    """

    def __init__(
        self,
        goals: Mapping[Driver, Sequence[Ticket]],
        curve: Trajectory,
        acceleration: np.ndarray,
        now: float,
    ) -> None:
        self._curve, self._acceleration, self._now = curve, acceleration, now
        self._inputs = [driver.scaling for driver in goals]
        self._periods = sorted(driver.facts.period for driver in goals)
        self._behind = 0.0  # seconds
        self._speeds = self._gains = np.empty(0)  # |P′| and its rate, where the next step may land
        for driver, tickets in goals.items():
            driver.scaling.borrow(now, driver.factor, tickets)
            driver.scaling.listener = self._step

    @property
    def is_done(self) -> bool:
        """Whether the reports show that every driver which still has a goal stands."""
        return all(e.is_in_use and not e.written for e in self._inputs if e.is_lowered)

    @property
    def is_late(self) -> bool:
        """Whether the steps take so long that the arm should be stopped in another way."""
        return self._behind > _GRACE

    def follow(self, now: float, time: float) -> None:
        """Notes the curve's time at which the drivers are. Call it on each tick."""
        self._behind, self._now = self._behind + min(now - self._now, _LONGEST_TICK), now
        reach = self._periods[-1] + _LANDING * max(each.written for each in self._inputs)
        knots = self._curve.times[slice(*self._curve.times.searchsorted([time, time + reach]))]
        times = np.concatenate([time + reach * _SHARES, knots - SAME_TIME, knots + SAME_TIME])
        _, velocity, acceleration = self._curve.at(times)
        self._speeds, self._gains = abs(velocity) + 1e-30, np.sign(velocity) * acceleration
        self._step(now)

    def end(self) -> None:
        """Takes no more steps. The factors stay as they are until the goals have ended."""
        for each in self._inputs:
            each.listener = None

    def _step(self, now: float) -> None:
        inputs = [each for each in self._inputs if each.is_lowered]
        factor = max((each.written for each in inputs), default=0.0)
        if not factor or not all(each.is_in_use for each in inputs):
            return
        if now > self._now + _LONGEST_TICK:
            return  # The drivers have gone on since the last tick, to speeds that it did not see.
        room = self._acceleration + factor**2 * self._gains
        room = np.maximum(room, _LEAST_ROOM * self._acceleration)
        step = self._periods[0] * float((room / self._speeds).min())
        allowed = self._periods[-1] * _LONGEST_WAY / max(factor**2, _LONGEST_WAY / _SLOWEST)
        self._behind = max(self._behind - allowed, 0.0)
        for each in inputs:
            each.lower(now, step)
