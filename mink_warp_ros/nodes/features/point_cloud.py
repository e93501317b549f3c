"""`~/points`: a camera's cloud as an obstacle, without the points that lie on the robots."""

import os
from collections.abc import Iterable
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import PointCloud2

from mink_warp_ros.control.status import Code
from mink_warp_ros.exceptions import InvalidArgument, InvalidFrame, MinkWarpError
from mink_warp_ros.model import units
from mink_warp_ros.nodes.context import Context
from mink_warp_ros.nodes.core.camera_timeout import CameraTimeout
from mink_warp_ros.nodes.core.obstacle_frames import Place
from mink_warp_ros.nodes.core.subscription import AnyQosSubscription
from mink_warp_ros.nodes.messages.point_cloud import points_from_msg
from mink_warp_ros.nodes.parameters import Spec, Values, number
from mink_warp_ros.transforms import IDENTITY, WxyzXyz, transform_points

NAME = "~/points"  # of the topic, and of the obstacle
_QOS = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)  # hears either kind
_SIZES = ("points.radius", "collision_margin")  # After a change, the last cloud is read again.
_TF_PATIENCE = 0.25  # s for which a cloud waits for TF to reach its stamp
_MANY = 100  # points, from which a cloud that is wholly out of range can only be in millimetres

_States = list[np.ndarray | None]  # each robot's q


class _View(NamedTuple):
    """A cloud's points, their frame for each robot, and the q at which a robot is taken out."""

    cloud: PointCloud2
    points: np.ndarray
    frames: list[Place]
    states: dict[int, np.ndarray | None]


