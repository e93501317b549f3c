"""MoveIt's controllers, as the parameters `controllers` and `groups`.

The node gets a group for each set of trajectory controllers that a group of the SRDF needs.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from mink_warp_ros.control.drivers.wiring import Wiring
from mink_warp_ros.control.move_group.semantics import PlanningGroup, RobotSemantics
from mink_warp_ros.exceptions import InvalidArgument, InvalidJoint, ModelError, choices
from mink_warp_ros.model.joints import Joint, Joints
from mink_warp_ros.nodes.config.moveit.settings import read, section, topic_name
from mink_warp_ros.ros_parameters.specs import FLAG, NAMES, TEXT, Values, ValueType, number
from mink_warp_ros.spelling import meant

PLUGIN = "moveit_controller_manager"
SIMPLE = "moveit_simple_controller_manager"
FOLLOW = "FollowJointTrajectory"
_SIMPLE_PLUGIN = f"{SIMPLE}/MoveItSimpleControllerManager"
_ASKING_PLUGINS = [
    f"moveit_ros_control_interface/{name}"
    for name in ("Ros2ControlManager", "MoveItControllerManager")
]
_ACTIONS = {
    FOLLOW: "follow_joint_trajectory",
    "GripperCommand": "gripper_cmd",
    "ParallelGripperCommand": "gripper_cmd",
}
_TYPE = ValueType(f"one of {choices(_ACTIONS)}", lambda x: x if x in tuple(_ACTIONS) else None)
_FIELDS = (
    *("type", "joints", "action_ns", "default"),
    *("parallel", "command_joint", "max_effort", "max_velocity", "allow_failure"),
)


class Controller(NamedTuple):
    """A controller as MoveIt knows it.

    Attributes:
        type: That of its action.
        joints: Those that its goals name, mimic joints too.
    """

    name: str
    type: str
    action: str
    joints: tuple[str, ...]
    max_effort: float = 0.0
    max_velocity: float = 0.0


def manager_to_ask(given: Values) -> str:
    """Returns the name of the node that knows the controllers, or "" if they are listed."""
    plugin = read(given, PLUGIN, TEXT, "")
    if plugin in _ASKING_PLUGINS:
        namespace = read(given, "ros_control_namespace", TEXT, "").strip("/")
        return f"/{namespace}/controller_manager" if namespace else "/controller_manager"
    if plugin not in ("", _SIMPLE_PLUGIN):
        served = f"{_SIMPLE_PLUGIN} or {_ASKING_PLUGINS[0]}"
        raise InvalidArgument(f"'{PLUGIN}' cannot be honoured: choose {served}, not {plugin}")
    return ""


def listed(given: Values, tree: Joints) -> tuple[list[Controller], list[str]]:
    """Returns the simple manager's controllers that are used, and a sentence for each other.

    Of two that share a joint, MoveIt's choice is taken: the default one, or else the smaller.
    """
    known = {joint.name for joint in tree}
    names = read(given, f"{SIMPLE}.controller_names", NAMES, ())
    if not names and any(key.endswith(".joints") for key in section(given, SIMPLE)):
        raise InvalidArgument(f"'{SIMPLE}.controller_names' must list the controllers")
    ranked = sorted(
        (_controller(given, name) for name in names),
        key=lambda x: (not read(given, f"{SIMPLE}.{x.name}.default", FLAG), len(x.joints)),
    )
    used: list[Controller] = []
    notes = []
    for each in ranked:
        rivals = [other.name for other in used if not set(other.joints).isdisjoint(each.joints)]
        if known.isdisjoint(each.joints):
            notes.append(f"{each.name} is not used: the model has none of its joints.")
        elif unknown := [name for name in each.joints if name not in known]:
            raise InvalidJoint(f"{each.name} runs {choices(unknown)}, which the model lacks")
        elif rivals:
            notes.append(f"{each.name} is not used, since {rivals[0]} runs its joints.")
        else:
            used.append(each)
    if names and not used:
        raise InvalidJoint(f"{choices(names)} run none of the model's joints: {choices(known)}")
    return sorted(used, key=lambda each: names.index(each.name)), notes


def _controller(given: Values, name: str) -> Controller:
    head = f"{SIMPLE}.{name}"
    for key in section(given, head).keys() - _FIELDS:
        if right := meant(key, _FIELDS):
            raise InvalidArgument(f"there is no '{head}.{key}': did you mean '{right}'?")
    kind, joints = read(given, f"{head}.type", _TYPE), read(given, f"{head}.joints", NAMES)
    if not (kind and joints):
        raise InvalidArgument(f"'{head}.{'joints' if kind else 'type'}' must be set")
    if kind == "GripperCommand" and read(given, f"{head}.parallel", FLAG):
        if len(joints) != 2:
            raise InvalidArgument(f"'{head}.parallel' needs two joints, not {choices(joints)}")
    elif kind != FOLLOW:
        joints = (read(given, f"{head}.command_joint", TEXT, joints[0]),)
    action = read(given, f"{head}.action_ns", TEXT, _ACTIONS[kind])
    limits = (read(given, f"{head}.max_{x}", number(), 0.0) for x in ("effort", "velocity"))
    return Controller(name, kind, f"{name}/{action}" if action else name, joints, *limits)


def of_wiring(wiring: Wiring) -> Controller:
    """Returns a stock controller of ros2_control."""
    kind = "GripperCommand" if wiring.is_gripper else FOLLOW
    return Controller(wiring.name, kind, f"{wiring.name}/{_ACTIONS[kind]}", wiring.joints)


def assumed(semantics: RobotSemantics) -> list[Wiring]:
    """Returns controllers to simulate where none is listed: one for each smallest group."""
    found, taken = [], set[str]()
    for group in sorted(semantics.groups.values(), key=lambda group: len(group.joints)):
        if joints := tuple(name for name in group.joints if name not in taken):
            taken.update(joints)
            found.append(Wiring(f"{topic_name(group.name)}_controller", joints))
    return found


def as_parameters(controllers: Sequence[Controller], semantics: RobotSemantics) -> dict[str, Any]:
    """Returns `controllers` and `controller.*`."""
    values: dict[str, Any] = {"controllers": [each.name for each in controllers] or None}
    for each in controllers:
        leaders = [joint.name for joint in semantics.tree.independent(each.joints)]
        fields: dict[str, Any] = {"action": each.action, "joints": list(each.joints)}
        if len(leaders) == 1 and (each.type != FOLLOW or _is_hand(leaders[0], semantics)):
            fields |= {"type": "gripper", "joints": leaders, "command_joints": list(each.joints)}
            fields |= {"max_effort": each.max_effort, "max_velocity": each.max_velocity}
        elif each.type != FOLLOW:
            raise InvalidJoint(
                f"'{SIMPLE}.{each.name}.parallel' cannot be honoured: one position says nothing "
                f"of where each of {choices(leaders)} goes. Make one mimic the other in the URDF"
            )
        elif mimics := [name for name in each.joints if name not in leaders]:
            raise InvalidJoint(
                f"{each.name} runs the mimic joints {choices(mimics)}, and only a gripper's "
                "controller may: remove them from it"
            )
        values |= {f"controller.{each.name}.{key}": value for key, value in fields.items()}
    return values


def _is_hand(name: str, semantics: RobotSemantics) -> bool:
    """Whether a joint with a trajectory controller of its own is a gripper's, and not an axis."""
    tree, joint = semantics.tree, semantics.tree.named(name)
    if any(joint in tree.above(other.body) for other in tree.independent(None) if other != joint):
        return False
    hands = (semantics.groups[each] for each in semantics.hands)
    return any(each.leader == joint for each in tree) or any(g.joints == (name,) for g in hands)


