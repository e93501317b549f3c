"""In a trace: finds the tight pairs of each end, and how far each must reach to leave its margin.

The usual reach is a few centimetres, which lets a hand lift off a table. A pair that has its margin
nowhere, such as a shoulder just above its pedestal, reaches everywhere. Between these, a search
widens the reach of a pair that holds it back: see `RrtConnect`.
"""

import math
from collections.abc import Callable
from functools import partial

from glass_kernels import jit
from glass_kernels.jit import FLOAT32, Scalar, logical_not
from glass_kernels.vectors import add, scale, sub

from ...model.kinematics import Vector
from .certify import Curve
from .layout import single
from .tight_pairs import MAX_TIGHT, Demand, Place, key_of
from .validity import GIVE, Validity, batches_for, in_all_lanes, in_lanes

TOUCHING = 2e-5
"""Metres. Less room may be rounding, and counts as a collision."""

_DICTATED_GIVE = 6e-4  # metres: a tool may leave its line by 0.5 mm
_REACH = 0.04  # of the robot's size, and then twice the distance that a pair lacks
_PROBES = 128  # samples that look for a place where a pair has its margin
_PROBE_SPACING = 0.01  # of the robot's size, along a dictated curve
_LEFT = 1.5  # margins at which a dictated curve has left a bumpy mesh or cloud


