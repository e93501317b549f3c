"""Plans the moves of a fleet on other threads, and checks a route again when the scene changes."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np

from mink_warp_ros.collision import CollisionScene
from mink_warp_ros.control.moves.errands import Job, Leg, PlanRequest
from mink_warp_ros.control.moves.goal import LEAD_IN, LONGEST_WAIT, Goal
from mink_warp_ros.control.moves.time_scaling import PLANNED_SHARE, Route
from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.control.settings import Settings
from mink_warp_ros.exceptions import ModelError
from mink_warp_ros.planning.planner import MotionPlanner
from mink_warp_ros.planning.result import FOUND, MotionResult, NotPlanned, PlanStatus
from mink_warp_ros.planning.stretches import ANYWHERE, Planned, Reach, Stretch, stretches_of
from mink_warp_ros.planning.timing.limits import LEAST_LIMIT
from mink_warp_ros.runtime.cancel import Stop
from mink_warp_ros.trajectory import Trajectory

LOOK_AHEAD = 2.0  # s of a plan, beyond the braking tail, that are checked for new obstacles
# After a change to the scene, a route counts as clear if it keeps this share of its planned
# clearance. Noise in a cloud then causes no replanning. With less, the guard would refuse it.
CLEARANCE_SHARE = 0.9
SAME_PLACE = 1e-9  # rad or m: rounding
ROUTES_KEPT = 64  # whose stretches are still known if one comes back as a goal's trajectory
PLAN_TOLERANCES = (1e-4, 1e-3)  # m and rad of a plan's end, unless the node's are under twice that

_OF_TOLERANCE = (PlanStatus.OUT_OF_REACH, PlanStatus.CANNOT_FOLLOW)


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
        return f"No move was planned: {self.message}."

    def success(self, sentence: str) -> str:
        """`sentence`, and then any remark of the planner's, such as that a speed is missed."""
        remark = self.message
        return f"{sentence} {remark[0].upper()}{remark[1:]}." if remark else sentence


Planning = Job[Plan]


