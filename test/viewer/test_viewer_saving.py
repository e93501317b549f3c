"""The saved cell: the node reads it, and nothing that was there or was loaded is lost."""

import sys

import numpy as np
import pytest
import trimesh
import yaml
from planning_support import ARM
from scipy.spatial.transform import Rotation

import mink_warp_ros as mw
from mink_warp_ros.cli.problem import read_parameters
from mink_warp_ros.nodes.config.scene import add_obstacles, robot_scene
from mink_warp_ros.srv import GetScene
from mink_warp_ros.viewer.cell_file import CellFile, xyz_rpy

NODE = "import sys; from mink_warp_ros.nodes.ik_node import main; sys.exit(main())"
LEAN = "-p", "pose_services:=false", "-p", "switchable_solvers:=false", "-p", "moves:=false"
ODD = ["a.b", "n", "1e3", "Tür: #1 'x' \"y\""]
LOADED = """
camera:
  ros__parameters:
    obstacles: [theirs]
    serial: "007"
    gains: &gains [1, 0.5]
    again: *gains
ik:
  ros__parameters:
    rate: 50.0
    base_pose: [0, 0, 0.25]
    collision_margin: 0.03
    obstacles: [floor, fixture, gripper, gone]
    obstacle:
      floor: {shape: plane, pose: [0, 0, -0.1]}
      fixture: {shape: mesh, mesh: fixture.stl, size: [0.001], pose: [0, 0.6, 0]}
      gripper: {shape: capsule, size: [.02, .1], pose: [0, 0, .08], link: tool, touching: [link6]}
      gone: {size: [0.1, 0.1, 0.1], pose: [1, 1, 1]}
"""


def load(path):
    values = read_parameters(path)
    add_obstacles(scene := robot_scene(ARM, values), values)
    return scene


def assert_alike(scene, other):
    assert list(scene.obstacles) == list(other.obstacles) and scene.margin == other.margin
    for a, b in zip(scene.obstacles.values(), other.obstacles.values()):
        assert (a.shape, a.link) == (b.shape, b.link) and a.size == pytest.approx(b.size)
        assert a.pose[4:] == pytest.approx(b.pose[4:])
        assert abs(np.dot(a.pose[:4], b.pose[:4])) == pytest.approx(1, abs=1e-12)
        if a.shape == "mesh":
            first, second = (trimesh.Trimesh(*each.data) for each in (a, b))
            np.testing.assert_allclose(first.bounds, second.bounds, atol=1e-7)
            assert first.volume == pytest.approx(second.volume)


@pytest.fixture
def edited(tmp_path, monkeypatch):
    """A loaded scene with edits of every kind, and its `CellFile`."""
    monkeypatch.chdir(tmp_path)
    trimesh.creation.box((100, 200, 300)).export("fixture.stl")
    (tmp_path / "cell.yaml").write_text(LOADED)
    scene, file = load("cell.yaml"), CellFile("cell.yaml", "cell.yaml", {"frames": ["tool"]})
    scene.remove("gone")
    scene.move("fixture", [0.5, 0.5, 0.5, -0.5, 0.1, 0.7, 0.2])  # at a pitch of 90°
    ring = trimesh.creation.annulus(0.05, 0.1, 0.1)
    scene.add_mesh("ring", (-0.7, 0, 0.1), (ring.vertices, ring.faces))
    for index, name in enumerate(ODD):
        scene.add_cylinder(name, (1, 0.3, 0, 0, 1e-5, -0.8, index), 0.05, 0.1)
    return scene, file


def test_it_loads_as_it_was_shown_and_keeps_the_rest(edited, tmp_path):
    scene, file = edited
    paths = [file.save(scene)[0] for _ in range(2)]
    assert [path.name for path in paths] == ["cell-2.yaml", "cell-3.yaml"]
    assert (tmp_path / "cell.yaml").read_text() == LOADED
    assert_alike(scene, load(paths[0]))
    saved = yaml.safe_load(paths[0].read_text())
    assert saved["/camera"] == yaml.safe_load(LOADED)["camera"]
    ours = saved["/ik"]["ros__parameters"]
    assert (ours["rate"], ours["base_pose"], ours["frames"]) == (50, [0, 0, 0.25], ["tool"])
    assert (ours["obstacle.fixture.mesh"], ours["obstacle.fixture.size"]) == (
        "fixture.stl",
        [0.001],
    )
    assert ours["obstacle.gripper.touching"] == ["link6"] and "gone" not in paths[0].read_text()


