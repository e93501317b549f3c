"""The limited-memory BFGS solver, with a line search over fixed step sizes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from glass_kernels import jit
from glass_kernels.jit import Scalar
from glass_kernels.vectors import add, dot, scale, sub

from ..configuration import Configuration
from ..exceptions import InvalidArgument
from ..model.kinematics import Vector
from ..runtime.inputs import LARGE, Setting, Shared, numbers
from .base import Solver
from .problem import Outcome, Problem, all_finite

MAX_HISTORY = 64
MAX_STEP_SIZES = 64
_AT_BOUND = 1e-6  # rad or m: float32 rounding of a joint position


class _LBFGSState(NamedTuple):
    q: Vector
    total: Vector  # the sum of the steps taken
    step: Vector  # the last step of the unknowns
    gradient: Vector  # where that step began
    converged: Scalar


class _Memory:
    """A ring of the newest pairs of a step s and the gradient's change y over it.

    Each has ``ρ = 1 / (s·y)``. A pair without positive curvature has ρ = 0, and so no effect.
    """

    def __init__(self, slots: int, n: int) -> None:
        self.slots, self.n = slots, n
        self.s, self.y = jit.Scratch(slots * n), jit.Scratch(slots * n)
        self.rho, self.alpha = jit.Scratch(slots), jit.Scratch(slots)

    def _row(self, array: jit.Scratch, slot: Scalar) -> Vector:
        return [array[slot * self.n + i] for i in range(self.n)]

    def keep(self, index: Scalar, s: Vector, y: Vector, rho: Scalar) -> None:
        slot = index % self.slots
        self.rho[slot] = rho
        for i in range(self.n):
            self.s[slot * self.n + i], self.y[slot * self.n + i] = s[i], y[i]

    def apply(self, newest: Scalar, gamma: Scalar, g: Vector) -> Vector:
        """The two-loop recursion over the pairs 1 to `newest`: the inverse Hessian times g."""
        count = jit.minimum(newest, self.slots)

        def backwards(age: Scalar, v: Vector) -> Vector:
            slot = (newest - age) % self.slots
            alpha = self.alpha[slot] = self.rho[slot] * dot(self._row(self.s, slot), v)
            return sub(v, scale(alpha, self._row(self.y, slot)))

        def forwards(i: Scalar, v: Vector) -> Vector:
            slot = (newest + 1 + i - count) % self.slots
            beta = self.rho[slot] * dot(self._row(self.y, slot), v)
            return add(v, scale(self.alpha[slot] - beta, self._row(self.s, slot)))

        return jit.loop(count, forwards, scale(gamma, jit.loop(count, backwards, g)))


class LBFGSSolver(Solver):
    """A quasi-Newton solver that minimises ``F = ½ Σ ‖Ce‖²`` from gradients, and never raises F.

    It keeps `history` curvature pairs, each only if ``s·y > curvature_eps·‖y‖²``. An iteration
    takes the best of the `line_search` step sizes that lowers F by `eps`. The first direction is
    the plain gradient, so costs far above 1 need smaller sizes. A solve returns the sum of its
    steps over dt, and ignores gains and damping. `options` are those of `Solver`.
    """

    name = "lbfgs"
    default_iterations = 5
    eps = Setting(0.0, LARGE)
    curvature_eps = Setting(0.0, LARGE)
    _size_count = Setting()

    def __init__(
        self,
        configuration: Configuration,
        history: int = 6,
        line_search: Sequence[float] = (1.0, 0.5, 0.25, 0.1, 0.05),
        eps: float = 1e-16,
        curvature_eps: float = 1e-8,
        **options: Any,
    ) -> None:
        super().__init__(configuration, **options)
        if not isinstance(history, int | np.integer) or not 1 <= history <= MAX_HISTORY:
            raise InvalidArgument(f"history must be 1 to {MAX_HISTORY}, not {history!r}")
        self._history = int(history)
        self._sizes = Shared(np.zeros(MAX_STEP_SIZES))
        self.line_search, self.eps, self.curvature_eps = line_search, eps, curvature_eps

    history = property(
        lambda self: self._history, doc="The number of curvature pairs that it keeps."
    )

    @property
    def line_search(self) -> Sequence[float]:
        """The step sizes that each iteration tries."""
        return self._line_search

    @line_search.setter
    def line_search(self, value: Sequence[float]) -> None:
        sizes = numbers(value, "line_search", InvalidArgument)
        if sizes.ndim != 1 or not 0 < len(sizes) <= MAX_STEP_SIZES or not np.all(sizes > 0):
            raise InvalidArgument(
                f"line_search must be 1 to {MAX_STEP_SIZES} positive sizes: {value}"
            )
        self._line_search, self._size_count = tuple(sizes.tolist()), len(sizes)
        self._sizes.set(np.resize(sizes, MAX_STEP_SIZES))

    def optimise(self, problem: Problem) -> Outcome:
        """Store the last curvature pair, find a direction, and take the best step along it."""
        coordinates, n = problem.coordinates, len(problem.coordinates)
        memory = _Memory(self._history, n)

        def iterate(index: Scalar, state: _LBFGSState) -> _LBFGSState:
            model = problem.objective(state.q, 0.0, differential=False)
            gradient = model.gradient()
            pressed = {  # unknowns that the gradient presses against the box
                i: jit.select(gradient[i] < 0.0, high < _AT_BOUND, low > -_AT_BOUND)
                for i, (low, high) in problem.room(state.q).items()
            }

            def free(v: Vector) -> Vector:
                return [jit.select(pressed.get(i, False), 0.0, x) for i, x in enumerate(v)]

            s, y = free(state.step), free(sub(gradient, state.gradient))
            sy, yy = dot(s, y), dot(y, y)
            curved = sy > self.curvature_eps * yy + 1e-30
            memory.keep(index, s, y, jit.select(curved, 1.0 / sy, 0.0))
            gamma = jit.select(curved, sy / yy, 1.0)
            direction = free(scale(-1.0, memory.apply(index, gamma, free(gradient))))

            def try_size(i: Scalar, best: tuple[Scalar, Scalar]) -> tuple[Scalar, Scalar]:
                size = self._sizes[i]
                x = problem.clipped(state.q, scale(size, direction))
                cost = problem.cost(problem.moved(state.q, coordinates.expand(x)))
                return jit.choose(cost < best[0], (cost, size), best)

            count = jit.cast(self._size_count, jit.INT)
            _, size = jit.loop(count, try_size, (model.cost - self.eps, 0.0))
            x = jit.choose(size > 0.0, problem.clipped(state.q, scale(size, direction)), [0.0] * n)
            step = coordinates.expand(x)
            converged = self.is_small(direction) & all_finite(direction)
            return _LBFGSState(
                problem.moved(state.q, step), add(state.total, step), x, gradient, converged
            )

        total = problem.first_step()
        start = _LBFGSState(
            problem.moved(problem.start.q, total), total, [0.0] * n, [0.0] * n, False
        )
        end = problem.repeat(iterate, start)
        return Outcome(end.q, end.total, end.converged)
