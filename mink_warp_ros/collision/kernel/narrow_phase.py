"""In a trace: the signed distance of two shapes, in stages.

First one bounding capsule for each, then their own capsules, then their convex hulls, and last the
triangles or points of a concave shape. Each stage gives a lower bound, and the work stops as soon
as that reaches the caller's cutoff.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import glass_kernels as glass
from glass_kernels import jit
from glass_kernels.jit import Scalar
from glass_kernels.vectors import add, dot, mat_t_vec, mat_vec, neg, norm, scale, sub

from ...model.kinematics import ZERO, Pose, Vector
from ..geometry import ENDLESS
from ..snapshot.schema import CAPSULE
from .broad_phase import BroadPhase, Pair, Placed
from .containment import is_inside, surface_gap
from .gjk import UP, Corner, Gap, separation
from .mesh_distance import HULL, NUDGE, Found, Piece, Plane, Probe, Search, seed
from .primitives import Solid
from .rows import Row

HOLLOWS = 0.005
"""Metres beyond a pair's margin up to which a link's mesh is measured, and not just its hull."""

TILTS = 4
_TILT = 0.15  # radians, about
_DEPTH_ROUNDS = 8
_TOUCHING = 2e-6  # metres


class Spared(NamedTuple):
    """Leaves out the items of the second shape that the first was near at some earlier poses."""

    count: Scalar  # of those poses; the same in all lanes
    pose: Callable[[Scalar], tuple[Pose, Scalar]]  # in the second's frame, and how near counts


class Wanted(NamedTuple):
    """How much a caller needs to know of a distance. Any answer is a lower bound."""

    cutoff: Scalar  # it is exact below this
    hollows: Scalar = math.inf  # but from this distance on, a link's hull may stand for the link
    depths: bool = True  # if not, a penetration may be overstated
    yes_or_no: bool = False  # the answer need only be on the right side of the cutoff
    ignored: Sequence[Plane] = ()  # items of the second shape below these planes do not count
    spared: Spared | None = None


def gap(
    at: BroadPhase, pair: Pair, wanted: Wanted, instead: tuple[Scalar, BroadPhase] | None = None
) -> Gap:
    """The gap of a pair, in world coordinates. `instead` is a condition and another placement."""

    def read(get: Callable[[BroadPhase], Any]) -> Any:
        return jit.choose(instead[0], get(instead[1]), get(at)) if instead else get(at)

    def mover() -> Placed:
        return Placed(at.form(number), read(lambda at: at.moving_shape(number).pose))

    number = pair.check.moving
    other = Placed(at.form(pair.other), read(lambda at: at.other_pose(pair)))
    return between(mover, read(lambda at: at.ends(number)), other, wanted)


def between(mover: Callable[[], Placed], ends: Sequence[Vector], b: Placed, wanted: Wanted) -> Gap:
    """The gap of a mover, whose bounding capsule has these ends, from any shape."""

    def closer() -> Gap:
        ignored = [_plane_in(b.pose, plane) for plane in wanted.ignored]
        found = near().gap(wanted._replace(ignored=ignored))
        return Gap(
            found.distance, mat_vec(b.pose.rotation, found.normal), b.pose.apply(found.point)
        )

    rough, near = _first_stage(mover, ends, b)
    return jit.branch(rough < wanted.cutoff, closer, Gap(rough, ZERO, ZERO))


def bounds(at: BroadPhase, pair: Pair, cutoff: Scalar) -> tuple[Scalar, Scalar]:
    """A lower and an upper bound of a mover's distance from an obstacle, from capsules alone."""

    def closer() -> tuple[Scalar, Scalar]:
        found, most = near().by_capsules(cutoff)
        return found.distance, most

    number, other = pair.check.moving, at.form(pair.other)
    rough, near = _first_stage(
        lambda: at.moving_shape(number), at.ends(number), Placed(other, at.own_pose(other))
    )
    return jit.branch(rough < cutoff, closer, (rough, math.inf))


def capsule_bound(p: Vector, q: Vector, r: Scalar, p2: Vector, q2: Vector, r2: Scalar) -> Scalar:
    """The distance of two capsules."""
    return _capsules(p, q, r, p2, q2, r2).distance


def _first_stage(
    mover: Callable[[], Placed], ends: Sequence[Vector], b: Placed
) -> tuple[Scalar, Callable[[], "_Near"]]:
    """The bound from the mover's one capsule, and the way to the later stages."""
    p, q = (_inside(b.pose, end) for end in ends)
    radius = mover().form.bound[6]

    def near() -> _Near:
        a = mover()
        return _Near(
            a.form, a.pose.relative_to(b.pose), Probe(p, q, radius - a.form.radius), b.form
        )

    return _outline_bound(b.form, p, q, radius), near


