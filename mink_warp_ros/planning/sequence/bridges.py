"""Blends between pieces: a *bridge* replaces the end of one and the start of the next.

It joins their positions, velocities and accelerations with three cubics in joint space. Its
acceleration ramps, changes linearly, and ramps again. Of many durations the shortest is taken that
keeps the limits and the speeds, and keeps the tools within the radius of the corner. If that is not
proved clear, the radius is halved, and in the end the arm stops.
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
from ..stretches import Stretch
from .job import Job, Piece

_SHARES = (1.0, 0.5, 0.25, 0.125)  # of the radius, in the order in which they are tried
_DURATIONS = np.linspace(0.0, 1.0, 32)  # from the least to the most, on a scale of logarithms
_SLOWER = 1.5  # times as long as the way through the stop, which a bridge may take
_SAMPLES = np.linspace(0.0, 1.0, 17)  # of a bridge, at which the tools are looked at
_TRAVEL_SAMPLES = 0.5 - 0.5 * np.cos(np.linspace(0.0, math.pi, 48))  # of a planned way
_JOINT_TRAVEL = 0.02  # metres that a radian of a joint counts as, if the tools hardly move
_ROOM = 0.995  # of the radius; the rest is for between the samples
_TRIED = 3  # durations of one radius, whose limits are checked exactly


class Bridge(NamedTuple):
    """A motion from time 0, and the ticks at which it leaves one piece and joins the next."""

    motion: Trajectory
    leaves: int
    joins: int


class Travel(NamedTuple):
    """How many metres the tools have gone along a piece, and those that its two blends may take."""

    times: np.ndarray
    metres: np.ndarray
    room: tuple[float, float]


def ticks_of(seconds: float) -> int:
    return round(seconds / TICK)


def cut(motion: Trajectory, first: int, last: int) -> Trajectory:
    """Returns the part of a motion between two ticks. Its knots must lie on whole ticks."""
    times = motion.times
    inner = slice(*times.searchsorted([(first + 0.5) * TICK, (last - 0.5) * TICK]).tolist())
    ends = [_state_at(motion, tick) for tick in dict.fromkeys((first, last))]
    own = [[first * TICK], times[inner], [last * TICK][: len(ends) - 1]]
    knots = [ends[0], *motion.knots[inner], *ends[1:]]
    return Trajectory(np.concatenate(own), np.array(knots))


def _state_at(motion: Trajectory, tick: int) -> np.ndarray:
    """Returns the (3, nq) knot that a motion of cubics would have at a tick."""
    times, time = motion.times, tick * TICK
    i = int(times.searchsorted(time + 0.5 * TICK)) - 1
    if (t := time - times[i]) < 0.5 * TICK:
        return motion.knots[i]
    jerk = (motion.knots[i + 1, 2] - motion.knots[i, 2]) / (times[i + 1] - times[i])
    powers = np.array([[1.0, t, t * t / 2, t**3 / 6], [0.0, 1.0, t, t * t / 2], [0.0, 0.0, 1.0, t]])
    return powers @ np.vstack([motion.knots[i], jerk])


def bridges(job: Job, pieces: Sequence[Piece]) -> Iterator[Bridge | None]:
    """Yields a bridge from each piece to the next, or None where the arm stops."""
    radii = [0.0, *(_wanted(a, b) for a, b in zip(pieces, pieces[1:])), 0.0]
    before = None
    for i, (a, b) in enumerate(zip(pieces, pieces[1:])):
        if not radii[i + 1]:
            before = None
            yield None
            continue
        job.restart_clock()
        travels = before or _travel(job, a, radii[i : i + 2]), _travel(job, b, radii[i + 1 : i + 3])
        before, radius = travels[1], min(travels[0].room[1], travels[1].room[0])
        found = (_Corner(job, a, b, travels, share * radius).bridge() for share in _SHARES)
        yield next(filter(None, found), None)


def _wanted(a: Piece, b: Piece) -> float:
    """Returns the radius of the blend between two pieces, before any overlap is taken out."""
    if not (a.motion.duration and b.motion.duration):
        return 0.0
    return a.legs[-1].blend if a.travel is None else a.room[1]


def _travel(job: Job, piece: Piece, radii: Sequence[float]) -> Travel:
    motion = piece.motion
    if piece.travel is not None:
        return Travel(motion.times, piece.travel, piece.room)
    times = motion.duration * _TRAVEL_SAMPLES
    q = motion.at(times)[0]
    poses = job.toolbox.tools(q, piece.conditions.offsets)
    turns = METRES_PER_RADIAN * angles(poses[:-1, :, :4], poses[1:, :, :4])
    steps = [
        lengths(poses[1:, :, 4:] - poses[:-1, :, 4:]),
        turns,
        _JOINT_TRAVEL * abs(q[1:] - q[:-1]),
    ]
    metres = np.append(0.0, np.cumsum(np.hstack(steps).max(axis=1)))
    whole, (head, tail) = float(metres[-1]), radii
    room = min(head, max(whole / 2, whole - tail)), min(tail, max(whole / 2, whole - head))
    return Travel(times, metres, room)


class _Corner:
    """The stop between two pieces, and the search for a bridge of one radius over it."""

    def __init__(
        self, job: Job, a: Piece, b: Piece, travels: Sequence[Travel], radius: float
    ) -> None:
        self._job, self._a, self._b, self._radius = job, a, b, radius
        (times, metres, _), (later, onward, _) = travels
        self._leaves = math.ceil(np.interp(metres[-1] - _ROOM * radius, metres, times) / TICK)
        self._joins = math.floor(np.interp(_ROOM * radius, onward, later) / TICK)
        self._stop = ticks_of(a.motion.duration)

    def bridge(self) -> Bridge | None:
        """Returns a bridge that is proved clear, or None."""
        if not (self._leaves < self._stop and self._joins > 0):
            return None
        job, a, b, entries = self._job, self._a, self._b, self._job.space.entries
        ends = np.array([_state_at(a.motion, self._leaves), _state_at(b.motion, self._joins)])
        limits = np.minimum(a.conditions.limits, b.conditions.limits)
        limits[:2] = np.maximum(limits[:2], abs(ends[:, 1:, entries]).max(axis=0))
        space, x = job.space, ends[:, 0, entries]
        lower, upper = (
            np.minimum(space.lower, x.min(axis=0)),
            np.maximum(space.upper, x.max(axis=0)),
        )
        for motion in self._candidates(ends, limits):
            extremes = Trajectory(motion.times, motion.knots[..., entries]).extremes()
            if not extremes.broken_limit(space.group.names, lower, upper, limits):
                bridge = Bridge(motion, self._leaves, self._joins)
                return bridge if self._is_clear(bridge) else None
        return None

    def _candidates(self, ends: np.ndarray, limits: np.ndarray) -> Iterator[Trajectory]:
        """Yields the quickest bridges whose samples are allowed, between two (3, nq) states."""
        entries, ((x0, v0, a0), (x1, v1, a1)) = self._job.space.entries, ends
        most = _SLOWER * (self._stop - self._leaves + self._joins) + 3.0
        least = max(
            (abs(ends[1, :2] - ends[0, :2])[:, entries] / limits[:2]).max() / TICK, 0.1 * most, 3.0
        )
        ticks = np.unique(np.ceil(least * (most / least) ** _DURATIONS)).repeat(2)
        ramp = math.ceil((limits[1] / limits[2]).max() / TICK)
        ramps = np.minimum(np.resize([ramp, 2 * ramp], len(ticks)), ticks // 3)
        whole, ramp = TICK * ticks[:, None], TICK * ramps[:, None]
        # The two inner accelerations give the velocity and the position that are still missing.
        total = (v1 - v0 - 0.5 * ramp * (a0 + a1)) / (0.5 * (whole - ramp))
        way = x1 - x0 - whole * v0 - 0.5 * ramp * ((whole - ramp / 3.0) * a0 + ramp / 3.0 * a1)
        early = way / (whole * (whole - ramp) / 6.0) - total
        knots = np.empty((len(ticks), 4, *ends.shape[1:]))
        knots[:, 0], knots[:, 3], late = ends[0], ends[1], total - early
        knots[:, 1, 0] = x0 + ramp * (v0 + ramp * (2.0 * a0 + early) / 6.0)
        knots[:, 2, 0] = x1 - ramp * (v1 - ramp * (2.0 * a1 + late) / 6.0)
        knots[:, 1, 1], knots[:, 2, 1] = (
            v0 + 0.5 * ramp * (a0 + early),
            v1 - 0.5 * ramp * (a1 + late),
        )
        knots[:, 1, 2], knots[:, 2, 2] = early, late

        spans = np.stack([ramp, whole - 2.0 * ramp, ramp], axis=1)
        jerks = (knots[:, 1:, 2] - knots[:, :-1, 2]) / spans
        turn = (-early * jerks[:, 1] / (jerks[:, 1] ** 2 + 1e-300)).clip(0.0, spans[:, 1])
        peaks = knots[:, 1, 1] + turn * (early + 0.5 * turn * jerks[:, 1])
        rates = [abs(peaks), np.maximum(abs(early), abs(late)), abs(jerks).max(axis=1)]
        fits = np.flatnonzero((np.stack(rates, axis=1)[..., entries] <= limits).all(axis=(1, 2)))
        fits = fits[np.unique(ticks[fits], return_index=True)[1]]
        starts = np.hstack([0.0 * ramp, ramp, whole - ramp, whole])[fits]
        knots, jerks = knots[fits], jerks[fits]
        for i in (
            np.flatnonzero(self._keep_close(starts, knots, jerks))[:_TRIED] if len(fits) else ()
        ):
            yield Trajectory(starts[i], knots[i])

    def _keep_close(self, starts: np.ndarray, knots: np.ndarray, jerks: np.ndarray) -> np.ndarray:
        """Returns whether each bridge keeps the tools near the corner, and to the higher speed."""
        a, b, toolbox = self._a, self._b, self._job.toolbox
        times, rows = starts[:, 3:] * _SAMPLES, np.arange(len(starts))[:, None]
        piece = (times >= starts[:, 1:2]).astype(int) + (times >= starts[:, 2:3])
        t, (x, v, acceleration) = (
            times - starts[rows, piece],
            knots[rows, piece].transpose(2, 0, 1, 3),
        )
        t = t[..., None]
        q = x + t * (v + t * (0.5 * acceleration + t / 6.0 * jerks[rows, piece]))
        q = np.vstack([q.reshape(-1, q.shape[-1]), a.after.q])
        is_allowed, speed = np.ones(len(starts), bool), max(a.legs[-1].speed, b.legs[0].speed)
        # A leg whose poses are a part's measures at that part. The blend is the first leg's.
        positions = toolbox.tools(q, a.conditions.offsets)[..., 4:]
        away = (positions[:-1] - positions[-1]).reshape(*times.shape, -1, 3)
        is_allowed &= lengths(away).max(axis=(1, 2)) <= self._radius
        if speed < math.inf:
            chords = lengths(away[:, 1:] - away[:, :-1]).max(axis=(1, 2))
            is_allowed &= chords <= 1.003 * speed * times[:, 1]
        return is_allowed

    def _is_clear(self, bridge: Bridge) -> bool:
        """Returns whether each half of a bridge keeps the rules of its piece.

        The two stretches are proved as they will be in the whole motion, but only on the bridge.
        """
        job, a, b, entries = self._job, self._a, self._b, self._job.space.entries
        first = [0.0, *(each.until for each in a.motion.stretches[-2:-1])][-1]
        head = cut(a.motion, min(math.floor(first / TICK), self._leaves), self._leaves)
        last = min(math.ceil(b.motion.stretches[0].until / TICK), ticks_of(b.motion.duration))
        tail = cut(b.motion, self._joins, max(last, self._joins))
        begins, duration = head.times[-1], bridge.motion.duration
        middle, ends = begins + 0.5 * duration, begins + duration
        times = [head.times, begins + bridge.motion.times[1:-1], tail.times - tail.times[0] + ends]
        knots = np.concatenate([head.knots, bridge.motion.knots[1:-1], tail.knots])[..., entries]
        motion = Trajectory(np.concatenate(times), knots)
        stretches = [
            Stretch(until, each.ends[:, entries], *each[2:])
            for until, each in ((middle, a.motion.stretches[-1]), (math.inf, b.motion.stretches[0]))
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
