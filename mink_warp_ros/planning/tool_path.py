"""A tool path: choose the joints to start from, follow the lines, time that, and certify it."""

import threading
from collections.abc import Iterator
from itertools import chain

import numpy as np

from glass_kernels import banded

from ..trajectory import Trajectory
from . import moves, tool_timing
from .engine import Conditions, Engine
from .following import Course, Follower, Misses
from .goals import PoseSolutions
from .result import NotPlanned, PlanStatus
from .tool_lines import STEP, ToolLines

_THERE = (2e-4, 2e-3)  # m and rad from the first pose, within which no move leads to it
_COARSE_STEP = 4e-3  # metres, for comparing starts
_JUMP, _COARSE_JUMP = 0.1, 0.6  # rad that a joint may move in a step
_ROUNDS = 4  # of solutions for the first pose
_MOST_STARTS, _MOST_POINTS = 48, 500_000  # in a round: starts, and coarse points of all of them
_DISTINCT = 0.2  # rad between two starts
_REPULSIONS, _DRIFTS = (0.0, 4.0, 16.0), (2.0, 2.0, 6.0, 6.0)  # rad/m; see `Course`
_FADE = 80  # steps over which the start's small miss of the first pose is taken out
_APPROACH_ITERATIONS = 20_000


class _Stopped(Exception):
    """One attempt ends at a distance along the path."""

    def __init__(self, distance: float, cause: str) -> None:
        self.distance, self.cause = distance, cause


