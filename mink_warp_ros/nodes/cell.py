"""The collision scene that the parameters of `ik_node` describe."""

from collections.abc import Sequence
from typing import Any

import mujoco
import numpy as np

from mink_warp_ros.collision import CollisionScene
from mink_warp_ros.collision.obstacles import MAX_OBSTACLES
from mink_warp_ros.exceptions import InvalidArgument
from mink_warp_ros.nodes import ik_parameters
from mink_warp_ros.nodes.parameters import Parameters

_SIZES = {"sphere": ["radius"], "capsule": ["radius", "length"], "box": list("xyz"), "plane": []}


def make_scene(model: mujoco.MjModel, values: Parameters) -> CollisionScene | None:
    """The scene that the parameters ask for, if any. Declares the obstacles' parameters."""
    if not (values["avoid_collisions"] or values["obstacles"]):
        return None
    if values["solver"] != "constrained":
        raise InvalidArgument(
            f"the {values['solver']} solver cannot avoid collisions: use 'constrained'"
        )
    scene = CollisionScene(
        model,
        srdf=values["srdf"] or None,
        margin=values["collision_margin"],
        max_obstacles=MAX_OBSTACLES,
        xacro_args=values["xacro_args"],
        package_dirs=values["package_dirs"] or (),
    )
    for name in values["obstacles"] or ():
        values.declare(*ik_parameters.of_obstacle(name))
        shape, size, pose = (values[f"obstacle.{name}.{key}"] for key in ("shape", "size", "pose"))
        if len(size or ()) != len(_SIZES[shape]):
            expected = ", ".join(_SIZES[shape])
            raise InvalidArgument(f"'obstacle.{name}.size' must be [{expected}] for a {shape}")
        add_shape(scene, name, shape, pose, size or ())
    return scene


def add_shape(
    scene: CollisionScene, name: str, shape: str, pose: Any, size: Sequence[float]
) -> None:
    if shape == "sphere":
        scene.add_sphere(name, pose, size[0])
    elif shape == "capsule":
        scene.add_capsule(name, pose, size[0], size[1] / 2)
    elif shape == "box":
        scene.add_box(name, pose, np.divide(size, 2))
    else:
        scene.add_plane(name, pose)