def _outline_bound(form: Row, p: Vector, q: Vector, radius: Scalar) -> Scalar:
    """A cheap lower bound of a capsule's distance from a form, in the frame of that."""

    def of_capsules() -> Scalar:
        return capsule_bound(p, q, radius, form.bound[:3], form.bound[3:6], form.bound[6])

    rough = jit.branch(form.is_angular, lambda: Solid.of(form).bound(p, q, radius), 0.0)
    return jit.branch(jit.logical_not(form.is_angular), of_capsules, rough)


def tilted_gap(at: BroadPhase, pair: Pair, normal: Vector, k: Scalar, cutoff: Scalar) -> Gap:
    """The gap of the corner that would be the nearest if the mover tilted in the kth direction."""
    a, form, pose = at.moving_shape(pair.check.moving), at.form(pair.other), at.other_pose(pair)
    x, y = (jit.select((k & bit) == 0, _TILT, -_TILT) for bit in (1, 2))
    tilted = sub((x, y, x * y * (1.0 / _TILT)), mat_t_vec(a.pose.rotation, normal))
    point = a.pose.apply(Piece(a.form).support(tilted))
    local, radii = _inside(pose, point), a.form.radius + form.radius

    def of_items() -> tuple[Scalar, Vector]:
        found = surface_gap(form, local, cutoff + radii)
        return found.distance - form.radius, found.normal

    distance, normal = jit.branch(form.node_count > 0, of_items, Solid.of(form).point_gap(local))
    return Gap(distance - a.form.radius, mat_vec(pose.rotation, normal), point)


