"""An SRDF's rules, the joints that a scene depends on, and naming the pairs that touch."""

import itertools
import warnings

import mujoco
import numpy as np
import pytest

import mink_warp_ros as mw


def chain(last=""):
    return mujoco.MjModel.from_xml_string(f"""<mujoco><default><geom size=".05"/></default>
    <worldbody><body name="a"><geom/>
      <body name="b" pos=".3 0 0"><joint name="b"/><geom/>
        <body name="c" pos=".3 0 0"><joint name="c"/><geom/>
          <body name="d" pos=".3 0 0"><joint name="d"/><geom {last}/></body></body></body></body>
    </worldbody></mujoco>""")


def scene_with(tmp_path, rules, model=None, **options):
    (tmp_path / "a.srdf").write_text(f"<robot>{rules}</robot>")
    return mw.CollisionScene(model or chain(), srdf=tmp_path / "a.srdf", **options)


def links(scene):
    names = [scene.model.body(body).name for body in scene.model.geom_bodyid]
    return " ".join(names[a] + names[b] for a, b in scene.geom_pairs)


EXEMPT = '<disable_default_collisions link="d"/>'
ENABLE, DISABLE = (f'<{verb}able_collisions link1="d" link2="a"/>' for verb in ("en", "dis"))


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        (EXEMPT, "ac"),
        (EXEMPT + ENABLE, "ac ad"),
        (ENABLE + EXEMPT, "ac ad"),
        (DISABLE + ENABLE, "ac bd"),
        (ENABLE + DISABLE, "ac bd"),
        ('<enable_collisions link1="c" link2=" d "/>', "ac ad bd cd"),
        ('<group name="g"/><virtual_joint type="fixed" child_link="a"/>', "ac ad bd"),
    ],
)
def test_rules_have_moveits_precedence(tmp_path, rules, expected):
    with warnings.catch_warnings(action="error"):
        assert links(scene_with(tmp_path, rules)) == expected


def test_an_srdf_may_be_xacro(tmp_path):
    start = '<robot xmlns:xacro="http://www.ros.org/wiki/xacro">'
    package = tmp_path / "far" / "away" / "rules"
    package.mkdir(parents=True)
    (package / "hand.xacro").write_text(f"{start}{DISABLE}</robot>")
    text = f"""{start}<xacro:arg name="hand" default="false"/><xacro:if value="$(arg hand)">
    <xacro:include filename="$(find rules)/hand.xacro"/></xacro:if></robot>"""
    for name in ("a.srdf.xacro", "a.srdf"):
        (tmp_path / name).write_text(text)
    options = {"srdf": tmp_path / "a.srdf.xacro", "package_dirs": [package.parent]}
    assert links(mw.CollisionScene(chain(), **options)) == "ac ad bd"
    assert links(mw.CollisionScene(chain(), xacro_args={"hand": "true"}, **options)) == "ac bd"
    with pytest.raises(mw.ModelError, match="unexpanded xacro"):
        mw.CollisionScene(chain(), srdf=tmp_path / "a.srdf")


def test_a_link_without_default_collisions_may_touch_obstacles_too(tmp_path):
    scene = scene_with(tmp_path, EXEMPT + ENABLE)
    scene.add_sphere("ball", (0.9, 0, 0), 0.1)
    assert scene.nearest([0, 0, 0]) == (pytest.approx(0.15, abs=1e-5), "c", "ball")


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ('<disable_collision link1="d" link2="a"/>', "<disable_collision> is not"),
        (f'<group name="g">{DISABLE}</group>', "inside <group>"),
        ('<link_sphere_approximation link="d"/>', "sphere_approximation"),
        ('<virtual_joint type="planar" child_link="a"/>', "a is fixed to the world"),
        ('<disable_default_collisions link="shell"/>', "does not have: shell"),
    ],
)
def test_what_is_not_applied_is_named(tmp_path, rules, message):
    with pytest.warns(mw.ModelWarning, match=message):
        assert links(scene_with(tmp_path, rules)) == "ac ad bd"


def test_an_enabled_pair_that_always_touches_is_named(tmp_path):
    with pytest.warns(mw.ModelWarning, match="c with d"):
        scene_with(tmp_path, '<enable_collisions link1="c" link2="d"/>', chain('size=".3"'))


