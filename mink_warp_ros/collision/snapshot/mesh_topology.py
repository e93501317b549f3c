"""Turns a triangle mesh into a `Geometry`: decides which parts are solid, and if it is convex.

A *shell* is a set of connected faces, and its *rim* is the edges at which it is open. Obstacles,
moving links and fixed links each have their own rule. Lengths are in metres.
"""

import math
from collections.abc import Sequence

import numpy as np

from .. import geometry
from ..robot.capsule_fit import hull_corners
from .mesh_repair import fans, repaired
from .mesh_shells import Shells, components, find_shells, wound_outwards

DENT = 5e-4  # a mesh with no deeper dent counts as convex
_DENT_SHARE = 0.01  # the same as a fraction of its size, for a mesh smaller than 5 cm
_MOST_CONVEX = 4096  # triangles; a larger mesh is not examined for convexity
_MOST_HULL_VERTICES = 20_000  # a larger mesh gets its bounding box as a hull
_MOST_CORNERS = 256  # the most that a hull may have
_DEPTH_STEP = 0.01  # between the samples of `depth_of`
_CRACKS = 0.05  # with more than this fraction of its edges open, a link's inside is unknown


def obstacle_mesh(vertices: np.ndarray, faces: np.ndarray) -> geometry.Geometry:
    """Returns an obstacle's geometry. Its closed shells are solid, and the others are surfaces."""
    from scipy.spatial import QhullError  # slow to import

    mesh = wound_outwards(repaired(find_shells(vertices, faces)))
    points, is_convex = mesh.vertices, not len(mesh.rim) and _is_convex(mesh)
    ends = np.array([points.min(axis=0), points.max(axis=0)])
    corners = ends[np.indices((2, 2, 2)).reshape(3, 8).T, range(3)]
    try:
        if len(points) <= _MOST_HULL_VERTICES:
            corners = hull_corners(points, _MOST_CORNERS if is_convex else _MOST_CORNERS // 8)
    except QhullError:  # It is flat.
        pass
    seeds = corners.mean(axis=0, keepdims=True) if is_convex else _seeds(mesh)
    return geometry.mesh(points, mesh.faces, mesh.is_closed, corners, seeds, not is_convex)


def filled(
    vertices: np.ndarray, faces: np.ndarray, corners: np.ndarray
) -> geometry.Geometry | None:
    """Returns a moving link as a solid, or None if the hull of `corners` should stand for it.

    Every opening is covered by a fan of triangles, however large it is.
    """
    mesh = find_shells(vertices, faces)
    if len(mesh.rim) > _CRACKS * 1.5 * len(faces) or _is_convex(mesh):
        return None
    mesh = repaired(mesh)
    hole = components(len(mesh.vertices), *mesh.rim.T)[mesh.rim[:, 0]]
    points, covers = fans(mesh.vertices, mesh.rim, hole)
    faces = np.vstack([mesh.faces, covers])
    return geometry.mesh(points, faces, np.ones(len(faces), bool), corners, _seeds(mesh))


def as_drawn(
    vertices: np.ndarray, faces: np.ndarray, corners: np.ndarray, robots: Sequence[np.ndarray] = ()
) -> geometry.Geometry | None:
    """Returns a link whose open shells stay surfaces, or None if it is the hull of `corners`.

    Args:
        robots: For each robot, the (configurations, geoms, 3) centres of its geoms, with the rest
            pose and the geom nearest to the base first. A closed shell that a robot stands in is a
            room, and so a surface too.
    """
    mesh = wound_outwards(repaired(find_shells(vertices, faces)))
    encloses = mesh.is_closed
    for centres in robots:
        encloses &= ~np.isin(mesh.shell, _rooms(mesh, encloses, centres))
    if encloses.all() and _is_convex(mesh):
        return None
    return geometry.mesh(mesh.vertices, mesh.faces, encloses, corners, _seeds(mesh))


def _rooms(mesh: Shells, encloses: np.ndarray, centres: np.ndarray) -> list[int]:
    """Returns the shells that hold a robot's base at rest, and most of its geoms at some time."""
    triangles = mesh.vertices[mesh.faces]
    windings = np.bincount(mesh.shell, winding_shares(triangles, centres[0, 0]) * encloses).round()

    def holds_most(shell: int) -> bool:
        own = triangles[mesh.shell == shell]
        inside = ([abs(winding_shares(own, point).sum()) > 0.5 for point in row] for row in centres)
        return any(np.mean(row) > 0.5 for row in inside)

    rooms = [shell for shell in np.flatnonzero(windings).tolist() if holds_most(shell)]
    # The two faces of a thick wall cancel, so the robot is already in a cavity.
    return rooms if windings[rooms].sum() else []


def winding_shares(triangles: np.ndarray, point: np.ndarray) -> np.ndarray:
    """Returns each triangle's part of the winding number around a point: solid angle over 4π."""
    rays = triangles - point
    a, b, c = (rays / (np.linalg.norm(rays, axis=2, keepdims=True) + 1e-30)).transpose(1, 0, 2)
    volumes = (a * np.cross(b, c)).sum(axis=1)
    return np.arctan2(volumes, 1 + (a * b + b * c + c * a).sum(axis=1)) / math.tau


def depth_of(shape: geometry.Geometry, start: np.ndarray, end: np.ndarray) -> float:
    """Returns a radius with which a capsule on this segment lies inside a closed mesh, or 0."""
    from scipy.spatial.distance import cdist

    triangles = shape.vertices[shape.faces]
    if abs(winding_shares(shape.solid_triangles(), start).sum()) < 0.5:
        return 0.0
    centres, count = triangles.mean(axis=1), int(np.linalg.norm(end - start) / _DEPTH_STEP) + 2
    points = np.linspace(start, end, count)
    sizes = np.linalg.norm(triangles - centres[:, None], axis=2).max(axis=1)
    apart = cdist(points, centres)
    i, j = np.nonzero(apart - sizes <= apart.min())  # the triangles that may be the nearest
    least = origin_distances(triangles[j] - points[i, None]).min()
    squared = least**2 - (0.5 * _DEPTH_STEP) ** 2  # Between two points it may be this much nearer.
    return math.sqrt(squared) if squared > 0 else 0.0


def origin_distances(triangles: np.ndarray) -> np.ndarray:
    """Returns the distance of each of (n, 3, 3) triangles from the origin."""
    sides = np.roll(triangles, -1, axis=1) - triangles
    along = -(triangles * sides).sum(axis=2) / ((sides * sides).sum(axis=2) + 1e-30)
    to_edges = np.linalg.norm(triangles + along.clip(0, 1)[..., None] * sides, axis=2).min(axis=1)
    normals = np.cross(sides[:, 0], sides[:, 1])
    is_over = ((np.cross(triangles, sides) * normals[:, None]).sum(axis=2) > 0).all(axis=1)
    heights = abs((normals * triangles[:, 0]).sum(axis=1))
    return np.where(is_over, heights / (np.linalg.norm(normals, axis=1) + 1e-30), to_edges)


def _seeds(mesh: Shells) -> np.ndarray:
    """Returns one vertex of each shell."""
    return mesh.vertices[mesh.faces[np.unique(mesh.shell, return_index=True)[1], 0]]


def _is_convex(mesh: Shells) -> bool:
    """Returns whether a mesh fills its hull, and that has few enough corners to keep exactly."""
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
    dent = min(DENT, _DENT_SHARE * np.ptp(mesh.vertices, axis=0).max())
    return bool(heights.max(axis=1).min() > -dent)
