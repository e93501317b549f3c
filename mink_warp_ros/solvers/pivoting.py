"""The traced minimiser of an `Objective` in a box, by principal pivoting on its Hessian H.

Unknowns that the box does not bound, such as a floating base, are eliminated first. For the others
let g be the gradient at x, D the diagonal of H, and ``w = Dx − g``. Then x is the minimiser if it
is ``w/D`` clipped to the box. So each unknown has an interval in which its w must lie: D times its
box if it is free, and all that lies beyond that if it is held at a bound. A *pivot* takes the
unknown whose w is furthest outside its interval, and frees or holds it.

The tableau T starts as H. It maps a change of (g/D of the free unknowns, x of the held ones) to
that of (−Dx of the free, g of the held). A pivot on unknown k subtracts ``uuᵀ/T_kk``. Here u is
column k of T, with D_k taken from its entry k if k is freed, and added to it if k is held. That
costs a small part of a factorisation, and few pivots are needed where most unknowns are held.

H squares the condition number, but that of a few free unknowns is usually small. The error of the
result is estimated from its true gradient, and a result that is not accurate is only a guess.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from operator import add
from typing import NamedTuple, TypeVar

from glass_kernels import jit
from glass_kernels.jit import Scalar
from glass_kernels.vectors import dot

from ..limits.limit import Box
from ..model.kinematics import Vector
from .objective import Objective
from .tableau import Entries, Tableau, in_memory, product, unit

Item = TypeVar("Item")

ACCURACY = 3e-5
"""The largest estimated error of an accurate result, as a fraction of its largest entry."""

_TRUSTED_PIVOT = 1e-4  # of D; after a smaller pivot, the tableau cannot estimate the error
_LEAST_PIVOT = 1e-6  # of D; a smaller pivot is rounding error, and is raised to this
_MOST_PIVOTS = 100  # however many unknowns are boxed, since each pivot's u takes memory


class _Boxed(NamedTuple):
    """What pivoting keeps of each boxed unknown."""

    w: Entries
    low: Entries  # with `high`, the interval in which w must lie
    high: Entries
    pivot: Entries  # the diagonal of T: at most −D if it is free, and from 0 to D if it is held
    diagonal: Entries  # D
    lower: Entries  # with `upper`, its box
    upper: Entries

    def worst(self) -> tuple[Scalar, Scalar]:
        """The furthest that a w is outside its interval, and the index of that unknown."""
        parts = enumerate(zip(self.w.all(), self.low.all(), self.high.all()))
        violations = [(jit.maximum(low - w, w - high), i) for i, (w, low, high) in parts]
        return _by_halves(lambda a, b: jit.choose(a[0] > b[0], a, b), violations)


class _State(NamedTuple):
    violation: Scalar  # with `worst`, as `_Boxed.worst` gives them
    worst: Scalar
    is_trusted: Scalar


class Pivoting:
    """The problem of minimising `objective` over the unknowns `coupled`, within `box`.

    The others must share no row with these. Inside, the boxed unknowns come first.
    """

    def __init__(self, objective: Objective, coupled: Sequence[int], box: Box) -> None:
        self._objective, self._order = objective, sorted(coupled, key=lambda i: i not in box)
        self._boxed, self._unboxed = len(box), len(coupled) - len(box)
        self._columns = [objective.columns[i] for i in self._order]
        self._diagonal = [objective.stiffness[i] + objective.weights[i] for i in self._order]
        self._bounds = [
            jit.choose(objective.held[i], (0.0, 0.0), box.get(i, (-math.inf, math.inf)))
            for i in self._order
        ]
        self._most = self._unboxed + min(3 * self._boxed // 2 + 4, _MOST_PIVOTS)
        self._tableau = Tableau(self._columns, self._most)

    def solve(self, guess: Vector) -> tuple[list[Scalar], Scalar]:
        """Returns a point in the box, and whether it is the minimiser to within `ACCURACY`.

        The bounds that `guess` lies on are taken to be the active ones at first.
        """
        start = self._clipped([guess[i] for i in self._order])
        pivots, is_trusted = self._eliminate()
        gradient, own_gradients = self._reduced_gradient(start)
        # An unknown between its bounds starts held where it is, with an interval of one point.
        rows = [
            (
                d * value - g,
                jit.select(value <= lower, -math.inf, d * value),
                jit.select(value >= upper, math.inf, d * value),
                *(pivot, d, lower, upper),
            )
            for g, pivot, value, d, (lower, upper) in zip(
                gradient, pivots, start, self._diagonal, self._bounds
            )
        ]
        boxed = _Boxed(*map(Entries, zip(*rows)))
        state = _State(*boxed.worst(), is_trusted)
        state = jit.walk(self._unboxed, self._most, partial(self._pivot, boxed), state)
        x = self._clipped([w / d for w, d in zip(boxed.w.all(), self._diagonal)])
        x += self._substitute(x, start, own_gradients)
        is_finite = jit.is_finite(_by_halves(add, x))
        found = dict(zip(self._order, jit.choose(is_finite, x, start)))
        is_accurate = is_finite & state.is_trusted & self._is_accurate(x, boxed.pivot.all())
        return [found.get(i, value) for i, value in enumerate(guess)], is_accurate

    def _clipped(self, x: Vector) -> list[Scalar]:
        return [jit.clip(value, *bounds) for value, bounds in zip(x, self._bounds)]

    def _eliminate(self) -> tuple[Vector, Scalar]:
        """Take the unboxed unknowns out of T, as a Cholesky factorisation does.

        Returns the diagonal of T for the boxed ones, and whether every pivot can be trusted.
        """
        start: tuple[Vector, Scalar] = self._diagonal[: self._boxed], True
        if not self._unboxed:
            return start
        objective, height = self._objective, len(self._objective.rows)
        unboxed = self._order[self._boxed :]
        columns = in_memory(jit.flatten(self._columns[self._boxed :]))
        weights = in_memory([objective.weights[i] for i in unboxed])
        diagonal = in_memory(self._diagonal[self._boxed :])
        moves = in_memory([jit.select(objective.held[i], 0.0, 1.0) for i in unboxed])

        def one(j: Scalar, state: tuple[Vector, Scalar]) -> tuple[Vector, Scalar]:
            k, of_a = self._boxed + j, [columns[j * height + r] for r in range(height)]
            u = self._tableau.column(j, k, of_a, len(self._order))
            self._tableau.add(j, u, 0.0)
            pivot, d = self._tableau.entry(j, k) + weights[j], diagonal[j]
            inverse = self._tableau.inverses[j] = moves[j] / jit.maximum(pivot, _LEAST_PIVOT * d)
            pivots = [old - own * (own * inverse) for old, own in zip(state[0], u)]
            return pivots, state[1] & (inverse * (_TRUSTED_PIVOT * d) < 1.0)

        return jit.loop(self._unboxed, one, start)

    def _reduced_gradient(self, x: Vector) -> tuple[Vector, jit.Scratch]:
        """The boxed unknowns' gradient at x, once the unboxed ones have moved to their best.

        Also returns each unboxed unknown's gradient, once those before it have.
        """
        objective, n = self._objective, len(x)
        residual = product(list(zip(*self._columns)), x, [-b for b in objective.rhs])
        pulls = [objective.weights[i] * (v - objective.centre[i]) for i, v in zip(self._order, x)]
        gradient, own = product(self._columns, residual, pulls), jit.Scratch(self._unboxed)

        def one(j: Scalar, gradient: list[Scalar]) -> list[Scalar]:
            own[j] = Entries(gradient[self._boxed :])[j]
            share = own[j] * self._tableau.inverses[j]
            return [g - share * u for g, u in zip(gradient, self._tableau.vector(j, n))]

        if self._unboxed:
            gradient = jit.loop(self._unboxed, one, gradient)
        return gradient[: self._boxed], own

    def _substitute(self, boxed: Vector, start: Vector, own_gradients: jit.Scratch) -> list[Scalar]:
        """The best values of the unboxed unknowns, for these values of the boxed ones."""
        if not self._unboxed:
            return []
        moved = in_memory([new - old for new, old in zip(boxed, start)] + [0.0] * self._unboxed)

        def one(done: Scalar, _: None) -> None:
            j, n = self._unboxed - 1 - done, len(start)
            change = dot(self._tableau.vector(j, n), [moved[i] for i in range(n)])
            moved[self._boxed + j] = -(own_gradients[j] + change) * self._tableau.inverses[j]

        jit.loop(self._unboxed, one, None)
        return [start[i] + moved[i] for i in range(self._boxed, len(start))]

    def _pivot(self, boxed: _Boxed, count: Scalar, state: _State) -> tuple[Scalar, _State]:
        """Free or hold the worst unknown. In a world that is done, this changes nothing."""
        is_open = state.violation > 0.0
        k = jit.select(is_open, state.worst, self._boxed)
        w, old_low, old_high, old_pivot, d, lower, upper = (field[k] for field in boxed)
        low, high = d * lower, d * upper
        frees = old_pivot > -0.5 * d
        pivot = jit.select(frees, jit.maximum(old_pivot, _LEAST_PIVOT * d), old_pivot)
        inverse, edge = 1.0 / pivot, jit.clip(w, old_low, old_high)
        step = (w - edge) * inverse

        # A freed unknown that would pass a bound only moves there. It stays held, and T stays.
        wanted = jit.select(frees, edge + d * step, w)
        allowed = jit.clip(wanted, low, high)
        passes = allowed != wanted
        only_moves = frees & passes
        step = jit.select(is_open, jit.select(only_moves, (allowed - edge) / d, step), 0.0)
        inverse = jit.select(is_open & jit.logical_not(only_moves), inverse, 0.0)
        beyond = jit.choose(wanted > high, (high, math.inf), (-math.inf, low))
        boxed.low[k], boxed.high[k] = jit.choose(passes, beyond, (low, high))

        rows = list(zip(*self._columns[: self._boxed]))
        of_a = product(rows, unit(k, self._boxed), [0.0] * len(rows))
        column = self._tableau.column(count, k, of_a, self._boxed)
        own_entry = pivot - jit.select(frees, d, -d)
        u = [jit.select(k == i, own_entry, entry) for i, entry in enumerate(column)]
        self._tableau.add(count, u, inverse)
        boxed.w.set_all([old - own * step for old, own in zip(boxed.w.all(), u)])
        boxed.pivot.set_all([old - own * (own * inverse) for old, own in zip(boxed.pivot.all(), u)])
        boxed.pivot[k] = jit.select(only_moves, old_pivot, -(d * inverse) * d)

        is_sound = jit.logical_not(is_open) | (abs(old_pivot) > _TRUSTED_PIVOT * d)
        state = _State(*boxed.worst(), state.is_trusted & is_sound)
        return jit.select(jit.any_lane(state.violation > 0.0), count + 1, self._most), state

    def _is_accurate(self, x: Vector, pivots: Vector) -> Scalar:
        """Test x by its true gradient g. `pivots` is the diagonal of T.

        The error of the free unknowns is Kg, where K is the inverse of their block of H, and
        ``K_ii = −T_ii/D_i²``. With ``E = Σ K_ii g_i²``, its square is about ``E max K_ii`` at most.
        It changes a held unknown's g by about ``√(E D_i)`` at most. That must leave its sign, or be
        too little to move the unknown by more than is allowed.
        """
        gradient, own_gradients = self._reduced_gradient(x)
        is_free = [pivot <= -0.5 * d for pivot, d in zip(pivots, self._diagonal)]
        compliances = [
            jit.select(free, -pivot / d / d, 0.0)
            for free, pivot, d in zip(is_free, pivots, self._diagonal)
        ]
        compliances += [self._tableau.inverses[j] for j in range(self._unboxed)]
        gradient = [*gradient, *(own_gradients[j] for j in range(self._unboxed))]
        energy = _by_halves(add, [own * (g * g) for own, g in zip(compliances, gradient)])
        allowed = ACCURACY * _by_halves(jit.maximum, [abs(value) for value in x])
        is_valid = _by_halves(jit.maximum, compliances) * energy <= allowed * allowed
        for i, (pivot, (low, high)) in enumerate(zip(pivots, self._bounds)):
            g, room = gradient[i], abs(gradient[i]) + allowed * pivot
            presses = ((x[i] >= high) & (g <= 0.0)) | ((x[i] <= low) & (g >= 0.0))
            is_valid &= is_free[i] | (presses & (room * room >= energy * self._diagonal[i]))
        return is_valid


def _by_halves(join: Callable[[Item, Item], Item], items: Sequence[Item]) -> Item:
    """`reduce`, as a tree whose halves a processor can work on at once."""
    if len(items) == 1:
        return items[0]
    half = len(items) // 2
    return join(_by_halves(join, items[:half]), _by_halves(join, items[half:]))
