"""Applies edits of the scene in their order, on a thread beside the control loop."""

import math
from collections.abc import Callable, Sequence

from mink_warp_ros.collision import CollisionScene
from mink_warp_ros.control.controller import Controller
from mink_warp_ros.control.status import Code
from mink_warp_ros.exceptions import MinkWarpError
from mink_warp_ros.runtime.workers import Workers

MOST_WAITING = 8192  # Edits. Enough for a full scene that is sent one obstacle at a time.
_RETRY_GAP = 1.5  # Seconds between two tries of a blocked robot, while the scene keeps changing.


class SceneEditor:
    """A queue of edits for a `worker` of one thread, so that no mesh or cloud delays a tick.

    Only the control loop's thread may submit. While `is_idle`, it may also edit the scene itself.

    Args:
        controller: Says what the time is, and where the robots are.
        others: The controllers of further groups of the same model. Edits stop and wake them too.

    Attributes:
        after_edit: Listeners that the worker calls after each edit, before its sender is told. They
            get whether it is the last one waiting.
    """

    def __init__(
        self,
        scene: CollisionScene,
        controller: Controller,
        worker: Workers,
        others: Sequence[Controller] = (),
    ) -> None:
        self.scene = scene
        self.controller = controller
        self.controllers = [controller, *others]
        self.after_edit: list[Callable[[bool], None]] = []
        self._worker = worker
        self._submitted = 0  # Written only by the loop's thread.
        self._finished = 0  # Written only by the worker.
        self._changed = self._streamed = False
        self._retried_at = -math.inf
        self._margin = self._applied_margin = scene.margin

    @property
    def is_idle(self) -> bool:
        """Whether every submitted edit has been applied, or has failed."""
        return self._submitted == self._finished

    def submit(self, edit: Callable[[], None], done: Callable[[Exception | None], None]) -> None:
        """Has the worker call `edit`, and then `done` with what that raised, or None.

        Raises:
            MinkWarpError: `MOST_WAITING` edits are waiting already.
        """
        if self._submitted - self._finished >= MOST_WAITING:
            raise MinkWarpError(f"busy: {MOST_WAITING} requests are in progress")
        self._submitted += 1
        self._worker.submit(self._apply, edit, done)

    def halt(self, cause: str, sentence: str, code: Code = Code.REJECTED) -> None:
        """Stops every robot that uses the scene, as `Controller.halt` does."""
        for controller in self.controllers:
            controller.halt(cause, sentence, code)

    def set_margin(self, margin: float) -> None:
        """Sets the scene's margin, in metres: now, or after the first tick with an idle worker."""
        self._margin = margin
        self.wake_robots()

    def announce(self, streamed: bool = False) -> None:
        """Has robots at rest try for their targets again, after an edit. Any thread may call it.

        A `streamed` change, such as a camera's, comes so often that a robot would never settle.
        It wakes only blocked robots, once in `_RETRY_GAP`.
        """
        if streamed:
            self._streamed = True
        else:
            self._changed = True

    def wake_robots(self) -> None:
        """Acts on `announce` and `set_margin`. Call it after each tick, before any `submit`."""
        now = self.controller.time
        if self._margin != self._applied_margin and self.is_idle:
            self.scene.margin = self._applied_margin = self._margin
            self._changed = True
        if self._changed:
            self._changed = False
            for controller in self.controllers:
                controller.wake()
        elif self._streamed and now > self._retried_at + _RETRY_GAP:
            self._streamed = False
            self._retried_at = now
            for controller in self.controllers:
                controller.wake(only_blocked=True)

    def _apply(self, edit: Callable[[], None], done: Callable[[Exception | None], None]) -> None:
        try:
            edit()
            for listener in self.after_edit:
                listener(self._submitted == self._finished + 1)
        except Exception as error:  # Keeping it past this block would keep a cloud in a cycle.
            self._finished += 1
            done(error)
            if not isinstance(error, MinkWarpError):
                raise  # A bug, and not a refusal. The worker logs its traceback.
        else:
            self._finished += 1
            done(None)