class ToolPaths:
    """Plans them for one planner."""

    def __init__(self, engine: Engine, solutions: PoseSolutions) -> None:
        self._engine, self._solutions = engine, solutions
        self._space, self._lock = engine.space, threading.Lock()

    def compile(self) -> None:
        """Compile the kernels, unless that is done."""
        with self._lock:
            if not hasattr(self, "_follower"):
                banded.program()
                self._follower = Follower(self._space, self._solutions.solver.descent)

    def plan(
        self, conditions: Conditions, poses: np.ndarray, speed: float
    ) -> tuple[Trajectory, str]:
        """For (k, frames, 7) poses. Of several attempts that fail, the furthest is reported."""
        lines, x0 = ToolLines(poses), conditions.q0[self._space.entries]
        moves.check_start(self._engine, conditions)
        miss = self._follower.misses(conditions, x0[None], poses[:1])
        there = miss.distance[0] <= _THERE[0] and miss.angle[0] <= _THERE[1]
        furthest = _Stopped(-1.0, "")
        for round_ in range(1 if there else _ROUNDS):
            try:
                starts = x0[None] if there else self._starts(conditions, poses[0], round_)
            except NotPlanned:
                furthest = max(furthest, _Stopped(-0.5, "it is out of reach"), key=_distance)
                continue
            for course, coarse, whole in self._ranked(conditions, lines, starts, speed, round_):
                if self._engine.is_late(conditions.deadline):
                    break
                try:
                    return self._attempt(conditions, lines, course, coarse, speed, there), ""
                except _Stopped as stopped:
                    furthest = max(furthest, stopped, key=_distance)
                if not whole and furthest.distance >= (len(coarse) - 2) * lines.step(_COARSE_STEP):
                    break  # The rest get no further.
            if self._engine.is_late(conditions.deadline):
                message = "no way along the tool path was found within the timeout"
                if furthest.cause:
                    message += f"; at pose {lines.pose_after(furthest.distance)}, {furthest.cause}"
                raise NotPlanned(PlanStatus.NO_WAY_FOUND, message)
        message = f"the tool path fails at pose {lines.pose_after(furthest.distance)}"
        raise NotPlanned(PlanStatus.CANNOT_FOLLOW, f"{message}: {furthest.cause}")

    def _starts(self, conditions: Conditions, pose: np.ndarray, round_: int) -> np.ndarray:
        """Distinct solutions of the first pose."""
        left, starts = self._solutions.find(conditions, pose, round_).x, list[np.ndarray]()
        while len(left) and len(starts) < _MOST_STARTS:
            starts.append(left[0])
            left = left[abs(left - left[0]).max(axis=1) > _DISTINCT]
        return np.array(starts)

    def _ranked(
        self,
        conditions: Conditions,
        lines: ToolLines,
        starts: np.ndarray,
        speed: float,
        round_: int,
    ) -> Iterator[tuple[Course, np.ndarray, bool]]:
        """Courses, the points that each reaches in coarse steps, and whether that is all of them.

        Those that get furthest come first, then those whose ends have the margin, and of those the
        quickest.
        """
        space, s, step = self._space, lines.grid(_COARSE_STEP), lines.step(_COARSE_STEP)
        repulsions, drifts = np.zeros(1), np.zeros((1, space.n))
        if self._follower.is_redundant and len(starts) == 1:
            ways = np.random.default_rng(conditions.seed).normal(size=(len(_DRIFTS), space.n))
            ways *= np.array(_DRIFTS)[:, None]
            drifts = np.vstack([np.zeros((len(_REPULSIONS), space.n)), ways, -ways])
            repulsions = np.append(_REPULSIONS, [_REPULSIONS[-1]] * 2 * len(ways))
        elif self._follower.is_redundant:
            repulsions += _REPULSIONS[round_ % len(_REPULSIONS)]
        count = min(max(len(starts), len(drifts)), max(_MOST_POINTS // len(s), 1))
        parts = space.configurations(starts, conditions.q0), repulsions, drifts
        courses = Course(*(np.resize(part, (count, *part.shape[1:])) for part in parts))
        x, reached = self._follower.follow(conditions, courses, lines.at(s), step, _COARSE_JUMP)

        if self._engine.is_late(conditions.deadline):
            return
        velocity, x0 = conditions.limits[0], conditions.q0[space.entries]
        seconds = (abs(np.diff(x, axis=1)) / velocity).max(axis=2)
        # Slowing the tool is worse than a longer approach, and so is moving joints for nothing.
        cost = (4.0 * np.maximum(seconds / 0.8, step / speed) + 0.2 * seconds).sum(axis=1)
        cost += (abs(x[:, 0] - x0) / velocity).max(axis=1)
        cost += 1e-2 * (courses.repulsion + abs(courses.drift).sum(axis=1))
        order = np.lexsort((cost, -reached))
        whole = reached[order] == len(s)
        for i in chain(self._roomy_first(conditions, x, order[whole]), order[~whole]):
            course = Course(*(part[i : i + 1] for part in courses))
            yield course, x[i, : reached[i]], reached[i] == len(s)

    def _roomy_first(
        self, conditions: Conditions, x: np.ndarray, order: np.ndarray
    ) -> Iterator[int]:
        """Puts off the courses with an end inside the margin, which a proof would let pass."""
        engine, later = self._engine, []
        for i in order:
            tight = 0
            if engine.scene and not engine.is_late(conditions.deadline):
                ends = self._space.configurations(x[i, [0, -1]], conditions.q0)
                tight = sum(engine.nearest_pair(q)[0] < engine.scene.margin for q in ends)
            if tight:
                later.append((tight, i))
            else:
                yield i
        yield from (i for _, i in sorted(later, key=lambda entry: entry[0]))

    def _attempt(
        self,
        conditions: Conditions,
        lines: ToolLines,
        course: Course,
        coarse: np.ndarray,
        speed: float,
        there: bool,
    ) -> Trajectory:
        engine, start = self._engine, course.q0[0, self._space.entries]
        from_start = conditions._replace(q0=course.q0[0])
        self._certify(
            from_start, *_chords(np.vstack([start, coarse[1:]]), lines.step(_COARSE_STEP))
        )
        motion = Trajectory(np.zeros(1), np.stack([start, 0 * start, 0 * start])[None])
        if lines.length > 1e-9:
            timed = self._timed(from_start, lines, course, speed)
            self._certify(from_start, timed.motion, timed.distances)
            motion = timed.motion
        if there:
            return motion
        try:
            approach = moves.approach(engine, conditions, start, _APPROACH_ITERATIONS)
        except NotPlanned as failure:
            raise _Stopped(0.0, str(failure)) from None
        return moves.joined([approach, motion])

    def _timed(
        self, conditions: Conditions, lines: ToolLines, course: Course, speed: float
    ) -> tool_timing.Timed:
        space, s = self._space, lines.grid(STEP)
        poses, start = lines.at(s), conditions.q0[space.entries]
        (x,), (reached,) = self._follower.follow(conditions, course, poses, lines.step(STEP), _JUMP)
        self._check_time(conditions)
        if reached < len(s):
            last = x[reached - 1] if reached else start
            self._certify(conditions, *_chords(np.vstack([start, x[1:reached]]), lines.step(STEP)))
            raise _Stopped(s[reached], self._cause(conditions, last, x[reached], poses[reached:]))
        fade = np.linspace(1.0, 0.0, min(_FADE, len(s)))[:, None]
        x[: len(fade)] += (start - x[0]) * fade**3 * (10.0 + fade * (6.0 * fade - 15.0))
        x[0] = start

        def measure(points: np.ndarray, distances: np.ndarray) -> Misses:
            self._check_time(conditions)
            targets = poses if distances is s else lines.at(distances)
            return self._follower.misses(conditions, points, targets)

        ranges = np.minimum(space.lower, start), np.maximum(space.upper, start)
        x = tool_timing.smoothed(x, s, speed, measure).clip(*ranges)
        timed = tool_timing.timed(x, s, speed, conditions.limits, ranges, measure)
        if timed.strays_at is not None:
            raise _Stopped(timed.strays_at, "the tool cannot be kept on its line")
        return timed

    def _check_time(self, conditions: Conditions) -> None:
        if self._engine.is_late(conditions.deadline):
            raise _Stopped(-1.0, "")

    def _certify(self, conditions: Conditions, motion: Trajectory, distances: np.ndarray) -> None:
        fault = self._engine.first_fault(conditions, motion)
        if fault is not None:
            self._check_time(conditions)
            x = [np.interp(fault, motion.times, column) for column in motion.knots[:, 0].T]
            distance = float(np.interp(fault, motion.times, distances))
            raise _Stopped(distance, self._engine.cause_at(conditions, np.array(x)))

    def _cause(
        self, conditions: Conditions, last: np.ndarray, found: np.ndarray, poses: np.ndarray
    ) -> str:
        """Why no point near `last` meets the first of `poses`."""
        space = self._space
        room = np.minimum(last - space.lower, space.upper - last)
        pressed = (found <= space.lower) | (found >= space.upper)
        wrapped = (abs(found - last) > np.pi) & (room < _JUMP)
        for i in np.flatnonzero(wrapped if wrapped.any() else pressed):
            return f"joint {space.group.names[i]!r} reaches its limit"
        try:
            self._solutions.find(conditions, poses[min(8, len(poses) - 1)], 1)
        except NotPlanned:
            return "it is out of reach"
        return "the joints would have to jump, at a singularity or to another branch"


def _distance(stopped: _Stopped) -> float:
    return stopped.distance


def _chords(x: np.ndarray, step: float) -> tuple[Trajectory, np.ndarray]:
    """Straight pieces between points, in the form that is certified, and their distances."""
    x = np.vstack([x, x[-1:]])
    knots = np.stack([x, np.diff(x, axis=0, append=x[-1:]), 0.0 * x], axis=1)
    return Trajectory(np.arange(len(x), dtype=float), knots), step * np.arange(len(x))
