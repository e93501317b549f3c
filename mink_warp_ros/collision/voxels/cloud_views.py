"""Draws a cloud as the depth images that its sensor would have taken, so that it clears alike.

The images are the faces of a cube around the sensor, and overlap. A camera's cloud fills only one.
Their pixels are sized to the cloud's density, so an empty one is a real hole. Sparse rays are drawn
as thin beams instead. They clear only a voxel that they hit, and that no dense view has seen.
"""

import math
from collections.abc import Iterator

import numpy as np

from glass_kernels import jit
from glass_kernels.vectors import add, dot, norm, scale, sub

from ..launch import entries, loaded, run
from .clearing import View
from .pixels import NEAREST, Image, scattered

_HALF_WIDTH = 1.25  # of a face, as a tangent: more than the cube's 1
_RAYS_PER_PIXEL = 8.0
_LEAST_FOCAL, _MOST_FOCAL = 25.0, 300.0  # in pixels
_FEWEST_RAYS = 3.0  # to the largest pixel. With fewer, a cloud is sparse.
_BEAM = 0.25 * np.array([(-1, -1), (-1, 1), (1, -1), (1, 1)])  # pixels around a sparse ray
_SAMPLES, _SAMPLES_PER_BIN = 4096, 24
_FACES = [np.roll(np.diag([1, sign, sign]), turn, axis=0) for turn in range(3) for sign in (1, -1)]


def trace_ranges() -> None:
    """Writes to "ranges" the distance of each of "points" from "origin", or NaN."""
    distance = norm(sub(jit.rows("points", 3).load(), entries("origin", 3)))
    is_reading = (distance >= NEAREST) & (distance < math.inf)
    jit.rows("ranges", 1).store([jit.select(is_reading, distance, math.nan)])


def trace_filtered() -> None:
    """Writes to "out" each of "points" at its "filtered" range, or NaN if it marks nothing."""
    point, filtered = jit.rows("points", 3).load(), loaded("filtered")
    shift = jit.select(filtered > 0.0, filtered / loaded("ranges") - 1.0, math.nan)
    jit.rows("out", 3).store(add(point, scale(shift, sub(point, entries("origin", 3)))))


def filtered(
    image: Image, points: np.ndarray, ignored: np.ndarray | None, origin: np.ndarray, size: float
) -> np.ndarray:
    """Returns a (height, width, 3) cloud as `trace_filter` leaves it, with NaN for no mark."""
    rows, ranges = points.reshape(-1, 3), np.empty(image.shape, np.float32)
    arrays = {"points": rows, "origin": origin.astype(np.float32), "ranges": ranges.ravel()}
    run(trace_ranges, len(rows), **arrays)
    image.inside(image.raw)[:] = ranges
    first = scattered(256, len(rows) - 1)
    with np.errstate(all="ignore"):
        a, b = (_unit(rows[first + k] - origin) for k in (0, 1))
        angles = np.linalg.norm(a - b, axis=1)
    angles = angles[np.isfinite(angles)]
    image.prepare(ignored, math.inf, size, float(np.median(angles)) if len(angles) else 0.0)
    out, kept = np.empty_like(rows), image.inside(image.filtered).ravel()
    run(trace_filtered, len(rows), filtered=kept, out=out, **arrays)
    return out.reshape(points.shape)


def trace_drawn() -> None:
    """Writes the pixel of each of "points" to "indices", and its depth to "depths".

    "face" has the axes, the origin, the focal length, the width and the principal point. A miss
    gets the depth NaN.
    """
    *axes, x, y, z, focal, width, cx, cy = entries("face", 16)
    ray = sub(jit.rows("points", 3).load(), (x, y, z))
    right, down, depth = (dot(axes[3 * i : 3 * i + 3], ray) for i in range(3))
    column, row = (jit.floor(x * (focal / depth) + c) for x, c in ((right, cx), (down, cy)))
    hits = (depth >= NEAREST) & (depth < math.inf)
    hits &= (column >= 0.0) & (column < width) & (row >= 0.0) & (row < width)
    index = jit.cast(jit.select(hits, row * width + column, 0.0), jit.INT)
    jit.rows("indices", 2, jit.INT).store([index, 0])
    jit.rows("depths", 1).store([jit.select(hits, depth, math.nan)])


def cloud_views(points: np.ndarray, origin: np.ndarray) -> Iterator[View]:
    """Yields the views of (n, 3) float32 points from `origin`."""
    some = points if len(points) <= _SAMPLES else points[scattered(_SAMPLES, len(points))]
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
        is_sparse = density < _FEWEST_RAYS * _LEAST_FOCAL**2
        focal = min(max(math.sqrt(density / _RAYS_PER_PIXEL), _LEAST_FOCAL), _MOST_FOCAL)
        focal = _MOST_FOCAL if is_sparse else focal
        width = 2 * math.ceil(_HALF_WIDTH * focal) + 1
        pixels = np.full(width * width, np.nan, np.float32)
        for centre in 0.5 * width + (_BEAM if is_sparse else np.zeros((1, 2))):
            face = np.array([*rotation.T.ravel(), *origin, focal, width, *centre], np.float32)
            run(trace_drawn, len(points), face=face, **arrays)
            np.fmin.at(pixels, indices, depths)
        intrinsics = np.array([focal, focal, 0.5 * (width - 1), 0.5 * (width - 1)])
        yield View(rotation, origin, intrinsics, pixels, width, pixels.reshape(width, width), 1)


def _unit(vectors: np.ndarray) -> np.ndarray:
    lengths = np.sqrt(np.einsum("ni,ni->n", vectors, vectors))
    return vectors / np.where(lengths >= NEAREST, lengths, np.nan)[:, None]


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
