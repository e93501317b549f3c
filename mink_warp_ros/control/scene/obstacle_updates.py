"""Messages that add, move and remove obstacles: their order, and when robots must stop for them.

No obstacle is dropped. While one stands refused, or a new one waits to be read, every robot is
halted. A short message of primitives is applied between two ticks. Any other goes to the editor's
worker. A *request* is a message whose sender gets an answer: it counts whole or not at all, and its
refusal stops no robot.
"""

import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

from mink_warp_ros.collision import CollisionScene
from mink_warp_ros.control.scene.placement import Placement, StampedFrame
from mink_warp_ros.control.status import Code
from mink_warp_ros.exceptions import InvalidArgument, InvalidFrame, MinkWarpError
from mink_warp_ros.transforms import IDENTITY, WxyzXyz, checked

MAX_UPDATES = 10_000  # In one message.
_SHORT = 16_000  # Bytes of a message that can be read between two ticks: about 60 markers.
_FEW = 64  # Obstacles that one message may delete or compare between two ticks.
_LATE = 0.5  # Seconds for which robots may go on while known obstacles are being updated.
_BACKLOG = 2**26  # Bytes of waiting messages, beyond which one more is lost.
_MOST_REFUSED = 10_000  # Refusals that are remembered one by one.

Key = tuple[str, float]  # An obstacle's namespace and number. Its name is "namespace/number".
Answer = Callable[[Exception | None], None]  # Is told why a request was refused, or else None.
_UNLISTED: Key = ("", math.inf)  # Stands for obstacles whose keys are not known or not remembered.


class Update(NamedTuple):
    """One entry of a message, which adds or deletes the obstacle of its `key`.

    Attributes:
        add: Adds the shape to the scene under a name, at a pose in the model's coordinates, or
            raises a `MinkWarpError` to refuse. None makes the update a deletion.
        pose: The obstacle's pose in `frame`, as it was sent.
        is_quick: Whether the update takes well under a millisecond, as for a box.
        deletes_all: The deletion is of the key's whole namespace, or of all if that is empty.
    """

    key: Key
    add: Callable[[CollisionScene, str, WxyzXyz], None] | None = None
    frame: StampedFrame = StampedFrame("")
    pose: Sequence[float] = IDENTITY
    is_quick: bool = True
    deletes_all: bool = False


class Refusals(dict[Key, str]):
    """The obstacles that stand refused, each with its cause."""

    def note(self, key: Key, cause: str) -> Key:
        """Records a refusal. Returns the key that it is kept under."""
        if key not in self and len(self) >= _MOST_REFUSED:
            key = _UNLISTED
        self[key] = cause
        return key

    def refuse_all(self, updates: Iterable[Update], cause: str) -> None:
        """Handles a message where there is no scene: each obstacle is refused until deleted."""
        for update in updates:
            if update.add:
                self.note(update.key, cause)
            else:
                for key in _deleted_by(update, self):
                    self.pop(key, None)

    def sentence(self) -> str:
        """Returns why the robots are stopped, or "" if nothing stands refused."""
        if not (refused := self.copy()):  # The worker may change the original meanwhile.
            return ""
        key, cause = next(iter(refused.items()))
        if key == _UNLISTED:
            return f"Obstacles were lost: {cause}. The robot stays stopped until a DELETEALL."
        more = f" So were {len(refused) - 1} more." if len(refused) > 1 else ""
        return (
            f"Obstacle '{_name(key):.100}' was refused: {cause}.{more} "
            "The robot stays stopped until that is replaced or deleted."
        )


@dataclass
class _WaitingMessage:
    """A message that the worker has not finished."""

    received_at: float
    adds_obstacle: bool  # Whether it brings a key that the scene does not have yet.
    size: int
    losses_before: int  # How many messages had been lost when it came.
    answer: Answer | None  # that of a request


