"""`CellPlanner`: motions for several arms at once, which never meet."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ...collision import CollisionScene
from ...collision.arguments import unit_poses
from ...collision.snapshot.items import Item
from ...collision.snapshot.snapshot import Snapshot
from ...exceptions import InvalidArgument, choices
from ...model.kinematics import Kinematics
from ...runtime.inputs import numbers
from ...trajectory import Trajectory
from ...transforms import WxyzXyz, compose, inverse, rotate
from ..arguments import read_direction
from ..planner import MotionPlanner
from ..result import FOUND
from ..sequence.relocation import relocated
from ..sequence.segments import Moving, Segment, ToJoints, ToPose, Wait
from .outline import Outline
from .pairs import AWAY
from .schedule import Arm, schedule


class CellResult(NamedTuple):
    """The motions of all arms of a cell. They are clear of each other even if a goal has failed.

    Attributes:
        trajectories: By name. All begin at time 0 and last as long, and must run on one clock.
        failures: For each arm that does not reach its goal, why not.
    """

    success: bool
    message: str
    trajectories: dict[str, Trajectory]
    failures: dict[str, str]

    @property
    def duration(self) -> float:
        """The seconds until the last arm has arrived."""
        return max(each.duration for each in self.trajectories.values())

    @property
    def ends(self) -> dict[str, np.ndarray]:
        """Each arm's last configuration, from which a further call starts."""
        return {name: each.knots[-1, 0].copy() for name, each in self.trajectories.items()}


class _Station(NamedTuple):
    """An arm's planner, and its place in the cell."""

    planner: MotionPlanner
    scene: CollisionScene
    world: int
    base: WxyzXyz
    outline: Outline


