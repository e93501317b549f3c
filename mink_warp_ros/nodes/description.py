"""The robot that `ik_node` is to move: its model, frames, joints and limits, from parameters."""

import math
from pathlib import Path

import mujoco
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import String

from mink_warp_ros.configuration import check_size
from mink_warp_ros.control.mechanism import Mechanism
from mink_warp_ros.exceptions import InvalidArgument, InvalidFrame, choices
from mink_warp_ros.model import loader
from mink_warp_ros.model.frames import find_frame, frame_names
from mink_warp_ros.model.joint_limits import read_joint_limits
from mink_warp_ros.nodes import ik_parameters
from mink_warp_ros.nodes.parameters import Parameters

_SOURCES = ("model", "robot_description", "robot_description_topic")


def describe(node: Node, values: Parameters) -> Mechanism:
    """The mechanism that moves the frames. Declares the frames' parameters."""
    model = loader.load(
        _source(node, values),
        values["floating_base"],
        values["package_dirs"] or (),
        values["xacro_args"],
        solvable=True,
    )
    check_size(model)
    frames = list(values["frames"] or [_only_tip(model)])
    for name in frames:
        find_frame(model, name)
        values.declare(*ik_parameters.of_frame(name))
    return Mechanism(
        model,
        frames,
        values["joints"] or (),
        read_joint_limits(values["joint_limits"]) if values["joint_limits"] else None,
        any(values["com_cost"]),
        values["floating_base"],
        max(math.hypot(*pose[4:]) for pose in ik_parameters.settings(values, frames).offsets),
    )


def source_name(values: Parameters) -> str:
    """Where the model came from, in words."""
    path, text, topic = (values[name] for name in _SOURCES)
    return path or ("robot_description" if text else topic) or "the built-in arm"


def _source(node: Node, values: Parameters) -> Path | str:
    """The model's file, or its text. Only a file can run xacro, which evaluates Python."""
    if values["model"] and values["robot_description"]:
        raise InvalidArgument("give 'model' or 'robot_description', not both")
    path, text, topic = (values[name] for name in _SOURCES)
    if path:
        return Path(path)
    return text or (_latched(node, topic) if topic else loader.BUILT_IN_ARM)


def _latched(node: Node, topic: str) -> str:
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


def _only_tip(model: mujoco.MjModel) -> str:
    """The default frame: the only site that moves, or else the only moving link with no child."""
    moving = model.body_weldid != 0
    sites = [n for n, body in zip(frame_names(model, "site"), model.site_bodyid) if moving[body]]
    leaves = [
        name
        for body, name in enumerate(frame_names(model, "body"))
        if moving[body] and body not in model.body_parentid
    ]
    for names in (sites, leaves):
        if len(names) == 1 and names[0]:
            return names[0]
    raise InvalidFrame(f"set 'frames'; the model has several tips: {choices([*sites, *leaves])}")
