"""The controller's time, which never goes back."""

from collections.abc import Callable


class Clock:
    """A steady clock on top of one that may stand still, or jump either way.

    Attributes:
        time: Seconds from construction to the last reading, in whole microseconds.
        resets: How often the source has jumped back, as it does when a simulator is reset.
    """

    def __init__(self, source: Callable[[], float]) -> None:
        self._source = source
        self._reading = round(source() * 1e6)
        self._microseconds = self.resets = 0
        self.time = 0.0

    def now(self) -> float:
        """Reads the source, and returns `time`."""
        reading = round(self._source() * 1e6)
        if reading < self._reading:
            self.resets += 1
        else:
            self._microseconds += reading - self._reading
            self.time = self._microseconds * 1e-6
        self._reading = reading
        return self.time