class PointCloudTopic:
    """Each cloud replaces the last. One that arrives while another is being read may be skipped.

    Taking a message of megabytes holds Python's lock for a few milliseconds. So the subscription
    belongs to a hidden node, which is spun just after a tick, when the loop has time to spare.
    """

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
        self._context, node = context, context.node
        self._sizes = [context.parameters[name] for name in _SIZES]
        self._check(context.parameters)
        context.parameters.watch(self._check)
        self._topic = node.resolve_topic_name(NAME)
        self._watch, self._refusal = CameraTimeout(self._topic), ""
        self._cloud: PointCloud2 | None = None
        self._known = 0  # the robots whose states were known when that was last read
        self._reading = self._is_unplaced = self._awaits_tf = False
        self._used: _View | None = None  # Only the editor's worker uses these two.
        self._grasps: dict[int, np.ndarray] = {}  # since that was taken: each robot's q
        if editor := context.editor:
            self._editor, self._placer = editor, context.placer
            context.counts["cloud"] = 0
            editor.after_attach.append(self._take_out_part)
            point = np.zeros((1, 3), np.float32)
            editor.scene.on_robot(point, context.controller.q[0], 0.0)  # compiles

        taker = rclpy.create_node(
            f"_points_{os.getpid()}",
            context=node.context,
            use_global_arguments=False,
            enable_rosout=False,
            start_parameter_services=False,
        )
        on_cloud = self._on_cloud if editor else self._refuse
        self._inbox = AnyQosSubscription(taker, PointCloud2, self._topic, on_cloud, _QOS)
        self._executor = SingleThreadedExecutor(context=node.context)
        self._executor.add_node(taker)
        context.cleanup.callback(taker.destroy_node)
        context.cleanup.callback(self._executor.shutdown)
        context.loop.after_tick.append(self._poll)
        self._halt_robots()

    def _check(self, values: Values) -> partial[None]:
        if values["points.timeout"] and self._context.editor is None:
            raise InvalidArgument("'points.timeout' needs 'avoid_collisions'")
        return partial(self._resize, [values[name] for name in _SIZES])

    def _resize(self, sizes: list[float]) -> None:
        if sizes != self._sizes:
            self._sizes, self._known = sizes, -1

    def _refuse(self, cloud: PointCloud2) -> None:
        """Without a scene, a cloud stands refused until an empty one replaces it."""
        is_empty = not cloud.width * cloud.height
        self._refusal = "" if is_empty else self._context.no_scene.rstrip(".")

    def _poll(self) -> None:
        """A spin costs as much as a tick, so without a publisher it is done only now and then."""
        has_looked = self._inbox.look()
        if (has_looked or self._inbox.has_publisher) and not (self._reading or self._awaits_tf):
            self._executor.spin_once(0.0)
        # A latched cloud may come before the transform that places it.
        is_due = self._awaits_tf or (has_looked and self._is_unplaced)
        if self._cloud and (is_due or self._is_outdated()) and not self._reading:
            self._start(self._cloud)
        self._halt_robots()

    def _is_outdated(self) -> bool:
        """Whether the last cloud must be read again, as for a robot that has only now reported."""
        robots, measured = len(self._context.robots), self._context.controller.measured_qpos
        return self._known < robots and _count(map(measured, range(robots))) > self._known

    def _on_cloud(self, cloud: PointCloud2) -> None:
        self._cloud, self._received_at = cloud, self._context.controller.now()
        self._seen = self._placer.states(cloud.header)
        self._frames: list[Place] = []
        self._start(cloud)

    def _start(self, cloud: PointCloud2) -> None:
        """Has the worker read the cloud, with each robot where it was when that was taken."""
        controller = self._context.controller
        measured, self._awaits_tf = controller.measured_qpos, False
        self._seen = [measured(robot) if q is None else q for robot, q in enumerate(self._seen)]
        self._known = _count(self._seen)
        try:
            frames = self._frames or self._placer.find(cloud.header)
            can_wait = controller.time < self._received_at + _TF_PATIENCE
            if can_wait and any(frame.is_provisional for frame in frames):
                self._awaits_tf = True
                return
            self._frames, self._reading = frames, True
            self._editor.submit(
                partial(self._read, cloud, self._frames, self._seen),
                partial(self._finish, self._received_at),
            )
        except MinkWarpError as error:
            self._finish(self._received_at, error)

    def _read(self, cloud: PointCloud2, frames: list[Place], states: _States) -> None:
        if self._grasps and self._used and self._used.cloud is cloud:  # The parts stay out.
            self._use(self._used._replace(states=dict(enumerate(states)) | self._grasps))
            return
        points = points_from_msg(cloud)
        self._check_unit(points, frames)
        if len({frame.pose for frame in frames}) == 1:  # The points are then transformed only once.
            points = transform_points(frames[0].pose, points)
            frames = [frame._replace(pose=IDENTITY) for frame in frames]
        self._use(_View(cloud, points, frames, dict(enumerate(states))))
        self._grasps.clear()

    def _check_unit(self, points: np.ndarray, frames: list[Place]) -> None:
        """Refuses a cloud that has nothing to do with any robot. Mostly, one point settles that."""
        if len(points) < _MANY:
            return
        for some, frame in product((points[:1], points), frames):
            nearest = np.linalg.norm(transform_points(frame.pose, some), axis=1).min()
            if not units.is_far(nearest, self._context.reach):
                return
        raise units.millimetres(f"its nearest point is {nearest:.4g} m from the robot", nearest)

    def _take_out_part(self, robot: int, q: np.ndarray) -> None:
        """The camera saw the part where it lay, so a part that is now held is in its own points."""
        if self._used:
            self._grasps[robot] = q
            self._use(self._used._replace(states={robot: q}))

    def _use(self, view: _View) -> None:
        scene, radius = self._editor.scene, self._context.parameters["points.radius"]
        points = view.points
        # A robot keeps half a margin from every ball, so whatever is nearer is the robot itself.
        padding = radius + 0.5 * scene.margin
        for robot, q in view.states.items():
            if q is not None:
                with scene.frozen(world=robot):
                    own = scene.on_robot(
                        transform_points(view.frames[robot].pose, points), q, padding
                    )
                points = points.T.compress(~own, axis=1).T

        def add(pose: WxyzXyz) -> None:
            scene.add_points(NAME, points, radius)
            scene.move(NAME, pose)

        self._placer.put(NAME, view.frames, IDENTITY, add)
        self._used = view._replace(points=points)
        self._editor.announce(streamed=True)

    def _finish(self, received_at: float, error: BaseException | None) -> None:
        if not error:
            self._watch.note_cloud(received_at)
            self._context.counts["cloud"] += 1
        self._refusal, self._is_unplaced = str(error or ""), isinstance(error, InvalidFrame)
        self._reading = False

    def _halt_robots(self) -> None:
        context, controller = self._context, self._context.controller
        if self._refusal:
            remedy = "a good one" if context.editor else "an empty one"
            code = Code.REJECTED
            sentence = f"A cloud was refused: {self._refusal}. The robot waits for {remedy}."
        elif context.editor:
            timeout, is_coming = context.parameters["points.timeout"], self._cloud is not None
            has_publisher = self._inbox.has_publisher
            code, sentence = self._watch.status(controller.time, timeout, has_publisher, is_coming)
        else:
            code, sentence = Code.WAITING, ""
        controller.halt("points", sentence, code)


def _count(states: Iterable[np.ndarray | None]) -> int:
    return sum(q is not None for q in states)
