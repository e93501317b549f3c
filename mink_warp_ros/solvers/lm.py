"""The Levenberg-Marquardt solver, with Nielsen's rule for the damping."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from glass_kernels import jit
from glass_kernels.jit import Scalar
from glass_kernels.vectors import add, dot

from ..configuration import Configuration
from ..exceptions import InvalidArgument
from ..runtime.inputs import Setting
from .base import Solver
from .problem import Outcome, Problem, all_finite


class _LMState(NamedTuple):
    q: Sequence[Scalar]
    total: Sequence[Scalar]  # the sum of the accepted steps
    damping: Scalar  # λ
    growth: Scalar  # ν, the factor on λ after a rejected step
    converged: Scalar


class LMSolver(Solver):
    """A Levenberg-Marquardt solver that minimises ``F = ½ Σ ‖Ce‖²``, and never raises F.

    Its damping λ starts at `lambda0` and stays in [`lambda_min`, `lambda_max`]; `eps` guards the
    gain ratio's division. A rejected step uses up its iteration. A solve returns the sum of its
    accepted steps over dt, and ignores gains and other damping. `options` are those of `Solver`.
    """

    name = "lm"
    default_iterations = 2
    lambda0 = Setting(0.0, 1e18, positive=True)
    lambda_min = Setting(0.0, 1e18)
    lambda_max = Setting(0.0, 1e18, positive=True)
    eps = Setting(0.0, 1.0)

    def __init__(
        self,
        configuration: Configuration,
        lambda0: float = 1e-2,
        lambda_min: float = 1e-9,
        lambda_max: float = 1e9,
        eps: float = 1e-8,
        **options: Any,
    ) -> None:
        super().__init__(configuration, **options)
        self.lambda0, self.eps = lambda0, eps
        self.lambda_min, self.lambda_max = lambda_min, lambda_max
        if lambda_min > lambda_max:
            raise InvalidArgument(f"lambda_min {lambda_min} is above lambda_max {lambda_max}")

    def optimise(self, problem: Problem) -> Outcome:
        """Try a damped step; keep it and lower the damping, or drop it and raise the damping."""

        def iterate(_: Scalar, state: _LMState) -> _LMState:
            model = problem.objective(state.q, state.damping, differential=False)
            x = problem.minimise(state.q, model)
            step = problem.coordinates.expand(x)
            trial = problem.moved(state.q, step)
            predicted = 0.5 * (state.damping * dot(step, step) - dot(model.gradient(), x))
            gained = model.cost - problem.cost(trial)
            ratio = gained / (abs(predicted) + self.eps)

            easing = jit.maximum(1.0 / 3.0, 1.0 - (2.0 * ratio - 1.0) ** 3)
            kept = state._replace(q=trial, total=add(state.total, step), growth=2.0)
            dropped = state._replace(growth=jit.minimum(2.0 * state.growth, 1e9))
            damping = state.damping * jit.select(ratio > 0.0, easing, state.growth)
            return jit.choose(ratio > 0.0, kept, dropped)._replace(
                damping=jit.clip(damping, self.lambda_min, self.lambda_max),
                converged=self.is_small(step) & all_finite(step),
            )

        total = problem.first_step()
        start = _LMState(problem.moved(problem.start.q, total), total, self.lambda0, 2.0, False)
        end = problem.repeat(iterate, start)
        return Outcome(end.q, end.total, end.converged)
