"""`CollisionQuery.shares_of_margins` for many unrelated configurations at once.

Such configurations are near in different checks, so a vector of them would measure each hull with
one SIMD lane at work. Here all of them go through the first pass, which notes their checks in
doubt. Each check is then measured for the configurations that have it in doubt, side by side.
"""

from collections.abc import Callable

from glass_kernels import jit
from glass_kernels.jit import INT, Scalar

from .is_free import Clearances, FirstPass
from .query import CollisionQuery
from .rows import Row, counts_of


class _NotingPass(FirstPass):
    """The first pass of `shares_of_margins`, which hands each result to `note_doubt` at once."""

    def __init__(self, at: CollisionQuery, note_doubt: Callable[[Row, Scalar], None]) -> None:
        super().__init__(at, Clearances(at, 1.0), least=0.0)
        self._note_doubt = note_doubt

    def note(self, check: Row, slack: Scalar) -> None:
        self._note_doubt(check, slack < 0.0)


class PooledShares:
    """The shares of margins of up to `per_lane` configurations for each lane, in sequential code.

    Args:
        query_at: Returns the query for the configuration that has an index.

    Attributes:
        shares: What `shares_of_margins` returns, by the configuration's index.
    """

    def __init__(self, query_at: Callable[[Scalar], CollisionQuery], per_lane: int) -> None:
        self._tables, self._query_at = query_at(0).tables, query_at
        self.shares = jit.Pool((0.0, 0.0), per_lane)
        self._words = -(-self._tables.slots // 32)
        # For each vector of the first pass: its indices, and a bit for each check in doubt.
        self._indices = jit.Scratch(per_lane, INT)
        self._doubts = jit.Scratch(per_lane * self._words, INT)
        self._any_doubts = jit.Scratch(self._words, INT)
        self._waiting = jit.Worklist(per_lane)

    def measure(self, indices: jit.Worklist, gives_up: Callable[[], Scalar]) -> None:
        """Fill in the `shares` of some configurations, unless `gives_up` ends the work early."""
        vectors = jit.Variable(0)
        for word in jit.span(self._words):
            self._any_doubts[word] = 0
        for index, is_item in indices:
            jit.leave_if(gives_up())
            self._first_pass(vectors.value, index, is_item)
            vectors.value += 1
        checks = counts_of(self._tables.snapshots).checks
        for i in jit.span(checks):
            number = checks - 1 - i  # the order in which `shares_of_margins` adds them up
            word, bit = self._place(number)
            with jit.when(jit.any_lane((self._any_doubts[word] & bit) != 0)):
                jit.leave_if(gives_up())
                self._second_pass(number, vectors.value)

    def _place(self, number: Scalar) -> tuple[Scalar, Scalar]:
        """Returns a check's word and bit. Checks past the last slot share its bit."""
        slot = jit.minimum(number, self._tables.slots - 1)
        return slot >> 5, jit.cast(slot >= 0, INT) << (slot & 31)

    def _first_pass(self, vector: Scalar, index: Scalar, is_item: Scalar) -> None:
        first = vector * self._words
        self._indices[vector] = index
        for word in jit.span(self._words):
            self._doubts[first + word] = 0

        def note_doubt(check: Row, in_doubt: Scalar) -> None:
            word, bit = self._place(check.number)
            self._doubts[first + word] |= jit.select(in_doubt, bit, 0)

        at = self._query_at(index)
        may_be_free = _NotingPass(at, note_doubt).run(at.finite)
        self.shares.store((jit.select(may_be_free, 1.0, 0.0), 0.0), index, is_item)
        for word in jit.span(self._words):
            doubts = jit.select(is_item & may_be_free, self._doubts[first + word], 0)
            self._doubts[first + word] = doubts
            self._any_doubts[word] |= doubts

    def _second_pass(self, number: Scalar, vectors: Scalar) -> None:
        word, bit = self._place(number)
        for vector in jit.span(vectors):
            in_doubt = (self._doubts[vector * self._words + word] & bit) != 0
            with jit.when(jit.any_lane(in_doubt)):
                index = self._indices[vector]
                self._waiting.append(index, in_doubt & (self.shares.load(index)[0] > 0.0))
        for index, is_item in self._waiting.drain():
            at, (least, lacking) = self._query_at(index), self.shares.load(index)
            share = at.share_in_check(at.check(number))
            self.shares.store((jit.minimum(share, least), lacking + (1.0 - share)), index, is_item)
