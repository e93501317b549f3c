"""Does the steps of a sequence in their order, and leaves the scene true however the move ends.

An *edit*, an `Attach` or a `Detach`, belongs to the last `Grip` before it at the same stop, or else
to the first after it. If the move ends between the two, the gripper decides: an `Attach` holds if
that has finished, and a `Detach` as soon as it has moved. The edit is then made, or taken back.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mink_warp_ros.control.drivers.run import ANSWER_TIME
from mink_warp_ros.control.moves.goal import Outcome
from mink_warp_ros.control.moves.steps.gripper import THERE, GripperMove
from mink_warp_ros.model.joints import Joints
from mink_warp_ros.planning.sequence.segments import Attach, Detach, Grip, Wait

Edit = Attach | Detach
Proof = Callable[[int], bool | None]  # Is the `Grip` of this index still clear? It is for a worker.


class StepFailed(Exception):
    """A step could not be done. The message is the move's sentence."""

    def __init__(self, outcome: Outcome, sentence: str) -> None:
        super().__init__(sentence)
        self.outcome = outcome


class Hand(NamedTuple):
    """What steps need of one robot."""

    tree: Joints
    measure: Callable[[], np.ndarray]  # returns its measured q
    grip: Callable[[Mapping[str, float], float], GripperMove]  # starts a move of its grippers
    edit: Callable[[Edit, np.ndarray], Future[Edit]]  # its scene, at a q; gives the opposite edit


class _Stroke(NamedTuple):
    """The `Grip` that the edits of the present stop belong to."""

    segment: int
    addresses: list[int]  # of its joints in q
    start: np.ndarray
    goal: np.ndarray
    early: list[tuple[Edit, Future[Edit]]]  # the edits that were asked for before it

    def has_moved(self, q: np.ndarray) -> bool:
        return bool(abs(q[self.addresses] - self.start).max() > THERE)

    def is_there(self, q: np.ndarray) -> bool:
        return bool(abs(q[self.addresses] - self.goal).max() <= THERE)


