"""A controller's `speed_scaling_input`, which is its operator's, and which a stop may borrow.

The node only ever writes a factor below the operator's, and then the operator's own again. Whatever
the operator sends meanwhile becomes the factor that is put back, and a lower one applies at once.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Protocol

from mink_warp_ros.control.records import NEVER

# A controller reads its factor once more for its report, at the end of a cycle. So the first report
# that shows a factor may be of a cycle that ran without it.
_PROOF_OF_USE = 2  # reports
_REPEAT = 0.02  # s after which a factor that no report has shown is written again
_CROSSING = 0.25  # s within which a message of the operator's may cross a report, or one of ours
_SLOWEST_REPEAT = 2.5  # s between two equal messages that count as a publisher's own rhythm
_MISSED_REPEATS = 2.5  # of its intervals, after which such a publisher has ended


class Goal(Protocol):
    """What a controller runs, such as a `Ticket`."""

    @property
    def is_open(self) -> bool:
        """Whether it may still be running."""


class ScalingInput:
    """Lowers a controller's factor, and puts it back once the goals that it slowed have ended.

    A ROS interface sets `publish`, and calls `overhear` with each message, ours included.

    Attributes:
        listener: Called with the time of each report, while the factor is lowered.
        setting: The operator's factor, while the input is borrowed. Otherwise None.
        written: The factor that the node has last written.
    """

    def __init__(self) -> None:
        self.publish: Callable[[float], None] = lambda _: None
        self.listener: Callable[[float], None] | None = None
        self.setting: float | None = None
        self.written = 1.0
        self._shown = 0  # in how many reports that has been
        self._goals: Sequence[Goal] = ()
        self._written_at = self._returned_at = self._repeats_until = NEVER
        self._echoes = Counter[float]()  # our own messages that are yet to be overheard
        self._overheard = NEVER, 1.0  # the operator's last message: when, and what

    @property
    def is_lowered(self) -> bool:
        """Whether it is borrowed, and has not been given back."""
        return bool(self._goals)

    @property
    def is_awaited(self) -> bool:
        """Whether the next step is waiting for reports, so that none should be passed over."""
        return self.is_lowered and self.listener is not None

    @property
    def is_in_use(self) -> bool:
        """Whether a cycle is known to have run at the factor `written`."""
        return self._shown >= _PROOF_OF_USE

    def is_free(self, now: float) -> bool:
        """Whether it may be borrowed. A publisher that repeats its factor would undo each step."""
        is_back = self.setting is None or (not self.is_lowered and self._shown > 0)
        return is_back and now > self._repeats_until

    def borrow(self, now: float, factor: float, goals: Sequence[Goal]) -> None:
        """Takes it over at the factor of the last report, for as long as any of `goals` is open."""
        self.setting = self.written = factor
        self._goals, self._shown = goals, _PROOF_OF_USE
        then, last = self._overheard
        if now < then + _CROSSING and last != factor:
            self._follow(now, last)

    def lower(self, now: float, by: float) -> None:
        """Writes a factor that is so much lower, and at least 0."""
        self._write(now, max(self.written - by, 0.0))

    def give_back(self, now: float) -> None:
        """Writes the operator's factor, if the goals have ended and it can move nothing."""
        if self.setting is not None and self._goals and not any(g.is_open for g in self._goals):
            self._goals, self._returned_at = (), now
            self._write(now, self.setting)

    def overhear(self, now: float, factor: float) -> None:
        """Takes in a message of the topic. The controller ignores a negative factor."""
        if self._echoes[factor]:
            self._echoes[factor] -= 1
        elif factor >= 0.0:
            (then, last), self._overheard = self._overheard, (now, factor)
            if factor == last and now - then < _SLOWEST_REPEAT:
                self._repeats_until = now + _MISSED_REPEATS * (now - then)
            if self.setting is not None:
                self._follow(now, factor)

    def hear(self, now: float, factor: float) -> None:
        """Takes in the factor of a report."""
        self.give_back(now)
        if self.setting is None:
            return
        if factor == self.written:
            self._shown += 1
        elif self.is_lowered and factor < self.written:  # The operator's message is yet to come.
            self._follow(now, factor)
        elif now > self._written_at + _REPEAT and (self.is_lowered or not self._shown):
            self._write(now, self.written)  # The controller's subscription may lose a message.
        if self.is_lowered and self.listener:
            self.listener(now)
        elif not self.is_lowered and now > self._returned_at + _CROSSING:
            self.forget()

    def forget(self) -> None:
        """Leaves the factor to the operator, as it is."""
        self.setting, self._goals = None, ()
        self._echoes.clear()

    def _follow(self, now: float, setting: float) -> None:
        """Takes the operator's new factor. It is written too, as ours may have overtaken it."""
        self.setting = setting
        self._write(now, min(setting, self.written) if self.is_lowered else setting)

    def _write(self, now: float, factor: float) -> None:
        self.written, self._shown, self._written_at = factor, 0, now
        self._echoes[factor] += 1
        self.publish(factor)
