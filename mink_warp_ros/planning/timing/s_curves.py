"""A move in which each joint has its own S-curve, and all end together.

On a straight line the joints share one profile. If one limits its velocity and another its
acceleration, that takes longer than either needs.

A joint's velocity is its way times the convolution of three boxes, `run`, `push` and `ramp` long.
It peaks at way / run, its acceleration at that over `push`, and its jerk at that over `ramp`.
"""

import math

import numpy as np

from ...trajectory import Trajectory
from ..kernel.blend_timing import TICK
from ..launcher import Conditions, Launcher

_WORTHWHILE = 0.98  # of the straight move's duration
_STRAIGHT_KNOTS = 8  # the most that a move without corners has


def quickened(launcher: Launcher, conditions: Conditions, motion: Trajectory) -> Trajectory:
    """Returns separate S-curves in place of a straight move, if they are quicker and clear."""
    if not 1 < len(motion.times) <= _STRAIGHT_KNOTS:
        return motion
    start, goal = motion.knots[0, 0], motion.knots[-1, 0]
    ways, limits = abs(goal - start), conditions.limits
    slowest, most = (ways / limits[0]).argmax(), _WORTHWHILE * motion.duration / TICK
    if sum(_boxes(ways.item(slowest), *limits[:, slowest].tolist())) > most:  # It usually is.
        return motion
    boxes = list(map(_boxes, ways.tolist(), *limits.tolist()))
    if max(map(sum, boxes)) > most:
        return motion
    curves = _curves(start, goal, boxes)
    return curves if launcher.prove(conditions, curves).clear else motion


def shared_curve(start: np.ndarray, goal: np.ndarray, limits: np.ndarray) -> Trajectory:
    """Returns the quickest straight move between two different points, within (3, n) limits."""
    boxes = _boxes(1.0, *(1.0 / (abs(goal - start) / limits).max(axis=1)).tolist())
    return _curves(start, goal, [boxes] * len(start))


def _curves(start: np.ndarray, goal: np.ndarray, boxes: list[tuple[int, int, int]]) -> Trajectory:
    """Returns the motion in which each joint has its `_boxes`, with a run that ends with all."""
    total = max(map(sum, boxes))
    _, push, ramp = np.array(boxes).T
    run, rising = total - push - ramp, np.array([0 * ramp, ramp, push, push + ramp])
    kinks, peaks = np.vstack([rising, run + rising]), (goal - start) / (run * push * TICK**2)
    ticks = np.unique(kinks)
    shapes = np.column_stack([np.interp(ticks, own, [0, 1, 1, 0, 0, -1, -1, 0]) for own in kinks.T])
    curves = Trajectory.integrated(TICK * ticks, start, 0.0 * start, shapes * peaks)
    curves.knots[-1, 0] = goal
    return curves


def _boxes(way: float, velocity: float, acceleration: float, jerk: float) -> tuple[int, int, int]:
    """Returns the run, push and ramp of one joint's quickest move, in ticks."""
    run, push, ramp = way / velocity, velocity / acceleration, acceleration / jerk
    if push < ramp:  # It never reaches the limit of acceleration.
        push = ramp = math.sqrt(velocity / jerk)
    if run < push + ramp:  # Nor that of velocity.
        ramp = min(acceleration / jerk, math.cbrt(0.5 * way / jerk))
        push = max(0.5 * (math.sqrt(ramp * ramp + 4.0 * way / acceleration) - ramp), ramp)
    push, ramp = math.ceil(push / TICK) or 1, math.ceil(ramp / TICK) or 1
    return max(math.ceil(run / TICK), push + ramp), push, ramp
