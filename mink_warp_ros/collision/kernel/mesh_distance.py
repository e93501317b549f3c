"""In a trace: the convex pieces of a shape, and the search of its tree for the nearest one.

A piece is the shape's hull, or one of its triangles or points. Everything here is in the shape's
own frame, and measures cores: the caller subtracts the radii.
"""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

from glass_kernels import jit
from glass_kernels.jit import Scalar
from glass_kernels.vectors import add, dot, norm, scale, sub

from ...model.kinematics import ZERO, Vector
from ..geometry import CORNERS_AT_ONCE, NODE_WIDTH, POINT_WIDTH
from ..snapshot.schema import BLOCK
from .gjk import Gap
from .primitives import Solid
from .rows import Row, reals

HULL = -1
NUDGE = (3e-8, 5e-8, 7e-8)  # metres; gives points that coincide a direction
_SLACK_SHARE, _MOST_SLACK = 0.2, 1e-3  # of the hull's distance, and in metres
_TIE = 1e-5  # metres; a piece that cannot be nearer by this much is not measured


class Piece(NamedTuple):
    """Item number `item` of a form, or its `HULL`. It is the same in all lanes."""

    form: Row
    item: Scalar = HULL

    def numbers(self, first: Scalar, count: int) -> list[Scalar]:
        """Some of the item's numbers."""
        start = self.form.items * BLOCK + self.item * self.form.item_width
        return reals(self.form.tables, "geometry", start + first, count)

    def corners(self) -> list[Vector]:
        """An item's three corners. Those of a point are all the same."""
        apart = jit.select(self.form.item_width == POINT_WIDTH, 0, 3)
        return [self.numbers(k * apart, 3) for k in range(3)]

    def support(self, direction: Vector) -> Vector:
        """Its furthest point along a direction."""
        form, is_hull = self.form, self.item == HULL

        def of_item() -> Vector:
            return reduce(_higher, [(dot(direction, x), x) for x in self.corners()])[1]

        def of_corners() -> Vector:
            table, groups = (
                form.tables.table("geometry", jit.FLOAT32),
                form.corner_count // CORNERS_AT_ONCE,
            )
            return furthest_corner(table, form.corners * BLOCK, groups, direction)

        is_solid = is_hull & (form.corner_count == 0)
        point: Vector = jit.branch(is_solid, lambda: Solid.of(form).support(direction), ZERO)
        point = jit.branch(is_hull & jit.logical_not(is_solid), of_corners, point)
        return jit.branch(jit.logical_not(is_hull), of_item, point)


def furthest_corner(table: jit.Table, first: Scalar, groups: Scalar, direction: Vector) -> Vector:
    """Of some groups of `CORNERS_AT_ONCE` points in a table, the furthest along a direction."""

    def corner(start: Scalar) -> Vector:
        return [jit.cast(table[start + i], jit.precision()) for i in range(3)]

    def some(i: Scalar, best: tuple) -> tuple:
        starts = [first + i * (3 * CORNERS_AT_ONCE) + 3 * j for j in range(CORNERS_AT_ONCE)]
        return _higher(reduce(_higher, [(dot(direction, corner(x)), x) for x in starts]), best)

    return corner(jit.loop(groups, some, (-math.inf, first))[1])


def _higher(a: tuple, b: tuple) -> tuple:
    return jit.maximum(a[0], b[0]), jit.choose(a[0] > b[0], a[1], b[1])


def seed(form: Row, index: Scalar) -> Vector:
    """A point of one of the shape's connected parts."""
    return reals(form.tables, "geometry", form.seeds * BLOCK + 3 * index, 3)


class Node(NamedTuple):
    """A box of a tree. Only a leaf has items."""

    centre: Vector
    half_extents: Vector
    skip: Scalar
    first_item: Scalar
    item_count: Scalar

    @staticmethod
    def of(form: Row, index: Scalar) -> "Node":
        """A node of a form's tree. The root is 1."""
        x = reals(form.tables, "geometry", form.nodes * BLOCK + index * NODE_WIDTH, 2 * NODE_WIDTH)
        skip, first, end = (jit.cast(x[i], jit.INT) for i in (6, 7, NODE_WIDTH + 7))
        return Node(x[:3], x[3:6], skip, first, end - first)


