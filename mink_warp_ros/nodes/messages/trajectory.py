"""Serialised `JointTrajectory` messages, at a fraction of what rclpy's conversion costs.

For each shape of message, rclpy serialises one example in which every number is different. Later
messages overwrite those numbers where they were found, so nothing here knows the wire format.
"""

import struct
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
from builtin_interfaces.msg import Duration, Time
from rclpy.serialization import serialize_message
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

_MARK = 0x01FE_FD00  # Its bytes 0xFE and 0xFD occur in no UTF-8 name.
_FIELDS = ("positions", "velocities", "accelerations")


class TrajectoryWriter:
    """Serialises the `JointTrajectory` messages of one list of joints."""

    def __init__(self, joints: Sequence[str]) -> None:
        self._joints = list(joints)
        self._template = cache(self._make_template)

    def write(self, stamp: int, times: np.ndarray, knots: np.ndarray) -> bytes:
        """Returns the message of a `Trajectory`'s knots, at `times` seconds after `stamp` ns."""
        data, time_offsets, words, knot_words = self._template(*knots.shape[:2])
        words[knot_words] = np.ascontiguousarray(knots).view(np.uint32).ravel()
        _pack_time(data, time_offsets[0], *divmod(stamp, 10**9))
        for offset, seconds in zip(time_offsets[1:], times.tolist()):
            _pack_time(data, offset, *divmod(round(seconds * 1e6) * 1000, 10**9))
        return bytes(data)

    def _make_template(
        self, points: int, order: int
    ) -> tuple[bytearray, list[int], np.ndarray, np.ndarray]:
        """Returns a message, its times' offsets, its 32-bit words, and those that hold knots."""
        marks = np.arange(points * order * len(self._joints)).reshape(points, order, -1) - np.pi
        message = JointTrajectory(joint_names=self._joints)
        message.header.stamp = Time(sec=_MARK, nanosec=_MARK)
        for index, knot in enumerate(marks.tolist(), 1):
            after = Duration(sec=_MARK, nanosec=_MARK + index)
            message.points.append(
                JointTrajectoryPoint(time_from_start=after, **dict(zip(_FIELDS, knot)))
            )
        data = bytearray(serialize_message(message))
        time_offsets = [data.index(struct.pack("=iI", _MARK, _MARK + i)) for i in range(points + 1)]
        firsts = [data.index(row.tobytes()) // 4 for row in marks.reshape(points * order, -1)]
        knot_words = np.add.outer(firsts, np.arange(2 * len(self._joints))).ravel()
        return data, time_offsets, np.frombuffer(data, np.uint32, len(data) // 4), knot_words


_pack_time: Callable[..., None] = struct.Struct("=iI").pack_into
