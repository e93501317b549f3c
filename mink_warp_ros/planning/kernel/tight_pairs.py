"""Tight pairs: those that are inside their margins at an *end*, the start or a goal of a motion.

A tight pair may stay as near as it is at that end, while its link is within the pair's *reach* of
its place there. In a mesh or a cloud, only the triangles or points that the link is near at the end
are *spared* in this way. Every other pair, and every other part, needs the whole margin.

All geoms of a moving link count as one here. Fixed geoms, such as those of a cell, do not.
"""

import math
from functools import partial
from typing import NamedTuple

from glass_kernels import jit
from glass_kernels.jit import FLOAT32, INT, Points, Scalar
from glass_kernels.vectors import mat_t_vec, norm, sub

from ...collision.kernel.broad_phase import BroadPhase, Pair
from ...collision.kernel.is_free import Clearances, Need
from ...collision.kernel.narrow_phase import Spared
from ...collision.kernel.rows import Row
from ...collision.kernel.travel import Travel
from ...model.kinematics import Pose, Vector
from .layout import MAX_GOALS

MAX_TIGHT = 4096
ANY_END, NO_END = -1, MAX_GOALS + 1  # in place of an end's index

_BUCKETS = 256  # of the hash table by key
_PARTIES = 2**15 + 1  # more than a scene has forms, and odd, so that keys spread over the buckets
_FIRST_SPREAD, _SPREAD = 0.02, 0.2  # of the usual reach: at first, and for each unit of widening
_MOST_WIDENING, _MOST_EASING = 1e3, 32.0
_UNWANTED = -1e9  # metres; a clearance that any pair has, for those that are not asked about


class Place(NamedTuple):
    """The relative placement of a pair's two shapes."""

    pose: Pose  # of the first in the frame of the second
    marks: tuple[Vector, Vector]  # two points of the smaller, in the frame of the larger

    @staticmethod
    def of(at: BroadPhase, pair: Pair) -> "Place":
        """Returns a pair's place. The marks are the ends of the smaller shape's capsule."""
        pose = at.relative_pose(pair)
        own, other = at.form(pair.check.moving), at.form(pair.other)
        swapped = (pair.check.other >= 0) & (other.extent < own.extent)
        first, second = (
            jit.choose(
                swapped,
                mat_t_vec(pose.rotation, sub(other.bound[i : i + 3], pose.position)),
                pose.apply(own.bound[i : i + 3]),
            )
            for i in (0, 3)
        )
        return Place(pose, (first, second))

    @staticmethod
    def of_numbers(x: Vector) -> "Place":
        """Returns the place that `jit.flatten` turned into these 18 numbers."""
        return Place(Pose.from_rows(x[:12]), (x[12:15], x[15:]))

    def distance_to(self, other: "Place") -> Scalar:
        """Returns how many metres the link has moved between the two places."""
        return jit.maximum(*(norm(sub(a, b)) for a, b in zip(self.marks, other.marks)))


def key_of(at: BroadPhase, pair: Pair) -> Scalar:
    """Returns a number that all pairs of shapes of the same two links or obstacles share."""
    parties = at.form(pair.check.moving).party, at.form(pair.other).party
    return jit.minimum(*parties) * _PARTIES + jit.maximum(*parties)


