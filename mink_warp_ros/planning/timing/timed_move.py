"""A timed move to a goal, from rest or from a start in motion.

A start in motion brakes to rest, plans from there, and overlaps the two as far as is allowed.
Accelerations add where the motions overlap. If the new motion goes the same way, its start cancels
the braking and the robot hardly slows; if it goes back, it has to wait.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import product

import numpy as np

from ...trajectory import ROUNDING, Trajectory
from .. import point_to_point
from ..goals import Goal
from ..kernel.blend_timing import TICK
from ..kernel.layout import Mode
from ..launcher import Conditions, Launcher
from ..result import NotPlanned, PlanStatus
from ..stretches import ANYWHERE, USUAL, Planned, Stretch, stretches_of
from .limits import INSIDE
from .s_curves import quickened

_EASES = np.geomspace(1.0, 1e-3, 200)[:, None]  # shares of a joint's limits that it may brake with
_DELAYS = 12  # times during the stop at which the new motion is tried
_LEAST_SHARE = 0.15  # of a joint's acceleration limit, for a gentler motion
_SLOWER = 1.15  # times as long as stopping first, which not stopping may take


def plan_move(
    launcher: Launcher,
    conditions: Conditions,
    goal: Goal,
    rates: np.ndarray | None,
    most: np.ndarray,
) -> tuple[Trajectory, str]:
    """Returns the motion, and a clause if it does not keep to the mounting plane.

    Args:
        rates: (2, n) velocities and accelerations at the start, or None for a start at rest.
        most: (3, n): the unscaled limits, up to which a start in motion may brake.
    """

    def plan(own: Conditions) -> Trajectory:
        if rates is None:
            return _from_rest(launcher, own, goal)
        point_to_point.check_start(launcher, own)
        state = np.vstack([own.q0[launcher.space.entries], rates])
        return _onwards(launcher, own, _brake(launcher, own, state, most), goal)

    return launcher.mounting.prefer(conditions, plan)


def _from_rest(launcher: Launcher, conditions: Conditions, goal: Goal) -> Trajectory:
    point_to_point.check_level(launcher.space, conditions)
    found = point_to_point.search(launcher, conditions, Mode.MOTION, goal)
    return quickened(launcher, conditions, found)


def _brake(
    launcher: Launcher, conditions: Conditions, state: np.ndarray, most: np.ndarray
) -> Trajectory:
    """Returns a stop that is proved clear, from (3, n) positions, velocities and accelerations.

    It keeps the request's scaled limits of acceleration and jerk if it can, and `most` in any case.
    Only if no stop keeps the margins may it end inside one.
    """
    names = launcher.space.group.names
    for kind, values, limits in zip(("velocity", "acceleration"), abs(state[1:]), most):
        for i in np.flatnonzero(values > limits * ROUNDING):
            message = f"the {kind} of joint {names[i]!r} is {values[i]:g}, over its {limits[i]:g}"
            raise NotPlanned(PlanStatus.OUT_OF_RANGE, message)
    scaled = np.vstack([most[:1], conditions.limits[1:] / INSIDE])
    choices = [scaled, most] if (scaled * ROUNDING < most).any() else [most]
    for (end, reach), limits in product([(0, USUAL), (-1, ANYWHERE)], choices):
        for stop in _stops(state, limits):
            if cause := _broken_limit(launcher, stop, most, stop.knots[:1, 0]):
                continue
            stretch = Stretch(stop.duration, stop.knots[[0, end], 0], reach)
            proof = launcher.prove(conditions, stop, [stretch])
            if proof.clear:
                return Planned(stop.times, stop.knots, (stretch,))
            if proof.clear is None:  # An unfinished proof says nothing of the stop.
                raise NotPlanned(PlanStatus.NO_WAY_FOUND, "no way was found within the timeout")
            cause = launcher.cause_at(conditions, stop.at(proof.until)[0][0], proof)[0]
    raise NotPlanned(PlanStatus.CANNOT_STOP, f"the robot cannot stop in time: {cause}")


def _onwards(
    launcher: Launcher, conditions: Conditions, stop: Trajectory, goal: Goal
) -> Trajectory:
    """Returns the stop, and then a motion from its end to the goal, overlapped if possible.

    A joint that turns back cannot both brake and start at its limit. If that is what prevents an
    overlap, a gentler motion is tried, so that the other joints need not stop.
    """
    at_rest = conditions._replace(q0=launcher.space.configuration(stop.knots[-1, 0], conditions.q0))
    motion, limits = _from_rest(launcher, at_rest, goal), conditions.limits
    if both := _overlapped(launcher, conditions, stop, motion):
        return both
    braking = stop.extremes().rates[1]
    turns = stop.knots[0, 1] * motion.at(stop.duration / 2)[1][0] < 0.0
    gentler = limits * [[1.0], [1.0], [0.5]]
    gentler[1] = np.maximum(limits[1] - braking * turns, _LEAST_SHARE * limits[1])
    if turns.any() and not launcher.is_late(conditions.improve_until):
        with suppress(NotPlanned):
            slower = _from_rest(launcher, at_rest._replace(limits=gentler), goal)
            both = _overlapped(launcher, conditions, stop, slower)
    if both and both.duration <= _SLOWER * (stop.duration + motion.duration):
        return both
    both = _summed(stop, motion, round(stop.duration / TICK))
    return Planned(both.times, both.knots, stretches_of(stop) + stretches_of(motion, stop.duration))


def _overlapped(
    launcher: Launcher, conditions: Conditions, stop: Trajectory, motion: Trajectory
) -> Trajectory | None:
    """Returns both, with the motion begun as early as limits and obstacles allow, or None."""
    most = np.maximum(conditions.limits / INSIDE, stop.extremes().rates)
    ends = np.array([stop.knots[0, 0], motion.knots[-1, 0]])
    ticks = round(stop.duration / TICK)
    reach = stretches_of(motion)[0].reach
    for delay in sorted({ticks * i // _DELAYS for i in range(_DELAYS)}):
        if launcher.is_late(conditions.improve_until):
            break
        both = Planned.between_own_ends(_summed(stop, motion, delay), reach)
        if not _broken_limit(launcher, both, most, ends) and launcher.prove(conditions, both).clear:
            return both
    return None


def _summed(first: Trajectory, second: Trajectory, delay: int) -> Trajectory:
    """Returns `first` plus the displacement of `second`, which begins `delay` ticks later."""
    own = [np.rint(motion.times / TICK) for motion in (first, second)]
    ticks = np.union1d(own[0], own[1] + delay)
    knots = np.stack(first.at(TICK * ticks), axis=1)
    knots[:, 0] -= second.knots[0, 0]
    knots += np.stack(second.at(TICK * (ticks - delay)), axis=1)
    knots[0], knots[-1] = first.knots[0], second.knots[-1]
    return Trajectory(TICK * ticks, knots)


def _broken_limit(
    launcher: Launcher, motion: Trajectory, most: np.ndarray, ends: np.ndarray
) -> str:
    """Returns which limit a motion passes, if any. The ranges are widened to hold `ends`."""
    space = launcher.space
    lower, upper = np.minimum(space.lower, ends.min(0)), np.maximum(space.upper, ends.max(0))
    return motion.extremes().broken_limit(space.group.names, lower, upper, most)


def _stops(state: np.ndarray, most: np.ndarray) -> Iterator[Trajectory]:
    """Yields a stop in which all joints end together, then one in which each ends when it can.

    Each joint's acceleration ramps to a peak against its velocity, holds, and ramps to 0.
    """
    _, v, a = state
    room = np.maximum(most[0] * INSIDE - np.sign(a) * v, 1e-12)
    needed = np.minimum(a * a / (2.0 * room), most[2])  # the jerk that keeps the velocity limit
    jerk = np.maximum(_EASES * INSIDE * most[2], needed)
    most_acceleration = np.maximum(_EASES * INSIDE * most[1], abs(a))

    sign = -np.where(v + a * abs(a) / (2.0 * jerk) < 0.0, -1.0, 1.0)
    change, start = -sign * v, sign * a
    peak = np.minimum(np.sqrt(np.maximum(jerk * change + 0.5 * a * a, 0.0)), most_acceleration)
    hold = (change - (peak * peak - 0.5 * a * a) / jerk) / np.maximum(peak, 1e-300)
    kinks = np.cumsum(np.maximum([(peak - start) / jerk, hold * (peak > 0), peak / jerk], 0.0), 0)

    joints = np.arange(len(v))
    in_time = kinks[2] <= kinks[2, 0].max()
    gentlest = len(_EASES) - 1 - in_time[::-1].argmax(axis=0)
    for ease in (gentlest, 0 * gentlest):
        yield _on_ticks(state, kinks[:, ease, joints], (sign * peak)[ease, joints])


def _on_ticks(state: np.ndarray, kinks: np.ndarray, peak: np.ndarray) -> Trajectory:
    """Returns the motion whose accelerations go to `peak`, stay and go to 0, on whole ticks.

    `kinks` are the (3, n) times at which those three phases end.
    Rounding them leaves a little velocity, which two more ticks take out.
    """
    last = np.ceil(kinks.max() / TICK)
    around = np.concatenate([np.floor(kinks / TICK), np.ceil(kinks / TICK)], axis=None)
    times = TICK * np.union1d(around, [0.0, last + 1, last + 2])
    a = np.column_stack(
        [np.interp(times, [0.0, *t], [a0, p, p, 0.0]) for t, a0, p in zip(kinks.T, state[2], peak)]
    )
    a[0], span = state[2], np.diff(times)[:, None]
    a[-2] -= (state[1] + (0.5 * span * (a[:-1] + a[1:])).sum(axis=0)) / TICK
    return Trajectory.integrated(times, state[0], state[1], a)
