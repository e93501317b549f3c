"""A controller's `speed_scaling_input`, which is its operator's, and which a stop may borrow.

The node only ever writes a factor below the operator's, and then the operator's own again. Whatever
the operator sends meanwhile becomes the factor that is put back, and a lower one applies at once.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Protocol

from mink_warp_ros.control.records import NEVER

_REPEAT = 0.02  # s after which a factor that no report has shown is written again
_CROSSING = 0.1  # s within which a message of the operator's may have crossed one of ours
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
        setting: The operator's factor, while the input is borrowed. Otherwise None.
        written: The factor that the node has last written.
        shown: In how many reports that factor has been.
    """

    def __init__(self) -> None:
        self.publish: Callable[[float], None] = lambda _: None
        self.setting: float | None = None
        self.written, self.shown = 1.0, 0
        self._goals: Sequence[Goal] = ()
        self._listener: Callable[[float], None] | None = None
        self._written_at = self._repeats_until = NEVER
        self._echoes = Counter[float]()  # our own messages that are yet to be overheard
        self._overheard = NEVER, 1.0  # the operator's last message: when, and what

    @property
    def is_lowered(self) -> bool:
        """Whether it is borrowed, and has not been given back."""
        return bool(self._goals)

    @property
    def is_awaited(self) -> bool:
        """Whether the next step is waiting for reports, so that none should be passed over."""
        return self.is_lowered and self._listener is not None

    def is_free(self, now: float) -> bool:
        """Whether it may be borrowed. A publisher that repeats its factor would undo each step."""
        is_back = self.setting is None or (not self.is_lowered and self.shown > 0)
        return is_back and now > self._repeats_until

    def borrow(self, factor: float, goals: Sequence[Goal]) -> None:
        """Takes it over at its present factor, for as long as any of `goals` is open."""
        self.setting = self.written = factor
        self._goals = goals

    def lower(self, now: float, by: float, listener: Callable[[float], None] | None) -> None:
        """Writes a factor that is so much lower. `listener` gets the time of each later report."""
        self._listener = listener
        if by and self.written:
            self._write(now, max(self.written - by, 0.0))

    def give_back(self, now: float) -> None:
        """Writes the operator's factor, if the goals have ended and it can move nothing."""
        if self.setting is not None and self._goals and not any(g.is_open for g in self._goals):
            self._goals = ()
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
            self.shown += 1
        elif self.is_lowered and factor < self.written:  # The operator's message is yet to come.
            self._follow(now, factor)
        elif now > self._written_at + _REPEAT and (self.is_lowered or not self.shown):
            self._write(now, self.written)  # The controller's subscription may lose a message.
        if self.is_lowered and self._listener:
            self._listener(now)
        elif not self.is_lowered and self.shown and now > self._written_at + _CROSSING:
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
        self.written, self.shown, self._written_at = factor, 0, now
        self._echoes[factor] += 1
        self.publish(factor)
