"""In a trace: the signed distance of a pair, in three stages.

First one bounding capsule per part, then the part's own capsules, then its convex hull. Each gives
a lower bound, and the work stops as soon as that reaches the caller's cutoff.
"""

import math
from collections.abc import Callable, Collection
from functools import reduce
from typing import Any, NamedTuple

import glass_kernels as glass
from glass_kernels import jit
from glass_kernels.jit import Scalar
from glass_kernels.vectors import add, dot, mat_t_vec, mat_vec, neg, sub

from ..model.kinematics import ZERO, Kinematics, Pose, Vector
from .convex import UP, Corner, Gap, separation
from .obstacles import Solid
from .tables import CORNERS_AT_ONCE, Pair, PairTables, PartRow, loop_over

TILTS = 4
_TILT = 0.15  # radians, about
_DEPTH_ROUNDS = 8
_NUDGE = (3e-8, 5e-8, 7e-8)  # metres; gives segments that cross a normal
_PLACED = 18  # numbers per part: rotation, position, and the ends of its bounding capsule


class Distances:
    """The parts, placed at one configuration. The arguments are those of `CollisionQuery`."""

    def __init__(
        self, tables: PairTables, at: Kinematics, moved_by: Collection[int] | None, depths: bool
    ) -> None:
        self.tables, self.kinematics, self._moved_by, self._depths = tables, at, moved_by, depths
        self._rounds = _DEPTH_ROUNDS if depths else 1
        at = at.at(at.q)  # A copy: the caller's must not cache poses that exist only in this block.
        self._placed = jit.Scratch(_PLACED * len(tables.parts))
        total = 0.0
        for i, (part, bound) in enumerate(zip(tables.parts, tables.bounds)):
            pose = at.body_pose(part.body)
            ends = [pose.apply([float(x) for x in end]) for end in (bound[:3], bound[3:6])]
            total = total + sum(pose.position) + sum(pose.rotation[0])
            for j, value in enumerate(jit.flatten([pose, ends])):
                self._placed[_PLACED * i + j] = value
        self.finite = jit.is_finite(total)
        """Whether every part's pose is finite. If not, the distances are meaningless."""

    def after(self, step: Vector) -> "Distances":
        """The same at ``q ⊞ step``."""
        at = self.kinematics.at(self.tables.joints.integrate(self.kinematics.q, step))
        return Distances(self.tables, at, self._moved_by, self._depths)

    def fold(self, state: Any, visit: Callable[[Any, Pair], Any]) -> Any:
        """``state = visit(state, pair)`` for each pair that counts."""
        return self.tables.fold(state, visit, self._moved_by)

    def gap(self, pair: Pair, cutoff: Scalar) -> Gap:
        """In world coordinates. It is exact below `cutoff`, and from there on a lower bound."""
        a, solid = pair.check.part, pair.solid
        if solid is None:
            return self._between(a, pair.check.other, cutoff)
        p, q = (_inside(solid.pose, end) for end in self._place(a)[1:])
        rough = solid.bound(p, q, self.tables.part(a).bound_radius)
        rounds = jit.select(solid.is_plane, 0, self._rounds)  # A plane has only one normal to try.
        return jit.branch(
            rough < cutoff, lambda: self._closer(a, solid, cutoff, rounds), Gap(rough, ZERO, ZERO)
        )

    def tilted_gap(self, a: Scalar, solid: Solid, gap: Gap, k: Scalar) -> Gap:
        """The gap of the corner that would be the nearest if part a tilted in the kth direction."""
        part, pose = self.tables.part(a), self._place(a)[0]
        x, y = (jit.select((k & bit) == 0, _TILT, -_TILT) for bit in (1, 2))
        tilted = sub((x, y, x * y * (1.0 / _TILT)), mat_t_vec(pose.rotation, gap.normal))
        point = pose.apply(_Placed(self.tables, part, pose).support(tilted))
        distance, normal = solid.point_gap(_inside(solid.pose, point))
        return Gap(distance - part.radius, mat_vec(solid.pose.rotation, normal), point)

    def _place(self, part: Scalar) -> tuple[Pose, Vector, Vector]:
        start = jit.cast(part, jit.INT) * _PLACED
        x = [self._placed[start + i] for i in range(_PLACED)]
        return Pose([x[0:3], x[3:6], x[6:9]], x[9:12]), x[12:15], x[15:]

    def _between(self, a: Scalar, b: Scalar, cutoff: Scalar) -> Gap:
        first, second = self.tables.part(a), self.tables.part(b)
        bounds = (*self._place(a)[1:], first.bound_radius, *self._place(b)[1:], second.bound_radius)
        rough = _capsules(*bounds).distance

        def near() -> Gap:
            exact = (first.radius > 0.0) & (second.radius > 0.0)  # Both are spheres or capsules.
            other = _Placed(self.tables, second, self._place(b)[0])
            return self._closer(a, other, cutoff, self._rounds, exact)

        return jit.branch(rough < cutoff, near, Gap(rough, ZERO, ZERO))

    def _closer(
        self, a: Scalar, b: "Solid | _Placed", cutoff: Scalar, rounds: Scalar, exact: Scalar = False
    ) -> Gap:
        """The last two stages, in the frame of b. With `exact`, the capsules are the shapes."""
        part = _Placed(self.tables, self.tables.part(a), self._place(a)[0].relative_to(b.pose))
        pose = part.pose
        rough = part.least(lambda p, q, r: b.capsule_gap(pose.apply(p), pose.apply(q), r))

        def support(normal: Vector) -> Corner:
            point = pose.apply(part.support(neg(mat_t_vec(pose.rotation, normal))))
            return Corner(sub(point, b.support(normal)), point)

        def of_hulls() -> Gap:
            radii = part.radius + b.radius
            cores = separation(support, rough.normal, cutoff + radii, rounds)
            return cores._replace(distance=cores.distance - radii)

        gap = jit.branch((rough.distance < cutoff) & jit.logical_not(exact), of_hulls, rough)
        return Gap(gap.distance, mat_vec(b.pose.rotation, gap.normal), b.pose.apply(gap.point))


