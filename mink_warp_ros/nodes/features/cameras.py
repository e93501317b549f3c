"""`~/points`, the topics of `cameras`, and `~/clear_map`."""

import math
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.validate_topic_name import validate_topic_name
from sensor_msgs.msg import CameraInfo, Image, PointCloud2
from std_srvs.srv import Trigger

from mink_warp_ros.control.scene.camera_feed import CameraFeed
from mink_warp_ros.control.scene.cameras import Cameras
from mink_warp_ros.control.scene.depth_images import read_depth
from mink_warp_ros.control.scene.placement import StampedFrame
from mink_warp_ros.control.scene.seen_names import POINTS
from mink_warp_ros.control.scene.sightings import View
from mink_warp_ros.exceptions import InvalidArgument
from mink_warp_ros.nodes import ik_parameters
from mink_warp_ros.nodes.context import Context
from mink_warp_ros.nodes.core.rclpy_workarounds import create_deferred_service, hidden_node
from mink_warp_ros.nodes.core.sensor_frames import check_optical, find_view
from mink_warp_ros.nodes.core.subscription import AnyQosSubscription
from mink_warp_ros.nodes.messages.geometry import stamped_frame
from mink_warp_ros.nodes.messages.point_cloud import check_axes, grid_from_msg
from mink_warp_ros.nodes.parameters import Spec, Values, number
from mink_warp_ros.ros_parameters.specs import NAMES
from mink_warp_ros.ros_parameters.typos import declare_listed

# An image overflows Fast DDS's default buffers. It arrives only if the lost pieces are sent again,
# and if the next few images do not push it out meanwhile. Clouds are too large for that.
_IMAGES = QoSProfile(depth=8)
_NEWEST = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)  # Hears any reliability.
_TIME_SHARE = 0.1  # Of a period, after which no further message is taken in.
_UNMOVED = 1e-4  # Metres, and half radians, by which a base may differ from where it was assumed.
_DISCOVERY = 5.0  # Seconds in which a publisher that runs has been found.


class CameraTopics:
    """Passes the sensors' messages to `Cameras`. A node with no scene refuses every cloud.

    Taking a large message holds Python's lock for milliseconds. So the subscriptions belong to a
    hidden node, and are read just after a tick, when the loop has time to spare.

    Attributes:
        cameras: None without a scene.
    """

    ONCE = True
    PARAMETERS = (
        Spec("cameras", None, NAMES, "Depth cameras, each with its topics in ~/cameras/<name>/."),
        Spec("map.resolution", 0.01, number(0.002, 0.2, unit="metres"), "The side of a voxel."),
        Spec("points.radius", 0.01, number(1e-4, 0.5), "Of the ball around each point.", True),
        Spec(
            "points.timeout",
            None,
            number(),
            "Seconds that a sensor may be silent. 0: for ever. Unset: until a steady stream dies.",
            True,
        ),
    )

    def __init__(self, context: Context) -> None:
        self._context = context
        node, values = context.node, context.parameters
        declare_listed(values, "cameras", ik_parameters.of_camera)
        self.cameras: Cameras | None = None
        if placement := context.placement:
            sizes = context.reach, values["map.resolution"], values["points.radius"]
            self.cameras = Cameras(placement, context.history, context.builder, *sizes)
        values.watch(self._check)

        hidden, _ = context.cleanup.enter_context(hidden_node(node, "points"))
        self._sensors = deque[_Sensor]()
        if cameras := self.cameras:
            self._sensors += [_Camera(context, hidden, cameras, n) for n in values["cameras"] or ()]
            self._sensors.append(_Sensor(context, hidden, cameras, POINTS))
        else:
            topic = node.resolve_topic_name(POINTS)
            self._unchecked = AnyQosSubscription(hidden, PointCloud2, topic, self._refuse, _NEWEST)
        self._placed_by_tf = set(context.locator.found_in_tf)
        create_deferred_service(node, Trigger, "~/clear_map", self._clear)
        context.loop.after_tick.append(self._after_tick)
        for sensor in self._sensors:
            sensor.report()

    def _check(self, values: Values) -> None:
        for name in ("cameras", "points.timeout"):
            if values[name] and not self.cameras:
                raise InvalidArgument(
                    f"'{name}' needs 'avoid_collisions'. {self._context.no_scene}"
                )

    def _after_tick(self) -> None:
        context, cameras, sensors = self._context, self.cameras, self._sensors
        if not cameras:
            self._unchecked.look()
            self._unchecked.poll()
            return
        until = time.perf_counter() + _TIME_SHARE * context.loop.period
        idle = 0
        while idle < len(sensors):  # They take turns.
            sensors.rotate()
            idle = 0 if sensors[0].poll() else idle + 1
            if not idle and time.perf_counter() > until:
                break
        has_looked = [sensor.look() for sensor in sensors]
        if placed := context.locator.found_in_tf - self._placed_by_tf:
            self._placed_by_tf |= placed  # Until now those were taken to be at the world's origin.
            if abs(context.locator.base_poses[list(placed), 1:]).max() > _UNMOVED:
                cameras.clear(lambda _: None, reads_again=True)
        cameras.seen.radius = context.parameters["points.radius"]
        cameras.advance(retry=any(has_looked))
        for sensor in sensors:
            sensor.report()
        if any(has_looked) and (seen := cameras.seen.map) is not None:
            context.figures["map_voxels"] = str(cameras.seen.voxels)
            context.figures["map_resolution"] = f"{seen.resolution:g}"
            context.figures["map_bytes"] = str(seen.nbytes)

    def _refuse(self, cloud: PointCloud2) -> None:
        context = self._context
        sentence = f"A cloud was refused: {context.no_scene}. The robot waits for an empty one."
        for each in context.groups:
            each.controller.halt("points", sentence if cloud.width * cloud.height else "")

    def _clear(self, _: Trigger.Request, respond: Callable[[Trigger.Response], None]) -> None:
        def finish(error: object) -> None:
            message = f"Refused: {error}." if error else "The map is empty."
            respond(Trigger.Response(success=not error, message=message))

        if self.cameras:
            self.cameras.clear(finish)
            for sensor in self._sensors:
                sensor.report()
        else:
            finish(self._context.no_scene)


