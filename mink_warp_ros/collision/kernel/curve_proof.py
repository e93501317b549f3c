"""Proves that a whole cubic piece of a command keeps its clearance, between the samples too.

The piece is q(u), for u from 0 to 1. Take any point of one shape and any point of the other, and
let x(u) be the vector between them. The joints' lever arms give bounds |x′| ≤ V and |x″| ≤ A. Where
|x| has a minimum, x·x′ is 0, and from there (|x|²/2)″ ≤ V² + |x|A. So if the shapes are d apart at
some u, their distance has no minimum below a floor f within

    reach = max((d − f) / V, √((d² − f²) / (V² + dA)))

of that u. Samples are added until their reaches cover the piece. The second term is what lets a
link slide along an obstacle at speed: it is three times the first where d is 1.25 f.

The floor is `FLOOR` times the pair's margin. A pair may be nearer only if it is so at a *reference*
configuration, in one of two ways:

- The reference is where the command starts. No sample may then be nearer than that. A distance that
  stays constant leaves a proof no slack, so between samples it is proved to keep `FLOOR` of that.
  Of a mesh or a cloud, only the parts that start inside the margin are let off in this way.
- The reference lies on a planned path, and the pair keeps `PLANNED` of its distance there.

A *check* sets one moving shape against another, or against the obstacles. Lengths are in metres.
"""

import math
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from glass_kernels import jit
from glass_kernels.jit import Scalar, select

from ...model.kinematics import Vector
from .broad_phase import BroadPhase, CheckBounds, Pair, magnitudes
from .narrow_phase import GapRequest, approach
from .rows import Row

FLOOR = 0.802
"""The fraction of its margin that a pair keeps: 80%, plus what `_LEAST_REACH` can cost."""

PLANNED = 0.9
"""The fraction of a planned path's distance that a pair keeps, if that is below the floor."""

# The fraction of the margin that samples keep. At the floor, their reach would be 0.
_SAMPLED = 0.85
# Margins of travel that a sample always covers for a pair that started too near. A pair that
# touches would otherwise have no reach, and could never leave.
_LEAST_REACH = 0.05
_STRIDE = 0.8  # The next sample lies this fraction of the last reach beyond what is proved.
# Distances are exact up to this far beyond the margin. A larger value takes fewer samples, but each
# costs more.
_LOOK_AHEAD = 0.05
_MOST_SAMPLES = 1024
_FAR = 1e3  # stands for an infinite distance, which would give NaN in `_Bounds.reach`
_ROUNDING = 1e-6  # float32 error in a distance


class Verdict(NamedTuple):
    """Whether a piece is proved, and the least ratio of a distance to its margin at u = 0."""

    is_proved: Scalar
    share: Scalar


class _Sample(NamedTuple):
    """What one sample shows: whether it is allowed, its reach in u, and its least margin ratio.

    A reach or a ratio of 2 stands for more than matters.
    """

    is_allowed: Scalar
    reach: Scalar
    share: Scalar


class _Progress(NamedTuple):
    proved: Scalar  # the piece is proved from 0 up to this u
    trial: Scalar  # the next u to sample
    is_allowed: Scalar
    share: Scalar
    samples: Scalar  # how many more samples may be taken


