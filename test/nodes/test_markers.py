"""The marker stream, over real rclpy, held to MuJoCo's geometry and to what rviz demands."""

import itertools
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import unquote, urlparse

import mujoco
import numpy as np
import pytest
import rclpy
import trimesh
from scipy.spatial.transform import Rotation
from visualization_msgs.msg import Marker, MarkerArray

import mink_warp_ros as mw
from evaluation.oracles.rviz_display import MarkerDisplay, is_untinted
from mink_warp_ros.control.status import Code, Reason
from mink_warp_ros.msg import IKStatus
from mink_warp_ros.nodes.core.frames import FrameLocator
from mink_warp_ros.nodes.rviz import captions
from mink_warp_ros.nodes.rviz.robot_markers import (
    MESSAGE_MARKERS,
    RATE,
    STATUS_COLOURS,
    Remarks,
    RobotMarkers,
    RobotView,
)
from mink_warp_ros.runtime.workers import Workers

IDENTITY = [1.0, 0, 0, 0, 0, 0, 0]
TURNED = [0.5**0.5, 0, 0, 0.5**0.5, 1.0, 2.0, 0.5]  # a quarter turn about z, and a shift


def turned(points):
    return Rotation.from_euler("z", np.pi / 2).apply(points) + TURNED[4:]


def xyz(point):
    return np.array([point.x, point.y, point.z])


def apply(pose, points):
    q = pose.orientation
    return Rotation.from_quat([q.x, q.y, q.z, q.w]).apply(points) + xyz(pose.position)


@pytest.fixture(autouse=True)
def every_turn_is_drawn(monkeypatch):
    """However busy the machine is."""
    monkeypatch.setattr("mink_warp_ros.nodes.rviz.refresh._REST", 0)


class Viewer:
    """The markers of a state, in a model of rviz that is quick, and whose clock stands."""

    def __init__(self, ros, model, robots=("",), base=IDENTITY, scene=None, subscribe=True):
        n = len(robots)
        self.state = RobotView(
            np.tile(model.qpos0, (n, 1)),
            np.tile(IDENTITY, (n, 1, 1)),
            np.full((n, 1, 7), np.nan),
            np.zeros((n, 1), int),
        )
        self.ros, self.snapshots, self.sizes = ros, 0, []
        self.display = MarkerDisplay("map")
        self.group = self.display.group
        node = ros.add(rclpy.create_node("ik", context=ros.context))
        values = {"robots": robots, "base_pose": np.array(base), "world_frame": "map"}
        locator = FrameLocator(node, model, values | {"use_tf": False}, None)
        self.bases = locator.base_poses
        worker = ros.enter_context(Workers(1))
        self.view = RobotMarkers(node, locator, self._snapshot, scene, worker)
        if subscribe:
            ros.node.create_subscription(MarkerArray, "ik/markers", self._receive, 100)

    def _snapshot(self):
        self.snapshots += 1
        return self.state

    def _receive(self, message):
        self.sizes.append(len(message.markers))
        self.display.receive(message)
        self.display.frame(0.0)

    def fresh(self, namespace):
        """The group, from a message that was made after this call."""
        made = self.snapshots
        self.ros.wait(lambda: len(self.sizes) > made)
        return self.group(namespace)


def test_nothing_is_computed_without_a_subscriber(ros):
    viewer = Viewer(ros, mw.load_model(), subscribe=False)
    turns = []
    ros.node.create_timer(1 / RATE, lambda: turns.append(None))  # It runs after the markers' own.
    ros.wait(lambda: len(turns) >= 3)
    assert viewer.snapshots == 0


def test_every_marker_follows_a_base_pose_that_changes(ros):
    viewer = Viewer(ros, mw.load_model())
    viewer.state.targets[:] = [1, 0, 0, 0, 0.4, 0, 0.3]
    groups = ("robot", "targets")
    before = [[xyz(m.pose.position) for m in viewer.fresh(group)] for group in groups]
    viewer.bases[0] = TURNED
    for group, points in zip(groups, before):
        after = [xyz(m.pose.position) for m in viewer.fresh(group)]
        np.testing.assert_allclose(after, turned(points), atol=1e-9)


