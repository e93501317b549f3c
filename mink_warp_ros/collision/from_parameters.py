"""Adds obstacles that the node's parameters describe, by a shape's name and its full lengths."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..exceptions import InvalidArgument
from ..model import units
from . import CollisionScene

OBSTACLE_SIZES: dict[str, list[Sequence[str]]] = {
    "sphere": [["radius"]],
    "capsule": [["radius", "length"]],
    "cylinder": [["radius", "length"]],
    "box": ["xyz"],
    "plane": [[]],
    "mesh": [[], ["scale"], ["x scale", "y scale", "z scale"]],
}
"""The lists of numbers that `obstacle.<name>.size` may be, by shape."""


def add_described(
    scene: CollisionScene,
    name: str,
    reach: float,
    shape: str,
    size: Sequence[float] | None,
    pose: Any,
    mesh: str,
    link: str,
    touching: Sequence[str] | None,
) -> None:
    """Adds an obstacle from the values of the parameters `obstacle.<name>.*`.

    `pose` is wxyz_xyz: in the world, or relative to `link` if that is not empty. `reach` is the
    robot's, in metres. It shows which lengths can only have been meant as millimetres.
    """
    size, forms = size or (), OBSTACLE_SIZES[shape]
    if len(size) not in map(len, forms):
        expected = " or ".join(f"[{', '.join(form)}]" for form in forms)
        raise InvalidArgument(f"'obstacle.{name}.size' must be {expected} for a {shape}")
    if bool(mesh) != (shape == "mesh"):
        raise InvalidArgument(f"'obstacle.{name}.mesh' and the shape 'mesh' need each other")
    if touching and not link:
        raise InvalidArgument(f"'obstacle.{name}.touching' needs 'obstacle.{name}.link'")
    if link:
        units.check_tool(f"'obstacle.{name}.pose'", pose[4:])
        units.check_tool(f"'obstacle.{name}.size'", () if mesh else size)
    else:
        units.check_place(f"'obstacle.{name}.pose'", pose[4:], reach)
    if mesh:
        scene.add_mesh(name, pose, mesh, np.broadcast_to(size or 1.0, 3))
    else:
        add_shape(scene, name, shape, pose, size)
    if link:
        scene.fix(name, link, touching or ())


def add_shape(
    scene: CollisionScene, name: str, shape: str, pose: Any, size: Sequence[float]
) -> None:
    """Adds a primitive by its full lengths, as parameters and markers give them."""
    if shape == "sphere":
        scene.add_sphere(name, pose, size[0])
    elif shape == "capsule":
        scene.add_capsule(name, pose, size[0], size[1] / 2)
    elif shape == "cylinder":
        scene.add_cylinder(name, pose, size[0], size[1] / 2)
    elif shape == "box":
        scene.add_box(name, pose, np.divide(size, 2))
    else:
        scene.add_plane(name, pose)
