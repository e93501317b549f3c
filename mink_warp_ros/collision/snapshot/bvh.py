"""Builds the bounding volume hierarchy (BVH) of a mesh or a cloud.

The items are sorted along a Morton curve, and each range of them is split where its codes first
differ (Lauterbach et al. 2009). Nodes are listed depth first, so a kernel needs no stack: it goes
on to the next node if it enters a box, and to that box's `skip` if it does not.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from glass_kernels import jit
from glass_kernels.jit import Scalar

from ..launch import compile_all, entries, run
from . import morton

NODE_WIDTH = 8
"""Floats to a node: its centre, half extents, `skip` and first item."""
MOST_ITEMS = 2**morton.SPARE_BITS  # A sort key is a Morton code followed by the item's index.

_DEEPEST = 64  # levels: one for each bit of a key
_SIGN = -(2**31)


class Tree(NamedTuple):
    """A binary tree over the items, which it lists in this `order`.

    The root is row 1 of `nodes`. Row 0 stands for the hull, and the last only ends the items.
    `lower` and `upper` are the corners of the root's box.
    """

    order: np.ndarray
    nodes: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


def prepare() -> None:
    """Compiles the kernels of `build`, so that no edit of a scene has to."""
    compile_all([trace_keys, trace_nodes])


def build(lower: np.ndarray, upper: np.ndarray, leaf_size: int) -> Tree:
    """Returns a tree over one or more boxes with these (3, n) corners. A leaf holds `leaf_size`."""
    count, least, most = lower.shape[1], lower.min(axis=1), upper.max(axis=1)
    scale = (2**morton.AXIS_BITS - 1) / max(float((most - least).max()), 1e-6)
    keys, sizes = np.empty(count, np.uint64), np.array([count, leaf_size], np.int32)
    arrays = {"lower": lower, "upper": upper, "sizes": sizes, "keys": morton.words(keys)}
    run(trace_keys, count, grid=np.array([*least, scale], np.float32), **arrays)
    keys.sort()
    # Pages that the tree does not need are never touched.
    nodes, end = np.empty((2 * count + 1, NODE_WIDTH), np.float32), np.empty(1, np.int32)
    run(trace_nodes, 1, nodes=nodes, end=end, **arrays)
    nodes[0], nodes[end[0]] = 0.0, (0.0,) * (NODE_WIDTH - 1) + (count,)
    keys &= np.uint64(MOST_ITEMS - 1)
    return Tree(keys.view(np.int64), nodes[: end[0] + 1], least, most)


def _box(item: Scalar) -> list[Scalar]:
    """Returns the lower and the upper corner of an item's box, as six numbers."""
    count = jit.table("sizes", jit.INT)[0]
    return [jit.table(x)[item + axis * count] for x in ("lower", "upper") for axis in range(3)]


def trace_keys() -> None:
    """Writes the "keys" of the boxes' centres. "grid" has its corner, and its cells to a metre."""
    item, (*corner, scale) = jit.world_row(), entries("grid", 4)
    box, last = _box(item), 2.0**morton.AXIS_BITS - 1.0
    places = ((0.5 * (a + b) - start) * scale for a, b, start in zip(box, box[3:], corner))
    low, high = morton.encode([jit.cast(jit.clip(x, 0.0, last), jit.INT) for x in places])
    jit.rows("keys", 2, jit.INT).store([low | item, high])


def trace_nodes() -> None:
    """Writes "nodes" from row 1 on, for the sorted "keys", and the next row's number to "end"."""
    keys, sizes = jit.table("keys", jit.INT), jit.table("sizes", jit.INT)
    # For each open node above the present one: its number, first item and end, and its left box.
    ranges, lefts = jit.Points(_DEEPEST, 3, jit.INT), jit.Points(_DEEPEST, 6, jit.FLOAT32)
    first, end, depth, node = map(jit.Variable, (0, sizes[0], 0, 1))
    nothing = [math.inf] * 3 + [-math.inf] * 3

    def grow(box: list[jit.Variable], other: Sequence[Scalar]) -> None:
        for i, (own, x) in enumerate(zip(box, other)):
            own.value = (jit.minimum if i < 3 else jit.maximum)(own.value, x)

    def store(number: Scalar, item: Scalar, box: list[jit.Variable]) -> None:
        ends = [(a.value, b.value) for a, b in zip(box, box[3:])]
        centre = [0.5 * (a + b) for a, b in ends]
        halves = [jit.maximum(b - x, x - a) for x, (a, b) in zip(centre, ends)]
        row = [*centre, *halves, node.value, item]
        jit.rows("nodes", NODE_WIDTH).store(row, number, jit.lane_index() == 0)

    for _ in jit.span():
        for _ in jit.span():  # Down to the leftmost leaf.
            jit.leave_if(end.value - first.value <= sizes[1])
            ranges[depth.value] = node.value, first.value, end.value
            end.value = _split(keys, first.value, end.value)
            depth.value += 1
            node.value += 1
        box = [*map(jit.Variable, nothing)]
        for k in jit.span(end.value - first.value):
            grow(box, _box(keys[2 * (first.value + k)] & (MOST_ITEMS - 1)))
        node.value += 1
        store(node.value - 1, first.value, box)
        for _ in jit.span():  # Up through the nodes that end with this leaf.
            number, item, own_end = ranges[depth.value - 1]
            jit.leave_if((depth.value == 0) | (own_end != end.value))
            depth.value -= 1
            grow(box, lefts[depth.value])
            store(number, item, box)
        jit.leave_if(depth.value == 0)
        lefts[depth.value - 1] = [x.value for x in box]
        first.value = end.value
        end.value = ranges[depth.value - 1][2]
    jit.rows("end", 1, jit.INT).store([node.value])


def _split(keys: jit.Table, first: Scalar, end: Scalar) -> Scalar:
    """Returns the first of a range of keys that has the highest bit in which they differ."""
    word = jit.select(keys[2 * first + 1] != keys[2 * end - 1], 1, 0)  # The bit lies in this one.
    least, most = keys[2 * first + word], keys[2 * (end - 1) + word]
    below, above = jit.Variable(first), jit.Variable(end - 1)
    for _ in jit.span():
        jit.leave_if(above.value - below.value == 1)
        middle = (below.value + above.value) >> 1
        key = keys[2 * middle + word]
        has_bit = (key ^ most ^ _SIGN) < (key ^ least ^ _SIGN)  # compared as unsigned
        below.value = jit.select(has_bit, below.value, middle)
        above.value = jit.select(has_bit, middle, above.value)
    return above.value
