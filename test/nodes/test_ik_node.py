"""One `ik_node` with a simulated arm, as real processes, through its ordinary work."""

import re
from pathlib import Path

import numpy as np
import pytest
import yaml
from diagnostic_msgs.msg import DiagnosticArray
from rcl_interfaces.srv import DescribeParameters, ListParameters
from rclpy.action import get_action_server_names_and_types_by_node
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint
from visualization_msgs.msg import MarkerArray

import mink_warp_ros as mw
from evaluation.rigs.control_rig import frame_pose, shifted
from evaluation.rigs.ik_client import Client, malformed, pause, pose_message, report, set_parameter
from evaluation.rigs.ros_support import COMPILED
from mink_warp_ros.control.status import Code
from mink_warp_ros.msg import IKStatus
from mink_warp_ros.nodes import ik_node, ik_parameters
from mink_warp_ros.srv import Solve

ROOT = Path(__file__).parents[2]
ARM = mw.load_model()
HOME = ARM.key("home").qpos
NEAR = HOME + [0.2, 0.1, 0, 0.1, 0, 0.1, 0]
JOINTS = [f"joint{i}" for i in range(1, 8)]


@pytest.fixture(scope="module")
def nodes(ros_module):
    ik = ros_module.start("ik_node", joint_state_timeout=5, avoid_collisions=False)
    sim = ros_module.start("sim_node", joints=JOINTS)
    ros_module.wait(lambda: COMPILED in ik.output)
    return ik, sim, Client(ros_module, ARM).watch_states()


@pytest.fixture
def arm(nodes):
    """At home. Afterwards, all that was sent has to be inside the limits and have been accepted."""
    ik, sim, client = nodes
    client.reach(HOME)
    yield client
    client.check_trajectories()
    client.trajectories.clear()
    assert not malformed(sim) and "Traceback" not in ik.output


def test_one_pose_takes_the_arm_there_and_it_stays(arm):
    status = arm.reach(NEAR)
    assert status.frames == ["tool"] and 0 < status.solve_time < 10
    assert status.position_error[0] < 1e-3 and status.orientation_error[0] < 1e-2
    assert all(m.joint_names == JOINTS for m in arm.trajectories)

    arm.ros.wait(lambda: arm.speed() == 0)
    first = len(arm.trajectories)
    arm.ros.wait(lambda: len(arm.trajectories) > first + 30)
    assert len({tuple(m.points[-1].positions) for m in arm.trajectories[first:]}) <= 2


@pytest.mark.parametrize("stamp", [0, 5, 2_000_000_000])
def test_the_senders_clock_does_not_matter(arm, stamp):
    message = pose_message(shifted(arm.pose(), 0.01, 0, 0))
    message.header.stamp.sec = stamp
    target = shifted(arm.pose(), 0.01, 0, 0)
    arm.publish("target_pose/tool", message)
    arm.arrives(target)


@pytest.mark.parametrize(
    "quaternion", [(0, 0.707, -0.707, 0), (0, -0.707, 0.707, 0), (0, 3, -3, 0)]
)
def test_a_quaternion_is_normalised_and_its_sign_does_not_matter(arm, quaternion):
    arm.send([*quaternion, 0.35, 0, 0.55])
    arm.arrives(np.array([0, 0.5**0.5, -(0.5**0.5), 0, 0.35, 0, 0.55]))


@pytest.mark.parametrize(
    ("pose", "frame", "words"),
    [
        ([0, 0, 0, 0, 0.3, 0, 0.5], "world", "quaternion is zero"),
        ([1, 0, 0, 0, np.nan, 0, 0.5], "world", "NaN"),
        ([1, 0, 0, 0, 0.3, 0, 0.5], "camera_7", "camera_7"),
        ([1, 0, 0, 0, 300, 0, 500], "world", "500 mm is 0.5"),
    ],
)
def test_a_bad_target_is_refused_with_its_reason_and_the_last_one_stands(arm, pose, frame, words):
    arm.send(arm.pose(NEAR))
    arm.send(pose, frame)
    arm.until(IKStatus.REJECTED, words=words)
    arm.arrives(arm.pose(NEAR))


def test_repeated_warnings_are_throttled(arm, nodes):
    before = nodes[0].output.count("refused")
    for _ in range(30):
        arm.send([0] * 7)
        arm.until(IKStatus.REJECTED)
    assert nodes[0].output.count("refused") - before < 10


def test_a_target_may_be_stamped_in_a_link_or_in_the_tool(arm):
    relative = mw.SE3(frame_pose(ARM, "link3", arm.qpos())).inverse() @ mw.SE3(arm.pose(NEAR))
    arm.send(relative.wxyz_xyz, "link3")
    arm.arrives(arm.pose(NEAR))
    lower = (mw.SE3(arm.pose()) @ mw.SE3(np.array([1, 0, 0, 0, 0, 0, 0.05]))).wxyz_xyz
    arm.send([1, 0, 0, 0, 0, 0, 0.05], "/tool")
    arm.arrives(lower)


