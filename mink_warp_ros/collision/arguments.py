"""Validates the arguments that describe an obstacle, and loads its mesh.

Every refusal is an `InvalidArgument` that names the obstacle (`name`) and the cause.
"""

import hashlib
import math
import os
from collections.abc import Hashable, Sequence
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from ..exceptions import InvalidArgument, ModelError
from ..lie.se3 import pose_values
from ..model.files.meshes import read_mesh
from ..model.files.packages import Packages
from ..model.files.resources import Resources
from ..runtime.inputs import numbers
from .geometry import Geometry
from .snapshot import mesh_topology

MAX_LENGTH = 1e3
"""The largest size or coordinate, in metres. Beyond it, float32 error would rival a margin."""
MAX_TRIANGLES = MAX_POINTS = 2_000_000
"""The most triangles in all of a scene's meshes, and the most points in all of its clouds."""
MAX_WORLDS = 2**20

_LEAST_NORM = 1e-6  # of a quaternion
_PLAIN = frozenset((float, int, np.float32, np.float64))


def plain_pose(pose: Any) -> tuple[float, ...] | None:
    """Returns the row of `unit_poses` in a tenth of its time, or None if only that can tell.

    It knows a list, a tuple or an array of plain numbers that are well within the limits.
    """
    if (kind := type(pose)) is np.ndarray and pose.ndim == 1:
        pose = pose.tolist()
    elif kind is not list and kind is not tuple:
        return None
    if len(pose) == 7:
        w, i, j, k, x, y, z = pose
    elif len(pose) == 3:
        w, i, j, k = 1.0, 0.0, 0.0, 0.0
        x, y, z = pose
    else:
        return None
    if not float is type(w) is type(i) is type(j) is type(k) is type(x) is type(y) is type(z):
        if not _PLAIN.issuperset(map(type, pose)):
            return None
        w, i, j, k, x, y, z = map(float, (w, i, j, k, x, y, z))
    squared = w * w + i * i + j * j + k * k
    norm = math.sqrt(squared)
    if norm >= _LEAST_NORM and squared + x * x + y * y + z * z < MAX_LENGTH * MAX_LENGTH:
        return w / norm, i / norm, j / norm, k / norm, x, y, z
    return None


