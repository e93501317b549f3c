"""The geometry of a shape in its own frame, for kernels: a primitive, hull, mesh or cloud.

A shape is everything within a radius of its *core*. The *items* of a mesh or a cloud are its
triangles or points, in the order of its BVH. Lengths are in metres.
"""

import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from .robot.capsule_fit import bounding_capsule
from .snapshot import bvh
from .snapshot.schema import BLOCK, FORM

CORNERS_AT_ONCE = 4  # a hull's corners are padded to a multiple of this
NODE_WIDTH = 8  # floats per BVH node: its centre, half extents, `skip` and first item
TRIANGLE_WIDTH = 10  # floats per triangle: three corners, and 1 if its shell is closed
POINT_WIDTH = 3
PLACES = ("corners", "nodes", "items", "seeds")  # the fields of `FORM` that point into the block
ENDLESS = 1e9  # stands for an infinite length, which would give NaN in products
UNKNOWN = 1e9  # the looseness of a bounding capsule that says nothing of the shape's inside

_TRIANGLES_PER_LEAF, _POINTS_PER_LEAF = 4, 24
_SIGNS = np.array(list(product((-1.0, 1.0), repeat=3)))
_NOTHING = np.zeros((0, 3), np.float32)
_RESERVED = 2 * BLOCK  # zeros at the start of the table of geometry
_SMALL = 2**20  # floats; a smaller table of geometry is never worth shrinking


@dataclass(frozen=True, eq=False)
class Geometry:
    """An immutable shape: its row of the table `FORM`, and the floats that the row points to.

    Attributes:
        row: One row of `FORM`. Its `PLACES` count from the start of `block`.
        block: The hull's corners, the BVH, the items, and a seed point in each connected part.
        box: The centre, half extents and radius of a rounded box around the shape.
        vertices: A mesh's vertices, or a cloud's points.
    """

    row: np.ndarray
    block: np.ndarray
    box: tuple[float, ...]
    is_plane: bool = False
    vertices: np.ndarray = field(default_factory=lambda: _NOTHING)
    faces: np.ndarray = field(default_factory=lambda: _NOTHING)

    def solid_triangles(self) -> np.ndarray:
        """Returns the (n, 3, 3) corners of those triangles of a mesh that enclose a volume."""
        start = int(FORM.read(self.row, "items")[0]) * BLOCK
        items = self.block[start:][: len(self.faces) * TRIANGLE_WIDTH].reshape(-1, TRIANGLE_WIDTH)
        return items[items[:, 9] > 0, :9].reshape(-1, 3, 3)


def solid(
    half_extents: Any = (0.0, 0.0, 0.0),
    radius: float = 0.0,
    disc: float = 0.0,
    is_plane: bool = False,
) -> Geometry:
    """Returns a primitive: everything within `radius` of a box, or of a cylinder along z.

    `disc` is the cylinder's radius, and 0 for a box. A sphere has no extents, and a capsule has one
    along z. With `is_plane`, it is the half-space below the xy plane.
    """
    halves = np.add(half_extents, (disc, disc, 0.0))
    is_capsule = not (is_plane or halves[:2].any())
    looseness = 0.0 if is_capsule else UNKNOWN
    row = FORM.rows(
        half_extents=half_extents,
        disc=disc,
        is_plane=is_plane,
        radius=radius,
        bound=_capsule_around(halves, ENDLESS if is_plane else radius, looseness),
        is_capsule=is_capsule,
        is_angular=not is_capsule,
        seed_count=1,  # the origin: the table of geometry starts with zeros
        extent=math.hypot(*halves) + radius,
    )
    return Geometry(row, _NOTHING.ravel(), (0.0, 0.0, 0.0, *halves.tolist(), radius), is_plane)


def hull(corners: np.ndarray, radius: float = 0.0) -> Geometry:
    """Returns everything within `radius` of the convex hull of the (n, 3) `corners`."""
    return _packed(corners, radius, {"seeds": corners.mean(axis=0, keepdims=True)})


def mesh(
    vertices: np.ndarray,
    faces: np.ndarray,
    encloses: np.ndarray,
    corners: np.ndarray,
    seeds: np.ndarray,
    is_concave: bool = True,
) -> Geometry:
    """Returns a triangle mesh with its BVH.

    Args:
        encloses: For each face, whether it belongs to a closed shell.
        corners: Points whose hull holds the mesh.
        seeds: One point of each connected part.
        is_concave: If not, kernels measure only the hull.
    """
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
    """Returns a ball around each of the (3, n) float32 points. There must be at least one."""
    tree = bvh.build(columns, _POINTS_PER_LEAF)
    columns = columns.take(tree.order, axis=1)
    lower, upper = tree.boxes(columns, columns)
    corners = np.where(_SIGNS < 0, lower[:, 0], upper[:, 0]).astype(float)
    sections = {"nodes": _nodes(tree, lower, upper), "items": columns.T}
    return _packed(corners, radius, sections, is_concave=True)


def _nodes(tree: bvh.Tree, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """Returns the BVH's rows. Row 0 stands for the hull, and the last only ends the items."""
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
    """Returns a geometry whose block holds `corners` and `sections`, each aligned to `BLOCK`."""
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
        fields.update(node_count=len(sections["nodes"]) - 1, item_width=sections["items"].shape[1])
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
    """Returns a row of `CAPSULE` around a rounded box, along its longest axis."""
    along = np.where(np.arange(3) == halves.argmax(), halves, 0.0)
    return [*-along, *along, math.hypot(*(halves - along)) + radius, looseness]


class Store:
    """The table "geometry" of one scene, with all of its hulls, BVHs, triangles and points.

    Geometry is only ever appended, so a launch that has an earlier table is not disturbed, and
    replacing a cloud does not copy the meshes beside it. When the array is full, what is still in
    use moves to a new one.
    """

    _table: np.ndarray
    _places: WeakKeyDictionary[Geometry, int]

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._start(0)

    def __reduce__(self) -> tuple[type, tuple]:
        return Store, ()

    def __contains__(self, shape: Geometry) -> bool:
        return shape in self._places

    def forms(self, shapes: Sequence[Geometry]) -> tuple[np.ndarray, np.ndarray]:
        """Returns the shapes' rows of `FORM`, and a table of geometry that the rows point into."""
        wanted = [each for each in dict.fromkeys(shapes) if each.block.size]
        needed = sum(each.block.size for each in wanted)
        with self._lock:
            missing = sum(each.block.size for each in wanted if each not in self._places)
            spare = len(self._array) - len(self._table)
            if missing > spare or len(self._array) > max(8 * needed, _SMALL):
                self._start(2 * needed)
            for each in wanted:
                if each not in self._places:
                    used = len(self._table)
                    self._table, self._places[each] = self._array[: used + each.block.size], used
                    self._table[used:] = each.block
            table, places = self._table, {each: self._places[each] // BLOCK for each in wanted}
        forms = np.concatenate([shape.row for shape in shapes])
        starts = np.array([places.get(shape, 0) for shape in shapes])
        return FORM.write(forms, **{key: FORM.read(forms, key) + starts for key in PLACES}), table

    def _start(self, spare: int) -> None:
        self._array = np.zeros(_RESERVED + spare, np.float32)
        self._table, self._places = self._array[:_RESERVED], WeakKeyDictionary[Geometry, int]()
