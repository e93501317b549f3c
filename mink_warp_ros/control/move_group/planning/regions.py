"""The regions of a position constraint: spheres, boxes, cylinders and the hulls of meshes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mink_warp_ros.exceptions import InvalidArgument
from mink_warp_ros.model.kinematics import ZERO, Pose, Vector
from mink_warp_ros.planning.corridor import FREE, PositionBound
from mink_warp_ros.transforms import LARGEST, WxyzXyz, compose, inverse, rotate

LEAST_TOLERANCE = 1e-6
"""The metres or radians that stand in for a smaller tolerance on a pose. None could be met."""

MAX_VERTICES = 10_000
_DIMENSIONS = {"sphere": 1, "box": 3, "cylinder": 2}


class Region(NamedTuple):
    """A convex solid. The first four fields describe it as `PositionBound` does.

    For a mesh they describe a ball inside it.

    Attributes:
        planes: A mesh's (k, 4) faces. Inside it, ``plane · (x, y, z, 1)`` is at most 0 for each.
        corners: Its (k, 3) vertices. Both are in the frame of `pose`.
    """

    pose: WxyzXyz
    halves: tuple[float, ...] = (FREE,) * 3
    round: tuple[float, ...] = (1.0,) * 3
    radius: float = FREE
    planes: np.ndarray | None = None
    corners: np.ndarray | None = None

    @staticmethod
    def primitive(shape: str, dimensions: Sequence[float], pose: WxyzXyz) -> "Region":
        """Returns a sphere (radius), a box (three sides) or a cylinder (height and radius)."""
        if shape not in _DIMENSIONS:
            raise InvalidArgument(f"a region must be a sphere, a box or a cylinder, not a {shape}")
        sizes = list(dimensions[: _DIMENSIONS[shape]])
        if len(sizes) < _DIMENSIONS[shape] or not all(size >= 0.0 for size in sizes):
            count = _DIMENSIONS[shape]
            raise InvalidArgument(f"a {shape} needs {count} dimensions of 0 or more, not {sizes}")
        whole = [min(max(size, LEAST_TOLERANCE), FREE) for size in sizes]
        halves = [min(max(0.5 * size, LEAST_TOLERANCE), FREE) for size in sizes]
        if shape == "sphere":
            return Region(pose, radius=whole[0])
        if shape == "box":
            return Region(pose, tuple(halves), ZERO)
        return Region(pose, (FREE, FREE, halves[0]), (1.0, 1.0, 0.0), whole[1])

    @staticmethod
    def mesh(vertices: np.ndarray, pose: WxyzXyz) -> "Region":
        """Returns the convex hull of (k, 3) vertices, which is what MoveIt takes a mesh for."""
        from scipy.spatial import ConvexHull, QhullError  # It takes long to import.

        if not (4 <= len(vertices) <= MAX_VERTICES and abs(vertices).max() < LARGEST):
            raise InvalidArgument(f"a region's mesh needs 4 to {MAX_VERTICES:,} finite vertices")
        middle = vertices.mean(axis=0)
        try:
            hull = ConvexHull(vertices - middle)
        except QhullError:
            raise InvalidArgument("a region's mesh is flat, and so holds nothing") from None
        pose, radius = compose(pose, (1.0, *ZERO, *middle.tolist())), -hull.equations[:, 3].max()
        corners = hull.points[hull.vertices]
        return Region(pose, radius=float(radius), planes=hull.equations, corners=corners)

    @property
    def room(self) -> float:
        """The radius of a ball about its middle that lies inside it."""
        return min(self.radius, *self.halves)

    def holds(self, point: Sequence[float]) -> bool:
        """Returns whether a point of the world lies inside it."""
        distance = math.dist(point, self.pose[4:])
        if distance <= self.room or self.planes is None and all(self.round):
            return distance <= self.room
        own = rotate(inverse(self.pose), [a - b for a, b in zip(point, self.pose[4:])])
        if self.planes is not None:
            return bool((self.planes * (*own, 1.0)).sum(axis=1).max() <= 0.0)
        radial = math.hypot(*(flag * x for flag, x in zip(self.round, own)))
        return radial <= self.radius and all(abs(x) <= h for x, h in zip(own, self.halves))

    def bound(self, point: Vector, round_: int = 0) -> PositionBound:
        """Returns the bound on a tool's point. For a mesh, each round gives another ball in it."""
        pose, radius = self.pose, self.radius
        if round_ and self.planes is not None and self.corners is not None:
            random = np.random.default_rng(round_)
            corners = random.choice(self.corners, 3)
            middle = 0.9 * (random.dirichlet(np.ones(3))[:, None] * corners).sum(axis=0)
            radius = float(-(self.planes * (*middle, 1.0)).sum(axis=1).max())
            pose = compose(pose, (1.0, *ZERO, *middle.tolist()))
        return PositionBound(point, Pose.from_wxyz_xyz(pose), self.halves, self.round, radius)
