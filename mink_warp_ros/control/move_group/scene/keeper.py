"""`SceneKeeper`: applies MoveIt's edits to the node's scene, in turn with all other edits.

An edit is worked out on a private view, on the editor's thread, and then published at once. A
*request* counts whole or not at all, and its sender is answered. Each step of a message on a topic
succeeds or is refused alone, and a refused one stops the robots.
"""

import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from functools import partial
from typing import NamedTuple

import numpy as np

from mink_warp_ros.control.controller import Controller
from mink_warp_ros.control.move_group.codes import ErrorCode, Refusal
from mink_warp_ros.control.move_group.scene import editing
from mink_warp_ros.control.move_group.scene.editing import ATTACHED, Step
from mink_warp_ros.control.move_group.scene.objects import Stays, unknown_touch_links
from mink_warp_ros.control.move_group.scene.records import SceneEdit
from mink_warp_ros.control.move_group.scene.refusals import Refusals
from mink_warp_ros.control.move_group.scene.view import Catalog, SceneView, Workcell
from mink_warp_ros.control.scene.placement import Placement
from mink_warp_ros.control.status import Code
from mink_warp_ros.exceptions import MinkWarpError, choices

_CAUSE = "planning scene"
_SHORT = 16_000  # Bytes of a message that holds no large mesh, and few objects.
_LATE = 0.5, 0.05  # Seconds for which robots go on while a short or a long message is being read.
_BACKLOG = 2**28  # Bytes of waiting messages, beyond which one more is lost.
_RETRY_GAP = 0.1  # Seconds between two tries of a step that lacks its frame.

Answer = Callable[[Exception | None], None]  # Is told why a request was refused, or else None.


class _Moment(NamedTuple):
    """When a message came, where the robot then was, and the joints that were never reported."""

    time: float
    q: np.ndarray
    unknown: frozenset[str]


