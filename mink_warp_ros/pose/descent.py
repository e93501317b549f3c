"""One attempt: damped Gauss-Newton steps from one start, until it succeeds or stalls.

A step is ``Δq = Jᵀ (J Jᵀ + λ D)⁻¹ e``. The damping λ follows the squared error, so steps are
cautious far away and converge quadratically close by. A joint that the last step drove into a
limit is left out of J until a step would draw it back.
"""

import os
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from glass_kernels import jit
from glass_kernels.jit import Scalar, is_zero
from glass_kernels.vectors import dot, identity, neg, sub, transpose

from ..model.joints import SLIDE, FREE
from ..model.kinematics import ZERO, Kinematics, Pose, Vector
from .goal import Goal
from .space import Space


def T(i):
    return jit.table("tune")[i]


class Problem(NamedTuple):
    """One row of a query, in the kernel's precision and measured from the row's origin."""

    targets: list[Pose]
    q0: list[Scalar]
    valid: Scalar


class Fit(NamedTuple):
    """How well some x meets the targets. The misses are squared, and of the worst frame."""

    cost: Scalar
    position: Scalar
    orientation: Scalar
    met: Scalar


class Attempt(NamedTuple):
    """The state of a descent. Once it has `ended`, `fit` is that of `x`."""

    x: list[Scalar]
    stopped: list[Scalar]
    fit: Fit
    gain: Scalar  # λ over the cost
    credit: Scalar  # it ends when this is used up
    ended: Scalar


class _Shifted(Kinematics):
    """Kinematics measured from the row's origin. The shift folds into the constants in float64."""

    def __init__(self, space: Space, q: Vector) -> None:
        super().__init__(space.joints, q)
        self._bodies[0] = Pose(identity(3), neg(space.anchor))


