"""Inverse kinematics along a tool path. `kernel/continuation.py` has the method.

A *course* is one way to set out: a start, and a rule for the joints that the tool leaves free. Its
*track* is the sequence of joint positions that results.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from glass_kernels import jit

from ...pose.descent import Descent
from ...runtime.cancel import quick_turns, run_stoppably
from ...runtime.kernels import traced
from ..launcher import Conditions
from ..space import Space
from .kernel.continuation import Launch, trace_misses, trace_tracks
from .kernel.tolerance import PathTolerance
from .segments import STEP, Segments

_SETTLING = 6  # steps that bring a start onto the first pose
_SPARE_TURNS = 40.0  # rad that joints may move in shortened steps, and 10 times that for each metre


class Stride(NamedTuple):
    """The most that one step moves: metres along the path, and rad or m for a joint."""

    length: float
    turn: float


FINE, COARSE = Stride(STEP, 0.02), Stride(4e-3, 0.15)


class Course(NamedTuple):
    """How each of k attempts starts, and how it uses joints that the tool leaves free."""

    q0: np.ndarray  # (k, nq)
    repulsion: np.ndarray  # (k,) rad for a metre of path, by which a joint leaves a limit
    drift: np.ndarray  # (k, n) rad for a metre of path
    nudge: np.ndarray  # (k, n) from −1 to 1: the way to go where two are equally good
    damping: np.ndarray  # (k,) times the usual; with more, the tool follows less exactly


class Track(NamedTuple):
    """What one attempt found.

    Attributes:
        x: (k, n) points, from half a stride to one and a half apart.
        distances: (k,) metres along the path. They do not rise while the tool is at rest.
        is_whole: Whether it reaches the last pose.
        has_slowed: Whether any step was shorter than a stride, as it is near a singularity.
        has_stopped: Whether the tool had to wait for the joints anywhere.
    """

    x: np.ndarray
    distances: np.ndarray
    is_whole: bool
    has_slowed: bool
    has_stopped: bool


class Misses(NamedTuple):
    """How far k points are from their poses."""

    share: np.ndarray  # (k,) of the tolerance, for the tool that is furthest off
    positions: np.ndarray  # (k, frames, 3) of the tools


def widened_ranges(space: Space, conditions: Conditions, x0: np.ndarray) -> np.ndarray:
    """Returns the lowest and highest positions on a path from x0. A held joint stays there."""
    return np.where(conditions.held, x0, [np.minimum(x0, space.lower), np.maximum(x0, space.upper)])


class PathIK:
    """Follows tool paths, and measures how far points are from them. It compiles when made."""

    def __init__(self, space: Space, descent: Descent) -> None:
        self._space, self._goals = space, descent.goals
        axes = sum(len(goal.along) + len(goal.about) for goal in descent.goals)
        self.is_redundant = len(descent.group) > axes
        tracks, misses = (partial(f, space, descent.goals) for f in (trace_tracks, trace_misses))
        self._follow = jit.Program(traced(tracks, "tool paths", jit.FLOAT64))
        self._measure = jit.Program(traced(misses, "a tool path's check", jit.FLOAT64))

    def follow(
        self,
        conditions: Conditions,
        course: Course,
        lines: Segments,
        stride: Stride,
        settle: bool = False,
    ) -> list[Track]:
        """Returns a track for each attempt. All end at the deadline.

        With `settle`, a track begins exactly on the first pose, and otherwise at its course's q0.
        """
        space, count = self._space, len(course.q0)
        poses, step = lines.at(lines.grid(stride.length)), lines.step(stride.length)
        capacity = len(poses) + int(_SPARE_TURNS * (1.0 + 10.0 * lines.length) / stride.turn)
        settings = Launch(
            deadline=conditions.deadline,
            last=len(poses) - 1,
            step=step,
            turn=stride.turn,
            leniency=stride.length / STEP,
            settling=_SETTLING * settle,
            capacity=capacity,
        )
        lower, upper = widened_ranges(space, conditions, course.q0.take(space.entries, axis=1))
        arrays = {name: np.ascontiguousarray(value) for name, value in course._asdict().items()}
        arrays |= {
            "lower": lower,
            "upper": upper,
            "poses": poses,
            "offsets": conditions.offsets,
            "settings": np.array([*settings, *lines.tolerance]),
            "points": np.empty((count * capacity, space.n + 1)),
            "report": np.empty((count, 4)),
        }
        if len(poses) > quick_turns(self._follow.kernel, count):
            run_stoppably(partial(self._follow.run, arrays, count))
        else:
            self._follow.run(arrays, count)
        rows = zip(arrays["points"].reshape(count, capacity, -1), arrays["report"].tolist())
        return [
            Track(points[: int(k), :-1], step * points[: int(k), -1], *map(bool, flags))
            for points, (k, *flags) in rows
        ]

    def misses(
        self, conditions: Conditions, x: np.ndarray, poses: np.ndarray, tolerance: PathTolerance
    ) -> Misses:
        """Returns how far (k, n) points are from (k, frames, 7) poses."""
        out = np.empty((len(x), 2 + 3 * len(self._goals)))
        rows = {"x": np.ascontiguousarray(x), "poses": poses.reshape(len(x), -1), "out": out}
        self._measure.run(rows | {"q0": conditions.q0[None], "offsets": conditions.offsets}, len(x))
        return Misses(tolerance.share(out[:, 0], out[:, 1]), out[:, 2:].reshape(len(x), -1, 3))