def unit_poses(name: str, poses: Any, many: bool = False) -> np.ndarray:
    """Returns a pose or a position as a (1, 7) wxyz_xyz with a unit quaternion.

    With `many`, n rows are accepted too, and give (n, 7).
    """
    given = numbers(pose_values(poses), f"the pose of {name!r}", InvalidArgument)
    if 1 <= given.ndim <= 1 + many and given.shape[-1] in (3, 7) and given.size:
        rows = np.zeros((given.size // given.shape[-1], 7))
        rows[:, 0], rows[:, -given.shape[-1] :] = 1.0, given
        if abs(rows).max() <= MAX_LENGTH:
            w, i, j, k = rows.T[:4]
            if (norms := np.sqrt(w * w + i * i + j * j + k * k)).min() >= _LEAST_NORM:
                rows[:, :4] /= norms[:, None]
                return rows
    shown = given.tolist() if given.size <= 16 else f"this array of shape {given.shape}"
    raise InvalidArgument(
        f"the pose of {name!r} must be (x, y, z) or (qw, qx, qy, qz, x, y, z), within "
        f"{MAX_LENGTH:g} m and with a quaternion that is not zero, not {shown}"
    )


def lengths(name: str, what: str, values: Sequence[float], count: int) -> tuple[float, ...]:
    """Returns `count` lengths from 0 to `MAX_LENGTH` metres. `what` names them in an error."""
    plain = values.tolist() if type(values) is np.ndarray else values
    if (type(plain) is list or type(plain) is tuple) and len(plain) == count:
        for x in plain:
            if type(x) is not float or not 0.0 <= x <= MAX_LENGTH:
                break
        else:
            return tuple(plain)
    size = numbers(values, f"the {what} of {name!r}", InvalidArgument)
    if size.shape != (count,) or not all(0 <= x <= MAX_LENGTH for x in size.tolist()):
        raise InvalidArgument(
            f"the {what} of {name!r} must be {count} of the numbers from 0 to {MAX_LENGTH:g}, "
            f"not {size.tolist()}"
        )
    return tuple(size.tolist())


def world_number(world: Any) -> int:
    """Returns `world` as the index of a row of a batch."""
    if not isinstance(world, int | np.integer) or not 0 <= world < MAX_WORLDS:
        raise InvalidArgument(f"a world must be a row from 0 to {MAX_WORLDS - 1}, not {world!r}")
    return int(world)


def world_numbers(worlds: Any) -> list[int]:
    """Returns one index of a batch's row, or a sequence of at least one, as a list."""
    is_sequence = isinstance(worlds, list | tuple | range | np.ndarray)
    many = is_sequence and np.size(worlds) and np.ndim(worlds)
    return [world_number(each) for each in (worlds if many else [worlds])]


def point_rows(points: Any, what: str) -> np.ndarray:
    """Returns `points` as an (n, 3) array of floats, without a copy if it already is one.

    A subclass of `ndarray` is converted, since a masked array would hide its NaNs.
    """
    if not (type(points) is np.ndarray and points.dtype.kind == "f"):
        points = numbers(points, what, InvalidArgument)
    if points.shape == (0,):
        return points.reshape(0, 3)
    if points.ndim != 2 or points.shape[1] != 3:
        raise InvalidArgument(f"{what} must have shape (n, 3), not {points.shape}")
    return points


def finite_columns(name: str, points: Any) -> np.ndarray:
    """Returns a cloud as (3, n) float32, without the points that have a NaN or an infinity."""
    rows = point_rows(points, f"the points of {name!r}")
    with np.errstate(over="ignore"):
        columns = np.array(rows.T, np.float32, order="C")
    if columns.size and not -MAX_LENGTH <= columns.min() <= columns.max() <= MAX_LENGTH:
        columns = columns.compress(np.isfinite(rows.T).all(axis=0), axis=1)
        if abs(columns).max(initial=0.0) > MAX_LENGTH:
            raise InvalidArgument(f"the points of {name!r} must lie within {MAX_LENGTH:g} m")
    if (count := columns.shape[1]) > MAX_POINTS:
        raise InvalidArgument(f"{name!r} has {count:,} points; the limit is {MAX_POINTS:,}")
    return columns


class MeshLibrary:
    """A cache of prepared meshes. A mesh stays in it for as long as some obstacle uses it."""

    def __init__(self, packages: Packages) -> None:
        self._packages = packages
        self._loaded = WeakValueDictionary[Hashable, Geometry]()

    def __reduce__(self) -> tuple[Any, ...]:
        return MeshLibrary, (self._packages,)

    def load(self, name: str, mesh: Any, scale: Any) -> Geometry:
        """Returns the scaled geometry of a path, a URI or (vertices, faces)."""
        factors = numbers(scale, f"the scale of {name!r}", InvalidArgument)
        if factors.shape not in ((), (3,)) or not (np.isfinite(factors) & (factors != 0)).all():
            raise InvalidArgument(
                f"the scale of {name!r} must be one or three numbers, finite and not 0, not {scale}"
            )
        what = f"the mesh of {name!r}"
        source: Hashable
        if isinstance(mesh, str | os.PathLike):
            if not (file := Resources(None, self._packages).find(os.path.expanduser(mesh))):
                raise InvalidArgument(f"{what} is not a local file: {mesh}")
            status = file.stat()
            source = file, status.st_ino, status.st_mtime_ns, status.st_size
        else:
            file, mesh = None, _arrays(name, mesh)
            source = tuple(hashlib.sha256(np.ascontiguousarray(x).data).digest() for x in mesh)
        key = source, *np.broadcast_to(factors, 3).tolist()
        if (shape := self._loaded.get(key)) is None:
            try:
                vertices, faces = _arrays(name, read_mesh(file)) if file else mesh
            except (ModelError, OSError) as error:
                raise InvalidArgument(f"{what} is unreadable: {file}: {error}") from None
            vertices = vertices * factors
            if abs(vertices).max() > MAX_LENGTH:
                raise InvalidArgument(
                    f"{what} must lie within {MAX_LENGTH:g} m: is it in millimetres? "
                    "Then give a scale of 0.001"
                )
            shape = self._loaded[key] = mesh_topology.obstacle_mesh(vertices, faces)
        return shape


def _arrays(name: str, mesh: Any) -> tuple[np.ndarray, np.ndarray]:
    """Returns a mesh's (n, 3) float vertices and (m, 3) integer faces, once they are valid."""
    what = f"the mesh of {name!r}"
    try:
        vertices, faces = mesh
        faces = np.asarray(faces)
    except (TypeError, ValueError):
        raise InvalidArgument(f"{what} must be a path, a URI or (vertices, faces)") from None
    vertices = point_rows(vertices, f"the vertices of {name!r}").astype(float)
    if not faces.size or not vertices.size:
        raise InvalidArgument(f"{what} is empty: it has no triangles")
    if faces.dtype.kind not in "iu" or faces.shape[1:] != (3,):
        raise InvalidArgument(f"the faces of {name!r} must be integers of shape (n, 3)")
    if len(faces) > MAX_TRIANGLES:
        raise InvalidArgument(
            f"{what} has {len(faces):,} triangles; the limit is {MAX_TRIANGLES:,}"
        )
    if faces.min() < 0 or faces.max() >= len(vertices):
        raise InvalidArgument(f"the faces of {name!r} must be from 0 to {len(vertices) - 1}")
    if not np.isfinite(vertices).all():
        raise InvalidArgument(f"{what} has a vertex that is NaN or infinite")
    return vertices, faces.astype(np.int64)
