"""The plans that rviz shows: each tool's path, a ghost at the goal, and a preview that plays."""

import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from geometry_msgs.msg import Point

from mink_warp_ros.control.moves.goal import LEAD_IN
from mink_warp_ros.control.moves.proposal import Proposal
from mink_warp_ros.nodes.context import Context
from mink_warp_ros.trajectory import Trajectory

_PATH_POINTS = 60
_PAUSE = 1.0  # Seconds for which a preview rests at its goal, before it plays again.


class _Shown(NamedTuple):
    plan: Trajectory
    since: float
    lines: list[list[Point]]  # A worker fills them in.


class Plans:
    """The plans of one controller's robots.

    A robot shows that of its move, or else of its proposal, or else of its last `plan_only` goal.

    Attributes:
        proposals: One for each robot. It is empty where no move can be made.
    """

    def __init__(self, context: Context) -> None:
        self._context = context
        moves, rows = context.moves, enumerate(context.controller.q)
        self.proposals = {robot: Proposal(moves, robot, q) for robot, q in rows} if moves else {}
        self._running: dict[int, Trajectory] = {}
        self._shown: dict[int, _Shown] = {}

    def update(self) -> None:
        """Notes which plans are to be shown now."""
        context = self._context
        self._running = context.moves.plans() if context.moves else {}
        proposed = {robot: each.plan for robot, each in self.proposals.items() if each.plan}
        for robot in (*self._running, *proposed):
            context.previews.pop(robot, None)
        plans = context.previews | proposed | self._running
        self._shown = {robot: self._show(robot, plan) for robot, plan in plans.items()}

    def lines(self, robot: int) -> list[list[Point]]:
        """Returns the path of each tool, in the model's coordinates."""
        return self._shown[robot].lines if robot in self._shown else []

    def ghosts(self, robot: int) -> Iterator[tuple[str, np.ndarray]]:
        """Yields the namespace of each ghost, and the positions of its commanded joints."""
        if robot not in self._shown:
            return
        plan, since, _ = self._shown[robot]
        robot_model = self._context.robot_model
        here = self._context.controller.q[robot, robot_model.addresses]
        if robot in self._running or robot_model.distance(here, plan.knots[0, 0]) <= LEAD_IN:
            yield "goal", plan.knots[-1, 0]
        if plan is self.proposals[robot].plan:
            played = (time.monotonic() - since) % (plan.duration + _PAUSE)
            if played < plan.duration:
                yield "preview", plan.at(played)[0][0]

    def sentences(self, robot: int) -> Iterator[str]:
        """Yields what there is to say of the robot's proposal."""
        if (proposal := self.proposals.get(robot)) and (proposal.plan or proposal.failure):
            yield f"Preview: {proposal.failure or 'right-click the handle to run it.'}"

    def _show(self, robot: int, plan: Trajectory) -> _Shown:
        old = self._shown.get(robot)
        if old and old.plan is plan:
            return old
        new = _Shown(plan, time.monotonic(), list(old.lines if old else ()))  # Or they would blink.
        q = self._context.controller.q[robot].tolist()
        self._context.workers.submit(self._fill_lines, new, q)
        return new

    def _fill_lines(self, shown: _Shown, q: list[float]) -> None:
        robot_model, offsets = self._context.robot_model, self._context.controller.settings.offsets
        samples = shown.plan.at(np.linspace(0.0, shown.plan.duration, _PATH_POINTS))[0].tolist()
        poses = [robot_model.poses(offsets, robot_model.qpos(q, q, x)) for x in samples]
        paths = list(zip(*poses))[: len(offsets)]
        shown.lines[:] = [[Point(x=x, y=y, z=z) for *_, x, y, z in path] for path in paths]
