"""The `move` action and `move_pose`, for each robot."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from geometry_msgs.msg import PoseStamped
from rclpy.action import ActionServer, CancelResponse

from mink_warp_ros import action
from mink_warp_ros.control.moves.goal import LONGEST_WAIT, Goal, Move, Outcome
from mink_warp_ros.control.moves.plan_requests import Plan, Planning
from mink_warp_ros.exceptions import MinkWarpError
from mink_warp_ros.nodes.context import Context
from mink_warp_ros.nodes.core.jobs import MAX_PENDING
from mink_warp_ros.nodes.messages.geometry import topic
from mink_warp_ros.nodes.messages.move_goal import read_goal, read_poses, trajectory_message

_FEEDBACK_GAP = 0.05  # s
_SENDING = 0.3  # s that rclpy gets to send a result, before the node exits
_RESULT_KEPT = 60  # s for which a client may still ask for it


@dataclass(eq=False)
class _Accepted:
    """A goal that has no result yet.

    With `plan_only` the robot ignores it, and it gets a `plan` once the scene is ready.
    """

    robot: int
    handle: Any
    move: Move
    plan_only: bool = False
    accepted_at: float = 0.0
    plan: Planning | None = None
    reported_at: float = -1.0


class _Server(ActionServer):
    """A goal can be marked as executing without running a callback.

    Jazzy's `EventsExecutor` cannot await, so no callback may wait for a move. Each goal gets its
    own, through `notify_execute`, once its result is known.
    """

    def notify_execute(self, goal_handle: Any, execute_callback: Any) -> None:
        if execute_callback:
            super().notify_execute(goal_handle, execute_callback)


class MoveServer:
    """A goal that is malformed is accepted and then aborted, since a rejection carries no cause."""

    def __init__(self, context: Context) -> None:
        self._context, self._accepted, self._answering = context, list[_Accepted](), 0
        self._servers, self._answered_at = [], -math.inf
        context.moves  # noqa: B018  (compiles)
        for index, robot in enumerate(context.robots):
            on_pose = partial(move_to_pose, context, index, 0)
            context.node.create_subscription(PoseStamped, topic(robot, "move_pose"), on_pose, 10)
            server = _Server(
                context.node,
                action.Move,
                topic(robot, "move"),
                lambda _: action.Move.Result(),
                handle_accepted_callback=partial(self._on_goal, index),
                cancel_callback=self._on_cancel,
                result_timeout=_RESULT_KEPT,
            )
            context.cleanup.callback(server.destroy)
            self._servers.append(server)
        context.loop.after_tick.append(self._report)
        context.loop.unfinished.append(self._is_busy)

    def _is_busy(self) -> bool:
        sending = time.monotonic() < self._answered_at + _SENDING
        return bool(self._accepted or self._answering or sending)

    def _on_goal(self, robot: int, handle: Any) -> None:
        context, request, now = self._context, handle.request, self._context.controller.now()
        handle.execute()
        plan = None
        try:
            moves, goal = context.require_moves(), read_goal(context, robot, request)
            if not request.plan_only:
                move = moves.start(robot, goal, now)
            elif sum(each.plan_only for each in self._accepted) < MAX_PENDING:
                move = Move(goal)
                plan = None if context.controller.halt_status() else moves.plan(robot, goal)
            else:
                raise MinkWarpError(f"busy: {MAX_PENDING} plans are in progress")
        except MinkWarpError as error:
            sentence = f"A move was refused: {error}."
            context.statuses.reject(robot, sentence)
            move = Move(Goal(), outcome=Outcome.REJECTED, sentence=sentence)
            self._answer(_Accepted(robot, handle, move))
            return
        self._accepted.append(_Accepted(robot, handle, move, request.plan_only, now, plan))
        if not request.plan_only:
            context.loop.accepted(robot, hurry=False)

    def _on_cancel(self, handle: Any) -> CancelResponse:
        for each in self._accepted:
            if each.handle is handle and each.move.outcome is None:
                sentence = "The move was canceled."
                if each.plan_only:
                    _give_up(each, Outcome.CANCELED, sentence)
                else:
                    self._context.require_moves().end(each.robot, Outcome.CANCELED, sentence)
                return CancelResponse.ACCEPT
        return CancelResponse.REJECT

    def _report(self) -> None:
        now = self._context.controller.time
        for each in self._accepted.copy():
            move = each.move
            if each.plan_only and not move.is_over:
                self._preview(each, now)
            ended_well = move.outcome is Outcome.SUCCEEDED
            if not each.plan_only and (ended_well or now >= each.reported_at + _FEEDBACK_GAP):
                each.reported_at = now
                each.handle.publish_feedback(action.Move.Feedback(fraction=move.fraction))
            if move.is_over:
                self._accepted.remove(each)
                self._answer(each)

    def _preview(self, each: _Accepted, now: float) -> None:
        """It waits for the scene as a move does, or its plan could lead through an obstacle."""
        context = self._context
        if context.loop.is_leaving:
            _give_up(each, Outcome.STOPPED, "The node is shutting down.")
        elif each.plan:
            if each.plan.done():
                self._take_plan(each.robot, each.move, each.plan.result())
        elif halt := context.controller.halt_status():
            if now > each.accepted_at + LONGEST_WAIT:
                _give_up(each, Outcome.FAULT, halt[1])
        else:
            try:
                each.plan = context.require_moves().plan(each.robot, each.move.goal)
            except MinkWarpError as error:
                _give_up(each, Outcome.REJECTED, f"A move was refused: {error}.")

    def _take_plan(self, robot: int, move: Move, plan: Plan) -> None:
        move.is_over = True
        if plan.legs:
            move.trajectory = self._context.previews[robot] = plan.legs[-1].route.plan
            move.outcome, move.sentence = Outcome.SUCCEEDED, plan.success("The move is planned.")
        else:
            move.outcome, move.sentence = Outcome.NOT_PLANNED, plan.refusal

    def _answer(self, accepted: _Accepted) -> None:
        """A worker writes the result, since a long trajectory would delay a tick."""
        context, move, server = self._context, accepted.move, self._servers[accepted.robot]
        result = action.Move.Result(message=move.sentence)
        if move.outcome is not None:
            result.code = int(move.outcome)

        def conclude(handle: Any) -> action.Move.Result:
            self._answering, self._answered_at = self._answering - 1, time.monotonic()
            ending: Callable[[], None] = (
                handle.canceled if handle.is_cancel_requested else handle.abort
            )
            (handle.succeed if move.outcome is Outcome.SUCCEEDED else ending)()
            return result

        def write() -> None:
            if move.trajectory:
                result.trajectory = trajectory_message(context.robot_model.joints, move.trajectory)
            server.notify_execute(accepted.handle, conclude)

        self._answering += 1
        context.workers.submit(write)


def _give_up(preview: _Accepted, outcome: Outcome, sentence: str) -> None:
    if preview.plan:
        preview.plan.cancel()
    preview.move.outcome, preview.move.sentence, preview.move.is_over = outcome, sentence, True


def move_to_pose(context: Context, robot: int, frame: int, message: PoseStamped) -> None:
    """Starts a planned move of one frame. `ik_status` says what becomes of it."""
    try:
        moves = context.require_moves()
        goal = Goal(poses=read_poses(context, robot, [message], False, frame))
    except MinkWarpError as error:
        context.statuses.reject(robot, f"A move was refused: {error}.")
    else:
        moves.start(robot, goal, context.controller.now())
        context.loop.accepted(robot, hurry=False)