class ObstacleUpdates:
    """Applies messages of `Update`s in their order.

    Call its methods on the control loop's thread.
    """

    def __init__(self, placement: Placement) -> None:
        self._placement = placement
        self._editor = placement.editor
        self._present: set[Key] = set()
        self._refused = Refusals()
        self._unplaced: dict[Key, Update] = {}  # Their frames may yet become known, at the stamp.
        self._waiting = deque[_WaitingMessage]()
        self._losses = 0
        self._long_adds_obstacle = True  # Whether the last long message brought a new key.
        self._has_time = True  # Whether a message may still be applied before the next tick.

    def submit(
        self, read: Callable[[], list[Update]], size: int, answer: Answer | None = None
    ) -> None:
        """Takes a message of `size` bytes, which `read` decodes. Call `halt_robots` after it.

        With `answer` it is a request, and any thread may call that. Otherwise each update succeeds
        or is refused alone.
        """
        editor = self._editor
        if size > _SHORT:  # Only the worker reads it, so it is taken to be like the last long one.
            self._enqueue(read, size, self._long_adds_obstacle, answer)
            return
        updates = read()
        is_quick = _are_quick(updates)
        has_room = self._has_time and editor.is_idle and len(self._present) <= _FEW
        if is_quick and has_room and not answer:
            self._has_time = False
            self._apply(updates, self._losses)
            editor.wake_robots()
        else:
            is_prompt = is_quick and not self._waiting  # No robot need stop for a few milliseconds.
            adds_obstacle = not is_prompt and self._adds_obstacle(updates)
            self._enqueue(lambda: updates, size, adds_obstacle, answer)

    def note_tick(self) -> None:
        """Allows one more message to be applied at once. Call it after each tick."""
        self._has_time = True

    def retry(self) -> None:
        """Tries again to place the obstacles that came before their joint states or transforms."""
        if self._unplaced and self._editor.is_idle:
            updates = [*self._unplaced.values()][:MAX_UPDATES]
            self._editor.submit(partial(self._apply, updates, self._losses), self._note_failure)

    def halt_robots(self, expects_more: bool = False) -> None:
        """Stops the robots, or lets them go. `expects_more`: a message is on its way."""
        # The queue is read first: the worker notes a refusal before it takes a message off that.
        waiting, late = self._waiting.copy(), time.monotonic() - _LATE
        must_wait = any(each.adds_obstacle or each.received_at < late for each in waiting)
        code, sentence = Code.REJECTED, self._refused.sentence()
        if not sentence and (must_wait or expects_more):
            code, sentence = Code.WAITING, "Waiting for obstacles to be read."
        self._editor.halt("obstacles", sentence, code)

    def _enqueue(
        self,
        read: Callable[[], list[Update]],
        size: int,
        adds_obstacle: bool,
        answer: Answer | None,
    ) -> None:
        backlog = sum(each.size for each in self._waiting.copy())
        message = _WaitingMessage(time.monotonic(), adds_obstacle, size, self._losses, answer)
        self._waiting.append(message)
        try:
            if backlog > _BACKLOG:
                raise MinkWarpError("busy: earlier markers are still being read")
            self._editor.submit(partial(self._read_and_apply, read, message), self._finish)
        except MinkWarpError as error:
            self._waiting.pop()
            if answer:
                answer(error)
                return
            self._losses += 1
            self._refused[_UNLISTED] = "messages came faster than they could be read"

    def _read_and_apply(self, read: Callable[[], list[Update]], message: _WaitingMessage) -> None:
        updates = read()
        if message.size > _SHORT:
            message.adds_obstacle = self._long_adds_obstacle = self._adds_obstacle(updates)
        self._apply(updates, message.losses_before, is_request=message.answer is not None)

    def _finish(self, error: Exception | None) -> None:
        if answer := self._waiting[0].answer:
            self._waiting.popleft()
            answer(error)
        else:
            self._note_failure(error)
            self._waiting.popleft()

    def _note_failure(self, error: Exception | None) -> None:
        if error:
            self._refused[_UNLISTED] = f"a message could not be read: {error!r:.200}"

    def _adds_obstacle(self, updates: list[Update]) -> bool:
        return any(u.add and u.key not in self._present for u in updates)

    def _apply(self, updates: list[Update], losses_before: int, is_request: bool = False) -> None:
        """Applies one message as one edit of the scene."""
        scene, placement = self._editor.scene, self._placement
        find = cache(placement.find)  # A message's obstacles mostly share one frame.
        last_added = {u.key: i for i, u in enumerate(updates) if u.add}
        settled: dict[Key, Update | None] = {}  # Added, or with None deleted.
        before = scene.obstacles  # A MoveIt client may have removed a marker's.
        present = {key for key in self._present if _name(key) in before}
        with placement.edit():
            for index, update in enumerate(updates):
                key, name = update.key, _name(update.key)
                try:
                    if update.add is None:
                        added_later = (other for other, i in last_added.items() if i > index)
                        settled |= dict.fromkeys(self._delete(update, present, added_later))
                        continue
                    if len(updates) > MAX_UPDATES:
                        raise InvalidArgument(f"a message may hold {MAX_UPDATES} markers at most")
                    pose = checked(update.pose)
                    placement.put(name, find(update.frame), pose, partial(update.add, scene, name))
                    present.add(key)
                    settled[key] = update
                except MinkWarpError as error:
                    if is_request:
                        raise InvalidArgument(f"obstacle '{name:.100}': {error}") from None
                    key = self._refused.note(key, str(error))
                    settled.pop(key, None)
                    self._unplaced.pop(key, None)
                    if isinstance(error, InvalidFrame) and key != _UNLISTED:
                        self._unplaced[key] = update
        self._present = present
        if losses_before != self._losses:  # Deleting all does not make up for a later loss.
            settled.pop(_UNLISTED, None)
        # Refusals are lifted only now, since robots see the edits when the block above ends.
        for key, added in settled.items():
            self._refused.pop(key, None)
            self._unplaced.pop(key, None)
            if added and placement.is_provisional(_name(key)):
                self._unplaced[key] = added
        if scene.obstacles != before:  # A repeated message wakes no robot.
            self._editor.announce(streamed=not _are_quick(updates))

    def _delete(self, update: Update, present: set[Key], added_later: Iterable[Key]) -> set[Key]:
        """Removes obstacles, also from `present`. Returns the keys that the update names.

        Deleting all spares a grasped part. It also spares what the same message adds again, which
        thereby keeps its allowed contacts.
        """
        named = _deleted_by(update, present, self._refused)
        removed = named & present
        if update.deletes_all:
            removed -= {key for key in removed if self._placement.is_grasped(_name(key))}
            removed.difference_update(added_later)
        for key in removed:
            present.remove(key)
            self._placement.remove(_name(key))
        return named


def _deleted_by(update: Update, *known: Iterable[Key]) -> set[Key]:
    if not update.deletes_all:
        return {update.key}
    return {key for key in set[Key]().union(*known) if update.key[0] in ("", key[0])}


def _are_quick(updates: list[Update]) -> bool:
    return all(update.is_quick for update in updates)


def _name(key: Key) -> str:
    return f"{key[0]}/{key[1]}"
