"""Joints, inertias and errors of URDF, on files small enough to work out on paper."""

import copy
import pickle

import mujoco
import numpy as np
import pytest
from model_samples import LIMIT, at, joint, robot
from scipy.spatial.transform import Rotation

import mink_warp_ros as mw
from mink_warp_ros.exceptions import ModelError, ModelWarning
from mink_warp_ros.model import loader, metadata

PLACED = '<origin xyz="0.1 0.2 0.3" rpy="0.4 0.5 0.6"/>'
TURNED = Rotation.from_euler("xyz", [0.4, 0.5, 0.6])


def mimic_chain(mimic):
    b = '<mimic joint="ja" multiplier="-2" offset="0.3"/>' * mimic
    c = '<mimic joint="jb" multiplier="0.5" offset="0.1"/>' * mimic
    return mw.load_model(
        robot(
            "base a b c",
            joint("jc", "b", "c", "prismatic", PLACED + LIMIT + c),
            joint("jb", "a", "b", inside=PLACED + LIMIT + b),
            joint("ja", "base", "a"),
        )
    )


@pytest.mark.parametrize("a", [0.0, 0.7])
def test_a_chain_of_mimics_with_offsets(a):
    model, b = mimic_chain(True), -2 * a + 0.3
    q = [a, b, 0.5 * b + 0.1]
    data = at(model, q)
    np.testing.assert_allclose(data.efc_pos, [0, 0], atol=1e-15)
    np.testing.assert_allclose(data.xpos, at(mimic_chain(False), q).xpos, atol=1e-15)
    np.testing.assert_allclose(data.xmat, at(mimic_chain(False), q).xmat, atol=1e-14)
    assert list(model.eq_obj2id) == [model.joint("ja").id] * 2
    np.testing.assert_allclose(model.qpos0, [0, 0.3, 0.25])


def test_a_mimic_of_a_fixed_joint_stays_at_its_offset():
    follower = joint("jb", "a", "b", inside=LIMIT + '<mimic joint="ja" offset="0.2"/>')
    model = mw.load_model(robot("base a b", joint("ja", "base", "a", "fixed"), follower))
    np.testing.assert_allclose([*model.jnt_range[0], *model.qpos0], 0.2)


@pytest.mark.parametrize(
    ("kind", "limit", "expected"),
    [
        ("continuous", LIMIT, None),
        ("continuous", "", None),
        ("revolute", '<limit lower="-1e16" upper="inf"/>', None),
        ("revolute", '<limit velocity="1" effort="1"/>', (0, 0)),
        ("prismatic", '<limit upper="0.5"/>', (0, 0.5)),
    ],
)
@pytest.mark.filterwarnings("ignore:.*locked at 0")
def test_ranges(kind, limit, expected):
    model = mw.load_model(robot("a b", joint("j", "a", "b", kind, limit)))
    assert model.jnt_limited[0] == (expected is not None)
    if expected:
        np.testing.assert_allclose(model.jnt_range[0], expected, atol=1e-11)


def test_limits_travel_with_the_model():
    soft = '<safety_controller soft_lower_limit="-2.5" soft_upper_limit="4"/>'
    model = mw.load_model(robot("a b", joint("é/1", "a", "b", inside=LIMIT + soft)))
    for other in (model, copy.copy(model), pickle.loads(pickle.dumps(model))):
        assert metadata.velocity_limits(other) == {"é/1": 2}
        assert metadata.soft_limits(other) == {"é/1": (-2.5, 3)}
        assert list(other.jnt_range[0]) == [-3, 3]


@pytest.mark.parametrize(
    ("stated", "acceleration", "jerk"),
    [
        ('acceleration="4" deceleration="3" jerk="50"', {"j": 3}, {"j": 50}),
        ('acceleration="4" deceleration="inf"', {"j": 4}, {}),
        ('deceleration="3"', {"j": 3}, {}),
        ("", {}, {}),
    ],
)
def test_acceleration_and_jerk_limits(stated, acceleration, jerk):
    text = pair(inside=LIMIT.replace("/>", f" {stated}/>"))
    model = mw.load_model(text.replace("<robot", '<robot version="1.2"'))
    assert metadata.rate_limits(model, "acceleration") == acceleration
    assert metadata.rate_limits(model, "jerk") == jerk


