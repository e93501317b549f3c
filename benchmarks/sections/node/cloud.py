"""How a depth camera's cloud affects the node's ticks, beside the same node with no cloud.

Run it as `python -m benchmarks.sections.node.cloud`. The last line is the result, as JSON.
"""

import json
import time

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseStamped
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import JointState, PointCloud2
from std_msgs.msg import Header
from trajectory_msgs.msg import JointTrajectory

from evaluation.rigs.ros_graph import Graph
from mink_warp_ros.control.settings import DELIVERY_WINDOW
from mink_warp_ros.nodes.messages.point_cloud import points_to_msg

from .ros_load import AT_HOME, turned

RATE, SECONDS, TURNS = 30, 4.0, 3
CAMERAS = {"None": 0, "320 × 240": 320 * 240, "640 × 480": 640 * 480}


def room(count: int) -> PointCloud2:
    """A floor and a wall, with 2 mm of noise."""
    rng = np.random.default_rng(0)
    points = rng.uniform((-1, -1, 0), (1, 1, 1.5), (count, 3))
    points[::2, 2], points[1::2, 0] = -0.1, 1.0
    return points_to_msg(points + rng.normal(0, 0.002, points.shape), Header(frame_id="world"))


def tick_time(message: JointTrajectory) -> float:
    """When the node began the tick, by its own clock. The new step starts one window later."""
    times = message.header.stamp, message.points[-4].time_from_start
    return sum(each.sec + 1e-9 * each.nanosec for each in times) - DELIVERY_WINDOW


def main() -> None:
    clouds = {name: count and room(count) for name, count in CAMERAS.items()}
    gaps, used = ({name: [] for name in CAMERAS} for _ in range(2))
    with Graph() as graph:
        # At this acceleration the command never leaves the reported state by much.
        options = {"pose_services": False, "max_acceleration": 1e-4, "max_tracking_error": 0}
        graph.ready(graph.start("ik_node", avoid_collisions=True, **options))
        client, ticks, reports = graph.client, [], []
        states = client.create_publisher(JointState, "joint_states", 10)
        targets = client.create_publisher(PoseStamped, "target_pose", 10)
        camera = client.create_publisher(PointCloud2, "/ik/points", qos_profile_sensor_data)
        client.create_timer(0.02, lambda: states.publish(AT_HOME))
        client.create_subscription(JointTrajectory, "joint_trajectory", ticks.append, 1000)
        client.create_subscription(DiagnosticArray, "/diagnostics", reports.append, 100)
        graph.until(lambda: targets.publish(turned(1.0)) or graph.idle(0.2) or ticks)
        for _ in range(TURNS):
            for name, cloud in clouds.items():
                for settling in (1.0, SECONDS):
                    ticks.clear()
                    reports.clear()
                    start = time.monotonic()
                    for frame in range(round(settling * RATE)):
                        graph.idle(start + frame / RATE - time.monotonic())
                        if cloud:
                            camera.publish(cloud)
                gaps[name] += np.diff([tick_time(message) for message in ticks]).tolist()
                values = (value for report in reports for value in report.status[0].values)
                used[name] += [float(each.value) for each in values if each.key == "cloud_rate"]
    rows = [
        {
            "Cloud at 30 Hz": name,
            "Between ticks, median": f"{1e3 * np.median(each):.1f} ms",
            "p99": f"{1e3 * np.percentile(each, 99):.1f} ms",
            "Longest": f"{1e3 * max(each):.1f} ms",
            "Clouds used": f"{np.median(used[name]):.0f} Hz",
        }
        for name, each in gaps.items()
    ]
    notes = (
        f"The built-in arm at 100 Hz, for {TURNS} turns of {SECONDS:g} s each. The times are the "
        "node's own, read from its trajectories. The camera's process shares the machine."
    )
    print(json.dumps({"rows": rows, "notes": notes}))


if __name__ == "__main__":
    main()
