"""Recovers the depth image that a cloud was made from.

Drivers list a camera's points row by row, and some leave out the holes. Such a cloud no longer says
which points are neighbours, which the filter of stray pixels needs. But its rays still lie on the
camera's lattice: those of one row span a plane through the x axis, and are evenly spaced along it.
"""

from typing import NamedTuple

import numpy as np

from glass_kernels import jit
from glass_kernels.vectors import dot, norm, sub

from ..launch import entries, run
from .arguments import MOST_READINGS
from .keys import SIDE
from .pixels import NEAREST, scattered

_FEWEST = 2000  # points
_PAIRS = 512  # of consecutive points, from which the camera is estimated
_ADJACENT = 0.7  # The least share of those that are neighbours. A thinner cloud is no image.
_LEAST_FOCAL = 50.0  # in pixels
_OFF_LATTICE = 0.1  # pixels by which a ray may miss the lattice
_ROUNDED = 32  # An image's sides are multiples of this, so that frames share their working memory.


class Picture(NamedTuple):
    """A depth image with 0 for a hole, its camera, and the flat index of each reading's pixel.

    `is_read` says which points of the cloud those readings are.
    """

    depth: np.ndarray
    intrinsics: np.ndarray
    rotation: np.ndarray
    pixels: np.ndarray
    is_read: np.ndarray

    def mask(self, of_points: np.ndarray) -> np.ndarray:
        """Returns a mask of the cloud's points as one of the image."""
        mask = np.zeros(self.depth.shape, bool)
        mask.ravel()[self.pixels] = of_points.ravel()[self.is_read]
        return mask


def trace_projected() -> None:
    """Writes the "columns", "rows" and "depths" of "points", for "camera".

    That has the axes, the origin and the intrinsics. A point that is no reading gets the depth 0,
    and one off the lattice gets NaN.
    """
    *axes, x, y, z, fx, fy, cx, cy = entries("camera", 16)
    ray = sub(jit.rows("points", 3).load(), (x, y, z))
    right, down, depth = (dot(axes[3 * i : 3 * i + 3], ray) for i in range(3))
    fits = depth > 0.0
    for key, place in ("columns", right * fx / depth + cx), ("rows", down * fy / depth + cy):
        whole = jit.floor(place + 0.5)
        fits &= (abs(place - whole) < _OFF_LATTICE) & (abs(whole) < SIDE)
        jit.rows(key, 1, jit.INT).store([jit.cast(jit.select(fits, whole, 0.0), jit.INT)])
    is_read = (norm(ray) >= NEAREST) & (norm(ray) < np.inf)
    jit.rows("depths", 1).store([jit.select(is_read, jit.select(fits, depth, np.nan), 0.0)])


def picture(points: np.ndarray, origin: np.ndarray) -> Picture | None:
    """Returns the image of (n, 3) float32 points, or None unless each has a pixel of its own."""
    if len(points) < _FEWEST or not (camera := _camera(points, origin)):
        return None
    rotation, intrinsics = camera
    table = np.array([*rotation.T.ravel(), *origin, *intrinsics], np.float32)
    (columns, rows), depths = np.empty((2, len(points)), np.int32), np.empty(len(points), "f4")
    arrays = {"columns": columns, "rows": rows, "depths": depths}
    run(trace_projected, len(points), points=points, camera=table, **arrays)
    if not depths.max() > 0.0:  # One NaN makes it NaN.
        return None
    if not (is_read := depths > 0.0).all():
        columns, rows, depths = (each.compress(is_read) for each in (columns, rows, depths))
    left, top = int(columns.min()), int(rows.min())
    spans = int(rows.max()) - top, int(columns.max()) - left
    height, width = ((span // _ROUNDED + 1) * _ROUNDED for span in spans)
    if height * width > min(MOST_READINGS, 32 * len(points)) or max(height, width) > SIDE:
        return None
    rows *= width
    rows += columns
    rows -= top * width + left
    depth, pixels = np.zeros((height, width), np.float32), rows.astype(np.intp)
    depth.ravel()[pixels] = depths
    if np.count_nonzero(depth > 0.0) < len(depths):
        return None
    return Picture(depth, intrinsics - (0, 0, left, top), rotation, pixels, is_read)


def _camera(points: np.ndarray, origin: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Returns the rotation and the intrinsics that some consecutive points suggest, if any."""
    pairs = points[scattered(_PAIRS, len(points) - 1) + np.array([[0], [1]])] - origin
    with np.errstate(all="ignore"):
        rays = pairs / np.linalg.norm(pairs, axis=2, keepdims=True)
        rays = rays[:, np.isfinite(rays).all(axis=(0, 2))]
        count, angles = rays.shape[1], np.linalg.norm(rays[1] - rays[0], axis=1)
        if count < _PAIRS // 16 or not 0.0 < (usual := np.median(angles)) < 1.0 / _LEAST_FOCAL:
            return None
        # The rows' planes have only the x axis in common.
        rays = rays[:, angles < 2.5 * usual]
        normals = np.cross(*rays)
        x = np.linalg.eigh(normals.T @ normals)[1][:, 0]
        x *= np.copysign(1.0, (rays[1] - rays[0]).sum(axis=0) @ x)
        # Scaled to a distance of 1 from that axis, neighbours are (row's direction . z) / fx apart.
        along = rays @ x
        across = rays - along[..., None] * x
        distances = np.linalg.norm(across, axis=2)
        steps = np.diff(along / distances, axis=0)[0]
        is_next = abs(steps / np.median(steps) - 1.0) < 0.4
        if is_next.sum() < _ADJACENT * count:
            return None
        directions = (across[0] / distances[0, :, None])[is_next]
        z = np.linalg.lstsq(directions, steps[is_next], rcond=1e-4)[0]
        fx = 1.0 / np.linalg.norm(z)
        rotation = np.column_stack([x, np.cross(fx * z, x), fx * z])
        right, down, depth = (rays[0] @ rotation).T
        # Pixels are nearly square, so fx tells how many rows lie between two samples.
        heights = np.sort(down / depth)
        fy = np.rint(fx * np.diff(heights)).sum() / (heights[-1] - heights[0])
        intrinsics = np.array([fx, fy, -fx * right[0] / depth[0], -fy * heights[0]])
    is_camera = np.isfinite(intrinsics).all() and min(fx, fy) > _LEAST_FOCAL
    return (rotation, intrinsics) if is_camera else None
