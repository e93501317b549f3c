"""What each robot is asked to do: poses, twists and joint targets. The latest request decides."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from mink_warp_ros.control.fleet import Fleet
from mink_warp_ros.control.inputs.pose_filter import Hands
from mink_warp_ros.control.records import HOLD, JOG, JOINT_JOG, JOINTS, POSE, Targets
from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.control.settings import Settings
from mink_warp_ros.control.status import Reason
from mink_warp_ros.transforms import check_numbers, checked, compose


class Requests:
    """Writes the `Targets` records. A bad request raises and changes nothing.

    Args:
        now: Reads the controller's time.
        on_target: Called with a robot that is about to get a new target.
    """

    def __init__(
        self,
        robot_model: RobotModel,
        fleet: Fleet,
        now: Callable[[], float],
        on_target: Callable[[int], None],
    ) -> None:
        self._robot_model, self._targets = robot_model, fleet.view(Targets)
        self._now, self._on_target, self._hands = now, on_target, Hands()
        self.settings = Settings()

    def set_pose(self, robot: int, aim: int, pose: Sequence[float], body: int = 0) -> None:
        """A target `wxyz_xyz` in the model's coordinates.

        `body` is the one that it was given relative to, before it was brought into those.
        """
        pose, settings = checked(pose), self.settings
        if settings.target_noise or settings.max_target_speed:
            pose = self._hands.take((robot, aim), pose, self._now(), settings)
        else:
            self._hands.forget((robot, aim))
        self._targets.poses[robot, aim] = pose
        self._set_mode(robot, aim, POSE, body)

    def set_twist(
        self, robot: int, twist: Sequence[float], in_tool: bool = False, body: int = 0
    ) -> None:
        """Jogs the first frame: the velocity of its origin, then its spin. All zeros stops it."""
        check_numbers(twist)
        targets = self._targets
        if any(twist) or targets.modes[robot, 0] == JOG:  # An idle joystick leaves a pose alone.
            targets.twist[robot], targets.twist_in_tool[robot] = twist, in_tool
            self._set_mode(robot, 0, JOG if any(twist) else HOLD, body)

    def set_joints(self, robot: int, values: Mapping[str, float], jog: bool = False) -> None:
        """Positions for some commanded joints, or with `jog` their velocities. Zeros stop a jog."""
        check_numbers(list(values.values()))
        targets, mode = self._targets, JOINT_JOG if jog else JOINTS
        if jog and not any(values.values()):
            if targets.modes[robot, 0] == JOINT_JOG:
                targets.modes[robot] = HOLD
            return
        if jog or targets.modes[robot, 0] != JOINTS:
            targets.joints[robot] = np.nan
        for name, value in values.items():
            targets.joints[robot, self._robot_model.joints.index(name)] = value
        self._set_mode(robot, slice(None), mode, 0)
        targets.carried[robot] = len(self._robot_model.carriers)

    def forget_all(self) -> None:
        targets = self._targets
        targets.modes[:], targets.expired[:], targets.reason[:] = HOLD, False, Reason.STOPPED

    def end_streams(self, now: float) -> None:
        """A filtered stream that has fallen silent leaves its last pose as the target."""
        for (robot, aim), pose in self._hands.ended(now).items():
            if self._targets.modes[robot, aim] == POSE:
                self._targets.poses[robot, aim] = pose

    def carry(self, robot: int, assumed: list[float], measured: list[float]) -> None:
        """A carrier is reported for the first time. Targets stay where they are on their bodies."""
        poses = self._targets.poses[robot]
        for aim, carried in enumerate(self._targets.carried[robot].astype(int)):
            if carried:
                shift = self._robot_model.carrier_shift(carried - 1, assumed, measured)
                poses[aim] = compose(shift, poses[aim].tolist())

    def _set_mode(self, robot: int, aim: int | slice, mode: int, body: int) -> None:
        targets, robot_model = self._targets, self._robot_model
        self._on_target(robot)
        if targets.modes.item(robot, 0) >= JOINTS:  # All its aims share that mode.
            targets.modes[robot] = HOLD
        targets.reason[robot] = Reason.NO_TARGET
        targets.modes[robot, aim], targets.heard_at[robot, aim] = mode, self._now()
        if robot_model.carriers:
            above = {joint.name for joint in robot_model.tree.above(body)}
            targets.carried[robot, aim] = len(above & robot_model.carriers.keys())
