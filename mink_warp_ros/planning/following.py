"""The joints along a tool path: pose IK from each point to the next, to stay on one branch."""

import math
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from glass_kernels import jit
from glass_kernels.jit import FLOAT64, INT, Scalar

from ..interrupt import run_interruptibly
from ..model.kinematics import Pose, Vector
from ..pose.descent import Attempt, Descent
from ..program import traced
from .engine import Conditions
from .memory import as_pose
from .space import Space

_AIM = (1e-8, 1e-7)  # m and rad. So tight, because the timing takes third differences.
_ENOUGH = (1e-4, 1e-3)  # for an arm with too few joints to do better
_DAMPING_FACTOR, _STALLS, _STEPS = 0.05, 2.0, 30
_NEAR_A_LIMIT = 0.15  # of a range
_MANY_POINTS = 4000  # from which a launch listens for Ctrl-C


class Course(NamedTuple):
    """How each of k attempts starts, and how it uses joints that the tool leaves free."""

    q0: np.ndarray  # (k, nq)
    repulsion: np.ndarray  # (k,) rad for a metre of path, by which a joint leaves a limit
    drift: np.ndarray  # (k, n) rad for a metre of path


class Misses(NamedTuple):
    """For each row: the errors of the worst tool, and the (frames, 3) positions of all."""

    distance: np.ndarray
    angle: np.ndarray
    positions: np.ndarray


class Follower:
    """Two kernels in float64, compiled when it is made."""

    def __init__(self, space: Space, descent: Descent) -> None:
        self._space, self._descent, self._goals = space, descent, descent.goals
        axes = sum(len(goal.along) + len(goal.about) for goal in descent.goals)
        self.is_redundant = len(descent.group) > axes
        self._follow = jit.Program(traced(self._trace_follow, "tool paths", FLOAT64))
        self._measure = jit.Program(traced(self._trace_measure, "a tool path's check", FLOAT64))

    def follow(
        self, conditions: Conditions, course: Course, poses: np.ndarray, step: float, jump: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """(k, points, n) along (points, frames, 7) poses `step` apart, and how many each reached.

        An attempt ends at a pose that it misses, or at which a joint moves by more than `jump`.
        The point that it found there follows those that it reached. All end at the deadline.
        """
        count, n = len(course.q0), self._space.n
        x, reached = np.zeros((count * len(poses), n)), np.empty(count, np.int32)
        arrays = {name: np.ascontiguousarray(value) for name, value in course._asdict().items()}
        arrays["poses"] = np.ascontiguousarray(poses[..., -self._descent.pose_width :])
        arrays["settings"] = np.array([len(poses), step, jump, conditions.deadline])
        arrays["offsets"] = conditions.offsets
        run = partial(self._follow.run, arrays | {"x": x, "reached": reached}, count)
        if len(poses) > _MANY_POINTS:
            run_interruptibly(run, lambda: arrays["settings"].put(3, -np.inf))
        else:
            run()
        return x.reshape(count, -1, n), reached

    def misses(self, conditions: Conditions, x: np.ndarray, poses: np.ndarray) -> Misses:
        """Of (k, n) points from (k, frames, 7) poses."""
        out = np.empty((len(x), 2 + 3 * len(self._goals)))
        rows = {"x": np.ascontiguousarray(x), "poses": poses.reshape(len(x), -1), "out": out}
        self._measure.run(rows | {"q0": conditions.q0[None], "offsets": conditions.offsets}, len(x))
        return Misses(out[:, 0], out[:, 1], out[:, 2:].reshape(len(x), -1, 3))

    def _trace_follow(self) -> None:
        descent, group = self._descent, self._space.group
        table, width = jit.table("poses"), descent.pose_width * len(self._goals)
        points, step, jump = (jit.table("settings")[i] for i in range(3))
        q0, points = jit.rows("q0", group.model.nq).load(), jit.cast(points, INT)
        (repulsion,), drift = jit.rows("repulsion", 1).load(), jit.rows("drift", len(group)).load()
        out, offsets = jit.rows("x", len(group)), self._offsets()

        def advance(i: Scalar, state: tuple[Vector, Scalar, Scalar]) -> tuple:
            before = group.configuration(state[0], q0)
            guess = [
                x + step * (own + repulsion * _away_from_limits(x, r.lower, r.upper))
                if r.joint in descent.group.joints
                else x
                for x, own, r in zip(state[0], drift, group.ranges)
            ]
            targets = [table[i * width + k] for k in range(width)]
            query = descent.query(targets, group.configuration(guess, q0), _AIM)
            attempt = jit.loop(
                _STEPS,
                lambda _, attempt: descent.advance(query, attempt, (1.0, 1.0), offsets),
                Attempt(descent.start(query.q0), _DAMPING_FACTOR, _STALLS, False),
                lambda attempt: attempt.ended,
            )
            x = group.positions(descent.nearest(attempt.x, before))
            out.store(x, jit.world_row() * points + i)
            good = attempt.ended & (attempt.fit.position < _ENOUGH[0] ** 2)
            good &= attempt.fit.orientation < _ENOUGH[1] ** 2
            good &= reduce(jit.maximum, [abs(a - b) for a, b in zip(x, state[0])]) <= jump
            good &= jit.clock() < jit.table("settings")[3]  # read here, since Ctrl-C lowers it
            return x, state[1] + good, jit.logical_not(good)

        state = jit.loop(points, advance, (group.positions(q0), 0, False), lambda state: state[2])
        jit.rows("reached", 1, INT).store([state[1]])

    def _trace_measure(self) -> None:
        space, poses = self._space, jit.rows("poses", 7 * len(self._goals)).load()
        x, q0 = jit.rows("x", space.n).load(), jit.rows("q0", space.nq).load()
        kinematics = space.kinematics(x, q0)
        goals = [goal._replace(offset=o) for goal, o in zip(self._goals, self._offsets())]
        rows = [
            goal.residuals(kinematics, Pose.from_wxyz_xyz(poses[7 * i :][:7]))
            for i, goal in enumerate(goals)
        ]
        worst = [jit.sqrt(reduce(jit.maximum, [row.miss for row in kind])) for kind in zip(*rows)]
        positions = [goal.pose(kinematics).position for goal in goals]
        jit.rows("out", 2 + 3 * len(rows)).store([*worst, *jit.flatten(positions)])

    def _offsets(self) -> list[Pose]:
        table = jit.table("offsets")
        return [as_pose([table[12 * i + j] for j in range(12)]) for i in range(len(self._goals))]


def _away_from_limits(x: Scalar, lower: float, upper: float) -> Scalar:
    """1 at the lower limit and −1 at the upper, falling smoothly to 0 a little inside them."""
    if not 0.0 < upper - lower < math.inf:
        return 0.0
    near = _NEAR_A_LIMIT * (upper - lower)
    low, high = (jit.maximum(1.0 - room / near, 0.0) for room in (x - lower, upper - x))
    return low * low - high * high
