"""The space that an arm has been granted, and how it is released as the arm is measured to pass."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from mink_warp_ros.control.moves.time_scaling import Route
from mink_warp_ros.planning.cell.sweep import SPACING, Sweep

_NOISE = 2e-3  # m by which a sample may seem further from the arm than one that it has passed
_PACE_TIME = 0.5  # s over which a plan's pace is averaged
_LEAST_PACE = 0.02


class Claim:
    """The space of one command. The arm may be anywhere in the samples `first` to `end`.

    Attributes:
        positions: The commanded joints at each sample.
        reached: The last sample that the command may have got to by now.
    """

    def __init__(self, sweep: Sweep, positions: np.ndarray) -> None:
        self.sweep, self.positions = sweep, positions
        self.first, self.reached, self.end = 0, 0, len(sweep)

    @property
    def held(self) -> slice:
        return slice(self.first, self.end)

    def run_out(self) -> None:
        """Notes that the command has come to rest."""
        self.reached = self.end - 1


class Booking(Claim):
    """The space of a plan. It is granted from its start on, as the plans before it release it.

    Args:
        offsets: For each of the plan's routes, the time of the sweep at which its own is 0.
        ticket: Lower for an earlier booking.
        cleared: For each neighbour, the shape that the planner has proved the plan clear of.
        tolerance: The metres by which a neighbour may be off that shape, for the proof to hold.
        due: The time at which all of it is expected to be granted.

    Attributes:
        is_open: It may be granted more, and later plans keep out of its rest.
        is_revoked: What it was granted is no longer safe to enter, so the arm must brake.
        pace: The seconds of the plan that the arm has lately passed in a second.
    """

    def __init__(
        self,
        sweep: Sweep,
        positions: np.ndarray,
        offsets: Mapping[Route, float],
        ticket: int,
        cleared: Mapping[Any, Sweep],
        tolerance: float,
        due: float,
    ) -> None:
        super().__init__(sweep, positions)
        self.offsets, self.ticket, self.cleared, self.due = offsets, ticket, dict(cleared), due
        self.tolerance = tolerance
        self.end, self.pace = 0, 1.0
        self.is_open, self.is_revoked = True, False
        self._paced = 0  # `first`, when `pace` was last updated

    @property
    def is_granted(self) -> bool:
        """Whether the arm may go all the way."""
        return self.end == len(self.sweep) and not self.is_revoked

    def edge(self, route: Route) -> float:
        """Returns the time of a route up to which the arm may go."""
        if self.is_revoked or not self.end or route not in self.offsets:
            return -math.inf
        return math.inf if self.is_granted else self.sweep.times[self.end - 1] - self.offsets[route]

    def note_command(self, route: Route, time: float) -> None:
        """Notes that the command goes as far as that time of a route."""
        if route in self.offsets:
            sample = int(self.sweep.times.searchsorted(self.offsets[route] + time - 1e-9))
            self.reached = max(min(sample, self.end - 1), self.reached)

    def run_out(self) -> None:
        if not self.is_open:
            self.end = min(self.end, self.reached + 1)

    def keep_pace(self, now: float, elapsed: float) -> bool:
        """Updates `pace`. Returns whether the arm has passed a sample since the last call."""
        times, before, self._paced = self.sweep.times, self._paced, self.first
        if self.is_granted or now > self.due:
            change = times[self.first] - times[before] - elapsed * self.pace
            self.pace = max(self.pace + change / max(_PACE_TIME, elapsed), _LEAST_PACE)
        return self.first > before

    def leaves(self, now: float) -> np.ndarray:
        """Returns the seconds until the arm should have passed each sample."""
        wait = 0.0 if self.is_granted else max(self.due - now, 0.0)
        ahead = self.sweep.times - self.sweep.times[self.first]
        return wait + ahead / min(2.0 * self.pace, 1.0)  # From rest, any arm seems slow at first.


def release(claims: list[Claim], offsets: list[np.ndarray], levers: np.ndarray) -> bool:
    """Drops what the arm has passed, and returns whether it is at the last command's end.

    `offsets` are the joints' differences from the measured ones, at each claim's samples from
    `first` to `reached`. Where the way passes a place twice, the arm counts as at the earlier.
    """
    apart = (abs(np.concatenate(offsets)) @ levers).tolist()
    least = min(apart)
    at = next(i for i, distance in enumerate(apart) if distance <= least + SPACING)
    while at + 1 < len(apart) and apart[at + 1] <= max(apart[at], least + _NOISE):
        at += 1
    is_at_end, index = at + 2 >= len(apart), 0
    while at >= len(offsets[index]):
        at, index = at - len(offsets[index]), index + 1
    claim = claims[index]
    # At a command's first sample, the arm may still be on the command before it.
    del claims[: max(index - (claim.first + at == 0), 0)]
    claim.first += max(at - 1, 0)
    return is_at_end
