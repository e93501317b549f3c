"""Scalar operations packed into steps for the lanes of a warp, and their values into cells.

In a step, each lane does the same kind of operation on cells of its own. A barrier follows. No lane
reads or writes what another writes in that step, so their order within it does not matter.
"""

import heapq
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..trace.graph import Kind

LANES = 32


@dataclass(eq=False)
class Cell:
    """A value in shared memory. It holds its place from step `first` to step `last`."""

    kind: Kind
    first: int = -1
    last: int = -1
    place: int = 0


class Operation(NamedTuple):
    """`form` is a C statement about `cells`; operations of one form can share a step."""

    form: str
    cells: Sequence[Cell]
    reads: Sequence[Hashable]
    writes: Sequence[Hashable]
    negated: Sequence[int] = ()  # positions in `cells`


def pack(operations: Sequence[Operation]) -> list[list[Operation]]:
    """Steps with the effect of doing `operations` in order. The longest chain goes first."""
    followers = _followers(operations)
    waiting, chain = [0] * len(operations), [0] * len(operations)
    for i in reversed(range(len(operations))):
        for j in followers[i]:
            waiting[j] += 1
            chain[i] = max(chain[i], chain[j] + 1)

    ready: dict[str, list[tuple[int, int]]] = defaultdict(list)
    steps = []
    released = [i for i, count in enumerate(waiting) if not count]
    while released or ready:
        for i in released:
            heapq.heappush(ready[operations[i].form], (-chain[i], i))
        form = min(ready, key=lambda form: ready[form][0])
        chosen = [heapq.heappop(ready[form])[1] for _ in range(min(LANES, len(ready[form])))]
        if not ready[form]:
            del ready[form]
        steps.append([operations[i] for i in chosen])
        released = []
        for j in (j for i in chosen for j in followers[i]):
            waiting[j] -= 1
            if not waiting[j]:
                released.append(j)
    return steps


def _followers(operations: Sequence[Operation]) -> list[set[int]]:
    """For each operation, the later ones that must wait for it."""
    followers: list[set[int]] = [set() for _ in operations]
    writer: dict[Hashable, int] = {}
    readers: dict[Hashable, list[int]] = defaultdict(list)
    for i, operation in enumerate(operations):
        for thing in (*operation.reads, *operation.writes):
            if thing in writer:
                followers[writer[thing]].add(i)
        for thing in operation.writes:
            for reader in readers.pop(thing, []):
                followers[reader].add(i)
            writer[thing] = i
        for thing in operation.reads:
            if thing not in operation.writes:
                readers[thing].append(i)
    return followers


def allocate(cells: Iterable[Cell]) -> int:
    """Give each cell a place that is free throughout its life. Returns how many places are used."""
    taken: list[tuple[int, int]] = []
    for cell in sorted(cells, key=lambda cell: cell.first):
        reuse = taken and taken[0][0] < cell.first
        cell.place = heapq.heappop(taken)[1] if reuse else len(taken)
        heapq.heappush(taken, (cell.last, cell.place))
    return len(taken)
