"""Publishes the controller's commands, and stamps them in ROS time."""

import time
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseStamped
from rclpy.duration import Duration
from rclpy.node import Node
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray, MultiArrayDimension
from trajectory_msgs.msg import JointTrajectory

from mink_warp_ros.control.controller import Controller
from mink_warp_ros.control.drivers.wiring import Wiring
from mink_warp_ros.control.output.splicing import covers
from mink_warp_ros.nodes.config.controllers import interface
from mink_warp_ros.nodes.core.frames import FrameLocator
from mink_warp_ros.nodes.messages.geometry import pose_to_msg, topic
from mink_warp_ros.nodes.messages.trajectory import TrajectoryWriter
from mink_warp_ros.nodes.parameters import Values
from mink_warp_ros.trajectory import SAME_TIME, Trajectory

_DEPTH = 10
_EXACT = 2e-4  # Seconds within which both clocks are read, unless the process is interrupted.
_STEPPED = 5e-4  # Seconds. The clocks' difference changes by more only if one of them was set.
_ALL: Any = slice(None)
# For each `output`: its type, the node's own topic, and that of a listed controller.
_OUTPUTS: dict[str, tuple[type, str, str]] = {
    "trajectory": (JointTrajectory, "joint_trajectory", "joint_trajectory"),
    "position": (Float64MultiArray, "joint_command", "commands"),
    "joint_state": (JointState, "joint_commands", ""),
}


def _encoder(kind: type, joints: Sequence[str]) -> Callable[[int, np.ndarray, np.ndarray], Any]:
    """Returns what makes a message of that kind from a stamp in ns, times and knots."""
    if kind is JointTrajectory:
        return TrajectoryWriter(joints).write
    zeros = [0.0] * len(joints)
    positions = Float64MultiArray(data=zeros)
    positions.layout.dim = [MultiArrayDimension(label="joints", size=len(zeros), stride=len(zeros))]
    state = JointState(name=joints, position=zeros, velocity=zeros)

    def as_positions(_stamp: int, _times: np.ndarray, knots: np.ndarray) -> Float64MultiArray:
        np.frombuffer(positions.data)[:] = knots[0, 0]
        return positions

    def as_state(stamp: int, _times: np.ndarray, knots: np.ndarray) -> JointState:
        state.header.stamp.sec, state.header.stamp.nanosec = divmod(max(stamp, 0), 10**9)
        np.frombuffer(state.position)[:], np.frombuffer(state.velocity)[:] = knots[0]
        return state

    return as_state if kind is JointState else as_positions


class CommandPublisher:
    """The only publisher of the streamed commands, and of `base_command`.

    Attributes:
        topics: For each robot, the full names of its command topics.
    """

    def __init__(
        self,
        node: Node,
        controller: Controller,
        robots: Sequence[str],
        locator: FrameLocator,
        values: Values,
    ) -> None:
        self._node = node
        self._controller = controller
        self._locator = locator
        output = values["output"]
        parts = [(driver.wiring, driver.columns) for driver in controller.roster.arms[0]]
        if output == "joint_state" or not parts[0][0].name:
            parts = [(Wiring("", tuple(controller.robot_model.joints)), _ALL)]
        kind, own_name, name = _OUTPUTS[output]
        self._parts = [(columns, _encoder(kind, wiring.joints)) for wiring, columns in parts]
        self._publishers = [
            [
                node.create_publisher(
                    kind, interface(values, r, w, name if w.name else own_name), _DEPTH
                )
                for w, _ in parts
            ]
            for r in robots
        ]
        self.topics = [[each.topic_name for each in own] for own in self._publishers]
        self._stamp = values["trajectory_stamp"] if kind is JointTrajectory else ""
        self._epoch = 0  # The ROS time of the controller's time 0, in nanoseconds.
        self._bases = [
            node.create_publisher(PoseStamped, topic(robot, "base_command"), _DEPTH)
            for robot in robots
            if controller.robot_model.floating
        ]

    def send(self) -> None:
        now, commands = self._controller.time, self._controller.commands()
        for robot, trajectory in commands.items():
            stamp, times, knots = self._stamped(robot, trajectory, now)
            for publisher, (columns, encode) in zip(self._publishers[robot], self._parts):
                publisher.publish(encode(stamp, times, knots[..., columns]))
            if self._bases:
                pose = self._controller.robot_model.base_pose(self._controller.q[robot])
                message = PoseStamped(pose=pose_to_msg(self._locator.in_world(robot, pose)))
                message.header.frame_id = self._locator.world_frame
                message.header.stamp = self._node.get_clock().now().to_msg()
                self._bases[robot].publish(message)

    def falls_back(self, robot: int) -> bool:
        """Whether stamp 0 is used because the robot's clock disagrees with ours."""
        return self._stamp == "auto" and not covers(self._controller.clock_offsets.item(robot))

    def follow_clock(self) -> None:
        """Updates the offset from the controller's time to ROS time, if a clock has been set.

        Successive trajectories join up only while that offset stays the same to the nanosecond. So
        the small errors of reading two clocks are ignored.
        """
        before = self._controller.now()
        epoch = self._node.get_clock().now().nanoseconds - round(before * 1e6) * 1000
        exact = self._controller.now() - before < _EXACT
        if abs(epoch - self._epoch) > (1e9 * _STEPPED if exact else 1e9):
            self._epoch = epoch

    def _stamped(
        self, robot: int, trajectory: Trajectory, now: float
    ) -> tuple[int, np.ndarray, np.ndarray]:
        """Returns a message's stamp in nanoseconds, and its points' times and knots."""
        times, knots = trajectory.times, trajectory.knots
        if not self._stamp:  # Only the first knot is sent.
            return self._epoch + round(now * 1e6) * 1000, times, knots
        if self._stamp != "zero":
            start = min(times[0], now)
            stamp = self._epoch + round(start * 1e6) * 1000
            if stamp > 0 and not self.falls_back(robot):
                return stamp, times - start, knots
        later = times > now + SAME_TIME
        if self._stamp == "zero":  # The controller needs time to get onto the curve.
            later[:-1] &= times[:-1] >= now + 0.5 * self._controller.step_duration
        if self._stamp == "zero" or later[0]:
            return 0, times[later] - now, knots[later]
        # With the present as its first point, it does not depend on the measured state.
        present = np.stack(trajectory.at(now)[:2], axis=1)
        return 0, np.r_[0.0, times[later] - now], np.concatenate((present, knots[later]))

    def flush(self, seconds: float) -> None:
        """Waits, that long at most, until the last commands have arrived."""
        deadline = time.monotonic() + seconds
        for publisher in chain(*self._publishers):
            publisher.wait_for_all_acked(Duration(seconds=max(deadline - time.monotonic(), 1e-6)))
