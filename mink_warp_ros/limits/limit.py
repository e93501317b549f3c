"""The base of all limits: what a limit may ask of a step Δq."""

import copy
import enum
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import mujoco

from glass_kernels.jit import Scalar

from ..exceptions import LimitDefinitionError
from ..model.kinematics import Kinematics, Vector
from ..runtime.weights import is_input

Interval = tuple[Scalar, Scalar]
Box = dict[int, Interval]
"""Bounds on the entries of Δq, by dof. They are met exactly."""


class Row(NamedTuple):
    """``lower ≤ coefficients · Δq ≤ upper``, with nv coefficients. A row of zeros is ignored."""

    coefficients: Sequence[Scalar]
    lower: Scalar
    upper: Scalar


class Rank(enum.IntEnum):
    """Priority where boxes conflict. The lower rank is met, and the other as nearly as possible."""

    VELOCITY = 0
    POSITION = 1
    ACCELERATION = 2


class Limit:
    """A constraint on each step of the constrained solver. Its methods run in a trace."""

    rank = Rank.POSITION
    box_capable = True
    supports_cuda_graph = True
    n_inequalities = 0
    """Its number of one-sided inequalities."""

    nv: int

    def __copy__(self) -> Self:
        """Returns a copy with bounds and a memory of its own, for the same model and scene."""
        other = object.__new__(type(self))
        for name, value in vars(self).items():
            vars(other)[name] = copy.deepcopy(value) if is_input(value) else value
        return other

    def box(self, kinematics: Kinematics, dt: Scalar) -> Box:
        """Returns bounds on single dofs."""
        return {}

    def rows(self, kinematics: Kinematics, dt: Scalar) -> list[Row]:
        """Returns bounds on combinations of dofs."""
        return []

    def pace(self, wanted: Callable[[], Sequence[Scalar]], dt: Scalar) -> Scalar:
        """Returns a factor up to 1 on the tasks' errors. `wanted()` is the unlimited step."""
        return 1.0

    def shorten(self, kinematics: Kinematics, step: Sequence[Scalar]) -> Scalar:
        """Returns the safe fraction of the solved step, for limits whose rows are approximate."""
        return 1.0

    def linearise(self, at: Kinematics, dt: Scalar) -> tuple[list[Row], Callable[[Vector], Scalar]]:
        """Returns `rows`, and `shorten` as a function of the step. An override can share work."""
        return self.rows(at, dt), lambda step: self.shorten(at, step)

    def record(self, velocity: Sequence[Scalar]) -> None:
        """Called with the velocity that the solver returns."""

    def forget(self, chosen: Scalar) -> None:
        """Called by a reset: if this world is `chosen`, undo what `record` has kept."""

    @property
    def has_memory(self) -> bool:
        """Whether a reset has anything to clear."""
        return type(self).forget is not Limit.forget

    def check(self, model: mujoco.MjModel) -> None:
        """Refuse a model that this limit was not built for."""
        if self.nv != model.nv:
            raise LimitDefinitionError(
                f"{type(self).__name__} was built for {self.nv} dofs; the model has {model.nv}"
            )


def row_on(nv: int, dofs: Sequence[int], values: Sequence[Scalar]) -> list[Scalar]:
    """Returns nv coefficients: `values` at `dofs`, and zeros."""
    entries = dict(zip(dofs, values, strict=True))
    return [entries.get(dof, 0.0) for dof in range(nv)]
