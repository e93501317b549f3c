"""The collision scene that the parameters of `ik_node` describe."""

from typing import NamedTuple

import mujoco

from mink_warp_ros.cell import add_described
from mink_warp_ros.collision import CollisionScene
from mink_warp_ros.control.mechanism import Mechanism
from mink_warp_ros.exceptions import MissingMeshes, ModelError, NoCollisionShapes
from mink_warp_ros.model.frames import Frame, find_frame, frame_names
from mink_warp_ros.nodes import ik_parameters
from mink_warp_ros.nodes.parameters import Parameters


class Cell(NamedTuple):
    """The scene, or why there is none.

    Attributes:
        no_scene: Without a scene, a sentence that gives the cause and the remedy.
        may_plan: False if the robot has shapes that should be checked, and cannot be.
    """

    scene: CollisionScene | None
    no_scene: str = ""
    may_plan: bool = True


def make_cell(mechanism: Mechanism, values: Parameters) -> Cell:
    """Declares the obstacles' parameters. Checking that was asked for must be possible."""
    if not (values["avoid_collisions"] or values["obstacles"]):
        return Cell(None, "Collisions are not checked: 'avoid_collisions' is off.")
    try:
        scene = CollisionScene(
            mechanism.model,
            srdf=values["srdf"] or None,
            margin=values["collision_margin"],
            xacro_args=values["xacro_args"],
            package_dirs=values["package_dirs"] or (),
        )
    except ModelError as error:
        if values["obstacles"] or values.is_given("avoid_collisions"):
            raise
        if isinstance(error, NoCollisionShapes):
            return Cell(None, f"Collisions are not checked: {error}.")
        remedy = f"{error}; or set 'avoid_collisions' to false, to move without checking"
        if isinstance(error, MissingMeshes):
            return Cell(
                None, f"Collisions are not checked, and no move is planned: {remedy}.", False
            )
        raise ModelError(remedy) from None
    with scene.edit():
        for name in values["obstacles"] or ():
            specs = ik_parameters.of_obstacle(name)
            values.declare(*specs)
            fields = {spec.name.rpartition(".")[2]: values[spec.name] for spec in specs}
            add_described(scene, name, **fields)
            if fields["link"]:
                moving = mechanism.tree.moving([link_frame(mechanism.model, fields["link"]).body])
                mechanism.require(joint.name for joint in moving if joint.is_scalar)
    return Cell(scene)


def link_frame(model: mujoco.MjModel, link: str) -> Frame:
    """What an obstacle is attached to: the body of that name, or else the site."""
    return find_frame(model, link, "body" if link in frame_names(model, "body") else None)
