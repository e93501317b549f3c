"""While kernels compile, the robot is drawn, what needs one waits, and Ctrl-C ends the process."""

import signal
import sys

import mujoco
import numpy as np
import pytest
from sensor_msgs.msg import JointState, PointCloud2
from std_msgs.msg import Header
from visualization_msgs.msg import MarkerArray

import mink_warp_ros as mw
from evaluation.rigs.ik_client import Client, pose_message, report
from evaluation.rigs.ros_graph import ARM, JOINTS
from evaluation.rigs.ros_support import COMPILED
from mink_warp_ros.msg import IKStatus
from mink_warp_ros.nodes.messages.point_cloud import points_to_msg
from mink_warp_ros.srv import Solve

HOME = ARM.key("home").qpos

# `ik_node` with one more feature. Like a compiler, `work` stays in C and hears no signal.
SLOW_NODE = """
import ctypes, gc, sys
from mink_warp_ros.nodes import ik_node

def work():
    print("Working", flush=True)
    libc, mutex = ctypes.CDLL(None), ctypes.create_string_buffer(64)
    libc.pthread_mutex_lock(mutex)
    libc.pthread_mutex_lock(mutex)

def show():
    print("Collecting:", gc.isenabled(), flush=True)

ik_node.FEATURES = (lambda context: {}, *ik_node.FEATURES)
sys.exit(ik_node.main(["--ros-args", "-p", "switchable_solvers:=false", *{}]))
"""


def start_slow_node(ros, feature, *arguments):
    node = ros.run(sys.executable, "-c", SLOW_NODE.format(feature, arguments))
    ros.wait(lambda: "Working" in node.output)
    return node


def draws(messages, point):
    """Whether the last message has a marker of the robot at that point."""
    places = [m.pose.position for m in messages[-1].markers if m.ns == "robot"] if messages else []
    return any(np.allclose([p.x, p.y, p.z], point, atol=1e-6) for p in places)


def test_with_an_empty_cache_the_simulated_robot_is_drawn_and_ctrl_c_ends_the_compiling(
    ros, tmp_path, example_robots
):
    ros.forks = False
    ros.env["WARP_CACHE_PATH"] = str(tmp_path)
    urdf = example_robots / "ur_description/urdf/ur5_robot.urdf"
    drawn, states = (
        ros.record(MarkerArray, "/ik/markers", 1),
        ros.record(JointState, "joint_states"),
    )
    ros.start("sim_node", model=urdf, start_joints=["shoulder_pan_joint"], start_positions=[1.0])
    ros.wait(lambda: states)
    assert not any(
        path.is_file() for path in tmp_path.rglob("*")
    )  # The simulator needed no kernel.

    ik = ros.start("ik_node", model=urdf, frames=["tool0"])
    model = mw.load_model(urdf)
    data = mujoco.MjData(model)
    data.qpos = states[-1].position
    mujoco.mj_kinematics(model, data)
    ros.wait(lambda: draws(drawn, data.body("wrist_3_link").xpos))
    ros.wait(lambda: "Compiling" in ik.output)
    assert ik.stop() == 0
    assert "Ready" not in ik.output and "Traceback" not in ik.output


@pytest.mark.parametrize("signum", [signal.SIGINT, signal.SIGTERM])
def test_a_start_that_is_stuck_in_a_compiler_draws_the_robot_and_ends_on_a_signal(ros, signum):
    node = start_slow_node(ros, "work()", "-r", "~/markers:=/seen", "-p", "base_pose:=[1, 0, 0]")
    drawn, data = ros.record(MarkerArray, "/seen", 1), mujoco.MjData(ARM)
    data.qpos = HOME + 0.3
    mujoco.mj_kinematics(ARM, data)
    report(ros, dict(zip(JOINTS, data.qpos)))
    ros.wait(lambda: draws(drawn, data.geom_xpos[-1] + [1, 0, 0]))
    assert node.stop(signum) == 0 and "Traceback" not in node.output


def test_no_trail_leads_from_where_the_robot_was_drawn_before_its_joint_states(ros):
    drawn, data = ros.record(MarkerArray, "/ik/markers", 1), mujoco.MjData(ARM)
    ros.start("ik_node", moves=False, pose_services=False, switchable_solvers=False)
    ros.wait(lambda: drawn and any("joint states" in m.text for m in drawn[-1].markers))
    data.qpos = HOME + 0.3
    mujoco.mj_kinematics(ARM, data)
    report(ros, dict(zip(JOINTS, data.qpos)))
    ros.wait(lambda: draws(drawn, data.geom_xpos[-1]))
    count = len(drawn)
    ros.wait(lambda: len(drawn) > count + 2)
    assert "trails" not in {m.ns for m in drawn[-1].markers}


def test_the_collector_rests_until_all_is_compiled(ros):
    feature = "context.builder.add('it', lambda: show() or context.node.create_timer(0.1, show))"
    off = ("-p", "moves:=false", "-p", "pose_services:=false", "-p", "avoid_collisions:=false")
    node = ros.run(sys.executable, "-c", SLOW_NODE.format(feature, off))
    ros.wait(lambda: "Collecting: True" in node.output)
    assert "Collecting: False" in node.output


def test_behind_a_long_build_the_node_tracks_serves_what_is_asked_for_and_ends_on_ctrl_c(ros):
    ros.start("sim_node")
    patient = "-p", "joint_state_timeout:=5", "-p", "points.timeout:=0"
    node = start_slow_node(ros, "context.builder.add('it', work)", *patient)
    arm = Client(ros, ARM).watch_states()
    arm.reach(HOME + 0.05)

    camera = ros.publisher(PointCloud2, "/ik/points")
    used = ros.record(PointCloud2, "/ik/used_points")
    cloud = points_to_msg([[0.307, 0.2, 0.59]], Header(frame_id="world"))
    ros.wait(lambda: camera.publish(cloud) or (used and used[-1].width))
    arm.send(in_cloud := [0, 1, 0, 0, 0.307, 0.2, 0.58])
    arm.until(IKStatus.BLOCKED, words="~/points")
    request = Solve.Request(targets=[pose_message(arm.pose(HOME)), pose_message(in_cloud)])
    assert ros.call(Solve, "/ik/solve", request).success == [True, False]
    assert node.stop() == 0
    assert COMPILED not in node.output and "Traceback" not in node.output
