"""XML as ROS accepts it, xacro arguments, and packages that are only checked out."""

import numpy as np
import pinocchio
import pytest
from model_samples import LIMIT, joint, robot, write

import mink_warp_ros as mw
from mink_warp_ros.exceptions import InvalidArgument, ModelError, ModelWarning
from mink_warp_ros.model.files.srdf_states import read_srdf
from mink_warp_ros.model.files.xml_reader import parse_xacro_args

pytestmark = pytest.mark.filterwarnings("error::mink_warp_ros.exceptions.ModelWarning")

XACRO = """<robot name="x" xmlns:xacro="http://www.ros.org/wiki/xacro">{}</robot>""".format
ARM = robot("a b&c", joint("j", "a", "b&c", inside=f'@<origin xyz="1 2 3"/>{LIMIT}<!-- end -->'))


def arm(inside=b"", before=b"", after=b""):
    """The blemish `inside` comes just before an origin that a careless parser would lose."""
    return before + ARM.encode().replace(b"@", inside) + after


@pytest.mark.parametrize(
    "data",
    [
        arm(b"<!-- ---- wrist ---- -->"),
        arm(b"<!-- wrist --->"),
        arm(b"<!-- 90\xb0 \x0c -->"),
        arm(b'<note text="a & b < 90\xb0 &nbsp;">R&D</note>'),
        arm(before=b"<?xml version=1.0 ?>"),
        arm(before=b'\xef\xbb\xbf\n<?xml version="1.0" encoding="utf-16"?>'),
        arm(b"<!-- \xd6\xd0 -->", b'<?xml version="1.0" encoding="gb2312"?>'),
        arm(after=b"<gazebo/>\0"),
    ],
)
def test_blemishes_are_read_as_urdfdom_reads_them(tmp_path, data):
    (file := tmp_path / "r.urdf").write_bytes(data)
    expected = pinocchio.buildModelFromUrdf(str(file))
    model = mw.load_model(file)
    assert expected.existFrame(model.body(2).name)
    np.testing.assert_array_equal(model.body_pos[2], expected.jointPlacements[1].translation)
    assert model.jnt_range[0, 1] == expected.upperPositionLimit[0]


def test_a_file_cut_anywhere_is_refused(tmp_path):
    data = arm(b"<!-- -- -->")
    for length in range(len(data)):
        (file := tmp_path / "r.urdf").write_bytes(data[:length])
        with pytest.raises(ModelError, match="malformed XML"):
            mw.load_model(file)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (arm(b"<note>"), "mismatch"),
        (arm(b'<axis xyz="0 0 1" xyz="0 1 0"/>'), "<axis> has 'xyz' twice"),
        (arm(b"<axis xyz=0/>"), "attribute"),
        (arm(after=b'<link name="c"/>'), "<link> comes after the end of <robot>"),
        (arm(b"&z;", b"<!DOCTYPE robot [<!ENTITY z '<axis/>'>]>"), "ENTITY"),
    ],
)
def test_what_could_change_kinematics_is_refused(data, cause):
    with pytest.raises(ModelError, match=cause):
        mw.load_model(data.decode())


@pytest.fixture
def slide(tmp_path):
    """The value of `name` passes through a block, which xacro evaluates twice."""
    limit = '<limit lower="0" upper="$(arg travel)"/>'
    text = XACRO(
        '<xacro:arg name="name" default="tool"/><link name="base"/>'
        '<xacro:macro name="m" params="*block"><xacro:insert_block name="block"/></xacro:macro>'
        '<xacro:m><link name="$(arg name)"/></xacro:m>'
        + joint("j", "base", "$(arg name)", "prismatic", limit)
    )
    return write(tmp_path / "r.urdf.xacro", text)


@pytest.mark.parametrize(
    "name", ["${1/0}", "$(find nothing)", "$(env HOME)", "true", "010", "a, b:=c", "<é & '\">"]
)
def test_xacro_arguments_stay_text(slide, name):
    model = mw.load_model(slide, xacro_args={"name": name, "travel": 0.75})
    assert (model.body(2).name, model.jnt_range[0, 1]) == (name, 0.75)


def test_missing_and_misspelt_xacro_arguments_are_named(slide):
    with pytest.warns(ModelWarning, match="no xacro argument nmae"):
        assert mw.load_model(slide, xacro_args={"travel": "1", "nmae": "a"}).body(2).name == "tool"
    with pytest.raises(ModelError, match="'travel' needs a value.*xacro_args"):
        mw.load_model(slide)
    with pytest.raises(InvalidArgument, match="must be text"):
        mw.load_model(slide, xacro_args={"travel": None})


def test_an_srdf_is_expanded_only_if_it_is_named_xacro(tmp_path):
    text = XACRO('<xacro:arg name="side" default="right"/><group name="$(arg side)"/>')
    root = read_srdf(write(tmp_path / "r.srdf.xacro", text), {"side": "left"}, ())
    assert root.find("group").get("name") == "left"
    with pytest.raises(ModelError, match="<xacro:arg> is unexpanded"):
        read_srdf(write(tmp_path / "plain.srdf", text), None, ())


@pytest.mark.parametrize(
    "given", [["a:=010", "b:=x, y", "c:="], "a:=010 b:='x, y' c:=", "[a:=010, 'b:=x, y', c:=]"]
)
def test_xacro_arguments_as_they_are_typed(given):
    assert parse_xacro_args(given) == {"a": "010", "b": "x, y", "c": ""}


@pytest.mark.parametrize("given", ["a=1", "a:=x y", "a:=1,b:=2", "a:=1 a:=2", "a:='", "[a:=1"])
def test_ambiguous_xacro_arguments_are_refused(given):
    with pytest.raises(InvalidArgument, match="xacro argument"):
        parse_xacro_args(given)


@pytest.mark.parametrize(
    ("model", "given"),
    [
        ("elsewhere", ["ws"]),
        ("elsewhere", ["ws/src/repo"]),
        ("ws/src/repo/config", []),
        ("ws/src/other/config", []),
    ],
)
def test_packages_are_found_by_their_manifests(tmp_path, model, given):
    for folder, name, link in [
        ("ws/src/repo/description", "parts", "right"),
        ("ws/src/repo/parts", "other_parts", "only its folder has the name"),
        ("ws/old", "parts", "ignored"),
    ]:
        write(tmp_path / folder / "package.xml", f"<package><name>{name}</name></package>")
        write(tmp_path / folder / "link.xacro", XACRO(f'<link name="{link}"/>'))
    write(tmp_path / "ws/old/COLCON_IGNORE", "")
    text = XACRO('<xacro:include filename="$(find parts)/link.xacro"/>')
    file = write(tmp_path / model / "r.xacro", text)
    assert mw.load_model(file, package_dirs=[tmp_path / d for d in given]).body(1).name == "right"


def test_two_copies_of_a_package_are_named(tmp_path):
    for folder in ("new", "old"):
        write(tmp_path / folder / "package.xml", "<package><name>parts</name></package>")
    file = write(tmp_path / "r.xacro", XACRO('<link name="$(find parts)"/>'))
    with pytest.warns(ModelWarning, match="'parts' is taken from .*new, but is also in .*old"):
        assert mw.load_model(file).body(1).name == str(tmp_path / "new")