def test_the_node_reads_it(edited, ros):
    scene, file = edited
    path, _ = file.save(scene)
    ros.run(sys.executable, "-c", NODE, "--ros-args", "--params-file", path, *LEAN)
    answer = ros.call(GetScene, "/ik/get_scene", GetScene.Request())
    assert [each.name for each in answer.obstacles] == list(scene.obstacles)
    assert answer.margin == pytest.approx(0.03)
    for each in answer.obstacles:
        pose, obstacle = each.pose.pose, scene.obstacles[each.name]
        raised = 0.0 if obstacle.link else 0.25
        place = pose.position.x, pose.position.y, pose.position.z - raised
        assert place == pytest.approx(obstacle.pose[4:], abs=1e-6), each.name


def test_an_empty_cell_and_a_file_without_headings(tmp_path):
    (tmp_path / "bare.yaml").write_text("obstacles: [a]\nobstacle.a.shape: plane\nrate: 50")
    scene = load(tmp_path / "bare.yaml")
    scene.remove("a")
    path, _ = CellFile(tmp_path / "new.yaml", tmp_path / "bare.yaml").save(scene)
    expected = {"/**": {"ros__parameters": {"rate": 50, "collision_margin": 0.02}}}
    assert yaml.safe_load(path.read_text()) == expected


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda scene: scene.add_points("seen", [[1, 1, 1]]), "the cloud 'seen'"),
        (lambda scene: scene.set_margin("ball", "link7", 0.1), "margin of 'ball' and 'link7'"),
        (lambda scene: scene.forbid("ball", "link7"), "rule for 'ball' and 'link7'"),
        (lambda scene: scene.move("ball", (2, 2, 2), world=1), "several worlds"),
        (lambda scene: setattr(scene, "margin", 0.6), "collision_margin"),
    ],
)
def test_what_the_file_cannot_hold_is_refused(tmp_path, edit, cause):
    scene, file = mw.CollisionScene(ARM), CellFile(tmp_path / "cell.yaml")
    scene.add_sphere("ball", (1, 1, 1), 0.1)
    edit(scene)
    with pytest.raises(mw.InvalidArgument, match=cause):
        file.save(scene)
    assert not list(tmp_path.iterdir())


def test_an_allowed_contact_is_named_and_a_link_is_not_followed(tmp_path):
    scene = mw.CollisionScene(ARM, margin=0.03)
    scene.add_sphere("ball", (1, 1, 1), 0.1)
    scene.allow("ball", "link7")
    (tmp_path / "cell.yaml").symlink_to(tmp_path / "elsewhere")
    saved = CellFile(tmp_path / "cell.yaml", overrides={"model": "arm.xml"}).save(scene)
    assert saved == (tmp_path / "cell-2.yaml", ["The node will keep apart 'ball' and 'link7'."])


def test_a_scene_from_python_never_lowers_the_nodes_margin(tmp_path):
    path, (margin, model) = CellFile(tmp_path / "cell.yaml").save(mw.CollisionScene(ARM))
    assert load(path).margin == read_parameters(None)["collision_margin"]
    assert margin == "The node will keep 20 mm clear, not 10." and "names no model" in model


def test_angles_are_scipys_also_in_gimbal_lock():
    random = np.random.default_rng(0)
    for pitch in [*random.uniform(-1.5, 1.5, 20), *np.pi / 2 * np.array([1, -1, 1 - 1e-9] * 5)]:
        turn = Rotation.from_euler("xyz", [random.uniform(-3, 3), pitch, random.uniform(-3, 3)])
        angles = xyz_rpy([*np.roll(turn.as_quat(), 1) * random.choice([-1, 1]), 0, 0, 0])[3:]
        assert (Rotation.from_euler("xyz", angles) * turn.inv()).magnitude() < 1e-8
