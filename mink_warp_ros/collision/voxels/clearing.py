"""Finds the voxels that a view sees through.

The work is done for each voxel, and not for each ray. A voxel's *footprint* is the rectangle of
pixels around its outline. The voxel is cleared if:

- the pixel on its witness has a reading, beyond the voxel;
- so does every other pixel of the footprint that has a reading;
- and the footprint keeps clear of the border of the view, and of holes that fill a *block*.

Holes of a pixel or two are in most footprints of a real camera, so they count only on the witness.
The last rule is waived for a `CUT` voxel whose reading lies well beyond it. Whoever walks out of
the view would otherwise stay at its border.
"""

import math
from typing import NamedTuple

import numpy as np

from glass_kernels import jit
from glass_kernels.jit import Scalar
from glass_kernels.vectors import dot

from ...model.kinematics import Vector
from ..launch import entries, run
from ..snapshot.morton import words
from .keys import CUT, NEW, Grid, Key
from .pixels import Image, row_and_column

_BEYOND = 0.005  # A reading must lie this fraction of its depth beyond a voxel, to allow for noise.
_GRAZING = 10.0  # pixels' widths by which a grazing ray may pass a surface that is out of view
_MOST_BLOCKS = 2**24


class View(NamedTuple):
    """A pinhole image of depths, in which signs do not count and NaN is a hole.

    Attributes:
        rotation: That of the optical frame in the world. Likewise `position`.
        intrinsics: fx, fy, cx and cy, of `pixels`.
        pixels: A flat image, with `stride` entries to a row.
        blocks: The (height, width) least depths of squares of `scale` pixels to a side.
    """

    rotation: np.ndarray
    position: np.ndarray
    intrinsics: np.ndarray
    pixels: np.ndarray
    stride: int
    blocks: np.ndarray
    scale: int


def trace_blocks() -> None:
    """Writes to "blocks" the least depth of each 2 x 2 "pixels", or NaN if all are holes."""
    stride, width = entries("strides", 2)
    row, column = row_and_column(jit.world_row(), width)
    first, below = jit.cast(2.0 * (row * stride + column), jit.INT), jit.cast(stride, jit.INT)
    least = math.inf
    for index in (first, first + 1, first + below, first + below + 1):
        least = jit.minimum(abs(jit.table("pixels")[index]), least)
    jit.rows("blocks", 1).store([jit.select(least < math.inf, least, math.nan)])


