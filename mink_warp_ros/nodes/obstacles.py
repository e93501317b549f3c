"""`~/obstacles`: markers that add, move and remove obstacles."""

import math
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
_MOST_REFUSED = 10_000  # that are remembered one by one
_UNLISTED = ("", math.inf)  # stands for any more than those

_Key = tuple[str, float]  # a marker's ns and id


class ObstacleTopic:
    """Applies each marker on its own. While one stands refused, every robot is kept stopped."""

    def __init__(self, context: Context) -> None:
        self._context, self._robots = context, range(len(context.robots))
        self._held: set[_Key] = set()
        self._refused: dict[_Key, str] = {}
        context.node.create_subscription(MarkerArray, "~/obstacles", self._on_markers, 100)

    def _on_markers(self, message: MarkerArray) -> None:
        scene, controller = self._context.scene, self._context.controller
        if scene is None:
            for robot in self._robots:
                self._context.statuses.reject(
                    robot, "Obstacles were refused: 'avoid_collisions' is off."
                )
            return
        before, too_long = scene.obstacles, len(message.markers) > MAX_MARKERS
        with scene.edit():
            for marker in message.markers:
                key = marker.ns, marker.id
                try:
                    if marker.action in (Marker.DELETE, Marker.DELETEALL):
                        self._delete(scene, marker)
                    elif too_long:
                        raise InvalidArgument(f"a message may hold {MAX_MARKERS} markers at most")
                    else:
                        self._add(scene, marker)
                        self._held.add(key)
                        self._refused.pop(key, None)
                except MinkWarpError as error:
                    listed = key in self._refused or len(self._refused) < _MOST_REFUSED
                    self._refused[key if listed else _UNLISTED] = (
                        f"'{_name(key):.100}' was refused: {error}"
                    )
        if scene.obstacles != before:  # A repeated message wakes no robot.
            controller.wake()
        controller.halt(self._sentence())

    def _sentence(self) -> str:
        if not self._refused:
            return ""
        more = f" So were {len(self._refused) - 1} more." * (len(self._refused) > 1)
        remedy = "The robot stays stopped until that is replaced or deleted."
        return f"Obstacle {next(iter(self._refused.values()))}.{more} {remedy}"

    def _delete(self, scene: CollisionScene, marker: Marker) -> None:
        gone: set[_Key] = {(marker.ns, marker.id)}
        if marker.action == Marker.DELETEALL:
            gone = {key for key in (*self._held, *self._refused) if marker.ns in ("", key[0])}
        for key in gone:
            self._refused.pop(key, None)
            if key in self._held:
                self._held.remove(key)
                scene.remove(_name(key))

    def _add(self, scene: CollisionScene, marker: Marker) -> None:
        if marker.action not in (Marker.ADD, Marker.MODIFY):
            raise InvalidArgument("its action must be ADD, DELETE or DELETEALL")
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
        add_shape(scene, _name((marker.ns, marker.id)), shape, self._place(marker), lengths)

    def _place(self, marker: Marker) -> Sequence[float]:
        """The robots share one scene, so the marker must lie alike for all of them."""
        first, *others = (
            self._context.locator.locate(r, marker.header.frame_id) for r in self._robots
        )
        if others and not np.allclose(others, first, atol=1e-9):
            raise InvalidArgument(
                "the robots share one scene but not this frame; stamp it in their base link"
            )
        return compose(first, checked(pose_fields(marker.pose)))


def _name(key: _Key) -> str:
    return f"{key[0]}/{key[1]}"
