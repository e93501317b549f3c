"""`~/obstacles`: markers that add, move and remove obstacles."""

from functools import partial

from rclpy.qos import QoSProfile
from rclpy.serialization import deserialize_message
from visualization_msgs.msg import MarkerArray

from mink_warp_ros.control.scene.editor import MOST_WAITING
from mink_warp_ros.control.scene.obstacle_updates import ObstacleUpdates, Refusals, Update
from mink_warp_ros.nodes.context import Context
from mink_warp_ros.nodes.core.subscription import AnyQosSubscription
from mink_warp_ros.nodes.messages.marker_to_shape import update_from_marker

# The middleware silently drops what its queue cannot hold, so that is as long as the editor's.
_QOS = QoSProfile(depth=MOST_WAITING)


class ObstacleMarkerTopic:
    """Passes each message to `ObstacleUpdates`. A node with no scene refuses every obstacle."""

    def __init__(self, context: Context) -> None:
        subscribe = partial(AnyQosSubscription, context.node, MarkerArray, "~/obstacles")
        if context.placement is None:
            self._subscription = subscribe(partial(_refuse, context, Refusals()), _QOS, raw=True)
            context.loop.after_tick.append(self._subscription.look)
            return
        self._updates = ObstacleUpdates(context.placement)
        self._subscription = subscribe(self._on_markers, _QOS, raw=True)
        self._updates.halt_robots(self._subscription.expects_latched)
        context.loop.after_tick.append(self._after_tick)

    def _on_markers(self, data: bytes) -> None:
        self._updates.submit(partial(_read, data), len(data))
        self._updates.halt_robots(self._subscription.expects_latched)

    def _after_tick(self) -> None:
        self._updates.note_tick()
        if self._subscription.look():
            self._updates.retry()
        self._updates.halt_robots(self._subscription.expects_latched)


def _read(data: bytes) -> list[Update]:
    return [update_from_marker(marker) for marker in deserialize_message(data, MarkerArray).markers]


def _refuse(context: Context, refusals: Refusals, data: bytes) -> None:
    refusals.refuse_all(_read(data), context.no_scene)
    context.controller.halt("obstacles", refusals.sentence())
