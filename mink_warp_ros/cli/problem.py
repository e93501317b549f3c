"""The input of `solve` and `plan`: the node's parameter file, overridden by the options."""

import argparse
import dataclasses
import math
from typing import Any, NamedTuple

import mujoco
import numpy as np

from mink_warp_ros.cli import files, obstacles
from mink_warp_ros.cli.model_options import model_path
from mink_warp_ros.cli.poses import Poses
from mink_warp_ros.control.settings import Settings
from mink_warp_ros.exceptions import InvalidArgument, choices
from mink_warp_ros.lie import SO3
from mink_warp_ros.model import units
from mink_warp_ros.model.files.joint_limits_yaml import JointLimits
from mink_warp_ros.model.files.xml_reader import parse_xacro_args
from mink_warp_ros.model.frames import find_frame, frame_names
from mink_warp_ros.model.joints import Joints
from mink_warp_ros.model.kinematics import Kinematics
from mink_warp_ros.nodes import ik_parameters
from mink_warp_ros.nodes.config import robot
from mink_warp_ros.ros_parameters.specs import ParameterValues
from mink_warp_ros.transforms import IDENTITY, WxyzXyz, compose, inverse


class Problem(NamedTuple):
    """A robot, and the poses that it is to reach.

    Attributes:
        values: The node's parameters. Without a file they have their defaults.
        settings: The node's settings from those.
        poses: In the model's coordinates.
        up: The world's z axis, in the model's coordinates.
        tools: The `offset` and the axes that count, as arguments of a solver or a planner.
    """

    values: ParameterValues
    settings: Settings
    model: mujoco.MjModel
    frames: list[str]
    limits: JointLimits | None
    poses: Poses
    up: np.ndarray
    tools: dict[str, Any]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds the arguments that `read` needs, after the model's."""
    files.add_arguments(parser)
    obstacles.add_arguments(parser)
    parser.add_argument("--joint-limits", metavar="FILE", help="MoveIt's joint_limits.yaml")


def read(arguments: argparse.Namespace) -> Problem:
    """Returns the problem. The poses, which may take long, are read once all else is checked."""
    values = _parameters(arguments)
    if not (arguments.frame or arguments.obstacles):
        raise InvalidArgument("--frame is needed, or a parameter file that has 'frames'")
    model = robot.load_model(model_path(arguments), values)
    frames = robot.read_frames(model, values, arguments.frame or ())
    limits = robot.read_limits(values)
    settings = ik_parameters.settings(values, frames, limits)
    offsets = files.offsets(arguments, len(frames)) or settings.offsets
    world = _world_pose(model, values, arguments.robot)

    inputs = arguments.obstacles, values["joint_limits"], values["srdf"]
    poses = files.read(arguments, frames, *inputs)
    if world != IDENTITY:
        placed = [compose(world, pose) for pose in poses.targets.reshape(-1, 7).tolist()]
        poses = dataclasses.replace(poses, targets=np.reshape(placed, poses.targets.shape))
    _check_unit(arguments.poses, model, frames, poses)
    tools = settings.counted_axes(len(frames)) | {"offset": [list(pose) for pose in offsets]}
    tools |= {} if poses.oriented else {"orientation_axes": ""}
    up = SO3(world[:4]).apply([0, 0, 1])
    return Problem(values, settings, model, frames, limits, poses, up, tools)


def _parameters(arguments: argparse.Namespace) -> ParameterValues:
    """Returns the file's parameters, with the options that override or extend them."""
    values = obstacles.read_parameters(arguments.obstacles)
    for name in ("srdf", "joint_limits", "floating_base"):
        values[name] = getattr(arguments, name) or values[name]
    values["package_dirs"] = (*arguments.package_dir, *(values["package_dirs"] or ()))
    values["xacro_args"] = (values["xacro_args"] or {}) | parse_xacro_args(arguments.xacro_arg)
    return values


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


def _check_unit(path: str, model: mujoco.MjModel, frames: list[str], poses: Poses) -> None:
    """Raises if every pose is so far out of reach that the file must be in millimetres."""
    reach = units.reach(Joints(model), (find_frame(model, frame).body for frame in frames))
    distances = np.linalg.norm(poses.targets[..., 4:], axis=-1).max(axis=1)
    if units.is_far(least := np.nanmin(distances, initial=math.inf), reach):
        raise InvalidArgument(
            f"{path}: every pose is at least {least:.4g} m from the robot; "
            "for millimetres, name the columns x_mm, y_mm and z_mm"
        )