CART = """<mujoco><default><geom size=".04"/></default><worldbody>
<body><joint name="drive" type="slide" range="-1 1"/><geom type="box" size=".2 .1 .05"/>
  <body pos="0 .2 0"><joint name="wheel" axis="0 1 0"/>
    <geom type="cylinder" size=".1 .02" euler="90 0 0"/></body>
  <body pos="0 -.2 0"><joint name="cam" axis="0 1 0"/><geom pos=".03 0 0"/></body>
  <body pos="0 0 .5"><joint name="camera"/><inertial mass="1" pos="0 0 0" diaginertia="1 1 1"/>
  </body>
  <body pos=".5 0 0"><joint name="motor"/><inertial mass="1" pos="0 0 0" diaginertia="1 1 1"/>
  </body>
  <body pos=".5 0 .2"><joint name="finger"/><geom pos=".1 0 0"/></body>
</body></worldbody><equality><joint joint1="finger" joint2="motor"/></equality></mujoco>"""


@pytest.mark.parametrize("room", [0, 1])
def test_protected_joints_are_those_that_change_a_distance_in_mujoco(room):
    scene = mw.CollisionScene(mujoco.MjModel.from_xml_string(CART), max_obstacles=room)
    probe = '<worldbody><geom pos="1 2 3"/>'
    model = mujoco.MjModel.from_xml_string(CART.replace("<worldbody>", probe))
    pairs = [*np.add(scene.geom_pairs, 1), *itertools.product(range(room), range(1, model.ngeom))]

    def distances(q):
        data = mujoco.MjData(model)
        data.qpos[:] = *q, q[-1]
        mujoco.mj_kinematics(model, data)
        return np.array([mujoco.mj_geomDistance(model, data, *pair, 9, None) for pair in pairs])

    changes = [abs(distances(q) - distances(np.zeros(5))).max() > 1e-4 for q in np.eye(5)]
    assert scene.protected_joints == tuple(model.joint(i).name for i in np.flatnonzero(changes))
    assert scene.protected_joints == ("drive", "cam", "motor")[1 - room :]


def test_touching_names_pairs_whether_or_not_they_are_checked():
    scene = mw.CollisionScene(chain('size=".66"'), ignore=[("a", "c")])
    assert scene.touching([0, 0, 0]) == [("b", "d", pytest.approx(-0.11), "always")]
    found = [(a + b, state) for a, b, _, state in scene.touching([np.pi, 0, 0])]
    assert found == [("ad", "checked"), ("bd", "always"), ("ac", "allowed")]
    with pytest.raises(mw.InvalidArgument, match="finite"):
        scene.touching([np.nan, 0, 0])


def test_tiagos_torso_is_named(example_robots):
    urdf = example_robots / "tiago_description/robots/tiago_no_hand.urdf"
    model = mw.load_model(urdf, package_dirs=[example_robots.parents[1]])
    with warnings.catch_warnings(action="ignore"):
        found = mw.CollisionScene(model).touching(model.qpos0)
    checked = [touch[:2] for touch in found if touch.state == "checked"]
    assert ("torso_lift_link", "torso_fixed_column_link") in checked


def test_nearest_names_the_pair_that_blocks_the_given_joints():
    model = mujoco.MjModel.from_xml_string("""<mujoco><default><geom size=".05"/></default>
    <worldbody><body name="post" pos="0 0 .11"><geom/></body>
      <body name="hub"><joint name="first"/><geom/>
        <body name="tip" pos="1 0 0"><joint name="second"/><geom pos=".2 0 0"/></body></body>
    </worldbody></mujoco>""")
    scene = mw.CollisionScene(model, margin=0.02)
    scene.add_sphere("ball", (1.365, 0, 0), 0.1)
    assert scene.nearest([0, 0]) == (pytest.approx(0.01, abs=1e-5), "post", "hub")
    blocking = (pytest.approx(0.015, abs=1e-5), "tip", "ball")
    assert scene.nearest([0, 0], stretched=True) == blocking  # The hub's own margin is 5 mm.
    assert scene.nearest([0, 0], joints=["second"]) == blocking
    assert scene.nearest([0, 0], joints=[]) == (np.inf, "", "")
