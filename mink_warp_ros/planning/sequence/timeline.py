"""Joins the pieces of a sequence and their bridges into one motion, and says what happens when."""

import bisect
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..cartesian.pose_arrays import lengths
from ..kernel.blend_timing import TICK
from ..stretches import Planned, Stretch
from ..timing.ticks import cut, ticks_of
from .bridges import Bridge
from .pieces import Piece
from .tooling import Toolbox

_INTERVAL, _MOST_SAMPLES = 4e-3, 20_000  # seconds between the samples of a way's length; their most


class Slot(NamedTuple):
    """Where a piece lies in the whole motion, in ticks."""

    piece: Piece
    shift: int  # to add to the piece's own
    first: int  # its own ticks that no bridge replaces
    last: int
    begins: int  # where the bridge that leads into it begins, or else it does


class Timeline:
    """The whole motion of some pieces.

    Args:
        bridges: One between each two pieces, or None for a stop.
        done: The choices of the legs before the first piece, if this is the rest of a sequence.

    Attributes:
        choices, times, stops: As in `MotionResult`.
    """

    def __init__(
        self,
        toolbox: Toolbox,
        pieces: Sequence[Piece],
        bridges: Sequence[Bridge | None],
        done: Sequence[int] = (),
    ) -> None:
        self.toolbox, self.slots = toolbox, list[Slot]()
        self.choices, self.times, self.stops = [*done], [0.0] * len(done), list[float]()
        self._ways = dict[int, tuple[np.ndarray, np.ndarray]]()
        stretches, now, begins, rests = list[Stretch](), 0, 0, None
        for piece, before, after in zip(pieces, [None, *bridges], [*bridges, None]):
            first = before.joins if before else 0
            last = after.leaves if after else ticks_of(piece.motion.duration)
            self.slots.append(Slot(piece, now - first, first, last, begins))
            shift, begins = TICK * (now - first), now + last - first
            crossing = ticks_of(after.motion.duration) if after else 0
            now, end = begins + crossing, TICK * (begins + (after.turns if after else 0))
            start, own_end = self.times[-1] if self.times else 0.0, piece.motion.duration
            self.times += [end if t >= own_end else max(t + shift, start) for t in piece.ends]
            self.choices += [leg.choices[piece.choice] for leg in piece.legs]
            if own_end:
                *inner, final = piece.motion.stretches
                stretches += [each.ending(each.until + shift) for each in inner]
                stretches.append(final.ending(end))
            if own_end and not piece.legs[0].is_stop:
                self.stops += [] if rests is None else [rests]
                rests = None if after else end
        self.motion = self._joined(bridges, tuple(stretches))

    def progress(self, time: float) -> tuple[int, float]:
        """Returns `MotionResult.progress`."""
        index = min(bisect.bisect_right(self.times, max(time, 0.0)), len(self.times) - 1)
        piece = self.slots[bisect.bisect_right(self._first_legs, index) - 1].piece
        if piece.legs[0].is_stop:
            return index, 0.0
        if piece.curves is None:
            return index, float(np.interp(time, *self._way(index, piece)))
        tools = self.toolbox.tools(self.motion.at(time)[0], piece.conditions.offsets)
        return index, piece.curves.metres_along(index - piece.legs[0].index, tools[0, :, 4:])

    def slot_at(self, time: float) -> int:
        """Returns the index of the slot that is under way. A bridge counts for the next one."""
        return max(bisect.bisect_right(self._beginnings, time / TICK + 1e-6) - 1, 0)

    @cached_property
    def _first_legs(self) -> list[int]:
        return [slot.piece.legs[0].index for slot in self.slots]

    @cached_property
    def _beginnings(self) -> list[int]:
        return [slot.begins for slot in self.slots]

    def _way(self, index: int, piece: Piece) -> tuple[np.ndarray, np.ndarray]:
        """Returns times during a planned way, and the metres that the tool has gone by each."""
        if index not in self._ways:
            start, end = self.times[index - 1] if index else 0.0, self.times[index]
            times = np.linspace(start, end, min(int((end - start) / _INTERVAL) + 2, _MOST_SAMPLES))
            tools = self.toolbox.tools(self.motion.at(times)[0], piece.conditions.offsets)
            chords = lengths(np.diff(tools[..., 4:], axis=0))
            self._ways[index] = times, np.append(0.0, chords.cumsum(axis=0).max(axis=1))
        return self._ways[index]

    def _joined(self, bridges: Sequence[Bridge | None], stretches: tuple[Stretch, ...]) -> Planned:
        first = self.slots[0].piece.motion
        if len(self.slots) == 1 and first.stretches:
            return first
        ticks, knots = [np.zeros(1)], [first.knots[:1]]
        for slot, bridge in zip(self.slots, [*bridges, None]):
            parts = [(cut(slot.piece.motion, slot.first, slot.last), slot.shift)]
            parts += [(bridge.motion, slot.shift + slot.last)] if bridge else []
            ticks += [np.rint(motion.times[1:] / TICK) + shift for motion, shift in parts]
            knots += [motion.knots[1:] for motion, _ in parts]
        whole = Planned(TICK * np.concatenate(ticks), np.concatenate(knots), stretches)
        return whole if stretches else Planned.between_own_ends(whole)
