"""What a scene measures, which pairs it keeps apart, and what it refuses."""

import itertools
import math

import mujoco
import numpy as np
import pytest

import mink_warp_ros as mw
from evaluation.oracles.collisions import Judge, furnish, load, random_q
from mink_warp_ros.collision.kernel.narrow_phase import HOLLOWS
from mink_warp_ros.collision.snapshot.mesh_topology import DENT


@pytest.fixture(scope="module", params=["Panda", "UR5"])
def arm(request):
    return mw.CollisionScene(load(request.param))


@pytest.fixture(scope="module")
def built_in():
    return mw.CollisionScene(mw.load_model(), max_obstacles=3)


@pytest.fixture
def scene(built_in):
    yield built_in
    for name in built_in.obstacles:
        built_in.remove(name)


def links(scene):
    names = [scene.model.body(body).name for body in scene.model.geom_bodyid]
    return {(names[a], names[b]) for a, b in scene.geom_pairs}


@pytest.mark.parametrize("furnished", [False, True])
def test_every_free_pose_is_free_and_no_other(arm, furnished):
    rng = np.random.default_rng(1)
    for name in arm.obstacles:
        arm.remove(name)
    if furnished:
        furnish(arm, rng)
    rows, judge = random_q(arm.model, rng, 1500), Judge(arm.model, arm.obstacles)
    truth, ours = np.array([judge.least([q]) for q in rows]), arm.clearance(rows)
    assert 0.05 < np.mean(truth < 0) < 0.95
    assert np.all(ours[truth < -1e-5] < 0) and np.all(ours[truth > 2 * DENT] > 0)
    free = arm.is_free(rows)
    assert not free[truth <= 0].any() and free[ours > 2e-5].all()


def test_clearance_is_the_true_distance_up_to_a_links_dents(arm):
    rng = np.random.default_rng(2)
    furnish(arm, rng)
    rows, judge = random_q(arm.model, rng, 400), Judge(arm.model, arm.obstacles)
    ours, model, data = arm.clearance(rows), judge.model, judge.data
    count = len(arm.obstacles)  # The judge's geoms begin with the obstacles.
    moving = [g for g in range(count, model.ngeom) if model.body_weldid[model.geom_bodyid[g]]]
    pairs = [*np.add(arm.geom_pairs, count).tolist(), *itertools.product(range(count), moving)]
    assert np.sum(ours > 1e-3) > 30
    for q, distance in zip(rows[ours > 1e-3], ours[ours > 1e-3]):
        data.qpos[:] = q
        mujoco.mj_kinematics(model, data)
        hulls = min(mujoco.mj_geomDistance(model, data, *pair, 1.0, None) for pair in pairs)
        truth = min(judge.distance(*pair, distance + 0.01) for pair in pairs)
        assert hulls - 2e-5 < distance < truth + 2e-5
        assert distance > min(truth - 2 * DENT, HOLLOWS)


def test_close_built_links_are_kept_and_leave_room_for_any_margin(arm):
    for name in arm.obstacles:
        arm.remove(name)
    if arm.model.nq == 6:
        pair, home = ("forearm_link", "wrist_2_link"), [0, -1.4, 1.3, -1.47, -1.57, 0]
    else:  # with the fingers closed
        pair, home = ("panda_link5", "panda_link7"), [0, -0.3, 0, -2, 0, 1.8, 0.8, 0, 0]
    assert pair in links(arm)
    arm.margin = 0.025
    assert 0.01 < arm.clearance(home) < 0.025 < arm.clearance(home, stretched=True)
    arm.margin = 0.01


def test_looseness_is_reported_for_every_link(arm):
    bodies = {arm.model.body(body).name for body in arm.model.geom_bodyid}
    assert set(arm.looseness) == bodies
    assert 0.005 < max(arm.looseness.values()) == max(c.looseness for c in arm.shapes) < 0.03


