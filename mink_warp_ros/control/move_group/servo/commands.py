"""Servo's twists, jogs and poses, for one group of the SRDF."""

import math
from collections.abc import Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

import glass_kernels as glass
from mink_warp_ros.control.controller import Controller
from mink_warp_ros.control.move_group.semantics import PlanningGroup
from mink_warp_ros.control.move_group.servo.settings import PREFIX, ServoSettings
from mink_warp_ros.control.status import Code
from mink_warp_ros.exceptions import InvalidArgument, InvalidJoint, choices
from mink_warp_ros.model.frames import find_frame
from mink_warp_ros.model.goal import pose_error
from mink_warp_ros.model.kinematics import Kinematics
from mink_warp_ros.transforms import WXYZ, WxyzXyz, check_numbers, compose, inverse, rotate

_LEAD = 0.3  # s of the highest speed, by which a pose's setpoint may be ahead of the tool
_FULL = 1.0 + 1e-6  # of a unitless command


class CommandType(IntEnum):
    """The constants of `ServoCommandType`."""

    JOINT_JOG, TWIST, POSE = range(3)


class ServoCode(IntEnum):
    """The constants of `ServoStatus` that are used."""

    INVALID = -1
    NO_WARNING = 0
    DECELERATE_FOR_APPROACHING_SINGULARITY = 1
    HALT_FOR_SINGULARITY = 2
    HALT_FOR_COLLISION = 5
    JOINT_BOUND = 6


_CODES = {
    Code.TRACKING: ServoCode.NO_WARNING,
    Code.REACHED: ServoCode.NO_WARNING,
    Code.NEAR_SINGULARITY: ServoCode.DECELERATE_FOR_APPROACHING_SINGULARITY,
    Code.UNREACHABLE: ServoCode.HALT_FOR_SINGULARITY,
    Code.BLOCKED: ServoCode.HALT_FOR_COLLISION,
    Code.AT_LIMIT: ServoCode.JOINT_BOUND,
}


class Origin(NamedTuple):
    """The frame that a command is given in."""

    link: str  # its name in the model
    pose: WxyzXyz
    body: int


class ServoArm:
    """The controller that runs Servo's group, and where the group's tip is on its tool.

    Raises:
        InvalidArgument: The settings name no group that can be run.
    """

    def __init__(
        self,
        settings: ServoSettings,
        groups: Mapping[str, PlanningGroup],
        controllers: Sequence[Controller],
    ) -> None:
        runnable = [
            (each, group)
            for group in groups.values()
            for each in controllers
            if group.joints and set(group.joints) <= set(each.robot_model.joints)
        ]
        names = choices(dict.fromkeys(group.name for _, group in runnable))
        if settings.group:
            runnable = [pair for pair in runnable if pair[1].name == settings.group]
        if not runnable or (len(controllers) > 1 and not settings.group):
            raise InvalidArgument(f"'{PREFIX}move_group_name' must be one of {names}")
        self.controller, self.group = min(
            runnable, key=lambda pair: len(pair[0].robot_model.joints) - len(pair[1].joints)
        )
        self.tip = settings.tip or next(iter(self.group.tips), "")
        self._on_frame: WxyzXyz | None = None
        own, margins = self.group.joints, settings.margins
        if len(margins) not in (1, len(own)):
            cause = f"must have one value, or one for each of {choices(own)}"
            raise InvalidArgument(f"'{PREFIX}joint_limit_margins' {cause}")
        named = dict(zip(own, np.broadcast_to(margins, len(own))))
        self.margins = np.array([named.get(x, 0.0) for x in self.controller.robot_model.joints])

    def tip_in_tool(self) -> WxyzXyz:
        """Raises `MinkWarpError` unless tracking moves that tip, with the group's joints alone."""
        controller, model = self.controller, self.controller.robot_model
        if self._on_frame is None:
            frame, tip = model.tips[0], find_frame(model.model, self.tip)
            moving = {model.joints[i] for i in model.chains[0].coordinates}
            is_rigid = model.tree.moving([frame.body]) == model.tree.moving([tip.body])
            if not (is_rigid and moving <= set(self.group.joints)):
                cause = f"the controller of '{self.group.name}' steers '{model.frames[0]}'"
                raise InvalidArgument(f"{cause} with {choices(sorted(moving))}: jog its joints")
            at = Kinematics(model.tree, controller.q[0].tolist())
            self._on_frame = compose(inverse(at.pose(frame).wxyz_xyz()), at.pose(tip).wxyz_xyz())
        return compose(inverse(controller.settings.offsets[0]), self._on_frame)


