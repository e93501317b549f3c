"""Searches the BVH of a mesh or a cloud for the convex piece that is nearest to another shape.

A *form* is a shape's row in the scene's tables. Its *items* are its triangles or points, and a
*piece* is one item or the convex hull of them all. A shape is everything within a radius of its
*core*. Distances here are between cores, so the caller subtracts the radii. Everything is in the
shape's own frame, in metres.
"""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

from glass_kernels import jit
from glass_kernels.jit import Scalar
from glass_kernels.vectors import add, dot, norm, scale, sub

from ...model.kinematics import ZERO, Vector
from ..geometry import CORNERS_AT_ONCE, POINT_WIDTH
from ..snapshot.bvh import NODE_WIDTH
from ..snapshot.schema import BLOCK
from .gjk import Gap
from .primitives import Solid
from .rows import Row, reals

HULL = -1  # the item number that stands for the hull
NUDGE = (3e-8, 5e-8, 7e-8)  # metres; gives points that coincide a direction
# The hull stands for an item that is at most this fraction further away, up to `_MOST_SLACK`.
_SLACK_SHARE = 0.2
_MOST_SLACK = 1e-3
_TIE = 1e-5  # metres; a piece that cannot be nearer by this much is not measured


class Piece(NamedTuple):
    """Item number `item` of a shape, or its `HULL`. All SIMD lanes work on the same piece."""

    form: Row
    item: Scalar = HULL

    def numbers(self, first: Scalar, count: int) -> list[Scalar]:
        """Returns `count` of the floats that are stored for the item, from index `first`."""
        start = self.form.items * BLOCK + self.item * self.form.item_width
        return reals(self.form.tables, "geometry", start + first, count)

    def corners(self) -> list[Vector]:
        """Returns a triangle's three corners, or a point three times."""
        apart = jit.select(self.form.item_width == POINT_WIDTH, 0, 3)
        return [self.numbers(k * apart, 3) for k in range(3)]

    def support(self, direction: Vector) -> Vector:
        """Returns the piece's furthest point along a direction."""
        form, is_hull = self.form, self.item == HULL

        def of_item() -> Vector:
            return reduce(_higher, [(dot(direction, x), x) for x in self.corners()])[1]

        def of_corners() -> Vector:
            table = form.tables.table("geometry", jit.FLOAT32)
            groups = form.corner_count // CORNERS_AT_ONCE
            return furthest_corner(table, form.corners * BLOCK, groups, direction)

        is_solid = is_hull & (form.corner_count == 0)
        point: Vector = jit.branch(is_solid, lambda: Solid.of(form).support(direction), ZERO)
        point = jit.branch(is_hull & jit.logical_not(is_solid), of_corners, point)
        return jit.branch(jit.logical_not(is_hull), of_item, point)


def furthest_corner(table: jit.Table, first: Scalar, groups: Scalar, direction: Vector) -> Vector:
    """Returns the point of a table that is furthest along a direction.

    The points start at index `first`, and fill `groups` groups of `CORNERS_AT_ONCE`.
    """

    def group(start: Scalar) -> list[tuple[Scalar, Vector]]:
        x = [jit.cast(table[start + i], jit.precision()) for i in range(3 * CORNERS_AT_ONCE)]
        return [(dot(direction, x[i : i + 3]), x[i : i + 3]) for i in range(0, len(x), 3)]

    # The loop finds only the best group, which takes a quarter of the comparisons and selections.
    def some(i: Scalar, best: tuple) -> tuple:
        start = first + i * (3 * CORNERS_AT_ONCE)
        return _higher((reduce(jit.maximum, [height for height, _ in group(start)]), start), best)

    return reduce(_higher, group(jit.loop(groups, some, (-math.inf, first))[1]))[1]


def _higher(a: tuple, b: tuple) -> tuple:
    return jit.maximum(a[0], b[0]), jit.choose(a[0] > b[0], a[1], b[1])


def seed(form: Row, index: Scalar) -> Vector:
    """Returns one point of the shape's connected part number `index`, for a containment test."""
    return reals(form.tables, "geometry", form.seeds * BLOCK + 3 * index, 3)


class Node(NamedTuple):
    """An axis-aligned box of a BVH, whose nodes are listed depth first. Only a leaf has items."""

    centre: Vector
    half_extents: Vector
    skip: Scalar  # the node that follows this one's subtree
    first_item: Scalar
    item_count: Scalar

    @staticmethod
    def of(form: Row, index: Scalar) -> "Node":
        """Returns a node of a shape's BVH. The root is node 1."""
        x = reals(form.tables, "geometry", form.nodes * BLOCK + index * NODE_WIDTH, 2 * NODE_WIDTH)
        skip, first, end = (jit.cast(x[i], jit.INT) for i in (6, 7, NODE_WIDTH + 7))
        return Node(x[:3], x[3:6], skip, first, end - first)


class Plane(NamedTuple):
    """The points x with ``normal · x = level``. The default lies below everything."""

    normal: Vector = ZERO
    level: Scalar = -math.inf

    def above(self, centre: Vector, half_extents: Vector) -> Scalar:
        """Returns the plane's height above a box: negative unless the whole box is below it."""
        height = self.level - dot(self.normal, centre)
        return height - dot(list(map(abs, self.normal)), half_extents)


