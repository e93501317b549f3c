"""The robot that `ik_node` is to move: its model, frames, joints and limits, from parameters."""

import math
from pathlib import Path

from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import String

from mink_warp_ros.configuration import check_size
from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.exceptions import InvalidArgument
from mink_warp_ros.model import loader
from mink_warp_ros.model.files.joint_limits_yaml import JointLimits
from mink_warp_ros.nodes import ik_parameters
from mink_warp_ros.nodes.config import robot
from mink_warp_ros.nodes.parameters import Parameters

_SOURCES = ("model", "robot_description", "robot_description_topic")


def describe(node: Node, values: Parameters) -> tuple[RobotModel, JointLimits | None]:
    """Returns the robot, and what the file `joint_limits` states. Declares `frame.*`."""
    model = robot.load_model(_source(node, values), values)
    check_size(model)
    frames = robot.read_frames(model, values)
    stated = robot.read_limits(values)
    settings = ik_parameters.settings(values, frames)
    robot_model = RobotModel(
        model,
        frames,
        robot.commanded_joints(model, frames, values) or (),
        stated,
        any(values["com_cost"]),
        values["floating_base"],
        max(math.hypot(*pose[4:]) for pose in settings.offsets),
    )
    robot.check_units(robot_model.group, values)
    return robot_model, stated


def source_name(values: Parameters) -> str:
    """Returns where the model came from, in words."""
    path, text, topic = (values[name] for name in _SOURCES)
    return path or ("robot_description" if text else topic) or "the built-in arm"


def _source(node: Node, values: Parameters) -> Path | str:
    """Returns the model's file, or its text. Only a file can run xacro, which evaluates Python."""
    if values["model"] and values["robot_description"]:
        raise InvalidArgument("give 'model' or 'robot_description', not both")
    path, text, topic = (values[name] for name in _SOURCES)
    if path:
        return Path(path)
    return text or (_latched(node, topic) if topic else loader.BUILT_IN_ARM)


def _latched(node: Node, topic: str) -> str:
    """Waits for the text on a latched topic, and returns it."""
    received: list[String] = []
    qos = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    subscription = node.create_subscription(String, topic, received.append, qos)
    node.get_logger().info(f"Waiting for the model on {subscription.topic_name}.")
    executor = SingleThreadedExecutor(context=node.context)
    executor.add_node(node)
    while not received:
        executor.spin_once(0.1)
    executor.remove_node(node)
    executor.shutdown()
    node.destroy_subscription(subscription)
    return str(received[0].data)
