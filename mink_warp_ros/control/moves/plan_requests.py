"""Plans the moves of a fleet on worker threads, and checks a path again when the scene changes.

A `Route` is a planned trajectory with its *stretches*: the parts between the poses that the user
chose, near which it may be inside a margin. They are needed to prove it again by the same rules.
"""

import math
import threading
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import Executor, Future
from contextlib import nullcontext
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from mink_warp_ros.collision import CollisionScene
from mink_warp_ros.control.moves.goal import (
    LEAD_IN,
    LONGEST_WAIT,
    GivenTrajectory,
    Goal,
    Line,
    ToJoints,
    ToPose,
)
from mink_warp_ros.control.moves.time_scaling import PLANNED_SHARE, Leg, Route, TimeScaler
from mink_warp_ros.control.moves.whole import Whole, as_it_is, refitted
from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.control.settings import Settings
from mink_warp_ros.exceptions import ModelError
from mink_warp_ros.model.joints import HINGE
from mink_warp_ros.planning.planner import MotionPlanner
from mink_warp_ros.planning.result import FOUND, MotionResult, NotPlanned, PlanStatus
from mink_warp_ros.planning.stretches import ANYWHERE, Planned, stretches_of
from mink_warp_ros.planning.timing.limits import DEFAULT_RAMP, LEAST_LIMIT
from mink_warp_ros.runtime.cancel import Stop
from mink_warp_ros.runtime.workers import Builder
from mink_warp_ros.trajectory import Trajectory

LOOK_AHEAD = 2.0  # seconds of a plan, beyond the stop, that are checked for new obstacles
# After a change to the scene, a route counts as clear if it keeps this share of its planned
# clearance. Noise in a cloud then causes no replanning. With less, a tick's proof would fail.
CLEARANCE_SHARE = 0.9
# Seconds of full effort for a robot in motion, which brakes unless its plan is ready within 40 ms.
REPLANNING_TIME = 0.01
SAME_PLACE = 1e-9  # rad or m: rounding
ROUTES_KEPT = 64  # recent routes, which keep their stretches if they come back in a goal
FIT_TOLERANCE = 2e-4  # m by which a trajectory that is fitted for a driver may move any link
PLAN_TOLERANCES = {"position_tolerance": 1e-4, "orientation_tolerance": 1e-3}  # m and rad

_MISSES_TOLERANCE = (PlanStatus.OUT_OF_REACH, PlanStatus.CANNOT_FOLLOW)

Result = TypeVar("Result")


class PlanRequest(NamedTuple):
    """What a worker is asked to plan."""

    robot: int
    goal: Goal
    q: np.ndarray  # the whole configuration at the start
    first_q: np.ndarray  # where the move began. What the goal leaves open is taken from there.
    rates: np.ndarray | None = None  # (2, nq) velocity and acceleration of a start in motion
    rejoin: Leg | None = None  # a leg to find the way back onto, in place of a new plan
    points: int = 0  # the most of the one trajectory that drivers are to get; 0 for a stream


class Plan(NamedTuple):
    """A worker's answer. It has no legs if planning failed."""

    legs: list[Leg]
    message: str = ""  # why it failed, or else a remark to append to the sentence of success
    status: PlanStatus = PlanStatus.SUCCESS
    whole: Whole | None = None  # the legs as one trajectory, if the request asked for that


class Job(NamedTuple, Generic[Result]):
    """A plan or a proof that a worker has been asked for."""

    future: Future[Result]
    stop: Stop

    def result(self) -> Result | None:
        """Returns the answer, or None until there is one."""
        return self.future.result() if self.future.done() else None

    def cancel(self) -> None:
        """Frees its worker at once, for other robots' plans. The result then means nothing."""
        self.future.cancel()
        self.stop.set()


