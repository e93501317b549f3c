"""The goal of a move: a pose or joint values.

A goal offers the search *candidates*: points, with a position for each planned joint, at which the
move may end. If none works, the search asks for another *round*, which offers others.
"""

import math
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
    """(k, n) goal points, the best first, and the factor on the duration of a motion to each."""

    x: np.ndarray
    weights: np.ndarray | float = 1.0


class PoseSolutions:
    """Runs the kernel of `ik/solutions.py`, which finds solutions of a pose. They may collide.

    Attributes:
        solver: Holds the frames, the tolerances and the tools' offsets. It is never asked to solve.
        offsets: (frames, 12): each tool's rotation matrix and position in its frame.
    """

    def __init__(self, space: Space, solver: PoseSolver) -> None:
        self.space, self.solver = space, solver
        self._pools: dict[jit.Kind, jit.WorkspacePool] = {}  # by the kernel's precision

    def __reduce__(self) -> tuple[Any, ...]:
        return PoseSolutions, (self.space, self.solver), {"offsets": self.offsets}

    def configure(self, name: str, value: Any) -> Any:
        """Assign one of the solver's options. Returns the value as the solver has read it."""
        setattr(self.solver, name, value)
        if name == "offset":
            identity = np.eye(1, 7).repeat(len(self.space.tools), 0)
            poses = (identity if value is None else self.solver.offset).tolist()
            self.offsets = np.array([jit.flatten(Pose.from_wxyz_xyz(p)) for p in poses], float)
        return getattr(self.solver, name)

    def compile(self, precision: jit.Kind | None = None) -> jit.WorkspacePool:
        """Returns the kernel's workspaces, by default in the precision that the tolerances need."""
        precision = self.solver.options.precision if precision is None else precision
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
        rows = memory.ranks[: int(count), 0].argsort(kind="stable")
        found = Candidates(memory.solutions.take(rows, axis=0), memory.weights.take(rows))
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


class PoseGoal:
    """The goal of `to_pose`: a (frames, 7) pose, of which the rows flagged in `given` count."""

    rounds = 12
    """A pose that has no usable solution in this many rounds is given up."""

    def __init__(self, solutions: PoseSolutions, pose: np.ndarray, given: np.ndarray) -> None:
        self._solutions, self._pose, self._given = solutions, pose, given
        self.brief_rounds = 2 if solutions.space.has_turns else 0
        """The number of first rounds with short searches. Round 0 offers each joint's nearest turn,
        which the arm itself may block. A long search for it would leave no time for the others."""

    def candidates(self, conditions: Conditions, round_: int) -> Candidates:
        """Returns the solutions that a round finds."""
        return self._solutions.find(conditions, self._completed(conditions), round_)

    def idle_joints(self, conditions: Conditions) -> np.ndarray:
        """Returns (n,) flags for the joints whose tools are at their poses already."""
        return self._solutions.idle_joints(conditions, self._completed(conditions))

    def _completed(self, conditions: Conditions) -> np.ndarray:
        return self._solutions.completed(conditions, self._pose, self._given)


class JointGoal:
    """The goal of `to_joints`: the point x1. A joint may end as far out of range as it is in x0."""

    rounds, brief_rounds = 1, 0  # as in `PoseGoal`

    def __init__(self, space: Space, x0: np.ndarray, x1: np.ndarray) -> None:
        self._space, self._x0, self._x1 = space, x0, x1

    def candidates(self, conditions: Conditions, round_: int) -> Candidates:
        """Returns x1 with continuous joints the short way round. Later rounds add the long ways."""
        space = self._space
        x0 = conditions.q0[space.entries]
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