class TightPairs:
    """A table with a row for each tight pair of each end. Each attribute is a column.

    Attributes:
        check: The `CHECK` of two of its shapes, of which `other` is the second.
        end: The index of the end.
        key: See `key_of`.
        distance: The pair's distance at the end. `slack` is how much less a proof accepts.
        reach: In metres, or infinite.
        spread: The items of a mesh or cloud that are this far beyond the margin at the end are
            still spared. It is infinite if all are, or if the other shape is in one piece.
        widening: The factor by which `reach` exceeds its usual value. `spread` grows with it.
        easing: From 1 up. As it grows, the pair may come nearer than at its end: see `least`.
    """

    def __init__(self) -> None:
        self.count = jit.Variable(0)
        self.check, self.other, self.end, self._next = (jit.Array(MAX_TIGHT, INT) for _ in range(4))
        self.distance, self.slack, self.reach, self.spread, self.widening, self.easing = (
            jit.Array(MAX_TIGHT, FLOAT32) for _ in range(6)
        )
        self.key, self._usual = jit.Array(MAX_TIGHT, INT), jit.Array(MAX_TIGHT, FLOAT32)
        self._places = Points(MAX_TIGHT, 18, FLOAT32)
        # A hash table: each bucket is a linked list of rows, through `_next`.
        self._first, self._last = (jit.Array(_BUCKETS, INT) for _ in range(2))

    def add(self, end: Scalar, key: Scalar, place: Place, reach: Scalar, in_parts: Scalar) -> None:
        """Append the next row, whose `check`, `other`, `distance` and `slack` are written."""
        i, bucket = self.count.value, key & (_BUCKETS - 1)
        with jit.when(i == 0):
            for k in jit.span(_BUCKETS):
                self._first[k] = MAX_TIGHT
        is_first = self._first[bucket] == MAX_TIGHT
        with jit.when(jit.logical_not(is_first)):
            self._next[self._last[bucket]] = i
        with jit.when(is_first):
            self._first[bucket] = i
        self._last[bucket], self._next[i], self.count.value = i, MAX_TIGHT, i + 1
        self.end[i], self.key[i], self._places[i] = end, key, jit.flatten(place)
        self._usual[i], self.reach[i], self.easing[i] = reach, reach, 1.0
        self.spread[i] = jit.select(in_parts, 0.0, math.inf)
        self.widen(i, 1.0)

    def pair(self, at: BroadPhase, i: Scalar) -> Pair:
        """Returns the two shapes by which row i's `place` is measured."""
        return Pair(at.check(self.check[i]), self.other[i])

    def place(self, i: Scalar) -> Place:
        """Returns the place of row i's pair at its end."""
        return Place.of_numbers(self._places[i])

    def widen(self, i: Scalar, widening: Scalar) -> None:
        """Set a row's `widening`, and its reach and spread to match, unless they are infinite."""
        self.widening[i] = widening = jit.minimum(widening, _MOST_WIDENING)
        usual = self._usual[i]
        spread = 2.0 * self.slack[i] + usual * (_FIRST_SPREAD + _SPREAD * (widening - 1.0))
        for column, value in ((self.reach, usual * widening), (self.spread, spread)):
            column[i] = jit.select(column[i] < math.inf, value, math.inf)

    def ease(self, i: Scalar, easing: Scalar) -> None:
        self.easing[i] = jit.minimum(easing, _MOST_EASING)

    def least(self, i: Scalar) -> Scalar:
        """Returns row i's least distance in metres: that at its end, or when eased, down to half.

        Fingers on both sides of a part have no way out on which neither comes nearer, but for one
        straight line. And the distance of links that are built close varies as their joints turn.
        """
        return self.distance[i] * (0.5 + 0.5 / self.easing[i])

    def largest(self, column: jit.Array, goal: Scalar) -> Scalar:
        """Returns the largest `widening` or `easing` of the pairs of the start and of one goal."""
        most = jit.Variable(1.0)
        for i in jit.span(self.count.value):
            with jit.when((self.end[i] == 0) | (self.end[i] == goal)):
                most.value = jit.maximum(most.value, column[i])
        return most.value

    def first_row(self, key: Scalar) -> Scalar:
        """Returns the first row that may have this key, or `MAX_TIGHT`. Needs `count` above 0."""
        return self._first[key & (_BUCKETS - 1)]

    def next_row(self, i: Scalar) -> Scalar:
        """Returns the row after i that may have the same key, or `MAX_TIGHT`."""
        return self._next[i]


class Demand(NamedTuple):
    """The clearance asked of a point: `margins` times each pair's margin, plus `beyond` metres."""

    margins: Scalar = 1.0
    beyond: Scalar = 0.0
    ends: tuple[Scalar, Scalar] = (NO_END, NO_END)  # whose tight pairs need less
    only: Scalar = -1  # a row of `TightPairs`, if no other pair is asked about
    is_sample: Scalar = False  # whether the points sample an edge: see `RelaxedClearances`
    is_piece: Scalar = False  # whether each stands for an interval of a proof
    forgone: Scalar = -math.inf  # a pair with less than these metres to spare may be refused


class _Eased(NamedTuple):
    """The clearance that the rows of one tight pair allow, gathered row by row."""

    clearance: Scalar
    spares_all: Scalar = False  # whether all of a mesh or cloud gets that clearance
    rows: tuple[Scalar, Scalar] = (-1, -1)  # in reach: that of the start, and of the nearest goal
    moved: Scalar = math.inf  # metres, from the link's place at that goal


