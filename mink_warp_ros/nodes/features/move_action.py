"""The `move` action and the `move_pose` topic of each robot."""

from functools import partial

from geometry_msgs.msg import PoseStamped

from mink_warp_ros import action
from mink_warp_ros.control.moves.goal import Goal
from mink_warp_ros.control.moves.manager import Moves
from mink_warp_ros.control.moves.move import Move
from mink_warp_ros.exceptions import MinkWarpError
from mink_warp_ros.nodes.context import Context
from mink_warp_ros.nodes.features.goal_server import GoalServer, refuse
from mink_warp_ros.nodes.messages.geometry import topic
from mink_warp_ros.nodes.messages.move_goal import read_goal, read_poses
from mink_warp_ros.planning.sequence.segments import ToPose


class MoveAction(GoalServer):
    """Serves the action, and listens to the topic."""

    ACTION, NAME, FEEDBACK_GAP = action.Move, "move", 0.05

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        for index, robot in enumerate(context.robots):
            on_pose = partial(move_to_pose, context, index, 0)
            context.node.create_subscription(PoseStamped, topic(robot, "move_pose"), on_pose, 10)

    def accept(self, moves: Moves, robot: int, request: action.Move.Goal) -> Move:
        begin = moves.preview if request.plan_only else moves.start
        goal = read_goal(self._context, robot, request)
        return begin(robot, goal, self._context.controller.now())

    def feedback(self, move: Move) -> action.Move.Feedback:
        return action.Move.Feedback(fraction=move.fraction)


def move_to_pose(context: Context, robot: int, frame: int, message: PoseStamped) -> None:
    """Starts a planned move of the frame of that index. `ik_status` says what becomes of it."""
    try:
        moves = context.require_moves()
        (poses,) = read_poses(context, robot, [message], frame)
        moves.start(robot, Goal([ToPose(poses)]), context.controller.now())
    except MinkWarpError as error:
        refuse(context, robot, error)
    else:
        context.loop.accepted(robot, hurry=False)
