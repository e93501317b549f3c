"""What a worker does for a move in a cell: it plans among the neighbours, or makes room for them."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mink_warp_ros.collision import CollisionScene
from mink_warp_ros.control.moves.plans import Plan, PlanRequest
from mink_warp_ros.control.moves.route_planning import RoutePlanner
from mink_warp_ros.control.moves.time_scaling import Route
from mink_warp_ros.planning.cell.routing import Way, at_rest, find_way, places_aside
from mink_warp_ros.planning.cell.surroundings import Surroundings
from mink_warp_ros.planning.cell.sweep import Sweep, sample_times
from mink_warp_ros.planning.result import NotPlanned
from mink_warp_ros.planning.sequence.segments import ToJoints
from mink_warp_ros.trajectory import Trajectory

_TRIED_PLACES = 8
_ASIDE_TIMEOUT = 0.1  # s of planning for each
_INTO_FREE = 1e-3  # s of a plan by which a stop lies inside a free segment


class Passage(NamedTuple):
    """A worker's answer in a cell.

    Attributes:
        left_at: If the way only makes room: the time of `stage_route` that the move goes on from.
    """

    way: Way[Plan]
    left_at: float | None = None
    stage_route: Route | None = None


class WayPlanner:
    """Answers one request among these neighbours. It is the `Attempts` of `find_way`."""

    def __init__(
        self,
        routes: RoutePlanner,
        scene: CollisionScene,
        around: Surroundings,
        request: PlanRequest,
    ) -> None:
        self._routes, self._scene, self._around = routes, scene, around
        self._request = request._replace(q=around.with_mates_at_rest(request.q))

    def find(self) -> Passage:
        """Returns the way to the end of the request's stage."""
        request = self._request
        goal, stage = request.goal, request.stage
        assert stage
        parts = {part for segment in goal.segments if (part := getattr(segment, "part", None))}
        way = find_way(
            self._scene,
            self._around,
            self,
            parts,
            waits_at_start=bool(request.points),
            # A start in motion has no time for that, and a later stage would keep to its path.
            may_go_round=request.rates is None and request.is_free and any(map(goal.is_free, stage.moves)),
        )
        return Passage(way)

    def preview(self) -> Plan:
        """Returns a plan that is clear of where the neighbours will rest."""
        with self._scene.as_in(at_rest(self._scene, self._around)):
            return self._routes.plan(self._request)

    def give_way(self, wish: Way[Plan], wanted: list[tuple[int, Sweep]]) -> Passage | None:
        """Returns a motion that makes room for the ways of others, or None if none is found.

        An arm on a line first follows its own way as far as it must.
        """
        assert wish.sweep
        with self._scene.as_in(at_rest(self._scene, self._around)):
            if not self._request.is_free:
                return self._to_free_segment(wish.plan)
            start = replace(self._request.goal, segments=[ToJoints({})])
            places = places_aside(self._scene, self._around, wish.sweep, wanted)
            for q in places[:_TRIED_PLACES]:
                group = self._around.outline.group
                goal = start.with_segment(ToJoints(dict(zip(group.names, q[group.entries]))))
                stage, *_ = goal.stages(group.names)
                request = self._request._replace(
                    goal=goal, stage=stage, course=None, place=None, timeout=_ASIDE_TIMEOUT
                )
                if (plan := self._routes.plan(request)).legs:
                    return Passage(Way(plan, self._swept(plan)), math.nan)
        return None

    def plan(self, timeout: float | None) -> tuple[Plan, Sweep | None]:
        plan = self._routes.plan(self._request._replace(timeout=timeout))
        return plan, self._swept(plan) if plan.legs else None

    def is_clear(self, plan: Plan) -> bool:
        q, is_clear = self._request.q, self._routes.is_clear
        return all(is_clear(route, q, progress, math.inf) for route, progress in plan.legs)

    def _to_free_segment(self, wish: Plan) -> Passage | None:
        """Returns the start of a way, with a stop where the arm may first leave it."""
        stage, course, (route, progress), *_ = self._request.stage, wish.course, *wish.legs
        assert stage and course
        times = (route.plan.times[:-1] + _INTO_FREE).tolist()
        until = next((time for time in times if course.is_free_at(stage, time)), None)
        if until is None or progress or len(wish.legs) > 1:
            return None
        try:
            plan = self._routes.shortened(self._request, wish, until)
        except NotPlanned:
            return None
        return Passage(Way(plan, self._swept(plan)), until, route)

    def _swept(self, plan: Plan) -> Sweep:
        outline = self._around.outline
        curves = [_onwards(route.plan, progress) for route, progress in plan.legs]
        times, step = sample_times(curves, outline.levers)
        positions, begin = np.empty((len(times), len(outline.levers))), 0.0
        for curve in curves:
            first = min(int(times.searchsorted(begin)), len(times) - 1)
            positions[first:] = curve.at(times[first:] - begin + curve.times[0])[0]
            begin += curve.duration
        q = outline.group.configurations(positions, self._request.q)
        return Sweep(outline, q, self._around.base, step, times, outline.coarse)


def offsets(plan: Plan) -> dict[Route, float]:
    """Returns for each of a plan's routes the time of its sweep at which the route's own is 0."""
    found, begin = {}, 0.0
    for route, progress in plan.legs:
        found[route] = begin - progress
        begin += route.duration - progress
    return found


def _onwards(plan: Trajectory, time: float) -> Trajectory:
    """Returns a plan's cubics from that time on, as a controller interpolates them."""
    curve = Trajectory(plan.times, plan.knots[:, :2])
    if not time:
        return curve
    later = plan.times.searchsorted(time + 1e-6)
    first = np.stack(curve.at(time)[:2], axis=1)
    return Trajectory(np.append(time, plan.times[later:]), np.concatenate([first, curve.knots[later:]]))
