"""Describes a geom for collision kernels: by a convex hull, and by a few capsules around that."""

from collections.abc import Sized
from itertools import product
from typing import NamedTuple

import mujoco
import numpy as np

from ...exceptions import ModelError
from ...lie import SO3
from .capsule_fit import fit_capsules, hull_corners

PLANE, HEIGHT_FIELD, SPHERE, CAPSULE, ELLIPSOID, CYLINDER, BOX, MESH = range(8)  # mjtGeom
_SIDES = 32  # a circle is enclosed in a polygon with this many sides
_TOLERANCE = 0.01  # metres; capsules are added until they stand out no further than this
MAX_CAPSULES, MAX_CORNERS = 6, 256  # per geom
MAX_GEOMS = 256

GeomPair = tuple[int, int]


class Capsule(NamedTuple):
    """A capsule: all points within `radius` of a segment, in metres in the frame of `body`.

    No point of it is further than `looseness` from the geom that it helps to enclose.
    """

    body: int
    start: tuple[float, ...]
    end: tuple[float, ...]
    radius: float
    looseness: float


class Part(NamedTuple):
    """One geom, in the frame of `body`: all points within `radius` of the hull of `corners`."""

    body: int
    corners: np.ndarray
    radius: float = 0.0


def require_few(geoms: Sized) -> None:
    """Refuses more geoms than `MAX_GEOMS`, before any work on their pairs."""
    if len(geoms) > MAX_GEOMS:
        raise ModelError(f"there are {len(geoms)} collision geoms; the limit is {MAX_GEOMS}")


def colliding_geoms(model: mujoco.MjModel) -> list[int]:
    """Returns the ids of the geoms that MuJoCo would collide with something."""
    paired = {*model.pair_geom1.tolist(), *model.pair_geom2.tolist()}
    masks = model.geom_contype | model.geom_conaffinity
    geoms = [geom for geom in range(model.ngeom) if masks[geom] or geom in paired]
    require_few(geoms)
    return geoms


def is_fixed_plane(model: mujoco.MjModel, geom: int) -> bool:
    """Returns whether a geom is a plane that never moves. Such a plane counts as an obstacle."""
    return model.geom_type[geom] == PLANE and is_fixed(model, model.geom_bodyid[geom])


def is_fixed(model: mujoco.MjModel, body: int) -> bool:
    """Returns whether nothing moves a body."""
    return model.body_weldid[body] == 0 and model.body_mocapid[model.body_rootid[body]] < 0


def can_be_checked(model: mujoco.MjModel, geom: int) -> bool:
    """Returns whether a geom is a fixed plane, or a shape that capsules can enclose."""
    return SPHERE <= model.geom_type[geom] <= MESH or is_fixed_plane(model, geom)


def enclose(model: mujoco.MjModel, geom: int) -> tuple[Part, np.ndarray]:
    """Returns a geom's hull, and (k, 8) rows: the start, end, radius and looseness of capsules."""
    kind, size, body = model.geom_type[geom], model.geom_size[geom], int(model.geom_bodyid[geom])
    if kind in (SPHERE, CAPSULE):
        half, radius = size[1] if kind == CAPSULE else 0.0, float(size[0])
        corners = np.array([[0, 0, -half], [0, 0, half]])
        fitted = np.array([[*corners.ravel(), radius, 0.0]])
    else:
        corners, radius = hull_corners(_corners(model, geom), MAX_CORNERS), 0.0
        fitted = fit_capsules(corners.tobytes(), _TOLERANCE, MAX_CAPSULES)
    rotation, position = SO3(model.geom_quat[geom]).as_matrix(), model.geom_pos[geom]
    ends = fitted[:, :6].reshape(-1, 2, 3) @ rotation.T + position
    capsules = np.hstack([ends.reshape(-1, 6), fitted[:, 6:]])
    return Part(body, corners @ rotation.T + position, radius), capsules


def triangles(model: mujoco.MjModel, geom: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns a mesh geom's vertices, in the frame of its body, and its faces."""
    mesh, rotation = model.geom_dataid[geom], SO3(model.geom_quat[geom]).as_matrix()
    faces = model.mesh_face[model.mesh_faceadr[mesh] :][: model.mesh_facenum[mesh]]
    return _corners(model, geom) @ rotation.T + model.geom_pos[geom], faces


def _corners(model: mujoco.MjModel, geom: int) -> np.ndarray:
    """Returns points whose convex hull holds a geom, in the geom's frame."""
    kind, size = model.geom_type[geom], model.geom_size[geom]
    if kind == MESH:
        mesh = model.geom_dataid[geom]
        return model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
    if kind == BOX:
        return size * np.array(list(product((-1, 1), repeat=3)))
    angles = np.arange(_SIDES) * (2 * np.pi / _SIDES)
    polygon = np.column_stack([np.cos(angles), np.sin(angles)]) / np.cos(np.pi / _SIDES)
    if kind == CYLINDER:
        return np.array([(*(size[0] * xy), z) for xy in polygon for z in (-size[1], size[1])])
    if kind == ELLIPSOID:
        meridian = polygon[: _SIDES // 2 + 1]
        return size * np.array([(*(across * xy), z) for xy in polygon for z, across in meridian])
    name = mujoco.mjtGeom(kind).name.removeprefix("mjGEOM_").lower()
    raise ModelError(
        f"link {model.body(model.geom_bodyid[geom]).name!r} has a {name} geom, which capsules "
        "cannot enclose: give it contype and conaffinity 0, and add obstacles in its place"
    )
