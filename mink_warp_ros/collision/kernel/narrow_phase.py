"""The narrow phase: the signed distance of two shapes, in stages of rising cost.

The stages measure one bounding capsule for each shape, then their fitted capsules, then their
convex hulls, and last the triangles or points of a concave shape. Each gives a lower bound, and the
work stops as soon as that reaches the caller's cutoff.

Shape a moves, and shape b is any other. A *form* is a shape's row in the scene's tables. A shape is
everything within its radius of its *core*. Its *items* are its triangles or points, and a *piece*
is one item or its hull. Lengths are in metres.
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
from .mesh_distance import HULL, NUDGE, Piece, Plane, Probe, Search, SearchState, seed
from .primitives import Solid
from .rows import Row

HOLLOWS = 0.005
"""Up to this distance beyond a pair's margin, a link's triangles are measured, and not just its
hull."""

TILTS = 4  # directions that `tilted_gap` can try
_TILT = 0.15  # radians, about
_DEPTH_ROUNDS = 8  # GJK is run up to this often to find a penetration depth
_TOUCHING = 2e-6  # cores that are nearer than their radii plus this count as touching


class Spared(NamedTuple):
    """Earlier poses of shape a. The items of b that a was near at any of them are left out."""

    count: Scalar  # the number of poses, which is the same in all lanes
    pose: Callable[[Scalar], tuple[Pose, Scalar]]  # pose k in b's frame, and what counts as near


class GapRequest(NamedTuple):
    """How exactly a caller needs to know a distance. Every answer is a lower bound."""

    cutoff: Scalar  # the distance is exact below this
    hollows: Scalar = math.inf  # but from this distance on, a link's hull may stand for the link
    depths: bool = True  # if not, a penetration may be overstated
    yes_or_no: bool = False  # the answer need only be on the right side of the cutoff
    ignored: Sequence[Plane] = ()  # items of b that lie below these planes do not count
    spared: Spared | None = None


def gap(
    at: BroadPhase, pair: Pair, wanted: GapRequest, instead: tuple[Scalar, BroadPhase] | None = None
) -> Gap:
    """Returns the gap of a pair, in the world frame.

    `instead` is a condition, and another configuration at which to measure where that holds.
    """

    def read(get: Callable[[BroadPhase], Any]) -> Any:
        return jit.choose(instead[0], get(instead[1]), get(at)) if instead else get(at)

    def moving(number: Scalar) -> Placed:
        return Placed(at.form(number), read(lambda at: at.moving_shape(number).pose))

    number, form = pair.check.moving, at.form(pair.other)
    pose = jit.branch(pair.check.other >= 0, lambda: moving(pair.other).pose, at.own_pose(form))
    ends = read(lambda at: at.ends(number))
    return between(lambda: moving(number), ends, Placed(form, pose), wanted)


class Approach(NamedTuple):
    """The distances of a pair that has moved. The others are measured only if they matter."""

    distance: Scalar  # now
    before: Scalar = math.inf  # at the start
    of_rest: Scalar = 1e3  # now, of those parts of a mesh or cloud that started outside the margin


def approach(
    now: BroadPhase,
    start: BroadPhase,
    pair: Pair,
    wanted: GapRequest,
    recheck: Scalar,
    decides: Callable[[Scalar], Scalar],
    in_parts: Scalar = True,
) -> Approach:
    """Returns a pair's `Approach`, and only with `in_parts` its `of_rest`.

    The work ends if the first distance `decides`. `recheck` is the cutoff of the others.
    """
    margin, other = start.margin_of(pair), start.form(pair.other)
    is_whole = other.is_link | jit.logical_not(other.is_concave & in_parts)

    # One loop measures all three, so that the large code of `gap` is compiled only once.
    def measure(k: Scalar, state: tuple[Approach, Scalar]) -> tuple[Approach, Scalar]:
        spared = Spared(jit.select(k == 2, 1, 0), lambda _: (start.relative_pose(pair), margin))
        own = wanted._replace(cutoff=jit.select(k == 0, wanted.cutoff, recheck), spared=spared)
        found = gap(now, pair, own, (k == 1, start)).distance
        distances = Approach(*(jit.select(k == i, found, x) for i, x in enumerate(state[0])))
        return distances, jit.select(k == 0, decides(found), is_whole)

    return jit.loop(3, measure, (Approach(0.0), False), lambda state: state[1])[0]


def between(
    moving: Callable[[], Placed], ends: Sequence[Vector], b: Placed, wanted: GapRequest
) -> Gap:
    """Returns the gap between a moving shape, whose bounding capsule has these `ends`, and b.

    `moving` is a function so that the shape's pose is loaded only for the later stages.
    """

    def closer() -> Gap:
        ignored = [_plane_in(b.pose, plane) for plane in wanted.ignored]
        found = near().gap(wanted._replace(ignored=ignored))
        normal = mat_vec(b.pose.rotation, found.normal)
        return Gap(found.distance, normal, b.pose.apply(found.point))

    rough, near = _first_stage(moving, ends, b)
    return jit.branch(rough < wanted.cutoff, closer, Gap(rough, ZERO, ZERO))


def bounds(at: BroadPhase, pair: Pair, cutoff: Scalar) -> tuple[Scalar, Scalar]:
    """Returns a lower and an upper bound of the distance from an obstacle, by capsules alone."""

    def closer() -> tuple[Scalar, Scalar]:
        found, most = near().by_capsules(cutoff)
        return found.distance, most

    number, other = pair.check.moving, at.form(pair.other)
    rough, near = _first_stage(
        lambda: at.moving_shape(number), at.ends(number), Placed(other, at.own_pose(other))
    )
    return jit.branch(rough < cutoff, closer, (rough, math.inf))


def _first_stage(
    moving: Callable[[], Placed], ends: Sequence[Vector], b: Placed
) -> tuple[Scalar, Callable[[], "_LaterStages"]]:
    """Returns the bound from a's bounding capsule, and a function that sets up the later stages."""
    p, q = (point_in(b.pose, end) for end in ends)
    radius = moving().form.bound[6]

    def near() -> _LaterStages:
        a = moving()
        pose = a.pose.relative_to(b.pose)
        return _LaterStages(a.form, pose, Probe(p, q, radius - a.form.radius), b.form)

    return outline_bound(b.form, p, q, radius), near


