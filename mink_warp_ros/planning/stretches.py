"""Stretches: the parts of a motion that are proved one by one, such as a move or a line.

A *tight pair* is one that is inside its margin at an end of a stretch. It may stay that near for
some way, which is its *reach*. Every other pair must keep its margin: see `kernel/tight_pairs.py`.
"""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

import numpy as np

from ..collision.snapshot.snapshot import Snapshot
from ..trajectory import Trajectory
from .assumptions import Assumed
from .kernel.layout import MAX_KNOTS, MAX_STRETCHES, Span

_SAME = 1e-9  # rad or m


class Reach(NamedTuple):
    """How much more than usual a stretch's tight pairs may do, if its end is hard to leave."""

    widening: float = 1.0  # how far from the end they may stay inside, as a multiple of the usual
    easing: float = 1.0  # above 1, they may come nearer than they are at the end


USUAL = Reach()

ANYWHERE = Reach(math.inf)
"""The reach of a stretch whose course is dictated: a line, an arc or a stop."""


class Stretch(NamedTuple):
    """A part of a motion. A pair may be inside its margin only if it is so at one of `ends`."""

    until: float  # the time at which it ends; it begins where the one before it ends
    ends: np.ndarray  # (2, n) points: a move's start and goal, or the joints at a line's two poses
    reach: Reach = USUAL
    assumed: Assumed | None = None  # in a sequence, how the scene differs meanwhile

    def ending(self, until: float) -> "Stretch":
        return Stretch(until, self.ends, self.reach, self.assumed)

    def of_entries(self, entries: np.ndarray) -> "Stretch":
        """Returns it with `ends` that are points, where they were whole configurations."""
        return Stretch(self.until, self.ends[:, entries], self.reach, self.assumed)


@dataclass(frozen=True, slots=True)
class Planned(Trajectory):
    """A planner's trajectory, with the stretches by which it was proved."""

    stretches: tuple[Stretch, ...] = field(repr=False)

    @staticmethod
    def between_own_ends(motion: Trajectory, reach: Reach = USUAL) -> "Planned":
        """Returns the motion as a single stretch."""
        stretch = Stretch(
            float(motion.times[-1]), np.array([motion.knots[0, 0], motion.knots[-1, 0]]), reach
        )
        return Planned(motion.times, motion.knots, (stretch,))


def stretches_of(motion: Trajectory, delay: float = 0.0) -> tuple[Stretch, ...]:
    """Returns a trajectory's stretches, `delay` seconds later. A plain one is a single stretch."""
    planned = motion if isinstance(motion, Planned) else Planned.between_own_ends(motion)
    if not delay:
        return planned.stretches
    return tuple(each.ending(each.until + delay) for each in planned.stretches)


def under_way(stretches: Sequence[Stretch], time: float) -> int:
    """Returns the index of the stretch that holds a time."""
    return bisect_right(stretches, time, hi=len(stretches) - 1, key=lambda each: each.until)


def with_ends(motion: Planned, start: np.ndarray, goal: np.ndarray, since: float) -> list[Stretch]:
    """Returns a motion's stretches, with another start and goal where those differ from its own.

    `start` replaces the start of the stretch that is under way at the time `since`.
    """
    stretches = list(motion.stretches)
    for i, side, x in ((under_way(stretches, since), 0, start), (-1, -1, goal)):
        if abs(x - motion.knots[side, 0]).max() > _SAME:
            ends = stretches[i].ends.copy()
            ends[side] = x
            stretches[i] = stretches[i]._replace(ends=ends)
    return stretches


class Proof(NamedTuple):
    """The outcome of a proof."""

    clear: bool | None  # True if all of it is allowed, False at a fault, None if the time ran out
    until: float  # the time of the fault, or else the time up to which the motion is proved
    pair: tuple[str, ...] = ()  # the names of the pair at fault; empty if the fault is a tilt
    seen: Snapshot | None = None  # the scene at the fault, if that stretch has assumptions


def alike(
    motion: Trajectory, stretches: Sequence[Stretch], between: Sequence[float]
) -> Iterator[tuple[Planned, tuple[float, float]]]:
    """Yields the parts of a motion in which the assumptions are the same, between two times.

    Each has the pieces that its stretches touch, and comes with its own two times.
    """
    times, start = motion.times, float(motion.times[0])
    for _, group in groupby(stretches, lambda each: each.assumed):
        own = tuple(group)
        end = float(times[-1]) if own[-1] is stretches[-1] else own[-1].until
        span = max(start, between[0]), min(end, between[1])
        if span[0] < span[1] or len(times) == 1:
            kept = slice(times.searchsorted(start, "right") - 1, times.searchsorted(end) + 1)
            yield Planned(times[kept], motion.knots[kept], own), span
        start = end


Batch = list[tuple[Span, np.ndarray]]
"""The part of a proof that fits one launch: spans on the motion's knots, with their `ends`."""


def batches(
    times: np.ndarray, stretches: Sequence[Stretch], between: Sequence[float]
) -> Iterator[Batch]:
    """Yields the launches that prove a motion between two times, in order."""
    limits = [*between, times[0], *(each.until for each in stretches[:-1]), times[-1]]
    first, last, *places = np.interp(limits, times, np.arange(len(times))).tolist()
    batch: Batch = []
    for stretch, start, whole_end in zip(stretches, places, places[1:]):
        while start < whole_end:
            end = min(whole_end, math.floor(start) + MAX_KNOTS - 1.0)
            if end > first and start < last:
                too_long = batch and math.ceil(end) - math.floor(batch[0][0].start) >= MAX_KNOTS
                if too_long or len(batch) == MAX_STRETCHES:
                    yield batch
                    batch = []
                span = Span(start, end, max(start, first), min(end, last), *stretch.reach)
                batch.append((span, stretch.ends))
            start = end
    if batch:
        yield batch
