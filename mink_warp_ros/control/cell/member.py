"""`Member`: one arm of a cell, and the space that it owns.

An arm *holds* its measured shape and its claims. It gets more only from `take` and `extend`, which
check all that the others hold, one arm after another on one thread. So no two arms ever hold the
same space, whatever their timing. Tickets only decide who waits: an open booking is kept free by
every command of tracking, and by every later booking.
"""

import math
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from mink_warp_ros.collision import CollisionScene
from mink_warp_ros.control.cell import approach, claims
from mink_warp_ros.control.cell.claims import Booking, Claim
from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.control.supervision.state_checks import CONTRADICTION, SAME_PLACE
from mink_warp_ros.planning.cell import pairs
from mink_warp_ros.planning.cell.outline import Outline
from mink_warp_ros.planning.cell.surroundings import IN_PLACE, Neighbour, Surroundings
from mink_warp_ros.planning.cell.sweep import Sweep
from mink_warp_ros.transforms import IDENTITY, WxyzXyz

_STALLED = 1.0  # s
_TOO_NEAR = 0.5  # margins within which an arm that is off its claims revokes another's
_OTHERS_MOVED = 1e-3  # rad or m of a joint that is not commanded, at which claims are placed anew
_BEHIND = 1e-3  # m more than the margin from an earlier booking, so that rounding never blocks that
_CHUNKS = (8, 32, 128, 512)  # samples that a tick tries to grant, one launch after another


class Reading(NamedTuple):
    """What an arm's controller knows of it on one tick."""

    now: float
    elapsed: float
    q: np.ndarray  # as measured
    is_known: bool  # Its joint states can be relied on.
    is_commanded: bool  # Its command is in motion.
    setpoint: np.ndarray  # of the commanded joints, as its own controller holds it; NaN if unknown
    has_settled: bool  # Neither the command nor the arm has moved for a while.


