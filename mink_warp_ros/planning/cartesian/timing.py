"""The timing of a tool path, from its joint positions at evenly spaced places s.

A place is a distance along the path, except that it also grows where the joints move much and the
tool little, as they do near a singularity.

1. The path is smoothed, as far as a tolerance allows. That rounds its corners.
2. The tool's speed and the limits cap ds/dt at each point. A pass forwards and one backwards limit
   its rate of change, and a moving average in time then limits the jerk.
3. Samples at even times become the control points of a cubic B-spline. Where that passes a limit of
   velocity, acceleration or jerk, step 2 is repeated slower.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from glass_kernels.banded import solve_banded

from ...trajectory import Trajectory
from ..kernel.blend_timing import TICK
from ..launcher import UNLIMITED
from .path_ik import FINE, Misses, Track
from .pose_arrays import angles, lengths
from .segments import Segments

KNOT_SHARE = 0.8  # of the path's tolerance that a knot may use. The rest is for between the knots.
_SMOOTHING_SHARE, _LEAST_SHARE = 0.55, 0.12  # of that: for step 1, and beyond a point's own error
_SMOOTHING_TIME = 0.05  # seconds of travel over which the path is smoothed, where it may be
_SMOOTHING_POINTS = (2.0, 28.0)  # the least and the most that this may span
_ROUNDS = 16
_KNOT_SPACING = 2.5e-4  # metres between the knots of a slow path, ...
_KNOT_TICKS, _MOST_KNOTS = (8, 100), 100_000  # ... within these ticks
_AT_THE_CAP = 0.98  # of a cap
_KEPT = 0.95  # of the tool's speed, from which it counts as kept
_DIP = 0.02  # of that speed: a fall and rise by this much is not part of starting or stopping
_FASTEST = 10.0  # m/s along the path, for where nothing else limits it
# Shares of the limits: of acceleration for bends, and of jerk for each term of its chain rule.
_BENDING, _TWISTING, _MIXED, _RAMPING = 0.85, 0.7, 0.4, 0.45


class Timed(NamedTuple):
    """A motion along a tool path."""

    motion: Trajectory
    distances: np.ndarray  # metres along the path, at each knot
    misses: Misses  # at each knot
    is_capped: np.ndarray  # for each piece, whether it moves at the cap of step 2


class Guide(Protocol):
    """What `timed` reads of a path, by the distance along it. `Segments` is one."""

    def step(self, most: float) -> float: ...

    def at(self, distances: np.ndarray) -> np.ndarray: ...

    def speeds_at(self, distances: np.ndarray) -> np.ndarray: ...


def timed(
    track: Track,
    lines: Guide,
    limits: np.ndarray,
    ranges: np.ndarray,
    misses: Callable[[np.ndarray, np.ndarray], Misses],
    tool_acceleration: tuple[float, float] = UNLIMITED,
) -> Timed:
    """Returns the motion along a fine track, with the tool at up to the speeds of `lines`.

    Args:
        limits: (3, n), of velocity, acceleration and jerk.
        ranges: (2, n): the lowest and highest positions. They must hold the track's ends.
        misses: Measures (k, n) joint positions against (k, frames, 7) poses.
        tool_acceleration: The most m/s² and rad/s² by which the tool's speeds may change.
    """
    x, s, distances = _evenly_spaced(track, lines.step(FINE.length))
    poses, speed, step = lines.at(distances), lines.speeds_at(distances), s[1] - s[0]
    x, measured = _smoothed(
        x, speed * _SMOOTHING_TIME / step, lambda y: misses(y.clip(*ranges), poses)
    )
    x = x.clip(*ranges)

    x = np.asfortranarray(x)  # Reductions over the joints are then several times quicker.
    tangents, *higher = _differences(x)
    d1, d2, d3 = (abs(each) / step**i + 1e-12 for i, each in enumerate([tangents, *higher], 1))
    velocity, acceleration, jerk = limits
    # The longer chord beside each point: a central difference vanishes where the tool turns back.
    chords = _chords(measured.positions)
    stretch = np.maximum(np.append(chords, 0.0), np.append(0.0, chords)) / step
    ramping = 0.98 * tool_acceleration[0] / (stretch + 1e-12)
    if tool_acceleration[1] < math.inf:
        turns = angles(poses[:-1, :, :4], poses[1:, :, :4]).max(axis=1) / step
        turns = np.maximum(np.append(turns, 0.0), np.append(0.0, turns))
        ramping = np.minimum(ramping, 0.98 * tool_acceleration[1] / (turns + 1e-12))
    cap = np.minimum.reduce(
        [
            speed / (stretch + speed / _FASTEST * 1e-3),
            (0.998 * velocity / d1).min(axis=1),
            np.sqrt((_BENDING * acceleration / d2).min(axis=1)),
            np.cbrt((_TWISTING * jerk / d3).min(axis=1)),
        ]
    ).clip(max=_FASTEST)
    quickest = math.sqrt(_quantile(cap * (d1 / jerk).max(axis=1), 0.5) / _RAMPING)
    window = min(quickest, (acceleration / jerk).max() / _RAMPING)  # of the moving average
    ticks = int(
        min(max(_KNOT_SPACING / _quantile(cap, 0.9) / TICK, _KNOT_TICKS[0]), _KNOT_TICKS[1])
    )
    ticks = max(ticks, math.ceil((step / cap).sum() / TICK / _MOST_KNOTS))
    samples = max(round(window / (ticks * TICK)), 1)
    window = samples * ticks * TICK
    ease = np.ones(len(s))  # the share of its cap that each point may use

    for _ in range(_ROUNDS):
        most = _eroded(ease * cap, step, window)[:, None]
        rate = np.minimum((0.98 * acceleration - d2 * most**2), _RAMPING * jerk * window) / d1
        rate = np.minimum(rate, _MIXED * jerk / (3.0 * d2 * most)).min(axis=1) * ease**2
        rate = np.minimum(rate, ramping)
        sampled = _time_law(s, most[:, 0], rate, ticks * TICK, samples)
        control = _hermite(x, tangents, (sampled - s[0]) / step).clip(*ranges)
        control[:3], control[-3:] = x[0], x[-1]
        motion = b_spline(control, ticks * TICK)
        excess = _excess(motion, limits)
        places = sampled[1:-1]  # of the knots
        along = np.interp(places, s, distances)
        off = misses(motion.knots[:, 0], lines.at(along))
        slower = np.maximum(excess, np.where(off.share > KNOT_SHARE, 1.3, 0.0))
        if slower.max() <= 1.0:
            break
        slower = _running_maximum(slower, 2 * samples + 5)
        ease /= np.maximum(np.interp(s, places, np.where(slower > 1, 1.03 * slower, 1)), 1)
    else:
        motion = b_spline(control, math.ceil(ticks * max(excess.max(), 1.0)) * TICK)
    caps = np.interp(0.5 * (places[:-1] + places[1:]), s, most[:, 0])
    # The spline's own speed counts: at the end of a ramp it lags behind its control points'.
    speeds = np.convolve(np.diff(sampled), [1 / 6, 4 / 6, 1 / 6], "valid") / (ticks * TICK)
    return Timed(motion, along, off, speeds >= _AT_THE_CAP * caps)


class Shortfall(NamedTuple):
    """Where along a path, in metres, the tool misses its speed most. The speeds are in m/s."""

    distance: float
    speed: float
    wanted: float

    def clause(self, where: str) -> str:
        digits = 3 if self.wanted >= 0.01 else 6
        return (
            f"the tool's lowest speed is {self.speed:.{digits}f} m/s{where}, where "
            f"{self.wanted:g} m/s was asked for"
        )


def shortfall(timed: Timed, lines: Segments) -> Shortfall | None:
    """Returns where the tool is slowest, unless it keeps its speed.

    Starting from rest and coming to rest do not count, nor does slowing to the speed of the next
    line, nor do lines on which the tool only turns.
    """
    chords = _chords(timed.misses.positions)
    speeds = chords / np.diff(timed.motion.times)
    middles = 0.5 * (timed.distances[:-1] + timed.distances[1:])
    rim = np.minimum(np.maximum.accumulate(speeds), np.maximum.accumulate(speeds[::-1])[::-1])
    wanted = lines.speeds_at(middles, around=1)
    dips = speeds < rim - _DIP * wanted
    under_way = np.flatnonzero(timed.is_capped | dips | (speeds == speeds.max()))
    pieces = np.arange(under_way[0], under_way[-1] + 1)
    pieces = pieces[lines.shifts_at(middles[pieces])]
    shares = speeds[pieces] / wanted[pieces]
    if not len(pieces) or shares.min() >= _KEPT:
        return None
    slowest = pieces[shares.argmin()]
    asked = lines.speeds_at(middles[slowest, None])
    return Shortfall(float(middles[slowest]), float(speeds[slowest]), float(asked[0]))


def _evenly_spaced(track: Track, step: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns points, their places and their distances, `step` metres or a fine turn apart."""
    if not track.has_slowed:
        return np.ascontiguousarray(track.x), track.distances, track.distances
    turns = abs(np.diff(track.x, axis=0)).max(axis=1) * (step / FINE.turn)
    own = np.append(0.0, np.cumsum(np.maximum(np.diff(track.distances), turns)))
    s = np.linspace(0.0, own[-1], max(round(own[-1] / step), 7) + 1)
    x = np.column_stack([np.interp(s, own, column) for column in track.x.T])
    return x, s, np.interp(s, own, track.distances)


