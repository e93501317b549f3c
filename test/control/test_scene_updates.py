"""The order of scene edits, and when robots must stop for them. It needs no ROS."""

import gc
import threading
import weakref
from unittest.mock import Mock

import numpy as np
import pytest

import mink_warp_ros as mw
from mink_warp_ros.collision.snapshot.packing import Packing
from mink_warp_ros.control.scene import editor, obstacle_updates
from mink_warp_ros.control.scene.editor import SceneEditor
from mink_warp_ros.control.scene.obstacle_updates import ObstacleUpdates, Refusals, Update
from mink_warp_ros.control.scene.placement import Place, Placement, StampedFrame
from mink_warp_ros.control.status import Code
from mink_warp_ros.exceptions import InvalidFrame, MinkWarpError
from mink_warp_ros.runtime.workers import Workers

ARM = mw.load_model()
HOME = ARM.key("home").qpos  # The tool is at (0.307, 0, 0.590).
DELETE_ALL = Update(("", 0), deletes_all=True)
LONG = 10**6  # The size of a message that only the worker reads.


def at(x):
    return (1.0, 0.0, 0.0, 0.0, x, 0.0, 0.0)


def box(number, x=3.0, frame="world", half=0.05, namespace=""):
    def add(scene, name, pose):
        scene.add_box(name, pose, [half] * 3)

    return Update((namespace, number), add, StampedFrame(frame), at(x))


class Cell:
    """One robot's scene, with frames that the test moves and a worker that it can hold up."""

    def __init__(self):
        self.halts, self.frames, self.provisional = {}, {"world": at(0.0)}, set()
        self.controller = Mock(q=HOME[None], time=0.0, measured_qpos=lambda robot: HOME)
        self.controller.now = lambda: self.controller.time
        self.controller.halt = self._halt
        self.scene = mw.CollisionScene(ARM)
        self.worker = Workers(1)
        self.editor = SceneEditor(self.scene, self.controller, self.worker)
        self.placement = Placement(self.editor, self._find, self._locate)
        self.updates = ObstacleUpdates(self.placement)
        self.go = threading.Event()

    def _halt(self, cause, sentence, code=Code.REJECTED):
        assert threading.current_thread() is threading.main_thread()
        self.halts[cause] = (code, sentence) if sentence else (None, "")

    def _locate(self, robot, name):
        if name not in self.frames:
            raise InvalidFrame(f"unknown frame '{name}'")
        return self.frames[name]

    def _find(self, frame):
        pose = self._locate(0, frame.name)
        return [Place(pose, frame.name, pose, is_provisional=frame.name in self.provisional)]

    def hold_worker(self):
        self.go.clear()
        self.editor.submit(self.go.wait, lambda _: None)

    def catch_up(self):
        done = threading.Event()
        self.editor.submit(lambda: None, lambda _: done.set())
        self.go.set()
        assert done.wait(60)

    def send(self, *updates, size=300):
        self.updates.submit(lambda: list(updates), size)

    def halt(self):
        """Ends a tick. Returns the code for which robots stop for obstacles, or None."""
        self.updates.note_tick()
        self.updates.halt_robots()
        return self.halts["obstacles"][0]

    def x(self, name):
        return self.scene.obstacles[name].pose[4]


@pytest.fixture
def cell(monkeypatch):
    monkeypatch.setattr(obstacle_updates, "_LATE", 600.0)
    yield (made := Cell())
    made.go.set()
    made.worker.shutdown()


def test_one_short_message_a_tick_counts_at_once_and_no_later_one_overtakes_another(cell):
    cell.send(box(0, x=1.0))
    assert cell.x("/0") == 1.0 and cell.halt() is None
    cell.hold_worker()
    cell.send(box(0, x=2.0), size=LONG)
    cell.halt()
    cell.send(box(0, x=3.0))
    assert cell.x("/0") == 1.0
    cell.catch_up()
    assert cell.x("/0") == 3.0


def test_robots_wait_for_a_new_primitive_that_is_behind_other_markers(cell):
    cell.hold_worker()
    cell.send(box(1))
    assert cell.halt() is None  # It is only behind another edit, such as a cloud.
    cell.send(box(2))
    assert cell.halt() == Code.WAITING
    cell.catch_up()
    assert cell.halt() is None and len(cell.scene.obstacles) == 2


def test_robots_go_on_while_a_known_obstacle_is_updated_until_that_is_late(cell, monkeypatch):
    cell.send(box(1))
    cell.hold_worker()
    cell.send(box(1, x=2.0)._replace(is_quick=False))
    assert cell.halt() is None
    monkeypatch.setattr(obstacle_updates, "_LATE", -1.0)
    assert cell.halt() == Code.WAITING


@pytest.mark.parametrize("remedy", [box(1), Update(("", 1)), DELETE_ALL])
def test_a_refusal_stands_alone_and_until_its_own_obstacle_is_dealt_with(cell, remedy):
    cell.send(box(1, half=np.nan), box(2))
    assert cell.halt() == Code.REJECTED and "'/1'" in cell.halts["obstacles"][1]
    assert list(cell.scene.obstacles) == ["/2"]
    cell.send(Update(("", 2)), Update(("other", 0), deletes_all=True))
    assert cell.halt() == Code.REJECTED
    cell.send(remedy)
    assert cell.halt() is None


def test_without_a_scene_each_obstacle_stands_refused_until_it_is_deleted():
    refusals = Refusals()
    refusals.refuse_all([box(1), box(2), box(3, namespace="a"), Update(("", 1))], "no scene")
    assert "'/2' was refused: no scene. So were 1 more." in refusals.sentence()
    refusals.refuse_all([DELETE_ALL], "no scene")
    assert refusals.sentence() == ""


