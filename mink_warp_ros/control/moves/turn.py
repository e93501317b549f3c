"""What a move asks before it plans and goes on. `control/cell/` answers for arms in a cell."""

import math

import numpy as np

from mink_warp_ros.control.moves.plan_requests import Job, MovePlanner
from mink_warp_ros.control.moves.plans import Plan, PlanRequest
from mink_warp_ros.control.moves.time_scaling import Route


class Turn:
    """The right of way of one move. This class is for a robot that is alone, and never waits."""

    def __init__(self, planner: MovePlanner) -> None:
        self.planner = planner

    @property
    def sentence(self) -> str:
        """What the move is waiting for, or "" if for nothing."""
        return ""

    @property
    def has_lapsed(self) -> bool:
        """Whether the last plan no longer has its space, so that the move needs a new one."""
        return False

    @property
    def is_revoked(self) -> bool:
        """Whether the space ahead of the robot is no longer safe, so that it must brake."""
        return False

    def begin_stage(self, moves_arm: bool) -> None:
        """Notes whether the next stage moves the arm, and not just a gripper or nothing."""

    def update(self) -> str:
        """Takes the space that has come free. Returns a clause if the move must give up waiting."""
        return ""

    def may_plan(self) -> bool:
        """Returns whether a plan could succeed now."""
        return True

    def submit(self, request: PlanRequest) -> Job[Plan]:
        """Has a worker plan the request. The last plan gets no more space."""
        return self.planner.submit(request)

    def book(self, plan: Plan) -> bool:
        """Asks for a plan's space, unless that is done. False means: plan anew."""
        return True

    def edge(self, route: Route) -> float:
        """Returns the time of a route up to which the robot may go."""
        return math.inf

    def enter(self) -> None:
        """Notes that the robot has started on the plan that was booked last."""

    def note_command(self, route: Route, time: float) -> None:
        """Notes that the robot's command goes as far as that time of a route."""

    def note_progress(self) -> None:
        """Notes that the move is getting on, with the steps at the end of a stage."""

    def assumed(self, q: np.ndarray) -> np.ndarray:
        """Returns q with the joints of the model's other arms where the last plan has them."""
        return q

    def hold(self) -> None:
        """Gives up all that the robot is not about to need, since the move is held."""

    def close(self) -> None:
        """Likewise, once the move has ended."""
