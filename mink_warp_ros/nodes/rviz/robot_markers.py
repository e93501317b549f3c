"""`~/markers`: each robot with its targets, trails, plans and status, and the obstacles."""

import math
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import mujoco
import numpy as np
from builtin_interfaces.msg import Duration
from geometry_msgs.msg import Point
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from std_msgs.msg import Header
from visualization_msgs.msg import Marker, MarkerArray

from mink_warp_ros.collision import CollisionScene
from mink_warp_ros.control.status import Code
from mink_warp_ros.nodes.core.frames import FrameLocator
from mink_warp_ros.nodes.messages.geometry import pose_to_msg
from mink_warp_ros.nodes.rviz import shapes
from mink_warp_ros.nodes.rviz.captions import caption
from mink_warp_ros.nodes.rviz.refresh import LIFETIME, Deletions, Turns, deletion, sparingly
from mink_warp_ros.nodes.rviz.scene_markers import MeshFiles, SceneMarkers, UsedPoints
from mink_warp_ros.runtime.workers import Workers
from mink_warp_ros.transforms import WxyzXyz

TOPIC = "~/markers"
RATE = 20.0  # Hz.
TRAIL_POINTS = 150
TRAIL_SPACING = 0.005  # Metres between two points of a trail, at least.

# Robots are added to a message until it has this many markers, and the rest wait for the next one.
# That bounds how long drawing a large fleet can delay the control loop.
MESSAGE_MARKERS = 80

_GREY, _ORANGE, _RED = (0.6, 0.6, 0.6, 0.8), (1.0, 0.55, 0.0, 0.8), (0.9, 0.1, 0.1, 0.8)
_CYAN, _YELLOW = (0.2, 0.9, 0.9, 1.0), (1.0, 0.85, 0.2, 1.0)
GHOST_COLOURS = {"goal": (0.2, 0.9, 0.9, 0.35), "preview": (1.0, 1.0, 1.0, 0.2)}
_SAME_POSE = 1e-3  # Metres or quaternion units. A ghost leaves out a link that is where it is.
_LETTERS = 0.045  # Metres: the height of a caption's letters. A fleet is seen from further away.
STATUS_COLOURS = {
    Code.WAITING: _GREY,
    Code.TRACKING: (0.15, 0.5, 1.0, 0.8),
    Code.REACHED: (0.1, 0.8, 0.2, 0.8),
    Code.UNREACHABLE: _RED,
    Code.AT_LIMIT: _ORANGE,
    Code.NEAR_SINGULARITY: _ORANGE,
    Code.BLOCKED: _RED,
    Code.STALE: _GREY,
    Code.PAUSED: _GREY,
    Code.REJECTED: (0.8, 0.2, 0.8, 0.8),
}


class Remarks(NamedTuple):
    """What is drawn around one robot.

    Attributes:
        sentences: Those to show above it.
        pair: The names of the two things that block it, if any do.
        paths: The planned way of each frame, in the model's coordinates.
        ghosts: Its (nq,) configuration, by names of `GHOST_COLOURS`.
    """

    sentences: Sequence[str] = ()
    pair: Sequence[str] = ()
    paths: Sequence[list[Point]] = ()
    ghosts: Mapping[str, np.ndarray] = {}


class RobotView(NamedTuple):
    """The state to draw, of R robots with F frames each. Poses are in the model's coordinates.

    Attributes:
        q: (R, nq).
        tips: (R, F, 7), where the frames are. NaN where that is not known.
        targets: (R, F, 7), NaN where there is none.
        codes: (R, F), the status that goes with each frame.
        remarks: Returns those of a robot. It is called only for the robots that are drawn.
    """

    q: np.ndarray
    tips: np.ndarray
    targets: np.ndarray
    codes: Sequence[Sequence[Code]]
    remarks: Callable[[int], Remarks] = lambda _: Remarks()
    shows_capsules: bool = False


