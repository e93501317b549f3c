"""What a slow rviz shows converges to the truth. Time is simulated, and rviz is a model."""

from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
from geometry_msgs.msg import Point
from visualization_msgs.msg import Marker

import mink_warp_ros as mw
from evaluation.oracles.rviz_display import MarkerDisplay
from mink_warp_ros.nodes.core.frames import FrameLocator
from mink_warp_ros.nodes.rviz import refresh
from mink_warp_ros.nodes.rviz.refresh import LIFETIME, Turns
from mink_warp_ros.nodes.rviz.robot_markers import RATE, Remarks, RobotMarkers, RobotView

ARM = mw.load_model()
POSE = [1.0, 0, 0, 0, 0.4, 0, 0.3]


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """The node's steady clock. It stands, so drawing takes no time."""
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(refresh, "time", clock)
    return clock


class Screen:
    """An rviz that draws a frame for every `period` messages, and so drops the others."""

    def __init__(self, period):
        self.display, self._period, self._messages = MarkerDisplay("world"), period, 0
        self.scene = mw.CollisionScene(ARM)

    def start_node(self, robots=("",)):
        count, node = len(robots), Mock()
        self.remarks, self.targets = Remarks(), np.full((count, 1, 7), np.nan)
        q, tips = np.tile(ARM.qpos0, (count, 1)), np.tile(POSE, (count, 1, 1))
        self.tips = tips
        view = RobotView(q, tips, self.targets, [[0]] * count, lambda _: self.remarks)
        values = {"robots": robots, "base_pose": None, "world_frame": "world", "use_tf": False}
        publisher = node.create_publisher.return_value
        publisher.get_subscription_count.return_value = 1
        publisher.publish = self._receive
        locator = FrameLocator(node, ARM, values, None)
        self.markers = RobotMarkers(node, locator, lambda: view, self.scene, Mock())
        self.publish = dict(call.args for call in node.create_timer.call_args_list)[1 / RATE]
        return self

    def _receive(self, message):
        self.last = message
        self.display.receive(message)

    def run(self, seconds, each_frame=lambda: None):
        for _ in range(round(seconds * RATE)):
            self.publish()
            self._messages += 1
            if each_frame and self._messages % self._period == 0:
                self.display.frame(self._messages / RATE)
                each_frame()

    def add_balls(self, count):
        for number in range(count):
            self.scene.add_sphere(f"ball{number}", [2.0, number, 0.0], 0.1)

    def balls(self):
        return sorted(round(m.pose.position.y) for m in self.display.group("obstacles"))

    def namespaces(self):
        return {namespace for namespace, _ in self.display.markers}


@pytest.mark.parametrize("period", [1, 5, 20])
def test_what_is_gone_leaves_the_screen_and_then_costs_no_traffic(period):
    screen = Screen(period).start_node()
    screen.add_balls(11)
    screen.targets[:] = POSE
    line, ghosts = [Point(), Point(x=1.0)], {"goal": ARM.qpos0 + 0.1}
    screen.remarks = Remarks(["It has failed."], (), [line], ghosts)
    screen.run(2)
    assert screen.namespaces() == {"robot", "obstacles", "targets", "path", "goal", "status"}

    screen.targets[:], screen.remarks = np.nan, Remarks()
    for number in range(10):
        screen.scene.remove(f"ball{number}")
        screen.run(1 / RATE)
    screen.run(2.0)  # This is less than a lifetime.
    assert screen.balls() == [10]
    screen.run(2.0)
    assert screen.namespaces() == {"robot", "obstacles"}
    assert all(marker.action == Marker.ADD for marker in screen.last.markers)


@pytest.mark.parametrize("is_frozen", [False, True], ids=["slow", "frozen over the restart"])
def test_a_restart_leaves_nothing_of_the_earlier_node(is_frozen):
    screen = Screen(5).start_node(["old"])
    screen.targets[:] = POSE
    screen.run(1)
    assert "old/targets" in screen.namespaces()
    screen.publish = lambda: None
    screen.run(2.5)  # rviz empties its queue.
    screen.start_node()
    if is_frozen:
        screen.run(1, each_frame=None)
    screen.run(LIFETIME if is_frozen else 0.25)
    assert screen.namespaces() == {"robot"}
    screen.publish = lambda: None
    screen.run(LIFETIME + 3)
    assert not screen.namespaces()


def test_a_node_that_ends_takes_a_large_scene_off_a_slow_screen():
    screen = Screen(5).start_node()
    screen.add_balls(300)
    screen.run(2)
    assert screen.balls()
    screen.markers.wipe()
    screen.publish = lambda: None
    screen.run(2.5)  # rviz empties its queue. The balls would last 30 s.
    assert not screen.namespaces()


@pytest.mark.parametrize(("cost", "count"), [(0.005, 200), (0.06, 25), (0.3, 13)])
def test_a_starved_node_draws_less_often(clock, cost, count):
    times = []

    def draw():
        times.append(clock.now)
        clock.now += cost

    on_timer = refresh.sparingly(draw, lambda: None)
    for turn in range(round(10 * RATE)):
        clock.now = max(clock.now, turn / RATE)
        on_timer()
    assert len(times) == pytest.approx(count, abs=2) and np.diff(times).max() < LIFETIME / 3


def test_a_trail_keeps_the_corners_that_were_passed_between_two_messages(clock):
    screen = Screen(1).start_node()
    clock.monotonic = iter([0.0, 0.1, 0.2, 0.3, 1.0, 1.1]).__next__  # The first message is slow.
    for screen.tips[0, 0, 5] in (corners := [0.0, 0.3, -0.3, 0.1]):
        screen.run(1 / RATE)
    assert [point.y for point in screen.display.group("trails")[0].points] == corners


def test_a_scene_that_takes_five_messages_shows_whole_and_steady_on_every_fifth():
    screen = Screen(5).start_node()
    screen.add_balls(150)
    screen.run(12)

    def check():
        assert screen.balls() == list(range(150))

    screen.run(8, check)


def test_obstacles_that_keep_changing_do_not_let_the_others_expire():
    screen = Screen(1).start_node()
    screen.add_balls(60)

    def change():
        screen.add_balls(40)
        counts.append(len(screen.balls()))

    counts = []
    screen.run(2 * LIFETIME + 1, change)
    assert set(counts[12:]) == {60}


def test_a_fleet_that_is_drawn_in_turns_does_not_flicker():
    robots = [f"arm{number}" for number in range(15)]
    screen = Screen(5).start_node(robots)
    screen.run(8)

    def check():
        assert screen.namespaces() == {f"{robot}/robot" for robot in robots}

    screen.run(8, check)


def test_turns_are_fair_and_never_repeat_within_a_message():
    turns, members, counts = Turns(), range(10), np.zeros(10, int)
    for room in np.random.default_rng(0).integers(1, 14, 200):
        taken = [member for _, member in zip(range(room), turns.of(members))]
        assert len(set(taken)) == len(taken) == min(room, 10)
        counts[taken] += 1
        assert np.ptp(counts) <= 1
