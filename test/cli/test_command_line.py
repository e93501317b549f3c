"""`mink-warp-ros inspect` and `solve`. MuJoCo judges the solutions."""

import csv
import io
import subprocess
import sys

import mujoco
import numpy as np
import pytest

import mink_warp_ros as mw
from mink_warp_ros.cli import main

SOLVE = ["solve", "builtin", "--frame", "tool"]
HEADER = "x,y,z,qx,qy,qz,qw\n"
ARM = mw.load_model()
JOINTS = [f"joint{i}" for i in range(1, 8)]
SAMPLES = np.random.default_rng(0).uniform(*ARM.jnt_range.T, (100, 7))


def tool_pose(q):
    """In the order of HEADER."""
    data, wxyz = mujoco.MjData(ARM), np.empty(4)
    data.qpos = q
    mujoco.mj_kinematics(ARM, data)
    mujoco.mju_mat2Quat(wxyz, data.site("tool").xmat)
    return np.array([*data.site("tool").xpos, *np.roll(wxyz, -1)])


def lines(poses):
    return "".join(",".join(map(str, pose)) + "\n" for pose in poses)


def joints(row):
    return np.array([float(row[name]) for name in JOINTS])


def gap(q):
    """The least distance between links that are at least four joints apart."""
    data, links = mujoco.MjData(ARM), ARM.geom_bodyid
    data.qpos = q
    mujoco.mj_kinematics(ARM, data)
    pairs = np.argwhere(links[:, None] - links >= 4)
    return min(mujoco.mj_geomDistance(ARM, data, a, b, 1.0, None) for a, b in pairs)


@pytest.fixture
def poses():
    return np.array([tool_pose(q) for q in SAMPLES if gap(q) > 0][:20])


def test_solve_writes_only_csv_and_marks_failures(poses):
    text = "\ufeff" + HEADER + "9,0,0,0,0,0,1\n" + "a,0,0,0,0,0,1\n" + lines(poses)
    program = "import sys; from mink_warp_ros.cli import main; sys.exit(main())"
    command = [sys.executable, "-c", program, *SOLVE, "-"]
    run = subprocess.run(command, input=text, capture_output=True, encoding="utf-8", timeout=300)
    assert run.returncode == 1 and "20 of 22 poses solved" in run.stderr

    far, unreadable, *rows = csv.DictReader(io.StringIO(run.stdout))
    for row in (far, unreadable):
        assert row["success"] == "false" and not any(row[name] for name in JOINTS)
    assert 8 < float(far["position_error"]) < 9
    assert unreadable["note"].startswith("line 3: x 'a'")
    for row, pose in zip(rows, poses, strict=True):
        q = joints(row)
        assert row["success"] == "true"
        assert (ARM.jnt_range[:, 0] <= q).all() and (q <= ARM.jnt_range[:, 1]).all()
        assert np.linalg.norm(tool_pose(q)[:3] - pose[:3]) <= 1e-4
        assert abs(tool_pose(q)[3:] @ pose[3:]) >= np.cos(1e-3 / 2)


def test_solve_reports_no_collision_as_a_success(tmp_path, capsys):
    (file := tmp_path / "in.csv").write_text(HEADER + lines(map(tool_pose, SAMPLES)))

    def solve(*options):
        code = main([*SOLVE, str(file), *options])
        rows = list(csv.DictReader(io.StringIO(capsys.readouterr().out)))
        least = min(gap(joints(row)) for row in rows if row["success"] == "true")
        return code, least, {row["note"] for row in rows}

    code, least, notes = solve()
    assert code == 1 and least > 0
    assert "no solution found in which 'link0' is clear of 'link7'" in notes
    code, least, _ = solve("--no-collisions")
    assert code == 0 and least < 0


def test_missing_meshes_are_a_warning_for_solve_and_refuse_a_plan(tmp_path, capsys):
    (tmp_path / "r.urdf").write_text("""<robot name="r"><link name="base"/><link name="tool">
      <collision><geometry><mesh filename="gone.stl"/></geometry></collision></link>
      <joint name="x" type="prismatic"><parent link="base"/><child link="tool"/>
      <limit lower="0" upper="1" velocity="1"/></joint></robot>""")
    (tmp_path / "in.csv").write_text("x,y,z,roll,pitch,yaw\n0.5,0,0,0,0,0")
    words = [str(tmp_path / "r.urdf"), str(tmp_path / "in.csv"), "--frame", "tool"]
    assert main(["solve", *words]) == 0
    assert "warning: collisions are not checked" in capsys.readouterr().err
    assert main(["plan", *words]) == 2
    assert "--no-collisions" in capsys.readouterr().err
    assert main(["plan", *words, "--no-collisions"]) == 0


def test_the_command_line_imports_no_ros():
    program = "import sys, mink_warp_ros.cli; sys.exit('rclpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], timeout=300).returncode == 0


def test_rows_keep_their_order_across_calls(tmp_path, poses):
    (tmp_path / "in.csv").write_text(HEADER + lines(poses[:7]) * 700)
    assert main([*SOLVE, str(tmp_path / "in.csv"), "-o", str(tmp_path / "out.csv")]) == 0
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    reached = [tool_pose(joints(row))[:3] for row in rows[-7:]]
    assert len(rows) == 4900
    np.testing.assert_allclose(reached, poses[:7, :3], atol=1e-4)


