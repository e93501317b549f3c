"""The actions `execute_trajectory`, `move_action` and `sequence_move_group`, and `stop`."""

import math
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from moveit_msgs.action import ExecuteTrajectory, MoveGroup, MoveGroupSequence
from moveit_msgs.msg import PlanningOptions, RobotState, RobotTrajectory
from rclpy.action import CancelResponse
from std_msgs.msg import String

from mink_warp_ros.control.move_group.codes import ErrorCode, Refusal
from mink_warp_ros.control.move_group.execution.errands import Errand, Order, Part, Phase, Prepared
from mink_warp_ros.control.moves.goal import Outcome
from mink_warp_ros.control.moves.plan_requests import Job
from mink_warp_ros.nodes.config.moveit.settings import executes
from mink_warp_ros.nodes.core.results import Results
from mink_warp_ros.nodes.move_group.context import MoveGroupContext
from mink_warp_ros.nodes.move_group.planner import Answer
from mink_warp_ros.nodes.move_group.trajectories import read_parts, robot_trajectory

_REPLANS = 5  # MoveIt's number of attempts, for a goal that leaves it at 0


class _Reply(NamedTuple):
    """A plan, as a result holds it."""

    start: RobotState
    trajectories: list[RobotTrajectory]
    seconds: float


@dataclass(eq=False)
class _OpenGoal:
    kind: Any
    handle: Any
    errand: Errand
    phase: Phase | None = None  # the last that was sent as feedback


class Actions:
    """Serves the actions. A result has both MoveIt's code and the matching status."""

    def __init__(self, context: MoveGroupContext) -> None:
        self._context, self._errands = context, context.runner.errands
        self._may_execute = executes(context.given)
        self._open: list[_OpenGoal] = []
        self._results = Results(context.first)
        names = "execute_trajectory", "move_action", "sequence_move_group"
        self._servers = {
            kind: self._results.serve(kind, name, partial(self._on_goal, kind), self._on_cancel)
            for kind, name in zip((ExecuteTrajectory, MoveGroup, MoveGroupSequence), names)
        }
        context.node.create_subscription(String, "trajectory_execution_event", self._on_event, 10)
        for each in context.contexts:
            each.loop.after_tick.append(self._report)

    def _on_event(self, message: String) -> None:
        if message.data != "stop":
            self._context.node.get_logger().warning(f"Unknown execution event {message.data!r}.")
            return
        self._errands.stop()
        for each in self._context.contexts:
            each.loop.stop()

    def _on_goal(self, kind: Any, handle: Any) -> None:
        try:
            errand = self._errands.start(self._order(kind, handle.request))
        except Refusal as refusal:
            self._answer(kind, handle, kind.Result(), refusal.code, str(refusal))
            return
        self._open.append(_OpenGoal(kind, handle, errand))
        self._report()

    def _on_cancel(self, handle: Any) -> CancelResponse:
        errands = (goal.errand for goal in self._open if goal.handle is handle)
        is_canceled = any(each.end(Outcome.CANCELED, "The goal was canceled.") for each in errands)
        return CancelResponse.ACCEPT if is_canceled else CancelResponse.REJECT

    def _order(self, kind: Any, goal: Any) -> Order:
        context = self._context
        if not (
            self._may_execute or (kind is not ExecuteTrajectory and goal.planning_options.plan_only)
        ):
            cause = "The goal was refused: 'allow_trajectory_execution' is false."
            raise Refusal(ErrorCode.CONTROL_FAILED, cause)
        if kind is ExecuteTrajectory:
            issued = context.planner.issued
            read = read_parts(goal.trajectory, context.first.ros_time())
            parts = [
                Part(names, points, issued.backdrop(names, points)) for names, points, _ in read
            ]
            return Order(parts, allowed=list(goal.controller_names))
        options: PlanningOptions = goal.planning_options
        if options.replan and not 0.0 <= options.replan_delay < math.inf:
            raise Refusal(ErrorCode.FAILURE, f"The replan_delay cannot be {options.replan_delay}.")
        plan = context.planner.plan if kind is MoveGroup else context.planner.plan_sequence
        ask = partial(plan, goal.request, options.planning_scene_diff, not options.plan_only)
        attempts = options.replan_attempts if options.replan_attempts > 0 else _REPLANS
        return Order(
            plan=partial(self._plan, ask),
            plan_only=options.plan_only,
            replans=(attempts - 1) * options.replan,
            delay=options.replan_delay,
        )

    def _plan(self, ask: Callable[[], Job[Answer]]) -> Job[Prepared]:
        """Asks for a plan. Its worker also writes the messages, and then wakes the node."""
        job, prepared = ask(), Future[Prepared]()
        prepared.set_running_or_notify_cancel()

        def finish(future: Future[Answer]) -> None:
            try:
                prepared.set_result(self._prepared(future.result()))
            except Exception as error:  # Whatever it is, the client is waiting to hear.
                prepared.set_exception(error)
            if executor := self._context.node.executor:
                executor.create_task(self._report)

        job.future.add_done_callback(finish)
        return Job(prepared, job.stop)

    def _prepared(self, answer: Answer) -> Prepared:
        context = self._context
        parts = [Part(each.names, each.trajectory, answer.backdrop) for each in answer.motions]
        messages = [robot_trajectory(*part[:2], context.semantics.model_frame) for part in parts]
        context.runner.display(messages, answer.start)
        remark = answer.remark and f"{answer.remark[0].upper()}{answer.remark[1:]}."
        return Prepared(parts, _Reply(answer.start, messages, answer.seconds), remark)

    def _report(self) -> None:
        """Goes on with the errands, and sends the feedback and the results that are due."""
        if self._context.first.loop.is_leaving:
            self._errands.stop("The node is shutting down.")
        self._errands.step()
        for goal in self._open.copy():
            kind, errand = goal.kind, goal.errand
            if errand.phase is not goal.phase:
                goal.phase = errand.phase
                goal.handle.publish_feedback(kind.Feedback(state=errand.phase.name))
            if errand.phase is Phase.IDLE:
                assert errand.code
                self._open.remove(goal)
                result = _result(goal)
                self._answer(kind, goal.handle, result, errand.code, errand.sentence)

    def _answer(self, kind: Any, handle: Any, result: Any, code: ErrorCode, sentence: str) -> None:
        field, node = getattr(result, "response", result).error_code, self._context.node
        field.val, field.message, field.source = int(code), sentence, node.get_name()
        if code is ErrorCode.SUCCESS:
            node.get_logger().info(sentence)
        else:  # Most clients show only the code.
            node.get_logger().warning(f"{code.name}: {sentence}")
        self._results.send(self._servers[kind], handle, result, code is ErrorCode.SUCCESS)


def _result(goal: _OpenGoal) -> Any:
    """Returns a goal's result, but for its code."""
    errand, result = goal.errand, goal.kind.Result()
    if errand.prepared is None:
        return result
    start, trajectories, seconds = errand.prepared.reply
    if goal.kind is MoveGroupSequence:
        response = result.response
        response.sequence_start, response.planning_time = start, float(seconds)
        response.planned_trajectories = trajectories
        return result
    result.trajectory_start, result.planning_time = start, float(seconds)
    if errand.has_run or goal.handle.request.planning_options.plan_only:
        (result.planned_trajectory,) = trajectories
    if errand.has_run and errand.code is ErrorCode.SUCCESS:
        result.executed_trajectory = result.planned_trajectory
    return result
