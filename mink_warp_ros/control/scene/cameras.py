"""The sensors of a cell, and the one map that they feed."""

from collections.abc import Callable
from functools import partial
from itertools import product

import numpy as np

from mink_warp_ros.collision.voxels.voxel_map import VoxelMap
from mink_warp_ros.control.scene.camera_feed import CameraFeed
from mink_warp_ros.control.scene.joint_history import JointHistory
from mink_warp_ros.control.scene.placement import Placement
from mink_warp_ros.control.scene.seen_names import POINTS, is_seen
from mink_warp_ros.control.scene.seen_space import SeenSpace
from mink_warp_ros.control.scene.sightings import Reading, Sighting, is_empty, points_of
from mink_warp_ros.exceptions import InvalidArgument, MinkWarpError
from mink_warp_ros.model import units
from mink_warp_ros.runtime.workers import Builder
from mink_warp_ros.transforms import transform_points

_MANY = 100  # Points. From so many, a message that is wholly out of range must be in millimetres.


def refuse_holding(name: str) -> None:
    if is_seen(name):
        raise InvalidArgument(f"'{name}' is all that a camera sees, so it cannot be held")


def refuse_touching(*names: str) -> None:
    for name in filter(is_seen, names):
        raise InvalidArgument(
            f"'{name}' is all that a camera sees, so nothing may touch it. Describe the part as an "
            "obstacle, which hides it from the camera, and allow that; or give the pair a margin"
        )


class Cameras:
    """Keeps what the sensors see in the scene. Call its methods on the control loop's thread.

    Args:
        builder: Compiles the kernels, behind the start.
        reach: A bound on how far the robot gets from its model's origin, in metres.
        resolution: The side of a voxel, in metres.
        radius: `SeenSpace.radius`.

    Attributes:
        feeds: By the name of each one's cloud as an obstacle.
    """

    def __init__(
        self,
        placement: Placement,
        history: JointHistory,
        builder: Builder,
        reach: float,
        resolution: float = 0.01,
        radius: float = 0.01,
    ) -> None:
        self.feeds: dict[str, CameraFeed] = {}
        self.seen = SeenSpace(placement, history, resolution, radius)
        self._editor, self._history, self._reach = placement.editor, history, reach
        self._kernels = builder.add("the camera's map", self._compile)
        self._failure = ""
        self._editor.after_edit.append(self._after_edit)

    def add(self, name: str, topic: str) -> CameraFeed:
        """Returns the feed of a new source. Any but `POINTS` is a camera that must be heard."""
        use, is_camera = partial(self._use, name), name != POINTS
        feed = CameraFeed(self._editor, self._history, self._kernels, topic, use, is_camera)
        self.feeds[name] = feed
        if is_camera and self.seen.map is None:  # So that a margin can name it from the start.
            self.seen.cover()
            self.seen.show()
        return feed

    def clear(self, done: Callable[[Exception | None], None], reads_again: bool = False) -> None:
        """Forgets all that was seen, and calls `done` on a worker once that counts.

        Robots then wait for the next message of each sensor that streams. With `reads_again`, each
        sensor's last message is placed and used anew.
        """
        try:
            self._editor.submit(self.seen.clear, done)
        except MinkWarpError as error:
            done(error)
            return
        for feed in self.feeds.values():
            feed.note_clearing(reads_again)

    def advance(self, retry: bool) -> None:
        """Goes on with all that waits. Call it after each tick, now and then with `retry`."""
        editor = self._editor
        for feed in self.feeds.values():
            feed.advance(retry)
        if editor.is_idle and self.seen.is_outdated and (retry or not self._failure):
            editor.submit(lambda: None, lambda _: None)  # The loop's own edits call no listener.
        editor.halt("map", self._failure)

    def _compile(self) -> None:
        scene = self._editor.scene
        scene.on_robot(np.zeros((1, 3)), scene.model.qpos0, 0.0)
        VoxelMap.compile()

    def _after_edit(self, is_last: bool) -> None:
        try:
            self.seen.notice_grasps()
            if is_last and self.seen.is_outdated:
                self.seen.show(streamed=True)
            if not self.seen.is_outdated:
                self._failure = ""
        except MinkWarpError as error:
            self._failure = f"Stopped: what the cameras see cannot be put into the scene: {error}."

    def _use(self, name: str, reading: Reading, sighting: Sighting) -> None:
        self._check_unit(reading, sighting)
        if len(self.feeds) == 1 and is_empty(reading) and not sighting.view.is_sensor:
            self.seen.clear()  # With no other source, an empty cloud says that nothing is there.
        self.seen.add(name, reading, sighting)
        # Showing costs as much as adding, so frames that queue up share that, if no robot waits.
        feeds = self.feeds.values()
        is_followed = sum(feed.is_reading for feed in feeds) > 1 and self.seen.unshown < len(feeds)
        if not (is_followed and self.feeds[name].is_current):
            self.seen.show(streamed=True)

    def _check_unit(self, reading: Reading, sighting: Sighting) -> None:
        """Refuses readings that are far from every robot. Mostly, a few of them settle that."""
        some = points_of(reading, 10 * _MANY)
        for is_whole, place in product((False, True), sighting.view.places):
            if len(points := points_of(reading) if is_whole else some) < _MANY and is_whole:
                return
            distances = np.linalg.norm(transform_points(place.pose, points), axis=1)
            if not units.is_far(nearest := distances.min(initial=np.inf), self._reach):
                return
        raise units.millimetres(f"its nearest point is {nearest:.4g} m from the robot", nearest)
