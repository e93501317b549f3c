"""A grid around a convex hull, in which each cell has the supporting plane that suits it best.

The hull lies below every one of its supporting planes, so a point's height above any of them is a
lower bound of its distance. With the plane of the point's own cell that bound is close, and it
takes one look-up. Lengths are in metres.
"""

import math
from typing import NamedTuple

import numpy as np

from .link_shapes import Part

_CELL, _MOST_CELLS = 0.015, 40  # the usual side of a cell, and the most along an axis
_BORDER = 0.03  # around the hull. A point beyond that takes the nearest cell
_DIRECTIONS = 400  # evenly spread normals that are tried, beside those of the hull's faces
_ROUNDING = 2e-6  # covers float32 in the kernels

LEAST_DENSITY = 1.0 / _BORDER
"""Cells to a metre. With fewer, as at a wall, a face's plane also serves points past its edge."""


class PlaneField(NamedTuple):
    """A grid of `counts` cells from the corner `origin`, with `density` cells to a metre."""

    origin: np.ndarray
    density: np.ndarray
    counts: np.ndarray
    planes: np.ndarray  # (cells, 4): the outward normal, and the level of the plane along it


def plane_field(part: Part) -> PlaneField:
    """Returns the field of a geom's hull, in the frame of its body."""
    from scipy.spatial import ConvexHull  # slow to import

    normals = _even_directions()
    if not part.radius:
        normals = np.vstack([normals, ConvexHull(part.corners).equations[:, :3]])
    levels = (normals @ part.corners.T).max(axis=1) + part.radius + _ROUNDING
    origin = part.corners.min(axis=0) - (part.radius + _BORDER)
    sides = part.corners.max(axis=0) + (part.radius + _BORDER) - origin
    counts = np.minimum(np.ceil(sides / _CELL), _MOST_CELLS).astype(int)
    centres = origin + (np.indices(tuple(counts)).reshape(3, -1).T + 0.5) * (sides / counts)
    heights = centres.astype(np.float32) @ normals.T.astype(np.float32)
    heights -= levels.astype(np.float32)
    planes = np.column_stack([normals, levels])[heights.argmax(axis=1)]
    return PlaneField(origin, counts / sides, counts, planes)


def _even_directions() -> np.ndarray:
    """Returns unit vectors on a Fibonacci spiral."""
    z = np.linspace(-1.0, 1.0, _DIRECTIONS)
    turn, across = np.arange(_DIRECTIONS) * math.pi * (3.0 - math.sqrt(5.0)), np.sqrt(1.0 - z * z)
    return np.column_stack([across * np.cos(turn), across * np.sin(turn), z])
