"""Damped least squares: repeated linearised steps."""

from collections.abc import Sequence
from typing import Any

from glass_kernels import jit
from glass_kernels.jit import Scalar
from glass_kernels.vectors import add

from ..configuration import Configuration
from ..errors import InvalidDamping
from ..parameter import LARGE, Setting
from .base import Outcome, Problem, Solver


class DLSSolver(Solver):
    """Each step solves ``H Δq = −c``, with ``H = Σ JᵀC²J + (damping + Σ μ) I``.

    It returns the last Δq/dt. `options` are those of every `Solver`.
    """

    name = "dls"
    default_damping = Setting(0.0, LARGE, InvalidDamping)

    def __init__(
        self, configuration: Configuration, damping: float = 1e-12, **options: Any
    ) -> None:
        super().__init__(configuration, **options)
        self.default_damping = damping

    @property
    def damping(self) -> float:
        """The damping of calls that pass none."""
        return self.default_damping

    @damping.setter
    def damping(self, value: float) -> None:
        self.default_damping = value

    def optimise(self, problem: Problem) -> Outcome:
        """Step and integrate, until a step is small."""
        damping = jit.select(problem.damping >= 0.0, problem.damping, self.default_damping)

        def iterate(_: Scalar, state: Outcome) -> Outcome:
            step = self.differential_step(problem, state.q, damping)
            return Outcome(problem.moved(state.q, step), step, self.is_small(step))

        start = Outcome(problem.start.q, [0.0] * self.configuration.nv, False)
        return jit.loop(problem.iterations, iterate, start, done=lambda state: state.converged)

    def differential_step(
        self, problem: Problem, q: Sequence[Scalar], damping: Scalar
    ) -> Sequence[Scalar]:
        """In a trace: Δq at q."""
        x = problem.objective(q, damping, differential=True).minimise()
        return add(problem.coordinates.expand(x), problem.coordinates.catch_up(q, problem.held))


IKSolver = DLSSolver
