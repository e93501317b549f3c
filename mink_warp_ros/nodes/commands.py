"""The one owner of the command topics."""

import time
from collections.abc import Sequence

import numpy as np
from geometry_msgs.msg import PoseStamped
from rclpy.duration import Duration
from rclpy.node import Node
from std_msgs.msg import Float64MultiArray, MultiArrayDimension
from trajectory_msgs.msg import JointTrajectory

from mink_warp_ros.control.controller import Controller
from mink_warp_ros.nodes.convert import pose_to_msg, topic
from mink_warp_ros.nodes.locator import Locator
from mink_warp_ros.nodes.wire import TrajectoryWriter

_DEPTH = 10


class Commands:
    """`joint_trajectory` or `joint_command`, and `base_command` for a floating base."""

    def __init__(
        self,
        node: Node,
        controller: Controller,
        robots: Sequence[str],
        locator: Locator,
        output: str,
    ) -> None:
        self._node, self._controller, self._locator = node, controller, locator
        joints = controller.mechanism.joints
        self._writer = TrajectoryWriter(joints) if output == "trajectory" else None
        self._position = Float64MultiArray(data=[0.0] * len(joints))
        self._position.layout.dim = [
            MultiArrayDimension(label="joints", size=len(joints), stride=len(joints))
        ]
        kind, name = (
            (JointTrajectory, "joint_trajectory")
            if self._writer
            else (Float64MultiArray, "joint_command")
        )
        self._publishers = [node.create_publisher(kind, topic(r, name), _DEPTH) for r in robots]
        self._bases = [
            node.create_publisher(PoseStamped, topic(robot, "base_command"), _DEPTH)
            for robot in robots
            if controller.mechanism.floating
        ]

    def send(self) -> None:
        """Publishes the last tick's commands."""
        for robot, trajectory in self._controller.commands().items():
            if self._writer:
                times = trajectory.times[1:] - trajectory.times[0]
                self._publishers[robot].publish(self._writer.write(0, times, trajectory.knots[1:]))
            else:
                np.frombuffer(self._position.data)[:] = trajectory.knots[0, 0]
                self._publishers[robot].publish(self._position)
            if self._bases:
                pose = self._controller.mechanism.base_pose(self._controller.q[robot])
                message = PoseStamped(pose=pose_to_msg(self._locator.in_world(robot, pose)))
                message.header.frame_id = self._locator.world_frame
                message.header.stamp = self._node.get_clock().now().to_msg()
                self._bases[robot].publish(message)

    def flush(self, seconds: float) -> None:
        """Waits, that long at most, until the last commands have arrived."""
        deadline = time.monotonic() + seconds
        for publisher in self._publishers:
            publisher.wait_for_all_acked(Duration(seconds=max(deadline - time.monotonic(), 1e-6)))
