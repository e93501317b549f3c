"""A move as a state machine: its states, the table of transitions, and what fires them.

docs/moves.md draws the table. The command itself is made by a `PathFollower` or a `Dispatcher`.
"""

from collections import defaultdict
from collections.abc import Callable
from enum import IntEnum

import numpy as np

from mink_warp_ros.control.moves.follower import HAND_OVER_TIME, HandOver, PathFollower
from mink_warp_ros.control.moves.goal import LONGEST_WAIT, Goal, Outcome
from mink_warp_ros.control.moves.plan_requests import Job, MovePlanner, Plan, PlanRequest
from mink_warp_ros.control.status import Code, Reason
from mink_warp_ros.exceptions import ModelError
from mink_warp_ros.planning.result import PlanStatus
from mink_warp_ros.trajectory import Trajectory
from mink_warp_ros.transforms import WxyzXyz

ARRIVAL_TIME = 3.0  # seconds that the robot gets to catch up with the end of its command
STEADY = 0.5  # seconds after a driver's success, from which an error at rest counts as steady
MAX_CORRECTIONS = 5  # further plans, if the end of a plan is no longer on the goal
# A fault with joint states older than STALE_STATE_AGE may only be a computer that stalled. The
# robot then gets STALE_STATE_WAIT to brake, rest and be trusted again. Both are in seconds.
STALE_STATE_AGE = 0.05
STALE_STATE_WAIT = 4.0
MAX_STALE_WAITS = 3  # in one move

_BAD_START = (PlanStatus.CANNOT_STOP, PlanStatus.OUT_OF_RANGE, PlanStatus.START_COLLIDES)
_UNREACHABLE = (PlanStatus.OUT_OF_RANGE, PlanStatus.OUT_OF_REACH, PlanStatus.NOT_LEVEL)


class State(IntEnum):
    """What a move is doing."""

    COMPILING = 0  # A kernel that the goal needs is being compiled.
    WAITING = 1  # The robot may not move, or has not yet been seen to be allowed to.
    PLANNING = 2  # A worker is planning. Meanwhile the robot runs out the command that it has.
    FOLLOWING = 3  # The command runs along the plan.
    ARRIVING = 4  # The command rests on the goal, and the measured state is catching up.
    BRAKING = 5  # The outcome is known, and the robot brakes along its path.
    DONE = 6  # The result is due.


COMPILING, WAITING, PLANNING, FOLLOWING, ARRIVING, BRAKING, DONE = State

TRANSITIONS = {
    "compiled": ((COMPILING,), WAITING),
    "ready": ((WAITING,), PLANNING),
    "resumed": ((WAITING,), FOLLOWING),
    "held": ((PLANNING, FOLLOWING, ARRIVING), WAITING),  # by a pause or a fault
    "plan fits": ((PLANNING,), FOLLOWING),
    "plan missed": ((PLANNING,), PLANNING),  # It came late, or the robot cannot join it.
    "path blocked": ((FOLLOWING,), PLANNING),
    "off path": ((FOLLOWING,), PLANNING),
    "path ends": ((FOLLOWING,), ARRIVING),
    "off goal": ((ARRIVING,), PLANNING),  # The tool's offset, or a base joint, has changed.
    "succeeded": ((PLANNING, ARRIVING), DONE),  # A preview needs only its plan.
    "ended": ((COMPILING, WAITING, PLANNING, FOLLOWING, ARRIVING), BRAKING),
    "released": ((BRAKING,), DONE),  # The robot is at rest, or something else drives it.
}
"""For each event: (the states in which it can occur, the state that it leads to)."""


class Move:
    """One accepted goal, and the state that it is in. `now` is the controller's time, in seconds.

    Attributes:
        fraction: The share of the move that is done, from 0 to 1. It never falls.
        trajectory: The latest plan, of the commanded joints. None until the move has started.
        outcome: How it has ended, as soon as that is known. `sentence` says the same in words.
    """

    def __init__(self, robot: int, goal: Goal, planner: MovePlanner, now: float) -> None:
        self.robot = robot
        self.goal = goal
        self.state = COMPILING
        self.fraction = 0.0
        self.trajectory: Trajectory | None = None
        self.outcome: Outcome | None = None
        self.sentence = ""
        self._last_reason = Reason.MOVE_ENDED  # the status that the robot is left with
        self._planner = planner
        self._job: Job[Plan] | None = None
        self._time = now
        self._waited = defaultdict[State, float](float)  # seconds towards each state's time-out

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
    """A goal that is only planned, while the robot goes on with what it is doing."""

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
            if plan.legs:
                self.trajectory = plan.legs[-1].route.plan
                self.end(Outcome.SUCCEEDED, f"The move is planned.{plan.message}")
            else:
                self._refuse(plan.message)
        return self.state is WAITING and not missing

    def plan_from(self, q: np.ndarray) -> None:
        """Asks a worker for the plan, from rest at the configuration q."""
        self._job = self._planner.submit(PlanRequest(self.robot, self.goal, q, q))
        self._fire("ready")


