"""One controller of one robot, as the node sees it: what it offers and reports, and its goals.

A ROS interface only converts. It calls `describe`, `hear` and `set_slider`, sends each `Ticket`
that appears in the outbox, and writes the answers into it. It also connects the `ScalingInput`.
"""

import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from mink_warp_ros.control.drivers.scaling_input import ScalingInput
from mink_warp_ros.control.drivers.wiring import Wiring
from mink_warp_ros.control.records import NEVER
from mink_warp_ros.trajectory import Trajectory

FULL_SPEED = 1e-3  # A speed scaling factor this close to 1 counts as 1.
LEAST_SPEED_FACTOR = 1e-3  # One below this counts as 0.
NOTICE = 0.008  # s for working out a stop, and for rclpy to convert it
FEW_POINTS = 200  # of a goal: MotoROS2's limit
MANY_POINTS = 2000  # The stock controller has none, but rclpy takes 30 µs for each.

_PROMPT = 1.5  # cycles: at most one of waiting, and half of one on the way
_SLIDER_LAG = 0.2  # s: the time constant of the filter behind Fanuc's slider


class Facts(NamedTuple):
    """What a controller offers, as the ROS graph and its parameters show."""

    takes_goals: bool = False
    reports: bool = False  # It calls `hear` while it is active. Such a one takes replacements too.
    is_ready: bool = True  # False while more is being found out
    refusal: str = ""  # why it cannot follow a stream
    has_slider: bool = False  # It is Fanuc's, which reports no factor.
    takes_factor: bool = False  # Its factor is that of `speed_scaling_input`, not its hardware's.
    period: float = 0.0  # s between its cycles; 0 if unknown
    notice: float = 0.0  # s that it takes to get a goal ready to leave


class Sample(NamedTuple):
    """One report of a controller."""

    stamp: int  # ns, on its own clock
    taken_at: float  # s, on ours: when it would have come, if as quickly as any
    command: np.ndarray  # the positions that it has written
    reference: np.ndarray  # (2, n): where its trajectory's clock stands, with unscaled velocities


class Answer(Enum):
    """How far a goal has got."""

    PENDING, ACCEPTED, SUCCEEDED, REJECTED, ABORTED, CANCELED = range(6)


@dataclass(eq=False)
class Ticket:
    """A goal for a driver, and its answer. A gripper's is a trajectory of one position.

    Attributes:
        stamp: In ns of the driver's clock, from which the trajectory's times count. 0 is at once.
        leaves_at: When it is to leave, on our clock. Its sender corrects that to when it left.
        is_withdrawn: Whether it is to be canceled. It is then in the outbox a second time.
        detail: The driver's own words on how it ended.
        has_stalled: Whether a gripper has stopped on something.
    """

    driver: "Driver"
    trajectory: Trajectory
    stamp: int
    leaves_at: float
    answer: Answer = Answer.PENDING
    is_withdrawn: bool = False
    detail: str = ""
    has_stalled: bool = False

    @property
    def is_open(self) -> bool:
        """Whether the driver may still be running it."""
        return self.answer in (Answer.PENDING, Answer.ACCEPTED)

    def cancel(self) -> None:
        """Has it canceled, if it is open."""
        if self.is_open and not self.is_withdrawn:
            self.is_withdrawn = True
            self.driver.outbox.append(self)

    def failure(self) -> str:
        """Returns a clause on why the driver has not run it to its end, or else ""."""
        name = self.driver.name
        if self.answer is Answer.REJECTED:
            return f"{name} rejected the goal; it may be inactive, or run other joints"
        if self.answer is Answer.ABORTED:
            return f"{name} aborted the goal: {self.detail.strip().rstrip('.') or 'see its log'}"
        if self.answer is Answer.CANCELED and not self.is_withdrawn:
            return f"{name} has ended the goal for another client"
        if self.is_open and not self.driver.facts.takes_goals:
            return f"{name} has gone away"
        return ""


