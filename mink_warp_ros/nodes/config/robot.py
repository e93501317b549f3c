"""The robot as the parameters describe it. The command line reads them here too, without ROS."""

from collections.abc import Sequence
from pathlib import Path

import mujoco

from mink_warp_ros.exceptions import InvalidArgument, InvalidFrame, InvalidJoint, choices
from mink_warp_ros.model import loader, units
from mink_warp_ros.model.files.joint_limits_yaml import JointLimits, read_joint_limits
from mink_warp_ros.model.files.srdf_states import Semantics, read_semantics
from mink_warp_ros.model.frames import find_frame, frame_names
from mink_warp_ros.model.group import JointGroup
from mink_warp_ros.model.joints import Joints
from mink_warp_ros.nodes import ik_parameters
from mink_warp_ros.nodes.config.controllers import wiring
from mink_warp_ros.ros_parameters.specs import ParameterValues, Values
from mink_warp_ros.ros_parameters.typos import described


def load_model(source: Path | str, values: Values) -> mujoco.MjModel:
    """Returns the model in a file, or in a text."""
    options = values["floating_base"], values["package_dirs"] or (), values["xacro_args"]
    return loader.load(source, *options, solvable=True)


def read_limits(values: Values) -> JointLimits | None:
    return read_joint_limits(values["joint_limits"]) if values["joint_limits"] else None


def read_srdf(model: mujoco.MjModel, values: Values) -> Semantics:
    if not values["srdf"]:
        return Semantics((), {})
    return read_semantics(model, values["srdf"], values["xacro_args"], values["package_dirs"] or ())


def named_states(model: mujoco.MjModel, values: Values) -> dict[str, dict[str, float]]:
    """Returns the positions by joint name of each state of the SRDF, and of each keyframe."""
    joints = [joint for joint in Joints(model) if joint.is_scalar and joint.name]
    keys = (model.key(index) for index in range(model.nkey))
    keyframes = {
        key.name: {j.name: key.qpos.item(j.qpos) for j in joints} for key in keys if key.name
    }
    return read_srdf(model, values).states | keyframes


def namespaces(values: Values) -> list[str]:
    """Returns the namespace of each robot; "" for a lone one."""
    return list(values["robots"] or [""])


def declare_bases(values: ParameterValues) -> None:
    """Declares `base_poses.*`. Refuses a pose for an unknown robot, if a known robot has none."""
    robots = values["robots"] or ()
    for name in robots:
        values.declare(*ik_parameters.of_robot(name))
    if robots and all(values[f"base_poses.{name}"] is not None for name in robots):
        return
    for name in values.given:
        if name.startswith("base_poses.") and name not in values:
            raise InvalidArgument(f"'{name}' is for none of the 'robots': {choices(robots)}")


def read_frames(
    model: mujoco.MjModel, values: ParameterValues, instead: Sequence[str] = ()
) -> list[str]:
    """Returns the frames that take targets: `instead`, or else `frames`. Declares `frame.*`.

    A file may describe another arm's frame and not use it. Any other offset or cost that would go
    unused was meant for one of these frames, and is refused.
    """
    frames = list(instead or values["frames"] or [_only_tip(model)])
    links = {model.body_weldid[find_frame(model, name).body] for name in frames}
    for name in frames:
        values.declare(*ik_parameters.of_frame(name))
    elsewhere = {  # The frames on other links than these.
        name
        for kind, bodies in (("body", range(model.nbody)), ("site", model.site_bodyid))
        for name, body in zip(frame_names(model, kind), bodies)
        if model.body_weldid[body] not in links
    }
    listed = [*frames, *(values["frames"] or ())]
    for name, frame in described(values.given, ik_parameters.of_frame("*"), listed):
        if frame not in elsewhere or not values["frames"]:
            raise InvalidArgument(
                f"'{name}' is for '{frame}', which is not one of the frames: {choices(frames)}"
            )
    return frames


def commanded_joints(
    model: mujoco.MjModel, frames: Sequence[str], values: Values
) -> Sequence[str] | None:
    """Returns `joints`, or else those of `controllers`, or else all that move the frames.

    The last are without passive ones, and None if there are no such.
    """
    passive = read_srdf(model, values).passive_joints
    arms = [each.joints for each in wiring(values) if not each.is_gripper]
    if listed := values["joints"] or (all(arms) and dict.fromkeys(sum(arms, ()))):
        if both := [name for name in listed if name in passive]:
            raise InvalidJoint(
                f"'joints' lists {choices(both)}, which {values['srdf']} marks as passive: "
                "remove it from one of the two"
            )
        return list(listed)
    chain = Joints(model).moving(find_frame(model, frame).body for frame in frames)
    names = [joint.name for joint in chain if joint.is_scalar]
    active = [name for name in names if name not in passive]
    if names and not active:
        raise InvalidJoint(f"every joint that moves {choices(frames)} is passive in the SRDF")
    return None if active == names else active


def check_units(group: JointGroup, values: Values) -> None:
    """Refuses a `posture` or a `max_velocity` that can only be in degrees or millimetres."""
    for joint, value in zip(group.joints, values["posture"] or ()):
        units.check_position("'posture'", joint, value)
    if values["max_velocity"]:
        check_speed_cap("'max_velocity'", group, [values["max_velocity"]])


def check_speed_cap(name: str, group: JointGroup, caps: Sequence[float]) -> None:
    """Checks the unit of a cap for each joint, or of one for all, against the fastest joint."""
    joints = [group.tree[group.model.dof_jntid[dof]] for dof in group.dofs]
    stated = list(zip(joints, group.stated_limits("velocity")))
    if len(caps) == 1:
        stated = [max(stated, key=lambda pair: pair[1])]
    for (joint, limit), cap in zip(stated, caps):
        units.check_speed(name, joint, cap, limit)


def _only_tip(model: mujoco.MjModel) -> str:
    """Returns the only site that moves, or else the only moving link with no child."""
    moving = model.body_weldid != 0
    sites = [n for n, body in zip(frame_names(model, "site"), model.site_bodyid) if moving[body]]
    leaves = [
        name
        for body, name in enumerate(frame_names(model, "body"))
        if moving[body] and body not in model.body_parentid
    ]
    for names in (sites, leaves):
        if len(names) == 1 and names[0]:
            return names[0]
    raise InvalidFrame(f"set 'frames'; the model has several tips: {choices([*sites, *leaves])}")
