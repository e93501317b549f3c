"""The goal of a move: a pose or joint values.

A goal offers the search *candidates*: points, with a position for each planned joint, at which the
move may end. If none works, the search asks for another *round*, which offers others.
"""

import math
from functools import cache
from typing import Any, NamedTuple, Protocol

import numpy as np

from glass_kernels import jit

from ..model.goal import FrameGoal
from ..model.kinematics import Kinematics, Pose
from ..pose import PoseSolver
from ..runtime.kernels import traced
from .ik.solutions import FIRST_ATTEMPTS, SolutionLayout, SolutionSearch
from .launcher import Conditions
from .result import NotPlanned, PlanStatus
from .space import Space

_SAME = 1e-9  # rad or m within which a joint is already at its goal


class Candidates(NamedTuple):
    """(k, n) goal points, the best first, and the factor on the duration of a motion to each."""

    x: np.ndarray
    weights: np.ndarray | float = 1.0


class PoseSolutions:
    """Runs the kernel of `ik/solutions.py`, which finds solutions of a pose. They may collide.

    `solver` holds the frames, the tolerances and the tools' offsets. It is never asked to solve.
    """

    def __init__(self, space: Space, solver: PoseSolver) -> None:
        self.space, self.solver = space, solver
        self.compile = cache(self._compile)

    def __reduce__(self) -> tuple[Any, ...]:
        return PoseSolutions, (self.space, self.solver)

    def _compile(self, precision: jit.Kind) -> jit.Workspace:
        layout = SolutionLayout(self.space)
        search = SolutionSearch(self.space, self.solver.descent, layout)
        return jit.Workspace(traced(search.run, "a pose's solutions", precision), layout)

    def find(self, conditions: Conditions, pose: np.ndarray, round_: int) -> Candidates:
        """Returns solutions of a (frames, 7) pose, some alike. Raises `NotPlanned` for none."""
        options = self.solver.options
        memory = self.compile(options.precision)
        memory.settings[0] = conditions.seed >> 1, round_, *options.tolerances, *options.slack
        memory.q0[0], memory.held[0] = conditions.q0, conditions.held
        memory.poses[:], memory.offsets[:] = pose, conditions.offsets
        memory.speeds[0] = conditions.limits[0]
        memory.program.run()
        results = memory.results if round_ else memory.results[:, :FIRST_ATTEMPTS]
        if count := np.count_nonzero(results[0] < math.inf):
            best = results.take(results[0].argsort(kind="stable")[:count], axis=1)
            return Candidates(best[5:].T, best[1])
        raise out_of_reach(results[3:5, results[2].argsort()[0]])

    def completed(self, conditions: Conditions, poses: np.ndarray, given: np.ndarray) -> np.ndarray:
        """Returns (..., frames, 7) poses, with the tools that are not `given` as they are at q0."""
        if all(given.tolist()):
            return poses
        kinematics = Kinematics(self.space.group.tree, conditions.q0.tolist())
        here = [goal.pose(kinematics).wxyz_xyz() for goal in self._goals(conditions)]
        return np.where(given[:, None], poses, np.array(here))

    def idle_joints(
        self, conditions: Conditions, pose: np.ndarray, leaves: np.ndarray | bool = False
    ) -> np.ndarray:
        """Returns (n,) flags for the joints that move a tool which is already at its pose.

        `leaves` flags the tools that are to move on from there, which do not count.
        """
        if len(pose) == 1:  # A single tool that is at its pose leaves nothing to plan.
            return conditions.held
        kinematics = Kinematics(self.space.group.tree, conditions.q0.tolist())
        misses = [
            [rows.miss for rows in goal.residuals(kinematics, Pose.from_wxyz_xyz(target))]
            for goal, target in zip(self._goals(conditions), pose.tolist())
        ]
        is_away = (np.sqrt(misses) > self.solver.options.tolerances).any(axis=1)
        return self.space.limbs.held_for_frames(np.logical_or(is_away, leaves))

    def _goals(self, conditions: Conditions) -> list[FrameGoal]:
        """Returns each frame's goal, with the tool offset that the call began with."""
        offsets = map(Pose.from_rows, conditions.offsets.tolist())
        return [goal._replace(offset=o) for goal, o in zip(self.solver.descent.goals, offsets)]


