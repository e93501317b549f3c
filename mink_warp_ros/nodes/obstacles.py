"""`~/obstacles`: markers that add, move and remove obstacles."""

from collections.abc import Sequence

import numpy as np
from visualization_msgs.msg import Marker, MarkerArray

from mink_warp_ros.collision import CollisionScene
from mink_warp_ros.control.poses import checked, compose
from mink_warp_ros.exceptions import InvalidArgument, MinkWarpError
from mink_warp_ros.nodes.cell import add_shape
from mink_warp_ros.nodes.context import Context
from mink_warp_ros.nodes.convert import pose_fields

MAX_MARKERS = 512  # in one message, since it is read between two ticks


class ObstacleTopic:
    """Applies the markers of `~/obstacles`, each on its own: a bad one does not stop the rest."""

    def __init__(self, context: Context) -> None:
        self._scene, self._locator = context.scene, context.locator
        self._robots, node = range(len(context.robots)), context.node
        self._changed, self._reject = context.controller.wake, context.statuses.reject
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
        add_shape(scene, name, shape, self._place(marker), lengths)
        self._names.add(name)

    def _place(self, marker: Marker) -> Sequence[float]:
        """The robots share one scene, so the marker must lie alike for all of them."""
        first, *others = (self._locator.locate(r, marker.header.frame_id) for r in self._robots)
        if others and not np.allclose(others, first, atol=1e-9):
            raise InvalidArgument(
                "the robots share one scene but not this frame; stamp it in their base link"
            )
        return compose(first, checked(pose_fields(marker.pose)))
