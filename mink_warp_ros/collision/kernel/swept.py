"""In a trace: how much of a straight step is free.

Free means that nothing touches on the way, and that no pair ends below its floor: h, half of its
own margin, or its distance at the start if that is less. Over the step a distance changes by at
most L (see `Chains.levers`), so a pair that starts at d with d − L ≥ h needs no further test. For
the others, the fraction (d + h)/L is free if it ends at h or more: touching in between would take
more travel than there is. Such segments are chained, and one that ends below a floor is
halved.

Of a mesh or a cloud, only the parts that start inside the margin may end nearer than h.
"""

import math
from typing import NamedTuple

from glass_kernels import jit
from glass_kernels.jit import Scalar
from glass_kernels.vectors import scale

from ...model.kinematics import Pose, Vector
from .broad_phase import BroadPhase, Known, Pair, sizes_of
from .narrow_phase import Spared, Wanted, gap
from .rows import Row

_KEPT = 0.5  # of a pair's margin
_SAMPLES = 32  # configurations examined along one step, at most
_HALVINGS = 6
_LOOK_AHEAD = 0.05  # metres; measuring further takes fewer samples, but each costs more
_ROUNDING = 1e-6  # metres


class _Advance(NamedTuple):
    free: Scalar  # the fraction that is known to be free
    trial: Scalar  # the next to examine
    halvings: Scalar


_FAILED = _Advance(math.nan, 0.0, math.inf)


def free_fraction(start: BroadPhase, step: Vector, measured: Known | None, depths: bool) -> Scalar:
    """From 0 to 1, or NaN if a pose is not finite.

    Without distances already `measured` at the start, the first sample is the start itself.
    """
    sizes, known = sizes_of(step), measured or Known(start)

    def in_doubt(check: Row, distance: Scalar, travel: Scalar) -> Scalar:
        settled = distance - travel >= _KEPT * start.widest_margin(check)
        return jit.logical_not(settled | (travel == 0.0))

    def reach(distance: Scalar, margin: Scalar) -> Scalar:
        return jit.maximum(distance, 0.0) + _KEPT * margin

    def first(state: _Advance, check: Row) -> _Advance:
        travel = start.travel(check, sizes)
        trial = reach(known[check], start.narrowest_margin(check)) / travel
        trial = jit.minimum(trial, state.trial)
        return jit.choose(in_doubt(check, known[check], travel), _Advance(0.0, trial, 0.0), state)

    def sample(index: Scalar, state: _Advance) -> _Advance:
        there, at_start = start.after(scale(state.trial, step)), not measured and index == 0

        def examine(check: Row, travel: Scalar, further: Scalar) -> tuple[Scalar, Scalar]:
            narrowest, highest = start.narrowest_margin(check), _KEPT * start.widest_margin(check)
            ahead = jit.minimum((1.0 - state.trial) * travel - _KEPT * narrowest, _LOOK_AHEAD)
            cutoff = jit.maximum(jit.minimum(ahead, 0.7 * check.usual_gap), highest + _ROUNDING)
            # The allowance for rounding shrinks with the motion, or tiny steps could creep in.
            allowance = jit.minimum(1e-3 * state.trial * travel, _ROUNDING)

            def visit(seen: tuple, pair: Pair) -> tuple:
                margin = start.margin_of(pair)
                kept = _KEPT * margin

                other = start.form(pair.other)
                in_parts = other.is_concave & jit.logical_not(other.is_link)

                def at_first(_: Scalar) -> tuple[Pose, Scalar]:
                    own = start.moving_shape(check.moving).pose
                    return own.relative_to(start.other_pose(pair)), margin

                # One loop makes all measurements, since a gap is much code: there, and if that is
                # too near, at the start, and there again without the parts that were near then.
                def measure(k: Scalar, state: tuple) -> tuple:
                    distance, spared = state[0], Spared(jit.select(k == 2, 1, 0), at_first)
                    wanted = Wanted(jit.select(k == 0, cutoff, kept), kept + 0.25 * margin, depths)
                    found = gap(there, pair, wanted._replace(spared=spared), (k == 1, start))
                    allowed = found.distance + allowance
                    clear = at_start | (allowed >= kept)
                    first = found.distance, clear, clear | (allowed < known[check])
                    no_nearer = distance + allowance >= jit.minimum(found.distance, kept)
                    second = distance, no_nearer, jit.logical_not(no_nearer & in_parts)
                    third = distance, clear, True
                    return jit.choose(k == 0, first, jit.choose(k == 1, second, third))

                distance, clear, _ = jit.loop(3, measure, (0.0, False, False), lambda x: x[2])
                span = jit.minimum(reach(distance, margin), seen[2])
                return seen[0] & clear, jit.minimum(distance, seen[1]), span

            def limit(seen: tuple) -> Scalar:
                return jit.select(seen[0], cutoff, -math.inf)

            nothing = True, math.inf, math.inf
            (clear, least, span), beyond = there.near(check, nothing, limit, visit)
            least, span = jit.minimum(least, beyond), jit.minimum(span, reach(beyond, narrowest))
            if not measured:
                known.lower(check, jit.select(at_start, least, math.inf))
            counts = jit.logical_not(at_start) | in_doubt(check, least, travel)
            return clear, jit.minimum(jit.select(counts, span / travel, 2.0), further)

        def of_check(seen: tuple, check: Row) -> tuple:
            travel = start.travel(check, sizes)
            wanted = in_doubt(check, jit.select(at_start, -math.inf, known[check]), travel)
            return jit.branch(wanted & seen[0], lambda: examine(check, travel, seen[1]), seen)

        clear, further = there.each_check((True, math.inf), of_check)
        free = jit.select(at_start & (further >= 2.0), 1.0, state.trial)
        onwards = _Advance(free, jit.minimum(state.trial + further, 1.0), state.halvings)
        back = _Advance(state.free, 0.5 * (state.free + state.trial), state.halvings + 1.0)
        return jit.choose(there.finite, jit.choose(clear, onwards, back), _FAILED)

    state = (
        start.each_check(_Advance(1.0, 1.0, 0.0), first) if measured else _Advance(0.0, 0.0, 0.0)
    )
    state, samples = jit.choose(start.finite, state, _FAILED), _SAMPLES + (not measured)
    return jit.loop(samples, sample, state, lambda s: (s.free >= 1) | (s.halvings >= _HALVINGS))[0]
