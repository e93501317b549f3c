"""From `move_pose` to the first command that moves, beside a bare echo and the planner's own time.

Run it as `python -m benchmarks.sections.node.move_latency`. The last line is the result, as JSON.
"""

import json
import time

import numpy as np
from geometry_msgs.msg import PoseStamped
from rclpy.serialization import deserialize_message
from trajectory_msgs.msg import JointTrajectory

import mink_warp_ros as mw
from evaluation.oracles.judge import frame_pose
from evaluation.rigs.ros_graph import ARM, Graph, pose_message
from mink_warp_ros.msg import IKStatus

from .ros_load import HOME, start_echo

MOVES = 60
WALL = {"shape": "box", "size": [0.3, 0.02, 0.3], "pose": [0.5, 0.0, 0.15]}
POSES = [np.array([0, 1, 0, 0, 0.5, y, 0.15]) for y in (0.2, -0.2)]


class Stopwatch:
    """Messages are timed on receipt and read afterwards, for the node and the echo alike."""

    def __init__(self, graph: Graph, robot: str, topic: str) -> None:
        self._graph, self._received = graph, []
        self._publisher = graph.client.create_publisher(PoseStamped, f"{robot}/{topic}", 10)
        graph.client.create_subscription(
            JointTrajectory,
            f"{robot}/joint_trajectory",
            lambda data: self._received.append((time.perf_counter(), data)),
            1000,
            raw=True,
        )
        graph.until(self._publisher.get_subscription_count)

    def time(self, pose: np.ndarray) -> float:
        message = pose_message(pose)
        self._received.clear()
        start = time.perf_counter()
        self._publisher.publish(message)
        self._graph.idle(0.1)
        for received, data in self._received:
            points = deserialize_message(data, JointTrajectory).points
            if any(any(point.velocities) for point in points) or len(self._received) == 1:
                return received - start
        return np.inf


def main() -> None:
    scene = mw.CollisionScene(ARM, margin=0.02)
    scene.add_box("wall", WALL["pose"], np.divide(WALL["size"], 2))
    planner, q, times = mw.MotionPlanner(ARM, "tool", collisions=scene), HOME, []
    with Graph() as graph:
        options = {"switchable_solvers": False, "obstacles": ["wall"], "obstacle": {"wall": WALL}}
        ours = graph.start("ik_node", "-r", "__ns:=/ours", **options)
        graph.start("sim_node", "-r", "__ns:=/ours")
        for process in (ours, start_echo(graph, "/echo")):
            graph.ready(process)
        statuses = []
        graph.client.create_subscription(IKStatus, "/ours/ik_status", statuses.append, 10)
        watches = Stopwatch(graph, "/ours", "move_pose"), Stopwatch(graph, "/echo", "target_pose")
        graph.idle(1.0)
        for move in range(MOVES + 2):
            pose = POSES[move % 2]
            echo = watches[1].time(frame_pose(ARM, "tool", q))
            start = time.perf_counter()
            q = planner.to_pose(q, pose).trajectory.knots[-1, 0]
            planning = time.perf_counter() - start
            graph.idle(0.1)
            times.append((watches[0].time(pose), echo, planning))
            graph.until(lambda: statuses[-1].code == IKStatus.REACHED)
            graph.idle(0.4)
    ours, echo, planning = 1e3 * np.median(times[2:], axis=0)
    row = {
        "Work": "`move_pose` to the first command, median",
        "ik_node": f"{ours:.2f} ms",
        "Echo": f"{echo:.2f} ms",
        "Planning": f"{planning:.2f} ms",
        "Less planning, over the echo": f"{(ours - planning) / echo:.2f}×",
    }
    notes = (
        f"The built-in arm makes {MOVES} moves round a wall, each from rest. Planning is timed on "
        "MotionPlanner itself, outside the node. All three are timed after a pause."
    )
    print(json.dumps({"rows": [row], "notes": notes}))


if __name__ == "__main__":
    main()
