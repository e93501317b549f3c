"""In a trace: a proof that a whole cubic piece of a command keeps its distances.

The piece is q(u), for u from 0 to 1. Take any point of one shape and any point of the other, and
let x(u) be the vector between them. The lever arms give bounds |x′| ≤ V and |x″| ≤ A. Where |x| has
a minimum, x·x′ is 0, and from there (|x|²/2)″ ≤ V² + |x|A. So if the shapes are d apart at some u,
their distance has no minimum below a floor f within

    reach = max((d − f) / V, √((d² − f²) / (V² + dA)))

of that u. Samples are added until their reaches cover the piece. The second term is what lets a
link slide along an obstacle at speed: it is three times the first where d is 1.25 f.

The floor is `FLOOR` times the pair's margin. A pair may be nearer only if it is so at a *reference*
configuration, in one of two ways:

- The reference is where the command starts. No sample may then be nearer than that. A distance that
  stays constant leaves a proof no slack, so between samples it is proved to keep `FLOOR` of that.
  Of a mesh or a cloud, only the parts that start inside the margin are let off in this way.
- The reference lies on a planned path, and the pair keeps `PLANNED` of its distance there.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from glass_kernels import jit
from glass_kernels.jit import Scalar, select

from ...model.kinematics import Pose, Vector
from .broad_phase import BroadPhase, Known, Pair, sizes_of
from .narrow_phase import Spared, Wanted, gap
from .rows import Row

FLOOR = 0.802
"""The share of its margin that a pair keeps everywhere: 80%, and what `_LEAST_REACH` could cost."""

PLANNED = 0.9
"""The share of a planned path's distance that a pair keeps, where that is less than the floor."""

_SAMPLED = 0.85  # of the margin, which samples keep: at the floor they would have no reach
_LEAST_REACH = 0.05  # margins, of a pair that started too near: one that touches has none to prove
_STRIDE = 0.8  # of the last reach, by which the next sample is placed beyond what is proved
_LOOK_AHEAD = 0.05  # metres; measuring further takes fewer samples, but each costs more
_MOST_SAMPLES = 1024
_FAR = 1e3  # metres
_ROUNDING = 1e-6  # metres


class Verdict(NamedTuple):
    """Whether a piece is proved, and at u = 0 the least ratio of a distance to its margin."""

    is_proved: Scalar
    share: Scalar


class _Seen(NamedTuple):
    is_allowed: Scalar
    reach: Scalar
    share: Scalar


class _March(NamedTuple):
    proved: Scalar  # up to this u
    trial: Scalar  # the next u to sample
    is_allowed: Scalar
    share: Scalar
    samples: Scalar  # that are left


def prove_piece(
    reference: BroadPhase,
    polynomials: Sequence[Vector],
    is_planned: Scalar,
    samples: Scalar,
    notice: Scalar,
) -> Verdict:
    """Proves ``reference ⊞ (c₀ + c₁u + c₂u² + c₃u³)``, given the four c of each dof.

    u = 0 is sampled, and u = 1 may not be: it has to be checked as part of a neighbouring piece.
    A piece that needs more than `samples` samples is not proved.

    Args:
        notice: The number of margins, from 1 to 2, up to which `Verdict.share` is exact.
    """
    rates = [_largest(c1, c1 + c2, c1 + 2.0 * c2 + 3.0 * c3) for _, c1, c2, c3 in polynomials]
    speeds, turning = sizes_of(rates), 2.0 * sum(rates)
    # A point's acceleration is that of the joints, and what one joint's turning does to another's.
    bends = sizes_of(
        [
            2.0 * _largest(c2, c2 + 3.0 * c3) + turning * rate
            for (_, _, c2, c3), rate in zip(polynomials, rates)
        ]
    )
    first_reach = Known(reference)

    def sample(index: Scalar, march: _March) -> _March:
        step = [jit.polynomial(march.trial, c) for c in polynomials]
        there, away = reference.after(step), sizes_of(step)
        needed = jit.maximum(march.trial - march.proved, 1.0 - march.trial)

        def examine(seen: _Seen, check: Row) -> _Seen:
            bounds = _Bounds(reference.travel(check, speeds), reference.travel(check, bends))
            widest = reference.widest_margin(check)
            cutoff = jit.minimum(bounds.distance_for(needed, FLOOR * widest), _LOOK_AHEAD + widest)
            cutoff = jit.minimum(cutoff, 0.7 * check.usual_gap)
            cutoff = jit.maximum(cutoff, select(index == 0, notice, 1.0) * widest) + _ROUNDING

            def visit(seen: _Seen, pair: Pair) -> _Seen:
                margin = reference.margin_of(pair)
                wanted = Wanted(cutoff, hollows=notice * margin + _ROUNDING)
                distance, before, of_rest, _ = _measure(there, reference, pair, wanted, is_planned)
                inner = jit.branch(
                    distance < _SAMPLED * margin,
                    lambda: _judge_near(
                        distance,
                        before,
                        margin,
                        is_planned,
                        bounds.speed + reference.travel(check, away),
                    ),
                    _Rule(True, FLOOR * margin, 0.0),
                )
                reach = jit.maximum(bounds.reach(distance, inner.floor), bounds.time(inner.least))
                reach = jit.minimum(reach, bounds.reach(of_rest, FLOOR * margin))
                is_allowed = inner.is_allowed & (of_rest >= _SAMPLED * margin)
                return _both(seen, _Seen(is_allowed, reach, distance / margin))

            def limit(seen: _Seen) -> Scalar:
                return select(seen.is_allowed | (index == 0), cutoff, -math.inf)

            own, beyond = there.near(check, _Seen(seen.is_allowed, 2.0, 2.0), limit, visit)
            rest = bounds.reach(jit.minimum(beyond, _FAR), FLOOR * widest)
            own = own._replace(reach=jit.minimum(own.reach, rest))
            first_reach.lower(check, select(index == 0, own.reach, math.inf))
            return _both(seen, own)

        def of_check(seen: _Seen, check: Row) -> _Seen:
            in_doubt = (index == 0) | (seen.is_allowed & (first_reach[check] < 1.0))
            return jit.branch(in_doubt, lambda: examine(seen, check), seen)

        seen = there.each_check(_Seen(there.finite, 2.0, 2.0), of_check)
        joins = march.trial - seen.reach <= march.proved
        proved = select(joins, march.trial + seen.reach, march.proved)
        trial = jit.minimum(proved + _STRIDE * seen.reach, 0.5 * (proved + 1.0))
        share = select(index == 0, seen.share, march.share)
        return _March(proved, trial, seen.is_allowed, share, march.samples - 1.0)

    def is_over(march: _March) -> Scalar:
        return (march.proved >= 1.0) | (march.samples <= 0.0) | jit.logical_not(march.is_allowed)

    valid = reference.finite & jit.is_finite(sum(jit.flatten(polynomials)))
    end = jit.loop(_MOST_SAMPLES, sample, _March(0.0, 0.0, valid, 2.0, samples), is_over)
    return Verdict(end.is_allowed & (end.proved >= 1.0), end.share)


