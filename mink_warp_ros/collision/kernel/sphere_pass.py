"""The planner's first pass of `is_free`, which measures the links' spheres and not their capsules.

The spheres follow a link's hollows and stand out by a few millimetres, so they leave few pairs in
doubt. A caller that can afford a wrong "no" may have those refused too: see `Need.forgone`. Each
geom's spheres are in clusters, and only a cluster that is near is opened. The tables are those of
`robot/fine_bounds.py`. Lengths are in metres.
"""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import NamedTuple

from glass_kernels import jit
from glass_kernels.jit import Scalar
from glass_kernels.vectors import add, dot, norm, scale, sub

from ...model.kinematics import Pose, Vector
from ..robot.fine_bounds import BOUNDS, CLUSTER_SIZE, CLUSTER_WIDTH
from ..robot.plane_field import LEAST_DENSITY
from ..snapshot.schema import GRID
from .broad_phase import Pair
from .is_free import FirstPass, Need
from .mesh_distance import Plane
from .narrow_phase import outline_bound, point_in
from .primitives import Solid
from .rows import Row, reals

_OF_USUAL_GAP = 0.25  # the most that two links forgo, since they may always be that close


class Sphere(NamedTuple):
    centre: Vector
    radius: Scalar

    def at(self, pose: Pose) -> "Sphere":
        return Sphere(pose.apply(self.centre), self.radius)

    def gap(self, other: "Sphere") -> Scalar:
        return norm(sub(self.centre, other.centre)) - (self.radius + other.radius)


class _Estimate(NamedTuple):
    """A lower bound of a pair's distance, and the most that the pair is credited with."""

    lower: Scalar
    upper: Scalar = math.inf

    def is_refused(self, need: Need) -> Scalar:
        return jit.maximum(self.lower, self.upper) < need.clearance

    def refined(self, need: Need, applies: Scalar, stage: Callable[[], "_Estimate"]) -> "_Estimate":
        """Returns the best of this and of a further stage, which runs only if this leaves doubt."""

        def both() -> _Estimate:
            lower, upper = stage()
            return _Estimate(jit.maximum(lower, self.lower), jit.minimum(upper, self.upper))

        in_doubt = (self.lower < need.elsewhere) & jit.logical_not(self.is_refused(need))
        return jit.branch(in_doubt & applies, both, self)


