"""`Stage`: draws a session's robot, ghost, tool paths and obstacles."""

import itertools
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import viser

from ..collision.obstacles import Obstacle
from ..drawing import obstacle_shape
from ..model.frames import frame_names
from ..planning.assumptions import Scenes
from ..planning.result import PlanStatus
from ..transforms import IDENTITY, compose
from . import meshes
from .ghost import Verdict
from .motion import Motion
from .robot import RED, Figure, Rgba, paint, place, rgb
from .session import Session

GHOSTS: dict[Verdict, Rgba] = {
    Verdict.FREE: (0.1, 0.7, 0.25, 0.45),
    Verdict.UNCHECKED: (0.2, 0.45, 0.95, 0.45),
    Verdict.COLLIDES: (1.0, 0.6, 0.05, 0.45),
    Verdict.OUT_OF_REACH: (0.45, 0.3, 0.6, 0.35),
}
_OBSTACLE: Rgba = (0.52, 0.58, 0.66, 1.0)
_SELECTED: Rgba = (0.3, 0.45, 0.8, 1.0)
_HELD: Rgba = (0.2, 0.6, 0.65, 1.0)
_FLOOR_OPACITY = 0.25  # of a plane, which would otherwise hide what is behind it
_PATH = (20, 110, 235)
_PATH_RATE = 50.0  # points of a path per second
_MOST_PATH_POINTS = 5000
_MOST_POINTS = 100_000  # of one cloud. A larger one is thinned evenly.
_UNDER = 0.004  # metres between the grid and what stands on it
_APART = 1e-3  # rad or m from which the ghost is told from the robot


