"""Checks a pose solver's arguments. Targets and q0 become contiguous rows, on the host or a GPU."""

import math
from collections.abc import Callable, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
import warp as wp

from ..collision.arguments import unit_poses
from ..exceptions import InvalidArgument, InvalidTarget
from ..lie.se3 import pose_values
from ..runtime.inputs import scalars, to_numpy


def read_number(value: Any, name: str, least: float, most: float = math.inf) -> float:
    """Returns `value` as a finite float in [least, most], or raises `InvalidArgument`.

    Booleans are refused: `keep_level=True` would be read as 1 rad.
    """
    is_number = type(value) is float or (isinstance(value, Real) and not isinstance(value, bool))
    if not is_number or not least <= float(value) <= most or value == math.inf:
        upper = f" and at most {most:g}" if most < math.inf else ""
        raise InvalidArgument(f"{name} must be a number, at least {least:g}{upper}, not {value!r}")
    return float(value)


def read_whole(value: Any, name: str, least: int, most: int) -> int:
    """Returns `value` as an int in [least, most], or raises `InvalidArgument`."""
    if isinstance(value, Integral) and least <= int(value) <= most:
        return int(value)
    raise InvalidArgument(f"{name} must be a whole number from {least} to {most}, not {value!r}")


def target_shapes(frames: int, pose_width: int) -> list[tuple[int, ...]]:
    """Returns the shapes that one target may have. A position-only solver accepts poses too."""
    widths = sorted({7, pose_width}, reverse=True)
    return [(*count, width) for width in widths for count in [(frames,), ()][: 1 + (frames == 1)]]


def read_targets(targets: Any, frames: int, pose_width: int) -> Any:
    """Returns the targets as an (n, frames · pose_width) array, or raises `InvalidTarget`."""
    array = _array(pose_values(targets), "targets", InvalidTarget)
    shape, shapes = tuple(array.shape), target_shapes(frames, pose_width)
    if shape not in shapes and shape[1:] not in shapes:
        batches = " or ".join(f"(n, {', '.join(map(str, one))})" for one in shapes)
        raise InvalidTarget(f"targets must have shape {batches}, or be one such row, not {shape}")
    n = shape[0] if shape[1:] in shapes else 1
    if shape[-1] > pose_width and n:
        array = array[(slice(None),) * (len(shape) - 1) + (slice(4, 7),)]
    return _packed(array, n, frames * pose_width)


def read_q0(q0: Any, n: int, nq: int) -> Any:
    """Returns q0 as a (1, nq) or (n, nq) array, or raises `InvalidArgument`."""
    array = _array(q0, "q0", InvalidArgument)
    shape = tuple(array.shape)
    if shape not in ((nq,), (1, nq), (n, nq)):
        raise InvalidArgument(f"q0 must have shape ({nq},) or ({n}, {nq}), not {shape}")
    return _packed(array, shape[0] if len(shape) == 2 else 1, nq)


def on_host(rows: Any) -> np.ndarray:
    """Returns rows from any device as a float64 NumPy array."""
    return rows if isinstance(rows, np.ndarray) else to_numpy(rows).astype(float, order="C")


def _array(value: Any, what: str, error: Callable[[str], Exception]) -> Any:
    if isinstance(value := scalars(value), wp.array):
        if value.dtype not in (wp.float32, wp.float64):
            raise error(f"{what} on a GPU must be float32 or float64, not {value.dtype.__name__}")
        return value
    try:
        array = np.asarray(value)
    except ValueError:
        raise error(f"{what} must have rows of equal length") from None
    if array.dtype.kind not in "fiu":
        raise error(f"{what} must be made of real numbers, not {array.dtype.name}")
    return array


def _packed(array: Any, n: int, width: int) -> Any:
    if isinstance(array, np.ndarray):
        return np.require(array, float, ("C", "A", "E")).reshape(n, width)
    if not n:
        return wp.empty((0, width), array.dtype, array.device)
    return array.contiguous().reshape((n, width))


def read_offsets(offset: Any, frames: int) -> np.ndarray:
    """Returns read-only (frames, 7) wxyz_xyz, from one pose or position, or one for each frame."""
    is_list = isinstance(offset, list | tuple) and not any(map(np.isscalar, offset))
    each = offset if is_list or getattr(offset, "ndim", 1) == 2 else [offset] * frames
    if len(each) != frames:
        raise InvalidArgument(f"offset must be a pose or a list of {frames}, not {offset!r:.200}")
    poses = np.concatenate([unit_poses("offset", pose) for pose in each])
    poses.flags.writeable = False
    return poses


def read_axes(axes: str | Sequence[str], frames: int, what: str) -> list[tuple[int, ...]]:
    """Returns each frame's axes, as indices, from letters of "xyz". One string may serve all."""
    each = [axes] * frames if isinstance(axes, str) or not isinstance(axes, Sequence) else axes
    if len(each) != frames or not all(isinstance(s, str) and set(s) <= set("xyz") for s in each):
        raise InvalidArgument(
            f"{what} must be letters of 'xyz', or a list of {frames} such strings, not {axes!r}"
        )
    return [tuple(i for i, letter in enumerate("xyz") if letter in letters) for letters in each]
