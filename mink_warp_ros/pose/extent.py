"""A robot's size, and bounds on the rounding error of its computed poses."""

import math
from collections.abc import Sequence

from glass_kernels.jit import Scalar
from glass_kernels.vectors import norm, sub

from ..model.frames import Frame
from ..model.group import JointGroup
from ..model.joints import FREE, HINGE, SLIDE, Joint
from ..model.kinematics import Kinematics, Vector


class Extent:
    """The size of the kinematic chains from the world to `frames`."""

    def __init__(self, group: JointGroup, frames: Sequence[Frame]) -> None:
        joints, model = group.tree, group.model
        paths = [joints.above(frame.body) for frame in frames]
        self.joints = sorted({joint for path in paths for joint in path}, key=lambda j: j.id)
        self.floats = all(path[-1].type == FREE for path in paths if path)
        """Whether every frame that moves hangs from a free joint."""
        self._qpos0 = model.qpos0.tolist()
        rest = Kinematics(joints, self._qpos0)
        self.anchor = rest.body_pose(self.joints[0].body).position
        """The position of the first moving body. Measuring from it saves float32's precision."""

        def length(frame: Frame, path: Sequence[Joint]) -> float:
            pivots = [rest.body_pose(j.body).apply(model.jnt_pos[j.id]) for j in path]
            points = [rest.pose(frame).position, *pivots]
            return float(sum(norm(sub(a, b)) for a, b in zip(points, points[1:])))

        self.size = max(map(length, frames, paths)) or 1.0
        """The length of the longest chain, with its slides at rest."""
        roots = [rest.body_pose(path[-1].body).position for path in paths if path]
        apart = max(norm(sub(root, self.anchor)) for root in roots)
        self._reach = self.size + apart + float(norm(model.jnt_pos[self.joints[0].id]))
        self._depth = max(sum(len(joint.dofs) for joint in path) for path in paths)
        scalars = [joint for joint in self.joints if joint.is_scalar]
        self._furthest = {joint: max(map(abs, group.range_of(joint))) for joint in scalars}
        travels = [self._furthest[joint] for joint in scalars if joint.type == SLIDE]
        self._travel = sum(filter(math.isfinite, travels))
        self._bounded = [  # the joints whose values `rounding` already allows for
            r.joint
            for r in group.ranges
            if r.turns_fully
            or max(-r.lower, r.upper) <= math.tau
            or (r.joint.type == SLIDE and r.width < math.inf)
        ]
        self.endless = math.inf in travels or (
            not self.floats and any(joint.type == FREE for joint in self.joints)
        )
        """Whether a frame can get arbitrarily far from the origin that the search uses."""

    def rounding(self, epsilon: float) -> tuple[float, float]:
        """Returns bounds on the rounding of a position (m) and an orientation (rad) at `epsilon`.

        Each joint adds a few roundings to a rotation. The bounds are about 10× measured errors.
        """
        angle = epsilon * (6.0 + 1.5 * self._depth)
        return angle * (self._reach + self._travel), angle

    def expected_rounding(self, epsilon: float) -> list[float]:
        """Returns both total bounds, with each joint at the far end of its range, or at π."""
        q = [0.0] * len(self._qpos0)
        for joint, furthest in self._furthest.items():
            q[joint.qpos] = furthest if furthest < math.inf else math.pi
        further = self.further_rounding(epsilon, q)
        return [a + b for a, b in zip(self.rounding(epsilon), further)]

    def further_rounding(self, epsilon: float, q: Vector) -> tuple[Scalar, Scalar]:
        """Returns what joints with large values at q add to the two bounds of `rounding`."""
        length: Scalar = 0.0
        angle: Scalar = 0.0
        for joint in self.joints:
            if joint.type == FREE:
                length = length + sum(abs(x) for x in q[joint.qpos : joint.qpos + 3])
            elif joint.type in (SLIDE, HINGE):
                rest = abs(self._qpos0[joint.qpos])
                size = rest + (0.0 if joint in self._bounded else abs(q[joint.qpos]))
                if joint.type == SLIDE:
                    length = length + size
                elif joint not in self._bounded or rest > math.tau:
                    angle = angle + size
        turned = 2.0 * epsilon * angle
        lever = self._reach + self._travel + length
        return self.rounding(epsilon)[1] * length + turned * lever, turned
