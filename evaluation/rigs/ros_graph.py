"""A private ROS graph with a fast client, and the messages and limits of the built-in arm."""

import os
import time
from collections.abc import Callable

os.environ["FASTDDS_BUILTIN_TRANSPORTS"] = "SHM"  # Nothing leaves this machine.

import numpy as np
import rclpy
from geometry_msgs.msg import PoseStamped

import mink_warp_ros as mw
from mink_warp_ros.model.metadata import velocity_limits
from mink_warp_ros.nodes.core.rclpy_workarounds import make_executor

from .ros_support import COMPILED, PATIENCE, Ros

ARM = mw.load_model()
JOINTS = [f"joint{i}" for i in range(1, 8)]


def pose_message(pose, frame_id="world"):
    message = PoseStamped()
    message.header.frame_id = frame_id
    q, p = message.pose.orientation, message.pose.position
    q.w, q.x, q.y, q.z, p.x, p.y, p.z = map(float, pose)
    return message


def stated_limits(model, names):
    speeds, joints = velocity_limits(model), [model.joint(name) for name in names]
    ranges = [joint.range if joint.limited[0] else (-np.inf, np.inf) for joint in joints]
    return *np.transpose(ranges), np.array([speeds.get(name, 1.0) for name in names]), 5.0


class Graph(Ros):
    """`client` spins on the quickest executor, so that it hides little of a node's own time."""

    forks = False  # Nodes are measured as a user starts them.

    def __init__(self) -> None:
        super().__init__()
        self.client = rclpy.create_node("client", context=self.context)
        self.callback(self.client.destroy_node)
        self._quick = make_executor(self.context)
        self._quick.add_node(self.client)
        self.callback(self._quick.shutdown)

    def until(self, condition: Callable[[], object], timeout: float = PATIENCE) -> bool:
        deadline = time.monotonic() + timeout
        while not condition():
            if (left := deadline - time.monotonic()) <= 0:
                return False
            self._quick.spin_once(min(left, 0.1))
        return True

    def idle(self, seconds: float) -> None:
        self.until(lambda: False, seconds)

    def ready(self, process, words: str = "") -> None:
        """Waits for a log line. By default `ik_node` must have no compiler running any more."""
        words = words or (COMPILED if "ik_node" in str(process.args) else "Ready")
        while words not in process.output:
            if process.poll() is not None:
                raise RuntimeError(process.output)
            self.idle(0.1)