def test_a_target_may_be_stamped_in_a_tf_frame(arm):
    tf2_ros = pytest.importorskip("tf2_ros", reason="needs tf2_ros")
    table = tf2_ros.TransformStamped(child_frame_id="table")
    table.header.frame_id = "link0"
    table.transform.translation.x = 0.4
    table.transform.rotation.z = table.transform.rotation.w = 0.5**0.5
    broadcaster = tf2_ros.StaticTransformBroadcaster(arm.ros.node)
    broadcaster.sendTransform(table)
    origin = mw.SE3(np.array([0.5**0.5, 0, 0, 0.5**0.5, 0.4, 0, 0]))
    target = (origin.inverse() @ mw.SE3(arm.pose(NEAR))).wxyz_xyz
    arm.ros.wait(lambda: arm.send(target, "table") or arm.speed() > 0.05)
    arm.arrives(arm.pose(NEAR))


@pytest.mark.parametrize(("frame", "direction"), [("link0", 1), ("tool", -1)])
def test_a_twist_jogs_in_the_base_or_the_tool_and_stops_by_itself(arm, frame, direction):
    start = arm.pose()[4:]
    timer = arm.ros.node.create_timer(0.02, lambda: arm.jog([0, 0, 0.1], frame))
    arm.jog([0, 0, 0.1], frame)
    arm.ros.wait(lambda: abs(arm.pose()[6] - start[2]) > 0.03)
    arm.ros.node.destroy_timer(timer)
    arm.until(IKStatus.STALE, words="target")
    arm.ros.wait(lambda: not any(arm.states[-1].velocity))
    moved = arm.pose()[4:] - start
    assert moved / np.linalg.norm(moved) @ [0, 0, direction] > 0.99


def test_out_of_reach_it_rests(arm):
    arm.send(shifted(arm.pose(), 1.5, 0, 0))
    assert arm.until(IKStatus.UNREACHABLE).position_error[0] > 0.9
    arm.ros.wait(lambda: arm.speed() == 0)
    assert arm.pose()[4] > 0.7
    arm.outlast(0.3)
    assert arm.speed() == 0


def test_pause_brakes_and_it_resumes_from_where_the_arm_was_moved(arm):
    goal = HOME + [1.0, 0, 0, 0, 0, 0, 1.0]
    arm.send(arm.pose(goal))
    arm.ros.wait(arm.speed)
    pause(arm.ros, True)
    arm.until(IKStatus.PAUSED)
    arm.ros.wait(lambda: arm.speed() == 0 and not any(arm.states[-1].velocity))

    by_hand = JointTrajectoryPoint(positions=NEAR.tolist(), velocities=[0.0] * 7)
    by_hand.time_from_start.nanosec = 400_000_000
    message = JointTrajectory(joint_names=JOINTS, points=[by_hand])
    arm.falls_silent()
    arm.publish("joint_trajectory", message)
    arm.ros.wait(lambda: np.allclose(arm.qpos(), NEAR, atol=1e-9))
    arm.until(IKStatus.PAUSED)
    arm.trajectories.clear()
    pause(arm.ros, False)
    arm.arrives(arm.pose(goal))
    np.testing.assert_allclose(arm.trajectories[0].points[0].positions, NEAR, atol=2e-3)


def test_settings_change_on_the_move_and_nothing_is_compiled(arm, nodes):
    ready = len(nodes[0].output)
    for turn, solver in enumerate(["dls", "lm", "lbfgs", "constrained"]):
        arm.send(arm.pose(NEAR if turn % 2 else HOME - 0.2))
        assert set_parameter(arm.ros, "solver", solver).successful
        assert set_parameter(
            arm.ros, "frame.tool.orientation_cost", [0.1 * turn + 0.1] * 3
        ).successful
        arm.arrives(arm.pose(NEAR if turn % 2 else HOME - 0.2))
    assert "Compiling" not in nodes[0].output[ready:]

    assert set_parameter(arm.ros, "speed_scale", 0.1).successful
    arm.trajectories.clear()
    arm.reach(HOME)
    assert 0.2 < max(max(map(abs, m.points[0].velocities)) for m in arm.trajectories) < 0.27
    assert set_parameter(arm.ros, "speed_scale", 1).successful


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("solver", "newton", "dls"),
        ("speed_scale", 1.5, "at most 1"),
        ("gain", float("nan"), "above 0"),
        ("position_cost", [1.0, 2.0], "three"),
        ("posture", [0.0], "joint7"),
        ("com_cost", 1.0, "start"),
        ("rate", 50.0, "read-only"),
        ("use_sim_time", True, "start"),
    ],
)
def test_a_refused_change_says_why(ros_module, nodes, name, value, words):
    result = set_parameter(ros_module, name, value)
    assert not result.successful and words in result.reason


