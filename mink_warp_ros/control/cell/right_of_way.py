"""One move's turn in a cell: when it plans, books, waits, makes room and gives up."""

import math
from collections.abc import Iterator

import numpy as np

from mink_warp_ros.control.cell import ways
from mink_warp_ros.control.cell.claims import Booking
from mink_warp_ros.control.cell.member import IN_PLACE, Member, names
from mink_warp_ros.control.cell.ways import Passage
from mink_warp_ros.control.moves.goal import LONGEST_WAIT
from mink_warp_ros.control.moves.plan_requests import Job, MovePlanner
from mink_warp_ros.control.moves.plans import Plan, PlanRequest
from mink_warp_ros.planning.cell import pairs
from mink_warp_ros.planning.cell.routing import Way
from mink_warp_ros.planning.cell.surroundings import Surroundings
from mink_warp_ros.planning.cell.sweep import Sweep

IDLE_WAIT = 1.0  # s for an idle arm that is in the way, whose next goal may be about to come
LONGEST_QUEUE = 60.0  # s for arms that keep moving, and always come to rest in the way
MOST_ASIDES = 5  # in one move
_OVERDUE = 1.0  # s after a way should have come free, at which a way round is looked for
_PASSING = 0.3  # s for an arm that moves with no earlier plan, as in tracking, to get out of the way