class Servo:
    """Gives an arm Servo's commands. One that is refused raises `MinkWarpError`, and does nothing.

    Attributes:
        command_type: The only kind that is taken. With None, all are.
    """

    def __init__(self, settings: ServoSettings, arm: ServoArm) -> None:
        self.command_type: CommandType | None = None
        self._settings, self._arm, self._controller = settings, arm, arm.controller
        self._is_paused = self._has_margins = False
        self._setpoint: tuple[WxyzXyz, float] | None = None  # of the tip, and when it was set

    def pause(self, is_paused: bool) -> None:
        """Ends the present command, and takes no more until the pause ends. Moves go on."""
        self._is_paused = is_paused
        if is_paused:
            self._controller.target_input.end_timed(0)

    def switch(self, command_type: CommandType) -> None:
        """Takes only that kind of command from now on."""
        if command_type != self.command_type:
            self._controller.target_input.end_timed(0)
        self.command_type = command_type

    def mind_margins(self) -> None:
        """Keeps the joints off their limits while a command lasts. Call it after each tick."""
        is_due = self._arm.margins.any() and self._controller.target_input.is_timed(0)
        if is_due or self._has_margins:
            self._controller.keep_off(self._arm.margins if is_due else None)
        self._has_margins = bool(is_due)

    def status(self) -> tuple[ServoCode, str]:
        """Returns how the present command is doing. Call it after a tick."""
        if not self._controller.target_input.is_timed(0):
            return ServoCode.NO_WARNING, "Paused." if self._is_paused else "Waiting for a command."
        code, sentence = self._controller.status(0)
        return _CODES.get(code, ServoCode.INVALID), sentence

    def jog(self, names: Sequence[str], velocities: Sequence[float]) -> None:
        """Moves joints of the group."""
        settings, joints = self._settings, self._arm.group.joints
        self._admit(CommandType.JOINT_JOG, velocities)
        if len(set(names)) != len(velocities) or len(names) != len(velocities):
            raise InvalidArgument("it needs one velocity for each joint that it names")
        if others := [name for name in names if name not in joints]:
            raise InvalidJoint(f"it may name {choices(joints)}, and not {choices(others)}")
        scale = settings.share * (settings.joint if settings.is_unitless else 1.0)
        values = {name: scale * velocity for name, velocity in zip(names, velocities)}
        self._controller.set_joints(0, values, jog=True, timeout=settings.timeout)
        self.mind_margins()

    def twist(self, twist: Sequence[float], origin: Origin) -> None:
        """Moves the tip: the velocity of its origin, then its spin, in a frame's axes."""
        settings, controller = self._settings, self._controller
        self._admit(CommandType.TWIST, twist)
        if not settings.is_about_tip and origin.body:
            raise InvalidArgument(f"'{PREFIX}apply_twist_commands_about_ee_frame' must be true")
        tip, tool = self._arm.tip_in_tool(), controller.tips[0, 0].tolist()
        in_tool = origin.link == self._arm.tip
        axes, lever = (tip, tip[4:]) if in_tool else (origin.pose, rotate(tool, tip[4:]))
        linear = np.array(rotate(axes, self._scaled(twist[:3], settings.linear)))
        angular = np.array(rotate(axes, self._scaled(twist[3:], settings.rotational)))
        of_tool = np.append(linear - np.cross(angular, lever), angular).tolist()
        controller.set_twist(0, of_tool, in_tool, origin.body, settings.timeout)
        self.mind_margins()

    def pose(self, pose: WxyzXyz, origin: Origin) -> None:
        """Leads the tip towards a pose in a frame, at up to the speeds of the scales."""
        settings, controller = self._settings, self._controller
        self._admit(CommandType.POSE, ())
        tip, now = self._arm.tip_in_tool(), controller.now()
        here = compose(controller.tips[0, 0].tolist(), tip)
        last, then = self._setpoint or (here, -math.inf)
        if now - then > settings.timeout or not controller.target_input.is_timed(0):
            last, then = here, now - settings.timeout
        setpoint = self._towards(last, compose(origin.pose, pose), now - then)
        setpoint = self._towards(here, setpoint, max(_LEAD, settings.timeout))
        controller.set_pose(0, 0, compose(setpoint, inverse(tip)), origin.body, settings.timeout)
        self._setpoint = setpoint, now
        self.mind_margins()

    def _admit(self, kind: CommandType, values: Sequence[float]) -> None:
        if self._is_paused:
            raise InvalidArgument("Servo is paused")
        if self.command_type not in (None, kind):
            raise InvalidArgument(f"the command type is not {kind.name}: call switch_command_type")
        check_numbers([0.0, *values])
        if self._settings.is_unitless and max(map(abs, values), default=0.0) > _FULL:
            raise InvalidArgument("a unitless command must be from -1 to 1")

    def _scaled(self, vector: Sequence[float], scale: float) -> list[float]:
        factor = scale if self._settings.is_unitless else _share(vector, scale or math.inf)
        return [self._settings.share * factor * x for x in vector]

    def _towards(self, start: WxyzXyz, end: WxyzXyz, seconds: float) -> WxyzXyz:
        """Returns the pose on the way that the highest speeds reach in that time."""
        settings, (shift, turn) = self._settings, pose_error(start, end, (1.0,) * 6)
        share = min(
            _share(part, settings.share * seconds * scale if scale else math.inf)
            for part, scale in ((shift, settings.linear), (turn, settings.rotational))
        )
        rotation = glass.quat_exp([share * x for x in turn], layout=WXYZ)
        return end if share == 1.0 else compose(start, (*rotation, *(share * x for x in shift)))


def _share(vector: Sequence[float], most: float) -> float:
    """Returns the factor that keeps a vector's length within `most`."""
    length = math.hypot(*vector)
    return most / length if length > most else 1.0
