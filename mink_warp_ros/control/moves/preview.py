"""A move that is only planned, as for `plan_only`: it goes from `Planning` straight to `Done`."""

from collections.abc import Callable

import numpy as np

from mink_warp_ros.control.moves.execution import Event, Move, Planning, Waiting
from mink_warp_ros.control.moves.goal import LONGEST_WAIT, Outcome
from mink_warp_ros.control.moves.plan_requests import PlanRequest


class Preview(Move):
    """A goal that gets a plan, while the robot goes on with what it is doing."""

    _ENDING = Event.PREVIEW_ENDS

    def step(
        self, now: float, missing: str | None, has_thread: bool, rest_q: Callable[[int], np.ndarray]
    ) -> None:
        """Asks for the plan as soon as it can be made, and takes it once it is ready.

        Args:
            missing: A sentence that says why the scene or the robot's state is not known yet, or
                None. A plan that did not wait for those could lead through an obstacle.
            has_thread: Whether a worker may be used. Waiting for one has no time-out.
            rest_q: Returns the configuration at which a robot would come to rest.
        """
        self._update(now)
        match self.state:
            case Waiting(waited=waited) if missing:
                if waited > LONGEST_WAIT:
                    self.end(Outcome.FAULT, missing)
            case Waiting() if has_thread:
                q = rest_q(self.robot)
                job = self._planner.submit(PlanRequest(self.robot, self.goal, q, q))
                self._fire(Event.READY, job=job)
            case Waiting() as state:
                state.waited = 0.0
            case Planning(job=job) if job and job.done():
                plan = job.result()
                if plan.legs:
                    self.trajectory = plan.legs[-1].route.plan
                    self.end(Outcome.SUCCEEDED, plan.with_remark("The move is planned."))
                else:
                    self.end(Outcome.NOT_PLANNED, plan.refusal)
