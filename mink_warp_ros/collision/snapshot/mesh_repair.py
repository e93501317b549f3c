"""Closes the shells of a mesh that would be solids but for a seam, a tiny hole or an inner wall.

A *shell* is a set of connected faces, and its *rim* is the edges at which it is open. No vertex
moves, and no face is lost. Thin triangles are added across the seams, and fans over the holes. They
are kept only in the shells that they close, so a surface stays exactly as it was.
"""

from collections import defaultdict
from functools import partial

import numpy as np

from .mesh_shells import Shells, clusters, components, connected, edge_keys

# The widest gap between two rims that counts as a seam, as a fraction of the shell's size.
_SEAM = 0.01
_HOLES = 0.01  # A shell is a solid if its holes add up to less than this fraction of its area.
_SAMPLE = 1000  # vertices from which the work of the search for T-junctions is estimated
_MOST_PAIRS = 2_000_000  # pairs of an edge and a nearby vertex that this search may examine

_Patch = tuple[np.ndarray, np.ndarray]  # all vertices, and the faces to add


def repaired(mesh: Shells) -> Shells:
    """Returns the mesh with its nearly closed shells closed."""
    is_closed = mesh.is_closed
    if is_closed.all():
        return mesh
    work = mesh._replace(faces=mesh.faces[~is_closed], shell=mesh.shell[~is_closed])
    count = len(work.faces)
    # The slightest flaws come first, so that a solid is closed before it could join a neighbour.
    for repair in (
        _double_inner_walls,
        _cover_holes,
        partial(_join_vertices, share=0.02 * _SEAM),
        _cover_holes,
        partial(_join_vertices, share=_SEAM),
        _join_edges,
        _cover_holes,
    ):
        if not len(work.rim):
            break
        vertices, faces = repair(work)
        faces = faces[(faces != np.roll(faces, 1, axis=1)).all(axis=1)]
        if len(faces):
            work = connected(vertices, np.vstack([work.faces, faces]))
    # A scrap of surface can be closed by a copy of itself, which doubles its area. It is no solid.
    areas = _areas(work.vertices[work.faces])
    added = np.bincount(work.shell[count:], areas[count:], work.shell.max() + 1)
    kept = work.is_closed & (added < 0.45 * np.bincount(work.shell, areas))[work.shell]
    if not kept.any():
        return mesh
    kept[:count] = True
    return connected(work.vertices, np.vstack([mesh.faces[is_closed], work.faces[kept]]))


def fans(vertices: np.ndarray, rim: np.ndarray, hole: np.ndarray) -> _Patch:
    """Returns a patch that covers each hole with a fan of triangles around a new vertex.

    `rim` has the (k, 2) open edges, and `hole` says which hole each belongs to.
    """
    hole = np.unique(hole, return_inverse=True)[1]
    sums = np.column_stack([np.bincount(hole, x) for x in vertices[rim[:, 0]].T])
    centres = sums / np.bincount(hole)[:, None]
    return np.vstack([vertices, centres]), np.column_stack([rim[:, ::-1], len(vertices) + hole])


