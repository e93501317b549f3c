"""Packs a robot and its obstacles into the tables that kernels read: see `records`."""

import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from .. import geometry
from ..geometry import ENDLESS, PLACES, Geometry
from ..robot.model import Robot
from . import bvh
from .items import Hold, Item, Margins, Rule, Rules, kept_apart
from .pair_margins import pack_margins
from .pair_table import EVERYTHING, MOVER, OBSTACLES, Held, pair_table
from .schema import BLOCK, CHECK, ENTRY, FORM, Counts

_POINT, _PLANE = geometry.solid(), geometry.solid(is_plane=True)
_ROUNDING = 2.0**-22  # of a coordinate; boxes grow by this much
_RESERVED = 2 * BLOCK  # zeros at the start
_SMALL = 2**20  # numbers; a smaller array is never worth shrinking


class Packed(NamedTuple):
    """The forms are the robot's parts, what it holds, its planes, the obstacles, and a point."""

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
    gates: np.ndarray  # (rows, movers)
    flags: np.ndarray  # (gates, worlds)
    poses: np.ndarray  # (rows, worlds, 12)
    margins: np.ndarray  # this and the next are `MarginTables`
    margin_rows: np.ndarray
    owners: list[str | int]  # of each form: an obstacle's name, or a body

    def seen_from(self, world: int) -> "Packed":
        """With every row of a batch in one world."""
        counts = Counts(*self.counts.tolist())
        counts = counts._replace(only_world=min(world, counts.worlds - 1))
        return self._replace(counts=np.array(counts, np.int32))


class _Instance(NamedTuple):
    """An obstacle in those worlds where it has one hold, or none."""

    owner: str | int
    geometry: Geometry
    poses: np.ndarray  # one, or one for each world
    hold: Hold | None = None
    present: np.ndarray | None = None  # for each world; None is all


class _Flags:
    """Numbers the gates: sets of worlds. Gate 0 holds them all."""

    def __init__(self, worlds: int) -> None:
        self.rows = [np.ones(worlds, bool)]
        self._numbers = {self.rows[0].tobytes(): 0}

    def gate(self, passes: np.ndarray) -> int:
        number = self._numbers.setdefault(passes.tobytes(), len(self.rows))
        self.rows += [passes] * (number == len(self.rows))
        return number

    def ruled(self, rule: Rule | None, usually: bool) -> int:
        if rule is None and usually:
            return 0
        return self.gate(np.array(kept_apart(rule, usually, len(self.rows[0]))))

    def all_of(self, *gates: int) -> int:
        if sum(gate != 0 for gate in gates) < 2:
            return max(gates)
        return self.gate(np.all([self.rows[gate] for gate in gates], axis=0))


def pack(
    robot: Robot, store: "Store", items: Mapping[str, Item], rules: Rules, margins: Margins
) -> Packed:
    """The tables of one `Snapshot`."""
    by_world = *(item.holds for item in items.values()), *rules.values(), *margins.values()
    worlds = max([1, *map(len, by_world)])
    every = list(_instances(items, worlds))
    held, fixed = [each for each in every if each.hold], [each for each in every if not each.hold]
    fixed.sort(key=lambda each: each.geometry.block.size > 0 or not each.geometry.is_plane)
    planes = [
        _Instance(int(robot.model.geom_bodyid[geom]), _PLANE, np.array([pose.wxyz_xyz()]))
        for geom, pose in robot.planes.items()
    ]
    others = [*held, *planes, *fixed, _Instance("", _POINT, np.eye(1, 7))]
    parts, movers = len(robot.parts), len(robot.parts) + len(held)
    forms, capsules, table = _forms(robot, store, [each.geometry for each in others])
    poses, lower, upper = _place(robot, others, forms[parts:], worlds)
    bodies = [part.body for part in robot.parts]
    owners: list[str | int] = [*bodies, *(each.owner for each in others)]

    firsts = dict[int, int]()
    moving = [firsts.setdefault(b, i) if robot.anchor(b) else i for i, b in enumerate(bodies)]
    FORM.write(forms, party=[*moving, *range(parts, len(forms))])

    flags = _Flags(worlds)
    presence = [0] * parts + [0 if x.present is None else flags.gate(x.present) for x in others]
    gates = _gates(robot, forms, owners, presence, movers, rules, flags)

    boxes = zip(map(tuple, lower[: len(held)].tolist()), map(tuple, upper[: len(held)].tolist()))
    carried = [Held(str(x.owner), x.hold, box) for x, box in zip(held, boxes) if x.hold]
    listed = pair_table(robot, carried, rules)
    around = slice(len(held), -1)
    flat = len(planes) + sum(each.geometry.is_plane for each in fixed)
    entries = _entries(lower[around], upper[around], movers, flat)
    checks = _aimed(listed.rows, listed.targets, len(planes), len(entries))
    ruled = {i: flags.ruled(rules[key], usually) for i, key, usually in listed.rulings}
    if len(flags.rows) > 1:
        ends = zip(*(CHECK.read(checks, end).astype(int) for end in ("moving", "other")))
        each = [(presence[a], presence[b], ruled.get(i, 0)) for i, (a, b) in enumerate(ends)]
        CHECK.write(checks, gate=[flags.all_of(*three) for three in each])
    margin_tables = pack_margins(margins, owners, movers, worlds, forms, checks)

    return Packed(
        np.array(
            Counts(
                len(checks),
                np.sum(listed.targets == MOVER),
                len(entries),
                movers,
                worlds,
                -1,
                len(forms) - 1,
            ),
            np.int32,
        ),
        forms,
        capsules,
        table,
        checks if len(checks) else CHECK.rows(),
        listed.levers,
        listed.dofs,
        robot.grids.rows,
        robot.grids.cells,
        entries,
        gates,
        np.array(flags.rows, np.float32),
        poses,
        *margin_tables,
        owners,
    )


