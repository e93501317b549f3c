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
from glass_kernels.vectors import scale

from ...model.kinematics import Vector
from .broad_phase import BroadPhase, CheckBounds, Pair, magnitudes
from .narrow_phase import GapRequest, Spared, gap
from .rows import Row

_KEPT = 0.5  # the fraction of a pair's margin that is h
_SAMPLES = 32  # configurations examined along one step, at most
_HALVINGS = 6  # the search ends after this many
# Distances are exact up to this. A larger value takes fewer samples, but each costs more.
_LOOK_AHEAD = 0.05
_ROUNDING = 1e-6  # float32 error in a distance


class _Progress(NamedTuple):
    """The state of the search between two samples."""

    free: Scalar  # the fraction of the step that is known to be free
    trial: Scalar  # the fraction to examine next
    halvings: Scalar


_FAILED = _Progress(math.nan, 0.0, math.inf)


def free_fraction(
    start: BroadPhase, step: Vector, measured: CheckBounds | None, depths: bool
) -> Scalar:
    """Returns the free fraction of `step`, from 0 to 1, or NaN if a pose is not finite.

    `measured` holds the checks' distances at the start, if they are known. Otherwise the first
    sample is the start itself. `depths` is as in `CollisionQuery`.
    """
    sizes, known = magnitudes(step), measured or CheckBounds(start)

    def in_doubt(check: Row, distance: Scalar, travel: Scalar) -> Scalar:
        """Returns whether a check that starts at `distance` could fall below h."""
        settled = distance - travel >= _KEPT * start.widest_margin(check)
        return jit.logical_not(settled | (travel == 0.0))

    def reach(distance: Scalar, margin: Scalar) -> Scalar:
        """Returns d + h: the travel that a sample at `distance` covers."""
        return jit.maximum(distance, 0.0) + _KEPT * margin

    def first(state: _Progress, check: Row) -> _Progress:
        """Shortens the first trial to what a check's measured distance covers."""
        travel = start.travel(check, sizes)
        trial = reach(known[check], start.narrowest_margin(check)) / travel
        trial = jit.minimum(trial, state.trial)
        return jit.choose(in_doubt(check, known[check], travel), _Progress(0.0, trial, 0.0), state)

    def sample(index: Scalar, state: _Progress) -> _Progress:
        there = start.after(scale(state.trial, step))
        at_start = not measured and index == 0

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
                kept, other = _KEPT * margin, start.form(pair.other)
                in_parts = other.is_concave & jit.logical_not(other.is_link)

                # One loop makes up to three measurements, so that `gap` is compiled only once: at
                # the sample; if that is too near, at the start; and at the sample again, without
                # the parts that were near at the start. The state is (distance, clear, done).
                def measure(k: Scalar, state: tuple) -> tuple:
                    distance, count = state[0], jit.select(k == 2, 1, 0)
                    spared = Spared(count, lambda _: (start.relative_pose(pair), margin))
                    wanted = GapRequest(
                        jit.select(k == 0, cutoff, kept), kept + 0.25 * margin, depths
                    )
                    found = gap(there, pair, wanted._replace(spared=spared), (k == 1, start))
                    allowed = found.distance + allowance
                    clear = at_start | (allowed >= kept)
                    first = found.distance, clear, clear | (allowed < known[check])
                    no_nearer = distance + allowance >= jit.minimum(found.distance, kept)
                    second = distance, no_nearer, jit.logical_not(no_nearer & in_parts)
                    third = distance, clear, True
                    return jit.choose(k == 0, first, jit.choose(k == 1, second, third))

                distance, clear, _ = jit.loop(3, measure, (0.0, False, False), lambda x: x[2])
                all_clear, least, span = seen
                span = jit.minimum(reach(distance, margin), span)
                return all_clear & clear, jit.minimum(distance, least), span

            def limit(seen: tuple) -> Scalar:
                return jit.select(seen[0], cutoff, -math.inf)

            nothing = True, math.inf, math.inf  # clear, the least distance, the least reach
            (clear, least, span), beyond = there.near(check, nothing, limit, visit)
            least, span = jit.minimum(least, beyond), jit.minimum(span, reach(beyond, narrowest))
            if not measured:
                known.lower(check, jit.select(at_start, least, math.inf))
            counts = jit.logical_not(at_start) | in_doubt(check, least, travel)
            return clear, jit.minimum(jit.select(counts, span / travel, 2.0), further)

        def visit_check(seen: tuple, check: Row) -> tuple:
            travel = start.travel(check, sizes)
            wanted = in_doubt(check, jit.select(at_start, -math.inf, known[check]), travel)
            clear, further = seen
            return jit.branch(wanted & clear, lambda: examine(check, travel, further), seen)

        clear, further = there.each_check((True, math.inf), visit_check)
        # At the start, a `further` of 2 (more than the step) says that no check is in doubt.
        free = jit.select(at_start & (further >= 2.0), 1.0, state.trial)
        onwards = _Progress(free, jit.minimum(state.trial + further, 1.0), state.halvings)
        back = _Progress(state.free, 0.5 * (state.free + state.trial), state.halvings + 1.0)
        return jit.choose(there.finite, jit.choose(clear, onwards, back), _FAILED)

    state = _Progress(0.0, 0.0, 0.0)
    if measured:
        state = start.each_check(_Progress(1.0, 1.0, 0.0), first)
    state = jit.choose(start.finite, state, _FAILED)
    samples = _SAMPLES + (not measured)
    return jit.loop(samples, sample, state, lambda s: (s.free >= 1) | (s.halvings >= _HALVINGS))[0]
