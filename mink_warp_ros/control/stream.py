"""Joins each robot's commands into trajectories on which consecutive messages agree.

A controller takes a message up at a moment that the sender cannot know. So a tick changes the curve
only from `window` seconds ahead, and its message repeats the curve from a little before the tick up
to there. Whenever in that time the controller changes over, it samples the same curve.
"""

import numpy as np

from mink_warp_ros.control.fleet import Fleet
from mink_warp_ros.control.records import Command, Measured, Supervision
from mink_warp_ros.control.tuning import Trusting
from mink_warp_ros.trajectory import Trajectory

_HALF_TICK = 5e-7  # s: all times are whole microseconds


def covers(clock_offset: float) -> bool:
    """Whether messages reach back far enough for a controller whose clock is that far behind.

    So small an offset may as well be a delay of the joint states, and the same messages suit both.
    """
    return 0 <= clock_offset <= Trusting.FRESH


class Stream:
    """With a `window` of 0, each trajectory starts at its tick and repeats nothing."""

    def __init__(self, fleet: Fleet, joints: int, window: float) -> None:
        self._supervision, self._window = fleet.view(Supervision), round(window, 6)
        command, self._offsets = fleet.view(Command), fleet.view(Measured).clock_offset
        self._times, self._points = command.times, command.points[..., :joints]
        self._sent: dict[int, Trajectory] = {}

    def next(self, now: float) -> dict[int, Trajectory]:
        """The trajectories of the tick at `now`, for the robots that have one to send."""
        due, start, supervision = {}, now + self._window, self._supervision
        flags = supervision.sending, supervision.leads, supervision.rejoin_time
        for robot, (sending, leads, rejoin_time) in enumerate(zip(*(f.tolist() for f in flags))):
            if not sending:
                continue
            times, knots = self._times[robot] + (start + round(rejoin_time, 6)), self._points[robot]
            if rejoin_time or not self._window:
                due[robot] = Trajectory(times, knots.copy())
                continue
            since, offset = now - Trusting.CLOCK_TOLERANCE, self._offsets.item(robot)
            if covers(offset):
                since -= round(offset, 6)
            past = self._sent[robot] if leads else Trajectory(np.array([since]), knots[:1])
            first, end = past.times.searchsorted((since + _HALF_TICK, start - _HALF_TICK)).tolist()
            kept = slice(max(first - 1, 0), end)
            due[robot] = self._sent[robot] = Trajectory(
                np.concatenate((past.times[kept], times)), np.concatenate((past.knots[kept], knots))
            )
        return due
