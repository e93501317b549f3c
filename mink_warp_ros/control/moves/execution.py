"""One robot's move: asks for plans, takes them up, and keeps the command on a clear route.

A plan for a robot in motion starts from the state that its command will have a little later. Until
then the command is left as it is, so the two join exactly. A plan that comes too late, or after the
robot has had to brake, is asked for again.
"""

import math
from typing import NamedTuple

import numpy as np

from mink_warp_ros.control.moves.errands import Leg, PlanRequest
from mink_warp_ros.control.moves.goal import LONGEST_WAIT, Move, Outcome
from mink_warp_ros.control.moves.path_monitor import RouteGuard
from mink_warp_ros.control.moves.plan_requests import SAME_PLACE, MovePlanner, Plan, Planning
from mink_warp_ros.control.moves.time_scaling import Pacer, ScaledPath, knot_interval
from mink_warp_ros.control.output.command_proof import Prover
from mink_warp_ros.control.output.rate_limiter import Limits
from mink_warp_ros.control.output.splicing import Stream, state_at
from mink_warp_ros.planning.result import PlanStatus
from mink_warp_ros.trajectory import SAME_TIME, Trajectory
from mink_warp_ros.transforms import WxyzXyz, compose

HAND_OVER_TIME = 0.04  # s ahead at which a new plan takes over: time for the planner, and a tick
EASING, RECOVERY = 0.6, 1.2  # factors on the rate after a passage is refused, and adopted
LEAST_RATE = 0.01  # of the planned one
HICCUPS = 3  # in one move
CORRECTIONS = 5  # further plans, if the end of one is no longer on the pose

_OF_THE_START = (PlanStatus.CANNOT_STOP, PlanStatus.OUT_OF_RANGE, PlanStatus.START_COLLIDES)


class MoveContext(NamedTuple):
    """What a mover works with. `q` and `limits` are views, which the controller keeps current."""

    robot: int
    q: np.ndarray
    addresses: list[int]
    limits: Limits
    step_duration: float
    planner: MovePlanner
    pacer: Pacer
    prover: Prover | None
    stream: Stream


class _Asked(NamedTuple):
    plan: Planning
    errand: PlanRequest
    guard: RouteGuard
    curve: Trajectory | None  # that the robot was on
    time: float  # at which the plan takes over from it, if the robot still moves then
    interval: float


class _Proposal(NamedTuple):
    """The curve that a passage would give, and the passages that shape its message."""

    curve: Trajectory
    passages: list[ScaledPath]


