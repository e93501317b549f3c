"""Packs a draft into the tables that kernels read, starting from those of its snapshot.

`schema.py` describes the tables. A *form* is a shape's row in the table `FORM`.
"""

from typing import Any, NamedTuple

import numpy as np

from ..robot.model import Robot
from . import obstacle_tree
from .contents import Contents
from .layout import Layout
from .located import Located, array_of, put
from .obstacle_tree import EMPTY, Node, leaf, updated
from .placement import Box
from .schema import AS_INTEGERS, ENTRY
from .shared_tables import FormTable

_ENTRY_INTEGERS = "entries" + AS_INTEGERS


class Packed(NamedTuple):
    """The tables of one snapshot. Forms, capsules and poses have rows that it does not use."""

    counts: np.ndarray  # `Counts`
    forms: np.ndarray
    capsules: np.ndarray
    geometry: np.ndarray
    checks: np.ndarray
    levers: np.ndarray
    dofs: np.ndarray
    grids: np.ndarray
    cells: np.ndarray
    entries: np.ndarray
    poses: np.ndarray  # (rows × worlds, 12)
    margins: np.ndarray  # (rules, worlds)
    rule_lists: np.ndarray  # (rows, moving shapes)


class Packing:
    """What the next edit needs to know of a snapshot's tables. It is immutable.

    Half-spaces have a BVH of their own, since their boxes are endless.
    """

    def __init__(self, layout: Layout, forms: FormTable, planes: Node, solids: Node) -> None:
        self.layout, self.forms = layout, forms
        self._planes, self._solids = planes, solids

    @staticmethod
    def of(robot: Robot, contents: Contents, tables: Located) -> "Packing":
        """Packs a scene that has no obstacles or rules into `tables`."""
        layout = Layout(robot, contents)
        forms = FormTable(robot.capsules, layout.reserved)
        forms = _renewed(forms, layout, contents, tables, np.zeros(0, np.int32), 0)
        packing = Packing(layout, forms, EMPTY, EMPTY)
        packing._enter(tables, has_new_layout=True)
        return packing

    def after(self, old: Contents, draft: Contents, tables: Located) -> "Packing":
        """Returns the packing of a draft, and updates `tables`. Both were those of `old`."""
        layout, replaced, find = self.layout, draft.replaced, draft.items.find
        is_plain = draft.stock is old.stock and draft.held is old.held and not draft.pairs
        if has_new_layout := not (is_plain and draft.widths is old.widths):
            layout = layout.after(old, draft)
            replaced = {x: find(x) for x in layout.outdated if isinstance(x, str)} | replaced

        forms, wanted = self.forms, min(len(replaced), draft.items.count)
        has_new_forms = has_new_layout and layout.has_new_forms
        if has_new_forms or len(numbers := forms.take(wanted)) < wanted:
            used = ENTRY.read(array_of(tables, "entries"), "form")
            forms = _renewed(forms, layout, draft, tables, used, wanted)
            numbers = forms.take(wanted)

        gone: tuple[dict[str, Box], ...] = {}, {}  # solids, then half-spaces
        come: tuple[dict[str, Node], ...] = {}, {}
        for name, item in replaced.items():
            if item and item.box and item.geometry:
                gone[item.geometry.is_plane][name] = item.box
            if (item := find(name)) and item.box and (shape := item.geometry):
                number, row = numbers.pop(), shape.row if item.is_plain else layout.store.row(shape)
                own_poses = layout.poses.numbers[name] if item.entries else 0
                rules = layout.lists.offsets.get(name, 0)
                forms.write(number, name, row, item.frame, own_poses, rules)
                come[shape.is_plane][name] = leaf(name, item.box, number)
        planes = updated(self._planes, gone[1], come[1]) if gone[1] or come[1] else self._planes
        new = Packing(layout, forms, planes, updated(self._solids, gone[0], come[0]))
        new._enter(tables, has_new_layout)
        return new

    def _enter(self, tables: Located, has_new_layout: bool) -> None:
        """Enters in `tables` the BVH, and the tables of the layout that have changed."""
        layout = self.layout
        rows = obstacle_tree.table(layout.first_entries, self._planes, self._solids)
        address, size = rows.buffer_info()
        if has_new_layout:
            for name, table in layout.tables.items():
                put(tables, name, table)
        if has_new_layout or size != tables["entries"][1]:
            tables |= layout.sized_tables(size // ENTRY.width)
        tables["entries"] = tables[_ENTRY_INTEGERS] = address, size, rows


def _renewed(
    old: FormTable, layout: Layout, contents: Contents, tables: Located, used: Any, wanted: int
) -> FormTable:
    """Returns a copy of the forms as in `FormTable.renewed`, and enters it in `tables`."""
    new = old.renewed(layout.reserved, used, wanted)
    layout.write_reserved(new, contents)
    put(tables, "forms", new.forms)
    put(tables, "capsules", new.capsules)
    return new