class StepRunner:
    """The steps of one move. `now` is the controller's time, in seconds.

    Attributes:
        index: That of the step which is under way, or else the one after the last that was done.
        has_begun: Whether the steps of the present stop are under way.
        has_acted: Whether one of them that is no wait has begun.
    """

    def __init__(self, segments: Sequence[Any], hand: Hand) -> None:
        self._segments, self._hand = segments, hand
        self.index = 0
        self.has_begun = self.has_acted = False
        self._stroke: _Stroke | None = None
        self._gripper: GripperMove | None = None  # the move of `_stroke`, unless that is planned
        self._edits: list[Future[Edit]] = []  # that have yet to be seen to count
        self._wait_ends = self._closed_at = math.inf
        self._q = np.zeros(0)  # as it was measured when the move ended

    @property
    def is_settled(self) -> bool:
        """After `close`: whether the scene says what the robot holds."""
        return self._stroke is None and all(edit.done() for edit in self._edits)

    def note_motion(self, index: int) -> None:
        """Notes the segment that moves next or now. Only a `Grip` has edits that belong to it."""
        segment = self._segments[index] if index < len(self._segments) else None
        if not isinstance(segment, Grip):
            self._stroke = self._gripper = None
        elif not (self._stroke and self._stroke.segment == index):
            addresses = [self._hand.tree.named(name).qpos for name in segment.positions]
            start, goal = self._hand.measure()[addresses], np.array([*segment.positions.values()])
            self._stroke, self._gripper = _Stroke(index, addresses, start, goal, []), None

    def advance(self, steps: range, now: float, is_clear: Proof) -> int:
        """Goes on with the steps of a stop, as far as they are done. Returns `index`.

        Raises:
            StepFailed: The step `index` cannot be done.
        """
        self.index, self.has_begun = max(self.index, steps.start), True
        while self.index < steps.stop and self._is_done(self._segments[self.index], now, is_clear):
            self.index += 1
        if self.index == steps.stop:
            self.has_begun = self.has_acted = False
            if self._stroke and self._stroke.segment < self.index:
                self._stroke = self._gripper = None
        return self.index

    def hold(self) -> None:
        """Cancels a gripper's goal that is under way. `advance` sends it again."""
        if self._gripper:
            self._gripper.end(Outcome.CANCELED, "")

    def close(self, now: float) -> None:
        """Notes that the move has ended. From then on, call `settle` until `is_settled`."""
        self.hold()
        if self._stroke and (self._stroke.early or self._pending_edits()):
            self._closed_at, self._q = now, self._hand.measure()
        else:
            self._stroke = None

    def settle(self, now: float, is_moving: bool) -> None:
        """Brings the scene into line with the gripper, once that has come to rest."""
        stroke, gripper = self._stroke, self._gripper
        is_busy = gripper.is_unanswered if gripper else is_moving
        if stroke is None or (is_busy and now < self._closed_at + ANSWER_TIME):
            return
        if not all(edit.done() for edit in self._edits):
            return
        q = self._hand.measure()
        holds = {
            Attach: stroke.is_there(q) or bool(gripper and gripper.has_finished),
            Detach: stroke.is_there(q) or stroke.has_moved(q),
        }
        made = (each for each in reversed(stroke.early) if not each[1].exception())
        edits = [(opposite.result(), self._q) for edit, opposite in made if not holds[type(edit)]]
        # A target may have moved the arm since. A part is taken only now, but was let go at once.
        places = {Attach: q, Detach: self._q}
        edits += [(edit, places[type(edit)]) for edit in self._pending_edits() if holds[type(edit)]]
        self._stroke, self._edits = None, [self._hand.edit(*each) for each in edits]

    def _next_motion(self, index: int) -> int:
        """Returns the first index from that one on at which the arm or a gripper moves."""
        while index < len(self._segments) and isinstance(self._segments[index], Edit | Wait):
            index += 1
        return index

    def _pending_edits(self) -> list[Edit]:
        """Returns the edits that follow the stroke at its stop, and have not been asked for."""
        assert self._stroke
        after = self._stroke.segment + 1
        steps = self._segments[max(after, self.index + len(self._edits)) : self._next_motion(after)]
        return [step for step in steps if not isinstance(step, Wait)]

    def _is_done(self, step: Grip | Edit | Wait, now: float, is_clear: Proof) -> bool:
        """Begins the step, unless it has begun, and returns whether it is done."""
        if isinstance(step, Wait):
            return self._has_waited(step.seconds, now)
        self.has_acted = True
        if isinstance(step, Grip):
            return self._has_gripped(step, now, is_clear)
        return self._has_edited(step)

    def _has_edited(self, step: Edit) -> bool:
        if not self._edits:
            self._edits = [self._hand.edit(step, self._hand.measure())]
            if self._stroke is None:
                self.note_motion(self._next_motion(self.index))
            if self._stroke and self._stroke.segment > self.index:
                self._stroke.early.append((step, self._edits[0]))
        if not self._edits[0].done():
            return False
        if error := self._edits[0].exception():
            raise StepFailed(Outcome.FAULT, f"The move has failed: {error}.")
        self._edits = []
        return True

    def _has_waited(self, seconds: float, now: float) -> bool:
        """Whether that time has passed since this was first asked at the present step."""
        self._wait_ends = min(self._wait_ends, now + seconds)
        if now < self._wait_ends:
            return False
        self._wait_ends = math.inf
        return True

    def _has_gripped(self, step: Grip, now: float, is_clear: Proof) -> bool:
        self.note_motion(self.index)
        stroke, gripper = self._stroke, self._gripper
        assert stroke
        if gripper is None or gripper.outcome is Outcome.CANCELED:
            self._gripper = gripper = self._hand.grip(step.positions, now)
            gripper.is_clear = partial(is_clear, self.index)
            self._wait_ends = now + step.seconds
        if gripper.outcome is None:
            return False
        if gripper.obstruction:
            raise StepFailed(Outcome.BLOCKED, f"The move cannot go on: {gripper.obstruction}.")
        if gripper.outcome is not Outcome.SUCCEEDED:
            raise StepFailed(gripper.outcome, gripper.sentence)
        q, edits = self._hand.measure(), [edit for edit, _ in stroke.early] + self._pending_edits()
        is_stuck = gripper.has_stalled and not (stroke.has_moved(q) or stroke.is_there(q))
        if is_stuck and edits and isinstance(edits[0], Detach):
            cause = f"the gripper has stalled before it let go of '{edits[0].part}'"
            raise StepFailed(Outcome.FAULT, f"The move has failed: {cause}.")
        return self._has_waited(step.seconds, now)
