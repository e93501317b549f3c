"""Runs MoveIt's goals on the node's controllers, and shows plans in rviz."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from moveit_msgs.msg import DisplayTrajectory, RobotState, RobotTrajectory

from mink_warp_ros.control.controller import Controller
from mink_warp_ros.control.move_group.execution.errands import Errands
from mink_warp_ros.control.moves.goal import LEAD_IN, Goal
from mink_warp_ros.control.moves.move import Move
from mink_warp_ros.pose.inputs import read_number

if TYPE_CHECKING:
    from mink_warp_ros.nodes.move_group.context import MoveGroupContext

_TOLERANCE = "trajectory_execution.allowed_start_tolerance"


class Runner:
    """The node's `errands`, and the publisher of `display_planned_path`."""

    def __init__(self, context: "MoveGroupContext") -> None:
        self._contexts = {each.controller: each for each in context.contexts}
        self._model_id = context.semantics.name
        tolerance = read_number(context.given.get(_TOLERANCE, LEAD_IN), _TOLERANCE, 0.0)
        self.errands = Errands([*self._contexts], self._begin, tolerance or math.inf)
        self._displays = context.node.create_publisher(
            DisplayTrajectory, "display_planned_path", 10
        )

    def display(self, trajectories: Sequence[RobotTrajectory], start: RobotState) -> None:
        """Shows a plan to whoever listens. Any thread may call it."""
        if self._displays.get_subscription_count():
            message = DisplayTrajectory(model_id=self._model_id, trajectory_start=start)
            message.trajectory.extend(trajectories)
            self._displays.publish(message)

    def _begin(self, controller: Controller, goal: Goal) -> Move:
        context = self._contexts[controller]
        move = context.require_moves().start(0, goal, controller.now())
        context.statuses.accept(0)
        return move
