"""A shape in its own frame, packed as kernels read it. It is built once, and never changed."""

import math
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np

from .robot.capsule_fit import bounding_capsule
from .snapshot import bvh
from .snapshot.schema import BLOCK, FORM

CORNERS_AT_ONCE = 4
NODE_WIDTH = 8  # a box's centre and half extents, its `skip`, and its first item
TRIANGLE_WIDTH = 10  # three corners, and 1 if it helps to enclose a volume
POINT_WIDTH = 3
PLACES = ("corners", "nodes", "items", "seeds")  # the fields of `FORM` that point into the block
ENDLESS = 1e9  # metres
UNKNOWN = 1e9  # the looseness of a capsule that is not known to hold any of its shape

_TRIANGLES_PER_LEAF, _POINTS_PER_LEAF = 4, 24
_SIGNS = np.array(list(product((-1.0, 1.0), repeat=3)))
_NOTHING = np.zeros((0, 3), np.float32)


@dataclass(frozen=True, eq=False)
class Geometry:
    """`row` is a `FORM` whose places count from the start of `block`."""

    row: np.ndarray
    block: np.ndarray
    box: tuple[float, ...]  # it lies in a rounded box: the centre, half extents and radius of that
    is_plane: bool = False
    vertices: np.ndarray = field(default_factory=lambda: _NOTHING)  # of a mesh, or a cloud's points
    faces: np.ndarray = field(default_factory=lambda: _NOTHING)

    def solid_triangles(self) -> np.ndarray:
        """(n, 3, 3): the corners of those triangles of a mesh that enclose a volume."""
        start = int(FORM.read(self.row, "items")[0]) * BLOCK
        items = self.block[start:][: len(self.faces) * TRIANGLE_WIDTH].reshape(-1, TRIANGLE_WIDTH)
        return items[items[:, 9] > 0, :9].reshape(-1, 3, 3)


def solid(
    half_extents: Any = (0.0, 0.0, 0.0),
    radius: float = 0.0,
    disc: float = 0.0,
    is_plane: bool = False,
) -> Geometry:
    """The geometry of a `Solid`."""
    halves = np.add(half_extents, (disc, disc, 0.0))
    is_capsule = not (is_plane or halves[:2].any())
    fields = {"half_extents": half_extents, "disc": disc, "is_plane": is_plane, "radius": radius}
    row = FORM.rows(
        bound=_capsule_around(
            halves, ENDLESS if is_plane else radius, 0.0 if is_capsule else UNKNOWN
        ),
        is_capsule=is_capsule,
        is_angular=not is_capsule,
        seed_count=1,  # at place 0 of the table of geometry, which holds zeros
        extent=math.hypot(*halves) + radius,
        **fields,
    )
    return Geometry(row, _NOTHING.ravel(), (0.0, 0.0, 0.0, *halves.tolist(), radius), is_plane)


def hull(corners: np.ndarray, radius: float = 0.0) -> Geometry:
    """Everything within `radius` of the convex hull of `corners`."""
    return _packed(corners, radius, {"seeds": corners.mean(axis=0, keepdims=True)})


def mesh(
    vertices: np.ndarray,
    faces: np.ndarray,
    encloses: np.ndarray,
    corners: np.ndarray,
    seeds: np.ndarray,
    is_concave: bool = True,
) -> Geometry:
    """Triangles, of which those marked in `encloses` bound a solid, in the hull of `corners`."""
    triangles = np.ascontiguousarray(vertices.T, np.float32)[:, faces.T]  # axis, corner, face
    lower, upper = triangles.min(axis=1), triangles.max(axis=1)
    tree = bvh.build(lower + upper, _TRIANGLES_PER_LEAF)
    items = np.empty((len(faces), TRIANGLE_WIDTH), np.float32)
    items[:, :9] = triangles.T.reshape(-1, 9).take(tree.order, axis=0)
    items[:, 9] = encloses[tree.order]
    nodes = _nodes(tree, *tree.boxes(lower.take(tree.order, 1), upper.take(tree.order, 1)))
    sections = {"seeds": seeds, "nodes": nodes, "items": items}
    fields = {"is_concave": is_concave, "is_closed": is_concave and encloses.any()}
    return _packed(corners, 0.0, sections, vertices, faces, **fields)


def cloud(columns: np.ndarray, radius: float) -> Geometry:
    """Balls around the (3, n) float32 points, of which there is at least one."""
    tree = bvh.build(columns, _POINTS_PER_LEAF)
    columns = columns.take(tree.order, axis=1)
    lower, upper = tree.boxes(columns, columns)
    corners = np.where(_SIGNS < 0, lower[:, 0], upper[:, 0]).astype(float)
    sections = {"nodes": _nodes(tree, lower, upper), "items": columns.T}
    return _packed(corners, radius, sections, is_concave=True)


def _nodes(tree: bvh.Tree, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """Node 0 is left empty: to a search it stands for the hull. The last only ends the items."""
    nodes = np.zeros((len(tree.skip) + 2, NODE_WIDTH), np.float32)
    centres = 0.5 * (lower + upper)
    nodes[1:-1, :3], nodes[1:-1, 3:6] = centres.T, np.maximum(upper - centres, centres - lower).T
    nodes[1:-1, 6], nodes[1:, 7] = tree.skip + 1, tree.first
    return nodes


def _packed(
    corners: np.ndarray,
    radius: float,
    sections: dict[str, np.ndarray],
    vertices: np.ndarray = _NOTHING,
    faces: np.ndarray = _NOTHING,
    **fields: Any,
) -> Geometry:
    count = -(-len(corners) // CORNERS_AT_ONCE) * CORNERS_AT_ONCE
    sections = {"corners": np.resize(corners, (count, 3)), **sections}
    places = np.cumsum([0, *(-(-rows.size // BLOCK) for rows in sections.values())])
    block = np.zeros(places[-1] * BLOCK, np.float32)
    for (name, rows), place in zip(list(sections.items()), places):
        sections[name] = block[place * BLOCK :][: rows.size].reshape(rows.shape)
        for column in range(rows.shape[1]) if rows.flags.f_contiguous else [slice(None)]:
            sections[name][:, column] = rows[:, column]  # far quicker than transposing at once
        fields[name] = place
    if "items" in sections:
        fields |= {"node_count": len(sections["nodes"]) - 1}
        fields |= {"item_width": sections["items"].shape[1]}
    if "seeds" not in sections:  # Each point of a cloud is a piece of its own.
        vertices = sections["seeds"] = sections["items"]
        vertices.flags.writeable, fields["seeds"] = False, fields["items"]
    lower, upper = corners.min(axis=0), corners.max(axis=0)
    bound = bounding_capsule(np.hstack([corners, corners]), np.full(len(corners), radius))
    row = FORM.rows(
        bound=[*bound, UNKNOWN],
        radius=radius,
        corner_count=count,
        seed_count=len(sections["seeds"]),
        extent=np.linalg.norm(upper - lower) + radius,
        **fields,
    )
    box = (*((lower + upper) / 2).tolist(), *((upper - lower) / 2).tolist(), radius)
    return Geometry(row, block, box, False, vertices, faces)


def _capsule_around(halves: np.ndarray, radius: float, looseness: float) -> list[float]:
    """A `CAPSULE` along the longest axis of a box with rounded edges."""
    along = np.where(np.arange(3) == halves.argmax(), halves, 0.0)
    return [*-along, *along, math.hypot(*(halves - along)) + radius, looseness]
