"""What the actions `move` and `sequence` share: goals to `Moves`, and feedback and results back."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

from rclpy.action import CancelResponse

from mink_warp_ros.control.moves.goal import Outcome
from mink_warp_ros.control.moves.manager import Moves
from mink_warp_ros.control.moves.move import COMPILING, PLANNING, Move
from mink_warp_ros.exceptions import MinkWarpError
from mink_warp_ros.nodes.context import Context
from mink_warp_ros.nodes.core.results import Results
from mink_warp_ros.nodes.messages.geometry import topic
from mink_warp_ros.nodes.messages.trajectory import trajectory_points

_POINTS_AT_ONCE = 100  # of a result's trajectory. Writing them takes a millisecond or two.


@dataclass(eq=False)
class _OpenGoal:
    """A goal whose move is not over."""

    handle: Any
    move: Move
    reported_at: float = -math.inf  # the controller's time of the last feedback
    segment: int | None = None  # that of the move, then


class GoalServer(ABC):
    """Serves an action for each robot."""

    ACTION: Any
    NAME: str
    FEEDBACK_GAP: float  # seconds between two messages of feedback, within one segment

    def __init__(self, context: Context) -> None:
        self._context = context
        self._open: list[_OpenGoal] = []
        self._results = results = Results(context)
        self._servers = [
            results.serve(
                self.ACTION, topic(robot, self.NAME), partial(self._on_goal, index), self._on_cancel
            )
            for index, robot in enumerate(context.robots)
        ]
        context.loop.after_tick.append(self._report)

    @abstractmethod
    def accept(self, moves: Moves, robot: int, request: Any) -> Move:
        """Starts or previews a goal. Raises `MinkWarpError` if it is malformed."""

    @abstractmethod
    def feedback(self, move: Move) -> Any:
        """Returns the message of a move's progress."""

    def result(self, cause: Move | MinkWarpError) -> Any:
        """Returns the result of a move or a refusal, with the fields that only this action has."""
        return self.ACTION.Result()

    def _on_goal(self, robot: int, handle: Any) -> None:
        context, request = self._context, handle.request
        try:
            move = self.accept(context.require_moves(), robot, request)
        except MinkWarpError as error:
            result = self.result(error)
            result.code, result.message = Outcome.REJECTED, refuse(context, robot, error)
            self._send(robot, handle, result)
            return
        self._open.append(_OpenGoal(handle, move))
        if not request.plan_only:
            context.previews.pop(robot, None)
            context.loop.accepted(robot, hurry=False)
        elif move.state is not PLANNING:  # `ik_status` shows no preview.
            cause = (
                "the compiler" if move.state is COMPILING else "joint states, obstacles or a thread"
            )
            context.node.get_logger().info(f"A plan_only goal is waiting for {cause}.")

    def _on_cancel(self, handle: Any) -> CancelResponse:
        is_canceled = any(goal.handle is handle and goal.move.cancel() for goal in self._open)
        return CancelResponse.ACCEPT if is_canceled else CancelResponse.REJECT

    def _report(self) -> None:
        """Sends the feedback and the results that are due after a tick."""
        context, now = self._context, self._context.controller.time
        for goal in self._open.copy():
            move, plan_only = goal.move, goal.handle.request.plan_only
            if plan_only and context.loop.is_leaving:
                move.end(Outcome.STOPPED, "The node is shutting down.")
            has_news = move.outcome is Outcome.SUCCEEDED or move.segment != goal.segment
            if not plan_only and (has_news or now >= goal.reported_at + self.FEEDBACK_GAP):
                goal.reported_at, goal.segment = now, move.segment
                goal.handle.publish_feedback(self.feedback(move))
            if move.is_over:
                self._open.remove(goal)
                result = self.result(move)
                result.code, result.message = move.outcome, move.sentence
                points: Iterator[Any] = iter(())
                if move.trajectory:
                    result.trajectory.joint_names = context.robot_model.joints
                    points = trajectory_points(move.trajectory)
                    if plan_only:
                        context.previews[move.robot] = move.trajectory
                self._write(move.robot, goal.handle, result, points)

    def _write(self, robot: int, handle: Any, result: Any, points: Iterator[Any]) -> None:
        """Adds the points to a result, and sends it.

        A long trajectory is written in slices, each a task of the node's executor. So it delays no
        tick, and waits for no worker.
        """
        node = self._context.node
        try:
            written = list(islice(points, _POINTS_AT_ONCE))
            result.trajectory.points.extend(written)
            if len(written) == _POINTS_AT_ONCE:
                node.executor.create_task(self._write, robot, handle, result, points)
                return
        except Exception as error:  # Whatever it is, the client is waiting to hear.
            sentence = f"{result.message} But its result could not be written: {error!r}."
            node.get_logger().error(sentence)
            result = self.ACTION.Result(code=Outcome.FAULT, message=sentence)
        self._send(robot, handle, result)

    def _send(self, robot: int, handle: Any, result: Any) -> None:
        self._results.send(self._servers[robot], handle, result, result.code == Outcome.SUCCEEDED)


def refuse(context: Context, robot: int, error: MinkWarpError) -> str:
    """Shows a refusal in the robot's status, and returns its sentence."""
    sentence = f"A move was refused: {error}."
    context.statuses.reject(robot, sentence)
    return sentence
