"""rviz's handles and their menu, on a real controller. The feedback is as rviz2 sends it."""

from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
from visualization_msgs.msg import InteractiveMarkerFeedback as Feedback

from evaluation.rigs.control_rig import pose_distance, shifted
from evaluation.rigs.cycle_rig import ARM, HOME, JOINTS
from evaluation.rigs.ik_client import pose_message
from evaluation.rigs.move_rig import LEFT, RIGHT, shared_rig, tool
from mink_warp_ros.nodes.core.frames import FrameLocator
from mink_warp_ros.nodes.messages.geometry import pose_fields
from mink_warp_ros.nodes.rviz import handles
from mink_warp_ros.nodes.rviz.plans import Plans

BASE = np.array([1.0, 0, 0, 0, 0.5, 0.0, 0.25])
STATES = {"rest & wait": dict(zip(JOINTS, HOME)), "open": {"finger": 0.04}}
PARK, MOVE = "Preview: drag the handle without the robot", "Move here by a planned path"


class Handle:
    """The tool's handle, in an rviz that is up to date. Poses are in the model's coordinates."""

    def __init__(self, rig):
        self.rig, controller = rig, rig.controller
        values = {"robots": None, "base_pose": BASE, "world_frame": "world", "use_tf": False}
        self.context = context = SimpleNamespace(
            controller=controller,
            robot_model=controller.robot_model,
            locator=FrameLocator(None, ARM, values, None),
            robots=[""],
            frames=["tool"],
            reach=2.0,
            moves=rig.moves,
            require_moves=lambda: rig.moves,
            previews={},
            workers=rig.workers,
            statuses=Mock(),
            loop=Mock(stop=controller.stop),
        )
        context.groups, self.plans = [context], Plans(context)
        self.proposal = self.plans.proposals[0]
        self.handles = handles.Handles(self, context, 0, self.proposal, STATES)
        self.run(0.1)

    def insert(self, marker, feedback_callback):
        self.marker, self._callback = marker, feedback_callback

    def setPose(self, name, pose):
        self.marker.pose = pose

    @property
    def pose(self):
        return shifted(np.array(pose_fields(self.marker.pose)), *-BASE[4:])

    def run(self, seconds):
        controller = self.rig.controller
        for _ in range(round(10 * seconds)):
            self.rig.run(0.1)
            targets = controller.targets()
            self.handles.follow(np.where(np.isnan(targets), controller.tips, targets)[0].tolist())
            self.plans.update()

    def report(self, event, pose, **fields):
        self.marker.pose = pose_message(np.float32(shifted(pose, *BASE[4:]))).pose
        place = {"header": self.marker.header, "pose": self.marker.pose}
        self._callback(Feedback(event_type=event, **place, **fields))

    def press(self, pose):
        self.report(Feedback.POSE_UPDATE, pose)
        self.report(Feedback.MOUSE_DOWN, pose)

    def gesture(self, first, *others):
        """The button goes down at the first pose, and up at the last."""
        self.press(first)
        for pose in (*others, last := (first, *others)[-1]):
            self.report(Feedback.POSE_UPDATE, pose)
        self.report(Feedback.MOUSE_UP, last)

    def titles(self):
        return {entry.title: entry.id for entry in self.marker.menu_entries}

    def choose(self, title):
        self.report(Feedback.MENU_SELECT, self.pose, menu_entry_id=self.titles()[title])
        self.run(0.5)

    def preview(self, pose):
        self.choose(PARK)
        self.gesture(self.pose, pose)
        self.run(0.5)
        return self.proposal.plan

    def target(self):
        self.rig.run(0.02)
        return self.rig.controller.targets()[0, 0]

    def has_not_moved(self):
        return abs(np.subtract(self.rig.arm.commands, LEFT)).max() < 1e-9


@pytest.fixture
def handle(monkeypatch):
    rig = shared_rig().reset()
    monkeypatch.setattr(handles, "time", SimpleNamespace(monotonic=lambda: rig.now))
    return Handle(rig)


def is_at(a, b):
    return (np.array(pose_distance(a, b)) < [1e-3, 1e-2]).all()


@pytest.mark.parametrize("q", [LEFT, RIGHT], ids=["at the tool", "where a slow rviz shows it"])
@pytest.mark.parametrize("tremble", [0.0, 0.006])
def test_a_click_moves_nothing(handle, q, tremble):
    handle.gesture(tool(q), shifted(tool(q), 0, tremble, 0))
    handle.run(0.5)
    assert np.isnan(handle.target()).all() and handle.has_not_moved()
    assert is_at(handle.pose, tool(LEFT))


def test_a_drag_is_followed_all_the_way_back_and_a_click_after_it_is_not(handle):
    handle.press(start := handle.pose)
    for dy in (0.1, 0.0, 0.05):
        handle.report(Feedback.POSE_UPDATE, pose := shifted(start, 0, dy, 0))
        assert is_at(handle.target(), pose)
    handle.report(Feedback.MOUSE_UP, pose)
    handle.gesture(tool(RIGHT))
    assert is_at(handle.target(), pose)


def test_a_turn_is_a_drag_even_after_a_long_press(handle):
    handle.press(handle.pose)
    handle.run(2)
    handle.report(Feedback.POSE_UPDATE, turned := tool(LEFT + 0.1 * np.eye(7)[6]))
    assert is_at(handle.target(), turned)


