"""Checks that the two ends of a move are within the joints' ranges."""

import numpy as np

from .result import NotPlanned, PlanStatus
from .space import Space

START_TOLERANCE = 0.01
"""Radians or metres by which a start may be out of range, as a joint on its stop often is."""

_ROUNDING = 1e-5  # rad or m by which a goal may be


def check_start_range(space: Space, x0: np.ndarray) -> None:
    """Raises `NotPlanned` if the start is more than `START_TOLERANCE` out of range."""
    for i, (r, value) in enumerate(zip(space.group.ranges, x0.tolist())):
        if not r.lower - START_TOLERANCE <= value <= r.upper + START_TOLERANCE:
            raise _out_of_range(space, "start", i, value)


def check_goal_range(space: Space, x0: np.ndarray, x1: np.ndarray) -> None:
    """Raises `NotPlanned` if the goal is out of range, and further out than the start."""
    for i, (r, start, value) in enumerate(zip(space.group.ranges, x0.tolist(), x1.tolist())):
        too_low = value < r.lower - _ROUNDING and value < start
        if too_low or (value > r.upper + _ROUNDING and value > start):
            raise _out_of_range(space, "goal", i, value)


def _out_of_range(space: Space, end: str, index: int, value: float) -> NotPlanned:
    r = space.group.ranges[index]
    return NotPlanned(
        PlanStatus.OUT_OF_RANGE,
        f"the {end} is out of range: joint {r.joint.name!r} is at {value:.6g}, outside its "
        f"limits [{r.lower:.6g}, {r.upper:.6g}]",
    )
