"""The order of MoveIt's edits on the node's scene, and when robots stop. It needs no ROS."""

import threading

import pytest

import mink_warp_ros as mw
from evaluation.rigs.control_rig import Rig
from mink_warp_ros.control.move_group.codes import Refusal
from mink_warp_ros.control.move_group.scene import keeper, refusals
from mink_warp_ros.control.move_group.scene.keeper import SceneKeeper
from mink_warp_ros.control.move_group.scene.records import (
    ObjectEdit,
    Operation,
    SceneEdit,
    Shape,
    State,
    Table,
)
from mink_warp_ros.control.move_group.scene.view import Workcell
from mink_warp_ros.control.scene import editor
from mink_warp_ros.control.scene.editor import SceneEditor
from mink_warp_ros.control.scene.holding import Hands
from mink_warp_ros.control.scene.obstacle_updates import ObstacleUpdates, Update
from mink_warp_ros.control.scene.placement import Place, Placement
from mink_warp_ros.control.status import Code
from mink_warp_ros.exceptions import InvalidFrame
from mink_warp_ros.runtime.workers import Workers

ARM = mw.load_model()
HOME = ARM.key("home").qpos
ADD, REMOVE, APPEND, MOVE = Operation


def at(x):
    return (1.0, 0.0, 0.0, 0.0, x, 0.0, 0.0)


def ball(name, radius=0.05, **fields):
    return ObjectEdit(name, pose=at(2.0), shapes=[Shape("sphere", (radius,))], **fields)


def attach(name, **fields):
    return SceneEdit(state=State(attached=[ObjectEdit(name, link="link7", **fields)]))


class Node:
    """A keeper on a real controller, with frames that the test moves."""

    def __init__(self):
        self.scene, self.frames, self.log = mw.CollisionScene(ARM), {"": at(0.0)}, []
        self.scene.add_sphere("post", (0, 2, 0), 0.1)
        self.rig = Rig(ARM, ["tool"], start=HOME, controller={"scene": self.scene})
        self.controller, self.worker = self.rig.controller, Workers(1)
        self.controller.set_joint_states(0, self.rig.axes.joints, HOME)
        self.editor = SceneEditor(self.scene, self.controller, self.worker)
        self.placement = Placement(self.editor, self._find, lambda _, name: self._locate(name))
        cell = Workcell(ARM, self.scene, self._locate, {"post"})
        self.keeper = SceneKeeper(cell, [self.controller], self.placement, self.log.append)
        self.go = threading.Event()

    def _locate(self, name):
        if name not in self.frames:
            raise InvalidFrame(f"unknown frame '{name}'")
        return self.frames[name]

    def _find(self, frame):
        return [Place(self.frames[frame.name], frame.name, self.frames[frame.name])]

    def send(self, edit, size=100):
        self.keeper.receive(lambda: edit if type(edit) is SceneEdit else SceneEdit([edit]), size)

    def hold_worker(self):
        self.editor.submit(self.go.wait, lambda _: None)

    def halt(self):
        """Returns the sentence that the robot is stopped with, once all is applied."""
        for _ in range(2):
            self.worker.submit(int).result()
            self.keeper.after_tick()
        return (self.controller.halt_status() or (None, ""))[1]


@pytest.fixture
def node(monkeypatch):
    monkeypatch.setattr(keeper, "_RETRY_GAP", 0.0)
    node = Node()
    yield node
    node.go.set()
    node.worker.shutdown()


def test_a_view_waits_for_earlier_edits_and_so_do_robots_once_those_are_late(node, monkeypatch):
    assert node.keeper.view().done()
    monkeypatch.setattr(keeper, "_LATE", (1e9, 0.0))
    node.hold_worker()
    node.send(ball("a"))
    view = node.keeper.view()
    node.keeper.after_tick()
    assert not view.done() and not node.controller.halt_status()
    node.send(ball("b"), size=10**6)
    node.keeper.after_tick()
    assert node.controller.halt_status()[0] == Code.WAITING
    node.go.set()
    assert [each.name for each in view.result().objects()] == ["post", "a"]
    assert not node.halt() and [*node.scene.obstacles] == ["post", "a", "b"]


def test_a_view_has_the_cameras_obstacles_as_they_are_after_earlier_edits(node):
    def show(is_last):
        if is_last:
            node.scene.add_points("~/map", [[0.0, -2.0, 0.0]])

    node.editor.after_edit.append(show)
    node.hold_worker()
    view = node.keeper.view()
    node.send(ball("later"))
    node.go.set()
    assert [*view.result().snapshot.items] == ["post", "~/map"]


