"""Puts obstacles into the scene at a frame's pose, and keeps them in place as frames move.

A scene is in the coordinates of each robot's model. So an obstacle that stands still in the world
must be moved when the robot's base moves, and so must one that is locked to a moving frame.
"""

import math
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

import numpy as np

from mink_warp_ros.collision.snapshot.snapshot import Snapshot
from mink_warp_ros.control.scene.editor import SceneEditor
from mink_warp_ros.control.scene.shared_parts import SharedParts
from mink_warp_ros.exceptions import InvalidFrame, MinkWarpError
from mink_warp_ros.transforms import IDENTITY, WxyzXyz, compose, inverse

_FOLLOW_PERIOD = 0.05  # Seconds between two look-ups of the anchors.
_SAME = 1e-9  # Poses whose numbers differ by less count as equal.


class StampedFrame(NamedTuple):
    """The frame that an obstacle is given in.

    Attributes:
        stamp: The time at which the frame's pose counts, in nanoseconds. 0 means now.
        is_locked: The obstacle moves with the frame from now on, and the stamp is ignored.
    """

    name: str
    stamp: int = 0
    is_locked: bool = False


class Place(NamedTuple):
    """Where a `StampedFrame` is, for one robot.

    Attributes:
        pose: In the model's coordinates. With a `link`, it is the pose at the model's `qpos0`.
        anchor: The frame in which an obstacle put here stands still, if that frame can move.
        anchor_pose: Where the anchor was when `pose` was found.
        link: The link that carries an obstacle put here, if any.
        is_provisional: The frame's pose at the stamp is not known yet, so this is its latest.
    """

    pose: WxyzXyz
    anchor: str | None = None
    anchor_pose: WxyzXyz = IDENTITY
    link: str | None = None
    is_provisional: bool = False


