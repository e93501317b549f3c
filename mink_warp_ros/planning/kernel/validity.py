"""In a trace: whether points, and the neighbourhoods of points, are allowed.

Every pair must have its own margin, except as `tight_pairs.py` allows. Samples must have some
padding too, so that the motion between them is likely to have the margin, and the proof of that is
short. The padding fades near an end that lacks it.
"""

from typing import NamedTuple

from glass_kernels import jit
from glass_kernels.jit import FLOAT32, INT, Points, Scalar
from glass_kernels.vectors import sub

from ...collision import CollisionScene
from ...collision.kernel.broad_phase import BroadPhase
from ...collision.kernel.is_free import is_free
from ...model.kinematics import Vector
from ..space import Space
from .layout import MAX_GOALS, WIDEST, Request, is_past, single
from .settings import PlannerSettings
from .tight_pairs import ANY_END, Demand, RelaxedClearances, TightPairs
from .tilt import TiltLimit

GIVE = 6e-5
"""Metres by which a move may have less room than its end: a proof needs some slack."""

_ROUNDING = 5e-6  # metres, added to the margin in a proof
_LEVEL_PADDING = 0.15  # of the limit


class Verdict(NamedTuple):
    """For each lane, whether it is allowed. If a pair forbids it, its check and its second form."""

    allowed: Scalar
    check: Scalar = -1
    other: Scalar = -1