def test_a_click_after_a_drag_whose_end_was_lost_moves_nothing(handle):
    handle.press(handle.pose)
    handle.report(Feedback.POSE_UPDATE, shifted(handle.pose, 0, 0.1, 0))
    handle.rig.controller.stop()
    handle.run(1.5)
    handle.gesture(handle.pose)
    assert np.isnan(handle.target()).all()


def test_a_handle_whose_rviz_died_in_a_drag_follows_the_tool_again(handle):
    handle.press(handle.pose)
    handle.report(Feedback.POSE_UPDATE, shifted(handle.pose, 0, 0.1, 0))
    handle.rig.controller.stop()
    handle.run(5.5)
    assert is_at(handle.pose, tool(handle.rig.arm.position))


def test_a_preview_shows_ghosts_and_a_path_and_is_the_motion_that_runs(handle):
    handle.rig.scene.add_box("wall", [1, 0, 0, 0, 0.41, 0, 0.3], [0.15, 0.005, 0.3])
    plan = handle.preview(tool(RIGHT))
    assert set(ghosts := dict(handle.plans.ghosts(0))) == {"goal", "preview"}
    assert is_at(tool(ghosts["goal"]), tool(RIGHT))
    ((*_, end),) = handle.plans.lines(0)
    np.testing.assert_allclose([end.x, end.y, end.z], tool(RIGHT)[4:], atol=1e-3)
    handle.run(2.5)  # It is proved again, and stays.
    assert handle.proposal.plan is plan and handle.has_not_moved()

    handle.choose(MOVE)
    np.testing.assert_array_equal(handle.rig.moves.plans()[0].knots, plan.knots)
    assert set(dict(handle.plans.ghosts(0))) == {"goal"}
    handle.run(plan.duration + 1)
    assert is_at(tool(handle.rig.arm.position), tool(RIGHT)) and handle.rig.least_distance() > 0
    assert not [*handle.plans.lines(0), *handle.plans.ghosts(0), *handle.plans.sentences(0)]


def test_a_preview_goes_round_a_new_obstacle_or_says_why_it_cannot(handle):
    scene, plan = handle.rig.scene, handle.preview(tool(RIGHT))
    scene.add_sphere("ball", tool(plan.at(plan.duration / 2)[0][0])[4:], 0.05)
    handle.run(1.5)
    assert handle.proposal.plan and handle.proposal.plan is not plan
    scene.add_sphere("ball", tool(RIGHT)[4:], 0.05)
    handle.run(1.5)
    (sentence,) = handle.plans.sentences(0)
    assert "'ball'" in sentence and not dict(handle.plans.ghosts(0))
    scene.remove("ball")
    handle.run(1.5)
    assert handle.proposal.plan and handle.has_not_moved()


def test_a_preview_still_ends_at_the_handle_after_the_tool_has_changed(handle):
    handle.preview(tool(RIGHT))
    handle.rig.configure(offsets=((1.0, 0, 0, 0, 0, 0, 0.1),))
    handle.run(0.5)
    assert is_at(tool(handle.proposal.plan.knots[-1, 0]), shifted(tool(RIGHT), 0, 0, 0.1))


def test_a_plan_to_an_earlier_place_of_the_handle_is_never_run(handle):
    handle.preview(tool(RIGHT))
    handle.gesture(handle.pose, near := shifted(tool(LEFT), 0, 0, 0.05))
    handle.choose(MOVE)
    handle.run(1)
    assert is_at(tool(handle.rig.arm.position), near)


def test_a_named_state_is_previewed_at_the_chosen_speed_and_stop_ends_its_move(handle):
    assert "open" not in handle.titles()
    handle.choose("rest && wait")
    quick = handle.proposal.plan
    handle.choose("[ ] 10%")
    assert "[x] 10%" in handle.titles() and handle.proposal.plan.duration > 3 * quick.duration
    np.testing.assert_allclose(dict(handle.plans.ghosts(0))["goal"], HOME, atol=1e-6)
    assert is_at(handle.pose, tool(HOME)) and handle.has_not_moved()

    handle.choose(MOVE)
    handle.choose("Stop")
    stopped = handle.rig.arm.position.copy()
    handle.run(1)
    np.testing.assert_array_equal(handle.rig.arm.position, stopped)
    assert 0.02 < LEFT[0] - stopped[0] < 0.3 and handle.rig.speeds().max() < 0.1 * 2.18
    np.testing.assert_allclose(handle.proposal.plan.knots[0, 0], stopped, atol=1e-6)

    handle.choose("Follow the handle again")
    assert is_at(handle.pose, tool(stopped)) and not dict(handle.plans.ghosts(0))


def test_no_preview_stays_unchecked_once_nobody_shows_the_handles(handle):
    assert handle.preview(tool(RIGHT))
    handle.handles.leave()
    assert handle.proposal.poses and not handle.proposal.plan


def test_a_malformed_pose_is_refused_by_name(handle):
    handle.choose(PARK)
    handle.gesture(handle.pose, shifted(handle.pose, np.nan, 0, 0))
    handle.run(0.5)
    assert "NaN" in handle.context.statuses.reject.call_args.args[1]
    assert is_at(handle.pose, tool(LEFT)) and handle.has_not_moved()
