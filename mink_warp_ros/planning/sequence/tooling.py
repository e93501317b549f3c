"""The kernels that a sequence needs beside the search's, each compiled on first use."""

import math
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from glass_kernels import jit

from ...pose import PoseSolver
from ...pose.inputs import read_axes
from ...runtime.kernels import traced
from ..cartesian.planner import CartesianPlanner
from ..goals import PoseSolutions
from ..kernel.blend_timing import TICK
from ..kernel.layout import WIDEST
from ..launcher import Conditions, Launcher
from ..space import Space
from .kernel import rows
from .kernel.joining import INNER_KNOTS, joining

_NO_NUMBERS = np.zeros(0)


class RowKernel:
    """A function of `kernel/rows.py`, compiled. `widths` are the arguments of its `RowLayout`."""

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
    q: np.ndarray
    tools: np.ndarray  # (k, frames, 7): their poses, at the offsets of the conditions


class Joinings(NamedTuple):
    """k motions of cubic pieces: see `kernel/joining.py`."""

    rows: np.ndarray  # (k,): the index of each among those that were asked for
    times: np.ndarray  # (k, knots), from 0, on whole ticks
    knots: np.ndarray  # (k, knots, 3, n)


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
        offsets: np.ndarray,
        numbers: np.ndarray | int = 0,
        round_: int = 0,
        weighs: bool = False,
    ) -> Attempts:
        """Returns an attempt from each of (k, nq) rows. Those whose number is 0 start right there.

        The tools at (k, frames, 7) `offsets` are to reach as many `targets`.
        """
        options, (count, nq) = self.solver.options, q0.shape
        given = np.empty((count, 1 + nq + 2 * targets[0].size))
        given[:, 0], given[:, 1 : 1 + nq] = numbers, q0
        given[:, 1 + nq :] = np.concatenate([targets, offsets], axis=1).reshape(count, -1)
        settings = weighs, conditions.seed >> 1, round_, *options.tolerances, *options.slack
        shared = [*settings, *conditions.held.tolist(), *conditions.offsets.flat]
        found = self._attempts(options.precision)(given, shared)
        fits = found[:, 0] > 0.0, found[:, 1], found[:, 2], found[:, 3:5]
        return Attempts(*fits, found[:, 5 : 5 + nq], found[:, 5 + nq :].reshape(count, -1, 7))

    def _compile_attempts(self, precision: jit.Kind) -> RowKernel:
        space, frames = self._space, len(self._space.tools)
        widths = 1 + space.nq + 14 * frames, 7 + space.n + 12 * frames, 5 + space.nq + 7 * frames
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
        _ = self._tools, self._bodies, self._joining, self._room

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
        """Returns the (k, bodies, 7) poses at (k, nq)."""
        return self._bodies(q).reshape(len(q), -1, 7)

    def rooms(self, q: np.ndarray) -> np.ndarray:
        """Returns the `Room` at each of (k, nq) rows."""
        return self._room(q)[:, 0] if self._room else np.full(len(q), rows.Room.MARGINS)

    def joinings(self, ends: np.ndarray, ticks: np.ndarray, limits: np.ndarray) -> Joinings:
        """Returns those motions between (k, 2, 3, n) states whose knots keep the (3, n) limits."""
        swing = 2.0 * math.ceil((limits[1] / limits[2]).max() / TICK)
        given = np.concatenate([ticks[:, None], ends.reshape(len(ends), -1)], axis=1)
        found = self._joining(given, [swing, *limits.flat])
        fits = np.flatnonzero(found[:, 0])
        inner = found[fits, 3 + INNER_KNOTS :].reshape(len(fits), INNER_KNOTS, *limits.shape)
        knots = np.concatenate([ends[fits, :1], inner, ends[fits, 1:]], axis=1)
        return Joinings(fits, found[fits, 1 : 3 + INNER_KNOTS], knots)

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
    def _room(self) -> RowKernel | None:
        if not (scene := self.launcher.scene):
            return None
        function, widths = partial(rows.room, self._space, scene), (self._space.nq, 0, 1)
        kernel = RowKernel(function, widths, "a sequence's lookahead", jit.FLOAT32)
        kernel(scene.model.qpos0[None])  # It loads the tables.
        return kernel

    @cached_property
    def _joining(self) -> RowKernel:
        n = self._space.n
        widths = 1 + 6 * n, 1 + 3 * n, 3 + INNER_KNOTS * (1 + 3 * n)
        return RowKernel(joining, widths, "blends", jit.FLOAT64)