def _smoothed(
    x: np.ndarray, span: np.ndarray, misses: Callable[[np.ndarray], Misses]
) -> tuple[np.ndarray, Misses]:
    """Returns the y with the same ends that minimises ``Σ w (y − x)² + Σ (Δ³y)²``.

    That is the smoother of Whittaker (1923). It smooths over about `span` points, but the weights w
    are raised wherever the tool strays. Also returns the `misses` of y.
    """
    stencil = np.array([-1.0, 3.0, -3.0, 1.0])  # of Δ³
    weights = np.clip(span, *_SMOOTHING_POINTS) ** -6
    weights[[0, -1]] = 1e9
    bands, third, pull = np.zeros((4, len(x))), np.diff(x, 3, axis=0), np.zeros_like(x)
    for i, entry in enumerate(stencil):
        pull[i : len(third) + i] -= entry * third
        for j in range(i, 4):
            bands[j - i, i : len(third) + i] += entry * stencil[j]
    allowed = np.maximum(_running_maximum(misses(x).share, 3) + _LEAST_SHARE, _SMOOTHING_SHARE)
    for _ in range(_ROUNDS):
        matrix = np.vstack([bands[0] + weights, bands[1:]])
        y = x + solve_banded(matrix, pull)
        y[[0, -1]] = x[[0, -1]]
        stray = (measured := misses(y)).share / allowed
        if stray.max() <= 1.0:
            break
        weights *= np.where(
            _running_maximum(stray, 3) > 0.8, 3.0 + 5.0 * min(stray.max() - 1, 4), 1
        )
    return y, measured


