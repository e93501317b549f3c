"""The joints that a search moves: where it starts, how it steps, and what it hands back.

A search works on `x`, the entries of q that belong to those joints: hinges and slides first.
"""

import math
from collections.abc import Iterable, Sequence

import numpy as np

import glass_kernels as glass
from glass_kernels import jit
from glass_kernels.jit import Scalar
from glass_kernels.vectors import dot, neg, norm, scale

from ..exceptions import InvalidJoint
from ..model.frames import Frame
from ..model.joints import BALL, FREE, SLIDE, WXYZ, Joint, Joints
from ..model.kinematics import Vector
from .extent import Extent
from .interval import TURN, Interval, clip, is_periodic

_NUDGE = 0.2  # rad; a restart turns a free joint this little, so that the robot stays upright
_ZERO = 1e-15  # the length below which a quaternion counts as zero


class Space:
    """The independent joints that move `frames`, less those that `names` leaves out."""

    def __init__(
        self, joints: Joints, frames: Sequence[Frame], names: Iterable[str | int] | None
    ) -> None:
        self.joints, self.model = joints, joints.model
        self.moving = joints.moving(frame.body for frame in frames)
        if isinstance(names, str):
            raise InvalidJoint(f"joints must be a list of names, not the text {names!r}")
        if names is not None:
            allowed = {joint.leader or joint for joint in map(joints.named, names)}
            self.moving = [joint for joint in self.moving if joint in allowed]
        if not self.moving:
            raise InvalidJoint(f"no joint{'' if names is None else ' in joints'} moves the frames")
        self.extent = Extent(joints, frames)
        self.intervals = [Interval.of(joint, joints) for joint in self.moving if joint.is_scalar]
        self.spatial = [joint for joint in self.moving if not joint.is_scalar]
        self.entries = [s.joint.qpos for s in self.intervals]
        self.entries += [i for j in self.spatial for i in range(j.qpos, j.quaternion.stop)]
        self.dofs = [s.joint.dof for s in self.intervals]
        self.dofs += [dof for joint in self.spatial for dof in joint.dofs]
        self.followers = [
            j for j in joints.followers if j in self.extent.joints or j.leader in self.moving
        ]
        self.bounded = [
            s.joint
            for s in self.intervals
            if s.turns_fully
            or max(-s.lower, s.upper) <= TURN
            or (s.joint.type == SLIDE and s.joint.upper - s.joint.lower < math.inf)
        ]
        """The joints whose values `Extent.rounding` allows for."""

    def default(self) -> np.ndarray:
        """(nq,): mid-range for the joints that move; the model's own q, in range, for the rest."""
        q = self.model.qpos0.copy()
        for joint in self.joints:
            if joint.is_scalar:
                q[joint.qpos] = np.clip(q[joint.qpos], *self.joints.range_of(joint))
        for s in self.intervals:
            if s.width < math.inf:
                q[s.joint.qpos] = s.middle
        return np.array(self.joints.couple(q.tolist()))

    def oriented(self, q: Vector) -> list[Scalar]:
        """q with the identity for each zero quaternion, which is how MuJoCo reads one."""
        q = list(q)
        for joint in self.joints:
            if not joint.is_scalar:
                wxyz = q[joint.quaternion]
                q[joint.quaternion.start] = jit.select(dot(wxyz, wxyz) < _ZERO**2, 1.0, wxyz[0])
        return q

    def shifted(self, q: Vector, by: Vector, joints: Iterable[Joint] | None = None) -> list[Scalar]:
        """q with the free joints, or those among `joints`, moved by a vector."""
        q = list(q)
        for joint in self.joints if joints is None else joints:
            for i in range(3 if joint.type == FREE else 0):
                q[joint.qpos + i] = q[joint.qpos + i] + by[i]
        return q

    def working(self, q0: Vector, origin: Vector) -> list[Scalar]:
        """A float64 q in the kernel's precision, with its large parts taken off beforehand."""
        q = self.shifted(q0, neg(origin))
        for joint in self.extent.joints:
            if (joint.lower, joint.upper) == (-math.inf, math.inf) and is_periodic(
                joint, self.joints
            ):
                q[joint.qpos] = glass.angle_wrap(q[joint.qpos])
        return [jit.cast(value, jit.precision()) for value in q]

    def merged(self, x: Vector, q: Vector) -> list[Scalar]:
        """q with the moving joints at x, and the followers that matter where they belong."""
        q = list(q)
        for i, value in zip(self.entries, x, strict=True):
            q[i] = value
        coupled = self.joints.couple(q)
        for joint in self.followers:
            q[joint.qpos] = coupled[joint.qpos]
        return q

    def answer(self, x: Vector, q0: Vector, origin: Vector) -> list[Scalar]:
        """The float64 q of x: exactly inside the limits, and exactly q0 where nothing moves."""
        x = [jit.cast(value, jit.FLOAT64) for value in x]
        for i, s in enumerate(self.intervals):
            x[i] = clip(s.nearest(x[i], q0[s.joint.qpos]), s.lower, s.upper)
        q = self.shifted(self.merged(x, q0), origin, self.spatial)
        for joint in self.spatial:
            q[joint.quaternion] = glass.quat_normalize(q[joint.quaternion], layout=WXYZ)
        for joint in self.followers:
            if joint.leader in self.moving:  # only rounding can have put it outside
                q[joint.qpos] = clip(q[joint.qpos], joint.lower, joint.upper)
        return q

    def reduce(self, row: Vector) -> list[Scalar]:
        """A Jacobian row over `dofs`: a follower's column adds to its leader's."""
        row = list(row)
        for joint in self.followers:
            if joint.leader:
                row[joint.leader.dof] = row[joint.leader.dof] + joint.ratio * row[joint.dof]
        return [row[dof] for dof in self.dofs]

    def start(self, q0: Vector) -> list[Scalar]:
        """The x nearest q0 that is within the limits."""
        return self.step([q0[i] for i in self.entries], [0.0] * len(self.dofs))

    def draw(self, q0: Vector, bits: Scalar) -> list[Scalar]:
        """A random x, from 32 random bits. What has no range is drawn around q0."""
        signed = (  # in [-1, 1): the top bits of the product with an odd number of each entry's own
            jit.cast((bits * (jit.random_bits(i) | 1)) >> 8, jit.precision()) * 2.0**-23 - 1.0
            for i in range(len(self.entries))
        )
        x = []
        for s in self.intervals:
            if s.turns_fully:
                x.append(math.pi * next(signed))
            elif s.width < math.inf:
                x.append(s.middle + 0.5 * s.width * next(signed))
            else:
                half = self.extent.size if s.joint.type == SLIDE else math.pi
                x.append(s.clip(q0[s.joint.qpos] + half * next(signed)))
        for joint in self.spatial:
            turn = [next(signed) for _ in range(3)]
            if joint.type == FREE:
                x += q0[joint.qpos : joint.qpos + 3]
                x += glass.quat_retract(q0[joint.quaternion], scale(_NUDGE, turn), layout=WXYZ)
            else:
                wxyz = glass.quat_exp(scale(min(joint.upper, math.pi), turn), layout=WXYZ)
                x += _within(joint, wxyz)
        return x

    def step(self, x: Vector, change: Vector) -> list[Scalar]:
        """x moved by `change`, which is over `dofs`, as far as the limits let it."""
        moved = [s.clip(s.wrap(a + b)) for s, a, b in zip(self.intervals, x, change)]
        q, rest = self.merged(x, [0.0] * self.model.nq), iter(change[len(moved) :])
        for joint in self.spatial:
            moved += [q[i] + next(rest) for i in range(joint.qpos, joint.quaternion.start)]
            turn = [next(rest) for _ in range(3)]
            moved += _within(joint, glass.quat_retract(q[joint.quaternion], turn, layout=WXYZ))
        return moved

    def distance(self, x: Vector, q0: Vector) -> Scalar:
        """The squared distance from x to q0. A radian counts as much as a metre."""
        q, gaps = self.merged(x, q0), []
        for s in self.intervals:
            gaps.append(s.nearest(q[s.joint.qpos], q0[s.joint.qpos]) - q0[s.joint.qpos])
        for joint in self.spatial:
            gaps += [q[i] - q0[i] for i in range(joint.qpos, joint.quaternion.start)]
            back = glass.quat_conj(q0[joint.quaternion], layout=WXYZ)
            turn = glass.quat_mul(back, q[joint.quaternion], layout=WXYZ)
            gaps += glass.quat_log(turn, layout=WXYZ)
        return dot(gaps, gaps)


def _within(joint: Joint, wxyz: Vector) -> list[Scalar]:
    """A unit quaternion, turned back to just inside a ball joint's largest angle if past it."""
    if joint.type != BALL or joint.upper >= math.pi:
        return list(wxyz)
    (w, *v), half = wxyz, 0.5 * joint.upper * (1.0 - 16.0 * jit.epsilon())
    sine = norm(v)
    edge = [jit.copysign(math.cos(half), w), *scale(math.sin(half) / sine, v)]
    return jit.choose(sine * math.cos(half) > abs(w) * math.sin(half), edge, list(wxyz))
