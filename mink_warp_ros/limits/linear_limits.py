"""Limits whose numbers the caller gives directly."""

import math
from typing import Any

import mujoco
import numpy as np

from glass_kernels.jit import Scalar

from ..exceptions import LimitDefinitionError
from ..model.kinematics import Kinematics
from ..runtime.inputs import PerWorld, Setting, numbers
from .limit import Box, Limit, Rank, Row


class LinearInequalityLimit(Limit):
    """``G Δq ≤ h``, the same in all worlds, with G of shape (m, nv).

    `h` may be assigned later. Which entries of G are zero is part of the kernel's structure.
    """

    box_capable = False
    h = Setting(error=LimitDefinitionError)
    _entries = Setting(error=LimitDefinitionError)

    def __init__(self, G: Any, h: Any) -> None:
        G, h = numbers(G, "G", LimitDefinitionError), numbers(h, "h", LimitDefinitionError)
        if G.ndim != 2 or not G.size or h.shape != G.shape[:1]:
            raise LimitDefinitionError(
                f"G must have shape (m, nv) and h shape (m,), m ≥ 1, not {G.shape} and {h.shape}"
            )
        if not np.isfinite(G).all() or not np.all(h > -np.inf):
            raise LimitDefinitionError("G must be finite, and h neither NaN nor minus infinity")
        self.n_inequalities, self.nv = G.shape
        self._entries, self.h, self._used = G, h, G != 0

    G = property(lambda self: self._entries)

    def rows(self, kinematics: Kinematics, dt: Scalar) -> list[Row]:
        entries = iter(self._entries)
        return [
            Row([x if is_used else 0.0 for is_used, x in zip(used, entries)], -math.inf, bound)
            for used, bound in zip(self._used, self.h)
        ]


class StepBounds(Limit):
    """``lower ≤ Δq ≤ upper``, per world. Where it conflicts with a position limit, it wins."""

    rank = Rank.VELOCITY

    def __init__(self, model: mujoco.MjModel) -> None:
        self.nv, self.n_inequalities = model.nv, 2 * model.nv
        self.lower = PerWorld(model.nv, "the lower step bounds", LimitDefinitionError)
        self.upper = PerWorld(model.nv, "the upper step bounds", LimitDefinitionError)
        self.set_bounds(np.full(model.nv, -np.inf), np.full(model.nv, np.inf))

    def set_bounds(self, lower: Any, upper: Any) -> None:
        """nv values each, or a row per world. A world whose bounds cross or are NaN fails."""
        self.lower.set(lower)
        self.upper.set(upper)

    def box(self, kinematics: Kinematics, dt: Scalar) -> Box:
        return dict(enumerate(zip(self.lower.load(), self.upper.load())))
