"""The broad phase: places the moving shapes at one configuration, and finds the nearby pairs.

The *moving shapes* are the robot's geoms and the obstacles attached to it. Every shape has a
*form*, its row in the table `FORM`. A *check* (a row of `CHECK`) sets one moving shape against
another, or against a range of the BVH over the fixed obstacles. A *world* is a row of the batch.
`snapshot/schema.py` describes the tables. Lengths are in metres.
"""

import math
from collections.abc import Callable, Collection
from functools import reduce
from typing import TYPE_CHECKING, Any, NamedTuple

from glass_kernels import jit
from glass_kernels.jit import Scalar

from ...model.kinematics import ZERO, Kinematics, Pose, Vector
from ..snapshot.schema import BLOCK, CHECK, ENTRY, FORM, GRID, LEVER, dof_words
from .rows import Row, counts_of, margin_in, reals

if TYPE_CHECKING:
    from ..snapshot.snapshot import SceneTables

_ROUNDING = 4e-6  # metres of float32 error in a distance near the origin
_BOX_CORNERS = 8
_PLACED = 24  # numbers per moving shape: its pose (12), bounding capsule's ends (6) and box (6)


class Placed(NamedTuple):
    """A shape and its pose in the world frame."""

    form: Row
    pose: Pose


class Pair(NamedTuple):
    """Two shapes to measure: a check's moving shape, and form number `other`.

    All SIMD lanes work on the same pair.
    """

    check: Row
    other: Scalar


def box_gap(lower: Vector, upper: Vector, low: Vector, high: Vector) -> Scalar:
    """Returns a lower bound of the distance of two axis-aligned boxes, given by their corners."""
    gaps = [jit.maximum(a - d, c - b) for a, b, c, d in zip(lower, upper, low, high)]
    return reduce(jit.maximum, gaps)


def magnitudes(step: Vector) -> jit.Scratch:
    """Returns the absolute values of a step's entries, as `BroadPhase.travel` takes them."""
    return _in_memory([abs(x) for x in step])


def _in_memory(values: Vector) -> jit.Scratch:
    array = jit.Scratch(len(values))
    for i, x in enumerate(values):
        array[i] = x
    return array


class CheckBounds:
    """A lower bound of each check's distance. Checks past the last slot share it, and its bound."""

    def __init__(self, at: "BroadPhase") -> None:
        self._slots = jit.Scratch(at.tables.slots)
        used = jit.minimum(at.counts.checks, len(self._slots))
        jit.loop(used, lambda i, _: self._slots.__setitem__(i, math.inf), None)

    def __getitem__(self, check: Row) -> Scalar:
        return self._slots[jit.minimum(check.number, len(self._slots) - 1)]

    def lower(self, check: Row, distance: Scalar) -> None:
        """Reduces a check's bound to `distance`, if that is less. Each bound starts infinite."""
        self._slots.lower(jit.minimum(check.number, len(self._slots) - 1), distance)


