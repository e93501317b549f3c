"""The solvers of a controller. Whichever is chosen gives a step that is inside the joint limits."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from glass_kernels import jit
from glass_kernels.jit import Scalar, select
from mink_warp_ros.configuration import Configuration
from mink_warp_ros.control.aiming import Problem
from mink_warp_ros.control.fleet import Fleet, Robot, as_plan
from mink_warp_ros.control.governor import Limits
from mink_warp_ros.control.mechanism import Mechanism
from mink_warp_ros.control.settings import BACKEND_DEFAULTS
from mink_warp_ros.control.settling import lean
from mink_warp_ros.control.steering import goal_range
from mink_warp_ros.exceptions import InvalidArgument, choices
from mink_warp_ros.limits import StepBounds
from mink_warp_ros.model.kinematics import Vector
from mink_warp_ros.solvers import SOLVERS, make_solver
from mink_warp_ros.tasks import ComTask, FrameTask, TargetedTask
from mink_warp_ros.tasks.joint_tasks import SpringTask


class Backends:
    """One batch, one stack of tasks, and a solver for each backend in `options`.

    The controller's kernels write the solvers' inputs in place, through `arrays`.
    """

    def __init__(
        self,
        axes: Mechanism,
        fleet: Fleet,
        device: Any,
        options: Mapping[str, Mapping[str, Any]],
        scene: Any,
    ) -> None:
        self._axes, self._has_scene = axes, scene is not None
        model, robots = axes.model, len(fleet.q)
        cfg = Configuration(model, fleet.q, robots, device)
        self.device: str = cfg.device

        self._aims: list[TargetedTask] = [FrameTask(tip, "body", 1.0, 1.0) for tip in axes.tips]
        self._aims += [ComTask(1.0)] if axes.com else []
        self._tasks = [*self._aims, SpringTask(model, axes.dofs)]
        bounds = StepBounds(model)
        inputs: dict[Hashable, Any] = {"lower": bounds.lower, "upper": bounds.upper}
        for index, task in enumerate(self._tasks):
            task.set_target(np.ones((robots, task.target_width)))
            inputs["target", index] = task.target
        self._step = np.zeros((robots, model.nv), np.float32)
        self.arrays = {key: cfg.host_view(cfg.array(rows)) for key, rows in inputs.items()}
        self.arrays |= {"start": cfg.host_view(cfg.q), "step": self._step}

        self._solvers = {}
        for name, given in options.items():
            arguments: dict[str, Any] = {**BACKEND_DEFAULTS.get(name, {}), **given}
            iterations = arguments.pop("iterations", None)
            if name in SOLVERS and SOLVERS[name].supports_limits:
                arguments["limits"] = [] if scene is None else [scene.limit()]
            elif scene is not None:
                continue
            solver = make_solver(cfg, name, joints=[joint.id for joint in axes.moved], **arguments)
            solver.keep_within(bounds)
            self._solvers[name] = solver, iterations

    def check(self, name: str) -> None:
        """Raises `InvalidArgument` unless that backend can be chosen."""
        if name not in SOLVERS:
            raise InvalidArgument(f"unknown solver '{name}'; valid ones: {choices(SOLVERS)}")
        if self._has_scene and not SOLVERS[name].supports_limits:
            raise InvalidArgument(f"the {name} solver cannot avoid collisions: use 'constrained'")
        if name not in self._solvers:
            raise InvalidArgument(
                f"the {name} solver was not compiled at the start: see 'switchable_solvers'"
            )

    def compile(self) -> None:
        for solver, _ in self._solvers.values():
            solver.compile(self._tasks)

    def configure(self, name: str, costs: np.ndarray) -> None:
        """Chooses the backend, and sets the (aims, 6) costs."""
        for task, cost in zip(self._aims, costs):
            task.set_cost(cost[: task.k])
        self._solver, self._iterations = self._solvers[name]

    def trace_inputs(self, robot: Robot, problem: Problem) -> None:
        """In a trace: hands one robot's problem to the solvers."""
        axes, x = self._axes, as_plan(robot.left).position
        # Whole turns of a continuous joint would only cost the solver its float32 precision.
        start = [axes.difference(i, value, 0.0) for i, value in enumerate(x)]
        self._store("start", axes.qpos(robot.measured, robot.q, start))
        for index, lead in enumerate(problem.leads):
            self._store(("target", index), lead if index < len(axes.frames) else lead[4:])

        # The restraint and the posture task are two springs, which add up to one.
        posture = [select(jit.is_finite(p), p, value) for p, value in zip(robot.posture, x)]
        robot.posture = jit.choose(robot.engaged, posture, robot.posture)
        centre, weights = [], []
        for i, restraint in enumerate(problem.restraint):
            stiffness, aside = (
                (robot.posture_cost**2, lean(robot, i)) if i < len(axes.joints) else (0.0, 0.0)
            )
            share = stiffness / (stiffness + restraint)
            centre.append(start[i] + aside + share * axes.difference(i, posture[i], x[i]))
            weights.append(jit.sqrt(stiffness + restraint))
        spring = [*axes.qpos(robot.measured, robot.q, centre), *weights]
        self._store(("target", len(problem.leads)), spring)

        for key, ends, sign in zip(("lower", "upper"), goal_range(Limits(*robot.limits)), (-1, 1)):
            bounds = [sign * np.inf] * axes.model.nv
            for dof, end, value in zip(axes.dofs, ends, x):
                bounds[dof] = select(robot.driving, end - value, bounds[dof])
            self._store(key, bounds)

    def trace_step(self) -> list[Scalar]:
        """In a trace: the step of each commanded coordinate."""
        step = jit.rows("step", self._axes.model.nv, jit.FLOAT32).load()
        return [jit.cast(step[dof], jit.FLOAT64) for dof in self._axes.dofs]

    def solve(self) -> None:
        self._step[:] = self._solver.solve_on_host(self._tasks, 1.0, self._iterations)

    @staticmethod
    def _store(key: Hashable, values: Vector) -> None:
        jit.rows(key, len(values), jit.FLOAT32).store(values)
