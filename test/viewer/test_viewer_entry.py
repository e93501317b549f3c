"""The ways into the viewer, what it listens on, and the triangles that it draws."""

import socket
import subprocess
import sys
import urllib.request

import numpy as np
import pytest
import trimesh
from planning_support import ARM, HOME
from viewer_support import serving

import mink_warp_ros as mw
from mink_warp_ros.cli import main, page
from mink_warp_ros.model.files.meshes import read_parts
from mink_warp_ros.model.loader import BUILT_IN_ARM
from mink_warp_ros.nodes.config import parameter_file
from mink_warp_ros.viewer.ghost import Verdict
from mink_warp_ros.viewer.meshes import robot_meshes

CELL = "obstacles: [wall]\nobstacle.wall: {size: [0.3, 0.02, 0.3], pose: [0.5, 0.0, 0.15]}"
QUIET = {"port": 0, "block": False, "browser": False}


def test_importing_leaves_the_viewer_out_and_a_missing_viser_is_one_line():
    code = """
import sys, mink_warp_ros as mw
assert not {"viser", "mink_warp_ros.viewer"} & {*sys.modules}
from mink_warp_ros.cli import main
assert callable(mw.show) and not {"viser", "trimesh", "rclpy"} & {*sys.modules}
sys.modules["viser"] = None
sys.exit(main(["view", "builtin", "--frame", "tool"]))
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 2 and done.stderr.count("\n") == 1, done.stderr
    assert 'the viewer needs viser: pip install "viser' in done.stderr


def test_show_serves_on_loopback_follows_python_and_closes(capfd):
    scene = mw.CollisionScene(ARM)
    scene.add_points("cloud", [[1, 1, 1], [1, 1, 1.1]])
    scene.add_plane("floor", (0, 0, -0.1))
    scene.add_mesh("sheet", (1, 0, 0), ([[0, 0, 0], [0, 1, 0], [0, 0, 1]], [[0, 1, 2]]))
    scene.add_capsule("gripper", (0, 0, 0.05), 0.02, 0.03)
    scene.fix("gripper", "tool")
    result = mw.MotionPlanner(ARM, "tool", collisions=scene, timeout=60).to_joints(HOME, HOME + 0.2)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        viewer = mw.show(ARM, scene, result, **QUIET | {"port": port})
    with viewer:
        host, own = viewer._server.get_host(), viewer._server.get_port()
        assert host == "127.0.0.1" and own != port and viewer.url in viewer._repr_html_()
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        assert b"<html" in direct.open(viewer.url).read(2000).lower()
        assert viewer._session.motion.clearance == pytest.approx(result.clearance, abs=2e-3)
        scene.add_sphere("late", (0, 1, 1), 0.1)
        for _ in range(6000):
            if len(viewer._stage._obstacles) == 5 or viewer._closed.wait(0.01):
                break
        assert list(viewer._stage._obstacles) == list(scene.obstacles)
    assert not viewer._thread.is_alive()
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"host": ""}, "host"),
        ({"port": 70000}, "port"),
        ({"save_as": "no/such/folder/cell.yaml"}, "cannot be saved"),
        ({"trajectory": np.zeros((3, 7))}, "must be a Trajectory"),
        ({"trajectory": mw.Trajectory(np.arange(2.0), np.zeros((2, 3, 6)))}, r"\(2, 3, 7\)"),
        ({"trajectory": mw.Trajectory(np.zeros(2), np.zeros((2, 1, 7)))}, "increase"),
        ({"q": [np.nan] * 7}, "finite"),
        ({"scene": "cell.yaml"}, "CollisionScene"),
    ],
)
def test_show_refuses_bad_arguments(arguments, cause):
    with pytest.raises(mw.InvalidArgument, match=cause):
        mw.show(ARM, **QUIET | arguments)


def test_plan_writes_its_result_and_then_serves(tmp_path):
    (tmp_path / "poses.csv").write_text("x,y,z,roll,pitch,yaw\n0.5,0.25,0.2,3.1416,0,0\n")
    with serving(tmp_path, "plan", "builtin", "--frame", "tool", "poses.csv", "--view") as server:
        assert "1 poses in" in server.said
    rows = server.output.splitlines()
    assert server.returncode == 0 and rows[0].startswith("time,joint1")
    assert np.loadtxt(rows[1:], delimiter=",").shape[1] == 22


@pytest.fixture
def served(tmp_path, monkeypatch):
    """Runs a command up to its page. Returns the exit code, the session and the cell's file."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cell.yaml").write_text(CELL)
    seen = []

    def settle(_, session, file):
        session.update(patience=None)
        seen.extend([session, file])

    monkeypatch.setattr(page, "serve", settle)
    yield lambda *words: (main([*words, "--port", "0"]), *seen)
    seen[0].close()