class Stage:
    """The 3D half of the page.

    Args:
        on_click: Is given the name of an obstacle that was clicked, on viser's thread.

    Attributes:
        size: The robot's size in metres, for the camera and the handles.
    """

    def __init__(
        self, server: viser.ViserServer, session: Session, on_click: Callable[[str], None]
    ) -> None:
        self._scene, self._session, self._on_click = server.scene, session, on_click
        model = session.model
        self._links = frame_names(model, "body")
        coloured = meshes.robot_meshes(model)
        plain = {
            body: {RED: meshes.skin(list(parts.values()))}
            for body, parts in coloured.items()
            if model.body_weldid[body]
        }
        self._robot = Figure(server.scene, "/robot", coloured, shadows=True)
        self._ghost = Figure(server.scene, "/ghost", plain, shadows=False)
        self._numbers = itertools.count()
        self._obstacles: dict[str, tuple[Obstacle, viser.MeshHandle | viser.PointCloudHandle]] = {}
        self._motion: Motion | None = None
        self._drawn: tuple = ()
        self._set_up_view(server)
        self._path = server.scene.add_line_segments(
            "/path", np.zeros((1, 2, 3)), _PATH, thickness=0.005 * self.size, visible=False
        )

    def draw(self, selected: str) -> None:
        """Brings the page up to date. `selected` names the obstacle that is being edited."""
        session = self._session
        snapshot = session.scene and session.scene.snapshot
        state = session.motion, session.ghost, session.start, session.time, snapshot, selected
        if self._drawn and all(new is old for new, old in zip(state, self._drawn)):
            return
        self._drawn = state
        motion, ghost, q = session.motion, session.ghost, session.q
        blamed = {body for body, name in enumerate(self._links) if name and name in session.blamed}
        self._ghost.root.visible = bool(ghost and abs(ghost.q - q).max() > _APART)
        is_here = motion and motion.has_failed and (motion.trajectory or _at_start(motion))
        on_ghost = set() if is_here or not self._ghost.root.visible else {*self._ghost.bodies}
        if ghost:
            self._ghost.show(session.bodies(ghost.q), blamed & on_ghost, GHOSTS[ghost.verdict])
        bodies = session.bodies(q)
        self._robot.show(bodies, blamed - on_ghost)
        if motion is not self._motion:
            self._motion = motion
            self._draw_path(motion)
        if snapshot:
            self._draw_obstacles(Scenes(snapshot), bodies, selected)

    def _set_up_view(self, server: viser.ViserServer) -> None:
        """Points the camera at the robot, and puts a grid under it and what it stands on."""
        session, model = self._session, self._session.model
        places = session.bodies(session.start)[1:, 4:]
        lengths = np.linalg.norm(model.body_pos, axis=1)
        spans = np.zeros(model.nbody)  # from the base to each body, along the links
        for body in range(1, model.nbody):
            parent = model.body_parentid[body]
            spans[body] = spans[parent] + lengths[body] * bool(parent)
        self.size = size = max(float(spans.max()), 0.2)
        floor = min(float(places[:, 2].min()), 0.0)
        centre = (places.min(axis=0) + places.max(axis=0)) / 2 + [0.05 * size, 0.0, 0.0]
        centre[2] = max(centre[2], floor + 0.2 * size)
        items = session.scene.snapshot.items.merged().values() if session.scene else ()
        bottoms = [x.pose[6] if x.shape == "plane" else x.box[2] for x in items if x.box]
        bottoms = [z - _UNDER for z in (floor, *bottoms) if z > floor - size]
        camera = server.initial_camera
        camera.look_at, camera.fov = centre, np.radians(40)
        camera.position = centre + size * np.array([1.25, -0.8, 0.6])
        self._scene.add_grid(
            "/grid",
            cell_size=0.1,
            cell_color=(222, 224, 228),
            section_size=0.5,
            section_color=(190, 194, 202),
            infinite_grid=True,
            fade_distance=4 * size,
            fade_from="origin",
            position=(0.0, 0.0, min(bottoms)),
        )

    def _draw_path(self, motion: Motion | None) -> None:
        self._path.visible = bool(motion and motion.duration)
        if motion and motion.trajectory and motion.duration:
            count = min(max(round(motion.duration * _PATH_RATE), 100), _MOST_PATH_POINTS)
            rows = motion.trajectory.at(np.linspace(0.0, motion.duration, count))[0]
            points = np.array([self._session.tools(q)[:, 4:] for q in rows], np.float32)
            self._path.points = np.stack([points[:-1], points[1:]], axis=2).reshape(-1, 2, 3)
            self._path.colors = np.array(rgb(RED) if motion.has_failed else _PATH, np.uint8)

    def _draw_obstacles(self, scenes: Scenes, bodies: np.ndarray, selected: str) -> None:
        """Draws each obstacle where the motion has it now: a sequence may have taken it."""
        session, items = self._session, scenes.base.items.merged()
        assumed = session.motion and session.motion.assumed(session.time)
        for name, (old, node) in list(self._obstacles.items()):
            new = items[name].obstacle if name in items else None
            if not new or (new.shape, new.size, new._geometry) != (
                old.shape,
                old.size,
                old._geometry,
            ):
                node.remove()
                del self._obstacles[name]
        for name, item in items.items():
            if name not in self._obstacles:
                self._obstacles[name] = item.obstacle, self._node(name, item.obstacle)
            node = self._obstacles[name][1]
            hold, pose = scenes.placement(assumed.parts if assumed else (), name)
            if hold:
                link = (*hold.frame.wxyz, *hold.frame.position)
                pose = compose(compose(bodies[hold.frame.body].tolist(), link), pose)
            place(node, pose)
            rgba = _SELECTED if name == selected else _HELD if hold else _OBSTACLE
            rgba = (*RED[:3], 0.75) if name in session.blamed else rgba
            if isinstance(node, viser.PointCloudHandle):
                node.colors = np.array(rgb(rgba), np.uint8)
            else:
                paint(node, (*rgba[:3], _FLOOR_OPACITY) if item.shape == "plane" else rgba)

    def _node(self, name: str, obstacle: Obstacle) -> viser.MeshHandle | viser.PointCloudHandle:
        path = f"/obstacles/{next(self._numbers)}"
        if obstacle.shape == "points":
            points = obstacle.data[:: len(obstacle.data) // _MOST_POINTS + 1]
            return self._scene.add_point_cloud(
                path,
                points,
                rgb(_OBSTACLE),
                point_size=2 * obstacle.size[0],
                point_shape="circle",
                precision="float32",
            )
        shape = obstacle_shape(obstacle, IDENTITY, np.array(_OBSTACLE), "")
        if obstacle.shape == "mesh":
            vertices, faces = obstacle.data
            shape = replace(shape, triangles=vertices[faces])
        node = self._scene.add_mesh_simple(
            path,
            *meshes.shaded(meshes.corners_of(shape)),
            side="double" if obstacle.shape == "mesh" else "front",  # A mesh may be open.
            cast_shadow=obstacle.shape != "plane",
            receive_shadow=obstacle.shape != "plane",
        )
        if obstacle.shape != "plane":  # It lies behind everything, and would take every click.
            node.on_click(lambda _: self._on_click(name))
        return node


def _at_start(motion: Motion) -> bool:
    return motion.status is PlanStatus.START_COLLIDES
