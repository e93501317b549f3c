"""The results of a planner, and the exception that carries a failure to them."""

import enum
import math
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..exceptions import InvalidArgument
from ..pose.inputs import read_number
from ..trajectory import Trajectory

if TYPE_CHECKING:
    from .sequence.timeline import Timeline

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
    BAD_ARGUMENT = 9  # of one row of a batch; a single call raises instead


class PathResult(NamedTuple):
    """The result of `find_path`. `q` is the path's (k, nq) corners, or None on failure."""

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
    """The result of a request for a timed motion.

    `trajectory` starts at time 0, and has a column for each entry of q. It is None on failure.

    Attributes:
        failed_segment: On failure, the index of the segment that could not be planned.
        pair: On failure, the names of the two links or obstacles that the message blames, if any.
        failure: On failure, its cause as the planner raised it. It is not pickled.
    """

    failed_segment: int | None = None
    pair: tuple[str, ...] = ()
    failure: "NotPlanned | None" = None
    _timeline: "Callable[[], Timeline] | None" = None
    _options: tuple[Any, Any, Any, float, float] | None = None  # those of `through`, for `resume`
    _measure: Callable[[], float] | None = None

    def __getstate__(self) -> dict[str, Any]:
        names = "failed_segment", "pair", "choices", "times", "stops", "clearance"
        return {name: getattr(self, name) for name in names}

    @cached_property
    def choices(self) -> tuple[int, ...]:
        """For each segment, the index of the pose that it took; 0 where there was one."""
        return tuple(self.timeline.choices) if self._timeline else ()

    @cached_property
    def times(self) -> tuple[float, ...]:
        """For each segment, the seconds at which it ends: in a blend, nearest to its pose."""
        return tuple(self.timeline.times) if self._timeline else ()

    @cached_property
    def stops(self) -> tuple[float, ...]:
        """The seconds at which the arm comes to rest between two moving segments."""
        return tuple(self.timeline.stops) if self._timeline else ()

    def progress(self, time: float) -> tuple[int, float]:
        """Returns the index of the segment that is under way at a time, and the metres along it.

        On a line or an arc they count from its start, also in a blend. On a planned way they are
        those that the tool has travelled, and at a stop they are 0.
        """
        return self.timeline.progress(read_number(time, "time", -math.inf))

    def is_free_at(self, time: float) -> bool:
        """Returns whether `MotionPlanner.resume` would plan a new way right from this time."""
        slot = self.timeline.slots[self.timeline.slot_at(read_number(time, "time", 0.0))]
        return slot.piece.legs[0].is_free

    @cached_property
    def timeline(self) -> "Timeline":
        """The planner's own record of the motion's parts."""
        if self._timeline is None:
            raise InvalidArgument("this needs a successful result as the planner returned it")
        return self._timeline()

    @cached_property
    def clearance(self) -> float | None:
        """The least distance of any checked pair along the motion, in the scene as it was then.

        It is in metres, never too large, and at most 1 mm too small. It is measured when it is
        first read. None on failure, or if the planner checks no collisions.
        """
        return self._measure() if self._measure else None


class NotPlanned(Exception):
    """A request is valid but cannot be met. The planner returns this as a failed result.

    Attributes:
        pair: The names of the two links or obstacles that the message blames, if any.
        reached: How many lines of a tool path could be followed, with a share of the next.
    """

    reached = 0.0

    def __init__(self, status: PlanStatus, message: str, pair: tuple[str, ...] = ()) -> None:
        super().__init__(message)
        self.status, self.pair = status, pair


def named(pair: tuple[str, ...]) -> str:
    """Returns a pair's names, for a message."""
    return " and ".join(map(repr, pair))
