"""How many frames of two depth cameras the node uses, and what that does to its ticks.

Run it as `python -m benchmarks.sections.node.cameras`. The last line is the result, as JSON.
"""

import json
import time

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseStamped
from rclpy.qos import qos_profile_sensor_data
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import CameraInfo, Image, JointState
from trajectory_msgs.msg import JointTrajectory

from evaluation.oracles.collisions import Judge
from evaluation.oracles.depth_camera import DepthCamera, look_at, spoil
from evaluation.rigs.ros_graph import ARM, Graph
from evaluation.trials.wrist_camera import clutter

from .cloud import tick_time
from .ros_load import AT_HOME, turned

RATE, SECONDS, PICTURES = 15, 10.0, 15
LATE = 0.015  # seconds between two ticks, as /diagnostics counts an overrun
CAMERA = DepthCamera(640, 480, 70.0)
POSES = {
    "left": look_at((0.9, 1.0, 1.2), (0.3, 0, 0.2)),
    "right": look_at((0.9, -1.0, 1.2), (0.3, 0, 0.2)),
}
STREAMS = {
    "None": None,
    "16UC1": ("16UC1", 10),
    "32FC1": ("32FC1", 10),
    "16UC1, best effort": ("16UC1", qos_profile_sensor_data),
}


def pictures(pose: np.ndarray) -> list[np.ndarray]:
    """A second of the arm among clutter, with a ball that passes by, so that the map changes."""
    rng = np.random.default_rng(0)
    world = Judge(ARM, clutter(rng))
    world.least([AT_HOME.position])
    still = CAMERA.render(world.model, world.data, pose)[0]
    places = np.linspace((0.8, -0.4, 0.4), (0.8, 0.4, 0.4), PICTURES)
    balls = (CAMERA.render_solids(pose, spheres=[(place, 0.12)]) for place in places)
    return [spoil(np.where(ball > 0, ball, still), rng) for ball in balls]


def message(depth: np.ndarray, encoding: str) -> Image:
    pixels = np.rint(1000 * depth).clip(0, 65535).astype("<u2") if encoding == "16UC1" else depth
    image = Image(height=480, width=640, encoding=encoding, step=640 * pixels.itemsize)
    image.data.frombytes(pixels.tobytes())
    return image


def main() -> None:
    depths = {name: pictures(pose) for name, pose in POSES.items()}
    angles = {
        n: Rotation.from_quat(p[:4], scalar_first=True).as_euler("xyz") for n, p in POSES.items()
    }
    mounts = {
        n: {"frame": "world", "pose": np.r_[p[4:], angles[n]].tolist()} for n, p in POSES.items()
    }
    fx, fy, cx, cy = CAMERA.intrinsics
    info, rows = CameraInfo(height=480, width=640, k=[fx, 0, cx, 0, fy, cy, 0, 0, 1]), []
    with Graph() as graph:
        # At this acceleration the command never leaves the reported state by much.
        options = {"pose_services": False, "max_acceleration": 1e-4, "max_tracking_error": 0}
        options |= {"cameras": list(POSES), "camera": mounts, "points": {"timeout": 0.0}}
        graph.ready(graph.start("ik_node", **options))
        client, ticks, reports = graph.client, [], []
        states = client.create_publisher(JointState, "joint_states", 10)
        targets = client.create_publisher(PoseStamped, "target_pose", 10)
        infos = {
            n: client.create_publisher(CameraInfo, f"/ik/cameras/{n}/camera_info", 10)
            for n in POSES
        }
        client.create_timer(0.01, lambda: states.publish(AT_HOME))
        client.create_subscription(JointTrajectory, "joint_trajectory", ticks.append, 1000)
        client.create_subscription(DiagnosticArray, "/diagnostics", reports.append, 100)
        graph.until(lambda: targets.publish(turned(1.0)) or graph.idle(0.2) or ticks)
        for title, stream in STREAMS.items():
            senders = {}
            for name in POSES if stream else ():
                publisher = client.create_publisher(Image, f"/ik/cameras/{name}/depth", stream[1])
                senders[name] = publisher, [message(each, stream[0]) for each in depths[name]]
            for seconds in (2.0, SECONDS):  # The first lets it settle.
                ticks.clear()
                reports.clear()
                start = time.monotonic()
                for count in range(round(seconds * RATE) * len(POSES)):
                    graph.idle(start + count / RATE / len(POSES) - time.monotonic())
                    frame, index = divmod(count, len(POSES))
                    if (name := list(POSES)[index]) in senders:
                        publisher, images = senders[name]
                        image = images[frame % PICTURES]
                        image.header.stamp = client.get_clock().now().to_msg()
                        infos[name].publish(info)
                        publisher.publish(image)
            values = [{v.key: v.value for v in report.status[0].values} for report in reports]
            used = np.mean([float(each[f"camera_{n}_rate"]) for each in values for n in POSES])
            gaps = np.diff([tick_time(each) for each in ticks])
            rows.append(
                {
                    "Two cameras, 640 × 480 at 15 Hz": title,
                    "Frames used": f"{used / RATE:.0%}" if stream else None,
                    "Voxels": int(values[-1]["map_voxels"]),
                    "Between ticks, p99": f"{1e3 * np.percentile(gaps, 99):.1f} ms",
                    "Longest": f"{1e3 * gaps.max():.1f} ms",
                    "Ticks delayed": f"{(gaps > LATE).sum()} of {len(gaps):,}",
                }
            )
            for publisher, _ in senders.values():
                client.destroy_publisher(publisher)
    notes = (
        f"The built-in arm tracks at 100 Hz for {SECONDS:g} s in each row, on Fast DDS with its "
        "default shared-memory buffers. The images show the arm, clutter and a moving ball, with "
        "noise and holes. One process on the same machine sends them, reliably unless stated. A "
        "tick is delayed if it comes half a period late, by the node's own clock."
    )
    print(json.dumps({"rows": rows, "notes": notes}))


if __name__ == "__main__":
    main()