def test_obstacles_come_move_and_go_with_one_kernel(scene, monkeypatch):
    home = scene.model.key("home").qpos
    alone, _ = scene.clearance(home), scene.nearest(home)
    monkeypatch.setattr("glass_kernels.jit.Kernel", None)
    # The column is a capsule of radius 0.055 on the z axis, from z = 0.163 to 0.303.
    scene.add_sphere("a", (0, 0.085, 0.2), 0.02)
    assert scene.nearest(home) == (pytest.approx(0.01, abs=1e-5), "link1", "a")
    scene.add_box("b", (0, -0.15, 0.2), (0.01, 0.1, 0.01))
    assert scene.nearest(home) == (pytest.approx(-0.005, abs=1e-5), "link1", "b")
    scene.add_capsule("b", (1, 0, 1, 0, 0.3, -0.07, 0.2), 0.01, 0.5)
    assert scene.clearance(home) == pytest.approx(0.005, abs=1e-5)
    scene.remove("a")
    scene.add_plane("c", mw.SE3.from_translation((0, 0, 0.106)))  # The fixed base is exempt.
    assert scene.clearance(home) == pytest.approx(0.002, abs=1e-5)
    assert [obstacle.shape for obstacle in scene.obstacles.values()] == ["capsule", "plane"]
    scene.remove("b")
    scene.remove("c")
    assert scene.clearance(home) == alone


@pytest.mark.parametrize("size", [0.0, 0.01, 5.0])
def test_an_obstacle_wholly_inside_a_link_or_around_it_collides(scene, size):
    scene.add_box("box", (0, 0, 0.2), [size] * 3)
    assert scene.clearance(scene.model.key("home").qpos) <= -0.055 - size + 1e-4


def test_rows_do_not_depend_on_each_other(scene):
    scene.add_box("box", (0.4, 0, 0.4), (0.1, 0.2, 0.3))
    rows = random_q(scene.model, np.random.default_rng(0), 37)
    rows[5, 6], rows[6, 0] = math.nan, math.inf
    out = np.zeros(37, np.float32)
    assert scene.clearance(rows, out) is out
    np.testing.assert_array_equal(out, [scene.clearance(q) for q in rows.astype(float)])
    assert np.flatnonzero(np.isnan(out)).tolist() == [5, 6]
    assert scene.clearance(rows[:0]).shape == (0,)


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("add_sphere", ("a", (0, 0, 1), -1), "radius"),
        ("add_sphere", ("a", (0, 0, math.nan), 1), "pose"),
        ("add_sphere", ("", (0, 0, 1), 1), "name"),
        ("add_sphere", ("a", "here", 1), "numbers"),
        ("add_box", ("a", [0] * 7, (1, 1, 1)), "quaternion"),
        ("add_box", ("a", (0, 0, 1), (1, 1)), "half extents"),
        ("add_capsule", ("a", (0, 0, 1), 1, math.inf), "half length"),
        ("add_plane", ("d", (0, 0, 1)), "max_obstacles is 3"),
        ("remove", ("d",), "names: a, b, c"),
        ("clearance", ([0, 0],), r"\(n, 7\)"),
        ("clearance", (np.zeros((2, 7)), np.zeros(2)), "float32"),
        ("nearest", (np.zeros((2, 7)),), "one q"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(scene, method, arguments, message):
    for name in "abc":
        scene.add_sphere(name, (1, 1, 1), 0.1)
    before = scene.obstacles
    with pytest.raises(mw.InvalidArgument, match=message):
        getattr(scene, method)(*arguments)
    assert scene.obstacles == before


@pytest.mark.parametrize(
    "options",
    [
        {"margin": 0},
        {"max_obstacles": 4097},
        {"ignore": ("link1", "link5")},
        {"ignore": [("a", "b")]},
    ],
)
def test_bad_options_are_refused(options):
    with pytest.raises(mw.MinkWarpError):
        mw.CollisionScene(mw.load_model(), **options)


def chain(last="", contact="", third=0.3, world=""):
    return mujoco.MjModel.from_xml_string(f"""<mujoco><default><geom size=".05"/></default>
    <worldbody>{world}<body name="a"><geom name="a"/>
      <body name="b" pos=".3 0 0"><joint/><geom name="b"/>
        <body name="c" pos="{third} 0 0"><joint/><geom name="c"/>
          <body name="d" pos=".3 0 0"><joint/><geom name="d" {last}/></body></body></body></body>
    </worldbody><contact>{contact}</contact></mujoco>""")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "ac ad bd"),
        ({"contact": '<exclude body1="d" body2="a"/>'}, "ac bd"),
        ({"last": 'contype="2" conaffinity="2"'}, "ac"),
        (
            {"last": 'contype="0" conaffinity="0"', "contact": '<pair geom1="d" geom2="c"/>'},
            "ac cd",
        ),
    ],
)
def test_mjcf_filters_are_honoured(options, expected):
    assert links(mw.CollisionScene(chain(**options))) == set(map(tuple, expected.split()))


