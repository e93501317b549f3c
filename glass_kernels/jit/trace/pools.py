"""Memory that a thread's lanes share, so that work can wait until it fills a whole vector.

Lanes put problems into a `Pool`, and list those that need a costly step in a `Worklist`. That step
then runs on full vectors, whichever lanes the problems came from. Both live on the thread's stack
for one launch. On CUDA each thread is alone, and has its own.
"""

from collections.abc import Callable, Hashable, Iterator
from typing import Any, Generic

from .control import State, flatten, rebuild
from .graph import BOOL, INT, Kind, Scalar, cast, current_graph, kind_of
from .memory import LocalRows, lane_count, lane_index, table
from .primitives import minimum
from .sequential import Variable, span

_ITEM_BITS = 16  # while a `Worklist` is sorted, each item has its key in the bits above these


def count_lanes(condition: Scalar) -> tuple[Scalar, Scalar]:
    """Returns in how many active lanes `condition` holds: below this lane, and in all."""
    graph = current_graph()
    args = [cast(condition, BOOL) & graph.mask]
    return graph.append("below", args, INT), graph.append("total", args, INT, uniform=True)


def take_ticket(key: Hashable) -> Scalar:
    """Returns the next number of a counter in each active lane. No two lanes get the same.

    The counter is an array of one integer, bound under `key`, which all threads may share.
    """
    graph, counter = current_graph(), table(key, INT)
    counter.size = 1
    below, total = count_lanes(True)
    graph.effects.append(first := graph.append("fetch_add", [total], INT, True, counter))
    return first + below


class Pool(Generic[State]):
    """`per_lane` states for each lane, with the structure and kinds of `like`.

    Any lane may read or write any of them, by its index. Write a state before reading it.
    """

    def __init__(self, like: State, per_lane: int) -> None:
        self._like, self._kinds = like, [kind_of(x) for x in flatten(like)]
        stored = list(map(_stored_as, self._kinds))
        self._rows = {k: LocalRows(k, stored.count(k), per_lane) for k in sorted(set(stored))}

    def load(self, index: Scalar) -> State:
        """Returns the state at each lane's index."""
        values = {kind: iter(rows.load(index)) for kind, rows in self._rows.items()}
        return rebuild(self._like, (cast(next(values[_stored_as(k)]), k) for k in self._kinds))

    def store(self, state: State, index: Scalar, where: Scalar = True) -> None:
        """Write each lane's state at its index. The lanes in `where` must have different ones."""
        values = list(zip(flatten(state), self._kinds, strict=True))
        for kind, rows in self._rows.items():
            rows.store([x for x, k in values if _stored_as(k) == kind], index, where)


def _stored_as(kind: Kind) -> Kind:
    return max(kind, INT)


class Worklist:
    """A list of up to `per_lane` integers for each lane, for sequential code to fill and drain."""

    def __init__(self, per_lane: int) -> None:
        self._per_lane = per_lane
        self._items: Pool[Any] = Pool(0, per_lane)
        self._size = Variable(0)

    @property
    def size(self) -> Scalar:
        """The number of items."""
        return self._size.value

    def __getitem__(self, index: Scalar) -> Scalar:
        """Returns an item of a list that is not empty. An index past the end gives the last."""
        return self._items.load(minimum(index, self.size - 1))

    def append(self, item: Scalar, where: Scalar) -> None:
        """Add the item of each lane in `where`, in the order of the lanes."""
        below, total = count_lanes(where)
        self._items.store(item, self.size + below, where)
        self._size.value += total

    def __iter__(self) -> Iterator[tuple[Scalar, Scalar]]:
        """For a `for` statement, which gets an item in each lane and a flag.

        The flag is false in spare lanes, which repeat the last item.
        """
        return self._vectors(self.size)

    def drain(self) -> Iterator[tuple[Scalar, Scalar]]:
        """Iterate, and empty the list. The loop may `append` one item for each that it gets."""
        size, self._size.value = self.size, 0
        return self._vectors(size)

    def sort(self, key: Callable[[Scalar], Scalar], bits: int) -> None:
        """Sort items below 2**16 by a key of up to 15 `bits`. It is a stable radix sort."""
        aside = Worklist(self._per_lane)
        for item, is_item in self.drain():
            self.append(item | (key(item) << _ITEM_BITS), is_item)
        for bit in span(bits):
            for keyed, is_item in self.drain():
                is_set = (keyed >> (_ITEM_BITS + bit)) & 1
                self.append(keyed, is_item & (is_set == 0))
                aside.append(keyed, is_item & (is_set == 1))
            for keyed, is_item in aside.drain():
                self.append(keyed, is_item)
        for keyed, is_item in self.drain():
            self.append(keyed & (2**_ITEM_BITS - 1), is_item)

    def _vectors(self, size: Scalar) -> Iterator[tuple[Scalar, Scalar]]:
        lanes = lane_count()
        for vector in span((size + lanes - 1) // lanes):
            index = vector * lanes + lane_index()
            yield self._items.load(minimum(index, size - 1)), index < size
