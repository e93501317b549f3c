"""A planner's limits of velocity, acceleration and jerk, and whether a motion keeps them."""

import math
from typing import Any

import numpy as np

from ...exceptions import InvalidArgument
from ...model.group import JointGroup
from ...model.metadata import RATE_LIMITS
from ...runtime.inputs import spread
from ...trajectory import Trajectory
from ..kernel.blend_timing import TICK

DEFAULT_RAMP = 0.02
"""Seconds in which a joint that states no jerk limit may reach its full acceleration."""

INSIDE = 1.0 - 1e-4
"""The share of each limit that is used, so that a controller's rounding cannot pass it."""

LEAST_LIMIT, _MOST = 1e-4, 1e12


def rate_limits(group: JointGroup, caps: list[Any]) -> np.ndarray:
    """(3, n). A cap lowers a stated limit, and takes the place of one that is not stated."""
    limits = np.empty((3, len(group)))
    for row, kind, cap in zip(limits, RATE_LIMITS, caps):
        if cap is not None:
            values = spread(cap, len(group), f"max_{kind}", InvalidArgument)
            if not (values >= LEAST_LIMIT).all():
                raise InvalidArgument(f"max_{kind} must be at least {LEAST_LIMIT:g}, not {cap!r}")
            cap = np.minimum(values, _MOST)
        row[:] = group.rate_limits(kind, cap)
    jerk = np.where(limits[2] == math.inf, limits[1] / DEFAULT_RAMP, limits[2])
    limits[2] = np.minimum(jerk, limits[1] / TICK)  # No ramp is shorter than a tick.
    return limits


def integrated(times: np.ndarray, x0: np.ndarray, v0: np.ndarray, a: np.ndarray) -> Trajectory:
    """Cubic pieces from their (k, n) accelerations, which must bring the joints to rest."""
    span = np.diff(times)[:, None]
    v = np.cumsum([v0, *(0.5 * span * (a[:-1] + a[1:]))], axis=0)
    x = np.cumsum([x0, *(span * (v[:-1] + span * (2.0 * a[:-1] + a[1:]) / 6.0))], axis=0)
    v[-1] = 0.0
    return Trajectory(times, np.stack([x, v, a], axis=1))


def extremes(motion: Trajectory) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Of cubic pieces: each joint's lowest and highest position, and its (3, n) largest rates."""
    (x, v, a), span = motion.knots.transpose(1, 0, 2), np.diff(motion.times)[:, None]
    jerk = np.diff(a, axis=0) / span
    x0, v0, a0 = x[:-1], v[:-1], a[:-1]
    with np.errstate(all="ignore"):  # A root that does not exist becomes an end of the piece.
        half = -0.5 * (a0 + np.copysign(np.sqrt(a0 * a0 - 2.0 * jerk * v0), a0))
        t = np.clip(np.nan_to_num([-a0 / jerk, 2.0 * half / jerk, v0 / half]), 0.0, span)
    positions = np.concatenate([x, *(x0 + t * (v0 + t * (a0 / 2.0 + t * jerk / 6.0)))])
    velocities = np.concatenate([v, v0 + t[0] * (a0 + t[0] * jerk / 2.0)])
    rates = [abs(rate).max(axis=0, initial=0.0) for rate in (velocities, a, jerk)]
    return positions.min(axis=0), positions.max(axis=0), np.array(rates)