def test_plan_shows_the_pose_that_failed(served, tmp_path):
    poses = "x,y,z,roll,pitch,yaw\n0.5,0.25,0.2,3.1416,0,0\n0.5,0,0.2,3.1416,0,0\n"
    (tmp_path / "poses.csv").write_text(poses)
    code, session, _ = served(
        *["plan", "builtin", "--frame", "tool", "poses.csv", "--obstacles", "cell.yaml", "--view"]
    )
    assert code == 1 and session.motion.sentence.startswith("At pose 1, the goal collides")
    assert session.targets[0, 4:].tolist() == [0.5, 0, 0.2] and session.blamed[1] == "wall"
    assert session.ghost.verdict is Verdict.COLLIDES


def test_the_options_are_saved_with_the_cell(served, tmp_path):
    (tmp_path / "arm.srdf").write_text('<robot name="arm"/>')
    options = "--obstacles cell.yaml --srdf arm.srdf --offset 0,0,0.1 --margin 0.005 --keep-level 0"
    code, session, file = served("view", "builtin", "--frame", "tool", *options.split())
    assert code == 0 and session.targets[0, 6] == pytest.approx(0.49, abs=1e-3)
    path, remarks = file.save(session.scene)
    saved = parameter_file.read(path)
    assert remarks[0] == "It leaves out --keep-level." and "model" not in saved
    assert (saved["srdf"], saved["collision_margin"]) == (str(tmp_path / "arm.srdf"), 0.005)
    assert saved["frame.tool.offset"] == [0, 0, 0.1, 0, 0, 0] and saved["obstacles"] == ["wall"]


def test_with_no_file_the_page_has_the_nodes_margin_and_speed_and_saves_the_model(served, tmp_path):
    (tmp_path / "arm.xml").write_text(BUILT_IN_ARM.read_text())
    limits = "default_velocity_scaling_factor: 0.1\njoint_limits: {}"
    (tmp_path / "limits.yaml").write_text(limits)
    _, session, file = served("view", "arm.xml", "--frame", "tool", "--joint-limits", "limits.yaml")
    assert (session.scene.margin, session._options["speed_scale"]) == (0.02, 0.1)
    path, remarks = file.save(session.scene)
    saved = parameter_file.read(path)
    assert (saved["model"], saved["collision_margin"]) == (str(tmp_path / "arm.xml"), 0.02)
    assert remarks == []


@pytest.mark.parametrize(
    ("line", "model"), [("robot_description_topic: d", None), ("model: a.urdf", str(BUILT_IN_ARM))]
)
def test_the_model_replaces_a_files_but_not_a_drivers(served, tmp_path, line, model):
    (tmp_path / "cell.yaml").write_text(f"{CELL}\n{line}")
    _, session, file = served("view", str(BUILT_IN_ARM), "--obstacles", "cell.yaml")
    assert parameter_file.read(file.save(session.scene)[0]).get("model") == model


def test_the_demo_shows_its_move_round_the_wall(served, monkeypatch):
    from mink_warp_ros.nodes.sim import demo

    monkeypatch.setattr(demo, "main", lambda: 0)  # test_demo.py runs the nodes.
    code, session, _ = served("demo", "--view")
    assert code == 0 and list(session.scene.obstacles) == ["wall"]
    ends = [session.tools(q)[0, 4:] for q in (session.start, session.ghost.q)]
    np.testing.assert_allclose(ends, demo.BESIDE_WALL, atol=2e-4)
    assert session.scene.is_free(session.start) and session.ghost.verdict is Verdict.FREE


def test_a_collada_file_has_the_colours_that_trimesh_reads(example_robots):
    file = example_robots / "ur_description/meshes/ur5/visual/wrist2.dae"
    theirs = [
        each.visual.material.baseColorFactor[:3] for each in trimesh.load(file).geometry.values()
    ]
    ours = np.unique([255 * np.array(part.rgba[:3]) for part in read_parts(file)], axis=0)
    assert len(ours) > 1
    np.testing.assert_allclose(ours, np.unique(theirs, axis=0), atol=1)


def test_shapes_are_drawn_where_they_are_and_a_damaged_mesh_is_named(tmp_path):
    trimesh.creation.box((100, 200, 300)).export(tmp_path / "good.stl")
    (tmp_path / "bad.stl").write_bytes((tmp_path / "good.stl").read_bytes()[:200])
    (tmp_path / "robot.urdf").write_text("""<robot name="r">
      <link name="a"><visual><origin xyz="1 0 0" rpy="0 0 1.5707963"/>
        <geometry><mesh filename="good.stl" scale="0.001 -0.001 0.001"/></geometry></visual></link>
      <link name="b"><visual><geometry><mesh filename="bad.stl"/></geometry></visual></link>
      <joint name="j" type="continuous"><parent link="a"/><child link="b"/></joint></robot>""")
    model = mw.load_model(tmp_path / "robot.urdf")
    with pytest.warns(mw.ModelWarning, match="bad.stl is not drawn"):
        meshes = robot_meshes(model)
    box = trimesh.Trimesh(*next(iter(meshes[model.body("a").id].values())))
    np.testing.assert_allclose(box.bounds, [[0.9, -0.05, -0.15], [1.1, 0.05, 0.15]], atol=1e-6)
    assert box.volume == pytest.approx(0.006, rel=1e-4) and meshes[model.body("b").id]
