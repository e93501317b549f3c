"""Fits spheres around a link's true shape, hollows and all, to within a few millimetres.

The centres are chosen greedily among the voxels inside the shape. Each sphere is as large as the
shape allows there, plus the *looseness*. That part works on samples, and is only a heuristic. The
enclosure is exact: every piece of every triangle gets its three corners into one sphere, and any
cavity that the spheres leave inside the solid is filled. Lengths are in metres.
"""

import math
from itertools import product
from typing import NamedTuple

import numpy as np

from ..snapshot.mesh_topology import winding_shares

MOST_SPHERES = 96  # before any cavities are filled
_LOOSENESS = 0.012  # the first that is tried, as a fraction of the root of the shape's area
_LEAST_LOOSENESS = 2e-3
_LOOSER = 1.25  # the factor to the next try
_VOXELS, _SAMPLES, _CANDIDATES = 40_000, 2500, 1500
_SAMPLES_PER_FACET = 6  # of a voxel, in the samples that mark the voxels of the surface
_MOST_TESTED = 4096  # triangles, in `_signed_depths`
_MOST = 0.8  # of the spheres stand out no further than the looseness that is stated
_SLACK = 0.15  # of the looseness: a piece that needs no more growth than this is not split
_ROUNDING = 2e-6  # covers float32 in the kernels


class Spheres(NamedTuple):
    """The (k, 4) centres and radii of spheres that hold a shape, and how far most stand out.

    Only the enclosure is guaranteed. A narrow slot or a small hole may be covered over.
    """

    rows: np.ndarray
    looseness: float


def around_capsule(start: np.ndarray, end: np.ndarray, radius: float) -> Spheres:
    """Returns spheres along the axis of a capsule. A sphere is a capsule of no length."""
    length = float(np.linalg.norm(end - start))
    longest = 2.0 * math.sqrt(_LEAST_LOOSENESS * (2.0 * radius + _LEAST_LOOSENESS))
    steps = min(math.ceil(length / longest), MOST_SPHERES - 1)
    grown = math.hypot(radius, 0.5 * length / max(steps, 1)) + _ROUNDING
    centres = np.linspace(start, end, steps + 1)
    return Spheres(np.column_stack([centres, np.full(steps + 1, grown)]), grown - radius)


def around_hull(corners: np.ndarray) -> Spheres:
    """Returns spheres around the convex hull of (n, 3) corners."""
    from scipy.spatial import ConvexHull  # slow to import, and most programs fit nothing

    hull = ConvexHull(corners)
    triangles = corners[hull.simplices]
    is_inward = (_area_vectors(triangles) * hull.equations[:, :3]).sum(axis=1) < 0.0
    triangles[is_inward] = triangles[is_inward, ::-1]
    return around_mesh(triangles, triangles)


def around_mesh(triangles: np.ndarray, closed: np.ndarray) -> Spheres:
    """Returns spheres around (n, 3, 3) triangles, and the volume that the `closed` ones enclose."""
    origin, rng = triangles.mean(axis=(0, 1), dtype=float), np.random.default_rng(0)
    triangles, closed = triangles - origin, closed - origin
    areas = np.linalg.norm(_area_vectors(triangles), axis=1) + 1e-30
    centres, surface, outer_area = _inside_and_outside(triangles, areas, rng)
    samples = surface[:_SAMPLES]
    distances = _distances(centres.astype(np.float32), samples.astype(np.float32))
    depths = distances.min(axis=1)
    distances -= depths[:, None]
    looseness = max(_LOOSENESS * math.sqrt(outer_area), _LEAST_LOOSENESS)
    while (chosen := _cover(distances <= looseness)) is None:
        looseness *= _LOOSER
    centres, depths = centres[chosen], depths[chosen].astype(float)
    radii = _enclose(triangles, centres, depths, looseness)
    rows = np.column_stack([centres, radii])[radii > 0.0]
    standing_out = rows[:, 3] - _signed_depths(rows[:, :3], surface, closed)
    while (cavity := _cavity(rows, closed)) is not None:
        rows = np.vstack([rows, [*cavity, _distances(cavity[None], samples).min() + looseness]])
    return Spheres(rows + np.append(origin, _ROUNDING), float(np.quantile(standing_out, _MOST)))


def _area_vectors(triangles: np.ndarray) -> np.ndarray:
    a, b, c = triangles.transpose(1, 0, 2)
    return 0.5 * np.cross(b - a, c - a)


