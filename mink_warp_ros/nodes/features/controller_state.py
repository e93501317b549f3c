"""`controller_state`: whether the arm's trajectory controller is active, and how fast it runs."""

import math
from functools import partial
from typing import Any

from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.serialization import deserialize_message

from mink_warp_ros.nodes.context import Context
from mink_warp_ros.nodes.messages.geometry import topic
from mink_warp_ros.nodes.parameters import FLAG, Spec

_QOS = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
_READ_GAP = 0.01  # Seconds. Reading the report of every controller cycle would cost a core.
_LOOK_PERIOD = 0.5  # Seconds between two looks for a publisher.
_FULL_SPEED = 0.99  # A measured speed scaling factor above this is not worth a warning.


class ControllerStateTopic:
    """Passes each trajectory controller's reports to ours, where `control_msgs` is installed.

    Unless it is remapped, the topic is in the namespace of the remapped `joint_trajectory`.
    """

    PARAMETERS = (
        Spec("use_controller_state", True, FLAG, "Follow it, where control_msgs is installed."),
    )

    def __init__(self, context: Context) -> None:
        values, node = context.parameters, context.node
        if not values["use_controller_state"] or values["output"] != "trajectory":
            return
        try:
            from control_msgs.msg import JointTrajectoryControllerState
        except ImportError:
            return
        self._context = context
        self._kind = JointTrajectoryControllerState
        self._read_at = [-math.inf] * len(context.robots)
        self._topics: list[str] = []
        self._warned: set[int] = set()
        resolve = node.resolve_topic_name
        for index, robot in enumerate(context.robots):
            name = topic(robot, "controller_state")
            if resolve(name) == resolve(name, only_expand=True):  # It is not remapped.
                namespace = resolve(topic(robot, "joint_trajectory")).rpartition("/")[0]
                name = f"{namespace}/controller_state"
            callback = partial(self._on_report, index)
            self._topics.append(
                node.create_subscription(self._kind, name, callback, _QOS, raw=True).topic_name
            )
        node.create_timer(_LOOK_PERIOD, self._look, clock=context.steady_clock)
        self._look()

    def _look(self) -> None:
        """Expects reports where there is a publisher, which a controller uses only while active."""
        for robot, name in enumerate(self._topics):
            has_publisher = self._context.node.count_publishers(name) > 0
            self._context.controller.expect_reports(robot, has_publisher)

    def _on_report(self, robot: int, data: bytes) -> None:
        controller = self._context.controller
        if controller.now() - self._read_at[robot] < _READ_GAP:
            return
        self._read_at[robot] = controller.time
        message: Any = deserialize_message(data, self._kind)
        held = dict(
            zip(message.joint_names, message.output.positions or message.reference.positions)
        )
        position = [held.get(name, math.nan) for name in controller.robot_model.joints]
        # Early releases of control_msgs lack the factor.
        factor = getattr(message, "speed_scaling_factor", 1.0)
        controller.set_report(robot, position, factor)
        if 0 < factor < _FULL_SPEED and robot not in self._warned:
            self._warned.add(robot)
            self._context.node.get_logger().warning(
                f"{self._topics[robot]} reports a speed scaling factor of {factor:.2g}. The arm "
                "slows, but the controller then makes a small jump at each message. For smooth "
                "motion, leave its factor at 1 and set 'speed_scale'."
            )
