"""The collision scene of `ik_node`, with obstacles from parameters and from `~/obstacles`."""

from collections.abc import Callable, Sequence
from typing import Any

import mujoco
import numpy as np
from rclpy.node import Node
from visualization_msgs.msg import Marker, MarkerArray

from mink_warp_ros.collision import CollisionScene
from mink_warp_ros.control.poses import checked, compose
from mink_warp_ros.exceptions import InvalidArgument, MinkWarpError
from mink_warp_ros.nodes import ik_parameters
from mink_warp_ros.nodes.convert import pose_fields
from mink_warp_ros.nodes.locator import Locator
from mink_warp_ros.nodes.parameters import Parameters

MAX_MARKERS = 512  # in one message, since it is read between two ticks
_SIZES = {"sphere": ["radius"], "capsule": ["radius", "length"], "box": list("xyz"), "plane": []}


def make_scene(model: mujoco.MjModel, values: Parameters) -> CollisionScene | None:
    """The scene that the parameters ask for, if any. Declares the obstacles' parameters."""
    if not (values["avoid_collisions"] or values["obstacles"]):
        return None
    if values["solver"] != "constrained":
        raise InvalidArgument(
            f"the {values['solver']} solver cannot avoid collisions: use 'constrained'"
        )
    scene = CollisionScene(
        model,
        srdf=values["srdf"] or None,
        margin=values["collision_margin"],
        xacro_args=values["xacro_args"],
        package_dirs=values["package_dirs"] or (),
    )
    for name in values["obstacles"] or ():
        values.declare(*ik_parameters.of_obstacle(name))
        shape, size, pose = (values[f"obstacle.{name}.{key}"] for key in ("shape", "size", "pose"))
        if len(size or ()) != len(_SIZES[shape]):
            expected = ", ".join(_SIZES[shape])
            raise InvalidArgument(f"'obstacle.{name}.size' must be [{expected}] for a {shape}")
        _add(scene, name, shape, pose, size or ())
    return scene


def _add(scene: CollisionScene, name: str, shape: str, pose: Any, size: Sequence[float]) -> None:
    if shape == "sphere":
        scene.add_sphere(name, pose, size[0])
    elif shape == "capsule":
        scene.add_capsule(name, pose, size[0], size[1] / 2)
    elif shape == "box":
        scene.add_box(name, pose, np.divide(size, 2))
    else:
        scene.add_plane(name, pose)


class ObstacleTopic:
    """Applies the markers of `~/obstacles`, each on its own: a bad one does not stop the rest."""

    def __init__(
        self,
        node: Node,
        scene: CollisionScene | None,
        locator: Locator,
        robots: int,
        changed: Callable[[], None],
        reject: Callable[[int, str], None],
    ) -> None:
        self._scene, self._locator, self._robots = scene, locator, range(robots)
        self._changed, self._reject = changed, reject
        self._names: set[str] = set()
        node.create_subscription(MarkerArray, "~/obstacles", self._on_markers, 100)

    def _on_markers(self, message: MarkerArray) -> None:
        refusal = ""
        if self._scene is None:
            refusal = "Obstacles were refused: 'avoid_collisions' is off."
        elif len(message.markers) > MAX_MARKERS:
            refusal = f"Obstacles were refused: a message may hold {MAX_MARKERS} markers at most."
        else:
            before = self._scene.obstacles
            for marker in message.markers:
                name = f"{marker.ns}/{marker.id}"
                try:
                    self._apply(self._scene, name, marker)
                except MinkWarpError as error:
                    refusal = refusal or f"Obstacle '{name:.100}' was refused: {error}."
            if self._scene.obstacles != before:  # A repeated message wakes no robot.
                self._changed()
        for robot in self._robots if refusal else ():
            self._reject(robot, refusal)

    def _apply(self, scene: CollisionScene, name: str, marker: Marker) -> None:
        if marker.action in (Marker.DELETE, Marker.DELETEALL):
            gone = self._names & {name} if marker.action == Marker.DELETE else set(self._names)
            for each in gone:
                scene.remove(each)
            self._names -= gone
            return
        x, y, z = size = marker.scale.x, marker.scale.y, marker.scale.z
        if not all(0 < length < np.inf for length in size):
            raise InvalidArgument("its scale must be above 0 in x, y and z")
        enclosing = {
            Marker.CUBE: ("box", size),
            Marker.SPHERE: ("sphere", [max(size) / 2]),
            Marker.CYLINDER: ("capsule", [max(x, y) / 2, z]),
        }
        if marker.type not in enclosing:
            raise InvalidArgument("its type must be CUBE, SPHERE or CYLINDER")
        shape, lengths = enclosing[marker.type]
        _add(scene, name, shape, self._place(marker), lengths)
        self._names.add(name)

    def _place(self, marker: Marker) -> Sequence[float]:
        """The robots share one scene, so the marker must lie alike for all of them."""
        first, *others = (self._locator.locate(r, marker.header.frame_id) for r in self._robots)
        if others and not np.allclose(others, first, atol=1e-9):
            raise InvalidArgument(
                "the robots share one scene but not this frame; stamp it in their base link"
            )
        return compose(first, checked(pose_fields(marker.pose)))
