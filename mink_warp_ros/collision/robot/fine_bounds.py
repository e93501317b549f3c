"""Bounds of the links that are closer than their capsules, as `kernel/sphere_pass.py` reads them.

Only the planner needs them, so they are fitted when its kernel first runs. Lengths are in metres.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from glass_kernels import jit

from ..geometry import Geometry
from ..snapshot.schema import AS_INTEGERS, GRID, INDEX, Record
from . import sphere_fit
from .distance_grids import DistanceGrids, cell_poses
from .geom_cache import Link, is_scenery, true_distances
from .link_shapes import Part
from .model import Robot
from .motion_bounds import Chains
from .plane_field import plane_field

BOUNDS = Record(
    "bounds",
    first_cluster=INDEX,
    cluster_count=INDEX,  # 0 for a shape that has no spheres
    looseness=1,  # of its spheres
    first_plane=INDEX,  # this field and the next three are those of its `PlaneField`
    origin=3,
    density=3,
    counts=3,  # 0 for a shape that has no field
)
"""One of the robot's geoms. The last row is empty, and stands for every attached obstacle."""

CLUSTER_SIZE = 8
CLUSTER_WIDTH = 4 * (1 + CLUSTER_SIZE)
"""Floats in a row of "clusters": a sphere around the cluster, then its own. Some may repeat."""

_REFINED = 0.03  # a grid's cell is measured again if its hulls are nearer than this


class _Tables(NamedTuple):
    bounds: np.ndarray
    clusters: np.ndarray
    planes: np.ndarray
    cells: np.ndarray  # those of the robot's distance grids, but by triangles and not by hulls


class FineBounds:
    """The tables of a robot, as attributes for `jit.Tables`."""

    def __init__(self, robot: Robot) -> None:
        self._robot = robot

    def __reduce__(self) -> tuple[Any, ...]:
        return FineBounds, (self._robot,)

    def __getattr__(self, name: str) -> np.ndarray:
        if (key := name.removesuffix(AS_INTEGERS)) not in _Tables._fields:
            raise AttributeError(name)
        table = getattr(self._tables, key)
        return table if key == name else table.view(np.int32)

    @cached_property
    def _tables(self) -> _Tables:
        robot = self._robot
        links = [robot.links[geom] for geom in robot.numbers]
        return jit.remembered(_tabulate, robot.chains, links, robot.grids)


def _tabulate(chains: Chains, links: Sequence[Link], grids: DistanceGrids) -> _Tables:
    bounds, clusters = BOUNDS.rows(len(links) + 1), [np.zeros(CLUSTER_WIDTH)]
    planes = [np.zeros((1, 4))]
    for row, link in zip(bounds[:, None], links):
        origin, density, counts, own = plane_field(link.part)
        BOUNDS.write(row, origin=origin, density=density, counts=counts)
        BOUNDS.write(row, first_plane=sum(map(len, planes)))
        planes.append(own)
        if not is_scenery(link.geometry):  # A whole cell is too large for a few spheres.
            spheres, first = _spheres(link.part, link.geometry), len(clusters)
            clusters += map(_row, _clustered(spheres.rows))
            BOUNDS.write(row, first_cluster=first, cluster_count=len(clusters) - first)
            BOUNDS.write(row, looseness=spheres.looseness)
    tables = np.array(clusters, np.float32), np.concatenate(planes, dtype=np.float32)
    return _Tables(bounds, *tables, _true_cells(chains, links, grids))


def _spheres(part: Part, shape: Geometry) -> sphere_fit.Spheres:
    if part.radius:
        return sphere_fit.around_capsule(part.corners[0], part.corners[1], part.radius)
    if len(shape.faces):
        return sphere_fit.around_mesh(shape.vertices[shape.faces], shape.solid_triangles())
    return sphere_fit.around_hull(part.corners)


def _true_cells(chains: Chains, links: Sequence[Link], grids: DistanceGrids) -> np.ndarray:
    """Returns the grids' cells, measured by triangles where a concave link's hull is near."""
    cells = grids.cells.copy()
    for (a, b), number in grids.numbers.items():
        if len(links[a].geometry.faces) or len(links[b].geometry.faces):
            first, counts, slack = (
                GRID.read(grids.rows, name)[number] for name in ("first_cell", "counts", "slack")
            )
            poses = cell_poses(chains, links[a].part, links[b].part, counts)
            near = np.flatnonzero(cells[first : first + len(poses)] < _REFINED)
            cells[first + near] = true_distances(links[a], links[b], poses[near]) - slack
    return cells


def _clustered(spheres: np.ndarray) -> Iterator[np.ndarray]:
    """Yields clusters of neighbours, by cuts across the longest extent. Large spheres go apart."""
    if len(spheres) <= CLUSTER_SIZE:
        yield spheres
        return
    offsets = spheres - spheres.mean(axis=0)
    order = np.argsort(offsets @ np.linalg.svd(offsets, full_matrices=False)[2][0])
    for half in np.split(order, [CLUSTER_SIZE * (-(-len(spheres) // CLUSTER_SIZE) // 2)]):
        yield from _clustered(spheres[half])


def _row(spheres: np.ndarray) -> np.ndarray:
    """Returns a cluster's row. Its bounding sphere is found by steps towards the furthest point."""
    centres, radii = spheres[:, :3], spheres[:, 3]
    centre = centres.mean(axis=0)
    for step in range(2, 40):
        furthest = (np.linalg.norm(centres - centre, axis=1) + radii).argmax()
        centre = centre + (centres[furthest] - centre) / step
    radius = (np.linalg.norm(centres - centre, axis=1) + radii).max()
    return np.array([*centre, radius, *np.resize(spheres, 4 * CLUSTER_SIZE)])