def _double_inner_walls(mesh: Shells) -> _Patch:
    """Returns a back face for each face of a wall inside a solid, whose outline is else a rim."""
    # A sheet is a set of faces joined by ordinary edges, which have exactly two faces.
    starts, ends = mesh.faces.ravel(), np.roll(mesh.faces, -1, axis=1).ravel()
    keys = edge_keys(mesh.faces)[0]
    _, first, edge, counts = np.unique(keys, True, True, True)
    face, counts = np.arange(len(keys)) // 3, counts[edge]
    sheet = components(len(mesh.faces), face[counts == 2], first[edge[counts == 2]] // 3)
    outline = np.flatnonzero(counts != 2)
    sides, owners = starts[outline] << 32 | ends[outline], sheet[face[outline]]
    is_joint = (counts[outline] > 2) & np.isin(sides, mesh.rim[:, 0] << 32 | mesh.rim[:, 1])
    candidates = np.setdiff1d(owners, owners[~is_joint])

    # The part of the outer surface on one side of a wall has the same outline, but a larger area.
    areas, walls = np.bincount(sheet, _areas(mesh.vertices[mesh.faces])), []
    outlines = defaultdict(set)
    for owner, side in zip(owners[is_joint].tolist(), sides[is_joint].tolist()):
        outlines[owner].add(side)
    covered: set[int] = set()
    for candidate in candidates[np.argsort(areas[candidates])].tolist():
        if covered.isdisjoint(outlines[candidate]):
            covered |= outlines[candidate]
            walls.append(candidate)
    return mesh.vertices, mesh.faces[np.isin(sheet, walls), ::-1]


def _cover_holes(mesh: Shells) -> _Patch:
    """Returns a patch over all holes of those shells in which they are tiny."""
    count = mesh.shell.max() + 1
    allowed = _HOLES * np.bincount(mesh.shell, _areas(mesh.vertices[mesh.faces]), count)

    # The area of an outline's shadow is a quick lower bound, which rules out most surfaces.
    outline = components(len(mesh.vertices), *mesh.rim.T)[mesh.rim[:, 0]]
    keys, outline = np.unique(outline.astype(int) * count + mesh.rim_shell, return_inverse=True)
    turns = np.cross(*mesh.vertices[mesh.rim.T])
    shadows = 0.5 * np.linalg.norm([np.bincount(outline, x) for x in turns.T], axis=0)
    may_close = (np.bincount(keys % count, shadows, count) <= allowed)[mesh.rim_shell]

    rim, shell = mesh.rim[may_close], mesh.rim_shell[may_close].astype(int)
    hole = _loops(rim + len(mesh.vertices) * shell[:, None])
    vertices, faces = fans(mesh.vertices, rim, hole)
    is_tiny = (np.bincount(shell, _areas(vertices[faces]), count) <= allowed)[shell]
    return fans(mesh.vertices, rim[is_tiny], hole[is_tiny])


def _loops(rim: np.ndarray) -> np.ndarray:
    """Returns the number of the closed loop that each edge is in. None passes a vertex twice."""
    starts, ends = rim.T.tolist()
    leaving = defaultdict(list)
    for edge, start in enumerate(starts):
        leaving[start].append(edge)
    loop = np.zeros(len(rim), int)
    for vertex in list(leaving):
        path: list[int] = []
        places: dict[int, int] = {}  # where each vertex is on the path
        while leaving[vertex]:
            places[vertex] = len(path)
            path.append(leaving[vertex].pop())
            vertex = ends[path[-1]]
            if vertex in places:
                closed = path[places[vertex] :]
                loop[closed] = closed[0]
                for edge in closed:
                    del places[starts[edge]]
                del path[-len(closed) :]
    return loop


def _join_vertices(mesh: Shells, share: float) -> _Patch:
    """Returns a patch across seams whose two sides have matching vertices.

    Nearby vertices of the rim are clustered, and two triangles connect each edge to the first
    vertices of its ends' clusters. `share` is the widest seam, as a fraction of the shell's size.
    """
    loose, ends = np.unique(mesh.rim, return_inverse=True)
    ends = ends.reshape(-1, 2)
    lengths = np.linalg.norm(np.subtract(*mesh.vertices[mesh.rim.T]), axis=1)
    reach = np.full(len(loose), np.inf)
    # A third of an edge keeps the vertices along one rim from being joined to each other.
    np.minimum.at(reach, ends, np.minimum(_widths(mesh, share), lengths / 3)[:, None])
    (a, b), (new_a, new_b) = mesh.rim.T, loose[clusters(mesh.vertices[loose], reach)][ends].T
    return mesh.vertices, np.hstack([[b, a, new_a], [b, new_a, new_b]]).T


def _join_edges(mesh: Shells) -> _Patch:
    """Returns a patch across T-junctions: it connects each edge to the vertices beside it."""
    from scipy.spatial import KDTree  # slow to import

    loose, widths = np.unique(mesh.rim), _widths(mesh, _SEAM)
    starts, ends = mesh.vertices[mesh.rim.T]
    ways, middles = ends - starts, (starts + ends) / 2
    lengths = np.linalg.norm(ways, axis=1)
    points, radii = mesh.vertices[loose], lengths / 2 + widths
    # A thinned tree estimates the work. Where that is too much, the busiest edges are left out.
    stride = len(loose) // _SAMPLE + 1
    counts = stride * KDTree(points[::stride]).query_ball_point(middles, radii, return_length=True)
    order = np.argsort(counts, kind="stable")
    searched = order[: max(np.searchsorted(np.cumsum(counts[order]), _MOST_PAIRS), 1)]
    near = KDTree(points).query_ball_point(middles[searched], radii[searched])
    edge, vertex = searched.repeat(list(map(len, near))), loose[np.concatenate(near).astype(int)]

    offsets = mesh.vertices[vertex] - starts[edge]
    along = (offsets * ways[edge]).sum(axis=1) / (lengths[edge] ** 2 + 1e-30)
    aside = np.linalg.norm(offsets - along[:, None] * ways[edge], axis=1)
    is_beside = (along > 0) & (along < 1) & (aside <= widths[edge])
    found = np.flatnonzero(is_beside & (vertex[:, None] != mesh.rim[edge]).all(axis=1))
    found = found[np.argsort(aside[found], kind="stable")]
    found = found[np.unique(vertex[found], return_index=True)[1]]  # each vertex's nearest edge
    found = found[np.lexsort((along[found], edge[found]))]

    edge, vertex = edge[found], vertex[found]
    is_first = np.diff(edge, prepend=-1) != 0
    before = np.where(is_first, mesh.rim[edge, 0], np.roll(vertex, 1))
    return mesh.vertices, np.column_stack([mesh.rim[edge, 1], before, vertex])


def _widths(mesh: Shells, share: float) -> np.ndarray:
    """Returns for each edge of the rim how wide a seam beside it may be, in metres."""
    lower = np.full((mesh.shell.max() + 1, 3), np.inf)
    upper, points = -lower, mesh.vertices[mesh.faces[:, 0]]
    for shell, corners in ((mesh.shell, points), (mesh.rim_shell, mesh.vertices[mesh.rim[:, 0]])):
        np.minimum.at(lower, shell, corners)
        np.maximum.at(upper, shell, corners)
    sizes = np.linalg.norm(upper[mesh.rim_shell] - lower[mesh.rim_shell], axis=1)
    # A shell may be a single triangle of a much larger solid.
    return share * np.maximum(sizes, 0.1 * np.linalg.norm(upper.max(axis=0) - lower.min(axis=0)))


def _areas(triangles: np.ndarray) -> np.ndarray:
    a, b, c = triangles.transpose(1, 0, 2)
    return 0.5 * np.linalg.norm(np.cross(b - a, c - a), axis=1)