def test_diagnostics_markers_and_the_solve_service_are_wired(arm):
    ros = arm.ros
    reports = ros.record(DiagnosticArray, "/diagnostics")
    values = {pair.key: pair.value for pair in ros.wait(lambda: reports)[0].status[0].values}
    assert float(values["loop_rate"]) > 0 and float(values["solve_time"]) > 0
    assert int(values["overruns"]) >= 0

    drawn = []
    subscription = ros.node.create_subscription(MarkerArray, "/ik/markers", drawn.append, 1)
    assert {marker.ns for marker in ros.wait(lambda: drawn)[0].markers} >= {"robot", "targets"}
    ros.node.destroy_subscription(subscription)

    answer = ros.call(Solve, "/ik/solve", Solve.Request(targets=[pose_message(arm.pose(NEAR))]))
    assert answer.success == [True]
    np.testing.assert_allclose(
        arm.pose(answer.solutions[0].position)[4:], arm.pose(NEAR)[4:], atol=1e-4
    )


def test_a_joint_state_that_is_not_a_number_is_refused(arm):
    timer = report(arm.ros, {"joint2": np.nan})  # The topic is best effort, so one may be lost.
    arm.until(IKStatus.REJECTED, words="joint2")
    timer.cancel()
    arm.reach(NEAR)


def documented(section):
    """The names in the first column of the tables under a heading of docs/ros.md."""
    text = (ROOT / "docs/ros.md").read_text().split(f"\n## {section}\n")[1].split("\n## ")[0]
    cells = [row.split("|")[1] for row in text.splitlines() if row.startswith("| `")]
    return {name for cell in cells for name in re.findall("`([^`]+)`", cell)}


def test_the_reference_lists_the_parameters_and_each_is_described(ros_module, nodes):
    names = ros_module.call(ListParameters, "/ik/list_parameters", ListParameters.Request())
    names = set(names.result.names) - {"use_sim_time", "start_type_description_service"}
    request = DescribeParameters.Request(names=sorted(names))
    descriptors = ros_module.call(DescribeParameters, "/ik/describe_parameters", request)
    assert all(descriptor.description for descriptor in descriptors.descriptors)

    others = [*ik_parameters.of_robot("<robot>"), *ik_parameters.of_obstacle("<name>")]
    others += [*ik_parameters.of_controller("<name>"), *ik_parameters.of_camera("<name>")]
    names = {name.replace(".tool.", ".<frame>.") for name in names}
    assert documented("Parameters") == names | {spec.name for spec in others}


def test_the_reference_lists_the_topics_and_the_codes(ros_module, nodes):
    node = ros_module.node
    names = {
        name.replace("/ik/", "~/").replace("/tool", "/<frame>").removeprefix("/")
        for query in (
            node.get_publisher_names_and_types_by_node,
            node.get_subscriber_names_and_types_by_node,
            node.get_service_names_and_types_by_node,
        )
        for name, _ in query("ik", "/")
        if not re.search(
            "_action|parameter|controller_state|rosout|type_description|/tf|/handles", name
        )
    }
    names |= {name[1:] for name, _ in get_action_server_names_and_types_by_node(node, "ik", "/")}
    optional = {"joint_command", "base_command", "target_com", "controller_state", "~/used_points"}
    optional |= {"joint_commands", "follow_joint_trajectory", "speed_scaling_input"}
    optional.add("~/points")  # A hidden node subscribes to it.
    optional |= {f"~/cameras/<name>/{name}" for name in ("depth", "camera_info", "points")}
    assert {
        name.removeprefix("/") for name in documented("Topics and services")
    } == names | optional
    assert documented("Status codes") == {code.name for code in Code}
    assert all(getattr(IKStatus, code.name) == code for code in Code)


def test_the_example_configuration_holds_the_defaults():
    def flat(tree, prefix=""):
        for key, value in tree.items():
            yield from (
                flat(value, f"{key}.") if isinstance(value, dict) else [(prefix + key, value)]
            )

    text = (ROOT / "config/ik.yaml").read_text()
    given = dict(flat(yaml.safe_load(text)["/**"]["ros__parameters"]))
    defaults = {spec.name: spec.default for spec in ik_node.PARAMETERS}
    assert given.items() <= defaults.items()
    assert all(f"# {name.split('.')[-1]}:" in text for name in defaults.keys() - given.keys())
