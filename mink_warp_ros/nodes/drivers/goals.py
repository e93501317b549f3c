"""Sends a driver's tickets to its action, and writes the answers back. It needs `control_msgs`."""

import time
from functools import partial
from importlib.util import find_spec
from typing import Any

from action_msgs.msg import GoalStatus
from rclpy.action import ActionClient

from mink_warp_ros.control.drivers.driver import NOTICE, Answer, Driver, Ticket
from mink_warp_ros.nodes.config.controllers import command_joints
from mink_warp_ros.nodes.context import Context
from mink_warp_ros.nodes.messages.trajectory import trajectory_points
from mink_warp_ros.trajectory import Trajectory

_GOAL_TOLERANCE_VIOLATED = -5
_ANSWERS = {
    GoalStatus.STATUS_SUCCEEDED: Answer.SUCCEEDED,
    GoalStatus.STATUS_CANCELED: Answer.CANCELED,
}


class GoalClient:
    """The client of a `FollowJointTrajectory`, `GripperCommand` or `ParallelGripperCommand` action.

    It is made once a server shows in the graph, which also tells its type.

    Attributes:
        is_usable: Whether `control_msgs` is installed.
    """

    def __init__(self, context: Context, driver: Driver, name: str) -> None:
        self._context, self._driver, self._name = context, driver, name
        values, wiring, tree = context.parameters, driver.wiring, context.robot_model.tree
        self._effort = values.get(f"controller.{wiring.name}.max_effort", 0.0)
        self._speed = values.get(f"controller.{wiring.name}.max_velocity", 0.0)
        self._fingers = command_joints(values, wiring, tree) if wiring.is_gripper else []
        self.is_usable = find_spec("control_msgs") is not None
        driver.describe(notice=0.0 if context.simulated else NOTICE)
        self._client: Any = None
        self._kind: Any = None
        self._handles: dict[Ticket, Any] = {}  # of the goals that are open; None until accepted

    def look(self) -> tuple[bool, bool]:
        """Returns whether a server is in the graph, and whether it can be sent a goal."""
        node, feedback = self._context.node, f"{self._name}/_action/feedback"
        is_offered = node.count_publishers(feedback) > 0
        if is_offered and self.is_usable and self._client is None:
            from control_msgs import action

            for server in node.get_publishers_info_by_topic(feedback):
                kind = server.topic_type.rpartition("/")[2].removesuffix("_FeedbackMessage")
                is_right = self._driver.wiring.is_gripper or "Gripper" not in kind
                self._kind = getattr(action, kind, None) if is_right else None
            if self._kind:
                self._client = ActionClient(node, self._kind, self._name)
                self._context.cleanup.callback(self._client.destroy)
        return is_offered, bool(self._client and self._client.server_is_ready())

    def send(self, ticket: Ticket) -> None:
        """Sends a new ticket's goal, or cancels a withdrawn one's."""
        if not ticket.is_withdrawn:
            self._handles[ticket] = None
            goal = self._goal(ticket)
            if not self._context.simulated:
                time.sleep(max(ticket.leaves_at - self._context.controller.now(), 0.0))
            ticket.leaves_at = self._context.controller.now()
            answer = self._client.send_goal_async(goal)
            answer.add_done_callback(partial(self._on_answer, ticket))
        elif handle := self._handles.get(ticket):
            handle.cancel_goal_async()
        elif ticket not in self._handles and ticket.is_open:  # It has never left.
            ticket.answer = Answer.CANCELED

    def _goal(self, ticket: Ticket) -> Any:
        goal, joints = self._kind.Goal(), list(self._driver.wiring.joints)
        trajectory = ticket.trajectory
        if fingers := self._fingers:
            joints, knots = [x.name for x in fingers], trajectory.knots * [x.ratio for x in fingers]
            knots[:, 0] += [x.offset for x in fingers]
            trajectory = Trajectory(trajectory.times, knots)
        if hasattr(goal, "trajectory"):
            stamp = goal.trajectory.header.stamp
            stamp.sec, stamp.nanosec = divmod(ticket.stamp, 10**9)
            goal.trajectory.joint_names = joints
            goal.trajectory.points.extend(trajectory_points(trajectory))
        elif hasattr(goal.command, "name"):
            goal.command.name, goal.command.position = joints, trajectory.knots[0, 0].tolist()
            goal.command.effort = [self._effort] if self._effort else []
            goal.command.velocity = [self._speed] if self._speed else []
        else:
            goal.command.position = float(trajectory.knots[0, 0].sum())
            goal.command.max_effort = self._effort
        return goal

    def _on_answer(self, ticket: Ticket, future: Any) -> None:
        if not (handle := future.result()).accepted:
            ticket.answer = Answer.REJECTED
            del self._handles[ticket]
            return
        ticket.answer = Answer.ACCEPTED
        self._handles[ticket] = handle
        handle.get_result_async().add_done_callback(partial(self._on_result, ticket))
        if ticket.is_withdrawn:
            handle.cancel_goal_async()

    def _on_result(self, ticket: Ticket, future: Any) -> None:
        status, result = future.result().status, future.result().result
        ticket.answer = _ANSWERS.get(status, Answer.ABORTED)
        error_code = getattr(result, "error_code", 0)
        if ticket.answer is Answer.SUCCEEDED and error_code:
            ticket.answer = Answer.ABORTED
        ticket.detail = getattr(result, "error_string", "")
        # A trajectory controller's hand that closes on a part stops short of its goal.
        is_short = self._driver.wiring.is_gripper and error_code == _GOAL_TOLERANCE_VIOLATED
        ticket.has_stalled = getattr(result, "stalled", is_short)
        del self._handles[ticket]
