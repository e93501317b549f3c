"""Packs a robot and its obstacles into the tables that kernels read. `schema.py` describes them.

A *form* is a shape's row in the table `FORM`. The *moving shapes* are the robot's geoms and the
attached obstacles. A *world* is a row of the batch, and a *gate* is the number of a set of worlds.
"""

import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from .. import geometry
from ..geometry import ENDLESS, PLACES, Geometry
from ..robot.model import Robot
from . import bvh
from .items import Hold, Item, Margins, Rule, Rules, kept_apart
from .pair_margins import pack_margins
from .pair_table import EVERYTHING, MOVING, OBSTACLES, Held, pair_table
from .schema import BLOCK, CHECK, ENTRY, FORM, Counts, RowSet

_POINT, _PLANE = geometry.solid(), geometry.solid(is_plane=True)
_ROUNDING = 2.0**-22  # boxes grow by this fraction of their coordinates, to cover float32 error
_RESERVED = 2 * BLOCK  # zeros at the start of the table of geometry
_SMALL = 2**20  # floats; a smaller table of geometry is never worth shrinking


class Packed(NamedTuple):
    """The tables of one snapshot.

    The forms are, in order: the robot's geoms, the attached obstacles, the model's own planes, the
    fixed obstacles, and a point for the self-filter.
    """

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
    gates: np.ndarray  # (rows, moving shapes)
    flags: np.ndarray  # (gates, worlds)
    poses: np.ndarray  # (rows, worlds, 12)
    margins: np.ndarray  # this and the next: see `pack_margins`
    margin_rows: np.ndarray
    owners: list[str | int]  # for each form, an obstacle's name or a body id

    def seen_from(self, world: int) -> "Packed":
        """Returns the same tables, but with every row of a batch seeing this one world."""
        counts = Counts(*self.counts.tolist())
        counts = counts._replace(only_world=min(world, counts.worlds - 1))
        return self._replace(counts=np.array(counts, np.int32))


class _Instance(NamedTuple):
    """An obstacle in those worlds where it has the same attachment, or none. It gets one form."""

    owner: str | int
    geometry: Geometry
    poses: np.ndarray  # one, or one for each world
    hold: Hold | None = None
    present: np.ndarray | None = None  # for each world; None is all


class _GateSet(RowSet):
    """The rows of the table "flags". Each is a set of worlds, and row 0 has them all."""

    def ruled(self, rule: Rule | None, usually: bool) -> int:
        """Returns the gate of the worlds in which a rule keeps its pair apart."""
        if rule is None and usually:
            return 0
        return self.number(np.array(kept_apart(rule, usually, len(self.rows[0]))))

    def all_of(self, *gates: int) -> int:
        """Returns the gate of the worlds that are in all of these gates."""
        if sum(gate != 0 for gate in gates) < 2:
            return max(gates)
        return self.number(np.all([self.rows[gate] for gate in gates], axis=0))


