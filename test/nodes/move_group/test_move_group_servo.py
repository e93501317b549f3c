"""Servo's topics and services, over real rclpy, on the simulated Panda."""

import numpy as np
import pytest

pytest.importorskip("moveit_msgs", reason="moveit_msgs is not installed")

from control_msgs.msg import JointJog
from geometry_msgs.msg import PoseStamped, TwistStamped
from moveit_msgs.msg import ServoStatus
from moveit_msgs.srv import ServoCommandType
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import JointState
from std_srvs.srv import SetBool, Trigger

from evaluation.oracles.collisions import load
from evaluation.oracles.judge import frame_pose
from evaluation.rigs.moveit_rig import ARM

Type = ServoCommandType.Request


class Stick:
    def __init__(self, ros):
        self.ros, self._model = ros, load("Panda")
        self._states = ros.record(JointState, "joint_states")
        self.statuses = ros.record(ServoStatus, "servo_node/status")
        self._publishers = {
            TwistStamped: ros.publisher(TwistStamped, "servo_node/delta_twist_cmds"),
            PoseStamped: ros.publisher(PoseStamped, "servo_node/pose_target_cmds"),
            JointJog: ros.publisher(
                JointJog, "servo_node/delta_joint_cmds", qos_profile_sensor_data
            ),
        }
        ros.wait(lambda: self._states and self.statuses)

    def q(self):
        named = dict(zip(self._states[-1].name, self._states[-1].position))
        return np.array([named[name] for name in ARM])

    def tip(self):
        return frame_pose(self._model, "panda_link8", np.append(self.q(), [0.0, 0.0]))

    def push(self, message, until):
        def has_worked():
            self._publishers[type(message)].publish(message)
            self.ros.spin(0.02)
            return until()

        self.ros.wait(has_worked)

    def is_refused(self, words):
        return self.statuses[-1].code == ServoStatus.INVALID and words in self.statuses[-1].message

    def switch(self, kind):
        request = Type(command_type=kind)
        return self.ros.call(ServoCommandType, "servo_node/switch_command_type", request).success


@pytest.fixture(scope="module")
def stick(panda):
    return Stick(panda)


def test_each_kind_of_command_moves_the_arm(stick):
    start, twist = stick.tip(), TwistStamped()
    twist.header.frame_id, twist.twist.linear.z = "panda_link8", 0.2  # It points down.
    stick.push(twist, lambda: stick.tip()[6] < start[6] - 0.03)
    assert stick.tip()[4:6] == pytest.approx(start[4:6], abs=2e-3)

    assert stick.switch(Type.POSE) and not stick.switch(7)
    pose = PoseStamped()
    turn, place = pose.pose.orientation, pose.pose.position
    turn.w, turn.x, turn.y, turn.z, place.x, place.y, place.z = map(float, start)
    stick.push(pose, lambda: abs(stick.tip() - start)[4:].max() < 1e-3)

    jog = JointJog(joint_names=ARM[:1], velocities=[0.5])
    stick.push(jog, lambda: stick.is_refused("switch_command_type"))
    assert stick.switch(Type.JOINT_JOG)
    stick.push(jog, lambda: stick.q()[0] > 0.1 and stick.statuses[-1].code == 0)


def test_a_paused_servo_takes_no_command(stick):
    ros, jog = stick.ros, JointJog(joint_names=ARM[1:2], velocities=[0.5])
    assert stick.switch(Type.JOINT_JOG)
    assert ros.call(SetBool, "servo_node/pause_servo", SetBool.Request(data=True)).success
    start = stick.q()[1]
    stick.push(jog, lambda: stick.is_refused("paused"))
    assert stick.q()[1] == pytest.approx(start, abs=1e-3)
    assert ros.call(Trigger, "servo_node/start_servo", Trigger.Request()).success
    stick.push(jog, lambda: stick.q()[1] > start + 0.02)
    stick.push(
        JointJog(joint_names=ARM[:1], displacements=[0.1]), lambda: stick.is_refused("displ")
    )


def test_commands_are_left_to_moveits_own_servo_node(stick):
    rival = stick.ros.node.create_publisher(ServoStatus, "servo_node/status", 1)
    stick.push(
        JointJog(joint_names=ARM[:1], velocities=[0.0]), lambda: stick.is_refused("MoveIt's")
    )
    stick.ros.node.destroy_publisher(rival)
