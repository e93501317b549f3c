"""A planner's limits of velocity, acceleration and jerk."""

import math
from typing import Any

import numpy as np

from ...exceptions import InvalidArgument
from ...model.group import JointGroup
from ...model.metadata import RATE_LIMITS
from ...runtime.inputs import spread
from ..kernel.blend_timing import TICK

DEFAULT_RAMP = 0.02  # s in which a joint that states no jerk limit may reach its full acceleration
INSIDE = 1.0 - 1e-4  # of each limit is used, so that a controller's rounding cannot pass it
LEAST_LIMIT, _MOST = 1e-4, 1e12  # the range of any limit, in its own unit


def rate_limits(group: JointGroup, caps: list[Any]) -> np.ndarray:
    """Returns (3, n) limits. A cap lowers a stated limit, or stands in for one that is missing."""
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