class _Sensor:
    """A topic of clouds, and its feed. `name` is that topic's, or the namespace of a camera's."""

    rate_name = "cloud"  # On /diagnostics.

    def __init__(self, context: Context, hidden: Node, cameras: Cameras, name: str) -> None:
        self._context, self._hidden, self._name = context, hidden, name
        self._subscriptions: list[AnyQosSubscription] = []
        self._clouds = self._subscribe(PointCloud2, self._clouds_topic, self._on_cloud, _NEWEST)
        self._feed: CameraFeed = cameras.add(name, self._source)

    @property
    def _clouds_topic(self) -> str:
        return self._name

    @property
    def _source(self) -> str:
        return str(self._context.node.resolve_topic_name(self._name))

    def look(self) -> bool:
        return sum(subscription.look() for subscription in self._subscriptions) > 0

    def poll(self) -> bool:
        """Takes in a message. A cloud that would have to wait is left for the next to replace."""
        return not self._feed.is_busy and self._clouds.poll()

    def report(self) -> None:
        context, feed = self._context, self._feed
        feed.halt_robots(*self._expectation(context.parameters["points.timeout"]))
        context.counts[self.rate_name] = feed.count
        if feed.doubt:
            context.warnings[0][self._name] = f"{feed.topic} is not remembered: {feed.doubt}."
        else:
            context.warnings[0].pop(self._name, None)

    def _expectation(self, timeout: float | None) -> tuple[float | None, bool]:
        """Returns the time-out that applies, and whether the robots wait for a first message."""
        if timeout is None or (timeout and self._context.parameters["cameras"]):
            return timeout, self._clouds.has_publisher
        return timeout, bool(timeout)

    def _subscribe(
        self, kind: type, name: str, callback: Callable[[Any], None], qos: QoSProfile
    ) -> AnyQosSubscription:
        topic = self._context.node.resolve_topic_name(name)
        self._subscriptions.append(AnyQosSubscription(self._hidden, kind, topic, callback, qos))
        return self._subscriptions[-1]

    def _view(self, frame: StampedFrame) -> View:
        return find_view(self._context.locator, self._context.history, frame)

    def _on_cloud(self, cloud: PointCloud2) -> None:
        self._feed.receive(stamped_frame(cloud.header), self._view, partial(grid_from_msg, cloud))


