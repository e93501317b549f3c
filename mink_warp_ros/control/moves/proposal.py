"""A goal that a person places by hand, looks at, and may then have the robot run."""

import math
from collections.abc import Mapping

import numpy as np

from mink_warp_ros.control.moves.goal import GivenTrajectory, Goal
from mink_warp_ros.control.moves.manager import Moves
from mink_warp_ros.control.moves.move import COMPILING, Move
from mink_warp_ros.exceptions import MinkWarpError
from mink_warp_ros.planning.sequence.segments import ToJoints, ToPose
from mink_warp_ros.trajectory import Trajectory
from mink_warp_ros.transforms import WxyzXyz

RECHECK = 1.0  # Seconds between two proofs of a plan that is shown, or two tries for one.
_PATIENCE = 0.5  # Seconds for which a plan to an earlier goal may delay that to the latest.
_REST = 5  # After a slow answer, the planner rests for this many times as long.
_THERE = 2e-3  # rad, m or quaternion units. A smaller difference is no motion.


class Proposal:
    """One robot's proposed move, whose preview is kept up to date. Only `run` moves the robot.

    The planner's workers do the work, one plan at a time. A plan is kept for as long as it stays
    clear, starts where the robot is and ends on the goal, so the motion that runs is the one that
    was looked at. `now` is the controller's time, in seconds.

    Args:
        q: A live view of the robot's configuration.

    Attributes:
        poses: The goal's tool poses by frame, in the model's coordinates. Empty without a goal.
        speed: The goal's share of the velocity limits. None is that of the settings.
        plan: The latest preview. For a moment after a change, it leads to the earlier goal.
        failure: Why there is no plan, if that is known.
    """

    def __init__(self, moves: Moves, robot: int, q: np.ndarray) -> None:
        self._moves, self._robot, self._q = moves, robot, q
        self.poses: dict[str, WxyzXyz] = {}
        self.speed: float | None = None
        self.plan: Trajectory | None = None
        self.failure = ""
        self._goal: Goal | None = None
        self._answered: Goal | None = None  # The goal that `plan` or `failure` is about.
        self._asked: Goal | None = None  # The one that `_preview` is about.
        self._preview: Move | None = None
        self._asked_at = self._due = -math.inf
        self._asked_q = q.copy()  # The configuration at the last question.
        self._ends: dict[str, WxyzXyz] = {}  # Where `plan` left the tools, when it was made.

    def aim(self, poses: Mapping[str, WxyzXyz], joints: Mapping[str, float] | None = None) -> None:
        """Makes these poses the goal. With `joints`, which put the tools there, those are."""
        self.poses = dict(poses)
        self._goal = Goal([ToJoints(joints) if joints else ToPose(self.poses)], self.speed)

    def set_speed(self, speed: float | None) -> None:
        """Sets `speed`, for this goal and later ones."""
        self.speed = speed
        self._goal = self._goal and Goal(self._goal.segments, speed)

    def withdraw(self) -> None:
        """Forgets the goal. A move that has started goes on."""
        self.poses, self._goal = {}, None
        self.drop_plan()

    def drop_plan(self) -> None:
        """Forgets the preview, and frees its worker. The next `update` plans anew."""
        if self._preview:
            self._preview.cancel()
        self.plan = self._preview = self._answered = None
        self.failure = ""

    def run(self, now: float) -> Move:
        """Starts the plan that is shown or, if the goal has none yet, a move that plans its own.

        Raises:
            MinkWarpError: The move is refused.
        """
        assert self._goal
        self._check_ends()
        plan = self.plan if self._answered is self._goal else None
        move = self._moves.start(self._robot, _along(plan) if plan else self._goal, now)
        self.drop_plan()
        return move

    def update(self, now: float) -> None:
        """Takes an answer that is ready, and asks the next question. Call it at about 10 Hz."""
        if not self._goal or self._moves.under_way(self._robot):
            self.drop_plan()
            return
        if preview := self._preview:
            if preview.is_over:
                self._take(preview, now)
            elif self._asked is not self._goal and now > self._asked_at + _PATIENCE:
                preview.cancel()
            else:
                if preview.state is COMPILING:
                    self.failure = "Compiling the planner."
                return
            self._preview = None
        self._check_ends()
        if self._answered is not self._goal:
            self._ask(self._goal, now)
        elif now >= self._due:
            self._ask(_along(self.plan) if self.plan else self._goal, now)

    def _check_ends(self) -> None:
        """Drops a plan that now ends elsewhere, as when a waist has turned or the tool is new."""
        if self.plan:
            ends = self._moves.planner.tool_poses(self._q, self.plan.knots[-1, 0])
            if any(math.dist(pose, self._ends[frame]) > _THERE for frame, pose in ends.items()):
                self.drop_plan()

    def _ask(self, question: Goal, now: float) -> None:
        self._asked, self._asked_at, self._asked_q = self._goal, now, self._q.copy()
        try:
            self._preview = self._moves.preview(self._robot, question, now)
        except MinkWarpError as error:
            self._answer(None, f"No move was planned: {error}.", now)

    def _take(self, preview: Move, now: float) -> None:
        plan = preview.trajectory
        if preview.goal is not self._asked:  # It has checked the plan that is shown.
            if plan:
                self._answer(self.plan, "", now)
            else:
                self.plan = self._answered = None
        elif plan:
            self._ends = self._moves.planner.tool_poses(self._asked_q, plan.knots[-1, 0])
            if self._asked is self._goal and isinstance(preview.goal.segments[0], ToJoints):
                self.poses = self._ends
            is_there = np.ptp(plan.knots[:, 0], axis=0).max() < _THERE
            self._answer(None if is_there else plan, "", now)
        else:
            self._answer(None, preview.sentence, now)

    def _answer(self, plan: Trajectory | None, failure: str, now: float) -> None:
        self.plan, self.failure, self._answered = plan, failure, self._asked
        self._due = now + max(RECHECK, _REST * min(now - self._asked_at, RECHECK))


def _along(plan: Trajectory) -> Goal:
    return Goal([GivenTrajectory(plan)])
