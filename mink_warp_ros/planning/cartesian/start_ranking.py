"""The ways in which the joints could follow a tool path, ranked by a quick, coarse pass."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

from ..goals import Candidates
from ..launcher import Conditions, Launcher
from .path_ik import COARSE, FINE, Course, PathIK, Track
from .segments import Segments

_MOST_STARTS, _MOST_POINTS = 48, 500_000  # in a round: starts, and coarse points of all of them
_DISTINCT = 0.2  # rad between two starts
_REPULSIONS, _DRIFTS = (0.0, 4.0, 16.0), (2.0, 2.0, 6.0, 6.0)  # rad/m; see `Course`
_LAZY = 200.0  # the `Course.damping` with which a path may pass beside a singularity
_STRIDE_TIME, _LONGEST_STRIDE = 5e-3, 1e-3  # seconds and metres between the points of one line
_WORTHWHILE = 0.02  # rad of joint motion that each further variant of a course must save


@dataclass
class StartRanking:
    """Ranks the courses along one path."""

    launcher: Launcher
    ik: PathIK
    conditions: Conditions
    lines: Segments

    def ranked(self, solutions: Candidates | None, round_: int) -> Iterator[tuple[Course, Track]]:
        """Yields courses and their tracks, from the first pose's solutions or else from q0.

        Those that get furthest come first, then those whose ends have the margin, and of those the
        quickest.
        """
        launcher, conditions, space = self.launcher, self.conditions, self.launcher.space
        x0 = conditions.q0[space.entries]
        starts, weights = _distinct(solutions or Candidates(x0[None]))
        courses = self._courses(starts, round_)
        tracks = self.ik.follow(conditions, courses, self.lines, COARSE, bool(solutions))
        if launcher.is_late(conditions.deadline):
            return
        firsts = np.array([track.x[0] for track in tracks])
        courses = courses._replace(q0=space.group.configurations(firsts, conditions.q0))
        approaches = (abs(firsts - x0) / conditions.limits[0]).max(axis=1)
        cost = approaches * np.resize(weights, len(tracks)) + list(map(self._cost, tracks))
        cost += 1e-2 * (courses.repulsion + abs(courses.drift).sum(axis=1))
        whole = [i for i in np.argsort(cost, kind="stable") if tracks[i].is_whole]
        furthest = np.lexsort((cost, [-track.distances[-1] for track in tracks]))
        for i in chain(self._roomy_first(tracks, whole), (i for i in furthest if i not in whole)):
            yield Course(*(part[i : i + 1] for part in courses)), tracks[i]

    def plain(self) -> tuple[Course, Track]:
        """Returns the course from q0 on which the joints move least, and its fine track.

        On a single line, a quick tool needs fewer points: its knots are further apart anyway.
        """
        lines, stride = self.lines, FINE
        if len(lines.distances) == 2:
            length = _STRIDE_TIME * lines.speeds_at(lines.marks).item(0)
            stride = FINE._replace(length=min(max(length, FINE.length), _LONGEST_STRIDE))
        still = np.zeros((1, self.launcher.space.n))
        course = Course(self.conditions.q0[None], np.zeros(1), still, still, np.ones(1))
        return course, self.ik.follow(self.conditions, course, lines, stride)[0]

    def refined(self, course: Course) -> Iterator[Track]:
        """Yields the fine track of a course. Near a singularity there are several, the best first.

        The arm may there turn either way, or use the tolerance and pass without turning.
        """
        courses = Course(*(part.repeat(4, axis=0) for part in course))
        courses.nudge[1::2] *= -1.0
        courses.damping[2:] = _LAZY
        tracks = self.ik.follow(self.conditions, courses, self.lines, FINE)
        if self.launcher.is_late(self.conditions.deadline):
            return
        if not tracks[0].has_slowed:
            yield tracks[0]
            return

        def rank(i: int) -> tuple[float, float]:
            track = tracks[i]
            left = 0.0 if track.is_whole else 1.0 + self.lines.length - track.distances[-1]
            return left, abs(np.diff(track.x, axis=0)).max(axis=1).sum() + _WORTHWHILE * i

        for i in sorted(range(4) if tracks[0].has_stopped else (0, 2), key=rank):
            yield tracks[i]
            if not tracks[i].is_whole:
                break

    def _courses(self, starts: np.ndarray, round_: int) -> Course:
        """Returns a course for each start. A single start gets several, if joints are spare."""
        space, conditions = self.launcher.space, self.conditions
        random = np.random.default_rng(conditions.seed)
        ways = random.normal(size=(len(_DRIFTS), space.n)) * np.array(_DRIFTS)[:, None]
        nudges = random.uniform(-1.0, 1.0, (1, space.n))
        repulsions, drifts = np.zeros(1), np.zeros((1, space.n))
        if self.ik.is_redundant and len(starts) == 1:
            drifts = np.vstack([np.zeros((len(_REPULSIONS), space.n)), ways, -ways])
            repulsions = np.append(_REPULSIONS, [_REPULSIONS[-1]] * 2 * len(ways))
        elif self.ik.is_redundant:
            repulsions += _REPULSIONS[round_ % len(_REPULSIONS)]
        most = max(_MOST_POINTS // len(self.lines.grid(COARSE.length)), 1)
        count = min(max(len(starts), len(drifts)), most)
        q0 = space.group.configurations(starts, conditions.q0)
        few = Course(q0, repulsions, drifts, nudges, np.ones(1))
        return Course(*(np.resize(part, (count, *part.shape[1:])) for part in few))

    def _cost(self, track: Track) -> float:
        """Returns a track's cost in seconds. The tool's time counts far more than joint motion."""
        seconds = (abs(np.diff(track.x, axis=0)) / self.conditions.limits[0]).max(axis=1)
        wanted = np.diff(track.distances) / self.lines.speeds_at(track.distances[1:])
        return float((4.0 * np.maximum(seconds / 0.8, wanted) + 0.2 * seconds).sum())

    def _roomy_first(self, tracks: list[Track], order: list[int]) -> Iterator[int]:
        """Yields `order`, but last those with an end inside a margin, which a proof lets pass."""
        launcher, conditions = self.launcher, self.conditions
        later = []
        for i in order:
            is_late = launcher.is_late(conditions.deadline)
            tight = 0 if is_late else launcher.crowding(conditions, tracks[i].x[[0, -1]])
            if tight:
                later.append((tight, i))
            else:
                yield i
        yield from (i for _, i in sorted(later, key=lambda entry: entry[0]))


def _distinct(solutions: Candidates) -> Candidates:
    """Returns the first solutions that differ from each other."""
    left, kept = np.arange(len(solutions.x)), list[int]()
    while len(left) and len(kept) < _MOST_STARTS:
        kept.append(left[0])
        left = left[abs(solutions.x[left] - solutions.x[left[0]]).max(axis=1) > _DISTINCT]
    return Candidates(solutions.x[kept], np.resize(solutions.weights, len(solutions.x))[kept])