def test_capsules_stand_where_mujoco_puts_them(ros):
    model = mw.load_model()
    viewer = Viewer(ros, model, base=TURNED)
    data = mujoco.MjData(model)
    data.qpos[:] = viewer.state.q[0] = np.random.default_rng(0).uniform(-1, 1, 7)
    mujoco.mj_kinematics(model, data)
    cylinders = [m for m in viewer.fresh("robot") if m.type == Marker.CYLINDER]
    balls = [xyz(m.pose.position) for m in viewer.group("robot") if m.type == Marker.SPHERE]
    assert len(cylinders) == model.ngeom
    for geom, drawn in enumerate(cylinders):
        radius, half = model.geom_size[geom, :2]
        ends = turned(data.geom_xpos[geom] + np.outer([-half, half], data.geom_xmat[geom, 2::3]))
        axis = np.outer([-0.5, 0.5], [0, 0, drawn.scale.z])
        np.testing.assert_allclose(apply(drawn.pose, axis), ends, atol=1e-9)
        np.testing.assert_allclose(balls[2 * geom : 2 * geom + 2], ends, atol=1e-9)
        assert drawn.scale.x == drawn.scale.y == 2 * radius


def test_a_target_shows_its_status_and_goes_when_it_is_dropped(ros):
    codes = {v for k, v in vars(IKStatus).items() if k.isupper() and isinstance(v, int)}
    assert codes <= set(STATUS_COLOURS) and len(codes) >= 10
    viewer = Viewer(ros, mw.load_model(), base=TURNED)
    assert viewer.fresh("targets") == []
    viewer.state.targets[0, 0] = [1, 0, 0, 0, 0.4, 0, 0.3]
    for code, strongest in [(IKStatus.UNREACHABLE, 0), (IKStatus.REACHED, 1)]:
        viewer.state.codes[0] = code
        ball = viewer.fresh("targets")[0]
        assert np.argmax([ball.color.r, ball.color.g, ball.color.b]) == strongest
    np.testing.assert_allclose(xyz(ball.pose.position), turned([0.4, 0, 0.3]), atol=1e-12)
    viewer.state.targets[:] = np.nan
    assert viewer.fresh("targets") == []


def test_the_trail_holds_the_places_that_the_tip_moved_through(ros):
    viewer = Viewer(ros, mw.load_model(), base=TURNED)
    for x in (0.0, 0.1, 0.1001, np.nan, 0.2):
        viewer.state.tips[0, 0, 4] = x
        trails = viewer.fresh("trails")
    points = apply(trails[0].pose, [xyz(point) for point in trails[0].points])
    np.testing.assert_allclose(points, turned([[0, 0, 0], [0.1, 0, 0], [0.2, 0, 0]]), atol=1e-12)


def test_a_ghost_is_the_links_that_would_move_where_mujoco_puts_them(ros):
    model = mw.load_model()
    viewer, data = Viewer(ros, model, base=TURNED), mujoco.MjData(model)
    data.qpos[3] = -1.0
    mujoco.mj_kinematics(model, data)
    viewer.state = viewer.state._replace(remarks=lambda _: Remarks(ghosts={"goal": data.qpos}))
    cylinders = [m for m in viewer.fresh("goal") if m.type == Marker.CYLINDER]
    moved = data.geom_xpos[model.geom_bodyid >= model.body("link4").id]
    np.testing.assert_allclose([xyz(m.pose.position) for m in cylinders], turned(moved), atol=1e-9)
    assert all(m.color.a < 0.5 for m in cylinders)
    assert all(m.color.a == 1 for m in viewer.group("robot"))


def test_a_sentence_stands_above_the_links_of_every_robot(ros):
    model = mw.load_model()
    viewer, data = Viewer(ros, model, ["low", "high"]), mujoco.MjData(model)
    viewer.state.q[0, 1], viewer.bases[1, 6] = 1.5, 0.3
    words = "No move was planned: the goal collides: 'link7' and 'T\u00fcr' touch."
    viewer.state = viewer.state._replace(remarks=lambda robot: Remarks([words] * (robot == 0)))
    viewer.fresh("low/status")
    (text,) = viewer.fresh("low/status")
    assert text.text.split() == ["low:", *words.replace("\u00fc", "?").split()]
    mujoco.mj_kinematics(model, data)
    top = 0.3 + (data.geom_xpos[:, 2] + model.geom_rbound).max()
    lower_edge = text.pose.position.z - 0.5 * text.scale.z * len(text.text.splitlines())
    assert top < lower_edge < top + 0.2 and not viewer.group("high/status")


