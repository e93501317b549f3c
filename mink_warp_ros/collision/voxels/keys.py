"""The grid of a map, and the 64-bit *key* that holds all that is known of an occupied voxel.

From its highest bit down, a key has:

- the Morton code of the voxel's cell, with 14 bits for each axis;
- `NEW`, while a reading has not yet been accepted;
- `CUT`, until the voxel has been seen whole, away from holes and from the border of the view;
- the *witness*: where in the voxel the first reading lay.

So sorting keys brings those of one voxel together, with the one that the map had in front.
A *place* is a position in voxels from the grid's corner, and its whole part is a *cell*.
"""

from typing import NamedTuple

import numpy as np

from glass_kernels import jit
from glass_kernels.jit import Scalar

from ...model.kinematics import Vector
from .launch import entries, loaded, run

SIDE = 2**14
"""The most voxels along an axis."""
NEW, CUT = 1 << 21, 1 << 20
NO_CELL = -1

_WITNESS = (0, 7), (7, 7), (14, 6)  # the first bit and the number of bits, for each axis
_SPREADS = (16, 0x030000FF), (8, 0x0300F00F), (4, 0x030C30C3), (2, 0x09249249)


class Grid(NamedTuple):
    """Cubes with an edge of `size` metres, `counts` of them along each axis from `corner`."""

    corner: np.ndarray
    size: float
    counts: np.ndarray

    @staticmethod
    def around(bounds: np.ndarray, size: float, finest: float) -> "Grid":
        """Returns the grid that covers the (2, 3) corners of a box.

        At the `finest` size, the world's origin is a voxel's centre, so a surface at a round height
        fills one layer. A voxel of twice any size holds exactly eight of those.
        """
        first, last = np.floor((bounds + 0.5 * finest) / size)
        return Grid(first * size - 0.5 * finest, size, last - first + 1)

    def into(self, rotation: np.ndarray, position: np.ndarray) -> np.ndarray:
        """Returns the table "into", which takes the points of a frame at this pose to places."""
        shift = (position - self.corner) / self.size
        return np.concatenate([rotation.ravel() / self.size, shift, self.counts], dtype=np.float32)


def place_of(point: Vector) -> Vector:
    """Returns a point's place, by the table "into"."""
    m = entries("into", 12)
    return [
        m[9 + i] + m[3 * i] * point[0] + m[3 * i + 1] * point[1] + m[3 * i + 2] * point[2]
        for i in range(3)
    ]


def store_cell(place: Vector) -> None:
    """Writes to "cells" a number that tells nearby cells apart, or `NO_CELL` outside the grid."""
    is_inside, number = True, 0
    for x, count in zip(place, entries("into", 15)[12:]):
        is_inside &= (x >= 0.0) & (x < count)
        number = (number << 10) + jit.cast(jit.minimum(jit.maximum(x, 0.0), count), jit.INT)
    jit.rows("cells", 1, jit.INT).store([jit.select(is_inside, number & 0x7FFFFFFF, NO_CELL)])


class Key(NamedTuple):
    """A key in a kernel, as its two words."""

    low: Scalar
    high: Scalar

    @staticmethod
    def load(name: str = "keys") -> "Key":
        return Key(*jit.rows(name, 2, jit.INT).load())

    @staticmethod
    def of_reading(place: Vector) -> "Key":
        """Returns the key of a new reading inside the grid."""
        coarse, fine, witness = 0, 0, 0
        for axis, (x, (first, bits)) in enumerate(zip(place, _WITNESS)):
            steps = jit.cast(x * float(1 << bits), jit.INT)
            witness |= (steps & (1 << bits) - 1) << first
            coarse |= _spread(steps >> bits + 4 & 0x3FF) << axis
            fine |= _spread(steps >> bits & 0xF) << axis
        return Key(fine << 22 | NEW | CUT | witness, coarse << 2 | fine >> 10 & 3)

    def store(self) -> None:
        jit.rows("keys", 2, jit.INT).store(self)

    def centre(self) -> Vector:
        """Returns the place of the voxel's centre."""
        return [x + 0.5 for x in self._cell()]

    def witness(self) -> Vector:
        """Returns the place of the witness."""
        return [
            x + (jit.cast(self.low >> first & (1 << bits) - 1, jit.FLOAT32) + 0.5) * 0.5**bits
            for x, (first, bits) in zip(self._cell(), _WITNESS)
        ]

    def _cell(self) -> Vector:
        fine = (self.high & 3) << 10 | self.low >> 22 & 0x3FF
        cell = (_packed(self.high >> 2 + axis) << 4 | _packed(fine >> axis) for axis in range(3))
        return [jit.cast(x, jit.FLOAT32) for x in cell]