def _instances(items: Mapping[str, Item], worlds: int) -> Iterator[_Instance]:
    for name, item in items.items():
        if item.geometry and len(item.holds) == 1:
            yield _Instance(name, item.geometry, item.poses, item.holds[0])
        elif item.geometry:
            wide = item.widened(worlds)
            for hold in dict.fromkeys(item.holds):
                present = np.array([each == hold for each in wide.holds])
                poses = np.where(present[:, None], wide.poses, wide.poses[present.argmax()])
                poses = poses[:1] if (poses == poses[0]).all() else poses
                yield _Instance(
                    name, item.geometry, poses, hold, None if present.all() else present
                )


def _forms(
    robot: Robot, store: "Store", others: Sequence[Geometry]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The forms, not yet placed, and the tables of capsules and of geometry that they point to."""
    shapes = [*robot.geometries, *others]
    forms = np.concatenate([shape.row for shape in shapes])
    table, places = store.place(shapes)
    starts = np.array([places.get(shape, 0) for shape in shapes])
    FORM.write(forms, **{name: FORM.read(forms, name) + starts for name in PLACES})
    first_capsules = len(robot.capsules) + np.arange(len(others))
    added = FORM.write(forms[len(robot.parts) :], first_capsule=first_capsules, capsule_count=1)
    return forms, np.concatenate([robot.capsules, FORM.read(added, "bound")]), table


def _place(
    robot: Robot, instances: Sequence[_Instance], forms: np.ndarray, worlds: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Write their poses. Returns those that differ by world, and the corners of their boxes."""
    counts = np.array([len(each.poses) for each in instances])
    starts = np.cumsum(counts) - counts
    given = np.concatenate([each.poses for each in instances])
    rotations, positions = _rotations(given[:, :4]), given[:, 4:]
    for i, each in enumerate(instances):
        if each.hold:
            body, own = each.hold.frame.body, slice(starts[i], starts[i] + counts[i])
            anchor = robot.anchor(body)
            link = robot.rest.pose(each.hold.frame).relative_to(robot.rest.body_pose(anchor))
            rotations[own] = np.array(link.rotation) @ rotations[own]
            positions[own] = positions[own] @ np.array(link.rotation).T + link.position
            FORM.write(forms[i : i + 1], body=body, anchor=robot.anchors.index(anchor))
    poses, differs = np.hstack([rotations.reshape(-1, 9), positions]), counts > 1
    FORM.write(forms, pose=poses[starts], own_poses=differs * np.cumsum(differs))
    own_poses = poses[differs.repeat(counts)] if differs.any() else poses[:1]

    boxes = np.array([each.geometry.box for each in instances]).repeat(counts, axis=0)
    centres = positions + np.einsum("nij,nj->ni", rotations, boxes[:, :3])
    halves = np.einsum("nij,nj->ni", abs(rotations), boxes[:, 3:6]) + boxes[:, 6:]
    halves += _ROUNDING * (halves + abs(centres))
    lower, upper = centres - halves, centres + halves
    if (flat := FORM.read(forms, "is_plane").repeat(counts) != 0).any():
        # A half-space ends only along an axis that its normal lies on.
        normals = rotations[flat, :, 2]
        alone = (normals != 0).sum(axis=1, keepdims=True) == 1
        lower[flat] = np.where(alone & (normals < 0), lower[flat], -ENDLESS)
        upper[flat] = np.where(alone & (normals > 0), upper[flat], ENDLESS)
    lower, upper = np.minimum.reduceat(lower, starts), np.maximum.reduceat(upper, starts)
    return own_poses.astype(np.float32), lower, upper


def _rotations(wxyz: np.ndarray) -> np.ndarray:
    """(n, 3, 3) from unit quaternions. A quarter turn about an axis gets exact zeros."""
    w, v = wxyz[:, 0, None, None], wxyz[:, None, 1:]
    diagonal = (w * w - (v * v).sum(axis=2, keepdims=True)) * np.eye(3)
    return diagonal + 2.0 * (v.transpose(0, 2, 1) * v + w * np.cross(np.eye(3), v))


def _gates(
    robot: Robot,
    forms: np.ndarray,
    owners: list[str | int],
    presence: list[int],
    movers: int,
    rules: Rules,
    flags: _Flags,
) -> np.ndarray:
    """Rows with a gate for each mover. Writes where each fixed form's row is."""
    FORM.write(forms[:movers], gates=presence[:movers])
    named, rows = {end for pair in rules for end in pair}, dict[tuple[int, ...], int]()

    def row(owner: str | int, present: int) -> int:
        gates = []
        for mover in owners[:movers]:
            if isinstance(owner, int) and isinstance(mover, int):
                gates.append(0)  # A link and one of the model's planes have a check of their own.
            else:
                ruled = flags.ruled(rules.get(frozenset((owner, mover))), mover not in robot.exempt)
                gates.append(flags.all_of(present, ruled))
        return rows.setdefault(tuple(gates) or (0,), len(rows))

    row("", 0)
    for number, owner in enumerate(owners[movers:], movers):
        if presence[number] or owner in named or isinstance(owner, int):
            FORM.write(forms[number : number + 1], gates=movers * row(owner, presence[number]))
    return np.array(list(rows), np.int32)


def _entries(lower: np.ndarray, upper: np.ndarray, first_form: int, planes: int) -> np.ndarray:
    """One entry for pairs of movers, one for each of the first `planes` forms, and then a tree."""
    head = ENTRY.rows(1 + planes, lower=-ENDLESS, upper=ENDLESS, skip=np.arange(planes + 1) + 1)
    ENTRY.write(head[1:], lower=lower[:planes], upper=upper[:planes])
    ENTRY.write(head[1:], form=first_form + np.arange(planes))
    if len(lower) == planes:
        return head
    lower, upper = lower[planes:].T, upper[planes:].T
    tree = bvh.build(lower + upper, 1)
    lower, upper = tree.boxes(lower[:, tree.order], upper[:, tree.order])
    form = np.where(np.diff(tree.first), first_form + planes + tree.order[tree.first[:-1]], -1)
    nodes = ENTRY.rows(
        len(form), lower=lower.T, upper=upper.T, skip=tree.skip + len(head), form=form
    )
    return np.concatenate([head, nodes])


def _aimed(checks: np.ndarray, targets: np.ndarray, planes: int, entries: int) -> np.ndarray:
    """The checks, with the entries of their targets."""
    first = np.select([targets == OBSTACLES, targets == EVERYTHING], [1 + planes, 1], targets)
    end = np.where(targets < MOVER, entries, targets + 1)
    return CHECK.write(checks.copy(), first_entry=first, end_entry=end)


class Store:
    """Geometry is only ever appended, so a launch that has an earlier table is not disturbed.

    Replacing a cloud thus does not copy the meshes beside it. When the array is full, what is
    still in use moves to a new one.
    """

    _table: np.ndarray
    _places: WeakKeyDictionary[Geometry, int]

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._start(0)

    def __reduce__(self) -> tuple[type, tuple]:
        return Store, ()

    def has(self, shape: Geometry) -> bool:
        """Whether `place` would not have to copy it."""
        return shape in self._places

    def place(self, wanted: Iterable[Geometry]) -> tuple[np.ndarray, dict[Geometry, int]]:
        """A table that holds all of these, and the place of each."""
        wanted = [each for each in dict.fromkeys(wanted) if each.block.size]
        needed = sum(each.block.size for each in wanted)
        with self._lock:
            missing = sum(each.block.size for each in wanted if each not in self._places)
            room = len(self._array) - len(self._table)
            if missing > room or len(self._array) > max(8 * needed, _SMALL):
                self._start(2 * needed)
            for each in wanted:
                if each not in self._places:
                    used = len(self._table)
                    self._table, self._places[each] = self._array[: used + each.block.size], used
                    self._table[used:] = each.block
            return self._table, {each: self._places[each] // BLOCK for each in wanted}

    def _start(self, room: int) -> None:
        self._array = np.zeros(_RESERVED + room, np.float32)
        self._table, self._places = self._array[:_RESERVED], WeakKeyDictionary[Geometry, int]()
