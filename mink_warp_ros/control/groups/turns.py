"""Lets coupled groups move one at a time, in the order in which they were asked.

A group *has the turn* from its goal until its arm is measured at rest. Meanwhile a coupled group
that is asked to move is halted, so it sends nothing, and its links stand where its joint states put
them. The scene has those links, so the moving group's own proof covers them as it carries them.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from mink_warp_ros.control.controller import Controller
from mink_warp_ros.control.groups.layout import Layout
from mink_warp_ros.control.moves.goal import LONGEST_WAIT, Outcome
from mink_warp_ros.control.moves.move import Move
from mink_warp_ros.control.status import Code, Reason

QUIET = 0.5  # s without a new target, after which tracking that rests may lose its turn
_CAUSE = "turns"  # of the halt


@dataclass
class _Place:
    """A group's place in the queue.

    Attributes:
        move: Its own, if it has one.
        stalled_since: When that began, or last waited only for moves that will end by themselves.
        awaited: For each group ahead, the first move that it was seen to make.
    """

    move: Move | None = None
    stalled_since: float = 0.0
    awaited: dict[str, Move] = field(default_factory=dict)


class Turns:
    """The turns of all groups that are coupled with another. Call `update` after each tick."""

    def __init__(self, layout: Layout, controllers: Mapping[str, Controller]) -> None:
        self._layout = layout
        self._controllers = {name: c for name, c in controllers.items() if layout.coupled[name]}
        self._queue: dict[str, _Place] = {}  # in the order of their goals
        self._holding: set[str] = set()
        self._stopping: set[str] = set()  # Their turns are over, but they may still be moving.
        for controller in self._controllers.values():
            controller.target_input.after_target = self.update

    def update(self) -> None:
        """Ends the turns that are over, and begins those that are due."""
        for name, controller in self._controllers.items():
            activity = controller.activity
            is_wanted = name in self._holding and any(self._rivals(name))
            if is_wanted and activity.rests_on_target(0, QUIET):
                controller.target_input.forget_all(Reason.TURN_OVER)
            if activity.has_target(0):
                if name not in self._holding:
                    self._queue.setdefault(name, _Place())
            elif name in self._holding:
                self._holding.remove(name)
                self._stopping.add(name)
            elif self._queue.pop(name, None):
                controller.halt(_CAUSE, "")
            if name in self._stopping and activity.has_stopped(0) and not controller.is_moving():
                self._stopping.remove(name)
        for name in list(self._queue):
            self._admit(name)

    def _rivals(self, name: str) -> list[str]:
        """Returns the coupled groups that wait for a turn, and could take it."""
        return [
            x for x in self._queue if x in self._layout.coupled[name] and not self._is_paused(x)
        ]

    def _ahead(self, name: str) -> list[str]:
        """Returns the groups that a group in the queue has to wait for."""
        order = list(self._queue)
        earlier = (x for x in self._rivals(name) if order.index(x) < order.index(name))
        moving = self._holding | self._stopping
        return [*(x for x in self._layout.coupled[name] if x in moving), *earlier]

    def _admit(self, name: str) -> None:
        controller, ahead = self._controllers[name], self._ahead(name)
        if not (ahead or self._is_paused(name)):
            del self._queue[name]
            self._holding.add(name)
            self._stopping.discard(name)
            controller.halt(_CAUSE, "")
            return
        clause = "its turn"
        if ahead:
            clause = f"'{ahead[0]}' to be done with '{self._layout.shared_joint(name, ahead[0])}'"
        controller.halt(_CAUSE, f"Waiting for {clause}.", Code.WAITING)
        place, move = self._queue[name], self._move(name)
        if move is not place.move or self._is_paused(name) or self._gets_nearer(name):
            place.move, place.stalled_since = move, controller.time
        if move and controller.time > place.stalled_since + LONGEST_WAIT:
            sentence = f"The move has waited in vain for {clause}."
            move.end(Outcome.BLOCKED, sentence, Reason.NO_WAY)
        elif move:
            move.keep_waiting()

    def _gets_nearer(self, name: str) -> bool:
        """Whether all that a group waits for are moves that will end by themselves.

        A group ahead that replaces its move again and again would never be done.
        """
        awaited = self._queue[name].awaited

        def will_end(other: str) -> bool:
            if other in self._queue:
                return other not in self._stopping and self._gets_nearer(other)
            move = self._move(other)
            is_first = move and awaited.setdefault(other, move) is move
            return bool(is_first) and not self._is_paused(other)

        return all(map(will_end, self._ahead(name)))

    def _is_paused(self, name: str) -> bool:
        return self._controllers[name].activity.is_paused

    def _move(self, name: str) -> Move | None:
        moves = self._controllers[name].moves
        return moves.under_way(0) if moves else None
