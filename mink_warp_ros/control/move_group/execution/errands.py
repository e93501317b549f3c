"""A goal of one of MoveIt's actions, from its plan to the end of its last move.

An *errand* only waits for a plan, starts moves one after another, and turns their outcomes into
MoveIt's codes. All that a robot does meanwhile is up to the moves' own state machine.
"""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from mink_warp_ros.control.controller import Controller
from mink_warp_ros.control.move_group.codes import ErrorCode, Refusal
from mink_warp_ros.control.move_group.execution.routing import driver_joints, route
from mink_warp_ros.control.moves.goal import LEAD_IN, Backdrop, Goal, Outcome
from mink_warp_ros.control.moves.move import Move
from mink_warp_ros.control.moves.plan_requests import Job
from mink_warp_ros.exceptions import MinkWarpError
from mink_warp_ros.trajectory import Trajectory

_SETTLING = 1.0  # s after its command has stopped, from which an arm counts as at rest in any case
_TAKEN_OVER = "A newer goal has taken over."
_CHANGED = ErrorCode.MOTION_PLAN_INVALIDATED_BY_ENVIRONMENT_CHANGE
_CODES = {
    Outcome.NOT_PLANNED: ErrorCode.INVALID_MOTION_PLAN,
    Outcome.BLOCKED: _CHANGED,
    Outcome.CANCELED: ErrorCode.PREEMPTED,
    Outcome.PREEMPTED: ErrorCode.PREEMPTED,
    Outcome.STOPPED: ErrorCode.PREEMPTED,
}


class Phase(Enum):
    """What an errand is doing. The names are the actions' feedback."""

    PLANNING, MONITOR, IDLE = range(3)


class Part(NamedTuple):
    """The trajectory of the named joints."""

    names: Sequence[str]
    points: Trajectory
    backdrop: Backdrop = Backdrop()


class Prepared(NamedTuple):
    """A plan: its parts, which run one after another, and what the client is told of it."""

    parts: Sequence[Part]
    reply: Any = None
    remark: str = ""  # a sentence that is added to that of a success


@dataclass(frozen=True)
class Order:
    """What a client asks for: `parts` to run, or a `plan` to make them.

    Attributes:
        plan: Has a worker plan. Unless `plan_only` is set, that is from the robot's present state.
        allowed: The names of the robot's controllers that may be used. If empty, all may.
        replans: How often to plan again, `delay` seconds after the scene has blocked a plan.
    """

    parts: Sequence[Part] = ()
    plan: Callable[[], Job[Prepared]] | None = None
    plan_only: bool = False
    allowed: Collection[str] = ()
    replans: int = 0
    delay: float = 0.0


class Errands:
    """The errands of a node. Call `step` after each tick, and when a plan is ready.

    Args:
        begin: Calls a controller's `Moves.start`.
        start_tolerance: Radians or metres by which a joint may be off a trajectory's start.
    """

    def __init__(
        self,
        controllers: Sequence[Controller],
        begin: Callable[[Controller, Goal], Move],
        start_tolerance: float = LEAD_IN,
    ) -> None:
        self.controllers, self.begin, self.start_tolerance = controllers, begin, start_tolerance
        self._open: list[Errand] = []
        self._claims = WeakKeyDictionary[Errand, Controller]()

    def start(self, order: Order) -> "Errand":
        """Returns a new errand. One that is refused is over at once.

        As in MoveIt, given trajectories queue: one waits for the errands that run its drivers.
        """
        self.step()  # Those that waited for one that has just been ended end first.
        drivers = self.drivers_of(order.parts)
        ahead = [each for each in self._open if each.drivers & drivers]
        self._open.append(errand := Errand(self, order, ahead))
        errand.step()
        return errand

    def step(self) -> None:
        """Goes on with every errand."""
        for errand in self._open:
            errand.step()
        self._open = [errand for errand in self._open if errand.phase is not Phase.IDLE]

    def stop(self, sentence: str = "The goal was stopped.") -> None:
        """Ends every errand, also those that only plan."""
        for errand in self._open:
            errand.end(Outcome.STOPPED, sentence)

    def drivers_of(self, parts: Sequence[Part]) -> set[str]:
        """Returns the names of the robot's controllers that have a joint of these parts."""
        named = {name for part in parts for name in part.names}
        return {name for name, own in driver_joints(self.controllers).items() if named & {*own}}

    def claim(self, errand: "Errand", controller: Controller) -> bool:
        """Takes an arm from older errands. Returns False if a newer one has taken it."""
        place = self._open.index(errand)
        rivals = [each for each in self._open if self._claims.get(each) is controller]
        if any(self._open.index(each) > place for each in rivals):
            return False
        for each in rivals:
            if each is not errand:
                each.end(Outcome.PREEMPTED, _TAKEN_OVER)
        self._claims[errand] = controller
        return True


