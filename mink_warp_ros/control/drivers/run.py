"""One curve, from rest to rest, which a robot's drivers run as goals at their own speed.

The curve has its own time, which begins at 0 and runs at the drivers' speed scaling factor. A
driver that reports shows exactly where in that time it is. Its goal can then be *replaced* by one
that agrees with it for a little longer, and goes on differently. Any other driver's goal can only
be canceled, and the measured state shows how far it has got.

A controller sets its clock to the present with each goal. At a factor of 1 a stamp makes up for
that exactly. At a factor f, no goal joins a moving one in more than one cycle: for its position to
join at any time it must be f times as fast, and the clock then slows it by f once more. So under a
slider a run stops by a `FactorRamp`, and the goal is replaced only at rest.

Where the factor is not the node's to lower, a replacement is the only way to stop. One that misses
its cycle by δ shifts the curve by (1 − f)δ, or with stamp 0 by fδ. So a cycle is aimed at only if
the driver's goals arrive promptly, or f is small. Otherwise the replacement is *stretched* to f
times its speed, and the price is one step down in velocity, by that factor.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from mink_warp_ros.control.drivers.driver import FULL_SPEED, Answer, Driver, Sample, Ticket
from mink_warp_ros.control.drivers.factor_ramp import FactorRamp
from mink_warp_ros.control.drivers.projection import locate
from mink_warp_ros.control.inputs.joint_states import CLOCK_TOLERANCE
from mink_warp_ros.control.output.splicing import beginning_at, state_at
from mink_warp_ros.trajectory import Trajectory

ANSWER_TIME = 3.0  # s that a driver gets to accept a goal, and to end one that it has run through
FRESH = 0.25  # s for which a report is good enough to replace a goal by
SETTLING = 0.3  # s for which an arm that has left the curve must be seen at rest
OFF_CURVE = 0.01  # rad or m between a controller's reference and the curve, or another's place
SAME_FACTOR = 0.01

_COMMON_START = 0.1  # s that the goals of several drivers get to arrive
_LEAST_SHARE = 0.3  # of that, in the curve's time, under a low speed scaling factor
_LEAST_STRETCH = 0.2  # At a lower factor, a stretched stop would crawl for seconds.
_STILL_FROZEN = 0.05  # s for which a report at a factor of 0 says where the driver is
_ADVANCE = 1e-3  # s of the curve that count as progress of the measured state
_SEARCH = 0.1  # s of the curve beyond where a driver is expected, in which it is looked for
_FEEDBACK_GAP = 0.025  # s between two looks at the measured state, if reports say where drivers are
_LONGEST_SEARCH = 2.0  # s, likewise, for an arm that has not been seen to advance


@dataclass(eq=False)
class _Part:
    """One driver's share of a run.

    Attributes:
        tickets: Its goals, the latest last. It gets none as long as its joints stand.
        fix: The curve's time at one of its reports, and that report. None until that is known.
        first_cycle: When its first goal was expected to be taken up, and the curve's time then.
            None once it has shown when that was.
        stretch: The seconds of the curve in one second of its latest goal.
        left_at: When it left the curve: by a failure, a cancel, or a stop at a factor of 0.
        through_at: When it got to the curve's end.
        hold: The goal that keeps it where it stood at a factor of 0, if it was sent one.
    """

    driver: Driver
    tickets: list[Ticket] = field(default_factory=list)
    fix: tuple[float, Sample] | None = None
    first_cycle: tuple[float, float] | None = None
    stretch: float = 1.0
    left_at: float = math.inf
    through_at: float = math.inf
    hold: Ticket | None = None

    @property
    def is_on_curve(self) -> bool:
        return bool(self.tickets) and self.left_at == math.inf

    def time(self, now: float) -> float:
        """Returns the curve's time at which it is expected then."""
        if self.fix is None:
            return 0.0
        return self.fix[0] + self.stretch * self.driver.factor * (now - self.fix[1].taken_at)

    def learn_delay(self, time: float, then: float) -> None:
        """Tells the driver how long its first goal took, given the curve's time at a report."""
        ticket, factor = self.tickets[0], self.driver.factor
        slope = bool(ticket.stamp) - factor  # of the curve's time, by a goal's lateness
        if self.first_cycle and len(self.tickets) == 1 and abs(slope) > SAME_FACTOR:
            expected_at, expected = self.first_cycle
            late = (time - expected - factor * (then - expected_at)) / slope
            self.driver.delays.append(max(expected_at + late - ticket.leaves_at, 0.0))
        self.first_cycle = None

    def can_be_replaced(self, now: float) -> bool:
        return bool(self.fix and self.driver.sample and now - self.driver.heard_at < FRESH)


