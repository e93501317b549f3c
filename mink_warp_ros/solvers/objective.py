"""The traced least-squares problem of one step: all tasks, linearised at one q."""

from collections.abc import Sequence
from functools import cached_property, reduce

from glass_kernels import jit
from glass_kernels.jit import Scalar, is_zero
from glass_kernels.least_squares import LeastSquares
from glass_kernels.vectors import dot

from ..model.group import JointGroup
from ..model.kinematics import Kinematics, Vector
from ..tasks import Task

RELATIVE_FLOOR = 1e-7
"""The least weight on an unknown, as a share of the largest diagonal entry of JᵀC²J. The rounding
of a float32 Jacobian would swamp a smaller one, and steps would wander in the null space."""

LOWEST_FLOOR = 1e-10
"""Where costs differ widely, that floor would outweigh the weak tasks. If a posture or damping
task already fixes the null space, the floor is lowered with the smallest cost, down to this."""

RIGID = 1e12
"""The square root of a weight that is large enough to hold an unknown still."""

_TINY = 1e-18


def largest(values: Sequence[Scalar]) -> Scalar:
    """The largest of some non-negative values; 0 for none."""
    return reduce(jit.maximum, values) if values else 0.0


class Objective:
    """The cost ``½‖Ax − b‖² + ½ Σ weight_i (x_i − centre_i)²`` of a step x, up to a constant.

    x has an entry for each dof of `coordinates` (the *unknowns*), and those that are `held` stay 0.
    A is `rows` and b is `rhs`: the tasks' Jacobians and errors, times their costs. A row with one
    entry, as a posture task has, goes into the second term. So does `damping`, which acts on mimic
    joints too. With `differential`, the tasks' gains and `lm_damping` apply.
    """

    def __init__(
        self,
        tasks: Sequence[Task],
        kinematics: Kinematics,
        coordinates: JointGroup,
        held: Sequence[Scalar],
        damping: Scalar = 0.0,
        *,
        differential: bool = True,
    ) -> None:
        n = len(coordinates)
        self.held = held
        self.rows: list[Vector] = []
        self.rhs: list[Scalar] = []
        self.cost: Scalar = 0.0
        """``½‖b‖²`` over all rows: the value at x = 0."""
        self._costs: list[Scalar] = []  # the task's cost for each row of A
        self._weights: list[Scalar] = [0.0] * n
        self._pulls: list[Scalar] = [0.0] * n  # weight times centre
        for task in tasks:
            residual = task.residual(kinematics, differential=differential)
            damping = damping + residual.mu
            self.cost = self.cost + 0.5 * dot(residual.rhs, residual.rhs)
            for r, (full_row, b) in enumerate(zip(residual.rows, residual.rhs, strict=True)):
                if r in task.implied_rows:
                    continue
                row = coordinates.reduce(full_row)
                used = [i for i in range(n) if not is_zero(row[i])]
                if len(used) > 1:
                    self.rows.append(row)
                    self.rhs.append(b)
                    self._costs.append(residual.costs[r])
                elif used:
                    self._weights[used[0]] += row[used[0]] * row[used[0]]
                    self._pulls[used[0]] += row[used[0]] * b
        self._has_posture = sum(self._weights) > 0.0
        for i, ratio in coordinates.source.values():
            self._weights[i] = self._weights[i] + damping * (ratio * ratio)
        self.columns = [[row[i] for row in self.rows] for i in range(n)]

    @cached_property
    def stiffness(self) -> list[Scalar]:
        """The diagonal of AᵀA."""
        return [dot(column, column) for column in self.columns]

    @cached_property
    def weights(self) -> list[Scalar]:
        """The weights, with a floor for each unknown whose column of A is not zero."""
        weakest = strongest = largest(self._costs) + _TINY
        for cost in self._costs:
            weakest = jit.select(cost > 0.0, jit.minimum(cost, weakest), weakest)
        share = jit.maximum(RELATIVE_FLOOR * (weakest / strongest) ** 2, LOWEST_FLOOR)
        floor = (
            jit.select(self._has_posture, share, RELATIVE_FLOOR) * largest(self.stiffness) + _TINY
        )
        return [
            jit.maximum(_TINY if is_zero(stiffness) else floor, weight)
            for weight, stiffness in zip(self._weights, self.stiffness)
        ]

    @cached_property
    def centre(self) -> list[Scalar]:
        """The minimiser of the second term, from the weights before their floor."""
        return [
            jit.select(held, 0.0, pull / jit.maximum(_TINY, weight))
            for pull, weight, held in zip(self._pulls, self._weights, self.held)
        ]

    @cached_property
    def roots(self) -> list[Scalar]:
        """The square roots of the weights; `RIGID` for a held unknown."""
        return [jit.select(h, RIGID, jit.sqrt(w)) for w, h in zip(self.weights, self.held)]

    def scale(self, factor: Scalar) -> None:
        """Scale the errors, and so the unconstrained step, by `factor`."""
        self.rhs = [factor * b for b in self.rhs]
        self.centre = [factor * centre for centre in self.centre]

    def gradient(self) -> list[Scalar]:
        """The objective's gradient at x = 0."""
        return self.unheld([-dot(c, self.rhs) - pull for c, pull in zip(self.columns, self._pulls)])

    def unheld(self, x: Sequence[Scalar]) -> list[Scalar]:
        """x with exact zeros for the held unknowns."""
        return [jit.select(held, 0.0, value) for value, held in zip(x, self.held)]

    def minimise(self) -> list[Scalar]:
        """The unconstrained minimiser."""
        pulls = [root * centre for root, centre in zip(self.roots, self.centre)]
        return self.unheld(LeastSquares(self.roots, self.rows).solve(pulls, self.rhs).x)
