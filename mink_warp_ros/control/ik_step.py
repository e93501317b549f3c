"""The solvers of a controller. Each gives a step inside the joint limits and clear of the scene."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from glass_kernels import jit
from glass_kernels.jit import Scalar, select
from glass_kernels.vectors import add
from mink_warp_ros.collision import CollisionScene
from mink_warp_ros.configuration import Configuration
from mink_warp_ros.control.output.rate_limiter import goal_range
from mink_warp_ros.control.records import Aiming, Escape, Progress, Setup, Start, Supervision
from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.control.settings import BACKEND_DEFAULTS
from mink_warp_ros.control.tracking.convergence import nudge
from mink_warp_ros.control.tracking.idle_joints import idle_coordinates
from mink_warp_ros.control.tracking.joint_target import is_in_joints
from mink_warp_ros.control.tracking.pose_target import Leads
from mink_warp_ros.control.tracking.singularity import firmness, pull
from mink_warp_ros.control.tracking.step_projection import linear_targets
from mink_warp_ros.control.tracking.tool_task import ToolTask
from mink_warp_ros.exceptions import InvalidArgument, choices
from mink_warp_ros.limits import StepBounds
from mink_warp_ros.model.kinematics import Vector
from mink_warp_ros.solvers import SOLVERS, ConstrainedSolver, make_solver
from mink_warp_ros.tasks import ComTask, TargetedTask
from mink_warp_ros.tasks.joint_tasks import SpringTask
from mink_warp_ros.transforms import WxyzXyz


class Backends:
    """One batch, one stack of tasks, and a solver for each backend in `options`.

    The controller's kernels write the solvers' inputs in place, through `arrays`.

    Attributes:
        may_project: Whether some backend needs `project` to keep clear of the scene.
        projects: Whether the chosen one does.
    """

    def __init__(
        self,
        robot_model: RobotModel,
        robots: int,
        device: str,
        options: Mapping[str, Mapping[str, Any]],
        scene: CollisionScene | None,
    ) -> None:
        self._robot_model, self._offered = robot_model, set(options)
        model = robot_model.model
        cfg = Configuration(model, robot_model.default_qpos(), robots, device)
        self.device: str = cfg.device

        self._tools = [ToolTask(tip) for tip in robot_model.tips]
        self._aims: list[TargetedTask] = [*self._tools]
        self._aims += [ComTask(1.0)] if robot_model.com else []
        self._tasks = [*self._aims, SpringTask(model, robot_model.dofs)]
        bounds = StepBounds(model)
        inputs: dict[Hashable, Any] = {"lower": bounds.lower, "upper": bounds.upper}
        for index, task in enumerate(self._tasks):
            task.set_target(np.ones((robots, task.target_width)))
            inputs["target", index] = task.target
        self._step = np.zeros((robots, model.nv), np.float32)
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
            solver = make_solver(
                cfg, name, joints=[joint.id for joint in robot_model.moved], **arguments
            )
            solver.keep_within(bounds)
            self._solvers[name] = solver, iterations
        self._unaware = {name for name in options if scene and not SOLVERS[name].supports_limits}
        self.may_project, self.projects = bool(self._unaware), False

    def check(self, name: str) -> None:
        """Raises `InvalidArgument` unless that backend can be chosen."""
        if name not in SOLVERS:
            raise InvalidArgument(f"unknown solver '{name}'; valid ones: {choices(SOLVERS)}")
        if name not in self._offered:
            raise InvalidArgument(
                f"the {name} solver was not compiled at the start: see 'switchable_solvers'"
            )

    def compile(self) -> None:
        for solver, _ in self._solvers.values():
            solver.compile(self._tasks)

    def configure(self, name: str, costs: np.ndarray, offsets: np.ndarray) -> None:
        """Chooses the backend, and sets the (aims, 6) costs and the (aims, 7) offsets."""
        for tool, offset in zip(self._tools, offsets):
            tool.offset = offset
        for task, cost in zip(self._aims, costs):
            task.set_cost(cost[: task.k])
        self._solver, self._iterations = self._solvers[name]
        self.projects = name in self._unaware

    def store_problem(
        self,
        setup: Setup,
        supervision: Supervision,
        start: Start,
        aiming: Aiming,
        leads: Leads,
        progress: Progress,
        escape: Escape,
    ) -> None:
        """In a trace: writes one robot's problem into the solvers' inputs."""
        robot_model, x = self._robot_model, start.profile.position
        wrapped = robot_model.wrapped(x)
        self._store("start", robot_model.qpos(start.q, start.q, wrapped))
        self._store_aims(leads.poses, leads.orientation_weights)

        # The damping and the posture task are two springs, which add up to one.
        centre, stiffness = list(wrapped), [progress.damping_factor * mu for mu in leads.damping]
        count, firm = len(robot_model.joints), firmness(setup, escape)
        in_joints = is_in_joints(aiming.modes)
        for i, aside in enumerate(add(nudge(progress, count), pull(escape, x, count))):
            posture = select(jit.is_finite(aiming.posture[i]), aiming.posture[i], x[i])
            stiffness[i] = stiffness[i] + firm + setup.posture_cost**2
            share = setup.posture_cost**2 / stiffness[i]
            aside = aside + share * robot_model.difference(i, posture, x[i])
            centre[i] = centre[i] + select(
                in_joints, leads.step[i] / progress.damping_factor, aside
            )
        spring = [*robot_model.qpos(start.q, start.q, centre), *map(jit.sqrt, stiffness)]
        self._store(("target", len(leads.poses)), spring)

        idle = idle_coordinates(robot_model, setup, aiming.modes)
        for key, ends, sign in zip(("lower", "upper"), goal_range(setup.limits), (-1, 1)):
            bounds = [sign * np.inf] * robot_model.model.nv
            for dof, end, value, step, stays in zip(robot_model.dofs, ends, x, leads.step, idle):
                bound = select(in_joints, select(sign * step > 0, step, 0.0), end - value)
                bound = select(stays, step, bound)
                bounds[dof] = select(supervision.driving, bound, bounds[dof])
            self._store(key, bounds)

    def store_projection(self, setup: Setup, start: Start, aiming: Aiming) -> tuple[()]:
        """A stage that turns the problem just solved into the one that `project` solves."""
        robot_model, step = self._robot_model, self.load_step()
        weights = [self._load(("target", aim))[-1] for aim in range(len(robot_model.frames))]
        self._store_aims(linear_targets(robot_model, setup, start, aiming, step), weights)
        centre = add(robot_model.wrapped(start.profile.position), step)
        roots = self._load(("target", robot_model.aims))[robot_model.model.nq :]
        self._store(
            ("target", robot_model.aims), [*robot_model.qpos(start.q, start.q, centre), *roots]
        )
        return ()

    def load_step(self) -> list[Scalar]:
        """In a trace: the solver's step, over the commanded coordinates."""
        step = jit.rows("step", self._robot_model.model.nv, jit.FLOAT32).load()
        return [jit.cast(step[dof], jit.FLOAT64) for dof in self._robot_model.dofs]

    def solve(self) -> None:
        self._step[:] = self._solver.solve_on_host(self._tasks, 1.0, self._iterations)

    def project(self) -> None:
        """Replaces the step by the nearest one that keeps clear. `store_projection` comes first."""
        solver, _ = self._solvers[ConstrainedSolver.name]
        self._step[:] = solver.solve_on_host(self._tasks, 1.0, 1)

    def _store_aims(self, poses: Sequence[WxyzXyz], orientation_weights: Vector) -> None:
        for aim, pose in enumerate(poses):
            is_frame = aim < len(self._robot_model.frames)
            self._store(
                ("target", aim), (*pose, orientation_weights[aim]) if is_frame else pose[4:]
            )

    def _load(self, key: Hashable) -> list[Scalar]:
        return list(jit.rows(key, self.arrays[key].shape[1], jit.FLOAT32).load())

    @staticmethod
    def _store(key: Hashable, values: Vector) -> None:
        jit.rows(key, len(values), jit.FLOAT32).store(values)
