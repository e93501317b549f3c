"""What the node's benchmarks share: the built-in arm's messages, and the bare echo node."""

import array
import sys
from functools import partial

from geometry_msgs.msg import PoseStamped
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import JointState
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from evaluation.oracles.judge import frame_pose
from evaluation.rigs.ros_graph import ARM, JOINTS, Graph, pose_message
from mink_warp_ros.msg import BatchSolutions, BatchTargets
from mink_warp_ros.nodes.core.process import run

HOME = ARM.key("home").qpos
AT_HOME = JointState(name=JOINTS, position=HOME.tolist(), velocity=[0.0] * 7)


def turned(angle: float) -> PoseStamped:
    """The target for the built-in arm at home, with its first joint at `angle`."""
    return pose_message(frame_pose(ARM, "tool", [angle, *HOME[1:]]))


def start_echo(graph: Graph, *robots: str):
    return graph.run(sys.executable, "-m", "benchmarks.sections.node.ros_load", *robots)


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
