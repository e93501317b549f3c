"""The robots' recent joint states, so that a message can be placed as at its stamp."""

import math
from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Sequence
from operator import itemgetter

import numpy as np

from mink_warp_ros.control.controller import Controller

LENGTH = 10.0  # Seconds that are remembered, as by TF and rviz.
_SPACING = 0.005  # Seconds between two records, at least.
_SLACK = 0.1  # Seconds by which a stamp may precede the first record.
_LATENCY = 0.1  # Seconds. Stamps that are always behind by less are late, and not on another clock.
_AHEAD = 64  # Records after a time, in which each joint's next sample is looked for.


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
        self._arms = [i for each in (controller, *others) for i in each.robot_model.addresses]
        # A time, and (3, robots, nq): the reported q, the commanded q, and each report's age.
        self._records = deque[tuple[float, np.ndarray]]()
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
            if self.latest(robot) is not None:
                self._known_since[robot] = now
        offsets = controller.clock_offsets[:, None]
        ages = controller.now() - controller.heard_at + offsets * (abs(offsets) < _LATENCY)
        rows = controller.reported_q, controller.q, np.minimum(ages, 2 * LENGTH)
        records.append((now, np.array(rows, np.float32)))
        while records[0][0] < now - LENGTH:
            records.popleft()

    def latest(self, robot: int) -> np.ndarray | None:
        """Returns the robot's q as last reported, if it is complete."""
        return measured_qpos(robot, self._controller, *self._others)

    def known_until(self, robot: int) -> float:
        """Returns the time up to which the joints that the node commands have all been measured."""
        if robot not in self._known_since or not self._records:
            return -math.inf
        time, rows = self._records[-1]
        return time - float(rows[2, robot, self._arms].max())

    def at(self, robot: int, time: float) -> np.ndarray | None:
        """Returns the robot's q at `time`, or None if that is too early.

        Each joint is interpolated between its two nearest samples. After its last, it stays there.
        """
        records = list(self._records)
        known_since = self._known_since.get(robot, math.inf)
        if not records or time < max(records[0][0], known_since) - _SLACK:
            return None
        first = bisect_left(records, known_since, key=itemgetter(0))
        later = bisect_left(records, time, first, key=itemgetter(0))
        near = records[max(later - 1, first) : later + _AHEAD] or records[-1:]
        reported, commanded, ages = np.array([rows[:, robot] for _, rows in near]).swapaxes(0, 1)
        since = np.array([then - time for then, _ in near])[:, None] - ages
        joints, is_after = np.arange(since.shape[1]), since >= 0.0
        after = np.where(is_after.any(0), is_after.argmax(0), len(near) - 1)
        before = np.maximum(after - 1, 0)
        start, end = since[before, joints], since[after, joints]
        share = np.where(end >= 0.0, -start / np.maximum(end - start, 1e-9), 1.0).clip(0.0, 1.0)
        step = reported[after, joints] - reported[before, joints]
        step -= math.tau * np.round(step / math.tau)  # A driver may wrap a continuous joint.
        q = (reported[after, joints] - (1.0 - share) * step).tolist()
        robot_model, then = self._controller.robot_model, commanded[min(1, len(near) - 1)]
        return np.array(robot_model.qpos(q, then.tolist(), robot_model.coordinates(q)))