@pytest.mark.parametrize(
    ("axis", "step", "turn"),
    [("", [1, 2, 0], [0, 0, 0.5]), ('<axis xyz="2 0 0"/>', [0, 1, 2], [0.5, 0, 0])],
)
def test_a_planar_joint(axis, step, turn):
    with pytest.warns(ModelWarning, match="j: .*planar joint.*MoveIt"):
        model = mw.load_model(pair(kind="planar", inside=PLACED + axis + '<limit velocity="2"/>'))
    assert metadata.velocity_limits(model) == {"j/x": 2, "j/y": 2, "j/theta": 2}
    assert [model.joint(i).name for i in range(3)] == ["j/x", "j/y", "j/theta"]
    body = at(model, [1, 2, 0.5]).body("b")
    np.testing.assert_allclose(body.xpos, TURNED.apply(step) + [0.1, 0.2, 0.3])
    np.testing.assert_allclose(body.xmat, (TURNED * Rotation.from_rotvec(turn)).as_matrix().ravel())


@pytest.mark.parametrize("floating_base", [False, True])
@pytest.mark.parametrize("root", ["world", "map"])
def test_a_floating_joint_is_free(root, floating_base):
    text = robot(
        f"{root} odom base",
        joint("fix", root, "odom", "fixed", PLACED),
        joint("j", "odom", "base", "floating", '<origin xyz="0 0 1"/>'),
    )
    model = mw.load_model(text, floating_base=floating_base)
    assert list(model.jnt_type) == [mujoco.mjtJoint.mjJNT_FREE.value]
    np.testing.assert_allclose(model.qpos0[:3], TURNED.apply([0, 0, 1]) + [0.1, 0.2, 0.3])


def test_a_floating_joint_on_a_moving_link_is_three_slides_and_a_ball():
    text = robot("a b c", joint("i", "a", "b"), joint("j", "b", "c", "floating", ""))
    body = at(mw.load_model(text), [np.pi / 2, 1, 2, 3, 0, 1, 0, 0]).body("c")
    np.testing.assert_allclose(body.xpos, [1, -3, 2])


@pytest.mark.parametrize("root", ["world", "base"])
def test_floating_base_carries_every_branch(root):
    text = robot(f"{root} a b", joint("i", root, "a"), joint("j", root, "b", "fixed", PLACED))
    data = at(mw.load_model(text, floating_base=True), [1, 2, 3, 1, 0, 0, 0, 0])
    np.testing.assert_allclose(data.body("a").xpos, [1, 2, 3])
    np.testing.assert_allclose(data.body("b").xpos, [1.1, 2.2, 3.3])


@pytest.mark.parametrize("moments", [(0, 0, 0), (1, 1, 5), (-1, 1, 1)])
def test_an_impossible_inertia_keeps_mass_and_centre(moments):
    tensor = '<inertia ixx="{}" iyy="{}" izz="{}" ixy="0" ixz="0" iyz="0"/>'.format(*moments)
    link = f'<link name="b"><inertial>{PLACED}<mass value="2"/>{tensor}</inertial></link>'
    body = mw.load_model(robot("a", link, joint("j", "a", "b"))).body("b")
    assert body.mass[0] == 2
    np.testing.assert_allclose(body.ipos, [0.1, 0.2, 0.3])


def soft(ends):
    return f"{LIMIT}<safety_controller {ends}/>"


@pytest.mark.parametrize(
    ("inside", "warning", "read", "expected"),
    [
        (LIMIT.replace('"2"', '"-2"'), "negative", metadata.velocity_limits, {"j": 2}),
        (
            LIMIT.replace("/>", ' jerk="9"/>'),
            'version="1.2"',
            lambda model: metadata.rate_limits(model, "jerk"),
            {"j": 9},
        ),
        (soft('soft_upper_limit="2"'), "0, as in MoveIt", metadata.soft_limits, {"j": (0, 2)}),
        (soft('k_velocity="1"'), "MoveIt would lock", metadata.soft_limits, {}),
        (soft('soft_lower_limit="4" soft_upper_limit="5"'), "would lock", metadata.soft_limits, {}),
        ('<limit velocity="1"/>', "locked at 0", lambda m: m.jnt_range.max() < 1e-9, True),
        (LIMIT + '<axis xyz="0 2 0"/>', "length 1", lambda m: m.jnt_axis[0, 1], 1),
        (LIMIT + '<origin quat_xyzw="1 0 0 0"/>', '"1.1"', lambda m: m.body_quat[2, 1], 1),
    ],
)
def test_a_reading_that_differs_from_ros_is_safe_and_named(inside, warning, read, expected):
    with pytest.warns(ModelWarning, match=f"j: .*{warning}"):
        assert read(mw.load_model(pair(kind="prismatic", inside=inside))) == expected


