"""`JointTrajectory` messages in and out, and serialised at a fraction of rclpy's cost.

rclpy serialises an example of two points, in which every number is different. A message repeats the
second point, and overwrites those numbers where they were found.
"""

import struct
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import chain, count

import numpy as np
from builtin_interfaces.msg import Duration, Time
from rclpy.serialization import serialize_message
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from mink_warp_ros.control.moves.given.reading import MAX_POINTS
from mink_warp_ros.exceptions import InvalidArgument
from mink_warp_ros.trajectory import Trajectory

_MARK = 0x01FE_FD00  # Its bytes 0xFE and 0xFD occur in no UTF-8 name.
_FIELDS = ("positions", "velocities", "accelerations")


def read_points(message: JointTrajectory) -> Trajectory:
    """Returns the points, with the rates that all of them have. Raises `InvalidArgument`."""
    count, points = len(message.joint_names), message.points
    if not (count and 1 <= len(points) <= MAX_POINTS):
        cause = f"it has {count} joints and {len(points):,} points"
        raise InvalidArgument(f"{cause}, and needs a joint and 1 to {MAX_POINTS:,} points")
    columns: list[np.ndarray] = []
    for field in _FIELDS:
        rows = [getattr(point, field) for point in points]
        if wrong := set(map(len, rows)) - ({count, 0} if field != "positions" else {count}):
            raise InvalidArgument(f"it has {count} joints, and a point with {min(wrong)} {field}")
        if all(rows) and len(columns) == _FIELDS.index(field):
            columns.append(np.frombuffer(b"".join(rows)).reshape(-1, count))
    times = [p.time_from_start.sec + 1e-9 * p.time_from_start.nanosec for p in points]
    return Trajectory(np.array(times), np.stack(columns, axis=1))


def trajectory_points(
    trajectory: Trajectory, spare: Iterable[JointTrajectoryPoint] = ()
) -> Iterator[JointTrajectoryPoint]:
    """Yields a point for each knot. An action's messages cannot be sent serialised.

    It first overwrites the `spare` points of a message that has been sent, which is much quicker.
    """
    blanks = chain(spare, (JointTrajectoryPoint() for _ in count()))
    _, order, size = trajectory.knots.shape
    values = array("d", np.ascontiguousarray(trajectory.knots, float).tobytes())
    rows = (values[i : i + size] for i in count(0, size))
    for time, point in zip(trajectory.times.tolist(), blanks):
        for field, row in zip(_FIELDS[:order], rows):
            getattr(point, field)[:] = row
        after = point.time_from_start
        after.sec, after.nanosec = divmod(round(time * 1e9), 10**9)
        yield point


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
        message = JointTrajectory(joint_names=self._joints)
        message.header.stamp = Time(sec=_MARK, nanosec=_MARK)
        count_offset = len(serialize_message(message)) - 4  # The empty list of points ends it.
        marks = np.arange(2 * order * len(self._joints)).reshape(2, order, -1) - np.pi
        for index, knot in enumerate(marks.tolist(), 1):
            point = JointTrajectoryPoint(**dict(zip(_FIELDS, knot)))
            point.time_from_start = Duration(sec=_MARK, nanosec=_MARK + index)
            message.points.append(point)
        two = serialize_message(message)
        stamp, first, second = (two.index(struct.pack("=iI", _MARK, _MARK + i)) for i in range(3))
        data = bytearray(two[: first + 8] + two[first + 8 : second + 8] * (points - 1))
        struct.pack_into("=I", data, count_offset, points)
        shifts = (second - first) * np.arange(points)
        rows = np.add.outer(shifts, [two.index(row.tobytes()) for row in marks[0]]) // 4
        knot_words = np.add.outer(rows, np.arange(2 * len(self._joints))).ravel()
        return data, [stamp, *(first + shifts).tolist()], np.frombuffer(data, np.uint32), knot_words


_pack_time: Callable[..., None] = struct.Struct("=iI").pack_into