def _distances(centres: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Returns the (k, n) distances of k centres from n points."""
    squared = -2.0 * centres @ points.T
    squared += (centres * centres).sum(axis=1)[:, None]
    squared += (points * points).sum(axis=1)
    return np.sqrt(np.maximum(squared, 0.0, out=squared), out=squared)


def _inside_and_outside(
    triangles: np.ndarray, areas: np.ndarray, rng: "np.random.Generator"
) -> tuple[np.ndarray, np.ndarray, float]:
    """Returns points inside a mesh, points on its outer surface, and about that surface's area.

    Most of the first lie near its medial axis, and many of the second on its edges and corners.
    What a ball of about a voxel's radius cannot reach from outside counts as inside.
    """
    from scipy import ndimage  # slow to import

    lower, upper = triangles.min(axis=(0, 1)), triangles.max(axis=(0, 1))
    sides = np.maximum(upper - lower, 0.05 * (upper - lower).max())
    size = math.cbrt(sides.prod() / _VOXELS)
    count = min(math.ceil(_SAMPLES_PER_FACET * areas.sum() / size**2), 4 * _VOXELS)
    faces = np.searchsorted(np.cumsum(areas), (np.arange(count) + 0.5) * (areas.sum() / count))
    weights = rng.dirichlet([1.0] * 3, count)
    weights[::4, 0] = 0.0  # on an edge
    weights /= weights.sum(axis=1, keepdims=True)
    points = np.einsum("nc,ncx->nx", weights, triangles[faces])
    points = np.vstack([points, rng.permutation(triangles.reshape(-1, 3))[: count // 8]])

    voxels = tuple(((points - lower) / size).astype(int).T + 2)
    is_surface = np.zeros(((upper - lower) / size).astype(int) + 5, bool)
    is_surface[voxels] = True
    regions = ndimage.label(~ndimage.binary_dilation(is_surface))[0]
    depths = ndimage.distance_transform_edt(regions != regions[0, 0, 0])
    is_outer = depths[voxels] < 2.5
    inner = np.argwhere(is_surface | (depths > 2.1))
    ridge = np.maximum(-ndimage.laplace(depths), 0.05)[tuple(inner.T)] * depths[tuple(inner.T)] ** 2
    best = np.argsort(rng.exponential(size=len(inner)) / ridge)[:_CANDIDATES]
    surface = rng.permutation(points[is_outer])[: 10 * _SAMPLES]
    return lower + size * (inner[best] - 1.5), surface, float(areas.sum() * is_outer.mean())


def _signed_depths(centres: np.ndarray, surface: np.ndarray, closed: np.ndarray) -> np.ndarray:
    """Returns about how deep points lie in a solid. By a thin shape, some lie outside it.

    Of a mesh with too many triangles to test, all count as inside.
    """
    depths = _distances(centres.astype(np.float32), surface.astype(np.float32)).min(axis=1)
    if len(closed) > _MOST_TESTED:
        return depths
    return np.where([abs(winding_shares(closed, x).sum()) > 0.25 for x in centres], depths, -depths)


def _cover(holds: np.ndarray) -> list[int] | None:
    """Returns few rows that hold all columns between them, or None if it takes too many."""
    gains, left, chosen = holds.sum(axis=1), holds.any(axis=0), list[int]()
    by_column = np.ascontiguousarray(holds.T)
    while left.any():
        if len(chosen) == MOST_SPHERES:
            return None
        chosen.append(int(gains.argmax()))
        taken = left & holds[chosen[-1]]
        gains -= by_column[taken].sum(axis=0)
        left &= ~taken
    return chosen


def _enclose(
    triangles: np.ndarray, centres: np.ndarray, depths: np.ndarray, looseness: float
) -> np.ndarray:
    """Returns radii with which the spheres hold every triangle. One that is not needed gets 0."""
    radii = np.zeros(len(centres))
    while len(triangles):
        corners = triangles.transpose(1, 0, 2).reshape(-1, 3)
        growth = (_distances(centres, corners) - depths[:, None]).reshape(len(centres), 3, -1)
        whole = growth.max(axis=1)
        owner, needed = whole.argmin(axis=0), whole.min(axis=0)
        least = np.maximum(growth.min(axis=0).max(axis=0), looseness)
        settled = needed <= least + _SLACK * looseness
        np.maximum.at(radii, owner[settled], (needed + depths[owner])[settled])

        triangles = triangles[~settled]  # These are halved across their longest edge.
        edges = triangles - np.roll(triangles, -1, axis=1)
        rows, i = np.arange(len(triangles)), (edges * edges).sum(axis=2).argmax(axis=1)
        other, j = triangles.copy(), (i + 1) % 3
        triangles[rows, i] = other[rows, j] = 0.5 * (triangles[rows, i] + triangles[rows, j])
        triangles = np.concatenate([triangles, other])
    return radii


def _cavity(spheres: np.ndarray, closed: np.ndarray) -> np.ndarray | None:
    """Returns a point of the solid that lies in no sphere, if there is one.

    The spheres hold the whole surface, so such a point is in a cavity between them. In a cavity,
    the least power ``|x − c|² − r²`` has a maximum. That is a vertex of their power diagram, and
    lies between the four centres that it belongs to.
    """
    from scipy.spatial import ConvexHull

    far = 4.0 * (abs(spheres[:, :3]).max() + spheres[:, 3].max())  # Far points keep Qhull in 4D.
    centres = np.vstack([spheres[:, :3], far * np.array(list(product((-1.0, 1.0), repeat=3)))])
    heights = (centres * centres).sum(axis=1) - np.append(spheres[:, 3], np.zeros(8)) ** 2
    cells = ConvexHull(np.column_stack([centres, heights / far]), qhull_options="QJ").simplices
    edges = centres[cells[:, 1:]] - centres[cells[:, :1]]
    has_volume = abs(np.linalg.det(edges)) > 1e-9 * np.linalg.norm(edges, axis=2).prod(axis=1)
    cells, inverses = cells[has_volume], np.linalg.inv(edges[has_volume])
    vertices = 0.5 * np.einsum(
        "nij,nj->ni", inverses, heights[cells[:, 1:]] - heights[cells[:, :1]]
    )
    shares = np.einsum("ni,nij->nj", vertices - centres[cells[:, 0]], inverses)
    vertices = vertices[(shares.min(axis=1) > -0.01) & (shares.sum(axis=1) < 1.01)]
    is_bare = (_distances(spheres[:, :3], vertices) > spheres[:, 3:]).all(axis=0)
    return next((x for x in vertices[is_bare] if abs(winding_shares(closed, x).sum()) > 0.25), None)
