"""In a trace: the signed distance of every pair, in three stages that each skip most of the next.

First one bounding capsule per part, then the part's own capsules, then its convex hull. Each gives
a lower bound, and a pair leaves as soon as that is as much as the caller needs to know.
"""

import math
from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import glass_kernels as glass
from glass_kernels import jit
from glass_kernels.jit import Scalar
from glass_kernels.vectors import add, dot, mat_t_vec, mat_vec, neg, scale, sub

from ..model.kinematics import ZERO, Kinematics, Pose, Vector
from .convex import Corner, Gap, separation
from .layout import CORNERS_AT_ONCE, Layout, Pair, PartRecord, over
from .obstacles import Solid

FOOTHOLDS = 4
_TIP = 0.15  # radians, about
_DEPTH_ROUNDS = 8
_UP = (0.0, 0.0, 1.0)
_NUDGE = (3e-8, 5e-8, 7e-8)  # gives crossing axes a normal
_PLACED = 18  # numbers per part: rotation, position, and the ends of its bounding capsule


class Distances:
    """A layout at one configuration. Without `depths`, a penetration may be overstated."""

    def __init__(self, layout: Layout, kinematics: Kinematics, depths: bool = True) -> None:
        self.layout, self._rounds = layout, _DEPTH_ROUNDS if depths else 1
        kinematics = kinematics.at(kinematics.q)  # Nothing of this block may stay in the caller's.
        self._placed = jit.Scratch(_PLACED * len(layout.parts))
        total = 0.0
        for i, (part, bound) in enumerate(zip(layout.parts, layout.bounds)):
            pose = kinematics.body_pose(part.body)
            ends = [pose.apply([float(x) for x in end]) for end in (bound[:3], bound[3:6])]
            total = total + sum(pose.position) + sum(pose.rotation[0])
            for j, value in enumerate(jit.flatten([pose, ends])):
                self._placed[_PLACED * i + j] = value
        self.finite = jit.is_finite(total)
        """Whether every part has a place. Where not, no distance means anything."""

    def gap(self, pair: Pair, enough: Scalar) -> Gap:
        """In world coordinates. It is exact below `enough`, and from there on a lower bound."""
        if isinstance(pair.other, Solid):
            return self._against(pair.part, pair.other, enough)
        return self._between(pair.part, pair.other, enough)

    def _place(self, part: Scalar) -> tuple[Pose, Vector, Vector]:
        start = jit.cast(part, jit.INT) * _PLACED
        x = [self._placed[start + i] for i in range(_PLACED)]
        return Pose([x[0:3], x[3:6], x[6:9]], x[9:12]), x[12:15], x[15:]

    def _between(self, a: Scalar, b: Scalar, enough: Scalar) -> Gap:
        first, second = self.layout.part(a), self.layout.part(b)
        bounds = (*self._place(a)[1:], first.bound_radius, *self._place(b)[1:], second.bound_radius)
        rough = _capsules(*bounds).distance

        def estimate(p: Vector, q: Vector, radius: Scalar, best: Gap) -> Gap:
            def one(i: Scalar, best: Gap) -> Gap:
                other = self.layout.capsules[i]
                return _nearer(_capsules(p, q, radius, other[:3], other[3:6], other[6]), best)

            return over(second.capsules, one, best)

        def near() -> Gap:
            other = _Other(
                self._place(b)[0], estimate, lambda n: self._top(second, n), second.radius
            )
            settled = (first.radius > 0.0) & (second.radius > 0.0)  # Both are their own capsules.
            return self._closer(a, other, enough, self._rounds, settled)

        return jit.branch(rough < enough, near, Gap(rough, ZERO, ZERO))

    def _against(self, a: Scalar, solid: Solid, enough: Scalar) -> Gap:
        p, q = (mat_t_vec(solid.rotation, sub(x, solid.position)) for x in self._place(a)[1:])
        rough = _beside_box(solid, p, q, self.layout.part(a).bound_radius)
        other = _Other(
            Pose(solid.rotation, solid.position),
            lambda p, q, radius, best: _nearer(_capsule_and_solid(solid, p, q, radius), best),
            lambda n: [jit.copysign(half, x) for half, x in zip(solid.half_extents, n)],
            solid.radius,
        )
        rounds = jit.select(solid.is_plane, 0, self._rounds)  # A plane has one normal.
        return jit.branch(
            rough < enough, lambda: self._closer(a, other, enough, rounds), Gap(rough, ZERO, ZERO)
        )

    def foothold(self, a: Scalar, solid: Solid, gap: Gap, k: Scalar) -> Gap:
        """The gap of the corner that would be the nearest if part a tipped the kth way."""
        part, pose = self.layout.part(a), self._place(a)[0]
        x, y = (jit.select((k & bit) == 0, _TIP, -_TIP) for bit in (1, 2))
        tipped = sub((x, y, x * y * (1.0 / _TIP)), mat_t_vec(pose.rotation, gap.normal))
        point = pose.apply(self._top(part, tipped))
        local = mat_t_vec(solid.rotation, sub(point, solid.position))
        on_box = glass.sphere_box_dist(local, solid.radius, solid.half_extents, gradient=True)
        distance, normal = jit.choose(solid.is_plane, (local[2], _UP), on_box)
        return Gap(distance - part.radius, mat_vec(solid.rotation, normal), point)

    def _closer(
        self, a: Scalar, other: "_Other", enough: Scalar, rounds: Scalar, settled: Scalar = False
    ) -> Gap:
        """The last two stages, worked out in the frame of `other`."""
        part, pose = self.layout.part(a), self._place(a)[0].relative_to(other.pose)

        def one(i: Scalar, best: Gap) -> Gap:
            x = self.layout.capsules[i]
            return other.estimate(pose.apply(x[:3]), pose.apply(x[3:6]), x[6], best)

        rough = over(part.capsules, one, Gap(math.inf, _UP, ZERO))

        def support(normal: Vector) -> Corner:
            point = pose.apply(self._top(part, neg(mat_t_vec(pose.rotation, normal))))
            return Corner(sub(point, other.top(normal)), point)

        def exact() -> Gap:
            radii = part.radius + other.radius
            cores = separation(support, rough.normal, enough + radii, rounds)
            return cores._replace(distance=cores.distance - radii)

        gap = jit.branch((rough.distance < enough) & jit.logical_not(settled), exact, rough)
        return Gap(
            gap.distance, mat_vec(other.pose.rotation, gap.normal), other.pose.apply(gap.point)
        )

    def _top(self, part: PartRecord, direction: Vector) -> Vector:
        """The corner of a part that is furthest along a direction, in the part's frame."""
        corners, first = self.layout.corners, jit.cast(part.corners[0], jit.INT)

        def higher(x: tuple, y: tuple) -> tuple:
            return jit.choose(x[0] > y[0], x, y)

        def some(i: Scalar, best: tuple) -> tuple:
            rows = [first + i * CORNERS_AT_ONCE + j for j in range(CORNERS_AT_ONCE)]
            return higher(reduce(higher, [(dot(direction, corners[r]), r) for r in rows]), best)

        count = jit.cast(part.corners[1], jit.INT) // CORNERS_AT_ONCE
        return corners[jit.loop(count, some, (-math.inf, first))[1]]


