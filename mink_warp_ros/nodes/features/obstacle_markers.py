"""`~/obstacles` and `~/edit_scene`: markers that add, move and remove obstacles."""

from collections.abc import Callable
from functools import partial

from rclpy.qos import QoSProfile
from rclpy.serialization import deserialize_message
from visualization_msgs.msg import MarkerArray

from mink_warp_ros.control.scene.editor import MOST_WAITING
from mink_warp_ros.control.scene.obstacle_updates import ObstacleUpdates, Refusals, Update
from mink_warp_ros.exceptions import InvalidArgument
from mink_warp_ros.nodes.context import Context
from mink_warp_ros.nodes.core.rclpy_workarounds import create_deferred_service
from mink_warp_ros.nodes.core.subscription import AnyQosSubscription
from mink_warp_ros.nodes.messages.marker_to_shape import update_from_marker
from mink_warp_ros.srv import EditScene

# The middleware silently drops what its queue cannot hold, so that is as long as the editor's.
_QOS = QoSProfile(depth=MOST_WAITING)
_MARKER_SIZE, _POINT_SIZE = 260, 24  # bytes in a message

_Respond = Callable[[EditScene.Response], None]


class ObstacleMarkers:
    """Passes each message to `ObstacleUpdates`. A node with no scene refuses every obstacle."""

    ONCE = True

    def __init__(self, context: Context) -> None:
        subscribe = partial(AnyQosSubscription, context.node, MarkerArray, "~/obstacles")
        offer = partial(create_deferred_service, context.node, EditScene, "~/edit_scene")
        if context.placement is None:
            offer(lambda _, respond: _answer(respond, InvalidArgument(context.no_scene)))
            self._subscription = subscribe(partial(_refuse, context, Refusals()), _QOS, raw=True)
            context.loop.after_tick.append(self._subscription.look)
            return
        self._updates = ObstacleUpdates(context.placement)
        self._subscription = subscribe(self._on_markers, _QOS, raw=True)
        offer(self._on_request)
        self._updates.halt_robots(self._subscription.expects_latched)
        context.loop.after_tick.append(self._after_tick)

    def _on_markers(self, data: bytes) -> None:
        self._updates.submit(partial(_read, data), len(data))
        self._updates.halt_robots(self._subscription.expects_latched)

    def _on_request(self, request: EditScene.Request, respond: _Respond) -> None:
        markers = request.markers
        size = sum(_MARKER_SIZE + _POINT_SIZE * len(marker.points) for marker in markers)
        answer = partial(_answer, respond)
        self._updates.submit(lambda: [*map(update_from_marker, markers)], size, answer)
        self._updates.halt_robots(self._subscription.expects_latched)

    def _after_tick(self) -> None:
        self._updates.note_tick()
        if self._subscription.look():
            self._updates.retry()
        self._updates.halt_robots(self._subscription.expects_latched)


def _answer(respond: _Respond, error: Exception | None) -> None:
    message = f"Refused, and nothing has changed: {error}." if error else "The scene is edited."
    respond(EditScene.Response(success=not error, message=message))


def _read(data: bytes) -> list[Update]:
    return [update_from_marker(marker) for marker in deserialize_message(data, MarkerArray).markers]


def _refuse(context: Context, refusals: Refusals, data: bytes) -> None:
    refusals.refuse_all(_read(data), context.no_scene)
    for each in context.groups:
        each.controller.halt("obstacles", refusals.sentence())