class _Camera(_Sensor):
    """One of `cameras`: depth images with their calibration, or clouds."""

    def __init__(self, context: Context, hidden: Node, cameras: Cameras, name: str) -> None:
        node, values = context.node, context.parameters
        validate_topic_name(f"~/cameras/{name}/depth")
        self.rate_name = f"camera_{name}"
        self._frame, mount = values[f"camera.{name}.frame"], values[f"camera.{name}.pose"]
        self._mount = None if mount is None else tuple(mount.tolist())
        self._optical = ""  # The last frame that was found to be fit for a depth image.
        self._info: CameraInfo | None = None
        self._image: Image | None = None  # One that waits for the first info.
        self._topics = {
            kind: values[f"camera.{name}.{kind}_topic"] or f"~/cameras/{name}/{kind}"
            for kind in ("depth", "points")
        }
        self._is_required = values[f"camera.{name}.required"]
        self._missed_at = time.monotonic() + _DISCOVERY
        super().__init__(context, hidden, cameras, f"~/cameras/{name}")

        depth, info = self._topics["depth"], f"{self._name}/camera_info"
        folder, _, leaf = node.resolve_topic_name(depth).rpartition("/")
        if node.resolve_topic_name(info) == node.resolve_topic_name(info, only_expand=True):
            info = f"{folder}/camera_info"  # It lies beside the image, wherever that is remapped.
        self._info_topic = node.resolve_topic_name(info)
        self._is_rectified = "rect" in leaf.split("_")
        self._infos = self._subscribe(CameraInfo, info, self._on_info, _NEWEST)
        self._images = self._subscribe(Image, depth, self._on_image, _IMAGES)

    @property
    def _clouds_topic(self) -> str:
        return str(self._topics["points"])

    @property
    def _source(self) -> str:
        resolve = self._context.node.resolve_topic_name
        topics = {f"{self._name}/{kind}": resolve(x) for kind, x in self._topics.items()}
        chosen = [x for usual, x in topics.items() if x != resolve(usual, only_expand=True)]
        return " or ".join(chosen or topics.values())

    def poll(self) -> bool:
        self._infos.poll()
        return self._images.poll() or super().poll()

    def report(self) -> None:
        self._feed.lacks = f"camera_info on {self._info_topic}" if self._image else ""
        self._is_required |= self._clouds.has_publisher or self._images.has_publisher
        super().report()
        if not self._is_required:
            sentence = f"Nothing publishes {self._feed.topic}, so robots move without that camera."
            self._context.warnings[0][self._name] = sentence
            if time.monotonic() > self._missed_at:
                self._missed_at = math.inf
                self._context.node.get_logger().warning(sentence)

    def _expectation(self, timeout: float | None) -> tuple[float | None, bool]:
        return timeout, timeout != 0 and self._is_required

    def _view(self, frame: StampedFrame) -> View:
        context, frame = self._context, frame._replace(name=self._frame or frame.name)
        return find_view(context.locator, context.history, frame, self._mount)

    def _optical_view(self, frame: StampedFrame) -> View:
        view, name = self._view(frame), self._frame or frame.name
        if name != self._optical or not view.is_sensor:
            is_stated = bool(self._frame or self._mount)
            check_optical(self._context.locator, name, view, is_stated, self._name.split("/")[-1])
            self._optical = name
        return view

    def _on_cloud(self, cloud: PointCloud2) -> None:
        frame = stamped_frame(cloud.header)
        axes = "" if self._frame or self._mount else frame.name
        self._feed.receive(frame, self._view, lambda: check_axes(grid_from_msg(cloud), axes))

    def _on_info(self, info: CameraInfo) -> None:
        self._info = info
        if self._image:
            self._on_image(self._image)

    def _on_image(self, image: Image) -> None:
        self._image = None if self._info else image
        if self._info:
            read = partial(read_depth, image, self._info, self._is_rectified)
            self._feed.receive(stamped_frame(image.header), self._optical_view, read, "depth image")
