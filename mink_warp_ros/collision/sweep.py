"""In a trace: how much of a straight step touches nothing, and ends with no pair under its floor.

A pair's floor is h, half its margin, or its distance at the start if that is less. Over the step
its distance changes by L at most (see `Routes.levers`), so most pairs are settled by d − L ≥ h at
the start. For the others, from a distance d the fraction (d + h)/L is free if its end is at h or
more, since the two ends' reaches meet. Such stretches are joined, and one whose end is under a
floor is halved.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from glass_kernels import jit
from glass_kernels.jit import Scalar
from glass_kernels.vectors import scale

from ..model.kinematics import Kinematics
from .distances import Distances
from .layout import Layout, Pair, over

_LOOKS = 32  # configurations examined along one step, at most
_RETREATS = 6
_LOOK_AHEAD = 0.05  # metres; a longer reach saves looks, and makes each dearer
_ROUNDING = 1e-6


class Start(NamedTuple):
    """A lower bound of each pair's distance, exact below half its margin, and whether they hold."""

    known: jit.Scratch
    finite: Scalar


class _Advance(NamedTuple):
    free: Scalar  # the fraction that is known to be free
    trial: Scalar  # the next to look at
    retreats: Scalar


_FAILED = _Advance(math.nan, 0.0, math.inf)


def free_fraction(
    layout: Layout,
    kinematics: Kinematics,
    step: Sequence[Scalar],
    margin: Scalar,
    start: Start | None = None,
) -> Scalar:
    """From 0 to 1, or NaN where a part has no place. Without `start`, that is measured first."""
    travels = _travels(layout, step)

    def enough(pair: Pair, left: Scalar) -> Scalar:
        half = 0.5 * pair.margin(margin)
        ahead = jit.minimum(left * travels[pair.route] - half, _LOOK_AHEAD)
        return jit.maximum(jit.minimum(ahead, 0.7 * pair.usual_gap), half + _ROUNDING)

    def measured() -> Start:
        distances, known = Distances(layout, kinematics), jit.Scratch(layout.slots)

        def keep(_: None, pair: Pair) -> None:
            known[pair.slot] = distances.gap(pair, enough(pair, 1.0)).distance

        layout.fold(None, keep)
        return Start(known, distances.finite)

    known, finite = start or measured()

    def in_doubt(pair: Pair) -> Scalar:
        travel = travels[pair.route]
        settled = known[pair.slot] - travel >= 0.5 * pair.margin(margin)
        return jit.logical_not(settled | (travel == 0.0))

    def reach(pair: Pair, distance: Scalar) -> Scalar:
        return (jit.maximum(distance, 0.0) + 0.5 * pair.margin(margin)) / travels[pair.route]

    def first(state: _Advance, pair: Pair) -> _Advance:
        trial = jit.minimum(reach(pair, known[pair.slot]), state.trial)
        return jit.choose(in_doubt(pair), _Advance(0.0, trial, 0.0), state)

    def look(_: Scalar, state: _Advance) -> _Advance:
        at = kinematics.at(layout.joints.integrate(kinematics.q, scale(state.trial, step)))
        distances = Distances(layout, at)

        def visit(seen: tuple, pair: Pair) -> tuple:
            def examined() -> tuple:
                distance = distances.gap(pair, enough(pair, 1.0 - state.trial)).distance
                floor = jit.minimum(known[pair.slot], 0.5 * pair.margin(margin))
                # Only real motion is forgiven its rounding, or tiny steps would creep for ever.
                rounding = jit.minimum(1e-3 * state.trial * travels[pair.route], _ROUNDING)
                clear = distance >= floor - rounding
                return seen[0] & clear, jit.minimum(reach(pair, distance), seen[1])

            return jit.branch(in_doubt(pair) & seen[0], examined, seen)

        clear, further = layout.fold((True, 1.0), visit)
        onwards = _Advance(state.trial, jit.minimum(state.trial + further, 1.0), state.retreats)
        back = _Advance(state.free, 0.5 * (state.free + state.trial), state.retreats + 1.0)
        return jit.choose(distances.finite, jit.choose(clear, onwards, back), _FAILED)

    def finished(state: _Advance) -> Scalar:
        return (state.free >= 1.0) | (state.retreats >= _RETREATS)

    state = jit.choose(finite, layout.fold(_Advance(1.0, 1.0, 0.0), first), _FAILED)
    return jit.loop(_LOOKS, look, state, finished).free


def _travels(layout: Layout, step: Sequence[Scalar]) -> jit.Scratch:
    """L for each route."""
    sizes, travels = jit.Scratch(len(step)), jit.Scratch(len(layout.routes.rows))
    for dof, x in enumerate(step):
        sizes[dof] = abs(x)

    def add_lever(i: Scalar, total: Scalar) -> Scalar:
        dof, lever = layout.levers[i]
        return total + lever * sizes[dof]

    def measure(route: Scalar, _: None) -> None:
        travels[route] = over(layout.routes[route], add_lever, 0.0)

    jit.loop(len(layout.routes.rows), measure, None)
    return travels
