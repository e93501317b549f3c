"""`~/obstacles`: markers that add, move and remove obstacles.

One message of a few primitives is applied between two ticks. A long message, a mesh, a burst or an
edit of a large scene goes to the editor's worker, and robots wait meanwhile if it brings an
obstacle that they do not know yet.
"""

import math
import time
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

from rclpy.qos import QoSProfile
from rclpy.serialization import deserialize_message
from visualization_msgs.msg import Marker, MarkerArray

from mink_warp_ros.collision.obstacles import FEW_OBSTACLES
from mink_warp_ros.control.status import Code
from mink_warp_ros.exceptions import InvalidArgument, InvalidFrame, MinkWarpError
from mink_warp_ros.nodes.context import Context
from mink_warp_ros.nodes.core.obstacle_frames import Place
from mink_warp_ros.nodes.core.scene_updates import MOST_WAITING, SceneEditor
from mink_warp_ros.nodes.core.subscription import AnyQosSubscription
from mink_warp_ros.nodes.messages.geometry import pose_fields
from mink_warp_ros.nodes.messages.marker_to_shape import LISTS, PRIMITIVES, add_marker
from mink_warp_ros.transforms import checked

MAX_MARKERS = 10_000  # in one message
_SHORT = 16_000  # bytes of a message that is read between two ticks: about 60 markers
_LATE = 0.5  # s for which robots may go on while known obstacles are being updated
_BACKLOG = 2**26  # bytes of waiting messages, beyond which one more is lost
_MOST_REFUSED = 10_000  # that are remembered one by one
_UNLISTED = ("", math.inf)  # stands for markers whose names are not known, or not remembered
_REMOVALS = (Marker.DELETE, Marker.DELETEALL)

_Key = tuple[str, float]  # a marker's ns and id


@dataclass
class _Waiting:
    """A message that the worker has not finished."""

    received_at: float
    adds_obstacle: bool
    size: int
    losses: int  # of messages before it