def layout(arms: Sequence[Wiring], semantics: RobotSemantics) -> dict[str, Any]:
    """Returns `frames` and `joints`, or `groups` and `group.*`, for trajectory controllers."""
    parts = list(_parts(arms, semantics))
    if not arms:  # Nothing is executed. The node's own topics get the first arm.
        groups = sorted(semantics.groups.values(), key=lambda g: g.name in semantics.hands)
        parts = [(g.name, g.joints, _tips(g.joints, g, semantics)) for g in groups if g.joints][:1]
    if not parts:
        causes = [*semantics.faults.values(), "no group of the SRDF has a joint of the model"]
        raise ModelError(causes[0])
    if len(parts) == 1:
        return {"frames": parts[0][2], "joints": list(parts[0][1])}
    values: dict[str, Any] = {"groups": [name for name, _, _ in parts]}
    for name, joints, tips in parts:
        values |= {f"group.{name}.frames": tips, f"group.{name}.joints": list(joints)}
    return values


def _parts(
    arms: Sequence[Wiring], semantics: RobotSemantics
) -> Iterator[tuple[str, tuple[str, ...], list[str]]]:
    """Yields the name, the joints and the tips of each set of controllers that run together."""
    users: dict[tuple[Wiring, ...], list[PlanningGroup]] = {}
    for group in semantics.groups.values():
        if used := tuple(arm for arm in arms if not set(arm.joints).isdisjoint(group.joints)):
            users.setdefault(used, []).append(group)
    users |= {(arm,): [] for arm in arms if not any(arm in used for used in users)}
    for used, groups in users.items():
        joints = tuple(name for arm in used for name in arm.joints)
        best = min(groups, key=lambda group: len({*joints} ^ {*group.joints}), default=None)
        name = best.name if best else f"{used[0].name}_group"
        yield topic_name(name), joints, _tips(joints, best, semantics)


def _tips(
    names: Sequence[str], group: PlanningGroup | None, semantics: RobotSemantics
) -> list[str]:
    """Returns the group's tips if it has just these joints, and else the last links they move."""
    if group and group.tips and set(group.joints) == set(names):
        return list(group.tips)
    joints: list[Joint] = list(map(semantics.tree.named, names))
    inner = {above for joint in joints for above in semantics.tree.above(joint.body)[1:]}
    return [semantics.model.body(joint.body).name for joint in joints if joint not in inner]
