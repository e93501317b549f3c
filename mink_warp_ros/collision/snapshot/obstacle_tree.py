"""The BVH over the fixed obstacles: an octree that an edit copies only along the paths it changes.

Its shape depends only on the obstacles' names and boxes, and not on the edits that led to them. So
it never degrades, and equal scenes are searched in the same order. A node lists its leaves if it
has few. Otherwise it has a child for each digit that follows the common prefix of their keys. A
key begins with the Morton code of the box's centre on a fixed grid, in octal.
"""

import math
import os
import zlib
from array import array

import numpy as np

from .placement import Box
from .schema import ENTRY

Node = tuple[str, bytes, Box, int, dict[str, "Node"]]
"""A leaf's name or an inner node's prefix, rows of `ENTRY`, a box, a count of leaves, and children.

The rows are the subtree's, depth first, with each `skip` counted from its own row.
"""

EMPTY: Node = "", b"", (), 0, {}

_Keys = tuple[dict[str, str], dict[str, str]]  # of the leaves that go and that come, by name
_MOST_LISTED = 24  # leaves directly under one node
_CELLS_PER_METRE = 1024.0
_SPREAD = [int(f"{bits:b}", 8) for bits in range(2048)]  # each bit as an octal digit
_ROW = ENTRY.packer("lower upper skip form")
_pack, _ROW_SIZE = _ROW.pack, _ROW.size
_NO_CHILDREN: dict[str, Node] = {}
_SKIP, _WIDTH = ENTRY.columns["skip"], ENTRY.width
_FOLLOWING = array("i", range(1, 512))  # the row after each, for more than flat trees have


def leaf(name: str, box: Box, form: int) -> Node:
    x0, y0, z0, x1, y1, z1 = box
    return name, _pack(x0, y0, z0, x1, y1, z1, 1, form), box, 1, _NO_CHILDREN


def updated(
    node: Node, gone: dict[str, Box], new: dict[str, Node], keys: _Keys | None = None
) -> Node:
    """Returns a tree without the leaves that had the boxes in `gone`, and then with `new` ones."""
    prefix, _, _, had, children = node
    count = had - len(gone) + len(new)
    if count <= _MOST_LISTED or 0 < had <= _MOST_LISTED or 0 < had == len(gone):
        if len(gone) < had:
            kept = _leaves(node)
            for name in gone:
                del kept[name]
            kept.update(new)
            new = kept
        return _over("", count, new) if count <= _MOST_LISTED else updated(EMPTY, {}, new)

    gone_keys, new_keys = keys = keys or (
        {name: _key(name, box) for name, box in gone.items()},
        {name: _key(name, each[2]) for name, each in new.items()},
    )
    if not had:
        prefix, children = os.path.commonprefix([new_keys[name] for name in new]), {}
    elif strays := [new_keys[name] for name in new if not new_keys[name].startswith(prefix)]:
        shorter = os.path.commonprefix([prefix, *strays])
        prefix, children = shorter, {prefix[len(shorter)]: node}
    else:
        children = children.copy()
    groups: dict[str, tuple[dict[str, Box], dict[str, Node]]] = {}
    digit = slice(len(prefix), len(prefix) + 1)
    for name, box in gone.items():
        groups.setdefault(gone_keys[name][digit], ({}, {}))[0][name] = box
    for name, each in new.items():
        groups.setdefault(new_keys[name][digit], ({}, {}))[1][name] = each
    for label, (own_gone, own_new) in groups.items():
        child = updated(children.pop(label, EMPTY), own_gone, own_new, keys)
        if child[3]:
            children[label] = child
    return _over(prefix, count, children) if len(children) > 1 else children.popitem()[1]


def table(first: bytes, *trees: Node) -> array:
    """Returns the table "entries" as int32: the rows of some leaves, then those of the trees."""
    rows = array("i", first)
    parents, is_flat = [], True
    for _, own, _, count, _ in trees:
        if count > 1:
            parents.append((len(rows), len(own) // _ROW_SIZE))
            is_flat &= count <= _MOST_LISTED
        rows.frombytes(own)
    length = len(rows) // _WIDTH
    if is_flat:  # Nearly all rows are leaves. NumPy would take three times as long to start.
        rows[_SKIP::_WIDTH] = _FOLLOWING[:length]
        for start, size in parents:
            rows[start + _SKIP] = start // _WIDTH + size
    else:
        skips = np.frombuffer(rows, np.int32)[_SKIP::_WIDTH]
        skips += np.arange(length, dtype=np.int32)
    return rows


def _leaves(node: Node) -> dict[str, Node]:
    """Returns the leaves under a node by name, in a new dictionary."""
    if node[3] <= _MOST_LISTED:
        return node[4].copy()
    return {name: each for child in node[4].values() for name, each in _leaves(child).items()}


def _over(prefix: str, count: int, children: dict[str, Node]) -> Node:
    """Returns the parent of some nodes. It has no row of its own unless they are several."""
    x0 = y0 = z0 = math.inf
    x1 = y1 = z1 = -math.inf
    rows = []
    for label in sorted(children):
        _, own, (a, b, c, d, e, f), _, _ = children[label]
        rows.append(own)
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
    joined = b"".join(rows)
    if count > 1:
        joined = _pack(x0, y0, z0, x1, y1, z1, len(joined) // _ROW_SIZE + 1, -1) + joined
    return prefix, joined, (x0, y0, z0, x1, y1, z1), count, children


def _key(name: str, box: Box) -> str:
    """Returns a leaf's key. A hash of the name keeps the tree shallow where centres coincide."""
    x0, y0, z0, x1, y1, z1 = box
    x, y, z = (math.floor(twice * _CELLS_PER_METRE / 2) for twice in (x0 + x1, y0 + y1, z0 + z1))
    high = 4 * _SPREAD[x >> 11 & 2047] + 2 * _SPREAD[y >> 11 & 2047] + _SPREAD[z >> 11 & 2047]
    low = 4 * _SPREAD[x & 2047] + 2 * _SPREAD[y & 2047] + _SPREAD[z & 2047]
    return f"{high:011o}{low:011o}{zlib.crc32(name.encode(errors='replace')):011o}{name}"
