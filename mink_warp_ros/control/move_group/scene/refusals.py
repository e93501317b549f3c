"""The edits on a topic that were refused. Robots stay stopped until each is made good."""

import math
import time
from typing import NamedTuple

from mink_warp_ros.control.move_group.codes import ErrorCode, Refusal
from mink_warp_ros.control.move_group.scene.editing import ATTACHED, OBJECT, Step
from mink_warp_ros.control.move_group.scene.records import Operation
from mink_warp_ros.exceptions import MinkWarpError

# Seconds for which an attach waits for its object. That comes on another topic, and may be later.
_OBJECT_DELAY = 2.0
_MOST = 10_000  # refusals that are remembered one by one


class _Refused(NamedTuple):
    step: Step
    cause: str
    retry_until: float


class Refusals:
    """The steps that stand refused, in their order. Change it only where the scene may be edited.

    Attributes:
        cleared_at: When the last message came that made up for all before it.
    """

    def __init__(self) -> None:
        self._refused: dict[tuple[str, str, int], _Refused] = {}
        self.cleared_at = -math.inf

    def copy(self) -> "Refusals":
        other = Refusals()
        other._refused, other.cleared_at = self._refused.copy(), self.cleared_at
        return other

    def sentence(self, lost: str = "") -> str:
        """Returns why the robots are stopped, or "". `lost` is why messages were, if any."""
        until = "The robot stays stopped until {}, or a REMOVE with no id clears the world."
        if lost:
            return f"Scene edits were lost: {lost}. {until.format('a whole scene is sent')}"
        if not (refused := [*self._refused.copy().values()]):
            return ""
        step, cause, _ = refused[0]
        more = f" So were {len(refused) - 1} more edits." if len(refused) > 1 else ""
        remedy = "that is sent again or removed" if step.edit else "a whole scene is sent"
        return f"The planning scene refused {step.subject}: {cause}.{more} {until.format(remedy)}"

    def note(self, step: Step, error: MinkWarpError) -> None:
        """Records a refusal. That of a step which is being tried again keeps its deadline."""
        code = error.code if isinstance(error, Refusal) else None
        key, until = _key(step), -math.inf
        if code == ErrorCode.FRAME_TRANSFORM_FAILURE:
            until = math.inf
        elif code == ErrorCode.INVALID_OBJECT_NAME and step.kind == ATTACHED:
            until = time.monotonic() + _OBJECT_DELAY
        if (old := self._refused.get(key)) and old.step is step:
            until = min(until, old.retry_until)
        if not old and len(self._refused) >= _MOST:  # No step but a clearing lifts this one.
            key, step, until = ("", "", 0), step._replace(edit=None), -math.inf
        self._refused[key] = _Refused(step, str(error), until)

    def retries(self) -> list[Step]:
        """Returns the steps that may yet succeed, once their frame or their object is known."""
        now = time.monotonic()
        return [each.step for each in self._refused.copy().values() if each.retry_until > now]

    def stands(self, step: Step) -> bool:
        """Whether this very step is refused, and nothing has replaced it."""
        found = self._refused.get(_key(step))
        return bool(found and found.step is step)

    def lift(self, step: Step, sent_at: float) -> None:
        """Forgets the refusals that a step makes good, now that it has succeeded."""
        operation = step.edit.operation if step.edit else None
        if step.kind == OBJECT and operation == Operation.REMOVE and not step.name:
            self.clear(sent_at)
        elif self._refused:
            now, own = time.monotonic(), _key(step)
            self._refused = {
                key: each
                for key, each in self._refused.items()
                if key != own and not _replaces(step, each.step, each.retry_until > now)
            }

    def clear(self, sent_at: float) -> None:
        self._refused, self.cleared_at = {}, sent_at


def _key(step: Step) -> tuple[str, str, int]:
    return step.kind, step.name, step.edit.operation if step.edit else 0


def _replaces(step: Step, refused: Step, may_succeed: bool) -> bool:
    """Returns whether a step says all that an earlier one of another operation had to say."""
    if not (step.edit and refused.edit):
        return False
    operation = step.edit.operation
    if step.kind == ATTACHED and operation == Operation.REMOVE:
        is_named = step.name == refused.name or not step.name
        is_on_link = step.name or step.edit.link in ("", refused.edit.link)
        return bool(refused.kind == ATTACHED and is_named and is_on_link)
    if step.name != refused.name or operation not in (Operation.ADD, Operation.REMOVE):
        return False
    if step.kind == ATTACHED:
        return refused.kind == ATTACHED or bool(step.edit.shapes)
    return operation == Operation.REMOVE or not (may_succeed and refused.kind == ATTACHED)
