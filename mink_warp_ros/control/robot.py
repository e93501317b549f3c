"""What tracking needs to know of a robot: its joint group, a floating base, and the frames."""

import math
import warnings
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import mujoco
import numpy as np

from glass_kernels import jit
from glass_kernels.jit import Scalar
from mink_warp_ros.control.output.kernel.profile import largest
from mink_warp_ros.control.settings import Settings
from mink_warp_ros.exceptions import InvalidJoint, ModelError, ModelWarning, choices
from mink_warp_ros.model.constraints import Constraint, constraints_on
from mink_warp_ros.model.files.joint_limits_yaml import JointLimits
from mink_warp_ros.model.frames import Frame, find_frame
from mink_warp_ros.model.group import JointGroup
from mink_warp_ros.model.joints import FREE, SLIDE, Joint, Joints
from mink_warp_ros.model.kinematics import Kinematics
from mink_warp_ros.transforms import IDENTITY, WxyzXyz, compose, inverse

_INSIDE = 1e-6  # Commands keep this far from a position limit, so that rounding cannot pass it.
_SMALLEST_ARM = 0.1  # m


class FrameChain(NamedTuple):
    """The coordinates that move a frame, and the size of that arm, in metres."""

    coordinates: list[int]
    length: float  # the *arm length*, which puts distances on a par with angles
    centre: Sequence[float]  # its first joint
    reach: float  # The frame is never further than this from `centre`.


