"""The solvers of a controller. Whichever is chosen gives a step that is inside the joint limits."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import warp as wp

import glass_kernels as glass
from glass_kernels import jit
from glass_kernels.jit import Scalar, select
from mink_warp_ros.configuration import Configuration
from mink_warp_ros.control.aiming import Problem
from mink_warp_ros.control.fleet import Fleet, Robot, as_plan
from mink_warp_ros.control.governor import Limits
from mink_warp_ros.control.mechanism import Mechanism
from mink_warp_ros.control.poses import WXYZ
from mink_warp_ros.control.settings import BACKEND_DEFAULTS
from mink_warp_ros.control.settling import lean
from mink_warp_ros.control.steering import goal_range
from mink_warp_ros.exceptions import InvalidArgument, choices
from mink_warp_ros.limits import StepBounds
from mink_warp_ros.model.frames import frame_names
from mink_warp_ros.model.kinematics import Kinematics, Matrix, Vector
from mink_warp_ros.solvers import SOLVERS, make_solver
from mink_warp_ros.tasks import ComTask, FrameTask, TargetedTask


class _Spring(TargetedTask):
    """``e = w·(q ⊖ centre)`` over the commanded coordinates. The target is the centre, then w."""

    def __init__(self, axes: Mechanism) -> None:
        self._axes, self.k = axes, len(axes.dofs)
        self.target_width = axes.model.nq + self.k
        super().__init__()

    def linearize(self, kinematics: Kinematics) -> tuple[Vector, Matrix]:
        q, target, axes = kinematics.q, self.target.load(), self._axes
        offsets = [q[address] - target[address] for address in axes.addresses]
        if axes.floating:
            here, centre = axes.base_pose(q), axes.base_pose(target)
            turn = glass.quat_mul(glass.quat_conj(centre[:4], layout=WXYZ), here[:4], layout=WXYZ)
            offsets += [a - b for a, b in zip(here[4:], centre[4:])]
            offsets += glass.quat_log(turn, layout=WXYZ)
        weights = target[len(q) :]
        rows = [
            [w if column == dof else 0.0 for column in range(axes.model.nv)]
            for w, dof in zip(weights, axes.dofs)
        ]
        return [w * offset for w, offset in zip(weights, offsets)], rows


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
        self._axes, self._has_scene, model, robots = (
            axes,
            scene is not None,
            axes.model,
            len(fleet.q),
        )
        self._configuration = cfg = Configuration(model, fleet.q, robots, device)
        self.device: str = cfg.device
        self._step = np.zeros((robots, model.nv), np.float32)
        self.arrays: dict[Hashable, np.ndarray] = {"step": self._step}
        self._mirrors: list[tuple[Any, Any]] = []
        self._share("start", cfg.q)

        self._aims: list[TargetedTask] = [
            FrameTask(name, _frame_type(axes, name), 1.0, 1.0) for name in axes.frames
        ]
        self._aims += [ComTask(1.0)] if axes.com else []
        self._tasks = [*self._aims, _Spring(axes)]
        for index, task in enumerate(self._tasks):
            task.set_target(np.ones((robots, task.target_width)))
            self._share(("target", index), cfg.array(task.target))
        bounds = StepBounds(model)
        self._share("lower", cfg.array(bounds.lower))
        self._share("upper", cfg.array(bounds.upper))

        # A free joint may have no name. Then all joints are unknowns, and the others are held.
        names = [joint.name for joint in axes.moved]
        self._fixed = ~np.isin(np.arange(model.nv), axes.dofs)
        self._solvers = {}
        for name, given in options.items():
            arguments = {
                **BACKEND_DEFAULTS.get(name, {}),
                **given,
                "joints": names if all(names) else None,
            }
            iterations = arguments.pop("iterations", None)
            if name == "constrained":
                arguments["limits"] = [bounds, *([] if scene is None else [scene.limit()])]
            elif scene is not None:
                continue
            solver = make_solver(cfg, name, **arguments)
            solver.hold(self._fixed)
            assert solver.held
            self._share(("held", name), cfg.array(solver.held))
            self._solvers[name] = solver, iterations

        # A displacement of hinges and slides, as a change of q with their followers.
        self._to_qpos = np.zeros((model.nv, model.nq), np.float32)
        for joint in axes.tree:
            if joint.is_scalar:
                self._to_qpos[(joint.leader or joint).dof, joint.qpos] = joint.ratio

    def check(self, name: str) -> None:
        """Raises `InvalidArgument` unless that backend can be chosen."""
        if name not in SOLVERS:
            raise InvalidArgument(f"unknown solver '{name}'; valid ones: {choices(SOLVERS)}")
        if self._has_scene and name != "constrained":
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
        self._held = self.arrays["held", name]
        self._velocity = None if self._mirrors else self._solver.v.numpy()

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
        self._step[:] = self._run()
        if not self._solver.supports_limits and self._excess(self._step).max() > 0:
            self._saturate()

    def _run(self) -> np.ndarray:
        for array, mirror in self._mirrors:
            wp.copy(array, mirror)
        velocity = self._solver.solve(self._tasks, 1.0, iterations=self._iterations)
        return velocity.numpy() if self._velocity is None else self._velocity

    def _excess(self, step: np.ndarray) -> np.ndarray:
        return np.maximum(self.arrays["lower"] - step, step - self.arrays["upper"])

    def _saturate(self) -> None:
        """An active set, for a backend that knows no limits.

        The joint that passes its limit furthest is pinned there and the others solve again, until
        none passes. A joint may have been pinned only for what a later one did, so each is then
        offered its freedom back. Without that an arm could stall in a corner of its limits.
        """
        step, start = self._step, self.arrays["start"].copy()
        pinned, shift = np.zeros(step.shape, bool), np.zeros_like(step)

        def attempt(pinned: np.ndarray) -> np.ndarray:
            self._held[:] = pinned | self._fixed
            self.arrays["start"][:] = start + (shift * pinned) @ self._to_qpos
            return np.where(pinned, shift, self._run())

        while len(rows := np.flatnonzero((excess := self._excess(step)).max(axis=1) > 0)):
            worst = rows, excess[rows].argmax(axis=1)
            pinned[worst] = True
            shift[worst] = step[worst].clip(
                self.arrays["lower"][worst], self.arrays["upper"][worst]
            )
            step[:] = attempt(pinned)

        for dof in np.flatnonzero(pinned[pinned.sum(axis=1) > 1].any(axis=0)):
            trial = pinned.copy()
            trial[:, dof] = False
            freed = attempt(trial)
            better = pinned[:, dof] & (self._excess(freed).max(axis=1) <= 0)
            pinned[better], step[better] = trial[better], freed[better]
        self._held[:] = self._fixed

    def _share(self, key: Hashable, array: Any) -> None:
        """Makes a solver's array writable from the host. One on a GPU is copied there each run."""
        if not array.device.is_cpu:
            self._mirrors.append((array, mirror := array.to("cpu")))
            array = mirror
        self.arrays[key] = array.numpy()

    @staticmethod
    def _store(key: Hashable, values: Vector) -> None:
        jit.rows(key, len(values), jit.FLOAT32).store(values)


def _frame_type(axes: Mechanism, name: str) -> str:
    return next(kind for kind in ("site", "body", "geom") if name in frame_names(axes.model, kind))