class Plane(NamedTuple):
    """The points x with ``normal · x = level``."""

    normal: Vector = ZERO
    level: Scalar = -math.inf

    def above(self, centre: Vector, half_extents: Vector) -> Scalar:
        """How far it lies above a box."""
        return (
            self.level - dot(self.normal, centre) - dot(list(map(abs, self.normal)), half_extents)
        )


class Probe(NamedTuple):
    """A capsule that holds the other shape."""

    start: Vector
    end: Vector
    radius: Scalar

    def towards(self, point: Vector) -> Vector:
        """From a point to the nearest of the axis."""
        way, offset = sub(self.end, self.start), sub(self.start, point)
        along = jit.clip(-dot(offset, way) * (1.0 / (dot(way, way) + 1e-20)), 0.0, 1.0)
        return add(offset, scale(along, way))

    def bound(self, centre: Vector, half_extents: Vector) -> Scalar:
        """A lower bound of its distance from a box: the best separation along four directions."""
        towards = add(self.towards(centre), NUDGE)
        ends = sub(self.start, centre), sub(self.end, centre)
        lowest = jit.minimum(dot(towards, ends[0]), dot(towards, ends[1]))
        best = (lowest - dot(list(map(abs, towards)), half_extents)) / (norm(towards) + 1e-15)
        for p, q, half in zip(*ends, half_extents):
            best = jit.maximum(jit.maximum(jit.minimum(p, q), -jit.maximum(p, q)) - half, best)
        return best - self.radius


class Found(NamedTuple):
    """The state of a `search`."""

    limit: Scalar  # only pieces nearer than this still matter
    nearest: Gap  # of the items; at first the cutoff, with no normal
    hull: Gap
    plane: Plane  # the other shape lies above it

    def hull_slack(self, touching: Scalar) -> Scalar:
        """By how much the hull may be nearer than an item, and still stand for it."""
        return jit.clip(_SLACK_SHARE * (self.hull.distance - touching), _TIE, _MOST_SLACK)


Measure = Callable[[Piece, Vector, Scalar], tuple[Gap, Plane]]
"""From a piece, a guess of the direction from it to the other shape, and a cutoff."""


