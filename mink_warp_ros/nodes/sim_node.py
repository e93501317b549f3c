"""`sim_node`: stands in for robots under joint_trajectory_controller. It has no dynamics."""

import math
import warnings
from collections import deque
from collections.abc import Sequence
from functools import partial
from typing import Any

import mujoco
import numpy as np
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray
from trajectory_msgs.msg import JointTrajectory

from mink_warp_ros.errors import InvalidArgument, InvalidJoint, ModelWarning, choices
from mink_warp_ros.model.loader import load, load_model
from mink_warp_ros.nodes.running import run
from mink_warp_ros.nodes.sim_controller import Follower, rejection

_SCALAR = (mujoco.mjtJoint.mjJNT_HINGE.value, mujoco.mjtJoint.mjJNT_SLIDE.value)


def _start_state(model: mujoco.MjModel) -> dict[str, float]:
    """The independent joints, at the keyframe `home` or else at their zero, inside their limits."""
    home = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_KEY, "home")
    q = model.key_qpos[home] if home >= 0 else model.qpos0
    coupled = (model.eq_type == mujoco.mjtEq.mjEQ_JOINT.value) & model.eq_active0.astype(bool)
    state = {}
    for joint in map(model.joint, range(model.njnt)):
        if joint.type[0] in _SCALAR and joint.id not in model.eq_obj1id[coupled]:
            bounds = joint.range if joint.limited[0] else (-math.inf, math.inf)
            state[joint.name] = float(np.clip(q[joint.qposadr[0]], *bounds))
    return state


class SimNode(Node):
    """Follows `joint_trajectory` and `joint_command`, and publishes `joint_states`, per robot."""

    def __init__(self, **options: Any) -> None:
        super().__init__("sim", **options)
        path = self._text("model", "A URDF, xacro or MJCF file. Empty: the built-in arm.")
        text = self._text("robot_description", "The model as text, used if `model` is empty.")
        robots = self._list("robots", str, "One namespace per robot. Empty: this node's own.")
        self._controlled = self._list(
            "joints", str, "The controller's joints. Empty: any that a message names."
        )
        start_joints = self._list("start_joints", str, "Joints that do not start at their default.")
        start_positions = self._list("start_positions", float, "Where those start, in rad or m.")
        self._lag = self._number("lag", 0.0, "Seconds by which the robot trails its commands.")
        rate = self._number("rate", 100.0, "How often `joint_states` goes out, in Hz.")
        if rate == 0:
            raise InvalidArgument("parameter 'rate' must be above 0")

        with warnings.catch_warnings(action="ignore", category=ModelWarning):  # It needs no mesh.
            state = _start_state(load(text) if text and not path else load_model(path or None))
        for name in (*self._controlled, *start_joints):
            if name not in state:
                raise InvalidJoint(f"unknown joint {name!r}; choose from {choices(state)}")
        if len(start_joints) != len(start_positions):
            raise InvalidArgument("'start_joints' and 'start_positions' differ in length")
        state.update(zip(start_joints, start_positions))
        self._columns = {name: column for column, name in enumerate(state)}

        self._robots: list[tuple[Follower, deque[tuple[float, JointState]], Any]] = []
        for prefix in [f"{robot}/" if robot else "" for robot in robots or [""]]:
            follower = Follower(np.array(list(state.values())))
            for kind, topic, callback in (
                (JointTrajectory, "joint_trajectory", self._on_trajectory),
                (Float64MultiArray, "joint_command", self._on_command),
            ):
                self.create_subscription(kind, prefix + topic, partial(callback, follower), 10)
            publisher = self.create_publisher(JointState, prefix + "joint_states", 10)
            self._robots.append((follower, deque(), publisher))
        self.create_timer(1 / rate, self._publish)

    def _declare(self, name: str, default: Any, description: str) -> Any:
        descriptor = ParameterDescriptor(
            description=description, read_only=True, dynamic_typing=True
        )
        return self.declare_parameter(name, default, descriptor).value

    def _text(self, name: str, description: str) -> str:
        return str(self._declare(name, "", description))

    def _number(self, name: str, default: float, description: str) -> float:
        value = self._declare(name, default, description)
        if not isinstance(value, int | float) or not 0 <= value < math.inf:
            raise InvalidArgument(f"parameter {name!r} must be a number, 0 or more, not {value!r}")
        return float(value)

    def _list(self, name: str, kind: type, description: str) -> list[Any]:
        value = self._declare(name, None, description)
        try:
            return [kind(item) for item in ([value] if isinstance(value, str) else value or [])]
        except (TypeError, ValueError):
            raise InvalidArgument(
                f"parameter {name!r} must be a list of {kind.__name__}, not {value!r}"
            ) from None

    def _now(self) -> float:
        return float(1e-9 * self.get_clock().now().nanoseconds)

    def _on_trajectory(self, follower: Follower, message: JointTrajectory) -> None:
        now, joints = self._now(), self._controlled or self._columns
        if reason := rejection(message, joints, now, partial=not self._controlled):
            self.get_logger().error(f"Rejected a trajectory: {reason}.")
        else:
            follower.follow(message, [self._columns[name] for name in message.joint_names], now)

    def _on_command(self, follower: Follower, message: Float64MultiArray) -> None:
        joints = self._controlled or self._columns
        if len(message.data) != len(joints):
            self.get_logger().error(
                f"Rejected a command: {len(message.data)} values for {choices(joints)}."
            )
        else:
            follower.place([self._columns[name] for name in joints], message.data)

    def _publish(self) -> None:
        now, stamp = self._now(), self.get_clock().now().to_msg()
        for follower, history, publisher in self._robots:
            follower.advance(now)
            state = JointState(name=list(self._columns))
            state.position.frombytes(follower.position.tobytes())
            state.velocity.frombytes(follower.velocity.tobytes())
            if history and history[-1][0] > now:  # The clock jumped backwards.
                history.clear()
            history.append((now, state))
            while len(history) > 1 and history[1][0] <= now - self._lag:
                history.popleft()
            state = history[0][1]
            state.header.stamp = stamp
            publisher.publish(state)


def main(args: Sequence[str] | None = None) -> int:
    return run(SimNode, args)
