"""The state validity checker: whether points, or boxes around points, are allowed.

Every pair must have its own margin, except as `tight_pairs.py` allows, and the tools must keep any
limit on their tilt. Samples must also have some *padding* beyond the margins, so that the motion
between them is likely to keep the margins, and is quick to prove. The padding fades near a start or
a goal that lacks it.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from glass_kernels import jit
from glass_kernels.jit import FLOAT32, INT, Points, Scalar
from glass_kernels.vectors import sub

from ...collision import CollisionScene
from ...collision.kernel.broad_phase import BroadPhase
from ...collision.kernel.sphere_pass import SpherePass
from ...collision.kernel.travel import Travel
from ...model.kinematics import Vector
from ..space import Space
from .corridor import CorridorLimit
from .layout import MAX_GOALS, WIDEST, Request, is_past, single
from .settings import PlannerSettings
from .tight_pairs import ANY_END, Demand, RelaxedClearances, TightPairs
from .tilt import TiltLimit

SLACK = 6e-5
"""Metres by which a tight pair may come nearer than at its end. No proof succeeds with none."""

_ROUNDING = 5e-6  # metres, added to the margin in a proof
_TRIALS = 8  # paddings that are tried at each end
_LEVEL_PADDING = 0.15  # of the tilt limit: how much of it samples leave unused


class Verdict(NamedTuple):
    """Whether each lane's point is allowed, or else the check and the second shape at fault."""

    allowed: Scalar
    check: Scalar = -1
    other: Scalar = -1


