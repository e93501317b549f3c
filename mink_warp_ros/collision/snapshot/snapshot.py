"""The contents of a scene at one moment. An edit makes a new `Snapshot`, and changes none.

A *world* is a row of a batch. A *form* is a shape's row in the packed table `FORM`.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from glass_kernels import jit

from ...model.kinematics import Kinematics, Pose
from ..geometry import Store
from ..robot.model import Robot
from ..robot.sphere_trees import SphereTrees
from .items import Item, Margins, Rules
from .packing import Packed, pack
from .schema import AS_INTEGERS, FORM, POSED_WIDTH, Counts

_SPARE_SLOTS = 32  # for the checks that edits add


@dataclass(frozen=True, eq=False)
class Snapshot:
    """An immutable set of obstacles, rules and margins, with the tables that kernels read.

    Each table of `Packed` is also an attribute, as `jit.Tables` needs. The tables are packed when
    they are first needed, so a block of edits pays for that once.
    """

    robot: Robot
    items: Mapping[str, Item] = field(default_factory=dict)
    rules: Rules = field(default_factory=dict)
    margin: np.ndarray = field(default_factory=lambda: np.zeros(1))  # metres
    view: tuple["Snapshot", int] | None = None  # from `seen_from`: the whole, and one world of it
    pair_margins: Margins = field(default_factory=dict)
    store: Store = field(default_factory=Store)  # shared by the snapshots of one scene

    def __reduce__(self) -> tuple[Any, ...]:  # The cached tables are left out.
        return Snapshot, tuple(getattr(self, each.name) for each in fields(self))

    def __getattr__(self, name: str) -> Any:
        if (key := name.removesuffix(AS_INTEGERS)) not in Packed._fields:
            raise AttributeError(name)
        table = getattr(self.packed, key)
        table = self.__dict__[name] = table if key == name else table.view(np.int32)
        return table

    @cached_property
    def packed(self) -> Packed:
        if self.view:
            return self.view[0].packed.seen_from(self.view[1])
        return pack(self.robot, self.store, self.items, self.rules, self.pair_margins)

    @cached_property
    def least_margin(self) -> np.ndarray:
        """The smallest of the scene's margin and those of single pairs, as a table."""
        own = [margin for values in self.pair_margins.values() for margin in values if margin]
        return np.array([min([self.margin[0], *own])])

    def names(self, moving: int, other: int) -> tuple[str, str]:
        """Returns the names of the links or obstacles of two forms, or empty ones for -1."""
        if moving < 0:
            return "", ""
        forms = sorted((moving, other)) if moving < len(self.robot.parts) else (moving, other)
        owners, model = (self.packed.owners[form] for form in forms), self.robot.model
        first, second = (x if isinstance(x, str) else model.body(x).name for x in owners)
        return first, second

    def seen_from(self, world: int) -> "Snapshot":
        """Returns a snapshot in which every row of a batch sees what row `world` sees here."""
        if Counts(*self.packed.counts.tolist()).worlds == 1:  # Launches then keep their tables.
            return self
        return replace(self, view=(self.view[0] if self.view else self, world))

    def with_margin(self, margin: np.ndarray) -> "Snapshot":
        """Returns a copy with another margin. The packed tables stay the same."""
        changed = replace(self, margin=margin)
        if "packed" in vars(self):
            vars(changed)["packed"] = self.packed
        return changed


class SceneTables:
    """All that a collision kernel is traced from, and so the key under which it is cached.

    Attributes:
        snapshots: Holds the present snapshot. Even the robot's shapes are run-time inputs from it.
        spheres: Holds the tables of `SphereTrees`.
        bodies: The body of each of the robot's parts.
        most_held: For how many attached obstacles a kernel reserves memory.
        anchors: The bodies that may carry those.
        slots: How many checks' distances a kernel remembers. Any further checks share the last.
    """

    def __init__(self, robot: Robot, most_held: int = 0) -> None:
        self.snapshots = jit.Tables(Snapshot(robot))
        self.spheres = jit.Tables(SphereTrees(robot.parts, robot.geometries))
        self.joints, self.bodies = robot.joints, [part.body for part in robot.parts]
        self.most_held, self.anchors = most_held, robot.anchors if most_held else []
        # Rounded up, so that scenes with slightly different pairs share their compiled kernels.
        self.slots = 64 * math.ceil((len(robot.gaps) + len(robot.exposed) + _SPARE_SLOTS) / 64)


def posed_shapes(snapshot: Snapshot, at: Kinematics, padding: float) -> np.ndarray:
    """Returns the table that the self-filter reads: see `kernel/shape_distance.py`.

    It holds `padding` in metres, the number of moving shapes, and each one's number, pose and
    padded box at the configuration `at`.
    """
    robot, counts = snapshot.robot, Counts(*snapshot.counts.tolist())
    row, numbers = max(counts.only_world, 0), [padding, 0.0]
    for number, form in enumerate(snapshot.forms[: counts.moving_shapes, None]):
        if snapshot.margins[int(FORM.read(form, "rules")[0]), row] < 0.0:
            continue
        body, bound = int(FORM.read(form, "body")[0]), FORM.read(form, "bound")[0].tolist()
        pose = at.body_pose(body)
        if number >= len(robot.parts):
            own = int(FORM.read(form, "own_poses")[0])
            held = FORM.read(form, "pose")[0]
            if own:
                held = snapshot.poses[(own - 1) * counts.worlds + row]
            pose = at.body_pose(robot.anchor(body)).compose(Pose.from_rows(held.tolist()))
        ends, reach = list(zip(pose.apply(bound[:3]), pose.apply(bound[3:6]))), bound[6] + padding
        box = [min(x) - reach for x in ends] + [max(x) + reach for x in ends]
        numbers += [number, *jit.flatten(pose), *box]
    numbers[1] = (len(numbers) - 2) // POSED_WIDTH
    return np.array(numbers, np.float32)
