"""A move as a state machine: its states, the table of transitions, and the events that drive it.

A move's outcome, status and feedback are all read off its state. docs/moves.md draws the table.
The command itself is made by a `PathFollower`, which outlasts the move.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from mink_warp_ros.control.moves.follower import HAND_OVER_TIME, HandOver, PathFollower
from mink_warp_ros.control.moves.goal import LONGEST_WAIT, Goal, Outcome
from mink_warp_ros.control.moves.plan_requests import Job, Leg, MovePlanner, Plan, PlanRequest
from mink_warp_ros.control.status import Code, Reason
from mink_warp_ros.exceptions import ModelError
from mink_warp_ros.planning.result import PlanStatus
from mink_warp_ros.trajectory import Trajectory
from mink_warp_ros.transforms import WxyzXyz

ARRIVAL_TIME = 3.0  # seconds that the robot gets to catch up with the end of its command
MAX_CORRECTIONS = 5  # further plans, if the end of a plan is no longer on the goal
# A fault with joint states older than STALE_STATE_AGE may only be a computer that stalled. The
# robot then gets STALE_STATE_WAIT to brake, rest and be trusted again. Both are in seconds.
STALE_STATE_AGE = 0.05
STALE_STATE_WAIT = 4.0
MAX_STALE_WAITS = 3  # in one move

_BAD_START = (PlanStatus.CANNOT_STOP, PlanStatus.OUT_OF_RANGE, PlanStatus.START_COLLIDES)
_UNREACHABLE = (PlanStatus.OUT_OF_RANGE, PlanStatus.OUT_OF_REACH, PlanStatus.NOT_LEVEL)


@dataclass
class Compiling:
    """A kernel that the goal needs is being compiled. There is no time-out."""


@dataclass
class Waiting:
    """The robot may not move, or has not yet been seen to be allowed to."""

    interrupted: "Planning | Following | Arriving | None" = None  # the state to resume
    waited: float = 0.0  # seconds, not counting a pause
    is_stale: bool = False  # The cause is old joint states, which get `STALE_STATE_WAIT`.


@dataclass
class Planning:
    """A worker is planning. Meanwhile the robot runs out the command that it has."""

    rejoin: Leg | None = None  # a fixed path to return to, in place of a new plan
    lead: float = HAND_OVER_TIME  # seconds from the request until the plan takes over
    job: Job[Plan] | None = None  # None until the request is made, at the end of the tick
    hand_over: HandOver | None = None  # the state from which the plan starts


@dataclass
class Following:
    """The command runs along the first of `legs`."""

    legs: list[Leg]
    first_fraction: float  # the share of the move that was done before this plan
    refused_since: float = math.inf  # since when no step forward has been proved clear


@dataclass
class Arriving:
    """The command rests on the goal, and the measured state is catching up."""

    waited: float = 0.0  # seconds


@dataclass
class Ended:
    """The data of the last two states."""

    outcome: Outcome
    sentence: str
    reason: Reason = Reason.MOVE_ENDED  # the status that the robot is left with


class Braking(Ended):
    """The outcome is known, and the robot brakes along its path."""


class Done(Ended):
    """The robot is at rest, or something else drives it."""


class Event(Enum):
    """What takes a move from one state to the next."""

    COMPILED = auto()
    READY = auto()  # The robot may move, and has no plan to go on with.
    RESUMED = auto()
    RESUMED_AT_END = auto()
    HELD = auto()  # by a pause or a fault
    PLAN_FITS = auto()
    PLAN_MISSED = auto()  # It came late, or the robot cannot start it from where it is.
    PATH_BLOCKED = auto()
    OFF_PATH = auto()
    PATH_ENDS = auto()
    OFF_GOAL = auto()  # The tool's offset has changed, or a joint that carries the arm has moved.
    REACHED = auto()
    ENDED = auto()  # with any outcome but success
    AT_REST = auto()
    TAKEN_OVER = auto()
    PREVIEW_ENDS = auto()


State = Compiling | Waiting | Planning | Following | Arriving | Braking | Done

TRANSITIONS: dict[tuple[type[State], Event], type[State]] = {
    (Compiling, Event.COMPILED): Waiting,
    (Compiling, Event.ENDED): Braking,
    (Compiling, Event.PREVIEW_ENDS): Done,
    (Waiting, Event.READY): Planning,
    (Waiting, Event.RESUMED): Following,
    (Waiting, Event.RESUMED_AT_END): Arriving,
    (Waiting, Event.ENDED): Braking,
    (Waiting, Event.PREVIEW_ENDS): Done,
    (Planning, Event.PLAN_FITS): Following,
    (Planning, Event.PLAN_MISSED): Planning,
    (Planning, Event.HELD): Waiting,
    (Planning, Event.ENDED): Braking,
    (Planning, Event.PREVIEW_ENDS): Done,
    (Following, Event.PATH_ENDS): Arriving,
    (Following, Event.PATH_BLOCKED): Planning,
    (Following, Event.OFF_PATH): Planning,
    (Following, Event.HELD): Waiting,
    (Following, Event.ENDED): Braking,
    (Arriving, Event.REACHED): Done,
    (Arriving, Event.OFF_GOAL): Planning,
    (Arriving, Event.OFF_PATH): Planning,
    (Arriving, Event.HELD): Waiting,
    (Arriving, Event.ENDED): Braking,
    (Braking, Event.AT_REST): Done,
    (Braking, Event.TAKEN_OVER): Done,
}


class Move:
    """One accepted goal, and the state that it is in. `Moves` advances it on each tick.

    Args:
        now: The controller's time, in seconds.

    Attributes:
        fraction: The share of the move that is done, from 0 to 1. It never falls.
        trajectory: The latest plan, of the commanded joints. None until the move has started.
    """

    _ENDING = Event.ENDED  # the event that `end` fires

    def __init__(self, robot: int, goal: Goal, planner: MovePlanner, now: float) -> None:
        self.robot = robot
        self.goal = goal
        self.state: State = Compiling()
        self.fraction = 0.0
        self.trajectory: Trajectory | None = None
        self._planner = planner
        self._time = now

    @property
    def outcome(self) -> Outcome | None:
        """How the move has ended, as soon as that is known. The robot may still be braking."""
        return self.state.outcome if isinstance(self.state, Ended) else None

    @property
    def sentence(self) -> str:
        """The outcome in words. It is empty until there is one."""
        return self.state.sentence if isinstance(self.state, Ended) else ""

    @property
    def is_over(self) -> bool:
        """Whether the result is due."""
        return isinstance(self.state, Done)

    def end(self, outcome: Outcome, sentence: str, reason: Reason = Reason.MOVE_ENDED) -> None:
        """Ends the move and frees its worker, unless it has an outcome already."""
        state = self.state.interrupted if isinstance(self.state, Waiting) else self.state
        if isinstance(state, Planning) and state.job:
            state.job.cancel()
        if self.outcome is None:
            self._fire(self._ENDING, outcome, sentence, reason)

    def _fire(self, event: Event, *data: Any, **named: Any) -> None:
        """Enters the state that `TRANSITIONS` gives for the event, with these fields."""
        self.state = TRANSITIONS[type(self.state), event](*data, **named)

    def _update(self, now: float) -> None:
        """Counts the time that has been waited, and leaves `Compiling` when that is done."""
        if isinstance(self.state, Waiting | Arriving):
            self.state.waited += now - self._time
        self._time = now
        try:
            if isinstance(self.state, Compiling) and self._planner.is_compiled(self.goal):
                self._fire(Event.COMPILED)
        except ModelError as error:
            self.end(Outcome.NOT_PLANNED, f"No move was planned: {error}.", Reason.NO_WAY)


class MoveExecution(Move):
    """A move that the robot makes.

    Each tick calls `drive` or `follower.brake` before the command is sent. Afterwards it calls
    `review` if the robot may move, and otherwise `wait`.

    Args:
        show: Called with this move whenever the robot's status may have changed.
    """

    def __init__(
        self,
        goal: Goal,
        follower: PathFollower,
        now: float,
        show: Callable[["MoveExecution"], None],
    ) -> None:
        super().__init__(follower.context.robot, goal, follower.context.planner, now)
        self.follower = follower
        self._show = show
        self._first_q = follower.context.q.copy()
        self._success = "The move is done."
        self._corrections = self._stale_waits = 0
        self._update(now)

    @property
    def reason(self) -> Reason:
        """The robot's status, unless a fault or a pause overrides it."""
        match self.state:
            case Ended(reason=reason):
                return reason
            case Compiling():
                return Reason.COMPILING
            case Arriving():
                return Reason.ARRIVING
        return Reason.MOVING if self.trajectory else Reason.PLANNING

    def plan_at_once(self, now: float) -> None:
        """Asks for the first plan without waiting for a tick. The robot must be at rest."""
        if isinstance(self.state, Waiting):
            self._fire(Event.READY)
            self._request_plan(now)

    def drive(self, start: float, snapshot: object) -> None:
        """Makes one tick's command, for a robot that may move.

        Args:
            start: The time from which the command may change.
            snapshot: The scene in this tick, from `MovePlanner.snapshot`.
        """
        self.follower.check_place()
        if isinstance(self.state, Waiting):
            self._resume(self.state)
        if isinstance(self.state, Planning):
            self._take_plan(self.state, start)
        match self.state:
            case Following():
                self._follow(self.state, start, snapshot)
            case Arriving() if not self.follower.is_on_path:
                self._fire(Event.OFF_PATH, self.follower.left_at)
            case Planning():
                self.follower.keep_clear(start, snapshot)
            case Compiling() | Braking():
                self.follower.brake(start)
        self._request_plan(start)

    def review(self, now: float, reason: Reason, status: Callable[[], tuple[Code, str]]) -> None:
        """Checks for arrival, given the robot's assessed reason and a way to get its status."""
        self._update(now)
        if not isinstance(self.state, Arriving):
            return
        if reason == Reason.REACHED:
            self.fraction = 1.0
            self._fire(Event.REACHED, Outcome.SUCCEEDED, self._success, Reason.MOVED)
        elif reason == Reason.BLOCKED:  # Something touches the robot at its goal.
            self.end(Outcome.BLOCKED, status()[1], Reason.NO_WAY)
        elif reason == Reason.OFF_GOAL:
            self._corrections += 1
            if self.goal.is_free and self._corrections <= MAX_CORRECTIONS:
                self._fire(Event.OFF_GOAL)
            else:
                self.end(Outcome.FAULT, status()[1])
        elif self.state.waited > ARRIVAL_TIME:
            cause = "the command is on the goal, but the robot stays outside the tolerances"
            self.end(Outcome.FAULT, f"The move has failed: {cause}.")

    def wait(self, now: float, code: Code, sentence: str, state_age: float) -> None:
        """Holds the move of a robot that has this status, or ends it if that has lasted too long.

        Args:
            state_age: Seconds since the robot's joint states were last complete.
        """
        self._update(now)
        if isinstance(self.state, Planning | Following | Arriving):
            self._fire(Event.HELD, self.state)
        if not isinstance(state := self.state, Waiting):
            return
        if code == Code.PAUSED:
            state.waited, state.is_stale = 0.0, False
            return
        if self.trajectory and state_age > STALE_STATE_AGE and not state.is_stale:
            self._stale_waits += 1
            state.is_stale = self._stale_waits <= MAX_STALE_WAITS
        if code == Code.WAITING or not self.trajectory:
            is_overdue = state.waited > LONGEST_WAIT
        else:
            is_overdue = not state.is_stale or state.waited > STALE_STATE_WAIT
        if is_overdue:
            self.end(Outcome.FAULT, sentence)

    def finish(self, event: Event) -> None:
        """Makes the result due, if the move is braking. `event` is `AT_REST` or `TAKEN_OVER`."""
        if isinstance(self.state, Braking):
            super()._fire(event, **vars(self.state))  # The status is no longer the move's to set.

    def carry(self, shift: WxyzXyz, base_joints: dict[int, float]) -> None:
        """Shifts the goal with the arm's base, whose joints have these positions by address."""
        self._first_q = self._first_q.copy()  # A worker may be reading it.
        self._first_q.put(list(base_joints), list(base_joints.values()))
        self.goal = self.goal.shifted(shift)

    def _fire(self, event: Event, *data: Any, **named: Any) -> None:
        super()._fire(event, *data, **named)
        if self.outcome is not None:
            self.follower.monitor.drop_proof()
        self._show(self)

    def _resume(self, state: Waiting) -> None:
        match state.interrupted:
            case None:
                self._fire(Event.READY)
            case Planning() as planning:
                self._fire(Event.READY, **vars(planning))
            case Following(legs, first_fraction):
                self._fire(Event.RESUMED, legs, first_fraction)
            case Arriving(waited):
                self._fire(Event.RESUMED_AT_END, waited)

    def _request_plan(self, start: float) -> None:
        """Asks a worker for the plan, if the move is `Planning` and has not asked yet."""
        if not isinstance(state := self.state, Planning) or state.job:
            return
        is_free = self.goal.is_free
        state.hand_over = self.follower.hand_over(start, state.lead, in_motion=is_free)
        q, velocity, acceleration = state.hand_over[:3]
        if not self.trajectory:
            self._first_q = q
        rejoin = None if is_free else state.rejoin
        request = PlanRequest(
            self.robot, self.goal, q, self._first_q, velocity, acceleration, rejoin
        )
        state.job = self._planner.submit(request)

    def _take_plan(self, state: Planning, start: float) -> None:
        """Starts on a plan that is ready and joins the command. Otherwise it asks again."""
        if not (state.job and state.hand_over and state.job.done()):
            return
        plan, hand_over, follower = state.job.result(), state.hand_over, self.follower
        in_motion = hand_over.velocity is not None
        if plan.legs and follower.is_too_early(hand_over, start):
            return
        fits = follower.fits(hand_over, start)
        if plan.legs and fits and follower.enter(plan.legs[0], hand_over, start):
            if not self.trajectory:
                self._success = plan.with_remark(self._success)
            self.trajectory = plan.legs[-1].route.plan
            self._fire(Event.PLAN_FITS, plan.legs, self.fraction if self.goal.is_free else 0.0)
        elif in_motion and (fits if plan.legs else plan.status in _BAD_START):
            follower.brake(start)  # The next plan starts from a slower state.
            self._fire(Event.PLAN_MISSED, state.rejoin, 2 * state.lead)
        elif not plan.legs and (fits or in_motion):
            self._fail(plan)
        else:
            is_late = plan.legs and start > hand_over.time
            lead = 2 * max(state.lead, plan.seconds) if is_late else state.lead
            self._fire(Event.PLAN_MISSED, state.rejoin, lead)

    def _fail(self, plan: Plan) -> None:
        """Ends a move for which no plan was found."""
        if self.goal.is_free and plan.status is PlanStatus.NO_WAY_FOUND:
            # The search timed out. An obstacle is to blame only if one was found on the old path.
            by_obstacle = self.follower.monitor.is_blocked
        else:
            by_obstacle = plan.status is not PlanStatus.CANNOT_FOLLOW
        reason = Reason.NO_SOLUTION if plan.status in _UNREACHABLE else Reason.NO_WAY
        if self.trajectory and by_obstacle:
            self.end(Outcome.BLOCKED, f"The move cannot go on: {plan.message}.", reason)
        else:
            self.end(Outcome.NOT_PLANNED, plan.refusal, reason)

    def _follow(self, state: Following, start: float, snapshot: object) -> None:
        follower = self.follower
        if not follower.is_on_path:
            rejoin = follower.left_at if len(state.legs) == 1 else state.legs[-1]
            self._fire(Event.OFF_PATH, rejoin)
            return
        if follower.rests_at_end and len(state.legs) > 1:
            state.legs = state.legs[1:]
            follower.next_leg(state.legs[0])
        follower.look_ahead(snapshot)
        if follower.monitor.is_blocked and not self.goal.is_free:
            sentence = "Stopped: an obstacle is in the way of the path."
            self.end(Outcome.BLOCKED, sentence, Reason.NO_WAY)
            follower.brake(start)
            return

        is_proved = follower.advance(start)
        state.refused_since = math.inf if is_proved else min(state.refused_since, start)
        if len(state.legs) == 1:
            done = state.first_fraction
            self.fraction = max(done + (1 - done) * follower.share_done, self.fraction)
        if start > state.refused_since + LONGEST_WAIT:
            self.end(Outcome.FAULT, "The move cannot go on: its path was not proved clear in time.")
        elif follower.monitor.is_blocked:
            self._fire(Event.PATH_BLOCKED)
        elif follower.rests_at_end and len(state.legs) == 1:
            self._fire(Event.PATH_ENDS)
