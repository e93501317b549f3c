"""Validates the arguments of a `VoxelMap`. Every refusal is an `InvalidArgument` with the cause."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ...exceptions import InvalidArgument
from ...lie import SO3
from ...model import units
from ...runtime.inputs import numbers
from ..arguments import MAX_LENGTH, MAX_POINTS, unit_poses
from .keys import SIDE
from .pixels import NEAREST

Test = Callable[[np.ndarray], Any]
"""A function of (n, 3) points in the world that returns a truth value for each."""

MOST_READINGS = 2**23
WORLD = np.outer((-0.5, 0.5), [MAX_LENGTH] * 3)
"""The corners of the box in which all bounds lie."""
_LEAST_RESOLUTION, _MOST_RESOLUTION = 1e-3, 0.5
_FEWEST_VOXELS = 64
_WIDEST = math.tan(math.radians(85.0))  # No pinhole camera sees further off its axis.


def read_resolution(resolution: Any) -> float:
    value = numbers(resolution, "resolution", InvalidArgument)
    if value.shape or not _LEAST_RESOLUTION <= value <= _MOST_RESOLUTION:
        raise InvalidArgument(
            f"resolution must be {_LEAST_RESOLUTION} to {_MOST_RESOLUTION} m, not {resolution!r}"
        )
    return float(value)


def read_capacity(max_voxels: Any) -> int:
    is_count = isinstance(max_voxels, int | np.integer)
    if not (is_count and _FEWEST_VOXELS <= max_voxels <= MAX_POINTS):
        raise InvalidArgument(
            f"max_voxels must be {_FEWEST_VOXELS} to {MAX_POINTS:,}, not {max_voxels!r}"
        )
    return int(max_voxels)


def read_bounds(bounds: Any, resolution: float) -> np.ndarray:
    """Returns the (2, 3) corners of a box. None gives the largest around the origin."""
    longest = (SIDE - 2) * resolution
    if bounds is None:
        return np.outer((-1.0, 1.0), [0.5 * min(longest, MAX_LENGTH)] * 3)
    box = numbers(bounds, "bounds", InvalidArgument)
    if box.shape != (2, 3) or not (abs(box).max() <= 0.5 * MAX_LENGTH and (box[0] < box[1]).all()):
        raise InvalidArgument(
            "bounds must be a lower and an upper corner, each (x, y, z) within "
            f"{0.5 * MAX_LENGTH:g} m, not {box.tolist()}"
        )
    if (length := (box[1] - box[0]).max()) > longest * (1.0 + 1e-9):
        raise InvalidArgument(
            f"the bounds are {length:g} m long, and a map with a resolution of {resolution:g} m "
            f"can span {longest:g} m"
        )
    return box


def read_depth(depth: Any) -> np.ndarray:
    """Returns a (height, width) array of floats, without a copy if it already is one."""
    if isinstance(depth, np.ndarray) and depth.dtype.kind in "iub":
        raise InvalidArgument(
            f"depth must be floats in metres, not {depth.dtype}: divide millimetres by 1000"
        )
    depth = _floats(depth, "depth")
    if depth.ndim != 2 or not 0 < depth.size <= MOST_READINGS or max(depth.shape) > SIDE:
        raise InvalidArgument(
            f"depth must have shape (height, width), with 1 to {MOST_READINGS:,} pixels and at "
            f"most {SIDE:,} to a side, not {depth.shape}"
        )
    return depth


def furthest_reading(depth: np.ndarray) -> float:
    """Returns the largest finite depth, or 0. Refuses an image that must be in millimetres."""
    furthest = float(np.fmax.reduce(depth, initial=0.0))
    if furthest == math.inf:
        furthest = float(np.where(depth < math.inf, depth, 0.0).max())
    if units.is_far(furthest, 0.0) and units.is_far(nearest := depth[depth > 0.0].min(), 0.0):
        raise units.millimetres(f"the nearest reading is {nearest:.4g} m deep", nearest)
    return furthest


def read_range(max_range: Any) -> float:
    value = numbers(max_range, "max_range", InvalidArgument)
    if value.shape or not 0.0 < value <= MAX_LENGTH:
        raise InvalidArgument(f"max_range must be above 0, up to {MAX_LENGTH:g} m, not {max_range}")
    return float(value)


def read_intrinsics(intrinsics: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Returns (fx, fy, cx, cy) for an image of this (height, width)."""
    values = numbers(intrinsics, "intrinsics", InvalidArgument)
    if values.shape != (4,) or not (abs(values).max() < 1e7 and values[:2].min() > 0.0):
        raise InvalidArgument(
            "intrinsics must be (fx, fy, cx, cy) in pixels, with fx and fy above 0, "
            f"not {values.tolist()}"
        )
    focal, centre, sizes = values[:2], values[2:], np.array(shape[::-1])
    if (np.maximum(abs(centre), abs(sizes - 1 - centre)) > _WIDEST * focal).any():
        raise InvalidArgument(
            f"the intrinsics {values.tolist()} would let an image of {shape[1]} x {shape[0]} see "
            "more than 85 degrees off its axis: they must be (fx, fy, cx, cy), in pixels"
        )
    return values


