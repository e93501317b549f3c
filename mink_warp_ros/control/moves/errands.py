"""What the control loop asks of the planner's workers, and its handle on their work."""

from concurrent.futures import Future
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from mink_warp_ros.control.moves.goal import Goal
from mink_warp_ros.control.moves.time_scaling import Route
from mink_warp_ros.runtime.cancel import Stop

Result = TypeVar("Result")


class Leg(NamedTuple):
    """A route, from that τ on. Between two legs the robot is at rest."""

    route: Route
    progress: float = 0.0


class PlanRequest(NamedTuple):
    """What a worker is asked to plan.

    Attributes:
        q: The whole configuration at the start. `velocity` is that of the commanded joints.
        first_q: Where the move began: what the goal leaves open is taken from there.
        rejoin: In place of a new plan, the way back onto this leg.
    """

    robot: int
    goal: Goal
    q: np.ndarray
    first_q: np.ndarray
    velocity: np.ndarray | None = None
    rejoin: Leg | None = None


class Job(Generic[Result]):
    """Work that a worker has been asked for."""

    def __init__(self, future: Future[Result], abort: Stop) -> None:
        self._future, self._abort = future, abort
        self.done, self.result = future.done, future.result

    def cancel(self) -> None:
        """Frees its worker at once, for other robots' plans. The result then means nothing."""
        self._future.cancel()
        self._abort.set()
