"""The *weight* of a pose's solution: how undesirable it is to end a move there.

The weight, from 1 up, multiplies the move's duration when solutions are compared. It grows with a
change of branch, near a joint limit or a singularity, and with how far the links sweep. So a
redundant arm does not swing its shoulder to save its wrist a moment.

A branch is a region of joint space that singularities bound, such as "elbow up, wrist down". So no
joint needs a name or a role: the arm changes branch if the straight way to the solution meets a
singularity. For Jacobians A and B at two points close together, ``det(A Bᵀ)`` is about the product
of their manipulabilities. It is negative if one singularity lies between them, and tiny if two do.
With a spare joint a wrist can flip without a singularity of the whole arm, so it is checked too.
"""

import math

from glass_kernels import jit
from glass_kernels.jit import FLOAT32, Scalar
from glass_kernels.vectors import add, cross, dot, scale, sub, transpose

from ...model.kinematics import Matrix, Vector
from ...model.ranges import JointRange
from ...pose.descent import SIZE_PER_RADIAN, Descent
from ..kernel.layout import Movable
from ..space import Space

# What each fault adds to the weight, at its worst. Another branch must thus be twice as quick.
_OTHER_BRANCH, _AT_A_LIMIT, _SINGULAR = 1.0, 0.9, 0.5
_OFF_CENTRE = 0.1  # times each joint's offset from mid-range to the 4th, against drift
_SWEEP = 0.4  # the fraction that is added when the links sweep one robot's length

_LIMIT_ZONE, _LIMIT_SHARE = 0.25, 0.1  # rad or m from a limit, and at most that share of the range
_SINGULAR_VALUE = 0.1  # of the Jacobian, with lengths in radians, below which the tool is slow
_INTERVALS = 6  # into which the straight way is split
_FIRST = 0.02  # of the way is skipped, so that a singular start belongs to every branch
_DIP = 0.02  # of the lesser determinant at the ends, below which a singularity is passed
_STRAIGHT_WRIST = 0.01  # the product of its two bends' sines, within which a wrist does not flip
_RIDGE = 1e-4  # added to the diagonal, for the directions in which an arm can never move its tool


def limit_zone(r: JointRange) -> float:
    """Returns the distance from a limit, in rad or m, within which a joint counts as near it."""
    return min(_LIMIT_ZONE, _LIMIT_SHARE * r.width)


class Posture:
    """Weighs the solutions for a move from the configuration `q0`, in float32."""

    def __init__(self, space: Space, descent: Descent, movable: Movable, q0: Vector) -> None:
        self._space, self._goals, self._movable, self._q0 = space, descent.goals, movable, q0
        self._length = SIZE_PER_RADIAN * descent.extent.size

    def weight(self, x: Vector) -> Scalar:
        """Returns the weight of the point in each lane."""
        x0 = self._space.group.positions(self._q0)
        way = sub(x, x0)
        before = [[_variables(len(row)) for row in matrix] for matrix in self._jacobians(x0)]
        first, least = _variables(len(before)), _variables(len(before))
        for i in jit.span(_INTERVALS + 1):
            share = _FIRST + jit.cast(i, FLOAT32) * ((1.0 - _FIRST) / _INTERVALS)
            for k, now in enumerate(self._jacobians(add(x0, scale(share, way)))):
                last = [
                    [jit.select(i == 0, new, old.value) for new, old in zip(*rows)]
                    for rows in zip(now, before[k])
                ]
                overlap = _determinant(last, now, _RIDGE)
                first[k].value = jit.select(i == 0, overlap, first[k].value)
                least[k].value = jit.select(i == 0, overlap, jit.minimum(overlap, least[k].value))
                for variable, value in zip(jit.flatten(before[k]), jit.flatten(now)):
                    variable.value = value

        weight: Scalar = 1.0 + self._for_limits(x)
        wrists = self._wrists(x0), self._wrists(x)
        for k, matrix in enumerate(before):
            end = [[variable.value for variable in row] for row in matrix]
            volume = _determinant(end, end, _RIDGE)
            same = least[k].value > _DIP * jit.minimum(first[k].value, volume)
            # The product of σ² / (σ² + μ²) over the singular values σ: near 1 unless one is small.
            ease = volume / _determinant(end, end, _SINGULAR_VALUE**2)
            same &= wrists[0][k] * wrists[1][k] > -_STRAIGHT_WRIST
            weight += jit.select(same, 0.0, _OTHER_BRANCH)
            weight += _SINGULAR * jit.select(ease > 0.0, 1.0 - ease, 1.0) ** 2  # also for NaN
        return weight * (1.0 + _SWEEP / self._space.size * self._space.travel(way))

    def _for_limits(self, x: Vector) -> Scalar:
        """Returns the weight for limits: much for the joint nearest to one, a little for all."""
        deepest, off_centre = 0.0, 0.0
        for r, value, held in zip(self._space.group.ranges, x, self._movable.held):
            if 0.0 < r.width < math.inf:
                away = jit.select(held, 0.0, abs(value - r.middle))
                deepest = jit.maximum(deepest, 1.0 + (away - 0.5 * r.width) * (1.0 / limit_zone(r)))
                off_centre += (away * (2.0 / r.width)) ** 4
        return _AT_A_LIMIT * deepest**2 + _OFF_CENTRE * off_centre

    def _wrists(self, x: Vector) -> list[Scalar]:
        """Returns each tool's triple product of its last three axes. A flip changes its sign."""
        kinematics, bends = self._space.kinematics(x, self._q0), list[Scalar]()
        for goal in self._goals:
            axes = kinematics.axes(goal.frame.body)
            spins = [axes[dof].spin for dof in sorted(axes)[-3:]]
            has_wrist = len(spins) == 3 and len(goal.about) > 1
            bends.append(dot(spins[0], cross(spins[1], spins[2])) if has_wrist else 0.0)
        return bends

    def _jacobians(self, x: Vector) -> list[Matrix]:
        """Returns each tool's Jacobian for the axes that count, transposed if it is tall."""
        space, matrices = self._space, list[Matrix]()
        kinematics = space.kinematics(x, self._q0)
        for goal, drives in zip(self._goals, space.limbs.drives):
            linear, angular = (
                r.jacobian for r in goal.residuals(kinematics, goal.pose(kinematics))
            )
            rows = [*(scale(1.0 / self._length, row) for row in linear), *angular]
            reduced = self._movable.columns([space.group.reduce(row) for row in rows])
            columns = [column for column, moves in zip(transpose(reduced), drives) if moves]
            matrices.append(columns if len(columns) < len(rows) else transpose(columns))
        return matrices


def _variables(count: int) -> list[jit.Variable]:
    return [jit.Variable(jit.varying(0.0), FLOAT32) for _ in range(count)]


def _determinant(a: Matrix, b: Matrix, ridge: float) -> Scalar:
    """Returns ``det(a bᵀ + ridge · I)``, by Gaussian elimination."""
    m = [[dot(p, q) + ridge * (i == j) for j, q in enumerate(b)] for i, p in enumerate(a)]
    product: Scalar = 1.0
    while m:
        (pivot, *top), *rest = m
        product, inverse = product * pivot, 1.0 / pivot
        m = [list(sub(row, scale(head * inverse, top))) for head, *row in rest]
    return product
