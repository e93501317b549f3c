"""A model's joints: their places in q, their ranges and mimic couplings, and steps of q.

A *mimic joint*, or *follower*, is tied linearly to its *leader*. Every other joint is
*independent*. Positions are in radians or metres, and the arithmetic also works on traced scalars.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import mujoco

import glass_kernels as glass
from glass_kernels.jit import Scalar, is_zero, select
from glass_kernels.vectors import dot

from ..exceptions import InvalidJoint, ModelError, choices

FREE, BALL, SLIDE, HINGE = range(4)  # MuJoCo's mjtJoint
WXYZ = glass.QuatLayout.WXYZ
MAX_DOFS, MAX_BODIES = 128, 512  # A model's kernels grow with it.

Narrower = Sequence[Mapping[str, tuple[float, float]]]
"""Position limits besides the model's own: for each source, `(lower, upper)` by joint name."""


@dataclass(frozen=True)
class Joint:
    """One joint. A mimic joint has ``q = offset + ratio * q[leader]``; no leader is one itself."""

    id: int
    name: str
    type: int
    body: int
    qpos: int  # its first entry in q
    dof: int  # its first entry in a velocity
    lower: float  # infinite where it is unlimited; for a ball, `upper` bounds the angle
    upper: float
    leader: "Joint | None" = None
    ratio: float = 1.0
    offset: float = 0.0
    equality: int = -1  # the id of the equality that makes it a follower

    @property
    def is_scalar(self) -> bool:
        """Whether it is a hinge or a slide."""
        return self.type in (SLIDE, HINGE)

    @property
    def limited(self) -> bool:
        """Whether it has a range."""
        return math.isfinite(self.upper)

    @property
    def entries(self) -> range:
        """The indices of its entries in q."""
        return range(self.qpos, self.qpos + {FREE: 7, BALL: 4}.get(self.type, 1))

    @property
    def dofs(self) -> range:
        """The indices of its entries in a velocity."""
        return range(self.dof, self.dof + {FREE: 6, BALL: 3}.get(self.type, 1))

    @property
    def quaternion(self) -> slice:
        """Where a free or ball joint keeps its wxyz in q."""
        start = self.qpos + (3 if self.type == FREE else 0)
        return slice(start, start + 4)