class BroadPhase:
    """The moving shapes at one configuration, and the search for the pairs that they are in.

    Args:
        margin: The margin of the pairs that have none of their own. By default, the scene's.
        moved_by: Consider only the pairs that these dofs can move. A table gives the dofs at run
            time, as the bits of `dof_words`.
        world: The row of the batch whose obstacles count. By default, the kernel's own row.
    """

    def __init__(
        self,
        tables: "SceneTables",
        at: Kinematics,
        margin: Scalar = None,
        moved_by: Collection[int] | jit.Table | None = None,
        world: Scalar = None,
    ) -> None:
        self.tables, self.kinematics, self._moved_by, self._world = tables, at, moved_by, world
        self.margin = margin_in(tables.snapshots) if margin is None else margin
        at = at.at(at.q)  # A copy: the caller's must not cache poses that exist only in this block.
        parts, self.counts = len(tables.bodies), counts_of(tables.snapshots)
        self._placed = jit.Scratch(_PLACED * (parts + tables.most_held))
        total, position = 0.0, list(ZERO)  # `total` sums the poses, so any NaN or infinity shows
        for i, pose in enumerate(map(at.body_pose, tables.bodies)):
            total, position = total + sum(pose.position) + sum(pose.rotation[0]), [*pose.position]
            self._put(i, 0, pose)
        self.rounding = _ROUNDING + 2.0**-20 * sum(map(abs, position))
        """A distance below this may be rounding error. It grows away from the origin."""
        self._q = _in_memory(at.q)

        def place_held() -> Scalar:
            anchors = _in_memory(jit.flatten([at.body_pose(b) for b in tables.anchors]))

            def one(i: Scalar, total: Scalar) -> Scalar:
                form = self.form(parts + i)
                anchor = Pose.from_rows([anchors[12 * form.anchor + j] for j in range(12)])
                self._put(form.number, 0, anchor.compose(self.own_pose(form)))
                return total + sum(anchor.position) + sum(anchor.rotation[0])

            return jit.loop(held, one, total)

        if tables.most_held:
            held = self.counts.moving_shapes - parts
            total = jit.branch(held > 0, place_held, total)
        jit.loop(self.counts.moving_shapes, self._enclose, None)
        self.finite = jit.is_finite(total)
        """Whether every moving shape's pose is finite. If not, the distances are meaningless."""

    def after(self, step: Vector) -> "BroadPhase":
        """Returns the broad phase at the configuration ``q ⊞ step``."""
        at = self.kinematics.at(self.tables.joints.integrate(self.kinematics.q, step))
        return BroadPhase(self.tables, at, self.margin, self._moved_by, self._world)

    def check(self, number: Scalar) -> Row:
        return Row(self.tables.snapshots, CHECK, number)

    def form(self, number: Scalar) -> Row:
        return Row(self.tables.snapshots, FORM, number)

    def moving_shape(self, number: Scalar) -> Placed:
        """Returns a geom of the robot, or an attached obstacle, at its present pose."""
        return Placed(self.form(number), Pose.from_rows(self._recall(number, 0, 12)))

    def ends(self, number: Scalar) -> tuple[Vector, Vector]:
        """Returns the ends of a moving shape's bounding capsule, in the world frame."""
        return self._recall(number, 12, 3), self._recall(number, 15, 3)

    def box(self, number: Scalar) -> tuple[Vector, Vector]:
        """Returns the lower and upper corner of an axis-aligned box around a moving shape."""
        return self._recall(number, 18, 3), self._recall(number, 21, 3)

    def other_shape(self, pair: Pair) -> Placed:
        form, moves = self.form(pair.other), pair.check.other >= 0
        pose = jit.branch(moves, lambda: self.moving_shape(pair.other).pose, self.own_pose(form))
        return Placed(form, pose)

    def relative_pose(self, pair: Pair) -> Pose:
        """Returns the pose of a pair's moving shape in the frame of its second shape."""
        return self.moving_shape(pair.check.moving).pose.relative_to(self.other_shape(pair).pose)

    def margin_of(self, pair: Pair) -> Scalar:
        """Returns a pair's margin: the one that `set_margin` gave it, or else the default."""
        usual, widest = self._default_margin(pair.check), pair.check.widest
        return jit.branch(widest != 0, lambda: self._margin(self._rule(pair, widest), usual), usual)

    def widest_margin(self, check: Row) -> Scalar:
        """Returns an upper bound of the margins of a check's pairs."""
        return self._margin_bound(check, check.widest, jit.maximum)

    def narrowest_margin(self, check: Row) -> Scalar:
        """Returns a lower bound of the margins of a check's pairs."""
        return self._margin_bound(check, check.narrowest, jit.minimum)

    def _margin_bound(self, check: Row, row: Scalar, pick: Callable[..., Scalar]) -> Scalar:
        def look_up() -> Scalar:
            own = self._margin(row, usual)
            return jit.select(check.other < 0, pick(own, usual), own)

        usual = self._default_margin(check)
        return jit.branch(row != 0, look_up, usual)

    def _default_margin(self, check: Row) -> Scalar:
        """Returns the scene's margin, or if less, half the median distance of two links."""
        return jit.minimum(self.margin, 0.5 * check.usual_gap)

    def _rule(self, pair: Pair, otherwise: Scalar) -> Scalar:
        """Returns a pair's row of "margins" if its second shape is fixed, or else `otherwise`."""
        lists, is_fixed = self.tables.snapshots.table("rule_lists", jit.INT), pair.check.other < 0
        index = jit.select(is_fixed, self.form(pair.other).rules + pair.check.moving, 0)
        return jit.select(is_fixed, lists[index], otherwise)

    def _entry(self, rule: Scalar) -> Scalar:
        """Returns this world's entry in a row of "margins": 0 if unset, and -1 if not checked."""
        return reals(self.tables.snapshots, "margins", self._in_world(rule), 1)[0]

    def _margin(self, rule: Scalar, usual: Scalar) -> Scalar:
        return jit.select((own := self._entry(rule)) > 0.0, own, usual)

    def _is_checked(self, rule: Scalar) -> Scalar:
        return jit.branch(rule != 0, lambda: self._entry(rule) >= 0.0, True)

    def each_check(self, state: Any, body: Callable[[Any, Row], Any]) -> Any:
        """Runs ``state = body(state, check)`` for each check, and returns the state.

        The pairs of moving shapes come first, in order of their usual distance.
        """
        return jit.loop(self.counts.checks, lambda i, state: body(state, self.check(i)), state)

    def near(
        self,
        check: Row,
        state: Any,
        cutoff: Callable[[Any], Scalar],
        visit: Callable[[Any, Pair], Any],
    ) -> tuple[Any, Scalar]:
        """Runs ``state = visit(state, pair)`` for a check's pairs whose boxes are within `cutoff`.

        Returns the state, and a lower bound of the distances of the pairs that were skipped.
        `cutoff(state)` may shrink from one state to the next, but must not grow.
        """
        lower, upper = self.box(check.moving)
        applies, is_self = self.applies(check), check.other >= 0

        def look(gap: Scalar, state: Any, beyond: Scalar) -> tuple[Scalar, Scalar]:
            enters = gap < cutoff(state)
            return enters & applies, jit.minimum(jit.select(enters, math.inf, gap), beyond)

        def step(i: Scalar, both: tuple) -> tuple[Scalar, tuple]:
            (state, beyond), entry = both, Row(self.tables.snapshots, ENTRY, i)
            inside, beyond = look(box_gap(lower, upper, entry.lower, entry.upper), state, beyond)
            inside &= wanted

            def visit_leaf() -> Any:
                pair = Pair(check, jit.select(is_self, check.other, entry.form))
                return jit.branch(self.applies_to(pair), lambda: visit(state, pair), state)

            state = jit.branch(inside & (entry.form >= 0), visit_leaf, state)
            return jit.select(jit.any_lane(inside), i + 1, entry.skip), (state, beyond)

        def test_self_pair() -> tuple[Scalar, Scalar]:
            return look(self.rough_gap(check, cutoff(state)), state, math.inf)

        # A pair of moving shapes has one BVH entry, which is endless. Their own boxes decide.
        wanted, beyond = jit.branch(is_self, test_self_pair, (applies, math.inf))
        end = jit.select(jit.any_lane(wanted), check.end_entry, 0)
        state, beyond = jit.walk(check.first_entry, end, step, (state, beyond))
        return state, jit.select(applies, beyond, math.inf)

    def rough_gap(self, check: Row, cutoff: Scalar) -> Scalar:
        """Returns a lower bound for two moving shapes: by boxes, and below `cutoff` by grid."""
        grid, tables = Row(self.tables.snapshots, GRID, check.grid), self.tables.snapshots
        boxes = box_gap(*self.box(check.moving), *self.box(check.other))

        def by_grid() -> Scalar:
            return jit.branch(
                boxes < cutoff, lambda: jit.maximum(self.in_grid(grid, tables), boxes), boxes
            )

        return jit.branch(grid.number != 0, by_grid, boxes)

    def in_grid(self, grid: Row, tables: jit.Tables) -> Scalar:
        """Returns a grid's bound for the present angles, from the "cells" of `tables`."""
        index = 0.0
        for angle, count in zip((grid.first_angle, grid.second_angle), grid.counts):
            turns = self._q[angle] * (1.0 / math.tau)
            cell = jit.floor((turns - jit.floor(turns)) * count)
            index = index * count + jit.minimum(cell, count - 1.0)  # which also replaces a NaN
        return reals(tables, "cells", grid.first_cell + jit.cast(index, jit.INT), 1)[0]

    def applies(self, check: Row) -> Scalar:
        """Returns whether a check is enabled in this world, and the dofs in `moved_by` move it."""
        return self._is_checked(check.rule) & self.is_moved(check)

    def applies_to(self, pair: Pair) -> Scalar:
        """Returns whether a pair's obstacle is in this world, and the two may not touch."""
        return self._is_checked(self._rule(pair, 0))

    def travel(self, check: Row, sizes: jit.Scratch, first: Scalar = 0) -> Scalar:
        """Returns the most that a check's distance changes if each dof moves by up to its size.

        The sizes start at index `first`.
        """

        def add(i: Scalar, total: Scalar) -> Scalar:
            lever = Row(self.tables.snapshots, LEVER, check.first_lever + i)
            return total + lever.length * sizes[first + lever.dof]

        return jit.loop(check.lever_count, add, 0.0)

    def is_moved(self, check: Row) -> Scalar:
        """Returns whether the dofs in `moved_by` change a check's distance."""
        if self._moved_by is None:
            return True
        moved, nv = self._moved_by, self.tables.joints.model.nv
        masks, count = self.tables.snapshots.table("dofs", jit.INT), len(dof_words(nv, ()))
        words = moved if isinstance(moved, jit.Table) else dof_words(nv, moved)
        shared = [masks[check.number * count + i] & words[i] for i in range(count)]
        return reduce(lambda a, b: a | b, shared) != 0

    def own_pose(self, form: Row) -> Pose:
        """Returns an obstacle's stored pose: in the world, or if attached in its anchor body."""

        def look_up() -> Vector:  # In a loop, since each gather across lanes is much code.
            start, values = 12 * self._in_world(form.own_poses - 1), jit.Scratch(12)

            def copy(i: Scalar, _: None) -> None:
                (values[i],) = reals(self.tables.snapshots, "poses", start + i, 1)

            jit.loop(12, copy, None)
            return [values[i] for i in range(12)]

        return Pose.from_rows(jit.branch(form.own_poses != 0, look_up, form.pose))

    def _in_world(self, row: Scalar) -> Scalar:
        """Returns the flat index of this world's entry in a row of a (rows, worlds) table."""
        count, only = self.counts.worlds, self.counts.only_world
        world = jit.select(only >= 0, only, jit.world_row() if self._world is None else self._world)
        return row * count + jit.select((world >= 0) & (world < count), world, count - 1)

    def _enclose(self, number: Scalar, _: None) -> None:
        """Stores a moving shape's bounding capsule and box, in the world frame."""
        form, pose = self.moving_shape(number)
        bound = form.bound
        ends, radius = [pose.apply(end) for end in (bound[:3], bound[3:6])], bound[6]
        lower = [jit.minimum(*both) - radius for both in zip(*ends)]
        upper = [jit.maximum(*both) + radius for both in zip(*ends)]
        self._put(number, 12, [ends, lower, upper])
        # The capsule around a table or a wall of the model is far larger than the box itself.
        is_fixed_box = form.is_link & (form.body == 0.0) & (form.corner_count == _BOX_CORNERS)
        jit.branch(is_fixed_box, lambda: self._put(number, 18, _box_of_corners(form)), None)

    def _put(self, number: Scalar, first: int, values: Any) -> None:
        for i, value in enumerate(jit.flatten(values), first):
            self._placed[_PLACED * number + i] = value

    def _recall(self, number: Scalar, first: int, count: int) -> list[Scalar]:
        return [self._placed[_PLACED * number + (first + i)] for i in range(count)]


def _box_of_corners(form: Row) -> tuple[Vector, Vector]:
    """Returns the lower and upper corner of the box around a hull, in the hull's own frame."""

    def widen(i: Scalar, box: tuple[Vector, Vector]) -> tuple[Vector, Vector]:
        corner = reals(form.tables, "geometry", form.corners * BLOCK + 3 * i, 3)
        return list(map(jit.minimum, corner, box[0])), list(map(jit.maximum, corner, box[1]))

    empty: tuple[Vector, Vector] = [math.inf] * 3, [-math.inf] * 3
    lower, upper = jit.loop(form.corner_count, widen, empty)
    return [x - form.radius for x in lower], [x + form.radius for x in upper]