def test_positions_of_two_fingers_with_a_mimic(tmp_path, capsys):
    limit = '<limit lower="-1" upper="1"/>'
    (tmp_path / "r.urdf").write_text(f"""<robot name="r">
      <link name="palm"/><link name="left"/><link name="right"/>
      <joint name="l" type="prismatic"><parent link="palm"/><child link="left"/>{limit}</joint>
      <joint name="r" type="prismatic"><parent link="palm"/><child link="right"/>{limit}
        <mimic joint="l" multiplier="-2" offset="0.1"/></joint></robot>""")
    (tmp_path / "in.csv").write_text("left.x,left.y,left.z,right.x,right.y,right.z\n.3,0,0,-.5,0,0")
    files = [str(tmp_path / name) for name in ("r.urdf", "in.csv")]
    assert main(["solve", *files, "--frame", "left", "--frame", "right"]) == 0
    (row,) = csv.DictReader(io.StringIO(capsys.readouterr().out))
    np.testing.assert_allclose([float(row["l"]), float(row["r"])], [0.3, -0.5], atol=1e-4)


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_a_run_that_fails_half_way_leaves_the_old_output(tmp_path, monkeypatch, poses, error):
    def failing(rows, desc, **_):
        yield from rows
        if desc == "solving":
            raise error

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("mink_warp_ros.cli.files.progress", failing)
    files = {"in.csv": HEADER + lines(poses), "out.csv": "earlier results"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert main([*SOLVE, "in.csv", "-o", "out.csv"]) > 1
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == files


def test_the_output_keeps_its_link_and_permissions(tmp_path, poses):
    source, real, link = (tmp_path / name for name in ("in.csv", "real.csv", "link.csv"))
    source.write_text(HEADER + lines(poses))
    real.touch(0o640)
    link.symlink_to(real)
    assert main([*SOLVE, str(source), "-o", str(link)]) == 0
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o640
    assert len(real.read_text().splitlines()) == 21


def test_xacro_arguments(tmp_path, capsys):
    (tmp_path / "r.xacro").write_text("""<robot name="r"><link name="a"/><link name="b"/>
      <joint name="$(arg name)" type="prismatic"><parent link="a"/><child link="b"/>
      <limit upper="$(arg travel)"/></joint></robot>""")
    (tmp_path / "in.csv").write_text("x,y,z\n0.7,0,0\n")
    model = [str(tmp_path / "r.xacro"), "--xacro-arg", "name:=a b", "--xacro-arg", "travel:=0.75"]
    assert main(["solve", *model, str(tmp_path / "in.csv"), "--frame", "b"]) == 0
    (row,) = csv.DictReader(io.StringIO(capsys.readouterr().out))
    assert float(row["a b"]) == pytest.approx(0.7, abs=1e-4)


def test_inspect(example_robots, capsys):
    assert main(["inspect", str(example_robots / "panda_description/urdf/panda.urdf")]) == 0
    table = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert "panda_joint4 hinge -3.0718 -0.0698 2.175" in table
    assert "panda_finger_joint2 slide 0 0.04 0.2 mimic: 1 * panda_finger_joint1 +0" in table
    assert "panda_hand_tcp body panda_hand 7 tip" in table


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("inspect gone.urdf", "gone.urdf: No such file"),
        ("inspect in.csv", "malformed XML"),
        ("solve builtin in.csv", "--frame"),
        ("solve builtin --frame hand in.csv", "valid names: tool, world, link0"),
        ("solve builtin --frame tool gone.csv", "gone.csv: No such file"),
        ("solve builtin --frame tool out.csv", "out.csv: no header"),
        ("solve builtin --frame tool in.csv -o ./in.csv", "is an input"),
        ("solve builtin --frame tool in.csv -o gone/out.csv", "gone/out.csv: No such file"),
        ("solve builtin --frame tool in.csv -o out.csv --device cuda:99", "cuda:99"),
        ("solve builtin --frame tool in.csv -o out.csv --position-tolerance -1", "tolerance"),
        ("solve builtin --frame tool in.csv -o out.csv --position-tolerance 1", "metres"),
        ("solve builtin --frame tool in.csv -o out.csv --orientation-tolerance 5", "radians"),
    ],
)
def test_bad_input_is_one_line_and_loses_nothing(tmp_path, monkeypatch, capfd, command, cause):
    monkeypatch.chdir(tmp_path)
    files = {"in.csv": HEADER + "0.4,0,0.4,1,0,0,0\n", "out.csv": "earlier results"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(SystemExit, match="2"):
        sys.exit(main(command.split()))
    out, error = capfd.readouterr()
    assert not out and cause in error and error.count("\n") == 1
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == files


def test_solve_puts_an_offset_tool_on_the_poses(tmp_path, capsys):
    (tmp_path / "poses.csv").write_text("x,y,z,roll,pitch,yaw\n0.4,0.1,0.2,3.14159265,0,0\n")
    assert main([*SOLVE, "--offset", "0, 0, 0.15", str(tmp_path / "poses.csv")]) == 0
    (row,) = csv.DictReader(io.StringIO(capsys.readouterr().out))
    np.testing.assert_allclose(tool_pose(joints(row))[:3], [0.4, 0.1, 0.35], atol=3e-4)


@pytest.mark.parametrize("offset", ["0,0", "0,0,nan", "0,0,0.1,0,90,0", "0,0,0,15"])
def test_a_bad_offset_is_named(offset, capsys):
    assert main([*SOLVE, "--offset", offset, "-"]) == 2
    said = capsys.readouterr().err
    assert "--offset" in said and offset.split(",")[-2] in said