class RobotMarkers:
    """Publishes `~/markers`, in the locator's world frame, so that rviz needs no TF.

    Args:
        snapshot: Returns the state to draw. It is called only while somebody subscribes.
        worker: Writes the files of a `scene`'s meshes, and its points. A scene needs one.
    """

    def __init__(
        self,
        node: Node,
        locator: FrameLocator,
        snapshot: Callable[[], RobotView],
        scene: CollisionScene | None = None,
        worker: Workers | None = None,
    ) -> None:
        self._model = model = locator.model
        self._data = mujoco.MjData(model)
        mujoco.mj_kinematics(model, self._data)
        self._robots = locator.robots
        self._locator = locator
        self._context = node.context
        self._header = Header(frame_id=locator.world_frame)
        self._snapshot = snapshot
        self._scene = scene
        folder = tempfile.TemporaryDirectory(prefix="mink_warp_ros-", ignore_cleanup_errors=True)
        self.close = folder.cleanup  # It deletes the mesh files.
        parts = shapes.parts(shapes.robot_shapes(model, Path(folder.name)))
        self._links = shapes.Figure(parts)
        self._ghosts = {
            n: shapes.Figure(shapes.ghostly(parts, c)) for n, c in GHOST_COLOURS.items()
        }
        self._radii = [shapes.radius(p.marker) if p.body else -math.inf for p in parts]
        self._tops: dict[int, float] = {}  # How high each robot reaches.
        self._obstacles = []
        if scene and worker:
            files = MeshFiles(Path(folder.name), worker)
            self._obstacles = [SceneMarkers(scene, r, files) for r in range(len(self._robots))]
            UsedPoints(node, scene, worker, self._header, lambda: self._bodies(0, snapshot().q[0]))
        self._turns = Turns[int]()
        self._deletions = [Deletions() for _ in self._robots]
        self._is_watched = False
        self._shown: list[set[tuple[str, int]]] = [set() for _ in self._robots]
        self._trails: dict[tuple[int, int], deque[Point]] = {}
        self._last_drawn: list[int] = []  # The robots of the last message.
        self._publisher = node.create_publisher(MarkerArray, TOPIC, 10)
        # A paused simulator stops the node's clock, and the picture must stay true even then.
        clock = Clock(clock_type=ClockType.STEADY_TIME)
        node.create_timer(1 / RATE, sparingly(self._publish, self._keep_trails), clock=clock)

    def wipe(self) -> None:
        """Deletes every marker. A slow rviz drops its oldest messages, so it gets a last one."""
        if self._is_watched and self._context.ok():
            self._publisher.publish(self._deleting_all())

    def _deleting_all(self) -> MarkerArray:
        return MarkerArray(markers=[Marker(header=self._header, action=Marker.DELETEALL)])

    @cached_property
    def _fitted(self) -> shapes.Figure:
        capsules = self._scene.shapes if self._scene else ()
        return shapes.Figure(shapes.parts(map(shapes.fitted_shape, capsules)))

    def _publish(self) -> None:
        was_watched = self._is_watched
        self._is_watched = self._publisher.get_subscription_count() > 0
        self._last_drawn.clear()
        if not self._is_watched:
            self._trails.clear()
            return
        snapshot, message = self._snapshot(), MarkerArray()
        if not was_watched:  # What an earlier node drew need not wait for its lifetime to end.
            message = self._deleting_all()
            self._locator.announce_world()
        for slot, robot in enumerate(self._turns.of(range(len(self._robots)))):
            message.markers.extend(self._draw(robot, slot, snapshot))
            self._last_drawn.append(robot)
            if len(message.markers) >= MESSAGE_MARKERS:
                break
        self._publisher.publish(message)

    def _draw(self, robot: int, slot: int, snapshot: RobotView) -> list[Marker]:
        """Returns the markers and deletions of the robot that is number `slot` in a message."""
        bodies, prefix = self._bodies(robot, snapshot.q[robot]), self._robots[robot]
        remarks, markers = snapshot.remarks(robot), []
        for group, members in self._groups(robot, slot, snapshot, remarks, bodies).items():
            namespace = f"{prefix}/{group}".lstrip("/")
            for number, marker in enumerate(members):
                if marker is not None:
                    marker.ns, marker.id = namespace, number
                    markers.append(marker)
        shown = {(marker.ns, marker.id) for marker in markers}
        gone, self._shown[robot] = self._shown[robot] - shown, shown
        markers += [deletion(*key) for key in gone]
        scene = self._obstacles[robot] if self._obstacles else None
        obstacles = list(scene.draw(bodies, remarks.pair)) if scene else []
        for marker in obstacles:
            marker.ns = f"{prefix}/obstacles".lstrip("/")

        # About this many messages pass until the robot is drawn again.
        count, robots = len(markers) + len(obstacles), len(self._robots)
        turn = min(math.ceil(robots * count / MESSAGE_MARKERS), robots)
        for own, rounds in (markers, turn), (obstacles, turn * (scene.rounds if scene else 1)):
            lifetime = Duration(sec=LIFETIME * rounds)
            for marker in own:
                marker.lifetime = lifetime
        markers += obstacles
        markers += self._deletions[robot].repeat(markers)
        for marker in markers:
            marker.header = self._header
        return markers

    def _groups(
        self, robot: int, slot: int, snapshot: RobotView, remarks: Remarks, bodies: list[WxyzXyz]
    ) -> dict[str, Iterable[Marker | None]]:
        """Returns a robot's markers by namespace, in the order of their ids. None skips an id."""
        groups: dict[str, Iterable[Marker | None]] = {
            "targets": self._targets(robot, snapshot),
            "path": [self._line(robot, each, 0.006, _CYAN) for each in remarks.paths],
        }
        if np.isfinite(snapshot.q[robot]).all():
            groups["robot"] = links = self._links.place(bodies, slot)
            tops = (m.pose.position.z + radius for m, radius in zip(links, self._radii))
            self._tops[robot] = max([bodies[0][6], *tops])
            trails = self._extend_trails(robot, snapshot)
            groups["trails"] = [
                self._line(robot, [*t], 0.004, _YELLOW) for t in trails if len(t) > 1
            ]
            if snapshot.shows_capsules:
                groups["collision_shapes"] = self._fitted.place(bodies, slot)
            if remarks.pair:
                groups["blocked"] = self._blocked(remarks.pair, bodies)
            for name, q in remarks.ghosts.items():
                groups[name] = _ghost(self._ghosts[name], slot, self._bodies(robot, q), bodies)
        if remarks.sentences:
            name = "blocked" if remarks.pair else "status"
            groups[name] = [self._caption(robot, remarks.sentences, bodies), *groups.get(name, ())]
        return groups

    def _bodies(self, robot: int, q: np.ndarray) -> list[WxyzXyz]:
        """Returns the pose of each body in the world frame."""
        if np.isfinite(q).all():
            self._data.qpos[:] = q
            mujoco.mj_kinematics(self._model, self._data)
        poses = np.hstack([self._data.xquat, self._data.xpos])
        return list(zip(*(x.tolist() for x in self._locator.in_world(robot, list(poses.T)))))

    def _blocked(self, pair: Sequence[str], bodies: list[WxyzXyz]) -> list[Marker]:
        """Returns the links of the pair in red."""
        assert self._scene is not None
        capsules = [c for c in self._scene.shapes if self._model.body(c.body).name in pair]
        red = shapes.parts(shapes.fitted_shape(capsule, shapes.BLOCKING) for capsule in capsules)
        return shapes.Figure(red).place(bodies, 0)

    def _caption(self, robot: int, sentences: Sequence[str], bodies: list[WxyzXyz]) -> Marker:
        """Returns a text over the robot's base, above every robot's links, which would hide it."""
        x, y = bodies[min(1, len(bodies) - 1)][4:6]
        foot = x, y, max(self._tops.values(), default=0.0)
        if len(self._robots) == 1:
            return caption(sentences, foot, _LETTERS)
        return caption([f"{self._robots[robot]}:", *sentences], foot, 1.5 * _LETTERS)

    def _targets(self, robot: int, snapshot: RobotView) -> Iterator[Marker]:
        """Yields for each target a ball in the colour of the status, and its three axes."""
        for target, code in zip(snapshot.targets[robot].tolist(), snapshot.codes[robot]):
            if np.isfinite(target).all():
                ball = shapes.marker(Marker.SPHERE, 0.08, STATUS_COLOURS[code])
                axes = shapes.marker(Marker.LINE_LIST, 0.005, (1, 1, 1, 1))
                axes.points, axes.colors = _AXES, _AXIS_COLOURS
                ball.pose = axes.pose = pose_to_msg(self._locator.in_world(robot, target))
                yield from (ball, axes)

    def _keep_trails(self) -> None:
        """Follows the frames while no message is due, or their trails would cut corners."""
        if self._last_drawn:
            snapshot = self._snapshot()
            for robot in self._last_drawn:
                self._extend_trails(robot, snapshot)

    def _extend_trails(self, robot: int, snapshot: RobotView) -> list[deque[Point]]:
        """Returns the trail of each of a robot's frames, up to where that is now."""
        trails = []
        for frame, (x, y, z) in enumerate(snapshot.tips[robot, :, 4:].tolist()):
            trail = self._trails.setdefault((robot, frame), deque(maxlen=TRAIL_POINTS))
            last = (trail[-1].x, trail[-1].y, trail[-1].z) if trail else (math.inf,) * 3
            if math.dist(last, (x, y, z)) > TRAIL_SPACING and math.isfinite(x + y + z):
                trail.append(Point(x=x, y=y, z=z))
            trails.append(trail)
        return trails

    def _line(self, robot: int, points: list[Point], width: float, rgba: Sequence[float]) -> Marker:
        line = shapes.marker(Marker.LINE_STRIP, width, rgba)
        line.pose, line.points = pose_to_msg(self._locator.base_poses[robot]), points
        return line


def _ghost(
    figure: shapes.Figure, slot: int, bodies: list[WxyzXyz], real: list[WxyzXyz]
) -> Iterator[Marker | None]:
    """Yields each part, or None where it would only flicker on the real robot's surface."""
    is_apart = [math.dist(a, b) > _SAME_POSE for a, b in zip(bodies, real)]
    for part, marker in zip(figure.parts, figure.place(bodies, slot)):
        yield marker if is_apart[part.body] else None


_AXES = [p for axis in "xyz" for p in (Point(), Point(**{axis: 0.12}))]
_AXIS_COLOURS = [shapes.colour((*rgb, 1)) for rgb in np.eye(3).repeat(2, axis=0)]