class _Near(NamedTuple):
    """The later stages, in the frame of b, where a has `pose` and its core lies in `probe`."""

    a: Row
    pose: Pose
    probe: Probe
    b: Row

    def gap(self, wanted: Wanted) -> Gap:
        rough, most = self.by_capsules(wanted.cutoff)
        radii = self.a.radius + self.b.radius

        def closer() -> Gap:
            cores = wanted._replace(cutoff=wanted.cutoff + radii, hollows=wanted.hollows + radii)
            found = self._of_cores(cores, rough.normal, radii + _TOUCHING, most < 0.0)
            distance = found.distance - radii  # Rounding must not take it below the cutoff.
            least = jit.select(found.distance >= cores.cutoff, wanted.cutoff, distance)
            return found._replace(distance=jit.maximum(distance, least))

        settled = self.a.is_capsule & self.b.is_capsule
        if wanted.yes_or_no:
            settled |= (most < wanted.cutoff) & (not wanted.spared or wanted.spared.count == 0)
        return jit.branch(
            (rough.distance < wanted.cutoff) & jit.logical_not(settled), closer, rough
        )

    def by_capsules(self, cutoff: Scalar) -> tuple[Gap, Scalar]:
        """The least gap of a's capsules, and an upper bound of the distance."""
        b = self.b

        def of_one(own: Row) -> tuple[Gap, Scalar]:
            p, q, radius = self.pose.apply(own.start), self.pose.apply(own.end), own.radius

            def of_two(other: Row) -> tuple[Gap, Scalar]:
                found = _capsules(p, q, radius, other.start, other.end, other.radius)
                return found, found.distance

            def closer() -> tuple[Gap, Scalar]:
                found = jit.branch(b.is_angular, lambda: Solid.of(b).capsule_gap(p, q, radius), far)
                return jit.branch(jit.logical_not(b.is_angular), lambda: _least(b, of_two), found)

            has_more = b.is_angular | (b.capsule_count > 1)
            rough = jit.branch(has_more, lambda: _outline_bound(b, p, q, radius), -math.inf)
            far = Gap(rough, UP, ZERO), math.inf
            return jit.branch(rough < cutoff, closer, far)

        return _least(self.a, of_one)

    def _of_cores(self, wanted: Wanted, guess: Vector, touching: Scalar, overlap: Scalar) -> Gap:
        """The least gap over the pieces of b. A link that touches gives the gap of its hull.

        With `overlap`, the shapes are known to touch, so no link's triangles are searched.
        """
        a, b = self.a, self.b
        with_hull = b.is_link | jit.logical_not(b.is_concave)
        refined, deepest = (
            _Refined.of(wanted, touching, overlap),
            -math.inf if wanted.depths else touching,
        )
        cutoff, enough = jit.choose(with_hull, refined, (wanted.cutoff, deepest))
        enough = jit.maximum(wanted.cutoff, enough) if wanted.yes_or_no else enough

        def measure(piece: Piece, guess: Vector, cutoff: Scalar) -> tuple[Gap, Plane]:
            own = wanted._replace(cutoff=cutoff)
            if wanted.spared:
                return self._unless_spared(piece, guess, own, wanted.spared, touching, overlap)
            return self._from_piece(piece, guess, own, touching, overlap)

        search = Search(
            b, self.probe, measure, cutoff, enough, wanted.ignored, touching, not wanted.yes_or_no
        )
        found = search.run(with_hull, guess, wanted.cutoff)
        by_hull = with_hull & _hull_decides(b, found, wanted.cutoff, cutoff, touching)
        result = jit.choose(by_hull, found.hull, _of_items(found, cutoff, touching))

        def try_seed(i: Scalar, state: tuple[Scalar, Vector]) -> tuple[Scalar, Vector]:
            point = self.pose.apply(seed(a, i))
            return is_inside(b, point), point

        def if_inside() -> Gap:
            outside: tuple[Scalar, Vector] = False, ZERO
            inside, point = jit.loop(a.seed_count, try_seed, outside, lambda state: state[0])

            def way_out() -> Gap:
                surface = surface_gap(b, point, math.inf)
                return Gap(-surface.distance - a.extent, neg(surface.normal), point)

            buried = Gap(-a.extent, ZERO, point)
            if wanted.depths:
                buried = jit.branch(inside & jit.logical_not(b.is_link), way_out, buried)
            return jit.choose(inside, jit.choose(b.is_link, found.hull, buried), result)

        unsure = b.is_closed & jit.logical_not(by_hull) & (found.hull.distance < touching)
        if wanted.yes_or_no:
            unsure &= result.distance >= wanted.cutoff
        return jit.branch(unsure, if_inside, result)

    def _unless_spared(
        self,
        piece: Piece,
        guess: Vector,
        wanted: Wanted,
        spared: Spared,
        touching: Scalar,
        overlap: Scalar,
    ) -> tuple[Gap, Plane]:
        """As `_from_piece`, but an item that is spared counts as being at the cutoff.

        One loop measures it now and, if need be, at the earlier poses: a measurement is much code.
        """

        def earlier(k: Scalar) -> tuple[Pose, Scalar]:
            pose, within = spared.pose(k - 1)
            return pose, within + self.a.radius + self.b.radius

        def measure(k: Scalar, state: tuple[Gap, Plane]) -> tuple[Gap, Plane]:
            pose, cutoff = jit.branch(k > 0, lambda: earlier(k), (self.pose, wanted.cutoff))
            found = self._replace(pose=pose)._from_piece(
                piece, guess, wanted._replace(cutoff=cutoff), touching, overlap
            )
            distance = jit.select(found[0].distance < cutoff, wanted.cutoff, state[0].distance)
            return jit.choose(k == 0, found, (state[0]._replace(distance=distance), state[1]))

        count = jit.select(piece.item == HULL, 1, 1 + spared.count)
        nothing = Gap(-math.inf, ZERO, ZERO), Plane()
        return jit.loop(count, measure, nothing, lambda state: state[0].distance >= wanted.cutoff)

    def _from_piece(
        self, piece: Piece, guess: Vector, wanted: Wanted, touching: Scalar, overlap: Scalar
    ) -> tuple[Gap, Plane]:
        """The least gap of the pieces of a from one piece of b, and a plane that a lies above."""
        a, b, pose = self.a, self.b, self.pose
        refined = _Refined.of(wanted, touching, overlap)
        cutoff = refined.cutoff
        deep = wanted.depths & ((piece.item == HULL) | jit.logical_not(b.is_link))
        enough = jit.maximum(wanted.cutoff, touching) if wanted.yes_or_no else touching

        def measure(own: Piece, direction: Vector, cutoff: Scalar) -> tuple[Gap, Plane]:
            def support(normal: Vector) -> Corner:
                point = pose.apply(own.support(neg(mat_t_vec(pose.rotation, normal))))
                return Corner(sub(point, piece.support(normal)), point)

            is_hull = own.item == HULL
            rounds = jit.select(is_hull & deep, _DEPTH_ROUNDS, 1)
            rounds = jit.select(b.is_plane, 0, rounds)  # A plane has only one normal to try.
            first = jit.choose(is_hull | b.is_plane, guess, neg(mat_vec(pose.rotation, direction)))
            found = separation(support, first, cutoff, rounds, wanted.yes_or_no)
            below = Plane(neg(found.normal), found.distance - found.level)
            return found, _plane_in(pose, below)

        def around_piece() -> Probe:
            start, end, radius = _capsule_around(piece)
            return Probe(_inside(pose, start), _inside(pose, end), radius)

        probe = jit.branch(a.is_concave, around_piece, Probe(ZERO, ZERO, 0.0))
        search = Search(
            a, probe, measure, cutoff, enough, (), touching, greedy=not wanted.yes_or_no
        )
        found = search.run(True, ZERO, wanted.cutoff)
        by_hull = _hull_decides(a, found, wanted.cutoff, cutoff, touching)

        def is_buried() -> Scalar:
            point = jit.branch(piece.item != HULL, lambda: piece.corners()[0], seed(b, 0))
            return is_inside(a, _inside(pose, point))

        unsure = a.is_closed & jit.logical_not(by_hull) & (found.hull.distance < touching)
        by_hull |= jit.branch(unsure, is_buried, False)
        result = jit.choose(by_hull, found.hull, _of_items(found, cutoff, touching))
        return result, Plane(found.hull.normal, found.hull.level)


