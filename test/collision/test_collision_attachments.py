"""Held parts, rules of contact, and worlds that differ, on the built-in arm."""

import math

import mujoco
import numpy as np
import pytest
import trimesh

import mink_warp_ros as mw
from evaluation.oracles import triangles
from evaluation.oracles.collisions import random_q
from glass_kernels.jit.run.fingerprint import Fingerprint

MODEL = mw.load_model()
HOME = MODEL.key("home").qpos
ASIDE = HOME + np.eye(7)[0]
LAST = MODEL.body(MODEL.site("tool").bodyid[0]).name


def tool(q, point=(0, 0, 0)):
    """A point of the tool's frame in the world, by MuJoCo."""
    data = mujoco.MjData(MODEL)
    data.qpos[:] = q
    mujoco.mj_kinematics(MODEL, data)
    return data.site("tool").xpos + data.site("tool").xmat.reshape(3, 3) @ point


@pytest.fixture(scope="module")
def shared_scene():
    return mw.CollisionScene(MODEL)


@pytest.fixture
def scene(shared_scene):
    """A part 10 cm beyond the tool at HOME, and a shelf where it would be at ASIDE."""
    for name in shared_scene.obstacles:
        shared_scene.remove(name)
    shared_scene.add_sphere("part", tool(HOME, (0, 0, 0.1)), 0.02)
    shared_scene.add_sphere("shelf", tool(ASIDE, (0, 0, 0.13)), 0.02)
    return shared_scene


def test_a_part_moves_with_its_link_and_stays_where_it_is_put_down(scene):
    assert scene.is_free([HOME, ASIDE]).all()
    scene.attach("part", LAST, HOME)
    assert scene.is_free([HOME, ASIDE]).tolist() == [True, False]
    assert scene.nearest(ASIDE) == (pytest.approx(-0.01, abs=1e-5), "part", "shelf")
    scene.detach("part", ASIDE)
    link, pose = scene.placement("part")
    assert link is None and pose[4:] == pytest.approx(tool(ASIDE, (0, 0, 0.1)))
    assert scene.is_free([HOME, ASIDE]).all()


def test_a_tool_keeps_its_place_on_a_site_when_it_is_added_again(scene):
    scene.add_sphere("part", (0, 0, 0.1), 0.02)
    scene.fix("part", "tool")
    scene.add_sphere("part", (1, 1, 1), 0.03)
    scene.move("part", (2, 2, 2))
    assert scene.placement("part") == ("tool", (1, 0, 0, 0, 0, 0, 0.1))
    assert scene.obstacles["part"].link == "tool"
    assert scene.clearance(ASIDE) == pytest.approx(-0.02, abs=1e-5)


def test_a_part_may_touch_only_its_link_and_those_that_are_named(scene):
    scene.add_sphere("part", tool(HOME), 0.005)
    assert not scene.is_free(HOME)
    scene.attach("part", LAST, HOME)
    assert scene.is_free(HOME)
    scene.attach("part", "link1", HOME)
    assert scene.nearest(HOME)[1:] == ("part", LAST) and not scene.is_free(HOME)
    scene.attach("part", "link1", HOME, touching=[LAST])
    assert scene.is_free(HOME)
    scene.forbid("part", LAST)
    assert not scene.is_free(HOME)


def test_two_held_parts_are_kept_apart(scene):
    scene.attach("part", LAST, HOME)
    scene.attach("shelf", MODEL.body(1).name, HOME)
    scene.add_sphere("other", tool(HOME, (0, 0, 0.13)), 0.02)
    scene.attach("other", "link2", HOME)
    assert scene.nearest(HOME) == (pytest.approx(-0.01, abs=1e-5), "part", "other")
    scene.allow("other", "part")
    assert scene.is_free(HOME)


def test_a_rule_lasts_until_its_obstacle_is_removed(scene):
    scene.allow(LAST, "part")
    scene.add_sphere("part", tool(HOME), 0.005)
    assert scene.is_free(HOME) and scene.clearance(HOME) > 0
    scene.forbid("part", LAST, world=1)
    assert scene.is_free([HOME] * 3).tolist() == [True, False, True]
    scene.remove("part")
    scene.add_sphere("part", tool(HOME), 0.005)
    assert not scene.is_free([HOME] * 3).any()