def outline_bound(form: Row, p: Vector, q: Vector, radius: Scalar) -> Scalar:
    """Returns a cheap lower bound of a capsule's distance from a shape, in the shape's frame."""

    def by_capsule() -> Scalar:
        return _gap_from(p, q, radius, form.bound[:3], form.bound[3:6], form.bound[6]).distance

    rough = jit.branch(form.is_angular, lambda: Solid.of(form).bound(p, q, radius), 0.0)
    return jit.branch(jit.logical_not(form.is_angular), by_capsule, rough)


def tilted_gap(at: BroadPhase, pair: Pair, normal: Vector, k: Scalar, cutoff: Scalar) -> Gap:
    """Returns the gap of the corner of a that would be nearest if a tilted in direction k.

    `normal` is that of the pair's contact. This finds the other corners on which a flat link rests.
    """
    a = at.moving_shape(pair.check.moving)
    form, pose = at.other_shape(pair)
    x, y = (jit.select((k & bit) == 0, _TILT, -_TILT) for bit in (1, 2))
    tilted = sub((x, y, x * y * (1.0 / _TILT)), mat_t_vec(a.pose.rotation, normal))
    point = a.pose.apply(Piece(a.form).support(tilted))
    local, radii = point_in(pose, point), a.form.radius + form.radius

    def of_items() -> tuple[Scalar, Vector]:
        found = surface_gap(form, local, cutoff + radii)
        return found.distance - form.radius, found.normal

    distance, normal = jit.branch(form.node_count > 0, of_items, Solid.of(form).point_gap(local))
    return Gap(distance - a.form.radius, mat_vec(pose.rotation, normal), point)


