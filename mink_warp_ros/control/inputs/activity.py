"""Whether a robot has something to do, and whether it is through with it."""

import numpy as np

from mink_warp_ros.control import records
from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.control.supervision.state_checks import REST_TIME, resting_since
from mink_warp_ros.control.supervision.states import State


class Activity:
    """Reads that off a fleet's records."""

    def __init__(self, robot_model: RobotModel, fleet: records.Fleet) -> None:
        self._addresses = robot_model.addresses
        self._tick, self._setup = fleet.view(records.Tick), fleet.view(records.Setup)
        self._targets, self._measured = fleet.view(records.Targets), fleet.view(records.Measured)
        self._supervision = fleet.view(records.Supervision)
        self._settled = fleet.view(records.Command).settled
        self._still_since = fleet.view(records.Trust).still_since

    @property
    def is_paused(self) -> bool:
        return bool(self._tick.paused[0])

    def has_target(self, robot: int) -> bool:
        """Whether it has a target, a jog or a move."""
        return bool((self._targets.modes[robot] != records.HOLD).any())

    def rests_on_target(self, robot: int, seconds: float) -> bool:
        """Whether tracking has come to rest, and no target has come for that long."""
        modes, heard_at = self._targets.modes[robot], self._targets.heard_at[robot].max()
        is_tracking = np.isin(modes, (records.POSE, records.JOINTS)).any()
        return bool(is_tracking and self._settled[robot] and self._tick.now[0] > heard_at + seconds)

    def has_stopped(self, robot: int) -> bool:
        """Whether nothing is sent any more, and the joint states show the arm at rest."""
        seen_at = self._measured.heard_at[robot, self._addresses].min()
        seen_at = seen_at if self._setup.joint_state_timeout[0] else self._tick.now[0]
        stood = seen_at - resting_since(self._still_since[robot].tolist())
        return bool(self._supervision.state[robot] == State.IDLE and stood >= REST_TIME)
