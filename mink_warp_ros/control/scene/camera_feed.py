"""One sensor's messages: each waits until it can be placed, and then goes to the scene's worker."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial

from mink_warp_ros.control.scene.camera_timeout import CameraTimeout
from mink_warp_ros.control.scene.editor import SceneEditor
from mink_warp_ros.control.scene.joint_history import LENGTH, JointHistory
from mink_warp_ros.control.scene.placement import StampedFrame
from mink_warp_ros.control.scene.sightings import Reading, Sighting, View
from mink_warp_ros.control.status import Code
from mink_warp_ros.exceptions import InvalidFrame, MinkWarpError
from mink_warp_ros.runtime.workers import Build

_PATIENCE = 0.25  # Seconds for which a message waits for TF and joint states to reach its stamp.
_QUEUE = 2  # Messages that wait for the one before them. A newer one pushes the oldest out.


class _State(Enum):
    """What has become of the message whose turn it is."""

    DONE = auto()  # It is in use or was refused, or none has come.
    AWAITS_STAMP = auto()  # The poses and joint states of its stamp are about to arrive.
    AWAITS_KERNELS = auto()  # Those of the map, and of the robots' mask, are being compiled.
    READING = auto()  # The editor's worker has it.
    UNPLACED = auto()  # It needs a place for its frame, which may yet become known.


@dataclass(eq=False)
class _Message:
    """The arguments of `CameraFeed.receive`, and what has been found out about them."""

    look: Callable[[], View]
    stamp: int
    read: Callable[[], Reading]
    noun: str
    received_at: float
    sighting: Sighting | None = None


class CameraFeed:
    """Passes one sensor's messages on, and halts the robots while it cannot be relied on.

    Call its methods on the control loop's thread.

    Args:
        topic: Where its messages come from, in words for the status.
        use: Puts a reading into the scene, on the editor's worker.
        must_remember: Whether a message that cannot go into the map counts as not having come.

    Attributes:
        count: How many messages have been put to use.
        doubt: Why the last of them, though it is a sensor's, did not go into the map.
        is_current: Whether it streams, and halts no robot.
        lacks: What a message needs before it can be received. Robots wait while it is not empty.
    """

    def __init__(
        self,
        editor: SceneEditor,
        history: JointHistory,
        kernels: Build[None],
        topic: str,
        use: Callable[[Reading, Sighting], None],
        must_remember: bool,
    ) -> None:
        self.topic, self.count = topic, 0
        self.doubt = self.lacks = ""
        self.is_current = False
        self._editor, self._history, self._kernels = editor, history, kernels
        self._use, self._must_remember = use, must_remember
        self._robots = range(len(editor.controller.q))
        self._timeout = CameraTimeout(topic)
        self._waiting = deque[_Message](maxlen=_QUEUE)
        self._message: _Message | None = None
        self._state = _State.DONE
        self._refusal = ""
        # How often the map has been cleared: by now, and before the last message that it holds.
        self._clearings = self._refilled = 0

    @property
    def is_busy(self) -> bool:
        """Whether a further message would have to wait."""
        return self._state in (_State.AWAITS_STAMP, _State.READING)

    @property
    def is_reading(self) -> bool:
        return self._state is _State.READING

    def receive(
        self,
        frame: StampedFrame,
        look: Callable[[StampedFrame], View],
        read: Callable[[], Reading],
        noun: str = "cloud",
    ) -> None:
        """Takes a message. Call `advance` after it.

        Args:
            look: Returns the view for a frame, or raises `InvalidFrame`.
            read: Decodes it, on a worker, or raises `MinkWarpError`.
            noun: What the status calls it.
        """
        now = self._editor.controller.now()
        self._waiting.append(_Message(partial(look, frame), frame.stamp, read, noun, now))

    def advance(self, retry: bool) -> None:
        """Goes on with a message that waits. Call it after each tick, now and then with `retry`."""
        if (state := self._state) is _State.READING:
            return
        if self._waiting and state is not _State.AWAITS_STAMP:
            self._message = self._waiting.popleft()
        elif not (
            state is _State.AWAITS_STAMP
            or (state is _State.AWAITS_KERNELS and self._kernels.done())
            or (state is _State.UNPLACED and retry)
            or self._knows_more()
        ):
            return
        assert self._message
        self._start(self._message)

    def note_clearing(self, reads_again: bool) -> None:
        """Has the robots wait for a stream's next message, or for the last to be placed anew."""
        if (last := self._message) and reads_again and not self._waiting:
            again = _Message(last.look, last.stamp, last.read, last.noun, last.received_at)
            self._waiting.append(again)
        if self._timeout.is_streaming or self._waiting:
            self._clearings += 1

    def halt_robots(self, timeout: float | None, is_expected: bool) -> None:
        """Stops the robots, or lets them go. `CameraTimeout.status` explains the arguments."""
        noun = self._message.noun if self._message else "frame" if self._must_remember else "cloud"
        if self._refusal:
            code = Code.REJECTED
            sentence = (
                f"A {noun} on {self.topic} was refused: {self._refusal}. "
                "The robot waits for a good one."
            )
        elif self.lacks:
            code, sentence = Code.WAITING, f"Waiting for {self.lacks}."
        elif self._state is _State.AWAITS_KERNELS:
            code, sentence = Code.WAITING, self._kernels.waiting_message
        else:
            now, has_come = self._editor.controller.time, self._message is not None
            code, sentence = self._timeout.status(now, timeout, is_expected, has_come, noun)
            if sentence and self.doubt and self._must_remember:
                sentence += f" The last cannot go into the map: {self.doubt}."
            elif not sentence and self._refilled < self._clearings and timeout != 0:
                sentence = f"The map was cleared: waiting for a {noun} on {self.topic}."
        self._editor.halt(self.topic, sentence, code)
        self.is_current = not sentence and self._timeout.is_streaming

    def _knows_more(self) -> bool:
        """Whether a robot's first states have come, so that the last message can be masked."""
        sighting = self._message and self._message.sighting
        unmasked = (r for r, q in enumerate(sighting.states) if q is None) if sighting else ()
        return any(self._history.latest(robot) is not None for robot in unmasked)

    def _start(self, message: _Message) -> None:
        """Gives the message to the worker, unless it must wait for its stamp or for kernels."""
        try:
            if old := message.sighting:
                latest = self._history.latest
                states = [latest(r) if q is None else q for r, q in enumerate(old.states)]
                message.sighting = old._replace(states=states)
            elif sighting := self._sighting(message):
                message.sighting = sighting
            else:
                self._state = _State.AWAITS_STAMP
                return
            if not self._kernels.done():
                self._kernels.start()
                self._state = _State.AWAITS_KERNELS
                return
            self._state, sighting = _State.READING, message.sighting
            finish = partial(self._finish, message, self._clearings)
            self._editor.submit(lambda: self._use(message.read(), sighting), finish)
        except MinkWarpError as error:
            self._finish(message, self._clearings, error)

    def _sighting(self, message: _Message) -> Sighting | None:
        """Returns where all was at a message's stamp, or None while that is about to be known."""
        history, controller, view = self._history, self._editor.controller, message.look()
        now = history.clock()
        time = 1e-9 * message.stamp or now
        lags = [time - history.known_until(robot) for robot in self._robots]
        is_early = bool(message.stamp) and any(0.0 < lag < _PATIENCE for lag in lags)
        if (is_early or view.is_provisional) and controller.time < message.received_at + _PATIENCE:
            return None
        then = [history.at(r, time) if message.stamp else history.latest(r) for r in self._robots]
        longest = controller.settings.joint_state_timeout or math.inf
        unsure = frozenset(r for r in self._robots if then[r] is None or lags[r] > longest)
        doubt = ""
        if not -_PATIENCE < now - time < LENGTH:
            when = f"{abs(now - time):.3g} s {'behind' if now > time else 'ahead of'}"
            doubt = f"its stamp is {when} the node's clock (see 'use_sim_time')"
        elif view.is_provisional:
            doubt = "TF has not reached its stamp"
        elif len(unsure) == len(then):
            doubt = "there are no joint states of its time"
        states = [history.latest(robot) if q is None else q for robot, q in enumerate(then)]
        return Sighting(view, time if now - time < LENGTH else now, states, unsure, doubt)

    def _finish(self, message: _Message, clearings: int, error: Exception | None) -> None:
        if not error and (sighting := message.sighting):
            self.doubt = sighting.doubt if sighting.view.is_sensor else ""
            if not (self.doubt and self._must_remember):
                self._timeout.note_cloud(message.received_at)
                self._refilled = clearings
                self.count += 1
        self._refusal = (str(error) or repr(error)) if error else ""
        self._state = _State.UNPLACED if isinstance(error, InvalidFrame) else _State.DONE
