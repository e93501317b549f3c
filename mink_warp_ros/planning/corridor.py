"""Corridors: bounds on where the tools are and how they are turned, and on the joints.

A motion can be planned within one (`kernel/corridor.py`), and a goal can be sought in one
(`ik/projection.py`). The bounds are inputs of those kernels, so a change compiles nothing.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..model.kinematics import ZERO, Matrix, Pose, Vector

FREE = 1e6
"""A half size, a radius or a tolerance that bounds nothing."""

POSITION_BAND, TURN_BAND = 0.05, 0.2
"""The most metres and radians inside a bound at which a point counts as near it."""

_SAME = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)


class PositionBound(NamedTuple):
    """A point of a tool stays in a box, and within `radius` along the axes flagged in `round`.

    So a sphere flags all three axes, and a cylinder two.
    """

    point: Vector = ZERO  # in the tool's frame
    region: Pose = Pose(_SAME, ZERO)  # the box's centre and axes in the world
    halves: Vector = (FREE, FREE, FREE)
    round: Vector = ZERO
    radius: float = FREE


class TurnBound(NamedTuple):
    """With R the tool's rotation, each coordinate of ``before · R · after`` keeps its tolerance.

    The coordinates are intrinsic xyz Euler angles, or else those of the rotation vector.
    """

    before: Matrix = _SAME
    after: Matrix = _SAME
    tolerances: Vector = (FREE, FREE, FREE)
    is_euler: float = 0.0


class ToolBounds(NamedTuple):
    """The bounds of one tool."""

    position: PositionBound = PositionBound()
    turn: TurnBound = TurnBound()

    def numbers(self) -> list[float]:
        """Returns the `WIDTH` numbers from which `of` makes it again."""
        (point, region, halves, round_, radius), turn = self
        rows = [point, *region.rotation, region.position, halves, round_]
        rows += [*turn.before, *turn.after, turn.tolerances]
        return [*(x for row in rows for x in row), radius, turn.is_euler]

    @staticmethod
    def of(numbers: Vector) -> "ToolBounds":
        rows = [numbers[i : i + 3] for i in range(0, WIDTH - 2, 3)]
        position = PositionBound(rows[0], Pose(rows[1:4], rows[4]), rows[5], rows[6], numbers[-2])
        return ToolBounds(position, TurnBound(rows[7:10], rows[10:13], rows[13], numbers[-1]))


WIDTH = len(ToolBounds().numbers())


class Corridor(NamedTuple):
    """Bounds as the kernels read them.

    Attributes:
        tools: (frames, WIDTH): the `ToolBounds.numbers` of each tool.
        windows: (2, n): the middle and the half width of where each joint may be. For a continuous
            joint, whole turns do not count.
        narrowest: About the least radians by which the joints can leave its middle, up to
            `TURN_BAND`. It sets the length of a search's steps.
    """

    tools: np.ndarray
    windows: np.ndarray
    narrowest: float

    @staticmethod
    def of(tools: Sequence[ToolBounds], windows: np.ndarray, size: float) -> "Corridor":
        """Returns the corridor of a robot whose longest chain is `size` metres long."""
        turns = [x for tool in tools for x in tool.turn.tolerances]
        shifts = [x / size for _, _, h, _, r in (tool.position for tool in tools) for x in (*h, r)]
        narrowest = max(min(TURN_BAND, *turns, *shifts), 1e-4)
        windows = np.where(windows[1] < math.inf, windows, [[0.0], [FREE]])
        return Corridor(np.array([tool.numbers() for tool in tools]), windows, narrowest)
