"""The configuration space that a planner searches, and the choice of its joints and scene."""

import math
from collections.abc import Iterable, Sequence

import mujoco
import numpy as np

from glass_kernels.jit import Scalar
from glass_kernels.vectors import norm

from ..collision import CollisionScene
from ..exceptions import InvalidArgument, InvalidJoint, ModelError, NoCollisionShapes
from ..model.constraints import constraints_on
from ..model.files.joint_limits_yaml import JointLimits
from ..model.frames import Frame
from ..model.group import JointGroup
from ..model.joints import HINGE, SLIDE, Joints
from ..model.kinematics import Kinematics, Vector
from ..pose.extent import Extent
from .limbs import Limbs

_POSTURES = 16  # random postures over which a joint's lever arm is averaged
_LEAST_LEVER = 0.1  # of the robot's size: a joint with nothing on it may still turn a held part


class Space:
    """A joint group with its tools and its scales.

    A *point* x has a position for each of the group's n joints. Paths are straight between points.

    Attributes:
        size: The length in metres of the longest chain to a tool.
        entries: The index in q of each planned joint.
        held: The entries of q that are not planned, with their joints' names.
        levers: For each joint, about how many metres the robot moves for a unit of it. They only
            space samples; nothing is proved with them.
    """

    def __init__(self, group: JointGroup, tools: Sequence[Frame]) -> None:
        self.group, self.tools, self.n = group, list(tools), len(group)
        self.limbs = Limbs(group, tools)
        self.size = Extent(group, tools).size
        self.lower, self.upper = np.array([r[1:3] for r in group.ranges]).T
        self.continuous = np.array([r.continuous for r in group.ranges])
        self.has_continuous, self.nq = bool(self.continuous.any()), group.model.nq
        self.has_turns = any(r.periodic and r.width > 1.1 * math.tau for r in group.ranges)
        """Whether a joint's range holds many of its angles twice, a whole turn apart."""
        others = [j for j in group.tree if not j.leader and j not in group.joints]
        self.held = [(entry, joint.name) for joint in others for entry in joint.entries]
        self.levers = _levers(group, self.size)
        self.entries = np.array(group.entries)

    def travel(self, change: Vector) -> Scalar:
        """Returns about how many metres the robot moves when a point changes by `change`."""
        return norm([lever * x for lever, x in zip(self.levers, change)])

    def configuration(self, x: np.ndarray, q0: np.ndarray) -> np.ndarray:
        """Returns the (nq,) configuration at a point. Joints outside the group are as in q0."""
        return self.group.configurations(x[None], q0)[0]

    def kinematics(self, x: Vector, q0: Vector) -> Kinematics:
        """Returns the robot's kinematics at a point. Joints outside the group are as in q0."""
        return Kinematics(self.group.tree, self.group.configuration(x, q0))

    def turning(self, sizes: Vector, body: int) -> Scalar:
        """Returns a bound in rad on a body's rotation, if each joint moves by at most its size."""
        step = self.group.expand(sizes)
        return sum(abs(step[j.dof]) for j in self.group.tree.above(body) if j.type == HINGE)

    def tilt(self, q: np.ndarray, upright: np.ndarray, up: Sequence[float]) -> float:
        """Returns 2 sin(θ/2), for the largest angle θ by which a tool at q tilts from `upright`."""
        both = [Kinematics(self.group.tree, each.tolist()) for each in (q, upright)]
        rotations = np.array([[at.pose(tool).rotation for tool in self.tools] for at in both])
        axes = rotations[0] @ rotations[1].transpose(0, 2, 1) @ up
        return float(np.linalg.norm(axes - up, axis=-1).max())


def planned_group(
    model: mujoco.MjModel,
    tools: Sequence[Frame],
    joints: Iterable[str | int] | JointGroup | None,
    stated: JointLimits | None,
) -> JointGroup:
    """Returns the named joints in their order, or else the hinges and slides that move a tool."""
    tree = Joints(model)
    if isinstance(joints, JointGroup):
        if joints.model is not model or stated is not None:
            raise InvalidJoint("a JointGroup must be of this model, and brings its own limits")
        group = joints
    elif joints is None:
        moving = tree.moving(tool.body for tool in tools)
        group = JointGroup(tree, [joint for joint in moving if joint.is_scalar], stated)
    elif isinstance(joints, str):
        raise InvalidJoint(f"joints must be a list of names, not the text {joints!r}")
    else:
        named = [joint.leader or joint for joint in map(tree.named, joints)]
        group = JointGroup(tree, dict.fromkeys(named), stated)
    if group.spatial:
        raise InvalidJoint(f"only hinges and slides can be planned, not {group.spatial[0].name!r}")
    if not set(group.joints) & set(tree.moving(tool.body for tool in tools)):
        raise InvalidJoint(f"no joint{'' if joints is None else ' in joints'} moves the frames")
    for constraint in constraints_on(tree, group.joints):
        raise ModelError(
            f"a planned motion cannot keep {constraint.description}: switch it off in the model, "
            "or leave its joints out of 'joints'"
        )
    return group


def planned_scene(model: mujoco.MjModel, collisions: object) -> CollisionScene | None:
    """Returns the scene to stay clear of, or None if there is nothing to check.

    None and True ask for the robot alone. A model with no collision shapes cannot hit itself.
    """
    if collisions is False:
        return None
    if collisions is None or collisions is True:
        try:
            return CollisionScene(model)
        except NoCollisionShapes:
            return None
        except ModelError as error:
            raise type(error)(f"{error}; or pass collisions=False to check nothing") from None
    if not isinstance(collisions, CollisionScene) or collisions.model is not model:
        raise InvalidArgument("collisions must be a CollisionScene of this same model, or False")
    return collisions


def _levers(group: JointGroup, size: float) -> list[float]:
    """Returns each hinge's mean distance to its furthest geom, in metres, and 1 for a slide."""
    model, random = group.model, np.random.default_rng(0)
    data, levers = mujoco.MjData(model), np.zeros((_POSTURES, len(group)))
    above = [group.tree.above(body) for body in model.geom_bodyid]
    moved = {j: [j in joints for joints in above] for j in group.joints + group.followers}
    for lever in levers:
        x = [r.clip(random.uniform(-math.pi, math.pi)) for r in group.ranges]
        data.qpos = group.configuration(x, model.qpos0.tolist())
        mujoco.mj_kinematics(model, data)
        for joint, geoms in moved.items():
            aside = np.cross(data.geom_xpos[geoms] - data.xanchor[joint.id], data.xaxis[joint.id])
            furthest = np.linalg.norm(aside, axis=1) + 0.7 * model.geom_rbound[geoms]
            i, ratio = group.source[joint.dof]
            own = 1.0 if joint.type == SLIDE else furthest.max(initial=0.0)
            lever[i] = max(lever[i], abs(ratio) * own)
    return [float(f"{max(lever, _LEAST_LEVER * size):.2g}") for lever in levers.mean(axis=0)]
