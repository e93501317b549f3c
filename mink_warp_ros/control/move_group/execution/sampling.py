"""A plan with as many points as MoveIt's clients expect."""

import numpy as np

from mink_warp_ros.planning.kernel.blend_timing import TICK
from mink_warp_ros.planning.timing.ticks import states_at
from mink_warp_ros.trajectory import Trajectory

LONGEST_PIECE = 0.1  # s, as between MoveIt's own points

_MOST_ADDED = 2000


def with_more_points(plan: Trajectory) -> Trajectory:
    """Returns the same cubics, cut into short pieces on whole ticks.

    rviz shows only the points, and a client that times them anew joins them by straight lines.
    """
    if plan.knots.shape[1] < 3:
        return plan
    longest = max(LONGEST_PIECE, plan.duration / _MOST_ADDED)
    parts = np.ceil(np.diff(plan.times) / longest - 1e-9)
    places = np.append(0, np.cumsum(parts.clip(1).astype(int)))
    times = TICK * np.rint(np.interp(np.arange(places[-1] + 1), places, plan.times) / TICK)
    times[places] = plan.times
    knots = states_at(plan, times)
    knots[places] = plan.knots
    return Trajectory(times, knots)