class Descent:
    """The formulas of an attempt on `goals` over `space`."""

    def __init__(self, space: Space, goals: Sequence[Goal]) -> None:
        self.space, self.goals = space, goals
        self.length = float(os.environ.get("PL", 0.3)) * space.reach
        """The distance that weighs as much as a radian."""

    def rounding(self, epsilon: float) -> tuple[float, float]:
        """Bounds on the error of a computed position and orientation, at a machine epsilon."""
        angle = epsilon * (6.0 + 1.5 * self.space.depth)
        return angle * self.space.reach, angle

    def origin(self, targets: Vector) -> Vector:
        """The point that lengths are measured from. A floating robot will end up near its target."""
        return targets[4:7] if self.space.floats else self.space.anchor

    def pose(self, targets: Vector, q0: Vector) -> Problem:
        """The problem of one row, given in float64."""
        origin, real, poses = self.origin(targets), jit.precision(), []
        # Only an infinity or a NaN makes x - x other than 0.
        spoilt = sum(value - value for value in (*q0, *origin))
        valid = spoilt == 0.0
        for i, goal in enumerate(self.goals):
            wxyz = [jit.cast(value, real) for value in targets[7 * i : 7 * i + 4]]
            position = [jit.cast(x, real) for x in sub(targets[7 * i + 4 : 7 * i + 7], origin)]
            if goal.needs_rotation:
                poses.append(Pose.from_wxyz_xyz([*wxyz, *position]))
                valid &= (dot(wxyz, wxyz) > 1e-20) & (dot(wxyz, wxyz) < 1e20)
            else:
                poses.append(Pose(identity(3), position))
            valid &= jit.is_finite(dot(position, position))
        return Problem(poses, self.space.working(q0, origin), valid)

    def begin(self, x: Vector, gain: Scalar, credit: Scalar, ended: Scalar = False) -> Attempt:
        """An attempt from x."""
        unknown = Fit(float("inf"), 0.0, 0.0, False)
        return Attempt(list(x), [False] * len(self.space.scalars), unknown, gain, credit, ended)

    def advance(self, problem: Problem, attempt: Attempt, tolerances: Vector) -> Attempt:
        """Judge the attempt's x, and either end there or take a step."""
        space = self.space
        q = space.joints.couple(space.merged(attempt.x, problem.q0))
        kinematics = _Shifted(space, q)
        pairs = [g.residuals(kinematics, t) for g, t in zip(self.goals, problem.targets)]
        misses = [[residual.miss for residual in kind] for kind in zip(*pairs)]
        position, orientation = (reduce(_worse, kind) for kind in misses)
        cost = sum(misses[0]) * self.length**-2 + sum(misses[1])
        met = self._within(q, position, orientation, tolerances)

        credit = attempt.credit - jit.select(cost < T(2) * attempt.fit.cost, T(3), 1.0)
        ended = met | (credit <= 0.0)

        damping = attempt.gain * jit.minimum(cost, T(5)) + T(4) * jit.epsilon()
        rows, error, diagonal = [], [], []
        for pair in pairs:
            for residual, weight in zip(pair, (self.length**2, 1.0)):
                rows += [space.reduce(row) for row in residual.jacobian]
                error += residual.error
                diagonal += [weight * damping] * len(residual.error)
        held = [
            stopped if not s.turns_fully else False
            for s, stopped in zip(space.scalars, attempt.stopped)
        ]
        if os.environ.get("NOMASK"):
            held = [False] * len(held)
        change = _least_norm(rows, error, diagonal, held)
        x, stopped = space.step(attempt.x, change, held)
        fit = Fit(cost, position, orientation, met)
        return Attempt(jit.choose(ended, attempt.x, x), stopped, fit, attempt.gain, credit, ended)

    def _within(
        self, q: Vector, position: Scalar, orientation: Scalar, tolerances: Vector
    ) -> Scalar:
        """Whether the misses are inside the tolerances by more than rounding can have changed them."""
        epsilon = jit.epsilon()
        length, angle = self.space.unbounded(q)
        fixed = self.rounding(epsilon)
        lever = self.space.reach + length
        slack = (fixed[1] * length + epsilon * angle * lever, epsilon * angle)
        met = True
        for miss, tolerance, *doubts in zip((position, orientation), tolerances, fixed, slack):
            if not is_zero(miss):
                room = jit.maximum(tolerance * (1.0 - 8.0 * epsilon) - doubts[0] - doubts[1], 0.0)
                met &= miss < room * room
        return met


def _worse(a: Scalar, b: Scalar) -> Scalar:
    """The larger of two misses; NaN if either is."""
    return a + b if is_zero(a) or is_zero(b) else jit.select((a > b) | (a != a), a, b)


def _least_norm(
    rows: Sequence[Vector], error: Vector, diagonal: Vector, held: Vector
) -> list[Scalar]:
    """``Jᵀ y`` where ``(J̃ J̃ᵀ + diag) y = error``, and J̃ is J less the held columns, by LDLᵀ."""
    kept = [
        [*(jit.select(h, 0.0, x) for h, x in zip(held, row)), *row[len(held) :]] for row in rows
    ]
    lower: list[list[Scalar]] = []
    inverse: list[Scalar] = []
    y: list[Scalar] = []
    for i, row in enumerate(kept):
        scaled: list[Scalar] = []  # row i of L D
        for j in range(i):
            scaled.append(_less(dot(row, kept[j]), scaled, lower[j]))
        lower.append([entry * d for entry, d in zip(scaled, inverse)])
        inverse.append(1.0 / _less(_less(diagonal[i], row, neg(row)), scaled, lower[i]))
        y.append(_less(error[i], lower[i], y))
    for i in reversed(range(len(y))):
        later = range(len(y) - 1, i, -1)
        y[i] = _less(y[i] * inverse[i], [lower[k][i] for k in later], [y[k] for k in later])
    return [dot(column[::-1], y[::-1]) for column in transpose(rows)]


def _less(total: Scalar, a: Vector, b: Vector) -> Scalar:
    """``total − a · b``, as a run of fused multiply-adds."""
    for x, y in zip(a, b, strict=True):
        total = total - x * y
    return total
