"""The step for lines and arcs that blend into each other. They are timed as one tool path.

A corner that is not clear is rounded with half the radius, and in the end not at all. The path is
then cut there, and the arm stops.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ...assumptions import Assumed
from ...cartesian import pose_arrays
from ...cartesian.curves import Curves, fitted_radii
from ...cartesian.kernel.tolerance import PathTolerance
from ...cartesian.planner import Followed, Stopped
from ...cartesian.segments import MAX_LENGTH, Segments
from ...launcher import Conditions
from ...point_to_point import check_level, check_start
from ...result import NotPlanned, PlanStatus
from ...timing.ticks import standing
from ..job import Change, Job, Ways
from ..legs import Leg
from ..pieces import Piece, State
from ..segments import LEAST_BLEND

_SHORTEST = 1e-7  # metres; a shorter leg goes nowhere
_SMOOTHED = 0.03  # metres beyond a blend, within which the timing's smoothing may be at fault
_FURTHER = 0.01  # metres by which a later failure in the same leg must be further, to be reported
_LONGEST = 25.0  # metres; a longer path is planned in parts, which are blended like any pieces


def path_options(leg: Leg) -> tuple:
    """Returns what the legs of one tool path must have in common."""
    return leg.tooling, leg.part, leg.given.tobytes(), leg.scales, leg.level


def end_of(leg: Leg, start: np.ndarray) -> np.ndarray:
    """Returns the (..., frames, 7) poses at the end of a line or an arc, given its start."""
    if not leg.is_relative:
        return np.where(leg.given[:, None], leg.goal[0], start)
    end = start.copy()
    end[..., 4:] += pose_arrays.rotated(start[..., :4], leg.goal) if leg.in_tool else leg.goal
    return end


class _Refused(Exception):
    """A path fails in a leg, that many metres along the path."""

    def __init__(self, failure: NotPlanned, leg: Leg, distance: float = 0.0) -> None:
        self.failure, self.leg, self.distance = failure, leg, distance


class Path:
    """Legs of which all but the last have a blend. `entry` is that of the leg before them."""

    def __init__(self, legs: Sequence[Leg], entry: float) -> None:
        self.legs, self._entry = legs, entry

    def ways(self, job: Job, state: State) -> Ways:
        try:
            pieces = _Run(job, self.legs, state, self._entry).pieces()
        except _Refused as refused:
            job.note(refused.failure, refused.leg, state, refused.distance / _FURTHER)
            # If a part hits an obstacle, it does so with any solution of the same pose.
            is_of_part = job.parts.blames_no_link(refused.failure, state)
            return (
                Change.POSE
                if is_of_part and not refused.leg.tooling.has_free_axes
                else Change.ANYTHING
            )
        return (yield pieces)


class _Run:
    """One attempt at a `Path`. Its *curves* are those of the legs that go anywhere."""

    def __init__(self, job: Job, legs: Sequence[Leg], state: State, entry: float) -> None:
        self._job, self._legs, self._state = job, legs, state
        self._conditions, self._tooling = job.conditions(legs[0], state), legs[0].tooling
        actual, aimed = job.poses_at(state, self._conditions.offsets)
        self._aimed = [aimed]
        for leg in legs:
            self._aimed.append(end_of(leg, self._aimed[-1]))
        vias = {i: leg.via for i, leg in enumerate(legs) if leg.via is not None}
        poses = np.array([actual, *self._aimed[1:]])
        self._all = Curves.through(poses, vias, self._tooling.solver.descent.goals)
        self._check_shapes()
        self._moving = np.flatnonzero(self._all.lengths > _SHORTEST)
        self._curves = self._all.take(self._moving)
        # A curve's legs run from its own up to the next one's. The first has all before it too.
        self._firsts = np.concatenate([[0], self._moving[1:], [len(legs)]]).tolist()
        blends = np.minimum.reduceat([leg.blend for leg in legs], self._moving)
        self._radii = fitted_radii(np.append(entry, blends), self._curves.lengths)

    def pieces(self) -> list[Piece]:
        """Returns the motions from each stop to the next. Raises `_Refused`."""
        job, state, pieces, first = self._job, self._state, list[Piece](), 0
        if not len(self._moving):
            return [self._nowhere()]
        while first < len(self._moving):
            job.reach(self._legs[self._firsts[first]].index)
            last = self._part_from(first)
            if piece := self._attempt(first, last, state):
                pieces.append(piece)
                first, state = last, piece.after
        return pieces

    def _check_shapes(self) -> None:
        for leg, sweeps, length in zip(self._legs, self._all.sweeps, self._all.lengths.tolist()):
            if leg.via is not None and not sweeps[leg.given].all():
                cause = "its start, via and end lie in a line or coincide, so they make no arc"
            elif length > MAX_LENGTH:
                cause = f"it is {length:.3g} m long: check that the poses are in metres"
            else:
                continue
            raise _Refused(NotPlanned(PlanStatus.CANNOT_FOLLOW, cause), leg)

    def _nowhere(self) -> Piece:
        """Returns the piece of legs that all end where they begin."""
        job, state, leg = self._job, self._state, self._legs[0]
        x = state.q[job.space.entries]
        assumed = job.assumed(leg, state, (x, x))
        try:
            with job.seeing(assumed):
                check_start(job.launcher, self._conditions)
        except NotPlanned as failure:
            raise _Refused(failure, leg) from None
        motion, ends = job.whole(standing(x), state.q, assumed), [0.0] * len(self._legs)
        return Piece(self._legs, motion, ends, self._conditions, state, state, curves=self._all)

    def _part_from(self, first: int) -> int:
        """Returns the curve before which the next part ends: at a stop, or at a wide corner."""
        radii = self._radii[first + 1 : -1]
        count = int(np.append(radii, 0.0).argmin()) + 1
        gone = np.cumsum(self._curves.lengths[first : first + count])
        if gone[-1] <= _LONGEST or count == 1:
            return first + count
        early, late = (
            gone[:-1].searchsorted([0.5 * _LONGEST, _LONGEST]).clip(max=count - 2).tolist()
        )
        return first + 1 + early + int(radii[early : late + 1].argmax())

    def _attempt(self, first: int, last: int, state: State) -> Piece | None:
        """Returns the piece of some curves, or None once it has shrunk corners that fail."""
        job, legs = self._job, [self._legs[i] for i in self._moving[first:last]]
        conditions = job.for_many(job.conditions(legs[0], state), len(legs))
        curves = self._curves.take(slice(first, last))
        polyline, solver = curves.rounded(self._radii[first + 1 : last]), self._tooling.solver
        if first:
            polyline.poses[0] = job.poses_at(state, conditions.offsets)[0]
        lines = Segments(
            polyline.poses,
            solver.descent.goals,
            polyline.poses[0, :, 4:],
            PathTolerance.of(*solver.options.tolerances),
            np.array([leg.speed for leg in legs]),
            np.append(0, polyline.ends),
        )
        assumed = job.assumed(legs[0], state, [state.q[job.space.entries]])
        dictated = partial(self._dictated, conditions, state, legs, curves)
        search = self._tooling.paths.search(conditions, lines, dictated)
        try:
            check_level(job.space, conditions)
            with job.seeing(assumed):
                return self._piece(first, last, state, conditions, lines, search.from_here())
        except NotPlanned as failure:
            raise _Refused(failure, legs[0], -1.0) from None
        except Stopped as stopped:
            at, leg = stopped.distance, legs[max(lines.pose_after(stopped.distance) - 1, 0)]
            corners = lines.distances[np.column_stack([polyline.leaves, polyline.joins])[:-1]]
            away = np.maximum(corners[:, 0] - at, at - corners[:, 1]).clip(min=0.0)
            fails = away <= away.min(initial=_SMOOTHED)
            if job.launcher.is_late(conditions.deadline):
                late = NotPlanned(PlanStatus.NO_WAY_FOUND, "it was not planned within the timeout")
                raise _Refused(late, leg) from None
            if not fails.any():
                raise _Refused(_failure(stopped, lines), leg, at) from None
            if stopped.track and stopped.track.is_whole:  # All at once, or a long path takes long.
                later = (corners[:, 0] > at) & ~fails
                fails[later] = search.faults(stopped.track, corners[later])
        radii = self._radii[first + 1 : last]
        radii[fails] *= 0.5
        radii[fails & (radii < LEAST_BLEND)] = 0.0
        return None

    def _dictated(
        self,
        conditions: Conditions,
        state: State,
        legs: Sequence[Leg],
        curves: Curves,
        marks: np.ndarray,
        points: np.ndarray,
    ) -> list[tuple[np.ndarray, Assumed | None]]:
        """The path's `Dictated`.

        A pair may be as near as at the user's poses. So the points in the middle of the corners,
        which may be nearer, are first moved to those.
        """
        job = self._job
        if len(marks) > 2:
            corners, offsets = curves.ends[marks[1:-1] - 1], job.parts.offsets_in(legs[0], state)
            q = job.space.group.configurations(points[1:-1], state.q)
            found = self._tooling.attempts(
                conditions, q, corners, np.resize(offsets, corners.shape)
            )
            x, points = found.q[:, job.space.entries], points.copy()
            points[1:-1] = np.where(found.is_met[:, None], x, points[0])
        pairs = [points[i : i + 2] for i in range(len(marks) - 1)]
        # None would mean the scene in which the search runs, which is that of the first leg.
        nothing = job.assumed(legs[0], state, points[:1]) and Assumed()
        assumptions = (job.assumed(legs[i - 1], state, x) for i, x in zip(marks[1:], pairs))
        return [(x, assumed or nothing) for x, assumed in zip(pairs, assumptions)]

    def _piece(
        self,
        first: int,
        last: int,
        state: State,
        conditions: Conditions,
        lines: Segments,
        followed: Followed,
    ) -> Piece:
        own, remark = slice(self._firsts[first], self._firsts[last]), ""
        motion = self._job.whole(followed.motion, state.q)
        times = np.interp(lines.marks, followed.distances, motion.times)
        times[0], times[-1] = 0.0, motion.duration
        ends = times[self._moving[first:last].searchsorted(np.arange(own.start, own.stop), "right")]
        if slow := followed.shortfall:
            leg = self._legs[self._moving[first + max(lines.pose_after(slow.distance) - 1, 0)]]
            remark = slow.clause(f" in segment {leg.index}")
        upright = conditions.upright if conditions.level < 2.0 else None
        after = state._replace(q=motion.knots[-1, 0], upright=upright, aimed=self._aimed[own.stop])
        return Piece(
            self._legs[own],
            motion,
            ends.tolist(),
            conditions,
            state,
            after,
            remark,
            curves=self._all.take(own),
            travel=followed.distances,
            room=(float(self._radii[first]), float(self._radii[last])),
        )


def _failure(stopped: Stopped, lines: Segments) -> NotPlanned:
    gone = stopped.distance - lines.marks[max(lines.pose_after(stopped.distance) - 1, 0)]
    message = f"it fails after {max(gone, 0.0):.3f} m: {stopped.cause}"
    return NotPlanned(PlanStatus.CANNOT_FOLLOW, message)


class Along:
    """The step of `MotionPlanner.along`: a move to the first pose, and lines through all."""

    def __init__(self, leg: Leg) -> None:
        self.legs = [leg]

    def ways(self, job: Job, state: State) -> Ways:
        (leg,) = self.legs
        conditions = job.conditions(leg, state)
        poses = leg.tooling.solutions.completed(conditions, leg.goal, leg.given)
        try:
            motion, remark = leg.tooling.paths.plan(conditions, poses, leg.speed)
        except NotPlanned as failure:
            job.note(failure, leg, state)
            return Change.ANYTHING
        whole = job.whole(motion, state.q)
        after = state._replace(q=whole.knots[-1, 0])
        return (yield [Piece([leg], whole, [whole.duration], conditions, state, after, remark)])
