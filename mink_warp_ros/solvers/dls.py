"""The damped least-squares (DLS) solver."""

from typing import Any

from glass_kernels import jit
from glass_kernels.jit import Scalar
from glass_kernels.vectors import add

from ..configuration import Configuration
from ..exceptions import InvalidDamping
from ..model.kinematics import Vector
from ..runtime.inputs import LARGE, Setting
from .base import Solver
from .objective import Objective
from .problem import Outcome, Problem


class DLSSolver(Solver):
    """A damped least-squares solver, the fastest backend. It honours no limits.

    Each step minimises ``½ Σ ‖C(JΔq + gain·e)‖² + ½(damping + Σ μ)‖Δq‖²``, in the terms of `Task`.
    A solve returns the last Δq/dt. `options` are those of `Solver`.
    """

    name = "dls"
    damping = default_damping = Setting(0.0, LARGE, InvalidDamping)
    """The damping of calls that pass none. Both names are the same setting."""

    def __init__(
        self, configuration: Configuration, damping: float = 1e-12, **options: Any
    ) -> None:
        super().__init__(configuration, **options)
        self.default_damping = damping

    def optimise(self, problem: Problem) -> Outcome:
        """Step and integrate, until a step is small."""
        damping = jit.select(problem.damping >= 0.0, problem.damping, self.default_damping)

        def iterate(_: Scalar, state: Outcome) -> Outcome:
            gaps = problem.coordinates.catch_up(state.q, problem.held)
            objective = problem.objective(problem.moved(state.q, gaps), damping, differential=True)
            step, converged = self.differential_step(problem, state.q, objective, gaps)
            return Outcome(problem.moved(state.q, step), step, converged)

        start = Outcome(problem.start.q, [0.0] * self.configuration.nv, False)
        return problem.repeat(iterate, start)

    def differential_step(
        self, problem: Problem, q: Vector, objective: Objective, gaps: Vector
    ) -> tuple[Vector, Scalar]:
        """The traced Δq from q, and whether it converged.

        `gaps` is the Δq that makes mimic joints match their leaders; `objective` is taken after it.
        """
        step = add(problem.coordinates.expand(problem.minimise(q, objective)), gaps)
        return step, self.is_small(step)


IKSolver = DLSSolver
