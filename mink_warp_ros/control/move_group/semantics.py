"""The robot as MoveIt's clients know it from the SRDF: its groups, states and planning frame."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import mujoco

from mink_warp_ros.control.move_group.codes import ErrorCode, Refusal
from mink_warp_ros.exceptions import ModelError, choices
from mink_warp_ros.model.files.packages import PathLike
from mink_warp_ros.model.files.srdf_groups import SrdfGroups
from mink_warp_ros.model.files.srdf_states import Srdf
from mink_warp_ros.model.joints import Joints


class PlanningGroup(NamedTuple):
    """A group of the SRDF. Its joints and links are in the model's order.

    Attributes:
        joints: Its hinges and slides that mimic no other and are not passive.
        variables: All its hinges and slides, mimic and passive ones too.
        tips: The links that a pose is for, if a request names none. A hand has one for each finger.
        states: The positions by joint of each of its named states.
    """

    name: str
    joints: tuple[str, ...]
    variables: tuple[str, ...]
    links: tuple[str, ...]
    tips: tuple[str, ...]
    states: Mapping[str, Mapping[str, float]]


class VirtualJoint(NamedTuple):
    """The SRDF's "fixed", "planar" or "floating" joint above the root link. TF places it."""

    name: str
    type: str
    parent_frame: str


class RobotSemantics:
    """What the SRDF says of a model.

    Args:
        child_links: The link below each joint of the URDF. The model keeps no fixed joints.

    Attributes:
        name: The robot's.
        tree: The model's joints.
        groups: Those that can be read, by name, in the file's order.
        faults: Why each other group cannot be read. As in MoveIt, it spoils no other.
        hands: The names of the groups that are end effectors.
        root_link: The URDF's first link.
        model_frame: MoveIt's planning frame, and the node's `world_frame`: the parent frame of a
            virtual joint that is not fixed, or else the root link.
    """

    def __init__(
        self,
        model: mujoco.MjModel,
        srdf: Srdf,
        child_links: Mapping[str, str] | None = None,
        xacro_args: Mapping[str, object] | None = None,
        package_dirs: Iterable[PathLike] = (),
    ) -> None:
        self.model, self.tree = model, Joints(model)
        reader = SrdfGroups(model, srdf, xacro_args, package_dirs, child_links)
        self.name = reader.root.get("name", "")
        self.groups: dict[str, PlanningGroup] = {}
        self.faults: dict[str, str] = {}
        for name in reader.names:
            try:
                joints, tips, variables, links = reader.read(name)
                states = reader.states(name)
            except ModelError as error:
                self.faults[name] = str(error)
            else:
                self.groups[name] = PlanningGroup(name, joints, variables, links, tips, states)
        ends = (entry.get("group", "").strip() for entry in reader.root.findall("end_effector"))
        self.hands = {name for name in ends if name in self.groups}

        # A URDF's link `world` is the model's body 0.
        is_world = len(child_links or ()) + 1 == model.nbody
        self.root_link: str = model.body(0 if is_world else 1).name
        virtual = (
            VirtualJoint(*(entry.get(field, "").strip() for field in VirtualJoint._fields))
            for entry in reader.root.findall("virtual_joint")
            if entry.get("child_link", "").strip() == self.root_link
        )
        self.virtual_joint = joint = next(virtual, None)
        moves = joint and joint.type in ("planar", "floating")
        self.model_frame = joint.parent_frame.lstrip("/") if joint and moves else self.root_link

    def group(self, name: str) -> PlanningGroup:
        """Returns the group of that name, or raises a `Refusal`."""
        if name not in self.groups:
            unknown = f"the SRDF has no group '{name:.80}'; its groups are {choices(self.groups)}"
            raise Refusal(ErrorCode.INVALID_GROUP_NAME, self.faults.get(name, unknown))
        return self.groups[name]