class RightOfWay:
    """The dealings of one move with the neighbours of its member. It may have none."""

    def __init__(self, member: Member, tickets: Iterator[int], planner: MovePlanner) -> None:
        self.member, self._tickets, self._planner = member, tickets, planner
        self._around: Surroundings | None = None  # of the last request
        self._rests: dict[Member, Sweep] = {}  # likewise
        self._blocked: Way[Plan] | None = None  # the answer to that, if neighbours rest in its way
        self._booking: Booking | None = None
        self._cause = ""  # why no motion at all is allowed
        self._asides = 0
        self._asked_at = self._hindered_at = self._idle_since = self._queued_at = math.inf
        member.has_goal, member.can_give_way, member.stalled_for = True, True, 0.0

    @property
    def booking(self) -> Booking | None:
        """That of the last plan, if the robot has neighbours."""
        return self._booking if self.member.neighbours else None

    @property
    def has_lapsed(self) -> bool:
        """Whether the robot needs a new plan to go on."""
        return bool(self.member.neighbours) and not (self._booking and self._booking.is_open)

    @property
    def sentence(self) -> str:
        """What the move is waiting for, or "" if for nothing."""
        if self._cause:
            return f"Waiting: {self._cause}."
        hindrance = self.member.hindrance
        return f"Waiting for {names(hindrance)} to make way." if hindrance else ""

    def edge(self, route: "ways.Route") -> float:
        """Returns the time of a route up to which the robot may go."""
        if not self.member.neighbours:
            return math.inf
        return self._booking.edge(route) if self._booking else -math.inf

    def assumed(self, q: np.ndarray) -> np.ndarray:
        """Returns a configuration with the other groups of the model where the plan has them."""
        return self._around.with_mates_at_rest(q) if self._around else q

    def update(self) -> None:
        """Gets what has come free, or lets the booking lapse if it will not. Call it on each tick."""
        member, self._cause = self.member, ""
        if standstill := member.standstill():
            member.hindrance, self._cause = [standstill[0]], standstill[1]
            self._blocked = member.wish = None
            if self._booking:
                self._booking.revoke()
        elif booking := member.open_booking:
            member.extend()
            self._check_turn(booking)
        elif not self._blocked:
            member.hindrance = []

    def may_plan(self) -> bool:
        """Whether a plan could succeed now: for a blocked goal, once a neighbour's rest changes."""
        member = self.member
        if member.neighbours and (member.shape is None or member.standstill()):
            return False
        if not self._blocked or self._must_give_way():
            return True
        moved = [other for other in member.neighbours if self._has_moved(other)]
        is_due = member.now > self._asked_at + _PASSING
        has_left = self._rests.keys() != {*member.neighbours}
        return has_left or any(is_due or other.open_booking for other in moved)

    def submit(self, request: PlanRequest) -> Job[Passage | None]:
        """Gives up the booking, and has a worker plan the request, or a way to make room."""
        member, wish = self.member, self._blocked if self._must_give_way() else None
        self.lapse()
        self._rests = {other: other.rest for other in member.neighbours}
        self._around = around = member.surroundings() if member.neighbours else None
        self._asked_at = member.now
        if not around:
            self._blocked = None
            return self._planner.submit(request, lambda routes: Passage(Way(routes.plan(request))))
        if not wish:
            return self._planner.submit(request, lambda r: ways.WayPlanner(r, member.scene, around, request).find())
        self._asides += 1
        member.wish = None  # The others then wait for it, and do not make room as well.
        wanted = [(i, x.wish) for i, x in enumerate(member.neighbours) if x.wish and member in x.hindrance]

        def give_way(routes: "ways.RoutePlanner") -> Passage:
            planner = ways.WayPlanner(routes, member.scene, around, request)
            return planner.give_way(wish, wanted) or Passage(wish, math.nan)

        return self._planner.submit(request, give_way)

    def accept(self, passage: Passage) -> bool:
        """Books a worker's way, if need be. Returns False if it cannot be run, or not any more."""
        member, way = self.member, passage.way
        if self._rests.keys() != {*member.neighbours} or member.standstill():
            self._blocked = None
            return False
        if way.blockers:
            others = list(self._rests)
            member.hindrance, member.wish = [others[i] for i in way.blockers], way.sweep
            member.can_give_way = passage.left_at is None and self._asides < MOST_ASIDES
            self._blocked = way
            return False
        self._blocked = member.wish = None
        if way.sweep is None:
            return True
        if any(self._now_rests_in(way.sweep, other) for other in member.neighbours):
            return False
        positions = way.sweep.q[:, member.robot_model.addresses]
        ticket, due = next(self._tickets), member.now + way.delay
        offsets = ways.offsets(way.plan)
        self._booking = Booking(way.sweep, positions, offsets, ticket, self._rests, due)
        self._hindered_at = math.inf
        member.book(self._booking)
        return True

    def lapse(self) -> None:
        """Gives up what the booking has not been granted."""
        if self._booking:
            self._booking.is_open = False

    def pause(self) -> None:
        """Notes that the move is held, so that others need not wait for it."""
        self.lapse()
        self._blocked = self.member.wish = None
        self.member.hindrance, self._cause = [], ""
        self._idle_since = self._queued_at = math.inf

    def close(self) -> None:
        """Notes that the move has ended."""
        self.pause()
        self.member.has_goal = False

    def note_progress(self) -> None:
        """Notes that the move is getting on, though the arm may stand."""
        self.member.stalled_for = 0.0

    def failure(self) -> str:
        """Returns a clause on why the move must give up waiting, or "" if it need not."""
        member, now = self.member, self.member.now
        hindrance = member.hindrance
        is_idle = self._blocked and all(other.is_idle for other in hindrance)
        is_hopeless = is_idle or (self._blocked and self._is_deadlocked())
        self._idle_since = min(self._idle_since, now) if is_hopeless else math.inf
        self._queued_at = min(self._queued_at, now) if self._blocked else math.inf
        if not hindrance:
            return ""
        if now > self._idle_since + IDLE_WAIT:
            return f"{names(hindrance)} {'is' if len(hindrance) == 1 else 'are'} in the way"
        if member.stalled_for > LONGEST_WAIT or now > self._queued_at + LONGEST_QUEUE:
            return self._cause or f"{names(hindrance)} did not make way"
        return ""

    def _check_turn(self, booking: Booking) -> None:
        """Lets a booking lapse that waits for an arm which is not about to move on."""
        member, now = self.member, self.member.now
        if not member.hindrance:
            return
        (other,) = member.hindrance
        if other.precedes(member):
            self._hindered_at = math.inf
            ahead = other.open_booking
            if ahead and now > booking.due + _OVERDUE and not (member.is_commanded or other.hindrance):
                self.lapse()
            return
        self._hindered_at = min(self._hindered_at, now)
        if now > self._hindered_at + _PASSING * bool(other.claims and not other.open_booking):
            self.lapse()
            if later := other.open_booking:
                later.is_open = False  # It waits for this one, so both must plan again.

    def _has_moved(self, other: Member) -> bool:
        """Whether a neighbour will rest elsewhere than the last request assumed."""
        assumed = self._rests.get(other)
        return not (assumed and other.rest.matches(assumed, IN_PLACE * self.member.scene.margin))

    def _now_rests_in(self, sweep: Sweep, other: Member) -> bool:
        """Whether a neighbour has booked a plan since the request, which ends in the way."""
        if not (other.open_booking and self._has_moved(other)):
            return False
        mask = pairs.checked(sweep.capsules, other.rest.capsules, self.member.exempt(other), False)
        return bool((sweep.conflicts(other.rest, mask, self.member.scene.margin) >= 0).any())

    def _cycle(self) -> set[Member]:
        """Returns the arms whose goals wait, through others or not, for this one and it for them."""

        def waited_for(start: Member) -> set[Member]:
            found, todo = set[Member](), [start]
            while todo:
                if (member := todo.pop()).wish:
                    todo += [other for other in member.hindrance if other not in found]
                    found.update(member.hindrance)
            return found

        return {other for other in waited_for(self.member) if self.member in waited_for(other)}

    def _must_give_way(self) -> bool:
        member = self.member
        is_current = not any(map(self._has_moved, member.neighbours if member.wish else ()))
        return bool(member.wish and member.can_give_way and is_current and self._cycle())

    def _is_deadlocked(self) -> bool:
        cycle = self._cycle()
        return bool(cycle) and not any(member.can_give_way for member in cycle)
