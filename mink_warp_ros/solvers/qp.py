"""The traced quadratic program of one step: an `Objective` under bounds, by an active-set method.

A *box* bounds single unknowns, and a *row* bounds a linear combination of them. Every pass of one
loop factors the least-squares problem once, with other weights:

- Pass 0 has no constraint, and is the answer wherever that is feasible.
- Where that breaks only a few constraints, they are the guess of which are active. Once there are
  more, one pass adds ADMM's penalty, and its rounds make the guess.
- The other passes hold the guessed constraints and correct the guess, until the optimality
  conditions are met. Each walks as far as the first constraint in its way, so it stays feasible
  and lowers the cost.

With a `Guess` from the last step, pass 0 is left out: it begins with the bounds that were active.

A bound on one unknown is held by a rigid weight, and is exact. A row is held by a heavy weight,
so rows that contradict each other or a bound are met as nearly as the bounds allow.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import or_
from typing import NamedTuple

from glass_kernels import jit
from glass_kernels.jit import Scalar, is_zero
from glass_kernels.least_squares import LeastSquares, Solution
from glass_kernels.vectors import add, dot, scale

from ..limits.limit import Box, Row
from ..model.kinematics import Vector
from .objective import RIGID, Objective, largest

_HEAVY = 1e3  # the square root of an active row's weight, relative to the stiffest unknown's
_PENALTY_SHARE = 0.5  # ADMM's ρ over the curvature; of 0.01 to 1, this needs the fewest passes
_WARM_SHARES = 0.7, 0.07  # the same after a `Guess`: for its active bounds, and for the others


class Admm(NamedTuple):
    """The settings of ADMM: the most rounds, the penalty ρ, over-relaxation α and damping σ."""

    rounds: Scalar = 0
    rho_scale: Scalar = 1.0
    rho_min: Scalar = 1e-6
    rho_max: Scalar = 1e6
    alpha: Scalar = 1.6
    sigma: Scalar = 1e-6


class Guess(NamedTuple):
    """The solution of a similar problem."""

    x: Vector
    forces: Vector  # for each unknown, its bound's multiplier: > 0 at the upper, 0 if it is free


class _Iterate(NamedTuple):
    x: Vector  # inside the box
    slack: Vector  # for each row, a value inside its bounds; the row is held to it if active
    side: Vector  # for each constraint, box first: -1 or 1 if active at that end, else 0
    done: Scalar
    before_admm: Scalar = True
    forces: Vector = ()  # as in `Guess`, for the boxed unknowns; empty if there is no guess


class BoundedProblem:
    """The problem of minimising `objective` under `box` and `rows`; with ADMM only if given."""

    def __init__(
        self, objective: Objective, box: Box, rows: Sequence[Row] = (), admm: Admm | None = None
    ) -> None:
        self.objective, self.n = objective, len(objective.held)
        self.admm, self.has_admm = admm or Admm(), admm is not None
        rows = [_normalised(row) for row in rows if not all(map(is_zero, row.coefficients))]
        self.normals = [row.coefficients for row in rows]
        # An unknown that shares no row with another is solved by clipping, outside the loop.
        self.coupled = [
            i
            for i in range(self.n)
            if not all(is_zero(row[i]) for row in (*objective.rows, *self.normals))
        ]
        self.loose = {i: bounds for i, bounds in box.items() if i not in self.coupled}
        self.boxed = [i for i in self.coupled if i in box]
        self.bounds = [box[i] for i in self.boxed] + [(row.lower, row.upper) for row in rows]
        self.roots, self.centre = objective.roots, objective.centre
        self.curvature = [s + w for s, w in zip(objective.stiffness, objective.weights)]
        self.stiffest = largest([self.curvature[i] for i in self.coupled])
        self._is_warm: Scalar = False

    def solve(self) -> list[Scalar]:
        """The minimiser."""
        return self._finish(self._cold_start())[0]

    def solve_from(self, is_known: Scalar, recall: Callable[[], Guess]) -> Guess:
        """The same minimiser, sooner where a good guess is known. It needs a box, and no rows."""
        cold = self._cold_start()._replace(forces=[0.0] * len(self.boxed))
        is_known = is_known & jit.is_finite(self.objective.cost)
        start = jit.branch(is_known, lambda: self._warm_start(recall()), cold)
        self._is_warm = is_known
        x, found = self._finish(start)
        by_unknown = dict(zip(self.boxed, found))
        return Guess(x, [by_unknown.get(i, 0.0) for i in range(self.n)])

    def _cold_start(self) -> _Iterate:
        return _Iterate([0.0] * self.n, [0.0] * len(self.normals), [0.0] * len(self.bounds), False)

    def _warm_start(self, guess: Guess) -> _Iterate:
        inside, forces = [], []
        for i, (low, high) in zip(self.boxed, self.bounds, strict=True):
            end = jit.select(guess.forces[i] > 0.0, high, low)
            is_held = (guess.forces[i] != 0.0) & jit.is_finite(end)
            inside.append(jit.select(is_held, end, jit.clip(guess.x[i], low, high)))
            forces.append(jit.select(is_held, guess.forces[i], 0.0))
        start = self._state([0.0] * self.n, inside, [_sign(force) for force in forces], False)
        return start._replace(forces=forces)

    def _finish(self, state: _Iterate) -> tuple[list[Scalar], Vector]:
        """Run passes from `state` to the end. Returns the minimiser, and the multipliers there."""
        if self.bounds:
            state = jit.loop(3 + 4 * len(self.bounds), self._pass, state, lambda state: state.done)
        x = list(state.x) if self.bounds else self.objective.minimise()
        for i, bounds in self.loose.items():
            x[i] = jit.clip(self.centre[i], *bounds)
        return self.objective.unheld(x), state.forces

    def _values(self, x: Vector) -> list[Scalar]:
        """The value at x of each constraint: the boxed unknowns first, then the rows."""
        return [x[i] for i in self.boxed] + [dot(normal, x) for normal in self.normals]

    def _inside(self, state: _Iterate) -> list[Scalar]:
        """The feasible value of each constraint, in the order of `_values`."""
        return [*(state.x[i] for i in self.boxed), *state.slack]

    def _state(self, x: Vector, inside: Vector, side: Vector, done: Scalar) -> _Iterate:
        boxed = dict(zip(self.boxed, inside))
        x = [boxed.get(i, value) for i, value in enumerate(x)]
        return _Iterate(x, inside[len(self.boxed) :], side, done)

    def _pass(self, index: Scalar, state: _Iterate) -> _Iterate:
        """Factor once, and then clip (the first pass), guess by ADMM, or correct the active set."""
        many = sum(abs(side) for side in state.side) > max(1, len(self.bounds) // 8)
        begun = (index > 0) | self._is_warm
        guessing = self.has_admm and begun & many & state.before_admm
        weights = jit.branch(guessing, lambda: self._penalised(state), self._holding(state))
        roots, centre, row_roots = weights
        rows = [scale(root, normal) for root, normal in zip(row_roots, self.normals)]
        factors = LeastSquares(roots, [*self.objective.rows, *rows])
        rhs = [*self.objective.rhs, *(root * v for root, v in zip(row_roots, state.slack))]
        pulls = [root * c for root, c in zip(roots, centre)]
        x = factors.minimiser(pulls, rhs)

        def clipped() -> _Iterate:
            values = self._values(x)
            inside = [jit.clip(v, *bounds) for v, bounds in zip(values, self.bounds)]
            side = [_sign(v - allowed) for v, allowed in zip(values, inside)]
            new = self._state(x, inside, side, sum(abs(s) for s in side) == 0.0)
            return new._replace(forces=state.forces)

        def polished() -> _Iterate:
            return self._polish(state, factors.solve(pulls, rhs), row_roots)

        # Polishing comes first, so that the factor Q is dead during ADMM: it saves GPU registers.
        new = jit.branch(begun & jit.logical_not(guessing), polished, clipped())
        new = jit.branch(guessing, lambda: self._guess(state, factors, x), new)
        return new._replace(before_admm=state.before_admm & jit.logical_not(guessing))

    def _holding(self, state: _Iterate) -> tuple[Vector, Vector, Vector]:
        """The terms that hold the active constraints: the square roots of the unknowns' weights,
        their centres, and the square roots of the rows' weights.
        """
        roots, centre = list(self.roots), list(self.centre)
        for i, side in zip(self.boxed, state.side):
            roots[i], centre[i] = jit.choose(
                side != 0.0, (RIGID, state.x[i]), (roots[i], centre[i])
            )
        heavy = _HEAVY * jit.sqrt(self.stiffest)
        sides = state.side[len(self.boxed) :]
        return roots, centre, [jit.select(side != 0.0, heavy, 0.0) for side in sides]

    def _penalties(self, state: _Iterate) -> list[Scalar]:
        """ADMM's ρ for each constraint: a share of the Hessian's diagonal along its normal.

        So a joint that is stiff, or that no task weighs, does not distort the others' penalties.
        """
        along = [self.curvature[i] for i in self.boxed]
        along += [dot([g * g for g in normal], self.curvature) for normal in self.normals]
        shares = [
            jit.select(self._is_warm, jit.select(side != 0.0, *_WARM_SHARES), _PENALTY_SHARE)
            for side in state.side
        ]
        ends = self.admm.rho_min, self.admm.rho_max
        return [jit.clip(s * self.admm.rho_scale * h, *ends) for s, h in zip(shares, along)]

    def _penalised(self, state: _Iterate) -> tuple[Vector, Vector, Vector]:
        """The terms of `_holding` for ADMM's ``H + σI + Gᵀ diag(ρ) G``. G is the box and rows."""
        penalties, roots, centre = self._penalties(state), list(self.roots), list(self.centre)
        on_box = dict(zip(self.boxed, penalties))
        for i in self.coupled:
            extra = self.admm.sigma + on_box.get(i, 0.0)
            weight = roots[i] * roots[i] + extra
            roots[i] = jit.sqrt(weight)
            centre[i] = centre[i] + (state.x[i] - centre[i]) * (extra / weight)
        return roots, centre, [jit.sqrt(rho) for rho in penalties[len(self.boxed) :]]

    def _guess(self, state: _Iterate, factors: LeastSquares, first_x: Vector) -> _Iterate:
        """Guess the active set by over-relaxed ADMM. `first_x` is its x with no multipliers."""
        penalties, alpha, first_z = self._penalties(state), self.admm.alpha, self._inside(state)
        boxes = len(self.boxed)

        def next_x(z: Vector, dual: Vector) -> Vector:
            pulls = [rho * (a - u - first) for rho, a, u, first in zip(penalties, z, dual, first_z)]
            on_box = dict(zip(self.boxed, pulls))
            force: Vector = [on_box.get(i, 0.0) for i in range(self.n)]
            for pull, normal in zip(pulls[boxes:], self.normals):
                force = add(force, scale(pull, normal))
            return add(first_x, factors.apply_inverse(force))

        def one_round(_: Scalar, carried: tuple) -> tuple:
            _, z, dual, steady = carried
            x = next_x(z, dual)
            wanted = [
                alpha * v + (1.0 - alpha) * a + u for v, a, u in zip(self._values(x), z, dual)
            ]
            z = [jit.clip(w, *bounds) for w, bounds in zip(wanted, self.bounds)]
            new_dual = [w - a for w, a in zip(wanted, z)]
            changed = reduce(or_, ((u == 0.0) ^ (v == 0.0) for u, v in zip(dual, new_dual)))
            return x, z, new_dual, jit.select(changed, 0.0, steady + 1.0)

        # Stop once the active set is unchanged for `patience` rounds. In a larger problem a pass
        # costs more rounds, so a better guess is worth a longer wait.
        patience = jit.select(self._is_warm, *(float(max(2, len(first_z) // k)) for k in (6, 3)))
        duals = [force / rho for force, rho in zip(state.forces, penalties)]
        start = (state.x, first_z, duals or [0.0] * len(first_z), 0.0)
        x, z, dual, _ = jit.loop(self.admm.rounds, one_round, start, lambda c: c[3] >= patience)
        guess = self._state(x, z, [_sign(u) for u in dual], False)
        # A row that x misses starts active, so that the walk starts from a feasible point.
        side, slack = list(guess.side), list(guess.slack)
        for r, normal in enumerate(self.normals):
            value, k = dot(normal, guess.x), boxes + r
            slack[r] = jit.select(side[k] != 0.0, slack[r], jit.clip(value, *self.bounds[k]))
            side[k] = jit.select(side[k] != 0.0, side[k], _sign(value - slack[r]))
        return guess._replace(side=side, slack=slack, forces=state.forces)

    def _slopes(self, state: _Iterate, solution: Solution, row_roots: Vector) -> list[Scalar]:
        """The derivative of the cost with respect to where each active constraint is held."""
        slopes = [
            RIGID * solution.diagonal_residual[i]
            + self.roots[i] * (self.roots[i] * (state.x[i] - self.centre[i]))
            for i in self.boxed
        ]
        residuals = solution.residual[len(self.objective.rows) :]
        return slopes + [root * residual for root, residual in zip(row_roots, residuals)]

    def _polish(self, state: _Iterate, solution: Solution, row_roots: Vector) -> _Iterate:
        """Move towards the minimiser on the active set, and correct that set."""
        here = self._inside(state)
        wanted = [
            jit.select(side != 0.0, at, value)
            for side, at, value in zip(state.side, here, self._values(solution.x))
        ]
        allowed = [jit.clip(w, *bounds) for w, bounds in zip(wanted, self.bounds)]
        blocked = [a != w for a, w in zip(allowed, wanted)]
        reach = [
            jit.select(b, (a - at) / (w - at), 1.0)
            for b, a, w, at in zip(blocked, allowed, wanted, here)
        ]
        fraction = reduce(jit.minimum, reach)
        any_blocked = reduce(or_, blocked)
        may_release = jit.logical_not(any_blocked)
        noise = jit.epsilon() * self.stiffest * largest([abs(solution.x[i]) for i in self.coupled])

        inside, sides, forces, changed = [], [], [], any_blocked
        for k, slope in enumerate(self._slopes(state, solution, row_roots)):
            low, high = self.bounds[k]
            hit = blocked[k] & (reach[k] <= fraction)
            release = may_release & (state.side[k] * slope > 0.25 * noise) & (low < high)
            walked = jit.clip(here[k] + fraction * (wanted[k] - here[k]), low, high)
            inside.append(jit.select(hit | may_release, allowed[k], walked))
            forces.append(jit.select(state.side[k] * slope < -noise, -slope, 0.0))
            kept = jit.select(release, 0.0, state.side[k])
            sides.append(jit.select(hit, jit.copysign(1.0, wanted[k] - allowed[k]), kept))
            changed = changed | release
        x = [old + fraction * (new - old) for old, new in zip(state.x, solution.x)]
        # The last pass gives its own solution, so no rounding of the way there is left in it.
        x = jit.choose(any_blocked, x, solution.x)
        new = self._state(x, inside, sides, jit.logical_not(changed))
        return new._replace(forces=forces[: len(state.forces)])


def _sign(x: Scalar) -> Scalar:
    return jit.select(abs(x) > 0.0, jit.copysign(1.0, x), 0.0)  # 0 for NaN, which ends the passes


def _normalised(row: Row) -> Row:
    """The same constraint with a unit normal; one that is zero at run time is ignored."""
    length = jit.sqrt(dot(row.coefficients, row.coefficients))
    real = length > 1e-9
    factor = jit.select(real, 1.0 / length, 0.0)
    lower, upper = (jit.select(real, factor * end, 0.0) for end in (row.lower, row.upper))
    return Row(scale(factor, row.coefficients), lower, upper)
