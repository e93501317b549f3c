"""The points that a search is offered as goals, in rounds: more with each, and less obvious."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from glass_kernels import jit

from ..model.kinematics import Pose
from ..pose import PoseSolver
from .engine import Conditions
from .result import NotPlanned, PlanStatus
from .space import Space

ATTEMPTS = 6
"""Of pose IK from each start."""

ROUNDS = 12
"""After these, a pose that has no usable solution is given up."""

_FIRST_STARTS, _LATER_STARTS = 64, 256
_NEAR_STARTS = 32  # of each round, which are drawn around q0
_NEAR = 1.5  # rad: the largest spread of those


class PoseGoals:
    """Solutions of poses. Collisions are left to the planning kernel, which has to measure them."""

    def __init__(self, space: Space, solver: PoseSolver) -> None:
        self._space, self.solver = space, solver
        self._moves_a_tool = np.isin(space.group.names, solver.joints)
        self._compiled = False

    def set_offset(self, offset: Any) -> None:
        """Set the solver's, and `offsets`: for each frame, a rotation matrix and a position."""
        self.solver.offset, self._compiled = offset, False
        given = self.solver.offset
        rows = np.eye(1, 7).repeat(len(self._space.tools), 0) if given is None else given
        self.offsets = np.array([jit.flatten(Pose.from_wxyz_xyz(r)) for r in rows.tolist()], float)

    def compile(self) -> None:
        """Compile pose IK, unless that is done."""
        if not self._compiled:
            self.solver.solve(np.full((2, len(self._space.tools), 7), np.nan))
            self._compiled = True

    def solutions(self, conditions: Conditions, pose: np.ndarray, round_: int) -> np.ndarray:
        """(k, n) for a (frames, 7) pose, those that are quickest to reach first."""
        space, q0 = self._space, conditions.q0
        x0, (noise, shares) = q0[space.entries], _draws(conditions.seed, round_, space.n)
        low = np.where(space.lower > -math.inf, space.lower, x0 - math.pi)
        high = np.where(space.upper < math.inf, space.upper, x0 + math.pi)
        starts = low + shares * (high - low)
        starts[:_NEAR_STARTS] = np.clip(x0 + noise * np.minimum(high - low, 6.0) / 6.0, low, high)
        if round_ == 0:  # A joint that moves no tool stays, unless it may be in the way.
            starts = np.where(self._moves_a_tool, starts, x0)
        found = self.solver.solve(
            np.broadcast_to(pose, (len(starts), *pose.shape)),
            space.configurations(starts, q0),
            first_row=(conditions.seed + round_ * _LATER_STARTS) % 2**31,
        )
        if not found.success.any():
            best = np.argmin(found.position_error + 0.1 * found.orientation_error)
            distance, angle = found.position_error[best], found.orientation_error[best]
            raise NotPlanned(
                PlanStatus.OUT_OF_REACH,
                f"the pose is out of reach: the closest that was found is "
                f"{distance:.3g} m and {angle:.3g} rad off",
            )
        x = found.q[found.success][:, space.entries]
        # The nearest turn may be cut off, as an elbow's is by the arm. Later rounds try others.
        x = turned_towards(space, x, starts[found.success] if round_ % 2 else x0)
        way = abs(x - x0)
        return x[np.argsort((way / conditions.limits[0]).max(axis=1) + 0.01 * way.sum(axis=1))]


def joint_goals(space: Space, x0: np.ndarray, x1: np.ndarray, round_: int) -> np.ndarray:
    """x1, with its continuous joints the short way round; later also with each the long way."""
    if not space.has_continuous:
        return x1[None]
    short = np.where(space.continuous, turned_towards(space, x1, x0), x1)
    turns = np.diag(np.where(short > x0, -math.tau, math.tau))[space.continuous]
    return np.vstack([short, short + turns]) if round_ else short[None]


def turned_towards(space: Space, x: np.ndarray, aim: np.ndarray) -> np.ndarray:
    """Points, with the whole turns within the ranges that bring them nearest to `aim`."""
    if not space.turns_fully.any():
        return x
    centre = np.clip(aim, space.lower + math.pi, space.upper - math.pi)
    turns = np.rint((x - centre) / math.tau * (1.0 - 1e-12))
    return x - math.tau * turns * space.turns_fully


@lru_cache(64)
def _draws(seed: int, round_: int, n: int) -> tuple[np.ndarray, np.ndarray]:
    """Offsets from q0, the first of them zero, and shares of the ranges."""
    random = np.random.default_rng([seed, round_])
    noise = random.normal(size=(_NEAR_STARTS, n)) * np.linspace(0.0, _NEAR, _NEAR_STARTS)[:, None]
    return noise, random.random((_LATER_STARTS if round_ else _FIRST_STARTS, n))
