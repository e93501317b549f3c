"""Six-axis handles that drag the targets in rviz, where `interactive_markers` is installed."""

import math
import time
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseStamped
from rclpy.node import Node
from rclpy.qos import QoSProfile
from std_msgs.msg import Header
from visualization_msgs.msg import (
    InteractiveMarker,
    InteractiveMarkerControl,
    InteractiveMarkerFeedback,
    Marker,
)

from mink_warp_ros.control.moves.goal import Goal
from mink_warp_ros.control.moves.proposal import Proposal
from mink_warp_ros.exceptions import MinkWarpError
from mink_warp_ros.nodes.context import Context
from mink_warp_ros.nodes.features.goal_server import refuse
from mink_warp_ros.nodes.features.targets import aim_at_pose
from mink_warp_ros.nodes.messages.geometry import pose_fields, pose_to_msg, topic
from mink_warp_ros.nodes.messages.move_goal import read_poses
from mink_warp_ros.nodes.rviz import menu, shapes
from mink_warp_ros.planning.sequence.segments import ToPose
from mink_warp_ros.transforms import WxyzXyz

_LIVE, _PARKED = (1.0, 1.0, 1.0, 0.2), (0.2, 0.9, 0.9, 0.6)  # The colours of a handle's ball.
_CLICK = (0.01, 0.08)  # Metres and radians: about three pixels. Less is a click, and no drag.
_SETTLING = 0.3  # Seconds after the last feedback, in which its target has yet to show.
_PAUSE = 1.0  # Seconds with no feedback, after which a drag must begin anew. Its end may be lost.
_LOST = 5.0  # Seconds with no feedback, after which a handle that was held follows again.
_FEEDBACK_DEPTH = 100  # By default the server keeps one message, and would lose a press or a Stop.

# A control acts along its own x axis. These quaternions (wxyz) turn that onto x, y and z.
_AXES = {"x": (1, 0, 0, 0), "y": (0.5**0.5, 0, 0, 0.5**0.5), "z": (0.5**0.5, 0, -(0.5**0.5), 0)}