def test_a_request_counts_whole_or_not_at_all_and_stops_no_robot(node):
    answers = []
    for last in (ball("b", -1.0), ball("b")):
        node.keeper.request(lambda last=last: SceneEdit([ball("a"), last]), answers.append)
        assert not node.halt() and len(node.scene.obstacles) == (1 if answers[-1] else 3)
    assert "object 'b'" in str(answers[0]) and answers[1] is None


@pytest.mark.parametrize(
    "remedy",
    [ball("b"), ObjectEdit("b", REMOVE), ObjectEdit("", REMOVE), SceneEdit(replaces_world=True)],
)
def test_a_refused_object_on_a_topic_stops_the_robot_until_it_is_made_good(node, remedy):
    node.send(ball("b"))
    node.send(SceneEdit([ball("b", -1.0), ball("a")]))
    assert "refused object 'b'" in node.halt() and "a" in node.scene.obstacles
    with pytest.raises(Refusal, match="object 'b'"):
        node.keeper.view().result().require_complete()
    node.send(ObjectEdit("b", MOVE, pose=at(3.0)))  # It still has its old shape.
    assert node.halt()
    node.send(remedy)
    assert not node.halt() and "post" in node.scene.obstacles
    node.keeper.view().result().require_complete()


def test_a_refused_matrix_is_made_good_by_another(node):
    node.send(SceneEdit(matrix=Table(["a"], [])))
    assert "allowed collision matrix" in node.halt()
    node.send(SceneEdit(matrix=Table()))
    assert not node.halt()


def test_a_fixed_obstacle_stays_with_a_warning(node):
    node.send(ObjectEdit("post", REMOVE))
    assert not node.halt() and "post" in node.scene.obstacles and "'post'" in node.log[0]


def test_an_object_is_placed_once_its_frame_is_known(node):
    node.send(ball("a", frame="camera"))
    assert "unknown frame 'camera'" in node.halt()
    node.frames["camera"] = at(1.0)
    assert not node.halt() and node.scene.obstacles["a"].pose == at(3.0) and len(node.log) == 1


@pytest.mark.parametrize(("delay", "link"), [(1e9, "link7"), (0.0, None)])
def test_an_attach_may_overtake_its_object_but_not_by_long(node, monkeypatch, delay, link):
    monkeypatch.setattr(refusals, "_OBJECT_DELAY", delay)
    node.send(attach("a"))
    assert "attached object 'a'" in node.halt()
    node.send(ball("a"))
    assert not node.halt() and node.scene.obstacles["a"].link == link


def test_lost_messages_stop_the_robot_until_a_later_whole_scene(node, monkeypatch):
    monkeypatch.setattr(editor, "MOST_WAITING", 2)
    node.hold_worker()
    node.send(SceneEdit(replaces_world=True))
    node.send(ball("a"))
    node.go.set()
    assert "lost" in node.halt()
    node.send(SceneEdit([ball("a")], replaces_world=True))
    assert not node.halt()


def test_objects_stay_in_the_world_when_the_base_moves(node):
    node.send(ball("a"))
    node.halt()
    node.frames[""] = at(-0.5)
    node.placement.follow_anchors()
    node.halt()
    assert node.scene.obstacles["a"].pose == at(1.5) and node.scene.obstacles["post"].pose[4] == 0


def test_our_own_interfaces_and_moveits_share_the_objects(node):
    updates = ObstacleUpdates(node.placement)
    marker = Update(("cell", 1), lambda scene, name, pose: scene.add_sphere(name, pose, 0.1))
    updates.submit(lambda: [marker._replace(pose=at(2.0))], 100)
    node.send(ball("a", subframes={"tip": at(0.1)}))
    node.halt()
    Hands(node.placement).attach("a", 0, "link7", HOME, ["link6"])
    view = node.keeper.view().result()
    assert [each.name for each in view.objects()] == ["post", "cell/1"]
    assert view.attached()[0].touching == {"link6"}
    assert view.frame("a/tip") == pytest.approx(at(2.1), abs=1e-6)
    node.send(ObjectEdit("cell/1", REMOVE))
    node.halt()
    updates.submit(lambda: [Update(("cell", 1)), Update(("", 0), deletes_all=True)], 100)
    node.halt()
    updates.halt_robots()
    assert not node.halt() and [*node.scene.obstacles] == ["post", "a"]
