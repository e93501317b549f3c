"""Puts obstacles where their frames were at a stamp, and keeps them in place as TF moves.

A scene is in the coordinates of each robot's model. So an obstacle that stands still in the world
must be moved when the base moves, and so must one that is locked to a frame of TF.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from rclpy.time import Time
from std_msgs.msg import Header

from mink_warp_ros.control.controller import Controller
from mink_warp_ros.exceptions import InvalidFrame, MinkWarpError
from mink_warp_ros.nodes.core.frames import FrameLocator, too_old
from mink_warp_ros.nodes.core.joint_history import JointHistory
from mink_warp_ros.nodes.core.scene_updates import SceneEditor
from mink_warp_ros.transforms import IDENTITY, WxyzXyz, compose, inverse

_FOLLOW_PERIOD = 0.05  # s between two looks at the frames that obstacles follow
_TF_DELAY = 2.0  # s around a stamp in which TF is still expected to reach it
_SAME = 1e-9  # poses that differ by less are one


class Place(NamedTuple):
    """A message's frame, for one robot.

    Attributes:
        pose: In the model's coordinates. With a `link`, it is that at the model's `qpos0`.
        anchor: The frame that it stays fixed in, if any. `anchor_pose` is where that was.
        link: The link that carries it, if any.
        is_provisional: TF has yet to reach the stamp, so this is the frame's latest pose.
    """

    pose: WxyzXyz
    anchor: str | None = None
    anchor_pose: WxyzXyz = IDENTITY
    link: str | None = None
    is_provisional: bool = False


class ObstacleFrames:
    """Call `put` and `remove` only where the scene may be edited: see `SceneEditor`."""

    def __init__(
        self,
        editor: SceneEditor,
        locator: FrameLocator,
        controller: Controller,
        clock: Callable[[], float],
    ) -> None:
        self._editor, self._locator, self._controller = editor, locator, controller
        self._history, self._clock = JointHistory(controller, clock), clock
        self._robots = range(len(controller.q))
        self._places: dict[str, list[Place]] = {}
        # Where each robot's anchors are taken to be. None: not all obstacles agree on that.
        self._anchors: dict[tuple[int, str], WxyzXyz | None] = {}
        self._looked_at, self._is_following = -math.inf, False

    def states(self, header: Header) -> list[np.ndarray | None]:
        """Each robot's q at a message's stamp, if that is known, and otherwise its last q."""
        stamp = _stamp(header)
        then = (self._state_at(robot, stamp) for robot in self._robots)
        return [self._controller.measured_qpos(r) if q is None else q for r, q in enumerate(then)]

    def find(self, header: Header, is_locked: bool = False) -> list[Place]:
        """For each robot, a frame as it was at the stamp or, if locked, as it moves from now on.

        Raises:
            InvalidFrame: The frame is unknown, or its pose at that time is.
        """
        if is_locked:
            return [self._locked(robot, header.frame_id) for robot in self._robots]
        return [self._at_stamp(robot, header.frame_id, _stamp(header)) for robot in self._robots]

    def put(
        self, name: str, places: Sequence[Place], pose: WxyzXyz, add: Callable[[WxyzXyz], None]
    ) -> None:
        """Adds or replaces an obstacle that has `pose` in the frame of `places`.

        `add` must add it to the scene, at the pose that it is given.
        """
        scene, qpos0 = self._editor.scene, self._editor.scene.model.qpos0
        poses = [compose(place.pose, pose) for place in places]
        places = list(places)  # Other markers share the caller's.
        with scene.edit():
            for robot in self._robots:
                if self._is_carried(name, robot):
                    scene.detach(name, qpos0, world=robot)
            add(poses[0])
            if len(set(poses)) > 1 and not np.allclose(poses, poses[0], rtol=0, atol=_SAME):
                scene.move(name, poses)
            for robot, place in enumerate(places):
                if place.link and scene.placement(name, robot)[0]:  # A grasp comes first.
                    places[robot] = place._replace(link=None)
                elif place.link:
                    scene.attach(name, place.link, qpos0, world=robot)
        self._note(name, places)

    def remove(self, name: str) -> None:
        """Removes an obstacle."""
        self._editor.scene.remove(name)
        del self._places[name]

    def note_grasp(self, name: str, robot: int) -> None:
        """From now on it is `attach` that holds this obstacle, and not its frame."""
        if places := self._places.get(name):
            places[robot] = places[robot]._replace(link=None)

    def is_provisional(self, name: str) -> bool:
        """Whether an obstacle was put before TF had reached its stamp."""
        return any(place.is_provisional for place in self._places[name])

    def is_grasped(self, name: str) -> bool:
        """Whether a robot holds an obstacle because of `attach`, and not because of its frame."""
        placement = self._editor.scene.placement
        return any(placement(name, r)[0] and not self._is_carried(name, r) for r in self._robots)

    def after_tick(self) -> None:
        """Records the robots' states, and has the obstacles follow the anchors that have moved."""
        self._history.record()
        now = self._controller.time
        if self._is_following or now < self._looked_at + _FOLLOW_PERIOD:
            return
        self._looked_at = now
        if any(self._anchor_pose(*key) != pose for key, pose in self._anchors.copy().items()):
            self._is_following = True
            try:
                self._editor.submit(self._follow, self._finish)
            except MinkWarpError:  # The editor is overrun, for which the robots are stopped.
                self._is_following = False

    def _finish(self, error: BaseException | None) -> None:
        sentence = f"Stopped: an obstacle could not follow its frame: {error}." if error else ""
        self._controller.halt("frames", sentence)
        self._is_following = False

    def _state_at(self, robot: int, stamp: Time | None) -> np.ndarray | None:
        return None if stamp is None else self._history.at(robot, 1e-9 * stamp.nanoseconds)

    def _at_stamp(self, robot: int, frame: str, stamp: Time | None) -> Place:
        locator, q = self._locator, None
        age = math.inf if stamp is None else self._clock() - 1e-9 * stamp.nanoseconds
        is_recent = abs(age) < _TF_DELAY
        is_provisional = stamp is not None and is_recent and locator.is_behind(robot, frame, stamp)
        if stamp is not None and locator.is_moving(locator.body(robot, frame)):
            locator.locate(robot, frame)  # It names the cause if no joint states have come.
            if (q := self._state_at(robot, stamp)) is None:
                raise too_old(frame, age)
        pose, anchor = locator.pin(robot, frame, q, stamp)
        if anchor is None:
            return Place(pose, is_provisional=is_provisional)
        anchor_pose = locator.locate(robot, anchor)
        return Place(compose(anchor_pose, pose), anchor, anchor_pose, is_provisional=is_provisional)

    def _locked(self, robot: int, frame: str) -> Place:
        locator = self._locator
        if carrier := locator.carrier(robot, frame):
            link, offset = carrier
            link_pose = locator.locate(robot, link, self._editor.scene.model.qpos0)
            return Place(compose(link_pose, offset), link=link)
        pose = locator.locate(robot, frame)
        return Place(pose, frame, pose)

    def _is_carried(self, name: str, robot: int) -> bool:
        link = self._places[name][robot].link if name in self._places else None
        return bool(link) and self._editor.scene.placement(name, robot)[0] == link

    def _note(self, name: str, places: list[Place]) -> None:
        self._places[name] = places
        for robot, place in enumerate(places):
            if place.anchor is not None:
                key = robot, place.anchor
                if self._anchors.setdefault(key, place.anchor_pose) != place.anchor_pose:
                    self._anchors[key] = None

    def _anchor_pose(self, robot: int, anchor: str) -> WxyzXyz | None:
        """A frame that has left TF stays where it was last."""
        with suppress(InvalidFrame):
            return self._locator.locate(robot, anchor)
        return self._anchors.get((robot, anchor))

    def _follow(self) -> None:
        """Moves each obstacle as its anchor has moved. A part that was put down moves alike."""
        scene, moved = self._editor.scene, {}
        anchors = {key: self._anchor_pose(*key) for key in self._anchors}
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
            self._editor.announce(streamed=True)


def _stamp(header: Header) -> Time | None:
    """None for a stamp of 0, which means now, and for one before 0, which rclpy refuses."""
    stamp = header.stamp
    return Time.from_msg(stamp) if stamp.sec > 0 or (stamp.sec == 0 and stamp.nanosec) else None