class _LaterStages(NamedTuple):
    """The stages after the first. In the frame of b, a has `pose` and its core lies in `probe`."""

    a: Row
    pose: Pose
    probe: Probe
    b: Row

    def gap(self, wanted: GapRequest) -> Gap:
        """Returns the gap by the fitted capsules, or by hulls and items if those leave it open."""
        rough, most = self.by_capsules(wanted.cutoff)
        radii = self.a.radius + self.b.radius

        def closer() -> Gap:
            cores = wanted._replace(cutoff=wanted.cutoff + radii, hollows=wanted.hollows + radii)
            found = self._core_gap(cores, rough.normal, radii + _TOUCHING, most < 0.0)
            distance = found.distance - radii  # Rounding must not take it below the cutoff.
            least = jit.select(found.distance >= cores.cutoff, wanted.cutoff, distance)
            return found._replace(distance=jit.maximum(distance, least))

        settled = self.a.is_capsule & self.b.is_capsule
        if wanted.yes_or_no:
            settled |= (most < wanted.cutoff) & (not wanted.spared or wanted.spared.count == 0)
        elif not wanted.depths and not wanted.spared:
            settled |= most < 0.0
        return jit.branch(
            (rough.distance < wanted.cutoff) & jit.logical_not(settled), closer, rough
        )

    def by_capsules(self, cutoff: Scalar) -> tuple[Gap, Scalar]:
        """Returns the least gap of a's fitted capsules, and an upper bound of the distance."""
        b = self.b

        def own_gap(own: Row) -> tuple[Gap, Scalar]:
            p, q, radius = self.pose.apply(own.start), self.pose.apply(own.end), own.radius

            def pair_gap(other: Row) -> tuple[Gap, Scalar]:
                found = _gap_from(p, q, radius, other.start, other.end, other.radius)
                return found, found.distance

            def closer() -> tuple[Gap, Scalar]:
                found = jit.branch(b.is_angular, lambda: Solid.of(b).capsule_gap(p, q, radius), far)
                return jit.branch(jit.logical_not(b.is_angular), lambda: _least(b, pair_gap), found)

            has_more = b.is_angular | (b.capsule_count > 1)
            rough = jit.branch(has_more, lambda: outline_bound(b, p, q, radius), -math.inf)
            far = Gap(rough, UP, ZERO), math.inf
            return jit.branch(rough < cutoff, closer, far)

        return _least(self.a, own_gap)

    def _core_gap(
        self, wanted: GapRequest, guess: Vector, touching: Scalar, overlap: Scalar
    ) -> Gap:
        """Returns the least gap between a's core and the pieces of b.

        A link that touches gives the gap of its hull. Where no surface is near, a may still lie
        inside b, which is tested last.

        Args:
            guess: The normal to try first.
            touching: The distance of the cores at which the shapes touch.
            overlap: The shapes are known to touch, so no link's triangles need be searched.
        """
        a, b = self.a, self.b
        # An obstacle's items are searched directly, and a link's only where its hull is near.
        with_hull = b.is_link | jit.logical_not(b.is_concave)
        limits = _item_cutoff(wanted, touching, overlap), touching
        deepest = -math.inf if wanted.depths else touching
        cutoff, enough = jit.choose(with_hull, limits, (wanted.cutoff, deepest))
        enough = jit.maximum(wanted.cutoff, enough) if wanted.yes_or_no else enough

        def measure(piece: Piece, guess: Vector, cutoff: Scalar) -> tuple[Gap, Plane]:
            own = wanted._replace(cutoff=cutoff)
            if wanted.spared:
                return self._unless_spared(piece, guess, own, wanted.spared, touching, overlap)
            return self._piece_gap(piece, guess, own, touching, overlap)

        search = Search(
            b, self.probe, measure, cutoff, enough, wanted.ignored, touching, not wanted.yes_or_no
        )
        found = search.run(with_hull, guess, wanted.cutoff)
        by_hull = with_hull & _hull_decides(b, found, wanted.cutoff, cutoff, touching)
        result = jit.choose(by_hull, found.hull, _item_gap(found, cutoff, touching))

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
        wanted: GapRequest,
        spared: Spared,
        touching: Scalar,
        overlap: Scalar,
    ) -> tuple[Gap, Plane]:
        """Like `_piece_gap`, but an item that is spared counts as being at the cutoff.

        One loop measures the item at the present pose and, if it is near, at the earlier ones. So
        the large code of a measurement is compiled only once.
        """

        def earlier(k: Scalar) -> tuple[Pose, Scalar]:
            pose, within = spared.pose(k - 1)
            return pose, within + self.a.radius + self.b.radius

        def measure(k: Scalar, state: tuple[Gap, Plane]) -> tuple[Gap, Plane]:
            pose, cutoff = jit.branch(k > 0, lambda: earlier(k), (self.pose, wanted.cutoff))
            found = self._replace(pose=pose)._piece_gap(
                piece, guess, wanted._replace(cutoff=cutoff), touching, overlap
            )
            distance = jit.select(found[0].distance < cutoff, wanted.cutoff, state[0].distance)
            return jit.choose(k == 0, found, (state[0]._replace(distance=distance), state[1]))

        count = jit.select(piece.item == HULL, 1, 1 + spared.count)
        nothing = Gap(-math.inf, ZERO, ZERO), Plane()
        return jit.loop(count, measure, nothing, lambda state: state[0].distance >= wanted.cutoff)

    def _piece_gap(
        self, piece: Piece, guess: Vector, wanted: GapRequest, touching: Scalar, overlap: Scalar
    ) -> tuple[Gap, Plane]:
        """Returns the least gap of a's pieces from one piece of b, and a plane below a."""
        a, b, pose = self.a, self.b, self.pose
        cutoff = _item_cutoff(wanted, touching, overlap)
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
            overlapping = 0.0 if wanted.depths else jit.minimum(a.radius + b.radius, cutoff)
            settled = cutoff if wanted.yes_or_no else overlapping
            found = separation(support, first, cutoff, rounds, settled)
            below = Plane(neg(found.normal), found.distance - found.level)
            return found, _plane_in(pose, below)

        def around_piece() -> Probe:
            start, end, radius = _capsule_around(piece)
            return Probe(point_in(pose, start), point_in(pose, end), radius)

        probe = jit.branch(a.is_concave, around_piece, Probe(ZERO, ZERO, 0.0))
        search = Search(a, probe, measure, cutoff, enough, (), touching, not wanted.yes_or_no)
        found = search.run(True, ZERO, wanted.cutoff)
        by_hull = _hull_decides(a, found, wanted.cutoff, cutoff, touching)

        def is_buried() -> Scalar:
            point = jit.branch(piece.item != HULL, lambda: piece.corners()[0], seed(b, 0))
            return is_inside(a, point_in(pose, point))

        unsure = a.is_closed & jit.logical_not(by_hull) & (found.hull.distance < touching)
        by_hull |= jit.branch(unsure, is_buried, False)
        result = jit.choose(by_hull, found.hull, _item_gap(found, cutoff, touching))
        return result, Plane(found.hull.normal, found.hull.level)


