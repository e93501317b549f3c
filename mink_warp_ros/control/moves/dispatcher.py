"""Has a robot's drivers run each plan as one goal, and replaces that goal to stop or to go round.

The drivers then keep the time, so their speed scaling works and a late tick does no harm. While
they run a plan, the way ahead is watched. A stop, or the way to a hand-over, is a piece along the
path, as in `PathFollower`. It goes out as a replacement, and so does the plan that takes over.

Under a slider no replacement joins smoothly, so a stop lowers the drivers' factor instead. That
takes longer. It therefore goes on only while a replacement would still stop short of any obstacle,
and within twice the way of a stop from full speed.
"""

import math
from dataclasses import dataclass

import numpy as np

from mink_warp_ros.control.drivers.driver import NOTICE, Driver
from mink_warp_ros.control.drivers.run import FRESH, Run, factor_fault
from mink_warp_ros.control.moves.follower import HAND_OVER_TIME, HandOver, PathFollower
from mink_warp_ros.control.moves.path_monitor import Findings
from mink_warp_ros.control.moves.plan_requests import Job
from mink_warp_ros.control.moves.plans import Plan
from mink_warp_ros.control.moves.time_scaling import Leg, Route, ScaledPath
from mink_warp_ros.control.moves.whole import Whole, allowed_rate
from mink_warp_ros.control.output.kernel.profile import Limits
from mink_warp_ros.control.output.splicing import onwards, state_at
from mink_warp_ros.control.settings import DELIVERY_WINDOW
from mink_warp_ros.control.supervision.state_checks import resting_since
from mink_warp_ros.trajectory import Trajectory

UNPROVED_TIME = 0.25  # s for which the robot goes on while no proof of the way ahead comes back
# A stop is as quick as the limits allow at this multiple of the speed scaling factor. So it keeps
# them if the slider is raised a little meanwhile.
SLIDER_RESERVE = 1.25
_LEAST_FACTOR = 0.05
_LONGEST_DELAY = 0.1  # s of a goal's measured delay by which a stop is put off, at most
_PROOF_LEAD = 0.1  # s of slowing down that each proof covers, beyond the quickest stop
_OVERRUN = 0.05  # s of a plan by which a driver that has stopped may be past its last known place