def test_only_trouble_is_spelled_out_and_a_refusal_for_long_enough_to_read(monkeypatch):
    monkeypatch.setattr(captions, "time", clock := SimpleNamespace(monotonic=lambda: 0.0))
    troubles = captions.Troubles()

    def shown(reason):
        return list(troubles.sentences(0, reason.code, reason.sentence))

    assert not any(map(shown, (Reason.NO_TARGET, Reason.MOVING, Reason.REACHED)))
    assert all(map(shown, (Reason.NO_WAY, Reason.NO_SOLUTION, Reason.MOVE_ENDED, Reason.PAUSED)))
    assert list(troubles.sentences(0, Code.REJECTED, "Refused.")) == ["Refused."]
    clock.monotonic = lambda: 3.0
    assert shown(Reason.MOVING) == ["Refused."]
    clock.monotonic = lambda: 5.0
    assert not shown(Reason.MOVING)


def test_no_surface_of_the_built_in_arm_is_drawn_twice_in_two_colours(ros):
    balls = [m for m in Viewer(ros, mw.load_model()).fresh("robot") if m.type == Marker.SPHERE]
    for a, b in itertools.combinations(balls, 2):
        gap = np.linalg.norm(xyz(a.pose.position) - xyz(b.pose.position))
        assert a.color == b.color or gap + abs(a.scale.x - b.scale.x) / 2 > 1e-3


def test_a_large_fleet_is_drawn_in_turns(ros):
    robots = [f"arm{i}" for i in range(12)]
    viewer = Viewer(ros, mw.load_model(), robots)
    ros.wait(lambda: all(viewer.group(f"{robot}/robot") for robot in robots))
    assert max(viewer.sizes) < MESSAGE_MARKERS + len(viewer.group("arm0/robot"))


def test_meshes_are_files_that_exist_in_their_own_colours(ros, example_robots):
    urdf = example_robots / "ur_description/urdf/ur5_robot.urdf"
    viewer = Viewer(ros, mw.load_model(urdf, package_dirs=[example_robots.parents[1]]))
    meshes = [m for m in viewer.fresh("robot") if m.type == Marker.MESH_RESOURCE]
    assert len(meshes) == 7
    for mesh in meshes:
        assert Path(unquote(urlparse(mesh.mesh_resource).path)).is_file()
        assert is_untinted(mesh)


def test_an_inline_mesh_gets_a_file_and_a_bare_link_a_stick(ros):
    corners = np.array([[0, 0, 0], [0.3, 0, 0], [0, 0.2, 0], [0, 0, 0.1]])
    model = mujoco.MjModel.from_xml_string(f"""
        <mujoco><asset><mesh name="m" vertex="{" ".join(map(str, corners.flat))}"/></asset>
        <worldbody><body><body pos="0 0.5 0"><geom type="mesh" mesh="m"/></body></body></worldbody>
        </mujoco>""")
    viewer = Viewer(ros, model)
    mesh, stick = viewer.fresh("robot")
    drawn = apply(mesh.pose, trimesh.load(urlparse(mesh.mesh_resource).path).vertices)
    gaps = np.linalg.norm(drawn[:, None] - corners - [0, 0.5, 0], axis=2)
    assert gaps.min(axis=0).max() < 1e-6
    assert apply(stick.pose, [0, 0, stick.scale.z / 2]) == pytest.approx([0, 0.5, 0])


def test_obstacles_come_and_go_and_fitted_shapes_show_on_request(ros):
    model = mw.load_model()
    scene = mw.CollisionScene(model)
    scene.add_box("table", [1, 0, 0, 0, 0.5, 0, 0.1], [0.1, 0.2, 0.3])
    scene.add_sphere("ball", [0, 0.5, 0.5], 0.05)
    scene.add_capsule("post", [0, -0.5, 0.5], 0.02, 0.25)
    scene.add_plane("floor", [0, 0, 0])
    viewer = Viewer(ros, model, base=TURNED, scene=scene)
    table, ball, post, *caps, floor = viewer.fresh("obstacles")
    np.testing.assert_allclose(xyz(table.pose.position), turned([0.5, 0, 0.1]), atol=1e-6)
    sizes = [xyz(marker.scale) for marker in (table, ball, post)]
    np.testing.assert_allclose(sizes, [[0.2, 0.4, 0.6], [0.1] * 3, [0.04, 0.04, 0.5]], atol=1e-6)
    assert len(caps) == 2 and floor.type == Marker.CUBE
    assert viewer.group("collision_shapes") == []

    scene.remove("post")
    viewer.state = viewer.state._replace(shows_capsules=True)
    assert [m.type for m in viewer.fresh("obstacles")] == [Marker.CUBE, Marker.SPHERE, Marker.CUBE]
    fitted, robot = viewer.group("collision_shapes"), viewer.group("robot")
    middles = [[xyz(m.pose.position) for m in group] for group in (fitted, robot)]
    np.testing.assert_allclose(*middles, atol=1e-6)  # The built-in arm is its own capsules.
