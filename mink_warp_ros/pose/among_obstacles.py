"""The CPU's kernel for a batch of pose IK with a scene, arranged to keep the SIMD lanes full.

A collision test costs as much as many descent steps, and attempts end at different times. So each
thread keeps a pool of rows, and works in rounds: every row makes one attempt, the successes are
tested together, and each row that has its answer gives its *slot* in the pool to the next.
"""

from glass_kernels import jit
from glass_kernels.jit import NO_ROW, Scalar, choose, logical_not

from ..collision.kernel.pooled_shares import PooledShares
from ..collision.kernel.query import CollisionQuery
from ..runtime.cancel import is_stopped
from .descent import Attempt, Query
from .search import FOREVER, STRIDE, Lane, PoseSearch

_SLOTS_PER_LANE = 64  # more rows share more of their near pairs, but must fit the CPU's cache

_Descending = tuple[Scalar, Scalar, Query, Attempt]  # place in the list of slots, slot, ...


def each_row_pooled(search: PoseSearch) -> None:
    """Trace the kernel."""
    _RowPool(search).run()


class _RowPool:
    """One thread's rows, each with its present attempt."""

    def __init__(self, search: PoseSearch) -> None:
        self._search = search
        lane = search.open(0)
        self._queries = jit.Pool(lane.query, _SLOTS_PER_LANE)
        self._lanes = jit.Pool(lane._replace(query=None), _SLOTS_PER_LANE)
        self._attempts = jit.Pool(search.begin(lane), _SLOTS_PER_LANE)
        self._in_use, self._to_test = jit.Worklist(_SLOTS_PER_LANE), jit.Worklist(_SLOTS_PER_LANE)
        self._test = PooledShares(self._query_at, _SLOTS_PER_LANE)

    def run(self) -> None:
        for group in jit.span(_SLOTS_PER_LANE):
            row = jit.take_row()
            jit.leave_if(logical_not(jit.any_lane(row != NO_ROW)))
            self._begin(group * jit.lane_count() + jit.lane_index(), self._search.open(row), True)
        for _ in jit.span():
            jit.leave_if(self._in_use.size == 0)
            self._descend()
            jit.leave_if(is_stopped())
            self._find_tests()
            self._test.measure(self._to_test, is_stopped)
            jit.leave_if(is_stopped())
            self._settle()

    def _load(self, slot: Scalar) -> tuple[Lane, Attempt]:
        lane = self._lanes.load(slot)._replace(query=self._queries.load(slot))
        return lane, self._attempts.load(slot)

    def _begin(self, slot: Scalar, lane: Lane, where: Scalar) -> None:
        """Put a row into a slot, at the start of its next attempt."""
        where &= lane.row != NO_ROW
        self._queries.store(lane.query, slot, where)
        self._lanes.store(lane._replace(query=None), slot, where)
        self._attempts.store(self._search.begin(lane), slot, where)
        self._in_use.append(slot, where)

    def _descend(self) -> None:
        """Run every row's attempt to its end. A lane whose attempt has ended takes the next."""
        size = self._in_use.size

        def fetch(place: Scalar) -> _Descending:
            slot = self._in_use[place]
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

    def _find_tests(self) -> None:
        for slot, is_item in self._in_use.drain():
            self._in_use.append(slot, is_item)
            self._to_test.append(slot, is_item & self._search.needs_test(*self._load(slot)))
            self._test.shares.store((0.0, 0.0), slot, is_item)

    def _query_at(self, slot: Scalar) -> CollisionQuery:
        return self._search.collisions_at(*self._load(slot))

    def _settle(self) -> None:
        """Judge every row's attempt, write the answers, and begin the next attempts."""
        search = self._search
        for slot, is_item in self._in_use.drain():
            lane, attempt = self._load(slot)
            lane, answered = search.settle(lane, attempt, self._test.shares.load(slot), is_item)
            self._begin(slot, choose(answered, search.open(jit.take_row(answered)), lane), is_item)
