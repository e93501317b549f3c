"""Builds a bounding volume hierarchy (BVH) with NumPy alone, so that an edit compiles nothing.

The items are sorted along a Morton curve, and each range of them is split where its codes first
differ (Lauterbach et al. 2009). Nodes are listed depth first, so a kernel needs no stack: it goes
on to the next node if it enters a box, and to that box's `skip` if it does not.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

_INDEX_BITS, _AXIS_BITS = 22, 14  # a sort key is a Morton code followed by the item's index
MOST_ITEMS = 2**_INDEX_BITS


class Tree(NamedTuple):
    """A binary tree over sorted items. Node i holds ``order[first[i] : first[skip[i]]]``."""

    order: np.ndarray
    first: np.ndarray  # with one more entry: the number of items
    skip: np.ndarray  # the node after each node's subtree: i + 1 for a leaf
    levels: list[np.ndarray]  # the inner nodes at each depth

    def boxes(self, lower: np.ndarray, upper: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the (3, nodes) lower and upper corners of the nodes' boxes.

        `lower` and `upper` are the (3, n) corners of the items' boxes, sorted by `order`.
        """
        leaves = np.flatnonzero(np.diff(self.first))
        starts, corners = self.first[leaves], []
        children = [(nodes, nodes + 1, self.skip[nodes + 1]) for nodes in reversed(self.levels)]
        for pick, ends in ((np.minimum, lower), (np.maximum, upper)):
            corner = np.empty((3, len(self.skip)), ends.dtype)
            for column, values in zip(corner, ends):
                column[leaves] = pick.reduceat(values, starts)
                for nodes, left, right in children:
                    column[nodes] = pick(column[left], column[right])
            corners.append(corner)
        return corners[0], corners[1]


def build(centres: np.ndarray, leaf_size: int) -> Tree:
    """Returns a tree over one or more (3, n) centres, with at most `leaf_size` in a leaf."""
    keys, count = _sorted_keys(centres), centres.shape[1]
    # Split level by level. Each list has an array for each depth; `inner` marks what is split.
    starts, ends, inner = [np.array([0])], [np.array([count])], []
    while True:
        inner.append(np.flatnonzero(ends[-1] - starts[-1] > leaf_size))
        if not len(inner[-1]):
            break
        start, end = starts[-1][inner[-1]], ends[-1][inner[-1]]
        last = keys[end - 1]
        differing = keys[start] ^ last
        # Clearing the bit below the highest keeps the conversion to a float from rounding up.
        bit = np.frexp((differing & ~(differing >> np.uint64(1))).astype(float))[1] - 1
        middle = np.searchsorted(keys, last >> bit.astype(np.uint64) << bit.astype(np.uint64))
        starts.append(np.column_stack([start, middle]).ravel())
        ends.append(np.column_stack([middle, end]).ravel())

    sizes = [np.ones(len(level), int) for level in starts]  # the nodes in each subtree
    for depth in reversed(range(len(starts) - 1)):
        sizes[depth][inner[depth]] += sizes[depth + 1][::2] + sizes[depth + 1][1::2]
    total, nodes, levels = sizes[0][0], np.array([0]), []
    first, skip = np.full(total + 1, count), np.empty(total, int)
    for depth, size in enumerate(sizes):
        first[nodes], skip[nodes] = starts[depth], nodes + size
        if len(parents := nodes[inner[depth]]):
            levels.append(parents)
            nodes = np.column_stack([parents + 1, parents + 1 + sizes[depth + 1][::2]]).ravel()
    return Tree((keys & np.uint64(MOST_ITEMS - 1)).view(np.int64), first, skip, levels)


def _sorted_keys(centres: np.ndarray) -> np.ndarray:
    """Returns each item's Morton code followed by its index, in ascending order."""
    lowest = centres.min(axis=1)
    size = max(float((centres.max(axis=1) - lowest).max()), 1e-6)
    keys = np.arange(centres.shape[1], dtype=np.uint64)
    for values, low, codes in zip(centres, lowest, _codes()):
        cells = (values - low) * centres.dtype.type((2**_AXIS_BITS - 1) / size)
        keys |= codes.take(cells.astype(np.intp), mode="clip")
    keys.sort()
    return keys


@cache
def _codes() -> list[np.ndarray]:
    """Returns for each axis a table from a cell's number to its bits, spread out as in a key."""
    cells = np.arange(2**_AXIS_BITS)
    spread = sum((cells >> bit & 1) << 3 * bit for bit in range(_AXIS_BITS))
    return [np.array(spread, np.uint64) << np.uint64(_INDEX_BITS + axis) for axis in range(3)]
