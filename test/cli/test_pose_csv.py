"""Poses in CSV, as people and spreadsheets write them."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from mink_warp_ros.cli.poses import read_poses
from mink_warp_ros.exceptions import InvalidTarget

HEADER, ROW = "x,y,z,qw,qx,qy,qz", "0.5,-0.25,0.125,0.8,0,0.6,0"
POSE = [0.8, 0, 0.6, 0, 0.5, -0.25, 0.125]
CLEAN = f"{HEADER}\n{ROW}\n"


def read(text, frames=("tool",), **options):
    return read_poses(text.splitlines(keepends=True), frames, **options)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "qx,qy,qz,qw,z,y,x\n0,0.6,0,0.8,0.125,-0.25,0.5",
        CLEAN.upper().replace("\n", "\r\n"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "   "),
        CLEAN.replace("-", "−"),
        CLEAN.replace("0.8,0,0.6", "1.6,0,1.2"),
        CLEAN.replace("\n", ",,\n"),
        "sep=;\n" + CLEAN.replace(",", ";").replace(".", ","),
        f'{HEADER}\n"0,5","-0,25","0,125","0,8",0,"0,6",0',
        f"Pick poses,,\n\n{HEADER}\n\n,,,,,,\n# the first\n{ROW}\n{HEADER}\n",
        "# " + CLEAN.replace(",", " "),
        f',note,{HEADER}\n#1,"a, b\nc",{ROW}',
        f"{HEADER}\n[mm],[cm],[m],-,-,-,-\n500,-25,0.125,0.8,0,0.6,0",
        "X (mm),y [cm],z_m,q_w,q_x,q_y,q_z\n500,-25,0.125,0.8,0,0.6,0",
        ",".join(f"tool.{name}" for name in HEADER.split(",")) + f"\n{ROW}",
        ",".join([f"pose.position.{a}" for a in "xyz"] + [f"pose.orientation.{a}" for a in "wxyz"])
        + f"\n{ROW}",
        f"{HEADER},roll,pitch,yaw\n{ROW},0,1.287,0",
        f"# positions x, y, z in metres\nRun one\n{CLEAN}",
        f"# x,y,z,qx,qy,qz,qw\n{CLEAN}",
        f"Tool poses x y z roll pitch yaw\n{CLEAN}",
        f"{HEADER}\n# x, y, z in metres\n{ROW}",
        f"# positions x, y, z\n# {HEADER}\n# x, y, z in metres\n{ROW}\n# {HEADER}",
        f"{HEADER},\n{ROW}",
        f"{HEADER}\nmm,mm,mm,1,1,1,1\n500,-250,125,0.8,0,0.6,0\n{HEADER}\nmm,mm,mm,1,1,1,1",
    ],
)
def test_spellings_of_one_pose(text):
    poses = read(text)
    np.testing.assert_allclose(poses.targets, [[POSE]], atol=1e-15)
    assert poses.oriented and not poses.faults


@pytest.mark.parametrize("unit", ["", "_rad", "_deg", " (°)", " [degrees]"])
def test_roll_pitch_and_yaw_turn_about_fixed_axes(unit):
    poses = read(f"yaw{unit},pitch{unit},roll{unit},x,y,z\n3,-1,2,0,0,0")
    expected = Rotation.from_euler("xyz", [2, -1, 3], degrees=unit not in ("", "_rad"))
    ours = Rotation.from_quat(np.roll(poses.targets[0, 0, :4], -1))
    assert (ours * expected.inv()).magnitude() < 1e-14


@pytest.mark.parametrize(
    "units",
    [",,,deg,deg,deg", "meters,meters,meters,deg,deg,deg", "\n-,-,-,°,°,°", "# m,m,m,deg,deg,deg"],
)
def test_a_row_of_units(units):
    poses = read(f"x,y,z,roll,pitch,yaw\n{units}\n1,2,3,0,0,5")
    half = np.radians(2.5)
    np.testing.assert_allclose(poses.targets, [[[np.cos(half), 0, 0, np.sin(half), 1, 2, 3]]])


def test_a_missing_cell_never_shifts_the_others():
    poses = read("x,y,z,t\n1,2,3,4\n1,3,4\n1,2,3,", position_only=True)
    assert poses.faults == {1: "line 3: 3 cells under 4 column names"}


def test_several_frames():
    header = [f"{frame}_{axis}" for frame in ("left_hand", "right") for axis in "xyz"]
    poses = read(",".join(header) + "\n1,2,3,4,5,6", ["right", "left_hand"])
    assert poses.targets[0, :, 4:].tolist() == [[4, 5, 6], [1, 2, 3]]
    assert not poses.oriented
    with pytest.raises(InvalidTarget, match="right.x"):
        read(CLEAN, ["right", "left_hand"])


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (ROW.replace("0.5", ""), "x is empty"),
        (ROW.replace("0.5", "#N/A"), "x '#N/A' is not a finite number"),
        (ROW.replace("0.5", "nan"), "x 'nan' is not a finite number"),
        (ROW.replace(".", ","), "12 cells under 7 column names"),
        ("1,2,3", "3 cells under 7 column names"),
        ("1,2,3,0,0,0,0", "the quaternion is zero"),
    ],
)
def test_a_bad_row_fails_alone(row, cause):
    poses = read(f"{CLEAN}\n{row}\n{ROW}")
    assert poses.faults == {1: f"line 4: {cause}"}
    np.testing.assert_allclose(poses.targets[:, 0], [POSE, [np.nan] * 7, POSE])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no header"),
        (ROW, "no header"),
        (HEADER, "no poses"),
        (CLEAN.replace("qw", "w"), "qw"),
        (CLEAN.replace("qz", "px"), "'x' and 'px' mean the same"),
        (CLEAN.replace("x,y", "x (yd),y", 1), "unknown unit"),
        (CLEAN.encode("utf-16").decode("latin-1"), "UTF-8"),
        (f'{CLEAN}"{ROW}\n{ROW}', "line 3.*quotes"),
        ("x,y,z,rx,ry,rz\n1,2,3,0,0,1", "--position-only"),
        ("x,y,z,roll,pitch,yaw\n0,0,0,1,2,3\n0,0,0,180,0,0", "line 3.*roll_deg"),
        ("x_mm;y_mm;z_mm\n1.250;0;0", "ambiguous"),
        (f"{HEADER},roll,pitch,yaw\n{ROW},0,0,0", "disagree"),
        ("# Columns: x y z roll pitch yaw\n.4 .1 .3 .5 0 0", "line 2: 6 cells under 7"),
        ("x [m] y [m] z [m] roll pitch yaw\n.4 .1 .3 .2 .5 0", "line 2: 6 cells under 9"),
        (f"{CLEAN}x,y,z,qx,qy,qz,qw\n{ROW}", "line 3: a second header"),
        (f"# {CLEAN}x,y,z,qx,qy,qz,qw\n{ROW}", "line 3: a second header"),
        (f"# {CLEAN}# x,y,z,qx,qy,qz,qw\n{ROW}", "line 3: a second header"),
        ("x,y,z,roll,pitch,yaw (deg)\n0,0,0,3,2,5", "only some of the columns roll"),
        ("x,y,z\n,,mm\n1,2,3", "line 2: only some of the columns x"),
        ("x,y,z\nft,ft,ft\n1,2,3", "line 2.*unknown unit 'ft'"),
        ("x,y,z\n# ft,ft,mm\n1,2,3", "line 2.*unknown unit 'ft'"),
        ("x_mm,y_mm,z_mm\nm,m,m\n1,2,3", "line 2.*two units"),
        ("x,y,z\n1,2,3\nx,y,z\nmm,mm,mm\n1,2,3", "line 4: the units change"),
        ("x y z roll pitch yaw\ndeg deg deg\n0 0 0 1 2 3", "line 2: the row of units has 3"),
    ],
)
def test_what_would_need_a_guess_is_refused(text, cause):
    with pytest.raises(InvalidTarget, match=cause):
        read(text)
