"""Finds where an obstacle's frame was at its stamp, from TF and the robots' past joint states."""

from rclpy.time import Time

from mink_warp_ros.control.scene.joint_history import JointHistory
from mink_warp_ros.control.scene.placement import Place, StampedFrame
from mink_warp_ros.nodes.core.frames import FrameLocator, too_old
from mink_warp_ros.transforms import compose

_TF_DELAY = 2.0  # Seconds around a stamp in which TF is still expected to reach it.


def find_places(locator: FrameLocator, history: JointHistory, frame: StampedFrame) -> list[Place]:
    """Returns each robot's place for the frame, as rviz places a marker.

    Raises:
        InvalidFrame: The frame is unknown, or its pose at that time is.
    """
    robots = range(len(locator.robots))
    if frame.is_locked:
        return [_locked(locator, robot, frame.name) for robot in robots]
    return [_at_stamp(locator, history, robot, frame) for robot in robots]


def is_recent(history: JointHistory, frame: StampedFrame) -> bool:
    """Returns whether the frame has a stamp that TF has just reached, or is about to."""
    return bool(frame.stamp) and abs(history.clock() - 1e-9 * frame.stamp) < _TF_DELAY


def _at_stamp(
    locator: FrameLocator, history: JointHistory, robot: int, frame: StampedFrame
) -> Place:
    name = frame.name
    stamp = Time(nanoseconds=frame.stamp) if frame.stamp else None
    is_due = is_recent(history, frame)
    is_provisional = stamp is not None and is_due and locator.is_behind(robot, name, stamp)
    q = None
    if frame.stamp and locator.is_moving(locator.body(robot, name)):
        locator.locate(robot, name)  # Raises with the cause if no joint states have come.
        if (q := history.at(robot, 1e-9 * frame.stamp)) is None:
            raise too_old(name, history.clock() - 1e-9 * frame.stamp)
    pose, anchor = locator.pin(robot, name, q, stamp)
    if anchor is None:
        return Place(pose, is_provisional=is_provisional)
    anchor_pose = locator.locate(robot, anchor)
    return Place(compose(anchor_pose, pose), anchor, anchor_pose, is_provisional=is_provisional)


def _locked(locator: FrameLocator, robot: int, name: str) -> Place:
    if carrier := locator.carrier(robot, name):
        link, offset = carrier
        return Place(compose(locator.locate(robot, link, locator.model.qpos0), offset), link=link)
    pose = locator.locate(robot, name)
    return Place(pose, name, pose)
