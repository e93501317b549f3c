"""The joint group: the joints that a solve, a controller or a planner moves, with their limits."""

import copy
import math
import warnings
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

import glass_kernels as glass
from glass_kernels import jit
from glass_kernels.jit import Scalar
from glass_kernels.vectors import norm, scale

from ..exceptions import InvalidJoint, ModelWarning, choices
from . import metadata, units
from .files.joint_limits_yaml import JointLimits
from .joints import BALL, FREE, SLIDE, WXYZ, Joint, Joints
from .kinematics import Vector
from .ranges import JointRange

DEFAULT_VELOCITY = 1.0  # rad/s or m/s, for a joint that states no limit
DEFAULT_ACCELERATION = 5.0  # rad/s² or m/s², likewise

_DEFAULTS = {"velocity": DEFAULT_VELOCITY, "acceleration": DEFAULT_ACCELERATION, "jerk": math.inf}
_UNLIMITED = 1e5  # In any unit, a limit this large stands for none.
_BASE_TILT = 0.2  # rad; a sample turns a free joint this little, so that the robot stays upright


class JointGroup:
    """Some independent joints of a model, in a given order. Their mimic joints move with them.

    It is the one place that gathers their limits, and supplies defaults for those not stated.

    A *configuration* q has the model's nq entries. A *change* has one entry for each of `dofs`.
    The methods work on floats and on traced scalars.

    Args:
        stated: MoveIt's limits. They narrow the model's ranges and replace its rate limits.
        soft: Whether the soft limits of a URDF's `<safety_controller>` narrow the ranges too.

    Attributes:
        tree: All the model's joints.
        entries: The entries of q that belong to `joints`.
        source: For each dof of the model that moves, its index in a change, and the mimic ratio.
    """

    def __init__(
        self,
        tree: Joints,
        joints: Iterable[Joint],
        stated: JointLimits | None = None,
        soft: bool = True,
    ) -> None:
        self.tree, self.model = tree, tree.model
        self._stated = stated or JointLimits()
        self._narrower = [metadata.soft_limits(self.model) if soft else {}, self._stated.position]
        self._set_joints(joints)
        names = self._stated.joints
        own = {joint.name for joint in self.joints + self.followers}
        if names and own.isdisjoint(names):  # Some names may be of other joints, but not all.
            raise InvalidJoint(
                f"the joint limits are for '{names[0]}' and the like, not {choices(self.names)}"
            )
        if unknown := sorted(set(names) - {joint.name for joint in tree}):
            message = f"the joint limits name joints that the model lacks: {choices(unknown)}"
            warnings.warn(message, ModelWarning, stacklevel=2)
        self._check_units()

    def _check_units(self) -> None:
        """Refuses stated limits that look like degrees or mm: they would limit nothing."""
        speeds = metadata.rate_limits(self.model, "velocity") if self._stated.velocity else {}
        for joint in self.joints + self.followers:
            for end in self._stated.position.get(joint.name, ()):
                if abs(end) < _UNLIMITED:
                    units.check_position("a position in the joint limits", joint, end)
            speed = self._stated.velocity.get(joint.name, math.inf)
            if speed < _UNLIMITED and (joint.limited or joint.name in speeds):  # A wheel is fast.
                name, own = "a max_velocity in the joint limits", speeds.get(joint.name, math.inf)
                units.check_speed(name, joint, speed, own)

    def _set_joints(self, joints: Iterable[Joint]) -> None:
        self.joints = list(joints)
        self.names = [joint.name for joint in self.joints]
        self.spatial = [joint for joint in self.joints if not joint.is_scalar]
        self.followers = [joint for joint in self.tree if joint.leader in self.joints]
        self.entries = [entry for joint in self.joints for entry in joint.entries]
        first = self.entries[0] if self.entries else 0
        is_run = list(self.entries) == list(range(first, first + len(self.entries)))
        self._columns = slice(first, first + len(self.entries)) if is_run else self.entries
        self.dofs = [dof for joint in self.joints for dof in joint.dofs]
        self.source = {dof: (i, 1.0) for i, dof in enumerate(self.dofs)}
        for joint in self.followers:
            self.source[joint.dof] = self.dofs.index((joint.leader or joint).dof), joint.ratio

    def __len__(self) -> int:
        return len(self.dofs)

    def subgroup(self, joints: Sequence[Joint]) -> "JointGroup":
        """Returns the group of those of its joints that are among `joints`, with their limits."""
        group = copy.copy(self)
        group._set_joints(joint for joint in self.joints if joint in joints)
        group.ranges = [r for r in self.ranges if r.joint in joints]
        return group

    def with_joints(self, joints: Iterable[Joint]) -> "JointGroup":
        """Returns a group of any independent joints, under the same stated limits."""
        group = copy.copy(self)
        vars(group).pop("ranges", None)
        group._set_joints(joints)
        return group

    @cached_property
    def ranges(self) -> list[JointRange]:
        """Returns the range of each hinge and slide of the group, in the group's order."""
        return [JointRange.of(j, self.tree, self._narrower) for j in self.joints if j.is_scalar]

    def range_of(self, joint: Joint) -> tuple[float, float]:
        """Returns the range of any hinge or slide of the model, under this group's limits."""
        return self.tree.range_of(joint, self._narrower)

    def stated_limits(self, kind: str) -> np.ndarray:
        """Returns each dof's limit of a kind in `metadata.RATE_LIMITS`; infinite if none is stated.

        A mimic joint's limit binds its leader, divided by the ratio.
        """
        stated = self._stated.over(kind, metadata.rate_limits(self.model, kind))
        bounds = np.full(len(self), math.inf)
        for dof, (i, ratio) in self.source.items():
            name = self.tree[self.model.dof_jntid[dof]].name
            if ratio and name in stated:
                bounds[i] = min(bounds[i], stated[name] / abs(ratio))
        return bounds

    def rate_limits(self, kind: str, cap: float | np.ndarray | None = None) -> np.ndarray:
        """Returns the limits that a motion must keep: `stated_limits`, lowered to `cap`.

        A dof that has neither gets the default velocity or acceleration. Jerk has no default.
        """
        bounds = np.minimum(self.stated_limits(kind), math.inf if cap is None else cap)
        return np.where(np.isinf(bounds), _DEFAULTS[kind], bounds)

    def positions(self, q: Vector) -> list[Scalar]:
        """Returns the `entries` of q."""
        return [q[i] for i in self.entries]

    def configuration(self, positions: Vector, q: Vector) -> list[Scalar]:
        """Returns q with `positions` at `entries`, and the followers where those put them."""
        q = list(q)
        for i, value in zip(self.entries, positions, strict=True):
            q[i] = value
        return self.tree.couple(q, self.followers)

    def configurations(self, positions: np.ndarray, q: np.ndarray) -> np.ndarray:
        """Returns the (k, nq) `configuration` of each of k rows of positions. NumPy only."""
        rows = np.empty((len(positions), len(q)))
        rows[:], rows[:, self._columns] = q, positions
        for joint in self.followers:
            rows[:, joint.qpos] = joint.ratio * rows[:, (joint.leader or joint).qpos] + joint.offset
        return rows

    def whole_knots(self, knots: np.ndarray, q: np.ndarray) -> np.ndarray:
        """Returns (k, orders, nq) from (k, orders, entries) positions and their derivatives.

        Mimic joints move with their leaders, and all other joints stand as in q. NumPy only.
        """
        whole = np.zeros((*knots.shape[:2], len(q)))
        whole[:, 0] = q
        whole[:, :, self._columns] = knots
        for joint in self.followers:
            whole[:, :, joint.qpos] = joint.ratio * whole[:, :, (joint.leader or joint).qpos]
            whole[:, 0, joint.qpos] += joint.offset
        return whole

    def reduce(self, row: Vector) -> list[Scalar]:
        """Returns a Jacobian row over `dofs`, from nv entries: followers add to their leaders."""
        reduced: list[Scalar] = [0.0] * len(self)
        for dof, (i, ratio) in self.source.items():
            reduced[i] = reduced[i] + ratio * row[dof]
        return reduced

    def expand(self, change: Vector) -> list[Scalar]:
        """Returns a change as a Δq of nv entries."""
        step: list[Scalar] = [0.0] * self.model.nv
        for dof, (i, ratio) in self.source.items():
            step[dof] = ratio * change[i]
        return step

    def catch_up(self, q: Vector, held: Vector) -> list[Scalar]:
        """Returns the Δq that makes each mimic joint match its leader, unless that is `held`."""
        step: list[Scalar] = [0.0] * self.model.nv
        coupled = self.tree.couple(q)
        for joint in self.followers:
            gap = coupled[joint.qpos] - q[joint.qpos]
            step[joint.dof] = jit.select(held[self.source[joint.dof][0]], 0.0, gap)
        return step

    def clip(self, q: Vector) -> list[Scalar]:
        """Returns the nearest configuration within the ranges. Quaternions must be unit."""
        q = list(q)
        for r in self.ranges:
            q[r.joint.qpos] = r.clip(q[r.joint.qpos])
        for joint in self.spatial:
            q[joint.quaternion] = _within_cone(joint, q[joint.quaternion])
        return self.tree.couple(q, self.followers)

    def sample(self, q: Vector, bits: Scalar, travel: float = 1.0) -> list[Scalar]:
        """Returns q with the group drawn uniformly from its ranges, by 32 traced random bits.

        A slide that lacks an end stays within `travel` metres of q, and a free joint stays put.
        """
        signed = (  # in [-1, 1): the top bits of the product with a different odd number each
            jit.cast((bits * (jit.random_bits(i) | 1)) >> 8, jit.precision()) * 2.0**-23 - 1.0
            for i in range(len(self.entries))
        )
        q = list(q)
        for r in self.ranges:
            at = r.joint.qpos
            if r.continuous:
                q[at] = math.pi * next(signed)
            elif r.width < math.inf:
                q[at] = r.middle + 0.5 * r.width * next(signed)
            else:
                half = travel if r.joint.type == SLIDE else math.pi
                q[at] = r.clip(r.clip(q[at]) + half * next(signed))
        for joint in self.spatial:
            most = _BASE_TILT if joint.type == FREE else min(joint.upper, math.pi)
            start = q[joint.quaternion] if joint.type == FREE else (1.0, 0.0, 0.0, 0.0)
            turned = glass.quat_retract(start, [most * next(signed) for _ in range(3)], layout=WXYZ)
            q[joint.quaternion] = _within_cone(joint, turned)
        return self.tree.couple(q, self.followers)

    def difference(self, a: Vector, b: Vector) -> list[Scalar]:
        """Returns the change from configuration b to a. A continuous joint goes the short way."""
        step = self.tree.difference(a, b)
        for r in self.ranges:
            step[r.joint.dof] = r.difference(a[r.joint.qpos], b[r.joint.qpos])
        return [step[dof] for dof in self.dofs]


def _within_cone(joint: Joint, wxyz: Vector) -> list[Scalar]:
    """Returns the unit quaternion, turned back to just inside a ball joint's largest angle."""
    if joint.type != BALL or joint.upper >= math.pi:
        return list(wxyz)
    (w, *v), half = wxyz, 0.5 * joint.upper * (1.0 - 16.0 * jit.epsilon())
    sine = norm(v)
    edge = [jit.copysign(math.cos(half), w), *scale(math.sin(half) / sine, v)]
    return jit.choose(sine * math.cos(half) > abs(w) * math.sin(half), edge, list(wxyz))
