"""Has worker threads plan the moves of a fleet, and prove their paths again."""

import math
from collections.abc import Callable
from concurrent.futures import Executor, Future
from contextlib import nullcontext
from functools import partial
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from mink_warp_ros.collision import CollisionScene
from mink_warp_ros.control.moves.goal import GivenTrajectory, Goal
from mink_warp_ros.control.moves.plans import Plan, PlanRequest
from mink_warp_ros.control.moves.route_planning import RoutePlanner
from mink_warp_ros.control.moves.time_scaling import Route, TimeScaler
from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.control.settings import Settings
from mink_warp_ros.exceptions import ModelError
from mink_warp_ros.planning.planner import MotionPlanner
from mink_warp_ros.planning.sequence.segments import Arc, Line
from mink_warp_ros.planning.timing.limits import DEFAULT_RAMP, LEAST_LIMIT
from mink_warp_ros.runtime.cancel import Stop
from mink_warp_ros.runtime.workers import Builder
from mink_warp_ros.transforms import WxyzXyz

Result = TypeVar("Result")
Planning = Callable[[RoutePlanner, PlanRequest], Plan]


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
        is_step_clear: That of `RoutePlanner`. Call it in a `job`.
        addresses: The entries of q that belong to the commanded `joints`. `others` are the rest.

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
        self._routes = RoutePlanner(robot_model, self._planner)
        self.is_step_clear = self._routes.is_step_clear
        others = (j for j in robot_model.tree.independent(None) if j not in robot_model.moved)
        self.others = np.array([entry for joint in others for entry in joint.entries], int)
        self.joints, self.addresses = robot_model.joints, np.array(robot_model.addresses)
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
        is_simple = len(goal.segments) == 1 and not isinstance(goal.segments[0], Line | Arc)
        for build in self._builds[:1] if is_simple else self._builds:
            build.start()
            if not build.done():
                return False
            if error := build.exception():
                raise ModelError(str(error))
        return True

    def check(self, goal: Goal) -> None:
        """Raises `MinkWarpError` for a segment that is malformed, whatever the scene holds."""
        if segments := [each for each in goal.segments if not isinstance(each, GivenTrajectory)]:
            self._planner.check(segments)

    def configure(self, settings: Settings, acceleration: np.ndarray) -> None:
        """Applies settings, and the acceleration limits in force, to later plans.

        A plan for a stream leaves out `Settings.speed_scale`, which time scaling applies.
        """
        planner, frames = self._planner, len(self._robot_model.frames)
        limits = self._robot_model.limits(settings)
        speeds = limits[2] / settings.speed_scale
        self._jerk[:] = self._robot_model.jerks(settings)
        self.bounds = np.vstack([limits[:3], acceleration, self._jerk])
        # A start in motion may brake with all of these. `PlannerCalls` takes a share for plans.
        jerk = np.where(self._jerk < math.inf, self._jerk, acceleration / DEFAULT_RAMP)
        planner.set_limits(*np.maximum([speeds, acceleration, jerk], LEAST_LIMIT))
        self._offsets = settings.offsets * (frames // len(settings.offsets))
        planner.offset, planner.timeout = self._offsets, settings.planning_timeout
        self._routes.configure(settings, self.bounds)

    def tool_poses(self, q: np.ndarray, positions: np.ndarray) -> dict[str, WxyzXyz]:
        """Returns each tool's pose with the commanded joints there, and the others as in q."""
        robot_model = self._robot_model
        whole = robot_model.group.configuration(positions.tolist(), q.tolist())
        return dict(zip(robot_model.frames, robot_model.poses(self._offsets, whole)))

    def submit(self, request: PlanRequest, plan: Planning = RoutePlanner.plan) -> Job[Plan]:
        """Has a worker plan the request."""
        job = self.job(request.robot, partial(plan, self._routes, request))
        job.future.add_done_callback(lambda _: self._on_planned())
        return job

    def prove(
        self, robot: int, q: np.ndarray, route: Route, since: float, until: float
    ) -> Job[bool | None]:
        """Has a worker prove a route between two times of its plan. Other joints are as in q."""
        return self.job(robot, partial(self._routes.is_clear, route, q, since, until))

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
