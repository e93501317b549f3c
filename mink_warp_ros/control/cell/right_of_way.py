"""One move's turn in a cell: when it plans, books, waits, makes room and gives up."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from mink_warp_ros.control.cell import ways
from mink_warp_ros.control.cell.claims import Booking
from mink_warp_ros.control.cell.member import Member
from mink_warp_ros.control.moves.goal import LONGEST_WAIT
from mink_warp_ros.control.moves.plan_requests import Job, MovePlanner
from mink_warp_ros.control.moves.plans import Plan, PlanRequest
from mink_warp_ros.control.moves.time_scaling import Route
from mink_warp_ros.control.moves.turn import Turn
from mink_warp_ros.planning.cell import pairs
from mink_warp_ros.planning.cell.routing import MOST_ASIDES, in_cycle, least_margin
from mink_warp_ros.planning.cell.surroundings import IN_PLACE, Surroundings
from mink_warp_ros.planning.cell.sweep import Sweep

IDLE_WAIT = 1.0  # s for an idle arm that is in the way, whose next goal may be about to come
LONGEST_QUEUE = 60.0  # s for arms that keep moving, and always come to rest in the way
_OVERDUE = 1.0  # s between two looks for another way, while none is likely
_PASSING = 0.5  # s for an arm that moves with no earlier plan to get out of the way


class RightOfWay(Turn):
    """The dealings of one move with the neighbours of its member. It may have none."""

    def __init__(self, planner: MovePlanner, member: Member, tickets: Iterator[int]) -> None:
        super().__init__(planner)
        self._member, self._tickets = member, tickets
        self._around: Surroundings | None = None  # of the last request
        self._rests: dict[Member, Sweep] = {}  # likewise
        self._blocked: Plan | None = None  # the answer to that, if neighbours rest in its way
        self._booked: tuple[Plan, Booking] | None = None
        self._cause = ""  # why no motion at all is allowed
        self._asides, self._moves_arm = 0, True
        self._deciding: list[Member] = []  # the neighbours that were planning at the last request
        self._busy: list[Member] = []  # and those that were busy
        self._margin = 0.0  # the least of the goal
        self._asked_at = self._hindered_at = self._hopeless_since = self._queued_at = math.inf
        member.has_goal, member.can_give_way = True, True
        member.stalled_for = member.waited = 0.0

    @property
    def sentence(self) -> str:
        if self._cause:
            return f"Waiting: {self._cause}."
        return f"Waiting for {self._names} to make way." if self._member.hindrance else ""

    @property
    def has_lapsed(self) -> bool:
        return bool(self._member.neighbours) and not self._member.open_booking

    @property
    def is_revoked(self) -> bool:
        running = self._member.running
        return running.is_revoked if running else bool(self._member.neighbours)

    def begin_stage(self, moves_arm: bool) -> None:
        self._moves_arm = moves_arm

    def update(self) -> str:
        member, self._cause = self._member, ""
        if standstill := member.standstill(self._moves_arm):
            member.hindrance, self._cause = [standstill[0]], standstill[1]
            self._blocked = member.wish = None
            member.revoke()
        elif booking := member.open_booking:
            member.extend()
            self._check_turn(booking)
        elif not self._blocked:
            member.hindrance = []
        return self._failure()

    def may_plan(self) -> bool:
        """For a goal that is blocked, that is once a neighbour will rest elsewhere."""
        member = self._member
        if member.standstill(self._moves_arm) or (member.neighbours and member.shape is None):
            return False
        if not self._blocked or self._has_new_neighbours() or self._must_give_way():
            return True
        if self._around and self._around.outline is not member.outline:
            return True
        if any(other in self._busy and not other.is_busy for other in member.hindrance):
            return True
        waited = member.now - self._asked_at
        moved = [other for other in member.neighbours if self._has_moved(other)]
        blockers = [other for other in moved if other in member.hindrance]
        is_leaving = any(other.open_booking for other in blockers)
        return is_leaving or (bool(moved) and waited > (_PASSING if blockers else _OVERDUE))

    def submit(self, request: PlanRequest) -> Job[Plan]:
        """If arms wait for each other, the plan may instead be one that makes room."""
        member, wish = self._member, self._blocked if self._must_give_way() else None
        member.lapse()
        others, member.is_planning = member.neighbours, True
        # Of goals that come together, each is put off once for those that are being planned.
        is_first = request.rates is None and self._asked_at == math.inf
        self._deciding = [other for other in others if other.is_planning and is_first]
        self._busy = [other for other in others if other.is_busy]
        self._rests, self._asked_at = {other: other.rest for other in others}, member.now
        self._margin = least_margin(member.scene, request.goal.segments)
        if not others:
            self._around = None
            return super().submit(request)
        self._around = around = member.surroundings(self._margin, self._deciding)
        if not wish:
            return self.planner.submit(request, partial(ways.find, around))
        self._asides += 1
        member.wish = None  # The others then wait for it, and do not make room as well.
        wanted = [(i, x.wish) for i, x in enumerate(others) if x.wish and member in x.hindrance]
        return self.planner.submit(request, partial(ways.give_way, around, wish, wanted))

    def book(self, plan: Plan) -> bool:
        member, passage = self._member, plan.passage
        if self._booked and self._booked[0] is plan:
            return self._booked[1].is_open
        self._blocked = member.wish = None
        member.is_planning = False
        if self._has_new_neighbours() or member.standstill(self._moves_arm):
            return False
        if passage is None:
            return True
        if any(member.neighbours[index] in self._deciding for index in passage.blockers):
            return False
        if passage.blockers:
            self._blocked, member.wish = plan, passage.sweep
            member.hindrance = [member.neighbours[index] for index in passage.blockers]
            member.can_give_way = not passage.is_cornered and self._asides < MOST_ASIDES
            return False
        if any(self._now_rests_in(passage.sweep, other) for other in member.neighbours):
            return False
        positions = passage.sweep.q[:, member.robot_model.addresses]
        ticket, due = next(self._tickets), member.now + passage.delay
        proof = self._rests, IN_PLACE * self._margin
        booking = Booking(passage.sweep, positions, ways.offsets(plan), ticket, *proof, due)
        self._booked, self._hindered_at = (plan, booking), math.inf
        member.book(booking)
        return True

    def edge(self, route: Route) -> float:
        member = self._member
        bookings = member.open_booking, member.running
        edges = (each.edge(route) for each in bookings if each and each in member.claims)
        return max(edges, default=-math.inf) if member.neighbours else math.inf

    def enter(self) -> None:
        self._member.running = self._member.open_booking

    def note_command(self, route: Route, time: float) -> None:
        if running := self._member.running:
            running.note_command(route, time)

    def note_progress(self) -> None:
        self._member.stalled_for = 0.0
        self.hold()  # The booking of a stage with no motion is never passed, so it is still open.

    def assumed(self, q: np.ndarray) -> np.ndarray:
        return self._around.with_mates_at_rest(q) if self._around else q

    def hold(self) -> None:
        member = self._member
        member.lapse()
        self._blocked = member.wish = None
        member.hindrance, member.is_planning, self._cause = [], False, ""
        self._hopeless_since = self._queued_at = math.inf

    def close(self) -> None:
        self.hold()
        self._member.has_goal = False

    @property
    def _names(self) -> str:
        return " and ".join(f"'{other.name}'" for other in self._member.hindrance)

    def _failure(self) -> str:
        """Returns a clause on why the move must give up waiting, or "" if it need not."""
        member, now = self._member, self._member.now
        is_hopeless = self._blocked and (
            all(x.is_idle for x in member.hindrance) or self._is_stuck()
        )
        self._hopeless_since = min(self._hopeless_since, now) if is_hopeless else math.inf
        self._queued_at = min(self._queued_at, now) if self._blocked else math.inf
        if not member.hindrance:
            return ""
        if now > self._hopeless_since + IDLE_WAIT:
            return f"{self._names} {'are' if member.hindrance[1:] else 'is'} in the way"
        is_stalled = min(member.stalled_for, member.waited) > LONGEST_WAIT
        is_stalled |= member.waited > LONGEST_QUEUE and any(x.strokes for x in member.hindrance)
        if is_stalled or now > self._queued_at + LONGEST_QUEUE:
            return self._cause or f"{self._names} did not make way"
        return ""

    def _check_turn(self, booking: Booking) -> None:
        """Lets a booking lapse that waits for an arm which is not about to move on."""
        member, now = self._member, self._member.now
        if not member.hindrance:
            return
        (other,) = member.hindrance
        if other.precedes(member):
            self._hindered_at = math.inf
            is_stalled = not (other.is_busy or other.hindrance or member.is_commanded)
            if is_stalled and now > booking.due + _OVERDUE:
                member.lapse()
            return
        self._hindered_at = min(self._hindered_at, now)
        is_passing = any(claim is not other.open_booking for claim in other.claims)
        is_passing |= bool(other.strokes)
        if now >= self._hindered_at + _PASSING * is_passing:
            member.lapse()
            other.lapse()  # A later booking may be waiting for this one.

    def _has_new_neighbours(self) -> bool:
        return [*self._rests] != self._member.neighbours

    def _has_moved(self, other: Member) -> bool:
        """Whether a neighbour will rest elsewhere than the last request assumed."""
        assumed = self._rests.get(other)
        return not (assumed and other.shape and other.rest.matches(assumed, self._member.tolerance))

    def _now_rests_in(self, sweep: Sweep, other: Member) -> bool:
        """Whether a neighbour has booked a plan since the request, which ends in the way."""
        if not (other.open_booking and self._has_moved(other)):
            return False
        exempt, margin = self._member.exempt(other), self._member.scene.margin
        return pairs.first_conflict(sweep, other.rest, exempt, False, margin) is not None

    def _cycle(self) -> set[Member]:
        return in_cycle(self._member, lambda member: member.hindrance if member.wish else ())

    def _must_give_way(self) -> bool:
        member = self._member
        if not (member.wish and member.can_give_way and self._cycle()):
            return False
        return not any(map(self._has_moved, member.hindrance))

    def _is_stuck(self) -> bool:
        """Whether it is one of some arms that wait for each other, and none can make room."""
        cycle = self._cycle()
        return bool(cycle) and not any(member.can_give_way for member in cycle)