class MoveExecution:
    """The state of one robot's move. It lasts until its move is over and its curve has run out.

    Attributes:
        curve: The command from now on, in the controller's time. None while the robot stands.
        failure: Why the move could not be planned.
        success: The sentence for a move that succeeds.
    """

    def __init__(self, means: MoveContext) -> None:
        self._means = means
        self.curve: Trajectory | None = None
        self._passage: ScaledPath | None = None
        self._asked: _Asked | None = None
        self._guard = self._new_guard()
        self._passages = list[ScaledPath]()  # the last that were adopted
        self._checked = 0  # `RouteGuard.changes` when the passage was last proved
        self._rate, self._refused_since = 1.0, math.inf

    def begin(self, move: Move, tracking: Trajectory | None) -> None:
        """Takes on a move in place of any other, or of tracking, whose curve then runs out."""
        self._drop_request()
        if tracking:
            self.curve, self._passage = tracking, None
        self.move, self.failure = move, PlanStatus.SUCCESS
        self.success = "The move is done."
        self.has_started, self.is_through = False, False
        self._legs, self._first_q = list[Leg](), self._means.q.copy()
        self._lead, self._done, self._corrections, self._hiccups = HAND_OVER_TIME, 0.0, 0, 0

    def end(self, outcome: Outcome, sentence: str) -> None:
        if self.move.outcome is None:
            self._drop_request()
            self._guard.drop_proof()
            self.move.outcome, self.move.sentence = outcome, sentence

    def carry(self, shift: WxyzXyz, carriers: dict[int, float]) -> None:
        """The joints at these addresses are not where they were assumed, which shifts the arm."""
        self._first_q = self._first_q.copy()  # A worker may be reading it.
        self._first_q.put(list(carriers), list(carriers.values()))
        if (poses := self.move.goal.poses) is not None:
            shifted = np.stack(compose(shift, list(poses.T))).T
            self.move.goal = self.move.goal._replace(poses=shifted)

    def correct(self) -> bool:
        """Has a move that is through planned once more. False if that is not to be done."""
        self._corrections += 1
        self._legs, self._passage, self.is_through = [], None, False
        return self.move.goal.is_free and self._corrections <= CORRECTIONS

    def may_retry(self) -> bool:
        """Whether the move may wait out one more hiccup of the joint states."""
        self._hiccups += self.has_started
        return self._hiccups <= HICCUPS

    def leave_curve(self) -> None:
        """The command is no longer on the curve: tracking has taken over, or the robot stands."""
        if self.curve is not None:
            self.curve = None
            self._lose_place()

    def hold(self, start: float) -> None:
        """One tick of a robot that may not move."""
        self._refused_since = math.inf
        self.brake(start)

    def brake(self, start: float) -> None:
        """Brakes along the route, from the first knot that may still change."""
        if self._passage and self.curve is not None:
            braking = self._paced(self._passage, start, start)
            if braking is self._passage or self._try(braking, start):
                return
            # A stop that is proved is better than one that is a tick or two sooner, and is not.
            if not self._allows(self._passage, start, self._guard):
                self._adopt(self._proposal(braking, start))

    def drive(self, start: float, world: object) -> None:
        """One tick of a robot that may move.

        Args:
            start: The time from which its command may change.
            world: `MovePlanner.world` in this tick.
        """
        means, passage = self._means, self._passage
        if passage and self.curve is None:
            if abs(passage.points[-1] - means.q[means.addresses]).max() > SAME_PLACE:
                self._lose_place()
            elif passage.is_through and len(self._legs) > 1:
                del self._legs[0]
                self._stand_on(self._legs[0], means.q[means.addresses])
                self._guard.forget()
        if self._asked and self._asked.plan.done():
            self._take_up(self._asked, start)
        if self._passage:
            self._guard.look_ahead(self._passage, world)
        if self._passage and self._legs and not self._asked:
            self._go_on(self._passage, start)
        elif self._passage and not self._try(self._passage, start):
            self.brake(start)
        needs_plan = not (self._passage and self._legs) or self._guard.is_blocked
        if needs_plan and self.move.outcome is None and not self._asked:
            self.ask(start)

    def ask(self, start: float) -> None:
        """Has the move planned from where the command will be."""
        means, goal = self._means, self.move.goal
        if self.curve and self._passage and goal.is_free and self._passage.drives_at(start):
            further = self._paced(self._passage, start, start + HAND_OVER_TIME)
            if not self._try(further, start):
                self.brake(start)
        time, q, velocity = start + self._lead, means.q.copy(), None
        interval = knot_interval(means.limits.acceleration)
        if self.curve is not None and goal.is_free and time < self.curve.times[-1]:
            x, velocity = state_at(self.curve, time)
            q[means.addresses] = x + 0.5 * interval * velocity
        elif self.curve is not None:
            q[means.addresses] = self.curve.knots[-1, 0]
        if not self.has_started:
            self._first_q = q
        rejoin = self._legs[-1] if self._legs and not goal.is_free else None
        errand = PlanRequest(means.robot, goal, q, self._first_q, velocity, rejoin)
        guard = self._new_guard()
        self._asked = _Asked(
            means.planner.submit(errand), errand, guard, self.curve, time, interval
        )

    def _take_up(self, asked: _Asked, start: float) -> None:
        means, plan, in_motion = self._means, asked.plan.result(), asked.errand.velocity is not None
        if in_motion:
            fits = self.curve is asked.curve and start <= asked.time + SAME_TIME
            if fits and plan.legs and asked.time - start > HAND_OVER_TIME + SAME_TIME:
                return
        else:
            if self.curve is not None and plan.legs:
                return
            here = means.q[means.addresses] if self.curve is None else self.curve.knots[-1, 0]
            fits = abs(asked.errand.q[means.addresses] - here).max() <= SAME_PLACE
        self._asked = None
        if not plan.legs:
            if in_motion and plan.status in _OF_THE_START:
                self._retry_braking(start, 2 * self._lead)
            elif fits or in_motion:
                self._fail(plan, start)
        elif not fits:
            self._lead = max(2 * self._lead, 2 * plan.seconds) if start > asked.time else self._lead
        elif not in_motion:
            self._follow(plan, asked.guard)
            self._stand_on(plan.legs[0], here)
        else:
            self._enter(plan, asked, start)

    def _enter(self, plan: Plan, asked: _Asked, start: float) -> None:
        route, limits = plan.legs[0].route, self._means.limits
        entering = ScaledPath.entering(route, asked.time, asked.interval, limits)
        passage = self._means.pacer.continued(
            entering, start, start + self._means.step_duration, limits
        )
        fits = passage is not entering and route.rate_for_acceleration(limits) == 1.0
        if fits and (proposal := self._allows(passage, start, asked.guard)):
            self._follow(plan, asked.guard)
            self._adopt(proposal)
        else:
            self._retry_braking(start, 2 * self._lead)

    def _retry_braking(self, start: float, lead: float) -> None:
        self._lead = lead
        self.brake(start)

    def _follow(self, plan: Plan, guard: RouteGuard) -> None:
        if not self.has_started:
            self.success = plan.success(self.success)
        self._guard.drop_proof()
        self._checked = guard.changes
        self._legs, self._guard, self._lead = plan.legs, guard, HAND_OVER_TIME
        self._rate, self._refused_since = 1.0, math.inf
        self._done, self.has_started = self.move.fraction, True
        self.move.trajectory = plan.legs[-1].route.plan

    def _stand_on(self, leg: Leg, x: np.ndarray) -> None:
        self._passage = ScaledPath.at_rest(leg.route, leg.progress, x, self._means.limits)

    def _go_on(self, passage: ScaledPath, start: float) -> None:
        further = self._paced(passage, start, start + self._means.step_duration)
        if self._guard.is_blocked and not self.move.goal.is_free:
            self.end(Outcome.BLOCKED, "Stopped: an obstacle is in the way of the path.")
        if self.move.outcome is not None:
            self.brake(start)
        elif not self._try(further, start):
            self._ease(further, start)
        elif further is not passage:
            self._rate, self._refused_since = min(RECOVERY * self._rate, 1.0), math.inf
        if len(self._legs) == 1:
            route = passage.route
            share = min(max(further.progress.item(0), 0.0) / (route.duration or 1.0), 1.0)
            if self.move.goal.is_free:
                share = self._done + (1 - self._done) * share
            self.move.fraction = max(share, self.move.fraction)
            self.is_through = passage.is_through and self.curve is None

    def _ease(self, refused: ScaledPath, start: float) -> None:
        """Brakes. A slower command keeps closer to its route, and is quicker to prove."""
        self.brake(start)
        if self._guard.is_proved(refused):
            self._rate = max(EASING * self._rate, LEAST_RATE)
        self._refused_since = min(self._refused_since, start)
        if start > self._refused_since + LONGEST_WAIT:
            self.end(Outcome.FAULT, "The move cannot go on: its path was not proved clear in time.")

    def _paced(self, passage: ScaledPath, start: float, until: float) -> ScaledPath:
        return self._means.pacer.continued(passage, start, until, self._means.limits, self._rate)

    def _try(self, passage: ScaledPath, start: float) -> bool:
        """Adopts a passage if it is proved. The present one is proved again after any change."""
        if passage is self._passage and (
            self.curve is None or self._checked == self._guard.changes
        ):
            return True
        if proposal := self._allows(passage, start, self._guard):
            self._adopt(proposal)
            self._checked = self._guard.changes
        return proposal is not None

    def _allows(self, passage: ScaledPath, start: float, guard: RouteGuard) -> _Proposal | None:
        """The command that a passage would make, if that is proved clear."""
        means, proposal = self._means, self._proposal(passage, start)
        if means.prover is None:
            return proposal
        stream = means.stream
        sent = stream.draft(means.robot, start - stream.window, proposal.curve)
        is_clear = sent and guard.allows(sent, proposal.passages, 0.5 * stream.smoothing)
        return proposal if is_clear else None

    def _proposal(self, passage: ScaledPath, start: float) -> _Proposal:
        if self.curve is None:
            return _Proposal(passage.curve, [passage])
        if passage is self._passage:
            return _Proposal(self.curve, self._passages)
        since = start - self._means.stream.smoothing - 2 * passage.interval
        earlier = [p for p in self._passages if p.route is passage.route and p.begin >= since]
        return _Proposal(self.curve.joined(passage.curve, start), [*earlier, passage])

    def _adopt(self, proposal: _Proposal) -> None:
        self.curve, self._passages = proposal
        self._passage = self._passages[-1]

    def _new_guard(self) -> RouteGuard:
        means = self._means
        return RouteGuard(means.robot, means.q, means.planner, means.prover)

    def _lose_place(self) -> None:
        """A path that must be kept is later rejoined where it was left."""
        if self._passage and len(self._legs) == 1:
            self._legs = [Leg(self._passage.route, self._passage.progress.item(-1))]
        self._passage, self.is_through = None, False

    def _fail(self, plan: Plan, start: float) -> None:
        self.failure = plan.status
        # A search that times out has met an obstacle only if one was found on the old route.
        timed_out = self.move.goal.is_free and plan.status is PlanStatus.NO_WAY_FOUND
        by_obstacle = (
            self._guard.is_blocked if timed_out else plan.status is not PlanStatus.CANNOT_FOLLOW
        )
        if self.has_started and by_obstacle:
            self.end(Outcome.BLOCKED, f"The move cannot go on: {plan.message}.")
        else:
            self.end(Outcome.NOT_PLANNED, plan.refusal)
        self.brake(start)

    def _drop_request(self) -> None:
        if self._asked:
            self._asked.plan.cancel()
            self._asked = None
