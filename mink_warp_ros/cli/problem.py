"""The input of `solve`, `plan` and `view`: the node's parameter file, overridden by the options."""

import argparse
import dataclasses
import math
import os
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import mujoco
import numpy as np

from mink_warp_ros.cli import files, model_options
from mink_warp_ros.cli.poses import Poses
from mink_warp_ros.collision import CollisionScene
from mink_warp_ros.control.settings import Settings
from mink_warp_ros.exceptions import (
    InvalidArgument,
    MissingMeshes,
    ModelError,
    ModelWarning,
    NoCollisionShapes,
    choices,
)
from mink_warp_ros.model import units
from mink_warp_ros.model.files.joint_limits_yaml import JointLimits
from mink_warp_ros.model.files.xml_reader import parse_xacro_args
from mink_warp_ros.model.frames import find_frame, frame_names
from mink_warp_ros.model.joints import Joints
from mink_warp_ros.model.kinematics import Kinematics
from mink_warp_ros.nodes import ik_parameters
from mink_warp_ros.nodes.config import parameter_file, robot
from mink_warp_ros.nodes.config.controllers import declare_controllers
from mink_warp_ros.nodes.config.groups import declare_groups, read_groups
from mink_warp_ros.nodes.config.scene import add_obstacles, declare_obstacles, robot_scene
from mink_warp_ros.ros_parameters.specs import ParameterValues, number
from mink_warp_ros.ros_parameters.typos import refuse_typos
from mink_warp_ros.transforms import IDENTITY, WxyzXyz, compose, inverse

_MARGIN = 0.01  # m, unless the node's defaults hold


class Problem(NamedTuple):
    """A robot, and the file that says what it is to do."""

    values: ParameterValues  # the node's parameters; without a file, their defaults
    settings: Settings
    model: mujoco.MjModel
    frames: list[str]
    limits: JointLimits | None
    input: files.Input
    world: WxyzXyz  # the pose of the frame that the input is in, in the model's coordinates
    offsets: Sequence[Sequence[float]]
    is_as_node: bool  # whether the node's own margin and speed are the defaults

    @property
    def reach(self) -> float:
        """A bound on the frames' distance from the model's origin, in metres."""
        bodies = (find_frame(self.model, frame).body for frame in self.frames)
        return units.reach(Joints(self.model), bodies)

    def tools(self, is_oriented: bool) -> dict[str, Any]:
        """Returns `offset` and the axes that count, as arguments of a solver or a planner."""
        tools = self.settings.counted_axes(len(self.frames))
        tools["offset"] = [list(pose) for pose in self.offsets]
        return tools if is_oriented else tools | {"orientation_axes": ""}


def add_arguments(parser: argparse.ArgumentParser, other_input: str | None = "") -> None:
    """Adds the arguments. With None for `other_input`, there is no POSES and no output."""
    model_options.add_arguments(parser)
    if other_input is None:
        files.add_tool_arguments(parser)
    else:
        files.add_arguments(parser, other_input)
    add = parser.add_argument
    node_file = "a parameter file of ik_node: its obstacles, tools, limits and the rest"
    add("--obstacles", "--params-file", metavar="FILE", help=node_file)
    add("--robot", metavar="NAME", help="the one of that file's robots whose base pose counts")
    add("--group", metavar="NAME", help="the one of that file's groups that is to move")
    add("--srdf", metavar="FILE", help="an SRDF, for the links that may touch and passive joints")
    usual = "the node's" if other_input is None else f"{_MARGIN}; with a file, the node's"
    add("--margin", type=float, metavar="M", help=f"the distance to keep (default: {usual})")
    add("--no-collisions", action="store_true", help="check nothing, not even the robot itself")
    add("--joint-limits", metavar="FILE", help="MoveIt's joint_limits.yaml")
    add("--seed", type=int, default=0, help="of the random search (default: 0)")


def read(arguments: argparse.Namespace) -> Problem:
    """Returns the problem. The input, which may take long, is read once all else is checked."""
    values = read_parameters(arguments.obstacles)
    for name in ("srdf", "joint_limits", "floating_base"):
        values[name] = getattr(arguments, name) or values[name]
    values["package_dirs"] = (*arguments.package_dir, *(values["package_dirs"] or ()))
    values["xacro_args"] = (values["xacro_args"] or {}) | parse_xacro_args(arguments.xacro_arg)
    if not (arguments.frame or arguments.obstacles):
        raise InvalidArgument("--frame is needed, or a parameter file that has 'frames'")
    model = robot.load_model(model_options.path(arguments), values)
    _choose_group(model, values, arguments.group)
    frames = robot.read_frames(model, values, arguments.frame or ())
    limits = robot.read_limits(values)
    settings = ik_parameters.settings(values, frames, limits)
    offsets = files.offsets(arguments, len(frames)) or settings.offsets
    world = _world_pose(model, values, arguments.robot)

    inputs = arguments.obstacles, values["joint_limits"], values["srdf"]
    is_view = "poses" not in arguments
    text = files.Input("", "") if is_view else files.read(arguments, *inputs)
    is_as_node = is_view or bool(arguments.obstacles)
    return Problem(values, settings, model, frames, limits, text, world, offsets, is_as_node)


