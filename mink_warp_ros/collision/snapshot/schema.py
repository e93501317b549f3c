"""The layout of the tables that collision kernels read. `packing.py` and `layout.py` write them.

A *form* is a shape's row in `FORM`. The *moving shapes* are the robot's geoms and the obstacles
attached to it. A *world* is a row of the batch. A *rule* is a row of the table "margins": see
`pair_rules.py`. Lengths are in metres.
"""

import struct
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from glass_kernels.jit import Scalar

BLOCK = 8
"""An offset into the table "geometry" counts in units of this many floats: one BVH node."""

AS_INTEGERS = "_integers"
"""The suffix of a table's name that gives the same memory as int32."""

POSED_WIDTH = 19
"""Numbers per shape in the self-filter's table: its form, its pose, and a padded box."""

INDEX = 0  # as a field's width: one int32
FLAG = -1  # as a field's width: one truth value


def dof_words(nv: int, dofs: Iterable[int]) -> list[int]:
    """Returns some of nv dofs as a bit mask, in words of 30 bits, as in the table "dofs"."""
    bits = sum(1 << int(dof) for dof in set(dofs))
    return [bits >> first & (2**30 - 1) for first in range(0, nv + 1, 30)]


class Counts(NamedTuple):
    """The entries of the table "counts"."""

    checks: Scalar
    self_checks: Scalar  # the first checks: those between two moving shapes
    entries: Scalar
    moving_shapes: Scalar
    worlds: Scalar  # the last of them stands for all later rows of a batch
    only_world: Scalar  # the one world that every row of the batch sees, or -1
    point: Scalar  # the form of a point at the origin


class Record:
    """The layout of a float32 table. Each keyword is a field, with its width in floats."""

    def __init__(self, table: str, **widths: int) -> None:
        self.table, self.widths = table, widths
        self.columns, self.width = dict[str, Any](), 0
        for name, width in widths.items():
            self.columns[name] = slice(self.width, self.width + width) if width > 1 else self.width
            self.width += max(width, 1)

    def rows(self, count: int = 1, **fields: Any) -> np.ndarray:
        """Returns `count` new rows, with 0 in the fields that are not given."""
        return self.write(np.zeros((count, self.width), np.float32), **fields)

    def write(self, rows: np.ndarray, **fields: Any) -> np.ndarray:
        for name, values in fields.items():
            self.read(rows, name)[...] = values
        return rows

    def read(self, rows: np.ndarray, name: str) -> np.ndarray:
        """Returns a writable view of one field of `rows`."""
        return (rows.view(np.int32) if self.widths[name] == INDEX else rows)[:, self.columns[name]]

    def packer(self, given: str, as_bytes: str = "") -> struct.Struct:
        """Returns the format of a row up to the last of the fields that are `given`.

        Those are separated by spaces, in the table's order. The format takes each of their numbers,
        but the field `as_bytes` whole, and writes 0 in the others. It is far quicker than `rows`.
        """
        names = given.split()
        fields = [*self.widths][: [*self.widths].index(names[-1]) + 1]
        assert names == [name for name in fields if name in names]
        layout = "="
        for name in fields:
            count = max(self.widths[name], 1)
            if name == as_bytes or name not in names:
                layout += f"{4 * count}{'s' if name in names else 'x'}"
            else:
                layout += "i" if self.widths[name] == INDEX else f"{count}f"
        return struct.Struct(layout)


CAPSULE = Record("capsules", start=3, end=3, radius=1, looseness=1)
"""A capsule that helps to enclose a shape. With `looseness` less radius, it lies inside it."""

FORM = Record(
    "forms",
    pose=12,  # in the world or, if it is attached, in the frame of its anchor
    own_poses=INDEX,  # if its pose differs between worlds, its row of "poses", counting from 1
    anchor=INDEX,  # if it is attached, the index in `Robot.anchors` of the body that carries it
    body=1,  # the body that moves it, or 0
    party=INDEX,  # the same for all geoms of a moving link: its first form. Else its own number
    rules=INDEX,  # a fixed obstacle's offset in "rule_lists"; a moving one's rule of presence
    bound=8,  # one `CAPSULE` around it
    first_capsule=INDEX,  # its fitted capsules, in "capsules"
    capsule_count=INDEX,
    radius=1,  # the shape is everything within this distance of its core
    half_extents=3,  # this field and the next two are those of a primitive: see `Solid`
    disc=1,
    is_plane=FLAG,
    is_angular=FLAG,  # a box, cylinder or plane, which is measured directly and not by capsules
    is_capsule=FLAG,  # `bound` is the shape itself
    corners=INDEX,  # the offset of its hull's corners in "geometry". A primitive has none
    corner_count=INDEX,
    nodes=INDEX,  # the offset of its BVH
    node_count=INDEX,
    items=INDEX,  # the offset of its triangles or points
    item_width=INDEX,
    is_concave=FLAG,  # its triangles or points are measured, and not just its hull
    is_link=FLAG,  # a geom of the robot, whose hull stands for it at a distance
    is_closed=FLAG,  # some of its triangles enclose a volume
    seeds=INDEX,  # the offset of one point in each of its connected parts
    seed_count=INDEX,
    extent=1,  # the furthest that it reaches from a seed
)
"""A shape in the scene. The moving shapes come first: the robot's geoms, then what is attached."""

CHECK = Record(
    "checks",
    moving=INDEX,  # the form of a moving shape
    other=INDEX,  # that of another, or -1 for the fixed obstacles in the range of entries
    first_entry=INDEX,
    end_entry=INDEX,
    usual_gap=1,  # the pair's median distance over random configurations
    widest=INDEX,  # the rule with the largest margin that is set for one of its pairs, or 0
    narrowest=INDEX,  # likewise, the smallest
    rule=INDEX,  # says in which worlds it counts
    grid=INDEX,  # its row of `GRID`, or 0
    first_lever=INDEX,
    lever_count=INDEX,
)
"""One moving shape against another, or against obstacles."""

GRID = Record("grids", first_cell=INDEX, first_angle=INDEX, second_angle=INDEX, counts=2, slack=1)
"""Lower bounds of two links' distance, by two angles of q. Each turn is cut into `counts` cells.

A cell holds the distance at its centre, less the `slack` by which that may change within it.
"""

LEVER = Record("levers", dof=INDEX, length=1)
"""The most that a check's distance changes for each radian or metre of one dof."""

ENTRY = Record("entries", lower=3, upper=3, skip=INDEX, form=INDEX)
"""A box of the BVH over the fixed obstacles. `skip` follows its subtree; a leaf has a `form`."""
