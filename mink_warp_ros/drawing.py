"""The shapes that both rviz and the viewer draw. Poses are `(qw, qx, qy, qz, x, y, z)`."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import mujoco
import numpy as np
from numpy.typing import ArrayLike

from .collision.obstacles import Obstacle
from .model.metadata import GREY, Visual
from .transforms import IDENTITY, WxyzXyz

_STICK = 0.03  # Metres: the thickness of a link that has no shape.


def between(
    body: int, shape: str, start: np.ndarray, end: np.ndarray, radius: float, rgba: ArrayLike
) -> Visual:
    """Returns a cylinder or capsule whose axis runs from `start` to `end`."""
    pose = np.concatenate([IDENTITY[:4], (start + end) / 2])
    mujoco.mju_quatZ2Vec(pose[:4], np.asarray(end - start, dtype=float))
    size = np.array([2 * radius, 2 * radius, np.linalg.norm(end - start)])
    return Visual(body, pose, shape, size, np.asarray(rgba))


def sticks(model: mujoco.MjModel, shapes: Iterable[Visual]) -> Iterator[Visual]:
    """Yields sticks and joints for the links that have none of these shapes."""
    drawn = {0} | {shape.body for shape in shapes}
    for body in range(1, model.nbody):
        parent = int(model.body_parentid[body])
        if parent not in drawn:
            origin, end = np.zeros(3), model.body_pos[body]
            yield between(parent, "cylinder", origin, end, _STICK / 2, GREY)
        if body not in drawn and model.body_jntnum[body]:
            size, dark = np.full(3, 1.6 * _STICK), np.array([0.3, 0.3, 0.35, 1.0])
            yield Visual(body, np.array(IDENTITY), "sphere", size, dark)


def obstacle_shape(obstacle: Obstacle, pose: WxyzXyz, rgba: np.ndarray, uri: str) -> Visual:
    """Returns an obstacle's shape. A plane is a thin square, and a mesh is the file at `uri`."""
    shape, half = obstacle.shape, obstacle.size
    if shape == "mesh":
        half = (0.5,) * 3
    elif shape == "plane":
        shape, half = "box", (2.0, 2.0, 0.001)
    elif shape != "box":
        half = (half[0], half[0], half[-1])
    return Visual(0, np.array(pose, float), shape, 2 * np.array(half), rgba, uri)


def write_stl(triangles: np.ndarray, path: Path) -> None:
    """Writes (n, 3, 3) corners as a binary STL. Importing trimesh for it would hold up ticks."""
    normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    records = np.zeros(len(triangles), "3<f4, (3,3)<f4, <u2")
    records["f0"] = normals / np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-30)
    records["f1"] = triangles
    path.write_bytes(bytes(80) + len(records).to_bytes(4, "little") + records.tobytes())
