"""Packs a robot and its obstacles into the tables that kernels read. `schema.py` describes them.

A *form* is a shape's row in the table `FORM`. The *moving shapes* are the robot's geoms and the
attached obstacles. A *world* is a row of the batch.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .. import geometry
from ..geometry import ENDLESS, Geometry, Store
from ..robot.model import Robot
from . import bvh
from .items import Hold, Item, Margins, Rules
from .pair_rules import PairRules
from .pair_table import EVERYTHING, MOVING, OBSTACLES, Held, pair_table
from .schema import CHECK, ENTRY, FORM, Counts

_POINT, _PLANE = geometry.solid(), geometry.solid(is_plane=True)
_ROUNDING = 2.0**-22  # boxes grow by this fraction of their coordinates, to cover float32 error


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
    poses: np.ndarray  # (rows, worlds, 12)
    margins: np.ndarray  # (rules, worlds)
    rule_lists: np.ndarray  # (rows, moving shapes)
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


def pack(
    robot: Robot, store: Store, items: Mapping[str, Item], rules: Rules, margins: Margins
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
    forms, table = store.forms([*robot.geometries, *(each.geometry for each in others)])
    first_capsules = len(robot.capsules) + np.arange(len(others))
    FORM.write(forms[parts:], first_capsule=first_capsules, capsule_count=1)
    capsules = np.concatenate([robot.capsules, FORM.read(forms[parts:], "bound")])
    poses, lower, upper = _place(robot, others, forms[parts:], worlds)
    bodies = [part.body for part in robot.parts]
    owners: list[str | int] = [*bodies, *(each.owner for each in others)]

    firsts = dict[int, int]()  # A moving link's geoms all get its first form as their `party`.
    parties = [firsts.setdefault(b, i) if robot.anchor(b) else i for i, b in enumerate(bodies)]
    FORM.write(forms, party=[*parties, *range(parts, len(forms))])

    # The checks, then the BVH of fixed forms that they point into, then the rules of both.
    boxes = zip(map(tuple, lower[: len(held)].tolist()), map(tuple, upper[: len(held)].tolist()))
    carried = [Held(str(x.owner), x.hold, box) for x, box in zip(held, boxes) if x.hold]
    listed = pair_table(robot, carried, rules)
    around = slice(len(held), -1)  # the fixed forms among `others`
    flat = len(planes) + sum(each.geometry.is_plane for each in fixed)
    entries = _entries(lower[around], upper[around], moving, flat)
    targets = listed.targets
    first = np.select([targets == OBSTACLES, targets == EVERYTHING], [1 + len(planes), 1], targets)
    end = np.where(targets < MOVING, len(entries), targets + 1)
    checks = CHECK.write(listed.rows.copy(), first_entry=first, end_entry=end)
    present = {form: x.present for form, x in enumerate(others, parts) if x.present is not None}
    pair_rules = PairRules(rules, margins, present, worlds)
    rule_lists = pair_rules.write_forms(forms, owners, moving, robot.exempt)
    if rules or margins or present:
        pair_rules.write_checks(checks, listed.pairs, rule_lists)

    self_checks = np.sum(targets == MOVING)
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
        poses,
        np.array(pair_rules.rows),
        rule_lists,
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