def read_poses(arguments: argparse.Namespace, given: Problem) -> Poses:
    """Returns the poses of an input that is CSV, in the model's coordinates."""
    poses = files.poses_in(given.input, given.frames, arguments.position_only)
    if given.world != IDENTITY:
        placed = [compose(given.world, pose) for pose in poses.targets.reshape(-1, 7).tolist()]
        poses = dataclasses.replace(poses, targets=np.reshape(placed, poses.targets.shape))
    _check_unit(arguments.poses, given.reach, poses)
    return poses


def read_parameters(path: str | os.PathLike[str] | None) -> ParameterValues:
    """Returns the node's parameters, checked as the node checks them. None gives the defaults."""
    values = ParameterValues(parameter_file.read(path) if path else {})
    try:
        values.declare(*ik_parameters.SHARED)
        refuse_typos(values.given, ik_parameters.names())
        declare_groups(values)
        robot.declare_bases(values)
        declare_controllers(values)
        declare_obstacles(values)
    except InvalidArgument as error:
        raise InvalidArgument(f"{path}: {error}") from None
    if path and not any(name in values or name.startswith("frame.") for name in values.written):
        raise InvalidArgument(f"{path} has no parameter of ik_node, such as 'obstacles'")
    return values


def make_scene(arguments: argparse.Namespace, given: Problem, moves: bool) -> CollisionScene | None:
    """Returns the scene to stay clear of, or None if nothing is to be checked.

    Unless the robot `moves` or the user has asked for checking, missing meshes only give a warning.
    """
    margin, values = arguments.margin, given.values
    if arguments.no_collisions:
        if values["obstacles"] or margin is not None:
            raise InvalidArgument("--no-collisions excludes --margin, and --obstacles with any")
        return None
    if margin is not None:
        values["collision_margin"] = number(0, 0.99, unit="metres").read("--margin", margin)
    elif not given.is_as_node:
        values["collision_margin"] = _MARGIN
    try:
        scene = robot_scene(given.model, values)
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


def _choose_group(model: mujoco.MjModel, values: ParameterValues, name: str | None) -> None:
    """Makes the parameters those of one group, if the file has groups."""
    listed = values["groups"] or ()
    if name not in (listed or [None]):
        known = (
            f"one of {choices(listed)}" if listed else "left out, since the file has no 'groups'"
        )
        raise InvalidArgument(f"--group must be {known}")
    if listed:
        values.update(read_groups(model, values)[listed.index(name)].values(values))


def _world_pose(model: mujoco.MjModel, values: ParameterValues, name: str | None) -> WxyzXyz:
    """Returns the pose of the node's `world_frame` in the model's coordinates."""
    robots = values["robots"] or ()
    if name is not None and name not in robots:
        raise InvalidArgument(f"--robot must be one of the file's 'robots': {choices(robots)}")
    own = [values[f"base_poses.{each}"] for each in ([name] if name else robots)]
    if len(own) > 1 and any(pose is not None for pose in own):
        raise InvalidArgument(f"the robots have base poses: choose --robot from {choices(robots)}")
    base = own[0] if own and own[0] is not None else values["base_pose"]
    link = values["world_frame"].lstrip("/")
    if not link or link not in (*frame_names(model, "body")[1:], *frame_names(model, "site")):
        return IDENTITY if base is None else inverse(base.tolist())
    frame = find_frame(model, link)
    if base is not None or model.body_weldid[frame.body]:
        raise InvalidArgument(
            f"world_frame '{link}' is a frame of the robot, so it must not move or have a base pose"
        )
    return tuple(Kinematics(Joints(model), model.qpos0.tolist()).pose(frame).wxyz_xyz())


def _check_unit(path: str, reach: float, poses: Poses) -> None:
    """Raises if every pose is so far out of reach that the file must be in millimetres."""
    distances = np.linalg.norm(poses.targets[..., 4:], axis=-1).max(axis=1)
    if units.is_far(least := np.nanmin(distances, initial=math.inf), reach):
        raise InvalidArgument(
            f"{path}: every pose is at least {least:.4g} m from the robot; "
            "for millimetres, name the columns x_mm, y_mm and z_mm"
        )