def test_links_can_be_allowed_and_forbidden(scene):
    scene.remove("part")
    scene.remove("shelf")
    rows = random_q(MODEL, np.random.default_rng(0), 2000)
    q = next(q for q in rows[~scene.is_free(rows)] if len(scene.touching(q)) == 1)
    pair = scene.nearest(q)[1:]
    scene.allow(*pair)
    assert scene.is_free(q) and scene.touching(q)[0].state == "allowed"
    scene.forbid(*pair)
    ignoring = mw.CollisionScene(MODEL, ignore=[pair])
    assert not scene.is_free(q) and ignoring.is_free(q)
    ignoring.forbid(*pair, world=1)
    assert ignoring.is_free([q] * 3).tolist() == [True, False, True]


def test_a_link_that_the_srdf_exempts_may_touch_obstacles_and_excuses_no_other(scene, tmp_path):
    first = MODEL.body(scene.shapes[0].body).name
    rules = "".join(f'<disable_default_collisions link="{link}"/>' for link in (first, LAST))
    (tmp_path / "a.srdf").write_text(f"<robot>{rules}</robot>")
    exempting = mw.CollisionScene(MODEL, srdf=tmp_path / "a.srdf")
    rows = random_q(MODEL, np.random.default_rng(0), 1000)
    touches = [any(x.state == "checked" for x in exempting.touching(q)) for q in rows]
    assert any(touches) and (~exempting.is_free(rows)).tolist() == touches
    exempting.add_sphere("part", tool(HOME), 0.005)
    assert exempting.is_free(HOME)
    exempting.forbid("part", LAST)
    assert not exempting.is_free(HOME)


def test_worlds_differ_in_poses_and_in_what_they_hold(scene):
    scene.attach("part", LAST, HOME, world=[1, 2])
    scene.move("shelf", (2, 2, 2), world=2)
    scene.move("part", tool(ASIDE), world=9)
    expected = [i not in (1, 9) for i in range(20)]
    assert scene.is_free([ASIDE] * 20).tolist() == expected
    assert (scene.clearance([ASIDE] * 20) > 0).tolist() == expected
    with scene.frozen(world=1):
        assert not scene.is_free([ASIDE] * 20).any() and scene.nearest(ASIDE)[1] == "part"
    assert [scene.placement("part", i)[0] for i in range(4)] == [None, LAST, LAST, None]
    scene.detach("part", [HOME, ASIDE], world=[1, 2])
    assert scene.placement("part", 2)[1][4:] == pytest.approx(tool(ASIDE, (0, 0, 0.1)))


def test_each_row_of_a_large_batch_has_its_own_pose(scene):
    heights = np.linspace(0.1, 0.16, 3000)
    scene.attach("part", LAST, HOME)
    scene.move("shelf", [tool(ASIDE, (0, 0, z)) for z in heights])
    clearance = scene.clearance([ASIDE] * 3000)
    np.testing.assert_allclose(clearance[1:2200], heights[1:2200] - 0.14, atol=1e-5)


def test_pose_ik_sees_each_rows_world(scene, device):
    solver = mw.PoseSolver(MODEL, "tool", collisions=scene, attempts=8, device=device)
    arm = mw.Configuration(MODEL, ASIDE, device="cpu")
    targets = arm.get_transform_frame_to_world("tool", "site").numpy().repeat(4, axis=0)
    scene.attach("part", LAST, HOME, world=2)
    assert solver.solve(targets, ASIDE).success.tolist() == [True, True, False, True]
    assert solver.solve(targets[1:], ASIDE, first_row=1).success.tolist() == [True, False, True]
    found = solver.solve_distinct(targets, 2, ASIDE).success
    assert found.any(axis=1).tolist() == [True, True, False, True]


def test_tracking_stops_a_held_mesh_at_a_cloud_and_compiles_nothing(scene, device, monkeypatch):
    arm, task = mw.Configuration(MODEL, HOME, 2, device), mw.PostureTask(MODEL, 1.0)
    solver = mw.ConstrainedSolver(arm, [scene.limit()])
    task.set_target(HOME)
    solver.solve_and_integrate([task], 0.01)
    monkeypatch.setattr("glass_kernels.jit.Kernel", None)
    ring, centre = trimesh.creation.torus(0.04, 0.01), tool(HOME, (0, 0, 0.1))
    scene.add_mesh("part", centre, (ring.vertices, ring.faces))
    scene.attach("part", LAST, HOME, world=0)
    wall = tool((HOME + ASIDE) / 2, (0, 0, 0.1)) + np.outer(np.linspace(-1, 1, 9), (0, 0, 0.01))
    scene.add_points("shelf", wall, 0.002)
    task.set_target(ASIDE)
    least = []
    for _ in range(40):
        solver.solve_and_integrate([task], 0.01)
        data = mujoco.MjData(MODEL)
        data.qpos[:] = arm.q.numpy()[0]
        mujoco.mj_kinematics(MODEL, data)
        held = triangles.mesh(ring.vertices, ring.faces).posed(scene.placement("part")[1])
        held, ball = held.on(data, MODEL.body(LAST).id), triangles.primitive("sphere", [0.002])
        least.append(min(triangles.distance(held, ball.at(np.eye(3), x)) for x in wall))
    assert 0.005 - 1e-5 < min(least) < 0.011
    np.testing.assert_allclose(arm.q.numpy()[1], ASIDE, atol=1e-4)