class _Refined(NamedTuple):
    """The settings of a `Search` of the items inside a hull. It must at least notice a touch."""

    cutoff: Scalar
    enough: Scalar

    @staticmethod
    def of(wanted: Wanted, touching: Scalar, overlap: Scalar) -> "_Refined":
        cutoff = jit.minimum(wanted.cutoff, wanted.hollows)
        return _Refined(
            jit.select(overlap, -ENDLESS, jit.maximum(cutoff, touching + _TOUCHING)), touching
        )


def _of_items(found: Found, cutoff: Scalar, touching: Scalar) -> Gap:
    """The nearest item or, if none is within the cutoff, the cutoff along the hull's normal.

    Where an item is about as near as the hull, the hull stands for it: that ends a search early,
    and gives a steadier normal. The distance passes from one to the other without a jump.
    """
    hull, item = found.hull, found.nearest
    blended = hull.distance + 2.0 * (item.distance - hull.distance - found.hull_slack(touching))
    distance = jit.select(
        hull.distance > -math.inf, jit.minimum(blended, item.distance), item.distance
    )
    nearest = jit.choose(hull.distance >= distance, hull, item._replace(distance=distance))
    return jit.choose(item.distance < cutoff, nearest, hull._replace(distance=cutoff))


def _hull_decides(
    form: Row, found: Found, cutoff: Scalar, item_cutoff: Scalar, touching: Scalar
) -> Scalar:
    """Whether the items were not searched or one touches: a triangle says little about a depth."""
    skipped = found.hull.distance >= jit.minimum(cutoff, item_cutoff)
    return jit.logical_not(form.is_concave) | skipped | (found.nearest.distance < touching)


def _capsule_around(piece: Piece) -> Probe:
    """Around the core of a hull, or along the longest side of an item."""

    def of_item() -> Probe:
        a, b, c = piece.corners()
        options = [
            (norm(sub(end, start)), Probe(start, end, 0.0), apex)
            for start, end, apex in ((a, b, c), (b, c, a), (c, a, b))
        ]
        for option in options[1:]:
            options[0] = jit.choose(option[0] > options[0][0], option, options[0])
        _, side, apex = options[0]
        shift = scale(-0.5, side.towards(apex))
        return Probe(add(side.start, shift), add(side.end, shift), norm(shift))

    bound = piece.form.bound
    whole = Probe(bound[:3], bound[3:6], bound[6] - piece.form.radius)
    return jit.branch(piece.item != HULL, of_item, whole)


def _least(form: Row, gap_of: Callable[[Row], tuple[Gap, Scalar]]) -> tuple[Gap, Scalar]:
    """Over a form's capsules: the least gap, and the least upper bound of the shape's distance."""

    def one(i: Scalar, best: tuple[Gap, Scalar]) -> tuple[Gap, Scalar]:
        capsule = Row(form.tables, CAPSULE, form.first_capsule + i)
        found, most = gap_of(capsule)
        nearer = jit.choose(found.distance < best[0].distance, found, best[0])
        return nearer, jit.minimum(most + capsule.looseness, best[1])

    return jit.loop(form.capsule_count, one, (Gap(math.inf, UP, ZERO), math.inf))


def _inside(frame: Pose, point: Vector) -> Vector:
    return mat_t_vec(frame.rotation, sub(point, frame.position))


def _plane_in(frame: Pose, plane: Plane) -> Plane:
    level = plane.level - dot(plane.normal, frame.position)
    return Plane(mat_t_vec(frame.rotation, plane.normal), level)


def _capsules(p: Vector, q: Vector, r: Scalar, p2: Vector, q2: Vector, r2: Scalar) -> Gap:
    *_, first, second = glass.segment_segment_closest(p, q, p2, q2)
    distance, normal = glass.sphere_sphere_dist(add(first, NUDGE), r, second, r2, gradient=True)
    return Gap(distance, normal, first)
