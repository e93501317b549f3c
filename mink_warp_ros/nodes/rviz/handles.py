"""Six-axis handles that drag the targets in rviz, where `interactive_markers` is installed."""

import math
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from geometry_msgs.msg import Pose, PoseStamped
from rclpy.node import Node
from std_msgs.msg import Header
from visualization_msgs.msg import (
    InteractiveMarker,
    InteractiveMarkerControl,
    InteractiveMarkerFeedback,
    Marker,
    MenuEntry,
)

from mink_warp_ros.nodes.core.frames import FrameLocator
from mink_warp_ros.nodes.messages.geometry import pose_fields, pose_to_msg
from mink_warp_ros.nodes.rviz import shapes
from mink_warp_ros.nodes.rviz.robot_markers import RobotView
from mink_warp_ros.transforms import WxyzXyz

_PERIOD = 0.1  # Seconds between two updates of the handles.
_HELD = 1.0  # Seconds for which the node does not move a handle after the user has touched it.
_CLICK = (0.003, 0.02)  # Metres and radians. A handle that moves less is clicked, and not dragged.
_SHOWN = 50  # Recent poses of a handle that are kept. A slow rviz may be showing any of them.

# A control acts along its own x axis. These quaternions (wxyz) turn that onto x, y and z.
_AXES = {"x": (1, 0, 0, 0), "y": (0.5**0.5, 0, 0, 0.5**0.5), "z": (0.5**0.5, 0, -(0.5**0.5), 0)}

OnTarget = Callable[[int, int, PoseStamped], None]

MOVE_HERE, TOGGLE = 1, 2  # The ids of a handle's menu entries.


def _menu(is_parked: bool) -> list[MenuEntry]:
    toggle = "Follow the handle again" if is_parked else "Drag the handle without the robot"
    titles = {MOVE_HERE: "Move here by a planned path", TOGGLE: toggle}
    return [MenuEntry(id=number, title=title) for number, title in titles.items()]


def _handle(name: str, world_frame: str) -> InteractiveMarker:
    ball = InteractiveMarkerControl(
        name="move",
        interaction_mode=InteractiveMarkerControl.MOVE_3D,
        markers=[shapes.marker(Marker.SPHERE, 0.09, (1, 1, 1, 0.2))],
        always_visible=True,
    )
    modes = {
        "move": InteractiveMarkerControl.MOVE_AXIS,
        "rotate": InteractiveMarkerControl.ROTATE_AXIS,
    }
    axes = [
        InteractiveMarkerControl(
            name=f"{verb}_{axis}",
            interaction_mode=mode,
            orientation=pose_to_msg((*wxyz, 0, 0, 0)).orientation,
        )
        for axis, wxyz in _AXES.items()
        for verb, mode in modes.items()
    ]
    header = Header(frame_id=world_frame)
    return InteractiveMarker(header=header, name=name, scale=0.2, controls=[ball, *axes])


class _Grip:
    """Tells a drag of one handle from a click, for which rviz also reports a pose."""

    def __init__(self) -> None:
        self.held_until = 0.0
        self._is_dragged = False
        self.shown = deque[WxyzXyz](maxlen=_SHOWN)

    def is_drag(self, feedback: InteractiveMarkerFeedback) -> bool:
        """Takes note of any feedback. Returns whether it is a pose to which the user dragged."""
        now = time.monotonic()
        pose, event = pose_fields(feedback.pose), feedback.event_type
        self._is_dragged &= now < self.held_until
        self.held_until = now + _HELD
        if event == InteractiveMarkerFeedback.POSE_UPDATE:
            self._is_dragged |= not any(_is_near(pose, shown) for shown in self.shown)
            return self._is_dragged
        if event != InteractiveMarkerFeedback.KEEP_ALIVE:
            self._is_dragged = False
            self.shown.append(pose)
        return False


def _is_near(a: WxyzXyz, b: WxyzXyz) -> bool:
    cosine = abs(np.dot(a[:4], b[:4]))
    return math.dist(a[4:], b[4:]) < _CLICK[0] and cosine > math.cos(0.5 * _CLICK[1])


class Handles:
    """One handle per robot and frame.

    A handle that nobody holds follows its target, or its tip while there is no target, so that
    taking hold of it never sends the arm back to where the handle was left.

    Args:
        names: The handles' names, by the indices of their robot and frame.
        on_target: Is called with those indices and the pose, during a drag.
        on_move: Is called likewise from the handle's menu, which exists only with this. The menu
            can also *park* a handle, which then stays where it is dragged, and moves no robot.
    """

    def __init__(
        self,
        node: Node,
        server: Any,
        names: dict[tuple[int, int], str],
        locator: FrameLocator,
        snapshot: Callable[[], RobotView],
        on_target: OnTarget,
        on_move: OnTarget | None = None,
    ) -> None:
        self._server = server
        self._names = names
        self._locator = locator
        self._snapshot = snapshot
        self._on_target = on_target
        self._on_move = on_move
        self._parked: set[tuple[int, int]] = set()
        self._poses: dict[tuple[int, int], WxyzXyz] = {}
        self._grips = {key: _Grip() for key in names}
        node.create_timer(_PERIOD, self._follow)

    def _follow(self) -> None:
        if not self._server.update_pub.get_subscription_count():
            return
        snapshot = self._snapshot()
        now = time.monotonic()
        poses = np.where(np.isnan(snapshot.targets), snapshot.tips, snapshot.targets)
        for key, name in self._names.items():
            held = now < self._grips[key].held_until or key in self._parked
            if held or not np.isfinite(poses[key]).all():
                continue
            pose = self._locator.in_world(key[0], poses[key].tolist())
            if key not in self._poses:
                self._insert(key, pose_to_msg(pose))
            elif pose != self._poses[key]:
                self._server.setPose(name, pose_to_msg(pose))
            self._poses[key] = pose
            self._grips[key].shown.append(pose)
        self._server.applyChanges()

    def _insert(self, key: tuple[int, int], pose: Pose) -> None:
        handle = _handle(self._names[key], self._locator.world_frame)
        handle.pose = pose
        handle.menu_entries = _menu(key in self._parked) if self._on_move else []
        self._server.insert(handle, feedback_callback=partial(self._on_feedback, key))

    def _on_feedback(self, key: tuple[int, int], feedback: InteractiveMarkerFeedback) -> None:
        is_drag = self._grips[key].is_drag(feedback)
        target = PoseStamped(header=feedback.header, pose=feedback.pose)
        if feedback.event_type == InteractiveMarkerFeedback.POSE_UPDATE:
            self._poses[key] = ()  # Forces a redraw, so a refused drag snaps back.
            if is_drag and key not in self._parked:
                self._on_target(*key, target)
        elif feedback.event_type == InteractiveMarkerFeedback.MENU_SELECT and self._on_move:
            if feedback.menu_entry_id == MOVE_HERE:
                self._on_move(*key, target)
            elif feedback.menu_entry_id == TOGGLE:
                self._parked ^= {key}
                self._insert(key, feedback.pose)


def make_server(node: Node) -> Any:
    """Returns the server of `~/handles`, or None where `interactive_markers` is not installed."""
    try:
        from interactive_markers import InteractiveMarkerServer
    except ImportError:
        return None
    return InteractiveMarkerServer(node, "~/handles")
