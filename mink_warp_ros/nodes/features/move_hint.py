"""Finds out whether a planned move would reach a pose at which tracking is stuck."""

import numpy as np

from mink_warp_ros.control.moves.goal import Goal
from mink_warp_ros.control.moves.manager import Moves
from mink_warp_ros.control.moves.plan_requests import Planning
from mink_warp_ros.nodes.context import Context

ADVICE = "A planned move can reach the target: send it to move_pose."
_PERIOD = 0.1  # s
_SAME = 2e-3  # m or quaternion units: the noise of a target that stands


class Advice:
    """It plans once for each target, for one robot at a time, and moves nothing."""

    def __init__(self, context: Context) -> None:
        if context.moves is None:
            return
        self._context = context
        self._tried: dict[int, np.ndarray] = {}
        self._trying: tuple[int, Planning] | None = None
        moves = context.moves
        context.node.create_timer(_PERIOD, lambda: self._look(moves), clock=context.steady_clock)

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
                if self._trying and self._trying[0] == robot:
                    self._trying[1].cancel()
                    self._trying = None
        if self._trying and self._trying[1].done():
            (robot, plan), self._trying = self._trying, None
            if plan.result().legs:
                statuses.advise(robot, ADVICE)
        if not self._trying and (untried := [r for r in stuck if r not in self._tried]):
            robot = untried[0]
            self._tried[robot] = targets[robot]
            self._trying = robot, moves.plan(robot, Goal(poses=targets[robot][None]))
