"""Where a simulated robot starts. It needs no ROS."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import mujoco
import numpy as np

from mink_warp_ros.collision import CollisionScene
from mink_warp_ros.exceptions import InvalidArgument, InvalidJoint, ModelError, choices
from mink_warp_ros.model import loader, units
from mink_warp_ros.model.frames import find_frame
from mink_warp_ros.model.group import JointGroup
from mink_warp_ros.model.joints import HINGE, Joints
from mink_warp_ros.nodes.config import robot
from mink_warp_ros.nodes.config.scene import add_obstacles, robot_scene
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


def load_model(values: Values) -> mujoco.MjModel:
    source = Path(values["model"]) if values["model"] else values["robot_description"]
    options = values["package_dirs"] or (), values["xacro_args"]
    return loader.load(source or loader.BUILT_IN_ARM, False, *options)


def start_state(values: Values, model: mujoco.MjModel) -> State:
    """Returns the first position of each independent hinge and slide.

    Joints that the parameters place are there, even in a collision. The others are at the SRDF's
    home state, the keyframe `home` or zero, or as near to that as is free in the scene.
    Making that compiles kernels, so it is left out where the answer is plain without it.
    """
    tree = Joints(model)
    joints = [joint for joint in tree if joint.is_scalar and not joint.leader]
    group = JointGroup(tree, joints, robot.read_limits(values))
    srdf_states = robot.read_srdf(model, values).states
    keys = {
        key.name: {joint.name: key.qpos[joint.qpos] for joint in joints}
        for key in map(model.key, range(model.nkey))
    }
    chosen = _chosen(group, keys | srdf_states, values)
    by_word = {name.casefold(): state for name, state in reversed(srdf_states.items())}
    named = next((by_word[name] for name in _HOMES if name in by_word), {})
    home = {**keys.get("home", {}), **named}
    for source, state in (("the home state", home), ("the start", chosen)):
        for joint in (joint for joint in joints if joint.name in state):
            units.check_position(source, joint, state[joint.name])

    usual = [r.clip(home.get(r.joint.name, model.qpos0[r.joint.qpos])) for r in group.ranges]
    needs_scene = not chosen.keys() >= set(group.names) and (
        values["obstacles"] or _hulls_touch(model, group.configuration(usual, model.qpos0.tolist()))
    )
    if needs_scene and (scene := _scene(model, values)):
        usual = _free(group, scene, np.array(usual), np.isin(group.names, list(home))).tolist()
    return {name: float(chosen.get(name, x)) for name, x in zip(group.names, usual)}


def _chosen(group: JointGroup, states: Mapping[str, State], values: Values) -> State:
    """Returns the positions that the parameters give. `start` overrides `start_positions`."""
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
    """Returns the joints that `ik_node` would command with the same parameters, or else all."""
    model, frames = group.model, values["frames"] or ()
    chain = group.tree.moving(find_frame(model, frame).body for frame in frames)
    passive = robot.read_srdf(model, values).passive_joints
    moving = [joint.name for joint in chain if joint.is_scalar and joint.name not in passive]
    return values["joints"] or moving or group.names


def _scene(model: mujoco.MjModel, values: Values) -> CollisionScene | None:
    """Returns the scene, or None for a model that cannot be checked. That is still simulated."""
    try:
        scene = robot_scene(model, values)
    except ModelError:
        return None
    add_obstacles(scene, values)
    return scene


def _hulls_touch(model: mujoco.MjModel, q: Sequence[float]) -> bool:
    """Whether MuJoCo finds a contact at q, other than between a link and its parent.

    It collides convex hulls, which enclose the true shapes. So a q with no contact is free.
    """
    data = mujoco.MjData(model)
    data.qpos[:] = q
    model.opt.disableflags = 0  # A file may have switched contacts off.
    mujoco.mj_kinematics(model, data)
    mujoco.mj_collision(model, data)
    # MuJoCo skips each link's parent, unless that is a fixed base.
    first, second = np.sort(model.geom_bodyid[data.contact.geom]).T
    parents = model.body_weldid[model.body_parentid[model.body_weldid[second]]]
    return bool(((first == 0) | (model.body_weldid[first] != parents)).any())


def _free(
    group: JointGroup, scene: CollisionScene, usual: np.ndarray, named: np.ndarray
) -> np.ndarray:
    """Returns `usual` if it is free, or else the first candidate that keeps the scene's margin.

    The candidates are: `usual` with the joints that the home state has not `named` at mid-range,
    all joints at mid-range, and seeded samples ever further from that. If none keeps the margin,
    the one with the most clearance is returned.
    """
    lower, upper = np.array([(r.lower, r.upper) for r in group.ranges]).T
    spread = np.array([math.pi if joint.type == HINGE else 1.0 for joint in group.joints])
    lower = np.where(np.isfinite(lower), lower, usual - spread)
    upper = np.where(np.isfinite(upper), upper, usual + spread)
    middle = 0.5 * (lower + upper)
    rng = np.random.default_rng(0)
    shares = rng.uniform(-0.5, 0.5, (_SAMPLES, len(usual))) * np.linspace(0.1, 1, _SAMPLES)[:, None]
    rows = np.array(
        [usual, np.where(named, usual, middle), middle, *middle + shares * (upper - lower)]
    )
    rest = group.model.qpos0.tolist()
    q = np.array([group.configuration(row, rest) for row in rows.tolist()])
    gaps = scene.clearance(q, stretched=True)
    homes = slice(1 + named.any())  # The rows that keep the home state need only be free.
    gaps[homes] += scene.margin * (gaps[homes] > 0)
    return rows[np.minimum(gaps, scene.margin).argmax()]
