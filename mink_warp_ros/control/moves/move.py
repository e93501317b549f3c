"""Every goal as a state machine: its states, the table of transitions, and the preview.

docs/moves.md draws the table. `execution.py` has the move that a robot makes.
"""

from collections import defaultdict
from collections.abc import Mapping
from enum import IntEnum

import numpy as np

from mink_warp_ros.control.moves.goal import LONGEST_WAIT, Goal, Outcome
from mink_warp_ros.control.moves.plan_requests import Job, MovePlanner, Planning
from mink_warp_ros.control.moves.plans import Course, Plan, PlanRequest
from mink_warp_ros.control.status import Reason
from mink_warp_ros.exceptions import ModelError
from mink_warp_ros.trajectory import Trajectory


class State(IntEnum):
    """What a move is doing."""

    COMPILING = 0  # A kernel that the goal needs is being compiled.
    WAITING = 1  # The robot may not move, or has not yet been seen to be allowed to.
    PLANNING = 2  # A worker is planning. Meanwhile the robot runs out the command that it has.
    FOLLOWING = 3  # The command runs along the plan.
    ARRIVING = 4  # The command rests on the goal, and the measured state is catching up.
    ACTING = 5  # The arm rests at a stop, for a gripper, an edit of the scene or a wait.
    BRAKING = 6  # The outcome is known, and the robot brakes along its path.
    DONE = 7  # The result is due.


COMPILING, WAITING, PLANNING, FOLLOWING, ARRIVING, ACTING, BRAKING, DONE = State

TRANSITIONS = {
    "compiled": ((COMPILING,), WAITING),
    "ready": ((WAITING,), PLANNING),
    "resumed": ((WAITING,), FOLLOWING),
    "resumed at stop": ((WAITING,), ARRIVING),
    "held": ((PLANNING, FOLLOWING, ARRIVING, ACTING), WAITING),  # by a pause or a fault
    "plan fits": ((PLANNING,), FOLLOWING),
    "plan missed": ((PLANNING,), PLANNING),  # It came late, or the robot cannot join it.
    "path blocked": ((FOLLOWING,), PLANNING),
    "off path": ((FOLLOWING,), PLANNING),
    "path ends": ((FOLLOWING,), ARRIVING),
    "off goal": ((ARRIVING,), PLANNING),  # The arm was moved, or its offset or its base was.
    "at stop": ((ARRIVING,), ACTING),
    "steps done": ((ACTING,), PLANNING),  # The next stage is proved in the scene as it now is.
    "succeeded": ((PLANNING, ARRIVING, ACTING), DONE),  # A preview needs only its plan.
    "ended": ((COMPILING, WAITING, PLANNING, FOLLOWING, ARRIVING, ACTING), BRAKING),
    "released": ((BRAKING,), DONE),  # The robot is at rest, or something else drives it.
}
"""For each event: (the states in which it can occur, the state that it leads to)."""


class Move:
    """One accepted goal, and the state that it is in. `now` is the controller's time, in seconds.

    Attributes:
        fraction: The share of the move that is done, from 0 to 1. It never falls.
        course: The latest plan. None until the move has started.
        segment: The index of the one that is under way, or that the move has failed at. It is None
            until the move has started, and after a success.
        times: For each segment that is done, the seconds from the start until its end.
        outcome: How it has ended, as soon as that is known. `sentence` says the same in words.
        is_blocked: Whether it was not planned because its given path is not clear.
    """

    def __init__(self, robot: int, goal: Goal, planner: MovePlanner, now: float) -> None:
        self.robot = robot
        self.goal = goal
        self.state = COMPILING
        self.fraction = 0.0
        self.course: Course | None = None
        self.segment: int | None = None
        self.times: list[float] = []
        self.outcome: Outcome | None = None
        self.sentence = ""
        self.is_blocked = False
        self._last_reason = Reason.MOVE_ENDED  # the status that the robot is left with
        self._planner = planner
        self._job: Job[Plan] | None = None
        self._time = now
        self._waited = defaultdict[State, float](float)  # seconds towards each state's time-out

    @property
    def trajectory(self) -> Trajectory | None:
        """The latest plan's motion of the commanded joints."""
        return self.course.trajectory if self.course else None

    @property
    def is_over(self) -> bool:
        """Whether the result is due."""
        return self.state is DONE

    def update(self, now: float) -> None:
        """Counts the time that has passed, and leaves `COMPILING` when that is done."""
        self._waited[self.state] += now - self._time
        self._time = now
        try:
            if self.state is COMPILING and self._planner.is_compiled(self.goal):
                self._fire("compiled")
        except ModelError as error:
            self._refuse(error)

    def keep_waiting(self) -> None:
        """Starts the time-out of `WAITING` anew, for a wait that something else will end."""
        self._waited[WAITING] = 0.0

    def cancel(self) -> bool:
        """Ends the move for its client. Returns False if it has an outcome already."""
        is_open = self.outcome is None
        self.end(Outcome.CANCELED, "The move was canceled.")
        return is_open

    def end(self, outcome: Outcome, sentence: str, reason: Reason = Reason.MOVE_ENDED) -> None:
        """Ends the move and frees its worker, unless it has an outcome already."""
        if self.outcome is None:
            self.outcome, self.sentence, self._last_reason = outcome, sentence, reason
            if self._job:
                self._job.cancel()
            self._fire("succeeded" if outcome is Outcome.SUCCEEDED else "ended")

    def release(self) -> None:
        """Makes the result due, if the move is braking."""
        if self.state is BRAKING:
            Move._fire(self, "released")  # The robot's status is no longer the move's to set.

    def _fire(self, event: str) -> None:
        sources, target = TRANSITIONS[event]
        assert self.state in sources, (self.state, event)
        self.state = target

    def _refuse(self, cause: object, reason: Reason = Reason.NO_WAY) -> None:
        self.end(Outcome.NOT_PLANNED, f"No move was planned: {cause}.", reason)


class Preview(Move):
    """A goal that is only planned, while the robot goes on with what it is doing.

    Attributes:
        start: Positions by joint name, which the plan starts from in place of the robot's.
    """

    def __init__(
        self, robot: int, goal: Goal, start: Mapping[str, float], planner: MovePlanner, now: float
    ) -> None:
        super().__init__(robot, goal, planner, now)
        self.start = start

    def end(self, outcome: Outcome, sentence: str, reason: Reason = Reason.MOVE_ENDED) -> None:
        super().end(outcome, sentence, reason)
        self.release()  # It has nothing to brake.

    def step(self, now: float, missing: str) -> bool:
        """Takes a plan that is ready. Returns whether it is time to call `plan_from`.

        `missing` says why the scene or the robot's state is not known yet, or else is empty. A plan
        that did not wait for those could lead through an obstacle.
        """
        self.update(now)
        if not missing:
            self._waited[WAITING] = 0.0  # The wait for a thread has no time-out.
        elif self.state is WAITING and self._waited[WAITING] > LONGEST_WAIT:
            self.end(Outcome.FAULT, missing)
        if self.state is PLANNING and self._job and (plan := self._job.result()):
            self.course, self.segment = plan.course, plan.failed_segment
            if plan.course:
                self.times = list(plan.course.times)
                self.end(Outcome.SUCCEEDED, f"The move is planned.{plan.message}")
            else:
                self._refuse(plan.message)
        return self.state is WAITING and not missing

    def plan_from(self, q: np.ndarray, plan: Planning) -> None:
        """Asks a worker for the plan, from rest at the configuration q."""
        self._job = self._planner.submit(PlanRequest(self.robot, self.goal, None, q, q), plan)
        self._fire("ready")
