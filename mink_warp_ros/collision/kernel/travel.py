"""Bounds how far the robot's shapes move along a short piece of a curve in joint space.

The piece is q + s · step + e, for |s| ≤ 1 and |e| ≤ spread. Lever arms alone bound the motion as
if the arm were stretched out and all joints worked together, which is several times too much. So
against obstacles a link takes its true velocity at q, and lever arms only for the rest of the
Taylor series: the second derivative by two joints is at most the lever arm of the outer one, and is
0 if the inner one is a slide. Lengths are in metres.
"""

from glass_kernels import jit
from glass_kernels.jit import Scalar
from glass_kernels.vectors import add, cross, dot, norm, scale

from ...model.joints import SLIDE
from ...model.kinematics import ZERO, Vector
from .broad_phase import BroadPhase
from .rows import Row


class Travel:
    """The bounds for one piece. `step` and `spread` have nv entries. Call `measure` first."""

    def __init__(self, at: BroadPhase, step: Vector, spread: Vector) -> None:
        self._at, self._step, self._spread = at, step, spread
        self._sizes = jit.Scratch(2 * len(step))  # the whole motion of each dof, then the rest
        self._twists = jit.Scratch(6 * len(at.tables.bodies))

    def measure(self) -> None:
        """Find each geom's twist, and what the lever arms have to cover."""
        at, joints, nv = self._at.kinematics, self._at.tables.joints, len(self._step)
        sizes = [abs(along) + abs(aside) for along, aside in zip(self._step, self._spread)]
        for joint in joints:
            turning = [d for j in joints.above(joint.body) if j.type != SLIDE for d in j.dofs]
            for dof in joint.dofs:
                turn = sum(
                    sizes[d] * (0.5 if d == dof else 1.0) for d in sorted(turning) if d <= dof
                )
                self._sizes[dof] = sizes[dof]
                self._sizes[nv + dof] = abs(self._spread[dof]) + sizes[dof] * turn
        for i, body in enumerate(self._at.tables.bodies):
            twist: Vector = (*ZERO, *ZERO)
            for dof, axis in at.axes(body).items():
                twist = add(twist, scale(self._step[dof], (*axis.velocity(ZERO), *axis.spin)))
            for k, value in enumerate(twist):
                self._twists[6 * i + k] = value

    def of(self, check: Row) -> Scalar:
        """Returns the most that a check's distance differs from that at q."""
        at, number = self._at, check.moving

        def speed() -> Scalar:
            linear, spin = ([self._twists[6 * number + (k + i)] for i in range(3)] for k in (0, 3))
            ends = [add(linear, cross(spin, end)) for end in at.ends(number)]
            fastest = jit.sqrt(jit.maximum(*(dot(velocity, velocity) for velocity in ends)))
            return fastest + norm(spin) * at.form(number).bound[6]

        has_twist = (check.other < 0) & (number < len(at.tables.bodies))
        rest = at.travel(check, self._sizes, jit.select(has_twist, len(self._step), 0))
        return rest + jit.branch(has_twist, speed, 0.0)
