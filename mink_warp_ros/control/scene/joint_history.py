"""The robots' recent joint states, so that a message can be placed as at its stamp."""

import math
from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Sequence
from operator import itemgetter

import numpy as np

from mink_warp_ros.control.controller import Controller

_LENGTH = 10.0  # Seconds that are remembered, as by TF and rviz.
_SPACING = 0.005  # Seconds between two records, at least.
_SLACK = 0.1  # Seconds by which a stamp may precede the first record.


def measured_qpos(robot: int, *controllers: Controller) -> np.ndarray | None:
    """Returns a robot's q as last reported, once each of its groups has the states it needs."""
    found = [controller.measured_qpos(robot) for controller in controllers]
    return None if any(q is None for q in found) else found[0]


class JointHistory:
    """Each robot's configuration over the last seconds. One thread records, and any may read.

    Args:
        clock: Returns the time that messages are stamped with, in seconds.
        others: The controllers of further groups of the same model.
    """

    def __init__(
        self, controller: Controller, clock: Callable[[], float], others: Sequence[Controller] = ()
    ) -> None:
        self._controller, self._others = controller, others
        self.clock = clock
        self._records = deque[tuple[float, np.ndarray]]()  # A time, and (2, robots, nq).
        self._known_since: dict[int, float] = {}  # When each robot's first states arrived.

    def record(self) -> None:
        """Notes the measured state. Call it after each tick."""
        controller, records, now = self._controller, self._records, self.clock()
        if records and now < records[-1][0]:  # A simulator was reset.
            records.clear()
            self._known_since = dict.fromkeys(self._known_since, now)
        if records and now < records[-1][0] + _SPACING:
            return
        for robot in set(range(len(controller.q))).difference(self._known_since):
            if measured_qpos(robot, controller, *self._others) is not None:
                self._known_since[robot] = now
        records.append((now, np.array([controller.reported_q, controller.q], np.float32)))
        while records[0][0] < now - _LENGTH:
            records.popleft()

    def states(self, time: float) -> list[np.ndarray | None]:
        """Returns each robot's q at `time`, or its last q if that is unknown or `time` is 0."""
        then = (self.at(robot, time) if time else None for robot in range(len(self._controller.q)))
        controllers = self._controller, *self._others
        return [measured_qpos(r, *controllers) if q is None else q for r, q in enumerate(then)]

    def at(self, robot: int, time: float) -> np.ndarray | None:
        """Returns the robot's q at the record nearest to `time`, or None if that is too early."""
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
