"""The joints that a search moves: where it starts, how it steps, and what it hands back.

A search works on `x`, the entries of q that belong to those joints. A hinge that may turn fully
is searched without limits, and is given its number of turns at the end.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

import glass_kernels as glass
from glass_kernels import jit
from glass_kernels.jit import Scalar
from glass_kernels.vectors import dot, norm, scale, sub

from ..errors import InvalidJoint
from ..model.frames import Frame
from ..model.joints import BALL, FREE, HINGE, SLIDE, WXYZ, Joint, Joints
from ..model.kinematics import Kinematics, Vector

TURN = 2.0 * math.pi
_NUDGE = 0.2  # rad; a restart turns a free joint this little, so that the robot stays upright


class Interval(NamedTuple):
    """A hinge or slide, with its range narrowed by its followers'."""

    joint: Joint
    lower: float
    upper: float
    periodic: bool  # a whole turn leaves every body where it was

    @property
    def turns_fully(self) -> bool:
        """Whether every angle has an equivalent in the range."""
        return self.periodic and self.upper - self.lower >= TURN

    @property
    def bounded(self) -> bool:
        """Whether the range has both ends."""
        return math.isfinite(self.upper - self.lower)

    def wrap(self, x: Scalar) -> Scalar:
        """The equivalent of x nearest the middle, so that a step may cross a narrow gap."""
        if not self.periodic or self.upper - self.lower < math.pi:
            return x
        middle = 0.0 if self.turns_fully else 0.5 * (self.lower + self.upper)
        return x - TURN * jit.rint((x - middle) * (1.0 / TURN))

    def clip(self, x: Scalar) -> Scalar:
        """x within the limits that a search must mind."""
        return x if self.turns_fully else _clip(x, self.lower, self.upper)

    def nearest(self, x: Scalar, to: Scalar) -> Scalar:
        """The equivalent of x in the range that is nearest `to`."""
        if not self.turns_fully:
            return x
        if self.bounded:  # the one turn, inside the range, that is most nearly centred on `to`
            to = jit.clip(to, self.lower + math.pi, self.upper - math.pi)
        return x + TURN * jit.rint((to - x) * (1.0 / TURN))


