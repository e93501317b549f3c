"""Turns another planner's points into a plan: cubics with continuous acceleration, rest to rest.

The *asked curve* is what a trajectory controller would make of the points: lines, cubics or
quintics. Velocities that contradict the times by one factor are divided by that. The plan is a
B-spline on samples of that curve, which is nowhere quicker and never leaves their hull. If it would
pass a limit, or there is no such curve, only the path is kept. That is timed as a tool path is,
with the asked speed as the cap.
"""

import math
from typing import NamedTuple

import numpy as np

from mink_warp_ros.planning.cartesian.path_ik import Misses, Track
from mink_warp_ros.planning.cartesian.pose_arrays import lengths
from mink_warp_ros.planning.cartesian.timing import b_spline, timed
from mink_warp_ros.planning.kernel.blend_timing import TICK
from mink_warp_ros.planning.point_to_point import START_TOLERANCE
from mink_warp_ros.planning.result import NotPlanned, PlanStatus
from mink_warp_ros.trajectory import Trajectory

TOLERANCE = 5e-4  # rad or m from the asked curve, for timing and again for sampling

_ROUNDING = 3e-6  # rad or rad/s: the planner's knots have passed through float32
_SAME = 1e-7  # rad or m
_AGREEMENT = 0.1  # share by which velocities may miss the distances between the points
_DENSE = 6  # pieces, from which velocities that are all too low cannot be meant
_OVERSHOOT = 3.0  # times its chord: a cubic with a longer tangent runs back (Fritsch and Carlson)
_BULGE = 0.25  # of its chord, by which accelerations may move a piece
_STEP = TOLERANCE  # between the samples of a path. Longer steps would cut a corner by too much.
_SHARP, _LEG = 0.9, 0.02  # It stops at a corner of this cosine between lines this long.
_LONGEST_PATH = 1e3  # rad or m
_MOST_SAMPLES = 100_000
_UNTIMED = 100.0  # rad/s, in place of the speed of points that have no time between them
_SAMPLE_TICKS, _FINER = (20, 200), 1.5  # The first try has 100 samples, within these.


class Bounds(NamedTuple):
    """What a plan must keep to."""

    ranges: np.ndarray  # (2, n): the lowest and highest positions
    allowed: np.ndarray  # (3, n) velocities, accelerations and jerks, of a curve that is kept
    planned: np.ndarray  # the same, finite, for a path that is timed anew


def is_plan(points: Trajectory) -> bool:
    """Returns whether points are such as the planner makes, so that they can run as they are."""
    if points.knots.shape[1] < 3 or points.knots[[0, -1], 1].any():
        return False
    return (
        bool((np.diff(points.times) >= 9e-4).all()) and max(points.misses_of_cubics()) <= _ROUNDING
    )


def as_plan(points: Trajectory, bounds: Bounds) -> tuple[Trajectory, str]:
    """Returns the plan for points whose times never fall, and a clause if it has other times.

    Raises:
        NotPlanned: The asked curve leaves a range, or is too long.
    """
    points = _without_repeats(points)
    if np.ptp(points.knots[:, 0], axis=0).max() <= _SAME:
        return b_spline(points.knots[[-1] * 3, 0].clip(*bounds.ranges), TICK), ""
    curve, cause = _asked_curve(points)
    path = curve or Trajectory(np.arange(float(len(points.times))), points.knots[:, :1])
    _check_ranges(path, bounds.ranges)
    plans = []
    if curve and (sampled := _sampled(curve, bounds.ranges)):
        excess = (sampled.extremes().rates / bounds.allowed).max(axis=1) ** [1.0, 1 / 2, 1 / 3]
        if excess.max() <= 1.0:
            return sampled, cause
        plans.append(_stretched(sampled, excess.max()))
    retimed = _retimed(path, np.diff(points.times), bounds)
    plans.append(_sampled(retimed, bounds.ranges) or retimed)
    return min(plans, key=lambda plan: plan.duration), cause or "it would pass a limit"


def _without_repeats(points: Trajectory) -> Trajectory:
    """Drops each point that the next repeats at the same time."""
    ways = abs(np.diff(points.knots[:, 0], axis=0)).max(axis=1)
    kept = np.append((np.diff(points.times) > 0.0) | (ways > _SAME), True)
    return Trajectory(points.times[kept], points.knots[kept])


