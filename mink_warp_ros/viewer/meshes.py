"""Shapes as coloured triangles, which is all that the page is sent."""

import math
import warnings
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import mujoco
import numpy as np
import trimesh

from ..drawing import sticks
from ..exceptions import ModelError, ModelWarning
from ..model.files.meshes import Part, read_parts
from ..model.files.packages import Packages
from ..model.files.resources import Resources
from ..model.metadata import Visual, visuals
from ..transforms import transform_points

_CREASE = math.radians(35)  # Faces that meet at a larger angle keep a sharp edge.
_SKIN = 7e-4  # metres
_COLOURED = (".dae", ".glb", ".gltf")  # Their own colours count, as in rviz.


class Mesh(NamedTuple):
    """Triangles that share a vertex only where their surface is smooth."""

    vertices: np.ndarray
    faces: np.ndarray


def shaded(corners: np.ndarray) -> Mesh:
    """Returns the mesh of (3m, 3) corners."""
    mesh = trimesh.Trimesh(corners, np.arange(len(corners)).reshape(-1, 3))
    smooth = trimesh.graph.smooth_shade(mesh, _CREASE, None)
    return Mesh(np.array(smooth.vertices, np.float32), np.array(smooth.faces, np.uint32))


def skin(meshes: list[Mesh]) -> Mesh:
    """Returns one mesh just outside these, so that it does not flicker where the two coincide."""
    mesh = trimesh.Trimesh(*trimesh.util.append_faces(*zip(*meshes)), process=False)
    return Mesh(mesh.vertices + _SKIN * mesh.vertex_normals, mesh.faces)


def corners_of(shape: Visual) -> np.ndarray:
    """Returns the (3m, 3) corners of a shape that needs no file, in its body's frame."""
    if shape.shape == "capsule":
        capsule = trimesh.creation.capsule(shape.size[2], shape.size[0] / 2, count=[24, 24])
        return _placed(shape, capsule.triangles, np.ones(3))
    unit = _unit(shape.shape) if shape.triangles is None else shape.triangles
    return _placed(shape, unit, shape.size)


def robot_meshes(model: mujoco.MjModel) -> dict[int, dict[tuple[float, ...], Mesh]]:
    """Returns for each body that is drawn a mesh for each RGBA, in the body's frame.

    A link whose visual mesh cannot be read is drawn as a stick, with a warning.
    """
    read = cache(_read)
    shapes = [shape for shape in visuals(model) if not shape.uri or read(shape.uri)]
    shapes += list(sticks(model, shapes))

    def parts(shape: Visual) -> Iterator[Part]:
        own = tuple(shape.rgba.tolist())
        if not shape.uri:
            yield Part(corners_of(shape), own)
        for corners, rgba in read(shape.uri) if shape.uri else ():
            has_colour = rgba and shape.uri.lower().endswith(_COLOURED)
            yield Part(
                _placed(shape, corners, shape.size), (*rgba[:3], own[3]) if has_colour else own
            )

    found: dict[int, dict[tuple[float, ...], list[np.ndarray]]] = {}
    for shape in shapes:
        for corners, rgba in parts(shape) if _is_visible(shape) else ():
            found.setdefault(shape.body, {}).setdefault(rgba, []).append(corners)
    return {
        body: {rgba: shaded(np.concatenate(corners)) for rgba, corners in colours.items()}
        for body, colours in found.items()
    }


def _is_visible(shape: Visual) -> bool:
    return bool(shape.rgba[3] > 0 and shape.size[: 2 if shape.shape == "capsule" else 3].all())


def _read(uri: str) -> list[Part]:
    """Returns the parts of a file, or none with a warning."""
    try:
        if not (file := Resources(None, Packages(None, ())).find(uri)):
            raise ModelError("it is not found")
        parts = [part for part in read_parts(file) if len(part.corners)]
        if not parts or not all(np.isfinite(part.corners).all() for part in parts):
            raise ModelError("it holds no usable triangles")
        return parts
    except (ModelError, OSError) as error:
        warnings.warn(f"{uri} is not drawn: {error}", ModelWarning, stacklevel=2)
        return []


@cache
def _unit(shape: str) -> np.ndarray:
    """Returns the triangles of a primitive whose full extents are 1."""
    if shape == "sphere":
        return np.array(trimesh.creation.icosphere(3, 0.5).triangles)
    mesh = trimesh.creation.box() if shape == "box" else trimesh.creation.cylinder(0.5, 1.0, 48)
    return np.array(mesh.triangles)


def _placed(shape: Visual, triangles: np.ndarray, scale: np.ndarray) -> np.ndarray:
    scaled = triangles.reshape(-1, 3, 3) * scale
    outward = scaled[:, ::-1] if scale.prod() < 0 else scaled
    return transform_points(shape.pose.tolist(), outward.reshape(-1, 3))
