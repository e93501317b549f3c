"""A model's geoms in the form that collision kernels read, each fitted when it is first needed."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .. import geometry
from ..geometry import UNKNOWN, Geometry
from ..snapshot import mesh_topology
from ..snapshot.schema import FORM
from .capsule_fit import bounding_capsule
from .link_shapes import Part, enclose
from .motion_bounds import Chains


class Link(NamedTuple):
    """One geom of a link, in the frame of its body: its hull, packed geometry and capsules."""

    part: Part
    geometry: Geometry
    capsules: np.ndarray  # rows of `CAPSULE`

    @staticmethod
    def of(part: Part, mesh: Geometry | None = None, scenery: bool = False) -> "Link":
        """Returns the shape of a part: its hull, or the concave `mesh` inside that.

        A mesh that is `scenery`, such as a whole cell, is measured like an obstacle: by its
        triangles at any distance.
        """
        rows = np.array([(*c.start, *c.end, c.radius, c.looseness) for c in part.capsules])
        if mesh:  # The capsules fit the hull, so their looseness must allow for the hollows.
            depths = np.array([mesh_topology.depth_of(mesh, x[:3], x[3:6]) for x in rows])
            rows[:, 7] = np.where(depths > 0.0, rows[:, 6] - depths, UNKNOWN)
        bound = bounding_capsule(rows[:, :6], rows[:, 6])
        shape = mesh or geometry.hull(part.corners, part.radius)
        row = FORM.write(
            shape.row.copy(),
            body=part.body,
            bound=[*bound, UNKNOWN],
            capsule_count=len(rows),
            is_capsule=part.radius > 0.0,
            is_link=not (mesh and scenery),
        )
        return Link(part, replace(shape, row=row), rows.astype(np.float32))


class GeomCache:
    """The `Link` of each geom, by its id. A mesh counts as its convex hull, as in MuJoCo."""

    def __init__(self, chains: Chains) -> None:
        self.chains, self.model = chains, chains.model
        self._built: dict[Any, Link] = {}

    def __fingerprint__(self) -> object:
        return self.chains

    def __getitem__(self, geom: int) -> Link:
        if geom not in self._built:
            self._built[geom] = Link.of(enclose(self.model, geom))
        return self._built[geom]

    def build(self, geoms: Iterable[int]) -> list[Link]:
        """Returns the shapes of these geoms, fitting any that are not cached yet."""
        return [self[geom] for geom in geoms]

    def oversize(self, geom: int) -> float:
        """Returns the metres by which `refine` may make a geom's distances smaller."""
        return 0.0

    def refine(self, a: int, b: int, frames: np.ndarray, hulls: np.ndarray) -> np.ndarray:
        """Returns the distances of two geoms, given those of their `hulls` that MuJoCo measured.

        `frames` holds the (n, nbody, 3, 4) poses of the bodies in each of n configurations.
        """
        return hulls


def is_scenery(shape: Geometry) -> bool:
    """Returns whether a link's geometry is a large fixed mesh, such as a whole cell."""
    return not FORM.read(shape.row, "is_link")[0]


def joined(links: Sequence[Link]) -> tuple[list[Geometry], np.ndarray]:
    """Returns the links' geometries, and one table of capsules that their rows point into."""
    firsts = np.cumsum([0, *(len(link.capsules) for link in links)])
    geometries = [
        replace(link.geometry, row=FORM.write(link.geometry.row.copy(), first_capsule=first))
        for link, first in zip(links, firsts)
    ]
    return geometries, np.vstack([np.zeros((0, 8), np.float32), *(x.capsules for x in links)])
