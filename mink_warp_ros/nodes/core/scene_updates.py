"""Edits of the scene while the node runs, in their order and off the control loop's thread."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from mink_warp_ros.collision import CollisionScene
from mink_warp_ros.control.controller import Controller
from mink_warp_ros.nodes.core.jobs import Done, Jobs

_RETRY_GAP = 1.5  # s between two tries of a stuck robot, while the scene changes all the time
MOST_WAITING = 8192  # edits: enough for a full scene that is sent one marker at a time


class SceneEditor:
    """It has a worker of its own, so that no cloud waits behind a large batch of poses.

    Attributes:
        after_attach: The worker calls these with a robot that has taken hold of a part, and its q.
    """

    def __init__(self, scene: CollisionScene, controller: Controller) -> None:
        self.scene, self._controller, self.jobs = scene, controller, Jobs(MOST_WAITING)
        self._submitted = self._finished = 0  # Each is written by one thread.
        self.after_attach = list[Callable[[int, np.ndarray], None]]()
        self._changed = self._streamed = False
        self._retried_at = -math.inf
        self._margin = self._applied_margin = scene.margin

    @property
    def is_idle(self) -> bool:
        return self._submitted == self._finished

    def submit(self, edit: Callable[[], None], done: Done) -> None:
        """The worker calls `edit`, and then `done` with what it raised, or None.

        Raises:
            MinkWarpError: Too many edits are waiting.
        """

        def one_slice() -> Iterator[None]:
            # Packing a large scene would delay a tick. Of a burst, only the last edit does it.
            self.scene.always_packs = self._submitted - self._finished <= 1
            edit()
            yield from ()

        def finish(error: BaseException | None) -> None:
            self._finished += 1
            done(error)

        self.jobs.submit(one_slice(), finish)
        self._submitted += 1

    def set_margin(self, margin: float) -> None:
        """It takes effect before this returns, unless the worker is busy."""
        self._margin = margin
        self.wake_robots()

    def announce(self, streamed: bool = False) -> None:
        """Has robots at rest look at the scene again. Any thread may call it.

        A `streamed` change, such as a camera's, comes so often that a robot would never settle.
        It only has those that are stuck try again now and then.
        """
        if streamed:
            self._streamed = True
        else:
            self._changed = True

    def wake_robots(self) -> None:
        """Call it after each tick, before new edits are submitted."""
        controller = self._controller
        if self._margin != self._applied_margin and self.is_idle:
            self.scene.margin = self._applied_margin = self._margin
            self._changed = True
        if self._changed:
            self._changed = False
            controller.wake()
        elif self._streamed and controller.time > self._retried_at + _RETRY_GAP:
            self._streamed, self._retried_at = False, controller.time
            controller.wake(only_blocked=True)
