"""`joint_states`: from each robot's topic to the controller of every group."""

from functools import partial

from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import JointState

from mink_warp_ros.exceptions import MinkWarpError
from mink_warp_ros.nodes.context import Context
from mink_warp_ros.nodes.messages.geometry import topic

_QOS = QoSProfile(depth=10, reliability=ReliabilityPolicy.BEST_EFFORT)  # Hears both kinds.
_CLOCK_STEP = 0.25  # Seconds by which a simulator's stamps may be ahead of its last /clock.


class JointStateTopics:
    """Subscribes in each robot's namespace and in each group's. Any of those may name any joint."""

    ONCE = True

    def __init__(self, context: Context) -> None:
        node = context.node
        namespaces = [*enumerate(context.locator.robots)]
        namespaces += [(0, each.group) for each in context.groups if each.group]
        topics = {}  # Two names that are remapped to one topic need one subscription.
        for robot, namespace in namespaces:
            name = topic(namespace, "joint_states")
            topics[robot, node.resolve_topic_name(name)] = name
        for (robot, _), name in topics.items():
            node.create_subscription(JointState, name, partial(_on_states, context, robot), _QOS)


def _on_states(context: Context, robot: int, message: JointState) -> None:
    stamp = message.header.stamp.sec + 1e-9 * message.header.stamp.nanosec
    age = 0.0
    if stamp:
        now = context.ros_time()
        age = now - stamp
        stamp = stamp if now else 0.0  # A simulated clock reads 0 until it runs.
        if context.simulated and -_CLOCK_STEP < age < 0:
            age = 0.0
    for each in context.groups:
        try:
            each.controller.set_joint_states(robot, message.name, message.position, stamp, age)
        except MinkWarpError as error:
            each.statuses.reject(robot, f"A joint state was refused: {error}.")
