"""Sends `ik_node` targets at 1 kHz, one in ten malformed, and judges every trajectory."""

import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
from geometry_msgs.msg import PoseStamped
from rclpy.serialization import serialize_message
from tqdm import tqdm
from trajectory_msgs.msg import JointTrajectory

from mink_warp_ros.msg import IKStatus

from ..oracles.judge import frame_pose
from ..oracles.trajectory_judge import check_message
from ..rigs.ros_graph import ARM, JOINTS, Graph, pose_message, stated_limits

RATE = 1000
FLAT = 2.0  # MiB of growth, from a fifth of the way in to the end


class SoakResult(NamedTuple):
    targets: int
    trajectories: int
    broken: int  # trajectories that break a limit
    dropped: int  # trajectories that the simulated controller refuses
    rejections: int
    growth: float  # MiB
    exit_code: int


def resident(pid: int) -> float:
    """MiB of private memory. Shared-memory transport pages in its fixed segments bit by bit."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("RssAnon")) / 1024


def soak(seconds: float) -> SoakResult:
    rng, limits, counts = np.random.default_rng(0), stated_limits(ARM, JOINTS), Counter()
    centre = frame_pose(ARM, "tool", ARM.key("home").qpos)

    def target(number: int) -> PoseStamped:
        """Jitters around a centre that leaps twice a second, often out of reach."""
        if number % 500 == 0:
            centre[:] = frame_pose(ARM, "tool", rng.uniform(*ARM.jnt_range.T))
            centre[4:] *= rng.choice([1.0, 1.0, 2.0])
        pose = centre + 1e-3 * rng.standard_normal(7)
        if number % 10 != 9:
            return pose_message(pose)
        flaw = rng.integers(5)
        pose[:4] *= flaw != 0
        pose[rng.integers(7)] += [0, np.nan, np.inf, 1e300, 0][flaw]
        return pose_message(pose, f"frame_{number}" if flaw == 4 else "world")

    def judge(message: JointTrajectory) -> None:
        counts["trajectories"] += 1
        try:
            check_message(message, limits)
        except AssertionError:
            counts["broken"] += 1

    def on_status(message: IKStatus) -> None:
        counts["rejections"] += message.code == IKStatus.REJECTED

    with Graph() as graph:
        node = graph.start("ik_node", switchable_solvers=False, pose_services=False)
        sim = graph.start("sim_node", joints=JOINTS)
        publisher = graph.client.create_publisher(PoseStamped, "target_pose", 10)
        graph.client.create_subscription(JointTrajectory, "joint_trajectory", judge, 1000)
        graph.client.create_subscription(IKStatus, "ik_status", on_status, 100)
        graph.ready(node)
        graph.until(publisher.get_subscription_count)
        start, memory = time.monotonic(), []

        def send() -> None:
            """Whatever is due, so that a late timer does not lower the rate."""
            due = int(RATE * (time.monotonic() - start))
            for number in range(counts["targets"], min(due, counts["targets"] + 10)):
                publisher.publish(serialize_message(target(number)))
                counts["targets"] += 1

        graph.client.create_timer(1 / RATE, send)
        for _ in tqdm(range(100), "soak", disable=None):
            graph.idle(seconds / 100)
            memory.append(resident(node.pid) if node.poll() is None else np.nan)
        dropped = sim.output.count("Rejected")
        growth, exit_code = memory[-1] - memory[20], node.stop()
    totals = (
        counts["targets"],
        counts["trajectories"],
        counts["broken"],
        dropped,
        counts["rejections"],
    )
    return SoakResult(*totals, growth, exit_code)
