"""What the node's benchmarks share: a private ROS graph, a quick client, and the bare echo node."""

import array
import os
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

os.environ["FASTDDS_BUILTIN_TRANSPORTS"] = "SHM"  # Nothing leaves this machine.
sys.path.append(str(Path(__file__).parents[1] / "test"))  # for its graph and its judges

import rclpy
from control_rig import frame_pose
from geometry_msgs.msg import PoseStamped
from ik_client import pose_message
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import JointState
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

import mink_warp_ros as mw
from mink_warp_ros.msg import BatchSolutions, BatchTargets
from mink_warp_ros.nodes.running import make_executor, run
from ros_support import PATIENCE, Ros

ARM = mw.load_model()
HOME = ARM.key("home").qpos
JOINTS = [f"joint{i}" for i in range(1, 8)]
AT_HOME = JointState(name=JOINTS, position=HOME.tolist(), velocity=[0.0] * 7)


def turned(angle: float) -> PoseStamped:
    """The target for the built-in arm at home, with its first joint at `angle`."""
    return pose_message(frame_pose(ARM, "tool", [angle, *HOME[1:]]))


class Graph(Ros):
    """`client` spins on the quickest executor, so that it hides little of a node's own time."""

    def __init__(self) -> None:
        super().__init__()
        self.client = rclpy.create_node("client", context=self.context)
        self.callback(self.client.destroy_node)
        self._quick = make_executor(self.context)
        self._quick.add_node(self.client)
        self.callback(self._quick.shutdown)

    def start_echo(self, *robots: str):
        return self.run(sys.executable, "-m", "benchmarks.ros_load", *robots)

    def until(self, condition: Callable[[], object], timeout: float = PATIENCE) -> bool:
        deadline = time.monotonic() + timeout
        while not condition():
            if (left := deadline - time.monotonic()) <= 0:
                return False
            self._quick.spin_once(min(left, 0.1))
        return True

    def idle(self, seconds: float) -> None:
        self.until(lambda: False, seconds)

    def ready(self, process, words: str = "Ready") -> None:
        while words not in process.output:
            if process.poll() is not None:
                raise RuntimeError(process.output)
            self.idle(0.1)


class Echo(Node):
    """Takes what `ik_node` takes and sends what it sends, ready made. It computes nothing."""

    def __init__(self, robots: list[str]) -> None:
        super().__init__("echo")
        point = partial(JointTrajectoryPoint, positions=[0.0] * 7, velocities=[0.0] * 7)
        self._trajectory = JointTrajectory(joint_names=JOINTS, points=[point() for _ in range(3)])
        for robot in robots:
            publisher = self.create_publisher(JointTrajectory, f"{robot}/joint_trajectory", 10)
            on_pose = partial(self._on_pose, publisher)
            self.create_subscription(PoseStamped, f"{robot}/target_pose", on_pose, 10)
            self.create_subscription(
                JointState, f"{robot}/joint_states", lambda _: None, qos_profile_sensor_data
            )
        self._solutions = self.create_publisher(BatchSolutions, "~/batch_solutions", 10)
        self.create_subscription(BatchTargets, "~/batch_targets", self._on_batch, 10)
        self.get_logger().info("Ready")

    def _on_pose(self, publisher, message: PoseStamped) -> None:
        self._trajectory.points[0].velocities[0] += message.pose.position.y  # as the arm would
        publisher.publish(self._trajectory)

    def _on_batch(self, request: BatchTargets) -> None:
        reply, rows = BatchSolutions(id=request.id, joint_names=JOINTS), len(request.poses) // 7
        reply.positions.frombytes(memoryview(request.poses).cast("B"))
        reply.success = array.array("B", bytes(rows))
        reply.position_error = reply.orientation_error = array.array("f", bytes(4 * rows))
        self._solutions.publish(reply)


if __name__ == "__main__":
    sys.exit(run(partial(Echo, sys.argv[1:])))