class Errand:
    """One goal. It is over once its `phase` is `IDLE`.

    Attributes:
        prepared: Its latest plan, if it has one.
        code: How it has ended, as soon as that is known. `sentence` says the same in words.
        has_run: Whether it has started a move.
        drivers: The names of the robot's controllers that it runs, once that is known.
    """

    def __init__(self, errands: Errands, order: Order, ahead: Sequence["Errand"]) -> None:
        self.phase = Phase.PLANNING if order.plan else Phase.MONITOR
        self.prepared: Prepared | None = None
        self.code: ErrorCode | None = None
        self.sentence = "There was nothing to run."
        self.has_run = False
        self.drivers = errands.drivers_of(order.parts)
        self._errands, self._order = errands, order
        # Those that it waits for, and whether each must succeed. One that is braking need not.
        self._ahead = {each: each.code is None for each in ahead}
        self._parts = list(order.parts)
        self._job: Job[Prepared] | None = None
        self._move: Move | None = None
        self._was_busy: list[Controller] = []  # when the plan was asked for
        self._settling: list[Controller] = []
        self._settled_by = self._plans_at = -math.inf
        self._replans = order.replans

    def end(self, outcome: Outcome, sentence: str) -> bool:
        """Ends it, and brakes its move. Returns False if its end was known already."""
        if self.code is not None:
            return False
        if self._move:
            self._move.end(outcome, sentence)
        self._conclude(ErrorCode.PREEMPTED, sentence)
        return True

    def step(self) -> None:
        """Goes on as far as it can."""
        try:
            if self._move and self._move.is_over:
                self._take_outcome(self._move)
            if self.phase is Phase.PLANNING:
                self._plan()
            if self.phase is Phase.MONITOR and not self._move and self._has_its_turn():
                self._run_next()
        except Refusal as refusal:
            self._conclude(refusal.code, str(refusal))
        except MinkWarpError as error:
            self._conclude(ErrorCode.CONTROL_FAILED, f"The goal was refused: {error}.")

    def _conclude(self, code: ErrorCode, sentence: str) -> None:
        """The result is due at once, or when the robot has braked."""
        if self.code is None:
            remark = self.prepared.remark if self.prepared and code is ErrorCode.SUCCESS else ""
            self.code, self.sentence = code, f"{sentence} {remark}".rstrip()
        if self._job:
            self._job.cancel()
        if not self._move:
            self.phase, self._ahead = Phase.IDLE, {}

    def _has_its_turn(self) -> bool:
        for each, counts in self._ahead.items():
            if counts and each.code not in (None, ErrorCode.SUCCESS):
                raise Refusal(ErrorCode.PREEMPTED, "The goal before it was not carried out.")
        self._ahead = {x: counts for x, counts in self._ahead.items() if x.phase is not Phase.IDLE}
        return not self._ahead

    def _now(self) -> float:
        return self._errands.controllers[0].now()

    def _plan(self) -> None:
        assert self._order.plan
        if self._job is None and self._has_settled() and self._now() >= self._plans_at:
            self._was_busy = list(filter(_is_busy, self._errands.controllers))
            self._job = self._order.plan()
        if not (self._job and self._job.future.done()):
            return
        future, self._job = self._job.future, None
        if error := future.exception():
            code = getattr(error, "code", ErrorCode.FAILURE)
            raise Refusal(code, str(error) or repr(error))
        self.prepared = prepared = future.result()
        if self._order.plan_only:
            self._conclude(ErrorCode.SUCCESS, "The motion is planned.")
        elif not self._stops_first(prepared.parts):
            self._parts = [part for part in prepared.parts if len(part.points.times) > 1]
            self.drivers = self._errands.drivers_of(self._parts)
            self.phase, self.sentence = Phase.MONITOR, "The robot is already there."

    def _stops_first(self, parts: Sequence[Part]) -> bool:
        """Brakes the arms that have left the start of a plan. Returns whether there are any."""
        named = {name for part in parts for name in part.names}
        self._settling = [
            each
            for each in self._errands.controllers
            if (each in self._was_busy or _is_busy(each))
            and not named.isdisjoint(each.robot_model.joints)
        ]
        for each in self._settling:
            self._claim(each)
            if each.moves:
                each.moves.preempt(0, _TAKEN_OVER)
            each.target_input.forget_all()
        self._settled_by = self._now() + _SETTLING
        return bool(self._settling)

    def _has_settled(self) -> bool:
        if any(each.activity.has_target(0) for each in self._settling):
            raise Refusal(ErrorCode.PREEMPTED, "A newer goal or target has taken over.")
        if any(each.is_moving() for each in self._settling):
            self._settled_by = self._now() + _SETTLING
            return False
        is_seen = all(each.activity.has_stopped(0) for each in self._settling)
        if is_seen or self._now() > self._settled_by:
            self._settling = []
        return not self._settling

    def _claim(self, controller: Controller) -> None:
        if not self._errands.claim(self, controller):
            raise Refusal(ErrorCode.PREEMPTED, _TAKEN_OVER)

    def _run_next(self) -> None:
        if not self._parts:
            self._conclude(ErrorCode.SUCCESS, self.sentence)
            return
        errands, allowed = self._errands, self._order.allowed
        names, points, backdrop = self._parts.pop(0)
        controller, given = route(errands.controllers, names, points, allowed)
        if given.joints:
            self._claim(controller)
        goal = Goal([replace(given, start_tolerance=errands.start_tolerance, backdrop=backdrop)])
        self._move, self.has_run = errands.begin(controller, goal), True

    def _take_outcome(self, move: Move) -> None:
        self._move = None
        if self.code is not None:
            self.phase = Phase.IDLE
        elif move.outcome is Outcome.SUCCEEDED:
            self.sentence = move.sentence
        else:
            assert move.outcome is not None
            is_stale = move.is_blocked and self._order.plan
            code = _CHANGED if is_stale else _CODES.get(move.outcome, ErrorCode.CONTROL_FAILED)
            if code is not _CHANGED or not self._replans:
                raise Refusal(code, move.sentence)
            self._replans -= 1
            self.phase, self._plans_at = Phase.PLANNING, self._now() + self._order.delay


def _is_busy(controller: Controller) -> bool:
    return controller.is_moving() or bool(controller.moves and controller.moves.under_way(0))