class Member:
    """An arm of a cell. `Cell` keeps `base`, `outline` and `neighbours` up to date.

    Attributes:
        shape: Where it was last measured. None until then, and while it has no neighbour.
        claims: In the order of their commands. The last is `booking`, if that is open.
        booking: The latest. `running` is the latest that the robot has started on.
        hindrance: The neighbours that its booking, or else its goal, is waiting for.
        wish: While a neighbour's rest blocks its goal, the way that it would take alone.
        restraint: A mate that holds the same part, and a clause on that. Its team assigns it.
        has_goal: Whether a move is under way. `can_give_way` is False once that has tried in vain.
        is_planning: Whether a worker has its request.
        stalled_for: Seconds since it, or an arm that it waits for, has got on with a move.
        waited: Seconds for which its move has been hindered, since it last went on freely.
    """

    def __init__(
        self,
        name: str,
        robot_model: RobotModel,
        scene: CollisionScene,
        world: int,
        outline: Outline,
    ) -> None:
        self.name, self.robot_model, self.scene, self.world = name, robot_model, scene, world
        self.outline = outline
        self.base: WxyzXyz = IDENTITY
        self.neighbours: list[Member] = []
        self.shape: Sweep | None = None
        self.claims: list[Claim] = []
        self.booking: Booking | None = None
        self.running: Booking | None = None
        self.hindrance: list[Member] = []
        self.wish: Sweep | None = None
        self.is_known = self.is_commanded = self.has_goal = self.is_planning = False
        self.can_give_way = True
        self.restraint: tuple[Member, str] | None = None
        self.now = self.waited = self.stalled_for = 0.0
        self._stood: Sweep | None = None  # its shape when it last strayed or moved
        self._snapshots: dict[object, object] = {}
        self._mates: dict[Member, tuple[tuple, pairs.Pairs]] = {}
        ranges = robot_model.group.ranges
        self._is_endless = np.array([each.difference(math.tau, 0.0) < 1.0 for each in ranges])

    @property
    def open_booking(self) -> Booking | None:
        return self.booking if self.booking and self.booking.is_open else None

    @property
    def is_idle(self) -> bool:
        """Whether it stands, and nothing that it has been asked will move it."""
        return self.is_known and not (self.has_goal or self.is_commanded)

    @property
    def is_busy(self) -> bool:
        """Whether it has a move, which it or an arm that it waits for has lately got on with."""
        return self.has_goal and self.stalled_for < _STALLED

    @property
    def rest(self) -> Sweep:
        """Its shape at the end of its plan. Without one, it is its present shape."""
        assert self.shape
        return booking.sweep.last if (booking := self.open_booking) else self.shape

    @property
    def tolerance(self) -> float:
        """The metres by which a neighbour may be off a shape, and count as there."""
        return float(IN_PLACE * self.scene.margin)

    def is_mate(self, other: "Member") -> bool:
        """Returns whether both are parts of one model, in one scene."""
        return other.scene is self.scene and other.world == self.world

    def exempt(self, other: "Member") -> pairs.Pairs:
        """Returns the pairs of links and parts that no command need keep from a neighbour."""
        if not self.is_mate(other):
            return pairs.NONE
        contents = self.scene.snapshot.contents
        key = self.outline, other.outline, contents.rules
        known = self._mates.get(other)
        if not known or any(a is not b for a, b in zip(key, known[0])):
            known = self._mates[other] = key, pairs.between_mates(*key[:2], contents, self.world)
        return known[1]

    def touching(self, name: str) -> set[int]:
        """Returns the bodies that may touch a part."""
        return pairs.may_touch(name, self.outline, self.scene.snapshot.contents, self.world)

    def standstill(self, moves_arm: bool = True) -> tuple["Member", str] | None:
        """Returns a neighbour that rules out any motion, and a clause that says why.

        A hand-over rules out only a motion that `moves_arm`, and not one of just the fingers.
        """
        for other in self.neighbours:
            if not (other.is_known and other.shape):
                return other, f"it is not known where '{other.name}' is"
            if moves_arm and self.shape and (both := pairs.held_by_both(self.shape, other.shape)):
                return other, f"'{other.name}' holds '{both[0]}' too"
        return self.restraint if moves_arm else None

    def surroundings(self, margin: float, deciding: Collection["Member"] = ()) -> Surroundings:
        """Returns what a plan with that margin keeps clear of. Each neighbour must have a shape."""
        neighbours = []
        for other in self.neighbours:
            names = self._borrowed(other) + other._borrowed(self)
            names += pairs.held_by_both(self.rest, other.rest)
            touches = {name: other.touching(name) for name in names}
            each = Neighbour(other.name, other.rest, is_mate=self.is_mate(other), touches=touches)
            each = each._replace(exempt=self.exempt(other), is_deciding=other in deciding)
            each = each._replace(is_busy=other.is_busy)
            if booking := other.open_booking:
                leaves = booking.leaves(other.now)
                each = each._replace(way=booking.sweep, first=booking.first, leaves=leaves)
            neighbours.append(each)
        around = Surroundings(self.scene, self.outline, self.base, neighbours, self._snapshots)
        return around.for_margin(margin)

    def held(self) -> Iterator[tuple[Sweep, slice]]:
        """Yields all that it holds, its shape first."""
        assert self.shape
        yield self.shape, slice(None)
        yield from ((claim.sweep, claim.held) for claim in self.claims if claim.end)

    def update(self, reading: Reading) -> None:
        """Takes in a tick's state, and releases what the arm has passed."""
        self.now, self.is_known, self.is_commanded = reading.now, *reading[3:5]
        self.stalled_for = min(m.stalled_for for m in (self, *self.hindrance)) + reading.elapsed
        if self.hindrance:
            self.waited += reading.elapsed
        elif reading.is_commanded:
            self.waited = 0.0
        if not reading.is_known:
            return  # It keeps all that it has.
        shape = self.shape
        is_same = shape and shape.outline is self.outline and shape.base == self.base
        if not (shape and is_same and np.array_equal(shape.q[0], reading.q)):
            self.shape = shape = Sweep(self.outline, reading.q[None].copy(), self.base)
        self._follow(shape)
        if not (self.claims and self._release(reading)):
            self._check_shape(shape)
        if self.booking and self.booking.keep_pace(reading.now, reading.elapsed):
            self.stalled_for = 0.0

    def leave(self) -> None:
        """Forgets all that it holds, since it has no neighbour any more."""
        self.lapse()
        self.shape = self.booking = self.running = self.wish = self._stood = None
        self.claims, self.hindrance = [], []

    def take(self, commands: approach.Command) -> "Member | None":
        """Claims the space of a command of tracking, or returns the neighbour in its way."""
        for other in self.neighbours:
            booked = [(b.sweep, slice(b.first, None)) for b in [other.open_booking] if b]
            exempt, margin = self.exempt(other) | self._allowed(other), self.scene.margin
            for index, (sweep, samples) in enumerate([*other.held(), *booked]):
                if not index and self.is_mate(other):
                    continue  # The scene's own proof has covered that.
                if not commands.keeps_clear(sweep, samples, exempt, margin, is_shape=not index):
                    return other
        self.claims.append(Claim(commands.sweep, commands.positions))
        return None

    def book(self, booking: Booking) -> None:
        """Takes a place in the queue for a plan's space."""
        assert self.shape and not self.open_booking
        self.booking, self.wish = booking, None
        self.claims.append(booking)
        self._follow(self.shape)
        self.extend()

    def lapse(self) -> None:
        """Closes the booking. It keeps what it was granted only if the robot has started on it."""
        if booking := self.booking:
            booking.is_open = False
            if booking is not self.running and booking in self.claims:
                self.claims.remove(booking)

    def revoke(self) -> None:
        """Closes the booking, and has the robot brake if it is on a plan."""
        self.lapse()
        if self.running:
            self.running.is_revoked = True

    def extend(self) -> None:
        """Grants the open booking all that has come free, and notes who holds the next sample."""
        if not (booking := self.open_booking):
            return
        self.hindrance = []
        for count in _CHUNKS:
            if booking.is_granted or self.hindrance:
                return
            end = min(booking.end + count, len(booking.sweep))
            for other in self.neighbours:
                if (first := self._first_conflict(booking, booking.end, end, other)) < end:
                    end, self.hindrance = first, [other]
            booking.end = end

    def precedes(self, other: "Member") -> bool:
        """Returns whether it has a booking for which the other's has to wait."""
        own, theirs = self.open_booking, other.booking
        return bool(own and theirs and own.ticket < theirs.ticket)

    def _first_conflict(self, booking: Booking, first: int, end: int, other: "Member") -> int:
        """Returns the first of some samples that a neighbour holds or has booked, or else `end`."""
        margin = self.scene.margin
        taken = [(sweep, samples, margin) for sweep, samples in other.held()]
        if (earlier := other.open_booking) and other.precedes(self):
            taken.append((earlier.sweep, slice(earlier.end, None), margin + _BEHIND))
        return self._first_of(booking, first, end, other, taken)

    def _first_of(
        self,
        booking: Booking,
        first: int,
        end: int,
        other: "Member",
        taken: list[tuple[Sweep, slice, float]],
    ) -> int:
        """Returns the first of some samples that is too near to any of `taken`, or else `end`."""
        own, cleared, exempt = booking.sweep, booking.cleared.get(other), self.exempt(other)
        for sweep, samples, distance in taken:
            if first >= end or samples.start == len(sweep) or own.is_apart(sweep, distance):
                continue
            if sweep is other.shape and cleared and sweep.matches(cleared, booking.tolerance):
                continue
            has_moved = not (cleared and cleared.base == sweep.base)
            ranges = slice(first, end), samples
            found = pairs.first_conflict(own, sweep, exempt, has_moved, distance, *ranges)
            end = end if found is None else found
        return end

    def _allowed(self, other: "Member") -> pairs.Pairs:
        """Returns the contacts that either arm allows with a part in the other's hand."""
        theirs = ((body, name) for name in self._borrowed(other) for body in self.touching(name))
        own = ((name, body) for name in other._borrowed(self) for body in other.touching(name))
        return frozenset((*theirs, *own))

    def _borrowed(self, other: "Member") -> list[str]:
        """Returns the parts that it shares with a neighbour, and which that one holds."""
        return pairs.borrowed(self.scene.snapshot, self.world, other.outline)

    def _follow(self, shape: Sweep) -> None:
        """Places the claims anew if the base, a held part or a finger is not as they assume."""
        others = shape.outline.others
        for claim in self.claims.copy():
            sweep = claim.sweep
            moved = (
                len(others) and abs(sweep.q[0, others] - shape.q[0, others]).max() > _OTHERS_MOVED
            )
            if not (moved or sweep.outline is not shape.outline or sweep.base != shape.base):
                continue
            claim.sweep = sweep.following(shape)
            if isinstance(claim, Booking):
                if moved or not claim.sweep.last.matches(sweep.last, claim.tolerance):
                    claim.cleared.clear()
                for other in self.neighbours:
                    self._review_bookings(other, list(other.held()) if other.shape else [])

    def _release(self, reading: Reading) -> bool:
        """Releases what the arm has passed. Returns whether it is on its way along the rest."""
        measured = reading.q[self.robot_model.addresses]
        if not reading.is_commanded:
            used = [claim for claim in self.claims if claim is not self.open_booking]
            for claim in used[-1:]:
                claim.run_out()
            self.claims = [c for c in self.claims if c.end or c is self.open_booking]
        begun = [claim for claim in self.claims if claim.end]
        if not begun:
            return False
        waiting = [claim for claim in self.claims if not claim.end]
        levers = self.outline.levers[: len(measured)]
        offsets = [self._wrapped(c.positions[c.first : c.reached + 1] - measured) for c in begun]
        off_the_way = min((abs(rows) @ levers).min() for rows in offsets)
        is_at_end = claims.release(begun, offsets, levers)
        self.claims = begun + waiting
        is_on_the_way = off_the_way <= 0.5 * begun[-1].sweep.step + self.tolerance
        if not reading.is_commanded:
            lag = abs(self._wrapped(reading.setpoint - measured)).max()
            is_held_back = is_on_the_way and lag > CONTRADICTION  # It may yet catch up.
            if (is_at_end and lag <= SAME_PLACE) or (reading.has_settled and not is_held_back):
                self._drop_used_claims()
        if is_on_the_way and reading.is_commanded:
            self._stood = None
        return bool(is_on_the_way and reading.is_commanded)

    def _drop_used_claims(self) -> None:
        booking = self.open_booking
        if booking and booking.is_granted and booking.reached == booking.end - 1:
            booking.is_open = False
        self.claims = [claim for claim in self.claims if claim is self.open_booking]

    def _check_shape(self, shape: Sweep) -> None:
        """Revokes the neighbours' grants that an arm has got into, which is off its own claims."""
        if not (self._stood and shape.matches(self._stood, 0.2 * self.tolerance)):
            self._stood = shape
            for other in self.neighbours:
                other._review_bookings(self, [(shape, slice(None))])

    def _review_bookings(self, other: "Member", held: list[tuple[Sweep, slice]]) -> None:
        """Revokes what it was granted for plans, if that is too near to a neighbour's sweeps."""
        taken = [(sweep, samples, _TOO_NEAR * self.scene.margin) for sweep, samples in held]
        for booking in {self.booking, self.running}:
            if not booking or booking.is_revoked or booking not in self.claims:
                continue
            if self._first_of(booking, booking.first, booking.end, other, taken) < booking.end:
                self.revoke()

    def _wrapped(self, offsets: np.ndarray) -> np.ndarray:
        """Returns differences of the commanded joints, without the whole turns of endless ones."""
        if not self._is_endless.any():
            return offsets
        return offsets - self._is_endless * math.tau * np.round(offsets / math.tau)
