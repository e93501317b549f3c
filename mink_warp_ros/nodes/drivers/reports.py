"""A trajectory controller's `controller_state` and `speed_scaling_input`, and Fanuc's slider."""

import math
from typing import Any

import numpy as np
from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.serialization import deserialize_message
from std_msgs.msg import Int32

from mink_warp_ros.control.drivers.driver import Driver
from mink_warp_ros.nodes.context import Context

_QOS = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
_READ_GAP = 0.008  # Seconds. Reading the report of every controller cycle would cost a core.
_LATCHED = DurabilityPolicy.TRANSIENT_LOCAL  # The controller takes a factor from no other kind.
_LIFESPAN = Duration(seconds=1)  # A controller that is loaded later must not get our old factor.


class Reports:
    """Passes a controller's `controller_state` to its driver. It needs `control_msgs`."""

    def __init__(self, context: Context, driver: Driver, topic: str) -> None:
        from control_msgs.msg import JointTrajectoryControllerState

        self._context, self._driver, self._topic = context, driver, topic
        self._kind = JointTrajectoryControllerState
        context.node.create_subscription(self._kind, topic, self._on_report, _QOS, raw=True)

    def has_publisher(self) -> bool:
        """Whether the controller is loaded. It uses its publisher only while it is active."""
        return bool(self._context.node.count_publishers(self._topic))

    def _on_report(self, data: bytes) -> None:
        now, driver = self._context.controller.now(), self._driver
        if now - driver.heard_at < _READ_GAP and not driver.scaling.is_awaited:
            return
        ros_time = self._context.ros_time()
        message: Any = deserialize_message(data, self._kind)
        reference, states = message.reference, []
        for values, missing in (
            (message.output.positions or reference.positions, math.nan),
            (reference.positions, math.nan),
            (reference.velocities, 0.0),
        ):
            by_name = dict(zip(message.joint_names, values))
            states.append([by_name.get(name, missing) for name in driver.wiring.joints])
        stamp = message.header.stamp.sec * 10**9 + message.header.stamp.nanosec
        factor = getattr(message, "speed_scaling_factor", 1.0)  # Early control_msgs lack it.
        age = ros_time - 1e-9 * stamp
        if self._context.simulated:  # A report may overtake its cycle's /clock.
            age = max(age, 0.0)
        driver.hear(now, stamp, age, np.array(states), factor)


class FactorTopic:
    """Connects a driver's `ScalingInput`. It needs a `control_msgs` with `SpeedScalingFactor`."""

    def __init__(self, context: Context, driver: Driver, topic: str) -> None:
        self._context, self._driver, self._topic = context, driver, topic
        self._publisher: Any = None

    def look(self) -> bool:
        """Returns whether the controller listens there. If it does, so do we."""
        node, scaling = self._context.node, self._driver.scaling
        if self._publisher is None and node.count_subscribers(self._topic):
            from control_msgs import msg

            if kind := getattr(msg, "SpeedScalingFactor", None):
                qos = QoSProfile(depth=1, durability=_LATCHED, lifespan=_LIFESPAN)
                self._publisher = node.create_publisher(kind, self._topic, qos)
                scaling.publish = lambda factor: self._publisher.publish(kind(factor=factor))
                qos = QoSProfile(depth=100, durability=_LATCHED)
                node.create_subscription(kind, self._topic, self._on, qos)
        return bool(self._publisher and self._publisher.get_subscription_count() > 1)

    def _on(self, message: Any) -> None:
        self._driver.scaling.overhear(self._context.controller.now(), message.factor)


class Slider:
    """Fanuc's controller takes a percentage on `speed_scaling_factor`, and does not report it."""

    def __init__(self, node: Node, driver: Driver, controller: str) -> None:
        self._node, self._driver = node, driver
        namespace, _, self._name = controller.rpartition("/")
        self._topic = f"{namespace}/speed_scaling_factor"
        self._subscription: Any = None

    def look(self) -> bool:
        """Returns whether the controller listens there. If it does, so do we."""
        if not (self._name and self._node.count_subscribers(self._topic)):
            return False
        listeners = self._node.get_subscriptions_info_by_topic(self._topic)
        listens = any(
            each.node_name == self._name and each.topic_type == "std_msgs/msg/Int32"
            for each in listeners
        )
        if listens and not self._subscription:
            self._subscription = self._node.create_subscription(Int32, self._topic, self._on, 10)
        return listens

    def _on(self, message: Int32) -> None:
        if self._driver.facts.has_slider:
            self._driver.set_slider(min(max(message.data, 0), 100) / 100)
