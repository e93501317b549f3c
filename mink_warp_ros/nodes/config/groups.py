"""The parts of one model that move on their own, as the parameters describe them. It needs no ROS.

Each group is driven as a node without groups would drive it, given `Group.values`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import mujoco

from mink_warp_ros.control.drivers.wiring import Wiring
from mink_warp_ros.control.groups.layout import Layout
from mink_warp_ros.exceptions import InvalidArgument, InvalidFrame, InvalidJoint, choices
from mink_warp_ros.model.files.srdf_groups import SrdfGroup, SrdfGroups
from mink_warp_ros.model.frames import find_frame
from mink_warp_ros.model.joints import Joints
from mink_warp_ros.nodes import ik_parameters
from mink_warp_ros.nodes.config import robot
from mink_warp_ros.nodes.config.controllers import wiring
from mink_warp_ros.ros_parameters.specs import ParameterValues, Values
from mink_warp_ros.ros_parameters.typos import declare_listed

_NOT_WITH_GROUPS = {
    "frames": "set 'group.<name>.frames'",
    "joints": "set 'group.<name>.joints'",
    "posture": "set 'group.<name>.posture'",
    "robots": "start a node for each robot",
    "floating_base": "a base that moves would move every group",
    "com_cost": "every group moves the centre of mass",
}


class Group(NamedTuple):
    """A part of the model that has a controller of its own.

    Attributes:
        name: Empty for the whole robot, in a node without `groups`.
        own: Its `frames`, `joints` and `controllers`, which replace the node's.
        foreign: The joints of the groups that may move while it does.
    """

    name: str = ""
    own: Values = {}
    foreign: Sequence[str] = ()

    def values(self, shared: Values) -> Values:
        """Returns the parameters as this group sees them, given the node's."""
        given = {
            spec.name: shared.get(f"group.{self.name}.{spec.name}")
            for spec in ik_parameters.GROUP_TUNING
        }
        return {**shared, **{k: v for k, v in given.items() if v is not None}, **self.own}


def declare_groups(values: ParameterValues) -> None:
    """Declares `group.*`. Refuses those of an unlisted group, and what groups exclude."""
    declare_listed(values, "groups", ik_parameters.of_group)
    for name, remedy in _NOT_WITH_GROUPS.items() if values["groups"] else ():
        value = values.get(name)
        if any(value or ()) if name == "com_cost" else value:
            raise InvalidArgument(f"'{name}' cannot be used with 'groups': {remedy}")
    if values["groups"] and not values.get("avoid_each_other", True):
        raise InvalidArgument("'avoid_each_other' is for a fleet: groups always avoid each other")


def read_groups(model: mujoco.MjModel, values: Values) -> list[Group]:
    """Returns the groups that are listed, each with the controllers that run its joints."""
    tree, listed = Joints(model), wiring(values)
    options = values["xacro_args"], values["package_dirs"] or ()
    srdf = SrdfGroups(model, values["srdf"], *options) if values["srdf"] else None
    passive = robot.read_srdf(model, values).passive_joints
    run = {joint for each in listed if not each.is_gripper for joint in each.joints}
    frames, joints = {}, {}
    for name in values["groups"]:
        frames[name], stated = _described(name, srdf, values)
        chain = tree.moving(find_frame(model, frame).body for frame in frames[name])
        moving = [j.name for j in chain if j.is_scalar and j.name not in passive]
        joints[name] = stated or tuple(filter(run.__contains__, moving)) or tuple(moving)
        if not joints[name]:
            raise InvalidJoint(f"no joint of the group '{name}' moves {choices(frames[name])}")
        if both := [joint for joint in joints[name] if joint in passive]:
            raise InvalidJoint(
                f"'group.{name}.joints' lists {choices(both)}, which {values['srdf']} marks as "
                "passive: remove it from one of the two"
            )
    layout = Layout(tree, joints)
    users = {each.name: _users(each, layout) for each in listed}
    for name in joints if run else ():
        if missing := [joint for joint in joints[name] if joint not in run]:
            raise InvalidJoint(
                f"none of the 'controllers' runs {choices(missing)}: add one, or set "
                f"'group.{name}.joints'"
            )
    groups = []
    for name in joints:
        controllers = tuple(each for each in users if name in users[each])
        own = {"frames": frames[name], "joints": joints[name], "controllers": controllers}
        groups.append(Group(name, own, layout.foreign[name]))
    return groups


def _described(name: str, srdf: SrdfGroups | None, values: Values) -> tuple[tuple[str, ...], ...]:
    """Returns a group's frames, and its joints if they are stated. Parameters replace the SRDF."""
    is_in_srdf = srdf is not None and name in srdf.names
    stated = srdf.read(name) if srdf and is_in_srdf else SrdfGroup((), ())
    joints = values[f"group.{name}.joints"] or stated.joints
    if is_in_srdf and not joints:
        raise InvalidJoint(f"the SRDF's group '{name}' has no joint of the model to command")
    if frames := values[f"group.{name}.frames"] or stated.tips:
        return frames, joints
    if is_in_srdf:
        cause = "the SRDF gives it no chain and no end effector"
    elif srdf:
        cause = f"it is not one of the SRDF's groups: {choices(srdf.names)}"
    else:
        cause = "there is no 'srdf' to take it from"
    raise InvalidFrame(f"the group '{name}' needs 'group.{name}.frames', since {cause}")


def _users(controller: Wiring, layout: Layout) -> list[str]:
    """Returns the groups that command a controller. Each must have all its joints."""
    tree, joints = layout.tree, layout.joints
    parameter = f"'controller.{controller.name}.joints'"
    run = {tree.named(name).name for name in controller.joints}
    if not run:
        raise InvalidArgument(f"{parameter} must be set, since there are 'groups'")
    if controller.is_gripper:
        users = layout.carriers(tree.named(controller.joints[0]).body)
    else:
        users = [name for name, own in joints.items() if not run.isdisjoint(own)]
    if not users:
        raise InvalidJoint(f"{parameter} are in none of the 'groups': remove that controller")
    for name in () if controller.is_gripper else users:
        if others := [joint for joint in controller.joints if joint not in joints[name]]:
            raise InvalidJoint(
                f"{parameter} has joints of the group '{name}', and also {choices(others)}. A "
                "controller runs one trajectory at a time, so give those a controller of their own"
            )
    return users