class Validity:
    """The rules of one launch.

    Attributes:
        ends: The start, and then the goals. There are `end_count`.
        tight: The pairs that are inside their margins at those. A `EndSurvey` finds them.
        goal: The end whose tight pairs count for samples, beside the start's, or `ANY_END`.
        strictness: From 1 down: the share of the padding that samples must keep.
    """

    def __init__(
        self,
        space: Space,
        scene: CollisionScene | None,
        q0: Vector,
        level: TiltLimit,
        request: Request,
    ) -> None:
        self.space, self.scene, self.q0, self._request = space, scene, q0, request
        self.level, self.tight = level, TightPairs()
        self.ends, self.end_count = Points(1 + MAX_GOALS, space.n), jit.Variable(0)
        self._spare = jit.Array(2 * WIDEST, FLOAT32)  # of each end: metres beyond the margins
        self._most_padding = PlannerSettings.PADDING * space.size
        self._padding = jit.Variable(0.0)
        self._fading = PlannerSettings.PADDING_FADE * space.size
        self._most_tilt = jit.Variable(0.0)  # of a sample
        self.goal, self.strictness = jit.Variable(ANY_END), jit.Variable(1.0)

    def is_late(self) -> Scalar:
        """Whether the deadline has passed."""
        return is_past(self._request.deadline)

    def clear_ends(self) -> None:
        """Forget the ends, and their tight pairs."""
        self.end_count.value = self.tight.count.value = 0

    def add_end(self, x: Vector) -> None:
        """Append to `ends`."""
        self.ends[self.end_count.value] = x
        self.end_count.value += 1

    def choose_padding(self) -> None:
        """Find by bisection how much each end can spare, leaving out its tight pairs."""
        last, plenty = self.end_count.value - 1, 2.0 * self._most_padding
        roomiest, tilt = jit.Variable(0.0), jit.Variable(0.0)
        for batch in jit.span(last // jit.lane_count() + 1):
            first = batch * jit.lane_count()
            end = jit.minimum(first + jit.lane_index(), last)
            x = single(self.ends[end])
            low, high = jit.Variable(jit.varying(GIVE)), jit.Variable(jit.varying(plenty))
            for i in jit.span():
                spare = jit.select(i == 0, plenty, 0.5 * (low.value + high.value))
                free = self.meets(x, Demand(1.0, spare, (end, end))).allowed
                low.value = jit.select(free, spare, low.value)
                high.value = jit.select(free, high.value, spare)
                enough = jit.maximum(0.1 * GIVE, 0.5 * (low.value - GIVE))
                jit.leave_if(jit.logical_not(jit.any_lane(high.value - low.value > enough)))
            self._spare.set_lanes(first, low.value)
            roomiest.value = jit.maximum(roomiest.value, -jit.lane_minimum(-low.value))
            with jit.when(self.level.applies):
                tilt.value = jit.maximum(tilt.value, -jit.lane_minimum(-self.level.tilt_at(x)))
        # Links that are built close leave no end much to spare, and then no sample has more.
        self._padding.value = 0.5 * roomiest.value
        limit = self.level.limit
        self._most_tilt.value = jit.maximum(
            limit - _LEVEL_PADDING * limit, (limit + tilt.value) / 2
        )

    def meets(self, x: Vector, demand: Demand, box: Vector | None = None) -> Verdict:
        """For each lane, whether its point meets a demand, or all points within `box` of it do."""
        margins, beyond, ends, only, is_sample = demand
        ends = tuple(jit.varying(jit.cast(end, INT)) for end in ends)
        margins, beyond = in_lanes([margins, beyond])
        demand = Demand(margins, beyond, ends, jit.cast(only, INT), is_sample)
        return self._meets(in_lanes(x), demand, in_lanes(box or [0.0] * len(x)))

    @jit.subroutine
    def are_allowed(self, x: Vector) -> Scalar:
        """Whether the samples in all lanes are."""
        allowed = jit.Variable(True)
        with jit.when(self.level.applies):
            allowed.value = in_all_lanes(self.level.tilt_at(x) <= self._most_tilt.value)
        if self.scene:
            with jit.when(allowed.value):
                demand = Demand(1.0, self._padding_at(x), (0, self.goal.value), is_sample=True)
                allowed.value = in_all_lanes(self.meets(x, demand).allowed)
        return allowed.value

    def is_proved(self, x: Vector, step: Vector, spread: Vector, goal: Scalar) -> Verdict:
        """For each lane, whether all x + s · step + e with |s| ≤ 1 and |e| ≤ spread are allowed.

        Only the tight pairs of the start and of that goal need less, or with `ANY_END` of all ends.
        """
        box = [abs(along) + aside for along, aside in zip(step, spread)]
        share = jit.cast(self._request.share, FLOAT32)
        verdict = self.meets(x, Demand(share, share * _ROUNDING, (0, goal)), box)
        proved = jit.Variable(verdict.allowed)
        with jit.when(self.level.applies):
            proved.value &= self.level.tilt(x, step, spread) <= self.level.limit - 1e-6
        return verdict._replace(allowed=proved.value)

    def placement(self, x: Vector) -> BroadPhase:
        """The robot's shapes at a point."""
        assert self.scene
        space = self.space
        query = self.scene.at(space.kinematics(x, self.q0), moved_by=set(space.group.source))
        return query.broad_phase

    def _padding_at(self, x: Vector) -> Scalar:
        padding = self.strictness.value * self._padding.value
        here = jit.Variable(jit.varying(jit.maximum(padding, 0.5 * GIVE)))
        for end in jit.span(self.end_count.value):
            with jit.when(self._spare[end] < 2.0 * padding + GIVE):
                away = self.space.travel(sub(x, single(self.ends[end]))) / self._fading
                here.value = jit.minimum(here.value, 0.5 * self._spare[end] + padding * away * away)
        return here.value

    @jit.subroutine
    def _meets(self, x: Vector, demand: Demand, box: Vector) -> Verdict:
        if not self.scene:
            return Verdict(*map(jit.varying, Verdict(True)))
        at = self.placement(x)
        clearances = RelaxedClearances(at, self.tight, demand, self.space.group.expand(box))
        return Verdict(is_free(at, clearances, together=demand.is_sample), *clearances.blamed)


def batches_for(samples: Scalar) -> Scalar:
    """How many times the lanes must be filled to hold more than that many samples."""
    return jit.cast(jit.minimum(samples / jit.cast(jit.lane_count(), FLOAT32), 1e6), INT) + 1


def in_all_lanes(condition: Scalar) -> Scalar:
    """Whether a condition holds in every lane."""
    return jit.logical_not(jit.any_lane(jit.logical_not(condition)))


def in_lanes(x: Vector) -> list[Scalar]:
    """A vector in float32, as values that may differ between lanes."""
    return [jit.varying(value) for value in single(x)]
