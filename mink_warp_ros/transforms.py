"""Poses `(qw, qx, qy, qz, x, y, z)` as tuples of floats or of traced scalars."""

import math
from collections.abc import Sequence

import numpy as np

import glass_kernels as glass
from glass_kernels.jit import Scalar
from glass_kernels.vectors import add, neg
from mink_warp_ros.exceptions import InvalidTarget

WxyzXyz = tuple[Scalar, ...]

IDENTITY = (1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
LARGEST = 1e6  # No real position, angle or speed is larger, in SI units.
WXYZ = glass.QuatLayout.WXYZ


def checked(pose: Sequence[float]) -> WxyzXyz:
    """Returns the pose with a unit quaternion.

    Raises:
        InvalidTarget: A number is not finite or absurdly large, or the quaternion is zero.
    """
    w, i, j, k, x, y, z = pose
    norm = math.hypot(w, i, j, k)
    if not (1e-6 < norm < LARGEST and math.hypot(x, y, z) < LARGEST):
        check_numbers(pose)
        raise InvalidTarget("its quaternion is zero")
    return w / norm, i / norm, j / norm, k / norm, x, y, z


def check_numbers(values: Sequence[float]) -> None:
    """Raises `InvalidTarget` for NaN, infinity or absurd size."""
    if not math.hypot(*values) < LARGEST:
        finite = all(map(math.isfinite, values))
        raise InvalidTarget(f"it holds {'a number too large' if finite else 'NaN or infinity'}")


def rotate(pose: Sequence[Scalar], vector: Sequence[Scalar]) -> WxyzXyz:
    """Returns the vector, turned by the pose's rotation."""
    return tuple(glass.quat_rotate(pose[:4], vector, layout=WXYZ))


def transform_points(pose: Sequence[float], points: np.ndarray) -> np.ndarray:
    """Returns (n, 3) points of the frame at `pose` in its parent's frame, at the same precision."""
    if tuple(pose) == IDENTITY:
        return points
    x, y, z = points.T
    rows = zip(*(rotate(pose, axis) for axis in np.eye(3).tolist()))
    # Not `@`: BLAS would wake threads that then spin beside the control loop.
    return np.stack([x * a + y * b + z * c + t for (a, b, c), t in zip(rows, pose[4:])]).T


def compose(a: Sequence[Scalar], b: Sequence[Scalar]) -> WxyzXyz:
    """Returns a·b: the pose b, which is given in the frame at a, in the parent of a."""
    return (*glass.quat_mul(a[:4], b[:4], layout=WXYZ), *add(a[4:], rotate(a, b[4:])))


def inverse(pose: Sequence[Scalar]) -> WxyzXyz:
    """Returns the parent's pose in the frame at `pose`."""
    back = glass.quat_conj(pose[:4], layout=WXYZ)
    return (*back, *neg(rotate(back, pose[4:])))