def pack(
    robot: Robot, store: "Store", items: Mapping[str, Item], rules: Rules, margins: Margins
) -> Packed:
    """Returns the tables of one snapshot. New meshes and clouds are copied into `store`."""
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
    parts, moving = len(robot.parts), len(robot.parts) + len(held)
    forms, capsules, table = _forms(robot, store, [each.geometry for each in others])
    poses, lower, upper = _place(robot, others, forms[parts:], worlds)
    bodies = [part.body for part in robot.parts]
    owners: list[str | int] = [*bodies, *(each.owner for each in others)]

    firsts = dict[int, int]()  # A moving link's geoms all get its first form as their `party`.
    parties = [firsts.setdefault(b, i) if robot.anchor(b) else i for i, b in enumerate(bodies)]
    FORM.write(forms, party=[*parties, *range(parts, len(forms))])

    flags = _GateSet(np.ones(worlds, bool))
    presence = [0] * parts + [0 if x.present is None else flags.number(x.present) for x in others]
    gates = _gates(robot, forms, owners, presence, moving, rules, flags)

    # The checks, then the BVH of fixed forms that they point into, then their gates and margins.
    boxes = zip(map(tuple, lower[: len(held)].tolist()), map(tuple, upper[: len(held)].tolist()))
    carried = [Held(str(x.owner), x.hold, box) for x, box in zip(held, boxes) if x.hold]
    listed = pair_table(robot, carried, rules)
    around = slice(len(held), -1)  # the fixed forms among `others`
    flat = len(planes) + sum(each.geometry.is_plane for each in fixed)
    entries = _entries(lower[around], upper[around], moving, flat)
    checks = _with_entries(listed.rows, listed.targets, len(planes), len(entries))
    ruled = {i: flags.ruled(rules[key], usually) for i, key, usually in listed.rulings}
    if len(flags.rows) > 1:
        ends = zip(*(CHECK.read(checks, end).astype(int) for end in ("moving", "other")))
        each = [(presence[a], presence[b], ruled.get(i, 0)) for i, (a, b) in enumerate(ends)]
        CHECK.write(checks, gate=[flags.all_of(*three) for three in each])
    margin_tables = pack_margins(margins, owners, moving, worlds, forms, checks)

    self_checks = np.sum(listed.targets == MOVING)
    counts = Counts(len(checks), self_checks, len(entries), moving, worlds, -1, len(forms) - 1)
    return Packed(
        np.array(counts, np.int32),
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
                where = None if present.all() else present
                yield _Instance(name, item.geometry, poses, hold, where)


def _forms(
    robot: Robot, store: "Store", others: Sequence[Geometry]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the forms, still without poses, and the tables of capsules and of geometry."""
    forms, table = store.forms([*robot.geometries, *others])
    first_capsules = len(robot.capsules) + np.arange(len(others))
    added = FORM.write(forms[len(robot.parts) :], first_capsule=first_capsules, capsule_count=1)
    return forms, np.concatenate([robot.capsules, FORM.read(added, "bound")]), table


def _place(
    robot: Robot, instances: Sequence[_Instance], forms: np.ndarray, worlds: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Writes the instances' poses into their forms.

    Returns the table of the poses that differ by world, and the lower and upper corners of a box
    around each instance in all worlds.
    """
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
    """Returns (n, 3, 3) matrices of unit quaternions. A quarter turn gets exact zeros."""
    w, v = wxyz[:, 0, None, None], wxyz[:, None, 1:]
    diagonal = (w * w - (v * v).sum(axis=2, keepdims=True)) * np.eye(3)
    return diagonal + 2.0 * (v.transpose(0, 2, 1) * v + w * np.cross(np.eye(3), v))


def _gates(
    robot: Robot,
    forms: np.ndarray,
    owners: list[str | int],
    presence: list[int],
    moving: int,
    rules: Rules,
    flags: _GateSet,
) -> np.ndarray:
    """Returns the table "gates", and writes into each fixed form where its row of that is.

    A row has, for each moving shape, the worlds in which the obstacle is checked against it.
    `presence` has the gate of the worlds in which each form exists.
    """
    FORM.write(forms[:moving], gates=presence[:moving])
    named, rows = {end for pair in rules for end in pair}, dict[tuple[int, ...], int]()

    def row(owner: str | int, present: int) -> int:
        gates = []
        for shape in owners[:moving]:
            if isinstance(owner, int) and isinstance(shape, int):
                gates.append(0)  # A link and one of the model's planes have a check of their own.
            else:
                ruled = flags.ruled(rules.get(frozenset((owner, shape))), shape not in robot.exempt)
                gates.append(flags.all_of(present, ruled))
        return rows.setdefault(tuple(gates) or (0,), len(rows))

    row("", 0)
    for number, owner in enumerate(owners[moving:], moving):
        if presence[number] or owner in named or isinstance(owner, int):
            FORM.write(forms[number : number + 1], gates=moving * row(owner, presence[number]))
    return np.array(list(rows), np.int32)


def _entries(lower: np.ndarray, upper: np.ndarray, first_form: int, planes: int) -> np.ndarray:
    """Returns the rows of `ENTRY`, from the boxes of the fixed forms.

    The first is endless, and serves every pair of moving shapes. Then comes one for each of the
    first `planes` forms, and then a BVH over the rest.
    """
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


def _with_entries(checks: np.ndarray, targets: np.ndarray, planes: int, entries: int) -> np.ndarray:
    """Returns a copy of the checks, each with the range of entries that holds its target."""
    first = np.select([targets == OBSTACLES, targets == EVERYTHING], [1 + planes, 1], targets)
    end = np.where(targets < MOVING, entries, targets + 1)
    return CHECK.write(checks.copy(), first_entry=first, end_entry=end)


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

    def has(self, shape: Geometry) -> bool:
        """Returns whether a shape is already in the table."""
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