class MovePlanner:
    """A `MotionPlanner` for the controller's robot, which takes goals and answers on workers.

    Args:
        on_planned: Called by a worker when a plan is ready.
        builder: Compiles the kernels in the background. With None, they are compiled at once.

    Attributes:
        scaler: Scales plans in time. It exists once `is_compiled` has returned True.
        bounds: (5, n) limits in force: the two ends of the ranges, and the three rates. A change
            makes a new array.
        addresses: The entries of q that belong to commanded joints. `others` are the rest.

    Raises:
        ModelError: This robot's motions cannot be planned.
    """

    def __init__(
        self,
        robot_model: RobotModel,
        settings: Settings,
        scene: CollisionScene | None,
        workers: Executor,
        on_planned: Callable[[], None],
        builder: Builder | None,
    ) -> None:
        if robot_model.floating:
            raise ModelError("a floating base cannot be planned")
        self._robot_model, self.scene = robot_model, scene
        self._workers, self._on_planned = workers, on_planned
        self._planner = MotionPlanner(
            robot_model.model,
            robot_model.frames,
            collisions=scene or False,
            joints=robot_model.group,
            **settings.counted_axes(len(robot_model.frames)),
        )
        self._jerk = robot_model.jerks(settings)
        self._recent = deque[Route](maxlen=ROUTES_KEPT)
        self._loosened = threading.Lock()
        others = (j for j in robot_model.tree.independent(None) if j not in robot_model.moved)
        self.others = np.array([entry for joint in others for entry in joint.entries], int)
        self.addresses = np.array(robot_model.addresses)
        builds = {"the planner": self._compile, "straight moves": self._planner.compile}
        self._builds = [builder.add(*each) for each in builds.items()] if builder else []
        if not builder:
            self._compile()
            self._planner.compile()

    def is_compiled(self, goal: Goal) -> bool:
        """Whether the kernels that a goal needs are ready. If not, they are now being compiled.

        Raises:
            ModelError: They could not be built.
        """
        for build in self._builds if isinstance(goal.segments[0], Line) else self._builds[:1]:
            build.start()
            if not build.done():
                return False
            if error := build.exception():
                raise ModelError(str(error))
        return True

    def configure(self, settings: Settings, acceleration: np.ndarray) -> None:
        """Applies settings, and the acceleration limits in force, to later plans.

        A plan for a stream leaves out `Settings.speed_scale`, which time scaling applies.
        """
        planner, frames = self._planner, len(self._robot_model.frames)
        self._settings = settings
        limits = self._robot_model.limits(settings)
        speeds = limits[2] / settings.speed_scale
        self._jerk[:] = self._robot_model.jerks(settings)
        self.bounds = np.vstack([limits[:3], acceleration, self._jerk])
        # A start in motion may brake with all of these. `_scales` takes the share that plans use.
        jerk = np.where(self._jerk < math.inf, self._jerk, acceleration / DEFAULT_RAMP)
        planner.set_limits(*np.maximum([speeds, acceleration, jerk], LEAST_LIMIT))
        self._offsets = settings.offsets * (frames // len(settings.offsets))
        planner.offset, planner.timeout = self._offsets, settings.planning_timeout
        self._set_tolerances(loose=False)

    def submit(self, request: PlanRequest) -> Job[Plan]:
        """Has a worker plan the request."""
        job = self.job(request.robot, lambda: self._plan(request))
        job.future.add_done_callback(lambda _: self._on_planned())
        return job

    def prove(
        self, robot: int, q: np.ndarray, route: Route, since: float, until: float
    ) -> Job[bool | None]:
        """Has a worker prove a route between two times of its plan. Other joints are as in q."""
        return self.job(robot, lambda: self._is_clear(self._in_model(route, q), since, until))

    def job(self, robot: int, work: Callable[[], Result]) -> Job[Result]:
        """Runs `work` on a worker, in the robot's scene as it is when that begins."""

        def run(stop: Stop) -> Result:
            with stop, self.scene.frozen(world=robot) if self.scene else nullcontext():
                return work()

        return Job(self._workers.submit(run, stop := Stop()), stop)

    def _compile(self) -> None:
        """Compiles what every move needs, straight ones aside."""
        self._planner.compile(lines=False)
        self.scaler = TimeScaler(self._jerk)

    def _is_clear(self, motion: Planned, since: float = 0, until: float = math.inf) -> bool | None:
        """Whether a motion keeps `CLEARANCE_SHARE` between two times, or None if time ran out.

        A pair may be as near as at its two ends or, if an obstacle has come close to the robot, as
        at `since`.
        """
        between = max(since, 0.0), min(until, motion.duration)
        if self.scene is None or between[1] - between[0] < 1e-6:
            return True
        prove = partial(self._planner.is_clear, motion, between=between, timeout=LONGEST_WAIT)
        is_clear = prove(margin_scale=CLEARANCE_SHARE)
        if is_clear is False and since > 0:
            return prove(motion.at(since)[0][0], margin_scale=CLEARANCE_SHARE)
        return is_clear

    def _in_model(self, route: Route, q: np.ndarray) -> Planned:
        """Returns a route as a motion of the whole model, whose other joints are as in q."""
        knots = self._robot_model.group.whole_knots(route.plan.knots, q)
        return Planned(route.plan.times, knots, route.stretches)

    def _route(self, motion: Trajectory) -> Route:
        """Returns the commanded joints' part of a motion of the whole model."""
        plan = Trajectory(motion.times, motion.knots[..., self.addresses])
        return Route(plan, stretches_of(motion))

    def _plan(self, request: PlanRequest) -> Plan:
        segment = request.goal.segments[0]
        try:
            if request.rejoin:
                plan = self._rejoined(request, request.rejoin)
            elif isinstance(segment, GivenTrajectory):
                plan = self._rejoined(request, Leg(self._given(request, segment.trajectory)))
            else:
                plan = self._planned(request)
            return plan._replace(whole=self._as_one(request, plan.legs)) if request.points else plan
        except NotPlanned as failure:
            return Plan([], str(failure), failure.status)
        except Exception as error:  # Whatever it is, it must end the move and not the node.
            return Plan([], str(error), PlanStatus.CANNOT_FOLLOW)

    def _as_one(self, request: PlanRequest, legs: list[Leg]) -> Whole:
        """Returns legs as one trajectory for the drivers, which is proved clear."""
        robot_model, ranges, most = self._robot_model, self.bounds[:2], self.bounds[2:]
        if whole := as_it_is(legs, most, request.points):
            return whole
        if request.rates is not None:
            raise NotPlanned(PlanStatus.CANNOT_STOP, "the controller can run it only from rest")
        length = max(chain.length for chain in robot_model.chains)
        levers = np.array([length if j.type == HINGE else 1.0 for j in robot_model.group.joints])
        whole = refitted(legs, ranges, most, request.points, FIT_TOLERANCE / levers)
        motion = self._in_model(whole.route, request.q)
        since = 1e-9 if legs[-1].progress else 0.0  # A pair may then be as near as it is now.
        if not self._is_clear(motion, since):
            cause = f"the path is not clear once it is cut to {request.points} points"
            raise NotPlanned(PlanStatus.CANNOT_FOLLOW, cause)
        return whole

    def _planned(self, request: PlanRequest) -> Plan:
        result = self._motion(request)
        is_raised = any(getattr(self._settings, n) > getattr(Settings, n) for n in PLAN_TOLERANCES)
        if request.goal.last_poses and result.status in _MISSES_TOLERANCE and is_raised:
            # An arm with few joints may need the looser tolerances. A plan that another robot makes
            # meanwhile may use them too, and is then still within the settings.
            with self._loosened:
                self._set_tolerances(loose=True)
                try:
                    result = self._motion(request)
                finally:
                    self._set_tolerances(loose=False)
        if result.trajectory is None:
            raise NotPlanned(result.status, result.message)
        route = self._route(result.trajectory)
        leaves_narrow_place = any(each.reach.easing > 1.0 for each in route.stretches)
        if leaves_narrow_place or not request.goal.is_free:  # Its ends alone would not prove it.
            self._recent.append(route)
        if request.rates is not None:
            # The planner may brake into a margin, where the route that the robot is on need not.
            as_one = Planned.between_own_ends(result.trajectory, route.stretches[-1].reach)
            if not self._is_clear(as_one):
                raise NotPlanned(PlanStatus.CANNOT_STOP, "the robot would brake inside a margin")
        remark = f" {result.message[0].upper()}{result.message[1:]}."
        return Plan([Leg(route)], "" if result.message == FOUND else remark)

    def _set_tolerances(self, loose: bool) -> None:
        """Sets the planner's tolerances, which leave the robot a part of the settings'."""
        for name, usual in PLAN_TOLERANCES.items():
            given, default = getattr(self._settings, name), getattr(Settings, name)
            tolerance = given - default / 2 if loose and given > default else min(given / 2, usual)
            setattr(self._planner, name, tolerance)

    def _motion(self, request: PlanRequest) -> MotionResult:
        """Calls the planner's method for the goal's kind of segment."""
        goal, planner, q = request.goal, self._planner, request.q
        options = self._scales(request)
        options.update(keep_level=goal.keep_level, up=goal.up, upright=request.first_q)
        if request.rates is not None:
            options["velocity"], options["acceleration"] = request.rates
            options["hurry_after"] = REPLANNING_TIME
        match goal.segments[0]:
            case ToJoints(positions):
                return planner.to_joints(q, self._joint_goal(request, positions), **options)
            case ToPose(poses):
                return planner.to_pose(q, dict(poses), **options)
        lines = [segment for segment in goal.segments if isinstance(segment, Line)]
        tools = self._robot_model.poses(self._offsets, q.tolist())
        here = dict(zip(self._robot_model.frames, tools))
        ways = {f: np.array([here[f], *(line.poses[f] for line in lines)]) for f in lines[0].poses}
        return planner.along(q, ways, lines[0].speed, **options)

    def _joint_goal(self, request: PlanRequest, named: Mapping[str, float]) -> dict[str, float]:
        """Returns the named positions, and the rest of their limbs as the move found them."""
        moved = {name for limb in self._planner.limbs if named.keys() & set(limb) for name in limb}
        rest = {}
        for joint, lower, upper, *_ in self._robot_model.group.ranges:
            if joint.name in moved:
                first, here = request.first_q.item(joint.qpos), request.q.item(joint.qpos)
                rest[joint.name] = min(max(first, min(lower, here)), max(upper, here))
        return rest | dict(named)

    def _scales(self, request: PlanRequest) -> dict[str, Any]:
        """Returns the planner's arguments for a goal's shares of the limits.

        The planner's acceleration limits already have the settings' scale. The lower one counts.
        """
        goal, settings = request.goal, self._settings
        speed = goal.speed_scale or settings.move_speed_scale
        acceleration = goal.acceleration_scale or settings.move_acceleration_scale
        share = PLANNED_SHARE * min(acceleration / settings.acceleration_scale, 1.0)
        return {
            "speed_scale": max(min(speed, settings.speed_scale), 1e-3) if request.points else speed,
            "acceleration_scale": max(share, 1e-3),  # the least that the planner takes
        }

    def _given(self, request: PlanRequest, plan: Trajectory) -> Route:
        """Returns the route of a goal's own trajectory, slowed by its scales.

        A pair may be as near as at its ends or, if it is a recent plan, as that allowed.
        """
        goal, q = request.goal, request.q
        knots = self._robot_model.group.whole_knots(plan.knots, q)
        stretches = Planned.between_own_ends(Trajectory(plan.times, knots), ANYWHERE).stretches
        for known in self._recent.copy():
            if np.array_equal(known.plan.knots, plan.knots):
                stretches = known.stretches
        rate = min(goal.speed_scale or 1.0, math.sqrt(goal.acceleration_scale or 1.0))
        way = q[self.addresses] - plan.knots[0, 0]
        turns = np.zeros(len(q))  # whole ones, which continuous joints need not make
        turns[self.addresses] = way - self._robot_model.wrapped(way.tolist())
        knots *= rate ** np.arange(3)[:, None]
        knots[:, 0] += turns
        shifted = tuple(x._replace(until=x.until / rate, ends=x.ends + turns) for x in stretches)
        return self._route(Planned(plan.times / rate, knots, shifted))

    def _rejoined(self, request: PlanRequest, leg: Leg) -> Plan:
        """Returns the plan that goes on along a fixed path, after a short move back onto it.

        The path is joined at the nearest point of the part that the robot has just passed.
        """
        motion = self._in_model(leg.route, request.q)
        times = np.maximum(leg.progress - np.arange(0.0, LOOK_AHEAD, 1e-3), 0.0)
        points = motion.at(times[: 1 + math.ceil(1e3 * leg.progress)])[0]
        apart = abs(points - request.q)[:, self.addresses].max(axis=1)
        nearest = int(apart.argmin())
        if not apart[nearest] <= LEAD_IN:
            where = "its path" if leg.progress else "the start of the trajectory"
            message = f"a joint is {apart[nearest]:.3g} rad or m away from {where}"
            raise NotPlanned(PlanStatus.CANNOT_FOLLOW, message)
        leg = Leg(leg.route, times.item(nearest))
        if (is_clear := self._is_clear(motion, leg.progress)) is None:
            raise NotPlanned(PlanStatus.CANNOT_FOLLOW, "its path was not proved clear in time")
        if not is_clear:
            raise NotPlanned(PlanStatus.NO_WAY_FOUND, "its path is not clear of obstacles")
        if apart[nearest] < SAME_PLACE:
            return Plan([leg])
        lead_in = self._planner.to_joints(request.q, points[nearest], **self._scales(request))
        if lead_in.trajectory is None:
            raise NotPlanned(lead_in.status, lead_in.message)
        return Plan([Leg(self._route(lead_in.trajectory)), leg])
