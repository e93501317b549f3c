"""Which controller runs which joints."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from mink_warp_ros.exceptions import InvalidArgument, InvalidJoint, choices
from mink_warp_ros.model.joints import Joints


class Wiring(NamedTuple):
    """One controller of a robot.

    Attributes:
        name: Empty for the one that listens to the node's own `joint_trajectory`.
        joints: Empty stands for all commanded joints.
        max_points: The most that it takes in a goal. With 0, its kind decides.
    """

    name: str = ""
    joints: tuple[str, ...] = ()
    is_gripper: bool = False
    max_points: int = 0


def completed(given: Sequence[Wiring], commanded: Sequence[str], tree: Joints) -> list[Wiring]:
    """Returns controllers that run each commanded joint once, and the grippers after them.

    Raises:
        InvalidArgument: A commanded joint has no controller or two, or a gripper is ill described.
    """
    arms = [each for each in given if not each.is_gripper] or [Wiring()]
    grippers = [each for each in given if each.is_gripper]
    if len(arms) == 1 and not arms[0].joints:
        arms = [arms[0]._replace(joints=tuple(commanded))]
    for each in arms + grippers:
        _check_joints(each, commanded, tree)
    counts = Counter(name for each in arms + grippers for name in each.joints)
    if twice := [name for name, count in counts.items() if count > 1]:
        raise InvalidJoint(f"two controllers run {choices(twice)}")
    if missing := [name for name in commanded if name not in counts]:
        raise InvalidJoint(
            f"none of the 'controllers' runs {choices(missing)}: add one, or set 'joints'"
        )
    return arms + grippers


def _check_joints(wiring: Wiring, commanded: Sequence[str], tree: Joints) -> None:
    parameter = f"'controller.{wiring.name}.joints'"
    joints = [tree.named(name) for name in wiring.joints]
    if not joints:
        raise InvalidArgument(f"{parameter} must be set")
    if not wiring.is_gripper:
        if others := [name for name in wiring.joints if name not in commanded]:
            raise InvalidJoint(f"{parameter} has {choices(others)}, which 'joints' leaves out")
    elif len(joints) > 1 or joints[0].leader or not joints[0].is_scalar:
        raise InvalidJoint(f"{parameter} must be the gripper's one joint that mimics no other")
    elif joints[0].name in commanded:
        raise InvalidJoint(f"{parameter} is a gripper's, so 'joints' must leave it out")


def needed(active: Sequence[Wiring], joints: Collection[str], tree: Joints) -> list[Wiring]:
    """Returns those of the active controllers that run any of `joints`, and the model's grippers.

    It is empty if none runs any. A controller with a joint that the model lacks is another robot's.
    """
    known = {joint.name for joint in tree.independent(None)}
    own = [each for each in active if each.joints and known.issuperset(each.joints)]
    arms = [e for e in own if not e.is_gripper and not set(e.joints).isdisjoint(joints)]
    return arms and arms + [e for e in own if e.is_gripper and e.joints[0] not in joints]
