"""What a worker does for a move: it plans a goal or its rest, and proves a stage's route again.

A `Route` is a planned trajectory with its *stretches*: the parts between the poses that the user
chose, near which it may be inside a margin. They are needed to prove it again by the same rules.
"""

import math
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mink_warp_ros.control.drivers.driver import FEW_POINTS
from mink_warp_ros.control.moves.given.margins import Blocked
from mink_warp_ros.control.moves.given.routes import GivenRoutes
from mink_warp_ros.control.moves.goal import LEAD_IN, LONGEST_WAIT, GivenTrajectory, Stage
from mink_warp_ros.control.moves.planner_calls import PlannerCalls
from mink_warp_ros.control.moves.plans import Course, Plan, PlanRequest, assumptions
from mink_warp_ros.control.moves.time_scaling import Leg, Route
from mink_warp_ros.control.moves.whole import FIT_TOLERANCE, Whole, as_it_is, refitted
from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.control.settings import Settings
from mink_warp_ros.model.joints import HINGE
from mink_warp_ros.planning.assumptions import Assumed
from mink_warp_ros.planning.kernel.blend_timing import TICK
from mink_warp_ros.planning.kernel.layout import MAX_KNOTS
from mink_warp_ros.planning.planner import MotionPlanner
from mink_warp_ros.planning.result import FOUND, MotionResult, NotPlanned, PlanStatus
from mink_warp_ros.planning.sequence.segments import Moving
from mink_warp_ros.planning.stretches import USUAL, Planned, stretches_of, under_way
from mink_warp_ros.trajectory import SAME_TIME, Trajectory
from mink_warp_ros.transforms import compose, inverse

LOOK_AHEAD = 2.0  # seconds of a plan, beyond the stop, that are checked for new obstacles
# After a change to the scene, a route counts as clear if it keeps this share of its planned
# clearance. Noise in a cloud then causes no replanning. With less, a tick's proof would fail.
CLEARANCE_SHARE = 0.9
SAME_PLACE = 1e-9  # rad or m: rounding

_SLIP = 5e-4, 5e-3  # m and rad by which a grasp may differ from its plan, and not change the place
_UNDER_WAY = 1e-6  # seconds into a route that begins in motion, from which a robot at rest joins it


class _Refused(NotPlanned):
    """No motion was found for the segment of the index `segment`."""

    def __init__(self, status: PlanStatus, message: str, segment: int | None) -> None:
        super().__init__(status, message)
        self.segment = segment