class _Other(NamedTuple):
    """What a part is measured against, in its own frame."""

    pose: Pose
    estimate: Callable[[Vector, Vector, Scalar, Gap], Gap]  # with one more capsule
    top: Callable[[Vector], Vector]
    radius: Scalar


def _nearer(new: Gap, best: Gap) -> Gap:
    return jit.choose(new.distance < best.distance, new, best)


def _capsules(p: Vector, q: Vector, r: Scalar, p2: Vector, q2: Vector, r2: Scalar) -> Gap:
    *_, first, second = glass.segment_segment_closest(p, q, p2, q2)
    distance, normal = glass.sphere_sphere_dist(add(first, _NUDGE), r, second, r2, gradient=True)
    return Gap(distance, normal, first)


def _beside_box(solid: Solid, p: Vector, q: Vector, radius: Scalar) -> Scalar:
    """A lower bound from the box around the segment that is aligned with the solid."""
    halves = [half + 0.5 * abs(y - x) for half, x, y in zip(solid.half_extents, p, q)]
    distance = glass.sphere_box_dist(scale(0.5, add(p, q)), 0.0, halves)
    return jit.select(solid.is_plane, jit.minimum(p[2], q[2]), distance) - radius - solid.radius


def _capsule_and_solid(solid: Solid, p: Vector, q: Vector, radius: Scalar) -> Gap:
    """The separation along the solid's normal at a point of the segment that is nearly nearest."""
    halves, way, point = solid.half_extents, sub(q, p), scale(0.5, add(p, q))
    inverse = 1.0 / (dot(way, way) + 1e-20)
    for _ in range(2):
        on_box = [jit.clip(x, -half, half) for x, half in zip(point, halves)]
        point = add(p, scale(jit.clip(dot(sub(on_box, p), way) * inverse, 0.0, 1.0), way))
    normal = glass.sphere_box_dist(point, 0.0, halves, gradient=True)[1]
    normal = jit.choose(solid.is_plane, _UP, normal)
    lowest = jit.minimum(dot(normal, p), dot(normal, q))
    return Gap(
        lowest - dot([abs(x) for x in normal], halves) - radius - solid.radius, normal, point
    )