class Space:
    """The independent joints that move `frames`, less those that `names` leaves out."""

    def __init__(
        self, joints: Joints, frames: Sequence[Frame], names: Iterable[str] | None
    ) -> None:
        self.joints, self.model = joints, joints.model
        self.chain = joints.moving(frame.body for frame in frames)
        self.moving = self.chain
        if isinstance(names, str):
            raise InvalidJoint(f"joints must be a list of names, not the text {names!r}")
        if names is not None:
            allowed = {joint.leader or joint for joint in map(joints.named, names)}
            self.moving = [joint for joint in self.chain if joint in allowed]
        if not self.moving:
            raise InvalidJoint(f"no joint{'' if names is None else ' in joints'} moves the frames")
        self.scalars = [self._scalar(joint) for joint in self.moving if joint.is_scalar]
        self.spatial = [joint for joint in self.moving if not joint.is_scalar]
        self.entries = [s.joint.qpos for s in self.scalars]
        self.entries += [i for j in self.spatial for i in range(j.qpos, j.quaternion.stop)]
        self.dofs = [s.joint.dof for s in self.scalars] + [d for j in self.spatial for d in j.dofs]

        paths = [list(self._path(frame.body)) for frame in frames]
        on_paths = {joint for path in paths for joint in path}
        self.followers = [j for j in joints.followers if j in on_paths or j.leader in self.moving]
        self.floats = all(path and path[-1].type == FREE for path in paths)
        """Whether every frame hangs from a free joint."""
        self.depth = max(sum(len(joint.dofs) for joint in path) for path in paths)
        rest = Kinematics(joints, self.model.qpos0.tolist())
        self.anchor = rest.body_pose(self.chain[0].body).position
        """Where the robot stands. Lengths are measured from here, to keep float32's digits."""
        self.reach = max(self._reach(rest, *pair) for pair in zip(frames, paths)) or 1.0
        """A bound on the distance from the anchor to a frame, unlimited slides aside."""

    def _scalar(self, joint: Joint) -> Interval:
        coupled = [joint, *(other for other in self.joints.followers if other.leader == joint)]
        periodic = all(j.type == HINGE and j.ratio == round(j.ratio) for j in coupled)
        return Interval(joint, *self.joints.range_of(joint), periodic)

    def _path(self, body: int) -> Iterator[Joint]:
        """The joints from a body up to the world."""
        while body:
            yield from reversed([joint for joint in self.joints if joint.body == body])
            body = int(self.model.body_parentid[body])

    def _reach(self, rest: Kinematics, frame: Frame, path: Sequence[Joint]) -> float:
        points = [rest.pose(frame).position]
        points += [rest.body_pose(j.body).apply(self.model.jnt_pos[j.id]) for j in path]
        points += [] if self.floats else [self.anchor]
        rails = [joint for joint in path if joint.type == SLIDE and joint.limited]
        travel = [np.abs([j.lower, j.upper] - self.model.qpos0[j.qpos]).max() for j in rails]
        return float(sum(norm(sub(a, b)) for a, b in zip(points, points[1:])) + sum(travel))

    def default(self) -> np.ndarray:
        """(nq,): mid-range for the joints that move, and the model's own q, in range, for others."""
        q = self.model.qpos0.copy()
        for joint in self.joints:
            if joint.is_scalar:
                q[joint.qpos] = np.clip(q[joint.qpos], *self.joints.range_of(joint))
        for s in self.scalars:
            if s.bounded:
                q[s.joint.qpos] = 0.5 * (s.lower + s.upper)
        return np.array(self.joints.couple(q.tolist()))

    def working(self, q0: Vector, origin: Vector) -> list[Scalar]:
        """A float64 q in the kernel's precision, with its large parts taken off beforehand."""
        q = self._shifted(q0, scale(-1.0, origin))
        for s in self.scalars:
            if s.turns_fully and not s.bounded:
                q[s.joint.qpos] = s.wrap(q[s.joint.qpos])
        return [jit.cast(value, jit.precision()) for value in q]

    def answer(self, x: Vector, q0: Vector, origin: Vector) -> list[Scalar]:
        """The float64 q of x: exactly inside the limits, and exactly q0 where nothing moves."""
        q = self.merged([jit.cast(value, jit.FLOAT64) for value in x], q0)
        moved = self._shifted(q, origin)
        for joint in self.spatial:
            q[joint.qpos : joint.quaternion.start] = moved[joint.qpos : joint.quaternion.start]
            q[joint.quaternion] = glass.quat_normalize(q[joint.quaternion], layout=WXYZ)
        for s in self.scalars:
            i = s.joint.qpos
            q[i] = _clip(s.nearest(q[i], q0[i]), s.lower, s.upper)
        coupled = self.joints.couple(q)
        for joint in self.followers:
            q[joint.qpos] = coupled[joint.qpos]
            if joint.leader in self.moving:  # only rounding can have put it outside
                inside = _clip(q[joint.qpos], joint.lower, joint.upper)
                q[joint.qpos] = jit.select(
                    abs(inside - q[joint.qpos]) < 1e-13, inside, q[joint.qpos]
                )
        return q

    def _shifted(self, q: Vector, by: Vector) -> list[Scalar]:
        q = list(q)
        for joint in self.joints:
            for i in range(3 if joint.type == FREE else 0):
                q[joint.qpos + i] = q[joint.qpos + i] + by[i]
        return q

    def merged(self, x: Vector, q: Vector) -> list[Scalar]:
        """q with the moving joints at x."""
        q = list(q)
        for i, value in zip(self.entries, x, strict=True):
            q[i] = value
        return q

    def reduce(self, row: Vector) -> list[Scalar]:
        """A Jacobian row over `dofs`: a follower's column adds to its leader's."""
        row = list(row)
        for joint in self.followers:
            assert joint.leader
            row[joint.leader.dof] = row[joint.leader.dof] + joint.ratio * row[joint.dof]
        return [row[dof] for dof in self.dofs]

    def start(self, q0: Vector) -> list[Scalar]:
        """The x nearest q0 that is within the limits."""
        return self.step([q0[i] for i in self.entries], [0.0] * len(self.dofs))[0]

    def draw(self, q0: Vector, bits: Scalar) -> list[Scalar]:
        """A random x, from 32 random bits. What has no range is drawn around q0."""
        signed = (
            jit.cast((bits * (jit.random_bits(i) | 1)) >> 8, jit.precision()) * 2.0**-23 - 1.0
            for i in range(len(self.entries))
        )
        q = list(q0)
        for s in self.scalars:
            middle, half = q[s.joint.qpos], self.reach if s.joint.type == SLIDE else math.pi
            if s.turns_fully:
                middle = 0.0
            elif s.bounded:
                middle, half = 0.5 * (s.lower + s.upper), 0.5 * (s.upper - s.lower)
            q[s.joint.qpos] = s.clip(middle + half * next(signed))
        for joint in self.spatial:
            turn = [next(signed) for _ in range(3)]
            if joint.type == FREE:
                nudge = scale(_NUDGE, turn)
                q[joint.quaternion] = glass.quat_retract(q[joint.quaternion], nudge, layout=WXYZ)
            else:
                turn = list(scale(min(joint.upper, math.pi), turn))
                q[joint.quaternion] = _within(joint, glass.quat_exp(turn, layout=WXYZ))
        return [q[i] for i in self.entries]

    def step(
        self, x: Vector, change: Vector, held: Vector = ()
    ) -> tuple[list[Scalar], list[Scalar]]:
        """x moved by `change` but where `held`, and for each scalar whether a limit stopped it."""
        moved, stopped = [], []
        for i, s in enumerate(self.scalars):
            free = s.wrap(x[i] + change[i])
            inside = s.clip(free)
            stopped.append(inside is not free and inside != free)
            moved.append(jit.select(held[i], x[i], inside) if held else inside)
        q, changes = self.merged(x, [0.0] * self.model.nq), iter(change[len(self.scalars) :])
        for joint in self.spatial:
            moved += [q[i] + next(changes) for i in range(joint.qpos, joint.quaternion.start)]
            turn = [next(changes) for _ in range(3)]
            moved += _within(joint, glass.quat_retract(q[joint.quaternion], turn, layout=WXYZ))
        return moved, stopped

    def distance(self, x: Vector, q0: Vector) -> Scalar:
        """The squared distance from x to q0. A radian counts as much as a metre."""
        q = self.merged(x, q0)
        gaps = [
            s.nearest(value, q0[s.joint.qpos]) - q0[s.joint.qpos]
            for s, value in zip(self.scalars, x)
        ]
        for joint in self.spatial:
            gaps += [q[i] - q0[i] for i in range(joint.qpos, joint.quaternion.start)]
            back = glass.quat_conj(q0[joint.quaternion], layout=WXYZ)
            gaps += glass.quat_log(
                glass.quat_mul(back, q[joint.quaternion], layout=WXYZ), layout=WXYZ
            )
        return dot(gaps, gaps)

    def unbounded(self, q: Vector) -> tuple[Scalar, Scalar]:
        """The sums of the lengths and of the angles in q whose size, and so rounding, has no bound."""
        known = {s.joint for s in self.scalars if s.turns_fully}
        length = angle = 0.0
        for joint in self.chain:
            if joint.type == FREE:
                length = length + sum(abs(x) for x in q[joint.qpos : joint.qpos + 3])
            elif joint.type == SLIDE and not (joint.limited and joint in self.moving):
                length = length + abs(q[joint.qpos])
            elif joint.type == HINGE and joint not in known:
                if joint not in self.moving or max(-joint.lower, joint.upper) > TURN:
                    angle = angle + abs(q[joint.qpos])
        return length, angle


def _clip(x: Scalar, lower: float, upper: float) -> Scalar:
    x = jit.maximum(lower, x) if math.isfinite(lower) else x
    return jit.minimum(upper, x) if math.isfinite(upper) else x


def _within(joint: Joint, wxyz: Vector) -> list[Scalar]:
    """A unit quaternion, turned back to just inside a ball joint's largest angle if it is past it."""
    if joint.type != BALL or joint.upper >= math.pi:
        return list(wxyz)
    (w, *v), half = wxyz, 0.5 * joint.upper * (1.0 - 16.0 * jit.epsilon())
    sine = norm(v)
    edge = [jit.copysign(math.cos(half), w), *scale(math.sin(half) / sine, v)]
    return jit.choose(sine * math.cos(half) > abs(w) * math.sin(half), edge, list(wxyz))
