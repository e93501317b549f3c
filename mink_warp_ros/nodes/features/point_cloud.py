"""`~/points`: a camera's cloud as an obstacle."""

from functools import partial

from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import PointCloud2

from mink_warp_ros.control.scene.camera_cloud import CameraCloud
from mink_warp_ros.exceptions import InvalidArgument
from mink_warp_ros.nodes.context import Context
from mink_warp_ros.nodes.core.rclpy_workarounds import hidden_node
from mink_warp_ros.nodes.core.subscription import AnyQosSubscription
from mink_warp_ros.nodes.messages.geometry import stamped_frame
from mink_warp_ros.nodes.messages.point_cloud import points_from_msg
from mink_warp_ros.nodes.parameters import Spec, Values, number

_QOS = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)  # Hears either reliability.


class PointCloudTopic:
    """Passes the newest cloud to `CameraCloud`. A node with no scene refuses every cloud.

    Taking a message of megabytes holds Python's lock for a few milliseconds. So the subscription
    belongs to a hidden node, which is spun just after a tick, when the loop has time to spare.
    """

    ONCE = True
    PARAMETERS = (
        Spec("points.radius", 0.01, number(1e-4, 0.5), "Of the ball around each point.", True),
        Spec(
            "points.timeout",
            None,
            number(),
            "Seconds that a cloud lasts. 0: for ever. Unset: until a steady stream dies.",
            True,
        ),
    )

    def __init__(self, context: Context) -> None:
        self._context = context
        topic = context.node.resolve_topic_name("~/points")
        self._camera: CameraCloud | None = None
        if placement := context.placement:
            radius = context.parameters["points.radius"]
            self._camera = CameraCloud(placement, context.builder, topic, context.reach, radius)
        context.parameters.watch(self._check)

        hidden, self._executor = context.cleanup.enter_context(hidden_node(context.node, "points"))
        self._subscription = AnyQosSubscription(hidden, PointCloud2, topic, self._on_cloud, _QOS)
        context.loop.after_tick.append(self._after_tick)
        self._report()

    def _check(self, values: Values) -> None:
        if values["points.timeout"] and not self._camera:
            raise InvalidArgument("'points.timeout' needs 'avoid_collisions'")

    def _after_tick(self) -> None:
        camera, subscription = self._camera, self._subscription
        has_looked = subscription.look()
        # A spin costs as much as a tick, so without a publisher it is done only now and then.
        if (has_looked or subscription.has_publisher) and not (camera and camera.is_busy):
            self._executor.spin_once(0.0)
        if camera:
            camera.radius = self._context.parameters["points.radius"]
            camera.advance(retry=has_looked)
        self._report()

    def _on_cloud(self, cloud: PointCloud2) -> None:
        context = self._context
        if self._camera:
            frame = stamped_frame(cloud.header)
            states = context.history.states(1e-9 * frame.stamp)
            self._camera.receive(frame, partial(points_from_msg, cloud), states)
        else:
            sentence = f"A cloud was refused: {context.no_scene}. The robot waits for an empty one."
            for each in context.groups:
                each.controller.halt("points", sentence if cloud.width * cloud.height else "")

    def _report(self) -> None:
        if camera := self._camera:
            timeout = self._context.parameters["points.timeout"]
            camera.halt_robots(timeout, self._subscription.has_publisher)
            self._context.counts["cloud"] = camera.count