class MoveExecution(Move):
    """A move that the robot makes. `show` is called with it whenever its `reason` may have changed.

    Each tick calls `update`, and then `drive` or `follower.brake`. Once the command is sent, it
    calls `review` if the robot may move, and otherwise `wait`.
    """

    def __init__(
        self,
        goal: Goal,
        follower: PathFollower,
        now: float,
        show: Callable[["MoveExecution"], None],
    ) -> None:
        super().__init__(follower.robot, goal, follower.planner, now)
        self.follower = follower
        self._show = show
        self._first_q = follower.q.copy()
        self._first_fraction = 0.0  # the share of the move that was done before the latest plan
        self._hand_over: HandOver  # that of `_job`
        self._lead = HAND_OVER_TIME  # seconds from a request until its plan takes over
        self._success = "The move is done."
        self._corrections = self._stale_waits = 0
        self._is_stale = False  # The present wait is for old joint states.
        show(self)
        self.update(now)

    @property
    def reason(self) -> Reason:
        """The robot's status, unless a fault or a pause overrides it."""
        if self.outcome is not None:
            return self._last_reason
        by_state = {COMPILING: Reason.COMPILING, ARRIVING: Reason.ARRIVING}
        return by_state.get(self.state, Reason.MOVING if self.trajectory else Reason.PLANNING)

    def drive(self, start: float) -> None:
        """Makes the command from the time `start` on, for a robot that may move."""
        if self.state is WAITING:
            self._fire("resumed" if self.trajectory and not self._job else "ready")
        if self.state is PLANNING and self._job and (plan := self._job.result()):
            self._take_plan(plan, start)
        if self.state is FOLLOWING:
            self._follow(start)
        elif self.state is PLANNING:
            self.follower.keep_clear(start)
        if self.state is PLANNING and not self._job:
            self._request_plan(start)
        elif self.state in (COMPILING, BRAKING):
            self.follower.brake(start)

    def review(
        self, reason: Reason, status: Callable[[], tuple[Code, str]], errors: np.ndarray | None
    ) -> None:
        """Checks for arrival, given the robot's assessed reason and a way to get its status.

        `errors` are the (2, frames) distances and angles from the goal, if the arm is at rest.
        """
        if self.state is not ARRIVING:
            return
        if reason == Reason.REACHED:
            self.fraction = 1.0
            self.end(Outcome.SUCCEEDED, self._success, Reason.MOVED)
        elif reason == Reason.BLOCKED:  # Something touches the robot at its goal.
            self.end(Outcome.BLOCKED, status()[1], Reason.NO_WAY)
        elif reason == Reason.OFF_GOAL:
            self._corrections += 1
            if self.goal.is_free and self._corrections <= MAX_CORRECTIONS:
                self._fire("off goal")
            else:
                self.end(Outcome.FAULT, status()[1])
        elif self.follower.is_remote and errors is not None and self._waited[ARRIVING] > STEADY:
            distance, angle = 1e3 * errors.max(axis=1)
            off = f"The robot rests {distance:.1f} mm and {angle:.1f} mrad from the goal"
            self.fraction, sentence = 1.0, f"{self._success} {off}, which its controller accepts."
            self.end(Outcome.SUCCEEDED, sentence, Reason.MOVED)
        elif self._waited[ARRIVING] > ARRIVAL_TIME:
            cause = "the command is on the goal, but the robot stays outside the tolerances"
            self.end(Outcome.FAULT, f"The move has failed: {cause}.")

    def wait(self, code: Code, sentence: str, state_age: float) -> None:
        """Holds the move of a robot that has this status, or ends it if that has lasted too long.

        `state_age` is the seconds since the robot's joint states were last complete.
        """
        if self.state is not WAITING or code == Code.PAUSED:
            self._waited[WAITING], self._is_stale = 0.0, False
        if self.state in (PLANNING, FOLLOWING, ARRIVING):
            self._fire("held")
        if self.state is not WAITING or code == Code.PAUSED:
            return
        if self.trajectory and state_age > STALE_STATE_AGE and not self._is_stale:
            self._stale_waits += 1
            self._is_stale = self._stale_waits <= MAX_STALE_WAITS
        if code == Code.WAITING or not self.trajectory:
            is_overdue = self._waited[WAITING] > LONGEST_WAIT
        else:
            is_overdue = not self._is_stale or self._waited[WAITING] > STALE_STATE_WAIT
        if is_overdue:
            self.end(Outcome.FAULT, sentence)

    def carry(self, shift: WxyzXyz, base_joints: dict[int, float]) -> None:
        """Shifts the goal with the arm's base, whose joints have these positions by address."""
        self._first_q = self._first_q.copy()  # A worker may be reading it.
        self._first_q.put(list(base_joints), list(base_joints.values()))
        self.goal = self.goal.shifted(shift)

    def _fire(self, event: str) -> None:
        super()._fire(event)
        if self.outcome is not None:
            self.follower.monitor.drop_proof()
        self._show(self)

    def _request_plan(self, start: float) -> None:
        follower, is_free = self.follower, self.goal.is_free
        if (hand_over := follower.hand_over(start, self._lead, in_motion=is_free)) is None:
            return
        self._hand_over, q, rates = hand_over, hand_over.q, hand_over.rates
        if not self.trajectory:
            self._first_q = q
        rejoin = follower.legs[-1] if self.trajectory and not is_free else None
        points = follower.most_points(self.goal)
        request = PlanRequest(self.robot, self.goal, q, self._first_q, rates, rejoin, points)
        self._job = self._planner.submit(request)

    def _take_plan(self, plan: Plan, start: float) -> None:
        """Starts on a plan that joins the command. Otherwise it plans again, or ends the move."""
        follower, hand_over = self.follower, self._hand_over
        if plan.legs and follower.is_too_early(hand_over, start):
            return
        self._job = None
        fits, in_motion = follower.fits(hand_over, start), hand_over.rates is not None
        if plan.legs and fits and follower.enter(plan, hand_over, start):
            if not self.trajectory:
                self._success += plan.message
            self.trajectory = plan.legs[-1].route.plan
            self._first_fraction = self.fraction if self.goal.is_free else 0.0
            self._lead = HAND_OVER_TIME
            self._waited.clear()
            self._fire("plan fits")
        elif in_motion and (fits if plan.legs else plan.status in _BAD_START):
            follower.brake(start)  # The next plan starts from a slower state.
            self._lead *= 2
            self._fire("plan missed")
        elif plan.legs or not (fits or in_motion):
            if plan.legs and start > hand_over.time:  # Allow twice the time that it took.
                self._lead = 2 * (self._lead + start - hand_over.time)
            self._fire("plan missed")
        else:
            self._fail(plan)

    def _fail(self, plan: Plan) -> None:
        if self.goal.is_free and plan.status is PlanStatus.NO_WAY_FOUND:
            # The search timed out. An obstacle is to blame only if one was found on the old path.
            by_obstacle = self.follower.monitor.is_blocked
        else:
            by_obstacle = plan.status is not PlanStatus.CANNOT_FOLLOW
        reason = Reason.NO_SOLUTION if plan.status in _UNREACHABLE else Reason.NO_WAY
        if self.trajectory and by_obstacle:
            self.end(Outcome.BLOCKED, f"The move cannot go on: {plan.message}.", reason)
        else:
            self._refuse(plan.message, reason)

    def _follow(self, start: float) -> None:
        follower = self.follower
        if not follower.is_on_path or follower.is_through:
            self._fire("path ends" if follower.is_on_path else "off path")
            return
        is_blocked = follower.look_ahead()
        if is_blocked and not self.goal.is_free:
            sentence = "Stopped: an obstacle is in the way of the path."
            self.end(Outcome.BLOCKED, sentence, Reason.NO_WAY)
            return
        if follower.advance(start):
            self._waited[FOLLOWING] = 0.0
        done = self._first_fraction
        self.fraction = max(done + (1 - done) * follower.share_done, self.fraction)
        if self._waited[FOLLOWING] > LONGEST_WAIT:
            self.end(Outcome.FAULT, "The move cannot go on: its path was not proved clear in time.")
        elif is_blocked:
            self._fire("path blocked")
