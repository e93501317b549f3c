"""The goal of one frame: the axes along and about which it must reach a target, and its error.

The error is the relative pose of frame and target: a translation and a rotation vector, without the
free axes. `pose_error` defines it. It is expressed in the axes of one of the two, the *reference*.
Tracking and `FrameTask` take the frame as the reference, and `PoseSolver` takes the target.

Solvers need the error with its Jacobian, which `FrameGoal.twist` and `FrameGoal.residuals` give.
Everything here works on floats and on traced scalars, in metres and radians.
"""

from collections.abc import Sequence
from typing import NamedTuple

import glass_kernels as glass
from glass_kernels import jit
from glass_kernels.jit import Scalar
from glass_kernels.vectors import add, cross, dot, mat_mul, mat_vec, neg, scale, sub, transpose

from .frames import Frame
from .joints import WXYZ
from .kinematics import Kinematics, Matrix, Pose, Vector

_TINY = 1e-6  # keeps a divisor above 0 at half a turn


def pose_error(reference: Vector, other: Vector, costs: Vector) -> tuple[Vector, Vector]:
    """Returns the translation and rotation vector from `reference` to `other`, both wxyz_xyz.

    `costs` has three entries for position and three for rotation. An axis whose cost is 0 is free,
    and its error is 0. The turn about free axes is taken out of the rotation first. What is left is
    then the shortest turn that lines up the rest, however far the free axes are turned.
    """
    back, counted = glass.quat_conj(reference[:4], layout=WXYZ), [cost > 0 for cost in costs]
    shift = glass.quat_rotate(back, sub(other[4:], reference[4:]), layout=WXYZ)
    w, *vector = rotation = glass.quat_mul(back, other[:4], layout=WXYZ)
    undo = [w, *(jit.select(c, 0.0, -x) for c, x in zip(counted[3:], vector))]
    undo[0] = jit.select(dot(undo, undo) > 1e-18, w, 1.0)
    turn = glass.quat_log(glass.quat_mul(rotation, undo, layout=WXYZ), layout=WXYZ)
    error = [jit.select(c, e, 0.0) for c, e in zip(counted, (*shift, *turn))]
    return error[:3], error[3:]


class GoalRows(NamedTuple):
    """The linearised goal ``jacobian · Δq = error``, and the square of how far it is missed.

    An orientation's miss is the chord ``2 sin(θ/2)`` of its angle θ, which needs no arc tangent.
    """

    error: Vector
    jacobian: Matrix
    miss: Scalar


class FrameGoal(NamedTuple):
    """A frame that is to reach a target, and the axes (0, 1, 2) along and about which it counts.

    The goal applies to a tool at `offset` in the frame. That pose may be traced, and so change at
    run time.
    """

    frame: Frame
    along: tuple[int, ...] = (0, 1, 2)
    about: tuple[int, ...] = (0, 1, 2)
    offset: Pose | None = None

    @property
    def needs_rotation(self) -> bool:
        """Whether the target's orientation is read at all."""
        return bool(self.about) or len(self.along) in (1, 2)

    def pose(self, kinematics: Kinematics) -> Pose:
        """Returns the transform from the tool to the world."""
        pose = kinematics.pose(self.frame)
        return pose.compose(self.offset) if self.offset else pose

    def twist(self, kinematics: Kinematics, target: Pose, root: Frame) -> tuple[Vector, Matrix]:
        """Returns the error ``e = log(T⁻¹ T_target)`` and its Jacobian ``−Jv(−e)⁻¹ J_frame``.

        The tool's pose T and the target are relative to `root`, and Jv is the right Jacobian of
        SE(3). The reference is the frame. All six rows are returned, for the caller to weigh.
        """
        rotation, position = pose = self.pose(kinematics)
        rho, phi = glass.se3_log(*target.relative_to(pose.relative_to(kinematics.pose(root))))

        # Jv⁻¹ = (A, B; 0, A). Turning A and B into world axes once saves turning each column.
        blocks = glass.se3_right_jacobian_inv_blocks(neg(rho), neg(phi))
        a, b = (mat_mul(m, transpose(rotation)) for m in blocks)
        columns: list[Vector] = [(0.0,) * 6] * kinematics.model.nv
        of_frame, of_root = kinematics.axes(self.frame.body), kinematics.axes(root.body)
        for dof in sorted(of_frame.keys() ^ of_root.keys()):  # a dof that moves both cancels
            axis, sign = (of_frame[dof], -1.0) if dof in of_frame else (of_root[dof], 1.0)
            linear = add(mat_vec(a, axis.velocity(position)), mat_vec(b, axis.spin))
            columns[dof] = scale(sign, (*linear, *mat_vec(a, axis.spin)))
        return (*rho, *phi), transpose(columns)

    def residuals(self, kinematics: Kinematics, target: Pose) -> tuple[GoalRows, GoalRows]:
        """Returns the position rows and the orientation rows, with the target as the reference."""
        pose = self.pose(kinematics)
        jacobian = kinematics.world_jacobian(self.frame.body, pose.position)
        wanted, actual = transpose(target.rotation), transpose(pose.rotation)

        offset = sub(target.position, pose.position)
        linear: Matrix = jacobian[:3]
        if len(self.along) < 3:
            axes = [wanted[a] for a in self.along]
            offset, linear = mat_vec(axes, offset), mat_mul(axes, linear)
        position = GoalRows(offset, linear, dot(offset, offset))

        if not self.about:
            return position, GoalRows((), (), 0.0)
        turn = (_spin, _swing, _rotation)[len(self.about) - 1]
        return position, turn(actual, wanted, jacobian[3:], self.about)


