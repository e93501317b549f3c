"""Finds where an obstacle's frame was at its stamp, from TF and the robots' past joint states."""

import math
from collections.abc import Callable

from rclpy.time import Time

from mink_warp_ros.control.scene.joint_history import JointHistory
from mink_warp_ros.control.scene.placement import Place, StampedFrame
from mink_warp_ros.nodes.core.frames import FrameLocator, too_old
from mink_warp_ros.transforms import compose

_TF_DELAY = 2.0  # Seconds around a stamp in which TF is still expected to reach it.


class ObstacleFrames:
    """The `find` of a `Placement`, as rviz places a marker. `clock` gives ROS time in seconds."""

    def __init__(
        self, locator: FrameLocator, history: JointHistory, clock: Callable[[], float]
    ) -> None:
        self._locator = locator
        self._history = history
        self._clock = clock

    def find(self, frame: StampedFrame) -> list[Place]:
        """Returns each robot's place for the frame.

        Raises:
            InvalidFrame: The frame is unknown, or its pose at that time is.
        """
        place = self._locked if frame.is_locked else self._at_stamp
        return [place(robot, frame) for robot in range(len(self._locator.base_poses))]

    def _at_stamp(self, robot: int, frame: StampedFrame) -> Place:
        locator, name = self._locator, frame.name
        stamp = Time(nanoseconds=frame.stamp) if frame.stamp else None
        age = self._clock() - 1e-9 * frame.stamp if frame.stamp else math.inf
        is_recent = abs(age) < _TF_DELAY
        is_provisional = stamp is not None and is_recent and locator.is_behind(robot, name, stamp)
        q = None
        if frame.stamp and locator.is_moving(locator.body(robot, name)):
            locator.locate(robot, name)  # Raises with the cause if no joint states have come.
            if (q := self._history.at(robot, 1e-9 * frame.stamp)) is None:
                raise too_old(name, age)
        pose, anchor = locator.pin(robot, name, q, stamp)
        if anchor is None:
            return Place(pose, is_provisional=is_provisional)
        anchor_pose = locator.locate(robot, anchor)
        return Place(compose(anchor_pose, pose), anchor, anchor_pose, is_provisional=is_provisional)

    def _locked(self, robot: int, frame: StampedFrame) -> Place:
        locator = self._locator
        if carrier := locator.carrier(robot, frame.name):
            link, offset = carrier
            link_pose = locator.locate(robot, link, locator.model.qpos0)
            return Place(compose(link_pose, offset), link=link)
        pose = locator.locate(robot, frame.name)
        return Place(pose, frame.name, pose)