def read_pose(pose: Any, bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the rotation matrix and the position of a camera's wxyz_xyz."""
    (values,) = unit_poses("the camera", pose)
    return SO3(values[:4]).as_matrix(), read_origin(values[4:], bounds)


def read_origin(origin: Any, bounds: np.ndarray) -> np.ndarray:
    """Returns a sensor's position, unless it is too far from the bounds to see into them."""
    position = numbers(origin, "the sensor's position", InvalidArgument)
    if position.shape != (3,) or not np.isfinite(position).all():
        raise InvalidArgument(
            f"the sensor's position must be three finite numbers, not {position.tolist()}"
        )
    if units.is_far(distance := math.hypot(*(position - position.clip(*bounds))), 0.0):
        fault = f"the sensor is {distance:.4g} m outside the map's bounds"
        raise units.millimetres(fault, max(position, key=abs))
    return position


def read_points(points: Any) -> np.ndarray:
    """Returns contiguous float32 points of shape (n, 3) or (height, width, 3)."""
    points = _floats(points, "points")
    if points.shape == (0,):
        points = points.reshape(0, 3)
    if points.ndim not in (2, 3) or points.shape[-1] != 3 or points.size > 3 * MOST_READINGS:
        raise InvalidArgument(
            f"points must have shape (n, 3) or (height, width, 3), with up to {MOST_READINGS:,} "
            f"of them, not {points.shape}"
        )
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(points, np.float32)


def check_distance(points: np.ndarray, origin: np.ndarray) -> None:
    """Refuses (n, 3) points that are all so far from their sensor that they are in millimetres."""
    for some in (points[:: len(points) // 64 + 1], points):  # A few mostly settle it.
        squares = np.square(some - origin).sum(axis=1)
        nearest = math.sqrt(squares.min(where=squares >= NEAREST**2, initial=math.inf))
        if not units.is_far(nearest, 0.0):
            return
    if nearest < math.inf:
        raise units.millimetres(f"the nearest point is {nearest:.4g} m from the sensor", nearest)


def read_mask(mask: Any, shape: tuple[int, ...], what: str) -> np.ndarray:
    """Returns truth values of this shape, from those or from bytes, which may come flat.

    Other numbers are refused, since they may be meant as indices.
    """
    array = np.asarray(mask)
    is_mask = array.dtype in (bool, np.uint8) or not array.size
    if not is_mask or array.shape not in (shape, (math.prod(shape),)):
        raise InvalidArgument(
            f"{what} must be truth values of shape {shape}, not {array.dtype} of {array.shape}"
        )
    return array.astype(bool, copy=False).reshape(shape)


def _floats(values: Any, what: str) -> np.ndarray:
    if isinstance(values, np.ma.MaskedArray):
        return np.ma.filled(values.astype(float), np.nan)
    if type(values) is np.ndarray and values.dtype.kind == "f":
        return values
    return numbers(values, what, InvalidArgument)
