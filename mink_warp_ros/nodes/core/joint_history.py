"""The robots' recent joint states, so that a message can be placed as at its stamp."""

import math
from bisect import bisect_left
from collections import deque
from collections.abc import Callable
from operator import itemgetter

import numpy as np

from mink_warp_ros.control.controller import Controller

_LENGTH = 10.0  # s, as long as TF and rviz remember
_SPACING = 0.005  # s between two records, at least
_SLACK = 0.1  # s by which a stamp may precede the first record


class JointHistory:
    """One thread calls `record`, and any may call `at`.

    Args:
        clock: Gives the time that messages are stamped with, in seconds.
    """

    def __init__(self, controller: Controller, clock: Callable[[], float]) -> None:
        self._controller, self._clock = controller, clock
        self._records = deque[tuple[float, np.ndarray]]()
        self._unknown = set(range(len(controller.q)))
        self._known_since: dict[int, float] = {}

    def record(self) -> None:
        """Notes the measured state. Call it after each tick."""
        controller, records, now = self._controller, self._records, self._clock()
        if records and now < records[-1][0]:  # A simulator was reset.
            records.clear()
            self._known_since = dict.fromkeys(self._known_since, now)
        if records and now < records[-1][0] + _SPACING:
            return
        for robot in [r for r in self._unknown if controller.measured_qpos(r) is not None]:
            self._unknown.remove(robot)
            self._known_since[robot] = now
        records.append((now, np.array([controller.reported_q, controller.q], np.float32)))
        while records[0][0] < now - _LENGTH:
            records.popleft()

    def at(self, robot: int, time: float) -> np.ndarray | None:
        """The robot's q at the record nearest to that time, or None if the time is too early."""
        records = list(self._records)
        known_since = self._known_since.get(robot, math.inf)
        if not records or time < max(records[0][0], known_since) - _SLACK:
            return None
        first = bisect_left(records, known_since, key=itemgetter(0))
        later = bisect_left(records, time, first, key=itemgetter(0))
        near = records[max(later - 1, first) : later + 1] or records[-1:]
        reported, commanded = min(near, key=lambda r: abs(r[0] - time))[1][:, robot].tolist()
        robot_model = self._controller.robot_model
        return np.array(robot_model.qpos(reported, commanded, robot_model.coordinates(reported)))