class MovePlanner:
    """Constructing it compiles every kernel.

    Args:
        workers: Runs the plans.
        on_planned: Called by a worker when a plan is ready.
        previews: Runs the plans that no robot waits for. By default `workers` does.
    """

    def __init__(
        self,
        robot_model: RobotModel,
        settings: Settings,
        scene: CollisionScene | None,
        workers: Executor,
        on_planned: Callable[[], None] = lambda: None,
        previews: Executor | None = None,
    ) -> None:
        if robot_model.floating:
            raise ModelError("a floating base cannot be planned")
        self._robot_model, self._scene = robot_model, scene
        self._workers, self._previews, self._on_planned = workers, previews or workers, on_planned
        self._planner = MotionPlanner(
            robot_model.model,
            robot_model.frames,
            collisions=scene or False,
            joints=robot_model.group,
            **_tolerances(settings),
            **settings.counted_axes(len(robot_model.frames)),
        )
        self._planner.compile()
        self._recent = deque[Route](maxlen=ROUTES_KEPT)
        self._loosened = threading.Lock()
        self._ranges = np.array([each[1:3] for each in robot_model.group.ranges]).T
        others = (j for j in robot_model.tree.independent(None) if j not in robot_model.moved)
        self.others = np.array([entry for joint in others for entry in joint.entries], int)

    def configure(self, settings: Settings, acceleration: np.ndarray) -> None:
        """Plans are at full speed. Pacing applies `Settings.speed_scale`, so that it is live."""
        planner, frames = self._planner, len(self._robot_model.frames)
        self._settings = settings
        speeds = self._robot_model.limits(settings)[2] / settings.speed_scale
        most = np.maximum([speeds, PLANNED_SHARE * acceleration], LEAST_LIMIT)
        planner.set_limits(most[0], most[1], settings.max_jerk)
        self._offsets = settings.offsets * (frames // len(settings.offsets))
        planner.offset, planner.timeout = self._offsets, settings.planning_timeout
        self._set_tolerances(_tolerances(settings))

    def submit(self, errand: PlanRequest, is_preview: bool = False) -> Planning:
        abort, workers = Stop(), self._previews if is_preview else self._workers
        future = workers.submit(self._plan, errand, time.monotonic(), abort)
        future.add_done_callback(lambda _: self._on_planned())
        return Job(future, abort)

    def prove(
        self, robot: int, q: np.ndarray, route: Route, since: float, until: float
    ) -> Job[bool | None]:
        """Has a worker answer `is_clear`."""

        def run() -> bool | None:
            with abort:
                return self.is_clear(robot, q, route, since, until)

        abort = Stop()
        return Job(self._workers.submit(run), abort)

    def world(self) -> object:
        """Another object after each edit of the scene."""
        with self.frozen() as world:
            return world

    def is_clear(
        self, robot: int, q: np.ndarray, route: Route, since: float = 0.0, until: float = math.inf
    ) -> bool | None:
        """Whether a stretch of a route keeps `CLEARANCE_SHARE`, or None if time ran out.

        The planner's nearness at the route's two ends counts. So does that of a robot to which an
        obstacle has come close. Joints that are not commanded are as in q.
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
        """A block in which this thread sees the scene as it is now, or as that robot does."""
        return self._scene.frozen(world=robot) if self._scene else nullcontext()

    def _whole(self, q: np.ndarray, x: np.ndarray) -> np.ndarray:
        return np.array(self._robot_model.group.configuration(x.tolist(), q.tolist()))

    def _plan(self, errand: PlanRequest, asked_at: float, abort: Stop) -> Plan:
        legs, status = list[Leg](), PlanStatus.SUCCESS
        try:
            with abort, self.frozen(errand.robot):
                legs, message = self._legs(errand)
        except NotPlanned as failure:
            status, message = failure.status, str(failure)
        except Exception as error:  # Whatever it is, it must end the move and not the node.
            status, message = PlanStatus.CANNOT_FOLLOW, str(error)
        return Plan(legs, status, message, time.monotonic() - asked_at)

    def _legs(self, errand: PlanRequest) -> tuple[list[Leg], str]:
        """The legs of a move, and the planner's remark on them."""
        goal = errand.goal
        if errand.rejoin:
            return self._rejoined(errand, errand.rejoin), ""
        if goal.trajectory is not None:
            return self._rejoined(errand, Leg(self._given(errand, goal.trajectory))), ""
        result = self._motion(errand)
        if goal.poses is not None and result.status in _OF_TOLERANCE:
            result = self._loosely(errand, result)
        leg = self._leg(result)
        if goal.straight or any(each.reach.easing > 1.0 for each in leg.route.stretches):
            self._recent.append(leg.route)
        if not goal.straight and errand.velocity is not None:
            # The planner may brake into a margin, where the route that the robot is on need not.
            as_one = self._as_one(errand.q, leg.route.plan, leg.route.stretches[-1].reach)
            if not self.is_clear(errand.robot, errand.q, Route(leg.route.plan, as_one)):
                raise NotPlanned(PlanStatus.CANNOT_STOP, "the robot would brake inside a margin")
        return [leg], "" if result.message == FOUND else result.message

    def _given(self, errand: PlanRequest, plan: Trajectory) -> Route:
        """The route of a goal's own trajectory, slowed by its scales.

        A pair may be as near as at its ends or, if it is a recent plan, as that allowed.
        """
        goal, addresses = errand.goal, self._robot_model.addresses
        stretches = self._as_one(errand.q, plan, ANYWHERE)
        for known in self._recent.copy():
            if np.array_equal(known.plan.knots, plan.knots):
                stretches = known.stretches
        rate = min(goal.speed_scale or 1.0, math.sqrt(goal.acceleration_scale or 1.0))
        turns = np.zeros(len(errand.q))
        turns[addresses] = _whole_turns(self._robot_model, errand.q[addresses] - plan.knots[0, 0])
        knots = plan.knots * rate ** np.arange(3)[:, None]
        knots[:, 0] += turns[addresses]
        stretches = tuple(
            Stretch(end / rate, ends + turns, reach) for end, ends, reach in stretches
        )
        return Route(Trajectory(plan.times / rate, knots), stretches)

    def _as_one(self, q: np.ndarray, plan: Trajectory, reach: Reach) -> tuple[Stretch, ...]:
        """The stretches by which a plan is proved as a single move between its own ends."""
        ends = np.array([self._whole(q, x) for x in plan.knots[[0, -1], 0]])
        return (Stretch(plan.times.item(-1), ends, reach),)

    def _motion(self, errand: PlanRequest) -> MotionResult:
        goal, planner, q, robot_model = errand.goal, self._planner, errand.q, self._robot_model
        options: dict[str, Any] = {
            "keep_level": goal.keep_level,
            "up": goal.up,
            "upright": errand.first_q,
        }
        options |= self._scales(goal)
        if errand.velocity is not None:
            options["velocity"] = np.zeros(len(q))
            options["velocity"][robot_model.addresses] = errand.velocity
        if goal.poses is None:
            return planner.to_joints(q, self._joint_goal(errand), **options)
        given = {
            frame: (here, poses)
            for frame, here, poses in zip(
                robot_model.frames, self._tools(q), goal.poses.swapaxes(0, 1)
            )
            if not np.isnan(poses).all()
        }
        if goal.straight:
            lines = {frame: np.vstack(both) for frame, both in given.items()}
            return planner.along(q, lines, goal.tool_speed, **options)
        return planner.to_pose(q, {frame: both[1][0] for frame, both in given.items()}, **options)

    def _loosely(self, errand: PlanRequest, failure: MotionResult) -> MotionResult:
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
                return self._motion(errand)
            finally:
                self._set_tolerances(_tolerances(self._settings))

    def _set_tolerances(self, tolerances: dict[str, Any]) -> None:
        for name, tolerance in tolerances.items():
            setattr(self._planner, name, tolerance)

    def _joint_goal(self, errand: PlanRequest) -> dict[str, float]:
        """The joints that the goal names, and the others of their limbs as the move found them."""
        names, addresses = self._robot_model.joints, self._robot_model.addresses
        assert errand.goal.joints is not None
        named = {
            name: x for name, x in zip(names, errand.goal.joints.tolist()) if not math.isnan(x)
        }
        here, (lower, upper) = errand.q[addresses], self._ranges
        first = errand.first_q[addresses].clip(np.minimum(lower, here), np.maximum(upper, here))
        moved = {name for limb in self._planner.limbs if named.keys() & set(limb) for name in limb}
        return {name: x for name, x in zip(names, first.tolist()) if name in moved} | named

    def _scales(self, goal: Goal) -> dict[str, Any]:
        """The planner's acceleration limits already have the settings' scale: the lower counts."""
        settings = self._settings
        acceleration = goal.acceleration_scale or settings.move_acceleration_scale
        return {
            "speed_scale": goal.speed_scale or settings.move_speed_scale,
            "acceleration_scale": min(acceleration / settings.acceleration_scale, 1.0),
        }

    def _rejoined(self, errand: PlanRequest, leg: Leg) -> list[Leg]:
        """From the nearest point of what the robot has just passed, with a short move to there."""
        route, here = leg.route, errand.q[self._robot_model.addresses]
        times = np.maximum(leg.progress - np.arange(0.0, LOOK_AHEAD, 1e-3), 0.0)
        points = route.plan.at(times[: 1 + math.ceil(1e3 * leg.progress)])[0]
        apart = abs(points - here).max(axis=1)
        nearest = int(apart.argmin())
        if not apart[nearest] <= LEAD_IN:
            where = "its path" if leg.progress else "the start of the trajectory"
            message = f"a joint is {apart[nearest]:.3g} rad or m away from {where}"
            raise NotPlanned(PlanStatus.CANNOT_FOLLOW, message)
        leg = Leg(route, times.item(nearest))
        if (is_clear := self.is_clear(errand.robot, errand.q, route, leg.progress)) is None:
            raise NotPlanned(PlanStatus.CANNOT_FOLLOW, "its path was not proved clear in time")
        if not is_clear:
            raise NotPlanned(PlanStatus.NO_WAY_FOUND, "its path is not clear of obstacles")
        if apart[nearest] < SAME_PLACE:
            return [leg]
        there = self._whole(errand.q, points[nearest])
        lead_in = self._planner.to_joints(errand.q, there, **self._scales(errand.goal))
        return [self._leg(lead_in), leg]

    def _leg(self, result: MotionResult) -> Leg:
        if result.trajectory is None:
            raise NotPlanned(result.status, result.message)
        times, knots = result.trajectory.times, result.trajectory.knots
        plan = Trajectory(times, knots[..., self._robot_model.addresses])
        return Leg(Route(plan, stretches_of(result.trajectory)))

    def _tools(self, q: np.ndarray) -> np.ndarray:
        return np.array(self._robot_model.poses(self._offsets, q.tolist())[: len(self._offsets)])


def _tolerances(settings: Settings) -> dict[str, Any]:
    """The planner's usual tolerances, which leave the robot at least half of the settings'."""
    position, orientation = PLAN_TOLERANCES
    return {
        "position_tolerance": min(0.5 * settings.position_tolerance, position),
        "orientation_tolerance": min(0.5 * settings.orientation_tolerance, orientation),
    }


def _whole_turns(robot_model: RobotModel, way: np.ndarray) -> np.ndarray:
    """The part of a way that continuous joints need not go."""
    return way - [robot_model.difference(i, x, 0.0) for i, x in enumerate(way.tolist())]
