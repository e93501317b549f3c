"""`~/points`: a camera's cloud as an obstacle, without the points that lie on the robots."""

import math
import os
from collections import deque
from contextlib import nullcontext
from functools import partial
from typing import NamedTuple

import numpy as np
import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.time import Time
from sensor_msgs.msg import PointCloud2

from mink_warp_ros.control.poses import IDENTITY, WxyzXyz, transform_points
from mink_warp_ros.control.status import Code
from mink_warp_ros.exceptions import InvalidArgument, MinkWarpError
from mink_warp_ros.nodes.cloud_messages import points_from_msg
from mink_warp_ros.nodes.context import Context
from mink_warp_ros.nodes.parameters import Spec, Values, number

NAME = "~/points"  # of the topic, and of the obstacle
_QOS = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)  # hears either kind
_HISTORY = 1.0  # s of measured states, among which the one at a cloud's stamp is looked for
_SPACING = 0.005  # s between them, at least
_LOOK_PERIOD = 0.5  # s between two looks for a publisher
_SIZES = ("points.radius", "collision_margin")  # After a change, the last cloud is read again.

_States = list[np.ndarray | None]  # each robot's q


class _View(NamedTuple):
    """A cloud's points, their frame for each robot, and the q at which a robot is taken out."""

    cloud: PointCloud2
    points: np.ndarray
    frames: list[WxyzXyz]
    states: dict[int, np.ndarray | None]


