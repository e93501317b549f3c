"""The collision scene that the parameters of `ik_node` describe."""

import mujoco

from mink_warp_ros.cell import add_described
from mink_warp_ros.collision import CollisionScene
from mink_warp_ros.control.mechanism import Mechanism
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
            add_described(scene, name, **fields)
            if fields["link"]:
                moving = mechanism.tree.moving([link_frame(mechanism.model, fields["link"]).body])
                mechanism.require(joint.name for joint in moving if joint.is_scalar)
    return scene


def link_frame(model: mujoco.MjModel, link: str) -> Frame:
    """What an obstacle is attached to: the body of that name, or else the site."""
    return find_frame(model, link, "body" if link in frame_names(model, "body") else None)
