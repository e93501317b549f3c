"""`sim_node`: stands in for robots under joint_trajectory_controller. It has no dynamics."""

import random
import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.time import Time
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray
from trajectory_msgs.msg import JointTrajectory

from mink_warp_ros.exceptions import ModelWarning, choices
from mink_warp_ros.nodes import ik_parameters
from mink_warp_ros.nodes.config.robot import namespaces
from mink_warp_ros.nodes.config.scene import declare_obstacles
from mink_warp_ros.nodes.core.process import run
from mink_warp_ros.nodes.messages.geometry import topic
from mink_warp_ros.nodes.parameters import Parameters
from mink_warp_ros.nodes.sim.controller import SimulatedArm, rejection
from mink_warp_ros.nodes.sim.start import START, start_state
from mink_warp_ros.ros_parameters.specs import FLAG, NAMES, NUMBERS, POSITIVE, TEXT, Spec, number
from mink_warp_ros.ros_parameters.typos import refuse_typos

# These mean what they do to `ik_node`. All but the first two only decide where the robot starts.
_AS_FOR_IK = (
    *("package_dirs", "xacro_args", "frames", "joint_limits"),
    *("srdf", "collision_margin", "obstacles"),
)
PARAMETERS = (
    Spec("model", "", TEXT, "A URDF, xacro or MJCF file. Empty: the built-in arm."),
    Spec("robot_description", "", TEXT, "The model as text, used if `model` is empty."),
    *(spec._replace(live=False) for spec in ik_parameters.SHARED if spec.name in _AS_FOR_IK),
    Spec("robots", None, NAMES, "One namespace per robot. Unset: this node's own."),
    Spec("joints", None, NAMES, "The controller's joints. Unset: any that a message names."),
    Spec("start", None, START, "A state of the SRDF, a keyframe, or a position for each joint."),
    Spec("start_joints", None, NAMES, "Joints that do not start at their default."),
    Spec("start_positions", None, NUMBERS, "Where those start, in rad or m."),
    Spec("lag", 0.0, number(0, 600), "Seconds by which the robot trails its commands."),
    Spec("update_rate", 500.0, number(1, 10_000), "The controller's cycles per second."),
    Spec("interpolate_from_desired_state", False, FLAG, "The controller's setting of that name."),
    Spec(
        "delivery_jitter", 0.0, number(0, 1), "The most seconds, at random, that a message waits."
    ),
    Spec("rate", 100.0, POSITIVE, "How often `joint_states` goes out, in Hz."),
)


class SimNode(Node):
    """Follows `joint_trajectory` and `joint_command`, and publishes `joint_states`, per robot."""

    def __init__(self, **options: Any) -> None:
        super().__init__("sim", **options)
        given = Parameters(self)
        given.declare(*PARAMETERS)
        refuse_typos(given.given, [*given, *ik_parameters.names(), "use_sim_time"])
        declare_obstacles(given)
        self._controlled = given["joints"] or ()
        self._jitter = given["delivery_jitter"]
        self._random = random.Random(0)
        # `ik_node` logs the same warnings.
        with warnings.catch_warnings(action="ignore", category=ModelWarning):
            state = start_state(given)
        self._columns = {name: column for column, name in enumerate(state)}

        self._robots: list[tuple[SimulatedArm, Publisher]] = []
        for robot in namespaces(given):
            arm = SimulatedArm(
                np.array(list(state.values())),
                self._now(),
                1 / given["update_rate"],
                given["lag"],
                given["interpolate_from_desired_state"],
            )
            for kind, name, callback in (
                (JointTrajectory, "joint_trajectory", self._on_trajectory),
                (Float64MultiArray, "joint_command", self._on_command),
            ):
                self.create_subscription(kind, topic(robot, name), partial(callback, arm), 10)
            publisher = self.create_publisher(JointState, topic(robot, "joint_states"), 10)
            self._robots.append((arm, publisher))
        self.create_timer(1 / given["rate"], self._publish)
        start = ", ".join(f"{name} at {position:.3g}" for name, position in state.items())
        self.get_logger().info(f"Simulating {start}.")

    def _now(self) -> float:
        return float(1e-9 * self.get_clock().now().nanoseconds)

    def _on_trajectory(self, arm: SimulatedArm, message: JointTrajectory) -> None:
        now, joints = self._now(), self._controlled or self._columns
        if reason := rejection(message, joints, now, partial=not self._controlled):
            self.get_logger().error(f"Rejected a trajectory: {reason}.")
        else:
            columns = [self._columns[name] for name in message.joint_names]
            arm.deliver(message, columns, now + self._random.uniform(0, self._jitter))

    def _on_command(self, arm: SimulatedArm, message: Float64MultiArray) -> None:
        joints = self._controlled or self._columns
        if len(message.data) != len(joints):
            self.get_logger().error(
                f"Rejected a command: {len(message.data)} values for {choices(joints)}."
            )
        else:
            arm.advance(self._now())
            arm.place([self._columns[name] for name in joints], message.data)

    def _publish(self) -> None:
        now = self._now()
        for arm, publisher in self._robots:
            arm.advance(now)
            state = JointState(name=list(self._columns))
            state.header.stamp = Time(nanoseconds=round(arm.time * 1e9)).to_msg()
            state.position.frombytes(arm.state[0].tobytes())
            state.velocity.frombytes(arm.state[1].tobytes())
            publisher.publish(state)


def main(args: Sequence[str] | None = None) -> int:
    return run(SimNode, args)
