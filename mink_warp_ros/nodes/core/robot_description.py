"""The robot that `ik_node` is to move: its model, frames, joints and limits, from parameters."""

import math
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import mujoco
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.validate_topic_name import validate_topic_name
from std_msgs.msg import String

from mink_warp_ros.configuration import check_size
from mink_warp_ros.control.drivers.wiring import Wiring
from mink_warp_ros.control.groups.layout import Layout
from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.exceptions import InvalidArgument, choices
from mink_warp_ros.model import loader
from mink_warp_ros.model.files.joint_limits_yaml import JointLimits
from mink_warp_ros.nodes import ik_parameters
from mink_warp_ros.nodes.config import controllers, robot
from mink_warp_ros.nodes.config.groups import Group, declare_groups, read_groups
from mink_warp_ros.nodes.config.scene import declare_obstacles
from mink_warp_ros.nodes.core.rclpy_workarounds import hidden_node
from mink_warp_ros.nodes.drivers.discovery import find_controllers
from mink_warp_ros.nodes.messages.geometry import topic
from mink_warp_ros.nodes.parameters import Parameters, Values


class Part(NamedTuple):
    """What one controller drives: a group, or without `groups` every robot."""

    group: Group
    robot_model: RobotModel


def describe(
    node: Node, values: Parameters, model: mujoco.MjModel | None = None
) -> tuple[list[Part], JointLimits | None]:
    """Returns the parts of the robot, and what the file `joint_limits` states.

    Args:
        model: The one that the parameters describe, if it is loaded already.
    """
    declare_groups(values)
    _check_namespaces(node, values)
    robot.declare_bases(values)
    controllers.declare_controllers(values)
    declare_obstacles(values)
    model = model or robot.load_model(model_source(node, values), values)
    check_size(model)
    groups = read_groups(model, values) if values["groups"] else [Group()]
    of_groups = dict.fromkeys(frame for group in groups for frame in group.own.get("frames", ()))
    frames = robot.read_frames(model, values, list(of_groups))
    stated = robot.read_limits(values)

    def as_described(group: Group) -> Part:
        own, tips = group.values(values), group.own.get("frames", frames)
        offsets = ik_parameters.settings(own, tips).offsets
        tool_length = max(math.hypot(*pose[4:]) for pose in offsets)
        options = stated, any(own["com_cost"]), own["floating_base"], tool_length
        joints = robot.commanded_joints(model, tips, own)
        return Part(group, RobotModel(model, tips, joints or (), *options, group.foreign))

    parts, manager = [*map(as_described, groups)], values["controller_manager"]
    if manager and not values["controllers"] and values["output"] == "trajectory":
        controllers.adopt(values, _active_controllers(node, values, parts))
        parts = [*map(as_described, read_groups(model, values) if values["groups"] else groups)]
    for group, robot_model in parts:  # Before the wait for a compiler.
        robot.check_units(robot_model.group, group.values(values))
    return parts, stated


def _check_namespaces(node: Node, values: Parameters) -> None:
    key = "groups" if values["groups"] else "robots"
    names = values[key] or [""]
    topics = [topic(name, "ik_status") for name in names]
    for name in topics:
        validate_topic_name(name)
    resolved = set(map(node.resolve_topic_name, topics))
    if len(resolved) < len(names):
        raise InvalidArgument(f"two of '{key}' are the same namespace: {choices(names)}")
    if values["groups"] and node.resolve_topic_name("~/ik_status") in resolved:
        raise InvalidArgument(f"a group cannot have the node's own name, '{node.get_name()}'")


def _active_controllers(node: Node, values: Parameters, parts: Sequence[Part]) -> list[Wiring]:
    """Returns those that the controller manager runs the parts with."""
    joints = {part.group.name: part.robot_model.joints for part in parts}
    commanded = list(dict.fromkeys(chain(*joints.values())))
    first, tree = robot.namespaces(values)[0], parts[0].robot_model.tree
    found = find_controllers(node, first, values["controller_manager"], commanded, tree)
    if not values["groups"]:
        return found
    carriers = Layout(tree, joints).carriers
    return [x for x in found if not x.is_gripper or carriers(tree.named(x.joints[0]).body)]


def source_name(values: Parameters) -> str:
    """Returns where the model came from, in words."""
    text = values["robot_description"] and "robot_description"
    return str(values["model"] or text or values["robot_description_topic"] or "the built-in arm")


def model_source(node: Node, values: Values) -> Path | str:
    """Returns the model's file, or its text. Only a file can run xacro, which evaluates Python."""
    path, text = values["model"], values["robot_description"]
    if path and text:
        raise InvalidArgument("give 'model' or 'robot_description', not both")
    if path or text:
        return Path(path) if path else str(text)
    latched = values["robot_description_topic"]
    return wait_for_text(node, latched, "the model") if latched else loader.BUILT_IN_ARM


def wait_for_text(node: Node, name: str, what: str) -> str:
    """Waits for the text on a latched topic, and returns it."""
    received: list[String] = []
    qos = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    name = node.resolve_topic_name(name)
    node.get_logger().info(f"Waiting for {what} on {name}.")
    with hidden_node(node, "model") as (hidden, executor):
        hidden.create_subscription(String, name, received.append, qos)
        while not received:
            executor.spin_once(0.1)
    return str(received[0].data)
