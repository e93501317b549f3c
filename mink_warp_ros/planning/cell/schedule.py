"""Plans the goals of several arms in turn, and times their motions on one clock.

It is the controller's coordination for arms that keep to the clock: a motion that would wait for a
neighbour on its way starts that much later instead.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ...collision.snapshot.snapshot import Snapshot
from ...trajectory import Trajectory
from ...transforms import WxyzXyz
from ..kernel.blend_timing import TICK
from ..planner import MotionPlanner
from ..result import MotionResult
from ..sequence.segments import Segment, ToJoints, ToPose
from . import pairs
from .outline import Outline
from .routing import (
    ASIDE_TIMEOUT,
    MOST_ASIDES,
    Way,
    find_way,
    in_cycle,
    least_margin,
    places_aside,
    segment_limits,
)
from .surroundings import Neighbour, Surroundings
from .sweep import Sweep, swept

_CLEARANCE_SHARE = 0.9  # of the margins, for a motion that was planned without a neighbour


class Timed(NamedTuple):
    """A motion, and the time at which it starts."""

    start: float
    trajectory: Trajectory
    sweep: Sweep

    @property
    def leaves(self) -> np.ndarray:
        """For each sample, the time by which the arm has left its space."""
        return self.start + np.append(self.sweep.times[1:], self.sweep.times[-1])


@dataclass(eq=False)
class Arm:
    """One arm during a call. `scene` is its planner's, in the coordinates of its model."""

    name: str
    planner: MotionPlanner
    scene: Snapshot
    world: int
    outline: Outline
    base: WxyzXyz
    start: np.ndarray
    segments: Sequence[Segment]
    options: Mapping[str, Any]
    motions: list[Timed] = field(default_factory=list)
    failure: str = ""

    def __post_init__(self) -> None:
        self.rest = Sweep(self.outline, self.start[None], self.base)
        self.recent: dict[Any, Any] = {}

    @property
    def ends_at(self) -> float:
        return (
            self.motions[-1].start + self.motions[-1].trajectory.duration if self.motions else 0.0
        )

    def in_scene(self) -> AbstractContextManager[Any]:
        assert self.planner.collisions
        return self.planner.collisions.as_in(self.scene)

    def plan(
        self, timeout: float | None, segments: Sequence[Segment] = ()
    ) -> tuple[MotionResult, Sweep | None]:
        """Plans its goal from where it rests, or else those segments."""
        q, options = self.rest.q[0], {"upright": self.start, **self.options}
        result = self.planner.through(q, segments or self.segments, timeout=timeout, **options)
        if (motion := result.trajectory) is None:
            return result, None
        own = Trajectory(motion.times, motion.knots[:, :2, self.outline.group.entries])
        return result, swept(self.outline, [own], q, self.base)

    def is_clear(self, plan: MotionResult, since: float, until: float) -> bool:
        assert plan.trajectory
        options: Any = {"between": (since, until), "margin_scale": _CLEARANCE_SHARE}
        return not plan.trajectory.duration or bool(
            self.planner.is_clear(plan.trajectory, **options)
        )

    def trajectory(self, duration: float) -> Trajectory:
        """Returns its motions as one from time 0 to `duration`, at rest between them."""
        times, knots = [0.0], [np.array([self.start, *np.zeros((2, len(self.start)))])]
        for start, motion, _ in self.motions:
            first = int(start < times[-1] + 0.5 * TICK)
            times += (start + motion.times[first:]).tolist()
            knots += list(motion.knots[first:])
        if duration > times[-1] + 0.5 * TICK:
            times, knots = [*times, duration], [*knots, knots[-1]]
        return Trajectory(np.array(times), np.array(knots))


