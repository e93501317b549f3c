"""The planner's first pass of `is_free`, which measures the links' spheres and not their capsules.

The spheres follow a link's hollows and stand out by a few millimetres, so they leave few pairs in
doubt. A caller that can afford a wrong "no" may have those refused too: see `Need.forgone`. Each
geom's spheres are in clusters, and only a cluster that is near is opened. Lengths are in metres.
"""

import math
from collections.abc import Callable

from glass_kernels import jit
from glass_kernels.jit import Scalar
from glass_kernels.vectors import mat_t_vec, norm, sub

from ...model.kinematics import Pose, Vector
from ..robot.sphere_trees import CLUSTER_SIZE, CLUSTER_WIDTH, TREE
from .broad_phase import BroadPhase, Pair
from .is_free import Clearances, FirstPass, Need, Spread
from .mesh_distance import Probe
from .narrow_phase import outline_bound
from .primitives import Solid
from .rows import Row, reals

Sphere = tuple[Vector, Scalar]


class SpherePass(FirstPass):
    """Marks the checks in doubt, by spheres.

    A pair with an attached obstacle, a mesh or a cloud is in doubt wherever its outlines are near.
    """

    def __init__(self, at: BroadPhase, clearances: Clearances, spread: Spread) -> None:
        super().__init__(at, clearances, spread=spread)
        self._tables = at.tables.spheres

    def bound_obstacle(self, pair: Pair, need: Need) -> tuple[Scalar, Scalar]:
        at, other, tree = self._at, self._at.form(pair.other), self._tree(pair.check.moving)
        place, cutoff = at.own_pose(other), need.elsewhere

        def by_spheres() -> tuple[Scalar, Scalar]:
            pose, solid = at.moving_shape(pair.check.moving).pose.relative_to(place), Solid.of(other)

            def gap(sphere: Sphere) -> Scalar:
                return solid.distance_outside(pose.apply(sphere[0])) - sphere[1]

            least = self._least(tree, gap, lambda k: self._least_in(k, gap), cutoff)
            return least, least + tree.looseness - need.forgone

        ends = (mat_t_vec(place.rotation, sub(x, place.position)) for x in at.ends(pair.check.moving))
        rough = outline_bound(other, *ends, at.form(pair.check.moving).bound[6])
        fits = (tree.cluster_count > 0) & (other.corner_count == 0)
        return jit.branch((rough < cutoff) & fits, by_spheres, (rough, math.inf))

    def test_moving_pair(self, check: Row, most: Scalar, rough: Scalar) -> Scalar:
        at, trees = self._at, (self._tree(check.moving), self._tree(check.other))

        def by_spheres(pair: Pair, need: Need) -> tuple[Scalar, Scalar]:
            pose = at.moving_shape(check.moving).pose.relative_to(at.moving_shape(check.other).pose)
            least = self._between(*trees, pose, at.form(check.other), need.elsewhere)
            forgone = jit.minimum(need.forgone, _OF_USUAL_GAP * check.usual_gap)
            return least, least + trees[0].looseness + trees[1].looseness - forgone

        def bound(pair: Pair, need: Need) -> tuple[Scalar, Scalar]:
            fits = (trees[0].cluster_count > 0) & (trees[1].cluster_count > 0)
            return jit.branch(fits, lambda: by_spheres(pair, need), (rough, math.inf))

        return jit.branch(
            rough < most, lambda: self.measure(Pair(check, check.other), most, bound), True
        )

    def _between(self, own: Row, other: Row, pose: Pose, form: Row, cutoff: Scalar) -> Scalar:
        """Returns a lower bound for two trees. The first has `pose` in the frame of the second."""
        outline = Probe(form.bound[:3], form.bound[3:6], form.bound[6])

        def placed(sphere: Sphere) -> Sphere:
            return pose.apply(sphere[0]), sphere[1]

        def from_outline(sphere: Sphere) -> Scalar:
            return norm(outline.towards(pose.apply(sphere[0]))) - (sphere[1] + outline.radius)

        def of_cluster(k: Scalar) -> Scalar:
            def of_both(j: Scalar) -> Scalar:
                def of_sphere(sphere: Sphere) -> Scalar:
                    here = placed(sphere)
                    rough = _apart(here, self._sphere(j, 0))
                    return jit.branch(
                        rough < cutoff, lambda: self._least_in(j, lambda x: _apart(here, x)), rough
                    )

                return self._least_in(k, of_sphere)

            around = placed(self._sphere(k, 0))
            return self._least(other, lambda x: _apart(around, x), of_both, cutoff)

        return self._least(own, from_outline, of_cluster, cutoff)

    def _least(
        self,
        tree: Row,
        rough: Callable[[Sphere], Scalar],
        closer: Callable[[Scalar], Scalar],
        cutoff: Scalar,
    ) -> Scalar:
        """Returns the least bound over clusters: `closer` wherever `rough` is below the cutoff."""

        def one(i: Scalar, least: Scalar) -> Scalar:
            k = tree.first_cluster + i
            gap = rough(self._sphere(k, 0))
            return jit.minimum(jit.branch(gap < cutoff, lambda: closer(k), gap), least)

        return jit.loop(tree.cluster_count, one, math.inf)

    def _least_in(self, cluster: Scalar, gap: Callable[[Sphere], Scalar]) -> Scalar:
        """Returns the least gap of a cluster's own spheres."""

        def one(i: Scalar, least: Scalar) -> Scalar:
            return jit.minimum(gap(self._sphere(cluster, i + 1)), least)

        return jit.loop(CLUSTER_SIZE, one, math.inf)

    def _sphere(self, cluster: Scalar, i: Scalar) -> Sphere:
        *centre, radius = reals(self._tables, "clusters", cluster * CLUSTER_WIDTH + 4 * i, 4)
        return centre, radius

    def _tree(self, moving: Scalar) -> Row:
        return Row(self._tables, TREE, jit.minimum(moving, len(self._at.tables.bodies)))


_OF_USUAL_GAP = 0.25  # the most that two links forgo, since they may always be that close


def _apart(a: Sphere, b: Sphere) -> Scalar:
    return norm(sub(a[0], b[0])) - (a[1] + b[1])
