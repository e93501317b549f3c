"""Draws the robots while `ik_node` compiles its first kernels, and cannot spin yet."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial

import numpy as np
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import JointState

from mink_warp_ros.exceptions import MinkWarpError
from mink_warp_ros.msg import IKStatus
from mink_warp_ros.nodes.context import Context
from mink_warp_ros.nodes.messages.geometry import topic
from mink_warp_ros.nodes.rviz.robot_markers import TOPIC, RobotMarkers, RobotView
from mink_warp_ros.runtime.workers import Workers

_LOOK_PERIOD = 0.05  # Seconds between two looks for a viewer, or for the end of the start.


@contextmanager
def drawing_robots(context: Context) -> Iterator[None]:
    """A block during which a thread publishes the robots on `~/markers`, once someone listens.

    They are drawn at their joint states, and at the model's default pose until those arrive.
    """
    done = threading.Event()
    with closing(Workers(1, "start_view")) as worker:
        worker.submit(_draw, context, done)
        try:
            yield
        finally:
            done.set()


def _draw(context: Context, done: threading.Event) -> None:
    resolve = context.node.resolve_topic_name
    while not done.wait(_LOOK_PERIOD):
        if context.node.count_subscribers(resolve(TOPIC)):
            with suppress(MinkWarpError):  # The main thread meets the same error, and reports it.
                _spin_viewer(context, done)
            return


def _spin_viewer(context: Context, done: threading.Event) -> None:
    robot_model, count = context.robot_model, len(context.robots)
    default = robot_model.default_qpos()
    no_frames = np.empty((count, 0, 7))
    view = RobotView(
        np.tile(default, (count, 1)), no_frames, no_frames, np.full(count, IKStatus.WAITING)
    )
    addresses = {joint.name: joint.qpos for joint in robot_model.tree if joint.is_scalar}

    def on_states(robot: int, states: JointState) -> None:
        q = view.q[robot].tolist()
        for name, position in zip(states.name, states.position):
            if name in addresses:
                q[addresses[name]] = position
        view.q[robot] = robot_model.qpos(q, q, robot_model.coordinates(q))  # Sets mimic joints.

    with ExitStack() as cleanup:
        node = context.create_hidden_node("start", shared_topics=(TOPIC, "/tf", "/tf_static"))
        cleanup.callback(node.destroy_node)
        locator = context.create_locator(node, lambda *_: None)
        markers = RobotMarkers(node, locator, context.robots, lambda: view)
        cleanup.callback(markers.close)
        for index, robot in enumerate(context.robots):
            name = context.node.resolve_topic_name(topic(robot, "joint_states"))
            callback = partial(on_states, index)
            node.create_subscription(JointState, name, callback, qos_profile_sensor_data)
        executor = SingleThreadedExecutor(context=node.context)
        cleanup.callback(executor.shutdown)
        executor.add_node(node)
        while not done.is_set():
            executor.spin_once(_LOOK_PERIOD)
