"""Talks to an `ik_node` as a user's program does, over real topics and services."""

import mujoco
import numpy as np
from geometry_msgs.msg import TwistStamped, Vector3
from rcl_interfaces.srv import SetParameters
from rclpy.action import ActionClient
from rclpy.duration import Duration
from rclpy.parameter import Parameter
from rclpy.qos import qos_profile_sensor_data
from rclpy.time import Time
from sensor_msgs.msg import JointState
from std_srvs.srv import SetBool
from trajectory_msgs.msg import JointTrajectory

from evaluation.oracles.trajectory_judge import check_message
from evaluation.rigs.control_rig import frame_pose, pose_distance
from evaluation.rigs.ros_graph import pose_message, stated_limits
from mink_warp_ros.action import Move, Sequence
from mink_warp_ros.msg import IKStatus
from mink_warp_ros.srv import EditScene, GetScene

# Nodes that compile only what a test uses. QUICK ones also outlast a busy machine's late states.
SOLVING = {"switchable_solvers": False, "moves": False}
QUICK = SOLVING | {"pose_services": False, "joint_state_timeout": 5.0}
UNCHECKED = QUICK | {"avoid_collisions": False}


def set_parameter(ros, name, value):
    request = SetParameters.Request(parameters=[Parameter(name, value=value).to_parameter_msg()])
    return ros.call(SetParameters, "/ik/set_parameters", request).results[0]


def pause(ros, paused):
    assert ros.call(SetBool, "/ik/pause", SetBool.Request(data=paused)).success


def edit_scene(ros, *markers, node="/ik"):
    return ros.call(EditScene, f"{node}/edit_scene", EditScene.Request(markers=markers))


def get_scene(ros, node="/ik", **request):
    return ros.call(GetScene, f"{node}/get_scene", GetScene.Request(**request))


def malformed(sim):
    """The messages that `sim_node` rejected, but for those that a busy machine delivered late."""
    lines = sim.output.splitlines()
    return [line for line in lines if "Rejected" in line and "in the past" not in line]


def report(ros, positions, topic="joint_states"):
    """Keeps publishing the dict `positions`, best effort, until the returned timer is cancelled."""
    publisher = ros.publisher(JointState, topic, qos_profile_sensor_data)
    return ros.node.create_timer(
        0.01,
        lambda: publisher.publish(
            JointState(name=list(positions), position=list(map(float, positions.values())))
        ),
    )


class Client:
    """One robot's topics. `statuses`, `trajectories` and `states` grow while `ros` spins."""

    def __init__(self, ros, model, frame="tool", robot=""):
        self.ros, self.model, self.frame, self._prefix = ros, model, frame, robot and f"{robot}/"
        self.statuses = ros.record(IKStatus, self._prefix + "ik_status")
        self.trajectories = ros.record(JointTrajectory, self._prefix + "joint_trajectory")
        self.states = []
        self._publishers = {}
        ros.wait(lambda: self.statuses)

    def watch_states(self):
        self.states = self.ros.record(JointState, self._prefix + "joint_states")
        self.ros.wait(lambda: self.states)
        return self

    def publish(self, topic, message):
        if topic not in self._publishers:
            self._publishers[topic] = self.ros.publisher(type(message), self._prefix + topic)
        self._publishers[topic].publish(message)

    def send(self, pose, frame_id="world", topic="target_pose"):
        self.publish(topic, pose_message(pose, frame_id))

    def jog(self, linear, frame_id=""):
        message = TwistStamped()
        message.header.frame_id = frame_id
        message.twist.linear = Vector3(**dict(zip("xyz", map(float, linear))))
        self.publish("target_twist", message)

    def until(self, *codes, words=""):
        """The next status that has one of the codes, and these words."""
        seen = len(self.statuses)
        return self.ros.wait(
            lambda: next(
                (s for s in self.statuses[seen:] if s.code in codes and words in s.message), None
            )
        )

    def outlast(self, seconds):
        """Waits until the node shows, by a status's stamp, that it has run for so much longer."""
        end = self.ros.node.get_clock().now() + Duration(seconds=seconds)
        self.ros.wait(lambda: Time.from_msg(self.statuses[-1].header.stamp) > end)

    def falls_silent(self):
        """Waits until the node runs on for 0.2 s without sending a trajectory."""
        sent = None
        while sent != len(self.trajectories):
            sent = len(self.trajectories)
            self.outlast(0.2)

    def qpos(self):
        """As the robot last reported it, with mimic joints where MuJoCo's equalities put them."""
        model, q = self.model, self.model.qpos0.copy()
        for name, position in zip(self.states[-1].name, self.states[-1].position):
            q[model.joint(name).qposadr] = position
        for equality in np.flatnonzero(model.eq_type == mujoco.mjtEq.mjEQ_JOINT.value):
            pair = model.jnt_qposadr[[model.eq_obj1id[equality], model.eq_obj2id[equality]]]
            q[pair[0]] += model.eq_data[equality, 1] * q[pair[1]]
        return q

    def pose(self, q=None):
        return frame_pose(self.model, self.frame, self.qpos() if q is None else q)

    def arrives(self, pose, angle=0.01):
        """Waits until the robot is said to be at `pose`, in the model's frame, and rests there."""
        self.ros.wait(lambda: (np.array(pose_distance(self.pose(), pose)) < [1e-3, angle]).all())
        status = self.until(IKStatus.REACHED)
        self.ros.wait(lambda: self.speed() == 0)
        return status

    def reach(self, q):
        self.send(self.pose(q))
        return self.arrives(self.pose(q))

    def speed(self):
        """Of the fastest joint, anywhere in the last trajectory."""
        points = self.trajectories[-1].points if self.trajectories else []
        return max((abs(v) for point in points for v in point.velocities), default=0)

    def check_trajectories(self, limits=None):
        assert self.trajectories
        for message in self.trajectories:
            check_message(message, limits or stated_limits(self.model, message.joint_names))


class MoveClient(Client):
    """With the `move` action. It keeps the last goal's `feedback`, and result `status`."""

    ACTION, NAME = Move, "move"

    def __init__(self, ros, model, frame="tool", robot=""):
        self._action = ActionClient(ros.node, self.ACTION, f"{robot}/{self.NAME}".lstrip("/"))
        ros.callback(self._action.destroy)
        super().__init__(ros, model, frame, robot)
        ros.wait(lambda: self._action.server_is_ready() and len(self.statuses) > 10)

    @property
    def fractions(self):
        return [each.fraction for each in self.feedback]

    def start(self, **fields):
        self.feedback = feedback = []
        goal = self._action.send_goal_async(
            self.ACTION.Goal(**fields), lambda message: feedback.append(message.feedback)
        )
        self.ros.wait(goal.done)
        return goal.result()

    def result(self, goal):
        future = goal.get_result_async()
        self.ros.wait(future.done)
        self.status = future.result().status
        return future.result().result

    def move(self, **fields):
        return self.result(self.start(**fields))


class SequenceClient(MoveClient):
    ACTION, NAME = Sequence, "sequence"
