"""Finds the tight pairs of each end of a motion, and their reaches.

A *tight pair* is inside its margin at an *end*: the start or a goal. It may stay so while its link
is within the pair's *reach*. The usual reach is a few centimetres, which lets a hand lift off a
table. A pair that has its margin nowhere, such as a shoulder just above its pedestal, reaches
everywhere. So does one on a *dictated* curve, such as a line that the user chose.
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
from .validity import SLACK, Validity, batches_for, in_all_lanes, in_lanes

TOUCHING = 2e-5
"""Metres. A smaller distance may be rounding, and counts as a collision."""

_DICTATED_SLACK = 6e-4  # metres; on a line, from which the tool may stray by 0.5 mm
_REACH = 0.04  # of the robot's size; the usual reach is this plus twice the missing clearance
_PROBES = 128  # samples that look for a place where a pair has its margin
_PROBE_SPACING = 0.01  # of the robot's size, between probes along a dictated curve
_LEFT = 1.5  # margins of clearance at which a dictated curve has left a bumpy mesh or cloud


class EndSurvey:
    """Fills the table `validity.tight`, which has a row for each tight pair of each end."""

    def __init__(self, validity: Validity, curve: Curve) -> None:
        self._validity, self._curve = validity, curve
        self._space, self._tight = validity.space, validity.tight

    @jit.subroutine
    def find_tight_pairs(self, end: Scalar, is_dictated: Scalar) -> Scalar:
        """Add the rows of one end. Returns whether nothing touches there."""
        validity, tight = self._validity, self._tight
        is_apart = jit.Variable(True)
        if not validity.scene:
            return is_apart.value
        x = single(validity.ends[end])
        slack = jit.select(is_dictated, _DICTATED_SLACK, SLACK)
        for _ in jit.span():
            verdict = validity.meets(x, Demand(1.0, slack, (end, end)))
            jit.leave_if(in_all_lanes(verdict.allowed))
            i = tight.count.value
            tight.check[i], tight.other[i] = map(jit.lane_minimum, verdict[1:])
            is_apart.value = (tight.other[i] >= 0) & (i < MAX_TIGHT - 1)
            jit.leave_if(logical_not(is_apart.value))
            place, margin, key, in_parts = self._describe(i, in_lanes(x))
            margin = jit.lane_minimum(margin)
            distance = self._distance(i, x, margin + slack)
            is_apart.value = distance >= TOUCHING
            jit.leave_if(logical_not(is_apart.value))
            tight.distance[i], tight.slack[i] = distance, jit.minimum(slack, 0.4 * distance)
            reach = _REACH * self._space.size + 2.0 * jit.maximum(margin - distance, slack)
            place = Place.of_numbers([jit.lane_minimum(value) for value in jit.flatten(place)])
            tight.add(end, key, place, reach, jit.any_lane(in_parts))
            with jit.when(logical_not(is_dictated)):
                with jit.when(logical_not(self._can_leave(i, x))):
                    tight.reach[i] = math.inf
        return is_apart.value

    @jit.subroutine
    def widen_towards_other_end(self, least: Scalar, easing: Scalar) -> None:
        """Extend each reach along the straight way, until the pair can step out of its margin.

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
        """Returns the kth point from row i's end to the other, and a random one within reach."""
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
        """Returns the metres that row i's link moves before a probe has `margins` of clearance.

        `probe(k)` gives the kth point on the way, and the point that is tried in its place.
        """
        tight, moved = self._tight, jit.Variable(0.0)
        if not self._validity.scene:
            return moved.value
        for batch in jit.span(batches):
            lane = jit.lane_index()
            centre, tried = probe(batch * jit.lane_count() + lane)
            is_clear = self._validity.meets(tried, Demand(margins, SLACK, only=i)).allowed
            passed = lane <= jit.lane_minimum(jit.select(is_clear, lane, jit.lane_count()))
            place, *_ = self._describe(i, in_lanes(centre))
            distance = jit.select(passed, place.distance_to(tight.place(i)), 0.0)
            moved.value = jit.maximum(moved.value, -jit.lane_minimum(-distance))
            jit.leave_if(jit.any_lane(is_clear))
        return moved.value

    def _can_leave(self, i: Scalar, x: Vector) -> Scalar:
        """Returns whether row i's pair has its margin at any of some random points."""
        group, found = self._space.group, jit.Variable(False)
        q = group.configuration(x, self._validity.q0)
        for batch in jit.span(_PROBES // jit.lane_count()):
            bits = jit.random_bits(batch * jit.lane_count() + jit.lane_index())
            tried = group.positions(group.sample(q, bits, self._space.size))
            verdict = self._validity.meets(tried, Demand(1.0, SLACK, only=i))
            found.value = jit.any_lane(verdict.allowed)
            jit.leave_if(found.value)
        return found.value

    def _distance(self, i: Scalar, x: Vector, most: Scalar) -> Scalar:
        """Returns row i's distance in metres, by a proof's own test. Each lane tries a value."""
        low, width = jit.Variable(0.0), jit.Variable(most)
        for _ in jit.span():
            width.value /= jit.cast(jit.lane_count() + 1, FLOAT32)
            tried = low.value + width.value * jit.cast(jit.lane_index() + 1, FLOAT32)
            has_it = self._validity.meets(x, Demand(0.0, tried, only=i)).allowed
            low.value = -jit.lane_minimum(-jit.select(has_it, tried, low.value))
            jit.leave_if(width.value <= 0.1 * SLACK)
        return low.value

    @jit.subroutine
    def _describe(self, i: Scalar, x: Vector) -> tuple[Place, Scalar, Scalar, Scalar]:
        """Returns row i's place at x, margin and key, and whether it is with a mesh or a cloud."""
        at = self._validity.broad_phase(x)
        pair = self._tight.pair(at, i)
        other = at.form(pair.other)
        in_parts = other.is_concave & logical_not(other.is_link)
        return Place.of(at, pair), jit.varying(at.margin_of(pair)), key_of(at, pair), in_parts
