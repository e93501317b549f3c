"""The coordinates that are commanded, their limits, and the frames that they move."""

import copy
import math
import warnings
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import mujoco
import numpy as np

from glass_kernels import jit
from glass_kernels.jit import Scalar
from mink_warp_ros.control.poses import IDENTITY, Pose
from mink_warp_ros.control.settings import DEFAULT_ACCELERATION, DEFAULT_VELOCITY, Settings
from mink_warp_ros.exceptions import InvalidJoint, ModelError, ModelWarning, choices
from mink_warp_ros.model import metadata
from mink_warp_ros.model.frames import Frame, find_frame
from mink_warp_ros.model.joint_limits import JointLimits
from mink_warp_ros.model.joints import FREE, HINGE, SLIDE, Joint, Joints
from mink_warp_ros.model.kinematics import Kinematics

_INSIDE = 1e-6  # Commands keep this far from a position limit, so that rounding cannot pass it.
_SMALLEST_ARM = 0.1  # m


class Span(NamedTuple):
    """What moves a frame: a chain of `length` metres that keeps it within `reach` of `centre`."""

    coordinates: list[int]
    length: float
    centre: Sequence[float]
    reach: float


class Axes:
    """The commanded joints, followed by six coordinates for a floating base.

    Those six are a displacement, in MuJoCo's tangent space, from the base's last commanded pose.

    Args:
        joints: By default, the independent hinges and slides between the base and the frames.
        stated: Limits that replace the model's velocities and narrow its ranges.
        com: Whether the centre of mass is an aim, after the frames.
        floating: Whether a free joint may move. If not, it stays at `default_qpos`.

    Attributes:
        needed: Name to address in q, of the joints whose state must be known: those commanded,
            and any other that moves a frame.
    """

    def __init__(
        self,
        model: mujoco.MjModel,
        frames: Sequence[str],
        joints: Sequence[str] = (),
        stated: JointLimits | None = None,
        com: bool = False,
        floating: bool = True,
    ) -> None:
        self.model, self.tree = model, Joints(model)
        self.frames, self.com, self.aims = list(frames), com, len(frames) + com
        self._frames = [find_frame(model, name) for name in frames]
        chain = self.tree.moving(frame.body for frame in self._frames)
        self._joints = [self._commandable(name) for name in joints]
        self._joints = self._joints or [joint for joint in chain if joint.is_scalar]
        bases = [joint for joint in chain if joint.type == FREE and floating]
        if len(bases) > 1:
            raise ModelError("the frames hang on more than one free joint")
        self._base = bases[0] if bases else None
        if not all(joint.name for joint in self._joints):
            raise ModelError("a joint that moves the frames has no name, so it cannot be commanded")

        self.floating = bool(bases)
        self.moved = [*self._joints, *bases]
        self.joints = [joint.name for joint in self._joints]
        self.addresses = [joint.qpos for joint in self._joints]
        self.needed = {j.name: j.qpos for j in [*self._joints, *chain] if j.is_scalar and j.name}
        self.dofs = [dof for joint in self.moved for dof in joint.dofs]
        self.spans = [self._span(name, frame) for name, frame in zip(frames, self._frames)]
        if com:
            length = max(span.length for span in self.spans)
            self.spans.append(Span(list(range(len(self.dofs))), length, (0, 0, 0), math.inf))
        self._read_limits(stated or JointLimits())
        leaders = {follower.leader for follower in self.tree.followers}
        self._cyclic = [
            joint.type == HINGE and joint not in leaders and np.isinf(bounds).all()
            for joint, bounds in zip(self._joints, self._ranges)
        ] + [False] * 6 * self.floating

    def default_qpos(self) -> np.ndarray:
        """What stands in for a joint that is never reported: `home` or zero, inside its range."""
        home = mujoco.mj_name2id(self.model, mujoco.mjtObj.mjOBJ_KEY, "home")
        q = np.array(self.model.key_qpos[home] if home >= 0 else self.model.qpos0)
        for joint in self.tree:
            if joint.is_scalar:
                q[joint.qpos] = np.clip(q[joint.qpos], joint.lower, joint.upper)
        return q

    def limits(self, settings: Settings) -> np.ndarray:
        """(4, n): lower, upper, velocity and acceleration."""

        def bounds(stated: list[float], cap: float | None, default: float) -> np.ndarray:
            return np.array([min(x, cap or (default if x == math.inf else x)) for x in stated])

        lower, upper = np.array(self._ranges + [(-math.inf, math.inf)] * 6 * self.floating).T
        inside = np.minimum(_INSIDE, (upper - lower) / 2)
        base = [settings.max_base_linear_velocity] * 3 + [settings.max_base_angular_velocity] * 3
        speeds = bounds(self._speeds, settings.max_velocity, DEFAULT_VELOCITY)
        speeds = settings.speed_scale * np.append(speeds, base * self.floating)
        accelerations = self._accelerations + [math.inf] * 6 * self.floating
        ramps = bounds(accelerations, settings.max_acceleration, DEFAULT_ACCELERATION)
        # Just under the limits: time stamps are rounded, and so is a controller's arithmetic.
        return np.array([lower + inside, upper - inside, speeds * (1 - 1e-6), ramps * (1 - 1e-3)])

    def narrowed_model(self) -> mujoco.MjModel:
        """A copy of the model with the ranges that commands keep to, for other solvers."""
        model = copy.copy(self.model)
        for joint, bounds in zip(self._joints, self._ranges):
            if np.isfinite(bounds).all():
                model.jnt_range[joint.id], model.jnt_limited[joint.id] = bounds, True
        return model

    def base_pose(self, q: Sequence[Scalar] | np.ndarray) -> Pose:
        assert self._base is not None
        return (*q[self._base.quaternion], *q[self._base.qpos : self._base.qpos + 3])

    # These work on floats and on traced scalars.

    def coordinates(self, q: Sequence[Scalar]) -> list[Scalar]:
        return self.recentred([q[address] for address in self.addresses])

    def recentred(self, x: Sequence[Scalar]) -> list[Scalar]:
        """x once the base's displacement has been taken into its pose."""
        return [*x[: len(self.joints)], *[0.0] * 6 * self.floating]

    def qpos(
        self, measured: Sequence[Scalar], commanded: Sequence[Scalar], x: Sequence[Scalar]
    ) -> list[Scalar]:
        """The model's q at x. Joints that are not commanded stand where they were measured."""
        q = list(measured)
        for address, value in zip(self.addresses, x):
            q[address] = value
        if base := self._base:
            q[base.qpos : base.qpos + 7] = commanded[base.qpos : base.qpos + 7]
            step = [0.0] * self.model.nv
            step[base.dof : base.dof + 6] = x[-6:]
            q = self.tree.integrate(q, step)
        return self.tree.couple(q)

    def difference(self, coordinate: int, a: Scalar, b: Scalar) -> Scalar:
        """a − b; for a continuous joint, the short way round."""
        turns = jit.rint((a - b) / math.tau) if self._cyclic[coordinate] else 0.0
        return a - b - math.tau * turns

    def poses(self, q: Sequence[Scalar]) -> list[Pose]:
        """The pose of every aim. The centre of mass keeps the world's axes."""
        kinematics = Kinematics(self.tree, q)
        poses = [tuple(kinematics.pose(frame).wxyz_xyz()) for frame in self._frames]
        return poses + ([(*IDENTITY[:4], *kinematics.center_of_mass())] if self.com else [])

    def _commandable(self, name: str) -> Joint:
        valid = {j.name: j for j in self.tree if j.is_scalar and not j.leader and j.name}
        if name in valid:
            return valid[name]
        leader = next((j.leader for j in self.tree.followers if j.name == name), None)
        cause = f"'{name}' mimics '{leader.name}'" if leader else f"unknown joint '{name}'"
        raise InvalidJoint(f"{cause}; joints that can be commanded: {choices(valid)}")

    def _span(self, name: str, frame: Frame) -> Span:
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
        return Span(coordinates, max(length + min(travel, 1.0), _SMALLEST_ARM), points[0], reach)

    def _read_limits(self, stated: JointLimits) -> None:
        known = [joint.name for joint in self.tree]
        names = [*stated.position, *stated.velocity, *stated.acceleration]
        if names and not set(names) & set(self.joints):  # Others may be a gripper's, say.
            raise InvalidJoint(
                f"the joint limits are for '{names[0]}' and the like, not {choices(self.joints)}"
            )
        if unknown := sorted(set(names) - set(known)):
            message = f"the joint limits name joints that the model lacks: {choices(unknown)}"
            warnings.warn(message, ModelWarning, stacklevel=3)
        speeds = metadata.velocity_limits(self.model) | stated.velocity
        soft = metadata.soft_limits(self.model)

        self._ranges = []
        for joint in self._joints:
            ranges = [
                self.tree.range_of(joint),
                soft.get(joint.name),
                stated.position.get(joint.name),
            ]
            lowers, uppers = zip(*filter(None, ranges))
            if max(lowers) > min(uppers):
                raise ModelError(f"the limits given for '{joint.name}' lie outside its range")
            self._ranges.append((max(lowers), min(uppers)))
        self._speeds = [self._tightest(joint, speeds) for joint in self._joints]
        self._accelerations = [self._tightest(j, stated.acceleration) for j in self._joints]

    def _tightest(self, joint: Joint, bounds: Mapping[str, float]) -> float:
        """The bound on a joint that also keeps its followers within theirs; infinite if none."""
        followers = [j for j in self.tree.followers if j.leader == joint and j.ratio]
        return min(bounds.get(j.name, math.inf) / abs(j.ratio) for j in [joint, *followers])
