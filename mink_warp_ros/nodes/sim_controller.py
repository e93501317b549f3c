"""What joint_trajectory_controller does with a message: which it drops, and how it follows one."""

from collections.abc import Collection, Sequence

import numpy as np
from builtin_interfaces.msg import Duration, Time
from trajectory_msgs.msg import JointTrajectory

REST = float(np.finfo(np.float32).eps)  # The most that a last velocity may be.


def seconds(stamp: Time | Duration) -> float:
    return float(stamp.sec + 1e-9 * stamp.nanosec)


def rejection(
    message: JointTrajectory, joints: Collection[str], now: float, *, partial: bool = False
) -> str | None:
    """Why a position controller of `joints` drops this message at time `now`, or None.

    `partial` is the controller's `allow_partial_joints_goal`. Like the real one, this looks at
    neither NaN, limits nor speed.
    """
    names, points = message.joint_names, message.points
    if not names or not points:
        return "it has no joint names or no points"
    if not partial and len(names) != len(joints):
        return f"it has {len(names)} joints and the controller has {len(joints)}"
    for name in names:
        if name not in joints:
            return f"the controller has no joint {name!r}"
    if any(abs(velocity) > REST for velocity in points[-1].velocities):
        return "its last point is not at rest"
    times = [seconds(point.time_from_start) for point in points]
    if (start := seconds(message.header.stamp)) and start + times[-1] < now:
        return "it ends in the past"
    if any(later <= earlier for earlier, later in zip(times, times[1:])):
        return "time_from_start does not strictly increase"
    for point in points:
        if len(point.positions) != len(names):
            return f"a point has {len(point.positions)} positions for {len(names)} joints"
        if {len(point.velocities), len(point.accelerations)} - {0, len(names)}:
            return "a point's velocities or accelerations have the wrong length"
        if len(point.effort):
            return "it has efforts and the controller has no effort interface"
    return None


class Follower:
    """The joints of one robot, exactly on the last trajectory that it was given.

    A trajectory starts from the state that the robot is in when it arrives. Between points that
    have velocities the path is the cubic Hermite spline, and otherwise the straight line.
    """

    def __init__(self, position: np.ndarray) -> None:
        self.position = position.astype(float)
        self.velocity = np.zeros_like(self.position)
        self._columns: Sequence[int] = []
        self._times = np.empty(0)
        self._positions = np.empty((0, 0))
        self._velocities: np.ndarray | None = None

    def follow(self, message: JointTrajectory, columns: Sequence[int], now: float) -> None:
        """Replaces the trajectory by an accepted one, whose joints are at `columns`."""
        self.advance(now)
        start = seconds(message.header.stamp) or now
        points = [p for p in message.points if start + seconds(p.time_from_start) > now]
        if not points:
            self.place(columns, message.points[-1].positions)
            return
        self._columns = columns
        self._times = np.array([now, *(start + seconds(p.time_from_start) for p in points)])
        self._positions = np.array([self.position[columns], *(p.positions for p in points)])
        self._velocities = None
        if all(len(point.velocities) for point in points):
            self._velocities = np.array([self.velocity[columns], *(p.velocities for p in points)])

    def place(self, columns: Sequence[int], positions: Sequence[float]) -> None:
        """Jumps to these positions and stays, as under forward_position_controller."""
        self.position[columns] = positions
        self.stop()

    def stop(self) -> None:
        self.velocity[:] = 0.0
        self._times = np.empty(0)

    def advance(self, now: float) -> None:
        """Sets `position` and `velocity` to the trajectory's at time `now`."""
        if not len(self._times):
            return
        if now >= self._times[-1]:
            self.place(self._columns, self._positions[-1])
            return
        if now < self._times[0]:  # The clock jumped backwards.
            self.stop()
            return
        k = int(np.searchsorted(self._times, now, side="right")) - 1
        t, span = now - self._times[k], self._times[k + 1] - self._times[k]
        slope = (self._positions[k + 1] - self._positions[k]) / span
        v0, v1 = (slope, slope) if self._velocities is None else self._velocities[k : k + 2]
        c2 = (3 * slope - 2 * v0 - v1) / span
        c3 = (v0 + v1 - 2 * slope) / span**2
        self.velocity[:] = 0.0
        self.position[self._columns] = self._positions[k] + t * (v0 + t * (c2 + t * c3))
        self.velocity[self._columns] = v0 + t * (2 * c2 + 3 * t * c3)