def prove_piece(
    reference: BroadPhase,
    polynomials: Sequence[Vector],
    is_planned: Scalar,
    samples: Scalar,
    notice: Scalar,
) -> Verdict:
    """Returns the verdict on the curve ``reference ⊞ (c₀ + c₁u + c₂u² + c₃u³)``.

    u = 0 is sampled, and u = 1 may not be: it has to be checked as part of a neighbouring piece.

    Args:
        polynomials: The four coefficients c of each dof.
        is_planned: Whether the reference lies on a planned path, and is not the command's start.
        samples: A piece that needs more samples than this is not proved.
        notice: The number of margins, from 1 to 2, up to which `Verdict.share` is exact.
    """
    # A polynomial is bounded by its Bernstein coefficients: these are those of the derivative.
    rates = [_largest(c1, c1 + c2, c1 + 2.0 * c2 + 3.0 * c3) for _, c1, c2, c3 in polynomials]
    speeds, turning = magnitudes(rates), 2.0 * sum(rates)
    # A point's acceleration is that of the joints, and what one joint's turning does to another's.
    bends = magnitudes(
        [
            2.0 * _largest(c2, c2 + 3.0 * c3) + turning * rate
            for (_, _, c2, c3), rate in zip(polynomials, rates)
        ]
    )
    in_parts = jit.logical_not(is_planned)
    first_reach = CheckBounds(reference)  # A check that u = 0 settles is not measured again.

    def sample(index: Scalar, progress: _Progress) -> _Progress:
        step = [jit.polynomial(progress.trial, c) for c in polynomials]
        there, away = reference.after(step), magnitudes(step)
        needed = jit.maximum(progress.trial - progress.proved, 1.0 - progress.trial)

        def examine(seen: _Sample, check: Row) -> _Sample:
            bounds = _Bounds(reference.travel(check, speeds), reference.travel(check, bends))
            widest = reference.widest_margin(check)
            cutoff = jit.minimum(bounds.distance_for(needed, FLOOR * widest), _LOOK_AHEAD + widest)
            # Links that are at their usual distance need no exact answer.
            cutoff = jit.minimum(cutoff, 0.7 * check.usual_gap)
            cutoff = jit.maximum(cutoff, select(index == 0, notice, 1.0) * widest) + _ROUNDING

            def visit(seen: _Sample, pair: Pair) -> _Sample:
                margin = reference.margin_of(pair)
                wanted = GapRequest(cutoff, hollows=notice * margin + _ROUNDING)
                distance, before, of_rest = approach(
                    there,
                    reference,
                    pair,
                    wanted,
                    cutoff,
                    lambda d: d >= _SAMPLED * margin,
                    in_parts,
                )

                def when_near() -> _Rule:
                    travel = bounds.speed + reference.travel(check, away)
                    return _rule_when_near(distance, before, margin, is_planned, travel)

                is_near = distance < _SAMPLED * margin
                inner = jit.branch(is_near, when_near, _Rule(True, FLOOR * margin, 0.0))
                reach = jit.maximum(bounds.reach(distance, inner.floor), bounds.time(inner.least))
                reach = jit.minimum(reach, bounds.reach(of_rest, FLOOR * margin))
                is_allowed = inner.is_allowed & (of_rest >= _SAMPLED * margin)
                return _combined(seen, _Sample(is_allowed, reach, distance / margin))

            def limit(seen: _Sample) -> Scalar:
                return select(seen.is_allowed | (index == 0), cutoff, -math.inf)

            own, beyond = there.near(check, _Sample(seen.is_allowed, 2.0, 2.0), limit, visit)
            rest = bounds.reach(jit.minimum(beyond, _FAR), FLOOR * widest)
            own = own._replace(reach=jit.minimum(own.reach, rest))
            first_reach.lower(check, select(index == 0, own.reach, math.inf))
            return _combined(seen, own)

        def visit_check(seen: _Sample, check: Row) -> _Sample:
            in_doubt = (index == 0) | (seen.is_allowed & (first_reach[check] < 1.0))
            return jit.branch(in_doubt, lambda: examine(seen, check), seen)

        seen = there.each_check(_Sample(there.finite, 2.0, 2.0), visit_check)
        joins = progress.trial - seen.reach <= progress.proved
        proved = select(joins, progress.trial + seen.reach, progress.proved)
        trial = jit.minimum(proved + _STRIDE * seen.reach, 0.5 * (proved + 1.0))
        share = select(index == 0, seen.share, progress.share)
        return _Progress(proved, trial, seen.is_allowed, share, progress.samples - 1.0)

    def is_over(progress: _Progress) -> Scalar:
        has_failed = (progress.samples <= 0.0) | jit.logical_not(progress.is_allowed)
        return (progress.proved >= 1.0) | has_failed

    valid = reference.finite & jit.is_finite(sum(jit.flatten(polynomials)))
    end = jit.loop(_MOST_SAMPLES, sample, _Progress(0.0, 0.0, valid, 2.0, samples), is_over)
    return Verdict(end.is_allowed & (end.proved >= 1.0), end.share)


class _Bounds(NamedTuple):
    """The bounds V (`speed`) and A (`bend`) of the module's docstring, for one check's pairs."""

    speed: Scalar
    bend: Scalar

    def time(self, travel: Scalar) -> Scalar:
        """Returns the least change of u in which a distance can change by `travel`."""
        return (travel + 1e-20) / (self.speed + 1e-21)

    def reach(self, distance: Scalar, floor: Scalar) -> Scalar:
        """Returns how far in u from a sample at `distance` no minimum lies below `floor`."""
        spare = jit.maximum(distance - floor, 0.0)
        rise = self.speed * self.speed + abs(distance) * self.bend + 1e-20
        return jit.maximum(self.time(spare), jit.sqrt(spare * abs(distance + floor) / rise))

    def distance_for(self, reach: Scalar, floor: Scalar) -> Scalar:
        """Returns a distance whose reach is a little more than `reach`: the inverse of that."""
        along, half = 1.01 * reach * self.speed, 0.51 * reach * reach * self.bend
        curved = half + jit.sqrt(half * half + floor * floor + along * along)
        return jit.minimum(floor + along, curved)


class _Rule(NamedTuple):
    """What is asked of one pair at one sample."""

    is_allowed: Scalar  # whether the pair's distance at the sample is acceptable
    floor: Scalar  # the distance that it must keep between samples
    least: Scalar  # the travel that the sample covers, whatever its distance


def _rule_when_near(
    distance: Scalar, before: Scalar, margin: Scalar, is_planned: Scalar, travel: Scalar
) -> _Rule:
    """Returns the rule for a pair that is too near, and was `before` apart at the reference."""
    lowered = jit.minimum(before * (PLANNED / FLOOR), margin)
    planned = _Rule((before > 0.0) & (distance >= _SAMPLED * lowered), FLOOR * lowered, 0.0)
    # The allowance for rounding shrinks with the motion, or tiny steps could creep in.
    no_deeper = distance + jit.minimum(1e-3 * travel, _ROUNDING) >= before
    floor = FLOOR * select(before < FLOOR * margin, jit.maximum(before, 0.0), margin)
    return jit.choose(is_planned, planned, _Rule(no_deeper, floor, _LEAST_REACH * margin))


def _combined(a: _Sample, b: _Sample) -> _Sample:
    is_allowed = a.is_allowed & b.is_allowed
    return _Sample(is_allowed, jit.minimum(a.reach, b.reach), jit.minimum(a.share, b.share))


def _largest(*values: Scalar) -> Scalar:
    return reduce(lambda most, value: jit.maximum(abs(value), most), values, 0.0)
