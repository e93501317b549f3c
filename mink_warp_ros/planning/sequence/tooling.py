"""The kernels that a sequence needs beside the search's, each compiled on first use."""

from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from glass_kernels import jit

from ...pose import PoseSolver
from ...pose.inputs import read_axes
from ...runtime.kernels import traced
from ..cartesian.planner import CartesianPlanner
from ..goals import PoseSolutions
from ..ik import rows
from ..kernel.layout import WIDEST
from ..launcher import Conditions, Launcher
from ..space import Space

_NO_NUMBERS = np.zeros(0)


class RowKernel:
    """A function of `ik/rows.py`, compiled. `widths` are the arguments of its `RowLayout`."""

    def __init__(
        self, function: rows.RowFunction, widths: tuple[int, int, int], name: str, kind: jit.Kind
    ) -> None:
        layout = rows.RowLayout(*widths)
        kernel = traced(partial(rows.trace_rows, layout, function), name, kind)
        self._memory = jit.Workspace(kernel, layout)

    def __call__(self, given: np.ndarray, shared: Any = _NO_NUMBERS) -> np.ndarray:
        memory = self._memory
        found = np.empty((len(given), len(memory.found)))
        memory.shared[0, 1:] = shared
        for first in range(0, len(given), rows.MAX_ROWS):
            part = given[first : first + rows.MAX_ROWS]
            count = memory.shared[0, 0] = len(part)
            memory.given[:, :count] = part.T
            memory.given[:, count : count + WIDEST] = part[-1:].T  # for the lanes that are left
            memory.program.run()
            found[first : first + count] = memory.found[:, :count].T
        return found


class Attempts(NamedTuple):
    """The outcomes of k attempts of pose IK."""

    is_met: np.ndarray
    weights: np.ndarray  # as in `ik/posture.py`, if they were asked for
    costs: np.ndarray
    misses: np.ndarray  # (k, 2): the squared distance and chord from the pose
    x: np.ndarray


class Tooling:
    """The inverse kinematics for one choice of the axes that count."""

    def __init__(self, launcher: Launcher, solver: PoseSolver) -> None:
        self._space, self.solver = launcher.space, solver
        self.solutions = PoseSolutions(launcher.space, solver)
        self.paths = CartesianPlanner(launcher, self.solutions)
        self.has_free_axes = any(len(g.along + g.about) < 6 for g in solver.descent.goals)
        self._attempts = cache(self._compile_attempts)

    def compile(self) -> None:
        self.solutions.compile(self.solver.options.precision)
        self._attempts(self.solver.options.precision)
        self.paths.compile()

    def attempts(
        self,
        conditions: Conditions,
        q0: np.ndarray,
        targets: np.ndarray,
        numbers: np.ndarray | int = 0,
        round_: int = 0,
        weighs: bool = False,
    ) -> Attempts:
        """Returns an attempt from each of (k, nq) rows. Those whose number is 0 start right there.

        `targets` is (k, frames, 19): a pose, and the tool's offset as in `Conditions`.
        """
        options = self.solver.options
        given = np.empty((len(q0), 1 + q0.shape[1] + targets[0].size))
        given[:, 0], given[:, 1 : 1 + q0.shape[1]] = numbers, q0
        given[:, 1 + q0.shape[1] :] = targets.reshape(len(q0), -1)
        settings = weighs, conditions.seed >> 1, round_, *options.tolerances, *options.slack
        found = self._attempts(options.precision)(given, [*settings, *conditions.held.tolist()])
        return Attempts(found[:, 0] > 0.0, found[:, 1], found[:, 2], found[:, 3:5], found[:, 5:])

    def _compile_attempts(self, precision: jit.Kind) -> RowKernel:
        space = self._space
        widths = 1 + space.nq + 19 * len(space.tools), 7 + space.n, 5 + space.n
        function = partial(rows.attempt_row, space, self.solver.descent)
        return RowKernel(function, widths, "many poses' solutions", precision)


class Toolbox:
    """A planner's forward kinematics, and its `Tooling` for each choice of axes.

    Attributes:
        usual: The tooling for the planner's own axes.
    """

    def __init__(self, launcher: Launcher, solver: PoseSolver) -> None:
        self.launcher, self.usual = launcher, Tooling(launcher, solver)
        self._space: Space = launcher.space
        goals = solver.descent.goals
        self._own_axes = tuple(goal.along for goal in goals), tuple(goal.about for goal in goals)
        self._by_axes = {self._own_axes: self.usual}

    def __reduce__(self) -> tuple[Any, ...]:
        return Toolbox, (self.launcher, self.usual.solver)

    def compile(self) -> None:
        """Compile all that a sequence with the planner's own axes needs."""
        self.usual.compile()
        _ = self._tools, self._bodies, self._is_free_compiled

    def tooling(self, position_axes: Any, orientation_axes: Any) -> Tooling:
        """Returns the tooling for some axes, with the planner's tolerances. None is the usual."""
        if position_axes is None and orientation_axes is None:
            return self.usual
        usual, given = self.usual.solver, (position_axes, orientation_axes)
        along, about = (
            own if axes is None else tuple(read_axes(axes, len(own), f"{kind}_axes"))
            for kind, axes, own in zip(("position", "orientation"), given, self._own_axes)
        )
        if (along, about) not in self._by_axes:
            letters = [["".join("xyz"[i] for i in each) for each in x] for x in (along, about)]
            solver = PoseSolver(
                usual.model,
                usual.frames,
                joints=self._space.group,
                position_axes=letters[0],
                orientation_axes=letters[1],
            )
            self._by_axes[along, about] = Tooling(self.launcher, solver)
        tooling = self._by_axes[along, about]
        for name in ("offset", "position_tolerance", "orientation_tolerance"):
            if not np.array_equal(getattr(tooling.solver, name), getattr(usual, name)):
                setattr(tooling.solver, name, getattr(usual, name))
        return tooling

    def tools(self, q: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """Returns the tools' (k, frames, 7) poses at (k, nq). `offsets` is as in `Conditions`."""
        return self._tools(q, offsets.ravel()).reshape(len(q), -1, 7)

    def bodies(self, q: np.ndarray) -> np.ndarray:
        """Returns the (bodies, 7) poses at one configuration."""
        return self._bodies(q[None]).reshape(-1, 7)

    @cached_property
    def _tools(self) -> RowKernel:
        space, frames = self._space, len(self._space.tools)
        widths = space.nq, 12 * frames, 7 * frames
        return RowKernel(partial(rows.tool_poses, space), widths, "the tools' poses", jit.FLOAT64)

    @cached_property
    def _bodies(self) -> RowKernel:
        space = self._space
        widths = space.nq, 0, 7 * space.group.model.nbody
        return RowKernel(partial(rows.body_poses, space), widths, "the links' poses", jit.FLOAT64)

    @cached_property
    def _is_free_compiled(self) -> bool:
        if scene := self.launcher.scene:
            scene.is_free(scene.model.qpos0)
        return True
