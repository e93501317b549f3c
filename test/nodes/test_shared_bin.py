"""The example of two arms at one bin, in real processes with its own parameter file."""

import runpy
import sys
from pathlib import Path

import numpy as np
from sensor_msgs.msg import JointState

from evaluation.oracles.arms import Arm, least_distance
from evaluation.rigs.cell_rig import round_a_point
from evaluation.rigs.ik_client import get_scene
from evaluation.rigs.ros_graph import ARM
from mink_warp_ros.nodes.messages.geometry import pose_fields

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "shared_bin.py"


def test_two_arms_empty_one_bin_and_hand_a_part_over(ros):
    file = "--params-file", str(ROOT / "config" / "shared_bin.yaml")
    ros.start("ik_node", *file, planning_timeout=30.0, switchable_solvers=False)
    ros.start("sim_node", *file)
    states = [ros.record(JointState, f"{name}/joint_states") for name in ("left", "right")]
    example = ros.run(sys.executable, EXAMPLE)
    ros.wait(lambda: example.poll() is not None, 300)
    assert example.returncode == 0, example.output

    places = runpy.run_path(str(EXAMPLE))["PLACES"]
    wanted = [places[name][i] for i in range(3) for name in places if i < len(places[name])]
    for robot in places:
        parts = get_scene(ros, robot=robot).obstacles[-5:]
        assert not any(part.link for part in parts)
        assert np.allclose([pose_fields(x.pose.pose)[4:] for x in parts], wanted, atol=2e-3)

    times = [[m.header.stamp.sec + 1e-9 * m.header.stamp.nanosec for m in each] for each in states]
    left, right = (np.array([m.position for m in each]) for each in states)
    right = np.column_stack([np.interp(times[0], times[1], column) for column in right.T])
    arms = [Arm(ARM, base) for base in round_a_point(2, 0.55)]
    assert least_distance(arms, zip(left, right)) > 0.015
    both_move = np.all([abs(np.diff(q, axis=0)).max(axis=1) > 1e-4 for q in (left, right)], axis=0)
    assert both_move.mean() > 0.1
