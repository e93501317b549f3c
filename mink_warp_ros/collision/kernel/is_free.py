"""Tests whether every pair has a required clearance, which costs far less than its distance.

A first pass looks only at boxes, distance grids and capsules, and finds most of the SIMD lanes that
collide. A second pass measures hulls and triangles, for the checks that are still in doubt in any
other lane. A *check* sets one moving shape against another, or against the obstacles. Lengths are
in metres.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from glass_kernels import jit
from glass_kernels.jit import Scalar

from ...model.kinematics import Vector
from ..snapshot.schema import ENTRY
from .broad_phase import BroadPhase, CheckBounds, Pair, box_gap, magnitudes
from .narrow_phase import GapRequest, Spared, bounds, capsule_gap, gap
from .rows import Row

_GROUP = 4  # moving shapes that traverse the obstacles' BVH together


class Need(NamedTuple):
    """The clearance that one pair must have. The two values differ only for a mesh or a cloud."""

    clearance: Scalar  # from the whole of the other shape
    elsewhere: Scalar  # from those of its triangles or points that are not `spared`
    spared: Spared | None = None
    forgone: Scalar = -math.inf  # a `SpherePass` may refuse a pair that has less than this to spare


class Clearances:
    """The clearance that each pair must have, for the arguments of `CollisionQuery.is_free`.

    A subclass may ask less of some pairs, as the planner does of those that start or end too near.
    """

    def __init__(
        self, at: BroadPhase, margins: Scalar, beyond: Scalar = 0.0, step: Vector | None = None
    ) -> None:
        self._at, self._margins, self._beyond = at, margins, beyond
        self._sizes = None if step is None else magnitudes(step)
        self.finite = jit.is_finite(margins + beyond + sum(step or ()) + 0.0)

    def of_check(self, check: Row) -> Scalar:
        """Returns the largest clearance that any pair of a check needs."""
        return self._clearance(check, self._at.widest_margin(check))

    def of_self_pairs(self) -> Scalar:
        """Returns an upper bound of `of_check` for two moving shapes with no own margin."""
        clearance = self._margins * self._at.margin + self._beyond
        return jit.maximum(self._at.rounding, clearance) if self._sizes is None else math.inf

    def of_pair(self, pair: Pair, most: Scalar) -> Need:
        """Returns what one pair needs. `most` is what `of_check` gave for its check."""
        check = pair.check
        differs = (check.widest != 0) & (check.other < 0)
        clearance = jit.branch(
            differs, lambda: self._clearance(check, self._at.margin_of(pair)), most
        )
        return Need(clearance, clearance)

    def note(self, pair: Pair, is_met: Scalar) -> None:
        """Receives the verdict on each pair that is measured. A subclass may record it."""

    def travel(self, check: Row) -> Scalar:
        """Returns the most that a check's distance changes within the step."""
        return 0.0 if self._sizes is None else self._at.travel(check, self._sizes)

    def _clearance(self, check: Row, margin: Scalar) -> Scalar:
        clearance = self._margins * margin + self._beyond + self.travel(check)
        return jit.maximum(self._at.rounding, clearance)


def _is_met(at: BroadPhase, pair: Pair, need: Need) -> Scalar:
    def has(clearance: Scalar, spared: Spared | None) -> Scalar:
        wanted = GapRequest(clearance, depths=False, yes_or_no=True, spared=spared)
        return gap(at, pair, wanted).distance >= clearance

    def part(k: Scalar, _: Scalar) -> Scalar:
        assert need.spared
        spared = need.spared._replace(count=k * need.spared.count)
        return has(jit.select(k == 0, need.clearance, need.elsewhere), spared)

    if not need.spared:
        return has(need.clearance, None)
    return jit.loop(1 + jit.any_lane(need.elsewhere > need.clearance), part, True, jit.logical_not)


