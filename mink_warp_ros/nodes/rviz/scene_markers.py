"""The scene as the node believes it to be: markers for rviz, and `~/used_points`."""

import hashlib
import itertools
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from rclpy.node import Node
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header
from visualization_msgs.msg import Marker

from mink_warp_ros.collision import CollisionScene
from mink_warp_ros.collision.obstacles import Obstacle
from mink_warp_ros.exceptions import MinkWarpError
from mink_warp_ros.nodes.config.scene import link_frame
from mink_warp_ros.nodes.core.jobs import Jobs
from mink_warp_ros.nodes.messages.point_cloud import points_to_msg
from mink_warp_ros.nodes.rviz import shapes
from mink_warp_ros.transforms import WxyzXyz, compose, transform_points

MESSAGE_OBSTACLES = 30  # drawn anew for one robot in one message; the rest wait for their turn
MAX_DRAWN_POINTS = 100_000  # of one obstacle; a larger cloud is thinned evenly
_POINTS_PERIOD = 0.2  # s
_IDS = 3  # for each obstacle, since a capsule is three markers


class SceneMarkers:
    """The obstacles of one robot's world. Those that changed, are held or block come first."""

    def __init__(self, scene: CollisionScene, robot: int, files: "MeshFiles") -> None:
        self._scene, self._robot, self._files = scene, robot, files
        self._numbers: dict[str, int] = {}
        self._unused = itertools.count()
        self._drawn: dict[str, tuple[Obstacle, int]] = {}  # and its markers, longest ago first
        self._redraw_always: set[str] = set()  # These are drawn in every message.

    def draw(self, bodies: list[WxyzXyz], blocking: Collection[str]) -> Iterator[Marker]:
        """Markers with their ids. `bodies` are the poses of the robot's in the world frame."""
        with self._scene.frozen():
            present, drawn = self._scene.obstacles, self._drawn
            urgent = [*self._redraw_always, *(name for name in blocking if name in present)]
            changed = (n for n, it in present.items() if n not in drawn or drawn[n][0] is not it)
            turns = itertools.chain((n for n in drawn if n not in present), changed, drawn)
            for name in dict.fromkeys([*urgent, *itertools.islice(turns, MESSAGE_OBSTACLES)]):
                self._redraw_always.discard(name)
                if name not in self._numbers:
                    self._numbers[name] = _IDS * next(self._unused) % 2**31
                first, before = self._numbers[name], drawn.pop(name, (None, 0))[1]
                markers = []
                if name in present:
                    markers = self._of_obstacle(name, present[name], bodies, name in blocking)
                    drawn[name] = present[name], len(markers)
                else:
                    del self._numbers[name]
                    self._files.forget(name)
                markers += [Marker(action=Marker.DELETE) for _ in range(before - len(markers))]
                for number, marker in enumerate(markers, first):
                    marker.id = number
                    yield marker

    def _of_obstacle(
        self, name: str, obstacle: Obstacle, bodies: list[WxyzXyz], blocks: bool
    ) -> list[Marker]:
        if obstacle.shape == "points":
            return []
        link, pose = self._scene.placement(name, self._robot)
        uri = self._files.uri(name, obstacle.data) if obstacle.shape == "mesh" else ""
        if link or blocks or uri is None:
            self._redraw_always.add(name)
        if uri is None:
            return []
        colour = shapes.BLOCKING if blocks else shapes.HELD if link else shapes.OBSTACLE
        origin = _origin(self._scene, link, bodies)
        parts = shapes.parts([shapes.obstacle_shape(obstacle, pose, colour, uri)])
        return [shapes.placed(part.marker, compose(origin, part.pose)) for part in parts]


class MeshFiles:
    """Writes obstacles' meshes as files, which rviz loads once. That is a job, since it is slow."""

    def __init__(self, folder: Path, jobs: Jobs) -> None:
        self._folder, self._jobs = folder, jobs
        self._meshes: dict[str, Any] = {}
        self._paths: dict[str, Path] = {}
        self._writing = False

    def uri(self, name: str, mesh: tuple[np.ndarray, np.ndarray]) -> str | None:
        """Of the obstacle's latest mesh that has been written, if there is one."""
        if self._meshes.get(name) is not mesh[0] and not self._writing:
            self._writing = True
            try:
                self._jobs.submit(self._write(name, *mesh), self._finish)
            except MinkWarpError:  # Busy: the next call tries again.
                self._writing = False
        path = self._paths.get(name)
        return path.as_uri() if path else None

    def forget(self, name: str) -> None:
        self._meshes.pop(name, None)
        if path := self._paths.pop(name, None):
            path.unlink(missing_ok=True)

    def _write(self, name: str, vertices: np.ndarray, faces: np.ndarray) -> Iterator[None]:
        triangles = vertices[faces]
        digest = hashlib.sha256(name.encode() + triangles.tobytes()).hexdigest()
        path = self._folder / f"{digest}.stl"  # rviz never loads one URI twice.
        if self._paths.get(name) != path:
            shapes.write_stl(triangles, path)
            old, self._paths[name] = self._paths.get(name), path
            if old:
                old.unlink(missing_ok=True)
        self._meshes[name] = vertices
        yield from ()

    def _finish(self, _: BaseException | None) -> None:
        self._writing = False


class UsedPoints:
    """`~/used_points`: the centres of every obstacle that is made of points, in `world_frame`."""

    def __init__(
        self,
        node: Node,
        scene: CollisionScene,
        jobs: Jobs,
        world_frame: str,
        first_robot: Callable[[], list[WxyzXyz]],
    ) -> None:
        self._scene, self._jobs, self._bodies, self._busy = scene, jobs, first_robot, False
        self._header = Header(frame_id=world_frame)
        self._publisher = node.create_publisher(PointCloud2, "~/used_points", 1)
        node.create_timer(_POINTS_PERIOD, self._start)

    def _start(self) -> None:
        if self._publisher.get_subscription_count() and not self._busy:
            self._busy = True
            try:
                self._jobs.submit(self._publish(self._bodies()), self._finish)
            except MinkWarpError:  # Busy: the next turn tries again.
                self._busy = False

    def _publish(self, bodies: list[WxyzXyz]) -> Iterator[None]:
        clouds = [np.empty((0, 3))]
        with self._scene.frozen():
            for name, obstacle in self._scene.obstacles.items():
                if obstacle.shape == "points":
                    link, pose = self._scene.placement(name, 0)
                    points = obstacle.data[:: len(obstacle.data) // MAX_DRAWN_POINTS + 1]
                    origin = _origin(self._scene, link, bodies)
                    clouds.append(transform_points(compose(origin, pose), points))
        self._publisher.publish(points_to_msg(np.concatenate(clouds), self._header))
        yield from ()

    def _finish(self, _: BaseException | None) -> None:
        self._busy = False


def _origin(scene: CollisionScene, link: str | None, bodies: list[WxyzXyz]) -> WxyzXyz:
    """The pose in the world frame of what an obstacle's own pose is relative to."""
    if link is None:
        return bodies[0]
    frame = link_frame(scene.model, link)
    return compose(bodies[frame.body], (*frame.wxyz, *frame.position))