def test_an_obstacle_is_placed_once_its_frame_is_known_then_corrected_then_moved_with_it(cell):
    cell.send(box(1, frame="cart"))
    assert cell.halt() == Code.REJECTED
    for x, provisional in [(1.0, {"cart"}), (2.0, set())]:
        cell.frames["cart"], cell.provisional = at(x), provisional
        cell.updates.retry()
        cell.catch_up()
        assert cell.halt() is None and cell.x("/1") == 3.0 + x
    cell.frames["cart"] = at(0.5)
    cell.placement.follow_anchors()
    cell.catch_up()
    assert cell.x("/1") == 3.5


def test_an_obstacle_that_cannot_follow_its_frame_stops_the_robots_until_it_can(cell):
    cell.send(box(1))
    for x, code in [(np.nan, Code.REJECTED), (1.0, None)]:
        cell.frames["world"] = at(x)
        cell.controller.time += 1.0
        cell.placement.follow_anchors()
        cell.catch_up()
        cell.placement.follow_anchors()
        assert cell.halts["frames"][0] == code


def test_no_tick_has_to_pack_a_large_scene(cell, monkeypatch):
    packers, pack = [], Packing.after
    cell.hold_worker()
    for number in range(100):
        cell.send(box(number))
    cell.catch_up()
    cell.halt()
    packed = threading.Event()

    def watched_pack(*arguments):
        packers.append(threading.get_ident())
        packed.set()
        return pack(*arguments)

    monkeypatch.setattr(Packing, "after", watched_pack)
    cell.send(box(100))
    assert packed.wait(60)
    cell.catch_up()
    cell.editor.set_margin(0.03)
    with cell.scene.frozen() as frozen:
        assert "/100" in frozen.items and frozen.margin == 0.03
    assert len(packers) == 1 and packers[0] != threading.get_ident()


@pytest.mark.parametrize("limit", ["bytes", "edits"])
def test_only_a_later_delete_all_makes_up_for_a_lost_message(cell, monkeypatch, limit):
    cell.hold_worker()
    with monkeypatch.context() as patch:
        if limit == "bytes":
            patch.setattr(obstacle_updates, "_BACKLOG", 0)
        else:
            patch.setattr(editor, "MOST_WAITING", 2)
        cell.send(DELETE_ALL)
        cell.send(box(1))
    cell.catch_up()
    assert cell.halt() == Code.REJECTED and not cell.scene.obstacles
    cell.send(DELETE_ALL)
    assert cell.halt() is None


def test_a_bug_in_an_edit_stops_the_robots_and_is_logged(cell, caplog):
    cell.updates.submit(lambda: 1 / 0, LONG)
    cell.catch_up()
    assert cell.halt() == Code.REJECTED and "ZeroDivisionError" in cell.halts["obstacles"][1]
    assert caplog.records[-1].exc_info[0] is ZeroDivisionError


def test_a_refused_edit_is_freed_without_the_collector_which_is_off_during_builds(cell):
    def edit():
        raise MinkWarpError("refused")

    kept = weakref.ref(edit)
    gc.disable()
    try:
        cell.editor.submit(edit, lambda _: None)
        del edit
        cell.catch_up()
        assert kept() is None
    finally:
        gc.enable()


def request(cell, *updates):
    """Returns the answers to a request, each with the scene's names at that moment."""
    answers = []
    cell.updates.submit(
        lambda: list(updates), 300, lambda error: answers.append((error, [*cell.scene.obstacles]))
    )
    return answers


def test_a_request_keeps_its_turn_and_is_answered_once_it_counts(cell):
    cell.hold_worker()
    cell.send(box(0, x=1.0))
    answers = request(cell, box(0, x=2.0), box(1))
    assert not answers and cell.halt() == Code.WAITING
    cell.catch_up()
    assert answers == [(None, ["/0", "/1"])] and cell.x("/0") == 2.0 and cell.halt() is None


@pytest.mark.parametrize("bad", [box(5, half=-1.0), box(5, frame="later"), box(5, x=np.nan)])
def test_a_refused_request_changes_nothing_and_stops_no_robot(cell, bad):
    cell.send(box(0, x=1.0), box(1, x=2.0))
    before = cell.scene.snapshot
    answers = request(cell, Update(("", 0)), box(1, x=4.0), box(2), bad)
    cell.catch_up()
    assert "obstacle '/5'" in str(answers[0][0])
    assert cell.scene.snapshot is before and cell.halt() is None

    cell.frames |= {"later": at(0.0), "world": at(0.5)}  # What was there still follows its frame.
    cell.updates.retry()
    cell.placement.follow_anchors()
    cell.catch_up()
    assert {name: cell.x(name) for name in cell.scene.obstacles} == {"/0": 1.5, "/1": 2.5}
    cell.send(DELETE_ALL)
    cell.catch_up()
    assert not cell.scene.obstacles


def test_a_request_makes_good_a_refused_marker_but_a_refused_one_does_not(cell):
    cell.send(box(0, half=-1.0))
    request(cell, box(0), box(1, half=-1.0))
    cell.catch_up()
    assert cell.halt() == Code.REJECTED
    request(cell, box(0))
    cell.catch_up()
    assert cell.halt() is None


def test_a_request_that_finds_the_queue_full_is_told_and_is_not_a_loss(cell, monkeypatch):
    monkeypatch.setattr(editor, "MOST_WAITING", 1)
    cell.hold_worker()
    ((error, _),) = request(cell, box(0))
    assert "busy" in str(error) and cell.halt() is None