class RoutePlanner:
    """Answers plan requests with a `MotionPlanner`. It needs `configure` first."""

    def __init__(self, robot_model: RobotModel, planner: MotionPlanner) -> None:
        self._robot_model, self._planner, self._scene = robot_model, planner, planner.collisions
        self._addresses = np.array(robot_model.addresses)
        self._calls = PlannerCalls(planner)
        self._given = GivenRoutes(robot_model, planner, self._calls)

    def configure(self, settings: Settings, bounds: np.ndarray) -> None:
        """Applies settings, and the limits of `MovePlanner.bounds`, to later plans."""
        self._calls.configure(settings)
        self._bounds = bounds

    def plan(self, request: PlanRequest) -> Plan:
        """Returns the plan, or why there is none."""
        segment = request.goal.segments[0]
        try:
            if request.course:
                plan = self._continued(request, request.course)
            elif isinstance(segment, GivenTrajectory):
                plan = self._of_given(request, segment)
            else:
                plan = self._planned(request, self._calls.through(request))
            if request.points and plan.legs:
                return plan._replace(whole=self._as_one(request, plan.legs))
            return plan
        except Exception as error:  # Whatever it is, it must end the move and not the node.
            status = getattr(error, "status", PlanStatus.CANNOT_FOLLOW)
            is_blocked = isinstance(error, Blocked) or isinstance(error.__context__, Blocked)
            failed = getattr(error, "segment", None)
            return Plan(None, [], str(error), status, failed_segment=failed, is_blocked=is_blocked)

    def is_clear(self, route: Route, q: np.ndarray, since: float, until: float) -> bool | None:
        """Returns `_is_clear` for a route, with the other joints as in q."""
        return self._is_clear(self._in_model(route, q), since, until)

    def is_step_clear(self, course: Course, index: int) -> bool | None:
        """Returns `_is_clear` for the step of that index, as the course has planned it."""
        assert course.motion and isinstance(course.motion.trajectory, Planned)
        begin = course.times[index - 1] if index else 0.0
        return self._is_clear(course.motion.trajectory, begin + SAME_TIME, course.times[index])

    def shortened(self, request: PlanRequest, plan: Plan, until: float) -> Plan:
        """Returns a plan that stops at that time of its last leg, which must begin at its start.

        Raises:
            NotPlanned: It cannot be timed, or is not clear.
        """
        route = plan.legs[-1].route
        points = request.points or MAX_KNOTS
        backwards = Leg(Route(_reversed(route.plan), ()), route.duration - until)
        fit = self._refitted([backwards], points)  # It speeds up from rest, where this will stop.
        forwards, passed = _reversed(fit.route.plan), route.duration - fit.progress[::-1]
        kept = route.stretches[: under_way(route.stretches, until) + 1]
        stretches = (s.ending(float(np.interp(s.until, passed, forwards.times))) for s in kept)
        legs = [*plan.legs[:-1], Leg(Route(forwards, tuple(stretches)))]
        if not all(self.is_clear(leg.route, request.q, 0.0, math.inf) for leg in legs):
            raise Blocked(PlanStatus.NO_WAY_FOUND, "its path is not clear of obstacles")
        return plan._replace(
            legs=legs, whole=self._as_one(request, legs) if request.points else None
        )

    def _is_clear(self, motion: Planned, since: float = 0, until: float = math.inf) -> bool | None:
        """Whether a motion keeps `CLEARANCE_SHARE` between two times, or None if time ran out.

        A pair may be as near as at its two ends or, if an obstacle has come close to the robot, as
        at `since`.
        """
        between = max(since, 0.0), min(until, motion.duration)
        if self._scene is None or between[1] - between[0] < 1e-6:
            return True
        prove = partial(self._planner.is_clear, motion, between=between, timeout=LONGEST_WAIT)
        is_clear = prove(margin_scale=CLEARANCE_SHARE)
        if is_clear is False and since > 0:
            return prove(motion.at(since)[0][0], margin_scale=CLEARANCE_SHARE)
        return is_clear

    def _under(self, assumed: Assumed | None) -> AbstractContextManager[Any]:
        """Opens a block in which this thread sees the scene with a stretch's contacts allowed."""
        scene = self._scene
        return scene.as_in(self._planner.scene_under(assumed)) if scene else nullcontext()

    def _in_model(self, route: Route, q: np.ndarray) -> Planned:
        """Returns a route as a motion of the whole model, whose other joints are as in q."""
        knots = self._robot_model.group.whole_knots(route.plan.knots, q)
        return Planned(route.plan.times, knots, route.stretches)

    def _route(self, motion: Trajectory) -> Route:
        """Returns the commanded joints' part of a motion of the whole model."""
        plan = Trajectory(motion.times, motion.knots[..., self._addresses])
        return Route(plan, stretches_of(motion))

    def _stage_route(self, course: Course, stage: Stage) -> Route:
        """Returns a stage's part of a plan, from time 0.

        It keeps the contacts that the plan allows. Parts and grippers count as they really are.
        """
        assert course.motion and course.motion.trajectory
        plan, (begin, end) = course.trajectory, course.interval(stage)
        first, last = plan.times.searchsorted([begin - SAME_TIME, end - SAME_TIME]).tolist()
        own = Trajectory(plan.times[first : last + 1] - begin, plan.knots[first : last + 1])
        stretches = stretches_of(course.motion.trajectory, -begin)
        ends = [each.until for each in stretches]
        first, last = np.searchsorted(ends, [SAME_TIME, end - begin - SAME_TIME]).tolist()
        kept = stretches[min(first, last) : last + 1]
        live = (
            each._replace(assumed=each.assumed and each.assumed.contacts_only()) for each in kept
        )
        return Route(own, tuple(live))

    def _as_one(self, request: PlanRequest, legs: list[Leg]) -> Whole:
        """Returns legs as one trajectory for the drivers, which is proved clear."""
        goal, points = request.goal, request.points
        if request.rates is not None or (len(goal.segments) == 1 and goal.is_free(0)):
            points = min(points, FEW_POINTS)  # More would delay a replacement, or a plain move.
        if whole := as_it_is(legs, self._bounds[2:], points):
            return whole
        if request.rates is not None:
            raise NotPlanned(PlanStatus.CANNOT_STOP, "the controller can run it only from rest")
        whole = self._refitted(legs, points)
        motion = self._in_model(whole.route, request.q)
        since = 1e-9 if legs[-1].progress else 0.0  # A pair may then be as near as it is now.
        if not self._is_clear(motion, since):
            cause = f"the path is not clear once it is cut to {points} points"
            raise NotPlanned(PlanStatus.CANNOT_FOLLOW, cause)
        return whole

    def _refitted(self, legs: list[Leg], points: int) -> Whole:
        robot_model = self._robot_model
        length = max(chain.length for chain in robot_model.chains)
        levers = np.array([length if j.type == HINGE else 1.0 for j in robot_model.group.joints])
        return refitted(legs, self._bounds[:2], self._bounds[2:], points, FIT_TOLERANCE / levers)

    def _check_later_stages(self, request: PlanRequest, course: Course) -> None:
        """Raises now, and not with a part in the hand, if a stage is too long for the drivers."""
        for stage in request.goal.stages(self._robot_model.joints)[1:]:
            first, last = course.trajectory.times.searchsorted(course.interval(stage)).tolist()
            if last - first >= request.points:
                try:
                    self._refitted([Leg(self._stage_route(course, stage))], request.points)
                except NotPlanned as failure:
                    cause = f"from segment {stage.moves.start} on, {failure}"
                    raise _Refused(failure.status, cause, stage.moves.start) from None

    def _continued(self, request: PlanRequest, course: Course) -> Plan:
        """Returns a plan that keeps to a course if it can or must, or else replaces its rest."""
        stage = request.stage
        assert stage
        leg = request.place or Leg(self._stage_route(course, stage))
        if request.is_free and request.place:
            return self._resumed(request, course, leg)
        ahead = range(course.segment_at(stage, leg.progress) + 1, stage.moves.stop)
        try:
            if not self._has_slipped(request, course, stage):
                return Plan(course, self._rejoined(request, leg))
        except NotPlanned as failure:
            goes_round = isinstance(failure, Blocked) and any(map(request.goal.is_free, ahead))
            if not (request.is_free or goes_round):
                raise
            return self._resumed(request, course, leg)
        return self._resumed(request, course, leg)

    def _has_slipped(self, request: PlanRequest, course: Course, stage: Stage) -> bool:
        """Whether a stage has poses of a part that lies otherwise in the hand than planned."""
        assert course.motion and course.motion.trajectory
        parts = {getattr(request.goal.segments[index], "part", None) for index in stage.moves}
        if request.place or not (self._scene and any(parts)):
            return False
        begin, stretches = course.interval(stage)[0], stretches_of(course.motion.trajectory)
        assumed = next((s.assumed for s in stretches if s.until > begin + SAME_TIME), None)
        for each in assumed.parts if assumed else ():
            if each.name in parts and each.placement:
                _, pose = self._scene.placement(each.name, request.robot)
                slip = compose(inverse(each.placement[1]), pose)
                angle = 2.0 * math.hypot(*slip[1:4])
                if math.hypot(*slip[4:]) > _SLIP[0] or angle > _SLIP[1]:
                    return True
        return False

    def _resumed(self, request: PlanRequest, course: Course, leg: Leg) -> Plan:
        """Returns a new plan for the rest of a course, from a place on the request's stage."""
        assert request.stage and course.motion
        if not request.is_free:
            leg = self._nearest(request, leg)
        time = course.time_at(request.stage, leg.progress)
        plan = self._planned(request, self._calls.resume(request, course.motion, time))
        if request.is_free:
            return plan
        kept = Leg(plan.legs[0].route, round(time % TICK, 9))  # It begins on a whole tick.
        return plan._replace(legs=self._rejoined(request, kept))

    def _planned(self, request: PlanRequest, result: MotionResult) -> Plan:
        """Returns the plan for a result of the planner."""
        segments = request.goal.segments
        if (motion := result.trajectory) is None:
            raise _Refused(result.status, result.message, result.failed_segment)
        own = Trajectory(motion.times, motion.knots[..., self._addresses])
        course = Course(own, result.times, result.choices, result)
        message = result.message
        remark = "" if message == FOUND else f" {message[0].upper()}{message[1:]}."
        if request.points and not request.course:
            self._check_later_stages(request, course)
        has_steps = not all(isinstance(each, Moving) for each in segments)
        if request.stage is None and has_steps:
            return Plan(course, [], remark)  # Its trajectory alone could not be run.
        route = self._stage_route(course, request.stage or Stage(range(len(segments)), range(0)))
        if not has_steps and (len(route.stretches) > 1 or route.stretches[0].reach != USUAL):
            self._given.recent.append(route)  # Its ends alone would not prove it.
        if request.rates is not None:
            self._check_braking(self._in_model(route, request.q), next(filter(None, result.times)))
        return Plan(course, [Leg(route)], remark)

    def _check_braking(self, motion: Planned, until: float) -> None:
        """Raises if a start in motion brakes into a margin, where the robot's old route need not.

        The segment that ends at that time is proved as one stretch, without its braking's licence.
        """
        index = sum(each.until < until - SAME_TIME for each in motion.stretches[:-1])
        last, *rest = motion.stretches[index:]
        as_one = last._replace(ends=np.array([motion.knots[0, 0], last.ends[1]]))
        if not self._is_clear(Planned(motion.times, motion.knots, (as_one, *rest)), 0, last.until):
            raise NotPlanned(PlanStatus.CANNOT_STOP, "the robot would brake inside a margin")

    def _of_given(self, request: PlanRequest, given: GivenTrajectory) -> Plan:
        motion, remark = self._given.motion(request, given, self._bounds[2:])
        route = self._route(motion)
        try:
            legs = self._rejoined(request, Leg(route), given.start_tolerance)
        except Blocked as error:
            raise Blocked(error.status, f"{error}: {self._given.nearest(motion)}") from None
        return Plan(Course(route.plan, (route.duration,), (0,), None), legs, remark)

    def _nearest(self, request: PlanRequest, leg: Leg, within: float = LEAD_IN) -> Leg:
        """Returns the leg from the nearest point of the part that the robot has just passed."""
        plan, here = leg.route.plan, request.q[self._addresses]
        earliest = _UNDER_WAY * plan.knots[0, 1].any()
        times = np.maximum(leg.progress - np.arange(0.0, LOOK_AHEAD, 1e-3), earliest)
        points = plan.at(times[: 1 + math.ceil(1e3 * leg.progress)])[0]
        apart, spacing = abs(points - here).max(axis=1), abs(np.diff(points, axis=0)).max(initial=0)
        # If the path has passed there twice, the later time counts.
        is_pass = (np.diff(apart, append=math.inf) >= 0.0) & (apart <= apart.min() + spacing)
        nearest = int(is_pass.argmax())
        if not apart[nearest] <= within + SAME_PLACE:
            where = "its path" if request.course else "the start of the trajectory"
            message = f"a joint is {apart[nearest]:.3g} rad or m away from {where}"
            raise NotPlanned(PlanStatus.CANNOT_FOLLOW, message)
        return Leg(leg.route, times.item(nearest))

    def _rejoined(self, request: PlanRequest, leg: Leg, within: float = LEAD_IN) -> list[Leg]:
        """Returns the legs that go on along a fixed path, after a short move back onto it."""
        leg, motion = self._nearest(request, leg, within), self._in_model(leg.route, request.q)
        if (is_clear := self._is_clear(motion, leg.progress)) is None:
            raise NotPlanned(PlanStatus.CANNOT_FOLLOW, "its path was not proved clear in time")
        if not is_clear:
            raise Blocked(PlanStatus.NO_WAY_FOUND, "its path is not clear of obstacles")
        point = motion.at(leg.progress)[0][0]
        if abs(point - request.q)[self._addresses].max() < SAME_PLACE:
            return [leg]
        (assumed,) = assumptions(leg.route, leg.progress, leg.progress)
        if assumed and assumed.overlay:  # Only the path itself has narrowed margins.
            assumed = assumed._replace(overlay=replace(assumed.overlay, margins={}))
        with self._under(assumed):
            lead_in = self._calls.lead_in(request, point)
        if lead_in.trajectory is None:
            raise NotPlanned(lead_in.status, lead_in.message)
        route = self._route(lead_in.trajectory)
        stretches = (each._replace(assumed=assumed) for each in route.stretches)
        return [Leg(Route(route.plan, tuple(stretches))), leg]


def _reversed(plan: Trajectory) -> Trajectory:
    """Returns the same motion backwards, from time 0."""
    signs = np.array([[1.0], [-1.0], [1.0]])
    return Trajectory(plan.times[-1] - plan.times[::-1], signs * plan.knots[::-1])
