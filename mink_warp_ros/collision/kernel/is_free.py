"""In a trace: whether every pair has a given room. It costs far less than a distance.

A first pass looks only at boxes, grids and capsules, and finds most lanes that touch something.
Hulls and triangles are left to a second pass, for the checks that are in doubt in any other lane.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from glass_kernels import jit
from glass_kernels.jit import Scalar

from ...model.kinematics import Vector
from ..snapshot.schema import CHECK, ENTRY
from .broad_phase import BroadPhase, Known, Pair, box_gap, sizes_of
from .narrow_phase import Spared, Wanted, bounds, capsule_bound, gap
from .rows import Row

_GROUP = 4  # movers that walk the tree of obstacles together


class Need(NamedTuple):
    """The distances that one pair must have. Only a mesh or a cloud may have two that differ."""

    clearance: Scalar  # from all of the other shape
    elsewhere: Scalar  # from those of its items that are not `spared`
    spared: Spared | None = None


class Clearances:
    """The distance that each pair must have. For the arguments, see `CollisionQuery.is_free`.

    A subclass may ask less of some pairs, as the planner's does of those that are tight at an end.
    """

    def __init__(
        self, at: BroadPhase, margins: Scalar, beyond: Scalar = 0.0, step: Vector | None = None
    ) -> None:
        self._at, self._margins, self._beyond = at, margins, beyond
        self._sizes = None if step is None else sizes_of(step)
        self.finite = jit.is_finite(margins + beyond + sum(step or ()) + 0.0)

    def of_check(self, check: Row) -> Scalar:
        """The most that any pair of a check needs."""
        return self._clearance(check, self._at.widest_margin(check))

    def of_pair(self, pair: Pair, most: Scalar) -> Need:
        """What one pair needs, where `most` is the room of its check."""
        check = pair.check
        differs = (check.widest != 0) & (check.other < 0)
        clearance = jit.branch(
            differs, lambda: self._clearance(check, self._at.margin_of(pair)), most
        )
        return Need(clearance, clearance)

    def note(self, pair: Pair, is_met: Scalar) -> None:
        """Called with the verdict on a pair."""

    def travel(self, check: Row) -> Scalar:
        """The most that a check's distance changes within the step."""
        return 0.0 if self._sizes is None else self._at.travel(check, self._sizes)

    def _clearance(self, check: Row, margin: Scalar) -> Scalar:
        clearance = self._margins * margin + self._beyond + self.travel(check)
        return jit.maximum(self._at.rounding, clearance)


def is_free(at: BroadPhase, clearances: Clearances, together: bool) -> Scalar:
    """Whether all pairs have their rooms. If the lanes are `together`, one failure ends all."""

    def done(free: Scalar) -> Scalar:
        return jit.any_lane(jit.logical_not(free)) if together else jit.logical_not(free)

    def of_check(free: Scalar, check: Row) -> Scalar:
        most = clearances.of_check(check)

        def visit(free: Scalar, pair: Pair) -> Scalar:
            free = _is_met(at, pair, clearances.of_pair(pair, most))
            clearances.note(pair, free)
            return free

        return at.near(check, free, lambda free: jit.select(free, most, -math.inf), visit)[0]

    sieve = Sieve(at, clearances)
    return sieve.each_in_doubt(sieve.run(at.finite & clearances.finite, done), of_check, done)


def _is_met(at: BroadPhase, pair: Pair, need: Need) -> Scalar:
    def has(clearance: Scalar, spared: Spared | None) -> Scalar:
        wanted = Wanted(clearance, depths=False, yes_or_no=True, spared=spared)
        return gap(at, pair, wanted).distance >= clearance

    def part(k: Scalar, _: Scalar) -> Scalar:
        assert need.spared
        spared = need.spared._replace(count=k * need.spared.count)
        return has(jit.select(k == 0, need.clearance, need.elsewhere), spared)

    if not need.spared:
        return has(need.clearance, None)
    return jit.loop(1 + jit.any_lane(need.elsewhere > need.clearance), part, True, jit.logical_not)


