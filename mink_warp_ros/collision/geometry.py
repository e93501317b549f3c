"""The geometry of a shape in its own frame, for kernels: a primitive, hull, mesh or cloud.

A shape is everything within a radius of its *core*. The *items* of a mesh or a cloud are its
triangles or points, in the order of its BVH. Lengths are in metres.
"""

import math
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import product
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from .robot.capsule_fit import bounding_capsule
from .snapshot import bvh
from .snapshot.schema import BLOCK, FORM

CORNERS_AT_ONCE = 4  # a hull's corners are padded to a multiple of this
TRIANGLE_WIDTH = 10  # floats per triangle: three corners, and 1 if its shell is closed
POINT_WIDTH = 3
PLACES = ("corners", "nodes", "items", "seeds")  # the fields of `FORM` that point into the block
ENDLESS = 1e9  # stands for an infinite length, which would give NaN in products
UNKNOWN = 1e9  # the looseness of a bounding capsule that says nothing of the shape's inside

_TRIANGLES_PER_LEAF, _POINTS_PER_LEAF = 4, 24
_SIGNS = np.array(list(product((-1.0, 1.0), repeat=3)))
_NOTHING = np.zeros((0, 3), np.float32)
_NO_BLOCK = _NOTHING.ravel()
_RESERVED = 2 * BLOCK  # zeros at the start of the table of geometry
_PLACE_COLUMNS = [FORM.columns[name] for name in PLACES]
_ROW_SHAPE, _FLOAT = (1, FORM.width), np.dtype(np.float32)
_pack_solid = FORM.packer(
    "bound radius half_extents disc is_plane is_angular is_capsule seed_count extent"
).pack


@dataclass(eq=False)  # Freezing it would double the time that it takes to make a new primitive.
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
    x, y, z = half_extents
    return _solid(x, y, z, radius, disc, is_plane)


@lru_cache(1024)  # A scene that is replaced or sent again mostly has the same sizes.
def _solid(x: float, y: float, z: float, radius: float, disc: float, is_plane: bool) -> Geometry:
    a, b = x + disc, y + disc
    # The bounding capsule lies along the longest axis.
    if a >= b and a >= z:
        u, v, w, aside = a, 0.0, 0.0, math.hypot(b, z)
    elif b >= z:
        u, v, w, aside = 0.0, b, 0.0, math.hypot(a, z)
    else:
        u, v, w, aside = 0.0, 0.0, z, math.hypot(a, b)
    is_angular = bool(is_plane or a or b)
    # fmt: off
    row = _pack_solid(
        -u, -v, -w, u, v, w, aside + (ENDLESS if is_plane else radius), UNKNOWN * is_angular,
        radius, x, y, z, disc, is_plane, is_angular, not is_angular,
        1,  # Its seed is the origin: the table of geometry starts with zeros.
        math.hypot(a, b, z) + radius,
    ).ljust(4 * FORM.width, b"\0")
    # fmt: on
    box = 0.0, 0.0, 0.0, a, b, z, radius
    return Geometry(
        np.ndarray(_ROW_SHAPE, _FLOAT, row), _NO_BLOCK, box, is_plane, _NOTHING, _NOTHING
    )


POINT, PLANE = solid(), solid(is_plane=True)


def hull(corners: np.ndarray, radius: float = 0.0) -> Geometry:
    """Returns everything within `radius` of the convex hull of the (n, 3) `corners`."""
    return _packed(corners, radius, {"seeds": corners.mean(axis=0, keepdims=True)})


@lru_cache(1024)
def widened(shape: Geometry, by: float) -> Geometry:
    """Returns everything within `by` metres of a primitive, or of any other shape's hull."""
    half_extents, radius, disc, count = (
        FORM.read(shape.row, name)[0].tolist()
        for name in ("half_extents", "radius", "disc", "corner_count")
    )
    if not count:
        return solid(half_extents, radius + by, disc)
    return hull(shape.block[: 3 * count].reshape(-1, 3).astype(float), radius + by)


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
    tree = bvh.build(np.ascontiguousarray(lower), np.ascontiguousarray(upper), _TRIANGLES_PER_LEAF)
    items = np.empty((len(faces), TRIANGLE_WIDTH), np.float32)
    items[:, :9] = triangles.T.reshape(-1, 9).take(tree.order, axis=0)
    items[:, 9] = encloses[tree.order]
    sections = {"seeds": seeds, "nodes": tree.nodes, "items": items}
    fields = {"is_concave": is_concave, "is_closed": is_concave and encloses.any()}
    return _packed(corners, 0.0, sections, vertices, faces, **fields)


def cloud(columns: np.ndarray, radius: float) -> Geometry:
    """Returns a ball around each of the (3, n) float32 points. There must be at least one."""
    tree = bvh.build(columns, columns, _POINTS_PER_LEAF)
    corners = np.where(_SIGNS < 0, tree.lower, tree.upper).astype(float)
    sections = {"nodes": tree.nodes, "items": columns.take(tree.order, axis=1).T}
    return _packed(corners, radius, sections, is_concave=True)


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


class Store:
    """The table "geometry", with the hulls, BVHs, triangles and points of some shapes.

    Shapes are only ever appended, so a launch that has an earlier `table` is not disturbed, and
    replacing a cloud does not copy the meshes beside it.

    Args:
        spare: The floats to leave for shapes that are added later.
    """

    def __init__(self, shapes: Sequence[Geometry], spare: int = 0) -> None:
        self.capacity = _RESERVED + sum(shape.block.size for shape in set(shapes)) + spare
        self._array = np.zeros(self.capacity, np.float32)
        self.table = self._array[:_RESERVED]
        self._rows = WeakKeyDictionary[Geometry, np.ndarray]()
        self._lock = threading.Lock()
        self.add(shapes)

    def add(self, shapes: Iterable[Geometry]) -> bool:
        """Appends the shapes that it lacks. Returns False, and adds none, if they do not fit."""
        with self._lock:
            new = [x for x in dict.fromkeys(shapes) if x.block.size and x not in self._rows]
            if len(self.table) + sum(shape.block.size for shape in new) > self.capacity:
                return False
            for shape in new:
                used, row = len(self.table), shape.row.copy()
                self._array[used : used + shape.block.size] = shape.block
                self.table = self._array[: used + shape.block.size]
                row.view(np.int32)[0, _PLACE_COLUMNS] += used // BLOCK
                self._rows[shape] = row
        return True

    def row(self, shape: Geometry) -> np.ndarray:
        """Returns the row of `FORM` of a shape that it has, pointing into `table`."""
        return self._rows[shape] if shape.block.size else shape.row

    def forms(self, shapes: Sequence[Geometry]) -> tuple[np.ndarray, np.ndarray]:
        """Returns the rows of several shapes, and `table`."""
        return np.concatenate([FORM.rows(0), *map(self.row, shapes)]), self.table
