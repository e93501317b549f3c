"""The links' spheres, in clusters, as the tables that `kernel/sphere_pass.py` reads."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from glass_kernels import jit

from ..geometry import Geometry
from ..snapshot.schema import INDEX, Record
from . import sphere_fit
from .geom_cache import is_scenery
from .link_shapes import Part

TREE = Record("trees", first_cluster=INDEX, cluster_count=INDEX, looseness=1)
"""The spheres of one of the robot's geoms, with their `Spheres.looseness`. It may have none."""

CLUSTER_SIZE = 8
CLUSTER_WIDTH = 4 * (1 + CLUSTER_SIZE)
"""Floats in a row of "clusters": a sphere around the cluster, then its own. Some may repeat."""


class SphereTrees:
    """The tables "trees" and "clusters" of a robot. They are fitted when they are first read."""

    def __init__(self, parts: Sequence[Part], geometries: Sequence[Geometry]) -> None:
        self._shapes = parts, geometries

    def __reduce__(self) -> tuple[Any, ...]:
        return SphereTrees, self._shapes

    trees = property(lambda self: self._tables[0])
    trees_integers = property(lambda self: self._tables[0].view(np.int32))
    clusters = property(lambda self: self._tables[1])

    @cached_property
    def _tables(self) -> tuple[np.ndarray, np.ndarray]:
        return jit.remembered(_tabulate, *self._shapes)


def _tabulate(parts: Sequence[Part], shapes: Sequence[Geometry]) -> tuple[np.ndarray, np.ndarray]:
    """Returns the two tables. The last tree is empty, and stands for every attached obstacle."""
    trees, clusters = TREE.rows(len(parts) + 1), [np.zeros(CLUSTER_WIDTH)]
    for tree, part, shape in zip(trees[:, None], parts, shapes):
        if is_scenery(shape):  # A whole cell is too large for a few spheres.
            continue
        if part.radius:
            spheres = sphere_fit.around_capsule(*part.corners, part.radius)
        elif len(shape.faces):
            spheres = sphere_fit.around_mesh(shape.vertices[shape.faces], shape.solid_triangles())
        else:
            spheres = sphere_fit.around_hull(part.corners)
        own = [_row(cluster) for cluster in _clustered(spheres.rows)]
        TREE.write(tree, first_cluster=len(clusters), cluster_count=len(own))
        TREE.write(tree, looseness=spheres.looseness)
        clusters += own
    return trees, np.array(clusters, np.float32)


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
