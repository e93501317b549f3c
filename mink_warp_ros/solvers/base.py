"""What all backends share: one kernel per stack of tasks, and one launch per solve."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import warp as wp

from glass_kernels import jit
from glass_kernels.jit import Scalar
from glass_kernels.vectors import add, dot

from ..configuration import Configuration
from ..exceptions import InvalidArgument, InvalidDamping, InvalidJoint
from ..limits import Limit, StepBounds
from ..limits.limit import Box
from ..model.group import JointGroup
from ..model.kinematics import Kinematics
from ..parameter import LARGE, PerWorld, Setting, Shared
from ..program import Recent
from ..tasks import Task
from .objective import Objective, largest
from .qp import BoundedProblem

MAX_ITERATIONS = 1_000_000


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
        if not isinstance(configuration, Configuration):
            raise InvalidArgument(f"expected a Configuration, not {type(configuration).__name__}")
        if "limits" in unknown:
            raise InvalidArgument(f"the {self.name} solver cannot honour limits: use 'constrained'")
        if unknown:
            raise InvalidArgument(f"the {self.name} solver has no option {next(iter(unknown))!r}")
        self._configuration, self.tolerance = configuration, tolerance
        self._group = JointGroup(configuration.joints, configuration.joints.independent(joints))
        if not self._group:
            raise InvalidJoint("joints must name at least one joint")
        nworld, device = configuration.nworld, configuration.device
        self.v = wp.zeros((nworld, configuration.nv), dtype=float, device=device)
        """(nworld, nv): the velocity of the last solve."""
        self.converged = wp.zeros(nworld, dtype=wp.bool, device=device)
        """(nworld,): whether the last solve ended on a step below the tolerance."""
        self._host_velocity = self.v.numpy() if self.v.device.is_cpu else None
        self.held: PerWorld | None = None
        self._bounds: StepBounds | None = None
        self._call, self._last_call = Shared([0.0] * 4), ()
        self._programs = Recent()
        self._tasks: list[Task] | None = None
        self._program: Any = None

    @property
    def configuration(self) -> Configuration:
        """The worlds that it solves for. Another configuration needs another solver."""
        return self._configuration

    @property
    def error(self) -> Any:
        """(nworld,): ``‖Ce‖`` over the tasks of the last solve, at the present q and targets.

        It is computed on each access, and not by the solve.
        """
        if self._tasks is None:
            raise InvalidArgument("there is no error yet: solve first")
        tasks = tuple(self._tasks)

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
        velocity = self._run(tasks, (dt, None, iterations, False), False)
        return velocity.numpy() if self._host_velocity is None else self._host_velocity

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
        if call != self._last_call:
            self._set_call(*call)
            self._last_call = call
        if tasks != self._tasks:
            stack: list[Task] = [tasks] if isinstance(tasks, Task) else list(tasks)
            self._program, self._tasks = self._find_program(stack), stack
        self._program.run(None, None, use_graph)
        return self.v

    def _set_call(self, dt: float, damping: float | None, iterations: Any, advance: bool) -> None:
        iterations = self.default_iterations if iterations is None else iterations
        if not isinstance(dt, Real) or not 1e-12 <= float(dt) < LARGE:
            raise InvalidArgument(f"dt must be positive and finite, not {dt}")
        if not 1 <= iterations <= MAX_ITERATIONS or iterations % 1:
            raise InvalidArgument(f"iterations must be 1 to {MAX_ITERATIONS}, not {iterations}")
        if damping is not None and not (isinstance(damping, Real) and 0 <= float(damping) <= LARGE):
            raise InvalidDamping(f"damping must be in [0, {LARGE:g}], not {damping}")
        self._call.set((dt, math.nan if damping is None else damping, iterations, advance))

    def _forget_kernels(self) -> None:
        self._programs.clear()
        self._tasks = None

    def _find_program(self, tasks: Sequence[Task]) -> jit.Program:
        for task in tasks:
            if not isinstance(task, Task):
                raise InvalidArgument(f"expected a list of tasks, found {task!r} in it")

        def build() -> jit.Program:
            outputs = {"velocity": self.v, "converged": self.converged}
            name = f"the {self.name} solver"
            return self._configuration.program(lambda: self._trace(tasks), outputs, name)

        return self._programs.find(tuple(tasks), build)

    def _trace(self, tasks: Sequence[Task]) -> None:
        configuration, coordinates = self._configuration, self._group
        dt, damping, iterations, advance = (self._call[i] for i in range(4))
        start = configuration.trace_kinematics()
        mask = self.held.load() if self.held else [0.0] * configuration.nv
        held = [mask[dof] != 0.0 for dof in coordinates.dofs]
        count = jit.cast(iterations, jit.INT)
        by_dof = self._bounds.box(start, dt) if self._bounds else {}
        box = {
            i: jit.choose(held[i], (0.0, 0.0), by_dof[dof])
            for i, dof in enumerate(coordinates.dofs)
            if by_dof
        }
        outcome = self.optimise(Problem(tasks, start, coordinates, held, dt, damping, count, box))

        valid = all_finite([*outcome.step, *outcome.q])
        velocity = [jit.select(valid, x * (1.0 / dt), 0.0) for x in outcome.step]
        jit.rows("velocity", configuration.nv).store(velocity)
        jit.rows("converged", 1, jit.BOOL).store([outcome.converged & valid])
        q = jit.choose(valid, list(outcome.q), start.q)
        jit.branch(advance != 0.0, lambda: configuration.trace_update(q), None)
