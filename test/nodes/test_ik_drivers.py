"""The node on its controllers' topics, parameters and actions. Goals need `control_msgs`."""

import signal
from importlib.util import find_spec

import numpy as np
import pytest
import rclpy
from rcl_interfaces.msg import SetParametersResult
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import JointState
from std_msgs.msg import Int32
from std_srvs.srv import Trigger
from toy_robots import GRIPPING
from trajectory_msgs.msg import JointTrajectory

import mink_warp_ros as mw
from evaluation.rigs.cycle_rig import ARM, HOME, JOINTS
from evaluation.rigs.ik_client import UNCHECKED, Client, MoveClient, malformed
from mink_warp_ros.action import Move
from mink_warp_ros.msg import IKStatus
from mink_warp_ros.nodes.drivers.settings import BLENDING

REMAP = "-r", "joint_trajectory:=/arm/joint_trajectory"
MOVING = UNCHECKED | {"moves": True}
TWO = {
    "controllers": ["rail", "arm"],
    "controller": {"rail": {"joints": JOINTS[:1]}, "arm": {"joints": JOINTS[:0:-1]}},
}
needs_goals = pytest.mark.skipif(not find_spec("control_msgs"), reason="needs control_msgs")


def joints(q, names=JOINTS):
    return JointState(name=names, position=list(map(float, q)))


def rests_at(ros, arm, q):
    arm.publish("target_joints", joints(q))
    ros.wait(lambda: np.allclose(arm.qpos(), q, atol=1e-3))
    arm.until(IKStatus.REACHED)


def controller_node(ros, rate=500):
    """A node that has the name, the parameters and the topic of the controller /arm."""
    node = ros.add(rclpy.create_node("arm", context=ros.context))
    node.declare_parameter("update_rate", rate)
    sent = []
    node.create_subscription(JointTrajectory, "~/joint_trajectory", lambda m: sent.append(m), 100)
    return node, sent


def test_a_stream_is_split_among_the_listed_controllers(ros):
    ros.start("ik_node", **UNCHECKED, **TWO)
    sim = ros.start("sim_node", **TWO)
    sent = [ros.record(JointTrajectory, f"{name}/joint_trajectory") for name in ("rail", "arm")]
    arm = Client(ros, ARM).watch_states()
    rests_at(ros, arm, HOME + 0.2)
    assert [each[0].joint_names for each in sent] == [JOINTS[:1], JOINTS[:0:-1]]
    assert sent[0][-1].header.stamp in [message.header.stamp for message in sent[1][-20:]]
    assert not arm.trajectories and not malformed(sim)


def test_commands_as_joint_states(ros):
    ros.start("ik_node", **UNCHECKED, output="joint_state")
    ros.start("sim_node")
    commands = ros.record(JointState, "joint_commands")
    arm = Client(ros, ARM).watch_states()
    rests_at(ros, arm, HOME + 0.2)
    assert commands[0].name == JOINTS and not arm.trajectories
    times = [1e-9 * m.header.stamp.nanosec + m.header.stamp.sec for m in commands]
    way = np.trapezoid([m.velocity for m in commands], times, axis=0)
    np.testing.assert_allclose(way, 0.2, atol=0.05)


@pytest.mark.parametrize("is_allowed", [True, False])
def test_blending_is_off_before_anything_is_sent_and_back_on_at_the_end(ros, is_allowed):
    node, sent = controller_node(ros)
    node.declare_parameter(BLENDING, True)
    counts = []
    node.add_on_set_parameters_callback(
        lambda _: counts.append(len(sent)) or SetParametersResult(successful=is_allowed)
    )
    ik = ros.start("ik_node", *REMAP, **UNCHECKED)
    ros.start("sim_node", *REMAP)
    arm = Client(ros, ARM).watch_states()
    if not is_allowed:
        arm.publish("target_joints", joints(HOME + 0.2))
        arm.until(IKStatus.REJECTED, words=f"/arm refuses to turn {BLENDING} off")
        assert not sent
        return
    rests_at(ros, arm, HOME + 0.2)
    assert counts == [0] and sent and not node.get_parameter(BLENDING).value
    ik.send_signal(signal.SIGINT)
    ros.wait(lambda: node.get_parameter(BLENDING).value)


def test_a_slider_that_the_controller_does_not_report_is_never_outrun(ros):
    node, sent = controller_node(ros)
    node.create_subscription(Int32, "speed_scaling_factor", lambda _: None, 10)
    ros.start("ik_node", *REMAP, **UNCHECKED)
    ros.start("sim_node", *REMAP)
    arm = Client(ros, ARM).watch_states()
    slider, publisher = Int32(), ros.publisher(Int32, "speed_scaling_factor")
    arm.publish("target_joints", joints(HOME + 0.2))
    arm.until(IKStatus.REJECTED, words="nothing has come there")
    ros.node.create_timer(0.1, lambda: publisher.publish(slider))
    arm.until(IKStatus.PAUSED, words="factor is 0")
    slider.data = 50
    arm.until(IKStatus.REJECTED, words="50% of its speed")
    assert not any(any(point.velocities) for message in sent for point in message.points)
    slider.data = 100
    rests_at(ros, arm, HOME + 0.2)