def schedule(arms: Sequence[Arm]) -> None:
    """Gives each arm that has segments its `motions`, or a `failure`."""
    for arm in arms:
        for other in _others(arm, arms) if arm.segments else ():
            for part in pairs.held_by_both(arm.rest, other.rest):
                arm.failure = f"'{other.name}' holds '{part}' too"
    pending = [arm for arm in arms if arm.segments and not arm.failure]
    deciding, asides = set(pending), dict.fromkeys(pending, 0)
    while pending:
        blocked, is_first_round = dict[Arm, Way[MotionResult]](), bool(deciding)
        for arm in pending:
            deciding.discard(arm)
            with arm.in_scene():
                way = find_way(_surroundings(arm, arms, deciding), arm)
            if way.blockers:
                blocked[arm] = way
            elif way.sweep:
                _book(arm, arms, way.plan, way.sweep)
            else:
                arm.failure = way.plan.message
        is_stuck = len(blocked) == len(pending) and not is_first_round
        pending = list(blocked)
        if is_stuck and (aside := _make_room(arms, blocked, asides)):
            pending.sort(key=lambda arm: arm is aside)  # The others go first.
        elif is_stuck:
            for arm, way in blocked.items():
                names = [f"'{_others(arm, arms)[index].name}'" for index in way.blockers]
                arm.failure = f"{' and '.join(names)} {'are' if names[1:] else 'is'} in the way"
            return


def _others(arm: Arm, arms: Sequence[Arm]) -> list[Arm]:
    return [other for other in arms if other is not arm]


def _surroundings(arm: Arm, arms: Sequence[Arm], deciding: Collection[Arm] = ()) -> Surroundings:
    scene = arm.planner.collisions
    assert scene
    neighbours = []
    for other in _others(arm, arms):
        names = pairs.borrowed(arm.scene, arm.world, other.outline)
        names += pairs.borrowed(other.scene, other.world, arm.outline)
        contents = other.scene.contents
        touches = {x: pairs.may_touch(x, other.outline, contents, other.world) for x in names}
        each = Neighbour(other.name, other.rest, is_deciding=other in deciding, touches=touches)
        for last in other.motions[-1:]:
            each = each._replace(way=last.sweep, leaves=last.leaves - arm.ends_at)
        neighbours.append(each)
    around = Surroundings(scene, arm.outline, arm.base, neighbours, arm.recent)
    return around.for_margin(least_margin(scene, arm.segments))


def _book(arm: Arm, arms: Sequence[Arm], plan: MotionResult, sweep: Sweep) -> None:
    """Starts a motion so late that it enters each place only after the earlier ones have left."""
    assert plan.trajectory and arm.planner.collisions
    start, enters = arm.ends_at, np.append(0.0, sweep.times[:-1])
    for earlier in (motion for other in _others(arm, arms) for motion in other.motions):
        mask = pairs.checked(sweep.capsules, earlier.sweep.capsules, pairs.NONE, False)
        last = sweep.conflicts(earlier.sweep, mask, arm.planner.collisions.margin)
        start = (earlier.leaves[last] - enters)[last >= 0].max(initial=start)
    arm.motions.append(Timed(TICK * math.ceil(start / TICK - 1e-6), plan.trajectory, sweep))
    arm.rest = Sweep(arm.outline, plan.trajectory.knots[-1:, 0], arm.base)


def _make_room(
    arms: Sequence[Arm], blocked: Mapping[Arm, Way[MotionResult]], asides: dict[Arm, int]
) -> Arm | None:
    """Has one of some arms that wait for each other step aside, and returns it if one can."""

    def waits_for(arm: Arm) -> list[Arm]:
        return [_others(arm, arms)[i] for i in blocked[arm].blockers] if arm in blocked else []

    for arm, (_, own, *_) in blocked.items():
        first = arm.segments[0]
        may_leave = isinstance(first, ToPose | ToJoints) and asides[arm] < MOST_ASIDES
        if not (own and may_leave and in_cycle(arm, waits_for)):
            continue
        ways = (
            (i, blocked[x].sweep) for i, x in enumerate(_others(arm, arms)) if arm in waits_for(x)
        )
        around = _surroundings(arm, arms)
        with arm.in_scene(), around.seeing():
            for q in places_aside(around, own, [(i, sweep) for i, sweep in ways if sweep]):
                plan, sweep = arm.plan(ASIDE_TIMEOUT, [ToJoints(q, **segment_limits(first))])
                if sweep:
                    _book(arm, arms, plan, sweep)
                    asides[arm] += 1
                    return arm
    return None
