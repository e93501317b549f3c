"""A camera's latest point cloud as an obstacle, without the points that lie on the robots."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import partial
from itertools import product

import numpy as np

from mink_warp_ros.control.scene.camera_timeout import CameraTimeout
from mink_warp_ros.control.scene.joint_history import measured_qpos
from mink_warp_ros.control.scene.placement import Place, Placement, StampedFrame
from mink_warp_ros.control.status import Code
from mink_warp_ros.exceptions import InvalidFrame, MinkWarpError
from mink_warp_ros.model import units
from mink_warp_ros.runtime.workers import Builder
from mink_warp_ros.transforms import IDENTITY, WxyzXyz, transform_points

NAME = "~/points"  # The obstacle's name.
_FRAME_PATIENCE = 0.25  # Seconds for which a cloud waits for its frame's pose at its stamp.
_MANY = 100  # Points. From so many, a cloud that is wholly out of range must be in millimetres.

_States = dict[int, np.ndarray | None]  # By robot, its q if that is known.


class _State(Enum):
    """What has become of the latest cloud."""

    DONE = auto()  # It is in use or was refused, or none has come.
    AWAITS_FRAME = auto()  # Its frame's pose at its stamp is about to arrive.
    AWAITS_FILTER = auto()  # The kernel that finds the robot's own points is being compiled.
    READING = auto()  # The editor's worker has it.
    UNPLACED = auto()  # It was refused for its frame, which may yet become known.


@dataclass(eq=False)
class _Cloud:
    """A cloud as it was received. The arguments of `CameraCloud.receive` explain the fields."""

    frame: StampedFrame
    read: Callable[[], np.ndarray]
    states: list[np.ndarray | None]
    received_at: float
    places: list[Place] = field(default_factory=list)  # Empty until the frame has been found.
    grasps: dict[int, np.ndarray] = field(default_factory=dict)  # By robot, its q at a grasp.


class CameraCloud:
    """Keeps the latest cloud in the scene, and halts the robots while that cannot be relied on.

    Call its methods on the control loop's thread.

    Args:
        builder: Compiles the filter, behind the start.
        source: Where clouds come from, in words for the status.
        reach: A bound on how far the robot gets from its model's origin, in metres.

    Attributes:
        radius: The radius of the ball around each point, in metres. It may be assigned.
        count: How many times a cloud has been put to use.
    """

    def __init__(
        self, placement: Placement, builder: Builder, source: str, reach: float, radius: float
    ) -> None:
        self.radius = radius
        self.count = 0
        self._placement = placement
        self._editor = editor = placement.editor
        self._timeout = CameraTimeout(source)
        self._reach = reach
        self._cloud: _Cloud | None = None
        self._state = _State.DONE
        self._refusal = ""
        # When the cloud was last read: the radius and margin, and how many robots had states.
        self._sizes = radius, editor.scene.margin
        self._known = 0
        # The cloud in the scene, its (n, 3) points, and their frame. Only the worker uses this.
        self._used: tuple[_Cloud, np.ndarray, list[Place]] | None = None
        placement.after_grasp.append(self._take_out_part)
        trial = partial(editor.scene.on_robot, np.zeros((1, 3)), editor.scene.model.qpos0, 0.0)
        self._filter = builder.add("the cloud filter", trial)

    @property
    def is_busy(self) -> bool:
        """Whether the next cloud must wait before it is passed to `receive`."""
        return self._state in (_State.AWAITS_FRAME, _State.READING)

    def receive(
        self, frame: StampedFrame, read: Callable[[], np.ndarray], states: list[np.ndarray | None]
    ) -> None:
        """Takes a cloud that replaces the last.

        Args:
            read: Returns its (n, 3) points in `frame`, on a worker, or raises `MinkWarpError`.
            states: Each robot's q when the cloud was taken, or None where that is not known.
        """
        self._cloud = _Cloud(frame, read, states, self._editor.controller.now())
        self._start(self._cloud)

    def advance(self, retry: bool) -> None:
        """Goes on with a cloud that waits. Call it after each tick, now and then with `retry`."""
        if self._cloud is None or (state := self._state) is _State.READING:
            return
        if (
            state is _State.AWAITS_FRAME
            or (state is _State.AWAITS_FILTER and self._filter.done())
            or (state is _State.UNPLACED and retry)
            or self._is_outdated()
        ):
            self._start(self._cloud)

    def halt_robots(self, timeout: float | None, has_camera: bool) -> None:
        """Stops the robots, or lets them go. `CameraTimeout.status` explains the arguments."""
        controller = self._editor.controller
        if self._refusal:
            code = Code.REJECTED
            sentence = f"A cloud was refused: {self._refusal}. The robot waits for a good one."
        elif self._state is _State.AWAITS_FILTER:
            code, sentence = Code.WAITING, self._filter.waiting_message
        else:
            has_cloud = self._cloud is not None
            code, sentence = self._timeout.status(controller.time, timeout, has_camera, has_cloud)
        self._editor.halt("points", sentence, code)

    def _is_outdated(self) -> bool:
        """Whether a new radius or margin, or a robot's first states, call for another reading."""
        if self._sizes != (self.radius, self._editor.scene.margin):
            return True
        robots = len(self._editor.controller.q)
        states = map(self._measured, range(robots))
        return self._known < robots and _count_known(states) > self._known

    def _measured(self, robot: int) -> np.ndarray | None:
        return measured_qpos(robot, *self._editor.controllers)

    def _start(self, cloud: _Cloud) -> None:
        """Gives the cloud to the worker, unless it must wait for its frame or for the filter."""
        controller, measured = self._editor.controller, self._measured
        cloud.states = [measured(robot) if q is None else q for robot, q in enumerate(cloud.states)]
        self._sizes = self.radius, self._editor.scene.margin
        self._known = _count_known(cloud.states)
        try:
            places = cloud.places or self._placement.find(cloud.frame)
            can_wait = controller.time < cloud.received_at + _FRAME_PATIENCE
            if can_wait and any(place.is_provisional for place in places):
                self._state = _State.AWAITS_FRAME
                return
            cloud.places = places
            if not self._filter.done():
                self._filter.start()
                self._state = _State.AWAITS_FILTER
                return
            self._state = _State.READING
            self._editor.submit(partial(self._read, cloud), partial(self._finish, cloud))
        except MinkWarpError as error:
            self._finish(cloud, error)

    def _read(self, cloud: _Cloud) -> None:
        states = dict(enumerate(cloud.states)) | cloud.grasps
        if cloud.grasps and self._used:  # The points of grasped parts stay out.
            self._use(*self._used, states)
            return
        points, places = cloud.read(), cloud.places
        self._check_unit(points, places)
        if len({place.pose for place in places}) == 1:  # Then one transform serves all robots.
            points = transform_points(places[0].pose, points)
            places = [place._replace(pose=IDENTITY) for place in places]
        self._use(cloud, points, places, states)

    def _check_unit(self, points: np.ndarray, places: list[Place]) -> None:
        """Refuses a cloud that is far from every robot. Mostly, its first point settles that."""
        if len(points) < _MANY:
            return
        for some, place in product((points[:1], points), places):
            nearest = np.linalg.norm(transform_points(place.pose, some), axis=1).min()
            if not units.is_far(nearest, self._reach):
                return
        raise units.millimetres(f"its nearest point is {nearest:.4g} m from the robot", nearest)

    def _take_out_part(self, robot: int, q: np.ndarray) -> None:
        """Removes the points of a part that has just been grasped, which would now touch it."""
        if self._used:
            self._used[0].grasps[robot] = q
            self._use(*self._used, {robot: q})

    def _use(self, cloud: _Cloud, points: np.ndarray, places: list[Place], states: _States) -> None:
        """Puts the points into the scene, without those on each robot of `states` at its q."""
        scene, radius = self._editor.scene, self.radius
        # A robot keeps half a margin from every ball, so whatever is nearer is the robot itself.
        padding = radius + 0.5 * scene.margin
        for robot, q in states.items():
            if q is not None:
                in_model = transform_points(places[robot].pose, points)
                with scene.frozen(world=robot):
                    own = scene.on_robot(in_model, q, padding)
                points = points.T.compress(~own, axis=1).T

        def add(pose: WxyzXyz) -> None:
            scene.add_points(NAME, points, radius)
            scene.move(NAME, pose)

        self._placement.put(NAME, places, IDENTITY, add)
        self._used = cloud, points, places
        self._editor.announce(streamed=True)

    def _finish(self, cloud: _Cloud, error: Exception | None) -> None:
        if not error:
            self._timeout.note_cloud(cloud.received_at)
            self.count += 1
        self._refusal = (str(error) or repr(error)) if error else ""
        self._state = _State.UNPLACED if isinstance(error, InvalidFrame) else _State.DONE


def _count_known(states: Iterable[np.ndarray | None]) -> int:
    return sum(q is not None for q in states)
