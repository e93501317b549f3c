"""A click on an rviz handle is no drag. The feedback is in the order that rviz2 sends it."""

from unittest.mock import Mock

import numpy as np
import pytest
from visualization_msgs.msg import InteractiveMarkerFeedback as Feedback

from evaluation.rigs.ik_client import pose_message
from mink_warp_ros.nodes.rviz.handles import Handles


class Handle:
    """The handle of a tool that is on its way along x, so that rviz may show it late."""

    def __init__(self):
        server, self.targets, tips = Mock(), [], np.eye(1, 7)[None]
        handles = Handles(
            Mock(),
            server,
            {(0, 0): "tool"},
            Mock(world_frame="world", in_world=lambda robot, pose: tuple(pose)),
            lambda: Mock(targets=np.full_like(tips, np.nan), tips=tips),
            lambda robot, frame, target: self.targets.append(target.pose.position.y),
        )
        for tips[0, 0, 4] in (0.1, 0.2, 0.3):
            handles._follow()
        self._callback = server.insert.call_args.kwargs["feedback_callback"]

    def gesture(self, x, *ys, turn=0.0):
        """The button goes down at the first y, and up at the last."""
        events = [(Feedback.POSE_UPDATE, y) for y in (*ys, ys[-1])]
        events.insert(1, (Feedback.MOUSE_DOWN, ys[0]))
        for number, (event, y) in enumerate([*events, (Feedback.MOUSE_UP, ys[-1])]):
            half = 0.5 * turn * (number > 1)
            pose = np.float32([np.cos(half), np.sin(half), 0, 0, x, y, 0])
            self._callback(Feedback(event_type=event, pose=pose_message(pose.tolist()).pose))


@pytest.mark.parametrize("x", [0.1, 0.3])
@pytest.mark.parametrize("ys", [[0.0], [0.0, 0.002]], ids=["still", "trembling"])
def test_a_click_sends_no_target(x, ys):
    handle = Handle()
    handle.gesture(x, *ys)
    assert not handle.targets


def test_a_drag_is_followed_all_the_way_back_and_a_click_after_it_is_not():
    handle = Handle()
    handle.gesture(0.3, 0.0, 0.125, 0.0, 0.25)
    handle.gesture(0.3, 0.25)
    assert handle.targets == [0.125, 0.0, 0.25, 0.25]


def test_a_turn_is_a_drag():
    handle = Handle()
    handle.gesture(0.3, 0.0, turn=0.1)
    assert handle.targets == [0.0]
