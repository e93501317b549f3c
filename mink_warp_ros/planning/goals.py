"""The goal of a move, and the points that it offers a search in rounds: more with each round."""

import math
import threading
from typing import Any, NamedTuple

import numpy as np

from glass_kernels import jit

from ..model.goal import FrameGoal
from ..model.kinematics import Kinematics, Pose
from ..pose import PoseSolver
from ..runtime.kernels import traced
from .arguments import check_goal_range
from .ik.solutions import SolutionLayout, SolutionSearch
from .launcher import Conditions
from .result import NotPlanned, PlanStatus
from .space import Space

_SAME = 1e-9  # rad or m within which a joint is already at its goal


class Candidates(NamedTuple):
    """(k, n) points, the best first, and the factor on the duration of a motion to each."""

    x: np.ndarray
    weights: np.ndarray | float = 1.0


class PoseSolutions:
    """Finds solutions of poses, to the tolerances of `solver`. They may collide."""

    def __init__(self, space: Space, solver: PoseSolver) -> None:
        self.space, self.solver = space, solver
        self._pools: dict[jit.Kind, jit.WorkspacePool] = {}  # by the kernel's precision
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return PoseSolutions, (self.space, self.solver), {"offsets": self.offsets}

    def set_offset(self, offset: Any) -> None:
        """Set the solver's, and `offsets`: for each frame, a rotation matrix and a position."""
        self.solver.offset = offset
        given = self.solver.offset
        rows = np.eye(1, 7).repeat(len(self.space.tools), 0) if given is None else given
        self.offsets = np.array([jit.flatten(Pose.from_wxyz_xyz(r)) for r in rows.tolist()], float)

    def compile(self, precision: jit.Kind | None = None) -> jit.WorkspacePool:
        """Returns the kernel's workspaces, by default in the precision that the tolerances need."""
        precision = self.solver.options.precision if precision is None else precision
        if precision not in self._pools:
            with self._lock:
                if precision not in self._pools:
                    layout = SolutionLayout(self.space)
                    search = SolutionSearch(self.space, self.solver.descent, layout)
                    kernel = traced(search.run, "a pose's solutions", precision)
                    self._pools[precision] = jit.WorkspacePool(kernel, layout)
        return self._pools[precision]

    def find(self, conditions: Conditions, pose: np.ndarray, round_: int) -> Candidates:
        """Returns the solutions of a (frames, 7) pose, or raises `NotPlanned` if it finds none."""
        options = self.solver.options
        pool = self.compile(options.precision)
        memory = pool.borrow()
        memory.settings[0] = conditions.seed >> 1, round_, *options.tolerances, *options.slack
        memory.q0[0], memory.held[0] = conditions.q0, conditions.held
        memory.poses[:], memory.offsets[:] = pose, conditions.offsets
        memory.speeds[0] = conditions.limits[0]
        memory.program.run()
        count, distance, chord = memory.report[0].tolist()
        rows = slice(int(count))
        found = Candidates(memory.solutions[rows].copy(), memory.weights[rows, 0].copy())
        pool.give_back(memory)
        if not count:
            angle = 2.0 * math.asin(min(0.5 * chord, 1.0))
            raise NotPlanned(
                PlanStatus.OUT_OF_REACH,
                f"the pose is out of reach: the closest that was found is "
                f"{distance:.3g} m and {angle:.3g} rad off",
            )
        return found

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
        limbs, tolerances = self.space.limbs, self.solver.options.tolerances
        kinematics = Kinematics(self.space.group.tree, conditions.q0.tolist())
        misses = [
            [rows.miss for rows in goal.residuals(kinematics, Pose.from_wxyz_xyz(target))]
            for goal, target in zip(self._goals(conditions), pose.tolist())
        ]
        return limbs.held_for_frames(
            np.logical_or((np.sqrt(misses) > tolerances).any(axis=1), leaves)
        )

    def _goals(self, conditions: Conditions) -> list[FrameGoal]:
        offsets = map(Pose.from_rows, conditions.offsets.tolist())
        return [goal._replace(offset=o) for goal, o in zip(self.solver.descent.goals, offsets)]


class PoseGoal:
    """A (frames, 7) pose, of which only the rows that are flagged in `given` count."""

    rounds = 12
    """After these, a pose that has no usable solution is given up."""

    def __init__(self, solutions: PoseSolutions, pose: np.ndarray, given: np.ndarray) -> None:
        self._solutions, self._pose, self._given = solutions, pose, given
        self.brief_rounds = 2 if solutions.space.has_turns else 0
        """The first rounds, whose searches are short. The arm itself may cut off the nearest turn
        of a joint, which round 0 offers, and a long search for it would leave round 1 no time."""

    def candidates(self, conditions: Conditions, round_: int) -> Candidates:
        """Returns the solutions that a round finds."""
        return self._solutions.find(conditions, self._completed(conditions), round_)

    def idle_joints(self, conditions: Conditions) -> np.ndarray:
        """Returns (n,) flags for the joints that seem to have nothing to do."""
        return self._solutions.idle_joints(conditions, self._completed(conditions))

    def _completed(self, conditions: Conditions) -> np.ndarray:
        return self._solutions.completed(conditions, self._pose, self._given)


class JointGoal:
    """The point x1, for a move from x0. A joint may end as far out of its range as it begins."""

    rounds, brief_rounds = 1, 0

    def __init__(self, space: Space, x0: np.ndarray, x1: np.ndarray) -> None:
        self._space, self._x0, self._x1 = space, x0, x1

    def candidates(self, conditions: Conditions, round_: int) -> Candidates:
        """Returns x1 with its continuous joints the short way round; later also the long way."""
        space, x0 = self._space, conditions.q0[self._space.entries]
        check_goal_range(space, self._x0, self._x1)
        x1 = np.where(conditions.held, x0, self._x1)
        if not space.has_continuous:
            return Candidates(x1[None])
        short = x1 - math.tau * np.rint((x1 - x0) / math.tau) * space.continuous
        turns = np.diag(np.where(short > x0, -math.tau, math.tau))
        turns = turns[space.continuous & ~conditions.held]
        return Candidates(np.vstack([short, short + turns]) if round_ else short[None])

    def idle_joints(self, conditions: Conditions) -> np.ndarray:
        """Returns (n,) flags for the joints of the limbs that are at their goals already."""
        way = abs(self._x1 - conditions.q0[self._space.entries])
        return self._space.limbs.held_for_joints((way > _SAME) & ~conditions.held)


Goal = PoseGoal | JointGoal
