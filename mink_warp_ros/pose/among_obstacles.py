"""The CPU's kernel for a batch of pose IK with a scene, arranged to keep the SIMD lanes full.

A collision test costs as much as many descent steps, and attempts end at different times. So each
thread keeps a pool of rows, each in a *slot*. A slot passes from list to list, and each stage works
through its own list in full vectors. Solutions wait until most rows have one, and are then tested
together. A row that has its answer gives its slot to the next.
"""

from typing import cast

from glass_kernels import jit
from glass_kernels.jit import NO_ROW, Scalar, logical_not

from ..collision.kernel.pooled_shares import PooledShares
from ..collision.kernel.query import CollisionQuery
from ..runtime.cancel import is_stopped
from .descent import Attempt, Query
from .search import FOREVER, STRIDE, Lane, PoseSearch

_SLOTS_PER_LANE = 256  # more rows have more near pairs in common, but must fit the CPU's cache
_WAITING = 8  # solutions are tested once there are this many for each row that has none
_CELL_BITS = 3  # for each axis of a target's position

_Descending = tuple[Scalar, Scalar, Query, Attempt]  # with the place in the list, and the slot


def each_row_pooled(search: PoseSearch) -> None:
    """Trace the kernel."""
    _RowPool(search).run()


def _progress(lane: Lane) -> Lane:
    """Returns a lane without its query, which never changes and is stored apart."""
    return lane._replace(query=cast(Query, None))


class _RowPool:
    """One thread's rows, each with its present attempt."""

    def __init__(self, search: PoseSearch) -> None:
        self._search, lane = search, search.open(0)
        self._queries = jit.Pool(lane.query, _SLOTS_PER_LANE)
        self._lanes = jit.Pool(_progress(lane), _SLOTS_PER_LANE)
        self._attempts = jit.Pool(search.begin(lane), _SLOTS_PER_LANE)
        self._test = PooledShares(self._query_at, _SLOTS_PER_LANE)
        self._to_fill, self._to_begin, self._to_descend, self._to_test, self._to_settle = (
            jit.Worklist(_SLOTS_PER_LANE) for _ in range(5)
        )

    def run(self) -> None:
        rows = self._search.outputs[0].count()
        for group in jit.span(jit.minimum(rows // jit.lane_count() + 1, _SLOTS_PER_LANE)):
            self._to_fill.append(group * jit.lane_count() + jit.lane_index(), True)
        for _ in jit.span():
            self._fill()
            self._begin()
            jit.leave_if(self._to_descend.size + self._to_test.size == 0)
            with jit.when(self._to_descend.size > 0):
                self._descend()
                self._route()
            with jit.when(self._to_test.size >= _WAITING * self._to_settle.size):
                # Rows with nearby targets are near the same obstacles, so they share a vector.
                self._to_test.sort(self._cell, 3 * _CELL_BITS)
                self._test.measure(self._to_test, is_stopped)
                for slot, is_item in self._to_test.drain():
                    self._to_settle.append(slot, is_item)
            jit.leave_if(is_stopped())
            self._settle()

    def _lane(self, slot: Scalar) -> Lane:
        return self._lanes.load(slot)._replace(query=self._queries.load(slot))

    def _query_at(self, slot: Scalar) -> CollisionQuery:
        return self._search.collisions_at(self._lane(slot), self._attempts.load(slot))

    def _fill(self) -> None:
        """Give each free slot a new row, while there are any."""
        for slot, is_item in self._to_fill.drain():
            lane = self._search.open(jit.take_row(is_item))
            has_row = lane.row != NO_ROW
            self._queries.store(lane.query, slot, has_row)
            self._lanes.store(_progress(lane), slot, has_row)
            self._to_begin.append(slot, has_row)

    def _begin(self) -> None:
        for slot, is_item in self._to_begin.drain():
            self._attempts.store(self._search.begin(self._lane(slot)), slot, is_item)
            self._to_descend.append(slot, is_item)

    def _descend(self) -> None:
        """Run the attempts to their ends. A lane whose attempt has ended takes the next."""
        size = self._to_descend.size

        def fetch(place: Scalar) -> _Descending:
            slot = self._to_descend[place]
            return place, slot, self._queries.load(slot), self._attempts.load(slot)

        def turn(_: Scalar, state: tuple[Scalar, _Descending]) -> tuple[Scalar, _Descending]:
            following, (place, slot, query, attempt) = state
            attempt = self._search.advance(query, attempt, STRIDE)
            ended = attempt.ended & (place < size)
            self._attempts.store(attempt, slot, ended)
            below, total = jit.count_lanes(ended)
            going = place, slot, query, attempt
            return following + total, jit.branch(ended, lambda: fetch(following + below), going)

        def done(state: tuple[Scalar, _Descending]) -> Scalar:
            return logical_not(jit.any_lane(state[1][0] < size)) | is_stopped()

        jit.loop(FOREVER, turn, (jit.lane_count(), fetch(jit.lane_index())), done)

    def _route(self) -> None:
        """Send each attempt that has ended to the collision test, or past it."""
        for slot, is_item in self._to_descend.drain():
            needs_test = self._search.needs_test(self._lane(slot), self._attempts.load(slot))
            self._to_test.append(slot, is_item & needs_test)
            self._to_settle.append(slot, is_item & logical_not(needs_test))
            self._test.shares.store((0.0, 0.0), slot, is_item)

    def _cell(self, slot: Scalar) -> Scalar:
        """Returns the place of a row's first target along a Morton curve over the robot's reach."""
        cells, code = 2**_CELL_BITS, 0
        scale = 0.5 * cells / self._search.descent.extent.size
        for axis, x in enumerate(self._queries.load(slot).targets[0].position):
            cell = jit.cast(jit.clip(x * scale + 0.5 * cells, 0.0, cells - 1.0), jit.INT)
            for bit in range(_CELL_BITS):
                code |= ((cell >> bit) & 1) << (3 * bit + 2 - axis)
        return code

    def _settle(self) -> None:
        """Judge the attempts, and write the answers of the rows that need no more."""
        for slot, is_item in self._to_settle.drain():
            attempt, shares = self._attempts.load(slot), self._test.shares.load(slot)
            lane, answered = self._search.settle(self._lane(slot), attempt, shares, is_item)
            self._lanes.store(_progress(lane), slot, is_item)
            self._to_fill.append(slot, answered)
            self._to_begin.append(slot, is_item & logical_not(answered))
