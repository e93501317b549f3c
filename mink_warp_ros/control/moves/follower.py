"""Turns a planned path into one robot's command, tick by tick.

Each tick takes the next step of the path, and appends a stop along the same path. That piece, a
`ScaledPath`, replaces the command only if it is proved clear. So the command always ends at rest.

A plan for a robot in motion starts from the state that its command will have a little later, the
hand-over. Until then the command is left as it is, so the two join exactly.
"""

from typing import NamedTuple

import numpy as np

from mink_warp_ros.control.moves.path_monitor import PathMonitor
from mink_warp_ros.control.moves.plan_requests import SAME_PLACE, Leg, MovePlanner
from mink_warp_ros.control.moves.time_scaling import ScaledPath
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
_INSIDE = 1.0 - 1e-5  # takes rounding off an acceleration that is on its limit


class MoveContext(NamedTuple):
    """What one robot's moves work with. The controller keeps `q` and `limits` up to date."""

    robot: int
    q: np.ndarray  # the whole commanded configuration
    addresses: list[int]  # of the commanded joints in q
    limits: Limits
    step_duration: float
    planner: MovePlanner
    prover: CommandProver | None
    splicer: Splicer


class HandOver(NamedTuple):
    """The state from which a new plan takes over the command."""

    q: np.ndarray
    velocity: np.ndarray | None  # of the commanded joints; None for a start from rest
    acceleration: np.ndarray | None  # None also if it may step, for want of a jerk limit
    time: float
    curve: Trajectory | None  # the command that the state was read from
    monitor: PathMonitor  # knows the scene in which the plan was asked for