class RobotModel:
    """A model as the controller sees it: the coordinates that it commands, and the target frames.

    The *coordinates* are the joints of `group`, then six for a floating base. Those six are a
    displacement, in MuJoCo's tangent space, from the base's last commanded pose. The *target
    frames* are `frames`, then the centre of mass if `com` is set.

    Args:
        joints: By default, the independent hinges and slides between the base and the frames.
        stated: Limits that replace the model's rate limits and narrow its ranges.
        floating: Whether a free joint may move. If not, it stays at `default_qpos`.
        tool_length: About how many metres tools reach beyond the frames. It only scales the errors.
        foreign: Joints of the model's other groups, whose states a cell watches. None is `needed`.

    Attributes:
        group: The commanded hinges and slides, with their limits.
        joints: Their names. `addresses` are their entries in q.
        whole: The group of all coordinates. `moved` are its joints, and `dofs` its dofs.
        tips: The `Frame` of each name in `frames`.
        target_count: The number of target frames. `chains` has the chain of each.
        needed: Name to address in q, of the joints whose state must be known: those commanded,
            others that move a frame relative to them, and those given to `require`.
        base_joints: Likewise, from the root outwards, of uncommanded joints that carry the whole
            arm, such as a rail. They matter only to a target in a frame which they do not move.
    """

    def __init__(
        self,
        model: mujoco.MjModel,
        frames: Sequence[str],
        joints: Sequence[str] = (),
        stated: JointLimits | None = None,
        com: bool = False,
        floating: bool = True,
        tool_length: float = 0.0,
        foreign: Sequence[str] = (),
    ) -> None:
        self.model, self.tree = model, Joints(model)
        self.foreign = tuple(foreign)
        self.frames, self.com = list(frames), com
        self.target_count = len(frames) + com
        self.tips = [find_frame(model, name) for name in frames]
        chain = self.tree.moving(frame.body for frame in self.tips)
        scalars = [self._commandable(name) for name in joints] or [j for j in chain if j.is_scalar]
        bases = [joint for joint in chain if joint.type == FREE and floating]
        if len(bases) > 1:
            raise ModelError("the frames hang on more than one free joint")
        self._base = bases[0] if bases else None
        if not all(joint.name for joint in scalars):
            raise ModelError("a joint that moves the frames has no name, so it cannot be commanded")

        self.whole = JointGroup(self.tree, [*scalars, *bases], stated)
        self.group = self.whole.subgroup(scalars)
        self.floating = bool(bases)
        self.moved, self.dofs = self.whole.joints, self.whole.dofs
        self.joints, self.addresses = self.group.names, self.group.entries
        self.needed = {j.name: j.qpos for j in [*scalars, *chain] if j.is_scalar and j.name}
        leaders = {follower.leader for follower in self.tree.followers}
        self.base_joints = {
            joint.name: self.needed.pop(joint.name)
            for joint in chain
            if joint.name in self.needed
            and joint not in [*leaders, *self.moved]
            and all(joint in self.tree.above(j.body) and joint.id < j.id for j in self.moved)
        }
        self.chains = [
            self._chain_of(name, frame, tool_length) for name, frame in zip(frames, self.tips)
        ]
        if com:
            length = max(chain.length for chain in self.chains)
            self.chains.append(FrameChain(list(range(len(self.dofs))), length, (0, 0, 0), math.inf))
        _check_constraints(constraints_on(self.tree, self.moved))

    def require(self, joints: Iterable[str]) -> None:
        """Adds joints to `needed`. Call it before a controller is built."""
        for name in (name for name in joints if name and name not in self.foreign):
            self.needed[name] = self.tree.named(name).qpos
            self.base_joints.pop(name, None)

    def default_qpos(self) -> np.ndarray:
        """Returns the q assumed for joints that are never reported: `home` or `qpos0`, in range."""
        home = mujoco.mj_name2id(self.model, mujoco.mjtObj.mjOBJ_KEY, "home")
        q = np.array(self.model.key_qpos[home] if home >= 0 else self.model.qpos0)
        for joint in self.tree:
            if joint.is_scalar:
                q[joint.qpos] = np.clip(q[joint.qpos], joint.lower, joint.upper)
        return q

    def limits(self, settings: Settings) -> np.ndarray:
        """Returns the (4, coordinates) lower, upper, velocity and acceleration limits."""
        group, base = self.group, 6 * self.floating
        lower, upper = np.array([r[1:3] for r in group.ranges] + [(-math.inf, math.inf)] * base).T
        inside = np.minimum(_INSIDE, (upper - lower) / 2)
        speeds = group.rate_limits("velocity", settings.max_velocity)
        of_base = [settings.max_base_linear_velocity] * 3 + [settings.max_base_angular_velocity] * 3
        speeds = settings.speed_scale * np.append(speeds, of_base[:base])
        ramps = self.whole.rate_limits("acceleration", settings.max_acceleration)
        ramps *= settings.acceleration_scale
        # Just under the limits: time stamps are rounded, and so is a controller's arithmetic.
        return np.array([lower + inside, upper - inside, speeds * (1 - 1e-6), ramps * (1 - 1e-3)])

    def jerks(self, settings: Settings) -> np.ndarray:
        """Returns the jerk limit of each joint; infinite where none is stated."""
        return self.group.rate_limits("jerk", settings.max_jerk) * (1 - 1e-3)

    def base_pose(self, q: Sequence[Scalar] | np.ndarray) -> WxyzXyz:
        """Returns the floating base's pose in q."""
        assert self._base is not None
        return (*q[self._base.quaternion], *q[self._base.qpos : self._base.qpos + 3])

    def base_joint_shift(self, index: int, old: Sequence[float], new: Sequence[float]) -> WxyzXyz:
        """Returns how the body of the `base_joints` entry at that index moves between two q."""
        body = self.tree.named(list(self.base_joints)[index]).body
        before, after = (Kinematics(self.tree, q).body_pose(body).wxyz_xyz() for q in (old, new))
        return compose(after, inverse(before))

    # These work on floats and on traced scalars.

    def coordinates(self, q: Sequence[Scalar]) -> list[Scalar]:
        """Returns the coordinates of a configuration."""
        return self.recentred(self.group.positions(q))

    def recentred(self, x: Sequence[Scalar]) -> list[Scalar]:
        """Returns x with no displacement of the base, once `qpos` has added that to its pose."""
        return [*x[: len(self.joints)], *[0.0] * 6 * self.floating]

    def qpos(
        self, measured: Sequence[Scalar], commanded: Sequence[Scalar], x: Sequence[Scalar]
    ) -> list[Scalar]:
        """Returns the model's q at the coordinates x.

        Other joints are as in `measured`. A floating base is displaced from its `commanded` pose.
        """
        q = self.group.configuration(x[: len(self.joints)], measured)
        if base := self._base:
            q[base.qpos : base.qpos + 7] = commanded[base.qpos : base.qpos + 7]
            step = [0.0] * self.model.nv
            step[base.dof : base.dof + 6] = x[-6:]
            q = self.tree.integrate(q, step)
        return self.tree.couple(q)

    def difference(self, coordinate: int, a: Scalar, b: Scalar) -> Scalar:
        """Returns a − b; for a continuous joint, the short way round."""
        ranges = self.group.ranges
        return ranges[coordinate].difference(a, b) if coordinate < len(ranges) else a - b

    def wrapped(self, x: Sequence[Scalar]) -> list[Scalar]:
        """Returns x without the whole turns of continuous joints, which float32 cannot afford."""
        return [self.difference(i, value, 0.0) for i, value in enumerate(x)]

    def distance(self, a: Sequence[Scalar], b: Sequence[Scalar]) -> Scalar:
        """Returns the largest difference of any joint, in rad or m; infinite if one is NaN."""
        apart = [r.difference(x, y) for r, x, y in zip(self.group.ranges, a, b)]
        return jit.select(jit.is_finite(sum(apart)), largest(apart), math.inf)

    def poses(self, offsets: Sequence[WxyzXyz], q: Sequence[Scalar]) -> list[WxyzXyz]:
        """Returns the tool pose of each target frame. The centre of mass has the world's axes."""
        kinematics = Kinematics(self.tree, q)
        poses = [
            compose(kinematics.pose(frame).wxyz_xyz(), offset)
            for frame, offset in zip(self.tips, offsets)
        ]
        return poses + ([(*IDENTITY[:4], *kinematics.center_of_mass())] if self.com else [])

    def _commandable(self, name: str) -> Joint:
        valid = {j.name: j for j in self.tree.independent(None) if j.is_scalar and j.name}
        if name in valid:
            return valid[name]
        leader = next((j.leader for j in self.tree.followers if j.name == name), None)
        cause = f"'{name}' mimics '{leader.name}'" if leader else f"unknown joint '{name}'"
        raise InvalidJoint(f"{cause}; joints that can be commanded: {choices(valid)}")

    def _chain_of(self, name: str, frame: Frame, tool_length: float) -> FrameChain:
        dofs = {dof for joint in self.tree.moving([frame.body]) for dof in joint.dofs}
        coordinates = [i for i, dof in enumerate(self.dofs) if dof in dofs]
        if not coordinates or not self.joints:
            raise InvalidJoint(f"none of the joints moves frame '{name}': {choices(self.joints)}")
        kinematics = Kinematics(self.tree, q := self.default_qpos().tolist())
        axes = kinematics.axes(frame.body)
        points = [axis.anchor for axis in axes.values() if axis.anchor is not None]
        points.append(kinematics.pose(frame).position)
        length = sum(map(math.dist, points, points[1:]))
        slides = [joint for joint in self.tree if joint.type == SLIDE and joint.dof in axes]
        travel = sum(
            max(abs(end - q[joint.qpos]) for end in (joint.lower, joint.upper)) for joint in slides
        )
        reach = math.inf if self.floating else float(length + travel)
        size = max(length + min(travel, 1.0) + tool_length, _SMALLEST_ARM)
        return FrameChain(coordinates, size, points[0], reach)


def _check_constraints(constraints: list[Constraint]) -> None:
    """Tracking keeps no constraint. Warns of a linkage, which holds itself; raises for a limit."""
    for constraint in constraints:
        names = choices(sorted(joint.name or f"#{joint.id}" for joint in constraint.joints))
        cause = f"tracking cannot keep {constraint.description}, which ties the joints {names}"
        if constraint.equality is None:
            raise ModelError(f"{cause}: limit those joints instead, or leave them out of 'joints'")
        message = f"{cause}: commands may break it. Pose IK keeps it, moving only 'joints'"
        warnings.warn(message, ModelWarning, stacklevel=3)
