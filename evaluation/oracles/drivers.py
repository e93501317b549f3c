"""Models of how makers' drivers run a `FollowJointTrajectory` goal, written from their sources.

They share no code with the product. Each has the interface of `CycleJudge`, and `submit`.
"""

from dataclasses import dataclass

import numpy as np

from evaluation.oracles.trajectory_judge import CycleJudge


@dataclass(eq=False)
class Goal:
    """`status` is "sent", "rejected", "active", "succeeded", "aborted" or "canceled"."""

    stamp: float
    times: np.ndarray
    positions: np.ndarray
    velocities: np.ndarray
    status: str = "sent"
    error: str = ""
    wants_cancel: bool = False


class StockController(CycleJudge):
    """joint_trajectory_controller 4.42. A new goal replaces the last, and a cancel holds at once.

    Attributes:
        path_tolerance, goal_tolerance: Its `constraints`, in rad. 0 checks nothing.
        error: Added to the arm's position, as by a soft arm's sag.
        goals: All that it was sent.
        factors: Likewise, the values on its `speed_scaling_input`.
    """

    UPDATE_TIME = 4e-4  # s from a cycle's use of the factor until it reads that for its report
    reports = takes_stream = takes_factor = True
    has_slider = False

    def __init__(self, *args, **options):
        super().__init__(*args, **options)
        self.path_tolerance = self.goal_tolerance = self.error = 0.0
        self.goals, self._coming, self._goal = [], [], None
        self.factors, self._inputs = [], []

    @property
    def position(self):
        return super().position + self.error

    def submit(self, arrival, goal):
        self.goals.append(goal)
        self._coming.append((arrival, goal))

    def scale(self, arrival, factor):
        """A message on `speed_scaling_input`. It counts from the moment at which it arrives."""
        self.factors.append(factor)
        self._inputs.append((arrival, factor))

    def run_until(self, end):
        while self.time + self.period <= end:
            while self._coming and self._coming[0][0] <= self.time + self.period:
                self._receive(*self._coming.pop(0))
            if not (self._goal or self._coming or self._inputs):
                return super().run_until(end)
            super().run_until(self.time + 1.5 * self.period)
            self._take_factors(self.stamp + self.UPDATE_TIME)
            if self._goal:
                self._check()

    def _factor_in_use(self):
        self._take_factors(self.stamp)
        return self.factor

    def _take_factors(self, until):
        while self._inputs and self._inputs[0][0] <= until:
            _, factor = self._inputs.pop(0)
            self.factor = factor if self.takes_factor and factor >= 0.0 else self.factor

    def _receive(self, arrival, goal):
        goal.status = self._verdict(arrival, goal)
        if goal.status == "active":
            self._end("aborted", "Current goal preempted by new incoming action.")
            self._goal = goal
            self.deliver(arrival, goal.stamp, goal.times, goal.positions, goal.velocities)

    def _verdict(self, arrival, goal):
        is_past = goal.stamp and goal.stamp + goal.times[-1] < arrival
        is_sound = (np.diff(goal.times) > 0).all() and abs(goal.velocities[-1]).max() < 1.19e-7
        return "active" if self.active and is_sound and not is_past else "rejected"

    def _check(self):
        if not self.active:
            return self._end("aborted", "Current goal cancelled during deactivate transition.")
        error = abs(self.position - self.reference[0]).max()
        if self._goal.wants_cancel:
            self._end("canceled")
            self._stop()
        elif not self.is_through and 0 < self.path_tolerance < error:
            self._end("aborted", "Aborted due to path tolerance violation")
            self._stop()
        elif self.is_through and not 0 < self.goal_tolerance < error:
            self._end("succeeded")

    def _stop(self):
        self.deliver(self.time, 0, [0.0], [self.position], [0 * self.position])

    def _end(self, status, error=""):
        if self._goal:
            self._goal.status, self._goal.error, self._goal = status, error, None


class Scaled(StockController):
    """UR's scaled controller, or the stock one with a `speed_scaling.state_interface`.

    Each cycle reads the factor from the hardware, so its `speed_scaling_input` has no effect.
    """

    takes_factor = False


class Fanuc(Scaled):
    """Its clock follows a `slider` through a lag of 0.2 s, and it samples with no look-ahead."""

    has_slider = True
    slider = 1.0

    @property
    def reference(self):
        return np.array(self._written[-1])

    def run_until(self, end):
        while self.time + self.period <= end:
            self.factor += self.period / 0.2 * (self.slider - self.factor)
            super().run_until(self.time + 1.5 * self.period)

    def _ahead(self):
        return self.period * self.factor


class Passthrough(Scaled):
    """UR's passthrough controller: one goal at a time, with no stamp, topic or report.

    The robot interpolates it. A cancel lets the robot brake, here along the path in 0.4 s.
    """

    reports = takes_stream = False
    _override = None

    def deliver(self, arrival, stamp, *points):
        super().deliver(arrival, 0, *points)

    def _verdict(self, arrival, goal):
        return "rejected" if self._goal or self._override else super()._verdict(arrival, goal)

    def _check(self):
        if self._goal.wants_cancel and self._override is None:
            self._override = self.factor
        if self._override is None:
            return super()._check()
        self.factor = max(self.factor - self._override * self.period / 0.4, 0.0)
        if not self.factor:
            self.factor, self._override, self._curve = self._override, None, None
            self._end("canceled")


class MotoRos2(Passthrough):
    """It accepts a bad goal and aborts it with the cause, and reads times as whole milliseconds."""

    def _verdict(self, arrival, goal):
        goal.times = np.rint(goal.times * 1e9) // 1e6 / 1e3
        if self._goal:
            return "rejected"  # It has one goal handle.
        goal.error = (
            (len(goal.times) > 200 and "The trajectory has too many points.")
            or (len(goal.times) < 2 and "The trajectory needs two points.")
            or (not (np.diff(goal.times) > 0).all() and "Time must increase.")
            or (abs(goal.positions[0] - self.command).max() > 2e-4 and "Wrong start position.")
            or (goal.velocities[-1].any() and "The last velocity must be 0.")
            or (not self.active and "The robot is not in trajectory mode.")
            or ""
        )
        return "aborted" if goal.error else "active"
