"""All that the sensors have seen, as obstacles of the scene.

A reading goes into the *map*, which remembers, if it is known where the sensor and the robots were.
Any other is part of its source's *cloud*, which that source's next message replaces. Readings on
the robots go into neither. Those on known obstacles are kept but not shown, so they count again
once that obstacle is deleted.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from mink_warp_ros.collision.voxels.voxel_map import VoxelMap
from mink_warp_ros.control.scene.depth_images import DepthImage
from mink_warp_ros.control.scene.joint_history import JointHistory
from mink_warp_ros.control.scene.placement import Place, Placement, StampedFrame
from mink_warp_ros.control.scene.reach import Reach
from mink_warp_ros.control.scene.seen_names import MAP
from mink_warp_ros.control.scene.seen_obstacles import Seen, SeenObstacles
from mink_warp_ros.control.scene.sightings import (
    Grasp,
    Holds,
    Reading,
    Sighting,
    is_empty,
    points_of,
    without,
)
from mink_warp_ros.transforms import IDENTITY, WxyzXyz, compose, inverse, transform_points

_NOISE = 0.01  # Metres by which a reading of a known obstacle may be off, beyond its voxel's size.
_CLOUD_PADDING = 2 * _NOISE  # The same for a cloud, with the default radius of its balls.
_ORIGIN_STEP = 4096  # Voxels. The map moves by multiples of this, so its voxels stay in place.
_SLACK = 0.25  # Metres that a base may travel before the map's bounds follow it.
_NOTHING = np.zeros((0, 3), np.float32)


@dataclass(eq=False)
class _Cloud:
    """(n, 3) points in the frame of their sighting."""

    points: np.ndarray
    sighting: Sighting


class SeenSpace:
    """The map and the clouds. Only the scene editor's worker may call its methods.

    Attributes:
        radius: The least radius of the ball around each point, in metres. It may be assigned.
        map: None until it is first needed. Its axes are the world's, moved to near the robots.
        voxels: How many the map holds.
        unshown: How many messages have been added since the last `show`.
    """

    def __init__(
        self, placement: Placement, history: JointHistory, resolution: float, radius: float
    ) -> None:
        self.resolution, self.radius = resolution, radius
        self.map: VoxelMap | None = None
        self.voxels = self.unshown = 0
        self._placement, self._history = placement, history
        self._scene = scene = placement.editor.scene
        self._robots = range(len(placement.editor.controller.q))
        self._reach = Reach(scene, placement.editor.controller.q)
        self._holds = Holds(scene, len(self._robots))
        self._origin = np.zeros(3)  # Of the map, in the world.
        self._clouds: dict[str, _Cloud] = {}
        self._obstacles = SeenObstacles(placement, self._reach)
        self._shown_radius = radius

    @property
    def is_outdated(self) -> bool:
        """Whether anything has changed since `show`, the scene too. Any thread may ask."""
        if self.map is None and not self._clouds:
            return False
        is_edited = self._obstacles.shown_in is not self._scene.snapshot
        return bool(self.unshown) or is_edited or self._shown_radius != self.radius

    def add(self, source: str, reading: Reading, sighting: Sighting) -> None:
        """Takes in one message. It counts from the next `show`."""
        self.notice_grasps()
        view, rest = sighting.view, _NOTHING
        if is_empty(reading) and source in self._clouds:
            self._clouds[source].points = _NOTHING
        if not sighting.is_placed:
            rest = points_of(reading)
        else:
            self._remember(reading, sighting)
            if sighting.unsure:
                rest = points_of(reading)
                rest = without(
                    rest, ~self._in_reach(sighting, sighting.unsure, view.poses[0], rest)
                )
        if len(rest) or source in self._clouds or not view.is_sensor:
            self._replace_cloud(source, rest, sighting)
        self.unshown += 1

    def clear(self) -> None:
        """Forgets all that was seen."""
        if self.map is not None:
            self.map = None
            self.cover()
        for cloud in self._clouds.values():
            cloud.points = _NOTHING
        self.show()

    def notice_grasps(self) -> None:
        """Forgets what was seen of the parts that robots have taken since the last call."""
        scene = self._scene
        for robot, parts in self._holds.update(self._history.clock()).items():
            if (q := self._history.latest(robot)) is None:
                continue
            grasp = Grasp(robot, q, self._bases()[robot], parts, scene.snapshot)
            self._holds.note(grasp)
            if (seen := self.map) is not None:
                where = scene, seen.points, self._pose, seen.radius + _NOISE
                seen.erase(grasp.covers(*where))
                radius = max(self.radius, seen.radius)
                seen.add_points(grasp.support(*where, radius, seen.resolution), None)
            for cloud in self._clouds.values():
                where = scene, cloud.points, cloud.sighting.view.poses[robot], _CLOUD_PADDING
                support = grasp.support(*where, self.radius, 0.5 * _NOISE)
                cloud.points = np.vstack([without(cloud.points, grasp.covers(*where)), support])

    def show(self, streamed: bool = False) -> None:
        """Brings the scene's obstacles up to date with the map, the clouds and the known ones."""
        radius, everything = self.radius, []
        if (seen := self.map) is not None:
            self.voxels = len(seen)
            world = self._placement.find(StampedFrame(""))
            places = [place._replace(pose=compose(place.pose, self._pose)) for place in world]
            sizes = max(radius, seen.radius), seen.radius + _NOISE
            everything.append(Seen(MAP, seen.points, places, *sizes))
        for name, cloud in self._clouds.items():
            places = self._as_they_stand(cloud.sighting.view.places)
            everything.append(Seen(name, cloud.points, places, radius, _CLOUD_PADDING))
        if self._obstacles.show(everything):
            self._placement.editor.announce(streamed)
        self._shown_radius, self.unshown = radius, 0

    def cover(self, bases: Sequence[WxyzXyz] = ()) -> VoxelMap:
        """Returns the map, with bounds around all that the robots can reach from these bases."""
        centres = np.vstack(
            [self._reach.centres(r, b) for r, b in enumerate(bases or self._bases())]
        )
        radius = self._reach.radius()
        lower, upper = centres.min(axis=0) - radius, centres.max(axis=0) + radius
        old = self.map
        if old is not None:
            least, most = old.bounds + self._origin
            if (least <= lower).all() and (upper <= most).all():
                return old
        step = _ORIGIN_STEP * self.resolution
        origin = step * np.round(0.5 * (lower + upper) / step)
        slack = self.resolution if old is None else _SLACK
        box = np.array([lower - slack, upper + slack]) - origin
        if old is not None and (origin == self._origin).all():
            old.bounds = box
            return old
        resolution = self.resolution if old is None else old.resolution
        new = VoxelMap(resolution, bounds=box)
        if old is not None:
            new.add_points(old.points + (self._origin - origin), None)
        self.map, self._origin = new, origin
        return new

    @property
    def _pose(self) -> WxyzXyz:
        """The map's, in the world."""
        return (*IDENTITY[:4], *self._origin.tolist())

    def _bases(self) -> list[WxyzXyz]:
        return [inverse(place.pose) for place in self._placement.find(StampedFrame(""))]

    def _remember(self, reading: Reading, sighting: Sighting) -> None:
        seen = self.cover(sighting.view.bases)
        pose = compose(inverse(self._pose), sighting.view.poses[0])
        poses = [self._pose] * len(self._robots)
        sure = [robot for robot in self._robots if robot not in sighting.unsure]
        # A reading lies anywhere in its voxel, whose ball must not come near the robot either.
        padding = seen.radius + max(self.radius, seen.radius) + 0.5 * self._scene.margin
        of_parts = 2 * seen.radius + _NOISE

        def ignore(points: np.ndarray) -> np.ndarray:
            found = self._on_robots(sighting, sure, poses, points, padding)
            found |= self._on_parts(sighting, poses, points, of_parts)
            found |= self._in_reach(sighting, sighting.unsure, self._pose, points)
            return np.asarray(found | ~self._in_reach(sighting, sure, self._pose, points))

        if isinstance(reading, DepthImage):
            seen.add_depth(reading.depth, reading.intrinsics, pose, ignore=ignore)
        elif reading.size:
            points = transform_points(pose, np.moveaxis(reading, -1, 0).reshape(3, -1).T)
            seen.add_points(points.reshape(reading.shape), pose[4:], ignore=ignore)

    def _replace_cloud(self, source: str, points: np.ndarray, sighting: Sighting) -> None:
        """Keeps what a robot is now too near to tell from itself, if that was seen before."""
        poses, old = sighting.view.poses, self._clouds.get(source)
        # A robot keeps half a margin from every ball, so whatever is nearer is the robot itself.
        padding = self.radius + 0.5 * self._scene.margin
        kept = _NOTHING
        if old and not sighting.is_placed:
            masked = [robot for robot in self._robots if old.sighting.states[robot] is not None]
            before = old.sighting.view.poses
            kept = without(
                old.points, ~self._on_robots(sighting, masked, before, old.points, padding)
            )
            kept = transform_points(compose(inverse(poses[0]), before[0]), kept)
        own = self._on_robots(sighting, self._robots, poses, points, padding)
        points = without(points, own | self._on_parts(sighting, poses, points, _CLOUD_PADDING))
        self._clouds[source] = _Cloud(np.vstack([points, kept]) if len(kept) else points, sighting)

    def _on_robots(
        self,
        sighting: Sighting,
        robots: Iterable[int],
        poses: Sequence[WxyzXyz],
        points: np.ndarray,
        padding: float,
    ) -> np.ndarray:
        """Returns which points, of a frame at `poses`, were on these robots or what they held."""
        scene, found = self._scene, np.zeros(len(points), bool)
        then = self._holds.since(sighting.time)[0]
        for robot in robots:
            if len(points) and (q := sighting.states[robot]) is not None:
                pose = compose(inverse(sighting.view.bases[robot]), poses[robot])
                with scene.as_in(then.seen_from(robot)):
                    found |= scene.on_robot(transform_points(pose, points), q, padding)
        return found

    def _on_parts(
        self, sighting: Sighting, poses: Sequence[WxyzXyz], points: np.ndarray, padding: float
    ) -> np.ndarray:
        """Returns which points are of parts that have been taken since they were seen."""
        found = np.zeros(len(points), bool)
        for grasp in self._holds.since(sighting.time)[1]:
            found |= grasp.covers(self._scene, points, poses[grasp.robot], padding)
        return found

    def _in_reach(
        self, sighting: Sighting, robots: Iterable[int], pose: WxyzXyz, points: np.ndarray
    ) -> np.ndarray:
        """Returns which points, of a frame at `pose`, any of these robots could have reached."""
        found = np.zeros(len(points), bool)
        for robot in robots:
            base = compose(inverse(pose), sighting.view.bases[robot])
            found |= self._reach.contains(robot, base, points)
        return found

    def _as_they_stand(self, places: Sequence[Place]) -> list[Place]:
        """Returns places that were found earlier, moved as the world has since for each robot."""
        world = self._placement.find(StampedFrame(""))
        return [
            now._replace(pose=compose(compose(now.pose, inverse(place.anchor_pose)), place.pose))
            if place.anchor == now.anchor and place.anchor_pose != now.anchor_pose
            else place
            for place, now in zip(places, world)
        ]
