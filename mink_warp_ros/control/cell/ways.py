"""What a worker does for a move in a cell: it plans among the neighbours, or makes room."""

import math
from typing import NamedTuple

from mink_warp_ros.control.moves.plans import Aside, Passage, Plan, PlanRequest
from mink_warp_ros.control.moves.route_planning import RoutePlanner
from mink_warp_ros.control.moves.time_scaling import Leg, Route
from mink_warp_ros.control.output.splicing import beginning_at
from mink_warp_ros.planning.cell.routing import ASIDE_TIMEOUT, find_way, places_aside
from mink_warp_ros.planning.cell.surroundings import Surroundings
from mink_warp_ros.planning.cell.sweep import Sweep, swept
from mink_warp_ros.planning.result import NotPlanned
from mink_warp_ros.planning.sequence.segments import ToJoints
from mink_warp_ros.trajectory import Trajectory

_INTO_FREE = 1e-3  # s of a plan by which a stop lies inside a free segment


class _Attempts(NamedTuple):
    """A request, as `find_way` takes it."""

    routes: RoutePlanner
    around: Surroundings
    request: PlanRequest

    def plan(self, timeout: float | None) -> tuple[Plan, Sweep | None]:
        plan = self.routes.plan(self.request._replace(timeout=timeout))
        return plan, self.swept(plan) if plan.legs else None

    def is_clear(self, plan: Plan) -> bool:
        q, is_clear = self.request.q, self.routes.is_clear
        return all(is_clear(route, q, progress, math.inf) for route, progress in plan.legs)

    def swept(self, plan: Plan) -> Sweep:
        curves = [_onwards(*leg) for leg in plan.legs]
        return swept(self.around.outline, curves, self.request.q, self.around.base)


def find(around: Surroundings, routes: RoutePlanner, request: PlanRequest) -> Plan:
    """Returns the plan of the request's stage, with its `Passage`."""
    goal, stage = request.goal, request.stage
    assert stage
    parts = {part for segment in goal.segments if (part := getattr(segment, "part", None))}
    way = find_way(
        around,
        _attempts(around, routes, request),
        parts,
        waits_at_start=bool(request.points),
        may_go_round=request.rates is None and any(map(goal.is_free, stage.moves)),
    )
    return way.plan._replace(passage=way.sweep and Passage(way.sweep, way.delay, way.blockers))


def preview(around: Surroundings, routes: RoutePlanner, request: PlanRequest) -> Plan:
    """Returns a plan that is clear of where the neighbours will rest."""
    with around.at_rest():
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
    with around.at_rest():
        if request.is_free:
            plan = _aside(attempts, wish.passage.sweep, wanted)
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


def _aside(attempts: _Attempts, own: Sweep, wanted: list[tuple[int, Sweep]]) -> Plan | None:
    routes, around, request = attempts
    group = around.outline.group
    for q in places_aside(around, own, wanted):
        goal = request.goal.with_segment(ToJoints(dict(zip(group.names, q[group.entries]))))
        changes = {"goal": goal, "stage": goal.stages(group.names)[0], "timeout": ASIDE_TIMEOUT}
        if (plan := routes.plan(request._replace(course=None, place=None, **changes))).legs:
            return plan._replace(aside=Aside(request.course, request.place))
    return None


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