class Probe(NamedTuple):
    """A capsule around the other shape, which stands for it in the tests against BVH boxes."""

    start: Vector
    end: Vector
    radius: Scalar

    def towards(self, point: Vector) -> Vector:
        """Returns the vector from a point to the nearest point of the capsule's axis."""
        way, offset = sub(self.end, self.start), sub(self.start, point)
        along = jit.clip(-dot(offset, way) * (1.0 / (dot(way, way) + 1e-20)), 0.0, 1.0)
        return add(offset, scale(along, way))

    def bound(self, centre: Vector, half_extents: Vector) -> Scalar:
        """Returns a lower bound of the distance from a box, from four separating axes."""
        towards = add(self.towards(centre), NUDGE)
        ends = sub(self.start, centre), sub(self.end, centre)
        lowest = jit.minimum(dot(towards, ends[0]), dot(towards, ends[1]))
        best = (lowest - dot(list(map(abs, towards)), half_extents)) / (norm(towards) + 1e-15)
        for p, q, half in zip(*ends, half_extents):
            best = jit.maximum(jit.maximum(jit.minimum(p, q), -jit.maximum(p, q)) - half, best)
        return best - self.radius


class SearchState(NamedTuple):
    """What a `Search` has found so far."""

    limit: Scalar  # only pieces nearer than this still matter; -inf ends the search
    nearest: Gap  # the gap of the nearest item; at first the cutoff, with no normal
    hull: Gap  # the gap of the hull; its distance is -inf until it is measured
    plane: Plane  # from the last measurement: the other shape lies above it

    def hull_slack(self, touching: Scalar) -> Scalar:
        """Returns by how much the hull may be nearer than an item, and still stand for it."""
        return jit.clip(_SLACK_SHARE * (self.hull.distance - touching), _TIE, _MOST_SLACK)


Measure = Callable[[Piece, Vector, Scalar], tuple[Gap, Plane]]
"""Returns a piece's gap, and a plane that the other shape lies above. Its arguments are the piece,
a guess of the direction from it to the other shape, and a cutoff."""


class Search(NamedTuple):
    """A branch-and-bound search for the piece of `form` that is nearest to another shape.

    A box or an item is skipped if it is too far from the `probe`, or from the plane that the last
    measurement found. Neighbours in the BVH are neighbours in space, so that plane is a tight
    bound.
    """

    form: Row
    probe: Probe
    measure: Measure
    cutoff: Scalar  # items that are further away do not count
    enough: Scalar  # an item that is nearer than this ends the search
    ignored: Sequence[Plane]  # what lies wholly below one of these is left out
    touching: Scalar  # the distance of the cores at which the shapes touch
    greedy: bool  # first descend to one promising leaf, whose distance prunes the rest

    def run(self, with_hull: Scalar, guess: Vector, hull_cutoff: Scalar) -> SearchState:
        """Runs the search, and returns its final state.

        With `with_hull`, the hull is measured first, starting from the direction `guess`. The items
        are then searched only if the hull is nearer than both `cutoff` and `hull_cutoff`.
        """
        nothing = Gap(self.cutoff, ZERO, ZERO)
        found = SearchState(self.cutoff, nothing, nothing._replace(distance=-math.inf), Plane())

        def one_pass(index: Scalar, found: SearchState) -> SearchState:
            descends = (index == 0) & self.greedy
            first = jit.select((index == 0) & with_hull, 0, 1)
            has_items = self.form.is_concave | jit.logical_not(with_hull)
            end = jit.select(has_items, self.form.node_count, 1)

            # Node 0 stands for the hull. All lanes visit a node that any enters, and a lane that
            # skipped a subtree idles until `resume`. `is_last`: no sibling is left to prefer.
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

                def visit(k: Scalar, found: SearchState) -> SearchState:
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
        self, index: Scalar, found: SearchState, descends: Scalar, is_last: Scalar
    ) -> tuple[Scalar, Scalar]:
        """Returns whether to enter a node, and whether it is near enough to matter.

        The greedy descent enters only the nearer of two siblings.
        """

        def bound(node: Node) -> Scalar:
            box = node.centre, node.half_extents
            least = jit.maximum(self.probe.bound(*box), found.plane.above(*box))
            for plane in self.ignored:
                least = jit.select(plane.above(*box) > 0.0, math.inf, least)
            return least

        node = Node.of(self.form, index)
        own = bound(node)
        is_near = own < found.limit
        has_sibling = descends & (node.skip < self.form.node_count)
        other = jit.branch(has_sibling, lambda: bound(Node.of(self.form, node.skip)), math.inf)
        return is_near & (is_last | (own <= other)), is_near

    def _visit(
        self, piece: Piece, found: SearchState, guess: Vector, hull_cutoff: Scalar
    ) -> SearchState:
        """Measures a piece unless cheap bounds rule it out, and returns the new state."""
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

        def measure() -> SearchState:
            cutoff = jit.select(is_hull, hull_cutoff, found.limit)
            gap, plane = self.measure(piece, direction, cutoff)
            ends = gap.distance >= jit.minimum(hull_cutoff, found.limit)
            ends |= jit.logical_not(self.form.is_concave)
            after_hull = SearchState(
                jit.select(ends, -math.inf, found.limit), found.nearest, gap, plane
            )
            # No item is nearer than the hull, so one that is about as near ends the search.
            like_hull = found.hull.distance + found.hull_slack(self.touching)
            ends = gap.distance < jit.maximum(self.enough, like_hull)
            least = gap._replace(distance=gap.distance - _TIE)
            limit = jit.select(ends, -math.inf, least.distance)
            limit, least = jit.choose(gap.distance < found.limit, (limit, least), found[:2])
            return jit.choose(is_hull, after_hull, SearchState(limit, least, found.hull, plane))

        return jit.branch(is_near, measure, found)
