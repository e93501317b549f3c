"""The contents of a scene at one moment. An edit makes a new `Snapshot`, and changes none.

A *world* is a row of a batch. A *form* is a shape's row in the packed table `FORM`.
"""

import math
from functools import cached_property
from typing import Any

import numpy as np

from glass_kernels import jit
from glass_kernels.jit.run.launch import host_address, host_table

from ..robot.fine_bounds import FineBounds
from ..robot.model import Robot
from .contents import Contents, Items
from .items import Item
from .located import Located, array_of, put
from .packing import Packed, Packing
from .rules import Margins, Rules
from .schema import Counts

_SPARE_SLOTS = 32  # for the checks that edits add
_ONLY_WORLD = Counts._fields.index("only_world")


class Snapshot:
    """An immutable set of obstacles, rules and margins, with the tables that kernels read.

    Each table of `Packed` is also an attribute, as `jit.Tables` needs. So are the tables "margin",
    with the scene's in metres, and "least_margin", with the least of that and those of pairs.

    Attributes:
        view: In the result of `seen_from`, the whole snapshot and the world that is seen.
    """

    def __init__(
        self,
        contents: Contents,
        packing: Packing,
        tables: Located,
        view: tuple["Snapshot", int] | None = None,
    ) -> None:
        self.contents, self._packing, self.tables = contents, packing, tables
        self.view = view

    @staticmethod
    def of(robot: Robot) -> "Snapshot":
        """Returns the snapshot of a robot with no obstacles, rules or margin."""
        contents, tables = Contents(), Located()
        _put_margins(tables, contents)
        return Snapshot(contents, Packing.of(robot, contents, tables), tables)

    def __reduce__(self) -> tuple[Any, ...]:  # The tables are left out, and packed again.
        if self.view:
            return Snapshot.seen_from, self.view
        now = self.contents
        return _restored, (self.robot, now.items.merged(), now.rules, now.pair_margins, now.margin)

    def __getattr__(self, name: str) -> Any:
        if name not in self.tables:
            raise AttributeError(name)
        table = vars(self)[name] = array_of(self.tables, name)
        return table

    @property
    def robot(self) -> Robot:
        return self._packing.layout.robot

    @property
    def items(self) -> Items:
        return self.contents.items

    @property
    def rules(self) -> Rules:
        return self.contents.rules

    @cached_property
    def packed(self) -> Packed:
        return Packed._make(getattr(self, name) for name in Packed._fields)

    @property
    def owners(self) -> list[str | int]:
        """For each form, its obstacle's name or its body's id."""
        return self._packing.forms.owners

    def names(self, moving: int, other: int) -> tuple[str, str]:
        """Returns the names of the links or obstacles of two forms, or empty ones for -1."""
        if moving < 0:
            return "", ""
        forms = sorted((moving, other)) if moving < len(self.robot.parts) else (moving, other)
        owners, model = (self.owners[form] for form in forms), self.robot.model
        first, second = (x if isinstance(x, str) else model.body(x).name for x in owners)
        return first, second

    def seen_from(self, world: int) -> "Snapshot":
        """Returns a snapshot in which every row of a batch sees what row `world` sees here."""
        if (worlds := self._packing.layout.worlds) == 1:  # Launches then keep their tables.
            return self
        tables = self.tables.copy()
        counts = tables["counts"][2].copy()
        counts[_ONLY_WORLD] = world if world < worlds else worlds - 1
        tables["counts"] = host_address(counts), counts.size, counts
        view = self.view[0] if self.view else self, world
        return Snapshot(self.contents, self._packing, tables, view)

    def draft(self) -> Contents:
        """Returns a copy of the contents, to edit and then give to `after`."""
        return self.contents.draft()

    def after(self, draft: Contents) -> "Snapshot":
        """Returns the snapshot of all worlds of a `draft`, which must not be edited again."""
        old, packing = self.contents, self._packing
        tables = (self.view[0] if self.view else self).tables.copy()
        if draft.replaced or draft.pairs:
            packing = packing.after(old, draft, tables)
            draft.replaced.clear()  # It would keep the old obstacles alive.
        if draft.margin != old.margin or draft.pair_margins is not old.pair_margins:
            _put_margins(tables, draft)
        return Snapshot(draft, packing, tables)


def _put_margins(tables: Located, contents: Contents) -> None:
    put(tables, "margin", np.array([contents.margin]))
    put(tables, "least_margin", np.array([contents.least_margin]))


def _restored(
    robot: Robot, items: dict[str, Item], rules: Rules, margins: Margins, margin: float
) -> Snapshot:
    empty = Snapshot.of(robot)
    draft = empty.draft()
    for name, item in items.items():
        draft.replace(name, None, item)
    draft.rules, draft.pair_margins, draft.margin = rules, margins, margin
    draft.pairs.update(rules, margins)
    return empty.after(draft)


class Snapshots(jit.Tables):
    """The holder of a scene's present snapshot, whose tables come with their addresses."""

    def declare(self, name: str, kind: jit.Kind) -> None:
        super().declare(name, kind)
        host_table(name, getattr(self.latest, name), kind)  # No edit changes a table's kind.

    def locate(self, snapshot: Snapshot) -> Located:
        return snapshot.tables


class SceneTables:
    """All that a collision kernel is traced from, and so the key under which it is cached.

    Attributes:
        snapshots: Holds the present snapshot. Even the robot's shapes are run-time inputs from it.
        fine: Holds the tables of `FineBounds`.
        bodies: The body of each of the robot's parts.
        most_held: For how many attached obstacles a kernel reserves memory.
        anchors: The bodies that may carry those.
        slots: How many checks' distances a kernel remembers. Any further checks share the last.
    """

    def __init__(self, robot: Robot, most_held: int = 0) -> None:
        self.snapshots = Snapshots(Snapshot.of(robot))
        self.fine = jit.Tables(FineBounds(robot))
        self.joints, self.bodies = robot.joints, [part.body for part in robot.parts]
        self.most_held, self.anchors = most_held, robot.anchors if most_held else []
        # Rounded up, so that scenes with slightly different pairs share their compiled kernels.
        self.slots = 64 * math.ceil((len(robot.gaps) + len(robot.exposed) + _SPARE_SLOTS) / 64)
