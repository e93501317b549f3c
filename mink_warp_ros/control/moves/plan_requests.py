"""Plans the moves of a fleet on worker threads, and checks a path again when the scene changes.

A `Route` is a planned trajectory with its *stretches*: the parts between the poses that the user
chose, near which it may be inside a margin. They are needed to prove it again by the same rules.
"""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from concurrent.futures import Executor, Future
from contextlib import AbstractContextManager, nullcontext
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
from mink_warp_ros.control.moves.time_scaling import (
    ACCELERATION_SHARE,
    JERK_SHARE,
    Route,
    TimeScaler,
)
from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.control.settings import Settings
from mink_warp_ros.exceptions import ModelError
from mink_warp_ros.planning.planner import MotionPlanner
from mink_warp_ros.planning.result import FOUND, MotionResult, NotPlanned, PlanStatus
from mink_warp_ros.planning.stretches import ANYWHERE, Planned, Reach, Stretch, stretches_of
from mink_warp_ros.planning.timing.limits import DEFAULT_RAMP, LEAST_LIMIT
from mink_warp_ros.runtime.cancel import Stop
from mink_warp_ros.runtime.workers import Builder
from mink_warp_ros.trajectory import Trajectory

LOOK_AHEAD = 2.0  # seconds of a plan, beyond the stop, that are checked for new obstacles
# After a change to the scene, a route counts as clear if it keeps this share of its planned
# clearance. Noise in a cloud then causes no replanning. With less, a tick's proof would fail.
CLEARANCE_SHARE = 0.9
SAME_PLACE = 1e-9  # rad or m: rounding
ROUTES_KEPT = 64  # recent routes, which keep their stretches if they come back in a goal
PLAN_TOLERANCES = (1e-4, 1e-3)  # m and rad by which the end of a plan may miss a pose

_MISSES_TOLERANCE = (PlanStatus.OUT_OF_REACH, PlanStatus.CANNOT_FOLLOW)

Result = TypeVar("Result")


class Leg(NamedTuple):
    """A route, from the time `progress` of its plan on. Between two legs the robot is at rest."""

    route: Route
    progress: float = 0.0


class PlanRequest(NamedTuple):
    """What a worker is asked to plan.

    Attributes:
        q: The whole configuration at the start.
        velocity: That of the commanded joints, for a start in motion. Likewise `acceleration`.
        first_q: Where the move began. What the goal leaves open is taken from there.
        rejoin: A leg to find the way back onto, in place of a new plan.
    """

    robot: int
    goal: Goal
    q: np.ndarray
    first_q: np.ndarray
    velocity: np.ndarray | None = None
    acceleration: np.ndarray | None = None
    rejoin: Leg | None = None


class Job(Generic[Result]):
    """A plan or a proof that a worker has been asked for. Poll `done()`, then take `result()`."""

    def __init__(self, workers: Executor, work: Callable[[], Result]) -> None:
        self._stop = Stop()
        self.future: Future[Result] = workers.submit(self._run, work)
        self.done, self.result = self.future.done, self.future.result

    def cancel(self) -> None:
        """Frees its worker at once, for other robots' plans. The result then means nothing."""
        self.future.cancel()
        self._stop.set()

    def _run(self, work: Callable[[], Result]) -> Result:
        with self._stop:
            return work()


class Plan(NamedTuple):
    """A worker's answer. It has no legs if planning failed.

    Attributes:
        message: Why it failed. Otherwise it is empty, or a remark for the user.
        seconds: The wall time since it was asked for.
    """

    legs: list[Leg]
    status: PlanStatus
    message: str
    seconds: float

    @property
    def refusal(self) -> str:
        """The sentence for a move that ends because planning failed."""
        return f"No move was planned: {self.message}."

    def with_remark(self, sentence: str) -> str:
        """Returns `sentence` and any remark of the planner's, such as that a speed is missed."""
        remark = self.message
        return f"{sentence} {remark[0].upper()}{remark[1:]}." if remark else sentence


