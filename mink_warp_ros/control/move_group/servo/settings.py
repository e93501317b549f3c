"""The parameters of `moveit_servo` that say what a command means."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from mink_warp_ros.exceptions import InvalidArgument
from mink_warp_ros.pose.inputs import read_number

PREFIX = "moveit_servo."

_TOPICS = {
    "cartesian_command_in_topic": "~/delta_twist_cmds",
    "joint_command_in_topic": "~/delta_joint_cmds",
    "pose_command_in_topic": "~/pose_target_cmds",
    "status_topic": "~/status",
}


class ServoSettings(NamedTuple):
    """Those parameters, with Servo's defaults.

    Attributes:
        group: The SRDF's group. Empty stands for the robot's only arm.
        tip: The link that commands are for. Empty stands for the group's last.
        frame: That of a command which names none.
        is_unitless: Whether commands are shares of the scales, and not m/s and rad/s.
        linear: In m/s: the scale of unitless twists, and the most for all others. 0 is no most.
            `rotational` is the same in rad/s. `joint` only scales unitless jogs.
        share: The factor by which every command is slowed.
        timeout: Seconds for which a command lasts.
        is_about_tip: Whether a twist in another frame is only turned into that frame's axes.
        margins: Radians or metres that joints keep from their limits: one for all, or one each.
        topics: Of twists, jogs, poses and the status.
    """

    group: str
    tip: str
    frame: str
    is_unitless: bool
    linear: float
    rotational: float
    joint: float
    share: float
    timeout: float
    is_about_tip: bool
    margins: tuple[float, ...]
    topics: tuple[str, ...]


def read_settings(given: Mapping[str, Any]) -> ServoSettings:
    """Returns the settings among parameters by dotted name. Raises `InvalidArgument`."""

    def value(name: str, default: Any) -> Any:
        found = given.get(PREFIX + name, default)
        if isinstance(default, str | bool) and type(found) is not type(default):
            raise InvalidArgument(
                f"{PREFIX}{name} must be a {type(default).__name__}, not {found!r}"
            )
        return found

    def number(name: str, default: float, *ends: float) -> float:
        return read_number(value(name, default), PREFIX + name, *ends)

    if (kind := value("command_in_type", "unitless")) not in ("unitless", "speed_units"):
        raise InvalidArgument(f"{PREFIX}command_in_type is unitless or speed_units, not {kind!r}")
    margins = value(
        "joint_limit_margins", value("joint_limit_margin", 0.0)
    )  # The latter is Humble's.
    margins = (
        margins if isinstance(margins, Iterable) and not isinstance(margins, str) else [margins]
    )
    return ServoSettings(
        group=value("active_subgroup", "") or value("move_group_name", ""),
        tip=value("ee_frame_name", "") or value("ee_frame", ""),
        frame=value("robot_link_command_frame", ""),
        is_unitless=kind == "unitless",
        linear=number("scale.linear", 0.4, 0.0),
        rotational=number("scale.rotational", 0.8, 0.0),
        joint=number("scale.joint", 0.5, 0.0),
        share=number("override_velocity_scaling_factor", 0.0, 0.0, 1.0) or 1.0,
        timeout=number("incoming_command_timeout", 0.1, 1e-3),
        is_about_tip=value("apply_twist_commands_about_ee_frame", True),
        margins=tuple(read_number(x, f"{PREFIX}joint_limit_margins", 0.0) for x in margins),
        topics=tuple(value(*each).replace("~/", "servo_node/", 1) for each in _TOPICS.items()),
    )
