"""Markers that wait for the editor's worker, which these tests hold up. There is no node."""

import threading
import time
from unittest.mock import Mock

import pytest
from rclpy.serialization import serialize_message
from visualization_msgs.msg import Marker, MarkerArray

import mink_warp_ros as mw
from mink_warp_ros.collision.snapshot import snapshot
from mink_warp_ros.control.status import Code
from mink_warp_ros.model.joints import Joints
from mink_warp_ros.nodes.core.obstacle_frames import ObstacleFrames
from mink_warp_ros.nodes.core.scene_updates import SceneEditor
from mink_warp_ros.nodes.features import obstacle_markers
from mink_warp_ros.transforms import IDENTITY


class Topic:
    def __init__(self):
        self._context = context = Mock(robots=[""])
        context.loop.after_tick = []
        context.locator.pin.return_value = IDENTITY, None
        context.node.get_publishers_info_by_topic.return_value = []
        self.editor = context.editor = SceneEditor(mw.CollisionScene(mw.load_model()), Mock())
        context.robot_model.tree = Joints(self.editor.scene.model)
        context.placer = ObstacleFrames(self.editor, context.locator, Mock(q=[None]), time.time)
        obstacle_markers.ObstacleMarkerTopic(context)
        self.go = threading.Event()
        self.editor.submit(self.go.wait, lambda _: None)

    def send(self, **fields):
        marker = Marker(type=Marker.CUBE, **fields)
        marker.scale.x = marker.scale.y = marker.scale.z = 0.1
        callback = self._context.node.create_subscription.call_args.args[2]
        info = {"source_timestamp": time.time_ns(), "publication_sequence_number": 0}
        callback(serialize_message(MarkerArray(markers=[marker])), info)

    def catch_up(self):
        done = threading.Event()
        self.editor.submit(lambda: None, lambda _: done.set())
        self.go.set()
        assert done.wait(60)

    def halt(self):
        """The code for which robots stop after the next tick, or None."""
        for listener in self._context.loop.after_tick:
            listener()
        _, sentence, code = self._context.controller.halt.call_args.args
        return code if sentence else None


@pytest.fixture
def topic(monkeypatch):
    monkeypatch.setattr(obstacle_markers, "_LATE", 600.0)
    yield (made := Topic())
    made.go.set()
    made.editor.jobs.close()


def test_robots_wait_for_a_new_primitive_that_is_behind_other_markers(topic):
    topic.send(id=1)
    assert topic.halt() is None  # It is only behind another edit, such as a cloud.
    topic.send(id=2)
    assert topic.halt() == Code.WAITING
    topic.catch_up()
    assert topic.halt() is None and len(topic.editor.scene.obstacles) == 2


def test_no_tick_has_to_pack_a_large_scene(topic, monkeypatch):
    scene, packers, pack = topic.editor.scene, [], snapshot.pack
    for number in range(100):
        topic.send(id=number)
    topic.catch_up()
    topic.halt()
    monkeypatch.setattr(
        snapshot, "pack", lambda *a: packers.append(threading.get_ident()) or pack(*a)
    )
    topic.send(id=100)
    while not topic.editor.is_idle:
        time.sleep(0.01)
    topic.editor.set_margin(0.03)
    with scene.frozen() as frozen:
        assert "/100" in frozen.owners and frozen.margin == 0.03
    assert len(packers) == 1 and packers[0] != threading.get_ident()


def test_only_a_later_delete_all_makes_up_for_a_lost_message(topic, monkeypatch):
    monkeypatch.setattr(obstacle_markers, "_BACKLOG", 0)
    topic.send(action=Marker.DELETEALL)
    topic.send(id=1)
    topic.catch_up()
    assert topic.halt() == Code.REJECTED and not topic.editor.scene.obstacles
    topic.send(action=Marker.DELETEALL)
    assert topic.halt() is None