class EndSurvey:
    """Fills the table `validity.tight`."""

    def __init__(self, validity: Validity, curve: Curve) -> None:
        self._validity, self._curve = validity, curve
        self._space, self._tight = validity.space, validity.tight

    @jit.subroutine
    def find_tight_pairs(self, end: Scalar, is_dictated: Scalar) -> Scalar:
        """Add the rows of one end. Returns whether nothing touches there."""
        validity, tight, is_apart = self._validity, self._tight, jit.Variable(True)
        if not validity.scene:
            return is_apart.value
        x, give = single(validity.ends[end]), jit.select(is_dictated, _DICTATED_GIVE, GIVE)
        for _ in jit.span():
            verdict = validity.meets(x, Demand(1.0, give, (end, end)))
            jit.leave_if(in_all_lanes(verdict.allowed))
            i = tight.count.value
            tight.check[i], tight.other[i] = map(jit.lane_minimum, verdict[1:])
            is_apart.value = (tight.other[i] >= 0) & (i < MAX_TIGHT - 1)
            jit.leave_if(logical_not(is_apart.value))
            place, margin, key, in_parts = self._describe(i, in_lanes(x))
            margin = jit.lane_minimum(margin)
            distance = self._distance(i, x, margin + give)
            is_apart.value = distance >= TOUCHING
            jit.leave_if(logical_not(is_apart.value))
            tight.distance[i], tight.give[i] = distance, jit.minimum(give, 0.4 * distance)
            reach = _REACH * self._space.size + 2.0 * jit.maximum(margin - distance, give)
            place = Place.of_numbers([jit.lane_minimum(value) for value in jit.flatten(place)])
            tight.add(end, key, place, reach, jit.any_lane(in_parts))
            with jit.when(logical_not(is_dictated)):
                with jit.when(logical_not(self._can_leave(i, x))):
                    tight.reach[i] = math.inf
        return is_apart.value

    @jit.subroutine
    def widen_towards_other_end(self, least: Scalar = 1.0, easing: Scalar = 1.0) -> None:
        """Let each pair reach as far along the straight way as it cannot step out of its margin.

        Each gets a `widening` of at least `least`, and that `easing`.
        """
        tight = self._tight
        for i in jit.span(tight.count.value):
            with jit.when(tight.reach[i] < math.inf):
                batches, probe = _PROBES // jit.lane_count(), partial(self._near_straight_way, i)
                moved = self._moved_until_clear(i, 1.0, batches, probe)
                tight.widen(i, 1.0 + 2.0 * moved / tight.reach[i])
            tight.widen(i, jit.maximum(tight.widening[i], least))
            tight.ease(i, easing)

    def widen_along_curve(self, first: Scalar, last: Scalar) -> None:
        """Set the reaches for a dictated part of the curve, between two places on it.

        A pair reaches along all of it, but a mesh or a cloud only until the link has left it.
        """
        tight, curve = self._tight, self._curve
        spacing = _PROBE_SPACING * self._space.size
        batches = batches_for(curve.travel_between(first, last) / spacing)
        each = (last - first) / jit.cast(batches * jit.lane_count() - 1, jit.FLOAT64)

        def probe(end: Scalar, k: Scalar) -> tuple[Vector, Vector]:
            gone = each * jit.cast(k, jit.FLOAT64)
            x = curve.point(jit.select(end == 0, first + gone, last - gone))
            return x, x

        for i in jit.span(tight.count.value):
            reach = jit.Variable(math.inf)
            with jit.when(tight.spread[i] < math.inf):
                moved = self._moved_until_clear(i, _LEFT, batches, partial(probe, tight.end[i]))
                reach.value = tight.reach[i] + moved
            tight.reach[i], tight.spread[i] = reach.value, math.inf

    def _near_straight_way(self, i: Scalar, k: Scalar) -> tuple[Vector, Vector]:
        """The kth point from row i's end to the other, and a random one within reach of it."""
        ends, end, reach = self._validity.ends, self._tight.end[i], self._tight.reach[i]
        x = single(ends[end])
        way = sub(single(ends[jit.select(end == 0, 1, 0)]), x)
        centre = add(x, scale((jit.cast(k, FLOAT32) / _PROBES) ** 2, way))
        aside = [
            reach / lever * (2.0 * jit.random_uniform(k, j) - 1.0)
            for j, lever in enumerate(self._space.levers)
        ]
        return centre, add(centre, aside)

    def _moved_until_clear(
        self,
        i: Scalar,
        margins: float,
        batches: Scalar,
        probe: Callable[[Scalar], tuple[Vector, Vector]],
    ) -> Scalar:
        """How far row i's link moves, up to the first probe at which its pair has that room.

        `probe(k)` gives the kth point on the way, and the point that is tried in its place.
        """
        tight, moved = self._tight, jit.Variable(0.0)
        if not self._validity.scene:
            return moved.value
        for batch in jit.span(batches):
            lane = jit.lane_index()
            centre, tried = probe(batch * jit.lane_count() + lane)
            is_clear = self._validity.meets(tried, Demand(margins, GIVE, only=i)).allowed
            passed = lane <= jit.lane_minimum(jit.select(is_clear, lane, jit.lane_count()))
            place, *_ = self._describe(i, in_lanes(centre))
            distance = jit.select(passed, place.distance_to(tight.place(i)), 0.0)
            moved.value = jit.maximum(moved.value, -jit.lane_minimum(-distance))
            jit.leave_if(jit.any_lane(is_clear))
        return moved.value

    def _can_leave(self, i: Scalar, x: Vector) -> Scalar:
        """Whether row i's pair has its margin at any of some random points."""
        group, found = self._space.group, jit.Variable(False)
        q = group.configuration(x, self._validity.q0)
        for batch in jit.span(_PROBES // jit.lane_count()):
            bits = jit.random_bits(batch * jit.lane_count() + jit.lane_index())
            tried = group.positions(group.sample(q, bits, self._space.size))
            verdict = self._validity.meets(tried, Demand(1.0, GIVE, only=i))
            found.value = jit.any_lane(verdict.allowed)
            jit.leave_if(found.value)
        return found.value

    def _distance(self, i: Scalar, x: Vector, most: Scalar) -> Scalar:
        """Row i's distance, by the same test as a proof makes. Each lane tries another value."""
        low, width = jit.Variable(0.0), jit.Variable(most)
        for _ in jit.span():
            width.value /= jit.cast(jit.lane_count() + 1, FLOAT32)
            tried = low.value + width.value * jit.cast(jit.lane_index() + 1, FLOAT32)
            has_it = self._validity.meets(x, Demand(0.0, tried, only=i)).allowed
            low.value = -jit.lane_minimum(-jit.select(has_it, tried, low.value))
            jit.leave_if(width.value <= 0.1 * GIVE)
        return low.value

    @jit.subroutine
    def _describe(self, i: Scalar, x: Vector) -> tuple[Place, Scalar, Scalar, Scalar]:
        """Row i's place at x, its margin, its key, and whether its second shape counts in parts."""
        at = self._validity.placement(x)
        pair = self._tight.pair(at, i)
        other = at.form(pair.other)
        in_parts = other.is_concave & logical_not(other.is_link)
        return Place.of(at, pair), jit.varying(at.margin_of(pair)), key_of(at, pair), in_parts
