"""The constrained solver: damped least-squares steps under hard limits."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

from glass_kernels import jit
from glass_kernels.jit import Scalar
from glass_kernels.vectors import scale

from ..configuration import Configuration
from ..exceptions import InvalidArgument
from ..limits import ConfigurationLimit, Limit, StepBounds
from ..limits.limit import Box, Interval, Rank, Row, row_on
from ..model.kinematics import Vector
from ..runtime.inputs import LARGE, Setting
from .dls import DLSSolver
from .objective import Objective, largest
from .problem import Problem, all_finite
from .qp import Admm, BoundedProblem
from .warm_start import WarmStart


class ConstrainedSolver(DLSSolver):
    """A solver whose step is the best damped least-squares step that keeps every one of `limits`.

    `limits=None` is one `ConfigurationLimit`, and [] is none. Bounds on single dofs (boxes) are met
    exactly. Other inequalities (rows) are met to about 1e-6 of the unconstrained step's violation.
    With rows, ADMM runs for at most `admm_iters` rounds, only to guess the active constraints. So
    it and `rho_*`, `alpha` and `sigma` change the time that a solve takes and not its result.
    `use_inequalities` treats the boxes as rows. `options` are those of `Solver`.
    """

    name = "constrained"
    supports_limits = True
    admm_iters = Setting(1, 1e6)
    rho_scale = Setting(0.0, LARGE, positive=True)
    rho_min = Setting(0.0, 1e18, positive=True)
    rho_max = Setting(0.0, 1e18, positive=True)
    alpha = Setting(0.0, 2.0, positive=True)
    sigma = Setting(0.0, LARGE)

    def __init__(
        self,
        configuration: Configuration,
        limits: Iterable[Limit] | None = None,
        *,
        admm_iters: int = 30,
        rho_scale: float = 1.0,
        rho_min: float = 1e-6,
        rho_max: float = 1e6,
        alpha: float = 1.6,
        damping: float = 1e-12,
        sigma: float = 1e-6,
        use_inequalities: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(configuration, damping, **options)
        self.admm_iters, self.alpha, self.sigma = admm_iters, alpha, sigma
        self.rho_scale, self.rho_min, self.rho_max = rho_scale, rho_min, rho_max
        if rho_min > rho_max:
            raise InvalidArgument(f"rho_min {rho_min} is above rho_max {rho_max}")
        self._use_inequalities = use_inequalities
        self._warm_start = WarmStart(len(self._group))
        self.limits = [ConfigurationLimit(configuration.model)] if limits is None else limits

    use_inequalities = property(lambda self: self._use_inequalities, doc="Whether boxes are rows.")

    @property  # type: ignore[override]
    def limits(self) -> Sequence[Limit]:
        """The limits, as a tuple. Assigning others needs a new kernel."""
        return self._limits

    @limits.setter
    def limits(self, limits: Iterable[Limit]) -> None:
        limits = (limits,) if isinstance(limits, Limit) else tuple(limits)
        for limit in limits:
            if not isinstance(limit, Limit):
                raise InvalidArgument(f"expected a list of limits, found {limit!r} in it")
            limit.check(self.configuration.model)
        self._limits = limits
        self._forget_kernels()

    def keep_within(self, bounds: StepBounds) -> None:
        """Add `bounds` to the limits."""
        self.limits = [bounds, *self.limits]

    def differential_step(
        self, problem: Problem, q: Vector, objective: Objective, gaps: Vector
    ) -> tuple[Vector, Scalar]:
        """The traced Δq from q under the limits, and whether it converged. See `DLSSolver`."""
        coordinates, kinematics, dt = problem.coordinates, problem.start.at(q), problem.dt
        ranked = sorted(self._limits, key=lambda limit: limit.rank)
        box: Box = {}  # the limits' bounds on the unknowns, narrowed by those of mimic joints
        by_dof: Box = {}  # the same bounds as the limits state them, on each dof
        valid: Scalar = True
        tolerance = self.tolerance
        for limit in ranked:
            for dof, (low, high) in limit.box(kinematics, dt).items():
                valid = valid & (low <= high)
                if limit.rank != Rank.POSITION:  # a step that this limit caps has not converged
                    room = jit.select(low < high, 0.25 * (high - low), math.inf)
                    tolerance = jit.minimum(room, tolerance)
                _narrow(by_dof, dof, (low, high))
                i, ratio = coordinates.source.get(dof, (0, 0.0))
                if ratio:
                    ends = (low / ratio, high / ratio)
                    _narrow(box, i, ends if ratio > 0 else (ends[1], ends[0]))
        for i, bounds in box.items():
            box[i] = jit.choose(problem.held[i], (-math.inf, math.inf), bounds)
        linearised = [limit.linearise(kinematics, dt) for limit in ranked]
        rows = [
            row._replace(coefficients=objective.unheld(coordinates.reduce(row.coefficients)))
            for own, _ in linearised
            for row in own
        ]
        if self._use_inequalities:
            rows += [Row(row_on(len(coordinates), [i], [1.0]), *ends) for i, ends in box.items()]
            box = {}
        for limit in ranked:
            objective.scale(limit.pace(lambda: coordinates.expand(objective.minimise()), dt))

        rounds = jit.cast(self.admm_iters, jit.INT)
        admm = Admm(rounds, self.rho_scale, self.rho_min, self.rho_max, self.alpha, self.sigma)
        bounded = BoundedProblem(objective, box, rows, admm)
        guess = None
        if bounded.boxed and not bounded.normals:  # Rows may change places between steps.
            guess = bounded.solve_from(self._warm_start.is_known(q), self._warm_start.recall)
        step = coordinates.expand(guess.x if guess else bounded.solve())

        # A mimic joint that is out of place catches up only as fast as its own limits allow.
        for dof, gap in enumerate(gaps):
            if not jit.is_zero(gap):
                low, high = by_dof.get(dof, (-math.inf, math.inf))
                ends = jit.minimum(low, step[dof]), jit.maximum(high, step[dof])
                step[dof] = jit.clip(step[dof] + gap, *ends)
        for _, shorten in linearised:
            step = list(scale(shorten(step), step))

        # Check the cost too: clipping turns an infinite step into one that looks valid.
        valid = valid & all_finite([*step, objective.cost])
        converged = largest([abs(x) for x in step]) < tolerance
        for limit in ranked:
            limit.record([jit.select(valid, x * (1.0 / dt), 0.0) for x in step])
        step = [jit.select(valid, step[0], math.nan), *step[1:]]  # `Solver` discards a NaN step.
        if guess:
            end = problem.moved(q, step)
            jit.branch(problem.advances, lambda: self._warm_start.keep(guess, end), None)
        return step, converged

    def _arrays(self) -> dict[Any, Any]:
        return super()._arrays() | self._warm_start.arrays(self.configuration)

    def _trace_forget(self, chosen: Scalar) -> None:
        super()._trace_forget(chosen)
        self._warm_start.forget(chosen)


def _narrow(box: Box, key: int, interval: Interval) -> None:
    """Intersect `box[key]` with `interval`. If they are disjoint, keep the box's nearest end."""
    if key in box:
        interval = jit.clip(interval[0], *box[key]), jit.clip(interval[1], *box[key])
    box[key] = interval
