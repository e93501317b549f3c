"""Distances in metres from spheres, capsules, boxes, cylinders and planes, in their own frames."""

from typing import NamedTuple

import glass_kernels as glass
from glass_kernels import jit
from glass_kernels.jit import Scalar
from glass_kernels.vectors import add, dot, scale, sub

from ...model.kinematics import Vector
from ..geometry import ENDLESS
from .gjk import UP, Gap
from .rows import Row


class Solid(NamedTuple):
    """A primitive: all points within `radius` of a core, or the half-space below the xy plane.

    The core is a box or, if `disc` is not 0, a cylinder of that radius around the z axis. So a
    sphere's core is a point, and a capsule's is a segment.
    """

    half_extents: Vector
    disc: Scalar
    radius: Scalar
    is_plane: Scalar

    @staticmethod
    def of(form: Row) -> "Solid":
        return Solid(form.half_extents, form.disc, form.radius, form.is_plane)

    @property
    def _box(self) -> Vector:
        return add(self.half_extents, (self.disc, self.disc, 0.0))

    def bound(self, p: Vector, q: Vector, radius: Scalar) -> Scalar:
        """Returns a lower bound of the distance of the capsule from p to q, by the three axes."""
        gaps = [
            jit.maximum(jit.minimum(x, y), -jit.maximum(x, y)) - half
            for half, x, y in zip(self._box, p, q)
        ]
        best = jit.maximum(jit.maximum(gaps[0], gaps[1]), gaps[2])
        return jit.select(self.is_plane, jit.minimum(p[2], q[2]), best) - (radius + self.radius)

    def capsule_gap(self, p: Vector, q: Vector, radius: Scalar) -> tuple[Gap, Scalar]:
        """Returns a lower bound of a capsule's gap, and an upper bound of its distance.

        Two alternating projections find a point of the capsule's axis near the core. The lower
        bound is the separation along the normal there, and the upper bound is that point's own.
        """
        way, point = sub(q, p), scale(0.5, add(p, q))
        inverse = 1.0 / (dot(way, way) + 1e-20)
        for _ in range(2):
            on_box = [jit.clip(x, -half, half) for x, half in zip(point, self._box)]
            point = add(p, scale(jit.clip(dot(sub(on_box, p), way) * inverse, 0.0, 1.0), way))
        distance, normal = self.point_gap(point)
        reach = dot([abs(x) for x in normal], self.half_extents) + self.radius
        reach += jit.branch(self.disc > 0.0, lambda: self.disc * _across(normal), 0.0)
        lowest = jit.minimum(dot(normal, p), dot(normal, q))
        return Gap(lowest - reach - radius, normal, point), distance - radius

    def point_gap(self, point: Vector) -> tuple[Scalar, Vector]:
        """Returns a point's signed distance, and the outward normal there."""

        def of_cylinder() -> tuple[Scalar, Vector]:  # Its section through the axis is a box.
            x, y, z = point[0] + 1e-12, *point[1:]
            across, halves = _across((x, y)), (self.disc, ENDLESS, self.half_extents[2])
            distance, n = glass.sphere_box_dist(
                (across, 0.0, z), self.radius, halves, gradient=True
            )
            return distance, (x * n[0] / across, y * n[0] / across, n[2])

        gap = glass.sphere_box_dist(point, self.radius, self.half_extents, gradient=True)
        gap = jit.branch(self.disc > 0.0, of_cylinder, gap)
        return jit.branch(self.is_plane, lambda: (point[2], UP), gap)

    def distance_outside(self, point: Vector) -> Scalar:
        """Returns a point's distance. It costs less than `point_gap`, but understates a depth."""
        x, y, z = (jit.maximum(abs(at) - half, 0.0) for at, half in zip(point, self.half_extents))

        def from_rim() -> Scalar:
            return jit.maximum(jit.sqrt(x * x + y * y) - self.disc, 0.0) ** 2

        across = jit.branch(self.disc > 0.0, from_rim, x * x + y * y)
        return jit.select(self.is_plane, point[2], jit.sqrt(across + z * z) - self.radius)

    def support(self, direction: Vector) -> Vector:
        """Returns the core's furthest point along a direction."""
        corner = [jit.copysign(half, x) for half, x in zip(self.half_extents, direction)]
        rim = self.disc / _across(direction)
        return add(corner, (rim * direction[0], rim * direction[1], 0.0))


def _across(v: Vector) -> Scalar:
    """Returns the length of a vector's xy part, which is never quite 0."""
    return jit.sqrt(v[0] * v[0] + v[1] * v[1] + 1e-30)