def _spread(x: Scalar) -> Scalar:
    """Returns ten bits with two zeros after each."""
    for shift, mask in _SPREADS:
        x = (x | x << shift) & mask
    return x


def _packed(x: Scalar) -> Scalar:
    """Returns every third bit: the inverse of `_spread`."""
    for shift, mask in reversed(_SPREADS):
        x &= mask
        x |= x >> shift
    return x & 0x3FF


def words(keys: np.ndarray) -> np.ndarray:
    """Returns uint64 keys as the rows that kernels read."""
    return keys.view(np.uint32).reshape(-1, 2)


def trace_positions() -> None:
    """Writes each key's centre to "points", or its witness. "grid" says which, after the grid."""
    key, (*corner, size, is_witness) = Key.load(), entries("grid", 5)
    place = jit.branch(is_witness != 0.0, key.witness, key.centre())
    jit.rows("points", 3).store([start + size * x for start, x in zip(corner, place)])


def positions(keys: np.ndarray, grid: Grid, witnesses: bool = False) -> np.ndarray:
    """Returns the (n, 3) float32 centres of voxels in the world, or their witnesses."""
    points = np.empty((len(keys), 3), np.float32)
    table = np.array([*grid.corner, grid.size, witnesses], np.float32)
    run(trace_positions, len(keys), keys=words(keys), grid=table, points=points)
    return points


def trace_regridded() -> None:
    """Moves each key to the grid of "into", and sets "cells" by `store_cell`."""
    old = Key.load()
    place = place_of(old.witness())
    store_cell(place)
    new = Key.of_reading([jit.clip(x, 0.0, SIDE - 0.5**8) for x in place])
    new._replace(low=new.low ^ NEW ^ CUT | old.low & CUT).store()


def regridded(keys: np.ndarray, old: Grid, new: Grid) -> np.ndarray:
    """Returns the sorted keys in a grid that has other bounds, or voxels of twice the size."""
    keys, cells = keys.copy(), np.empty(len(keys), np.int32)
    shift = np.rint((old.corner - new.corner) / old.size) * old.size
    into = new.into(old.size * np.eye(3), new.corner + shift)
    run(trace_regridded, len(keys), keys=words(keys), cells=cells, into=into)
    return merged(keys.compress(cells != NO_CELL))[0]


def trace_distinct() -> None:
    """Sets "first" where a key's voxel is not that of the key "before"."""
    key, before = Key.load(), Key.load("before")
    is_first = ((key.high ^ before.high) | (key.low ^ before.low) >> 22) != 0
    jit.rows("first", 1, jit.BOOL).store([is_first])


def merged(*parts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the least key of each voxel, in order, and the indices of those that are `NEW`."""
    keys = np.concatenate(parts)
    keys.sort()
    first, rows = np.ones(len(keys), bool), words(keys)
    run(trace_distinct, len(keys[1:]), keys=rows[1:], before=rows[:-1], first=first[1:])
    keys = keys.compress(first)
    return keys, np.flatnonzero(keys & np.uint64(NEW) != 0)


_BEFORE = 6  # earlier readings that `firsts` compares each with


def trace_firsts() -> None:
    """Lists in "indices" the rows whose cell is not that of a neighbour. "count" counts them."""
    cell = loaded("cells", jit.INT)
    is_first = cell != NO_CELL
    for k in range(_BEFORE):
        is_first &= cell != loaded(f"before{k}", jit.INT)

    def append() -> None:
        jit.rows("indices", 1, jit.INT).store([jit.world_row()], jit.take_ticket("count"))

    jit.branch(is_first, append, None)


def firsts(cells: np.ndarray, start: int, stride: int) -> np.ndarray:
    """Returns indices, counted from `start`, of at least one reading in each cell, in any order.

    Neighbours mostly share a voxel, so this leaves little to sort.

    Args:
        cells: The numbers from `store_cell`, after `start` entries of `NO_CELL`.
        stride: The distance between an image's rows. `start` must be at least twice that.
    """
    count, steps = len(cells) - start, (1, 2, stride - 1, stride, stride + 1, 2 * stride)
    before = {f"before{k}": cells[start - step :] for k, step in enumerate(steps)}
    # A kernel's spare lanes repeat the last row, and may list it again.
    indices, found = np.empty(count + 16, np.int32), np.zeros(1, np.int32)
    run(trace_firsts, count, cells=cells[start:], indices=indices, count=found, **before)
    return indices[: found[0]]