class FirstPass:
    """The cheap pass, which marks a check as in doubt if one of its pairs may lack its clearance.

    A lane is not free if a pair is certainly nearer than `least`, by default the pair's clearance.
    With `together` the caller wants one verdict for all lanes, so the first failure ends the work.
    That may be traced, if it is the same in all lanes.
    """

    def __init__(
        self, at: BroadPhase, clearances: Clearances, least: Scalar = None, together: Scalar = False
    ) -> None:
        self._at, self._clearances, self._least, self._together = at, clearances, least, together
        self._slack = CheckBounds(at)  # distance less clearance: negative for a check in doubt
        self._any = jit.Scratch(1)  # the least slack of any check
        self._any[0] = 0.0

    def is_free(self) -> Scalar:
        """Runs both passes, and returns whether all pairs have their clearances."""
        at, clearances = self._at, self._clearances

        def visit_check(free: Scalar, check: Row) -> Scalar:
            most = clearances.of_check(check)

            def visit(free: Scalar, pair: Pair) -> Scalar:
                free = _is_met(at, pair, clearances.of_pair(pair, most))
                clearances.note(pair, free)
                return free

            return at.near(check, free, lambda free: jit.select(free, most, -math.inf), visit)[0]

        free = self.run(at.finite & clearances.finite)
        return self.each_in_doubt(free, visit_check, self.is_done)

    def is_done(self, free: Scalar) -> Scalar:
        """Returns the lanes that need no more work, given those that are still free."""
        blocked = jit.logical_not(free)
        return blocked | (self._together & jit.any_lane(blocked))

    def run(self, free: Scalar) -> Scalar:
        """Returns `free`, made false in the lanes where a pair is certainly too near."""
        counts = self._at.counts
        groups = (counts.checks - counts.self_checks + (_GROUP - 1)) // _GROUP
        free = jit.loop(groups, self._test_obstacles, free, self.is_done)
        return jit.branch(
            jit.logical_not(self.is_done(free)), lambda: self._test_self_pairs(free), free
        )

    def each_in_doubt(
        self, state: Any, body: Callable[[Any, Row], Any], done: Callable[[Any], Scalar]
    ) -> Any:
        """Runs ``state = body(state, check)`` for the checks in doubt, last first, until `done`."""
        at, count = self._at, self._at.counts.checks

        def one(i: Scalar, state: Any) -> tuple[Scalar, Any]:
            check = at.check(count - 1 - i)
            in_doubt = self._slack[check] < 0.0

            def visit() -> Any:
                is_open = in_doubt & jit.logical_not(done(state))
                return jit.branch(is_open, lambda: body(state, check), state)

            return i + 1, jit.branch(jit.any_lane(in_doubt), visit, state)

        wanted = (self._any[0] < 0.0) & jit.logical_not(done(state))
        return jit.branch(wanted, lambda: jit.walk(0, count, one, state), state)

    def bound_obstacle(self, pair: Pair, need: Need) -> tuple[Scalar, Scalar]:
        """Returns a lower and an upper bound of the distance from a fixed obstacle."""
        return bounds(self._at, pair, need.elsewhere)

    def test_self_pair(self, check: Row, most: Scalar, rough: Scalar) -> Scalar:
        """Notes a pair whose bounding capsules are `rough` apart. False if it is too near."""
        self.note(check, rough - most)
        return True

    def measure(
        self, pair: Pair, most: Scalar, bound: Callable[[Pair, Need], tuple[Scalar, Scalar]]
    ) -> Scalar:
        """Notes a pair, by the lower and upper `bound` of its distance. False if it is too near."""

        def run() -> Scalar:
            need = self._clearances.of_pair(pair, most)
            lower, upper = bound(pair, need)
            self.note(pair.check, lower - need.elsewhere)
            least = need.clearance if self._least is None else self._least
            may_be_free = jit.maximum(lower, upper) >= least
            self._clearances.note(pair, may_be_free)
            return may_be_free

        return jit.branch(self._at.applies(pair.check) & self._at.applies_to(pair), run, True)

    def note(self, check: Row, slack: Scalar) -> None:
        """Records a lower bound of a pair's distance less its clearance, for `each_in_doubt`."""
        self._slack.lower(check, slack)
        self._any.lower(0, slack)

    def _unless_done(self, free: Scalar, is_near: Scalar, test: Callable[[], Scalar]) -> Scalar:
        """Returns `free` after a test of the lanes that are near, less the lanes that are done."""

        def run() -> Scalar:
            return jit.logical_not(self.is_done(jit.branch(free & is_near, test, free)))

        return jit.branch(jit.any_lane(free & is_near), run, free)

    def _test_self_pairs(self, free: Scalar) -> Scalar:
        """Tests the pairs of moving shapes by their boxes, grids and capsules. Returns `free`."""
        at, upmost = self._at, self._clearances.of_self_pairs()

        def one(i: Scalar, free: Scalar) -> tuple[Scalar, Scalar]:
            check = at.check(i)
            a, b = check.moving, check.other

            def by_capsules(most: Scalar) -> Scalar:
                radii = at.form(a).bound[6], at.form(b).bound[6]
                found = capsule_gap(*at.ends(a), radii[0], *at.ends(b), radii[1])
                return self.test_self_pair(check, most, found.distance)

            def closer() -> Scalar:
                most = self._clearances.of_check(check)
                is_near = at.rough_gap(check, most) < most
                return self._unless_done(free, is_near, lambda: by_capsules(most))

            def if_moved() -> Scalar:
                return jit.branch(at.is_moved(check), closer, free)

            is_near = jit.any_lane(free & (box_gap(*at.box(a), *at.box(b)) < upmost))
            return i + 1, jit.branch(is_near | (check.widest != 0), if_moved, free)

        return jit.walk(0, at.counts.self_checks, one, free)

    def _test_obstacles(self, group: Scalar, free: Scalar) -> Scalar:
        """Tests one group of moving shapes against the BVH of obstacles, and returns `free`.

        Groups start from the last check, since the tip of a robot is the likeliest to collide.
        """
        at = self._at
        last = at.counts.checks - 1 - group * _GROUP
        count = jit.minimum(last + 1 - at.counts.self_checks, _GROUP)
        clearances = jit.Scratch(_GROUP)

        def enclose(k: Scalar, box: tuple) -> tuple:
            check = at.check(last - k)
            clearances[k] = clearance = self._clearances.of_check(check)
            lower, upper = at.box(check.moving)
            return (
                [jit.minimum(x - clearance, y) for x, y in zip(lower, box[0])],
                [jit.maximum(x + clearance, y) for x, y in zip(upper, box[1])],
            )

        box = jit.loop(count, enclose, ([math.inf] * 3, [-math.inf] * 3))

        def step(i: Scalar, free: Scalar) -> tuple[Scalar, Scalar]:
            entry = Row(at.tables.snapshots, ENTRY, i)
            inside = free & (box_gap(*box, entry.lower, entry.upper) < 0.0)

            def visit_shape(k: Scalar, free: Scalar) -> Scalar:
                check = at.check(last - k)
                is_near = box_gap(*at.box(check.moving), entry.lower, entry.upper) < clearances[k]
                is_near &= (i >= check.first_entry) & (i < check.end_entry)
                test = partial(self.measure, Pair(check, entry.form), clearances[k])
                return self._unless_done(free, is_near, lambda: test(self.bound_obstacle))

            def visit_leaf() -> Scalar:
                return jit.loop(count, visit_shape, free)

            enters = jit.any_lane(inside)
            following = jit.select(enters, i + 1, entry.skip)
            return following, jit.branch(enters & (entry.form >= 0), visit_leaf, free)

        return jit.walk(1, at.counts.entries, step, free)
