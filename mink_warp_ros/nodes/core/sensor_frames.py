"""Finds where a sensor was at a message's stamp, and whether its frame can be a sensor's at all."""

import math
from contextlib import suppress

from rclpy.time import Time

from mink_warp_ros.control.scene.joint_history import JointHistory
from mink_warp_ros.control.scene.placement import StampedFrame
from mink_warp_ros.control.scene.sightings import View
from mink_warp_ros.exceptions import InvalidArgument, InvalidFrame
from mink_warp_ros.nodes.core.frames import FrameLocator
from mink_warp_ros.nodes.core.obstacle_frames import find_places, is_recent
from mink_warp_ros.transforms import WxyzXyz, compose

# By convention (REP 105 and 199), no sensor is at the origin of these.
_NO_SENSORS = ("", "world", "earth", "map", "odom", "base", "base_link", "base_footprint")
_SAME_PLACE = 1e-3  # Metres.


def find_view(
    locator: FrameLocator, history: JointHistory, frame: StampedFrame, mount: WxyzXyz | None = None
) -> View:
    """Returns the view of a sensor that is at `mount` in the frame, or else may be at its origin.

    Raises:
        InvalidFrame: The frame is unknown, or its pose at that time is.
    """
    places = find_places(locator, history, frame)
    if mount:
        places = [place._replace(pose=compose(place.pose, mount)) for place in places]
    poses = [locator.in_world(robot, place.pose) for robot, place in enumerate(places)]
    stamp = Time(nanoseconds=frame.stamp) if is_recent(history, frame) else None
    bases, are_behind = zip(*(locator.base_at(robot, stamp) for robot in range(len(places))))
    origins = [(0.0, 0.0, 0.0), *(base[4:] for base in bases)]
    is_origin = any(math.dist(poses[0][4:], origin) < _SAME_PLACE for origin in origins)
    is_named = frame.name.rpartition("/")[2] in _NO_SENSORS
    is_one = all(math.dist(pose[4:], poses[0][4:]) < _SAME_PLACE for pose in poses)
    is_sensor = is_one and bool(mount or not (is_origin or is_named))
    return View(
        places, poses, bases, is_sensor, any(p.is_provisional for p in places) or any(are_behind)
    )


def check_optical(
    locator: FrameLocator, frame: str, view: View, is_stated: bool, camera: str
) -> None:
    """Refuses a depth image's frame that is no sensor's, or that has an optical frame beside it.

    The latter looks along x. It is accepted if the camera's parameters have `is_stated` it.
    """
    remedy = f"set 'camera.{camera}.frame' or 'camera.{camera}.pose'"
    if not view.is_sensor:
        raise InvalidArgument(f"its frame '{frame:.100}' is not the place of one camera: {remedy}")
    if is_stated or "optical" in frame:
        return
    stem = frame.removesuffix("_link").removesuffix("_frame")
    ends = "_optical", "_optical_frame", "_optical_link", "_depth_optical_frame"
    for name in dict.fromkeys(start + end for start in (frame, stem) for end in ends):
        with suppress(InvalidFrame):
            locator.locate(0, name)
            raise InvalidArgument(
                f"its frame is '{frame:.100}', not the optical '{name}': {remedy}"
            )
