"""What each robot is asked to do: poses, twists, joint targets and moves. The latest decides."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from mink_warp_ros.control.inputs.pose_filter import SILENCE, PoseFilter
from mink_warp_ros.control.records import HOLD, JOG, JOINT_JOG, JOINTS, MOVE, POSE, Fleet, Targets
from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.control.settings import Settings
from mink_warp_ros.control.status import Reason
from mink_warp_ros.transforms import check_numbers, checked, compose


class TargetInput:
    """The writer of the `Targets` records. A bad target raises, and changes nothing.

    A target is *timed* if it was given its own `timeout`, in place of that of the settings.

    Args:
        now: Reads the controller's time.
        on_target: Called with a robot that is about to get a target other than a move.

    Attributes:
        after_target: Called once a robot has a new target or move, before anything is done for it.
    """

    def __init__(
        self,
        robot_model: RobotModel,
        fleet: Fleet,
        now: Callable[[], float],
        on_target: Callable[[int], None],
    ) -> None:
        self._robot_model, self._now, self._on_target = robot_model, now, on_target
        self.after_target: Callable[[], None] = lambda: None
        self._targets = fleet.claim(Targets)
        self._streams: dict[tuple[int, int], PoseFilter] = {}  # by robot and target frame
        self._own_timeouts = np.full(self._targets.modes.shape, np.nan)
        self.configure(Settings())

    def configure(self, settings: Settings) -> None:
        """Takes on the settings' time-outs and filters."""
        self._settings = settings
        self._timeouts = np.full(MOVE + 1, math.inf)  # by mode
        self._timeouts[[POSE, JOINTS]] = settings.pose_timeout or math.inf
        self._timeouts[[JOG, JOINT_JOG]] = settings.twist_timeout or math.inf
        self._valid_until = -math.inf  # No target times out before this.

    def set_pose(
        self,
        robot: int,
        frame: int,
        pose: Sequence[float],
        body: int = 0,
        timeout: float = math.nan,
    ) -> None:
        """Gives a target frame a `wxyz_xyz` pose, in the model's coordinates.

        `body` is the one that the user gave the pose relative to.
        """
        pose, settings = checked(pose), self._settings
        if not (settings.target_noise or settings.max_target_speed):
            self._streams.pop((robot, frame), None)
        elif stream := self._streams.get((robot, frame)):
            pose = stream.take(pose, self._now(), settings)
        else:
            self._streams[robot, frame] = PoseFilter(pose, self._now())
        self._targets.poses[robot, frame] = pose
        self._set_mode(robot, frame, POSE, body, timeout)

    def set_twist(
        self,
        robot: int,
        twist: Sequence[float],
        in_tool: bool = False,
        body: int = 0,
        timeout: float = math.nan,
    ) -> None:
        """Jogs the first frame: the velocity of its origin, then its spin. All zeros stops it."""
        check_numbers(twist)
        targets = self._targets
        if any(twist) or targets.modes[robot, 0] == JOG:  # An idle joystick leaves a pose alone.
            targets.twist[robot] = twist
            targets.twist_in_tool[robot] = in_tool
            self._set_mode(robot, 0, JOG if any(twist) else HOLD, body, timeout)

    def set_joints(
        self, robot: int, values: Mapping[str, float], jog: bool = False, timeout: float = math.nan
    ) -> None:
        """Gives some commanded joints positions, or with `jog` velocities. Zeros stop a jog."""
        check_numbers(list(values.values()))
        targets = self._targets
        if jog and not any(values.values()):
            if targets.modes[robot, 0] == JOINT_JOG:
                targets.modes[robot] = HOLD
            return
        if jog or targets.modes[robot, 0] != JOINTS:
            targets.joints[robot] = np.nan
        for name, value in values.items():
            targets.joints[robot, self._robot_model.joints.index(name)] = value
        self._set_mode(robot, slice(None), JOINT_JOG if jog else JOINTS, 0, timeout)
        targets.base_depth[robot] = len(self._robot_model.base_joints)

    def start_move(self, robot: int, poses: Mapping[str, Any]) -> None:
        """Replaces the targets by a move, which ends with the named frames at these poses."""
        targets = self._targets
        targets.modes[robot], self._own_timeouts[robot] = MOVE, np.nan
        targets.base_depth[robot] = len(self._robot_model.base_joints)
        self.aim_move(robot, poses, np.nan)
        self.after_target()

    def aim_move(self, robot: int, poses: Mapping[str, Any], joints: np.ndarray | float) -> None:
        """Sets where a move is to come to rest next: the named frames' poses, and the joints."""
        targets = self._targets
        targets.joints[robot], targets.poses[robot] = joints, np.nan
        for frame, pose in poses.items():
            targets.poses[robot, self._robot_model.frames.index(frame)] = pose

    def update_move(self, robot: int, reason: Reason) -> None:
        """Sets the status of a move."""
        self._targets.reason[robot] = reason

    def end_move(self, robot: int, reason: Reason) -> None:
        """Leaves the robot without a target, and with this status."""
        self._targets.modes[robot] = HOLD
        self._targets.reason[robot] = reason

    def forget_all(self, reason: Reason = Reason.STOPPED) -> None:
        """Leaves every robot without a target, and with this status."""
        self._targets.modes[:] = HOLD
        self._targets.reason[:] = reason

    def is_timed(self, robot: int) -> bool:
        """Whether the robot has a timed target."""
        return bool((self._own_timeouts[robot] > 0.0)[self._targets.modes[robot] != HOLD].any())

    def end_timed(self, robot: int) -> None:
        """Drops the robot's timed targets, and no others."""
        self._targets.modes[robot, self._own_timeouts[robot] > 0.0] = HOLD

    def expire(self, now: float) -> None:
        """Drops the targets that have timed out. A filtered stream ends on its last good pose."""
        targets = self._targets
        for key in [key for key, each in self._streams.items() if now - each.heard_at > SILENCE]:
            stream = self._streams.pop(key)
            if targets.modes[key] == POSE:
                targets.poses[key] = stream.accepted
        if now > self._valid_until:
            is_timed = (self._own_timeouts > 0.0) & (targets.modes != HOLD)
            usual = self._timeouts[targets.modes.astype(int)]
            deadlines = targets.heard_at + np.where(is_timed, self._own_timeouts, usual)
            expired = now > deadlines
            targets.modes[expired] = HOLD
            targets.reason[expired.any(axis=1)] = Reason.OLD_TARGET
            self._valid_until = deadlines[~expired].min(initial=now + self._timeouts.min())

    def carry(self, robot: int, assumed: list[float], measured: list[float]) -> None:
        """Keeps targets in place on their bodies, when a base joint is reported for the first time.

        `assumed` and `measured` are the model's q before and after that report.
        """
        poses = self._targets.poses[robot]
        for frame, base_depth in enumerate(self._targets.base_depth[robot].astype(int)):
            if base_depth:
                shift = self._robot_model.base_joint_shift(base_depth - 1, assumed, measured)
                poses[frame] = compose(shift, poses[frame].tolist())

    def _set_mode(
        self, robot: int, frame: int | slice, mode: int, body: int, timeout: float
    ) -> None:
        targets, robot_model = self._targets, self._robot_model
        self._on_target(robot)
        if targets.modes.item(robot, 0) >= JOINTS:  # All its target frames share that mode.
            targets.modes[robot] = HOLD
        targets.reason[robot] = Reason.NO_TARGET
        targets.modes[robot, frame] = mode
        targets.heard_at[robot, frame] = now = self._now()
        self._own_timeouts[robot, frame] = timeout
        if timeout > 0.0:
            self._valid_until = min(self._valid_until, now + timeout)
        if robot_model.base_joints:
            above = {joint.name for joint in robot_model.tree.above(body)}
            targets.base_depth[robot, frame] = len(above & robot_model.base_joints.keys())
        self.after_target()