@pytest.mark.parametrize(
    ("parameters", "words"),
    [
        ({"controller": {"arm": {"joints": JOINTS}}}, "'controllers' does not list"),
        ({"controllers": ["arm"], "controller": {"arm": {"joint": JOINTS}}}, "did you mean"),
        ({"controllers": ["/arm"], "robots": ["a", "b"]}, "all 'robots' would share it"),
        (TWO | {"joints": JOINTS[1:]}, "joint1, which 'joints' leaves out"),
    ],
)
def test_bad_controllers_are_one_line(ros, parameters, words):
    ik = ros.start("ik_node", **UNCHECKED, **parameters)
    assert ik.wait(120) == 1 and words in ik.output and ik.output.count("\n") == 1


@pytest.mark.skipif(bool(find_spec("control_msgs")), reason="control_msgs is installed")
def test_goals_that_are_asked_for_need_control_msgs(ros):
    ik = ros.start("ik_node", **UNCHECKED, move_output="action")
    assert ik.wait(120) == 1 and "need control_msgs" in ik.output


@needs_goals
@pytest.mark.parametrize("wiring", [{}, TWO], ids=["remapped", "listed"])
def test_a_move_is_a_goal_that_the_slider_slows_and_a_stop_replaces(ros, wiring):
    from control_msgs.msg import SpeedScalingFactor

    ros.start("ik_node", *REMAP, **MOVING, **wiring)
    sim = ros.start("sim_node", *REMAP, **wiring)
    streamed = ros.record(JointTrajectory, "/arm/joint_trajectory")
    arm = MoveClient(ros, ARM).watch_states()
    for name in wiring.get("controllers", ["arm"]):
        slider = ros.publisher(SpeedScalingFactor, f"/{name}/speed_scaling_input")
        slider.publish(SpeedScalingFactor(factor=0.25))
    arm.outlast(0.3)
    result = arm.move(joints=joints(HOME + 0.1))
    assert result.code == Move.Result.SUCCEEDED, result.message
    np.testing.assert_allclose(arm.qpos(), HOME + 0.1, atol=1e-6)
    stamps = [m.header.stamp for m in arm.states if any(m.velocity)]
    took = stamps[-1].sec - stamps[0].sec + 1e-9 * (stamps[-1].nanosec - stamps[0].nanosec)
    planned = result.trajectory.points[-1].time_from_start
    assert took == pytest.approx(4 * (planned.sec + 1e-9 * planned.nanosec), rel=0.3)

    goal = arm.start(joints=joints(HOME - 0.6))
    ros.wait(lambda: arm.fractions and arm.fractions[-1] > 0.2)
    ros.call(Trigger, "/ik/stop", Trigger.Request())
    assert arm.result(goal).code == Move.Result.STOPPED
    assert -0.5 < arm.qpos()[0] < 0.05 and not streamed and not malformed(sim)


@needs_goals
@pytest.mark.parametrize(
    "interface", ["", "speed_scaling.state_interface", "speed_scaling_interface_name"]
)
def test_a_stop_lowers_the_factor_and_puts_it_back_unless_it_is_the_hardwares(ros, interface):
    from control_msgs.msg import SpeedScalingFactor

    node, _ = controller_node(ros, rate=100)
    if interface:
        node.declare_parameter(interface, "speed_scaling/speed_scaling_factor")
    ros.start("ik_node", *REMAP, **MOVING)
    ros.start("sim_node", *REMAP, update_rate=100.0)
    arm, topic = MoveClient(ros, ARM).watch_states(), "/arm/speed_scaling_input"
    heard = ros.record(SpeedScalingFactor, topic)
    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    slider = ros.node.create_publisher(SpeedScalingFactor, topic, latched)
    assert arm.move(joints=joints(HOME + 0.1)).code == Move.Result.SUCCEEDED
    slider.publish(SpeedScalingFactor(factor=0.25))
    goal = arm.start(joints=joints(HOME - 0.6))
    ros.wait(lambda: arm.fractions and arm.fractions[-1] > 0.2)
    ros.call(Trigger, "/ik/stop", Trigger.Request())
    assert arm.result(goal).code == Move.Result.STOPPED
    ros.wait(lambda: heard[-1].factor == 0.25)
    factors = [message.factor for message in heard]
    assert max(factors) == 0.25 and (min(factors) == 0.25) == bool(interface)


@needs_goals
def test_the_arm_finishes_its_goal_if_the_node_dies(ros):
    ik = ros.start("ik_node", **MOVING)
    ros.start("sim_node")
    arm = MoveClient(ros, ARM).watch_states()
    arm.start(joints=joints(HOME + 0.5), speed_scale=0.2)
    ros.wait(lambda: arm.fractions and arm.fractions[-1] > 0.1)
    ik.stop(signal.SIGKILL)
    ros.wait(lambda: np.allclose(arm.qpos(), HOME + 0.5, atol=1e-6))


@needs_goals
@pytest.mark.parametrize("parallel", [False, True])
def test_a_gripper_of_either_action(ros, parallel):
    hand = {"hand": {"type": "gripper", "joints": ["finger"], "action": "hand/close"}}
    robot = {"robot_description": GRIPPING, "controllers": ["hand"], "controller": hand}
    ros.start("ik_node", **MOVING, **robot, frames=["palm"])
    ros.start("sim_node", **robot, parallel_grippers=parallel)
    arm = MoveClient(ros, mw.load_model(GRIPPING), "palm").watch_states()
    for names, q in ((["finger"], [0.04]), (["spin", "finger"], [0.3, 0.01])):
        result = arm.move(joints=joints(q, names))
        assert result.code == Move.Result.SUCCEEDED, result.message
        ros.wait(lambda q=q: arm.qpos()[2] == pytest.approx(q[-1]))
    assert arm.qpos()[0] == pytest.approx(0.3)
