"""The mounting plane, above which moves stay where they can while a scene has no obstacles.

The plane is an obstacle in a private copy of the scene's snapshot. So no kernel knows of it, and no
other query sees it.
"""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import mujoco
import numpy as np

from ..collision.geometry import PLANE
from ..collision.robot.model import Robot
from ..collision.snapshot.items import Item
from ..collision.snapshot.rules import ALLOWED, changed_margin
from ..collision.snapshot.snapshot import Snapshot
from ..model.joints import HINGE, SLIDE, Joint
from ..trajectory import Trajectory
from .result import NotPlanned

if TYPE_CHECKING:
    from .launcher import Conditions, Launcher

Plan = TypeVar("Plan", bound=Trajectory)

_MARGIN = 0.01  # metres that links keep from the plane, unless the scene's margin is less
_SHARE = 1 / 3  # of the time that is left, for a try above the plane
_SEARCHES = 3  # the most searches in that try, so that a long timeout is not waited out
_STEP = 1e-3  # metres; a plane is lowered by whole steps
_ALONG = 0.7  # cosine; above it, the first hinge lies off the base's origin along its axis
_ALIGNED = 1e-3  # rad; allows for a right angle that a file gives as 1.571


class Plane(NamedTuple):
    """The mounting plane of one arm, and the bodies whose height above it can change."""

    point: np.ndarray
    normal: np.ndarray
    bodies: frozenset[int]


class MountingPlanes:
    """The mounting planes of a planner's arms. A model that has a floor of its own needs none."""

    def __init__(self, launcher: Launcher) -> None:
        self._launcher, self.planes = launcher, list[Plane]()
        # The last snapshot that was asked about, and the answer.
        self._last: tuple[Callable[[], Snapshot | None], Snapshot | None] | None = None
        if launcher.scene:
            robot = launcher.scene.snapshot.robot
            chains = [robot.joints.above(tool.body) for tool in launcher.space.tools]
            roots = dict.fromkeys(chain[-1] for chain in chains if chain and not robot.planes)
            self.planes = [_plane_under(robot, root) for root in roots]

    def snapshot(self) -> Snapshot | None:
        """Returns the scene's present snapshot plus the planes, or None if it has obstacles."""
        scene, last = self._launcher.scene, self._last
        if not (scene and self.planes):
            return None
        if last is None or last[0]() is not scene.snapshot:
            snapshot = scene.snapshot
            above = None if _has_obstacles(snapshot) else self._with_planes(snapshot, 0.0)
            last = self._last = weakref.ref(snapshot), above
        return last[1]

    def prefer(
        self, conditions: Conditions, plan: Callable[[Conditions], Plan]
    ) -> tuple[Plan, str]:
        """Returns `plan(conditions)`, made above the planes if possible, and a remark.

        If an end is below a plane, the move goes no deeper than that where it can. The scene must
        be frozen. The remark is empty, or a clause which says that the planes had to be left out.
        """
        scene, above = self._launcher.scene, self.snapshot()
        if not (scene and above):
            return plan(conditions), ""
        few_searches = conditions._replace(searches=_SEARCHES)
        with suppress(NotPlanned), scene.as_in(above):
            return plan(few_searches.within(_SHARE)), ""
        found = plan(conditions)
        with scene.as_in(above):
            depth = self._depth(conditions.q0, found.knots[-1, 0])
        if depth > 0.0 and not self._launcher.is_late(conditions.improve_until):
            lowered = self._with_planes(scene.snapshot, depth + min(_MARGIN, scene.margin))
            with suppress(NotPlanned), scene.as_in(lowered):
                return plan(few_searches.within(_SHARE)), ""
        return found, "it may pass below the mounting plane"

    def _depth(self, q0: np.ndarray, goal: np.ndarray) -> float:
        """Returns the metres, in whole steps, by which the planes must sink to clear both ends."""
        space, scene = self._launcher.space, self._launcher.scene
        assert scene
        joints = [joint.id for joint in space.group.joints]
        ends = q0, space.configuration(goal, q0)
        least = min(scene.nearest(q, joints=joints)[0] for q in ends)
        return _STEP * math.ceil(0.1 - least / _STEP) if least < _STEP else 0.0

    def _with_planes(self, snapshot: Snapshot, depth: float) -> Snapshot:
        """Returns a copy of a snapshot with the planes as obstacles, `depth` metres lower."""
        draft, row = snapshot.draft(), _row(snapshot)
        holds = {name: item.hold_in(row) for name, item in draft.held.items()}
        bodies: dict[str | int, int] = {part.body: part.body for part in snapshot.robot.parts}
        bodies |= {name: hold.frame.body for name, hold in holds.items() if hold}
        for i, plane in enumerate(self.planes):
            name, pose = f"\0mounting plane {i}", np.zeros(7)
            mujoco.mju_quatZ2Vec(pose[:4], plane.normal)
            pose[4:] = plane.point - depth * plane.normal
            draft.replace(name, None, Item("plane", (), PLANE, tuple(pose.tolist())))
            for owner, body in bodies.items():
                pair = frozenset((name, owner))
                if body not in plane.bodies:
                    draft.set_rule(pair, ALLOWED)
                elif draft.margin > _MARGIN:
                    draft.set_pair_margin(pair, changed_margin(None, _MARGIN, None))
        return snapshot.after(draft).seen_from(row)


def _row(snapshot: Snapshot) -> int:
    """Returns the world of a batch that a planner sees in this snapshot."""
    return snapshot.view[1] if snapshot.view else 0


def _has_obstacles(snapshot: Snapshot) -> bool:
    """Returns whether there are any. Held objects and clouds with no points do not count."""
    row = _row(snapshot)
    return any(item.geometry and not item.hold_in(row) for item in snapshot.items.each())


def _plane_under(robot: Robot, root: Joint) -> Plane:
    """Returns the mounting plane: the xy plane of the link that carries an arm's first joint.

    If that is a hinge which lies off the link's origin along its own axis, that direction is up
    instead: some CAD exports have y up.
    """
    rest, base = robot.chains.rest, robot.model.body_parentid[root.body]
    point, normal = rest.xpos[base].copy(), rest.xmat[base, 2::3].copy()
    offset = rest.xanchor[root.id] - point
    height = float(offset @ rest.xaxis[root.id])
    if root.type == HINGE and abs(height) > _ALONG * np.linalg.norm(offset) > 0.0:
        normal = math.copysign(1.0, height) * rest.xaxis[root.id]
    return Plane(point, normal, frozenset(_lifted_bodies(robot, root, normal)))


def _lifted_bodies(robot: Robot, root: Joint, normal: np.ndarray) -> Iterator[int]:
    """Yields the bodies that `root` moves, except those whose height cannot change."""

    def keeps_height(joint: Joint) -> bool:
        axis = robot.chains.rest.xaxis[joint.id]
        if joint.type == HINGE:
            return bool(np.linalg.norm(np.cross(axis, normal)) < _ALIGNED)
        return joint.type == SLIDE and abs(axis @ normal) < _ALIGNED

    for body in range(robot.model.nbody):
        joints = robot.joints.above(body)
        if root in joints and not all(map(keeps_height, joints)):
            yield body
