"""What a sensor saw at one moment, and which of that was the robots themselves."""

import math
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mink_warp_ros.collision import CollisionScene
from mink_warp_ros.collision.snapshot.snapshot import Snapshot
from mink_warp_ros.control.scene.depth_images import DepthImage
from mink_warp_ros.control.scene.joint_history import LENGTH
from mink_warp_ros.control.scene.placement import Place
from mink_warp_ros.transforms import WxyzXyz, compose, inverse, transform_points

Reading = DepthImage | np.ndarray
"""A depth image, or (n, 3) or (h, w, 3) points with NaN for none, in the frame of its message."""

_REMEMBERED = 8  # Changes of what the robots hold.
_LAYER = 0.01  # Metres: the least thickness of the level slices in which a support is looked for.
_FEWEST_BESIDE = 8  # Points of one slice, just beside a part, that show a support.
_GAP = 0.003  # Metres between a part and the balls of its lowered support.


class View(NamedTuple):
    """Where a message's frame, and the robots' bases, were at its stamp. Each list is by robot.

    Attributes:
        places: The frame in each robot's model, as that stands now.
        poses: The frame in the world. They differ where it means each robot's own link.
        bases: Each model's origin in the world.
        is_sensor: Whether the frame's origin is the one place that the readings were taken from.
        is_provisional: TF has yet to reach the stamp, so some of this is from earlier.
    """

    places: Sequence[Place]
    poses: Sequence[WxyzXyz]
    bases: Sequence[WxyzXyz]
    is_sensor: bool
    is_provisional: bool = False


class Sighting(NamedTuple):
    """The circumstances of one message.

    Attributes:
        time: When it was taken, by the clock of the stamps.
        states: Each robot's q then, or else its latest, or None if it has reported none.
        unsure: The robots whose q then is not known.
        doubt: Why nothing of it may be remembered or forgotten, as a clause. Mostly it is empty.
    """

    view: View
    time: float
    states: Sequence[np.ndarray | None]
    unsure: frozenset[int] = frozenset()
    doubt: str = ""

    @property
    def is_placed(self) -> bool:
        """Whether it is known where the sensor was, so that its readings can go into the map."""
        return self.view.is_sensor and not self.doubt


class Grasp(NamedTuple):
    """A robot, with its q and its base in the world, has just taken these parts."""

    robot: int
    q: np.ndarray
    base: WxyzXyz
    parts: list[str]
    snapshot: Snapshot

    def covers(
        self, scene: CollisionScene, points: np.ndarray, pose: WxyzXyz, padding: float
    ) -> np.ndarray:
        """Returns which points, of a frame at `pose` in the world, are where the parts lay."""
        in_model = transform_points(compose(inverse(self.base), pose), points)
        with scene.as_in(self.snapshot.seen_from(self.robot)):
            return scene.on_obstacles(in_model, padding, self.parts, self.q)

    def support(
        self,
        scene: CollisionScene,
        points: np.ndarray,
        pose: WxyzXyz,
        padding: float,
        radius: float,
        step: float,
    ) -> np.ndarray:
        """Returns points that stand in for the surface that the parts lay on, in the same frame.

        Forgetting all that `covers` finds would leave a hole in a table, through which the part
        could be driven. So the covered points that are level with a surface beside the part are
        lowered, by multiples of `step`, until their balls of `radius` no longer touch the robot.
        """
        layer = max(step, _LAYER)
        around = points[self.covers(scene, points, pose, padding + 2.0 * layer)]
        is_own = self.covers(scene, around, pose, padding)
        around = transform_points(pose, around)
        slices = np.rint(around[:, 2] / layer)
        levels, counts = np.unique(slices[~is_own], return_counts=True)
        left = around[is_own & np.isin(slices, levels[counts >= _FEWEST_BESIDE])]
        lowered = []
        with scene.as_in(self.snapshot.seen_from(self.robot)):
            for _ in range(math.ceil((radius + 2.0 * layer) / step)):
                left = left - np.array([0.0, 0.0, step], left.dtype)
                in_model = transform_points(inverse(self.base), left)
                touches = scene.on_robot(in_model, self.q, radius + _GAP)
                lowered.append(left[~touches])
                left = left[touches]
        return transform_points(inverse(pose), np.vstack(lowered))


class Holds:
    """What the robots have lately held, so that a late frame is masked as at its stamp."""

    def __init__(self, scene: CollisionScene, robots: int) -> None:
        self._scene, self._robots = scene, robots
        self._snapshot = scene.snapshot
        self._links = self._held_by(self._snapshot)
        self._changes = deque[tuple[float, Snapshot, list[Grasp]]](maxlen=_REMEMBERED)

    def update(self, now: float) -> dict[int, list[str]]:
        """Notes the scene as it is. Returns the parts that each robot has newly taken."""
        before, self._snapshot = self._snapshot, self._scene.snapshot
        while self._changes and not now - LENGTH < self._changes[0][0] <= now:
            self._changes.popleft()
        taken: dict[int, list[str]] = {}
        if before.contents.held is not self._snapshot.contents.held:
            old, self._links = self._links, self._held_by(self._snapshot)
            if old != self._links:
                self._changes.append((now, before, []))
            for robot, name, _ in self._links - old:
                taken.setdefault(robot, []).append(name)
        return taken

    def note(self, grasp: Grasp) -> None:
        """Remembers a grasp that the last `update` has found."""
        self._changes[-1][2].append(grasp)

    def since(self, time: float) -> tuple[Snapshot, list[Grasp]]:
        """Returns the scene with what was held at that time, and the grasps that came later."""
        later = [change for change in self._changes if change[0] > time]
        then = later[0][1] if later else self._scene.snapshot
        return then, [grasp for *_, grasps in later for grasp in grasps]

    def _held_by(self, snapshot: Snapshot) -> set[tuple[int, str, str]]:
        return {
            (robot, name, hold.link)
            for name, item in snapshot.contents.held.items()
            for robot in range(self._robots)
            if (hold := item.hold_in(robot))
        }


def is_empty(reading: Reading) -> bool:
    """Returns whether it is a cloud of no points. One whose points are all invalid is not."""
    return not (isinstance(reading, DepthImage) or reading.size)


def points_of(reading: Reading, most: float = math.inf) -> np.ndarray:
    """Returns the (n, 3) points of a reading, or those of about `most` of its pixels."""
    if isinstance(reading, DepthImage):
        return reading.points(int(math.sqrt(reading.depth.size / most)) + 1)
    columns = np.moveaxis(reading, -1, 0).reshape(3, -1)
    columns = columns[:, :: int(columns.shape[1] / most) + 1]
    return columns.compress(np.isfinite(columns).all(0), axis=1).T


def without(points: np.ndarray, unwanted: np.ndarray) -> np.ndarray:
    """Returns the (n, 3) points that a mask leaves, more quickly than indexing does."""
    return points.compress(~unwanted, axis=0) if unwanted.any() else points
