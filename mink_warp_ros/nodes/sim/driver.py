"""One simulated controller on ROS: its command topics, and with `control_msgs` its action."""

import math
import random
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np
from builtin_interfaces.msg import Duration
from rclpy.action import CancelResponse, GoalResponse
from rclpy.node import Node
from rclpy.time import Time
from std_msgs.msg import Float64MultiArray
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from mink_warp_ros.control.drivers.wiring import Wiring
from mink_warp_ros.exceptions import InvalidArgument, InvalidJoint, choices
from mink_warp_ros.model.joints import Joints
from mink_warp_ros.nodes.config import controllers
from mink_warp_ros.nodes.core.rclpy_workarounds import DeferredActionServer
from mink_warp_ros.nodes.sim.controller import SimulatedArm, rejection
from mink_warp_ros.ros_parameters.specs import Values

_GRIP_TIME = Duration(nanosec=300_000_000)  # in which a gripper goes anywhere


class SimulatedDriver:
    """Runs some joints of a robot, as joint_trajectory_controller or a gripper's controller does.

    Args:
        wiring: With no joints, it runs any that a message names.
        names: All the robot's joints, in the order of the arm's state.

    Attributes:
        columns: Those of its own joints in that state.
        commanded_at: The time of its last command.
    """

    def __init__(
        self,
        node: Node,
        values: Values,
        robot: str,
        wiring: Wiring,
        tree: Joints,
        names: Sequence[str],
        arm: SimulatedArm,
        now: Callable[[], float],
    ) -> None:
        self.arm, self._node, self._now, self.wiring = arm, node, now, wiring
        self._names, self._joints = list(names), list(wiring.joints or names)
        if unknown := [name for name in self._joints if name not in names]:
            raise InvalidJoint(f"unknown joint {unknown[0]!r}; choose from {choices(names)}")
        self.columns = [self._names.index(name) for name in self._joints]
        self.commanded_at = -math.inf
        self._jitter, self._random = values["delivery_jitter"], random.Random(0)
        self._is_parallel = values["parallel_grippers"]
        self._fingers = (
            controllers.command_joints(values, wiring, tree) if wiring.is_gripper else []
        )
        self._goal: Any = None
        self._server: Any = None
        self._reports: Any = None
        stream = controllers.interface(values, robot, wiring, "joint_trajectory")
        if not wiring.is_gripper:
            commands = "commands" if wiring.name else "joint_command"
            commands = controllers.interface(values, robot, wiring, commands)
            node.create_subscription(JointTrajectory, stream, self._follow, 10)
            node.create_subscription(Float64MultiArray, commands, self._on_command, 10)
        if find_spec("control_msgs"):
            action = controllers.action(values, robot, wiring)
            self._offer(node.resolve_topic_name(stream).rpartition("/")[0], action)
        elif wiring.is_gripper:
            raise InvalidArgument("a gripper needs control_msgs")

    def place(self, names: Sequence[str], positions: Sequence[float]) -> None:
        """Commands those of the joints that it runs, from the next cycle on."""
        given = zip(names, positions)
        if own := {self._names.index(name): x for name, x in given if name in self._joints}:
            self.commanded_at = self._now()
            self.arm.advance(self.commanded_at)
            self.arm.place(list(own), list(own.values()))

    def report(self) -> None:
        """Publishes its state as of the arm's last cycle, and ends a goal that is through."""
        if self._reports and self._reports.get_subscription_count():
            state = self._reports.msg_type(joint_names=self._joints)
            state.header.stamp = Time(nanoseconds=round(self.arm.time * 1e9)).to_msg()
            rows = state.output.positions, state.reference.positions, state.reference.velocities
            for field, values in zip(rows, self.arm.report()[:, self.columns]):
                field.frombytes(values.tobytes())
            if hasattr(state, "speed_scaling_factor"):
                state.speed_scaling_factor = self.arm.factor
            self._reports.publish(state)
        if self._goal and self._goal.is_cancel_requested:
            self.place(self._names, self.arm.state[0].tolist())
            self._end("canceled")
        elif self._goal and self.arm.is_through:
            is_grip = hasattr(self._goal.request, "command")
            self._end("succeed", **({"reached_goal": True} if is_grip else {}))

    def destroy(self) -> None:
        if self._server:
            self._server.destroy()

    def _offer(self, namespace: str, action: str) -> None:
        from control_msgs import action as actions
        from control_msgs import msg

        gripper = "ParallelGripperCommand" if self._is_parallel else "GripperCommand"
        follows = not self.wiring.is_gripper or action.endswith("follow_joint_trajectory")
        self._kind = getattr(actions, "FollowJointTrajectory" if follows else gripper)
        self._server = DeferredActionServer(
            self._node,
            self._kind,
            action if self.wiring.name else f"{namespace}/follow_joint_trajectory",
            lambda _: self._kind.Result(),
            goal_callback=self._judge,
            handle_accepted_callback=self._on_goal,
            cancel_callback=lambda _: CancelResponse.ACCEPT,
        )
        if not self.wiring.is_gripper:
            kind, name = msg.JointTrajectoryControllerState, f"{namespace}/controller_state"
            self._reports = self._node.create_publisher(kind, name, 10)
        if self._reports and hasattr(msg, "SpeedScalingFactor"):  # Early control_msgs lack it.
            name = f"{namespace}/speed_scaling_input"
            self._node.create_subscription(msg.SpeedScalingFactor, name, self._on_factor, 10)

    def _on_factor(self, message: Any) -> None:
        if 0.0 <= message.factor < math.inf:
            self.arm.advance(self._now())
            self.arm.factor = message.factor

    def _trajectory(self, goal: Any) -> JointTrajectory:
        if not self.wiring.is_gripper:
            return goal.trajectory
        if hasattr(goal, "command"):
            point = JointTrajectoryPoint(time_from_start=_GRIP_TIME)
            given = np.atleast_1d(goal.command.position)
        elif goal.trajectory.points:  # Only its last point counts.
            last = goal.trajectory.points[-1]
            point = JointTrajectoryPoint(time_from_start=last.time_from_start)
            given = np.array(last.positions)
        else:
            return goal.trajectory
        # It has a position for each finger, or their sum.
        fingers = self._fingers[:1] if len(given) > 1 else self._fingers
        offset, ratio = np.sum([(joint.offset, joint.ratio) for joint in fingers], axis=0)
        point.positions = ((given[:1] - offset) / ratio).tolist()
        return JointTrajectory(joint_names=self._joints, points=[point])

    def _judge(self, goal: Any) -> GoalResponse:
        return GoalResponse.ACCEPT if self._accepts(self._trajectory(goal)) else GoalResponse.REJECT

    def _on_goal(self, handle: Any) -> None:
        if self._goal:
            self._end("abort")
        self._goal = handle
        handle.execute()
        self._deliver(self._trajectory(handle.request))

    def _end(self, how: str, **fields: Any) -> None:
        """Ends the goal by that method of its handle, with these fields in its result."""
        handle, self._goal = self._goal, None

        def conclude(_: Any) -> Any:
            getattr(handle, how)()
            return self._kind.Result(**fields)

        self._server.notify_execute(handle, conclude)

    def _accepts(self, message: JointTrajectory) -> bool:
        reason = rejection(message, self._joints, self._now(), partial=not self.wiring.joints)
        if reason:
            self._node.get_logger().error(f"Rejected a trajectory: {reason}.")
        return not reason

    def _follow(self, message: JointTrajectory) -> None:
        if self._accepts(message):
            self._deliver(message)

    def _deliver(self, message: JointTrajectory) -> None:
        columns = [self._names.index(name) for name in message.joint_names]
        self.commanded_at = self._now()
        self.arm.deliver(
            message, columns, self.commanded_at + self._random.uniform(0, self._jitter)
        )

    def _on_command(self, message: Float64MultiArray) -> None:
        if len(message.data) == len(self._joints):
            self.place(self._joints, message.data)
        else:
            count, joints = len(message.data), choices(self._joints)
            self._node.get_logger().error(f"Rejected a command: {count} values for {joints}.")
