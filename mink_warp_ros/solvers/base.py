"""`Solver`, the base of all backends: a kernel for each list of tasks, and a launch per solve."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import warp as wp

from glass_kernels import jit
from glass_kernels.jit import Scalar
from glass_kernels.vectors import dot

from ..configuration import Configuration
from ..exceptions import InvalidArgument, InvalidJoint
from ..limits import Limit, StepBounds
from ..model.group import JointGroup
from ..model.kinematics import Kinematics
from ..runtime.arrays import quick_to_read
from ..runtime.cancel import quick_turns, run_stoppably
from ..runtime.inputs import LARGE, PerWorld, Setting, to_numpy
from ..runtime.kernels import Recent
from ..tasks import Task
from .call import Call
from .objective import largest
from .problem import Outcome, Problem, all_finite

_ITERATION_COST = 6.0  # for `quick_turns`: loops over constraints and obstacles repeat operations


def check_configuration(given: Any) -> None:
    """Raise `InvalidArgument` unless `given` is this package's `Configuration`, and not mink's."""
    if not isinstance(given, Configuration):
        kind = f"{type(given).__module__}.{type(given).__name__}"
        raise InvalidArgument(f"expected a Configuration of mink_warp_ros, not {kind}")


class Solver(ABC):
    """A differential IK solver, which moves each world of a configuration towards its targets.

    A solve's `iterations` is a cap: a world stops once no entry of its step reaches `tolerance`
    (rad or m), and 0 turns that off. Only `joints` move, if they are given. A world with a NaN in
    its input keeps its q and gets zero velocity. The next solve overwrites the returned arrays.

    A subclass, or *backend*, writes `optimise`.
    """

    name = ""
    supports_limits = False
    default_iterations = 1
    limits: Sequence[Limit] = ()

    tolerance = Setting(0.0, LARGE)

    def __init__(
        self,
        configuration: Configuration,
        *,
        tolerance: float = 1e-5,
        joints: Iterable[str | int] | None = None,
        **unknown: Any,
    ) -> None:
        check_configuration(configuration)
        if "limits" in unknown:
            raise InvalidArgument(f"the {self.name} solver cannot honour limits: use 'constrained'")
        if unknown:
            raise InvalidArgument(f"the {self.name} solver has no option {next(iter(unknown))!r}")
        self._configuration = configuration
        self.tolerance = tolerance
        self._group = JointGroup(configuration.joints, configuration.joints.independent(joints))
        if not self._group:
            raise InvalidJoint("joints must name at least one joint")
        self.held: PerWorld | None = None
        self._bounds: StepBounds | None = None
        self._last_tasks: list[Task] | None = None
        nworld = configuration.nworld
        self._attach(np.zeros((nworld, configuration.nv)), np.zeros(nworld, bool))

    def _attach(self, velocity: np.ndarray, converged: np.ndarray) -> None:
        """Create what a pickle leaves out: the arrays on the device, and the cache of programs."""
        device = self._configuration.device
        self.v = quick_to_read(wp.array(velocity, wp.float32, device=device))
        """(nworld, nv): the velocity of the last solve."""
        self.converged = quick_to_read(wp.array(converged, wp.bool, device=device))
        """(nworld,): whether the last solve ended on a step below the tolerance."""
        self._call = Call(device, self.default_iterations)
        self._programs = Recent()
        self._tasks: list[Task] | None = None  # those that `_program` was built for
        self._program: Any = None
        # The arguments of the last solve, if repeating it needs nothing but a launch.
        self._last_call: tuple[Any, ...] | None = None
        self._most_quick = math.inf  # the most iterations that run without listening for Ctrl-C
        self._configuration.solvers.add(self)

    def __getstate__(self) -> tuple[dict[str, Any], np.ndarray, np.ndarray]:
        attached = ("v", "converged", "_call", "_programs", "_tasks", "_program", "_last_call")
        state = {name: value for name, value in vars(self).items() if name not in attached}
        return state, to_numpy(self.v), to_numpy(self.converged)

    def __fingerprint__(self) -> dict[str, Any]:
        """A kernel does not depend on earlier solves."""
        earlier = ("_tasks", "_last_tasks", "_last_call", "_program", "_most_quick")
        return vars(self) | dict.fromkeys(earlier)

    def __setstate__(self, state: tuple[dict[str, Any], np.ndarray, np.ndarray]) -> None:
        vars(self).update(state[0])
        self._attach(*state[1:])

    @property
    def configuration(self) -> Configuration:
        """The configuration that this solver moves. Another one needs another solver."""
        return self._configuration

    @property
    def error(self) -> Any:
        """(nworld,): the norm of the last tasks' weighted errors, at the present q and targets.

        Each access launches a kernel.
        """
        if self._last_tasks is None:
            raise InvalidArgument("there is no error yet: solve first")
        tasks = tuple(self._last_tasks)

        def error(kinematics: Kinematics) -> Scalar:
            rhs = [b for task in tasks for b in task.residual(kinematics, differential=False).rhs]
            return jit.sqrt(dot(rhs, rhs))

        return self._configuration.evaluate((tasks, "error"), [()], error)[0]

    def solve(
        self,
        tasks: Sequence[Task],
        dt: float,
        damping: float | None = None,
        *,
        iterations: int | None = None,
        use_graph: bool = False,
    ) -> Any:
        """Return the (nworld, nv) velocity of `solve_and_integrate`, and leave q as it is."""
        return self._run(tasks, (dt, damping, iterations, False), use_graph)

    def solve_and_integrate(
        self,
        tasks: Sequence[Task],
        dt: float,
        *,
        iterations: int | None = None,
        use_graph: bool = False,
        damping: float | None = None,
    ) -> Any:
        """Advance q by up to `iterations` steps, and return the (nworld, nv) velocity over `dt` s.

        `damping` replaces the solver's own for this call. `use_graph` replays a CUDA graph, which
        sees every change of a cost, gain, target or dt.
        """
        if (tasks, dt, damping, iterations, True) != self._last_call:
            return self._run(tasks, (dt, damping, iterations, True), use_graph)
        self._program.run()
        return self.v

    def step(
        self,
        tasks: Sequence[Task],
        dt: float,
        *,
        iterations: int = 1,
        use_graph: bool = False,
        damping: float | None = None,
    ) -> Any:
        """`solve_and_integrate`, with one iteration by default."""
        if (tasks, dt, damping, iterations, True) != self._last_call:
            return self._run(tasks, (dt, damping, iterations, True), use_graph)
        self._program.run()
        return self.v

    def solve_on_host(self, tasks: Sequence[Task], dt: float, iterations: int | None) -> np.ndarray:
        """Upload each `Configuration.host_view`, and return the velocity of `solve` in NumPy."""
        self._configuration.upload()
        return to_numpy(self._run(tasks, (dt, None, iterations, False), False))

    def reset(self, mask: Any, q: Any = None) -> None:
        """Start the worlds where `mask` is true afresh at q. See `Configuration.reset`."""
        self._configuration.reset(mask, q)

    def forget(self, chosen: PerWorld) -> None:
        """Clear what this solver and its limits remember of the worlds where `chosen` is not 0."""

        def build() -> jit.Program:
            def trace() -> None:
                self._trace_forget(chosen.load()[0] != 0.0)

            return self._configuration.program(trace, self._arrays())

        self._programs.find(chosen, build).run()

    def keep_within(self, bounds: StepBounds) -> None:
        """Bound the Δq of the joints that mimic no other. Every backend supports this limit."""
        self._bounds = bounds
        self._forget_kernels()

    def hold(self, mask: Any) -> None:
        """Keep still the dofs where `mask`, (nv,) or (nworld, nv), is true.

        A mimic joint is held if its leader is. Only the first call needs a new kernel.
        """
        held = self.held or PerWorld(self._configuration.nv, "the mask of held dofs")
        held.set(mask, self._configuration.nworld)
        if self.held is None:
            self.held = held
            self._forget_kernels()

    def compile(self, tasks: Sequence[Task]) -> None:
        """Build the kernel for `tasks` now, not in the first solve. Their targets must be set."""
        self._find_program(tasks)

    def compile_for_cuda(
        self, tasks: Sequence[Task], directory: Path, arch: int = 90, ptx: bool = False
    ) -> Path:
        """Compile the kernel for ``sm_<arch>``, which needs no GPU; returns the binary's path."""
        kernel = jit.Kernel(lambda: self._trace(tasks))
        return kernel.compile_for_cuda(directory, arch, ptx)

    def invalidate_graph(self) -> None:
        """Drop the captured CUDA graphs."""
        for program in self._programs.values():
            program.drop_graphs()

    @abstractmethod
    def optimise(self, problem: Problem) -> Outcome:
        """Return one world's result by the backend's algorithm. It is traced once, and compiled."""

    def is_small(self, step: Sequence[Scalar]) -> Scalar:
        """Whether every entry of a traced step is below the tolerance."""
        return largest([abs(x) for x in step]) < self.tolerance

    def _run(self, tasks: Sequence[Task], call: tuple[Any, ...], use_graph: bool) -> Any:
        if (tasks, *call) == self._last_call:
            self._program.run()
            return self.v
        self._last_call = None
        self._call.set(call)
        if tasks != self._tasks:
            self._use([tasks] if isinstance(tasks, Task) else list(tasks))
        if self._call.iterations > self._most_quick:
            run_stoppably(self._program.run)
        else:
            self._program.run(None, None, use_graph)
            if self._program.device.is_cpu:
                self._last_call = (self._tasks, *call)
        return self.v

    def _use(self, tasks: list[Task]) -> None:
        self._program = program = self._find_program(tasks)
        self._tasks = self._last_tasks = tasks
        if program.device.is_cpu:
            worlds = self._configuration.nworld
            self._most_quick = quick_turns(program.kernel, worlds, _ITERATION_COST)

    def _forget_kernels(self) -> None:
        self._programs.clear()
        self._tasks = self._last_call = None

    def _arrays(self) -> dict[Any, Any]:
        return {"velocity": self.v, "converged": self.converged}

    def _trace_forget(self, chosen: Scalar) -> None:
        velocity = jit.rows("velocity", self._configuration.nv)
        velocity.store([jit.select(chosen, 0.0, x) for x in velocity.load()])
        converged = jit.rows("converged", 1, jit.BOOL)
        converged.store([converged.load()[0] & jit.logical_not(chosen)])
        for limit in self.limits:
            limit.forget(chosen)

    def _find_program(self, tasks: Sequence[Task]) -> jit.Program:
        for task in tasks:
            if not isinstance(task, Task):
                raise InvalidArgument(f"expected a list of tasks, found {task!r} in it")

        def build() -> jit.Program:
            name = f"the {self.name} solver"
            return self._configuration.program(lambda: self._trace(tasks), self._arrays(), name)

        return self._programs.find(tuple(tasks), build)

    def _trace(self, tasks: Sequence[Task]) -> None:
        """The kernel: load one world, run `optimise`, and store the result if it is finite."""
        configuration, coordinates = self._configuration, self._group
        dt, damping, iterations, advance = self._call.load()
        start = configuration.trace_kinematics()
        mask = self.held.load() if self.held else [0.0] * configuration.nv
        held = [mask[dof] != 0.0 for dof in coordinates.dofs]
        by_dof = self._bounds.box(start, dt) if self._bounds else {}
        box = {
            i: jit.choose(held[i], (0.0, 0.0), by_dof[dof])
            for i, dof in enumerate(coordinates.dofs)
            if by_dof
        }
        given = dt, damping, iterations, box, advance
        outcome = self.optimise(Problem(tasks, start, coordinates, held, *given))

        valid = all_finite([*outcome.step, *outcome.q])
        velocity = [jit.select(valid, x * (1.0 / dt), 0.0) for x in outcome.step]
        jit.rows("velocity", configuration.nv).store(velocity)
        jit.rows("converged", 1, jit.BOOL).store([outcome.converged & valid])
        q = jit.choose(valid, list(outcome.q), start.q)
        jit.branch(advance, lambda: configuration.trace_update(q), None)
