"""Runs the chosen IK backend, for a step inside the joint limits and clear of the scene."""

from collections.abc import Hashable, Mapping
from functools import partial
from typing import Any

import numpy as np

from glass_kernels import jit
from mink_warp_ros.collision import CollisionScene
from mink_warp_ros.configuration import Configuration
from mink_warp_ros.control.records import Fleet, Setup
from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.control.settings import BACKEND_DEFAULTS
from mink_warp_ros.control.tracking.ik_problem import ToolTask, store_projection
from mink_warp_ros.exceptions import InvalidArgument, choices
from mink_warp_ros.limits import StepBounds
from mink_warp_ros.runtime.workers import Build, Builder
from mink_warp_ros.solvers import SOLVERS, ConstrainedSolver, make_solver
from mink_warp_ros.tasks import ComTask, TargetedTask
from mink_warp_ros.tasks.joint_tasks import SpringTask


class IkStep:
    """One batch of IK problems with a world per robot, and a solver for each backend.

    Args:
        options: The options of each backend that may ever be chosen, by name.

    Attributes:
        arrays: The solvers' inputs and the step, which the stages access in place.
    """

    def __init__(
        self,
        robot_model: RobotModel,
        fleet: Fleet,
        device: str,
        options: Mapping[str, Mapping[str, Any]],
        scene: CollisionScene | None,
    ) -> None:
        self._fleet, self._scene = fleet, scene
        self._setup = fleet.view(Setup)
        self._offered = list(options)
        model = robot_model.model
        cfg = Configuration(model, robot_model.default_qpos(), fleet.robots, device)
        self.device: str = cfg.device

        self._tools = [ToolTask(tip) for tip in robot_model.tips]
        com = [ComTask(1.0)] if robot_model.com else []
        self._tasks: list[TargetedTask] = [*self._tools, *com, SpringTask(model, robot_model.dofs)]
        bounds = StepBounds(model)
        inputs: dict[Hashable, Any] = {"lower": bounds.lower, "upper": bounds.upper}
        for index, task in enumerate(self._tasks):
            task.set_target(np.ones((fleet.robots, task.target_width)))
            inputs["target", index] = task.target
        self._step = np.zeros((fleet.robots, model.nv), np.float32)
        self.arrays = {key: cfg.host_view(cfg.array(rows)) for key, rows in inputs.items()}
        self.arrays |= {"start": cfg.host_view(cfg.q), "step": self._step}

        self._solvers = {}
        if scene is not None:
            options = {ConstrainedSolver.name: {}, **options}
        for name, given in options.items():
            arguments: dict[str, Any] = {**BACKEND_DEFAULTS.get(name, {}), **given}
            iterations = arguments.pop("iterations", None)
            if name in SOLVERS and SOLVERS[name].supports_limits:
                arguments["limits"] = [] if scene is None else [scene.limit(firm=True)]
            solver = make_solver(cfg, name, joints=[j.id for j in robot_model.moved], **arguments)
            solver.keep_within(bounds)
            self._solvers[name] = solver, iterations
        self._builds: dict[str, Build[None]] = {}
        # For each backend that is compiled, the stage that keeps its step clear, if it needs one.
        self._projections: dict[str, jit.Program | None] = {}
        self._chosen = self._running = ""

    def check(self, name: str) -> None:
        """Raises `InvalidArgument` unless that backend can be chosen."""
        if name not in SOLVERS:
            raise InvalidArgument(f"unknown solver '{name}'; valid ones: {choices(SOLVERS)}")
        if name not in self._offered:
            raise InvalidArgument(f"the {name} solver is not compiled: see 'switchable_solvers'")
        if name in self._builds and self._builds[name].done() and name not in self._projections:
            raise InvalidArgument(f"the {name} solver could not be compiled: see the log")

    def configure(self, name: str) -> None:
        """Chooses a backend, and reads `Setup`. The last one runs until it is compiled."""
        for tool, offset in zip(self._tools, self._setup.offsets[0]):
            tool.offset = offset
        for task, cost in zip(self._tasks, self._setup.costs[0]):
            task.set_cost(cost[: task.k])
        self._chosen = name
        if name in self._builds:
            self._builds[name].start()  # out of turn

    def compile(self, builder: Builder | None) -> None:
        """Compiles the chosen backend now. The others are left to `builder`, if there is one."""
        for name in self._offered:
            if builder and name != self._chosen:
                self._builds[name] = builder.add(f"the {name} solver", partial(self._compile, name))
            else:
                self._compile(name)

    def solve(self) -> None:
        """Solves the problem in `arrays`, and leaves the step there."""
        if self._chosen in self._projections:
            self._running = self._chosen
        solver, iterations = self._solvers[self._running]
        self._step[:] = solver.solve_on_host(self._tasks, 1.0, iterations)
        if projection := self._projections[self._running]:
            projection.run()
            constrained, _ = self._solvers[ConstrainedSolver.name]
            self._step[:] = constrained.solve_on_host(self._tasks, 1.0, 1)

    def _compile(self, name: str) -> None:
        solver, projection = self._solvers[name][0], None
        solver.compile(self._tasks)
        if self._scene is not None and not solver.supports_limits:
            self._solvers[ConstrainedSolver.name][0].compile(self._tasks)
            projection = self._fleet.compile(store_projection, self.arrays)
        self._projections[name] = projection