class CellPlanner:
    """Plans for arms that share a cell, so that they move at once and keep their scenes' margins.

    Goals, and the obstacles that no arm holds, are read as poses in the cell's world. The i-th arm
    sees world i of its planner's scene.

    Args:
        planners: One for all arms, or one for each by name, as for different makes.
        base_poses: By name, each model's origin in the cell: wxyz_xyz, or a position alone.
    """

    def __init__(
        self, planners: MotionPlanner | Mapping[str, MotionPlanner], base_poses: Mapping[str, Any]
    ) -> None:
        if not (isinstance(base_poses, Mapping) and base_poses):
            raise InvalidArgument("base_poses must be a dict of poses by the arms' names")
        self.names = list(base_poses)
        by_name = planners if isinstance(planners, Mapping) else dict.fromkeys(self.names, planners)
        self._stations: dict[str, _Station] = {}
        for world, (name, planner) in enumerate(self._for_all(by_name, "planners").items()):
            if not (isinstance(planner, MotionPlanner) and (scene := planner.collisions)):
                raise InvalidArgument(f"{name!r} needs a MotionPlanner that checks collisions")
            base = tuple(unit_poses(name, base_poses[name])[0].tolist())
            outline = Outline(scene.snapshot.robot, planner.group, None)
            self._stations[name] = _Station(planner, scene, world, base, outline)

    def to_joints(self, q0: Mapping[str, Any], q1: Mapping[str, Any], **options: Any) -> CellResult:
        """Returns motions to joint positions. See `through`, and `MotionPlanner.to_joints`."""
        return self.through(q0, {k: [ToJoints(q)] for k, q in self._some(q1).items()}, **options)

    def to_pose(
        self, q0: Mapping[str, Any], poses: Mapping[str, Any], **options: Any
    ) -> CellResult:
        """Returns motions to poses of the tools. See `through`."""
        return self.through(q0, {k: [ToPose(x)] for k, x in self._some(poses).items()}, **options)

    def through(
        self,
        q0: Mapping[str, Any],
        segments: Mapping[str, Iterable[Segment]],
        *,
        keep_level: float | None = None,
        up: Any = (0.0, 0.0, 1.0),
        speed_scale: float = 1.0,
        acceleration_scale: float = 1.0,
    ) -> CellResult:
        """Returns motions through each arm's segments. The keywords are `MotionPlanner.through`'s.

        Args:
            q0: Every arm's configuration, by name. All start at rest.
            segments: By name: ways, lines, arcs and waits. An arm that is left out is not moved.
        """
        starts, goals, arms = self._configurations(q0), self._some(segments), []
        options = {"keep_level": keep_level, "speed_scale": speed_scale}
        options["acceleration_scale"] = acceleration_scale
        origin = inverse((1.0, 0.0, 0.0, 0.0, *self._stations[self.names[0]].base[4:]))
        for name, (planner, scene, world, base, outline) in self._stations.items():
            own, back = list(goals.get(name, ())), inverse(base)
            if name in goals:
                planner.check(own)
            if not all(isinstance(each, Moving | Wait) for each in own):
                raise InvalidArgument("in a cell, attach and detach parts between two calls")
            snapshot = _in_model(scene.snapshot, world, back)
            place = outline.holding(snapshot, world), compose(origin, base), starts[name]
            goal = [relocated(each, back) for each in own]
            turned = {**options, "up": rotate(back, read_direction(up, "up"))}
            arms.append(Arm(name, planner, snapshot, world, *place, goal, turned))
        schedule(arms)
        failures = {arm.name: arm.failure for arm in arms if arm.failure}
        message = "; ".join(f"{name!r}: {cause}" for name, cause in failures.items())
        duration = max(arm.ends_at for arm in arms)
        trajectories = {arm.name: arm.trajectory(duration) for arm in arms}
        return CellResult(not failures, message or FOUND, trajectories, failures)

    def attach(
        self, part: str, arm: str, link: str, q: Mapping[str, Any], touching: Iterable[str] = ()
    ) -> None:
        """Has an arm take a part where it is, which may be in another's hand. `q` is as `q0`."""
        rows, (_, scene, world, base, _) = self._configurations(q), self._station(arm)
        pose = compose(inverse(base), self.pose_of(part, rows, arm))
        with scene.edit():
            scene.detach(part, rows[arm], world)
            scene.move(part, pose, world)
            scene.attach(part, link, rows[arm], touching, world)
        self._put(part, AWAY)

    def detach(self, part: str, arm: str, q: Mapping[str, Any]) -> None:
        """Has an arm let go of a part. Unless another holds it too, it stays where it is at q."""
        rows, (_, scene, world, _, _) = self._configurations(q), self._station(arm)
        pose = self.pose_of(part, rows, arm)
        scene.detach(part, rows[arm], world)
        self._put(part, AWAY if self._holders(part) else pose)

    def pose_of(self, part: str, q: Mapping[str, Any], arm: str | None = None) -> WxyzXyz:
        """Returns an obstacle's wxyz_xyz in the cell, as `arm` or else the first arm knows it."""
        holders, name = self._holders(part), arm or self.names[0]
        name = name if name in holders or not holders else holders[0]
        _, scene, world, base, _ = self._station(name)
        link, pose = scene.placement(part, world)
        if link is None:
            return pose
        at = Kinematics(scene.snapshot.robot.joints, self._configurations(q)[name].tolist())
        return compose(base, compose(at.pose(scene.hold(link, ()).frame).wxyz_xyz(), pose))

    def _knowing(self, part: str) -> dict[str, _Station]:
        return {k: each for k, each in self._stations.items() if part in each.scene.snapshot.items}

    def _holders(self, part: str) -> list[str]:
        return [k for k, x in self._knowing(part).items() if x.scene.placement(part, x.world)[0]]

    def _put(self, part: str, pose: WxyzXyz) -> None:
        """Moves a part for the arms that do not hold it."""
        for each in self._knowing(part).values():
            each.scene.move(part, pose, each.world)

    def _station(self, name: str) -> _Station:
        self._some({name: None})
        return self._stations[name]

    def _some(self, values: Mapping[str, Any]) -> Mapping[str, Any]:
        """Returns a dict by name, or raises if it is none or names another arm."""
        if not isinstance(values, Mapping):
            raise InvalidArgument(f"expected a dict by the arms' names: {choices(self.names)}")
        for name in values.keys() - set(self.names):
            raise InvalidArgument(f"there is no arm {name!r}; the arms are {choices(self.names)}")
        return values

    def _for_all(self, values: Mapping[str, Any], what: str) -> dict[str, Any]:
        if missing := [name for name in self.names if name not in self._some(values)]:
            raise InvalidArgument(f"{what} must name every arm, and lacks {choices(missing)}")
        return {name: values[name] for name in self.names}

    def _configurations(self, q: Mapping[str, Any]) -> dict[str, np.ndarray]:
        rows = {k: numbers(x, "q", InvalidArgument) for k, x in self._for_all(q, "q").items()}
        for name, row in rows.items():
            nq = self._stations[name].planner.model.nq
            if row.shape != (nq,) or not np.isfinite(row).all():
                raise InvalidArgument(f"the q of {name!r} must be {nq} finite numbers")
        return {name: np.array(row, float) for name, row in rows.items()}


def _in_model(scene: Snapshot, world: int, back: WxyzXyz) -> Snapshot:
    """Returns one world of a scene, with its free obstacles moved from the cell into a model."""
    draft = scene.draft()
    for name, item in scene.items.merged().items():
        hold, pose = item.hold_in(world), item.pose_in(world)
        pose = pose if hold else compose(back, pose)
        draft.replace(name, item, Item(item.shape, item.size, item.geometry, pose, hold))
    return scene.after(draft).seen_from(world)
