"""`mink-warp-ros plan`. MuJoCo judges the rows that it writes."""

import numpy as np
import pytest
from planning_support import ARM, HOME, gaps, poses_of

import mink_warp_ros as mw
from mink_warp_ros.cli import main

POINTS = [(0.5, 0.25, 0.2), (0.5, -0.25, 0.2)]
CELL = """
/**:
  ros__parameters:
    collision_margin: 0.015
    obstacles: [table, wall]
    obstacle.table.shape: plane
    obstacle:
      wall: {size: [0.02, 0.4, 0.8], pose: [0.5, 0.0, 0.0, 0.0, 0.0, 1.5707963]}
"""


@pytest.fixture
def plan(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rows = "".join(f"{x},{y},{z},180,0,0\n" for x, y, z in POINTS)
    (tmp_path / "poses.csv").write_text("x,y,z,roll_deg,pitch_deg,yaw_deg\n" + rows)
    (tmp_path / "cell.yaml").write_text(CELL)

    def run(*options):
        code = main(["plan", "builtin", "--frame", "tool", "poses.csv", "-o", "out.csv", *options])
        return code, capsys.readouterr().err

    return run


def read():
    table = np.loadtxt("out.csv", delimiter=",", skiprows=1)
    return table[:, 0], *np.split(table[:, 1:], 3, axis=1)


def test_moves_go_round_the_obstacles_within_the_limits(plan, tmp_path):
    options = "--obstacles cell.yaml --max-velocity 1 --max-acceleration 2,2,2,2,3,3,3 --rate 200"
    assert plan(*options.split(), "--plot", "motion.png")[0] == 0
    times, q, velocity, acceleration = read()
    np.testing.assert_allclose(np.diff(times), 0.005)
    np.testing.assert_allclose(np.gradient(q, times, axis=0), velocity, atol=5e-3)
    assert abs(velocity).max() <= 1 and (abs(acceleration) <= [2] * 4 + [3] * 3).all()
    assert np.array_equal(q[0], HOME) and not velocity[-1].any()
    tool = poses_of(ARM, "tool", q)[:, 4:]
    assert all(np.linalg.norm(tool - point, axis=1).min() < 2e-4 for point in POINTS)
    scene = mw.CollisionScene(ARM)
    scene.add_plane("table", (0, 0, 0))
    scene.add_box("wall", (0.5, 0, 0), (0.2, 0.01, 0.4))
    assert gaps(scene, q).min() > 0.0149
    assert (tmp_path / "motion.png").read_bytes().startswith(b"\x89PNG")
    assert (tmp_path / "out.csv").read_text().startswith("time,joint1,")


def test_a_speed_makes_it_a_tool_path(plan):
    start = [0.5, 0, 0, -2, 0, 2, 0]
    assert plan("--speed", "0.2", "--offset", "0,0,0.1", "--start", str(start))[0] == 0
    times, q, *_ = read()
    x, y, z = poses_of(ARM, "tool", q[times > times[-1] - 2])[:, 4:].T
    assert q[0].tolist() == start and abs(x - 0.5).max() < 5e-4 and abs(z - 0.3).max() < 5e-4
    assert np.median(np.diff(y)) == pytest.approx(-0.2 / 100, rel=0.01)


def test_a_failure_names_the_pose_and_writes_nothing(plan, tmp_path):
    code, said = plan("--speed", "0.2", "--obstacles", "cell.yaml")
    assert code == 1 and "pose 1" in said and "'wall'" in said
    assert not (tmp_path / "out.csv").exists()


def test_tilt_does_not_add_up_from_move_to_move(plan, tmp_path):
    rows = "".join(f"0.4,0.2,0.4,{roll},0,0\n" for roll in (185, 190))
    (tmp_path / "poses.csv").write_text("x,y,z,roll_deg,pitch_deg,yaw_deg\n" + rows)
    code, said = plan("--keep-level", "0.1")
    assert code == 1 and "pose 1" in said and "tilted" in said
    assert plan("--keep-level", "0.2")[0] == 0


def test_the_rest_of_the_nodes_file_counts(plan, tmp_path):
    limits = "default_acceleration_scaling_factor: 0.5\njoint_limits:\n"
    limits += "  joint1: {has_acceleration_limits: true, max_acceleration: 0.4}"
    (tmp_path / "limits.yaml").write_text(limits)
    (tmp_path / "ik.yaml").write_text("""
/**:
  ros__parameters: {robots: [a, b], speed_scale: 0.9, update_rate: 500}
arm_controller:
  ros__parameters: {joints: [joint1]}
ik:
  ros__parameters:
    frames: [tool]
    frame: {tool: {offset: [0.0, 0.0, 0.1]}}
    base_poses: {b: [0.1, 0.0, -0.1, 0.0, 0.0, 1.5707963]}
    joint_limits: limits.yaml
    max_velocity: 6e-1
    speed_scale: 0.5
""")
    code, said = plan("--params-file", "ik.yaml")
    assert code == 2 and "--robot from a, b" in said
    assert (
        main(
            [
                "plan",
                "builtin",
                "poses.csv",
                "-o",
                "out.csv",
                "--params-file",
                "ik.yaml",
                "--robot",
                "b",
            ]
        )
        == 0
    )
    _, q, velocity, acceleration = read()
    np.testing.assert_allclose(poses_of(ARM, "tool", q)[-1, 4:], [-0.25, -0.4, 0.4], atol=3e-4)
    assert 0.28 < abs(velocity).max() <= 0.3
    assert 0.1 < abs(acceleration[:, 0]).max() <= 0.2


def test_it_starts_at_a_state_of_the_srdf_and_leaves_its_passive_joint(plan, tmp_path):
    (tmp_path / "arm.srdf").write_text("""<robot><passive_joint name="joint3"/>
      <group_state name="left" group="arm"><joint name="joint1" value="0.6"/></group_state>
    </robot>""")
    assert plan("--srdf", "arm.srdf", "--start", "left")[0] == 0
    q = read()[1]
    assert "joint3" not in (tmp_path / "out.csv").read_text() and q[0, 0] == 0.6
    end = np.insert(q[-1:], 2, HOME[2], axis=1)
    np.testing.assert_allclose(poses_of(ARM, "tool", end)[0, 4:], POINTS[-1], atol=2e-4)


@pytest.mark.parametrize(
    ("file", "text", "options", "named"),
    [
        ("cell.yaml", CELL.replace("table, wall", "table"), "", "obstacle.wall.size"),
        ("cell.yaml", CELL.replace("pose:", "place:"), "", "obstacle.wall.place"),
        ("cell.yaml", CELL.replace("plane", "cone"), "", "obstacle.table.shape"),
        ("cell.yaml", CELL.replace("0.02, ", ""), "", "obstacle.wall.size"),
        ("cell.yaml", CELL + "      wall: {size: [0.1, 0.1, 0.1]}", "", "'wall' is given twice"),
        ("cell.yaml", CELL + CELL.replace("/**", "b").replace("0.5", "5"), "", "wall.pose' two"),
        ("cell.yaml", CELL + "measured: 2026-30-12", "", "YAML"),
        ("cell.yaml", "wall: [", "", "YAML"),
        ("cell.yaml", "", "", "'obstacles'"),
        ("poses.csv", "x,y,z\n0.4,0,0.4\n0.4,oops,0.4\n", "", "line 3"),
        ("cell.yaml", CELL, "--start 1,2", "joint7"),
        ("poses.csv", "x,y,z\n400,0,400\n300,100,200\n", "", "x_mm"),
        ("cell.yaml", CELL, "--start 0,-45,0,-135,0,90,45", "-0.7854"),
        ("cell.yaml", CELL, "--keep-level 5", "radians"),
        ("cell.yaml", CELL, "--speed 250", "m/s"),
        ("cell.yaml", CELL, "--margin 10", "metres"),
        ("cell.yaml", CELL, "--max-velocity 90", "radians"),
        ("cell.yaml", CELL, "--offset 0,0,150", "metres"),
        ("cell.yaml", CELL, "--plot motion.doc", "png"),
        ("cell.yaml", CELL, "--rate -1", "--rate"),
        ("cell.yaml", CELL, "--no-collisions", "--obstacles"),
        ("cell.yaml", CELL, "-o cell.yaml", "an input"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_input_is_refused_by_name(plan, tmp_path, file, text, options, named):
    (tmp_path / file).write_text(text)
    code, said = plan("--obstacles", "cell.yaml", *options.split())
    assert code == 2 and named in said and said.count("\n") == 1