def test_a_long_step_does_not_carry_a_part_through_a_wire(scene):
    scene.attach("part", LAST, HOME)
    scene.add_capsule("shelf", tool((HOME + ASIDE) / 2, (0, 0, 0.1)), 1e-4, 0.01)
    arm, step = mw.Configuration(MODEL, HOME, 1, "cpu"), (ASIDE - HOME).tolist()

    def ask(kinematics):
        at = scene.at(kinematics)
        return at.free_fraction(step), at.is_free(step=step) + 0.0

    fraction, proved = (x.numpy()[0] for x in arm.evaluate("wire", [(), ()], ask))
    assert scene.is_free([HOME, ASIDE]).all() and fraction < 0.5 and not proved
    assert 0.005 - 1e-5 < scene.clearance(HOME + fraction * (ASIDE - HOME)) < 0.02


def test_points_on_the_robot_and_on_what_it_holds_are_found(scene):
    scene.attach("part", LAST, HOME, world=1)
    data, rng = mujoco.MjData(MODEL), np.random.default_rng(0)
    data.qpos[:] = ASIDE
    mujoco.mj_kinematics(MODEL, data)
    centre, geoms = tool(ASIDE, (0, 0, 0.1)), np.flatnonzero(MODEL.geom_contype)
    points = rng.choice([centre, *data.geom_xpos[geoms]], 600) + rng.normal(0, 0.05, (600, 3))
    links = [triangles.of_geom(MODEL, g).on(data, MODEL.geom_bodyid[g]) for g in geoms]
    dots = [triangles.primitive("sphere", [1e-7]).at(np.eye(3), point) for point in points]
    on_links = np.array([min(triangles.distance(x, dot) for x in links) for dot in dots]) < 0.02
    on_part = np.linalg.norm(points - centre, axis=1) < 0.04
    np.testing.assert_array_equal(scene.on_robot(points, ASIDE, 0.02), on_links)
    with scene.frozen(world=1):
        np.testing.assert_array_equal(scene.on_robot(points, ASIDE, 0.02), on_links | on_part)
    assert (on_part & ~on_links).any() and not scene.on_robot([[math.nan] * 3], ASIDE, 0.02)[0]


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("attach", ("absent", LAST, HOME), "no obstacle"),
        ("attach", ("part", "absent", HOME), "valid names"),
        ("attach", ("part", LAST, HOME, ["absent"]), "valid names"),
        ("attach", ("part", LAST, HOME * math.nan), "finite"),
        ("attach", ("floor", LAST, HOME), "plane"),
        ("detach", ("part", HOME[:3]), "7 finite"),
        ("allow", ("part", "absent"), "no obstacle or link"),
        ("allow", ("part", "part"), "different"),
        ("forbid", ("world", "link1"), "cannot be kept apart"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(scene, method, arguments, message):
    scene.add_plane("floor", (0, 0, -1))
    before = scene.obstacles
    with pytest.raises(mw.MinkWarpError, match=message):
        getattr(scene, method)(*arguments)
    assert scene.obstacles == before


def test_attachments_are_limited(scene):
    for i in range(33):
        scene.add_sphere(str(i), (0, 0, 0.1 + 0.001 * i), 0.02)
    for i in range(32):
        scene.fix(str(i), "tool")
    with pytest.raises(mw.InvalidArgument, match="limit is 32"):
        scene.fix("32", "tool")
    scene.remove("32")
    assert scene.nearest(ASIDE) == (pytest.approx(-0.04, abs=1e-5), "30", "shelf")
    rows = random_q(MODEL, np.random.default_rng(0), 300)  # more checks than a kernel has slots
    assert scene.is_free(rows).tolist() == (scene.clearance(rows) > 0).tolist()


def test_no_edit_changes_the_key_of_a_scenes_kernels():
    scene = mw.CollisionScene(MODEL)
    key = Fingerprint(scene).key
    scene.add_sphere("part", (0.3, 0, 0.5), 0.03)
    scene.attach("part", "tool", HOME)
    scene.forbid("part", "link5")
    scene.set_margin("part", "link1", 0.05)
    assert Fingerprint(scene).key == key
    assert Fingerprint(mw.CollisionScene(MODEL, ignore=[("link1", "link7")])).key == key