class RelaxedClearances(Clearances):
    """The clearances of a `Demand`, which asks less of tight pairs. It notes a pair that fails.

    In a proof, a tight pair needs its distance at the end, anywhere within its reach. Samples are
    held to more, so that what lies between them can be proved: over the outer half of the reach,
    their clearance rises to the full one. Both are one class, so that a kernel compiles the
    collision test only once.
    """

    def __init__(self, at: BroadPhase, tight: TightPairs, demand: Demand, travel: Travel) -> None:
        super().__init__(at, demand.margins, demand.beyond)
        self._tight, self._demand, self._travel = tight, demand, travel
        jit.branch(demand.is_piece, travel.measure, None)
        self._only = tight.pair(at, jit.maximum(demand.only, 0))
        self._blamed = jit.Scratch(2, INT)
        self._blamed[0] = self._blamed[1] = -1

    @property
    def blamed(self) -> tuple[Scalar, Scalar]:
        """The check and the second shape of a pair that lacked its clearance, or -1."""
        return self._blamed[0], self._blamed[1]

    def of_check(self, check: Row) -> Scalar:
        def if_in_it() -> Scalar:
            """Returns the clearance if the check's link is in the only pair that is asked about."""
            forms = check.moving, self._only.check.moving, self._only.other
            own, first, second = (self._at.form(form).party for form in forms)
            return jit.select((own == first) | (own == second), clearance, _UNWANTED)

        clearance = super().of_check(check)
        return jit.branch(self._demand.only >= 0, if_in_it, clearance)

    def of_self_pairs(self) -> Scalar:
        return jit.select(self._demand.is_piece, math.inf, super().of_self_pairs())

    def of_pair(self, pair: Pair, most: Scalar) -> Need:
        full = super().of_pair(pair, most).clearance
        need = self._need(pair, full)
        at, only = self._at, self._only
        wanted = jit.branch(
            self._demand.only >= 0, lambda: key_of(at, pair) == key_of(at, only), True
        )
        clearances = jit.choose(wanted, need[:2], (_UNWANTED, _UNWANTED))
        return Need(*clearances, need.spared, self._forgone(pair, need.clearance < full))

    def _forgone(self, pair: Pair, is_tight: Scalar) -> Scalar:
        """Returns `Need.forgone`. An interval of a proof that is refused is only split."""
        forgone = self._demand.forgone

        def in_proof() -> Scalar:
            travel = self.travel(pair.check) + 1e-20
            return travel - forgone * forgone / travel

        in_sample = jit.select(is_tight, jit.minimum(forgone, 0.0), forgone)
        return jit.branch(self._demand.is_piece, in_proof, in_sample)

    def note(self, pair: Pair, is_met: Scalar) -> None:
        for k, value in enumerate((pair.check.number, pair.other)):
            self._blamed[k] = jit.select(is_met, self._blamed[k], value)

    def travel(self, check: Row) -> Scalar:
        return jit.branch(self._demand.is_piece, partial(self._travel.of, check), 0.0)

    def _need(self, pair: Pair, full: Scalar) -> Need:
        """Returns what a pair needs, after the rows of its ends have eased the `full` clearance."""
        tight = self._tight
        ends = self._demand.ends

        def apply(i: Scalar, old: _Eased) -> _Eased:
            moved = Place.of(self._at, tight.pair(self._at, i)).distance_to(tight.place(i))
            clearance = jit.maximum(self._eased_clearance(pair, i, moved, full), self._at.rounding)
            is_goal = tight.end[i] != 0
            is_nearest = is_goal & (moved < old.moved)
            new = _Eased(
                jit.minimum(clearance, old.clearance),
                old.spares_all | (tight.spread[i] == math.inf),
                (jit.select(is_goal, old.rows[0], i), jit.select(is_nearest, i, old.rows[1])),
                jit.select(is_nearest, moved, old.moved),
            )
            return jit.choose(clearance < full, new, old)

        def step(key: Scalar, i: Scalar, eased: _Eased) -> tuple[Scalar, _Eased]:
            is_pair = tight.key[i] == key
            counts = (tight.end[i] == ends[0]) | (tight.end[i] == ends[1]) | (ends[1] == ANY_END)
            return tight.next_row(i), jit.branch(is_pair & counts, lambda: apply(i, eased), eased)

        def spared_pose(k: Scalar) -> tuple[Pose, Scalar]:
            row = jit.select(k == 0, *eased.rows)
            i = jit.maximum(row, 0)
            within = self._at.margin_of(pair) + tight.spread[i]
            return tight.place(i).pose, jit.select(row >= 0, within, _UNWANTED)

        def look_up() -> _Eased:
            key = key_of(self._at, pair)
            return jit.walk(tight.first_row(key), MAX_TIGHT, partial(step, key), _Eased(full))

        eased = jit.branch(tight.count.value > 0, look_up, _Eased(full))
        elsewhere = jit.select(eased.spares_all, eased.clearance, full)
        return Need(eased.clearance, elsewhere, Spared(len(eased.rows), spared_pose))

    def _eased_clearance(self, pair: Pair, i: Scalar, moved: Scalar, full: Scalar) -> Scalar:
        """Returns what row i asks of its pair, whose link has moved that far from the end."""
        tight, travel = self._tight, self.travel(pair.check)
        least = self._demand.margins * (tight.least(i) - tight.slack[i]) + travel
        in_proof = jit.select(moved + travel <= tight.reach[i], least, full)
        least, risen = tight.least(i) - 0.5 * tight.slack[i], 2.0 * moved / tight.reach[i] - 1.0
        in_sample = jit.select(risen < 1.0, least + jit.maximum(risen, 0.0) * (full - least), full)
        return jit.select(self._demand.is_sample, in_sample, in_proof)
