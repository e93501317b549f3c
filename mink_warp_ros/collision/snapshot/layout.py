"""The tables that most edits leave alone: geometry, the poses of worlds, checks and rules.

A *form* is a shape's row in the table `FORM`. The *moving shapes* are the robot's geoms and the
attached obstacles. A *world* is a row of the batch.
"""

import copy
from collections.abc import Iterator

import numpy as np

from ..geometry import ENDLESS, PLANE, POINT, Store
from ..robot.model import Robot
from . import obstacle_tree
from .contents import MOST_HELD, Contents
from .items import Item
from .located import Located, put
from .pair_rules import Owner, PairRules
from .pair_table import EVERYTHING, MOVING, OBSTACLES, Held, pair_table
from .placement import frame_and_box
from .rules import Pair
from .schema import CHECK, FORM, Counts
from .shared_tables import FormTable, PoseTable

_SMALL_STORE = 2**20  # floats; a smaller table of geometry is never worth shrinking
_MOST_KEPT = 32  # entries, up to which the results of `sized_tables` are kept
_AT_ORIGIN = Item("point", (), POINT, (1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0))


class Layout:
    """All of a snapshot's packing but its fixed obstacles' forms and BVH. It is immutable.

    The first forms are `reserved`: the robot's geoms, room for the attached obstacles, the model's
    own planes, and a point for the self-filter.

    Attributes:
        first_entries: The rows of `ENTRY` before the BVH, as in `obstacle_tree.Node`. The first is
            endless, and serves every pair of moving shapes. Each of the model's planes has one.
        tables: The tables that differ from those of the layout that this one was made from.
        outdated: The fixed obstacles whose forms must be written again for this layout.
        has_new_forms: Whether the reserved forms must be too.
    """

    def __init__(self, robot: Robot, contents: Contents) -> None:
        """Lays out a scene that has no obstacles or rules."""
        self.robot = robot
        self.tables = {"grids": robot.grids.rows, "cells": robot.grids.cells}
        self.outdated = set[Owner]()
        self.has_new_forms = True
        self._sized = dict[int, Located]()
        self._first_plane = len(robot.parts) + MOST_HELD
        self._planes = [
            (int(robot.model.geom_bodyid[geom]), *frame_and_box(PLANE, pose.wxyz_xyz(), None))
            for geom, pose in robot.planes.items()
        ]
        self.reserved = self._first_plane + len(self._planes) + 1
        endless = (-ENDLESS,) * 3 + (ENDLESS,) * 3
        self.first_entries = obstacle_tree.leaf("", endless, 0)[1] + b"".join(
            obstacle_tree.leaf("", box, form)[1]
            for form, (_, _, box) in enumerate(self._planes, self._first_plane)
        )
        self._robot_floats = sum(shape.block.size for shape in robot.geometries)
        self._start_store(contents)
        self.worlds, self._rule_width = 1, 1
        self.poses = PoseTable.empty()
        self.tables["poses"] = self.poses.rows[0]
        self._held = list[Held]()
        self._list_checks(contents)
        rules = PairRules({}, {}, robot.exempt, 1)
        self.lists = rules.no_lists([part.body for part in robot.parts])
        self._pack_rules(contents, {body for body, _, _ in self._planes})

    def after(self, old: Contents, draft: Contents) -> "Layout":
        """Returns the layout of a draft. This one is that of the contents `old`."""
        new = copy.copy(self)
        new.tables, new.outdated, new.has_new_forms = {}, set(), False
        if draft.stock is not old.stock:
            new._store_shapes(draft)
        if draft.pairs:
            margins = (len(margin.entries) for margin in draft.pair_margins.values())
            new._rule_width = max([1, *map(len, draft.rules.values()), *margins])
        if draft.pairs or draft.widths is not old.widths:
            new._pack_poses(draft)
        if draft.pairs or draft.held is not old.held or new.worlds != self.worlds:
            new._held = [*_held(draft)]
            if new._held != self._held or any(map(new._decides_checks, draft.pairs)):
                new._list_checks(draft)
            attached = {name for name in draft.replaced if name in old.held or name in draft.held}
            new._pack_rules(draft, attached.union(*draft.pairs))
        return new

    def sized_tables(self, entries: int) -> Located:
        """Returns the tables "counts" and "checks", given the number of rows of `ENTRY`."""
        if (tables := self._sized.get(entries)) is None:
            moving, point = len(self.lists.moving), self.reserved - 1
            sizes = len(self._listed.rows), self._self_checks, entries, moving
            tables, checks = Located(), self._checks.copy()
            checks.view(np.int32).put(self._open_ends, entries)
            put(tables, "counts", np.array(Counts(*sizes, self.worlds, -1, point), np.int32))
            put(tables, "checks", checks)
            if entries <= _MOST_KEPT:
                self._sized[entries] = tables
        return tables

    def write_reserved(self, table: FormTable, contents: Contents) -> None:
        """Writes the reserved forms, into a table that no snapshot has yet."""
        robot, parts = self.robot, len(self.robot.parts)
        table.forms[:parts], table.owners[:parts] = self._robot_forms, self.lists.moving[:parts]
        for form, (name, hold, _) in enumerate(self._held, parts):
            item, body = contents.held[name], hold.frame.body
            assert item.geometry
            shape, own_poses = self.store.row(item.geometry), self.poses.numbers.get(name, 0)
            anchor = robot.anchors.index(robot.anchor(body))
            rule = self._presences[form]
            table.write(form, name, shape, item.frame, own_poses, rule, anchor, body)
        for form, (body, frame, _) in enumerate(self._planes, self._first_plane):
            table.write(form, body, PLANE.row, frame, rules=self.lists.offsets.get(body, 0))
        table.write(self.reserved - 1, "", POINT.row, _AT_ORIGIN.frame)

    def _store_shapes(self, draft: Contents) -> None:
        """Appends the new shapes to the table of geometry, or moves all to one of a better size."""
        items = filter(None, map(draft.items.find, draft.replaced))
        shapes = [item.geometry for item in items if item.geometry]
        most = max(8 * (self._robot_floats + draft.stock.floats), _SMALL_STORE)
        if self.store.capacity <= most and self.store.add(shapes):
            self.tables["geometry"] = self.store.table
            return
        self._start_store(draft)
        for name, item in draft.items.merged().items():
            if item.geometry in draft.stock.users:
                self.outdated.add(name)

    def _start_store(self, contents: Contents) -> None:
        robot, spare = self.robot, self._robot_floats + contents.stock.floats
        self.store = Store([*robot.geometries, *contents.stock.users], spare)
        forms, self.tables["geometry"] = self.store.forms(robot.geometries)
        firsts = dict[int, int]()  # A moving link's geoms all get its first form as their `party`.
        bodies = enumerate(part.body for part in robot.parts)
        parties = [firsts.setdefault(body, i) if robot.anchor(body) else i for i, body in bodies]
        self._robot_forms = FORM.write(forms, party=parties)
        self.has_new_forms = True

    def _pack_poses(self, draft: Contents) -> None:
        """Updates the number of worlds, and the poses that differ between them."""
        # Rounded up by at most a quarter, so that worlds added one by one seldom widen the tables.
        width = max([self._rule_width, *draft.widths.values()])
        step = 1 << max(width.bit_length() - 3, 0)
        self.worlds = -(-width // step) * step
        changes = {}
        for name in draft.replaced:
            entries = item.entries if (item := draft.items.find(name)) else None
            if entries or name in self.poses.numbers:
                changes[name] = entries.frames if entries else None
                self.has_new_forms |= name in draft.held
        if changes or self.worlds != self.poses.rows.shape[1]:
            self.poses = self.poses.updated(self.worlds, changes)
            self.tables["poses"] = self.poses.rows.reshape(-1, 12)

    def _decides_checks(self, pair: Pair) -> bool:
        """Returns whether a pair's rule can change which checks there are."""
        held = {each.name for each in self._held}
        is_moving = all(isinstance(end, int) or end in held for end in pair)
        return is_moving or any(end in self.robot.exempt for end in pair)

    def _list_checks(self, contents: Contents) -> None:
        """Lists the checks, with their ranges of entries. Those of the BVH are left open."""
        listed = pair_table(self.robot, self._held, contents.rules)
        targets, planes = listed.targets, len(self._planes)
        first = np.select([targets == OBSTACLES, targets == EVERYTHING], [1 + planes, 1], targets)
        CHECK.write(listed.rows, first_entry=first, end_entry=targets + 1)
        self._listed, self._self_checks = listed, int(np.sum(targets == MOVING))
        rows = np.flatnonzero(targets < MOVING)
        self._open_ends = rows * CHECK.width + CHECK.columns["end_entry"]
        self.tables |= {"levers": listed.levers, "dofs": listed.dofs}

    def _pack_rules(self, contents: Contents, owners: set[Owner]) -> None:
        """Packs the rules. The lists of `owners` may have changed."""
        robot, before, parts = self.robot, self.lists, len(self.robot.parts)
        rules = PairRules(contents.rules, contents.pair_margins, robot.exempt, self.worlds)
        lists, moving = before, [*before.moving[:parts], *(each.name for each in self._held)]
        planes = {body for body, _, _ in self._planes}
        if (moving, self.worlds) != (before.moving, before.worlds):
            lists = rules.no_lists(moving)
            owners = owners.union(planes, contents.held, *contents.rules, *contents.pair_margins)
        fixed: dict[Owner, bytes | None] = dict.fromkeys(owners & planes, b"")
        fixed.update((x, _fixed_in(contents.items.find(x))) for x in owners if isinstance(x, str))
        self.lists = rules.relisted(lists, fixed)
        self.outdated |= {x for x in owners if self.lists.offsets.get(x) != before.offsets.get(x)}

        names = dict.fromkeys(each.name for each in self._held)
        flags = [each.flags for name in names for each in contents.held[name].held]
        present = dict(enumerate(flags, parts))
        self._presences = {form: rules.presence(own) for form, own in present.items()}
        checks = self._listed.rows.copy()
        rules.write_checks(checks, self._listed.pairs, present, self.lists)
        self._sized = {}
        self._checks = checks if len(checks) else CHECK.rows()
        self.tables["rule_lists"] = rules.list_table(self.lists)
        self.tables["margins"] = rules.margin_table()
        self.has_new_forms |= bool(present or self.outdated & planes)


def _held(contents: Contents) -> Iterator[Held]:
    """Yields the attached shapes, in the order of `Contents.items`."""
    for name in filter(contents.held.__contains__, contents.items if contents.held else ()):
        item = contents.held[name]
        for hold, box, _ in item.held if item.geometry else ():
            assert hold
            yield Held(name, hold, (box[:3], box[3:]))


def _fixed_in(item: Item | None) -> bytes | None:
    """Returns the `Presence.flags` of the worlds where an obstacle is not attached, or None."""
    if not (item and item.box):
        return None
    if not (item.held and item.entries):
        return b""
    choices = np.frombuffer(item.entries.choices, np.uint8)
    return (choices == item.entries.holds.index(None)).tobytes()