# Below, `r` and `t` are the axes of the frame and of its target; `angular` has the Jacobian rows.
def _rotation(r: Matrix, t: Matrix, angular: Matrix, _: object) -> GoalRows:
    """Returns the rows for all three axes: the chord of the turn θ, along its axis n.

    It follows from ``Σ rᵢ × tᵢ = 2 sin θ · n`` and ``1 + Σ rᵢ · tᵢ = 4 cos²(θ/2)``.
    """
    rows, wanted = transpose(r), transpose(t)
    sine = [
        dot([*rows[a], *neg(rows[b])], [*wanted[b], *wanted[a]])
        for a, b in ((1, 2), (2, 0), (0, 1))
    ]
    trace = dot(jit.flatten(r), jit.flatten(t))
    chord = scale(1.0 / jit.sqrt(jit.maximum(1.0 + trace, _TINY)), sine)
    return GoalRows(chord, angular, jit.select(trace > 1.0, dot(chord, chord), 3.0 - trace))


def _swing(r: Matrix, t: Matrix, angular: Matrix, about: Sequence[int]) -> GoalRows:
    """Returns the rows for two axes: the frame's free axis must line up with the target's."""
    (free,) = {0, 1, 2} - set(about)
    apart = sub(t[free], r[free])
    miss = dot(apart, apart)
    chord = scale(1.0 / jit.sqrt(jit.maximum(1.0 - 0.25 * miss, _TINY)), cross(r[free], t[free]))
    axes = [r[a] for a in about]
    return GoalRows([dot(axis, chord) for axis in axes], mat_mul(axes, angular), miss)


def _spin(r: Matrix, t: Matrix, angular: Matrix, about: Sequence[int]) -> GoalRows:
    """Returns the row for one axis: the twist about it, once the shortest tilt has aligned it."""
    (a,) = about
    b, c = (a + 1) % 3, (a + 2) % 3
    angle = jit.atan2(dot(r[c], t[b]) - dot(r[b], t[c]), dot(r[b], t[b]) + dot(r[c], t[c]))
    gain = 1.0 / jit.maximum(1.0 + dot(r[a], t[a]), _TINY)
    # At a tilt of π the twist is undefined, and near it the rounding error grows: add that.
    rounding = jit.maximum(gain - 1.0, 0.0) * (64.0 * jit.epsilon())
    chord = 2.0 * jit.sin(0.5 * abs(angle)) + rounding
    return GoalRows([angle], mat_mul([scale(gain, add(r[a], t[a]))], angular), chord * chord)
