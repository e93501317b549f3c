"""In a trace: whether points, and the neighbourhoods of points, are allowed.

A *room* is a distance in metres that every pair keeps. Up to the scene's margin it counts as a
share of each pair's own margin; the rest is added to that. Samples must have the margin and some
padding, so that the motion between them is likely to have the margin, and the proof of that is
short. In the zone around an end that has less room, both need only what the end has.
"""

from collections.abc import Callable

from glass_kernels import jit
from glass_kernels.jit import FLOAT32, INT, Scalar
from glass_kernels.vectors import sub

from ..collision import CollisionScene
from ..model.kinematics import Vector
from .level import Level
from .memory import MAX_GOALS, WIDEST, Effort, Points, Request, single
from .space import Space

TOUCHING = 2e-5
"""Metres. Less room may be rounding, and counts as a collision."""

_ROUNDING = 5e-6  # metres, added to the margin in a proof
_GIVE = 6e-5  # metres by which a path may have less room than its end: a proof needs some slack
_LEVEL_PADDING = 0.15  # of the limit


class Validity:
    """The rules of one launch.

    Attributes:
        ends: The start, and then the goals. There are `end_count`.
        strictness: From 1 down: the share of the padding that samples must keep.
        zone: The radius of the zones, in metres of `Space.travel`.
    """

    def __init__(
        self,
        space: Space,
        scene: CollisionScene | None,
        q0: Vector,
        level: Level,
        request: Request,
        effort: Effort,
    ) -> None:
        self.space, self._scene, self.q0, self._request = space, scene, q0, request
        self.level = level
        self.margin = scene.margin if scene else 0.0
        self.ends, self.end_count = Points(1 + MAX_GOALS, space.n), jit.Variable(0)
        self._rooms = jit.Array(2 * WIDEST, FLOAT32)
        self._most_padding, self._padding = effort.padding * space.size, jit.Variable(0.0)
        self._most_tilt = jit.Variable(0.0)  # of a sample
        self.strictness, self.zone = jit.Variable(1.0), jit.Variable(effort.zone * space.size)

    def is_late(self) -> Scalar:
        """Whether the deadline has passed."""
        return jit.clock() >= self._request.deadline

    def add_end(self, x: Vector) -> None:
        """Append to `ends`."""
        self.ends[self.end_count.value] = x
        self.end_count.value += 1

    def measure_ends(self) -> None:
        """Find each end's room by bisection, and from the rooms the padding."""
        last, plenty = self.end_count.value - 1, self.margin + 2.0 * self._most_padding
        roomiest, tilt = jit.Variable(0.0), jit.Variable(0.0)
        for batch in jit.span(last // jit.lane_count() + 1):
            first = batch * jit.lane_count()
            x = single(self.ends[jit.minimum(first + jit.lane_index(), last)])
            low, high = jit.Variable(jit.varying(0.0)), jit.Variable(jit.varying(plenty))
            for i in jit.span():
                room = jit.select(i == 0, plenty, 0.5 * (low.value + high.value))
                free = self.has_room(x, room)
                low.value = jit.select(free, room, low.value)
                high.value = jit.select(free, high.value, room)
                # Beyond the margin, a room only sets the padding, and need not be exact.
                enough = jit.maximum(0.1 * _GIVE, 0.5 * (low.value - self.margin - _GIVE))
                jit.leave_if(jit.logical_not(jit.any_lane(high.value - low.value > enough)))
            self._rooms.set_lanes(first, low.value)
            roomiest.value = jit.maximum(roomiest.value, -jit.lane_minimum(-low.value))
            with jit.when(self.level.applies):
                tilt.value = jit.maximum(tilt.value, -jit.lane_minimum(-self.level.tilt_at(x)))
        # Links that are built close leave no end much room, and then no sample has more.
        self._padding.value = jit.maximum(0.5 * (roomiest.value - self.margin), 0.5 * _GIVE)
        limit = self.level.limit
        self._most_tilt.value = jit.maximum(
            limit - _LEVEL_PADDING * limit, (limit + tilt.value) / 2
        )

    def room_of(self, end: Scalar) -> Scalar:
        """What `measure_ends` found."""
        return self._rooms[end]

    def has_room(self, x: Vector, room: Scalar) -> Scalar:
        """For each lane, whether its point has that room."""
        return self._box_has_room(_lanes(x), _lanes([0.0] * len(x)), jit.varying(room))

    def is_in_a_zone(self, x: Vector) -> Scalar:
        """Whether one point is near an end that has less than the margin."""
        inside = jit.Variable(False)
        for end in jit.span(self.end_count.value):
            with jit.when(self._rooms[end] < self.margin + _GIVE):
                inside.value |= self._from_end(x, end) < 1.0
        return inside.value

    @jit.subroutine
    def are_allowed(self, x: Vector) -> Scalar:
        """Whether the samples in all lanes are."""
        allowed = jit.Variable(True)
        with jit.when(self.level.applies):
            allowed.value = _in_all_lanes(self.level.tilt_at(x) <= self._most_tilt.value)
        if self._scene:
            with jit.when(allowed.value):
                padding = self.strictness.value * self._padding.value
                usual = self.margin + jit.maximum(padding, 0.5 * _GIVE)
                room = jit.Variable(jit.varying(usual))
                for end in jit.span(self.end_count.value):
                    own = self._rooms[end]
                    with jit.when(own < self.margin + 2.0 * padding + _GIVE):
                        away = self._from_end(x, end)
                        near = jit.minimum(_floor(own, 0.5), 0.5 * (own + self.margin))
                        eased = jit.minimum(room.value, near + padding * away * away)
                        room.value = jit.select(away < 1.0, eased, room.value)
                allowed.value = self._ask(x, room.value, lambda query: query.all_free)
        return allowed.value

    def is_proved(self, x: Vector, step: Vector, spread: Vector, goal: Scalar) -> Scalar:
        """For each lane, whether all x + s · step + e with |s| ≤ 1 and |e| ≤ spread are allowed.

        Only the zones of the start and of that goal count, or with -1 those of all ends.
        """
        room = jit.Variable(jit.varying(self.margin + _ROUNDING))
        for end in jit.span(self.end_count.value):
            own, counts = self._rooms[end], (end == 0) | (end == goal) | (goal < 0)
            with jit.when(counts & (own < self.margin + _GIVE)):
                eased = jit.minimum(room.value, _floor(own, 1.0))
                room.value = jit.select(self._from_end(x, end) < 1.0, eased, room.value)
        box = [abs(along) + aside for along, aside in zip(step, spread)]
        share = jit.cast(self._request.share, FLOAT32)
        proved = jit.Variable(self._box_has_room(x, box, share * room.value))
        with jit.when(self.level.applies):
            proved.value &= self.level.tilt(x, step, spread) <= self.level.limit - 1e-6
        return proved.value

    def _from_end(self, x: Vector, end: Scalar) -> Scalar:
        """The distance from an end, in radii of its zone."""
        return self.space.travel(sub(x, single(self.ends[end]))) / self.zone.value

    @jit.subroutine
    def _box_has_room(self, x: Vector, box: Vector, room: Scalar) -> Scalar:
        if not self._scene:
            return jit.varying(True)
        return self._ask(x, room, lambda query: query.is_free, self.space.group.expand(box))

    def _ask(self, x: Vector, room: Scalar, method: Callable, step: Vector | None = None) -> Scalar:
        assert self._scene
        space, beyond = self.space, jit.maximum(room - self.margin, 0.0)
        query = self._scene.at(space.kinematics(x, self.q0), moved_by=set(space.group.source))
        return method(query)(jit.minimum(room / self.margin, 1.0), beyond, step)


def batches_for(samples: Scalar) -> Scalar:
    """How many times the lanes must be filled to hold more than that many samples."""
    return jit.cast(jit.minimum(samples / jit.cast(jit.lane_count(), FLOAT32), 1e6), INT) + 1


def _floor(room: Scalar, give: float) -> Scalar:
    return room - give * jit.minimum(_GIVE, 0.5 * room)


def _lanes(x: Vector) -> list[Scalar]:
    return [jit.varying(value) for value in x]


def _in_all_lanes(condition: Scalar) -> Scalar:
    return jit.logical_not(jit.any_lane(jit.logical_not(condition)))