class ObstacleMarkerTopic:
    """Applies each marker on its own. While one stands refused, every robot is kept stopped."""

    def __init__(self, context: Context) -> None:
        self._context, node = context, context.node
        self._present: set[_Key] = set()
        self._refused: dict[_Key, str] = {}
        self._unplaced: dict[_Key, Marker] = {}  # whose frame may yet become known, at their stamp
        self._waiting, self._long_brought_news = deque[_Waiting](), True
        self._losses = 0
        self._has_time = True  # to apply a message before the next tick
        if editor := context.editor:
            self._placer = context.placer
        callback = partial(self._on_markers, editor) if editor else self._refuse
        # The middleware silently drops what its queue cannot hold, so that is as long as ours.
        qos = QoSProfile(depth=MOST_WAITING)
        self._inbox = AnyQosSubscription(node, MarkerArray, "~/obstacles", callback, qos, raw=True)
        context.loop.after_tick.append(self._after_tick)
        self._halt_robots()

    def _after_tick(self) -> None:
        self._has_time = True
        if self._inbox.look() and (editor := self._context.editor):
            self._retry(editor)
        self._halt_robots()

    def _refuse(self, data: bytes) -> None:
        """Without a scene, every obstacle stands refused until it is deleted."""
        for marker in deserialize_message(data, MarkerArray).markers:
            if _removes(marker):
                for key in self._named_by(marker):
                    self._refused.pop(key, None)
            else:
                self._note_refusal(marker, self._context.no_scene.rstrip("."))
        self._halt_robots()

    def _retry(self, editor: SceneEditor) -> None:
        """A marker may come before the joint states or the transforms that place it."""
        if self._unplaced and editor.is_idle:
            editor.submit(
                lambda: self._apply(editor, [*self._unplaced.values()][:MAX_MARKERS], self._losses),
                lambda _: None,
            )

    def _on_markers(self, editor: SceneEditor, data: bytes) -> None:
        is_short = len(data) <= _SHORT
        markers = deserialize_message(data, MarkerArray).markers if is_short else []
        has_time = self._has_time and editor.is_idle and len(self._present) <= FEW_OBSTACLES
        if is_short and _are_quick(markers) and has_time:
            self._has_time = False
            self._apply(editor, markers, self._losses)
            editor.wake_robots()
        else:
            is_prompt = _are_quick(markers) and not self._waiting  # It is applied in milliseconds.
            news = not is_prompt and self._has_news(markers)
            news = news if is_short else self._long_brought_news
            backlog = sum(each.size for each in self._waiting.copy())
            self._waiting.append(entry := _Waiting(time.monotonic(), news, len(data), self._losses))
            try:
                if backlog > _BACKLOG:
                    raise MinkWarpError("busy")
                editor.submit(partial(self._read, editor, data, entry), self._finish)
            except MinkWarpError:
                self._waiting.pop()
                self._losses += 1
                self._refused[_UNLISTED] = "messages came faster than they could be read"
        self._halt_robots()

    def _read(self, editor: SceneEditor, data: bytes, entry: _Waiting) -> None:
        markers = deserialize_message(data, MarkerArray).markers
        if len(data) > _SHORT:  # The next long message is taken to be like this one.
            entry.adds_obstacle = self._long_brought_news = self._has_news(markers)
        self._apply(editor, markers, entry.losses)

    def _finish(self, error: BaseException | None) -> None:
        if error:
            self._refused[_UNLISTED] = f"a message could not be read: {error!r:.200}"
        self._waiting.popleft()

    def _has_news(self, markers: list[Marker]) -> bool:
        added = {(m.ns, m.id) for m in markers if not _removes(m)}
        return not added <= self._present

    def _halt_robots(self) -> None:
        waiting, late = self._waiting.copy(), time.monotonic() - _LATE
        code, sentence = Code.REJECTED, ""
        if refused := self._refused.copy():
            key, cause = next(iter(refused.items()))
            more = f" So were {len(refused) - 1} more." * (len(refused) > 1)
            sentence = (
                f"Obstacles were lost: {cause}. The robot stays stopped until a DELETEALL."
                if key == _UNLISTED
                else f"Obstacle '{_name(key):.100}' was refused: {cause}.{more} "
                "The robot stays stopped until that is replaced or deleted."
            )
        elif self._inbox.expects_latched or any(
            entry.adds_obstacle or entry.received_at < late for entry in waiting
        ):
            code, sentence = Code.WAITING, "Waiting for obstacles to be read."
        self._context.controller.halt("obstacles", sentence, code)

    def _apply(self, editor: SceneEditor, markers: list[Marker], losses: int) -> None:
        scene, frames = editor.scene, dict[tuple, list[Place]]()
        before, mended = scene.obstacles, dict[_Key, Marker | None]()  # None: it was removed
        last = {(m.ns, m.id): i for i, m in enumerate(markers) if m.action not in _REMOVALS}
        with scene.edit():
            for index, marker in enumerate(markers):
                try:
                    if _removes(marker):
                        later = (key for key, i in last.items() if i > index)
                        mended |= dict.fromkeys(self._delete(marker, later))
                    elif len(markers) > MAX_MARKERS:
                        raise InvalidArgument(f"a message may hold {MAX_MARKERS} markers at most")
                    else:
                        mended[self._add(editor, marker, frames)] = marker
                except MinkWarpError as error:
                    mended.pop(key := self._note_refusal(marker, str(error)), None)
                    self._unplaced.pop(key, None)
                    if isinstance(error, InvalidFrame) and key != _UNLISTED:
                        self._unplaced[key] = marker
        if losses != self._losses:  # A DELETEALL does not make up for a message that followed it.
            mended.pop(_UNLISTED, None)
        # Only now, since robots see the edits when the block ends.
        for key, added in mended.items():
            self._refused.pop(key, None)
            self._unplaced.pop(key, None)
            if added and self._placer.is_provisional(_name(key)):
                self._unplaced[key] = added
        if scene.obstacles != before:  # A repeated message wakes no robot.
            editor.announce(streamed=not _are_quick(markers))

    def _note_refusal(self, marker: Marker, cause: str) -> _Key:
        key: _Key = marker.ns, marker.id
        if key not in self._refused and len(self._refused) >= _MOST_REFUSED:
            key = _UNLISTED
        self._refused[key] = cause
        return key

    def _named_by(self, removal: Marker) -> set[_Key]:
        if removal.action == Marker.DELETEALL:
            return {k for k in self._present.union(self._refused) if removal.ns in ("", k[0])}
        return {(removal.ns, removal.id)}

    def _delete(self, marker: Marker, later: Iterable[_Key]) -> set[_Key]:
        """A DELETEALL spares what the message adds `later`, so that keeps its allowed contacts."""
        gone, spared = self._named_by(marker), set[_Key]()
        if marker.action == Marker.DELETEALL:
            spared = {key for key in gone & self._present if self._placer.is_grasped(_name(key))}
            spared.update(later)
        for key in (gone & self._present) - spared:
            self._present.remove(key)
            self._placer.remove(_name(key))
        return gone

    def _add(self, editor: SceneEditor, marker: Marker, frames: dict[tuple, list[Place]]) -> _Key:
        """`frames` holds those that the message's earlier markers were found in."""
        if marker.action not in (Marker.ADD, Marker.MODIFY):
            raise InvalidArgument("its action must be ADD, DELETE or DELETEALL")
        key, pose, header = (marker.ns, marker.id), checked(pose_fields(marker.pose)), marker.header
        frame = header.frame_id, header.stamp.sec, header.stamp.nanosec, marker.frame_locked
        if frame not in frames:
            frames[frame] = self._placer.find(header, marker.frame_locked)
        add = partial(add_marker, editor.scene, _name(key), marker)
        self._placer.put(_name(key), frames[frame], pose, add)
        self._present.add(key)
        return key


def _are_quick(markers: list[Marker]) -> bool:
    return all(marker.type in PRIMITIVES or marker.action in _REMOVALS for marker in markers)


def _removes(marker: Marker) -> bool:
    """A list of nothing does too: a camera's pipeline sends that when it sees nothing."""
    return marker.action in _REMOVALS or (marker.type in LISTS and not marker.points)


def _name(key: _Key) -> str:
    return f"{key[0]}/{key[1]}"
