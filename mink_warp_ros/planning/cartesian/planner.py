"""Plans a tool path: chooses a start, follows the lines, times and proves that."""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

import numpy as np

from glass_kernels import banded

from ...trajectory import Trajectory
from .. import point_to_point
from ..assumptions import Assumed
from ..goals import PoseSolutions
from ..launcher import Conditions, Launcher
from ..result import NotPlanned, PlanStatus
from ..stretches import ANYWHERE, Planned, Proof, Stretch
from . import timing
from .kernel.tolerance import PathTolerance
from .path_ik import FINE, Course, Misses, PathIK, Track, widened_ranges
from .segments import Segments
from .start_ranking import StartRanking

_THERE = 0.4  # of the tolerance from the first pose, within which no move leads to it
_ROUNDS = 4  # of solutions for the first pose
_MOST_DOUBTFUL = 3  # courses of a round that are tried although their coarse tracks fail
_MANY_POSES = 16  # above which the lines are first proved as one stretch
_AHEAD = 2e-3  # metres beyond a failure at which the path is looked at for its cause
_APPROACH_ITERATIONS = 20_000  # of the search for a way to the first pose


Dictated = Callable[[np.ndarray, np.ndarray], Sequence[tuple[np.ndarray, Assumed | None]]]
"""Takes the indices of k marks and a track's points there. Returns for the k − 1 stretches between
them their `ends`, and what they assume."""


class Stopped(Exception):
    """Ends one attempt at a distance along the path, in metres. A negative one is before it."""

    def __init__(
        self, distance: float, cause: str, track: Track | None = None, pair: tuple[str, ...] = ()
    ) -> None:
        self.distance, self.cause, self.track, self.pair = distance, cause, track, pair


class Followed(NamedTuple):
    """A motion along a path, without the move that leads to it."""

    motion: Planned
    distances: np.ndarray  # metres along the path, at each knot
    shortfall: timing.Shortfall | None


class CartesianPlanner:
    """Plans straight tool paths, for one `MotionPlanner`."""

    def __init__(self, launcher: Launcher, solutions: PoseSolutions) -> None:
        self._launcher, self._solutions = launcher, solutions
        self._lock = threading.Lock()

    def compile(self) -> None:
        """Compile the kernels, unless that is done."""
        with self._lock:
            if not hasattr(self, "_ik"):
                banded.program()
                self._ik = PathIK(self._launcher.space, self._solutions.solver.descent)

    def plan(
        self, conditions: Conditions, poses: np.ndarray, speed: float
    ) -> tuple[Trajectory, str]:
        """Returns a motion through (k, frames, 7) poses, and a clause if it misses its speed.

        A tool that is to stay where it is keeps its joints still, unless they have to move.
        """
        launcher, solutions, solver = self._launcher, self._solutions, self._solutions.solver
        tolerance = PathTolerance.of(*solver.options.tolerances)
        x0 = conditions.q0[launcher.space.entries]
        here = self._ik.misses(conditions, x0[None], poses[:1], tolerance)
        lines = Segments(poses, solver.descent.goals, here.positions[0], tolerance, speed)
        point_to_point.check_level(launcher.space, conditions)
        point_to_point.check_start(launcher, conditions)

        def plan(conditions: Conditions) -> tuple[Trajectory, str]:
            search = self.search(conditions, lines)
            try:
                followed, approach, remark = search.run(here.share[0] <= _THERE)
            except Stopped as stopped:
                raise _failure(launcher, conditions, lines, stopped) from None
            if slow := followed.shortfall:
                clause = slow.clause(f", near pose {lines.pose_near(slow.distance)}")
                remark = f"{remark}, and {clause}" if remark else clause
            motion = followed.motion
            return point_to_point.joined([approach, motion]) if approach else motion, remark

        if len(launcher.space.limbs.masks) > 1:
            idle = solutions.idle_joints(conditions, poses[0], lines.moving_frames)
            if still := point_to_point.with_idle_joints_held(conditions, idle):
                with suppress(NotPlanned):
                    return plan(still)
        return plan(conditions)

    def search(
        self, conditions: Conditions, lines: Segments, dictated: Dictated | None = None
    ) -> "PathSearch":
        """Returns the search for a way along a path."""
        ranking = StartRanking(self._launcher, self._ik, conditions, lines)
        return PathSearch(ranking, self._solutions, dictated)


def _failure(
    launcher: Launcher, conditions: Conditions, lines: Segments, stopped: Stopped
) -> NotPlanned:
    pose, cause = lines.pose_after(stopped.distance), stopped.cause
    if launcher.is_late(conditions.deadline):
        message = "no way along the tool path was found within the timeout"
        message += f"; at pose {pose}, {cause}" if cause else ""
        return NotPlanned(PlanStatus.NO_WAY_FOUND, message)
    message = f"the tool path fails at pose {pose}: {cause}"
    failure = NotPlanned(PlanStatus.CANNOT_FOLLOW, message, stopped.pair)
    failure.reached = float(np.interp(stopped.distance, lines.marks, np.arange(len(lines.marks))))
    return failure


