"""The BVH over the fixed obstacles: an octree that an edit copies only along the paths it changes.

Its shape depends only on the obstacles' names and boxes, and not on the edits that led to them. So
it never degrades, and equal scenes are searched in the same order. A node lists its leaves if it
has few. Otherwise it has a child for each digit that follows the common prefix of their keys. A
key begins with the Morton code of the box's centre on a fixed grid, in octal.
"""

import math
import os
import zlib

from .placement import Box
from .schema import ENTRY

Node = tuple[str, bytes, Box, int, dict[str, "Node"]]
"""A leaf's name or an inner node's prefix, rows of `ENTRY`, a box, a count of leaves, and children.

The rows are the subtree's, depth first, with each `skip` counted from its own row.
"""

EMPTY: Node = "", b"", (), 0, {}

_MOST_LISTED = 24  # leaves directly under one node
_CELLS_PER_METRE = 1024.0
_SPREAD = [int(f"{bits:b}", 8) for bits in range(2048)]  # each bit as an octal digit
_ROW = ENTRY.packer("lower upper skip form")
_pack, _ROW_SIZE = _ROW.pack, _ROW.size
_NO_CHILDREN: dict[str, Node] = {}


def leaf(name: str, box: Box, form: int) -> Node:
    """Returns the change that inserts an obstacle."""
    x0, y0, z0, x1, y1, z1 = box
    return name, _pack(x0, y0, z0, x1, y1, z1, 1, form), box, 1, _NO_CHILDREN


def removal(name: str, box: Box) -> Node:
    """Returns the change that removes the leaf with this name and box."""
    return name, b"", box, -1, _NO_CHILDREN


def updated(node: Node, changes: list[Node], keys: list[str] | None = None) -> Node:
    """Returns a tree after `changes`, in their order. `keys` are theirs, if they are known."""
    prefix, _, _, had, children = node
    count = had
    for change in changes:
        count += change[3]
    if count <= _MOST_LISTED or 0 < had <= _MOST_LISTED:
        leaves = _leaves(node)
        for change in changes:
            if change[1]:
                leaves[change[0]] = change
            else:
                del leaves[change[0]]
        if count <= _MOST_LISTED:
            return _over("", count, leaves)
        return updated(EMPTY, [*leaves.values()])

    keys = keys or [_key(change[0], change[2]) for change in changes]
    lowest, highest = min(keys), max(keys)
    if not had:
        prefix, children = os.path.commonprefix((lowest, highest)), {}
    elif lowest.startswith(prefix) and highest.startswith(prefix):
        children = children.copy()
    else:
        shorter = os.path.commonprefix((prefix, lowest, highest))
        prefix, children = shorter, {prefix[len(shorter)]: node}
    groups: dict[str, tuple[list[Node], list[str]]] = {}
    depth = len(prefix)
    for change, key in zip(changes, keys):
        if group := groups.get(digit := key[depth : depth + 1]):
            group[0].append(change)
            group[1].append(key)
        else:
            groups[digit] = [change], [key]
    for digit, (own, own_keys) in groups.items():
        child = updated(children.pop(digit, EMPTY), own, own_keys)
        if child[3]:
            children[digit] = child
    return _over(prefix, count, children) if len(children) > 1 else children.popitem()[1]


def _leaves(node: Node) -> dict[str, Node]:
    """Returns the leaves under a node by name, in a new dictionary."""
    if node[3] <= _MOST_LISTED:
        return node[4].copy()
    return {name: each for child in node[4].values() for name, each in _leaves(child).items()}


def _over(prefix: str, count: int, children: dict[str, Node]) -> Node:
    """Returns the parent of some nodes. It has no row of its own unless they are several."""
    x0 = y0 = z0 = math.inf
    x1 = y1 = z1 = -math.inf
    rows, size = [b""], _ROW_SIZE
    for label in sorted(children):
        _, own, (a, b, c, d, e, f), _, _ = children[label]
        rows.append(own)
        size += len(own)
        if a < x0:  # A comparison takes a fifth of the time of `min`.
            x0 = a
        if b < y0:
            y0 = b
        if c < z0:
            z0 = c
        if d > x1:
            x1 = d
        if e > y1:
            y1 = e
        if f > z1:
            z1 = f
    if count > 1:
        rows[0] = _pack(x0, y0, z0, x1, y1, z1, size // _ROW_SIZE, -1)
    return prefix, b"".join(rows), (x0, y0, z0, x1, y1, z1), count, children


def _key(name: str, box: Box) -> str:
    """Returns a leaf's key. A hash of the name keeps the tree shallow where centres coincide."""
    low = high = 0
    for axis in range(3):
        cell = int((box[axis] + box[axis + 3]) * (0.5 * _CELLS_PER_METRE) // 1.0)
        low, high = 2 * low + _SPREAD[cell & 2047], 2 * high + _SPREAD[cell >> 11 & 2047]
    return f"{high:011o}{low:011o}{zlib.crc32(name.encode(errors='replace')):011o}{name}"