class Run:
    """Sends a curve that begins at time 0, and follows the drivers along it.

    A lone driver begins at once. Several stand at first, at one more point, and begin together.

    Attributes:
        origin: The time at which the given curve begins in `curve`.
        time: Where the foremost driver is. `progress` is where the measured state is.
        failure: A clause on why a driver did not run it, once that is known.
        ramp: What is slowing the drivers down, until they stand or their goals are replaced.
    """

    def __init__(self, drivers: Sequence[Driver], curve: Trajectory, now: float) -> None:
        self._parts = [_Part(driver) for driver in drivers]
        self._started_at = self._advanced_at = self._measured_at = self._now = now
        self.origin = self.time = self.progress = self._advanced_to = 0.0
        self.failure = self._suspicion = ""
        self.curve = curve
        self.ramp: FactorRamp | None = None
        moving = [part for part in self._parts if self._moves(part)]
        if len(moving) > 1:
            self.origin = round(_COMMON_START * max(self.highest_factor, _LEAST_SHARE), 3)
            before = Trajectory(np.array([-FRESH]), curve.knots[:1])
            self.curve = before.joined(Trajectory(curve.times + self.origin, curve.knots), -FRESH)
        for part in moving:
            self._send(part, in_step=len(moving) > 1)

    @property
    def is_broken(self) -> bool:
        """Whether something has gone wrong, so that the drivers which are left must brake."""
        return bool(self.failure or self._suspicion) or self.has_strayed

    @property
    def has_strayed(self) -> bool:
        """Whether some driver has left the curve."""
        return any(part.left_at < math.inf for part in self._parts)

    @property
    def factor(self) -> float:
        """The speed scaling factor of the quickest driver that has a goal."""
        return max((part.driver.factor for part in self._parts if part.tickets), default=0.0)

    @property
    def highest_factor(self) -> float:
        """The highest factor that a driver has, or is known to be heading for."""
        parts = [part for part in self._parts if part.tickets] or self._parts
        return max(part.driver.highest_factor for part in parts)

    @property
    def held_at(self) -> float:
        """The curve's time at which its drivers are held, or infinity if none is."""
        held = (p.fix[0] + p.driver.facts.period for p in self._parts if p.hold and p.fix)
        return max(held, default=math.inf)

    @property
    def is_timed(self) -> bool:
        """Whether a replacement would join exactly, whenever it arrives."""
        return not self.is_broken and all(
            part.driver.sample
            and abs(part.driver.factor - 1.0) <= FULL_SPEED
            and part.stretch == 1.0
            and (part.can_be_replaced(self._now) or not part.tickets)
            for part in self._parts
        )

    @property
    def takes_replacement(self) -> bool:
        """Whether the goal of any driver can be replaced now."""
        return any(part.is_on_curve and part.can_be_replaced(self._now) for part in self._parts)

    @property
    def awaits_report(self) -> bool:
        """Whether some driver's goal could be replaced after its next report, but not yet."""
        return any(
            part.driver.facts.reports and not part.can_be_replaced(self._now)
            for part in self._parts
            if part.is_on_curve and not part.driver.is_frozen
        )

    def update(self, now: float, measured: np.ndarray) -> np.ndarray:
        """Reads the drivers' news, and returns the (2, n) state that they now command."""
        self._now, end = now, self.curve.times.item(-1)
        for part in self._parts:
            if part.is_on_curve:
                self._read_report(part)
            if part.tickets:
                self._read_answer(part)
                part.driver.scaling.give_back(now)
        running = [part for part in self._parts if part.is_on_curve]
        times = [part.time(now) for part in running if part.driver.facts.reports]
        if not times or now >= self._measured_at + _FEEDBACK_GAP:
            self._read_measured(measured, max(times, default=now - self._started_at))
        self.time = max(self.time, *(times or [self.progress]))
        if all(part.tickets[-1].answer is Answer.SUCCEEDED for part in running):
            self.time = max(self.time, end * (bool(running) or not self.has_strayed))
        state = state_at(self.curve, self.time)[:2] * [[1.0], [self.factor]]
        self._check_step(running, state[0])
        if self.ramp:
            self.ramp.follow(now, self.time)
        for part in self._parts:
            if part.left_at < math.inf:
                driver, sample = part.driver, part.driver.sample
                place = measured[driver.columns]
                if sample and now - driver.heard_at < FRESH and np.isfinite(sample.command).all():
                    place = sample.command
                state[0, driver.columns], state[1, driver.columns] = place, 0.0
        return state

    def is_over(self, still_since: float) -> bool:
        """Whether every driver has finished. `still_since` is when the arm last seemed to move."""
        for part in self._parts:
            is_open = part.tickets and part.tickets[-1].is_open
            if part.left_at == math.inf or (part.hold and part.hold.answer is Answer.SUCCEEDED):
                if is_open:
                    return False
            elif self._now < max(still_since, part.left_at) + SETTLING or (
                is_open and self._now < part.left_at + ANSWER_TIME
            ):
                return False
        self.failure = self.failure or self._suspicion
        return True

    def slow_down(self, acceleration: np.ndarray) -> bool:
        """Begins a `ramp` within these limits, if the drivers are under a slider and allow one."""
        parts, now = [part for part in self._parts if part.is_on_curve], self._now
        drivers = [part.driver for part in parts]
        is_possible = all(
            part.can_be_replaced(now)
            and driver.facts.takes_factor
            and driver.facts.period
            and driver.factor < 1.0 - FULL_SPEED
            and driver.scaling.is_free(now)
            for part, driver in zip(parts, drivers)
        )
        if parts and is_possible and not factor_fault(drivers):
            goals = {part.driver: part.tickets for part in parts}
            self.ramp = FactorRamp(goals, self.curve, acceleration, now)
            self.ramp.follow(now, self.time)
        return self.ramp is not None

    def replace(self, later: Trajectory) -> None:
        """Goes on with `later`, from its first knot. A goal that cannot be replaced is canceled."""
        self.curve = self.curve.joined(later, -math.inf)
        can_aim = all(part.driver.is_prompt for part in self._parts if part.is_on_curve)
        for part in self._parts:
            if not can_aim and _LEAST_STRETCH <= part.driver.factor < 1.0 - FULL_SPEED:
                part.stretch = part.driver.factor
            if part.is_on_curve and not part.can_be_replaced(self._now):
                self._leave(part)
            elif part.is_on_curve or (not part.tickets and self._moves(part)):
                self._send(part, in_step=True)

    def hold_frozen(self) -> None:
        """Has each driver at a factor of 0 stay where it is, and not go on with the slider."""
        if self.ramp and not self.ramp.is_done:
            return
        self.end_ramp()
        for part in self._parts:
            driver, sample = part.driver, part.driver.sample
            if not (part.is_on_curve and driver.is_frozen and sample):
                continue
            if self._now - driver.heard_at < _STILL_FROZEN and np.isfinite(sample.command).all():
                knots = np.array([[sample.command, 0.0 * sample.command]])
                part.hold = driver.send(Trajectory(np.zeros(1), knots), 0, self._now)
                part.tickets.append(part.hold)
                part.left_at = self._now
            else:
                self._leave(part)  # It may have gone on since.

    def cancel(self) -> None:
        """Cancels every goal, which leaves the stop to the drivers."""
        self.end_ramp()
        for part in self._parts:
            if part.is_on_curve:
                self._leave(part)

    def end_ramp(self) -> None:
        """Lowers the factors no further."""
        if self.ramp:
            self.ramp.end()
            self.ramp = None

    def _moves(self, part: _Part) -> bool:
        return bool(np.ptp(self.curve.knots[:, 0, part.driver.columns], axis=0).max() > 1e-12)

    def _send(self, part: _Part, in_step: bool) -> None:
        """Sends a driver its joints' part of the curve. `in_step` keeps it to the curve's time."""
        driver, stamp, begin, leaves_at = part.driver, 0, 0.0, self._now
        stretch = part.stretch
        if in_step and (sample := driver.sample):
            factor, (cycle, just_before) = driver.factor, driver.next_cycle(self._now)
            if abs(factor - stretch) > FULL_SPEED:
                leaves_at = just_before
            part.fix = part.fix or (self.time - factor * (self._now - sample.taken_at), sample)
            # The curve's time of that cycle's command, and the trajectory's past the cycle's own.
            then = part.fix[0] + factor * 1e-9 * (cycle - part.fix[1].stamp)
            then += driver.facts.period - driver.look_ahead
            ahead = driver.facts.period - (1.0 - factor) * driver.look_ahead
            begin = then - ahead
            if factor >= 0.5 * stretch:
                begin = round(max(begin - 2 * CLOCK_TOLERANCE * stretch, -FRESH), 6)
                stamp = cycle - round(1e9 * ((then - begin) / stretch - ahead))
            if not part.tickets:
                expected_at = sample.taken_at + 1e-9 * (cycle - sample.stamp)
                part.first_cycle = expected_at, part.time(expected_at)
        else:
            part.first_cycle = self._now, driver.factor * driver.look_ahead
        sent = beginning_at(self.curve, begin := round(begin, 6))
        knots = sent.knots[..., driver.columns] * [[1.0], [stretch]]
        own = Trajectory((sent.times - begin) / stretch, knots)
        part.tickets.append(driver.send(own, stamp, leaves_at))
        part.through_at = math.inf

    def _leave(self, part: _Part) -> None:
        part.left_at = min(part.left_at, self._now)
        for ticket in part.tickets:
            ticket.cancel()

    def _read_report(self, part: _Part) -> None:
        sample = part.driver.sample
        if sample is None or (part.fix and part.fix[1] is sample):
            return
        is_under_way = sample.reference[1].any() and sample.taken_at >= self._started_at
        if not (part.fix or is_under_way):
            return  # It has not begun.
        last, then = (part.fix[0], part.fix[1].taken_at) if part.fix else (0.0, self._started_at)
        passed = max(sample.taken_at - then, 0.0)
        guess = last + part.stretch * part.driver.factor * passed
        own = Trajectory(self.curve.times, self.curve.knots[..., part.driver.columns])
        low = last - _SEARCH * (len(part.tickets) > 1 or self.origin > 0.0)  # A goal came late.
        state = sample.reference[: 1 + (part.stretch == 1.0)]  # Velocities may be of either goal.
        time, miss = locate(own, state, low, max(guess, last + passed) + _SEARCH, guess)
        if miss <= OFF_CURVE:
            if is_under_way:
                part.learn_delay(time, sample.taken_at)
            part.fix = time, sample
        elif sample.taken_at > part.tickets[0].leaves_at + FRESH or sample.reference[1].any():
            self._suspicion = f"{part.driver.name} has left the trajectory that it was sent"
            self._leave(part)

    def _read_answer(self, part: _Part) -> None:
        ticket, name = part.tickets[-1], part.driver.name
        is_through = part.time(self._now) >= self.curve.times[-1] if part.fix else self._is_at_end()
        part.through_at = min(part.through_at, self._now) if is_through else math.inf
        is_unanswered = ticket.answer is Answer.PENDING and not part.fix
        if ticket.answer is Answer.REJECTED and len(part.tickets) > 1:
            self._leave(part)  # It takes no replacement.
        elif failure := ticket.failure():
            self.failure = self.failure or failure
            self._leave(part)
        elif not (ticket.is_open and part.is_on_curve):
            return
        elif is_unanswered and self._now > ticket.leaves_at + ANSWER_TIME:
            self.failure = f"{name} has not answered the goal"
            self._leave(part)
        elif self._now > part.through_at + ANSWER_TIME:
            self.failure = f"{name} does not accept the place at which the robot has stopped"
            self._leave(part)

    def _is_at_end(self) -> bool:
        """Whether the measured state has stopped advancing, with next to nothing left to go."""
        if self._now < self._advanced_at + SETTLING or self.progress <= self.origin:
            return False
        left = self.curve.knots[self.curve.times.searchsorted(self.progress) :, 0]
        here = state_at(self.curve, self.progress)[0]
        return bool(abs(left - here).max(initial=0.0) <= OFF_CURVE)

    def _read_measured(self, measured: np.ndarray, foremost: float) -> None:
        reach = min(self._now - self._advanced_at + _SEARCH, _LONGEST_SEARCH)
        self._measured_at = self._now
        low, high = self.progress, min(self.progress + reach, foremost)
        if high > low:
            self.progress, _ = locate(self.curve, measured[None], low, high, low)
            if self.progress > self._advanced_to + _ADVANCE:
                self._advanced_at, self._advanced_to = self._now, self.progress

    def _check_step(self, running: Sequence[_Part], position: np.ndarray) -> None:
        """Fails if the drivers are not at one place on the curve, where alone it is proved."""
        if self.is_broken:
            return
        self.failure = factor_fault([part.driver for part in running])
        for part in running if len(running) > 1 else ():
            if part.fix:
                behind = state_at(self.curve, part.time(self._now))[0] - position
                if abs(behind[part.driver.columns]).max() > 2 * OFF_CURVE:
                    self.failure = f"{part.driver.name} has fallen behind the others"


def factor_fault(drivers: Sequence[Driver]) -> str:
    """Returns a clause on why these drivers would leave a curve or its limits, or else ""."""
    factors = [driver.setting for driver in drivers] or [1.0]
    if max(factors) > 1.0 + FULL_SPEED:
        return f"a speed scaling factor of {max(factors):.3g} would break the limits"
    if max(factors) - min(factors) > SAME_FACTOR:
        least, most = min(factors), max(factors)
        return f"the controllers' speed scaling factors differ, from {least:.2g} to {most:.2g}"
    return ""
