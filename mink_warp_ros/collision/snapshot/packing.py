"""Packs a draft into the tables that kernels read, starting from those of its snapshot.

`schema.py` describes the tables. A *form* is a shape's row in the table `FORM`.
"""

from typing import NamedTuple

import numpy as np

from glass_kernels.jit.run.launch import HostTable, host_address

from ..robot.model import Robot
from .contents import Contents
from .layout import Layout
from .obstacle_tree import EMPTY, Node, leaf, removal, updated
from .schema import AS_INTEGERS, ENTRY
from .shared_tables import FormTable

_ENTRY_SIZE, _SKIP = 4 * ENTRY.width, 4 * ENTRY.columns["skip"]  # bytes
_INT, _FLOAT = np.dtype(np.int32), np.dtype(np.float32)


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


Located = dict[str, HostTable]
"""Tables with their addresses, under their names with and without `AS_INTEGERS`."""


def put(tables: Located, name: str, array: np.ndarray) -> None:
    """Enters a contiguous array in `tables`."""
    tables[name] = tables[name + AS_INTEGERS] = host_address(array), array.size, array


class Packing:
    """What the next edit needs to know of a snapshot's tables. It is immutable.

    Half-spaces have a BVH of their own, since their boxes are endless.
    """

    __slots__ = "_indices", "_planes", "_solids", "forms", "layout"

    def __init__(
        self, layout: Layout, forms: FormTable, planes: Node, solids: Node, indices: np.ndarray
    ) -> None:
        self.layout, self.forms = layout, forms
        self._planes, self._solids = planes, solids
        self._indices = indices  # of the rows of `ENTRY`

    @staticmethod
    def of(robot: Robot, contents: Contents, tables: Located) -> "Packing":
        """Packs a scene that has no obstacles or rules into `tables`."""
        layout, nothing = Layout(robot, contents), np.zeros(0, np.int32)
        forms = FormTable(robot.capsules, layout.reserved).renewed(layout.reserved, nothing, 0)
        layout.write_reserved(forms, contents)
        packing = Packing(layout, forms, EMPTY, EMPTY, nothing)
        packing._enter(tables, has_new_layout=True)
        return packing

    def after(self, old: Contents, draft: Contents, tables: Located) -> "Packing":
        """Returns the packing of a draft, and updates `tables`. Both were those of `old`."""
        layout, replaced, find = self.layout, draft.replaced, draft.items.find
        is_plain = draft.stock is old.stock and draft.held is old.held and not draft.pairs
        if has_new_layout := not (is_plain and draft.widths is old.widths):
            layout = layout.after(old, draft)
            replaced = {x: find(x) for x in layout.outdated if isinstance(x, str)} | replaced

        planes: list[Node] = []
        solids: list[Node] = []
        fixed = []
        for name, item in replaced.items():
            if item and item.box and (shape := item.geometry):
                (planes if shape.is_plane else solids).append(removal(name, item.box))
            if (item := find(name)) and item.box and (shape := item.geometry):
                fixed.append((name, shape, item.frame, item.box))

        forms = self.forms
        has_new_forms = has_new_layout and layout.has_new_forms
        if has_new_forms or len(numbers := forms.take(len(fixed))) < len(fixed):
            used = ENTRY.read(tables["entries"][2], "form")
            forms = forms.renewed(layout.reserved, used, len(fixed))
            layout.write_reserved(forms, draft)
            numbers = forms.take(len(fixed))
        own_poses, offsets, store = layout.poses.numbers, layout.lists.offsets, layout.store
        for (name, shape, frame, box), number in zip(fixed, numbers):
            row = store.row(shape)
            forms.write(number, name, row, frame, own_poses.get(name, 0), offsets.get(name, 0))
            (planes if shape.is_plane else solids).append(leaf(name, box, number))

        new = Packing(
            layout,
            forms,
            updated(self._planes, planes) if planes else self._planes,
            updated(self._solids, solids) if solids else self._solids,
            self._indices,
        )
        new._enter(tables, has_new_layout)
        return new

    def _enter(self, tables: Located, has_new_layout: bool) -> None:
        """Enters in `tables` those that this packing has changed."""
        layout, shared = self.layout, self.forms
        rows = bytearray().join((layout.first_entries, self._planes[1], self._solids[1]))
        count = len(rows) // _ENTRY_SIZE
        if has_new_layout:
            for name, table in layout.tables.items():
                put(tables, name, table)
        if has_new_layout or count != len(self._indices):
            self._indices = np.arange(count, dtype=_INT)
            put(tables, "counts", layout.counts(count))
            put(tables, "checks", layout.checks(count))
        skips = np.ndarray(count, _INT, rows, _SKIP, (_ENTRY_SIZE,))
        skips += self._indices
        put(tables, "entries", np.ndarray((count, ENTRY.width), _FLOAT, rows))
        # New views, since a GPU's copy is renewed when its array is another object.
        forms, capsules = shared.forms[:], shared.capsules[:]
        tables["forms"] = tables["forms" + AS_INTEGERS] = shared.addresses[0], forms.size, forms
        tables["capsules"] = shared.addresses[1], capsules.size, capsules
