"""The `sequence` action of each robot."""

from builtin_interfaces.msg import Time

from mink_warp_ros.action import Sequence
from mink_warp_ros.control.moves.manager import Moves
from mink_warp_ros.control.moves.move import Move
from mink_warp_ros.exceptions import MinkWarpError
from mink_warp_ros.nodes.config import robot as robot_parameters
from mink_warp_ros.nodes.context import Context
from mink_warp_ros.nodes.features.goal_server import GoalServer
from mink_warp_ros.nodes.messages.sequence_goal import read_sequence, read_start


class SequenceAction(GoalServer):
    """Serves the action."""

    ACTION, NAME, FEEDBACK_GAP = Sequence, "sequence", 0.015

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._states = robot_parameters.named_states(context.robot_model.model, context.parameters)

    def accept(self, moves: Moves, robot: int, request: Sequence.Goal) -> Move:
        context = self._context
        start, goal = (
            read_start(context, request),
            read_sequence(context, robot, request, self._states),
        )
        if request.plan_only:
            return moves.preview(robot, goal, context.controller.now(), start)
        return moves.start(robot, goal, context.controller.now())

    def feedback(self, move: Move) -> Sequence.Feedback:
        context = self._context
        assert context.moves
        segment, distance = context.moves.progress(move)
        measured_at = context.controller.measured_at(move.robot, context.ros_time())
        sec, nanosec = divmod(round(1e9 * measured_at), 10**9)
        return Sequence.Feedback(
            stamp=Time(sec=sec, nanosec=nanosec),
            segment=segment,
            distance=float(distance),
            fraction=float(move.fraction),
        )

    def result(self, cause: Move | MinkWarpError) -> Sequence.Result:
        segment = getattr(cause, "segment", None)
        result = Sequence.Result(failed_segment=-1 if segment is None else segment)
        if isinstance(cause, Move) and cause.course:
            result.choices.extend(cause.course.choices)
            result.times.extend(cause.times)
        return result