def _asked_curve(points: Trajectory) -> tuple[Trajectory | None, str]:
    """Returns the curve through the points, and a clause on what is wrong with them, if anything.

    With None, nothing is known but the straight lines between them.
    """
    spans, (x, *rates) = np.diff(points.times)[:, None], points.knots.swapaxes(0, 1)
    if not spans.all():
        return None, "some of its points have no time between them"
    if not rates:
        return points, ""
    ways, v = np.diff(x, axis=0), rates[0]
    chords, (stretch, is_uniform) = lengths(ways), _stretch(ways, spans, *rates)
    is_low = is_uniform and len(ways) >= _DENSE and stretch < 1.0 - _AGREEMENT
    agrees = -_AGREEMENT <= stretch <= 1.0 + _AGREEMENT and not is_low
    if not agrees and is_uniform:
        v = v / stretch
    nearby = np.lib.stride_tricks.sliding_window_view(np.pad(chords, 1), 3).max(axis=1)
    tangents = spans[:, 0] * np.maximum(lengths(v[:-1]), lengths(v[1:]))
    cause = "its velocities contradict its times"
    if (tangents > _OVERSHOOT * nearby + TOLERANCE).any() or not (agrees or is_uniform):
        return None, cause
    cubics = Trajectory(points.times, np.stack([x, v], axis=1))
    if not agrees:
        return cubics, cause
    inner = _within(points.times, 4)
    bulges = lengths(points.at(inner)[0] - cubics.at(inner)[0])[:-1].reshape(-1, 4).max(axis=1)
    return points if (bulges <= _BULGE * nearby + TOLERANCE).all() else cubics, ""


def _stretch(
    ways: np.ndarray, spans: np.ndarray, v: np.ndarray, a: np.ndarray | None = None
) -> tuple[float, bool]:
    """Returns the factor by which the times seem stretched, and whether it explains all pieces.

    With true times, a cubic's way is ``span · (v0 + v1) / 2 − span² · (a1 − a0) / 12``.
    """
    carried, total = spans * 0.5 * (v[:-1] + v[1:]), (ways * ways).sum()
    plain = float((carried * ways).sum() / total)
    fits = []
    for bends in (0.0 * ways, *([] if a is None else [spans**2 * np.diff(a, axis=0) / 12])):
        radicand = plain**2 / 4 - (bends * ways).sum() / total
        if radicand >= 0.0 and (k := plain / 2 + math.sqrt(radicand)) > _SAME:
            fits.append((float(lengths(carried / k - bends / k**2 - ways).sum()), k))
    misfit, factor = min(fits, default=(math.inf, plain))
    return (factor, True) if misfit < _AGREEMENT * lengths(ways).sum() else (plain, False)


def _within(times: np.ndarray, parts: int | np.ndarray) -> np.ndarray:
    """Returns the times, and more that divide each piece into that many equal parts."""
    places = np.append(0, np.cumsum(np.broadcast_to(parts, len(times) - 1)))
    return np.interp(np.arange(places[-1] + 1), places, times)


def _check_ranges(curve: Trajectory, ranges: np.ndarray) -> None:
    """A curve between points on a limit passes it by a little, and is cut off there."""
    x = curve.at(_within(curve.times, 8))[0]
    if (over := abs(x - x.clip(*ranges)).max()) > START_TOLERANCE:
        cause = f"between its points, the trajectory leaves a joint's range by {over:.3g} rad or m"
        raise NotPlanned(PlanStatus.OUT_OF_RANGE, cause)


def _sampled(curve: Trajectory, ranges: np.ndarray) -> Trajectory | None:
    """Returns the B-spline on the fewest even samples that keeps within `TOLERANCE`, if any."""
    ticks = int(np.clip(0.01 * curve.duration / TICK, *_SAMPLE_TICKS))
    while ticks and (count := math.ceil(curve.duration / (step := ticks * TICK))) < _MOST_SAMPLES:
        times = step * np.arange(-2, count + 3)
        spline = b_spline(curve.at(times)[0].clip(*ranges), step)
        probes = np.append(curve.times, _within(times[2:-2], 2))
        misses = spline.at(probes + step)[0] - curve.at(probes)[0].clip(*ranges)
        if lengths(misses).max() <= TOLERANCE:
            return spline
        ticks = int(ticks / _FINER)
    return None


