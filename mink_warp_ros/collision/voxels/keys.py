"""The grid of a map, and the 64-bit *key* that holds all that is known of an occupied voxel.

From its highest bit down, a key has:

- the Morton code of the voxel's cell, with 14 bits for each axis;
- `NEW`, during the call that adds the voxel;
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
from ..launch import beside, entries, run
from ..snapshot import morton
from ..snapshot.morton import words

SIDE = 2**morton.AXIS_BITS
"""The most voxels along an axis."""
NEW, CUT = 1 << 21, 1 << 20
NO_CELL = -1

_WITNESS = (0, 7), (7, 7), (14, 6)  # the first bit and the number of bits, for each axis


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
    def load() -> "Key":
        return Key(*jit.rows("keys", 2, jit.INT).load())

    @staticmethod
    def of_reading(place: Vector) -> "Key":
        """Returns the key of a new reading inside the grid."""
        cell, witness = [], 0
        for x, (first, bits) in zip(place, _WITNESS):
            steps = jit.cast(x * 2.0**bits, jit.INT)
            witness |= (steps & (2**bits - 1)) << first
            cell.append(steps >> bits)
        low, high = morton.encode(cell)
        return Key(low | NEW | CUT | witness, high)

    def store(self) -> None:
        jit.rows("keys", 2, jit.INT).store(self)

    def centre(self) -> Vector:
        """Returns the place of the voxel's centre."""
        return [x + 0.5 for x in self._cell()]

    def witness(self) -> Vector:
        """Returns the place of the witness."""
        return [
            x + (jit.cast((self.low >> first) & (2**bits - 1), jit.FLOAT32) + 0.5) * 0.5**bits
            for x, (first, bits) in zip(self._cell(), _WITNESS)
        ]

    def _cell(self) -> Vector:
        return [jit.cast(x, jit.FLOAT32) for x in morton.decode(*self)]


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
    new._replace(low=(new.low ^ NEW ^ CUT) | (old.low & CUT)).store()


def regridded(keys: np.ndarray, old: Grid, new: Grid) -> np.ndarray:
    """Returns the sorted keys in a grid that has other bounds, or voxels of twice the size."""
    keys, cells = keys.copy(), np.empty(len(keys), np.int32)
    shift = np.rint((old.corner - new.corner) / old.size) * old.size
    into = new.into(old.size * np.eye(3), new.corner + shift)
    run(trace_regridded, len(keys), keys=words(keys), cells=cells, into=into)
    return merged(keys.compress(cells != NO_CELL))


def merged(*parts: np.ndarray) -> np.ndarray:
    """Returns the least key of each voxel, in order."""
    keys = np.concatenate(parts)
    keys.sort()
    is_first = np.ones(len(keys), bool)
    np.greater_equal(keys[1:] ^ keys[:-1], np.uint64(2 * NEW), out=is_first[1:])
    return keys.compress(is_first)


def trace_firsts() -> None:
    """Sets "first" for the "cells" that differ from those of some earlier neighbours."""
    cell = beside("cells", jit.INT)
    own = cell(0, 0)
    is_first = own != NO_CELL
    for at in (0, -1), (0, -2), (-1, -1), (-1, 0), (-1, 1), (-2, 0):
        is_first &= own != cell(*at)
    jit.rows("first", 1, jit.BOOL).store([is_first])


def firsts(cells: np.ndarray, start: int, stride: int) -> np.ndarray:
    """Returns the indices, counted from `start`, of at least one reading in each cell.

    Neighbours mostly share a voxel, so this leaves little to sort.

    Args:
        cells: The numbers from `store_cell`, after `start` entries of `NO_CELL`.
        stride: The distance between an image's rows. `start` must be at least twice that.
    """
    first, layout = np.empty(len(cells) - start, bool), np.array([start, stride], np.int32)
    run(trace_firsts, len(first), cells=cells, layout=layout, first=first)
    return np.flatnonzero(first).astype(np.int32)