@dataclass(eq=False)
class Dispatcher(PathFollower):
    """A `PathFollower` whose command is run by drivers. Its times are those of the `Run`.

    Attributes:
        measured: The whole measured configuration. The controller keeps it up to date.
        still_since: Likewise, the robot's `Trust.still_since`.
    """

    drivers: list[Driver]
    measured: np.ndarray
    still_since: np.ndarray

    is_remote = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._run: Run | None = None
        self._whole: Whole  # what the run was last given to drive along
        self._origin = 0.0  # the run's time at which that begins
        self._stop: float | None = None  # the time on it at which the run is to stop short
        self._has_arrived = False
        self._has_failed = False  # The run's failure has been passed on.
        self._sent: Trajectory | None = None  # `curve`, as the run last got it
        self._now = self._proved_at = 0.0
        self._proved_from = 0.0  # the run's time at `_proved_at`
        self._rest_by = 0.0  # the run's time by which a stop that lowers the factor must be over
        self._stop_proof: tuple[Job[bool | None], Findings, float] | None = None
        self._braking_since = math.inf
        self._bounds = self.planner.bounds  # those that the run was found to keep

    @property
    def is_on_path(self) -> bool:
        return self._has_arrived or (self._is_driving and self._braking_since == math.inf)

    @property
    def is_through(self) -> bool:
        return self._has_arrived

    @property
    def span(self) -> tuple[float, float]:
        """During a run: where the measured state is, and where the foremost driver is."""
        if (run := self._run) is None:
            return super().span
        since, until = (self._on_last_leg(time - self._origin) for time in (run.progress, run.time))
        return since, until

    @property
    def _is_driving(self) -> bool:
        """Whether the drivers are on their way to the plan's end."""
        return self._run is not None and self._stop is None

    @property
    def most_points(self) -> int:
        return min(driver.max_points for driver in self.drivers) - (len(self.drivers) > 1)

    def state(self, start: float, for_tracking: bool) -> np.ndarray | None:
        self._now = start - self.splicer.window
        if self._run:
            return self._run.update(self._now, self.measured[self.planner.addresses])
        return state_at(self.curve, self._now) if self.curve else None  # Tracking runs out.

    def own_time(self, start: float) -> float:
        if self._run is None:
            return start - self.splicer.window
        return self._ahead(1.0)

    def can_yield(self, start: float) -> bool:
        return self._run is None

    def leave_curve(self) -> None:
        if self._run:
            self._run.cancel()
            self._end_run()
        self.curve = None

    def update(self, start: float) -> None:
        if (run := self._run) is None:
            super().update(start)
            return
        if run.is_over(resting_since(self.still_since.tolist())):
            self._has_arrived = self._is_driving and not run.is_broken
            self._end_run()
        elif run.is_broken or self._braking_since < math.inf or self._passes_new_limits():
            self.brake(start)
        if run.failure and not self._has_failed:
            self.failure, self._has_failed = run.failure, True

    def look_ahead(self) -> bool:
        """Has the way ahead proved. The robot brakes if no proof comes back for long."""
        assert self._run
        route, passed = self._whole.route, self.monitor.passed
        since = max(self._run.time - self._origin, 0.0)
        until = since + self._stop_length(1.0)  # Any stop takes less of the plan.
        is_blocked = self.monitor.look_ahead(route, since, until)
        if self.monitor.is_proved(route, until) or self.monitor.passed != passed:
            self._proved_at, self._proved_from = self._now, self._run.time
        return is_blocked

    def advance(self, start: float) -> bool:
        if self._now > self._proved_at + UNPROVED_TIME:
            self.brake(start)
        return True

    def keep_clear(self, start: float) -> None:
        if self.piece:
            self.monitor.notice_changes()
            self._adopt_or_brake(self.piece, start)

    def brake(self, start: float) -> None:
        self._has_arrived = False
        if (run := self._run) is None:
            return
        self._braking_since = min(self._braking_since, self._now)
        run.hold_frozen()
        if self._is_driving:
            if not run.awaits_report or self._now > self._braking_since + FRESH:
                self._stop = self._whole.route.duration
                self._rest_by = self._ahead(1.0) + self._stop_length(1.0)
                if not run.slow_down(np.asarray(self.limits.acceleration)):
                    self._stop_soon()
        elif self.piece and run.is_timed:
            super().brake(start)
            self._send(start)
        if run.ramp and (run.ramp.is_late or not self._has_room()):
            self._stop_soon()

    def hand_over(self, start: float, lead: float, in_motion: bool) -> HandOver | None:
        """A plan takes over in motion only where a replacement joins exactly."""
        self._has_arrived = False
        if (run := self._run) is None:
            return super().hand_over(start, lead, in_motion=False)
        self.monitor.notice_changes()
        if self._is_driving and in_motion and run.is_timed and self._braking_since == math.inf:
            if start < self._origin:
                return None  # The last plan has yet to take over.
            further = self._piece_along(self._whole.route, start, HAND_OVER_TIME)
            if further and self._adopt(further, start):
                return super().hand_over(start, lead, in_motion)
        if self._is_driving or not (in_motion and run.is_timed and self.piece):
            self.brake(start)
            return None
        return super().hand_over(start, lead, in_motion)

    def is_too_early(self, hand_over: HandOver, start: float) -> bool:
        is_settling = self._run is None and self.splicer.is_settling(self.robot, start)
        return is_settling or super().is_too_early(hand_over, start)

    def awaits_space(self, plan: Plan) -> bool:
        """Nothing but a replacement stops a goal, so all of it must be free before it leaves."""
        return self.edge(plan.legs[-1].route) < math.inf

    def enter(self, plan: Plan, hand_over: HandOver, start: float) -> bool:
        if plan.whole is None:  # It was asked for before the drivers were known.
            return False
        route, run = plan.whole.route, self._run
        curve = Trajectory(route.plan.times, route.plan.knots[:, :2])
        if allowed_rate(route, self.planner.bounds[2:]) < 1.0:
            return False
        if hand_over.rates is None:
            if fault := factor_fault(self.drivers):
                self.failure = fault
                return False
            self._run = run = Run(self.drivers, curve, self._now)
            self._origin, self._has_failed = run.origin, False
        elif run and run.is_timed:
            run.replace(Trajectory(curve.times + hand_over.time, curve.knots))
            self._origin = hand_over.time
        else:
            return False
        hand_over.findings[route] = math.inf  # The worker proved it.
        self._begin(plan.legs[-1:], None)
        self.curve = self._sent = run.curve
        self._whole, self._bounds, self._stop = plan.whole, self.planner.bounds, None
        self._proved_at, self._proved_from, self._braking_since = self._now, run.time, math.inf
        self.limits = Limits(*self._bounds[:4])
        return True

    def _ahead(self, rate: float) -> float:
        """Returns the run's time up to which its drivers may get before a replacement arrives.

        A replacement is taken to be as slow as the slowest of their latest goals.
        A controller's command is a whole cycle ahead of its clock, at any rate of that clock.
        """
        assert self._run
        cycle = max(driver.facts.period for driver in self.drivers)
        delay = min(max(max(each.delays, default=0.0) for each in self.drivers), _LONGEST_DELAY)
        lead = max(self.splicer.window, DELIVERY_WINDOW, delay) + NOTICE
        return round(self._run.time + rate * lead + cycle, 6)

    def _passes_new_limits(self) -> bool:
        """Whether the limits have been lowered so far that the run must stop, and start anew."""
        if self._bounds is self.planner.bounds or not self._is_driving:
            return False
        if allowed_rate(self._whole.route, self.planner.bounds[2:]) < 1.0:
            return True
        self._bounds = self.planner.bounds
        return False

    def _piece_along(
        self, route: Route, start: float, seconds: float, rate: float = 1.0
    ) -> ScaledPath | None:
        """Returns the piece that drives on for that long and brakes, on the route at that rate."""
        if (progress := (start - self._origin) / rate) >= route.duration:
            return None
        passing = ScaledPath.passing(route, progress, start)
        piece = self.planner.scaler.continued(passing, start, start + seconds, self.limits)
        return None if piece is passing else piece

    def _stop_rate(self) -> float:
        """Returns the factor at which a replacement stops as quickly as the limits allow."""
        assert self._run
        return min(max(SLIDER_RESERVE * self._run.highest_factor, _LEAST_FACTOR), 1.0)

    def _stop_length(self, rate: float) -> float:
        """Returns twice the seconds of the plan that a straight stop from that rate takes."""
        speeds, (_, ramps, jerks) = self._whole.route.peak_rates[0], self._bounds[2:]
        return rate * float((rate * speeds / ramps + ramps / jerks).max())

    def _has_room(self) -> bool:
        """Whether a replacement can wait. A worker proves the way on which one would stop."""
        run, route, monitor = self._run, self._whole.route, self.monitor
        assert run
        monitor.notice_changes()
        if self._stop_proof and self._stop_proof[0].future.done():
            (job, findings, until), self._stop_proof = self._stop_proof, None
            if not job.result():
                return False
            findings[route], self._proved_from = max(until, findings.get(route, 0.0)), run.time
        rate, since = self._stop_rate(), max(run.time - self._origin, 0.0)
        start, length = self._ahead(rate), self._stop_length(rate)
        if start + 0.5 * length > self._rest_by:
            return False
        until = start - self._origin + length + rate * _PROOF_LEAD
        if monitor.is_proved(route, until):
            self._proved_from = run.time
        elif not self._stop_proof:
            job = monitor.prove(route, since, until)
            self._stop_proof = job, monitor.findings, until
        return run.time <= self._proved_from + UNPROVED_TIME  # as far as at full speed

    def _stop_soon(self) -> None:
        """Replaces the goal by the earliest stop. Failing that, it cancels the goal."""
        run, route = self._run, self._whole.route
        assert run
        rate = self._stop_rate()
        start = max(self._ahead(rate), self._origin)
        run.end_ramp()
        if not run.takes_replacement:
            run.cancel()
        elif start - self._origin >= route.duration:
            pass  # It has all but stopped.
        elif (piece := self._piece_along(route.slowed(rate), start, 0.0, rate)) is None:
            run.cancel()
        elif rate == 1.0:
            self.curve, self.piece = self._joined(piece, start), piece
            self._send(start)
        else:
            self._stop = rate * piece.progress.item(-1)
            run.replace(_hastened(piece.curve, rate))
            self.curve = self._sent = run.curve

    def _adopt(self, piece: ScaledPath, start: float) -> bool:
        if is_adopted := super()._adopt(piece, start):
            self._send(start)
        return is_adopted

    def _send(self, start: float) -> None:
        """Replaces the goal, if the curve has changed. It then ends with `piece`."""
        assert self._run and self.curve and self.piece
        if self.curve is not self._sent:
            self._run.replace(onwards(self.curve, start))
            self._sent, self._stop = self.curve, self.piece.progress.item(-1)

    def _is_proved(self, curve: Trajectory, piece: ScaledPath, start: float) -> bool:
        is_run_out = len(onwards(curve, start).times) < 2  # The drivers have yet to say so.
        return is_run_out or super()._is_proved(curve, piece, start)

    def _message(self, curve: Trajectory, start: float) -> Trajectory:
        return onwards(curve, start)

    def _on_last_leg(self, time: float) -> float:
        return float(np.interp(time, self._whole.route.plan.times, self._whole.progress))

    def _end_run(self) -> None:
        assert self._run
        if self._stop_proof:
            self._stop_proof[0].cancel()
        reached = min(self._run.time + _OVERRUN, self._run.held_at) - self._origin
        progress = self._on_last_leg(min(reached, math.inf if self._stop is None else self._stop))
        self.legs = [Leg(self.legs[-1].route, progress)]
        self._run = self.curve = self.piece = self._stop_proof = None


def _hastened(curve: Trajectory, rate: float) -> Trajectory:
    """Returns the curve that takes `rate` times as long from the same start, in whole µs."""
    begin = curve.times.item(0)
    ticks = np.unique(np.ceil(1e6 * rate * (curve.times - begin) - 1e-3))
    position, velocity, _ = curve.at(begin + 1e-6 * ticks / rate)
    velocity[-1] = 0.0
    return Trajectory(begin + 1e-6 * ticks, np.stack([position, velocity / rate], axis=1))