class Sieve:
    """The first pass. A check is in doubt if one of its pairs may have less than its room.

    A lane is not free if a pair is sure to be nearer than `least`, which by default is its room.
    """

    def __init__(self, at: BroadPhase, clearances: Clearances, least: Scalar = None) -> None:
        self._at, self._clearances, self._least = at, clearances, least
        self._slack = Known(at)  # of each check: negative where it is in doubt
        self._any = jit.Scratch(1)  # the least of those
        self._any[0] = 0.0

    def run(self, free: Scalar, done: Callable[[Scalar], Scalar]) -> Scalar:
        """`free`, where nothing was found to touch."""
        counts = self._at.counts
        groups = (counts.checks - counts.self_checks + (_GROUP - 1)) // _GROUP
        free = jit.loop(groups, self._against_obstacles, free, done)
        return jit.branch(jit.logical_not(done(free)), lambda: self._between_movers(free), free)

    def each_in_doubt(
        self, state: Any, body: Callable[[Any, Row], Any], done: Callable[[Any], Scalar]
    ) -> Any:
        """The second pass: `BroadPhase.each_check`, for those in doubt."""

        def one(state: Any, check: Row) -> Any:
            return jit.branch(self._slack[check] < 0.0, lambda: body(state, check), state)

        wanted = (self._any[0] < 0.0) & jit.logical_not(done(state))
        return jit.branch(
            wanted, lambda: self._at.each_check(state, one, done, backwards=True), state
        )

    def _note(self, check: Row, slack: Scalar) -> None:
        self._slack.lower(check, slack)
        self._any.lower(0, slack)

    def _between_movers(self, free: Scalar) -> Scalar:
        at = self._at

        def one(i: Scalar, _: None) -> None:
            check = Row(at.tables.snapshots, CHECK, i)
            clearance, a, b = self._clearances.of_check(check), check.moving, check.other

            def by_capsules() -> None:
                radii = at.form(a).bound[6], at.form(b).bound[6]
                self._note(
                    check, capsule_bound(*at.ends(a), radii[0], *at.ends(b), radii[1]) - clearance
                )

            jit.branch(free & (at.rough_gap(check, clearance) < clearance), by_capsules, None)

        jit.loop(at.counts.self_checks, one, None)
        return free

    def _against_obstacles(self, group: Scalar, free: Scalar) -> Scalar:
        """From the last check backwards: the tip of a robot is the likeliest to touch."""
        at, tables = self._at, self._at.tables.snapshots
        last = at.counts.checks - 1 - group * _GROUP
        count = jit.minimum(last + 1 - at.counts.self_checks, _GROUP)
        clearances = jit.Scratch(_GROUP)

        def enclose(k: Scalar, box: tuple) -> tuple:
            check = Row(tables, CHECK, last - k)
            clearances[k] = clearance = self._clearances.of_check(check)
            lower, upper = at.box(check.moving)
            return (
                [jit.minimum(x - clearance, y) for x, y in zip(lower, box[0])],
                [jit.maximum(x + clearance, y) for x, y in zip(upper, box[1])],
            )

        box = jit.loop(count, enclose, ([math.inf] * 3, [-math.inf] * 3))

        def step(i: Scalar, free: Scalar) -> tuple[Scalar, Scalar]:
            entry = Row(tables, ENTRY, i)
            inside = free & (box_gap(*box, entry.lower, entry.upper) < 0.0)

            def of_mover(k: Scalar, free: Scalar) -> Scalar:
                check = Row(tables, CHECK, last - k)
                apart = box_gap(*at.box(check.moving), entry.lower, entry.upper)
                pair = Pair(check, entry.form)
                return jit.branch(
                    free & (apart < clearances[k]), lambda: self._sift(pair, i, clearances[k]), free
                )

            def of_leaf() -> Scalar:
                return jit.loop(count, of_mover, free)

            enters = jit.any_lane(inside)
            return jit.select(enters, i + 1, entry.skip), jit.branch(
                enters & (entry.form >= 0), of_leaf, free
            )

        return jit.walk(1, at.counts.entries, step, free)

    def _sift(self, pair: Pair, entry: Scalar, most: Scalar) -> Scalar:
        def measure() -> Scalar:
            need = self._clearances.of_pair(pair, most)
            lower, upper = bounds(at, pair, need.elsewhere)
            self._note(check, lower - need.elsewhere)
            may_be_free = upper >= (need.clearance if self._least is None else self._least)
            self._clearances.note(pair, may_be_free)
            return may_be_free

        at, check = self._at, pair.check
        counts = (entry >= check.first_entry) & (entry < check.end_entry)
        return jit.branch(counts & at.applies(check) & at.applies_to(pair), measure, True)
