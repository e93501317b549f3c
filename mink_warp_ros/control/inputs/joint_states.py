"""Merges joint states by name, and notices those that are late, repeated or contradictory."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

from mink_warp_ros.control.records import NEVER, Fleet, Measured
from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.control.status import Reason
from mink_warp_ros.exceptions import InvalidArgument, choices
from mink_warp_ros.transforms import LARGEST

LONGEST_QUEUE = 10.0  # s: older stamps than this are another clock's, since no queue is so long
FRESH_AGE = 0.2  # s by which a state may be late
LONGEST_PERIOD = 0.3  # s between two samples of the slowest driver, for which one may be repeated
QUICK_PERIOD = 0.02  # s between those of a driver for which no allowance is made
STEP = 0.002  # rad or m between two messages that are motion, and not an encoder's last digit
CLOCK_TOLERANCE = 0.03  # s between clocks that agree; a message covers that much of the past
AGE_WINDOW = 1.0  # s over which the quickest message is looked for: longer than a hiccup
LEAP_SPEED = 5.0  # rad/s or m/s that no joint exceeds
LEAP = 0.05  # rad or m beyond that speed's travel, at which two samples count as a leap
DISPUTE_TIME = 1.5  # s within which a second publisher, even at 1 Hz, shows again

_REMEMBERED_SOURCES = 64  # for each robot


@dataclass(slots=True)
class _Period:
    """The time between two events of a kind. One long gap, or any pause, does not count."""

    seconds: float = 0.0
    last_gap: float = 0.0
    last_at: float = NEVER

    def note(self, now: float) -> None:
        if (gap := now - self.last_at) <= LONGEST_PERIOD:
            self.seconds, self.last_gap = min(gap, self.last_gap), gap
        self.last_at = now


@dataclass(slots=True)
class _Source:
    """The messages that one robot gets with one list of names: usually those of one publisher."""

    entries: np.ndarray  # of the message, that are joints of the model
    addresses: np.ndarray  # of those joints in q
    is_arm: bool  # whether any of them is commanded
    sample: tuple[float, list[float]] | None = None  # the last stamp and positions
    sampled_at: float = NEVER  # when those first arrived
    least_ages: tuple[float, float] = (math.inf, math.inf)  # in the last window and in this one
    window_end: float = NEVER
    messages: _Period = field(default_factory=_Period)
    steps: _Period = field(default_factory=_Period)  # They show a sample that is stamped anew.

    def clock_offset(self, age: float, now: float) -> float:
        """Returns the seconds by which its clock is behind, by its quickest recent message."""
        if now >= self.window_end:
            self.least_ages, self.window_end = (self.least_ages[1], age), now + AGE_WINDOW
        elif age < self.least_ages[1]:
            self.least_ages = self.least_ages[0], age
        least = min(self.least_ages)
        return least if abs(least) > CLOCK_TOLERANCE else 0.0


class JointStates:
    """The writer of the `Measured` records.

    Attributes:
        disputed: Per robot, the last joint that was reported in two places at once.
        stamps: Per robot, the stamp of the last message with a commanded joint.
    """

    def __init__(self, robot_model: RobotModel, fleet: Fleet) -> None:
        self._robot_model = robot_model
        self._used = robot_model.needed | robot_model.base_joints
        self._measured = fleet.claim(Measured)
        self._rows = list(zip(self._measured.q, self._measured.heard_at))
        self._joints = {j.name: j for j in robot_model.tree.independent(None) if j.is_scalar}
        self._sources: list[dict[tuple[str, ...], _Source]] = [{} for _ in self._rows]
        self._leaps: dict[tuple[int, str], tuple[float, float, float]] = {}  # when, from, to
        self._disputed_at = [NEVER] * fleet.robots
        self.disputed = [""] * fleet.robots
        self.stamps = [0.0] * fleet.robots

    def merge(
        self,
        robot: int,
        names: Sequence[str],
        positions: Sequence[float],
        now: float,
        stamp: float = 0.0,
        age: float = 0.0,
    ) -> None:
        """Takes in one message. Unknown names are ignored, and so is a message with no positions.

        Args:
            stamp: The message's own, or 0 if it has none.
            age: Our clock at receipt, less that stamp.

        Raises:
            InvalidArgument: The lengths differ, or a position that is used is not a number.
        """
        if len(names) != len(positions):
            if len(positions) and not self._used.keys().isdisjoint(names):
                raise InvalidArgument(f"it has {len(names)} names and {len(positions)} positions")
            return
        source = self._sources[robot].get(tuple(names)) or self._new_source(robot, names)
        values, addresses = np.asarray(positions)[source.entries], source.addresses
        unusable = []
        if not math.hypot(*positions) < LARGEST:
            usable = abs(values) < LARGEST
            unusable = [names[i] for i in source.entries[~usable] if names[i] in self._used]
            values, addresses = values[usable], addresses[usable]

        q, heard_at = self._rows[robot]
        listed = values.tolist()
        taken_at = self._date(robot, source, listed, now, stamp, age) if stamp else now
        step = math.dist(listed, q[addresses].tolist())
        if source.is_arm:
            self._note_pace(robot, source, now, step)
            self.stamps[robot] = stamp
        if step > LEAP:
            self._watch_leaps(robot, dict(zip(addresses.tolist(), listed)), now)
        q[addresses], heard_at[addresses] = values, taken_at
        if unusable:
            raise InvalidArgument(f"no usable position for {choices(unusable)}")

    def unknown(self, robot: int, names: Collection[str]) -> list[str]:
        """Returns those of these joints that have never been reported."""
        heard_at = self._rows[robot][1]
        return [name for name in names if heard_at[self._joints[name].qpos] == NEVER]

    def outdate(self, now: float) -> None:
        """Makes every state old, and forgets what their stamps showed."""
        np.minimum(self._measured.heard_at, now - LARGEST, out=self._measured.heard_at)
        self._leaps.clear()
        self._measured.slowness[:] = 0.0
        for sources in self._sources:
            sources.clear()

    def _note_pace(self, robot: int, source: _Source, now: float, step: float) -> None:
        before = max(source.messages.seconds, source.steps.seconds)
        source.messages.note(now)
        if step > STEP:
            source.steps.note(now)
        if max(before, source.messages.seconds, source.steps.seconds) > QUICK_PERIOD:
            sources = self._sources[robot].values()
            slowest = max(max(each.messages.seconds, each.steps.seconds) for each in sources)
            self._measured.slowness[robot] = max(slowest - QUICK_PERIOD, 0.0)

    def _date(
        self, robot: int, source: _Source, values: list[float], now: float, stamp: float, age: float
    ) -> float:
        """Returns when a stamped sample was taken, on our clock. Notes repeats and delays."""
        if (stamp, values) == source.sample:
            if source.is_arm and now - source.sampled_at > LONGEST_PERIOD:
                self._doubt(robot, Reason.REPEATED_STATE, now + FRESH_AGE)
            return source.sampled_at
        offset = source.clock_offset(age, now)
        # Another clock may also run at another rate, as a simulator's does, so it shows no delay.
        delay = max(age - offset, 0.0) if abs(offset) < LONGEST_QUEUE else 0.0
        if source.is_arm:
            self._measured.clock_offset[robot] = offset
            if delay > FRESH_AGE:
                self._doubt(robot, Reason.LATE_STATE, now + FRESH_AGE)
        source.sample, source.sampled_at = (stamp, values), now - delay
        return source.sampled_at

    def _watch_leaps(self, robot: int, values: dict[int, float], now: float) -> None:
        """Notes joints that leap. One that leaps straight back shows a second publisher."""
        q, heard_at = self._rows[robot]
        for name, address in self._used.items():
            value, before = values.get(address, q[address]), q[address]
            leap = _apart(value, before)
            if leap <= LEAP + LEAP_SPEED * (
                now - heard_at[address] + self._measured.slowness[robot]
            ):
                continue
            then, origin, end = self._leaps.get((robot, name), (NEVER, 0.0, 0.0))
            self._leaps[robot, name] = now, before, value
            self._measured.leapt_at[robot] = now
            back = before == end and _apart(value, origin) < 0.5 * leap
            if back and now - then < DISPUTE_TIME:
                if 0 < now - self._disputed_at[robot] < 2 * DISPUTE_TIME:
                    self._measured.disputes[robot] += 1
                self._disputed_at[robot] = now
                self.disputed[robot] = name
                self._doubt(robot, Reason.DISPUTED_STATE, now + DISPUTE_TIME)

    def _doubt(self, robot: int, reason: int, until: float) -> None:
        if until >= self._measured.doubt_until[robot]:
            self._measured.doubt[robot], self._measured.doubt_until[robot] = reason, until

    def _new_source(self, robot: int, names: Sequence[str]) -> _Source:
        sources = self._sources[robot]
        if len(sources) >= _REMEMBERED_SOURCES:
            sources.clear()
        entries = [index for index, name in enumerate(names) if name in self._joints]
        addresses = [self._joints[names[index]].qpos for index in entries]
        is_arm = not set(names).isdisjoint(self._robot_model.joints)
        sources[tuple(names)] = _Source(np.array(entries, int), np.array(addresses, int), is_arm)
        return sources[tuple(names)]


def _apart(a: float, b: float) -> float:
    """Returns |a − b| without whole turns, since a driver may wrap a continuous joint."""
    return abs(math.remainder(a - b, math.tau))