def out_of_reach(misses: np.ndarray, what: str = "the pose is") -> NotPlanned:
    """Returns the failure for an attempt's squared distance and chord from its pose."""
    distance, chord = np.sqrt(misses)
    angle = 2.0 * math.asin(min(0.5 * chord, 1.0))
    return NotPlanned(
        PlanStatus.OUT_OF_REACH,
        f"{what} out of reach: the closest that was found is "
        f"{distance:.3g} m and {angle:.3g} rad off",
    )


class PoseGoal:
    """The goal of `to_pose`: a (frames, 7) pose, of which the rows flagged in `given` count."""

    rounds = 12  # after which a pose with no usable solution is given up

    def __init__(self, solutions: PoseSolutions, pose: np.ndarray, given: np.ndarray) -> None:
        self._solutions, self._pose, self._given = solutions, pose, given
        # Round 0 offers each joint's nearest turn, which the arm itself may block. A long search
        # for it would leave no time for the others, so the first rounds are then kept brief.
        self.brief_rounds = 2 if solutions.space.has_turns else 0

    def candidates(self, conditions: Conditions, round_: int) -> Candidates:
        pose = self._solutions.completed(conditions, self._pose, self._given)
        return self._solutions.find(conditions, pose, round_)

    def idle_joints(self, conditions: Conditions) -> np.ndarray:
        """Returns (n,) flags for the joints whose tools are at their poses already."""
        pose = self._solutions.completed(conditions, self._pose, self._given)
        return self._solutions.idle_joints(conditions, pose)


class JointGoal:
    """The goal of `to_joints`: the point x1."""

    rounds, brief_rounds = 1, 0  # as in `PoseGoal`

    def __init__(self, space: Space, x1: np.ndarray) -> None:
        self._space, self._x1 = space, x1

    def candidates(self, conditions: Conditions, round_: int) -> Candidates:
        """Returns x1 with continuous joints the short way round. Later rounds add the long ways."""
        space, x1 = self._space, self._x1
        if True in conditions.held.tolist():
            x1 = np.where(conditions.held, conditions.q0[space.entries], x1)
        if not space.has_continuous:
            return Candidates(x1[None])
        x0 = conditions.q0[space.entries]
        short = x1 - math.tau * np.rint((x1 - x0) / math.tau) * space.continuous
        turns = np.diag(np.where(short > x0, -math.tau, math.tau))
        turns = turns[space.continuous & ~conditions.held]
        return Candidates(np.vstack([short, short + turns]) if round_ else short[None])

    def idle_joints(self, conditions: Conditions) -> np.ndarray:
        """Returns (n,) flags for the joints of the limbs that are at their goals already."""
        way = abs(self._x1 - conditions.q0[self._space.entries])
        return self._space.limbs.held_for_joints((way > _SAME) & ~conditions.held)


class ChosenGoal:
    """Some solutions of a pose, which a sequence has chosen for what follows them."""

    rounds, brief_rounds = 1, 1  # as in `PoseGoal`

    def __init__(self, space: Space, candidates: Candidates) -> None:
        self._space, self._candidates = space, candidates

    def candidates(self, conditions: Conditions, round_: int) -> Candidates:
        return self._candidates

    def idle_joints(self, conditions: Conditions) -> np.ndarray:
        """Returns (n,) flags for the joints of the limbs that no candidate moves."""
        x0 = conditions.q0[self._space.entries]
        moves = (abs(self._candidates.x - x0) > _SAME).any(axis=0)
        return self._space.limbs.held_for_joints(moves & ~conditions.held)


class Goal(Protocol):
    """What a search needs of a goal. `PoseGoal` describes the members."""

    rounds: int
    brief_rounds: int

    def candidates(self, conditions: Conditions, round_: int) -> Candidates: ...

    def idle_joints(self, conditions: Conditions) -> np.ndarray: ...
