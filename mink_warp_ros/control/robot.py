"""What tracking needs to know of a robot: its joint group, a floating base, and the frames."""

import math
import warnings
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import mujoco
import numpy as np

from glass_kernels import jit
from glass_kernels.jit import Scalar
from mink_warp_ros.control.output.profile import largest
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
    """A frame's chain: its coordinates, its length, and its `reach` from `centre`, in metres."""

    coordinates: list[int]
    length: float
    centre: Sequence[float]
    reach: float


class RobotModel:
    """The commanded *coordinates*: the joints of `group`, then six for a floating base.

    Those six are a displacement, in MuJoCo's tangent space, from the base's last commanded pose.

    Args:
        joints: By default, the independent hinges and slides between the base and the frames.
        stated: Limits that replace the model's rate limits and narrow its ranges.
        com: Whether the centre of mass is an aim, after the frames.
        floating: Whether a free joint may move. If not, it stays at `default_qpos`.
        tool_length: About how far tools reach beyond the frames. It only scales the errors.

    Attributes:
        group: The commanded hinges and slides, with their limits.
        joints: Their names. `addresses` are their entries in q.
        tips: The `Frame` of each name in `frames`.
        aims: The number of targets: one for each frame, and one for the centre of mass.
        needed: Name to address in q, of the joints whose state must be known: those commanded,
            others that move a frame relative to them, and those given to `require`.
        carriers: Likewise, from the root outwards, of joints that carry the whole arm. They matter
            only to a target that is given in a frame which they do not move.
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
    ) -> None:
        self.model, self.tree = model, Joints(model)
        self.frames, self.com, self.aims = list(frames), com, len(frames) + com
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
        self.moved = [*scalars, *bases]
        self.joints, self.addresses = self.group.names, self.group.entries
        self._ranges = self.group.ranges
        self.needed = {j.name: j.qpos for j in [*scalars, *chain] if j.is_scalar and j.name}
        leaders = {follower.leader for follower in self.tree.followers}
        self.carriers = {
            joint.name: self.needed.pop(joint.name)
            for joint in chain
            if joint.name in self.needed
            and joint not in [*leaders, *self.moved]
            and all(joint in self.tree.above(j.body) and joint.id < j.id for j in self.moved)
        }
        self.dofs = [dof for joint in self.moved for dof in joint.dofs]
        self.spans = [
            self._span(name, frame, tool_length) for name, frame in zip(frames, self.tips)
        ]
        if com:
            length = max(span.length for span in self.spans)
            self.spans.append(FrameChain(list(range(len(self.dofs))), length, (0, 0, 0), math.inf))
        _check_constraints(constraints_on(self.tree, self.moved))

    def require(self, joints: Iterable[str]) -> None:
        """Adds to `needed`. Call it before a controller is built."""
        for name in filter(None, joints):
            self.needed[name] = self.tree.named(name).qpos
            self.carriers.pop(name, None)

    def default_qpos(self) -> np.ndarray:
        """The q assumed for joints that are never reported: `home` or `qpos0`, within range."""
        home = mujoco.mj_name2id(self.model, mujoco.mjtObj.mjOBJ_KEY, "home")
        q = np.array(self.model.key_qpos[home] if home >= 0 else self.model.qpos0)
        for joint in self.tree:
            if joint.is_scalar:
                q[joint.qpos] = np.clip(q[joint.qpos], joint.lower, joint.upper)
        return q

    def limits(self, settings: Settings) -> np.ndarray:
        """(4, coordinates): the lower, upper, velocity and acceleration limits of commands."""
        group, base = self.group, 6 * self.floating
        lower, upper = np.array([r[1:3] for r in self._ranges] + [(-math.inf, math.inf)] * base).T
        inside = np.minimum(_INSIDE, (upper - lower) / 2)
        speeds = group.rate_limits("velocity", settings.max_velocity)
        of_base = [settings.max_base_linear_velocity] * 3 + [settings.max_base_angular_velocity] * 3
        speeds = settings.speed_scale * np.append(speeds, of_base[:base])
        ramps = self.whole.rate_limits("acceleration", settings.max_acceleration)
        ramps *= settings.acceleration_scale
        # Just under the limits: time stamps are rounded, and so is a controller's arithmetic.
        return np.array([lower + inside, upper - inside, speeds * (1 - 1e-6), ramps * (1 - 1e-3)])

    def jerks(self, settings: Settings) -> np.ndarray:
        """The jerk limit of each joint's commands; infinite where none is stated."""
        return self.group.rate_limits("jerk", settings.max_jerk) * (1 - 1e-3)

    def base_pose(self, q: Sequence[Scalar] | np.ndarray) -> WxyzXyz:
        assert self._base is not None
        return (*q[self._base.quaternion], *q[self._base.qpos : self._base.qpos + 3])

    def carrier_shift(self, carrier: int, old: Sequence[float], new: Sequence[float]) -> WxyzXyz:
        """What takes a pose along with the body of one of the `carriers`, from one q to another."""
        body = self.tree.named(list(self.carriers)[carrier]).body
        before, after = (Kinematics(self.tree, q).body_pose(body).wxyz_xyz() for q in (old, new))
        return compose(after, inverse(before))

    # These work on floats and on traced scalars.

    def coordinates(self, q: Sequence[Scalar]) -> list[Scalar]:
        return self.recentred(self.group.positions(q))

    def recentred(self, x: Sequence[Scalar]) -> list[Scalar]:
        """x with a zero displacement of the base, for once `qpos` has added that to its pose."""
        return [*x[: len(self.joints)], *[0.0] * 6 * self.floating]

    def qpos(
        self, measured: Sequence[Scalar], commanded: Sequence[Scalar], x: Sequence[Scalar]
    ) -> list[Scalar]:
        """The model's q at x. Joints that are not commanded stand where they were measured."""
        q = self.group.configuration(x[: len(self.joints)], measured)
        if base := self._base:
            q[base.qpos : base.qpos + 7] = commanded[base.qpos : base.qpos + 7]
            step = [0.0] * self.model.nv
            step[base.dof : base.dof + 6] = x[-6:]
            q = self.tree.integrate(q, step)
        return self.tree.couple(q)

    def difference(self, coordinate: int, a: Scalar, b: Scalar) -> Scalar:
        """a − b; for a continuous joint, the short way round."""
        return self._ranges[coordinate].difference(a, b) if coordinate < len(self.joints) else a - b

    def wrapped(self, x: Sequence[Scalar]) -> list[Scalar]:
        """x without whole turns of continuous joints, which would cost float32 its precision."""
        return [self.difference(i, value, 0.0) for i, value in enumerate(x)]

    def distance(self, a: Sequence[Scalar], b: Sequence[Scalar]) -> Scalar:
        """Of the commanded joint that differs most. It is infinite if one is not known."""
        apart = [r.difference(x, y) for r, x, y in zip(self._ranges, a, b)]
        return jit.select(jit.is_finite(sum(apart)), largest(apart), math.inf)

    def poses(self, offsets: Sequence[WxyzXyz], q: Sequence[Scalar]) -> list[WxyzXyz]:
        """The pose of every aim's tool. The centre of mass keeps the world's axes."""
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

    def _span(self, name: str, frame: Frame, tool_length: float) -> FrameChain:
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
        return FrameChain(
            coordinates,
            max(length + min(travel, 1.0) + tool_length, _SMALLEST_ARM),
            points[0],
            reach,
        )


def _check_constraints(constraints: list[Constraint]) -> None:
    """Tracking keeps none of them. A linkage holds itself together, but a limit would be passed."""
    for constraint in constraints:
        names = choices(sorted(joint.name or f"#{joint.id}" for joint in constraint.joints))
        cause = f"tracking cannot keep {constraint.description}, which ties the joints {names}"
        if constraint.equality is None:
            raise ModelError(f"{cause}: limit those joints instead, or leave them out of 'joints'")
        message = f"{cause}: commands may break it. Pose IK keeps it, moving only 'joints'"
        warnings.warn(message, ModelWarning, stacklevel=3)
