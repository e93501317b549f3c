"""What a worker does for a move in a cell: it plans among the neighbours, or makes room."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from mink_warp_ros.control.moves.plans import Aside, Passage, Plan, PlanRequest
from mink_warp_ros.control.moves.route_planning import RoutePlanner
from mink_warp_ros.control.moves.time_scaling import Leg, Route
from mink_warp_ros.control.output.splicing import beginning_at
from mink_warp_ros.planning.cell.routing import (
    ASIDE_TIMEOUT,
    Way,
    find_way,
    places_aside,
    segment_limits,
)
from mink_warp_ros.planning.cell.surroundings import Surroundings
from mink_warp_ros.planning.cell.sweep import Sweep, swept
from mink_warp_ros.planning.result import NotPlanned
from mink_warp_ros.planning.sequence.segments import ToJoints
from mink_warp_ros.trajectory import Trajectory

_WORTH_A_STOP = 0.4  # s of a way that a driver must be able to cover, and of the wait after it
_BEFORE_EDGE = 3  # samples
_INTO_FREE = 1e-3  # s of a plan by which a stop lies inside a free segment


class _Attempts(NamedTuple):
    """A request, as `find_way` takes it."""

    routes: RoutePlanner
    around: Surroundings
    request: PlanRequest

    def plan(self, timeout: float | None) -> tuple[Plan, Sweep | None]:
        plan = self.routes.plan(self.request._replace(timeout=timeout))
        return plan, self.swept(plan) if plan.legs else None

    def is_clear(self, plan: Plan, since: float, until: float) -> bool:
        q, begins = self.request.q, offsets(plan)
        spans = ((r, max(since - begins[r], at), until - begins[r]) for r, at in plan.legs)
        return all(self.routes.is_clear(route, q, *span) for route, *span in spans)

    def swept(self, plan: Plan) -> Sweep:
        curves = [_onwards(*leg) for leg in plan.legs]
        return swept(self.around.outline, curves, self.request.q, self.around.base)


def find(around: Surroundings, routes: RoutePlanner, request: PlanRequest) -> Plan:
    """Returns the plan of the request's stage, with its `Passage`."""
    goal, stage = request.goal, request.stage
    assert stage
    parts = {part for segment in goal.segments if (part := getattr(segment, "part", None))}
    attempts = _attempts(around, routes, request)
    way = find_way(
        around,
        attempts,
        parts,
        waits_at_start=bool(request.points),
        may_go_round=request.rates is None and any(map(goal.is_free, stage.moves)),
    )
    if request.points and (plan := _to_edge(attempts, way)):
        return plan._replace(passage=Passage(attempts.swept(plan)))
    if way.sweep is None:
        return way.plan
    return way.plan._replace(passage=Passage(way.sweep, way.delay, way.blockers))


def preview(around: Surroundings, routes: RoutePlanner, request: PlanRequest) -> Plan:
    """Returns a plan that is clear of where the neighbours will rest."""
    with around.seeing():
        return routes.plan(_attempts(around, routes, request).request)


def give_way(
    around: Surroundings,
    wish: Plan,
    wanted: list[tuple[int, Sweep]],
    routes: RoutePlanner,
    request: PlanRequest,
) -> Plan:
    """Returns a motion that makes room for the `wanted` ways. Failing that, it returns the `wish`.

    An arm on a line first follows the way that it wishes for, as far as it must.
    """
    assert wish.passage
    attempts = _attempts(around, routes, request)
    with around.seeing():
        if request.is_free:
            plan = _aside(attempts, places_aside(around, wish.passage.sweep, wanted))
        else:
            plan = _to_free_segment(attempts, wish)
    if plan is None:
        return wish._replace(passage=wish.passage._replace(is_cornered=True))
    return plan._replace(passage=Passage(attempts.swept(plan)))


def offsets(plan: Plan) -> dict[Route, float]:
    """Returns for each of a plan's routes the time of its sweep at which the route's own is 0."""
    found, begin = {}, 0.0
    for route, progress in plan.legs:
        found[route] = begin - progress
        begin += route.duration - progress
    return found


def _attempts(around: Surroundings, routes: RoutePlanner, request: PlanRequest) -> _Attempts:
    return _Attempts(routes, around, request._replace(q=around.with_mates_at_rest(request.q)))


def _aside(attempts: _Attempts, places: Iterable[np.ndarray]) -> Plan | None:
    """Returns a plan to the first of some configurations that has one. The move then goes on."""
    routes, around, request = attempts
    group = around.outline.group
    for q in places:
        way = ToJoints(dict(zip(group.names, q[group.entries])), **_options(request))
        goal = request.goal.with_segment(way)
        own = request._replace(goal=goal, stage=goal.stages(group.names)[0], timeout=ASIDE_TIMEOUT)
        if (plan := routes.plan(own._replace(course=None, place=None))).legs:
            return plan._replace(aside=Aside(request.course, request.place))
    return None


def _options(request: PlanRequest) -> dict[str, Any]:
    """Returns the limits of the segment that is under way."""
    course, stage, place = request.course, request.stage, request.place
    index = course.segment_at(stage, place.progress if place else 0.0) if course and stage else 0
    return segment_limits(request.goal.segments[index])


def _to_edge(attempts: _Attempts, way: Way[Plan]) -> Plan | None:
    """Returns a plan to where a way has to wait, if that is sooner than to wait at its start.

    A driver's goal must be free as a whole, so it cannot wait on its way as a stream does.
    """
    request, sweep, course = attempts.request, way.sweep, way.plan.course
    sample = way.edge - _BEFORE_EDGE
    if not (sweep and course and request.stage and sample > 0 and request.rates is None):
        return None
    time, (_, start) = sweep.times.item(sample), way.plan.legs[-1]
    first, last = (course.segment_at(request.stage, start + each) for each in (0.0, time))
    is_free = request.is_free and first == last and request.goal.is_free(first)
    if not is_free or min(time, way.delay) < _WORTH_A_STOP:
        return None
    with attempts.around.seeing():
        return _aside(attempts, [sweep.q[sample]])


def _to_free_segment(attempts: _Attempts, wish: Plan) -> Plan | None:
    """Returns the start of a way, with a stop where the arm may first leave it."""
    stage, course, (route, progress) = attempts.request.stage, wish.course, wish.legs[-1]
    assert stage and course
    times = (route.plan.times[:-1] + _INTO_FREE).tolist()
    until = next((time for time in times if course.is_free_at(stage, time)), None)
    if until is None or progress:
        return None
    try:
        plan = attempts.routes.shortened(attempts.request, wish, until)
    except NotPlanned:
        return None
    return plan._replace(aside=Aside(course, Leg(route, until)))


def _onwards(route: Route, time: float) -> Trajectory:
    """Returns a route's cubics from that time on, as a controller interpolates them."""
    curve = Trajectory(route.plan.times, route.plan.knots[:, :2])
    return beginning_at(curve, time) if time else curve
