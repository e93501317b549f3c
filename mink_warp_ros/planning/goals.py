"""The points that a search is offered as goals, in rounds: more with each, and less obvious."""

import math
import threading
from typing import Any

import numpy as np

from glass_kernels import jit

from ..model.kinematics import Pose
from ..pose import PoseSolver
from .engine import Conditions
from .result import NotPlanned, PlanStatus
from .solutions import SolutionSearch
from .space import Space

ROUNDS = 12
"""After these, a pose that has no usable solution is given up."""


class PoseGoals:
    """Solutions of poses, to the tolerances of `solver`. They may collide."""

    def __init__(self, space: Space, solver: PoseSolver) -> None:
        self._space, self.solver = space, solver
        self._searches: dict[jit.Kind, SolutionSearch] = {}
        self._lock = threading.Lock()

    def set_offset(self, offset: Any) -> None:
        """Set the solver's, and `offsets`: for each frame, a rotation matrix and a position."""
        self.solver.offset = offset
        given = self.solver.offset
        rows = np.eye(1, 7).repeat(len(self._space.tools), 0) if given is None else given
        self.offsets = np.array([jit.flatten(Pose.from_wxyz_xyz(r)) for r in rows.tolist()], float)

    def compile(self) -> SolutionSearch:
        """The kernel in the precision that the tolerances need. It is compiled once."""
        precision = self.solver.options.precision
        with self._lock:
            if precision not in self._searches:
                search = SolutionSearch(self._space, self.solver.descent, precision)
                self._searches[precision] = search
            return self._searches[precision]

    def solutions(self, conditions: Conditions, pose: np.ndarray, round_: int) -> np.ndarray:
        """(k, n) for a (frames, 7) pose, those that are quickest to reach first."""
        found = self.compile().run(conditions, pose, round_, self.solver.options)
        if not len(found.x):
            raise NotPlanned(
                PlanStatus.OUT_OF_REACH,
                f"the pose is out of reach: the closest that was found is "
                f"{found.distance:.3g} m and {found.angle:.3g} rad off",
            )
        return found.x


def joint_goals(space: Space, x0: np.ndarray, x1: np.ndarray, round_: int) -> np.ndarray:
    """x1, with its continuous joints the short way round; later also with each the long way."""
    if not space.has_continuous:
        return x1[None]
    short = x1 - math.tau * np.rint((x1 - x0) / math.tau) * space.continuous
    turns = np.diag(np.where(short > x0, -math.tau, math.tau))[space.continuous]
    return np.vstack([short, short + turns]) if round_ else short[None]
