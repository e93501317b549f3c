"""Topic names, and poses between ROS messages and the solvers' `(qw, qx, qy, qz, x, y, z)`.

Quaternions are read and written by field name, here and nowhere else.
"""

from collections.abc import Sequence

import numpy as np
from geometry_msgs.msg import Point, Pose, Quaternion, Transform, Vector3
from numpy.typing import ArrayLike
from std_msgs.msg import Header

from mink_warp_ros.control.scene.placement import StampedFrame


def topic(robot: str, name: str) -> str:
    """Returns the name of a topic in a robot's namespace. A lone robot's namespace is ""."""
    return f"{robot}/{name}" if robot else name


def stamped_frame(header: Header, is_locked: bool = False) -> StampedFrame:
    """Returns a header's frame and stamp. A stamp before 0 counts as 0, which means now."""
    stamp = max(header.stamp.sec * 10**9 + header.stamp.nanosec, 0)
    return StampedFrame(header.frame_id, stamp, is_locked)


def _fields(rotation: Quaternion, position: Point | Vector3) -> tuple[float, ...]:
    return rotation.w, rotation.x, rotation.y, rotation.z, position.x, position.y, position.z


def pose_fields(pose: Pose) -> tuple[float, ...]:
    """Returns the seven numbers as they were sent: neither checked nor normalised."""
    return _fields(pose.orientation, pose.position)


def rotation_fields(rotation: Quaternion) -> tuple[float, ...]:
    """Returns the seven numbers of a pose that only turns."""
    return _fields(rotation, Point())


def transform_fields(transform: Transform) -> tuple[float, ...]:
    return _fields(transform.rotation, transform.translation)


def write_pose(message: Pose, wxyz_xyz: Sequence[float]) -> None:
    """Sets a message in place, which is far quicker than building one."""
    q, p = message.orientation, message.position
    q.w, q.x, q.y, q.z, p.x, p.y, p.z = wxyz_xyz


def pose_to_msg(wxyz_xyz: ArrayLike) -> Pose:
    qw, qx, qy, qz, x, y, z = np.asarray(wxyz_xyz, dtype=float).tolist()
    return Pose(position=Point(x=x, y=y, z=z), orientation=Quaternion(w=qw, x=qx, y=qy, z=qz))
