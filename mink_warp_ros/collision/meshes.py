"""Finds out which parts of a triangle mesh are solid, and whether it is convex."""

import math
from typing import NamedTuple

import numpy as np

from . import geometry
from .fit import hull_corners

_WELD = 1e-6  # metres; vertices that round to the same multiple of this are one
DENT = 5e-4  # metres; a mesh with no deeper dents counts as convex
_MOST_CONVEX = 4096  # triangles; a larger mesh is not examined for convexity
_MOST_HULL_VERTICES, _MOST_CORNERS = 20_000, 256
_DEPTH_STEP = 0.01  # metres
_CRACKS = 0.05  # of a link's edges; with more of them open, its inside is unknown


class _Shells(NamedTuple):
    """A mesh whose neighbouring faces wind alike. A shell is a set of connected faces."""

    vertices: np.ndarray
    faces: np.ndarray
    shell: np.ndarray  # of each face
    rim: np.ndarray  # (k, 2): the directed edges that no face runs back along
    rim_shell: np.ndarray


def of_obstacle(vertices: np.ndarray, faces: np.ndarray) -> geometry.Geometry:
    """The closed shells are solid, and the others are surfaces."""
    from scipy.spatial import QhullError

    mesh = _shells(vertices, faces)
    points, is_convex = mesh.vertices, not len(mesh.rim) and _is_convex(mesh)
    ends = np.array([points.min(axis=0), points.max(axis=0)])
    corners = ends[np.indices((2, 2, 2)).reshape(3, 8).T, range(3)]
    try:
        if len(points) <= _MOST_HULL_VERTICES:
            corners = hull_corners(points, _MOST_CORNERS if is_convex else _MOST_CORNERS // 8)
    except QhullError:  # It is flat.
        pass
    seeds = corners.mean(axis=0, keepdims=True) if is_convex else _seeds(mesh)
    encloses = ~np.isin(mesh.shell, mesh.rim_shell)
    return geometry.mesh(points, mesh.faces, encloses, corners, seeds, not is_convex)


def of_link(
    vertices: np.ndarray, faces: np.ndarray, corners: np.ndarray
) -> geometry.Geometry | None:
    """The solid inside the hull of `corners`, or None if that hull should stand for it.

    A link is solid even if its mesh has cracks, so each hole is covered by a fan of triangles.
    """
    mesh = _shells(vertices, faces)
    if len(mesh.rim) > _CRACKS * 1.5 * len(faces) or _is_convex(mesh):
        return None
    points, faces = mesh.vertices, mesh.faces
    if len(mesh.rim):
        hole = np.unique(
            _components(len(points), *mesh.rim.T)[mesh.rim[:, 0]], return_inverse=True
        )[1]
        sums = np.column_stack([np.bincount(hole, x) for x in points[mesh.rim[:, 0]].T])
        faces = np.vstack([faces, np.column_stack([mesh.rim[:, ::-1], len(points) + hole])])
        points = np.vstack([points, sums / np.bincount(hole)[:, None]])
    return geometry.mesh(points, faces, np.ones(len(faces), bool), corners, _seeds(mesh))


def depth_of(shape: geometry.Geometry, start: np.ndarray, end: np.ndarray) -> float:
    """A radius with which a capsule around this segment lies inside a closed mesh, or 0."""
    from scipy.spatial.distance import cdist
    from trimesh.triangles import closest_point  # slow to import

    triangles = shape.vertices[shape.faces]
    rays = triangles - start
    a, b, c = (rays / (np.linalg.norm(rays, axis=2, keepdims=True) + 1e-30)).transpose(1, 0, 2)
    angles = np.arctan2((a * np.cross(b, c)).sum(axis=1), 1 + (a * b + b * c + c * a).sum(axis=1))
    if abs(angles.sum()) < np.pi:  # Half of the solid angle that the mesh covers.
        return 0.0
    centres, count = triangles.mean(axis=1), int(np.linalg.norm(end - start) / _DEPTH_STEP) + 2
    points, sizes = (
        np.linspace(start, end, count),
        np.linalg.norm(triangles - centres[:, None], axis=2).max(axis=1),
    )
    apart = cdist(points, centres)
    i, j = np.nonzero(apart - sizes <= apart.min())
    with np.errstate(all="ignore"):  # A triangle with no area gives NaN, and so a radius of 0.
        least = np.linalg.norm(closest_point(triangles[j], points[i]) - points[i], axis=1).min()
    squared = least**2 - (0.5 * _DEPTH_STEP) ** 2  # Between two points it may be this much nearer.
    return math.sqrt(squared) if squared > 0 else 0.0


def _shells(vertices: np.ndarray, faces: np.ndarray) -> _Shells:
    """Back faces are dropped: they would make a closed shell open, or cancel its inside."""
    mesh = _connected(*_welded(vertices, faces))
    corners = np.sort(mesh.faces, axis=1)
    order = np.lexsort((corners[:, 2], (corners[:, 0] << 32) + corners[:, 1], mesh.shell))
    is_twin = ~np.diff(corners[order], axis=0).any(axis=1) & (np.diff(mesh.shell[order]) == 0)
    backs, sizes = order[1:][is_twin], np.bincount(mesh.shell)
    # Twins in a closed shell that has other faces too are the wall between two solids.
    is_flawed = 2 * np.bincount(mesh.shell[backs], minlength=len(sizes)) >= sizes
    is_flawed[mesh.rim_shell] = True
    backs = backs[is_flawed[mesh.shell[backs]]]
    return _connected(mesh.vertices, np.delete(mesh.faces, backs, axis=0)) if len(backs) else mesh


def _connected(vertices: np.ndarray, faces: np.ndarray) -> _Shells:
    count = len(faces)
    edge, way = _edges(faces)
    order = np.argsort(edge, kind="stable")
    repeated = np.concatenate([[False], np.diff(edge[order]) == 0, [False]])
    pairs = np.flatnonzero(repeated[1:-1] & ~repeated[:-2] & ~repeated[2:])  # edges of two faces
    a, b = order[pairs], order[pairs + 1]
    if (clash := way[a] * way[b] > 0).any():
        # Face i is node i as it is, and node count + i flipped. Agreeing nodes are connected.
        first = np.concatenate([a // 3, a // 3 + count])
        second = np.concatenate([b // 3 + count * clash, b // 3 + count * ~clash])
        side = _components(2 * count, first, second)
        votes = (
            np.bincount(side[:count], minlength=side.max() + 1) + np.arange(side.max() + 1) / 1e9
        )
        faces = np.where(
            (votes[side[:count]] < votes[side[count:]])[:, None], faces[:, ::-1], faces
        )
        edge, way = _edges(faces)
        order = np.argsort(edge, kind="stable")

    # Shells that meet at an edge stay apart if each is closed by itself. Open ones are joined.
    shell = _components(count, a // 3, b // 3)
    rim, rim_shell = _rim(edge, way, shell.repeat(3))
    if len(rim):
        loose = order[np.isin(shell, rim_shell)[order // 3] & (way[order] != 0)]
        shared = np.diff(edge[loose]) == 0
        links = shell[loose[:-1][shared] // 3], shell[loose[1:][shared] // 3]
        shell = _components(shell.max() + 1, *links)[shell]
        rim, rim_shell = _rim(edge, way, shell.repeat(3))
    return _Shells(vertices, faces, shell, rim, rim_shell)


def _welded(vertices: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Without repeated or unused vertices, and with each face listed once for each way it winds."""
    used = np.flatnonzero(np.bincount(faces.ravel(), minlength=len(vertices)))
    cells = np.rint(vertices[used].astype(float) / _WELD).astype(np.int64)
    order = np.lexsort((cells[:, 2], (cells[:, 0] << 32) + cells[:, 1]))
    is_new = np.concatenate([[True], np.diff(cells[order], axis=0).any(axis=1)])
    renamed = np.empty(len(vertices), np.int64)
    renamed[used[order]] = np.cumsum(is_new) - 1
    faces = renamed[faces]
    turned = np.take_along_axis(faces, (faces.argmin(axis=1)[:, None] + np.arange(3)) % 3, axis=1)
    rows = np.lexsort((turned[:, 2], (turned[:, 0] << 32) + turned[:, 1]))
    kept = rows[np.concatenate([[True], np.diff(turned[rows], axis=0).any(axis=1)])]
    return vertices[used[order[is_new]]].astype(float), faces[np.sort(kept)]


def _edges(faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each side of each face: a key for its two vertices, and which way it runs (or 0)."""
    start, end = faces.ravel(), np.roll(faces, -1, axis=1).ravel()
    return np.minimum(start, end) << 32 | np.maximum(start, end), np.sign(end - start)


def _rim(edge: np.ndarray, way: np.ndarray, shell: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    order = np.lexsort((edge, shell))
    edge, shell = edge[order], shell[order]
    starts = np.flatnonzero(np.concatenate([[True], (np.diff(edge) != 0) | (np.diff(shell) != 0)]))
    surplus = np.add.reduceat(way[order], starts)
    counts = np.abs(surplus).astype(int)
    starts, forwards = starts.repeat(counts), (surplus > 0).repeat(counts)
    ends = np.column_stack([edge[starts] >> 32, edge[starts] & 0xFFFFFFFF])
    return np.where(forwards[:, None], ends, ends[:, ::-1]), shell[starts]


def _components(count: int, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    from scipy.sparse import coo_array, csgraph  # slow to import

    graph = coo_array((np.ones(len(a), bool), (a, b)), (count, count))
    return csgraph.connected_components(graph, directed=False)[1]


def _seeds(mesh: _Shells) -> np.ndarray:
    return mesh.vertices[mesh.faces[np.unique(mesh.shell, return_index=True)[1], 0]]


def _is_convex(mesh: _Shells) -> bool:
    """Whether it fills its hull, and that has few enough corners to be kept exactly."""
    from scipy.spatial import ConvexHull, QhullError

    if len(mesh.faces) > _MOST_CONVEX:
        return False
    try:
        hull = ConvexHull(mesh.vertices)
    except QhullError:
        return False
    triangles = mesh.vertices[mesh.faces]
    volume = abs(np.linalg.det(triangles - mesh.vertices.mean(axis=0)).sum()) / 6
    if len(hull.vertices) > _MOST_CORNERS or volume < 0.98 * hull.volume:
        return False
    middles = (triangles + np.roll(triangles, 1, axis=1)).reshape(-1, 3) / 2
    samples = np.vstack([mesh.vertices, middles, triangles.mean(axis=1)])
    heights = samples @ hull.equations[:, :3].T + hull.equations[:, 3]
    return bool(heights.max(axis=1).min() > -DENT)
