"""What a planner returns."""

import enum
from typing import NamedTuple, SupportsFloat

import numpy as np

from ..trajectory import Trajectory

FOUND = "a motion was found"
"""The message of a success, unless there is more to say."""


class PlanStatus(enum.IntEnum):
    """How a request ended. A result's `message` says the same in a sentence, with the names."""

    SUCCESS = 0
    START_COLLIDES = 1
    GOAL_COLLIDES = 2
    OUT_OF_RANGE = 3
    OUT_OF_REACH = 4
    NOT_LEVEL = 5
    CANNOT_STOP = 6
    CANNOT_FOLLOW = 7
    NO_WAY_FOUND = 8


class PathResult(NamedTuple):
    """`q` is (k, nq): the corners of a path that is straight between them. None on failure."""

    success: bool
    message: str
    q: np.ndarray | None
    status: PlanStatus


class _Outcome(NamedTuple):
    success: bool
    message: str
    trajectory: Trajectory | None
    status: PlanStatus


class MotionResult(_Outcome):
    """`trajectory` starts at time 0, and has a column for each entry of q. None on failure."""

    _clearance: SupportsFloat | None = None

    @property
    def clearance(self) -> float | None:
        """The least distance of any checked pair along the motion, in the scene as it was then.

        It is in metres, never too large, and at most 1 mm too small. It is measured when it is
        first read. None on failure, or if the planner checks no collisions.
        """
        return None if self._clearance is None else float(self._clearance)


class NotPlanned(Exception):
    """Ends a request that is valid but cannot be met. The planner returns it as a result."""

    def __init__(self, status: PlanStatus, message: str) -> None:
        super().__init__(message)
        self.status = status