def _stretched(plan: Trajectory, least: float) -> Trajectory:
    """Returns a plan with even pieces, slowed by at least that factor, on whole ticks."""
    ticks = round(plan.times.item(1) / TICK)
    factor = math.ceil(max(least, 1.0) * ticks) / ticks
    return Trajectory(plan.times * factor, plan.knots / factor ** np.arange(3)[:, None])


def _retimed(curve: Trajectory, spans: np.ndarray, bounds: Bounds) -> Trajectory:
    """Returns a motion along a curve's path, on which each piece takes its `spans` or longer."""
    ways = np.diff(curve.knots[:, 0], axis=0)
    chords = lengths(ways)
    stands, shorter = chords <= _SAME, np.minimum(chords[:-1], chords[1:])
    is_sharp = (ways[:-1] * ways[1:]).sum(axis=1) < _SHARP * chords[:-1] * chords[1:]
    is_corner = is_sharp & (shorter > _LEG) & ~curve.knots[1:-1, 1:2].any(axis=(1, 2))
    edges = [0, *(np.flatnonzero(np.diff(stands) | is_corner) + 1).tolist(), len(spans)]
    here = curve.knots[0, 0].clip(*bounds.ranges)
    times, knots = [np.zeros(1)], [b_spline(np.array([here] * 3), TICK).knots]
    for first, last in zip(edges, edges[1:]):
        own = Trajectory(curve.times[first : last + 1], curve.knots[first : last + 1])
        path = _Path(own, spans[first:last], here, bounds.ranges)
        if path.length > _SAME and not stands[first]:
            part = timed(path.track, path, bounds.planned, bounds.ranges, _misses).motion
            part = _stretched(part, spans[first:last].sum() / part.duration)
        else:
            wait = TICK * max(math.ceil(spans[first:last].sum() / TICK), 1)
            part = b_spline(np.array([here] * 4), wait)
        times.append(times[-1][-1] + part.times[1:])
        knots.append(part.knots[1:])
        here = part.knots[-1, 0]
    return Trajectory(np.concatenate(times), np.concatenate(knots))


class _Path:
    """A curve by its length, as the `Guide` of a "tool" whose position is that of the joints."""

    def __init__(
        self, curve: Trajectory, spans: np.ndarray, start: np.ndarray, ranges: np.ndarray
    ) -> None:
        chords = lengths(np.diff(curve.knots[:, 0], axis=0))
        if chords.sum() > _LONGEST_PATH:
            cause = f"its path is over {_LONGEST_PATH:g} rad long, and so cannot be timed anew"
            raise NotPlanned(PlanStatus.CANNOT_FOLLOW, cause)
        self._step = max(_STEP, chords.sum() / _MOST_SAMPLES)
        parts = np.ceil(chords / self._step).astype(int) + 1
        self._x = curve.at(_within(curve.times, parts))[0].clip(*ranges)
        self._x[0] = start
        self._places = np.append(0.0, np.cumsum(lengths(np.diff(self._x, axis=0))))
        self.length = self._places.item(-1)
        # The asked time at each point. Between two of them, the mean speed counts.
        self._asked = self._places[np.append(0, np.cumsum(parts))], np.append(0, np.cumsum(spans))
        distances = np.linspace(0.0, self.length, int(self.length / self._step) + 8)
        self.track = Track(self.at(distances)[:, 0], distances, True, False, False)

    def step(self, most: float) -> float:
        return float(self.track.distances.item(1))

    def at(self, distances: np.ndarray) -> np.ndarray:
        return np.column_stack([np.interp(distances, self._places, x) for x in self._x.T])[:, None]

    def speeds_at(self, distances: np.ndarray) -> np.ndarray:
        step = self.step(math.inf)
        before, now, after = (np.interp(distances + i * step, *self._asked) for i in (-1, 0, 1))
        return step / np.maximum(np.maximum(now - before, after - now), step / _UNTIMED)


def _misses(x: np.ndarray, wanted: np.ndarray) -> Misses:
    return Misses(lengths(x - wanted[:, 0]) / TOLERANCE, x[:, None])
