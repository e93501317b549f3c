"""Finds out whether a planned move would reach a pose at which tracking is stuck."""

from contextlib import suppress

import numpy as np

from mink_warp_ros.control.moves.goal import Goal
from mink_warp_ros.control.moves.manager import Moves
from mink_warp_ros.control.moves.move import Move
from mink_warp_ros.exceptions import MinkWarpError
from mink_warp_ros.nodes.context import Context
from mink_warp_ros.planning.sequence.segments import ToPose

ADVICE = "A planned move can reach the target: send it to move_pose."
_PERIOD = 0.1  # seconds between two looks at the robots
_SAME = 2e-3  # m or quaternion units: the noise of a target that stands


class MoveHint:
    """Adds `ADVICE` to the status of a robot that is stuck, if a preview reaches its target.

    It plans once for each target, for one robot at a time, and moves nothing.
    """

    def __init__(self, context: Context) -> None:
        self._context = context
        self._tried: dict[int, np.ndarray] = {}  # the targets of each robot that have been tried
        self._trying: Move | None = None
        if moves := context.moves:
            context.node.create_timer(
                _PERIOD, lambda: self._look(moves), clock=context.steady_clock
            )

    def _look(self, moves: Moves) -> None:
        controller, statuses = self._context.controller, self._context.statuses
        stuck = controller.stuck()
        if not (stuck or self._tried):
            return
        targets = controller.targets()[:, : len(self._context.frames)]
        for robot, target in list(self._tried.items()):
            if robot not in stuck or not np.allclose(target, targets[robot], 0, _SAME, True):
                del self._tried[robot]
                statuses.advise(robot, "")
                if self._trying and self._trying.robot == robot:
                    self._trying.cancel()
                    self._trying = None
        if self._trying and self._trying.is_over:
            if self._trying.trajectory:
                statuses.advise(self._trying.robot, ADVICE)
            self._trying = None
        if not self._trying and (untried := [r for r in stuck if r not in self._tried]):
            robot = untried[0]
            named = zip(self._context.frames, targets[robot].tolist())
            poses = {frame: pose for frame, pose in named if not np.isnan(pose[0])}
            with suppress(MinkWarpError):  # The planner is busy, or could not be built.
                self._trying = moves.preview(robot, Goal([ToPose(poses)]), controller.now())
                self._tried[robot] = targets[robot]
