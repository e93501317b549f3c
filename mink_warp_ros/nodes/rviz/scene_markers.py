"""The scene as the node believes it to be: markers for rviz, and `~/used_points`."""

import hashlib
import itertools
import math
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future
from pathlib import Path
from typing import Any

import numpy as np
from rclpy.node import Node
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header
from visualization_msgs.msg import Marker

from mink_warp_ros.collision import CollisionScene
from mink_warp_ros.collision.obstacles import Obstacle
from mink_warp_ros.drawing import obstacle_shape, write_stl
from mink_warp_ros.nodes.config.scene import link_frame
from mink_warp_ros.nodes.messages.point_cloud import points_to_msg
from mink_warp_ros.nodes.rviz import shapes
from mink_warp_ros.nodes.rviz.refresh import Turns
from mink_warp_ros.planning.cell.pairs import is_away
from mink_warp_ros.runtime.workers import Workers
from mink_warp_ros.transforms import WxyzXyz, compose, transform_points

MESSAGE_OBSTACLES = 30  # Redrawn for one robot in one message. The rest wait for their turn.
_MESSAGE_CHANGES = 20  # Of those, out of turn. The others keep the rest from expiring.
MAX_DRAWN_POINTS = 100_000  # In one obstacle. A larger cloud is thinned evenly.
_POINTS_PERIOD = 0.2  # Seconds.
_IDS = 3  # Marker ids for each obstacle, since a capsule is three markers.


class SceneMarkers:
    """The markers of one robot's obstacles. Those that changed, are held or block come first."""

    def __init__(self, scene: CollisionScene, robot: int, files: "MeshFiles") -> None:
        self._scene = scene
        self._robot = robot
        self._files = files
        self._unused_ids = (number % 2**31 for number in itertools.count(0, _IDS))
        # Each obstacle as it was drawn, its first id, and its number of markers.
        self._drawn: dict[str, tuple[Obstacle, int, int]] = {}
        self._redraw_always: set[str] = set()
        self._turns = Turns[str]()
        self.rounds = 1  # The number of messages that it takes to draw every obstacle.

    def draw(self, bodies: list[WxyzXyz], blocking: Collection[str]) -> Iterator[Marker]:
        """Yields one message's markers. `bodies` holds each body's pose in the world frame."""
        with self._scene.frozen():
            present, drawn = self._scene.obstacles, self._drawn
            self.rounds = max(math.ceil(len(present) / MESSAGE_OBSTACLES), 1)
            urgent = [*self._redraw_always, *(name for name in blocking if name in present)]
            changed = (n for n, it in present.items() if n not in drawn or drawn[n][0] is not it)
            news = itertools.chain((n for n in drawn if n not in present), changed)
            first_served = list(itertools.islice(news, _MESSAGE_CHANGES))
            turns = itertools.chain(first_served, self._turns.of(present))
            for name in dict.fromkeys([*urgent, *itertools.islice(turns, MESSAGE_OBSTACLES)]):
                self._redraw_always.discard(name)
                _, first, before = drawn.pop(name, None) or (None, next(self._unused_ids), 0)
                markers = []
                if name in present:
                    markers = self._markers(name, present[name], bodies, name in blocking)
                    drawn[name] = present[name], first, len(markers)
                else:
                    self._files.forget(name)
                markers += [Marker(action=Marker.DELETE) for _ in range(before - len(markers))]
                for number, marker in enumerate(markers, first):
                    marker.id = number
                    yield marker

    def _markers(
        self, name: str, obstacle: Obstacle, bodies: list[WxyzXyz], blocks: bool
    ) -> list[Marker]:
        if obstacle.shape == "points":
            return []
        link, pose = self._scene.placement(name, self._robot)
        if is_away(pose):  # Its holder draws it.
            self._redraw_always.add(name)
            return []
        uri = self._files.uri(name, obstacle.data) if obstacle.shape == "mesh" else ""
        if link or blocks or uri is None:
            self._redraw_always.add(name)
        if uri is None:
            return []
        colour = shapes.BLOCKING if blocks else shapes.HELD if link else shapes.OBSTACLE
        origin = _origin(self._scene, link, bodies)
        parts = shapes.parts([obstacle_shape(obstacle, pose, colour, uri)])
        return [shapes.placed(part.marker, compose(origin, part.pose)) for part in parts]


class MeshFiles:
    """Obstacles' meshes as files, which rviz loads once. A worker writes them, one at a time."""

    def __init__(self, folder: Path, worker: Workers) -> None:
        self._folder = folder
        self._worker = worker
        self._meshes: dict[str, Any] = {}  # By obstacle: the vertices that were last written.
        self._paths: dict[str, Path] = {}
        self._writing: Future[None] | None = None

    def uri(self, name: str, mesh: tuple[np.ndarray, np.ndarray]) -> str | None:
        """Returns the obstacle's latest file, if it has one, and has a changed mesh written."""
        if self._meshes.get(name) is not mesh[0] and (not self._writing or self._writing.done()):
            self._meshes[name] = mesh[0]
            self._writing = self._worker.submit(self._write, name, *mesh)
        path = self._paths.get(name)
        return path.as_uri() if path else None

    def forget(self, name: str) -> None:
        """Deletes the file of an obstacle that has gone."""
        self._meshes.pop(name, None)
        if path := self._paths.pop(name, None):
            path.unlink(missing_ok=True)

    def _write(self, name: str, vertices: np.ndarray, faces: np.ndarray) -> None:
        triangles = vertices[faces]
        digest = hashlib.sha256(name.encode() + triangles.tobytes()).hexdigest()
        path = self._folder / f"{digest}.stl"  # rviz never loads one URI twice.
        if self._paths.get(name) != path:
            write_stl(triangles, path)
            old, self._paths[name] = self._paths.get(name), path
            if old:
                old.unlink(missing_ok=True)


class UsedPoints:
    """`~/used_points`: the centres of every obstacle that is made of points.

    Args:
        first_robot: Returns the poses of that robot's bodies, in the frame of `header`.
    """

    def __init__(
        self,
        node: Node,
        scene: CollisionScene,
        worker: Workers,
        header: Header,
        first_robot: Callable[[], list[WxyzXyz]],
    ) -> None:
        self._scene = scene
        self._worker = worker
        self._header = header
        self._bodies = first_robot
        self._sending: Future[None] | None = None
        self._publisher = node.create_publisher(PointCloud2, "~/used_points", 1)
        node.create_timer(_POINTS_PERIOD, self._start)

    def _start(self) -> None:
        is_idle = not self._sending or self._sending.done()
        if is_idle and self._publisher.get_subscription_count():
            self._sending = self._worker.submit(self._publish, self._bodies())

    def _publish(self, bodies: list[WxyzXyz]) -> None:
        clouds = [np.empty((0, 3))]
        with self._scene.frozen():
            for name, obstacle in self._scene.obstacles.items():
                if obstacle.shape == "points":
                    link, pose = self._scene.placement(name, 0)
                    points = obstacle.data[:: len(obstacle.data) // MAX_DRAWN_POINTS + 1]
                    origin = _origin(self._scene, link, bodies)
                    clouds.append(transform_points(compose(origin, pose), points))
        self._publisher.publish(points_to_msg(np.concatenate(clouds), self._header))


def _origin(scene: CollisionScene, link: str | None, bodies: list[WxyzXyz]) -> WxyzXyz:
    """Returns the world pose of an obstacle's parent: its link, or else the model's origin."""
    if link is None:
        return bodies[0]
    frame = link_frame(scene.model, link)
    return compose(bodies[frame.body], (*frame.wxyz, *frame.position))
