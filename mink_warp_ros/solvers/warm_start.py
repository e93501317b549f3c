"""The constrained solver's memory of which bounds were active in each world's last step.

A guess only saves time, since the solver goes on to the exact answer from any. It is used only at
the q where its step ended, so a world that is put anywhere else starts as a new one does.
"""

import math
from collections.abc import Sequence
from functools import reduce
from operator import or_
from typing import Any

import numpy as np

from glass_kernels import jit
from glass_kernels.jit import Scalar

from ..configuration import Configuration
from ..runtime.inputs import PerWorld
from .qp import Guess


class WarmStart:
    """The stored `Guess` of each world, over n unknowns. All but `arrays` is traced."""

    def __init__(self, n: int) -> None:
        self._where = PerWorld(1, "the sum of q")  # identifies the step's end; NaN for no guess
        self._guess = PerWorld(n, "the last step")  # ±infinity where it was held at a bound
        self._where.set([math.nan])
        self._guess.set(np.zeros(n))

    def arrays(self, configuration: Configuration) -> dict[Any, Any]:
        """Its arrays for these worlds, by their keys in a kernel. They are never replaced."""
        return {rows: configuration.array(rows) for rows in (self._where, self._guess)}

    def is_known(self, q: Sequence[Scalar]) -> Scalar:
        """Whether there is a guess for a step from q."""
        return self._where.load()[0] == sum(q)

    def recall(self) -> Sequence[Scalar]:
        """This world's stored guess, as `BoundedProblem.solve_from` takes it."""
        return self._guess.load()

    def keep(self, guess: Guess, q: Sequence[Scalar]) -> None:
        """Remember the step that ended at q, if a bound held it back."""
        is_bound = reduce(or_, (side != 0.0 for side in guess.side))

        def store() -> None:
            self._where.store([jit.select(is_bound, sum(q), math.nan)])
            self._guess.store(
                [jit.select(side != 0.0, side * math.inf, x) for x, side in zip(*guess)]
            )

        # A store of every lane is the quickest, and changes nothing for a world without a guess.
        jit.branch(jit.any_lane(is_bound | jit.is_finite(self._where.load()[0])), store, None)

    def forget(self, chosen: Scalar) -> None:
        """Drop the guess of a world that is `chosen`."""
        self._where.store([jit.select(chosen, math.nan, self._where.load()[0])])
