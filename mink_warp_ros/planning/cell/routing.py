"""Finds one arm's way among its neighbours: round their plans or after them, whichever is sooner.

A way is proved clear of where the others will rest. So it is certain to come free, if it only waits
for plans that were made before it. The estimates of time choose a way, and never make one safe.
"""

import math
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from ...collision import CollisionScene
from . import pairs
from .surroundings import Surroundings
from .sweep import Sweep

WORTH_A_DETOUR = 0.15  # s of waiting
_SEARCH_SHARE, _LONGEST_SEARCH = 0.1, 0.1  # of that wait, and in seconds, to look for a detour
MOST_ASIDES = 5  # times that an arm makes room, on the way to one goal
ASIDE_TIMEOUT = 0.1  # s of planning for each place that it tries
_END = 2e-3  # s of a plan that stand for its start, or for its goal
_TRIED_PLACES = 8
_PLACES = 384  # random configurations, among which a place to step aside to is chosen
_ROOM = 0.01  # m beyond the margin that such a place leaves
_ALWAYS = 0.9  # the share of those places at which a link is in the way, if it cannot get out of it
_STILL_IN_THE_WAY = (
    10.0  # rad of detour that are worth it, to free a whole way and not just its goal
)
_STRIDES = (0.1, 1.2)  # rad or m: the least and the most spread of those about the arm

Plan = TypeVar("Plan")
Arm = TypeVar("Arm", bound=Hashable)


class Attempts(Protocol[Plan]):
    """One arm's request. Both methods work in the scene that the calling thread sees."""

    def plan(self, timeout: float | None) -> tuple[Plan, Sweep | None]:
        """Returns a plan with its coarse sweep, or a failure with None."""

    def is_clear(self, plan: Plan, since: float, until: float) -> bool:
        """Returns whether one of those plans is proved clear, between two times of its sweep."""


class Way(NamedTuple, Generic[Plan]):
    """The answer to a request. It has no `sweep` if the goal would fail with no neighbour too."""

    plan: Plan
    sweep: Sweep | None = None
    delay: float = 0.0  # seconds that it is expected to wait
    blockers: tuple[int, ...] = ()  # the neighbours that rest in its way. It must then not run.
    edge: int = 0  # the first sample that it has to wait for


def find_way(
    around: Surroundings,
    attempts: Attempts[Plan],
    parts: Collection[str] = (),
    *,
    waits_at_start: bool = False,
    may_go_round: bool = True,
) -> Way[Plan]:
    """Returns the way that should arrive first, or else the one that the arm would take alone.

    Args:
        parts: Those that the goal names. A neighbour may be holding one.
        waits_at_start: The arm cannot wait on its way, so it sets off once all of that is free.
    """
    with around.seeing((), parts):
        plan, sweep = attempts.plan(None)
    if sweep is None:
        return Way(plan)
    if near := around.resting_near(sweep):
        around, plan, sweep, blockers = _past_rests(around, attempts, parts, near, plan, sweep)
        if blockers:
            return Way(plan, sweep, math.inf, blockers)

    delays = around.delays(sweep, waits_at_start)
    way = _delayed(plan, sweep, delays)
    # No detour avoids a neighbour that passes through the start or the goal.
    is_avoidable = np.isinf(delays[:, [0, -1]]).all(axis=1)
    gain = way.delay - delays[~is_avoidable].max(initial=0.0)
    if not may_go_round or gain < WORTH_A_DETOUR:
        return way
    avoided = [i for i, each in enumerate(around.neighbours) if is_avoidable[i] and each.way]
    with around.seeing(), around.seeing_ways(avoided):
        plan, sweep = attempts.plan(min(_SEARCH_SHARE * gain, _LONGEST_SEARCH))
    if sweep is None or sweep.times[-1] >= _arrival(way):
        return way
    detour = _delayed(plan, sweep, around.delays(sweep, waits_at_start))
    return min(way, detour, key=_arrival)