def _handle(name: str, world_frame: str, is_parked: bool) -> InteractiveMarker:
    ball = InteractiveMarkerControl(
        name="move",
        interaction_mode=InteractiveMarkerControl.MOVE_3D,
        markers=[shapes.marker(Marker.SPHERE, 0.09, _PARKED if is_parked else _LIVE)],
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
    """Tells a drag of one handle from a click, for which rviz also reports a pose.

    A drag is measured from where the button went down, since a slow rviz may show the handle at
    any pose that it has ever had.
    """

    def __init__(self) -> None:
        self._rest: WxyzXyz | None = None  # While the button is down: where the handle last was.
        self._is_dragged = False
        self._heard_at = -math.inf

    @property
    def is_held(self) -> bool:
        """Whether the handle is the user's to move, and not the node's."""
        return time.monotonic() < self._heard_at + (_SETTLING if self._rest is None else _LOST)

    def release(self) -> None:
        self._rest, self._is_dragged = None, False

    def is_drag(self, feedback: InteractiveMarkerFeedback) -> bool:
        """Takes note of any feedback. Returns whether it is a pose to which the user dragged."""
        pose, event = pose_fields(feedback.pose), feedback.event_type
        if event == InteractiveMarkerFeedback.KEEP_ALIVE:
            return False
        now, before = time.monotonic(), self._heard_at
        self._heard_at = now
        if event != InteractiveMarkerFeedback.POSE_UPDATE:
            self.release()
            if event == InteractiveMarkerFeedback.MOUSE_DOWN:
                self._rest = pose
        elif self._rest is not None:
            goes_on = self._is_dragged and now < before + _PAUSE
            self._is_dragged = goes_on or not _is_near(pose, self._rest)
            self._rest = pose if self._is_dragged else self._rest
        return self._is_dragged


def _is_near(a: WxyzXyz, b: WxyzXyz) -> bool:
    cosine = abs(np.dot(a[:4], b[:4]))
    return math.dist(a[4:], b[4:]) < _CLICK[0] and cosine > math.cos(0.5 * _CLICK[1])


class Handles:
    """The handles of one robot or group: one for each frame.

    A handle that nobody holds follows its target, or its tool while there is no target, so that
    taking hold of it never sends the arm back to where the handle was left. While the `proposal`
    has a goal the handles are *parked*: they show and edit that goal, and move no robot.

    Args:
        proposal: None where no move can be made. The menu then has only Stop.
        states: The model's named states. Those with joints of this robot are offered.
    """

    def __init__(
        self,
        server: Any,
        context: Context,
        robot: int,
        proposal: Proposal | None,
        states: Mapping[str, Mapping[str, float]],
    ) -> None:
        self._server, self._context, self._robot, self._proposal = server, context, robot, proposal
        joints = context.robot_model.joints
        own = {name: {j: state[j] for j in joints if j in state} for name, state in states.items()}
        self._states = {name: state for name, state in own.items() if state}
        self._grips = [_Grip() for _ in context.frames]
        self._poses: dict[str, WxyzXyz] = {}  # By frame, in the model's coordinates.
        self._sent: dict[int, WxyzXyz] = {}  # In the world frame. It lacks a handle that is due.

    def follow(self, poses: Sequence[Sequence[float]]) -> None:
        """Updates the preview and the handles, given each frame's target or else its pose."""
        context, proposal = self._context, self._proposal
        if proposal:
            proposal.update(context.controller.time)
        parked = proposal.poses if proposal else {}
        self._poses = parked or dict(zip(context.frames, map(tuple, poses)))
        for index, frame in enumerate(context.frames):
            if self._grips[index].is_held or not math.isfinite(sum(self._poses[frame])):
                continue
            name = topic(context.robots[self._robot], frame)
            pose = context.locator.in_world(self._robot, self._poses[frame])
            if index not in self._sent:
                self._insert(index, name, pose)
            elif pose != self._sent[index]:
                self._server.setPose(name, pose_to_msg(pose))
            self._sent[index] = pose

    def leave(self) -> None:
        """Notes that no rviz shows the handles. None is held, and no preview is kept true."""
        for grip in self._grips:
            grip.release()
        if self._proposal:
            self._proposal.drop_plan()

    def _insert(self, index: int, name: str, pose: WxyzXyz) -> None:
        proposal = self._proposal
        is_parked = bool(proposal and proposal.poses)
        handle = _handle(name, self._context.locator.world_frame, is_parked)
        handle.pose, handle.menu_entries = pose_to_msg(pose), [menu.stop_entry()]
        if proposal:
            entries = menu.move_entries(is_parked, proposal.speed, list(self._states))
            handle.menu_entries.extend(entries)
        self._server.insert(handle, feedback_callback=partial(self._on_feedback, index))

    def _on_feedback(self, index: int, feedback: InteractiveMarkerFeedback) -> None:
        context, proposal = self._context, self._proposal
        is_drag = self._grips[index].is_drag(feedback)
        is_choice = feedback.event_type == InteractiveMarkerFeedback.MENU_SELECT
        shown = PoseStamped(header=feedback.header, pose=feedback.pose)
        if index in self._sent:
            self._sent[index] = ()  # Forces a redraw, so a refused drag snaps back.
        try:
            if is_choice and feedback.menu_entry_id == menu.STOP:
                for each in context.groups:
                    each.loop.stop()
            elif is_choice and proposal:
                self._choose(feedback.menu_entry_id, proposal, index, shown)
            elif is_drag and proposal and proposal.poses:
                proposal.aim(proposal.poses | self._read(index, shown))
            elif is_drag:
                aim_at_pose(context, self._robot, index, shown)
        except MinkWarpError as error:
            refuse(context, self._robot, error)

    def _choose(self, entry: int, proposal: Proposal, index: int, shown: PoseStamped) -> None:
        if entry == menu.MOVE_HERE:
            self._move(proposal, self._read(index, shown))
            return
        if entry == menu.PARK:
            proposal.aim(self._poses | self._read(index, shown))
        elif entry == menu.FOLLOW:
            proposal.withdraw()
        elif entry in menu.SPEEDS:
            proposal.set_speed(menu.SPEEDS[entry])
        elif state := dict(enumerate(self._states.values(), menu.FIRST_STATE)).get(entry):
            context = self._context
            q, joints = context.controller.q[self._robot], context.robot_model.joints
            here = q[context.robot_model.addresses]
            positions = np.array([state.get(name, x) for name, x in zip(joints, here)])
            proposal.aim(context.require_moves().planner.tool_poses(q, positions), state)
        self._sent.clear()  # The menus have changed.

    def _move(self, proposal: Proposal, here: dict[str, WxyzXyz]) -> None:
        """Moves to where rviz shows the handle: along the preview, if that leads there."""
        context = self._context
        moves, now = context.require_moves(), context.controller.now()
        if not proposal.poses:
            moves.start(self._robot, Goal([ToPose(here)], proposal.speed), now)
        else:
            if not all(_is_near(pose, proposal.poses[frame]) for frame, pose in here.items()):
                proposal.aim(proposal.poses | here)
            proposal.run(now)
        context.loop.accepted(self._robot, hurry=False)

    def _read(self, index: int, shown: PoseStamped) -> dict[str, WxyzXyz]:
        return read_poses(self._context, self._robot, [shown], index)[0]


def make_server(node: Node) -> Any:
    """Returns the server of `~/handles`, or None where `interactive_markers` is not installed."""
    try:
        from interactive_markers import InteractiveMarkerServer
    except ImportError:
        return None
    return InteractiveMarkerServer(
        node, "~/handles", feedback_sub_qos=QoSProfile(depth=_FEEDBACK_DEPTH)
    )
