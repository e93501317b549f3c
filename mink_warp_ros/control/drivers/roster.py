"""The drivers of every robot of a fleet, and what the supervisor is told of them."""

from collections import deque
from collections.abc import Sequence
from functools import partial

import numpy as np

from mink_warp_ros.control.drivers.driver import LEAST_SPEED_FACTOR, Driver, Ticket
from mink_warp_ros.control.drivers.wiring import Wiring, completed
from mink_warp_ros.control.records import NEVER, Fleet, Report
from mink_warp_ros.control.robot import RobotModel

MOVE_OUTPUTS = ("auto", "action", "stream")


class Roster:
    """The writer of the `Report` records, in which a robot's trajectory controllers count as one.

    Args:
        move_output: One of `MOVE_OUTPUTS`. "auto" is "action" where all of them take goals.

    Attributes:
        arms: For each robot, its trajectory controllers.
        grippers: For each robot, its grippers by the names of their joints.
        outbox: The goals that are to be sent or canceled, the oldest first.
    """

    def __init__(
        self, robot_model: RobotModel, fleet: Fleet, wiring: Sequence[Wiring], move_output: str
    ) -> None:
        self._report, self._move_output = fleet.claim(Report), move_output
        self._report.position[:, len(robot_model.joints) :] = 0.0  # of a floating base
        self.outbox = deque[Ticket]()
        self.arms: list[list[Driver]] = [[] for _ in range(fleet.robots)]
        self.grippers: list[dict[str, Driver]] = [{} for _ in range(fleet.robots)]
        for each in completed(wiring, robot_model.joints, robot_model.tree):
            columns = [] if each.is_gripper else list(map(robot_model.joints.index, each.joints))
            for robot in range(fleet.robots):
                driver = Driver(each, columns, self.outbox, partial(self._write, robot))
                if each.is_gripper:
                    self.grippers[robot][each.joints[0]] = driver
                else:
                    self.arms[robot].append(driver)

    def sends_goals(self, robot: int) -> bool:
        """Whether a move that begins now leaves as a goal, and not as a stream."""
        if self._move_output == "auto":
            return bool(self._report.takes_goals[robot])
        return self._move_output == "action"

    def stream_refusal(self, robot: int) -> str:
        """Returns a clause on why the robot cannot be sent a stream now, or else ""."""
        return next(filter(None, (each.stream_refusal() for each in self.arms[robot])), "")

    def _write(self, robot: int) -> None:
        report, drivers = self._report, self.arms[robot]
        for each in drivers:
            report.position[robot, each.columns] = each.sample.command if each.sample else np.nan
        heard = [each.heard_at for each in drivers if each.facts.reports]
        heard += [NEVER for each in drivers if not each.facts.is_ready]
        report.offered[robot], report.heard_at[robot] = bool(heard), min(heard, default=NEVER)
        report.is_frozen[robot] = any(each.setting < LEAST_SPEED_FACTOR for each in drivers)
        report.takes_goals[robot] = all(each.facts.takes_goals for each in drivers)
        report.takes_stream[robot] = not self.stream_refusal(robot)
