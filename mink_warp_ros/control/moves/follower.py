"""Turns a planned path into one robot's command, tick by tick.

Each tick takes the next step of the path, and appends a stop along the same path. That *piece*
replaces the command only if it is proved clear. So the command always ends at rest.

A plan for a robot in motion starts from the state that its command will have a little later, the
*hand-over*. Until then the command is left as it is, so the two join exactly.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mink_warp_ros.control.moves.path_monitor import Findings, PathMonitor
from mink_warp_ros.control.moves.plan_requests import MovePlanner
from mink_warp_ros.control.moves.plans import Plan
from mink_warp_ros.control.moves.route_planning import SAME_PLACE
from mink_warp_ros.control.moves.time_scaling import Leg, Route, ScaledPath
from mink_warp_ros.control.output.command_proof import CommandProver
from mink_warp_ros.control.output.jerk_filter import unaveraged
from mink_warp_ros.control.output.kernel.profile import Limits
from mink_warp_ros.control.output.splicing import Splicer, state_at
from mink_warp_ros.trajectory import SAME_TIME, Trajectory

HAND_OVER_TIME = 0.04  # seconds ahead at which a new plan takes over: time to plan, and a tick
# The rate is the share of the planned speed. A slower command has a shorter stop, and is quicker to
# prove. So a step that is refused lowers the rate, and one that is proved raises it.
EASING, RECOVERY = 0.6, 1.2
LEAST_RATE = 0.01
_LEEWAY = 0.25  # s of a plan that must be free before a robot goes on, which has waited for space
_INSIDE = 1.0 - 1e-5  # takes rounding off an acceleration that is on its limit


class HandOver(NamedTuple):
    """The state from which a new plan takes over the command."""

    q: np.ndarray
    rates: np.ndarray | None  # as in `PlanRequest`
    time: float
    curve: Trajectory | None  # the command that the state was read from
    findings: Findings  # those of the scene in which the plan was asked for


@dataclass(eq=False)
class PathFollower:
    """One robot's command during moves. It passes from a move to the next, so that they join.

    In every method, `start` is the time from which the command may still change.

    Attributes:
        q: The whole commanded configuration. The controller keeps it, and `limits`, up to date.
        curve: The command from now on, in the controller's time. None while the robot stands.
        piece: The latest piece, on the first of `legs`. None while the robot is on no path.
        legs: What is left of the plan. If the robot has left it, the last is where to rejoin.
        failure: A clause on why the robot's drivers cannot go on. Its reader clears it.
        edge: `Turn.edge` of the present move.
    """

    robot: int
    q: np.ndarray
    limits: Limits
    step_duration: float
    planner: MovePlanner
    prover: CommandProver | None
    splicer: Splicer

    is_remote = False  # The drivers get goals, and no stream.

    def __post_init__(self) -> None:
        self.curve: Trajectory | None = None
        self.piece: ScaledPath | None = None
        self.legs: list[Leg] = []
        self.monitor = PathMonitor(self.robot, self.q, self.planner, self.prover)
        self._proved_in = self.monitor.findings  # stands for the scene of the piece's last proof
        self._rate = 1.0
        self.failure = ""
        self.edge: Callable[[Route], float] = lambda _: math.inf
        self._is_at_edge = False

    @property
    def is_on_path(self) -> bool:
        """Whether the command is on the plan, and can go on along it."""
        return self.piece is not None

    @property
    def is_through(self) -> bool:
        """Whether the command has come to rest at the end of its last leg."""
        return bool(self.piece and self.piece.is_through and not self.curve and len(self.legs) == 1)

    @property
    def span(self) -> tuple[float, float]:
        """Two times of the last leg's plan: where the command last changed, and where it rests."""
        if self.piece is None or len(self.legs) > 1:
            return self.legs[-1].progress, self.legs[-1].progress
        return self.piece.progress.item(0), self.piece.progress.item(-1)

    @property
    def most_points(self) -> int:
        """How many points a stage's motion may have. 0 is any number."""
        return 0

    def state(self, start: float, for_tracking: bool) -> np.ndarray | None:
        """Returns the command's position and velocity, if it has a curve. Each tick begins so."""
        if self.curve is None:
            return None
        return self._state_for_tracking(start) if for_tracking else state_at(self.curve, start)

    def own_time(self, start: float) -> float:
        """Returns the controller's time `start` as the other methods take it."""
        return start

    def _state_for_tracking(self, start: float) -> np.ndarray:
        """Returns the position and velocity from which tracking would go on from the curve.

        Under a jerk limit they are a little ahead of the curve's, since tracking is averaged.
        """
        assert self.curve
        return np.array(unaveraged(state_at(self.curve, start), self.splicer.smoothing)[1])

    def can_yield(self, start: float) -> bool:
        """Whether tracking's average would keep the limits, if it took over from the curve now."""
        time, limits = self.splicer.smoothing, self.limits
        if self.curve is None or not time:
            return True
        (x, v, a), (ahead, speed) = state_at(self.curve, start), self._state_for_tracking(start)
        hull = np.array([x, x + time * (v / 4.0 - time * a / 24.0), ahead])  # of what is averaged
        lower, upper = np.minimum(limits.lower, x), np.maximum(limits.upper, x)
        is_inside = (hull >= lower - 1e-12) & (hull <= upper + 1e-12)
        return bool(is_inside.all() and (abs(speed) <= limits.velocity).all())

    def leave_curve(self) -> None:
        """Notes that the command is off the curve: tracking has taken over, or the robot stands."""
        if self.curve is not None:
            self._leave_path()

    def update(self, start: float) -> None:
        """Drops a curve that has run out. A robot at rest may then begin its next leg."""
        if self.curve is not None and start >= self.curve.times[-1] - SAME_TIME:
            self.curve = None
        if self.piece and self.curve is None:
            if not self._ends_at(self.piece.curve.knots[-1, 0]):
                self._leave_path()  # It was moved, as in a pause.
            elif self.piece.is_through and len(self.legs) > 1:
                self._begin(self.legs[1:], ScaledPath.at_rest(*self.legs[1]))

    def look_ahead(self) -> bool:
        """Has the way ahead proved, and returns whether it is blocked."""
        assert self.piece
        since, stop = self.piece.progress.item(0), self.piece.progress.item(-1)
        return self.monitor.look_ahead(self.piece.route, since, stop)

    def advance(self, start: float) -> bool:
        """Goes one step further, and returns True. If that is not proved clear, it brakes."""
        if self.curve is None and self.splicer.is_settling(self.robot, start):
            return True
        assert self.piece
        last, edge = self.piece, self.edge(self.piece.route)
        if not self._is_at_edge or edge > last.progress.item(-1) + _LEEWAY:
            further = self._scaled(start, self.step_duration)
            self._is_at_edge = further.progress.item(-1) > edge
        if self._is_at_edge:
            self.brake(start)
            return False
        if not self._adopt_or_brake(further, start):
            if self.monitor.is_proved(further.route, further.progress.item(-1)):
                self._rate = max(EASING * self._rate, LEAST_RATE)
            return False
        if further is not last:
            self._rate = min(RECOVERY * self._rate, 1.0)
        return self.curve is not None

    def keep_clear(self, start: float) -> None:
        """Leaves the command as it is, unless it is no longer proved clear. Then it brakes."""
        if self.piece:
            self.look_ahead()
            self._adopt_or_brake(self.piece, start)

    def brake(self, start: float) -> None:
        """Brakes along the path, from the first step that may still change."""
        if self.piece and self.curve is not None:
            braking = self._scaled(start, 0.0)
            if braking is self.piece or self._adopt(braking, start):
                return
            # A stop that is proved is better than one that is a tick or two sooner, and is not.
            if not self._is_proved(self.curve, self.piece, start):
                self.curve, self.piece = self._joined(braking, start), braking

    def hand_over(self, start: float, lead: float, in_motion: bool) -> HandOver | None:
        """Returns the state to plan from: `lead` seconds on if `in_motion`, or else at rest.

        It is None while that is not known.
        """
        self.monitor.notice_changes()
        if in_motion and self.curve and self.piece and self.piece.drives_at(start):
            self._adopt_or_brake(self._scaled(start, HAND_OVER_TIME), start)
        time = round(start + lead, 6)  # A message has whole microseconds.
        state = np.zeros((3, len(self.q)))
        state[0] = self.q
        if self.curve is not None:
            state[:, self.planner.addresses] = state_at(self.curve, time if in_motion else math.inf)
            # With no jerk limit the acceleration may step. Then only what already brakes is kept.
            state[2] *= _INSIDE * ((state[1] * state[2] < 0.0) | bool(self.splicer.smoothing))
        is_moving = in_motion and self.curve is not None and time < self.curve.times[-1]
        rates = state[1:] if is_moving else None
        return HandOver(state[0], rates, time, self.curve, self.monitor.findings)

    def fits(self, hand_over: HandOver, start: float) -> bool:
        """Whether the command still leads to the state of a hand-over."""
        if hand_over.rates is None:
            return self._ends_at(hand_over.q[self.planner.addresses])
        return self.curve is hand_over.curve and start <= hand_over.time + SAME_TIME

    def is_too_early(self, hand_over: HandOver, start: float) -> bool:
        """Whether a plan from that hand-over has to wait for a later tick."""
        if hand_over.rates is None:
            return self.curve is not None
        return self.fits(hand_over, start) and hand_over.time - start > HAND_OVER_TIME + SAME_TIME

    def awaits_space(self, plan: Plan) -> bool:
        """Whether a plan that is booked cannot be entered before more of it has come free."""
        return False

    def enter(self, plan: Plan, hand_over: HandOver, start: float) -> bool:
        """Starts on a new plan. Returns False if the command cannot join it in motion."""
        legs = plan.legs
        hand_over.findings.update({leg.route: math.inf for leg in legs})  # The worker proved them.
        if hand_over.rates is None:
            piece = ScaledPath.at_rest(*legs[0])
        else:
            entering = ScaledPath.passing(legs[0].route, 0.0, hand_over.time)
            until = start + self.step_duration
            piece = self.planner.scaler.continued(entering, start, until, self.limits)
            if piece is entering or not self._adopt(piece, start):
                return False
        self._begin(legs, piece)
        return True

    def _begin(self, legs: list[Leg], piece: ScaledPath | None) -> None:
        self.legs, self.piece, self._rate = legs, piece, 1.0
        self._is_at_edge = self.curve is None
        self.monitor.drop_proof()
        self.monitor.is_blocked = False

    def _leave_path(self) -> None:
        if self.piece and len(self.legs) == 1:
            self.legs = [Leg(self.piece.route, self.piece.progress.item(-1))]
        self.curve = self.piece = None

    def _ends_at(self, x: np.ndarray) -> bool:
        """Whether the commanded joints rest at x, or will come to rest there."""
        end = self.q[self.planner.addresses] if self.curve is None else self.curve.knots[-1, 0]
        return bool(abs(x - end).max() <= SAME_PLACE)

    def _scaled(self, start: float, seconds: float) -> ScaledPath:
        """Returns a piece that drives on for that long, and then brakes."""
        assert self.piece
        scaler = self.planner.scaler
        return scaler.continued(self.piece, start, start + seconds, self.limits, self._rate)

    def _adopt_or_brake(self, piece: ScaledPath, start: float) -> bool:
        if not (is_adopted := self._adopt(piece, start)):
            self.brake(start)
        return is_adopted

    def _adopt(self, piece: ScaledPath, start: float) -> bool:
        """Adopts a piece if it is proved. The present one is proved again after any change."""
        is_present = piece is self.piece
        if is_present and (self.curve is None or self._proved_in is self.monitor.findings):
            return True
        last, end = self.piece, piece.progress.item(-1)
        is_further = not (last and last.route is piece.route and end <= last.progress.item(-1))
        if is_further and end > self.edge(piece.route):
            return False
        curve = self.curve if is_present and self.curve else self._joined(piece, start)
        if is_proved := self._is_proved(curve, piece, start):
            self.curve, self.piece, self._proved_in = curve, piece, self.monitor.findings
        return is_proved

    def _is_proved(self, curve: Trajectory, piece: ScaledPath, start: float) -> bool:
        """Whether the message of a curve, which ends with that piece, is proved clear."""
        if self.prover is None:
            return True
        sent = self._message(curve, start)
        return sent is not None and self.monitor.allows(sent, piece)

    def _message(self, curve: Trajectory, start: float) -> Trajectory | None:
        """Returns what would be new in the message of a curve, or None if none may be sent."""
        return self.splicer.draft(self.robot, start - self.splicer.window, curve)

    def _joined(self, piece: ScaledPath, start: float) -> Trajectory:
        """Returns the command that follows the present one until a piece begins."""
        if self.curve is None or piece.curve.times[0] <= start:
            return piece.curve
        return self.curve.joined(piece.curve, start)
