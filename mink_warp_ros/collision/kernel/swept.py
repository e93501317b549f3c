"""Finds how much of a straight step in joint space is free, between the samples too.

Free means that nothing touches on the way, and that no pair ends below its floor: h, half of its
own margin, or its distance at the start if that is less. Over the step a distance changes by at
most L, which the joints' lever arms give. So a pair that starts at d with d − L ≥ h needs no
further test. For the others, the fraction (d + h)/L is free if it ends at h or more: touching in
between would take more travel than there is. Such segments are chained, and one that ends below a
floor is halved.

Of a mesh or a cloud, only the parts that start inside the margin may end nearer than h. A *check*
sets one moving shape against another, or against the obstacles. Lengths are in metres.
"""

import math
from typing import NamedTuple

from glass_kernels import jit
from glass_kernels.jit import Scalar
from glass_kernels.vectors import dot, scale, sub

from ...model.kinematics import Vector
from .broad_phase import BroadPhase, CheckBounds, Pair, magnitudes
from .narrow_phase import GapRequest, approach, capsule_gap
from .rows import Row

_KEPT = 0.5  # the fraction of a pair's margin that is h
_SAMPLES = 32  # configurations examined along one step, at most
_HALVINGS = 6  # the search ends after this many
# Distances are exact up to this. A larger value takes fewer samples, but each costs more.
_LOOK_AHEAD = 0.05
_ROUNDING = 1e-6  # float32 error in a distance


class _Progress(NamedTuple):
    free: Scalar  # the fraction of the step that is known to be free
    trial: Scalar  # the fraction to examine next
    halvings: Scalar


_FAILED = _Progress(math.nan, 0.0, math.inf)


def free_fraction(start: BroadPhase, step: Vector, measured: CheckBounds | None) -> Scalar:
    """Returns the free fraction of `step`, from 0 to 1, or NaN if a pose is not finite.

    `measured` bounds the checks' distances at the start. Without it, every check is in doubt.
    """
    sizes, settled = magnitudes(step), CheckBounds(start)  # 0 for a check in doubt, else infinite

    def known(check: Row) -> Scalar:
        return measured[check] if measured else -math.inf

    def in_doubt(check: Row, travel: Scalar) -> Scalar:
        """Returns whether a check could fall below h."""
        is_far = known(check) - travel >= _KEPT * start.widest_margin(check)
        return jit.logical_not(is_far | (travel == 0.0))

    def reach(distance: Scalar, margin: Scalar) -> Scalar:
        """Returns d + h: the travel that a sample at `distance` covers."""
        return jit.maximum(distance, 0.0) + _KEPT * margin

    def first(state: _Progress, check: Row) -> _Progress:
        """Shortens the first trial to what a check's measured distance covers."""
        travel = start.travel(check, sizes)

        def shorten() -> _Progress:
            settled.lower(check, 0.0)
            trial = reach(known(check), start.narrowest_margin(check)) / travel
            return _Progress(0.0, jit.minimum(trial, state.trial), 0.0)

        return jit.branch(in_doubt(check, travel), shorten, state)

    def sample(_: Scalar, state: _Progress) -> _Progress:
        there = start.after(scale(state.trial, step))

        def examine(check: Row, travel: Scalar, further: Scalar) -> tuple[Scalar, Scalar]:
            """Returns whether a check is clear at the sample, and how much further that covers."""
            narrowest, highest = start.narrowest_margin(check), _KEPT * start.widest_margin(check)
            ahead = jit.minimum((1.0 - state.trial) * travel - _KEPT * narrowest, _LOOK_AHEAD)
            usual = 0.7 * check.usual_gap  # Links at their usual distance need no exact answer.
            cutoff = jit.maximum(jit.minimum(ahead, usual), highest + _ROUNDING)
            # The allowance for rounding shrinks with the motion, or tiny steps could creep in.
            allowance = jit.minimum(1e-3 * state.trial * travel, _ROUNDING)

            def visit(seen: tuple, pair: Pair) -> tuple:
                margin = start.margin_of(pair)
                kept, wanted = _KEPT * margin, GapRequest(cutoff, (_KEPT + 0.25) * margin)
                floor, deeper = kept - allowance, known(check) - allowance
                distance, before, of_rest = approach(
                    there, start, pair, wanted, kept, lambda d: (d >= floor) | (d < deeper)
                )
                no_nearer = distance + allowance >= before
                clear = (distance >= floor) | (no_nearer & (of_rest >= floor))
                return seen[0] & clear, jit.minimum(reach(distance, margin), seen[1])

            def limit(seen: tuple) -> Scalar:
                return jit.select(seen[0], cutoff, -math.inf)

            def by_capsules() -> tuple[Scalar, Scalar]:
                distance = _capsule_distance(there, check)
                return distance, distance >= highest + _ROUNDING

            def by_displacement() -> tuple[Scalar, Scalar]:
                distance = known(check) - _displacement(start, there, check)
                return distance, distance >= cutoff

            # A lower bound of the distance often saves the search.
            is_simple = _are_capsules(there, check)
            bound = jit.branch(is_simple, by_capsules, (-math.inf, False))
            rough, suffices = jit.branch(jit.logical_not(is_simple), by_displacement, bound)
            (clear, least), beyond = jit.branch(
                jit.logical_not(suffices),
                lambda: there.near(check, (True, math.inf), limit, visit),
                ((True, math.inf), rough),
            )
            least = jit.minimum(least, reach(beyond, narrowest))
            return clear, jit.minimum(least / travel, further)

        def visit_check(seen: tuple, check: Row) -> tuple:
            def if_in_doubt() -> tuple:  # Checks that share a slot of `settled` are told apart.
                travel = start.travel(check, sizes)
                return jit.branch(
                    in_doubt(check, travel), lambda: examine(check, travel, seen[1]), seen
                )

            return jit.branch((settled[check] == 0.0) & seen[0], if_in_doubt, seen)

        clear, further = there.each_check((True, math.inf), visit_check)
        onwards = _Progress(state.trial, jit.minimum(state.trial + further, 1.0), state.halvings)
        back = _Progress(state.free, 0.5 * (state.free + state.trial), state.halvings + 1.0)
        return jit.choose(there.finite, jit.choose(clear, onwards, back), _FAILED)

    state = jit.choose(start.finite, start.each_check(_Progress(1.0, 1.0, 0.0), first), _FAILED)
    return jit.loop(_SAMPLES, sample, state, lambda s: (s.free >= 1) | (s.halvings >= _HALVINGS))[0]