def test_a_wall_beside_the_base_is_not_a_parent():
    wall = '<body name="w" pos="0 1 0"><geom type="box" size="1 .1 1"/></body>'
    assert ("w", "b") in links(mw.CollisionScene(chain(world=wall)))


def test_links_that_always_touch_are_skipped_and_nearly_always_is_said():
    assert links(mw.CollisionScene(chain(last='size=".66"'), ignore=[("d", "a")])) == {("a", "c")}
    with pytest.warns(mw.ModelWarning, match="b with d"):
        scene = mw.CollisionScene(chain(last='size=".5485"'))
    assert ("b", "d") not in links(scene)


def test_an_srdf_is_honoured(example_robots):
    scene = mw.CollisionScene(
        load("Panda"), srdf=example_robots / "panda_description/srdf/panda.srdf"
    )
    assert ("panda_link2", "panda_link4") not in links(scene)
    assert ("panda_link0", "panda_hand") in links(scene)


def test_srdf_files_as_people_save_them(tmp_path):
    path, text = tmp_path / "a.srdf", '<robot>\r\n<disable_collisions link1="d" link2="a"/></robot>'
    for encoding in ("utf-8-sig", "utf-16"):
        path.write_bytes(text.encode(encoding))
        assert links(mw.CollisionScene(chain(), srdf=path)) == {("a", "c"), ("b", "d")}
    path.write_text(text.replace('"d"', '"gripper"'))
    with pytest.warns(mw.ModelWarning, match="gripper"):
        assert len(links(mw.CollisionScene(chain(), srdf=path))) == 3
    for bad, message in ((text[:-3], "malformed"), ('<robot><link name="a"/></robot>', "not an")):
        path.write_text(bad)
        with pytest.raises(mw.ModelError, match=message):
            mw.CollisionScene(chain(), srdf=path)
    with pytest.raises(mw.ModelError, match="cannot read"):
        mw.CollisionScene(chain(), srdf=tmp_path / "absent.srdf")


def test_no_link_is_silently_unprotected():
    urdf = """<robot name="r"><link name="a"/><link name="arm">{}</link>
    <joint name="j" type="continuous"><parent link="a"/><child link="arm"/></joint></robot>"""
    mesh = '<collision><geometry><mesh filename="package://gone/x.stl"/></geometry></collision>'
    with pytest.warns(mw.ModelWarning):
        model = mw.load_model(urdf.format(mesh))
    with pytest.raises(mw.ModelError, match=r"missing for arm.*x\.stl"):
        mw.CollisionScene(model)
    with pytest.raises(mw.ModelError, match="no moving link"):
        mw.CollisionScene(mw.load_model(urdf.format("")))


def test_too_many_geoms_are_refused():
    balls = '<geom size=".1"/>' * 257
    model = mujoco.MjModel.from_xml_string(
        f"<mujoco><worldbody><body><joint/>{balls}</body></worldbody></mujoco>"
    )
    with pytest.raises(mw.ModelError, match="limit is 256"):
        mw.CollisionScene(model)