class Search(NamedTuple):
    """Finds the piece of `form` that is nearest to another shape.

    A box or an item is passed over if it is too far from the `probe`, or from the plane that the
    last measurement found. Neighbours in the tree are neighbours in space, so that plane is tight.
    """

    form: Row
    probe: Probe
    measure: Measure
    cutoff: Scalar
    enough: Scalar = -math.inf  # an item that is nearer than this ends the search
    ignored: Sequence[Plane] = ()  # what lies wholly below one of these is left out
    touching: Scalar = math.inf  # the distance of the cores at which the shapes touch
    greedy: bool = True  # first measure one promising leaf, which lets the rest be passed over

    def items(self) -> Gap:
        """The nearest item."""
        return self.run(False, ZERO, self.cutoff).nearest

    def run(self, with_hull: Scalar, guess: Vector, hull_cutoff: Scalar) -> Found:
        """With the hull first, if asked. Items count only if it is nearer than both cutoffs."""
        nothing = Gap(self.cutoff, ZERO, ZERO)
        found = Found(self.cutoff, nothing, nothing._replace(distance=-math.inf), Plane())

        def one_pass(index: Scalar, found: Found) -> Found:
            descends = (index == 0) & self.greedy
            first = jit.select((index == 0) & with_hull, 0, 1)
            end = jit.select(
                self.form.is_concave | jit.logical_not(with_hull), self.form.node_count, 1
            )

            def step(i: Scalar, state: tuple) -> tuple[Scalar, tuple]:
                found, resume, is_last = state
                node = jit.branch(
                    i > 0, lambda: self._look(i, found, descends, is_last), (True, False)
                )
                here = (resume <= i) & (found.limit > -math.inf) | (i == 0)
                enters, is_near = here & node[0], node[1] | (i == 0)
                box = Node.of(self.form, i)
                skip, item = jit.choose(i > 0, (box.skip, box.first_item), (1, HULL))
                count = jit.select(i > 0, box.item_count, 1)

                def visit(k: Scalar, found: Found) -> Found:
                    return self._visit(Piece(self.form, item + k), found, guess, hull_cutoff)

                wanted = enters & is_near & (count > 0)
                found = jit.branch(wanted, lambda: jit.loop(count, visit, found), found)
                resume = jit.select(here & jit.logical_not(enters), skip, resume)
                resume = jit.select(enters & descends & (count > 0) & (i > 0), end, resume)
                is_last = jit.select(here, jit.logical_not(enters) | (i == 0), is_last)
                return jit.select(jit.any_lane(enters), i + 1, skip), (found, resume, is_last)

            return jit.walk(first, end, step, (found, 0, True))[0]

        return jit.loop(1 + self.greedy, one_pass, found, lambda found: found.limit == -math.inf)

    def _look(
        self, index: Scalar, found: Found, descends: Scalar, is_last: Scalar
    ) -> tuple[Scalar, Scalar]:
        """Whether to enter a node, and whether it is near. A descent enters the nearer sibling."""

        def bound(node: Node) -> Scalar:
            box = node.centre, node.half_extents
            least = jit.maximum(self.probe.bound(*box), found.plane.above(*box))
            for plane in self.ignored:
                least = jit.select(plane.above(*box) > 0.0, math.inf, least)
            return least

        node = Node.of(self.form, index)
        own = bound(node)
        is_near = own < found.limit

        def of_sibling() -> Scalar:
            return bound(Node.of(self.form, node.skip))

        has_sibling = descends & (node.skip < self.form.node_count)
        other = jit.branch(has_sibling, of_sibling, math.inf)
        return is_near & (is_last | (own <= other)), is_near

    def _visit(self, piece: Piece, found: Found, guess: Vector, hull_cutoff: Scalar) -> Found:
        is_hull = piece.item == HULL

        def look() -> tuple[Scalar, Vector]:
            corners = piece.corners()
            lower, upper = (
                [reduce(pick, x) for x in zip(*corners)] for pick in (jit.minimum, jit.maximum)
            )
            centre = scale(0.5, add(lower, upper))

            def above(plane: Plane) -> Scalar:
                return plane.level - reduce(jit.maximum, [dot(plane.normal, x) for x in corners])

            is_near = above(found.plane) < found.limit
            for plane in self.ignored:
                is_near &= above(plane) <= 0.0

            def closer() -> tuple[Scalar, Vector]:
                towards = add(self.probe.towards(centre), NUDGE)
                is_near = self.probe.bound(centre, sub(upper, centre)) < found.limit
                return is_near, scale(1.0 / (norm(towards) + 1e-15), towards)

            return jit.branch(is_near, closer, (False, guess))

        is_near, direction = jit.branch(jit.logical_not(is_hull), look, (True, guess))

        def measure() -> Found:
            gap, plane = self.measure(
                piece, direction, jit.select(is_hull, hull_cutoff, found.limit)
            )
            ends = (gap.distance >= jit.minimum(hull_cutoff, found.limit)) | jit.logical_not(
                self.form.is_concave
            )
            after_hull = Found(jit.select(ends, -math.inf, found.limit), found.nearest, gap, plane)
            # No item is nearer than the hull.
            ends = gap.distance < jit.maximum(
                self.enough, found.hull.distance + found.hull_slack(self.touching)
            )
            least = gap._replace(distance=gap.distance - _TIE)
            limit = jit.select(ends, -math.inf, least.distance)
            better = jit.choose(gap.distance < found.limit, (limit, least), found[:2])
            return jit.choose(is_hull, after_hull, Found(better[0], better[1], found.hull, plane))

        return jit.branch(is_near, measure, found)


def find_items(
    form: Row, enters: Callable[[Node], Scalar], visit: Callable[[Piece, Any], Any], state: Any
) -> Any:
    """``state = visit(piece, state)`` for the items in the boxes that `enters` accepts."""

    def step(i: Scalar, both: tuple) -> tuple[Scalar, tuple]:
        (state, resume), node = both, Node.of(form, i)
        here = resume <= i
        inside = here & enters(node)

        def each() -> Any:
            return jit.loop(
                node.item_count, lambda k, s: visit(Piece(form, node.first_item + k), s), state
            )

        resume = jit.select(here & jit.logical_not(inside), node.skip, resume)
        state = jit.branch(inside & (node.item_count > 0), each, state)
        return jit.select(jit.any_lane(inside), i + 1, node.skip), (state, resume)

    return jit.walk(1, form.node_count, step, (state, 0))[0]