class SpherePass(FirstPass):
    """Marks the checks in doubt, by spheres.

    A pair with an attached obstacle, a mesh or a cloud is in doubt wherever its outlines are near.
    """

    def bound_obstacle(self, pair: Pair, need: Need) -> tuple[Scalar, Scalar]:
        at, number = self._at, pair.check.moving
        other, own = at.form(pair.other), self._bounds(number)
        place = at.own_pose(other)

        def by_spheres() -> _Estimate:
            pose, solid = at.moving_shape(number).pose.relative_to(place), Solid.of(other)

            def gap(sphere: Sphere) -> Scalar:
                return solid.distance_outside(pose.apply(sphere.centre)) - sphere.radius

            closer = partial(self._in_cluster, gap)
            return self._over_clusters(own, gap, closer, need, own.looseness - need.forgone)

        p, q = (point_in(place, end) for end in at.ends(number))
        found = _Estimate(outline_bound(other, p, q, at.form(number).bound[6]))
        return found.refined(need, (own.cluster_count > 0) & (other.corner_count == 0), by_spheres)

    def test_self_pair(self, check: Row, most: Scalar, rough: Scalar) -> Scalar:
        bound = partial(self._bound_links, _Estimate(rough))
        return jit.branch(
            rough < most, lambda: self.measure(Pair(check, check.other), most, bound), True
        )

    def _bound_links(self, found: _Estimate, pair: Pair, need: Need) -> _Estimate:
        """Refines an estimate for two moving shapes, in stages of rising cost.

        Those are their grid, the smaller one's outline and then its spheres against the larger
        one's hull, and, if that has hollows, the spheres of both.
        """
        at, check = self._at, pair.check
        grid, ends = Row(at.tables.snapshots, GRID, check.grid), (check.moving, check.other)
        is_larger = at.form(ends[0]).bound[6] > at.form(ends[1]).bound[6]
        small, large = jit.choose(is_larger, ends[::-1], ends)
        own, other, has_hollows = (
            self._bounds(small),
            self._bounds(large),
            at.form(large).is_concave,
        )
        forgone = jit.minimum(need.forgone, _OF_USUAL_GAP * check.usual_gap)

        def by_grid() -> _Estimate:
            lower = at.in_grid(grid, at.tables.fine)
            return _Estimate(lower, lower + 2.0 * grid.slack - forgone)

        def by_outline() -> _Estimate:
            place = at.moving_shape(large).pose
            p, q = (point_in(place, end) for end in at.ends(small))
            plane = _plane_at(other, scale(0.5, add(p, q)))
            lowest = jit.minimum(dot(plane.normal, p), dot(plane.normal, q))
            return _Estimate(lowest - (plane.level + at.form(small).bound[6]))

        def by_spheres() -> _Estimate:
            pose = at.moving_shape(small).pose.relative_to(at.moving_shape(large).pose)
            allowance = own.looseness - forgone

            def from_hull(sphere: Sphere) -> Scalar:
                plane = _plane_at(other, centre := pose.apply(sphere.centre))
                return dot(plane.normal, centre) - (plane.level + sphere.radius)

            def closer(k: Scalar) -> Scalar:
                def of_spheres() -> Scalar:
                    gap = self._from_spheres(k, pose, other, need, allowance + other.looseness)
                    return jit.maximum(gap, least)

                least = self._in_cluster(from_hull, k)
                return jit.branch(in_hollows & (least < need.elsewhere), of_spheres, least)

            in_hollows = has_hollows & (other.cluster_count > 0)
            is_rough = has_hollows | (reduce(jit.minimum, other.density) < LEAST_DENSITY)
            unseen = jit.select(in_hollows, other.looseness, jit.select(is_rough, math.inf, 0.0))
            return self._over_clusters(own, from_hull, closer, need, allowance + unseen)

        found = found.refined(need, grid.number != 0, by_grid)
        found = found.refined(need, has_field := other.counts[0] > 0.0, by_outline)
        return found.refined(need, has_field & (own.cluster_count > 0), by_spheres)

    def _from_spheres(
        self, k: Scalar, pose: Pose, other: Row, need: Need, allowance: Scalar
    ) -> Scalar:
        """Returns a lower bound for cluster k, at `pose` in the frame of another geom."""

        def closer(j: Scalar) -> Scalar:
            def of_sphere(sphere: Sphere) -> Scalar:
                gap = sphere.at(pose).gap
                rough = gap(self._sphere(j, 0))
                return jit.branch(rough < need.elsewhere, lambda: self._in_cluster(gap, j), rough)

            return self._in_cluster(of_sphere, k)

        around = self._sphere(k, 0).at(pose)
        return self._over_clusters(other, around.gap, closer, need, allowance).lower

    def _over_clusters(
        self,
        bounds: Row,
        rough: Callable[[Sphere], Scalar],
        closer: Callable[[Scalar], Scalar],
        need: Need,
        allowance: Scalar,
    ) -> _Estimate:
        """Returns the least gap of a geom's clusters: `closer` where `rough` is short of the need.

        The pair is credited with an `allowance` more. The work ends early once it is refused.
        """
        end = bounds.first_cluster + bounds.cluster_count

        def one(k: Scalar, least: Scalar) -> tuple[Scalar, Scalar]:
            def opened() -> tuple[Scalar, Scalar]:
                found = jit.minimum(jit.select(is_near, closer(k), gap), least)
                is_refused = _Estimate(found, found + allowance).is_refused(need)
                return found, jit.logical_not(self.is_done(jit.logical_not(is_refused)))

            gap = rough(self._sphere(k, 0))
            is_near = gap < need.elsewhere
            least, is_open = jit.branch(
                jit.any_lane(is_near), opened, (jit.minimum(gap, least), True)
            )
            return jit.select(jit.any_lane(is_open), k + 1, end), least

        least = jit.walk(bounds.first_cluster, end, one, math.inf)
        return _Estimate(least, least + allowance)

    def _in_cluster(self, gap: Callable[[Sphere], Scalar], cluster: Scalar) -> Scalar:
        """Returns the least gap of a cluster's own spheres."""

        def one(i: Scalar, least: Scalar) -> Scalar:
            return jit.minimum(gap(self._sphere(cluster, i + 1)), least)

        return jit.loop(CLUSTER_SIZE, one, math.inf)

    def _sphere(self, cluster: Scalar, i: Scalar) -> Sphere:
        x = reals(self._at.tables.fine, "clusters", cluster * CLUSTER_WIDTH + 4 * i, 4)
        return Sphere(x[:3], x[3])

    def _bounds(self, moving: Scalar) -> Row:
        return Row(self._at.tables.fine, BOUNDS, jit.minimum(moving, len(self._at.tables.bodies)))


def _plane_at(bounds: Row, point: Vector) -> Plane:
    """Returns the plane of a point's cell in a geom's `PlaneField`. The geom lies below it."""
    cell = 0.0
    for x, origin, density, count in zip(point, bounds.origin, bounds.density, bounds.counts):
        place = jit.maximum((x - origin) * density, 0.0)  # which also replaces a NaN
        cell = cell * count + jit.floor(jit.minimum(place, count - 1.0))
    *normal, level = reals(
        bounds.tables, "planes", 4 * (bounds.first_plane + jit.cast(cell, jit.INT)), 4
    )
    return Plane(normal, level)