@pytest.mark.parametrize(
    "part",
    [
        '<visual><geometry><mesh filename=""/></geometry></visual>',
        '<collision><geometry><box size="1"/></geometry></collision>',
        '<inertial><mass value="heavy"/></inertial>',
    ],
)
def test_a_malformed_part_of_a_link_is_left_out_with_a_warning(part):
    with pytest.warns(ModelWarning, match="b: <.*> is left out"):
        model = mw.load_model(robot("a", f'<link name="b">{part}</link>', joint("j", "a", "b")))
    assert model.nq == 1
    assert ("b" in metadata.missing_collision_meshes(model)) == ("collision" in part)


def test_a_model_that_is_too_large_is_refused_before_it_is_compiled(monkeypatch):
    def chain(n):
        joints = (joint(f"j{i}", f"l{i}", f"l{i + 1}") for i in range(n))
        return robot(" ".join(f"l{i}" for i in range(n + 1)), *joints)

    assert loader.load(chain(128), solvable=True).nv == 128
    assert mw.load_model(chain(129)).nv == 129
    monkeypatch.delattr(mujoco.MjSpec, "compile")
    balls = '<body><joint type="ball"/><geom size="1"/></body>' * 43
    for text in (chain(129), f"<mujoco><worldbody>{balls}</worldbody></mujoco>"):
        with pytest.raises(ModelError, match="129 degrees of freedom"):
            loader.load(text, solvable=True)
    with pytest.raises(ModelError, match="chain of 1281 links"):
        mw.load_model(chain(1280))


def pair(**changes):
    return robot("a b", joint("j", "a", "b", **changes))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("no_such.urdf", "no_such.urdf: No such file"),
        ("no_such.urdf.xacro", "no_such.urdf.xacro: No such file"),
        (".", "Is a directory"),
        (3, "path or XML text"),
        ("<robot>\n<link></robot>", "malformed XML.*line 2"),
        ("<sdf/>", "<sdf>, not <robot>"),
        ("<mujoco><nonsense/></mujoco>", "nonsense"),
        (robot(""), "no links"),
        (robot("a a"), "two links are named 'a'"),
        (robot("a b"), "root links a, b"),
        (robot("a", joint("j", "a", "c")), "joint 'j'.*no link 'c'; links: a"),
        (robot("a b", joint("i", "a", "b"), joint("j", "a", "b")), "already the child"),
        (robot("r a b", joint("i", "a", "b"), joint("j", "b", "a")), "loop.*a, b"),
        (robot("a world", joint("j", "a", "world")), "only the root"),
        (robot("a", "<xacro:arm/>"), "<xacro:arm> is unexpanded xacro"),
        (pair(inside='<origin xyz="${x} 0 0"/>'), "unexpanded xacro"),
        (pair(kind="screw"), "'screw'.*revolute"),
        (pair(inside=""), "needs a <limit>"),
        (pair(inside='<limit lower="1" upper="-1"/>'), "lower limit 1 is above"),
        (pair(inside='<limit lower="nan" upper="1"/>'), "must be a number"),
        (pair(inside=LIMIT + '<origin xyz="0,1 0 0"/>'), "joint 'j'.*0,1 0 0.*3 numbers"),
        (pair(inside=LIMIT + '<axis xyz="0 0 0"/>'), "axis is zero"),
        (pair(inside=LIMIT + '<mimic joint="k"/>'), "no joint 'k' to mimic"),
        (pair(inside=LIMIT + '<mimic joint="j"/>'), "loop"),
    ],
)
def test_bad_models_get_one_line(text, cause):
    with pytest.raises(ModelError, match=cause) as raised:
        mw.load_model(text)
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_editors_save_them(tmp_path, encoding):
    text = '<?xml version="1.0"?>\r\n' + robot("a é", "<drake:x/>", joint("j", "a", "é"))
    (tmp_path / "robot").write_text(text, encoding=encoding)
    assert mw.load_model(tmp_path / "robot").body(2).name == "é"
    assert mw.load_model("\n  " + text).body(2).name == "é"
