"""Publishes each robot's `ik_status`, and logs trouble."""

import itertools
import math
import time
from collections.abc import Callable, Sequence

import numpy as np
from rclpy.clock import Clock
from rclpy.node import Node

from mink_warp_ros.control.controller import Controller
from mink_warp_ros.control.status import Code
from mink_warp_ros.msg import IKStatus
from mink_warp_ros.nodes.messages.geometry import topic

_DEPTH = 10
_REJECTION_SHOWN = 1.0  # Seconds for which a refused message is the status.
_WARNING_GAP = 5.0  # Seconds between two log lines about one code.
_BURST = 16  # The most robots that one call of a timer deals with, so that none delays a tick.
_DELIVERY = 0.02  # Seconds that a target may take to get here.
_STUCK = (Code.UNREACHABLE, Code.AT_LIMIT, Code.BLOCKED)
_FINAL = (*_STUCK, Code.REACHED)  # These could be mistaken for the outcome of a newer target.
_WARNED = (*_STUCK, Code.STALE, Code.REJECTED)


class StatusPublisher:
    """Sends a robot's status at once when it changes, and repeats it at `rate`, in Hz."""

    def __init__(
        self, node: Node, controller: Controller, robots: Sequence[str], rate: float, clock: Clock
    ) -> None:
        self._node = node
        self._controller = controller
        self._robots = robots
        self._publishers = [
            node.create_publisher(IKStatus, topic(robot, "ik_status"), _DEPTH) for robot in robots
        ]
        frames = controller.robot_model.frames + ["com"] * controller.robot_model.com
        zeros = [0.0] * len(frames)
        self._message = IKStatus(frames=frames, position_error=zeros, orientation_error=zeros)
        self._errors = [
            np.frombuffer(field)
            for field in (self._message.position_error, self._message.orientation_error)
        ]
        self._reasons = controller.reasons()
        self._rejections: dict[int, tuple[str, float]] = {}
        self._advice: dict[int, str] = {}
        # The robots whose new target no tick has seen yet, and whether a repeat was held back.
        self._unassessed: dict[int, bool] = {}
        self._stamps = [0] * len(robots)
        self._warned_at: dict[Code, float] = {}
        visit_robots(node, clock, 1 / rate, len(robots), self._repeat)

    def current(self, robot: int) -> tuple[Code, str]:
        """Returns the robot's status: a recent rejection, unless the robot has been stopped."""
        code, sentence = self._controller.status(robot)
        refusal, until = self._rejections.get(robot, ("", 0.0))
        if (
            refusal
            and time.monotonic() < until
            and code not in (Code.STALE, Code.PAUSED, Code.REJECTED)
        ):
            return Code.REJECTED, refusal
        if (advice := self._advice.get(robot)) and code in _STUCK:
            return code, f"{sentence} {advice}"
        return code, sentence

    def codes(self) -> list[Code]:
        return [self.current(robot)[0] for robot in range(len(self._robots))]

    def send_changes(self) -> None:
        """Sends the statuses that changed or were held back. Call it after each tick."""
        reasons = self._controller.reasons()
        unassessed, self._unassessed = self._unassessed, {}
        for robot, is_owed in unassessed.items():
            if is_owed and reasons[robot] == self._reasons[robot]:
                self._send(robot, *self.current(robot))
        if reasons != self._reasons:
            for robot, (new, old) in enumerate(zip(reasons, self._reasons)):
                if new != old:
                    self._announce(robot, *self.current(robot))
            self._reasons = reasons

    def reject(self, robot: int, sentence: str) -> None:
        self._rejections[robot] = sentence, time.monotonic() + _REJECTION_SHOWN
        self._announce(robot, Code.REJECTED, sentence)

    def accept(self, robot: int) -> None:
        """Notes a good target, which ends the showing of a rejection.

        The status is still that of the last target, so no final one is repeated before a tick.
        """
        self._rejections.pop(robot, None)
        self._unassessed.setdefault(robot, False)

    def advise(self, robot: int, sentence: str) -> None:
        """Adds a sentence to the status of a robot that is stuck, until it gets an empty one."""
        self._advice[robot] = sentence
        if sentence and robot not in self._unassessed:
            self._send(robot, *self.current(robot))

    def _repeat(self, robot: int) -> None:
        if robot in self._unassessed and self._controller.status(robot)[0] in _FINAL:
            self._unassessed[robot] = True
        elif self._publishers[robot].get_subscription_count():
            self._send(robot, *self.current(robot))

    def _announce(self, robot: int, code: Code, sentence: str) -> None:
        self._send(robot, code, sentence)
        now = time.monotonic()
        if code in _WARNED and now > self._warned_at.get(code, -math.inf) + _WARNING_GAP:
            self._warned_at[code] = now
            self._node.get_logger().warning(f"{self._robots[robot]}: {sentence}".lstrip(": "))

    def _send(self, robot: int, code: Code, sentence: str) -> None:
        message, stamp = self._message, self._message.header.stamp
        now = self._node.get_clock().now().nanoseconds
        if code == Code.REACHED:  # Dated before any target that may still be on its way here.
            unsure = round(1e9 * (_DELIVERY + self._controller.unread_time()))
            now = min(max(now - unsure, self._stamps[robot]), now)
        self._stamps[robot] = now
        stamp.sec, stamp.nanosec = divmod(now, 10**9)
        message.code, message.message = int(code), sentence
        message.solve_time = self._controller.solve_time
        self._errors[0][:], self._errors[1][:] = self._controller.errors[robot]
        self._publishers[robot].publish(message)


def visit_robots(
    node: Node, clock: Clock, period: float, robots: int, visit: Callable[[int], None]
) -> None:
    """Calls `visit` with each robot's index once in `period` seconds. A large fleet takes turns."""
    turns = math.ceil(robots / _BURST)
    groups = itertools.cycle(range(first, robots, turns) for first in range(turns))

    def take_turn() -> None:
        for robot in next(groups):
            visit(robot)

    node.create_timer(period / turns, take_turn, clock=clock)
