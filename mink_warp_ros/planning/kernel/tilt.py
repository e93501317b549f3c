"""The limit that `keep_level` puts on the tools' tilt. An angle θ counts as 2 sin(θ/2)."""

from functools import reduce
from typing import NamedTuple

from glass_kernels import jit
from glass_kernels.jit import Scalar
from glass_kernels.vectors import add, cross, mat_vec, norm, scale, sub, transpose

from ...model.frames import Frame
from ...model.kinematics import ZERO, Kinematics, Vector
from ...pose.descent import least_norm
from ..space import Space
from .layout import Movable

_STEPS = 3  # of Gauss-Newton, in a projection
_DAMPING = 1e-2  # of those steps
_PROJECTED = 0.3  # of the limit: the tilt to which a projection reduces a larger one


class _Tool(NamedTuple):
    frame: Frame
    axis: Vector  # the direction in the frame that is to point up


class TiltLimit:
    """The constraint that keeps a load level.

    Each tool has one direction that points along the unit vector `up` in the configuration
    `upright`. Its tilt is how far that direction is from `up`, and may be at most `limit`.
    """

    def __init__(
        self, space: Space, movable: Movable, q0: Vector, upright: Vector, up: Vector, limit: Scalar
    ) -> None:
        self._space, self._movable, self._q0, self._up = space, movable, q0, up
        self.limit, self.applies = limit, limit < 2.0
        start = space.kinematics(space.group.positions(upright), upright)
        self._tools = [
            _Tool(frame, mat_vec(transpose(start.pose(frame).rotation), up))
            for frame in space.tools
        ]

    @jit.subroutine
    def tilt(self, x: Vector, step: Vector, spread: Vector) -> Scalar:
        """Returns a bound on the tilt at each x + s · step + e, with |s| ≤ 1 and |e| ≤ spread."""
        space, tilts = self._space, []
        kinematics = space.kinematics(x, self._q0)
        for tool in self._tools:
            swing = norm(mat_vec(self._jacobian(kinematics, tool), step))
            bend = space.turning(step, tool.frame.body) ** 2
            here = norm(sub(_axis(kinematics, tool), self._up))
            tilts.append(here + swing + bend + space.turning(spread, tool.frame.body))
        return reduce(jit.maximum, tilts)

    def tilt_at(self, x: Vector) -> Scalar:
        """Returns the largest tilt of any tool, at each lane's point."""
        still = [jit.varying(0.0)] * len(x)
        return self.tilt([jit.varying(value) for value in x], still, still)

    @jit.subroutine
    def project(self, x: Vector) -> list[Scalar]:
        """Returns a point near x and within the ranges, at which the tools are nearer to level."""
        space, point = self._space, [jit.Variable(value) for value in x]
        for _ in jit.span(jit.select(self.applies, _STEPS, 0)):
            for tool in self._tools:
                x = [entry.value for entry in point]
                kinematics = space.kinematics(x, self._q0)
                error = sub(self._up, _axis(kinematics, tool))
                excess = jit.maximum(1.0 - _PROJECTED * self.limit / (norm(error) + 1e-9), 0.0)
                rows = self._movable.columns(self._jacobian(kinematics, tool))
                change = least_norm(rows, scale(excess, error), [_DAMPING] * 3)
                for entry, value in zip(point, self._movable.clip(add(x, change))):
                    entry.value = value
        return [entry.value for entry in point]

    def _jacobian(self, kinematics: Kinematics, tool: _Tool) -> list[list[Scalar]]:
        """Returns the (3, n) Jacobian of a tool's axis."""
        spins = kinematics.world_jacobian(tool.frame.body, ZERO)[3:]
        columns = transpose([self._space.group.reduce(row) for row in spins])
        return [list(row) for row in zip(*(cross(c, _axis(kinematics, tool)) for c in columns))]


def _axis(kinematics: Kinematics, tool: _Tool) -> Vector:
    return mat_vec(kinematics.pose(tool.frame).rotation, tool.axis)