class PathSearch:
    """Tries courses along one path until one works."""

    def __init__(
        self, ranking: StartRanking, solutions: PoseSolutions, dictated: Dictated | None
    ) -> None:
        self._ranking, self._solutions, self._dictated = ranking, solutions, dictated
        self._launcher, self._conditions = ranking.launcher, ranking.conditions
        self._lines, self._furthest = ranking.lines, Stopped(-1.0, "")

    def run(self, there: bool) -> tuple[Followed, Planned | None, str]:
        """Returns the motion, and unless the tool is `there`, a move to its start with its remark.

        Raises the `Stopped` that got furthest.
        """
        for round_ in range(1 if there else _ROUNDS):
            with self._noting_stops():
                for course in self._promising(there, round_):
                    for track in self._ranking.refined(course):
                        with self._noting_stops():
                            followed = self._finish(course, track)
                            approach, remark = (None, "") if there else self._approach(track)
                            return followed, approach, remark
                    self._check_time()
            if self._launcher.is_late(self._conditions.deadline):
                break
        raise self._furthest

    def from_here(self) -> Followed:
        """Returns the motion from q0. Other courses are ranked only if the plain one is poor.

        Raises `NotPlanned` if the start collides, and else as `run` does.
        """
        course, track = self._ranking.plain()
        if track.is_whole and not track.has_slowed:
            with self._noting_stops():
                return self._finish(course, track)
        point_to_point.check_start(self._launcher, self._conditions)
        return self.run(there=True)[0]

    def faults(self, track: Track, spans: np.ndarray) -> np.ndarray:
        """Returns whether a track is not clear, for (k, 2) spans of distances along the path."""
        chords, distances = _chords(track)
        planned = self._by_lines(track, chords, distances)
        untils = np.array([each.until for each in planned.stretches[:-1]])
        faults = np.zeros(len(spans), bool)
        for i, span in enumerate(np.interp(spans, distances, chords.times)):
            first, last = untils.searchsorted(span).tolist()
            start = int(untils[first - 1]) if first else 0
            rows = slice(start, math.ceil(planned.stretches[last].until) + 1)
            part = Trajectory(chords.times[rows], chords.knots[rows])
            own = planned.stretches[first : last + 1]
            faults[i] = not self._launcher.prove(self._conditions, part, own, span).clear
        return faults

    @contextmanager
    def _noting_stops(self) -> Iterator[None]:
        """Lets `Stopped` end the block, and keeps the one that got furthest."""
        try:
            yield
        except Stopped as stopped:
            self._furthest = max(self._furthest, stopped, key=lambda each: each.distance)

    def _promising(self, there: bool, round_: int) -> Iterator[Course]:
        """Yields the courses whose coarse tracks are clear, and a few more: those can be wrong."""
        first = self._lines.at(np.zeros(1))[0]
        try:
            starts = None if there else self._solutions.find(self._conditions, first, round_)
        except NotPlanned:
            raise Stopped(-0.5, "it is out of reach") from None
        doubtful = []
        for course, track in self._ranking.ranked(starts, round_):
            self._check_time()
            chords, distances = _chords(track)
            _, proof = self._prove(course, track, chords, distances)
            if track.is_whole and proof.clear:
                yield course
            else:
                until = chords.times[-1] if proof.clear else proof.until
                doubtful.append((np.interp(until, chords.times, distances), course))
        doubtful.sort(key=lambda entry: -entry[0])
        yield from (course for _, course in doubtful[:_MOST_DOUBTFUL])

    def _finish(self, course: Course, track: Track) -> Followed:
        """Time and certify a track."""
        start, distances, slow = track.x[0], np.zeros(1), None
        motion = Trajectory(np.zeros(1), np.stack([start, 0 * start, 0 * start])[None])
        if self._lines.length > 1e-9:
            if not track.is_whole:
                self._certified(course, track, *_chords(track))
                raise Stopped(track.distances[-1], self._cause(track))
            motion, distances, slow = self._timed(track)
        return Followed(self._certified(course, track, motion, distances), distances, slow)

    def _approach(self, track: Track) -> tuple[Planned, str]:
        """Returns the move that leads to a track, and its remark."""
        launcher, conditions = self._launcher, self._conditions
        try:
            return point_to_point.approach(launcher, conditions, track.x[0], _APPROACH_ITERATIONS)
        except NotPlanned as failure:
            raise Stopped(0.0, str(failure)) from None

    def _timed(self, track: Track) -> tuple[Trajectory, np.ndarray, timing.Shortfall | None]:
        """Returns the motion, the distance along the path at each knot, and any lack of speed."""
        space, lines, conditions = self._launcher.space, self._lines, self._conditions

        def misses(x: np.ndarray, poses: np.ndarray) -> Misses:
            self._check_time()
            return self._ranking.ik.misses(conditions, x, poses, lines.tolerance)

        ranges = widened_ranges(space, conditions, track.x[0])
        timed = timing.timed(
            track, lines, conditions.limits, ranges, misses, conditions.tool_acceleration
        )
        if timed.misses.share.max() > timing.KNOT_SHARE:
            where = timed.distances[timed.misses.share.argmax()]
            raise Stopped(where, "the tool cannot be kept on its line")
        return timed.motion, timed.distances, timing.shortfall(timed, lines)

    def _check_time(self) -> None:
        if self._launcher.is_late(self._conditions.deadline):
            raise Stopped(-1.0, "")

    def _certified(
        self, course: Course, track: Track, motion: Trajectory, distances: np.ndarray
    ) -> Planned:
        """Returns a motion with its stretches, or stops the attempt where it is not clear."""
        planned, proof = self._prove(course, track, motion, distances)
        if not proof.clear:
            self._check_time()
            x = [np.interp(proof.until, motion.times, column) for column in motion.knots[:, 0].T]
            cause, pair = self._launcher.cause_at(self._conditions, np.array(x), proof)
            raise Stopped(
                float(np.interp(proof.until, motion.times, distances)), cause, track, pair
            )
        return planned

    def _prove(
        self, course: Course, track: Track, motion: Trajectory, distances: np.ndarray
    ) -> tuple[Planned, Proof]:
        """Returns a motion with its stretches, and its proof.

        Many lines are first proved as one, which is quicker if they keep every margin.
        """
        launcher, conditions = self._launcher, self._conditions._replace(q0=course.q0[0])
        is_long = len(self._lines.marks) > _MANY_POSES and not self._dictated
        if is_long and not launcher.crowding(conditions, track.x[[0, -1]]):
            planned = Planned.between_own_ends(motion)
            if (proof := launcher.prove(conditions, planned)).clear:
                return planned, proof
        planned = self._by_lines(track, motion, distances)
        return planned, launcher.prove(conditions, planned)

    def _by_lines(self, track: Track, motion: Trajectory, distances: np.ndarray) -> Planned:
        """Gives a motion a stretch for each line, on which a pair may be as near as at its poses.

        The joints at a pose are taken from the nearest point of the track.
        """
        count = len(track.x)
        places = np.interp(self._lines.marks[1:-1], track.distances, np.arange(count))
        places = np.concatenate([[0], np.rint(places).astype(int), [count - 1]])
        marks = np.unique(places, return_index=True)[1] if count > 1 else np.arange(2)
        points = track.x[places[marks]]
        times = np.interp(track.distances[places[marks[1:]]], distances, motion.times)
        times[-1] = motion.times[-1]
        dictated = (self._dictated or _as_tracked)(marks, points)
        stretches = (
            Stretch(t, ends, ANYWHERE, assumed)
            for t, (ends, assumed) in zip(times.tolist(), dictated)
        )
        return Planned(motion.times, motion.knots, tuple(stretches))

    def _cause(self, track: Track) -> str:
        """Returns a clause that says why a track gets no further."""
        space, conditions, end = self._launcher.space, self._conditions, track.distances[-1]
        x = track.x[np.searchsorted(track.distances, end - FINE.length) :]
        pressed = ((x <= space.lower) | (x >= space.upper)).sum(axis=0) * ~conditions.held
        limit = f"joint {space.group.names[pressed.argmax()]!r} reaches its limit"
        try:
            self._solutions.find(conditions, self._lines.at(np.array([end + _AHEAD]))[0], 1)
        except NotPlanned:
            return "it is out of reach" + (f", and {limit}" if pressed.any() else "")
        if pressed.any():
            return limit
        return "the joints would have to jump, at a singularity or to another branch"


def _as_tracked(marks: np.ndarray, points: np.ndarray) -> list[tuple[np.ndarray, None]]:
    """The `Dictated` of a path that passes through all its marks, in the scene as it is."""
    return [(points[i : i + 2], None) for i in range(len(marks) - 1)]


def _chords(track: Track) -> tuple[Trajectory, np.ndarray]:
    """Returns straight pieces between a track's points, ready for a proof, and their distances."""
    x, distances = (np.concatenate([rows, rows[-1:]]) for rows in (track.x, track.distances))
    knots = np.stack([x, np.diff(x, axis=0, append=x[-1:]), 0.0 * x], axis=1)
    return Trajectory(np.arange(len(x), dtype=float), knots), distances
