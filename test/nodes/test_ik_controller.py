"""What `ik_node` sends to a trajectory controller, and what it makes of that controller's state."""

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.duration import Duration
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import JointState
from trajectory_msgs.msg import JointTrajectory

from evaluation.oracles.trajectory_judge import CycleJudge, check_message
from evaluation.rigs.ik_client import SOLVING, UNCHECKED, Client, pause, report
from evaluation.rigs.ros_graph import ARM, JOINTS, stated_limits
from mink_warp_ros.control.settings import DELIVERY_WINDOW
from mink_warp_ros.msg import IKStatus

HOME = ARM.key("home").qpos
FAR = HOME + [1.0, 0, 0, 0, 0, 0, 1.0]
LIMITS = stated_limits(ARM, JOINTS)


def stamp(message):
    return message.header.stamp.sec * 10**9 + message.header.stamp.nanosec


def test_with_default_parameters_the_messages_keep_the_limits_on_every_cycle(ros):
    """They are replayed with a known delay, since a busy machine delivers at any time."""
    ros.start("ik_node", **SOLVING, pose_services=False)
    ros.start("sim_node")
    arm = Client(ros, ARM).watch_states()
    arm.reach(FAR)
    ros.wait(lambda: arm.speed() == 0)
    rng, epoch = np.random.default_rng(0), stamp(arm.trajectories[0]) - 10**9
    for rate, from_desired, lag in [(100, True, 0.05), (500, False, 0.02), (1000, True, 0.0)]:
        judge = CycleJudge(HOME, 0.0, rate, from_desired, lag)
        for message in arm.trajectories:
            start, points = 1e-9 * (stamp(message) - epoch), check_message(message, LIMITS)
            tick = start + points[0][-4] - DELIVERY_WINDOW
            judge.deliver(tick + rng.uniform(0, 0.002), start, *points)
        judge.run_until(tick + 1.0)
        speed, acceleration = judge.peaks(*LIMITS[2:])
        assert 0.3 < speed <= 1.02 and 0.9 < acceleration <= 1.2 and not judge.dropped


def test_stamp_zero_can_be_chosen(ros):
    ros.start("ik_node", **UNCHECKED, trajectory_stamp="zero", max_velocity=0.3)
    ros.start("sim_node", interpolate_from_desired_state=True)
    arm = Client(ros, ARM).watch_states()
    arm.reach(HOME + 0.1)
    assert not any(map(stamp, arm.trajectories))
    assert np.median([len(message.points) for message in arm.trajectories]) == 3
    arm.check_trajectories()


@pytest.mark.parametrize("offset", [-100.0, -0.05, 3.0])
def test_where_the_clocks_disagree_the_robot_moves_and_the_node_warns(ros, offset):
    ik = ros.start("ik_node", "-r", "joint_states:=shifted", **UNCHECKED, max_velocity=0.3)
    ros.start("sim_node")
    publisher = ros.publisher(JointState, "shifted", qos_profile_sensor_data)

    def shift(state):
        state.header.stamp = (ros.node.get_clock().now() + Duration(seconds=offset)).to_msg()
        publisher.publish(state)

    ros.node.create_subscription(JointState, "joint_states", shift, 1)
    reports = ros.record(DiagnosticArray, "/diagnostics")
    arm = Client(ros, ARM).watch_states()
    arm.reach(HOME + 0.1)
    assert any(map(stamp, arm.trajectories)) == (offset == -0.05)  # That may be a mere delay.
    ros.wait(lambda: "clocks disagree" in ik.output)
    ros.wait(lambda: reports and "clocks disagree" in reports[-1].status[0].message)


def test_second_publishers_are_named_and_the_robot_waits_for_a_person(ros):
    ik = ros.start("ik_node", **UNCHECKED)
    ros.start("sim_node")
    arm = Client(ros, ARM).watch_states()
    arm.reach(HOME + 0.1)
    leftover = report(ros, dict(zip(JOINTS, HOME - 1.0)))
    arm.until(IKStatus.STALE, words="~/pause")
    ros.wait(lambda: "/joint_states disagree" in ik.output)
    assert {"/sim", "/test"} <= set(ik.output.replace(",", " ").replace(".", " ").split())

    leftover.cancel()
    arm.send(arm.pose(HOME))
    arm.outlast(2.0)
    assert arm.statuses[-1].code == IKStatus.STALE
    np.testing.assert_allclose(arm.pose(), arm.pose(HOME + 0.1), atol=1e-3)
    pause(ros, False)
    arm.arrives(arm.pose(HOME))

    ros.node.create_publisher(JointTrajectory, "joint_trajectory", 1)
    ros.wait(lambda: "/joint_trajectory has a second publisher" in ik.output)


def test_controller_state_holds_the_robot_until_it_is_active_at_full_speed(ros):
    messages = pytest.importorskip("control_msgs.msg", reason="needs control_msgs")
    remap = "-r", "joint_trajectory:=/arm/joint_trajectory"
    ros.start("ik_node", *remap, **UNCHECKED)
    ros.start("sim_node", *remap, "-r", "/arm/controller_state:=/unused")
    state = messages.JointTrajectoryControllerState(joint_names=JOINTS, speed_scaling_factor=0.0)
    publisher = ros.publisher(type(state), "/arm/controller_state")
    sent = ros.record(JointTrajectory, "/arm/joint_trajectory")
    arm = Client(ros, ARM).watch_states()
    arm.until(IKStatus.WAITING, words="controller")
    arm.send(arm.pose(HOME + 0.2))
    arm.outlast(0.5)
    assert not sent

    def tell():
        state.output.positions = arm.states[-1].position
        publisher.publish(state)

    ros.node.create_timer(0.005, tell)
    arm.until(IKStatus.PAUSED, words="factor is 0")
    assert not sent
    state.speed_scaling_factor = 0.1
    arm.until(IKStatus.REJECTED, words="10% of its speed")
    assert not sent
    state.speed_scaling_factor = 1.0
    arm.arrives(arm.pose(HOME + 0.2))