class _Placed(NamedTuple):
    """A part at a pose. Like a `Solid`, it answers in its own frame."""

    tables: PairTables
    row: PartRow
    pose: Pose

    @property
    def radius(self) -> Scalar:
        return self.row.radius

    def least(self, gap_of: Callable[[Vector, Vector, Scalar], Gap]) -> Gap:
        def one(i: Scalar, best: Gap) -> Gap:
            x = self.tables.capsules[i]
            gap = gap_of(x[:3], x[3:6], x[6])
            return jit.choose(gap.distance < best.distance, gap, best)

        return loop_over(self.row.capsules, one, Gap(math.inf, UP, ZERO))

    def capsule_gap(self, p: Vector, q: Vector, radius: Scalar) -> Gap:
        return self.least(lambda *own: _capsules(p, q, radius, *own))

    def support(self, direction: Vector) -> Vector:
        corners, first = self.tables.corners, jit.cast(self.row.corners[0], jit.INT)

        def higher(x: tuple, y: tuple) -> tuple:
            return jit.choose(x[0] > y[0], x, y)

        def some(i: Scalar, best: tuple) -> tuple:
            rows = [first + i * CORNERS_AT_ONCE + j for j in range(CORNERS_AT_ONCE)]
            return higher(reduce(higher, [(dot(direction, corners[r]), r) for r in rows]), best)

        count = jit.cast(self.row.corners[1], jit.INT) // CORNERS_AT_ONCE
        return corners[jit.loop(count, some, (-math.inf, first))[1]]


def _inside(frame: Pose, point: Vector) -> Vector:
    return mat_t_vec(frame.rotation, sub(point, frame.position))


def _capsules(p: Vector, q: Vector, r: Scalar, p2: Vector, q2: Vector, r2: Scalar) -> Gap:
    *_, first, second = glass.segment_segment_closest(p, q, p2, q2)
    distance, normal = glass.sphere_sphere_dist(add(first, _NUDGE), r, second, r2, gradient=True)
    return Gap(distance, normal, first)