def _are_capsules(at: BroadPhase, check: Row) -> Scalar:
    """Returns whether a check is of two moving shapes that are their own bounding capsules."""
    is_self = check.other >= 0
    other = at.form(jit.select(is_self, check.other, check.moving))
    return is_self & at.form(check.moving).is_capsule & other.is_capsule


def _capsule_distance(at: BroadPhase, check: Row) -> Scalar:
    """Returns the distance of the bounding capsules of a check's two moving shapes."""

    def capsule(number: Scalar) -> tuple[Vector, Vector, Scalar]:
        return *at.ends(number), at.form(number).bound[6]

    return capsule_gap(*capsule(check.moving), *capsule(check.other)).distance


def _displacement(start: BroadPhase, there: BroadPhase, check: Row) -> Scalar:
    """Returns the most by which a check's distance differs between two configurations.

    A point of a shape moves no further than the ends of its bounding capsule, plus that capsule's
    radius times the norm of the change of its rotation matrix.
    """

    def squared(old: Vector, new: Vector) -> Scalar:
        return dot(sub(new, old), sub(new, old))

    def add(i: Scalar, total: Scalar) -> Scalar:
        number = jit.select(i == 0, check.moving, check.other)
        old, new = start.moving_shape(number), there.moving_shape(number)
        ends = jit.maximum(*map(squared, start.ends(number), there.ends(number)))
        # That norm is 1/√2 of the Frobenius norm.
        turn = 0.5 * sum(map(squared, old.pose.rotation, new.pose.rotation))
        return total + jit.sqrt(ends) + old.form.bound[6] * jit.sqrt(turn)

    return jit.loop(jit.select(check.other >= 0, 2, 1), add, start.rounding)