class SceneKeeper:
    """The planning scene of a node. Call its methods on the control loop's thread.

    Args:
        controllers: One for each group of the robot.
        placement: None where collisions are not checked.
        warn: Logs a sentence. Any thread may call it.
    """

    def __init__(
        self,
        cell: Workcell,
        controllers: Sequence[Controller],
        placement: Placement | None,
        warn: Callable[[str], object],
    ) -> None:
        self.cell, self._controllers, self._placement = cell, controllers, placement
        self._warn = warn
        self._catalog, self._refusals = Catalog(), Refusals()
        self._unknown = frozenset(name for name, joint in cell.joints.items() if not joint.leader)
        self._waiting = deque[tuple[float, int]]()  # For each message: when it is late; its size.
        self._loss = -math.inf, ""  # When the last message was lost, and why.
        self._sentence = ""  # that the robots are halted with
        self._tended_at = -math.inf
        self._tended: object = None  # the snapshot whose obstacles have their matrix entries

    @property
    def is_idle(self) -> bool:
        """Whether no edit of the scene is waiting."""
        return not self._placement or self._placement.editor.is_idle

    def view(self) -> Future[SceneView]:
        """Returns the scene after the edits that came before. If none waits, it is done."""
        found = Future[SceneView]()
        found.set_running_or_notify_cancel()

        def finish(error: Exception | None) -> None:
            if error and not found.done():
                found.set_exception(Refusal(ErrorCode.FAILURE, str(error)))

        def look() -> None:
            if self._placement:  # Cameras' obstacles follow an edit only once no other waits.
                for listener in self._placement.editor.after_edit:
                    listener(True)
            found.set_result(self._view())

        if self.is_idle:
            self._halt()
            found.set_result(self._view())
        else:
            self._in_turn(look, finish)
        return found

    def request(self, read: Callable[[], SceneEdit], answer: Answer) -> None:
        """Applies the message that `read` returns, whole or not at all. Any thread may answer."""
        self._in_turn(partial(self._apply_whole, read, self._now()), answer)

    def receive(self, read: Callable[[], SceneEdit], size: int) -> None:
        """Applies a message of `size` bytes from a topic, which `read` decodes."""
        if sum(each for _, each in self._waiting.copy()) > _BACKLOG:
            self._lose("they came faster than they could be read")
            return
        entry = time.monotonic() + _LATE[size > _SHORT], size

        def finish(error: Exception | None) -> None:
            if error:
                self._lose(f"{error!s:.200}")
            self._waiting.remove(entry)

        self._waiting.append(entry)
        self._in_turn(partial(self._apply_message, read, self._now()), finish)

    def after_tick(self) -> None:
        """Stops the robots or lets them go, and retries what was too early."""
        self._halt()
        if (now := time.monotonic()) < self._tended_at + _RETRY_GAP or not self.is_idle:
            return
        self._tended_at, catalog, scene = now, self._catalog, self.cell.scene
        awaits = catalog.waiting or catalog.defaults is not None
        if self._refusals.retries() or (awaits and scene and scene.snapshot is not self._tended):
            self._in_turn(partial(self._apply_each, (), self._now()), lambda _: None)

    def _lose(self, cause: str) -> None:
        self._loss = time.monotonic(), cause

    def _refused(self) -> str:
        lost_at, cause = self._loss
        refusals = self._refusals
        return refusals.sentence(cause if lost_at > refusals.cleared_at else "")

    def _in_turn(self, work: Callable[[], None], done: Answer) -> None:
        try:
            if self._placement:
                return self._placement.editor.submit(work, done)
            work()
        except MinkWarpError as error:
            return done(error)
        done(None)

    def _halt(self) -> None:
        # The queue is read first: the editor notes a refusal before it takes a message off that.
        is_late = any(late_at < time.monotonic() for late_at, _ in self._waiting.copy())
        code, sentence = Code.REJECTED, self._refused()
        if not sentence and is_late:
            code, sentence = Code.WAITING, "Waiting for the planning scene to be read."
        if sentence != self._sentence:
            self._sentence = sentence
            for controller in self._controllers:
                controller.halt(_CAUSE, sentence, code)

    def _now(self) -> _Moment:
        controller = self._controllers[0]
        if self._unknown:
            self._unknown = frozenset(controller.unknown_joints(0, self._unknown))
        q = np.array(self.cell.tree.couple(controller.reported_q[0].tolist()))
        return _Moment(time.monotonic(), q, self._unknown)

    def _view(self, moment: _Moment | None = None) -> SceneView:
        """Returns the present scene. Call it where the scene may be edited."""
        refused, halt = self._refused(), self._controllers[0].halt_status(but=_CAUSE)
        if not refused and halt and halt[0] != Code.WAITING:
            refused = halt[1]
        snapshot = self.cell.scene.snapshot.seen_from(0) if self.cell.scene else None
        _, q, unknown = moment or self._now()
        return SceneView(self.cell, snapshot, self._catalog, q, unknown, refused=refused)

    def _apply_whole(self, read: Callable[[], SceneEdit], moment: _Moment) -> None:
        before, edit = self._view(moment), read()
        self._publish(before, editing.applied(before, edit))
        if edit.replaces_world:
            self._refusals.clear(moment.time)
        for step in editing.steps(edit):
            self._refusals.lift(step, moment.time)
            self._check_touch_links(before, step)

    def _apply_message(self, read: Callable[[], SceneEdit], moment: _Moment) -> None:
        edit = read()
        self._apply_each(editing.steps(edit), moment, edit.replaces_world)

    def _apply_each(
        self,
        steps: Iterable[Step],
        moment: _Moment,
        is_everything: bool = False,
    ) -> None:
        """Applies steps one by one, and then those earlier ones that may now succeed."""
        view = before = self._view(moment)
        # Robots must see the edits before they are let go, so the refusals change on a copy.
        refusals = self._refusals.copy()
        if is_everything:
            refusals.clear(moment.time)
        earlier = refusals.retries()
        for step in steps:
            view = self._try(view, step, refusals, moment.time)
        for step in earlier:
            if refusals.stands(step):
                view = self._try(view, step, refusals, moment.time)
        self._publish(before, editing.settled(view))
        self._refusals = refusals

    def _try(self, view: SceneView, step: Step, refusals: Refusals, sent_at: float) -> SceneView:
        try:
            view = step.apply(view)
        except MinkWarpError as error:
            if not refusals.stands(step):
                self._warn(f"The planning scene refused {step.subject}: {error}.")
            if not isinstance(error, Stays):
                refusals.note(step, error)
        else:
            refusals.lift(step, sent_at)
            self._check_touch_links(view, step)
        return view

    def _check_touch_links(self, view: SceneView, step: Step) -> None:
        if step.kind == ATTACHED and step.edit and (names := unknown_touch_links(view, step.edit)):
            self._warn(f"Of the touch links of {step.subject}, {choices(names):.200} are no links.")

    def _publish(self, before: SceneView, after: SceneView) -> None:
        self._catalog = after.catalog
        if self._placement and after.snapshot and after.snapshot is not before.snapshot:
            self._placement.adopt(after.snapshot, self.cell.fixed)
            self._placement.editor.announce()
        self._tended = self.cell.scene and self.cell.scene.snapshot
