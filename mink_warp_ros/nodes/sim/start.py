"""Where a simulated robot starts. It needs no ROS."""

import math
from collections.abc import Mapping, Sequence

import mujoco
import numpy as np

from mink_warp_ros.collision import CollisionScene
from mink_warp_ros.exceptions import InvalidArgument, InvalidJoint, choices
from mink_warp_ros.model import units
from mink_warp_ros.model.frames import find_frame
from mink_warp_ros.model.group import JointGroup
from mink_warp_ros.model.joints import HINGE, Joints
from mink_warp_ros.nodes.config import robot
from mink_warp_ros.ros_parameters.specs import NUMBERS, Values, ValueType

State = Mapping[str, float]

_HOMES = ("home", "ready", "default")  # What SRDFs call the state to start from, by preference.
_SAMPLES = 1024


def _parse_start(value: object) -> str | tuple[float, ...] | None:
    """A launch argument is text, so numbers may come as text too."""
    if not isinstance(value, str):
        return NUMBERS.parse(value)
    try:
        return NUMBERS.parse([float(x) for x in value.strip("[]() ").replace(",", " ").split()])
    except ValueError:
        return value.strip()


START = ValueType("the name of a state, or a list of finite numbers", _parse_start)


def start_state(model: mujoco.MjModel, values: Values, scene: CollisionScene | None) -> State:
    """The position of each independent hinge and slide.

    Joints that the parameters place are there, even in a collision. The others are at the SRDF's
    home state, the keyframe `home` or zero, or as near to that as is free in `scene`.
    """
    tree = Joints(model)
    joints = [joint for joint in tree if joint.is_scalar and not joint.leader]
    group = JointGroup(tree, joints, robot.read_limits(values))
    of_srdf = robot.read_srdf(model, values).states
    keys = {
        key.name: {joint.name: key.qpos[joint.qpos] for joint in joints}
        for key in map(model.key, range(model.nkey))
    }
    chosen = _chosen(group, keys | of_srdf, values)
    by_word = {name.casefold(): state for name, state in reversed(of_srdf.items())}
    named = next((by_word[name] for name in _HOMES if name in by_word), {})
    home = {**keys.get("home", {}), **named}
    for source, state in (("the home state", home), ("the start", chosen)):
        for joint in (joint for joint in joints if joint.name in state):
            units.check_position(source, joint, state[joint.name])

    usual = [r.clip(home.get(r.joint.name, model.qpos0[r.joint.qpos])) for r in group.ranges]
    if scene is not None:
        usual = _free(group, scene, np.array(usual), np.isin(group.names, list(home))).tolist()
    return {name: float(chosen.get(name, x)) for name, x in zip(group.names, usual)}


def _chosen(group: JointGroup, states: Mapping[str, State], values: Values) -> State:
    """What `start_joints` and `start_positions` say, and over that what `start` says."""
    names, positions = values["start_joints"] or (), values["start_positions"] or ()
    for name in (*(values["joints"] or ()), *names):
        if name not in group.names:
            raise InvalidJoint(f"unknown joint {name!r}; choose from {choices(group.names)}")
    if len(names) != len(positions):
        raise InvalidArgument("'start_joints' and 'start_positions' differ in length")
    chosen, start = dict(zip(names, positions)), values["start"]
    if not start:
        return chosen
    if start in states:
        return chosen | dict(states[start])
    arm = _arm(group, values)
    for each in (arm, group.names):
        if not isinstance(start, str) and len(start) == len(each):
            return chosen | dict(zip(each, start))
    raise InvalidArgument(
        f"'start' must have a number for each of {choices(arm)}"
        + (f", or be one of {choices(states)}" if any(states) else "")
        + f", not {start!r:.80}"
    )


def _arm(group: JointGroup, values: Values) -> Sequence[str]:
    """The joints that `ik_node` would command with the same parameters, or else all."""
    model, frames = group.model, values["frames"] or ()
    chain = group.tree.moving(find_frame(model, frame).body for frame in frames)
    passive = robot.read_srdf(model, values).passive_joints
    moving = [joint.name for joint in chain if joint.is_scalar and joint.name not in passive]
    return values["joints"] or moving or group.names


def _free(
    group: JointGroup, scene: CollisionScene, usual: np.ndarray, named: np.ndarray
) -> np.ndarray:
    """`usual` if it is free. Otherwise the first of some others that keeps the scene's margin.

    Those are: with the joints that the home state has not `named` at mid-range, with all joints
    there, and seeded samples from the nearest to that outwards. If none does, it is the clearest.
    """
    lower, upper = np.array([(r.lower, r.upper) for r in group.ranges]).T
    spread = np.array([math.pi if joint.type == HINGE else 1.0 for joint in group.joints])
    lower = np.where(np.isfinite(lower), lower, usual - spread)
    upper = np.where(np.isfinite(upper), upper, usual + spread)
    middle, rng = 0.5 * (lower + upper), np.random.default_rng(0)
    shares = rng.uniform(-0.5, 0.5, (_SAMPLES, len(usual))) * np.linspace(0.1, 1, _SAMPLES)[:, None]
    rows = np.array(
        [usual, np.where(named, usual, middle), middle, *middle + shares * (upper - lower)]
    )
    rest = group.model.qpos0.tolist()
    q = np.array([group.configuration(row, rest) for row in rows.tolist()])
    gaps = scene.clearance(q, stretched=True)
    gaps[: 1 + named.any()] += scene.margin * (gaps[: 1 + named.any()] > 0)  # Free is enough here.
    return rows[np.minimum(gaps, scene.margin).argmax()]