def image_view(
    image: Image, rotation: np.ndarray, position: np.ndarray, intrinsics: np.ndarray
) -> View:
    """Returns the view of a prepared image."""
    pixels = image.filtered[image.start :]
    blocks = np.empty([(n + 1) // 2 for n in image.shape], np.float32)
    strides = np.array([image.stride, blocks.shape[1]], np.float32)
    run(trace_blocks, blocks.size, pixels=pixels, strides=strides, blocks=blocks.ravel())
    return View(rotation, position, intrinsics, pixels, image.stride, blocks, 2)


def staying(keys: np.ndarray, grid: Grid, view: View) -> np.ndarray:
    """Returns which keys the view does not see through. It updates their flags."""
    to_camera = view.rotation.T
    fx, fy, cx, cy = view.intrinsics
    placing = *(grid.size * to_camera).ravel(), *to_camera @ (grid.corner - view.position)
    sizes = *view.blocks.shape[::-1], view.scale, view.stride
    table = np.array([*placing, fx, fy, cx + 0.5, cy + 0.5, *sizes], np.float32)
    stays = np.empty(len(keys), bool)
    images = {"pixels": view.pixels, "blocks": view.blocks}
    run(trace_clear, len(keys), keys=words(keys), view=table, stays=stays, **images)
    return stays


class _Projection:
    """The table "view" in a kernel. Pairs are (column, row), and a pixel covers a unit square."""

    def __init__(self) -> None:
        table = entries("view", 20)
        self.axes, self.shift = [table[3 * i : 3 * i + 3] for i in range(3)], table[9:12]
        self.focal, self.principal, self.sizes = table[12:14], table[14:16], table[16:18]
        self.scale, self.stride = table[18:]

    def __call__(self, place: Vector) -> tuple[Vector, Scalar]:
        """Returns the tangents of a place's direction, and its depth."""
        x, y, z = (dot(axis, place) + shift for axis, shift in zip(self.axes, self.shift))
        inverse = 1.0 / jit.maximum(z, 1e-9)
        return (x * inverse, y * inverse), z

    def pixel(self, tangents: Vector) -> Vector:
        return [f * t + c for f, t, c in zip(self.focal, tangents, self.principal)]

    def reading(self, tangents: Vector) -> Scalar:
        """Returns the depth that was read in a direction."""
        at = [jit.floor(x) for x in self.pixel(tangents)]
        return abs(_lookup("pixels", at, [n * self.scale for n in self.sizes], self.stride))

    def block(self, at: Vector) -> Scalar:
        return _lookup("blocks", at, self.sizes, self.sizes[0])

    def footprint(self, tangents: Vector, nearest: Scalar) -> tuple[Vector, Vector]:
        """Returns the first and the last block under a voxel that begins at the depth `nearest`.

        Half a pixel is added all round, so that a voxel between rays has those on both sides.
        """
        ends = []
        for i, (middle, size) in enumerate(zip(self.pixel(tangents), self.sizes)):
            across = sum(abs(a - tangents[i] * b) for a, b in zip(self.axes[i], self.axes[2]))
            half = 0.5 * across * self.focal[i] / jit.maximum(nearest, 1e-9) + 0.25 * self.scale
            both = (jit.floor(x * (1.0 / self.scale)) for x in (middle - half, middle + half))
            ends.append([jit.clip(x, -1.0, size) for x in both])
        first, last = zip(*ends)
        return first, last


def _lookup(name: str, at: Vector, sizes: Vector, stride: Scalar) -> Scalar:
    """Returns an entry of an image, or NaN outside it."""
    is_inside = (at[0] >= 0.0) & (at[0] < sizes[0]) & (at[1] >= 0.0) & (at[1] < sizes[1])
    index = jit.cast(jit.select(is_inside, at[1] * stride + at[0], 0.0), jit.INT)
    return jit.select(is_inside, jit.table(name)[index], math.nan)


def trace_clear() -> None:
    """Sets "stays" for each of "keys", and removes `CUT` from those that are seen whole."""
    key, view = Key.load(), _Projection()
    tangents, depth = view(key.centre())
    thickness = 0.5 * sum(map(abs, view.axes[2])) + _BEYOND * depth
    nearest, furthest = depth - thickness, depth + thickness
    reading = jit.select(nearest > 0.0, view.reading(view(key.witness())[0]), math.nan)
    is_cut = (key.low & CUT) != 0

    def is_whole() -> Scalar:
        """A view is convex, so the corners tell. They lie a block further out than `is_through`."""
        first, last = view.footprint(tangents, nearest)
        columns, rows = ((a - 2.0, b + 2.0) for a, b in zip(first, last))
        return sum(view.block((column, row)) for column in columns for row in rows) > 0.0

    def is_through() -> Scalar:
        """Scans the footprint, and for holes also the blocks around it."""
        first, last = view.footprint(tangents, nearest)
        left = first[0] - 1.0
        is_waived = is_cut & (reading > furthest + _GRAZING * depth / jit.minimum(*view.focal))

        def look(_: Scalar, state: tuple) -> tuple:
            column, row, _ = state
            found = view.block((column, row))
            is_under = (column >= first[0]) & (column <= last[0])
            is_under &= (row >= first[1]) & (row <= last[1])
            stops = is_under & (found <= furthest) | jit.logical_not(is_waived | (found > 0.0))
            return *jit.choose(column > last[0], (left, row + 1.0), (column + 1.0, row)), stops

        start = left, first[1] - 1.0, False
        end = jit.loop(_MOST_BLOCKS, look, start, lambda at: at[2] | (at[1] > last[1] + 1.0))
        return jit.logical_not(end[2])

    is_seen = ((key.low & NEW) != 0) | (reading >= nearest) & (reading <= furthest)
    settled = jit.select(jit.branch(is_cut & is_seen, is_whole, False), CUT, 0)
    key._replace(low=key.low ^ settled).store()
    is_gone = jit.branch(reading > furthest, is_through, False)
    jit.rows("stays", 1, jit.BOOL).store([jit.logical_not(is_gone)])
