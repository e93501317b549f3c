"""Splits a triangle mesh into shells, and finds the edges at which each is open.

A *shell* is a set of connected faces, and its *rim* is the edges at which it is open. Two indices
are often packed into one sort key, as ``a << 32 | b``.
"""

from typing import NamedTuple

import numpy as np

_WELD = 1e-6  # metres; vertices that are about this near are merged
# Only this many of the largest solids are searched for cavities. In the others, a cavity counts as
# solid.
_MOST_SOLIDS = 1000
_NEIGHBOURS = 12  # how many of its nearest points each point of a cluster is linked to


class Shells(NamedTuple):
    """A mesh whose neighbouring faces wind the same way, with its shells and their rims."""

    vertices: np.ndarray
    faces: np.ndarray
    shell: np.ndarray  # the number of each face's shell
    rim: np.ndarray  # (k, 2): the directed edges that no face runs back along
    rim_shell: np.ndarray  # the number of each such edge's shell

    @property
    def is_closed(self) -> np.ndarray:
        """A flag for each face: whether its shell has no rim."""
        return ~np.isin(self.shell, self.rim_shell)


def find_shells(vertices: np.ndarray, faces: np.ndarray) -> Shells:
    """Returns the shells of a mesh, with repeated vertices merged and back faces dropped.

    A back face repeats a face with the opposite winding. It would make a closed shell open, or
    cancel its inside.
    """
    mesh = connected(*_welded(vertices, faces))
    if len(mesh.rim):  # Rounding leaves some equal vertices in neighbouring cells of the grid.
        loose = np.unique(mesh.rim)
        names = np.arange(len(mesh.vertices))
        names[loose] = loose[clusters(mesh.vertices[loose], np.full(len(loose), 2 * _WELD))]
        if (names[loose] != loose).any():
            mesh = connected(*_welded(mesh.vertices, names[mesh.faces]))
    corners = np.sort(mesh.faces, axis=1)
    order = np.lexsort((corners[:, 2], (corners[:, 0] << 32) + corners[:, 1], mesh.shell))
    is_twin = ~np.diff(corners[order], axis=0).any(axis=1) & (np.diff(mesh.shell[order]) == 0)
    backs, sizes = order[1:][is_twin], np.bincount(mesh.shell)
    # Twins in a closed shell that has other faces too are the wall between two solids.
    is_flawed = 2 * np.bincount(mesh.shell[backs], minlength=len(sizes)) >= sizes
    is_flawed[mesh.rim_shell] = True
    backs = backs[is_flawed[mesh.shell[backs]]]
    return connected(mesh.vertices, np.delete(mesh.faces, backs, axis=0)) if len(backs) else mesh