class MovePlanner:
    """A `MotionPlanner` for the controller's robot, which takes goals and answers on workers.

    Args:
        workers: Runs the plans and the proofs.
        on_planned: Called by a worker when a plan is ready.
        builder: Compiles the kernels in the background. With None, they are compiled at once.

    Attributes:
        scaler: Scales plans in time. It exists once `is_compiled` has returned True.
        others: The entries of q that belong to joints which are not commanded.

    Raises:
        ModelError: This robot's motions cannot be planned.
    """

    def __init__(
        self,
        robot_model: RobotModel,
        settings: Settings,
        scene: CollisionScene | None,
        workers: Executor,
        on_planned: Callable[[], None] = lambda: None,
        builder: Builder | None = None,
    ) -> None:
        if robot_model.floating:
            raise ModelError("a floating base cannot be planned")
        self._robot_model, self._scene = robot_model, scene
        self._workers, self._on_planned = workers, on_planned
        self._planner = MotionPlanner(
            robot_model.model,
            robot_model.frames,
            collisions=scene or False,
            joints=robot_model.group,
            **_tolerances(settings),
            **settings.counted_axes(len(robot_model.frames)),
        )
        self._jerk = robot_model.jerks(settings)
        self._recent = deque[Route](maxlen=ROUTES_KEPT)
        self._loosened = threading.Lock()
        self._ranges = np.array([each[1:3] for each in robot_model.group.ranges]).T
        others = (j for j in robot_model.tree.independent(None) if j not in robot_model.moved)
        self.others = np.array([entry for joint in others for entry in joint.entries], int)

        if builder:
            self._builds = [
                builder.add("the planner", self._compile),
                builder.add("the planner of straight moves", self._planner.compile),
            ]
        else:
            self._builds = []
            self._compile()
            self._planner.compile()

    def is_compiled(self, goal: Goal) -> bool:
        """Whether the kernels that a goal needs are ready. If not, they are now being compiled.

        Raises:
            ModelError: They could not be built.
        """
        needed = self._builds if isinstance(goal.segments[0], Line) else self._builds[:1]
        for build in needed:
            build.start()
            if not build.done():
                return False
            if error := build.exception():
                raise ModelError(str(error))
        return True

    def configure(self, settings: Settings, acceleration: np.ndarray) -> None:
        """Applies settings, and the acceleration limits in force, to later plans.

        Plans leave out `Settings.speed_scale`. Time scaling applies it, so that it can change.
        """
        planner, frames = self._planner, len(self._robot_model.frames)
        self._settings = settings
        speeds = self._robot_model.limits(settings)[2] / settings.speed_scale
        self._jerk[:] = self._robot_model.jerks(settings)
        # A start in motion may brake with all of these. `_scales` takes the share that plans use.
        jerk = JERK_SHARE / ACCELERATION_SHARE * self._jerk
        jerk = np.where(jerk < math.inf, jerk, acceleration / DEFAULT_RAMP)
        planner.set_limits(*np.maximum([speeds, acceleration, jerk], LEAST_LIMIT))
        self._offsets = settings.offsets * (frames // len(settings.offsets))
        planner.offset, planner.timeout = self._offsets, settings.planning_timeout
        self._set_tolerances(_tolerances(settings))

    def submit(self, request: PlanRequest) -> Job[Plan]:
        """Has a worker plan the request."""
        job = Job(self._workers, partial(self._plan, request, time.monotonic()))
        job.future.add_done_callback(lambda _: self._on_planned())
        return job

    def prove(
        self, robot: int, q: np.ndarray, route: Route, since: float, until: float
    ) -> Job[bool | None]:
        """Has a worker answer `is_clear`."""
        return Job(self._workers, partial(self.is_clear, robot, q, route, since, until))

    def snapshot(self) -> object:
        """Returns the scene's snapshot, which is another object after each edit."""
        with self.frozen() as snapshot:
            return snapshot

    def is_clear(
        self, robot: int, q: np.ndarray, route: Route, since: float = 0.0, until: float = math.inf
    ) -> bool | None:
        """Whether a stretch of a route keeps `CLEARANCE_SHARE`, or None if time ran out.

        The stretch lies between two times of the plan. A pair may be as near as at the route's two
        ends or, if an obstacle has come close to the robot, as at `since`. Joints that are not
        commanded are as in q.
        """
        plan, between = route.plan, (max(since, 0.0), min(until, route.duration))
        if self._scene is None or between[1] - between[0] < 1e-6:
            return True
        knots = np.zeros((len(plan.times), 3, len(q)))
        knots[..., self._robot_model.addresses] = plan.knots
        whole, goal = Planned(plan.times, knots, route.stretches), self._whole(q, plan.knots[-1, 0])

        def as_if_from(x: np.ndarray) -> bool | None:
            options: dict[str, Any] = {
                "between": between,
                "margin_scale": CLEARANCE_SHARE,
                "timeout": LONGEST_WAIT,
            }
            return self._planner.is_clear(whole, self._whole(q, x), goal, **options)

        with self.frozen(robot):
            is_clear = as_if_from(plan.knots[0, 0])
            return as_if_from(plan.at(since)[0][0]) if is_clear is False and since > 0 else is_clear

    def frozen(self, robot: int | None = None) -> AbstractContextManager[Any]:
        """Returns a block in which this thread sees the present scene, or that robot's."""
        return self._scene.frozen(world=robot) if self._scene else nullcontext()

    def _compile(self) -> None:
        """Compiles what every move needs, straight ones aside."""
        self._planner.compile(lines=False)
        self.scaler = TimeScaler(self._jerk)

    def _whole(self, q: np.ndarray, x: np.ndarray) -> np.ndarray:
        """Returns the configuration q, with the commanded joints at x."""
        return np.array(self._robot_model.group.configuration(x.tolist(), q.tolist()))

    def _plan(self, request: PlanRequest, asked_at: float) -> Plan:
        """Runs on a worker, in the scene as it is when that begins."""
        legs, status = list[Leg](), PlanStatus.SUCCESS
        try:
            with self.frozen(request.robot):
                legs, message = self._legs(request)
        except NotPlanned as failure:
            status, message = failure.status, str(failure)
        except Exception as error:  # Whatever it is, it must end the move and not the node.
            status, message = PlanStatus.CANNOT_FOLLOW, str(error)
        return Plan(legs, status, message, time.monotonic() - asked_at)

    def _legs(self, request: PlanRequest) -> tuple[list[Leg], str]:
        """Returns the legs of a move, and the planner's remark on them."""
        segment = request.goal.segments[0]
        if request.rejoin:
            return self._rejoined(request, request.rejoin), ""
        if isinstance(segment, GivenTrajectory):
            return self._rejoined(request, Leg(self._given(request, segment.trajectory))), ""
        result = self._motion(request)
        if request.goal.last_poses and result.status in _MISSES_TOLERANCE:
            result = self._loosely(request, result)
        leg = self._leg(result)
        leaves_narrow_place = any(each.reach.easing > 1.0 for each in leg.route.stretches)
        if isinstance(segment, Line) or leaves_narrow_place:  # Its ends alone would not prove it.
            self._recent.append(leg.route)
        if request.velocity is not None:
            # The planner may brake into a margin, where the route that the robot is on need not.
            as_one = self._as_one(request.q, leg.route.plan, leg.route.stretches[-1].reach)
            if not self.is_clear(request.robot, request.q, Route(leg.route.plan, as_one)):
                raise NotPlanned(PlanStatus.CANNOT_STOP, "the robot would brake inside a margin")
        return [leg], "" if result.message == FOUND else result.message

    def _given(self, request: PlanRequest, plan: Trajectory) -> Route:
        """Returns the route of a goal's own trajectory, slowed by its scales.

        A pair may be as near as at its ends or, if it is a recent plan, as that allowed.
        """
        goal, addresses = request.goal, self._robot_model.addresses
        stretches = self._as_one(request.q, plan, ANYWHERE)
        for known in self._recent.copy():
            if np.array_equal(known.plan.knots, plan.knots):
                stretches = known.stretches
        rate = min(goal.speed_scale or 1.0, math.sqrt(goal.acceleration_scale or 1.0))
        turns = np.zeros(len(request.q))
        turns[addresses] = _whole_turns(self._robot_model, request.q[addresses] - plan.knots[0, 0])
        knots = plan.knots * rate ** np.arange(3)[:, None]
        knots[:, 0] += turns[addresses]
        stretches = tuple(
            Stretch(end / rate, ends + turns, reach) for end, ends, reach in stretches
        )
        return Route(Trajectory(plan.times / rate, knots), stretches)

    def _as_one(self, q: np.ndarray, plan: Trajectory, reach: Reach) -> tuple[Stretch, ...]:
        """Returns the stretches by which a plan is proved as a single move between its own ends."""
        ends = np.array([self._whole(q, x) for x in plan.knots[[0, -1], 0]])
        return (Stretch(plan.times.item(-1), ends, reach),)

    def _motion(self, request: PlanRequest) -> MotionResult:
        """Calls the planner's method for the goal's kind of segment."""
        goal, planner, q = request.goal, self._planner, request.q
        options = self._scales(goal)
        options.update(keep_level=goal.keep_level, up=goal.up, upright=request.first_q)
        for name in ("velocity", "acceleration"):
            if (rates := getattr(request, name)) is not None:
                options[name] = np.zeros(len(q))
                options[name][self._robot_model.addresses] = rates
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

    def _loosely(self, request: PlanRequest, failure: MotionResult) -> MotionResult:
        """Plans again with the settings' tolerances, if they are looser than the default ones.

        An arm with few joints may need them. A plan that another robot makes meanwhile may use
        them too, and is then still within the settings.
        """
        loose = {
            name: tolerance - 0.5 * getattr(Settings, name)
            for name in _tolerances(self._settings)
            if (tolerance := getattr(self._settings, name)) > getattr(Settings, name)
        }
        if not loose:
            return failure
        with self._loosened:
            self._set_tolerances(loose)
            try:
                return self._motion(request)
            finally:
                self._set_tolerances(_tolerances(self._settings))

    def _set_tolerances(self, tolerances: dict[str, Any]) -> None:
        for name, tolerance in tolerances.items():
            setattr(self._planner, name, tolerance)

    def _joint_goal(self, request: PlanRequest, named: Mapping[str, float]) -> dict[str, float]:
        """Returns the named positions, and the rest of their limbs as the move found them."""
        names, addresses = self._robot_model.joints, self._robot_model.addresses
        here, (lower, upper) = request.q[addresses], self._ranges
        first = request.first_q[addresses].clip(np.minimum(lower, here), np.maximum(upper, here))
        moved = {name for limb in self._planner.limbs if named.keys() & set(limb) for name in limb}
        return {name: x for name, x in zip(names, first.tolist()) if name in moved} | dict(named)

    def _scales(self, goal: Goal) -> dict[str, Any]:
        """Returns the planner's arguments for a goal's shares of the limits.

        The planner's acceleration limits already have the settings' scale. The lower one counts.
        """
        settings = self._settings
        acceleration = goal.acceleration_scale or settings.move_acceleration_scale
        share = ACCELERATION_SHARE * min(acceleration / settings.acceleration_scale, 1.0)
        return {
            "speed_scale": goal.speed_scale or settings.move_speed_scale,
            "acceleration_scale": max(share, 1e-3),  # the least that the planner takes
        }

    def _rejoined(self, request: PlanRequest, leg: Leg) -> list[Leg]:
        """Returns the legs that go on along a fixed path, after a short move back onto it.

        The path is joined at the nearest point of the part that the robot has just passed.
        """
        route, here = leg.route, request.q[self._robot_model.addresses]
        times = np.maximum(leg.progress - np.arange(0.0, LOOK_AHEAD, 1e-3), 0.0)
        points = route.plan.at(times[: 1 + math.ceil(1e3 * leg.progress)])[0]
        apart = abs(points - here).max(axis=1)
        nearest = int(apart.argmin())
        if not apart[nearest] <= LEAD_IN:
            where = "its path" if leg.progress else "the start of the trajectory"
            message = f"a joint is {apart[nearest]:.3g} rad or m away from {where}"
            raise NotPlanned(PlanStatus.CANNOT_FOLLOW, message)
        leg = Leg(route, times.item(nearest))
        if (is_clear := self.is_clear(request.robot, request.q, route, leg.progress)) is None:
            raise NotPlanned(PlanStatus.CANNOT_FOLLOW, "its path was not proved clear in time")
        if not is_clear:
            raise NotPlanned(PlanStatus.NO_WAY_FOUND, "its path is not clear of obstacles")
        if apart[nearest] < SAME_PLACE:
            return [leg]
        there = self._whole(request.q, points[nearest])
        lead_in = self._planner.to_joints(request.q, there, **self._scales(request.goal))
        return [self._leg(lead_in), leg]

    def _leg(self, result: MotionResult) -> Leg:
        """Returns the commanded joints' part of a motion, or raises `NotPlanned`."""
        if result.trajectory is None:
            raise NotPlanned(result.status, result.message)
        times, knots = result.trajectory.times, result.trajectory.knots
        plan = Trajectory(times, knots[..., self._robot_model.addresses])
        return Leg(Route(plan, stretches_of(result.trajectory)))


def _tolerances(settings: Settings) -> dict[str, Any]:
    """Returns the tolerances of a plan, which leave the robot at least half of the settings'."""
    position, orientation = PLAN_TOLERANCES
    return {
        "position_tolerance": min(0.5 * settings.position_tolerance, position),
        "orientation_tolerance": min(0.5 * settings.orientation_tolerance, orientation),
    }


def _whole_turns(robot_model: RobotModel, way: np.ndarray) -> np.ndarray:
    """Returns the whole turns in a displacement, which continuous joints need not make."""
    return way - [robot_model.difference(i, x, 0.0) for i, x in enumerate(way.tolist())]
