"""The rows of the tables that a kernel reads: NumPy writes them, and a trace reads them by name."""

from typing import Any, NamedTuple

import numpy as np

from glass_kernels.jit import Scalar

BLOCK = 8
"""Places in the table of geometry count this many numbers each: a node of a tree."""

AS_INTEGERS = "_integers"
"""After a table's name: the same memory, as int32."""

POSED_WIDTH = 19
"""Numbers per shape in the self-filter's table: its form, its pose, and a padded box."""

INDEX = 0  # as a field's width: one int32
FLAG = -1  # one truth value


class Counts(NamedTuple):
    """The table "counts"."""

    checks: Scalar
    self_checks: Scalar  # the first checks: those between two movers
    entries: Scalar
    moving_shapes: Scalar
    worlds: Scalar  # the last of them stands for all later rows of a batch
    only_world: Scalar  # the world of every row, or -1
    point: Scalar  # the form of a point at the origin


class Record:
    """Rows of float32 in the world's table `table`. Each keyword is a field and its width."""

    def __init__(self, table: str, **widths: int) -> None:
        self.table, self.widths, self.columns, self.width = table, widths, dict[str, Any](), 0
        for name, width in widths.items():
            self.columns[name] = slice(self.width, self.width + width) if width > 1 else self.width
            self.width += max(width, 1)

    def rows(self, count: int = 1, **fields: Any) -> np.ndarray:
        """New rows, with 0 in the fields that are not given."""
        return self.write(np.zeros((count, self.width), np.float32), **fields)

    def write(self, rows: np.ndarray, **fields: Any) -> np.ndarray:
        """Set some fields of `rows`, and return them."""
        for name, values in fields.items():
            self.read(rows, name)[...] = values
        return rows

    def read(self, rows: np.ndarray, name: str) -> np.ndarray:
        """A view of one field of `rows`."""
        return (rows.view(np.int32) if self.widths[name] == INDEX else rows)[:, self.columns[name]]


CAPSULE = Record("capsules", start=3, end=3, radius=1, looseness=1)
"""The capsule with `looseness` less radius lies inside the shape that this one helps to enclose."""

FORM = Record(
    "forms",
    pose=12,  # in the world or, if it is held, in the frame of its anchor
    own_poses=INDEX,  # if its pose differs between worlds, its row of `poses`, counting from 1
    anchor=INDEX,  # which of the robot's `anchors` carries it, if it is held
    body=1,  # the body that moves it, or 0
    party=INDEX,  # the first form of its link, if that can move; else its own number
    gates=INDEX,  # for a fixed obstacle, where `gates` lists its gate for each mover
    margins=INDEX,  # likewise, where `margin_rows` lists its row of `margins` for each mover
    bound=8,  # one `CAPSULE` around it
    first_capsule=INDEX,
    capsule_count=INDEX,
    radius=1,  # the shape is everything within this distance of its core
    half_extents=3,  # this field and the next two are those of `Solid`
    disc=1,
    is_plane=FLAG,
    is_angular=FLAG,  # a box, cylinder or plane, which is measured directly and not by capsules
    is_capsule=FLAG,  # `bound` is the shape itself
    corners=INDEX,  # the place of its hull's corners. A `Solid` has none
    corner_count=INDEX,
    nodes=INDEX,  # the place of its tree
    node_count=INDEX,
    items=INDEX,  # the place of its triangles or points
    item_width=INDEX,
    is_concave=FLAG,  # its items are measured, and not just its hull
    is_link=FLAG,
    is_closed=FLAG,  # some of its triangles enclose a volume
    seeds=INDEX,  # the place of one point in each of its connected pieces
    seed_count=INDEX,
    extent=1,  # the furthest that it reaches from a seed
)
"""A shape in the scene. The movers come first: the robot's parts, then what it holds."""

CHECK = Record(
    "checks",
    moving=INDEX,
    other=INDEX,  # another mover, or -1 for the fixed obstacles under some of the entries
    first_entry=INDEX,
    end_entry=INDEX,
    usual_gap=1,
    widest=INDEX,  # the row of `margins` with the largest that is set for one of its pairs, or 0
    narrowest=INDEX,  # likewise, the smallest
    gate=INDEX,
    grid=INDEX,  # 0 if it has none
    first_lever=INDEX,
    lever_count=INDEX,
)
"""One mover against another, or against obstacles. A gate other than 0 is a row of `flags`, which
says in which worlds a pair counts."""

GRID = Record("grids", first_cell=INDEX, first_angle=INDEX, second_angle=INDEX, counts=2)
"""See `grids`. The angles are indices of q, and `counts` says into how many cells a turn is cut."""

LEVER = Record("levers", dof=INDEX, length=1)

ENTRY = Record("entries", lower=3, upper=3, skip=INDEX, form=INDEX)
"""A node of the tree of fixed obstacles. `form` is -1 for an inner node."""
