"""Draws a cloud as the depth images that its sensor would have taken, so that it clears alike.

The images are the faces of a cube around the sensor, and overlap. A camera's cloud fills only one.
Their pixels are sized to the cloud's density, so an empty one is a real hole.
"""

import math
from collections.abc import Iterator

import numpy as np

from glass_kernels import jit
from glass_kernels.vectors import dot, norm, sub

from ..launch import entries, run
from .clearing import View
from .pixels import Image

_HALF_WIDTH = 1.25  # of a face, as a tangent: more than the cube's 1
_RAYS_PER_PIXEL = 8.0
_LEAST_FOCAL, _MOST_FOCAL = 25.0, 300.0  # in pixels
_FEWEST_RAYS = 3.0  # to the largest pixel. Sparser rays show too little of what lies between them.
_SAMPLES, _SAMPLES_PER_BIN = 4096, 24
_FACES = [np.roll(np.diag([1, sign, sign]), turn, axis=0) for turn in range(3) for sign in (1, -1)]
_GOLDEN = np.arange(_SAMPLES) * (0.5 * (math.sqrt(5.0) - 1.0)) % 1.0  # It has no period.


def trace_ranges() -> None:
    """Writes to "ranges" the distance of each of "points" from "origin", or NaN."""
    distance = norm(sub(jit.rows("points", 3).load(), entries("origin", 3)))
    jit.rows("ranges", 1).store([jit.select(distance < math.inf, distance, math.nan)])


def doubtful(
    image: Image, points: np.ndarray, ignored: np.ndarray | None, origin: np.ndarray, size: float
) -> np.ndarray:
    """Returns which points of a (height, width, 3) cloud are stray, flying, or `ignored`."""
    rows, ranges = points.reshape(-1, 3), np.empty(image.shape, np.float32)
    at = origin.astype(np.float32)
    run(trace_ranges, len(rows), points=rows, origin=at, ranges=ranges.ravel())
    image.inside(image.raw)[:] = ranges
    first = (_GOLDEN[:256] * (len(rows) - 1)).astype(int)
    with np.errstate(all="ignore"):
        a, b = (_unit(rows[first + k] - origin) for k in (0, 1))
        angles = np.linalg.norm(a - b, axis=1)
    angles = angles[np.isfinite(angles)]
    image.prepare(ignored, math.inf, size, float(np.median(angles)) if len(angles) else 0.0)
    return ~(image.inside(image.filtered) > 0.0)


def trace_drawn() -> None:
    """Writes the pixel of each of "points" to "indices", and its depth to "depths".

    "face" has the axes, the origin, the focal length and the width. A miss gets the depth NaN.
    """
    *axes, x, y, z, focal, width = entries("face", 14)
    ray = sub(jit.rows("points", 3).load(), (x, y, z))
    right, down, depth = (dot(axes[3 * i : 3 * i + 3], ray) for i in range(3))
    column, row = (jit.floor(x * (focal / depth) + 0.5 * width) for x in (right, down))
    hits = (depth > 0.0) & (depth < math.inf)
    hits &= (column >= 0.0) & (column < width) & (row >= 0.0) & (row < width)
    index = jit.cast(jit.select(hits, row * width + column, 0.0), jit.INT)
    jit.rows("indices", 2, jit.INT).store([index, 0])
    jit.rows("depths", 1).store([jit.select(hits, depth, math.nan)])


def cloud_views(points: np.ndarray, origin: np.ndarray) -> Iterator[View]:
    """Yields the views of (n, 3) float32 points from `origin`."""
    some = points if len(points) <= _SAMPLES else points[(_GOLDEN * len(points)).astype(int)]
    with np.errstate(all="ignore"):
        rays = _unit(some - origin)
    rays = rays[np.isfinite(rays).all(axis=1)]
    frame = _facing(rays.sum(axis=0))
    indices, depths = np.empty(len(points), np.int64), np.empty(len(points), np.float32)
    arrays = {"points": points, "indices": indices.view(np.int32).reshape(-1, 2), "depths": depths}
    for rotation in (frame @ face for face in _FACES):
        x, y, z = np.einsum("ni,ij->jn", rays, rotation)
        is_own = z > np.maximum(abs(x), abs(y))
        if not is_own.any():
            continue
        density = _density(np.array([x[is_own], y[is_own]]) / z[is_own]) * len(points) / len(some)
        if density < _FEWEST_RAYS * _LEAST_FOCAL**2:
            continue
        focal = min(max(math.sqrt(density / _RAYS_PER_PIXEL), _LEAST_FOCAL), _MOST_FOCAL)
        width = math.ceil(2.0 * _HALF_WIDTH * focal)
        face = np.array([*rotation.T.ravel(), *origin, focal, width], np.float32)
        run(trace_drawn, len(points), face=face, **arrays)
        pixels = np.full(width * width, np.nan, np.float32)
        np.fmin.at(pixels, indices, depths)
        intrinsics = np.array([focal, focal, 0.5 * (width - 1), 0.5 * (width - 1)])
        yield View(rotation, origin, intrinsics, pixels, width, pixels.reshape(width, width), 1)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.sqrt(np.einsum("ni,ni->n", vectors, vectors))[:, None]


def _facing(direction: np.ndarray) -> np.ndarray:
    """Returns a rotation whose z axis lies along a vector, or along x if that is zero."""
    z = direction / length if (length := math.hypot(*direction)) > 1e-9 else np.eye(3)[0]
    x = np.cross(z, np.eye(3)[2 if abs(z[2]) < 0.99 else 0])
    x /= math.hypot(*x)
    return np.column_stack([x, np.cross(z, x), z])


def _density(tangents: np.ndarray) -> float:
    """Returns the number of (2, n) directions to a unit square, in the sparser parts of a view."""
    tangents = tangents - tangents.min(axis=1, keepdims=True)
    area = np.maximum(tangents.max(axis=1), 1.0 / _LEAST_FOCAL).prod()
    side = math.sqrt(area * _SAMPLES_PER_BIN / tangents.shape[1])
    columns, rows = (tangents / side).astype(int)
    counts = np.zeros((rows.max() + 3, columns.max() + 3))
    np.add.at(counts, (rows + 1, columns + 1), 1.0)
    around = counts[:-2, 1:-1] * counts[2:, 1:-1] * counts[1:-1, :-2] * counts[1:-1, 2:]
    inner = np.sort(counts[1:-1, 1:-1][around * counts[1:-1, 1:-1] > 0.0])
    usual = inner[len(inner) // 10] if len(inner) else np.median(counts[counts > 0.0])
    return float(usual) / (side * side)
