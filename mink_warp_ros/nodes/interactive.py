"""Six-axis handles that drag the targets in rviz, where `interactive_markers` is installed."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseStamped
from rclpy.node import Node
from std_msgs.msg import Header
from visualization_msgs.msg import (
    InteractiveMarker,
    InteractiveMarkerControl,
    InteractiveMarkerFeedback,
    Marker,
)

from mink_warp_ros.control.poses import WxyzXyz, compose
from mink_warp_ros.nodes import marker_shapes as shapes
from mink_warp_ros.nodes.convert import pose_to_msg
from mink_warp_ros.nodes.markers import Snapshot

NAMESPACE = "~/handles"
_PERIOD = 0.1  # s
_HELD = 1.0  # s for which the node does not move a handle after the user has touched it

# A control acts along its own x axis. These quaternions (wxyz) turn that onto x, y and z.
_AXES = {"x": (1, 0, 0, 0), "y": (0.5**0.5, 0, 0, 0.5**0.5), "z": (0.5**0.5, 0, -(0.5**0.5), 0)}

OnTarget = Callable[[int, int, PoseStamped], None]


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


class Handles:
    """One handle per robot and frame.

    A handle that nobody holds follows its target, or its tip while there is no target, so that
    taking hold of it never sends the arm back to where the handle was left. `base_poses` is read
    each time, since TF changes it in place.
    """

    def __init__(
        self,
        node: Node,
        server: Any,
        names: dict[tuple[int, int], str],
        base_poses: np.ndarray,
        world_frame: str,
        snapshot: Callable[[], Snapshot],
        on_target: OnTarget,
    ) -> None:
        self._server, self._names = server, names
        self._bases, self._world_frame = base_poses, world_frame
        self._snapshot, self._on_target = snapshot, on_target
        self._poses: dict[tuple[int, int], WxyzXyz] = {}
        self._held_until = dict.fromkeys(names, 0.0)
        node.create_timer(_PERIOD, self._follow)

    def _follow(self) -> None:
        if not self._server.update_pub.get_subscription_count():
            return
        snapshot, now = self._snapshot(), time.monotonic()
        poses = np.where(np.isnan(snapshot.targets), snapshot.tips, snapshot.targets)
        for key, name in self._names.items():
            if now < self._held_until[key] or not np.isfinite(poses[key]).all():
                continue
            pose = compose(self._bases[key[0]].tolist(), poses[key].tolist())
            if key not in self._poses:
                handle = _handle(name, self._world_frame)
                handle.pose = pose_to_msg(pose)
                self._server.insert(handle, feedback_callback=partial(self._on_feedback, key))
            elif pose != self._poses[key]:
                self._server.setPose(name, pose_to_msg(pose))
            self._poses[key] = pose
        self._server.applyChanges()

    def _on_feedback(self, key: tuple[int, int], feedback: InteractiveMarkerFeedback) -> None:
        self._held_until[key] = time.monotonic() + _HELD
        if feedback.event_type == InteractiveMarkerFeedback.POSE_UPDATE:
            self._poses[key] = ()  # Forces a redraw, so a refused drag snaps back.
            self._on_target(*key, PoseStamped(header=feedback.header, pose=feedback.pose))


def attach_handles(
    node: Node,
    robots: Sequence[str],
    frames: Sequence[str],
    base_poses: np.ndarray,
    world_frame: str,
    snapshot: Callable[[], Snapshot],
    on_target: OnTarget,
) -> Handles | None:
    """Serves handles under `~/handles`, or returns None without `interactive_markers`.

    A drag calls `on_target(robot, frame, pose)`, with indices into `robots` and `frames`.
    """
    try:
        from interactive_markers import InteractiveMarkerServer
    except ImportError:
        return None
    names = {
        (r, f): f"{robot}/{frame}".lstrip("/")
        for r, robot in enumerate(robots)
        for f, frame in enumerate(frames)
    }
    server = InteractiveMarkerServer(node, NAMESPACE)
    return Handles(node, server, names, base_poses, world_frame, snapshot, on_target)
