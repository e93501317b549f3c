"""The collision scene that the parameters of `ik_node` describe."""

from collections.abc import Sequence
from typing import Any

import mujoco
import numpy as np

from mink_warp_ros.collision import CollisionScene
from mink_warp_ros.control.mechanism import Mechanism
from mink_warp_ros.exceptions import InvalidArgument
from mink_warp_ros.model.frames import Frame, find_frame, frame_names
from mink_warp_ros.nodes import ik_parameters
from mink_warp_ros.nodes.parameters import Parameters


def make_scene(mechanism: Mechanism, values: Parameters) -> CollisionScene | None:
    """The scene that the parameters ask for, if any. Declares the obstacles' parameters."""
    if not (values["avoid_collisions"] or values["obstacles"]):
        return None
    scene = CollisionScene(
        mechanism.model,
        srdf=values["srdf"] or None,
        margin=values["collision_margin"],
        xacro_args=values["xacro_args"],
        package_dirs=values["package_dirs"] or (),
    )
    with scene.edit():
        for name in values["obstacles"] or ():
            specs = ik_parameters.of_obstacle(name)
            values.declare(*specs)
            fields = {spec.name.rpartition(".")[2]: values[spec.name] for spec in specs}
            _add_described(scene, name, **fields)
            if fields["link"]:
                moving = mechanism.tree.moving([link_frame(mechanism.model, fields["link"]).body])
                mechanism.require(joint.name for joint in moving if joint.is_scalar)
    return scene


def link_frame(model: mujoco.MjModel, link: str) -> Frame:
    """What an obstacle is attached to: the body of that name, or else the site."""
    return find_frame(model, link, "body" if link in frame_names(model, "body") else None)


def _add_described(
    scene: CollisionScene,
    name: str,
    shape: str,
    size: Sequence[float] | None,
    pose: Any,
    mesh: str,
    link: str,
    touching: Sequence[str] | None,
) -> None:
    size, forms = size or (), ik_parameters.OBSTACLE_SIZES[shape]
    if len(size) not in map(len, forms):
        expected = " or ".join(f"[{', '.join(form)}]" for form in forms)
        raise InvalidArgument(f"'obstacle.{name}.size' must be {expected} for a {shape}")
    if bool(mesh) != (shape == "mesh"):
        raise InvalidArgument(f"'obstacle.{name}.mesh' and the shape 'mesh' need each other")
    if touching and not link:
        raise InvalidArgument(f"'obstacle.{name}.touching' needs 'obstacle.{name}.link'")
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
