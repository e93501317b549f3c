"""The kernel that finds points inside two corridors at once: a goal's, and that of the way there.

Each lane descends from a start of its own. Early starts lie near q0, and later ones anywhere. It
works in float64, so that any tolerance can be met.
"""

import math
from functools import cached_property, reduce

import numpy as np

from glass_kernels import jit
from glass_kernels.jit import FLOAT64, INT, Points, Scalar

from ...model.kinematics import Vector
from ...runtime.kernels import traced
from ..corridor import FREE, WIDTH, Corridor, ToolBounds
from ..kernel.corridor import BoundedTool, Windows, step_into
from ..kernel.layout import Movable
from ..space import Space

_ATTEMPTS = 64  # in one round
_NEAR_STARTS = 48  # attempts over which the starts spread from q0 to anywhere
_STEPS = 80  # the most in one attempt
_AIMED = 0.1  # of its band, within which a coordinate is where it was aimed
_INSIDE = 0.98  # the most use that a result may have

_State = tuple[
    Vector, Scalar, Scalar
]  # of an attempt: its point, its use, and whether it has ended


class _Layout:
    """The arrays that the host and the kernel share."""

    def __init__(self, space: Space) -> None:
        self.round = Points(1, 1)
        self.q0, self.held = Points(1, space.nq), Points(1, space.n)
        self.bounds = Points(2 * len(space.tools), WIDTH)  # the goal's, then the way's
        self.windows = Points(2, space.n)
        self.results = Points(1 + space.n, _ATTEMPTS)  # a column for each: its use and its point


class Projections:
    """Finds points of a space that lie inside corridors. They may collide."""

    def __init__(self, space: Space) -> None:
        self._space = space
        self._anywhere = np.array([ToolBounds().numbers()] * len(space.tools))

    @cached_property
    def _memory(self) -> jit.Workspace:
        space, layout = self._space, _Layout(self._space)
        kernel = traced(lambda: _trace(space, layout), "the search of a region", FLOAT64)
        return jit.Workspace(kernel, layout)

    def compile(self) -> None:
        _ = self._memory

    def find(
        self, q0: np.ndarray, held: np.ndarray, goal: Corridor, way: Corridor | None, round_: int
    ) -> np.ndarray:
        """Returns (k, n) points, some alike. Round 0 aims for the goal's middle.

        Only the goal's windows count. Joints that are flagged in `held` stay as they are in q0.
        """
        memory = self._memory
        memory.round[0], memory.q0[0], memory.held[0] = round_, q0, held
        memory.bounds[:] = np.vstack([goal.tools, way.tools if way else self._anywhere])
        memory.windows[:] = goal.windows
        memory.program.run()
        return memory.results[1:, memory.results[0] <= _INSIDE].T


def _trace(space: Space, layout: _Layout) -> None:
    for batch in jit.span(_ATTEMPTS // jit.lane_count()):
        first = batch * jit.lane_count()
        for row, value in enumerate(_attempt(space, layout, first + jit.lane_index())):
            layout.results.array.set_lanes(row * _ATTEMPTS + first, value)


def _attempt(space: Space, layout: _Layout, number: Scalar) -> Vector:
    """Returns the use and the point at which an attempt ends. In round 0, number 0 starts at q0."""
    group, q0, count = space.group, layout.q0[0], len(space.tools)
    x0, round_ = group.positions(q0), jit.cast(layout.round[0][0], INT)
    windows = Windows(
        space, Movable(group, layout.held[0], x0), layout.windows[0], layout.windows[1]
    )
    bits = jit.random_bits(jit.random_bits(round_), number)
    drawn = group.positions(group.sample(q0, bits, space.size))
    spread = jit.minimum(jit.cast(number + round_, FLOAT64) * (1.0 / _NEAR_STARTS), 1.0)
    start = [
        x + spread * (there if r.continuous else there - x)
        for x, there, r in zip(x0, drawn, group.ranges)
    ]
    share = jit.select(round_ == 0, 0.0, jit.cast(number & 3, FLOAT64) * (1.0 / 3.0))

    def advance(i: Scalar, state: _State) -> _State:
        x, at = state[0], space.kinematics(state[0], q0)
        bounds = [ToolBounds.of(layout.bounds[k]) for k in range(2 * count)]
        tools = [BoundedTool(space, at, *both) for both in zip(space.tools * 2, bounds)]
        rows = [
            row for k, tool in enumerate(tools) for row in tool.rows(share if k < count else 1.0)
        ]
        use = reduce(jit.maximum, [tool.exact_use() for tool in tools])
        is_aimed = reduce(jit.maximum, [abs(row.error) / row.band for row in rows]) < _AIMED
        ended = is_aimed | (i >= _STEPS - 1)
        return jit.choose(ended, list(x), step_into(rows, windows, x)), use, ended

    first: _State = windows.clip(start), math.inf, False
    x, use, _ = jit.loop(_STEPS, advance, first, lambda state: state[2])
    nearest = [
        jit.select(r.continuous | (half >= FREE), r.nearest(value, near), value)
        for r, value, near, half in zip(group.ranges, x, x0, windows.halves)
    ]
    return [use, *windows.movable.hold(nearest, FLOAT64)]
