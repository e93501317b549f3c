"""In a trace: how much of a straight step is free.

Free means that nothing touches on the way, and that no pair ends below its floor: h, half of its
margin, or its distance at the start if that is less. Over the step a distance changes by at most L
(see `Chains.levers`), so a pair that starts at d with d − L ≥ h needs no further test. For the
others, the fraction (d + h)/L is free if it ends at h or more: touching in between would take more
travel than there is. Such segments are chained, and one that ends below a floor is halved.
"""

import math
from typing import NamedTuple

from glass_kernels import jit
from glass_kernels.jit import Scalar
from glass_kernels.vectors import scale

from ..model.kinematics import Vector
from .distances import Distances
from .tables import Pair, loop_over

_SAMPLES = 32  # configurations examined along one step, at most
_HALVINGS = 6
_LOOK_AHEAD = 0.05  # metres; measuring further takes fewer samples, but each costs more
_ROUNDING = 1e-6  # metres


class _Advance(NamedTuple):
    free: Scalar  # the fraction that is known to be free
    trial: Scalar  # the next to examine
    halvings: Scalar


_FAILED = _Advance(math.nan, 0.0, math.inf)


def free_fraction(
    start: Distances, step: Vector, margin: Scalar, measured: jit.Scratch | None
) -> Scalar:
    """From 0 to 1, or NaN if a pose is not finite.

    `measured`, if given, has in each slot a lower bound of its distance, which is exact below h.
    """
    tables, checks = start.tables, len(start.tables.checks.rows)
    sizes, travels = jit.Scratch(len(step)), jit.Scratch(checks)  # `travels` holds L
    for dof, x in enumerate(step):
        sizes[dof] = abs(x)

    def add_lever(i: Scalar, total: Scalar) -> Scalar:
        dof, lever = tables.levers[i]
        return total + lever * sizes[dof]

    def find_travel(i: Scalar, _: None) -> None:
        travels[i] = loop_over(tables.check(i).levers, add_lever, 0.0)

    def cutoff(pair: Pair, left: Scalar) -> Scalar:
        half = 0.5 * pair.check.margin(margin)
        ahead = jit.minimum(left * travels[pair.index] - half, _LOOK_AHEAD)
        return jit.maximum(jit.minimum(ahead, 0.7 * pair.check.usual_gap), half + _ROUNDING)

    def measure(_: None, pair: Pair) -> None:
        pair.remember(known, start.gap(pair, cutoff(pair, 1.0)).distance)

    jit.loop(checks, find_travel, None)
    known = tables.new_slots() if measured is None else measured
    if measured is None:
        start.fold(None, measure)

    def in_doubt(pair: Pair) -> Scalar:
        settled = known[pair.slot] - travels[pair.index] >= 0.5 * pair.check.margin(margin)
        return jit.logical_not(settled | (travels[pair.index] == 0.0))

    def reach(pair: Pair, distance: Scalar) -> Scalar:
        return (jit.maximum(distance, 0.0) + 0.5 * pair.check.margin(margin)) / travels[pair.index]

    def first(state: _Advance, pair: Pair) -> _Advance:
        trial = jit.minimum(reach(pair, known[pair.slot]), state.trial)
        return jit.choose(in_doubt(pair), _Advance(0.0, trial, 0.0), state)

    def sample(_: Scalar, state: _Advance) -> _Advance:
        there = start.after(scale(state.trial, step))

        def examine(pair: Pair, further: Scalar) -> tuple[Scalar, Scalar]:
            i, half = pair.index, 0.5 * pair.check.margin(margin)
            distance = there.gap(pair, cutoff(pair, 1.0 - state.trial)).distance
            # The allowance for rounding shrinks with the motion, or tiny steps could creep in.
            allowed = distance + jit.minimum(1e-3 * state.trial * travels[i], _ROUNDING)
            floor = jit.minimum(known[pair.slot], half)
            if pair.solid:  # A nearer obstacle may share the slot, so measure this one again.
                unsure = (allowed >= floor) & (allowed < half)
                floor = jit.branch(unsure, lambda: start.gap(pair, half).distance, floor)
            return allowed >= floor, jit.minimum(reach(pair, distance), further)

        def visit(seen: tuple, pair: Pair) -> tuple:
            return jit.branch(in_doubt(pair) & seen[0], lambda: examine(pair, seen[1]), seen)

        clear, further = there.fold((True, 1.0), visit)
        onwards = _Advance(state.trial, jit.minimum(state.trial + further, 1.0), state.halvings)
        back = _Advance(state.free, 0.5 * (state.free + state.trial), state.halvings + 1.0)
        return jit.choose(there.finite, jit.choose(clear, onwards, back), _FAILED)

    state = jit.choose(start.finite, start.fold(_Advance(1.0, 1.0, 0.0), first), _FAILED)
    return jit.loop(_SAMPLES, sample, state, lambda s: (s.free >= 1) | (s.halvings >= _HALVINGS))[0]
