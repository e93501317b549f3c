"""Draws the robots while `ik_node` compiles its first kernels, and cannot spin yet."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

import numpy as np
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import JointState

from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.exceptions import MinkWarpError
from mink_warp_ros.nodes.core.frames import FrameLocator
from mink_warp_ros.nodes.core.rclpy_workarounds import hidden_node
from mink_warp_ros.nodes.messages.geometry import topic
from mink_warp_ros.nodes.parameters import Values
from mink_warp_ros.nodes.rviz.robot_markers import TOPIC, RobotMarkers, RobotView
from mink_warp_ros.runtime.workers import Workers

_PERIOD = 0.01  # Seconds between two callbacks. Taking every joint state would slow the start.


@contextmanager
def drawing_robots(node: Node, values: Values, robot_model: RobotModel) -> Iterator[None]:
    """A block during which a thread publishes the robots on `~/markers`, once someone listens.

    They are drawn at their joint states, and at the model's default pose until those arrive.
    """
    done = threading.Event()
    with Workers(1, "start_view") as worker:
        worker.submit(_draw, node, values, robot_model, done)
        try:
            yield
        finally:
            done.set()


def _draw(main: Node, values: Values, robot_model: RobotModel, done: threading.Event) -> None:
    while not main.count_subscribers(main.resolve_topic_name(TOPIC)):
        if done.wait(_PERIOD):
            return
    addresses = {joint.name: joint.qpos for joint in robot_model.tree if joint.is_scalar}

    def on_states(shown: np.ndarray, states: JointState) -> None:
        q = shown.tolist()
        for name, position in zip(states.name, states.position):
            if name in addresses:
                q[addresses[name]] = position
        shown[:] = robot_model.qpos(q, q, robot_model.coordinates(q))  # This sets mimic joints.

    # The main thread meets any `MinkWarpError` too, and reports it.
    with ExitStack() as cleanup, suppress(MinkWarpError):
        hidden = hidden_node(main, "start", TOPIC, "/tf", "/tf_static")
        node, executor = cleanup.enter_context(hidden)
        locator = FrameLocator(node, robot_model.model, values, lambda *_: None)
        q = np.tile(robot_model.default_qpos(), (len(locator.robots), 1))
        no_frames = np.empty((len(q), 0, 7))
        view = RobotView(q, no_frames, no_frames, [()] * len(q))
        cleanup.callback(RobotMarkers(node, locator, lambda: view).close)
        for robot, shown in zip(locator.robots, q):
            name = main.resolve_topic_name(topic(robot, "joint_states"))
            callback = partial(on_states, shown)
            node.create_subscription(JointState, name, callback, qos_profile_sensor_data)
        while not done.wait(_PERIOD):
            executor.spin_once(0.0)