def connected(vertices: np.ndarray, faces: np.ndarray) -> Shells:
    """Returns the shells of faces that share vertices. Faces keep their order, but may flip."""
    count = len(faces)
    edge, way = edge_keys(faces)
    order = np.argsort(edge, kind="stable")
    repeated = np.concatenate([[False], np.diff(edge[order]) == 0, [False]])
    pairs = np.flatnonzero(repeated[1:-1] & ~repeated[:-2] & ~repeated[2:])  # edges of two faces
    a, b = order[pairs], order[pairs + 1]
    if (clash := way[a] * way[b] > 0).any():
        # Face i is node i as it is, and node count + i flipped. Agreeing nodes are connected.
        first = np.concatenate([a // 3, a // 3 + count])
        second = np.concatenate([b // 3 + count * clash, b // 3 + count * ~clash])
        side = components(2 * count, first, second)
        # The larger side keeps its winding. The small term breaks ties.
        sides = side.max() + 1
        votes = np.bincount(side[:count], minlength=sides) + np.arange(sides) / 1e9
        flips = votes[side[:count]] < votes[side[count:]]
        faces = np.where(flips[:, None], faces[:, ::-1], faces)
        edge, way = edge_keys(faces)
        order = np.argsort(edge, kind="stable")

    # Shells that meet at an edge stay apart if each is closed by itself. Open ones are joined.
    shell = components(count, a // 3, b // 3)
    rim, rim_shell = _rim(edge, way, shell.repeat(3))
    if len(rim):
        loose = order[np.isin(shell, rim_shell)[order // 3] & (way[order] != 0)]
        shared = np.diff(edge[loose]) == 0
        links = shell[loose[:-1][shared] // 3], shell[loose[1:][shared] // 3]
        shell = components(shell.max() + 1, *links)[shell]
        rim, rim_shell = _rim(edge, way, shell.repeat(3))
    return Shells(vertices, faces, shell, rim, rim_shell)


def wound_outwards(mesh: Shells) -> Shells:
    """Returns the mesh with all solids wound alike, so that none cancels another in an overlap.

    A mirrored part of an assembly is often wound inwards. A shell within the bounds of a larger one
    may be a cavity, so it is flipped only together with that one.
    """
    triangles, count = mesh.vertices[mesh.faces], mesh.shell.max() + 1
    if count == 1:
        return mesh
    a, b, c = triangles.transpose(1, 0, 2)
    volumes = np.bincount(mesh.shell, (a * np.cross(b, c)).sum(axis=1) * mesh.is_closed)
    if not volumes.min() < 0.0 < volumes.max():
        return mesh
    lower, upper = np.full((count, 3), np.inf), np.full((count, 3), -np.inf)
    np.minimum.at(lower, mesh.shell, triangles.min(axis=1))
    np.maximum.at(upper, mesh.shell, triangles.max(axis=1))
    flipped, left = np.zeros(count, bool), np.argsort(-abs(volumes))[: np.count_nonzero(volumes)]
    for _ in range(_MOST_SOLIDS):
        if not len(left):
            break
        within = ((lower[left] >= lower[left[0]]) & (upper[left] <= upper[left[0]])).all(axis=1)
        flipped[left[within]] = volumes[left[0]] < 0.0
        left = left[~within]
    flipped[left] = volumes[left] < 0.0
    return mesh._replace(faces=np.where(flipped[mesh.shell, None], mesh.faces[:, ::-1], mesh.faces))


def _welded(vertices: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns vertices and faces without repeats or unused vertices. Back faces are kept."""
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


def edge_keys(faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns for each side of each face a key of its two vertices, and its direction (±1 or 0)."""
    start, end = faces.ravel(), np.roll(faces, -1, axis=1).ravel()
    return np.minimum(start, end) << 32 | np.maximum(start, end), np.sign(end - start)


def _rim(edge: np.ndarray, way: np.ndarray, shell: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the directed edges that their shell does not run back along, and their shells."""
    order = np.lexsort((edge, shell))
    edge, shell = edge[order], shell[order]
    starts = np.flatnonzero(np.concatenate([[True], (np.diff(edge) != 0) | (np.diff(shell) != 0)]))
    surplus = np.add.reduceat(way[order], starts)
    counts = np.abs(surplus).astype(int)
    starts, forwards = starts.repeat(counts), (surplus > 0).repeat(counts)
    ends = np.column_stack([edge[starts] >> 32, edge[starts] & 0xFFFFFFFF])
    return np.where(forwards[:, None], ends, ends[:, ::-1]), shell[starts]


def components(count: int, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Returns the connected component of each of `count` nodes, given edges from a to b."""
    from scipy.sparse import coo_array, csgraph  # slow to import

    graph = coo_array((np.ones(len(a), bool), (a, b)), (count, count))
    return csgraph.connected_components(graph, directed=False)[1]


def clusters(points: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """Returns for each point the index of the first point in its cluster.

    Two points are in one cluster if each is within the other's `reach`.
    """
    from scipy.spatial import KDTree  # slow to import

    apart, near = KDTree(points).query(points, _NEIGHBOURS, distance_upper_bound=reach.max())
    a, rank = np.nonzero(apart <= reach[:, None])
    b = near[a, rank]
    mutual = apart[a, rank] <= reach[b]
    cluster = components(len(points), a[mutual], b[mutual])
    return np.unique(cluster, return_index=True)[1][cluster]
