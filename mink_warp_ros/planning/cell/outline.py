"""`Outline`: an arm's links and held parts, as the other arms of its cell see them."""

import copy
import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from glass_kernels import jit

from ...collision.geometry import Geometry
from ...collision.robot.capsule_fit import bounding_capsule
from ...collision.robot.link_shapes import Part
from ...collision.robot.model import Robot
from ...collision.snapshot.placement import Hold, frame_and_box
from ...collision.snapshot.snapshot import Snapshot
from ...exceptions import NoCollisionShapes
from ...model.group import JointGroup
from ...model.joints import FREE, HINGE, SLIDE
from ...model.kinematics import Pose
from ...runtime.kernels import traced
from ...transforms import WxyzXyz
from .kernel import capsules

_MOST_STRIPS = 6  # capsules side by side around a flat part

Owner = str | int
"""What a capsule encloses, as the scene's rules name it: a held obstacle, or a link's body id."""


class Carried(NamedTuple):
    """An obstacle that the arm holds, and its wxyz_xyz in the link of `hold`."""

    geometry: Geometry
    hold: Hold
    pose: WxyzXyz


class Programs:
    """The kernels that place a model's bodies and capsules. Each compiles when first used."""

    def __init__(self, robot: Robot) -> None:
        self._joints = robot.joints

    @cached_property
    def poses(self) -> jit.Program:
        return jit.Program(traced(partial(capsules.trace_body_poses, self._joints), "links' poses"))

    @cached_property
    def placement(self) -> jit.Program:
        return jit.Program(traced(partial(capsules.trace_placement, self._joints), "swept space"))


_PROGRAMS = WeakKeyDictionary[Robot, Programs]()


class _Capsule(NamedTuple):
    owner: Owner
    row: list[float]  # of `Capsules.table`, but for the padding
    levers: list[float]
    reach: tuple[np.ndarray, float]  # the centre and radius of a sphere that it never leaves
    is_fixed: bool


class Capsules:
    """Capsules that together enclose an arm, whose `Outline.levers` are `longest`.

    Attributes:
        table: A row of `capsules.LOCAL_WIDTH` for each. `owners` has each one's `Owner`.
        is_fixed: For each, whether no joint of the model moves it.
    """

    def __init__(self, listed: Sequence[_Capsule], longest: np.ndarray) -> None:
        self.owners, rows, levers, _, is_fixed = zip(*listed)
        self.is_fixed = np.array(is_fixed)
        shares = np.max(levers / np.maximum(longest, 1e-12), axis=1)
        self.table = np.column_stack([rows, 0.5 * shares]).astype(np.float32)