class Placement:
    """The obstacles that were given in a frame, with each robot's `Place` for each of them.

    Call `put`, `remove` and `grasp` only where `SceneEditor` allows an edit.

    Args:
        find: Returns each robot's place for a frame, or raises `InvalidFrame`.
        locate: Returns a named frame's present pose in one robot's model, or raises likewise.
        base_poses: Those of robots that share a cell. See `SharedParts`.
    """

    def __init__(
        self,
        editor: SceneEditor,
        find: Callable[[StampedFrame], list[Place]],
        locate: Callable[[int, str], WxyzXyz],
        base_poses: np.ndarray | None = None,
    ) -> None:
        self.editor = editor
        self.find = find
        self.parts = SharedParts(editor.scene, base_poses, editor.controller.measured_qpos)
        self._locate = locate
        self._robots = range(len(editor.controller.q))
        self._places: dict[str, list[Place]] = {}
        # By robot and anchor: the anchor's pose that its obstacles assume. None if they differ.
        self._anchors: dict[tuple[int, str], WxyzXyz | None] = {}
        self._looked_at = -math.inf
        self._is_following = False
        self._failure = ""

    @contextmanager
    def edit(self) -> Iterator[None]:
        """Opens a block of `put` and `remove`. All count at its end, or none if it raises."""
        before = self._places.copy(), self._anchors.copy()
        try:
            with self.editor.scene.edit():
                yield
        except BaseException:
            self._places, self._anchors = before
            raise

    def put(
        self, name: str, places: Sequence[Place], pose: WxyzXyz, add: Callable[[WxyzXyz], None]
    ) -> None:
        """Adds or replaces an obstacle that has `pose` in the frame of `places`.

        `add` must add it to the scene, at the pose that it is given.
        """
        scene, qpos0 = self.editor.scene, self.editor.scene.model.qpos0
        poses = [compose(place.pose, pose) for place in places]
        places = list(places)  # Other obstacles share the caller's list.
        with scene.edit():
            for robot in self._robots:
                if self._is_carried(name, robot):
                    scene.detach(name, qpos0, world=robot)
            add(poses[0])
            if len(set(poses)) > 1 and not np.allclose(poses, poses[0], rtol=0, atol=_SAME):
                scene.move(name, poses)
            for robot, place in enumerate(places):
                if place.link and scene.placement(name, robot)[0]:  # It stays in the robot's grasp.
                    places[robot] = place._replace(link=None)
                elif place.link:
                    scene.attach(name, place.link, qpos0, world=robot)
            self.parts.keep_away(name)
        self._note(name, places)

    def adopt(self, snapshot: Snapshot, on_base: Container[str]) -> None:
        """Publishes a private edit of a lone robot's present scene.

        The obstacles that it changed stand still in the world from now on, but for those `on_base`.
        """
        before, after = self.editor.scene.snapshot.items.merged(), snapshot.items.merged()
        changed = [name for name, item in after.items() if before.get(name) is not item]
        in_world = self.find(StampedFrame("")) if changed else []
        self.editor.scene.adopt(snapshot)
        for name in before.keys() - after.keys():
            self._places.pop(name, None)
        for name in changed:
            if name not in on_base:
                self._note(name, list(in_world))

    def remove(self, name: str) -> None:
        self.editor.scene.remove(name)
        self.parts.forget(name)
        del self._places[name]

    def grasp(
        self, name: str, robot: int, link: str, q: np.ndarray, touching: Sequence[str]
    ) -> None:
        """Attaches any obstacle to a link, as it lies at `q`. Its frame no longer carries it."""
        self.parts.attach(name, robot, link, q, touching)
        if places := self._places.get(name):
            places[robot] = places[robot]._replace(link=None)

    def is_provisional(self, name: str) -> bool:
        return any(place.is_provisional for place in self._places[name])

    def is_locked_to_link(self, name: str) -> bool:
        """Whether an obstacle's frame makes a link carry it. Any thread may call it."""
        return any(place.link for place in self._places.get(name, ()))

    def is_grasped(self, name: str) -> bool:
        """Whether a robot holds an obstacle because of `grasp`, and not because of its frame."""
        placement = self.editor.scene.placement
        return any(placement(name, r)[0] and not self._is_carried(name, r) for r in self._robots)

    def follow_anchors(self) -> None:
        """Has the obstacles follow the anchors that have moved. Call it after each tick."""
        self.editor.halt("frames", self._failure)
        now = self.editor.controller.time
        if self._is_following or now < self._looked_at + _FOLLOW_PERIOD:
            return
        self._looked_at = now
        if any(self._anchor_pose(*key) != pose for key, pose in self._anchors.copy().items()):
            self._is_following = True
            try:
                self.editor.submit(self._move_with_anchors, self._finish)
            except MinkWarpError:  # The editor is overrun, for which the robots are stopped.
                self._is_following = False

    def _note(self, name: str, places: list[Place]) -> None:
        self._places[name] = places
        for robot, place in enumerate(places):
            if place.anchor is not None:
                key = robot, place.anchor
                if self._anchors.setdefault(key, place.anchor_pose) != place.anchor_pose:
                    self._anchors[key] = None

    def _finish(self, error: Exception | None) -> None:
        self._failure = f"Stopped: an obstacle cannot follow its frame: {error}." if error else ""
        self._is_following = False

    def _is_carried(self, name: str, robot: int) -> bool:
        """Whether the obstacle is attached to a link because its frame is locked to that link."""
        link = self._places[name][robot].link if name in self._places else None
        return bool(link) and self.editor.scene.placement(name, robot)[0] == link

    def _anchor_pose(self, robot: int, anchor: str) -> WxyzXyz | None:
        """Returns the anchor's present pose, or its last one if the frame has gone."""
        with suppress(InvalidFrame):
            return self._locate(robot, anchor)
        return self._anchors.get((robot, anchor))

    def _move_with_anchors(self) -> None:
        """Moves each obstacle as its anchor has moved, also one that a robot has put elsewhere."""
        scene = self.editor.scene
        anchors = {key: self._anchor_pose(*key) for key in self._anchors}
        moved = {}
        with scene.edit():
            for name, places in self._places.items():
                for robot, place in enumerate(places):
                    now = None if place.anchor is None else anchors[robot, place.anchor]
                    if now and now != place.anchor_pose:
                        change = compose(now, inverse(place.anchor_pose))
                        scene.move(name, compose(change, scene.placement(name, robot)[1]), robot)
                        moved[name, robot] = place._replace(anchor_pose=now)
        for (name, robot), place in moved.items():
            self._places[name][robot] = place
        used = {(r, p.anchor) for places in self._places.values() for r, p in enumerate(places)}
        self._anchors = {key: pose for key, pose in anchors.items() if key in used}
        if moved:
            self.editor.announce(streamed=True)
