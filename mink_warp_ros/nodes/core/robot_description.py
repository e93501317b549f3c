"""The robot that `ik_node` is to move: its model, frames, joints and limits, from parameters."""

import math
from pathlib import Path

from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.validate_topic_name import validate_topic_name
from std_msgs.msg import String

from mink_warp_ros.configuration import check_size
from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.exceptions import InvalidArgument, choices
from mink_warp_ros.model import loader
from mink_warp_ros.model.files.joint_limits_yaml import JointLimits
from mink_warp_ros.nodes import ik_parameters
from mink_warp_ros.nodes.config import controllers, robot
from mink_warp_ros.nodes.config.scene import declare_obstacles
from mink_warp_ros.nodes.core.rclpy_workarounds import hidden_node
from mink_warp_ros.nodes.drivers.discovery import find_controllers
from mink_warp_ros.nodes.messages.geometry import topic
from mink_warp_ros.nodes.parameters import Parameters


def describe(node: Node, values: Parameters) -> tuple[RobotModel, JointLimits | None]:
    """Returns the robot, and what the file `joint_limits` states."""
    robots = robot.namespaces(values)
    topics = [topic(name, "ik_status") for name in robots]
    for name in topics:
        validate_topic_name(name)
    if len(set(map(node.resolve_topic_name, topics))) < len(robots):
        raise InvalidArgument(f"two of 'robots' are the same namespace: {choices(robots)}")
    robot.declare_bases(values)
    controllers.declare_controllers(values)
    declare_obstacles(values)
    model = robot.load_model(_source(node, values), values)
    check_size(model)
    frames = robot.read_frames(model, values)
    stated = robot.read_limits(values)
    settings = ik_parameters.settings(values, frames)
    tool_length = max(math.hypot(*pose[4:]) for pose in settings.offsets)
    options = stated, any(values["com_cost"]), values["floating_base"], tool_length

    def as_described() -> RobotModel:
        joints = robot.commanded_joints(model, frames, values)
        return RobotModel(model, frames, joints or (), *options)

    robot_model, manager = as_described(), values["controller_manager"]
    if manager and not values["controllers"] and values["output"] == "trajectory":
        found = find_controllers(node, robots[0], manager, robot_model.joints, robot_model.tree)
        controllers.adopt(values, found)
        robot_model = as_described()
    robot.check_units(robot_model.group, values)  # Before the wait for a compiler.
    return robot_model, stated


def source_name(values: Parameters) -> str:
    """Returns where the model came from, in words."""
    text = values["robot_description"] and "robot_description"
    return str(values["model"] or text or values["robot_description_topic"] or "the built-in arm")


def _source(node: Node, values: Parameters) -> Path | str:
    """Returns the model's file, or its text. Only a file can run xacro, which evaluates Python."""
    path, text = values["model"], values["robot_description"]
    if path and text:
        raise InvalidArgument("give 'model' or 'robot_description', not both")
    if path or text:
        return Path(path) if path else str(text)
    latched = values["robot_description_topic"]
    return _latched(node, latched) if latched else loader.BUILT_IN_ARM


def _latched(node: Node, name: str) -> str:
    """Waits for the text on a latched topic, and returns it."""
    received: list[String] = []
    qos = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    name = node.resolve_topic_name(name)
    node.get_logger().info(f"Waiting for the model on {name}.")
    with hidden_node(node, "model") as (hidden, executor):
        hidden.create_subscription(String, name, received.append, qos)
        while not received:
            executor.spin_once(0.1)
    return str(received[0].data)
