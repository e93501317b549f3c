"""MoveIt Servo's topics and services, under `servo_node/`."""

import math
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

from geometry_msgs.msg import PoseStamped, TwistStamped
from moveit_msgs.msg import ServoStatus
from moveit_msgs.srv import ServoCommandType
from rclpy.qos import QoSProfile, ReliabilityPolicy
from std_srvs.srv import SetBool, Trigger

from mink_warp_ros.control.move_group.servo.commands import (
    CommandType,
    Origin,
    Servo,
    ServoArm,
    ServoCode,
)
from mink_warp_ros.control.move_group.servo.settings import read_settings
from mink_warp_ros.exceptions import InvalidArgument, MinkWarpError
from mink_warp_ros.model import units
from mink_warp_ros.nodes.messages.geometry import pose_fields
from mink_warp_ros.nodes.move_group.context import MoveGroupContext
from mink_warp_ros.transforms import checked, compose

_QOS = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)  # It hears any publisher.
_STATUS_GAP = 0.05  # seconds
_REFUSAL_SHOWN = 1.0  # seconds for which the status shows a refusal, and between two in the log


class ServoTopics:
    """Passes commands to `Servo`. Where no group can be run, each is refused with the cause."""

    def __init__(self, shared: MoveGroupContext) -> None:
        self._node = node = shared.node
        self._settings = settings = read_settings(shared.given)
        self._context, self._servo, self._fault = shared.first, None, ""
        try:
            controllers = [each.controller for each in shared.contexts]
            arm = ServoArm(settings, shared.semantics.groups, controllers)
            self._context = shared.contexts[controllers.index(arm.controller)]
            self._servo = Servo(settings, arm)
            self._context.loop.after_tick.append(self._servo.mind_margins)
        except MinkWarpError as error:
            if settings.group:
                raise
            self._fault = str(error)
        self._refusal = ""
        self._refused_at = self._logged_at = self._published_at = -math.inf

        twists, jogs, poses, status = settings.topics
        inputs = [(TwistStamped, twists, self._twist), (PoseStamped, poses, self._pose)]
        if find_spec("control_msgs"):
            from control_msgs.msg import JointJog

            inputs.append((JointJog, jogs, self._jog))
        for kind, name, command in inputs:
            node.create_subscription(kind, name, partial(self._on_command, command), _QOS)
        self._statuses = node.create_publisher(ServoStatus, status, 10)
        for kind, name, change in [
            (SetBool, "pause_servo", lambda servo, request: servo.pause(request.data)),
            (Trigger, "start_servo", lambda servo, _: servo.pause(False)),
            (Trigger, "stop_servo", lambda servo, _: servo.pause(True)),
            (ServoCommandType, "switch_command_type", _switch),
        ]:
            node.create_service(kind, f"servo_node/{name}", partial(self._on_call, change))
        self._context.loop.after_tick.append(self._publish_status)

    def _require_servo(self) -> Servo:
        if self._node.count_publishers(self._statuses.topic_name) > 1:
            raise MinkWarpError("MoveIt's own servo_node is running, and so has the commands")
        if self._servo is None:
            raise MinkWarpError(self._fault)
        return self._servo

    def _on_call(self, change: Callable[[Servo, Any], None], request: Any, response: Any) -> Any:
        try:
            change(self._require_servo(), request)
            response.success = True
        except MinkWarpError as error:
            self._refuse(error)
            if hasattr(response, "message"):
                response.message = self._refusal
        return response

    def _on_command(self, command: Callable[[Servo, Any], None], message: Any) -> None:
        try:
            command(self._require_servo(), message)
        except MinkWarpError as error:
            self._refuse(error)
        else:
            self._refused_at = -math.inf
            self._context.loop.accepted(0)

    def _refuse(self, error: MinkWarpError) -> None:
        self._refusal = f"A Servo command was refused: {error}."
        self._refused_at = now = self._context.controller.now()
        if now > self._logged_at + _REFUSAL_SHOWN:
            self._logged_at = now
            self._node.get_logger().warning(self._refusal)

    def _origin(self, frame_id: str) -> Origin:
        locator, name = self._context.locator, frame_id or self._settings.frame
        return Origin(locator.link(0, name), locator.locate(0, name), locator.body(0, name))

    def _twist(self, servo: Servo, message: TwistStamped) -> None:
        parts = message.twist.linear, message.twist.angular
        twist = [x for part in parts for x in (part.x, part.y, part.z)]
        servo.twist(twist, self._origin(message.header.frame_id))

    def _pose(self, servo: Servo, message: PoseStamped) -> None:
        origin, pose = self._origin(message.header.frame_id), checked(pose_fields(message.pose))
        units.check_place("it", compose(origin.pose, pose)[4:], self._context.reach)
        servo.pose(pose, origin)

    def _jog(self, servo: Servo, message: Any) -> None:
        if any(message.displacements):
            raise InvalidArgument("a jog takes velocities, and no displacements")
        servo.jog(message.joint_names, message.velocities)

    def _publish_status(self) -> None:
        now = self._context.controller.time
        if now < self._published_at + _STATUS_GAP:
            return
        self._published_at = now
        if not self._statuses.get_subscription_count():
            return
        code, sentence = ServoCode.INVALID, self._fault or self._refusal
        if self._servo and now > self._refused_at + _REFUSAL_SHOWN:
            code, sentence = self._servo.status()
        self._statuses.publish(ServoStatus(code=int(code), message=sentence))


def _switch(servo: Servo, request: ServoCommandType.Request) -> None:
    if request.command_type not in list(CommandType):
        raise InvalidArgument(f"there is no command type {request.command_type}")
    servo.switch(CommandType(request.command_type))
