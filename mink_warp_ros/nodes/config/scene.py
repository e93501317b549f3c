"""The collision scene that the parameters describe. It needs no ROS."""

from collections.abc import Sequence
from typing import NamedTuple

import mujoco

from mink_warp_ros.collision import CollisionScene
from mink_warp_ros.collision.from_parameters import add_described
from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.exceptions import MissingMeshes, ModelError, NoCollisionShapes
from mink_warp_ros.model import units
from mink_warp_ros.model.frames import Frame, find_frame, frame_names
from mink_warp_ros.model.joints import Joints
from mink_warp_ros.nodes import ik_parameters
from mink_warp_ros.ros_parameters.specs import ParameterValues, Values
from mink_warp_ros.ros_parameters.typos import declare_listed


class SceneSetup(NamedTuple):
    """The scene, or why there is none.

    Attributes:
        no_scene: Without a scene, the cause and the remedy, as a sentence with no full stop.
        no_moves: Why nothing may be planned, if the robot has shapes that cannot be checked.
    """

    scene: CollisionScene | None
    no_scene: str = ""
    no_moves: str = ""


def declare_obstacles(values: ParameterValues) -> None:
    """Declares `obstacle.*`. An obstacle that is described but not listed is refused."""
    declare_listed(values, "obstacles", ik_parameters.of_obstacle)


def set_up_scene(robot_models: Sequence[RobotModel], values: ParameterValues) -> SceneSetup:
    """Returns the scene of `ik_node`. Raises if the user asked for checking that is impossible."""
    model, tree = robot_models[0].model, robot_models[0].tree
    if not (values["avoid_collisions"] or values["obstacles"]):
        return SceneSetup(None, "Collisions are not checked: 'avoid_collisions' is off")
    try:
        scene = robot_scene(model, values)
    except ModelError as error:
        if values["obstacles"] or "avoid_collisions" in values.given:
            raise
        if isinstance(error, NoCollisionShapes):
            return SceneSetup(None, f"Collisions are not checked: {error}")
        remedy = f"{error}; or set 'avoid_collisions' to false, to move without checking"
        if not isinstance(error, MissingMeshes):
            raise ModelError(remedy) from None
        cause = f"Collisions are not checked, and no move is planned: {remedy}"
        return SceneSetup(None, cause, remedy)
    add_obstacles(scene, values)
    for name in values["obstacles"] or ():
        if link := values[f"obstacle.{name}.link"]:
            moving = tree.moving([link_frame(model, link).body])
            for robot_model in robot_models:
                robot_model.require(joint.name for joint in moving if joint.is_scalar)
    return SceneSetup(scene)


def robot_scene(model: mujoco.MjModel, values: Values) -> CollisionScene:
    """Returns the scene with no obstacles yet."""
    return CollisionScene(
        model,
        srdf=values["srdf"] or None,
        margin=values["collision_margin"],
        xacro_args=values["xacro_args"],
        package_dirs=values["package_dirs"] or (),
    )


def add_obstacles(scene: CollisionScene, values: Values) -> None:
    """Adds the obstacles that the parameter `obstacles` lists."""
    tree = Joints(scene.model)
    reach = units.reach(tree, (tree.named(name).body for name in scene.protected_joints))
    with scene.edit():
        for name in values["obstacles"] or ():
            specs = ik_parameters.of_obstacle(name)
            fields = {spec.name.rpartition(".")[2]: values[spec.name] for spec in specs}
            add_described(scene, name, reach, **fields)


def link_frame(model: mujoco.MjModel, link: str) -> Frame:
    """Returns what an obstacle is attached to: the body of that name, or else the site."""
    return find_frame(model, link, "body" if link in frame_names(model, "body") else None)
