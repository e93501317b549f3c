"""What all backends share: one kernel per stack of tasks, and one launch per solve."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import warp as wp

from glass_kernels import jit
from glass_kernels.jit import Scalar
from glass_kernels.vectors import add, dot

from ..configuration import Configuration
from ..exceptions import InvalidArgument, InvalidJoint
from ..limits import Limit, StepBounds
from ..limits.limit import Box
from ..model.group import JointGroup
from ..model.kinematics import Kinematics
from ..runtime.arrays import quick_to_read
from ..runtime.cancel import is_stopped, run_stoppably
from ..runtime.inputs import LARGE, PerWorld, Setting, to_numpy
from ..runtime.kernels import Recent
from ..tasks import Task
from .call import Call
from .objective import Objective, largest
from .qp import BoundedProblem

State = TypeVar("State")

_LONG = 10**8
"""Operations times iterations times worlds, from which a solve on the CPU listens for Ctrl-C. That
costs about 0.1 ms, and a solve of this size takes 5 ms or more unless it converges early."""


class Problem(NamedTuple):
    """One world's solve, as a backend sees it in a trace."""

    tasks: Sequence[Task]
    start: Kinematics
    coordinates: JointGroup  # the joints that move; its dofs are the unknowns
    held: list[Scalar]  # for each unknown, whether `Solver.hold` keeps it still
    dt: Scalar
    damping: Scalar
    iterations: Scalar
    box: Box  # bounds on the unknowns' displacement from `start`; empty if there are none
    advances: Scalar = False  # whether the final q is kept

    def repeat(self, iterate: Callable[[Scalar, State], State], start: State) -> State:
        """``state = iterate(i, state)``, until `state.converged`, `iterations` or Ctrl-C."""

        def body(i: Scalar, carried: Any) -> Any:
            return iterate(i, carried[0]), is_stopped()

        def is_done(carried: Any) -> Scalar:
            return carried[0].converged | carried[1]

        return jit.loop(self.iterations, body, (start, False), is_done)[0]

    def objective(self, q: Sequence[Scalar], damping: Scalar, differential: bool) -> Objective:
        """The tasks, linearised at q."""
        at = self.start.at(q)
        return Objective(
            self.tasks, at, self.coordinates, self.held, damping, differential=differential
        )

    def cost(self, q: Sequence[Scalar]) -> Scalar:
        """``F = ½ Σ ‖Ce‖²`` at q."""
        return self.objective(q, 0.0, differential=False).cost

    def moved(self, q: Sequence[Scalar], step: Sequence[Scalar]) -> list[Scalar]:
        """``q ⊞ step``."""
        return self.start.joints.integrate(q, step)

    def room(self, q: Sequence[Scalar]) -> Box:
        """Bounds on a further step from q: `box`, minus the displacement so far."""
        moved, dofs = self.start.joints.difference(q, self.start.q), self.coordinates.dofs
        return {i: (a - moved[dofs[i]], b - moved[dofs[i]]) for i, (a, b) in self.box.items()}

    def clipped(self, q: Sequence[Scalar], x: Sequence[Scalar]) -> list[Scalar]:
        """A step x of the unknowns from q, cut off at `box`."""
        room = self.room(q)
        return [jit.clip(value, *room[i]) if room else value for i, value in enumerate(x)]

    def minimise(self, q: Sequence[Scalar], objective: Objective) -> list[Scalar]:
        """The step of the unknowns from q that minimises `objective` within `box`."""
        return BoundedProblem(objective, self.room(q)).solve() if self.box else objective.minimise()

    def first_step(self) -> Sequence[Scalar]:
        """The Δq that puts the start inside `box`, and makes mimic joints match their leaders."""
        inside = self.clipped(self.start.q, [0.0] * len(self.coordinates))
        gaps = self.coordinates.catch_up(self.start.q, self.held)
        return add(self.coordinates.expand(inside), gaps)


class Outcome(NamedTuple):
    """A world's final q, the Δq to report, and whether its last step was below the tolerance."""

    q: Sequence[Scalar]
    step: Sequence[Scalar]
    converged: Scalar


def all_finite(values: Iterable[Scalar]) -> Scalar:
    """Whether no value is NaN or infinite."""
    return jit.is_finite(sum(values))


def check_configuration(given: Any) -> None:
    """Refuse anything but this package's `Configuration`, such as mink's."""
    if not isinstance(given, Configuration):
        kind = f"{type(given).__module__}.{type(given).__name__}"
        raise InvalidArgument(f"expected a Configuration of mink_warp_ros, not {kind}")


