"""What `ik_node` subscribes to for each robot. A refused message changes nothing."""

import re
from collections.abc import Callable, Sequence
from functools import partial

from geometry_msgs.msg import PointStamped, PoseStamped, TwistStamped
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import JointState

from mink_warp_ros.control.controller import Controller
from mink_warp_ros.control.poses import IDENTITY, checked, compose, rotate
from mink_warp_ros.exceptions import InvalidArgument, MinkWarpError, choices
from mink_warp_ros.nodes.convert import pose_fields
from mink_warp_ros.nodes.locator import Locator
from mink_warp_ros.nodes.outputs import topic

_TARGET_QOS = 10  # Reliable, or a pose sent once could be lost while the two sides connect.
_STATE_QOS = QoSProfile(depth=10, reliability=ReliabilityPolicy.BEST_EFFORT)  # hears either kind


class Inputs:
    """Calls `accepted(robot)` after each good target, and `reject(robot, sentence)` otherwise."""

    def __init__(
        self,
        node: Node,
        controller: Controller,
        robots: Sequence[str],
        frames: Sequence[str],
        locator: Locator,
        accepted: Callable[[int], None],
        reject: Callable[[int, str], None],
    ) -> None:
        self._controller, self._frames, self._locator = controller, frames, locator
        self._accepted, self._reject = accepted, reject
        names = [f"target_pose/{_token(frame)}" for frame in frames]
        if len(set(names)) < len(names):
            raise InvalidArgument(f"two frames would share a topic: {choices(frames)}")
        for index, robot in enumerate(robots):
            inputs = [
                (JointState, "joint_states", partial(self._on_joint_states, index)),
                (TwistStamped, "target_twist", partial(self._on_twist, index)),
                (PoseStamped, "target_pose", partial(self.on_pose, index, 0)),
                *((PoseStamped, n, partial(self.on_pose, index, f)) for f, n in enumerate(names)),
            ]
            if controller.axes.com:
                inputs.append((PointStamped, "target_com", partial(self._on_com, index)))
            for kind, name, callback in inputs:
                qos = _STATE_QOS if kind is JointState else _TARGET_QOS
                node.create_subscription(kind, topic(robot, name), callback, qos)

    def on_pose(self, robot: int, frame: int, message: PoseStamped) -> None:
        self._aim(robot, frame, message.header.frame_id, pose_fields(message.pose))

    def _on_com(self, robot: int, message: PointStamped) -> None:
        pose = (*IDENTITY[:4], message.point.x, message.point.y, message.point.z)
        self._aim(robot, len(self._frames), message.header.frame_id, pose)

    def _aim(self, robot: int, aim: int, frame_id: str, pose: Sequence[float]) -> None:
        try:
            origin = self._locator.locate(robot, frame_id)
            pose = pose if origin is IDENTITY else compose(origin, checked(pose))
            self._controller.set_pose(robot, aim, pose)
        except MinkWarpError as error:
            self._reject(robot, f"A target was refused: {error}.")
        else:
            self._accepted(robot)

    def _on_twist(self, robot: int, message: TwistStamped) -> None:
        frame_id, twist = message.header.frame_id, message.twist
        parts = [(part.x, part.y, part.z) for part in (twist.linear, twist.angular)]
        in_tool = self._locator.link(robot, frame_id) == self._frames[0]
        try:
            origin = IDENTITY if in_tool else self._locator.locate(robot, frame_id)
            linear, angular = (
                part if origin is IDENTITY else rotate(origin, part) for part in parts
            )
            self._controller.set_twist(robot, [*linear, *angular], in_tool)
        except MinkWarpError as error:
            self._reject(robot, f"A twist was refused: {error}.")
        else:
            self._accepted(robot)

    def _on_joint_states(self, robot: int, message: JointState) -> None:
        try:
            self._controller.set_joint_states(robot, message.name, message.position)
        except MinkWarpError as error:
            self._reject(robot, f"A joint state was refused: {error}.")


def _token(name: str) -> str:
    """A name as a part of a topic: letters, digits and single underscores, with no digit first."""
    return re.sub(r"^(?=\d)|[\W_]+", "_", name, flags=re.ASCII)
