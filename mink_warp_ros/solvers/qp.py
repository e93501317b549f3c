"""The traced quadratic program of one step: an `Objective` under bounds, by an active-set method.

A *box* bounds single unknowns, and a *row* bounds a linear combination of them. Every pass of one
loop factors the least-squares problem once, with other weights:

- Pass 0 has no constraint, and is the answer wherever that is feasible.
- Where that breaks only a few constraints, they are the guess of which are active. Once there are
  more, `Pivoting` solves a problem without rows. Its result ends the passes if it is accurate, and
  is the guess if not. With rows, one pass adds ADMM's penalty, and its rounds make the guess.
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
from .pivoting import Pivoting

_HEAVY = 1e3  # the square root of an active row's weight, relative to the stiffest unknown's
_PENALTY_SHARE = 0.5  # ADMM's ρ over the curvature; of 0.01 to 1, this needs the fewest passes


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
    side: Vector  # for each unknown: -1 or 1 if it is held at that end of its box, else 0


class _Iterate(NamedTuple):
    x: Vector  # inside the box
    slack: Vector  # for each row, a value inside its bounds; the row is held to it if active
    side: Vector  # for each constraint, box first: -1 or 1 if active at that end, else 0
    done: Scalar
    may_guess: Scalar = True  # until ADMM or `Pivoting` has run


class BoundedProblem:
    """The problem of minimising `objective` under `box` and `rows`.

    Without `admm` it makes no guess, and its kernel is smaller.
    """

    def __init__(
        self, objective: Objective, box: Box, rows: Sequence[Row] = (), admm: Admm | None = None
    ) -> None:
        self.objective, self.n = objective, len(objective.held)
        self.admm, self.guesses = admm or Admm(), admm is not None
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
        self._most_passes = 3 + 4 * len(self.bounds)

    def solve(self) -> list[Scalar]:
        """The minimiser."""
        return list(self._finish(self._cold_start()).x)

    def solve_from(self, is_known: Scalar, recall: Callable[[], Vector]) -> Guess:
        """The same minimiser, sooner where a good guess is known. It needs a box, and no rows.

        `recall` gives the guess, in which an unknown that is held at a bound is ±infinity.
        """
        self._is_warm = is_known & jit.is_finite(self.objective.cost)
        start = jit.branch(self._is_warm, lambda: self._warm_start(recall()), self._cold_start())
        return self._finish(start)

    def _cold_start(self) -> _Iterate:
        return _Iterate([0.0] * self.n, [0.0] * len(self.normals), [0.0] * len(self.bounds), False)

    def _warm_start(self, guess: Vector) -> _Iterate:
        x = [jit.select(jit.is_finite(value), value, 0.0) for value in guess]
        inside, side = [], []
        for i, bounds in zip(self.boxed, self.bounds, strict=True):
            wanted = jit.select(jit.is_finite(jit.clip(guess[i], *bounds)), guess[i], 0.0)
            inside.append(jit.clip(wanted, *bounds))
            side.append(_sign(wanted - inside[-1]))
        return self._state(x, inside, side, False)

    def _finish(self, state: _Iterate) -> Guess:
        """Run passes from `state` to the end."""
        if self.bounds:
            state = jit.walk(0, self._most_passes, self._pass, state)
        x = list(state.x) if self.bounds else self.objective.minimise()
        for i, bounds in self.loose.items():
            x[i] = jit.clip(self.centre[i], *bounds)
        side = dict(zip(self.boxed, state.side))
        return Guess(self.objective.unheld(x), [side.get(i, 0.0) for i in range(self.n)])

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

    def _pass(self, index: Scalar, state: _Iterate) -> tuple[Scalar, _Iterate]:
        """Pivot if that is due, and factor unless that solved it. Gives the next index too."""
        begun, active = (index > 0) | self._is_warm, sum(abs(side) for side in state.side)
        may_guess = self.guesses and state.may_guess & jit.logical_not(state.done)
        by_admm: Scalar = False
        if self.normals:
            by_admm = may_guess & begun & (active > max(1, len(self.bounds) // 8))
        else:  # With this few active, passes alone are quicker: none for an arm, 4 for a humanoid.
            is_due = may_guess & (active > (len(self.bounds) - 1) // 7)
            state = jit.branch(is_due, lambda: self._pivot(state), state)
        is_open = jit.logical_not(state.done)
        state = jit.branch(is_open, lambda: self._factor(state, begun, by_admm), state)
        goes_on = jit.any_lane(jit.logical_not(state.done))
        return jit.select(goes_on, index + 1, self._most_passes), state

    def _pivot(self, state: _Iterate) -> _Iterate:
        """The result of `Pivoting` from `state`, which is done if that is accurate."""
        box = dict(zip(self.boxed, self.bounds))
        x, is_accurate = Pivoting(self.objective, self.coupled, box).solve(state.x)
        side = [
            jit.select(x[i] >= high, 1.0, jit.select(x[i] <= low, -1.0, 0.0))
            for i, (low, high) in zip(self.boxed, self.bounds)
        ]
        return _Iterate(x, [], side, is_accurate, may_guess=False)

    def _factor(self, state: _Iterate, begun: Scalar, guessing: Scalar) -> _Iterate:
        """Factor once, and then clip (the first pass), guess by ADMM, or correct the active set."""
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
            return self._state(x, inside, side, sum(abs(s) for s in side) == 0.0)

        def polished() -> _Iterate:
            return self._polish(state, factors.solve(pulls, rhs), row_roots)

        # Polishing comes first, so that the factor Q is dead during ADMM: it saves GPU registers.
        new = jit.branch(begun & jit.logical_not(guessing), polished, clipped())
        new = jit.branch(guessing, lambda: self._guess(state, factors, x), new)
        return new._replace(may_guess=state.may_guess & jit.logical_not(guessing))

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

    def _penalties(self) -> list[Scalar]:
        """ADMM's ρ for each constraint: a share of the Hessian's diagonal along its normal.

        So a joint that is stiff, or that no task weighs, does not distort the others' penalties.
        """
        along = [self.curvature[i] for i in self.boxed]
        along += [dot([g * g for g in normal], self.curvature) for normal in self.normals]
        ends = self.admm.rho_min, self.admm.rho_max
        return [jit.clip(_PENALTY_SHARE * self.admm.rho_scale * h, *ends) for h in along]

    def _penalised(self, state: _Iterate) -> tuple[Vector, Vector, Vector]:
        """The terms of `_holding` for ADMM's ``H + σI + Gᵀ diag(ρ) G``. G is the box and rows."""
        penalties, roots, centre = self._penalties(), list(self.roots), list(self.centre)
        on_box = dict(zip(self.boxed, penalties))
        for i in self.coupled:
            extra = self.admm.sigma + on_box.get(i, 0.0)
            weight = roots[i] * roots[i] + extra
            roots[i] = jit.sqrt(weight)
            centre[i] = centre[i] + (state.x[i] - centre[i]) * (extra / weight)
        return roots, centre, [jit.sqrt(rho) for rho in penalties[len(self.boxed) :]]

    def _guess(self, state: _Iterate, factors: LeastSquares, first_x: Vector) -> _Iterate:
        """Guess the active set by over-relaxed ADMM. `first_x` is its x with no multipliers."""
        penalties, alpha, first_z = self._penalties(), self.admm.alpha, self._inside(state)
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
        patience = float(max(2, len(first_z) // 3))
        start = (state.x, first_z, [0.0] * len(first_z), 0.0)
        x, z, dual, _ = jit.loop(self.admm.rounds, one_round, start, lambda c: c[3] >= patience)
        guess = self._state(x, z, [_sign(u) for u in dual], False)
        # A row that x misses starts active, so that the walk starts from a feasible point.
        side, slack = list(guess.side), list(guess.slack)
        for r, normal in enumerate(self.normals):
            value, k = dot(normal, guess.x), boxes + r
            slack[r] = jit.select(side[k] != 0.0, slack[r], jit.clip(value, *self.bounds[k]))
            side[k] = jit.select(side[k] != 0.0, side[k], _sign(value - slack[r]))
        return guess._replace(side=side, slack=slack)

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

        inside, sides, changed = [], [], any_blocked
        for k, slope in enumerate(self._slopes(state, solution, row_roots)):
            low, high = self.bounds[k]
            hit = blocked[k] & (reach[k] <= fraction)
            release = may_release & (state.side[k] * slope > 0.25 * noise) & (low < high)
            walked = jit.clip(here[k] + fraction * (wanted[k] - here[k]), low, high)
            inside.append(jit.select(hit | may_release, allowed[k], walked))
            kept = jit.select(release, 0.0, state.side[k])
            sides.append(jit.select(hit, jit.copysign(1.0, wanted[k] - allowed[k]), kept))
            changed = changed | release
        x = [old + fraction * (new - old) for old, new in zip(state.x, solution.x)]
        # The last pass gives its own solution, so no rounding of the way there is left in it.
        x = jit.choose(any_blocked, x, solution.x)
        return self._state(x, inside, sides, jit.logical_not(changed))


def _sign(x: Scalar) -> Scalar:
    return jit.select(abs(x) > 0.0, jit.copysign(1.0, x), 0.0)  # 0 for NaN, which ends the passes


def _normalised(row: Row) -> Row:
    """The same constraint with a unit normal; one that is zero at run time is ignored."""
    length = jit.sqrt(dot(row.coefficients, row.coefficients))
    real = length > 1e-9
    factor = jit.select(real, 1.0 / length, 0.0)
    lower, upper = (jit.select(real, factor * end, 0.0) for end in (row.lower, row.upper))
    return Row(scale(factor, row.coefficients), lower, upper)