def _past_rests(
    around: Surroundings,
    attempts: Attempts[Plan],
    parts: Collection[str],
    near: list[int],
    wish: Plan,
    sweep: Sweep,
) -> tuple[Surroundings, Plan, Sweep, tuple[int, ...]]:
    """Returns a plan that is clear of the neighbours' rests, or else the wish and its blockers.

    Those are the neighbours on its goal or, if there is none, on its way.
    """
    duration = sweep.times.item(-1)

    def blockers(suspects: list[int], since: float, until: float) -> tuple[int, ...]:
        def blocks(index: int) -> bool:
            with around.seeing([index], parts):
                return not attempts.is_clear(wish, since, until)

        return tuple(filter(blocks, suspects))

    on_goal = blockers(around.resting_near(sweep, slice(-1, None)), duration - _END, duration)
    if any(around.neighbours[index].is_busy for index in on_goal):
        return around, wish, sweep, on_goal  # Another solution of a pose seldom gets round an arm.
    with around.seeing():
        if not on_goal and attempts.is_clear(wish, 0.0, duration):
            return around, wish, sweep, ()
    if deciding := [index for index in near if around.neighbours[index].is_deciding]:
        return around, wish, sweep, tuple(deciding)  # A way round them might be a needless one.
    at_start = blockers(around.resting_near(sweep, slice(1)), 0.0, _END)
    around = around.with_floor(0.0, at_start)  # An arm that is too near already may leave.
    with around.seeing():
        plan, found = attempts.plan(None)
    if found:
        return around, plan, found, ()
    # With no blocker, the failure lies in a later stage. By then the neighbours will have moved.
    return around, wish, sweep, on_goal or blockers(near, 0.0, duration)


def places_aside(
    around: Surroundings, own: Sweep, wanted: Sequence[tuple[int, Sweep]]
) -> np.ndarray:
    """Returns a few configurations that leave others their ways, those of the least detour first.

    Args:
        own: The way that the arm would take alone.
        wanted: Neighbours' indices, each with the way that it would take alone.
    """
    scene, outline, rng = around.scene, around.outline, np.random.default_rng(0)
    group, q = outline.group, own.q[0]
    start, goal = own.q[[0, -1]][:, group.entries]
    lower, upper = np.array([each[1:3] for each in group.ranges]).T
    steps = rng.normal(size=(_PLACES, len(start))) * rng.uniform(*_STRIDES, (_PLACES, 1))
    # A third move only the first joint, and some only one other: that may keep a tool level.
    steps[::3, 1:] = 0.0
    steps[1::6] *= np.eye(len(start))[rng.integers(len(start), size=len(steps[1::6]))]
    places = np.clip(start + steps, lower + 1e-3, upper - 1e-3)
    rows = group.configurations(places, q)
    shapes = Sweep(outline, rows, around.base, capsules=outline.coarse)
    is_free = scene.clearance(rows, stretched=True, joints=group.names) >= 0.9 * scene.margin
    detours = 2.0 * abs(places - start).max(axis=1) + abs(places - goal).max(axis=1)
    for index, way in wanted:
        mask = pairs.checked(shapes.capsules, way.capsules, around.neighbours[index].exempt, False)
        within = scene.margin + _ROOM
        on_goal, on_way = (
            shapes.gaps(way, mask, within, samples) < within - 1e-6
            for samples in (slice(-1, None), slice(None))
        )
        can_leave = on_way.mean(axis=0) < _ALWAYS  # A shoulder cannot, so the other must go round.
        is_free &= ~on_goal[:, can_leave].any(axis=1)
        detours += _STILL_IN_THE_WAY * on_way[:, can_leave].any(axis=1)
    rows, detours = rows[is_free], detours[is_free]
    return rows[np.argsort(detours)[:_TRIED_PLACES]]


def in_cycle(arm: Arm, waits_for: Callable[[Arm], Iterable[Arm]]) -> set[Arm]:
    """Returns the arms that wait for this one while it waits for them, directly or not."""

    def awaited(start: Arm) -> set[Arm]:
        found, todo = set[Arm](), [start]
        while todo:
            new = set(waits_for(todo.pop())) - found
            found |= new
            todo += new
        return found

    return {other for other in awaited(arm) if arm in awaited(other)}


def _delayed(plan: Plan, sweep: Sweep, delays: np.ndarray) -> Way[Plan]:
    edge = int(np.isfinite(delays).any(axis=0).argmax())
    return Way(plan, sweep, delays.max(initial=0.0), edge=edge)


def least_margin(scene: CollisionScene, segments: Iterable[object]) -> float:
    """Returns the least metres that a segment keeps: its own margin, or else the scene's."""
    return float(min(getattr(each, "margin", None) or scene.margin for each in segments))


def segment_limits(segment: object) -> dict[str, Any]:
    """Returns a moving segment's own limits, which also hold for a way that leaves it."""
    names = "speed", "speed_scale", "acceleration_scale", "keep_level", "margin"
    return {name: getattr(segment, name) for name in names}


def _arrival(way: Way[Plan]) -> float:
    assert way.sweep
    return float(way.sweep.times[-1]) + way.delay