class Joints(list[Joint]):
    """All joints of a model, by id. Active linear joint equalities are read as mimic joints."""

    def __init__(self, model: mujoco.MjModel) -> None:
        self.model = model
        super().__init__(_read_joint(model, i) for i in range(model.njnt))
        for i, (leader, ratio, offset, equality) in _couplings(model).items():
            coupled = replace(self[i], ratio=ratio, offset=offset, equality=equality)
            self[i] = replace(coupled, leader=self[leader])

    @property
    def followers(self) -> list[Joint]:
        """The mimic joints."""
        return [joint for joint in self if joint.leader]

    def named(self, name: str | int) -> Joint:
        """Returns the joint with that name or id, or raises `InvalidJoint`."""
        for joint in self:
            if name != "" and name in (joint.name, joint.id):
                return joint
        valid = choices(joint.name for joint in self)
        raise InvalidJoint(f"the model has no joint {name!r}; valid names: {valid}")

    def independent(self, names: Iterable[str | int] | None) -> list[Joint]:
        """Returns the named joints (None is all) in the model's order.

        A mimic joint is replaced by its leader.
        """
        if isinstance(names, str):
            raise InvalidJoint(f"joints must be a list of names, not the text {names!r}")
        chosen = self if names is None else map(self.named, names)
        return sorted({joint.leader or joint for joint in chosen}, key=lambda joint: joint.id)

    def above(self, body: int) -> list[Joint]:
        """Returns the joints on the way from a body up to the world, in that order."""
        bodies = set()
        while body:
            bodies.add(body)
            body = int(self.model.body_parentid[body])
        return [joint for joint in reversed(self) if joint.body in bodies]

    def moving(self, bodies: Iterable[int]) -> list[Joint]:
        """Returns the independent joints that move any of `bodies`, in the model's order."""
        return self.independent(joint.id for body in bodies for joint in self.above(body))

    def position_limits(self, joint: Joint, narrower: Narrower) -> list[tuple[Joint, float, float]]:
        """Returns (joint, lower, upper) for each range stated for a joint and its followers."""
        limits = []
        for j in [joint, *(other for other in self if other.leader == joint)]:
            limits.append((j, j.lower, j.upper))
            limits += [(j, *ranges[j.name]) for ranges in narrower if j.name in ranges]
        return limits

    def range_of(self, joint: Joint, narrower: Narrower = ()) -> tuple[float, float]:
        """Returns the range of a hinge or slide, narrowed to keep its followers in theirs."""
        lower, upper = -math.inf, math.inf
        for other, *ends in self.position_limits(joint, narrower):
            if other != joint:
                if not other.ratio:
                    continue
                ends = sorted((end - other.offset) / other.ratio for end in ends)
            lower, upper = [min(max(end, lower), upper) for end in ends]
        return lower, upper

    def couple(self, q: Sequence[Scalar], joints: Iterable[Joint] | None = None) -> list[Scalar]:
        """Returns q with every follower, or those among `joints`, where its leader puts it."""
        q = list(q)
        for joint in self if joints is None else joints:
            if joint.leader:
                q[joint.qpos] = joint.offset + joint.ratio * q[joint.leader.qpos]
        return q

    def oriented(self, q: Sequence[Scalar]) -> list[Scalar]:
        """Returns q with each zero quaternion made the identity, which is how MuJoCo reads it."""
        q = list(q)
        for joint in self:
            if not joint.is_scalar:
                wxyz = q[joint.quaternion]
                q[joint.quaternion.start] = select(dot(wxyz, wxyz) < 1e-30, 1.0, wxyz[0])
        return q

    def difference(self, a: Sequence[Scalar], b: Sequence[Scalar]) -> list[Scalar]:
        """Returns ``a ⊖ b``: the step of nv entries that `integrate` takes from b to a."""
        step = []
        for joint in self:
            straight = joint.entries if joint.is_scalar else joint.entries[:-4]
            step += [a[i] - b[i] for i in straight]
            if not joint.is_scalar:
                step += glass.quat_error(a[joint.quaternion], b[joint.quaternion], layout=WXYZ)
        return step

    def integrate(self, q: Sequence[Scalar], step: Sequence[Scalar]) -> list[Scalar]:
        """Returns ``q ⊞ step``, for a step of nv entries.

        As in MuJoCo, a free joint translates along the world's axes and turns about its own.
        """
        q = list(q)
        for joint in self:
            for i in range({FREE: 3, BALL: 0}.get(joint.type, 1)):
                q[joint.qpos + i] = q[joint.qpos + i] + step[joint.dof + i]
            turn = [step[dof] for dof in joint.dofs[-3:]]
            if not joint.is_scalar and not all(is_zero(x) for x in turn):
                q[joint.quaternion] = glass.quat_retract(q[joint.quaternion], turn, layout=WXYZ)
        return q


def check_counts(dofs: int, bodies: int) -> None:
    """Refuses a model that cannot move, or is too large to solve."""
    if not 0 < dofs <= MAX_DOFS or bodies > MAX_BODIES:
        raise ModelError(
            f"the model has {dofs} degrees of freedom and {bodies} bodies; "
            f"the limits are 1 to {MAX_DOFS} and {MAX_BODIES}"
        )


def _read_joint(model: mujoco.MjModel, i: int) -> Joint:
    lower, upper = model.jnt_range[i].tolist() if model.jnt_limited[i] else (-math.inf, math.inf)
    addresses = (model.jnt_type, model.jnt_bodyid, model.jnt_qposadr, model.jnt_dofadr)
    kind, body, qpos, dof = (int(column[i]) for column in addresses)
    return Joint(i, model.joint(i).name, kind, body, qpos, dof, lower, upper)


def _couplings(model: mujoco.MjModel) -> dict[int, tuple[int, float, float, int]]:
    """Returns (leader, ratio, offset, equality) by follower. A chain is tied to its head."""
    direct: dict[int, tuple[int, float, float, int]] = {}
    for i in range(model.neq):
        follower, leader, data = int(model.eq_obj1id[i]), int(model.eq_obj2id[i]), model.eq_data[i]
        is_joint = model.eq_type[i] == mujoco.mjtEq.mjEQ_JOINT and model.eq_active0[i]
        if is_joint and leader >= 0 and not data[2:5].any() and follower not in direct:
            rest, leader_rest = model.qpos0[model.jnt_qposadr[[follower, leader]]]
            offset = float(rest + data[0] - data[1] * leader_rest)
            direct[follower] = (leader, float(data[1]), offset, i)
    couplings = {}
    for follower, (leader, ratio, offset, equality) in direct.items():
        seen = {follower}
        while leader in direct:
            if leader in seen:
                raise ModelError(f"joint {model.joint(leader).name!r} mimics itself through others")
            seen.add(leader)
            leader, further_ratio, further_offset, _ = direct[leader]
            ratio, offset = ratio * further_ratio, offset + ratio * further_offset
        couplings[follower] = (leader, ratio, offset, equality)
    return couplings
