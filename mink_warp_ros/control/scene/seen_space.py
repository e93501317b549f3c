"""All that the sensors have seen, as obstacles of the scene.

A reading goes into the *map*, which remembers, if it is known where the sensor and the robots were.
Any other is part of its source's *cloud*, which that source's next message replaces. Readings on
the robots go into neither. Those on known obstacles are kept but not shown, so they count again
once that obstacle is deleted.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from mink_warp_ros.collision.voxels.voxel_map import VoxelMap
from mink_warp_ros.control.scene.depth_images import DepthImage
from mink_warp_ros.control.scene.joint_history import JointHistory
from mink_warp_ros.control.scene.placement import Place, Placement, StampedFrame
from mink_warp_ros.control.scene.reach import Reach
from mink_warp_ros.control.scene.sightings import (
    Grasp,
    Holds,
    Reading,
    Sighting,
    points_of,
    without,
)
from mink_warp_ros.transforms import IDENTITY, WxyzXyz, compose, inverse, transform_points

MAP = "~/map"  # The map's name as an obstacle. A cloud has that of its source.

_NOISE = 0.01  # Metres by which a reading of a known obstacle may be off, beyond its voxel's size.
_SLACK = 0.25  # Metres that a base may travel before the map's bounds follow it.
_NOTHING = np.zeros((0, 3), np.float32)

_Mask = Callable[[np.ndarray], np.ndarray]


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
    """

    def __init__(
        self, placement: Placement, history: JointHistory, resolution: float, radius: float
    ) -> None:
        self.resolution, self.radius = resolution, radius
        self.map: VoxelMap | None = None
        self.voxels = 0
        self._placement, self._history = placement, history
        self._scene = scene = placement.editor.scene
        self._controller = placement.editor.controller
        self._robots = range(len(self._controller.q))
        self._reach = Reach(scene.snapshot.robot.joints)
        self._holds = Holds(scene, len(self._robots))
        self._origin, self._half_size = np.zeros(3), np.zeros(3)  # Of the map, in the world.
        self._clouds: dict[str, _Cloud] = {}
        self._shown: dict[str, tuple[np.ndarray, np.ndarray, float]] = {}  # See `_show`.
        self._shown_in = scene.snapshot, radius

    @property
    def is_outdated(self) -> bool:
        """Whether the scene or `radius` has changed since `show`. Any thread may ask."""
        has_points = self.map is not None or bool(self._clouds)
        return has_points and self._shown_in != (self._scene.snapshot, self.radius)

    def add(self, source: str, reading: Reading, sighting: Sighting) -> None:
        """Takes in one message, and shows the result."""
        self.notice_grasps()
        view, rest = sighting.view, _NOTHING
        if sighting.doubt or not view.is_sensor:
            rest = points_of(reading)
        else:
            self._remember(reading, sighting)
            if sighting.unsure:
                rest = points_of(reading)
                rest = without(rest, ~self._may_be_robots(sighting, view.poses[0], rest))
        if len(rest) or source in self._clouds or not view.is_sensor:
            self._replace_cloud(source, rest, sighting)
        self.show(streamed=True)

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
            if self.map is not None:
                padding = self._padding(self.map.radius)
                self.map.erase(partial(grasp.covers, scene, pose=self._pose, padding=padding))
            for cloud in self._clouds.values():
                pose = cloud.sighting.view.poses[robot]
                own = grasp.covers(scene, cloud.points, pose, self._padding())
                cloud.points = without(cloud.points, own)

    def show(self, streamed: bool = False) -> None:
        """Brings the scene's obstacles up to date with the map, the clouds and the known ones."""
        scene, radius = self._scene, self.radius
        is_news = self.is_outdated
        with scene.frozen():
            if self.map is not None:
                self.voxels = len(self.map)
                world = self._placement.find(StampedFrame(""))
                places = [place._replace(pose=compose(place.pose, self._pose)) for place in world]
                sizes = max(radius, self.map.radius), self._padding(self.map.radius)
                edits = [self._show(MAP, self.map.points, places, *sizes, is_news)]
            else:
                edits = []
            for name, cloud in self._clouds.items():
                places = self._as_they_stand(cloud.sighting.view.places)
                edits.append(
                    self._show(name, cloud.points, places, radius, self._padding(), is_news)
                )
        if any(edits):
            try:
                with self._placement.edit():
                    for edit in filter(None, edits):
                        edit()
            except Exception:
                self._shown.clear()
                raise
            self._placement.editor.announce(streamed)
        self._shown_in = scene.snapshot, radius

    def cover(self, bases: Sequence[WxyzXyz] = ()) -> VoxelMap:
        """Returns the map, with bounds around all that the robots can reach from these bases."""
        centres = np.array([self._centre(r, b) for r, b in enumerate(bases or self._bases())])
        radius = self._reach.radius(self._scene.snapshot)
        lower, upper = centres.min(axis=0) - radius, centres.max(axis=0) + radius
        old = self.map
        if old is not None and (abs([lower, upper] - self._origin) <= self._half_size).all():
            return old
        step = 16 * self.resolution  # So that voxels stay in place, even those that have grown.
        origin = step * np.round(0.5 * (lower + upper) / step)
        half_size = step * np.ceil((np.maximum(upper - origin, origin - lower) + _SLACK) / step)
        resolution = self.resolution if old is None else old.resolution
        new = VoxelMap(resolution, bounds=(-half_size, half_size))
        if old is not None:
            new.add_points(old.points + (self._origin - origin), None)
        self.map, self._origin, self._half_size = new, origin, half_size
        return new

    @property
    def _pose(self) -> WxyzXyz:
        """The map's, in the world."""
        return (*IDENTITY[:4], *self._origin.tolist())

    def _bases(self) -> list[WxyzXyz]:
        return [inverse(place.pose) for place in self._placement.find(StampedFrame(""))]

    def _centre(self, robot: int, base: WxyzXyz) -> np.ndarray:
        """Returns the centre of a robot's reach, in the frame that has its base at `base`."""
        return transform_points(base, self._reach.centre(self._controller.q[robot])[None])[0]

    def _padding(self, voxel_radius: float = _NOISE) -> float:
        """Returns the metres from a known obstacle within which a point is taken to be of it."""
        return voxel_radius + _NOISE

    def _remember(self, reading: Reading, sighting: Sighting) -> None:
        seen = self.cover(sighting.view.bases)
        pose, poses = compose(inverse(self._pose), sighting.view.poses[0]), [self._pose]
        sure = [robot for robot in self._robots if robot not in sighting.unsure]
        # A reading lies anywhere in its voxel, whose ball must not come near the robot either.
        padding = seen.radius + max(self.radius, seen.radius) + 0.5 * self._scene.margin
        of_parts = 2 * seen.radius + _NOISE

        def ignore(points: np.ndarray) -> np.ndarray:
            found = self._on_robots(sighting, sure, poses * len(self._robots), points, padding)
            found |= self._on_parts(sighting, poses * len(self._robots), points, of_parts)
            return found | self._may_be_robots(sighting, self._pose, points)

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
        if old and len(points) and not sighting.view.is_sensor:
            masked = [robot for robot in self._robots if old.sighting.states[robot] is not None]
            before = old.sighting.view.poses
            kept = without(
                old.points, ~self._on_robots(sighting, masked, before, old.points, padding)
            )
            kept = transform_points(compose(inverse(poses[0]), before[0]), kept)
        own = self._on_robots(sighting, self._robots, poses, points, padding)
        points = without(points, own | self._on_parts(sighting, poses, points, self._padding()))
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

    def _may_be_robots(self, sighting: Sighting, pose: WxyzXyz, points: np.ndarray) -> np.ndarray:
        """Returns which points, of a frame at `pose`, a robot in an unknown state could reach."""
        found = np.zeros(len(points), bool)
        for robot in sighting.unsure:
            found |= self._reaches(
                robot, compose(inverse(pose), sighting.view.bases[robot]), points
            )
        return found

    def _reaches(self, robot: int, base: WxyzXyz, points: np.ndarray) -> np.ndarray:
        offsets = points - self._centre(robot, base).astype(np.float32)
        squared = np.einsum("ij,ij->i", offsets, offsets)
        return np.asarray(squared < math.pow(self._reach.radius(self._scene.snapshot), 2))

    def _as_they_stand(self, places: Sequence[Place]) -> list[Place]:
        """Returns places that were found earlier, moved as the world has since for each robot."""
        world = self._placement.find(StampedFrame(""))
        return [
            now._replace(pose=compose(compose(now.pose, inverse(place.anchor_pose)), place.pose))
            if place.anchor == now.anchor and place.anchor_pose != now.anchor_pose
            else place
            for place, now in zip(places, world)
        ]

    def _show(
        self,
        name: str,
        points: np.ndarray,
        places: list[Place],
        radius: float,
        padding: float,
        has_scene_changed: bool,
    ) -> Callable[[], None] | None:
        """Returns the edit that makes an obstacle of the points that no known one explains, if any.

        A point is left out only if each robot that can reach it knows of an obstacle there.
        """
        scene, (before, was_hidden, old_radius) = self._scene, self._shown.get(name, (None,) * 3)
        before = before if name in scene.snapshot.items else None
        if points is before and not has_scene_changed:
            return None
        hidden, is_known = np.ones(len(points), bool), np.zeros(len(points), bool)
        for robot, place in enumerate(places):
            if hidden.any():
                with scene.frozen(world=robot):
                    own = scene.on_obstacles(transform_points(place.pose, points), padding)
                is_known |= own
                is_alone = len(places) == 1
                hidden &= (
                    own if is_alone else own | ~self._reaches(robot, inverse(place.pose), points)
                )
        hidden &= is_known
        self._shown[name] = points, hidden, radius
        if points is before and radius == old_radius and np.array_equal(hidden, was_hidden):
            return None
        shown = without(points, hidden)
        if len({place.pose for place in places}) == 1:  # Then the scene needs no pose for them.
            shown = transform_points(places[0].pose, shown)
            places = [place._replace(pose=IDENTITY) for place in places]

        def add(pose: WxyzXyz) -> None:
            scene.add_points(name, shown, radius)
            scene.move(name, pose)

        return partial(self._placement.put, name, places, IDENTITY, add)