def _differences(x: np.ndarray) -> np.ndarray:
    """Returns the first, second and third differences of x, each with a row for each point."""
    first, second, third = all_three = np.empty((3, *x.shape[::-1])).swapaxes(1, 2)
    steps = x[1:] - x[:-1]
    second[1:-1] = steps[1:] - steps[:-1]
    third[1:-2] = second[2:-1] - second[1:-2]
    second[0], second[-1], third[0], third[-2:] = second[1], second[-2], third[1], third[-3]
    first[:-1], first[-1] = steps - 0.5 * second[:-1], steps[-1] + 0.5 * second[-1]
    return all_three


def _hermite(x: np.ndarray, tangents: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Returns the cubics through points and their tangents, at places that count in points."""
    i = np.minimum(places.astype(int), len(x) - 2)
    u, start, early, late = (places - i)[:, None], x[i], tangents[i], tangents[i + 1]
    way = x[i + 1] - start
    return start + u * (way + (1.0 - u) * (early - way + u * (2.0 * way - early - late)))


def _chords(positions: np.ndarray) -> np.ndarray:
    """Returns the longest step of any tool, between (k, frames, 3) positions."""
    return lengths(positions[1:] - positions[:-1]).max(axis=1)


def _quantile(values: np.ndarray, share: float) -> float:
    index = int(share * len(values))
    return np.partition(values, index).item(index)


def _eroded(cap: np.ndarray, step: float, window: float) -> np.ndarray:
    """Returns the least cap within half a window's travel, so that averaging passes none."""
    bins = np.cumsum(np.minimum(step / cap / (window / 8.0), 9.0)).astype(int)
    least = np.full(bins[-1] + 1, np.inf)
    np.minimum.at(least, bins, cap)
    return -_running_maximum(-least, 9)[bins]


def _time_law(
    s: np.ndarray, cap: np.ndarray, rate: np.ndarray, interval: float, samples: int
) -> np.ndarray:
    """Returns places `interval` seconds apart, from rest to rest, with three at each end.

    ds/dt stays below `cap`, and |d²s/dt²| below `rate`. The result is averaged over `samples`.
    """
    step, squared = s[1] - s[0], cap**2
    squared[[0, -1]] = 0.0
    gain = np.concatenate([[0.0], np.cumsum(2.0 * step * np.minimum(rate[:-1], rate[1:]))])
    squared = np.minimum.accumulate(squared - gain) + gain
    squared = np.minimum.accumulate((squared + gain)[::-1])[::-1] - gain
    speeds = np.sqrt(np.maximum(squared, 0.0))
    spans = 2.0 * step / np.maximum(speeds[:-1] + speeds[1:], 1e-3 * cap[1:])
    starts = np.concatenate([[0.0], np.cumsum(spans)])
    times = np.arange(0.0, starts[-1], interval)
    i = np.searchsorted(starts, times, "right") - 1
    t = times - starts[i]
    raw = s[i] + t * (speeds[i] + 0.5 * t * (speeds[i + 1] - speeds[i]) / spans[i])
    padded = np.concatenate([np.zeros(samples + 1), raw, np.full(samples + 2, s[-1])])
    return np.convolve(padded, np.full(samples, 1.0 / samples), "valid").clip(0.0, s[-1])


def b_spline(control: np.ndarray, interval: float) -> Trajectory:
    """Returns the cubic B-spline of (k, n) control points. It has a knot at each inner one."""
    before, here, after = control[:-2], control[1:-1], control[2:]
    bend = (after - here) - (here - before)
    knots = [here + bend / 6.0, (after - before) / (2.0 * interval), bend / interval**2]
    return Trajectory(interval * np.arange(len(here)), np.stack(knots, axis=1))


def _excess(motion: Trajectory, limits: np.ndarray) -> np.ndarray:
    """Returns, for each knot, the factor by which time must stretch for the piece after it."""
    shares = np.ascontiguousarray((motion.peak_rates() / limits[:, None]).T).max(axis=0).T
    return np.append((shares ** [[1.0], [1 / 2], [1 / 3]]).max(axis=0), 0.0)


def _running_maximum(x: np.ndarray, size: int) -> np.ndarray:
    """Returns the largest of x within ``size // 2`` places of each entry. `size` is odd."""
    padded = np.concatenate([x[:1].repeat(size // 2), x, x[-1:].repeat(size // 2)])
    return np.ndarray((size, len(x)), x.dtype, padded, strides=2 * padded.strides).max(axis=0)
