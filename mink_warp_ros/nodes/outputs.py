"""What `ik_node` publishes for each robot. Messages are made once and refilled."""

import math
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseStamped
from rclpy.duration import Duration
from rclpy.node import Node
from std_msgs.msg import Float64MultiArray, MultiArrayDimension
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from mink_warp_ros.control.controller import Controller
from mink_warp_ros.control.plan import WAYPOINTS
from mink_warp_ros.control.status import Code
from mink_warp_ros.msg import IKStatus
from mink_warp_ros.nodes.convert import pose_to_msg
from mink_warp_ros.nodes.locator import Locator

_DEPTH = 10
_REJECTION_SHOWN = 1.0  # s
_WARNING_GAP = 5.0  # s between two log lines about one code
_STATUS_BURST = 16  # The repeats of a larger fleet are spread out, so that none delays a tick.
_WARNED = (Code.UNREACHABLE, Code.AT_LIMIT, Code.BLOCKED, Code.STALE, Code.REJECTED)


def topic(robot: str, name: str) -> str:
    """A topic in a robot's namespace."""
    return f"{robot}/{name}" if robot else name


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
        self._node, self._locator = node, locator
        self._fleet, self._axes = controller.fleet, controller.axes
        make = self._trajectory if output == "trajectory" else self._position
        self._channels = [make(index, robot) for index, robot in enumerate(robots)]
        self._times = self._fleet.times.reshape(len(robots), -1, 2)
        self._bases = [
            node.create_publisher(PoseStamped, topic(robot, "base_command"), _DEPTH)
            for robot in robots
            if self._axes.floating
        ]

    def _trajectory(self, index: int, robot: str) -> tuple[Any, ...]:
        count = len(self._axes.joints)
        points = [
            JointTrajectoryPoint(positions=[0.0] * count, velocities=[0.0] * count)
            for _ in range(WAYPOINTS)
        ]
        message = JointTrajectory(joint_names=self._axes.joints, points=points)
        copies = [
            (memoryview(field), source[:count].data)
            for point, sources in zip(points, self._fleet.points[index])
            for field, source in zip((point.positions, point.velocities), sources)
        ]
        name = topic(robot, "joint_trajectory")
        publisher = self._node.create_publisher(JointTrajectory, name, _DEPTH)
        return publisher, message, copies, [point.time_from_start for point in points]

    def _position(self, index: int, robot: str) -> tuple[Any, ...]:
        count = len(self._axes.joints)
        message = Float64MultiArray(data=[0.0] * count)
        message.layout.dim = [MultiArrayDimension(label="joints", size=count, stride=count)]
        copies = [(memoryview(message.data), self._fleet.plan[index, :count].data)]
        name = topic(robot, "joint_command")
        return self._node.create_publisher(Float64MultiArray, name, _DEPTH), message, copies, []

    def send(self) -> None:
        """Publishes this tick's commands."""
        due = self._fleet.sending.tolist()
        for sending, channel, times in zip(due, self._channels, self._times.tolist()):
            if sending:
                publisher, message, copies, durations = channel
                for field, source in copies:
                    field[:] = source
                for duration, (sec, nanosec) in zip(durations, times):
                    duration.sec, duration.nanosec = sec, nanosec
                publisher.publish(message)
        for robot, publisher in enumerate(self._bases):
            if due[robot]:
                pose = self._locator.in_world(robot, self._axes.base_pose(self._fleet.q[robot]))
                message = PoseStamped(pose=pose_to_msg(pose))
                message.header.frame_id = self._locator.world_frame
                message.header.stamp = self._node.get_clock().now().to_msg()
                publisher.publish(message)

    def flush(self, seconds: float) -> None:
        """Waits, that long at most, until the last commands have arrived."""
        deadline = time.monotonic() + seconds
        for publisher, *_ in self._channels:
            publisher.wait_for_all_acked(Duration(seconds=max(deadline - time.monotonic(), 1e-6)))


class Statuses:
    """`ik_status`: at once when it changes, and again at `rate`. Trouble is logged, throttled."""

    def __init__(
        self,
        node: Node,
        controller: Controller,
        robots: Sequence[str],
        frames: Sequence[str],
        rate: float,
        steady_clock: Any,
    ) -> None:
        self._node, self._controller, self._robots = node, controller, robots
        self._publishers = [
            node.create_publisher(IKStatus, topic(robot, "ik_status"), _DEPTH) for robot in robots
        ]
        zeros = [0.0] * len(frames)
        self._message = IKStatus(frames=frames, position_error=zeros, orientation_error=zeros)
        self._errors = [
            np.frombuffer(field)
            for field in (self._message.position_error, self._message.orientation_error)
        ]
        self._reasons = controller.fleet.reason.tolist()
        self._rejections: dict[int, tuple[str, float]] = {}
        self._warned_at: dict[Code, float] = {}
        self._turn, self._turns = 0, math.ceil(len(robots) / _STATUS_BURST)
        node.create_timer(1 / (rate * self._turns), self._repeat, clock=steady_clock)

    def current(self, robot: int) -> tuple[Code, str]:
        """The robot's status. A recent rejection shows, unless the robot has been stopped."""
        code, sentence = self._controller.status(robot)
        refusal, until = self._rejections.get(robot, ("", 0.0))
        if refusal and time.monotonic() < until and code not in (Code.STALE, Code.PAUSED):
            return Code.REJECTED, refusal
        return code, sentence

    def send_changes(self) -> None:
        reasons = self._controller.fleet.reason.tolist()
        if reasons != self._reasons:
            for robot, (new, old) in enumerate(zip(reasons, self._reasons)):
                if new != old:
                    self._announce(robot, *self.current(robot))
            self._reasons = reasons

    def reject(self, robot: int, sentence: str) -> None:
        """Reports a refused input."""
        self._rejections[robot] = sentence, time.monotonic() + _REJECTION_SHOWN
        self._announce(robot, Code.REJECTED, sentence)

    def accept(self, robot: int) -> None:
        """A good target has arrived, so a rejection is no longer news."""
        self._rejections.pop(robot, None)

    def _repeat(self) -> None:
        self._turn = (self._turn + 1) % self._turns
        for robot in range(self._turn, len(self._robots), self._turns):
            if self._publishers[robot].get_subscription_count():
                self._send(robot, *self.current(robot))

    def _announce(self, robot: int, code: Code, sentence: str) -> None:
        self._send(robot, code, sentence)
        now = time.monotonic()
        if code in _WARNED and now > self._warned_at.get(code, -math.inf) + _WARNING_GAP:
            self._warned_at[code] = now
            self._node.get_logger().warning(f"{self._robots[robot]}: {sentence}".lstrip(": "))

    def _send(self, robot: int, code: Code, sentence: str) -> None:
        message, stamp = self._message, self._message.header.stamp
        stamp.sec, stamp.nanosec = divmod(self._node.get_clock().now().nanoseconds, 10**9)
        message.code, message.message = int(code), sentence
        message.solve_time = self._controller.solve_time
        self._errors[0][:], self._errors[1][:] = self._controller.fleet.errors[robot]
        self._publishers[robot].publish(message)