class Solver(ABC):
    """A backend bound to a configuration.

    `iterations` is a cap: a world stops once no entry of its step reaches `tolerance` (radians or
    metres), and 0 turns that off. Only `joints` move, if they are given. A world with a NaN in its
    input keeps its q and gets zero velocity. Returned arrays are overwritten by the next solve.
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
        self._configuration, self.tolerance = configuration, tolerance
        self._group = JointGroup(configuration.joints, configuration.joints.independent(joints))
        if not self._group:
            raise InvalidJoint("joints must name at least one joint")
        self.held: PerWorld | None = None
        self._bounds: StepBounds | None = None
        self._last_tasks: list[Task] | None = None
        nworld = configuration.nworld
        self._attach(np.zeros((nworld, configuration.nv)), np.zeros(nworld, bool))

    def _attach(self, velocity: np.ndarray, converged: np.ndarray) -> None:
        """Create what belongs to this process: arrays on the device, and room for programs."""
        device = self._configuration.device
        self.v = quick_to_read(wp.array(velocity, wp.float32, device=device))
        """(nworld, nv): the velocity of the last solve."""
        self.converged = quick_to_read(wp.array(converged, wp.bool, device=device))
        """(nworld,): whether the last solve ended on a step below the tolerance."""
        self._call, self._programs = Call(device, self.default_iterations), Recent()
        self._tasks: list[Task] | None = None  # those of `_program`
        self._program: Any = None
        self._most_quick = math.inf  # iterations for which Ctrl-C can wait
        self._configuration.solvers.add(self)

    def __getstate__(self) -> tuple[dict[str, Any], np.ndarray, np.ndarray]:
        attached = ("v", "converged", "_call", "_programs", "_tasks", "_program")
        state = {name: value for name, value in vars(self).items() if name not in attached}
        return state, to_numpy(self.v), to_numpy(self.converged)

    def __setstate__(self, state: tuple[dict[str, Any], np.ndarray, np.ndarray]) -> None:
        vars(self).update(state[0])
        self._attach(*state[1:])

    @property
    def configuration(self) -> Configuration:
        """The worlds that it solves for. Another configuration needs another solver."""
        return self._configuration

    @property
    def error(self) -> Any:
        """(nworld,): ``‖Ce‖`` over the tasks of the last solve, at the present q and targets.

        It is computed on each access, and not by the solve.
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
        """(nworld, nv): the velocity that `solve_and_integrate` would return. q stays as it is."""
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
        """Advance q by up to `iterations` steps, and return the (nworld, nv) velocity.

        `use_graph` replays a CUDA graph, which sees every change of a cost, gain, target or dt.
        """
        return self._run(tasks, (dt, damping, iterations, True), use_graph)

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
        return self._run(tasks, (dt, damping, iterations, True), use_graph)

    def solve_on_host(self, tasks: Sequence[Task], dt: float, iterations: int | None) -> np.ndarray:
        """`solve`, for inputs written through `Configuration.host_view`. It answers in NumPy."""
        self._configuration.upload()
        return to_numpy(self._run(tasks, (dt, None, iterations, False), False))

    def reset(self, mask: Any, q: Any = None) -> None:
        """Start some worlds afresh, as `Configuration.reset` does."""
        self._configuration.reset(mask, q)

    def forget(self, chosen: PerWorld) -> None:
        """Clear what this solver and its limits remember of the worlds where `chosen` is not 0."""

        def build() -> jit.Program:
            def trace() -> None:
                self._trace_forget(chosen.load()[0] != 0.0)

            return self._configuration.program(trace, self._arrays())

        self._programs.find(chosen, build).run()

    def keep_within(self, bounds: StepBounds) -> None:
        """Bound the Δq of the independent joints, even if the solver supports no other limits."""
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
        """Build the kernel for `tasks` now, not in the first solve. They need their targets."""
        self._find_program(tasks)

    def compile_for_cuda(
        self,
        tasks: Sequence[Task],
        directory: Path,
        arch: int = 90,
        ptx: bool = False,
        team: str | None = None,
    ) -> Path:
        """Compile the kernel for ``sm_<arch>``, which needs no GPU; returns the binary's path.

        `team` gives each world a "thread" or a "warp"; by default, what a solve on CUDA would.
        """
        kernel = jit.Kernel(lambda: self._trace(tasks))
        team = team or kernel.team(self._configuration.nworld)
        return kernel.compile_for_cuda(directory, arch, ptx, team)

    def invalidate_graph(self) -> None:
        """Drop the captured CUDA graphs."""
        for program in self._programs.values():
            program.drop_graphs()

    @abstractmethod
    def optimise(self, problem: Problem) -> Outcome:
        """In a trace: the backend's algorithm, for one world."""

    def is_small(self, step: Sequence[Scalar]) -> Scalar:
        """In a trace: whether a step is below the tolerance."""
        return largest([abs(x) for x in step]) < self.tolerance

    def _run(self, tasks: Sequence[Task], call: tuple[Any, ...], use_graph: bool) -> Any:
        if call != self._call.unchanged:
            self._call.set(call)
        if tasks != self._tasks:
            self._use([tasks] if isinstance(tasks, Task) else list(tasks))
        if self._call.iterations > self._most_quick:
            run_stoppably(self._program.run)
        else:
            self._program.run(None, None, use_graph)
        return self.v

    def _use(self, tasks: list[Task]) -> None:
        self._program = program = self._find_program(tasks)
        self._tasks = self._last_tasks = tasks
        if program.device.is_cpu:
            worlds = max(self._configuration.nworld, program.kernel.lanes)
            self._most_quick = _LONG / (worlds * len(program.kernel.graph.nodes))

    def _forget_kernels(self) -> None:
        self._programs.clear()
        self._tasks = None

    def _arrays(self) -> dict[str, Any]:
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
