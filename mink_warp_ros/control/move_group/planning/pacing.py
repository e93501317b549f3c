"""Measures how fast a link moves along a plan, slows a plan evenly, and adds points to one."""

import math
from typing import NamedTuple

import numpy as np

from mink_warp_ros.control.move_group.planning.arms import Arm
from mink_warp_ros.control.move_group.planning.links import Link
from mink_warp_ros.planning.cartesian import pose_arrays
from mink_warp_ros.planning.kernel.blend_timing import TICK
from mink_warp_ros.planning.timing.ticks import states_at
from mink_warp_ros.trajectory import Trajectory

MAX_POINTS = 10_000  # beyond which a plan is given no more
_SAMPLES = 400  # at even times, beside the knots
_INSTANT = 1e-4  # seconds, of a finite difference
_BETWEEN_SAMPLES = 1.002  # times the highest sample that a speed may reach


class Pace(NamedTuple):
    """A link's speed, angular speed, and acceleration along its path, in SI units."""

    speed: float = math.inf
    turning: float = math.inf
    acceleration: float = math.inf

    def slowing(self, most: "Pace") -> float:
        """Returns how many times as long a motion with this pace must take to keep to `most`."""
        speed, turning, acceleration = (own / limit for own, limit in zip(self, most))
        return max(1.0, speed, turning, math.sqrt(acceleration))


def poses_along(arm: Arm, link: Link, q: np.ndarray) -> np.ndarray:
    """Returns a link's (k, 7) poses at (k, nq) configurations."""
    return pose_arrays.composed(arm.planner.toolbox.bodies(q)[:, link.body], np.array(link.offset))


def pace_of(arm: Arm, link: Link, motion: Trajectory) -> Pace:
    """Returns the highest values that a link has on a motion of all of q."""
    times = np.union1d(motion.times, np.linspace(0.0, motion.duration, _SAMPLES))
    q, velocity, acceleration = states_at(motion, times).swapaxes(0, 1)
    step, bend = _INSTANT * velocity, 0.5 * _INSTANT**2 * acceleration
    rows = np.concatenate([q - step + bend, q, q + step + bend])
    poses = poses_along(arm, link, rows).reshape(3, len(q), 7)
    speeds = pose_arrays.lengths(np.diff(poses[..., 4:], axis=0)) / _INSTANT
    turning = pose_arrays.angles(poses[0, :, :4], poses[2, :, :4]) / (2.0 * _INSTANT)
    peaks = speeds.max(), turning.max(), abs(speeds[1] - speeds[0]).max() / _INSTANT
    return Pace(*(_BETWEEN_SAMPLES * float(peak) for peak in peaks))


def slowed(motion: Trajectory, factor: float) -> Trajectory:
    """Returns a motion on the same path that takes `factor` times as long."""
    if factor == 1.0:
        return motion
    return Trajectory(motion.times * factor, motion.knots / factor ** np.arange(3)[:, None])


def split(motion: Trajectory, parts: np.ndarray) -> Trajectory:
    """Returns the same motion, with each piece in at least so many parts. None is under a tick."""
    parts = np.ceil(parts * min(MAX_POINTS / max(parts.sum(), 1.0), 1.0)).clip(min=1.0)
    even = np.interp(np.arange(parts.sum() + 1), np.append(0.0, parts.cumsum()), motion.times)
    times = TICK * np.unique(np.rint(even / TICK))
    return Trajectory(times, states_at(motion, times))
