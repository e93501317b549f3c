"""Reads the node's parameter file for `solve` and `plan`, and builds their collision scene."""

import argparse
import os
import warnings

import mujoco

from mink_warp_ros.collision import CollisionScene
from mink_warp_ros.exceptions import (
    InvalidArgument,
    MissingMeshes,
    ModelError,
    ModelWarning,
    NoCollisionShapes,
)
from mink_warp_ros.nodes import ik_parameters
from mink_warp_ros.nodes.config import parameter_file
from mink_warp_ros.nodes.config.robot import declare_bases
from mink_warp_ros.nodes.config.scene import add_obstacles, declare_obstacles, robot_scene
from mink_warp_ros.ros_parameters.specs import ParameterValues, number
from mink_warp_ros.ros_parameters.typos import refuse_typos

_MARGIN = 0.01  # m, without a parameter file


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds the parameter file, and the options about collisions."""
    add = parser.add_argument
    add(
        "--obstacles",
        "--params-file",
        metavar="FILE",
        help="a parameter file of ik_node: its obstacles, tools, limits and the rest",
    )
    add("--robot", metavar="NAME", help="the one of that file's robots whose base pose counts")
    add("--srdf", metavar="FILE", help="an SRDF, for the links that may touch and passive joints")
    add("--margin", type=float, metavar="M", help=f"the distance to keep (default: {_MARGIN})")
    add("--no-collisions", action="store_true", help="check nothing, not even the robot itself")


def read_parameters(path: str | os.PathLike[str] | None) -> ParameterValues:
    """Returns the node's parameters, checked as the node checks them. None gives the defaults."""
    values = ParameterValues(parameter_file.read(path) if path else {})
    try:
        values.declare(*ik_parameters.SHARED)
        refuse_typos(values.given, ik_parameters.names())
        declare_bases(values)
        declare_obstacles(values)
    except InvalidArgument as error:
        raise InvalidArgument(f"{path}: {error}") from None
    if path and not any(name in values or name.startswith("frame.") for name in values.written):
        raise InvalidArgument(f"{path} has no parameter of ik_node, such as 'obstacles'")
    return values


def make_scene(
    arguments: argparse.Namespace, model: mujoco.MjModel, values: ParameterValues, moves: bool
) -> CollisionScene | None:
    """Returns the scene to stay clear of, or None if nothing is to be checked.

    Args:
        moves: Whether the result is a motion. Otherwise missing meshes only give a warning,
            unless the user has asked for checking.
    """
    margin = arguments.margin
    if arguments.no_collisions:
        if values["obstacles"] or margin is not None:
            raise InvalidArgument("--no-collisions excludes --margin, and --obstacles with any")
        return None
    if margin is not None:
        values["collision_margin"] = number(0, 0.99, unit="metres").read("--margin", margin)
    elif not arguments.obstacles:
        values["collision_margin"] = _MARGIN
    try:
        scene = robot_scene(model, values)
    except ModelError as error:
        if values["obstacles"]:
            raise
        asked = margin is not None or values.given.get("avoid_collisions")
        if isinstance(error, MissingMeshes) and not (moves or asked):
            warnings.warn(f"collisions are not checked: {error}", ModelWarning, stacklevel=2)
        elif asked or not isinstance(error, NoCollisionShapes):
            raise ModelError(f"{error}; --no-collisions goes on without checking") from None
        return None
    add_obstacles(scene, values)
    return scene