def _item_cutoff(wanted: GapRequest, touching: Scalar, overlap: Scalar) -> Scalar:
    """Returns the cutoff for a `Search` of a link's triangles. It always notices a touch."""
    cutoff = jit.minimum(wanted.cutoff, wanted.hollows)
    return jit.select(overlap, -ENDLESS, jit.maximum(cutoff, touching + _TOUCHING))


def _item_gap(found: SearchState, cutoff: Scalar, touching: Scalar) -> Gap:
    """Returns the nearest item's gap, or if none is near, the cutoff along the hull's normal.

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
    form: Row, found: SearchState, cutoff: Scalar, item_cutoff: Scalar, touching: Scalar
) -> Scalar:
    """Returns whether the hull's gap is the answer: the items were not searched, or one touches.

    A triangle that touches says little about the depth of a penetration.
    """
    skipped = found.hull.distance >= jit.minimum(cutoff, item_cutoff)
    return jit.logical_not(form.is_concave) | skipped | (found.nearest.distance < touching)


def _capsule_around(piece: Piece) -> Probe:
    """Returns a capsule around a hull's core, or around an item and along its longest side."""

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
    """Returns the least gap over a shape's capsules, and the least upper bound of its distance."""

    def one(i: Scalar, best: tuple[Gap, Scalar]) -> tuple[Gap, Scalar]:
        capsule = Row(form.tables, CAPSULE, form.first_capsule + i)
        found, most = gap_of(capsule)
        nearer = jit.choose(found.distance < best[0].distance, found, best[0])
        return nearer, jit.minimum(most + capsule.looseness, best[1])

    return jit.loop(form.capsule_count, one, (Gap(math.inf, UP, ZERO), math.inf))


def point_in(frame: Pose, point: Vector) -> Vector:
    return mat_t_vec(frame.rotation, sub(point, frame.position))


def _plane_in(frame: Pose, plane: Plane) -> Plane:
    level = plane.level - dot(plane.normal, frame.position)
    return Plane(mat_t_vec(frame.rotation, plane.normal), level)


def _gap_from(p: Vector, q: Vector, r: Scalar, p2: Vector, q2: Vector, r2: Scalar) -> Gap:
    """Like `capsule_gap`, for a second capsule that all lanes share. A sphere costs less."""

    def of_sphere() -> Gap:
        towards = Probe(p, q, r).towards(p2)
        distance, normal = glass.sphere_sphere_dist(add(towards, NUDGE), r, ZERO, r2, gradient=True)
        return Gap(distance, normal, add(p2, towards))

    is_sphere = (p2[0] == q2[0]) & (p2[1] == q2[1]) & (p2[2] == q2[2])
    found = jit.branch(is_sphere, of_sphere, Gap(0.0, ZERO, ZERO))
    return jit.branch(jit.logical_not(is_sphere), lambda: capsule_gap(p, q, r, p2, q2, r2), found)


def capsule_gap(p: Vector, q: Vector, r: Scalar, p2: Vector, q2: Vector, r2: Scalar) -> Gap:
    """Returns the gap of two capsules, each given by its ends and its radius."""
    *_, first, second = glass.segment_segment_closest(p, q, p2, q2)
    distance, normal = glass.sphere_sphere_dist(add(first, NUDGE), r, second, r2, gradient=True)
    return Gap(distance, normal, first)