class CloudTopic:
    """Each cloud replaces the last. One that arrives while another is being read may be skipped.

    Taking a message of megabytes holds Python's lock for a few milliseconds. So the subscription
    belongs to a hidden node, which is spun just after a tick, when the loop has time to spare.
    """

    PARAMETERS = (
        Spec("points.radius", 0.01, number(1e-4, 0.5), "Of the ball around each point.", True),
        Spec("points.timeout", 0.0, number(), "Seconds that a cloud lasts. 0: for ever.", True),
    )

    def __init__(self, context: Context) -> None:
        self._context, node = context, context.node
        self._sizes = [context.parameters[name] for name in _SIZES]
        self._check(context.parameters)
        context.parameters.watch(self._check)
        if (editor := context.editor) is None:
            node.create_subscription(PointCloud2, NAME, self._refuse, _QOS, raw=True)
            return
        self._editor, self._topic = editor, node.resolve_topic_name(NAME)
        self._history = deque[tuple[float, _States]](maxlen=round(_HISTORY / _SPACING))
        context.counts["cloud"] = 0
        self._cloud: PointCloud2 | None = None
        self._known = 0  # the robots whose states were known when that was last read
        self._received_at = self._used_at = -math.inf
        self._reading, self._published, self._refusal = False, True, ""
        self._used: _View | None = None  # Only the editor's worker uses these two.
        self._grasps: dict[int, np.ndarray] = {}  # since that was taken: each robot's q
        editor.after_attach.append(self._take_out_part)

        editor.scene.on_robot(
            np.zeros((1, 3), np.float32), context.controller.q[0], 0.0
        )  # compiles

        taker = rclpy.create_node(
            f"_points_{os.getpid()}",
            context=node.context,
            use_global_arguments=False,
            enable_rosout=False,
            start_parameter_services=False,
        )
        taker.create_subscription(PointCloud2, self._topic, self._on_cloud, _QOS)
        self._executor = SingleThreadedExecutor(context=node.context)
        self._executor.add_node(taker)
        context.cleanup.callback(taker.destroy_node)
        context.cleanup.callback(self._executor.shutdown)
        node.create_timer(_LOOK_PERIOD, self._look, clock=context.steady_clock)
        context.loop.after_tick.append(self._poll)
        self._halt_robots()

    def _check(self, values: Values) -> partial[None]:
        if values["points.timeout"] and self._context.editor is None:
            raise InvalidArgument("'points.timeout' needs 'avoid_collisions'")
        return partial(self._resize, [values[name] for name in _SIZES])

    def _resize(self, sizes: list[float]) -> None:
        if sizes != self._sizes:
            self._sizes, self._known = sizes, -1

    def _refuse(self, _: bytes) -> None:
        for robot in range(len(self._context.robots)):
            self._context.statuses.reject(robot, "A cloud was refused: 'avoid_collisions' is off.")

    def _look(self) -> None:
        """A spin costs as much as a tick, so without a publisher it is done only now and then."""
        self._published = self._context.node.count_publishers(self._topic) > 0
        if not self._reading:
            self._executor.spin_once(0.0)

    def _poll(self) -> None:
        if self._published or self._cloud:
            now = self._context.ros_time()
            if not self._history or abs(now - self._history[-1][0]) >= _SPACING:
                self._history.append((now, self._states()))
            if not self._reading:
                self._executor.spin_once(0.0)
            if (
                self._cloud
                and not self._reading
                and self._count(self._history[-1][1]) > self._known
            ):
                self._start(self._cloud)
        self._halt_robots()

    def _states(self) -> _States:
        return list(map(self._context.controller.measured_qpos, range(len(self._context.robots))))

    @staticmethod
    def _count(states: _States) -> int:
        return sum(q is not None for q in states)

    def _on_cloud(self, cloud: PointCloud2) -> None:
        self._cloud, self._received_at = cloud, self._context.controller.now()
        stamp = _stamp(cloud).nanoseconds * 1e-9
        then, states = min(self._history, key=lambda e: abs(e[0] - stamp), default=(0.0, []))
        self._seen = states if stamp and abs(then - stamp) < 0.1 * _HISTORY else self._states()
        self._frames: list[WxyzXyz] = []
        self._start(cloud)

    def _start(self, cloud: PointCloud2) -> None:
        """Has the worker read the cloud, with each robot where it was when that was taken."""
        self._seen = [q if then is None else then for then, q in zip(self._seen, self._states())]
        self._known, header = self._count(self._seen), cloud.header
        try:
            self._frames = self._frames or [
                self._context.locator.locate(robot, header.frame_id, q, _stamp(cloud))
                for robot, q in enumerate(self._seen)
            ]
            self._reading = True
            self._editor.submit(
                partial(self._read, cloud, self._frames, self._seen),
                partial(self._finish, self._received_at),
            )
        except MinkWarpError as error:
            self._finish(self._received_at, error)

    def _read(self, cloud: PointCloud2, frames: list[WxyzXyz], states: _States) -> None:
        if self._grasps and self._used and self._used.cloud is cloud:  # The parts stay out.
            self._use(self._used._replace(states=dict(enumerate(states)) | self._grasps))
            return
        points = points_from_msg(cloud)
        if _are_alike(frames):
            points, frames = transform_points(frames[0], points), [IDENTITY] * len(frames)
        self._use(_View(cloud, points, frames, dict(enumerate(states))))
        self._grasps.clear()

    def _take_out_part(self, robot: int, q: np.ndarray) -> None:
        """The camera saw the part where it lay, so a part that is now held is in its own points."""
        if self._used:
            self._grasps[robot] = q
            self._use(self._used._replace(states={robot: q}))

    def _use(self, view: _View) -> None:
        scene, radius = self._editor.scene, self._context.parameters["points.radius"]
        points, frames, alike = view.points, view.frames, _are_alike(view.frames)
        # A robot keeps half a margin from every ball, so whatever is nearer is the robot itself.
        padding = radius + 0.5 * scene.margin
        for robot, q in view.states.items():
            if q is not None:
                with scene.frozen(world=robot):
                    own = scene.on_robot(transform_points(frames[robot], points), q, padding)
                points = points.T.compress(~own, axis=1).T
        with nullcontext() if alike else scene.edit():
            scene.add_points(NAME, points, radius)
            if not alike:
                scene.move(NAME, frames)
        self._used = view._replace(points=points)
        self._editor.announce(streamed=True)

    def _finish(self, received_at: float, error: BaseException | None) -> None:
        self._refusal, self._reading = str(error or ""), False
        if not error:
            self._used_at = received_at
            self._context.counts["cloud"] += 1

    def _halt_robots(self) -> None:
        controller, timeout = self._context.controller, self._context.parameters["points.timeout"]
        code, sentence = Code.REJECTED, ""
        if self._refusal:
            sentence = f"A cloud was refused: {self._refusal}. The robot waits for a good one."
        elif self._used_at == -math.inf:
            if timeout or self._cloud:
                code, sentence = Code.WAITING, f"Waiting for a cloud on {self._topic}."
        elif timeout and controller.time - self._used_at > timeout:
            code, sentence = Code.STALE, f"Stopped: the cloud on {self._topic} went stale."
        controller.halt("points", sentence, code)


def _are_alike(frames: list[WxyzXyz]) -> bool:
    return frames.count(frames[0]) == len(frames)


def _stamp(cloud: PointCloud2) -> Time:
    """A stamp before 0, which rclpy refuses, counts as none."""
    return Time() if cloud.header.stamp.sec < 0 else Time.from_msg(cloud.header.stamp)