class Driver:
    """A controller that runs some joints of a robot.

    Args:
        columns: The index of each of its joints among the commanded ones. A gripper has none.
        on_change: Called whenever its facts or its state have changed.

    Attributes:
        name: What sentences call it.
        sample: Its latest report, which came at `heard_at`.
        delays: The seconds from the leaving of its latest goals until a cycle took them up.
        scaling: Its `speed_scaling_input`.
    """

    def __init__(
        self,
        wiring: Wiring,
        columns: Sequence[int],
        outbox: deque[Ticket],
        on_change: Callable[[], None],
    ) -> None:
        self.wiring, self.columns, self.outbox = wiring, np.array(columns, int), outbox
        self.name = f"the controller '{wiring.name}'" if wiring.name else "the controller"
        self.facts = Facts()
        self.sample: Sample | None = None
        self.heard_at = NEVER
        self.delays = deque[float](maxlen=15)
        self.scaling = ScalingInput()
        self._on_change = on_change
        self._ages = deque[float](maxlen=100)
        self._factor = 1.0
        self._slider = self._filtered = math.nan

    @property
    def factor(self) -> float:
        """The rate at which its trajectory's clock runs."""
        return self._factor * (self._filtered if self._filtered >= 0.0 else 1.0)

    @property
    def setting(self) -> float:
        """The factor that its operator wants. `factor` is lower while a stop has lowered it."""
        return self.factor if self.scaling.setting is None else self.scaling.setting

    @property
    def highest_factor(self) -> float:
        """Its factor, or the higher one that its slider is bringing it to."""
        return max(self.factor, self._factor * self._slider)  # A second NaN is passed over.

    @property
    def is_frozen(self) -> bool:
        """Whether its speed scaling holds the arm still."""
        return self.factor < LEAST_SPEED_FACTOR

    @property
    def look_ahead(self) -> float:
        """The seconds by which a trajectory's clock has run on in its first cycle. Fanuc's has."""
        return self.facts.period * self.facts.has_slider

    @property
    def is_prompt(self) -> bool:
        """Whether its goals have arrived so quickly that one can be aimed at a cycle."""
        return bool(self.delays) and max(self.delays) <= _PROMPT * self.facts.period

    @property
    def max_points(self) -> int:
        """The most points of a goal."""
        return self.wiring.max_points or (MANY_POINTS if self.facts.reports else FEW_POINTS)

    def stream_refusal(self) -> str:
        """Returns a clause on why it cannot follow a stream now, or else "".

        Each message restarts a controller's clock. So a stream would undo its scaling, in jumps.
        """
        if self.facts.has_slider and math.isnan(self._slider):
            return f"{self.name} has a slider on speed_scaling_factor, and nothing has come there"
        for factor in (self._slider, self.setting):
            if abs(factor - 1.0) > FULL_SPEED:
                return f"{self.name} runs at {100 * factor:.3g}% of its speed; send it moves"
        return self.facts.refusal and f"{self.name} {self.facts.refusal}"

    def describe(self, **changes: Any) -> None:
        """Changes some of its `facts`."""
        if (facts := self.facts._replace(**changes)) != self.facts:
            self.facts = facts
            if not facts.reports:
                self.sample, self._factor = None, 1.0
                self.scaling.forget()
            if not facts.has_slider:
                self._slider = self._filtered = math.nan
            self._on_change()

    def set_slider(self, share: float) -> None:
        """Notes the position of a slider that the reports leave out, from 0 to 1."""
        self._slider = share
        if math.isnan(self._filtered) or not self.facts.reports:
            self._filtered = share
        self._on_change()

    def hear(
        self, now: float, stamp: int, age: float, states: np.ndarray, factor: float = 1.0
    ) -> None:
        """Takes in a report.

        Args:
            age: Our ROS time at receipt, less the stamp, in seconds.
            states: (3, n): its command, then its reference's positions and velocities.
        """
        self._ages.append(age)
        share = -math.expm1((self.heard_at - now) / _SLIDER_LAG)
        self._filtered += share * (self._slider - self._filtered)
        self._factor = factor if factor >= 0.0 else 0.0  # NaN stops it too.
        self.sample = Sample(stamp, now - age + min(self._ages), states[0], states[1:])
        self.heard_at, self.facts = now, self.facts._replace(reports=True)
        self.scaling.hear(now, self._factor)
        self._on_change()

    def next_cycle(self, now: float) -> tuple[int, float]:
        """Returns the stamp of a coming cycle, and when a goal must leave to be taken up by it.

        A goal waits half a cycle on average, so it then arrives about midway between two.
        """
        assert self.sample
        period, delay = self.facts.period, median(self.delays or [self.facts.period])
        ahead = now + self.facts.notice + delay - self.sample.taken_at
        if period:
            ahead = period * math.ceil(ahead / period - 1e-2)
        return self.sample.stamp + round(1e9 * ahead), self.sample.taken_at + ahead - delay

    def send(self, trajectory: Trajectory, stamp: int, leaves_at: float) -> Ticket:
        """Puts a goal for its joints into the outbox."""
        self.outbox.append(ticket := Ticket(self, trajectory, stamp, leaves_at))
        return ticket
