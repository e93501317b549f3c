"""Shortcutting: random changes that make a path shorter, or its motion quicker.

A change is kept if it gains enough and its samples are allowed. Only the result is certified. If
that fails, earlier versions are tried, so that a change which slipped between samples is undone.
"""

import math

from glass_kernels import jit
from glass_kernels.jit import FLOAT32, FLOAT64, INT, Rng, Scalar, logical_not
from glass_kernels.vectors import add, norm, scale, sub

from ...model.kinematics import Vector
from .blend_timing import Blends
from .certify import Curve
from .layout import MAX_CORNERS, double, is_past, single
from .path import Path
from .settings import PlannerSettings
from .validity import Validity

_DETOUR = 0.04  # s of cost for each rad of length, so that joints with time to spare go straight


class Shortcutter:
    """Improves the latest version of a `Path`, by way of its draft.

    Attributes:
        timed: Whether the path is judged as a motion, by its duration times the weight of its
            goal, or else by its length.
        cost: That of the latest version.
    """

    def __init__(
        self,
        validity: Validity,
        curve: Curve,
        path: Path,
        blends: Blends,
        rng: Rng,
        improve_until: Scalar,
    ) -> None:
        self._validity, self._curve, self._path, self._blends = validity, curve, path, blends
        self._rng, self._improve_until = rng, improve_until
        self.timed, self.cost = jit.Variable(False), jit.Variable(0.0, FLOAT64)

    @jit.subroutine
    def begin(self, timed: Scalar) -> None:
        """Keep only the latest version, and find its cost. A motion stops at each corner."""
        self._path.rebase(jit.select(timed, 2, 1))
        self.timed.value = timed
        self.cost.value = self._cost(0, math.inf)

    @jit.subroutine
    def skip_corners(self, most: Scalar) -> None:
        """From each corner, go straight to the furthest in reach, skipping at most `most`."""
        path = self._path
        for i in jit.span():
            after = path.counts[path.latest.value] - i - 2
            jit.leave_if((after <= 0) | is_past(self._improve_until))
            after = jit.minimum(after, most)
            for fewer in jit.span(after):
                path.draft(i + 1, after - fewer, 0)
                jit.leave_if(self._consider(i + 1, 0, -1e-9))

    @jit.subroutine
    def try_changes(self, tries: Scalar, gain: Scalar) -> None:
        """Try about that many random changes, and keep those that save `gain`."""
        path, rng = self._path, self._rng
        size = jit.cast(path.counts[path.latest.value], FLOAT32) / PlannerSettings.USUAL_CORNERS
        for _ in jit.span(jit.cast(tries * jit.maximum(size, 1.0), INT)):
            inner = path.counts[path.latest.value] - 2
            jit.leave_if((inner == 0) | (inner + 4 > MAX_CORNERS) | is_past(self._improve_until))
            k, kind = 1 + rng.below(inner), rng.uniform()
            # Cumulative probabilities of the changes, for a motion and for a path.
            odds = jit.choose(self.timed.value, (0.45, 0.55, 0.8, 0.95), (0.68, 0.92, 0.96, 1.0))
            changes = self._straighten, self._cut, self._nudge, self._merge, self._change_goal
            first, added = jit.Variable(k), jit.Variable(0)
            for change, low, high in zip(changes, (0.0, *odds), (*odds, 1.0)):
                with jit.when((kind >= low) & (kind < high)):
                    first.value, added.value = change(k, inner)
            # A change that removes a corner is kept even if it saves nothing.
            fewer = path.counts[path.latest.value + 1] < inner + 2
            self._consider(first.value, added.value, jit.select(fewer, 0.0, gain))

    def certify(self) -> Scalar:
        """Go back to a version that is certified, if there is one. Returns whether there is."""
        path, good = self._path, jit.Variable(False)
        for i in jit.span():
            version = path.latest.value
            self.cost.value = self._cost(version, math.inf)
            self._lay_out(version, 0, path.counts[version] - 1)
            good.value = self._curve.is_certified(path.goals[version])
            jit.leave_if(good.value | (version == 0) | self._validity.is_late())
            path.latest.value = jit.maximum(version - 1 - i * i, 0)
        return good.value

    # Each change writes a draft, and returns the first corner that is new and how many are.

    def _straighten(self, k: Scalar, inner: Scalar) -> tuple[Scalar, Scalar]:
        """Move some joints of a few corners towards the line between their neighbours."""
        path, rng, old = self._path, self._rng, self._path.latest.value
        other = jit.clip(k + rng.below(7) - 3, 1, inner)
        first, count = jit.minimum(k, other), abs(k - other) + 1
        path.draft(first, count, count)
        a, b = self._corner(first - 1), self._corner(first + count)
        total, gone = jit.Variable(1e-9), jit.Variable(0.0)
        for i in jit.span(count + 1):
            total.value += norm(sub(self._corner(first + i), self._corner(first + i - 1)))
        share, odds = jit.minimum(0.3 + 0.9 * rng.uniform(), 1.0), 0.1 + rng.uniform()
        shares = [jit.select(rng.uniform() < odds, share, 0.0) for _ in a]
        for i in jit.span(count):
            x = self._corner(first + i)
            gone.value += norm(sub(x, self._corner(first + i - 1)))
            line = _between(a, b, gone.value / total.value)
            self._put(old + 1, first + i, [p + s * (q - p) for p, q, s in zip(x, line, shares)])
        return first, count

    def _cut(self, k: Scalar, inner: Scalar) -> tuple[Scalar, Scalar]:
        """Replace one or two corners by a line between the edges around them."""
        path, rng, new = self._path, self._rng, self._path.latest.value + 1
        count = jit.minimum(1 + rng.below(2), inner - k + 1)
        path.draft(k, count, 2)
        last = k + count - 1
        self._put(new, k, _between(self._corner(k), self._corner(k - 1), rng.uniform()))
        self._put(new, k + 1, _between(self._corner(last), self._corner(last + 1), rng.uniform()))
        return k, 2

    def _nudge(self, k: Scalar, inner: Scalar) -> tuple[Scalar, Scalar]:
        """Move a corner along one of its edges, and a little at random."""
        self._path.draft(k, 1, 1)
        neighbour = self._corner(k + 2 * self._rng.below(2) - 1)
        x = _between(self._corner(k), neighbour, self._rng.uniform() - 0.4)
        self._put(self._path.latest.value + 1, k, self._shaken(x))
        return k, 1

    def _merge(self, k: Scalar, inner: Scalar) -> tuple[Scalar, Scalar]:
        """Replace two corners by one that lies further out, or remove the last."""
        pair = k < inner
        self._path.draft(k, 1 + pair, 0 + pair)
        with jit.when(pair):
            middle = _between(self._corner(k), self._corner(k + 1), self._rng.uniform())
            chord = _between(self._corner(k - 1), self._corner(k + 2), 0.5)
            x = _between(middle, chord, -0.3 * self._rng.uniform())
            self._put(self._path.latest.value + 1, k, self._shaken(x))
        return k, 0 + pair

    def _change_goal(self, k: Scalar, inner: Scalar) -> tuple[Scalar, Scalar]:
        """End at another goal, and move the last corner some of the same way."""
        path, new = self._path, self._path.latest.value + 1
        goal = 1 + self._rng.below(self._validity.end_count.value - 1)
        way = sub(single(self._validity.ends[goal]), self._corner(inner + 1))
        path.draft(inner, 1, 1)
        self._put(new, inner, add(self._corner(inner), scale(self._rng.uniform(), way)))
        path.set_goal(new, goal)
        return inner, 1

    def _corner(self, index: Scalar) -> list[Scalar]:
        return single(self._path.corner(self._path.latest.value, index))

    def _shaken(self, x: Vector) -> list[Scalar]:
        """Returns x with a small random step, which is smaller in joints with long lever arms."""
        size, space = 0.15 * self._rng.uniform() ** 2, self._validity.space
        sizes = [size * min(1.0, space.size / lever) for lever in space.levers]
        return [value + s * (2.0 * self._rng.uniform() - 1.0) for value, s in zip(x, sizes)]

    @jit.subroutine
    def _put(self, version: Scalar, index: Scalar, x: Vector) -> None:
        """Set a corner to x, after moving x towards level if the tilt is limited."""
        self._path.put(version, index, double(self._validity.level.project(list(x))))

    @jit.subroutine
    def _consider(self, first: Scalar, added: Scalar, gain: Scalar) -> Scalar:
        """Adopt the draft if it saves `gain` and seems allowed. Returns whether it did."""
        path, adopted = self._path, jit.Variable(False)
        draft, enough = path.latest.value + 1, self.cost.value - gain
        cost = self._cost(draft, jit.cast(enough, FLOAT32))
        with jit.when(cost < enough):
            reach = 1 + self.timed.value  # A change of timing moves the next blends too.
            last = jit.minimum(first + added + reach - 1, path.counts[draft] - 1)
            self._lay_out(draft, jit.maximum(first - reach, 0), last)
            self._validity.goal.value = path.goals[draft]
            with jit.when(self._curve.seems_allowed()):
                adopted.value, self.cost.value = True, cost
                path.adopt()
        return adopted.value

    @jit.subroutine
    def _cost(self, version: Scalar, bound: Scalar) -> Scalar:
        """Returns a version's cost. At or above `bound`, it may be only a lower bound."""
        cost = jit.Variable(self._path.length(version))
        with jit.when(self.timed.value):
            detour, weight = _DETOUR * cost.value, self._path.weights[self._path.goals[version]]
            cost.value = weight * (detour + self._blends.lower_bound(version))
            with jit.when(cost.value < 1.001 * bound):
                cost.value = weight * (detour + self._blends.duration(self._path.counts[version]))
        return cost.value

    @jit.subroutine
    def _lay_out(self, version: Scalar, first: Scalar, last: Scalar) -> None:
        """Load the curve with corners `first` to `last` of the version that was last costed."""
        curve, path, knots = self._curve, self._path, self._blends.knots
        curve.clear()
        with jit.when(self.timed.value):
            for i in jit.span(self._blends.write_knots(version, first, last) - 1):
                curve.add_between(knots[i], knots[i + 1])
        with jit.when(logical_not(self.timed.value)):
            for i in jit.span(last - first):
                curve.add_line(path.corner(version, first + i), path.corner(version, first + i + 1))


def _between(a: Vector, b: Vector, share: Scalar) -> Vector:
    return add(a, scale(share, sub(b, a)))