class Validity:
    """The rules that points must keep in one launch.

    Attributes:
        ends: The start, and then the goals. There are `end_count`.
        tight: The pairs that are inside their margins at those. An `EndSurvey` finds them.
        goal: The end whose tight pairs count for samples, beside the start's, or `ANY_END`.
        strictness: From 1 down: the fraction of the padding that samples must keep.
    """

    def __init__(
        self,
        space: Space,
        scene: CollisionScene | None,
        q0: Vector,
        level: TiltLimit | CorridorLimit,
        request: Request,
    ) -> None:
        self.space, self.scene, self.q0, self._request = space, scene, q0, request
        self.level = level
        self.tight = TightPairs()
        self.ends, self.end_count = Points(1 + MAX_GOALS, space.n), jit.Variable(0)
        self._spare = jit.Array(2 * WIDEST, FLOAT32)  # each end's metres beyond its margins
        self._most_padding = PlannerSettings.PADDING * space.size
        self._padding = jit.Variable(0.0)
        self._lenience = jit.Variable(0.0)  # see `_with_padding`
        self._fading = PlannerSettings.PADDING_FADE * space.size
        self._most_tilt = jit.Variable(0.0)  # the most that a sample may have
        self.goal = jit.Variable(ANY_END)
        self.strictness = jit.Variable(1.0)

    def is_late(self) -> Scalar:
        return is_past(self._request.deadline)

    def clear_ends(self) -> None:
        """Forget the ends, and their tight pairs."""
        self.end_count.value = self.tight.count.value = 0

    def add_end(self, x: Vector) -> None:
        self.ends[self.end_count.value] = x
        self.end_count.value += 1

    def choose_padding(self) -> None:
        """Set the padding, from the most that each end can have. Each lane tries a value."""
        most_spare, tilt = jit.Variable(0.0), jit.Variable(0.0)
        for end in jit.span(self.end_count.value):
            x, spare = single(self.ends[end]), jit.Variable(0.0)
            for batch in jit.span((_TRIALS - 1) // jit.lane_count() + 1):
                trial = jit.minimum(batch * jit.lane_count() + jit.lane_index() + 1, _TRIALS)
                tried = 2.0 * self._most_padding * (jit.cast(trial, FLOAT32) / _TRIALS) ** 3
                has_it = self.meets(x, self._with_padding(tried, (end, end))).allowed
                spare.value = -jit.lane_minimum(-jit.select(has_it, tried, spare.value))
            # An end may lie in a slot that the spheres cover over. Then they must refuse nothing.
            self._lenience.value = jit.select(spare.value > 0.0, self._lenience.value, math.inf)
            self._spare[end] = spare.value = jit.maximum(spare.value, SLACK)
            most_spare.value = jit.maximum(most_spare.value, spare.value)
            with jit.when(self.level.applies):
                tilt.value = jit.maximum(
                    tilt.value, jit.lane_minimum(self.level.tilt_at(in_lanes(x)))
                )
        # If two links are always close, no end has much to spare, and no sample can have more.
        self._padding.value = 0.5 * most_spare.value
        limit = self.level.limit
        padded = limit - _LEVEL_PADDING * limit
        self._most_tilt.value = jit.maximum(padded, (limit + tilt.value) / 2)

    def meets(self, x: Vector, demand: Demand, piece: Sequence[Vector] = ()) -> Verdict:
        """Returns whether each lane's point meets a demand. Samples pass or fail together.

        With a `piece` (step, spread), all x + s · step + e must, for |s| ≤ 1 and |e| ≤ spread.
        """
        margins, beyond, ends, only, is_sample, _, forgone = demand
        ends = tuple(jit.varying(jit.cast(end, INT)) for end in ends)
        margins, beyond, forgone = in_lanes([margins, beyond, forgone])
        demand = Demand(margins, beyond, ends, jit.cast(only, INT), is_sample, bool(piece), forgone)
        return self._meets(in_lanes(x), demand, *map(in_lanes, piece or [[0.0] * len(x)] * 2))

    @jit.subroutine
    def are_allowed(self, x: Vector) -> Scalar:
        """Returns whether the samples in all lanes are allowed, with their padding."""
        allowed = jit.Variable(True)
        with jit.when(self.level.applies):
            allowed.value = in_all_lanes(self.level.tilt_at(x) <= self._most_tilt.value)
        if self.scene:
            with jit.when(allowed.value):
                demand = self._with_padding(self._padding_at(x), (0, self.goal.value))
                demand = demand._replace(is_sample=True)
                allowed.value = in_all_lanes(self.meets(x, demand).allowed)
        return allowed.value

    def is_proved(self, x: Vector, step: Vector, spread: Vector, goal: Scalar) -> Verdict:
        """Returns in each lane whether all x + s · step + e, |s| ≤ 1, |e| ≤ spread, are allowed.

        Only the tight pairs of the start and of that goal need less, or with `ANY_END` of all ends.
        """
        share = jit.cast(self._request.share, FLOAT32)
        exact_below = PlannerSettings.EXACT_TRAVEL * self.space.size
        demand = Demand(share, share * _ROUNDING, (0, goal), forgone=exact_below)
        verdict = self.meets(x, demand, (step, spread))
        proved = jit.Variable(verdict.allowed & jit.is_finite(sum(step) + sum(spread)))
        with jit.when(self.level.applies):
            proved.value &= self.level.tilt(x, step, spread) <= self.level.limit - 1e-6
        return verdict._replace(allowed=proved.value)

    def broad_phase(self, x: Vector) -> BroadPhase:
        """Returns the robot's shapes, placed at a point."""
        assert self.scene
        space = self.space
        return self.scene.at(space.kinematics(x, self.q0), moved_by=set(space.group.source))

    def _with_padding(self, padding: Scalar, ends: tuple[Scalar, Scalar]) -> Demand:
        """Returns the demand for some metres of padding. The spheres' looseness may use up most.

        A slow search is more lenient, so that at last only the true shapes decide.
        """
        exact = jit.clip(0.5 * SLACK, PlannerSettings.EXACT_PADDING * padding, padding)
        slowness = 1.0 / self.strictness.value - 1.0
        lenience = self._lenience.value + PlannerSettings.LENIENCE * self.space.size * slowness
        lenience = jit.select(slowness < PlannerSettings.EXACT_SLOWNESS, lenience, math.inf)
        return Demand(1.0, exact, ends, forgone=padding - exact - lenience)

    def _padding_at(self, x: Vector) -> Scalar:
        """Returns the metres of padding that a sample at x must have."""
        padding = self.strictness.value * self._padding.value
        here = jit.Variable(jit.varying(jit.maximum(padding, 0.5 * SLACK)))
        for end in jit.span(self.end_count.value):
            with jit.when(self._spare[end] < 2.0 * padding + SLACK):
                away = self.space.travel(sub(x, single(self.ends[end]))) / self._fading
                here.value = jit.minimum(here.value, 0.5 * self._spare[end] + padding * away * away)
        return here.value

    @jit.subroutine
    def _meets(self, x: Vector, demand: Demand, step: Vector, spread: Vector) -> Verdict:
        if not self.scene:
            return Verdict(*map(jit.varying, Verdict(True)))
        at, expand = self.broad_phase(x), self.space.group.expand
        travel = Travel(at, expand(step), expand(spread))
        clearances = RelaxedClearances(at, self.tight, demand, travel)
        is_free = SpherePass(at, clearances, together=demand.is_sample).is_free()
        return Verdict(is_free, *clearances.blamed)


def batches_for(samples: Scalar) -> Scalar:
    """Returns how many times the lanes must be filled to hold more than that many samples."""
    return jit.cast(jit.minimum(samples / jit.cast(jit.lane_count(), FLOAT32), 1e6), INT) + 1


def in_all_lanes(condition: Scalar) -> Scalar:
    return jit.logical_not(jit.any_lane(jit.logical_not(condition)))


def in_lanes(x: Vector) -> list[Scalar]:
    """Returns a vector in float32, as values that may differ between lanes."""
    return [jit.varying(value) for value in single(x)]