class _Bounds(NamedTuple):
    """V and A of the module's docstring, for the pairs of one check."""

    speed: Scalar
    bend: Scalar

    def time(self, travel: Scalar) -> Scalar:
        """The least change of u in which a distance can change by `travel`."""
        return (travel + 1e-20) / (self.speed + 1e-21)

    def reach(self, distance: Scalar, floor: Scalar) -> Scalar:
        """How far from a sample at `distance` no minimum lies below `floor`."""
        spare = jit.maximum(distance - floor, 0.0)
        rise = self.speed * self.speed + abs(distance) * self.bend + 1e-20
        return jit.maximum(self.time(spare), jit.sqrt(spare * abs(distance + floor) / rise))

    def distance_for(self, reach: Scalar, floor: Scalar) -> Scalar:
        """A distance that has a little more than this reach."""
        along, half = 1.01 * reach * self.speed, 0.51 * reach * reach * self.bend
        curved = half + jit.sqrt(half * half + floor * floor + along * along)
        return jit.minimum(floor + along, curved)


class _Rule(NamedTuple):
    is_allowed: Scalar  # whether the sample itself is
    floor: Scalar  # metres
    least: Scalar  # metres of travel that the sample covers, whatever its distance


def _judge_near(
    distance: Scalar, before: Scalar, margin: Scalar, is_planned: Scalar, travel: Scalar
) -> _Rule:
    """The rule for a pair that is too near. It was `before` apart at the reference."""
    lowered = jit.minimum(before * (PLANNED / FLOOR), margin)
    planned = _Rule((before > 0.0) & (distance >= _SAMPLED * lowered), FLOOR * lowered, 0.0)
    # The allowance for rounding shrinks with the motion, or tiny steps could creep in.
    no_deeper = distance + jit.minimum(1e-3 * travel, _ROUNDING) >= before
    floor = FLOOR * select(before < FLOOR * margin, jit.maximum(before, 0.0), margin)
    return jit.choose(is_planned, planned, _Rule(no_deeper, floor, _LEAST_REACH * margin))


class _Measured(NamedTuple):
    """The distances of one pair. The last two are measured only if the first is too near."""

    distance: Scalar  # at the sample
    before: Scalar  # at the reference
    of_rest: Scalar  # at the sample, of the parts of a mesh or cloud that were not near before
    is_done: Scalar


def _measure(
    there: BroadPhase, reference: BroadPhase, pair: Pair, wanted: Wanted, is_planned: Scalar
) -> _Measured:
    margin, other = reference.margin_of(pair), reference.form(pair.other)
    is_whole = is_planned | other.is_link | jit.logical_not(other.is_concave)

    def at_reference(_: Scalar) -> tuple[Pose, Scalar]:
        own = reference.moving_shape(pair.check.moving).pose
        return own.relative_to(reference.other_pose(pair)), margin

    # One loop measures all three, since a gap is much code.
    def measure(k: Scalar, last: _Measured) -> _Measured:
        spared = Spared(select(k == 2, 1, 0), at_reference)
        found = gap(there, pair, wanted._replace(spared=spared), (k == 1, reference)).distance
        first = last._replace(distance=found, is_done=found >= _SAMPLED * margin)
        second = last._replace(before=found, is_done=is_whole)
        return jit.choose(k == 0, first, jit.choose(k == 1, second, last._replace(of_rest=found)))

    return jit.loop(3, measure, _Measured(0.0, 0.0, _FAR, False), lambda last: last.is_done)


def _both(a: _Seen, b: _Seen) -> _Seen:
    is_allowed = a.is_allowed & b.is_allowed
    return _Seen(is_allowed, jit.minimum(a.reach, b.reach), jit.minimum(a.share, b.share))


def _largest(*values: Scalar) -> Scalar:
    result: Scalar = 0.0
    for value in values:
        result = jit.maximum(abs(value), result)
    return result
