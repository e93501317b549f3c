"""`sim_node`: stands in for robots under joint_trajectory_controller. It has no dynamics."""

import random
import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

import mujoco
import numpy as np
from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.time import Time
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray
from trajectory_msgs.msg import JointTrajectory

from mink_warp_ros.exceptions import InvalidArgument, InvalidJoint, ModelWarning, choices
from mink_warp_ros.model.joints import Joints
from mink_warp_ros.model.loader import load, load_model
from mink_warp_ros.nodes.parameters import (
    FLAG,
    NAMES,
    NUMBERS,
    POSITIVE,
    TEXT,
    XACRO_ARGS,
    Parameters,
    Spec,
    number,
)
from mink_warp_ros.nodes.running import run
from mink_warp_ros.nodes.sim_controller import SimulatedArm, rejection

_PARAMETERS = (
    Spec("model", "", TEXT, "A URDF, xacro or MJCF file. Empty: the built-in arm."),
    Spec("robot_description", "", TEXT, "The model as text, used if `model` is empty."),
    Spec("package_dirs", None, NAMES, "Folders in which xacro looks for packages."),
    Spec("xacro_args", None, XACRO_ARGS, "Arguments of a xacro model, as name:=value."),
    Spec("robots", None, NAMES, "One namespace per robot. Unset: this node's own."),
    Spec("joints", None, NAMES, "The controller's joints. Unset: any that a message names."),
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


def _start_state(model: mujoco.MjModel) -> dict[str, float]:
    """The independent joints, at the keyframe `home` or else at their zero, inside their limits."""
    home = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_KEY, "home")
    q = model.key_qpos[home] if home >= 0 else model.qpos0
    return {
        joint.name: float(np.clip(q[joint.qpos], joint.lower, joint.upper))
        for joint in Joints(model)
        if joint.is_scalar and not joint.leader
    }


class SimNode(Node):
    """Follows `joint_trajectory` and `joint_command`, and publishes `joint_states`, per robot."""

    def __init__(self, **options: Any) -> None:
        super().__init__("sim", **options)
        given = Parameters(self)
        given.declare(*_PARAMETERS)
        path, text = given["model"], given["robot_description"]
        self._controlled, self._jitter = given["joints"] or (), given["delivery_jitter"]
        self._random = random.Random(0)
        start_joints, start_positions = given["start_joints"] or (), given["start_positions"] or ()

        with warnings.catch_warnings(action="ignore", category=ModelWarning):  # It needs no mesh.
            options = {
                "package_dirs": given["package_dirs"] or (),
                "xacro_args": given["xacro_args"],
            }
            state = _start_state(
                load(text) if text and not path else load_model(path or None, **options)
            )
        for name in (*self._controlled, *start_joints):
            if name not in state:
                raise InvalidJoint(f"unknown joint {name!r}; choose from {choices(state)}")
        if len(start_joints) != len(start_positions):
            raise InvalidArgument("'start_joints' and 'start_positions' differ in length")
        state.update(zip(start_joints, start_positions))
        self._columns = {name: column for column, name in enumerate(state)}

        self._robots: list[tuple[SimulatedArm, Publisher]] = []
        for prefix in [f"{robot}/" if robot else "" for robot in given["robots"] or [""]]:
            arm = SimulatedArm(
                np.array(list(state.values())),
                self._now(),
                1 / given["update_rate"],
                given["lag"],
                given["interpolate_from_desired_state"],
            )
            for kind, topic, callback in (
                (JointTrajectory, "joint_trajectory", self._on_trajectory),
                (Float64MultiArray, "joint_command", self._on_command),
            ):
                self.create_subscription(kind, prefix + topic, partial(callback, arm), 10)
            publisher = self.create_publisher(JointState, prefix + "joint_states", 10)
            self._robots.append((arm, publisher))
        self.create_timer(1 / given["rate"], self._publish)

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