class PathFollower:
    """One robot's command during moves. It passes from a move to the next, so that they join.

    In every method, `start` is the time from which the command may still change.

    Attributes:
        curve: The command from now on, in the controller's time. None while the robot stands.
        monitor: Watches the path that the robot is on.
        left_at: The place on its path at which the robot last left it.
    """

    def __init__(self, context: MoveContext) -> None:
        self.context = context
        self.curve: Trajectory | None = None
        self.monitor = self._new_monitor()
        self.left_at: Leg | None = None
        self._piece: ScaledPath | None = None
        self._checked = 0  # `monitor.changes` when the piece was last proved
        self._rate = 1.0

    @property
    def is_on_path(self) -> bool:
        """Whether the command is on a planned path, in motion or at rest."""
        return self._piece is not None

    @property
    def rests_at_end(self) -> bool:
        """Whether the command has come to rest at the end of its path."""
        return self._piece is not None and self._piece.is_through and self.curve is None

    @property
    def share_done(self) -> float:
        """The share of the path's planned duration that lies behind the command."""
        assert self._piece
        return self._piece.progress.item(0) / (self._piece.route.duration or 1.0)

    def take_over(self, tracking: Trajectory) -> None:
        """Takes on the last command of tracking, which then runs out."""
        self.curve, self._piece = tracking, None

    def state_for_tracking(self, start: float) -> np.ndarray:
        """Returns the position and velocity from which tracking would go on from the curve.

        Under a jerk limit they are a little ahead of the curve's, since tracking is averaged.
        """
        assert self.curve
        state = state_at(self.curve, start)
        return np.array(unaveraged(state, self.context.splicer.smoothing)[1])

    def can_yield(self, start: float) -> bool:
        """Whether tracking's average would keep the limits, if it took over from the curve now."""
        time, limits = self.context.splicer.smoothing, self.context.limits
        if self.curve is None or not time:
            return True
        (x, v, a), (ahead, speed) = state_at(self.curve, start), self.state_for_tracking(start)
        hull = np.array([x, x + time * (v / 4.0 - time * a / 24.0), ahead])  # of what is averaged
        lower, upper = np.minimum(limits.lower, x), np.maximum(limits.upper, x)
        is_inside = (hull >= lower - 1e-12) & (hull <= upper + 1e-12)
        return bool(is_inside.all() and (abs(speed) <= limits.velocity).all())

    def expire(self, start: float) -> None:
        """Drops the curve if it has run out."""
        if self.curve is not None and start >= self.curve.times[-1] - SAME_TIME:
            self.curve = None

    def leave_curve(self) -> None:
        """Notes that the command is off the curve: tracking has taken over, or the robot stands."""
        if self.curve is not None:
            self.curve = None
            self._leave_path()

    def check_place(self) -> None:
        """Notes if a robot at rest is no longer on its path, as after it was moved in a pause."""
        is_at_rest = self.curve is None
        if self._piece and is_at_rest and not self._ends_at(self._piece.curve.knots[-1, 0]):
            self._leave_path()

    def look_ahead(self, snapshot: object) -> None:
        """Keeps the monitor at work on the path ahead."""
        if self._piece:
            self.monitor.look_ahead(self._piece, snapshot)

    def advance(self, start: float) -> bool:
        """Goes one step further. If that is not proved clear, it brakes and returns False."""
        assert self._piece
        last, context = self._piece, self.context
        if self.curve is None and context.splicer.is_settling(context.robot, start):
            return True
        further = self._scaled(last, start, start + context.step_duration)
        if not self._try(further, start):
            self.brake(start)
            if self.monitor.is_proved(further):
                self._rate = max(EASING * self._rate, LEAST_RATE)
            return False
        if further is not last:
            self._rate = min(RECOVERY * self._rate, 1.0)
        return True

    def keep_clear(self, start: float, snapshot: object) -> None:
        """Leaves the command as it is, unless it is no longer proved clear. Then it brakes."""
        self.look_ahead(snapshot)
        if self._piece and not self._try(self._piece, start):
            self.brake(start)

    def brake(self, start: float) -> None:
        """Brakes along the path, from the first step that may still change."""
        if self._piece and self.curve is not None:
            braking = self._scaled(self._piece, start, start)
            if braking is self._piece or self._try(braking, start):
                return
            # A stop that is proved is better than one that is a tick or two sooner, and is not.
            if not self._proved(self._piece, start, self.monitor):
                self.curve, self._piece = self._joined(braking, start), braking

    def hand_over(self, start: float, lead: float, in_motion: bool) -> HandOver:
        """Returns the state to plan from: `lead` seconds on if `in_motion`, or else at rest."""
        context = self.context
        if in_motion and self.curve and self._piece and self._piece.drives_at(start):
            further = self._scaled(self._piece, start, start + HAND_OVER_TIME)
            if not self._try(further, start):
                self.brake(start)
        time, q = round(start + lead, 6), context.q.copy()  # A message has whole microseconds.
        x, velocity, acceleration = self._end(), None, None
        if in_motion and self.curve is not None and time < self.curve.times[-1]:
            x, velocity, acceleration = state_at(self.curve, time)
            acceleration = _INSIDE * acceleration if context.splicer.smoothing else None
        q[context.addresses] = x
        return HandOver(q, velocity, acceleration, time, self.curve, self._new_monitor())

    def fits(self, hand_over: HandOver, start: float) -> bool:
        """Whether the command still leads to the state of a hand-over."""
        if hand_over.velocity is None:
            return self._ends_at(hand_over.q[self.context.addresses])
        return self.curve is hand_over.curve and start <= hand_over.time + SAME_TIME

    def is_too_early(self, hand_over: HandOver, start: float) -> bool:
        """Whether a plan from that hand-over has to wait for a later tick."""
        if hand_over.velocity is None:
            return self.curve is not None
        return self.fits(hand_over, start) and hand_over.time - start > HAND_OVER_TIME + SAME_TIME

    def enter(self, leg: Leg, hand_over: HandOver, start: float) -> bool:
        """Starts on a new plan. Returns False if the command cannot join it in motion."""
        context = self.context
        if hand_over.velocity is None:
            self._stand_on(leg)
        else:
            entering = ScaledPath.entering(leg.route, hand_over.time)
            until = start + context.step_duration
            piece = context.planner.scaler.continued(entering, start, until, context.limits)
            if piece is entering or not (curve := self._proved(piece, start, hand_over.monitor)):
                return False
            self.curve, self._piece = curve, piece
        self.monitor.drop_proof()
        self.monitor = hand_over.monitor
        self._checked = self.monitor.changes
        self._rate = 1.0
        return True

    def next_leg(self, leg: Leg) -> None:
        """Goes on from rest to the plan's next leg, which the monitor then proves afresh."""
        self._stand_on(leg)
        self.monitor.forget()

    def _stand_on(self, leg: Leg) -> None:
        self._piece = ScaledPath.at_rest(leg.route, leg.progress)

    def _leave_path(self) -> None:
        if self._piece:
            self.left_at = Leg(self._piece.route, self._piece.progress.item(-1))
        self._piece = None

    def _end(self) -> np.ndarray:
        """Returns the positions at which the commanded joints rest, or will come to rest."""
        context = self.context
        return context.q[context.addresses] if self.curve is None else self.curve.knots[-1, 0]

    def _ends_at(self, x: np.ndarray) -> bool:
        return bool(abs(x - self._end()).max() <= SAME_PLACE)

    def _scaled(self, piece: ScaledPath, start: float, until: float) -> ScaledPath:
        context = self.context
        return context.planner.scaler.continued(piece, start, until, context.limits, self._rate)

    def _try(self, piece: ScaledPath, start: float) -> bool:
        """Adopts a piece if it is proved. The present one is proved again after any change."""
        if piece is self._piece and (self.curve is None or self._checked == self.monitor.changes):
            return True
        if curve := self._proved(piece, start, self.monitor):
            self.curve, self._piece = curve, piece
            self._checked = self.monitor.changes
        return curve is not None

    def _proved(self, piece: ScaledPath, start: float, monitor: PathMonitor) -> Trajectory | None:
        """Returns the command that a piece would make, if its message is proved clear."""
        context, curve = self.context, self._joined(piece, start)
        if context.prover is None:
            return curve
        sent = context.splicer.draft(context.robot, start - context.splicer.window, curve)
        return curve if sent and monitor.allows(sent, piece) else None

    def _joined(self, piece: ScaledPath, start: float) -> Trajectory:
        """Returns the command that follows the present one until a piece begins."""
        if self.curve and piece is self._piece:
            return self.curve
        if self.curve is None or piece.curve.times[0] <= start:
            return piece.curve
        return self.curve.joined(piece.curve, start)

    def _new_monitor(self) -> PathMonitor:
        context = self.context
        return PathMonitor(context.robot, context.q, context.planner, context.prover)
