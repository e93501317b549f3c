"""Running a rig of several arms for a time, or until something holds."""

from abc import ABC, abstractmethod


class Ticking(ABC):
    """A rig whose clock, `now`, advances with each tick."""

    now: float

    @abstractmethod
    def tick(self, step=None):
        """Advances by `step` seconds, or by about a period."""

    @abstractmethod
    def statuses(self):
        """Returns what each arm reports, to explain a time-out."""

    def until(self, condition, seconds=40.0):
        end = self.now + seconds
        while not condition():
            self.tick()
            assert self.now < end, self.statuses()

    def run(self, seconds, each=None, step=None):
        end = self.now + seconds
        while self.now < end:
            if each:
                each()
            self.tick(step)
