"""Blends between pieces: a *bridge* replaces the end of one and the start of the next.

It joins their positions, velocities and accelerations in joint space: see `kernel/joining.py`. It
leaves or joins a line within the radius of the corner. A planned way is free to take any course, so
there it may reach further, as long as the tools come within that radius. The bridge that saves most
time, keeps the limits and is proved clear is taken. If there is none, the radius is halved. In the
end, the arm stops.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np

from ...trajectory import Trajectory
from ..cartesian.pose_arrays import angles, lengths
from ..cartesian.segments import METRES_PER_RADIAN
from ..kernel.blend_timing import TICK
from ..timing.ticks import cut, states_at, ticks_of
from .job import Job
from .kernel.joining import LEAST_TICKS
from .pieces import Piece
from .segments import LEAST_BLEND
from .tooling import Joinings

# The next two count in the time that the pieces spend within the radius.
_FURTHER = np.array([0.0, 0.15, 0.3, 0.5, 0.8])  # by which a bridge reaches into a planned way
_SAVINGS = np.append(np.linspace(0.95, 0.0, 20), [-0.15, -0.3, -0.5])
_FINE_SAVINGS = np.append(np.linspace(0.9, 0.0, 46), _SAVINGS[-3:])  # where a speed is to be kept
_FASTER = 1.005  # times a leg's speed, which allows for rounding
_ROUNDING = 1.0 + 1e-5  # times a joint's limit, likewise
_TRAVEL_SAMPLES = 0.5 - 0.5 * np.cos(np.linspace(0.0, math.pi, 48))  # of a planned way
_JOINT_TRAVEL = 0.02  # metres that a radian of a joint counts as, if the tools hardly move
_ROOM = 0.995  # of the radius; the rest is for between the samples
_STRAYS = 5e-4  # metres
_FIRST_FEW = 6  # bridges that are looked at before all others, since one of them usually works
_TRIED = 3  # durations between the same two states, whose limits are checked exactly


class Bridge(NamedTuple):
    """A motion from time 0. The rest are ticks."""

    motion: Trajectory
    leaves: int  # of the first piece
    joins: int  # of the second
    turns: int  # its own, at which the tools are nearest to the corner and the second leg begins


class _Travel(NamedTuple):
    """How many metres the tools have gone along a piece, and those that its two blends may take."""

    times: np.ndarray
    metres: np.ndarray
    room: tuple[float, float]

    def tick_at(self, metres: float) -> float:
        return float(np.interp(metres, self.metres, self.times)) / TICK


def bridges(job: Job, pieces: Sequence[Piece]) -> Iterator[Bridge | None]:
    """Yields a bridge from each piece to the next, or None where the arm stops."""
    radii = [0.0, *map(_wanted, pieces, pieces[1:]), 0.0]
    travel, bridge = None, None
    for i, (a, b) in enumerate(zip(pieces, pieces[1:])):
        if not radii[i + 1]:
            travel = bridge = None
            yield None
            continue
        job.restart_clock()
        before, travel = travel or _travel(job, a, radii[i:]), _travel(job, b, radii[i + 1 :])
        # A planned way leaves its second half, and its own radius, to the bridge at its end.
        latest = travel.tick_at(travel.metres[-1] - travel.room[1])
        latest = min(latest, 0.5 * b.motion.duration / TICK) if travel.room[1] else latest
        limits = bridge.joins if bridge else 0, math.floor(latest)
        corner, radius = _Corner(job, a, b, limits), min(before.room[1], travel.room[0])
        while True:
            leaves = math.ceil(before.tick_at(before.metres[-1] - _ROOM * radius))
            joins = math.floor(travel.tick_at(_ROOM * radius))
            bridge, radius = corner.bridge(max(leaves, limits[0]), joins, radius), 0.5 * radius
            if bridge or radius < LEAST_BLEND:
                break
        yield bridge


def _wanted(a: Piece, b: Piece) -> float:
    """Returns the radius of the blend between two pieces, before any overlap is taken out."""
    if not (a.motion.duration and b.motion.duration):
        return 0.0
    return a.legs[-1].blend if a.travel is None else a.room[1]


def _travel(job: Job, piece: Piece, radii: Sequence[float]) -> _Travel:
    motion = piece.motion
    if piece.travel is not None:
        return _Travel(motion.times, piece.travel, piece.room)
    times = motion.duration * _TRAVEL_SAMPLES
    q = states_at(motion, times)[:, 0]
    poses = job.toolbox.tools(q, piece.conditions.offsets)
    shifts, turns = (
        lengths(poses[1:, :, 4:] - poses[:-1, :, 4:]),
        angles(poses[:-1, :, :4], poses[1:, :, :4]),
    )
    steps = np.hstack([shifts, METRES_PER_RADIAN * turns, _JOINT_TRAVEL * abs(q[1:] - q[:-1])])
    metres = np.append(0.0, steps.max(axis=1).cumsum())
    whole, head, tail = float(metres[-1]), radii[0], radii[1]
    room = min(head, max(whole / 2, whole - tail)), min(tail, max(whole / 2, whole - head))
    return _Travel(times, metres, room)


class _Corner:
    """The stop between two pieces. A bridge may reach from the first's tick `limits[0]` to the
    second's tick `limits[1]`."""

    def __init__(self, job: Job, a: Piece, b: Piece, limits: tuple[int, int]) -> None:
        self._job, self._a, self._b, self._limits = job, a, b, limits
        self._stop, self._speeds = ticks_of(a.motion.duration), (a.legs[-1].speed, b.legs[0].speed)

    def bridge(self, leaves: int, joins: int, radius: float) -> Bridge | None:
        """Returns a bridge that is proved clear, or None. The two ticks are those at the radius."""
        if not (leaves < self._stop and joins > 0):
            return None
        a, b, space = self._a, self._b, self._job.space
        within, cuts = self._stop - leaves + joins, self._cuts(leaves, joins)
        states = [states_at(piece.motion, TICK * ticks) for piece, ticks in zip((a, b), cuts.T)]
        ends = np.stack(states, axis=1)[..., space.entries]
        limits = np.minimum(a.conditions.limits, b.conditions.limits)
        limits[:2] = np.maximum(limits[:2], abs(ends[:, :, 1:]).max(axis=(0, 1)))
        savings = within * (_SAVINGS if len(cuts) > 1 else _FINE_SAVINGS)
        ticks = np.ceil(self._stop - cuts[:, 0] + cuts[:, 1] - savings[:, None]).ravel()
        which = np.resize(np.arange(len(cuts)), len(ticks))
        found = self._job.toolbox.joinings(ends[which], ticks.clip(min=LEAST_TICKS), limits)

        lowest, highest = ends[:, :, 0].min(axis=(0, 1)), ends[:, :, 0].max(axis=(0, 1))
        ranges = np.minimum(space.lower, lowest), np.maximum(space.upper, highest)
        tries = [_TRIED] * len(cuts)
        for i, turns, sides in self._close(found, radius):
            k, motion = which[found.rows[i]], Trajectory(found.times[i], found.knots[i])
            if not self._keeps_own_limits(motion, sides):
                continue
            tries[k] -= 1
            if tries[k] < 0 or motion.extremes().broken_limit(space.group.names, *ranges, limits):
                continue
            whole = Trajectory(motion.times, space.group.whole_knots(motion.knots, a.after.q))
            if self._is_clear(bridge := Bridge(whole, cuts.item(k, 0), cuts.item(k, 1), turns)):
                return bridge
            tries[k] = 0
        return None

    def _cuts(self, leaves: int, joins: int) -> np.ndarray:
        """Returns (k, 2) ticks at which a bridge may leave the first piece and join the second."""
        further = np.rint((self._stop - leaves + joins) * _FURTHER).astype(int).tolist()
        (earliest, latest), first, second = self._limits, self._a.legs[-1], self._b.legs[0]
        cuts = [
            (
                max(leaves - ticks * first.may_stray, earliest),
                min(joins + ticks * second.may_stray, max(latest, joins)),
            )
            for ticks in further
        ]
        return np.array([*dict.fromkeys(cuts)])

    def _keeps_own_limits(self, motion: Trajectory, sides: np.ndarray) -> bool:
        """Returns whether a bridge keeps each piece's own limits outside the blend."""
        own = self._a.conditions.limits, self._b.conditions.limits
        if np.array_equal(*own):
            return True
        peaks = motion.peak_rates()
        return all((peaks[:, x] <= _ROUNDING * most[:, None]).all() for x, most in zip(sides, own))

    def _close(self, found: Joinings, radius: float) -> Iterator[tuple[int, int, np.ndarray]]:
        """Yields each motion that passes `_keep_close`: its index, `Bridge.turns` and sides."""
        for first, last in ((0, _FIRST_FEW), (_FIRST_FEW, len(found.rows))):
            if len((part := Joinings(*(column[first:last] for column in found))).rows):
                is_close, turns, sides = self._keep_close(part, radius)
                for i in is_close.nonzero()[0].tolist():
                    yield first + i, ticks_of(turns[i]), sides[:, i]

    def _keep_close(self, found: Joinings, radius: float) -> tuple[np.ndarray, ...]:
        """Returns whether each motion keeps to the radius and the speeds, and when it is nearest.

        It looks at the knots and half way between them. Within the radius the higher speed counts.
        Also returns (2, k, cubics) flags for what lies outside the whole blend, before and after.
        """
        job, a, b = self._job, self._a, self._b
        half = 0.5 * (found.times[:, 1:] - found.times[:, :-1])[..., None]
        x, v, acceleration = found.knots.transpose(2, 0, 1, 3)
        points = x.repeat(2, axis=1)[:, 1:]
        bend = (5.0 * acceleration[:, :-1] + acceleration[:, 1:]) / 12.0
        points[:, 1::2] = x[:, :-1] + half * (v[:, :-1] + half * bend)
        q = np.vstack(
            [job.space.group.configurations(points.reshape(-1, job.space.n), a.after.q), a.after.q]
        )
        offsets = {piece.conditions.offsets.tobytes(): piece.conditions.offsets for piece in (a, b)}
        positions = np.hstack([job.toolbox.tools(q, each)[..., 4:] for each in offsets.values()])
        away = (positions[:-1] - positions[-1]).reshape(*points.shape[:2], *positions.shape[1:])
        distances, intervals = lengths(away).max(axis=2), half[..., 0].repeat(2, axis=1)
        nearest = distances.argmin(axis=1)[:, None]

        # A line's tolerance may have put its own state a little outside.
        on_lines = distances[:, [0, -1]] * [a.legs[-1].is_dictated, b.legs[0].is_dictated]
        radii = np.maximum(on_lines.max(axis=1, keepdims=True), radius).clip(max=radius + _STRAYS)
        is_far, is_late = distances > radii, np.arange(points.shape[1]) > nearest
        may_be_far = np.where(is_late, b.legs[0].may_stray, a.legs[-1].may_stray)
        caps = np.where(is_far, np.where(is_late, *self._speeds[::-1]), max(self._speeds))
        chords = lengths(away[:, 1:] - away[:, :-1]).max(axis=2)
        is_slow = chords <= _FASTER * intervals * np.minimum(caps[:, 1:], caps[:, :-1])
        is_close = (may_be_far | ~is_far).all(axis=1) & ~is_far.all(axis=1) & is_slow.all(axis=1)
        far = np.array([~is_late, is_late]) & (distances > np.maximum(radii, a.legs[-1].blend))
        sides = far[..., :-1:2] | far[..., 1::2] | far[..., 2::2]
        return is_close, (intervals * ~is_late[:, 1:]).sum(axis=1), sides

    def _is_clear(self, bridge: Bridge) -> bool:
        """Returns whether each half of a bridge keeps the rules of its piece.

        The two stretches are proved as they will be in the whole motion, but only on the bridge.
        """
        job, a, b, entries = self._job, self._a, self._b, self._job.space.entries
        first = [0.0, *(each.until for each in a.motion.stretches[-2:-1])][-1]
        head = cut(a.motion, min(math.floor(first / TICK), bridge.leaves), bridge.leaves)
        last = min(math.ceil(b.motion.stretches[0].until / TICK), ticks_of(b.motion.duration))
        tail = cut(b.motion, bridge.joins, max(last, bridge.joins))
        begins = head.times[-1]
        middle, ends = begins + TICK * bridge.turns, begins + bridge.motion.duration
        times = [head.times, begins + bridge.motion.times[1:-1], tail.times - tail.times[0] + ends]
        knots = np.concatenate([head.knots, bridge.motion.knots[1:-1], tail.knots])[..., entries]
        motion = Trajectory(np.concatenate(times), knots)
        stretches = [
            a.motion.stretches[-1].of_entries(entries).ending(middle),
            b.motion.stretches[0].of_entries(entries).ending(math.inf),
        ]
        launcher, scene = job.launcher, job.launcher.scene
        for piece, stretch, span in zip((a, b), stretches, ((begins, middle), (middle, ends))):
            conditions = piece.conditions._replace(
                deadline=job.base.deadline, listen=job.base.listen
            )
            with job.seeing(stretch.assumed):
                plane = launcher.mounting.snapshot()
                if plane and launcher.crowding(conditions, a.after.q[entries][None].repeat(2, 0)):
                    plane = None  # The corner itself is below the mounting plane, or near it.
                with scene.as_in(plane) if scene and plane else nullcontext():
                    if not launcher.prove(
                        conditions._replace(scenes=None), motion, stretches, span
                    ).clear:
                        return False
        return True
