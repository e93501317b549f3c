"""Turns the readings of a depth image or of a cloud into the keys of their voxels."""

from collections.abc import Callable

import numpy as np

from glass_kernels import jit
from glass_kernels.jit import Scalar
from glass_kernels.vectors import norm, sub

from ...model.kinematics import Vector
from ..launch import entries, loaded, run
from ..snapshot.morton import words
from .keys import NO_CELL, Key, firsts, place_of, store_cell
from .pixels import NEAREST, Image, row_and_column

_CLOUD_STRIDE = 4  # With this, `firsts` compares a point with some of the eight before it.


def _pixel_place(index: Scalar, depth: Scalar) -> Vector:
    """Returns the place of a pixel's reading. "lens" has 1/fx, 1/fy, cx, cy and the stride."""
    per_column, per_row, cx, cy, stride = entries("lens", 5)
    row, column = row_and_column(index, stride)
    return place_of(((column - cx) * per_column * depth, (row - cy) * per_row * depth, depth))


def trace_pixel_cells() -> None:
    """Sets "cells" for the prepared image "depth"."""
    depth = loaded("depth")
    store_cell(_pixel_place(jit.world_row(), jit.select(depth > 0.0, depth, np.nan)))


def trace_pixel_keys() -> None:
    """Sets "keys" for the pixels of "depth" at "indices"."""
    index = loaded("indices", jit.INT)
    Key.of_reading(_pixel_place(index, jit.table("depth")[index])).store()


def trace_point_cells() -> None:
    """Sets "cells" for "points". One that lies at "origin" is a hole."""
    point = jit.rows("points", 3).load()
    is_hole = norm(sub(point, entries("origin", 3))) < NEAREST
    store_cell(place_of([jit.select(is_hole, np.nan, point[0]), *point[1:]]))


def trace_point_keys() -> None:
    """Sets "keys" for the "points" at "indices"."""
    Key.of_reading(place_of(jit.rows("points", 3).load(loaded("indices", jit.INT)))).store()


def image_keys(image: Image, intrinsics: np.ndarray, into: np.ndarray) -> np.ndarray:
    """Returns at least one key for each voxel that a prepared image marks. See `Grid.into`."""
    fx, fy, cx, cy = intrinsics
    lens = np.array([1.0 / fx, 1.0 / fy, cx, cy, image.stride], np.float32)
    arrays = {"depth": image.filtered[image.start :], "lens": lens, "into": into}
    run(trace_pixel_cells, image.count, cells=image.cells[image.start :], **arrays)
    return _keys(trace_pixel_keys, firsts(image.cells, image.start, image.stride), arrays)


def masked_keys(
    image: Image, mask: np.ndarray, intrinsics: np.ndarray, into: np.ndarray
) -> np.ndarray:
    """Returns the same for the pixels that `mask` kept from marking. It overwrites the image."""
    filtered = image.inside(image.filtered)
    filtered[:] = np.where(mask, -filtered, np.float32(np.nan))
    return image_keys(image, intrinsics, into)


def cloud_keys(
    points: np.ndarray, origin: np.ndarray | None, skipped: np.ndarray | None, into: np.ndarray
) -> np.ndarray:
    """Returns at least one key for each voxel with a point that is not `skipped`.

    `points` is float32, of shape (n, 3) or (height, width, 3).
    """
    stride = max(points.shape[1], 2) if points.ndim == 3 else _CLOUD_STRIDE
    arrays, start = {"points": points.reshape(-1, 3), "into": into}, 2 * stride
    cells = np.full(start + len(arrays["points"]), NO_CELL, np.int32)
    sensor = np.full(3, np.nan if origin is None else origin, np.float32)
    run(trace_point_cells, len(cells) - start, cells=cells[start:], origin=sensor, **arrays)
    if skipped is not None:
        np.putmask(cells[start:], skipped, NO_CELL)
    return _keys(trace_point_keys, firsts(cells, start, stride), arrays)


def _keys(
    trace: Callable[[], None], indices: np.ndarray, arrays: dict[str, np.ndarray]
) -> np.ndarray:
    keys = np.empty(len(indices), np.uint64)
    run(trace, len(keys), indices=indices, keys=words(keys), **arrays)
    return keys
