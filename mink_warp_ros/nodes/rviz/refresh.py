"""Makes rviz's picture converge to the truth, although a slow rviz drops most messages.

Nothing is said only once. Each marker is sent again and again, and has a lifetime after which rviz
removes it. That clears what a node that has ended left behind. A deletion is repeated too, so that
it seldom has to wait for the lifetime.
"""

import copy
import time
from collections.abc import Callable, Collection, Hashable, Iterator
from itertools import islice
from typing import Generic, TypeVar

import numpy as np
from visualization_msgs.msg import Marker

# Seconds that a marker lasts if it is in every message, which is 60 repeats. An rviz that takes one
# message in five misses them all once in 650,000 times. A rarer marker lasts that much longer.
LIFETIME = 3
DELETE_REPEATS = 40
MESSAGE_DELETIONS = 30  # Repeated for one robot in one message.
_MOST_DELETIONS = 10_000  # That are remembered. Older ones are left to their markers' lifetime.
_REST = 5  # After a message, drawing rests for this many times as long as that took.
_LONGEST_REST = 0.4  # Seconds. Markers would expire after much more.

Member = TypeVar("Member", bound=Hashable)


def sparingly(draw: Callable[[], None], instead: Callable[[], None]) -> Callable[[], None]:
    """Returns a timer's callback that leaves a starved node time to tick.

    On a turn for which `draw` rests, it calls `instead`.
    """
    due = 0.0

    def draw_if_due() -> None:
        nonlocal due
        if (began := time.monotonic()) >= due:
            draw()
            now = time.monotonic()
            due = now + min(_REST * (now - began), _LONGEST_REST)
        else:
            instead()

    return draw_if_due


class Turns(Generic[Member]):
    """Gives each member of a changing collection one turn in each round.

    Each round is shuffled. In a fixed order, an rviz that takes every fifth message could see the
    same members for ever, and never the others.
    """

    def __init__(self) -> None:
        self._rng = np.random.default_rng(0)
        self._waiting: list[Member] = []  # The rest of this round, from its end.

    def of(self, members: Collection[Member]) -> Iterator[Member]:
        """Yields each member once, those that are due first. Take as many as there is room for."""
        taken = set()
        while self._waiting:
            if (member := self._waiting.pop()) in members:
                taken.add(member)
                yield member
        listed = list(members)
        self._waiting = [listed[index] for index in self._rng.permutation(len(listed)).tolist()]
        for index in reversed(range(len(listed))):
            if self._waiting[index] not in taken:
                yield self._waiting.pop(index)


class Deletions:
    """The recent deletions of one robot's markers."""

    def __init__(self) -> None:
        self._left: dict[tuple[str, int], int] = {}  # Repeats, by namespace and id. Oldest first.
        self._turns = Turns[tuple[str, int]]()

    def repeat(self, markers: list[Marker]) -> list[Marker]:
        """Takes note of a message's markers, and returns the deletions to send again with them."""
        left = self._left
        for marker in markers if left else ():
            left.pop((marker.ns, marker.id), None)
        due = list(islice(self._turns.of(left), MESSAGE_DELETIONS))
        for key in due:
            left[key] -= 1
            if not left[key]:
                del left[key]
        left |= {(m.ns, m.id): DELETE_REPEATS for m in markers if m.action == Marker.DELETE}
        for key in list(islice(left, max(len(left) - _MOST_DELETIONS, 0))):
            del left[key]
        return [deletion(*key) for key in due]


def deletion(namespace: str, number: int) -> Marker:
    """Returns the marker that deletes another."""
    marker = copy.copy(_DELETION)  # Building a new message is far slower.
    marker.ns, marker.id = namespace, number
    return marker


_DELETION = Marker(action=Marker.DELETE)