class Outline:
    """Some links of a model, and what they hold. It is immutable.

    Args:
        group: The joints that the arm's motions move.
        bodies: The links that count. None stands for all.

    Attributes:
        parts: What the links hold, by name. `holding` gives an outline with other parts.
        fine: The capsules that the scene has fitted. `coarse` has one around those of each link.
        levers: For each coordinate of `group`, the most metres that a capsule moves per rad or m.
        others: The entries of q that move a link, and are not the group's.
        centre, radius: A sphere in the model's coordinates that the arm never leaves.
    """

    def __init__(self, robot: Robot, group: JointGroup, bodies: Collection[int] | None) -> None:
        self.robot, self.group = robot, group
        self.bodies = frozenset(range(robot.model.nbody) if bodies is None else bodies)
        self.programs = _PROGRAMS.setdefault(robot, Programs(robot))
        self._fine, self._coarse = list[_Capsule](), list[_Capsule]()
        links = [robot.links[geom] for geom in robot.numbers]
        for body in sorted(self.bodies & {link.part.body for link in links}):
            own = [link for link in links if link.part.body == body]
            rows = np.vstack([link.capsules[:, :7] for link in own])
            fine = [self._capsule(body, body, row) for row in rows]
            bound = self._capsule(body, body, np.array(bounding_capsule(rows[:, :6], rows[:, 6])))
            self._fine += fine
            levers = np.max([each.levers for each in (bound, *fine)], axis=0).tolist()
            self._coarse.append(bound._replace(levers=levers))  # Padded, it still holds them.
        if not self._fine:
            raise NoCollisionShapes("an arm of the cell has no link with a collision shape")
        moving = {j.leader or j for body in self.bodies for j in robot.joints.above(body)}
        self.others = np.array(sorted(i for j in moving - {*group.joints} for i in j.entries), int)
        self._enclose({})

    def holding(self, snapshot: Snapshot, world: int, known: Iterable["Outline"] = ()) -> "Outline":
        """Returns the outline with what its links hold in a world.

        That is itself, or one of the `known` outlines of the same links, if one fits.
        """
        parts = {
            name: Carried(item.geometry, hold, item.pose_in(world))
            for name, item in snapshot.contents.held.items()
            if item.geometry and (hold := item.hold_in(world)) and hold.frame.body in self.bodies
        }
        if same := next((each for each in (self, *known) if each.parts == parts), None):
            return same
        other = copy.copy(self)
        other._enclose(parts)
        return other

    def solids(self, q: np.ndarray, base: WxyzXyz) -> Iterator[tuple[Owner, Geometry, WxyzXyz]]:
        """Yields its true shapes, each with its pose at q if the model's origin is at `base`."""
        robot, out = self.robot, np.empty((1, 7 * self.robot.model.nbody), np.float32)
        arrays = {"q": np.array([q], np.float32), "base": np.array(base, np.float32), "out": out}
        self.programs.poses.run(arrays, 1)
        poses = out.reshape(-1, 7).tolist()
        for link, shape in zip(robot.parts, robot.geometries):
            if link.body in self.bodies:
                yield link.body, shape, tuple(poses[link.body])
        for name, (shape, hold, pose) in self.parts.items():
            anchor = Pose.from_wxyz_xyz(poses[robot.anchor(hold.frame.body)])
            placed = anchor.compose(Pose.from_rows(frame_and_box(shape, pose, hold)[0]))
            yield name, shape, tuple(placed.wxyz_xyz())

    def compile(self) -> None:
        """Compiles the kernels that place it."""
        _ = self.programs.poses, self.programs.placement

    def _enclose(self, parts: Mapping[str, Carried]) -> None:
        held = [
            self._capsule(name, self.robot.anchor(part.hold.frame.body), row)
            for name, part in parts.items()
            for row in _around(part)
        ]
        self.parts = parts
        self.levers = np.max([each.levers for each in self._fine + self._coarse + held], axis=0)
        self.fine = Capsules(self._fine + held, self.levers)
        self.coarse = Capsules(self._coarse + held, self.levers)
        spheres = [capsule.reach for capsule in self._fine + held]
        self.centre = max(spheres, key=lambda sphere: sphere[1])[0]
        self.radius = max(math.dist(centre, self.centre) + radius for centre, radius in spheres)

    def _capsule(self, owner: Owner, body: int, row: np.ndarray) -> _Capsule:
        """Returns the capsule whose row has its ends and its radius, in the frame of a body."""
        ends, levers = row[:6].reshape(2, 3), [0.0] * len(self.group)
        for dof, lever in self.robot.chains.levers(Part(body, ends)).items():
            if dof in self.group.source:
                coordinate, ratio = self.group.source[dof]
                levers[coordinate] += abs(ratio) * lever
        reach, is_fixed = self._reach(body, ends, row.item(6)), not self.robot.joints.above(body)
        return _Capsule(owner, [body, *row.tolist()], levers, reach, is_fixed)

    def _reach(self, body: int, ends: np.ndarray, radius: float) -> tuple[np.ndarray, float]:
        """Returns a sphere that holds a capsule at any q: its own, swept by each joint in turn."""
        model, rest = self.robot.model, self.robot.chains.rest
        centre = rest.xpos[body] + rest.xmat[body].reshape(3, 3) @ ends.mean(axis=0)
        radius += 0.5 * math.dist(*ends)
        for joint in self.robot.joints.above(body):
            anchor, axis = rest.xanchor[joint.id], rest.xaxis[joint.id]
            if joint.type == FREE or (joint.type == SLIDE and not joint.limited):
                return centre, math.inf
            if joint.type == SLIDE:
                middle = 0.5 * (joint.lower + joint.upper)
                centre = centre + (middle - model.qpos0[joint.qpos]) * axis
                radius += joint.upper - middle
            else:
                pivot = anchor + (joint.type == HINGE) * np.dot(centre - anchor, axis) * axis
                centre, radius = pivot, radius + math.dist(centre, pivot)
        return centre, radius


def _around(part: Carried) -> np.ndarray:
    """Returns (k, 7) capsules around a held part's box, in the frame of the link's anchor."""
    centre, halves, radius = np.array(part.geometry.box[:3]), *np.split(part.geometry.box[3:], [3])
    thin, wide, long = np.argsort(halves)
    strips = int(np.clip(round(halves[wide] / max(halves[thin], 1e-9)), 1, _MOST_STRIPS))
    across = (2 * np.arange(strips) + 1 - strips)[:, None] / strips * np.diag(halves)[wide]
    ends = centre + across[:, None] + np.outer((-1, 1), np.diag(halves)[long])
    frame = np.array(frame_and_box(part.geometry, part.pose, part.hold)[0])
    ends = ends @ frame[:9].reshape(3, 3).T + frame[9:]
    radii = np.full(strips, radius + math.hypot(halves[thin], halves[wide] / strips))
    return np.column_stack([ends.reshape(strips, 6), radii])
