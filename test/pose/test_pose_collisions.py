"""Solutions among obstacles, judged by MuJoCo on the original meshes."""

import copy

import mujoco
import numpy as np
import pytest
from pose_support import check, same

import mink_warp_ros as mw
from evaluation.oracles.collisions import Judge, load
from evaluation.oracles.poses import clutter, poses, uniform_q
from glass_kernels import jit
from mink_warp_ros.collision.kernel.pooled_shares import PooledShares
from mink_warp_ros.model.kinematics import Kinematics


@pytest.fixture(scope="module", params=[("Panda", "panda_hand"), ("UR5", "tool0")], ids=min)
def arm(request):
    name, frame = request.param
    model = load(name)
    scene = mw.CollisionScene(model)
    clutter(scene, np.random.default_rng(0))
    q = uniform_q(model, np.random.default_rng(1), 1500)
    q[:, 7:] = 0.0  # the Panda's fingers, as they are without q0
    return mw.PoseSolver(model, frame, collisions=scene), scene, q, poses(model, [frame], q)


def is_free(scene, rows):
    judge = Judge(scene.model, scene.obstacles)
    return np.array([judge.least([q]) > 0 for q in rows])


def test_feasible_targets_are_solved_and_no_success_collides(arm):
    solver, scene, q, targets = arm
    feasible = is_free(scene, q)
    assert 0.2 < feasible.mean() < 0.9
    for q0 in (None, q):  # which may itself collide
        result = solver.solve(targets, q0)
        check(solver, targets, result, least=0.0)
        assert result.success[feasible].mean() >= 0.995
        assert is_free(scene, result.q[result.success]).all()


def test_solutions_that_keep_the_margin_are_preferred(arm):
    solver, scene, q, targets = arm
    clear = scene.clearance(q, stretched=True) > scene.margin
    for result, least in (
        (solver.solve(targets[clear]), 0.95),
        (solver.solve(targets[clear], np.zeros(q.shape[1])), 0.99),
    ):
        assert np.mean(scene.clearance(result.q, stretched=True) >= scene.margin) > least


def test_an_obstacle_beside_the_tool_sends_no_row_to_a_far_branch(arm):
    """It is about as near on most branches, and rounding is no reason to change to one."""
    solver, scene, q, targets = arm
    rng, tried = np.random.default_rng(0), 0
    for row in np.flatnonzero(scene.clearance(q, stretched=True) > scene.margin)[:40]:
        target, far = targets[row], q[row].copy()
        far[:6] += rng.normal(0, 0.7, 6)
        usual = solver.solve(target, far).q[0]
        ahead, height = mw.SO3(target[0, :4]).as_matrix()[:, 2], 0.15
        for _ in range(30):
            scene.add_sphere("part", target[0, 4:] + height * ahead, 0.02)
            excess = scene.clearance(q[row], stretched=True) - 0.005
            height -= excess
            if abs(excess) < 1e-6:
                break
        clearances = scene.clearance([q[row], usual], stretched=True)
        kept, found = (solver.solve(target, q0) for q0 in (q[row], far))
        gain = scene.clearance(found.q[0], stretched=True) - 0.005
        scene.remove("part")
        if abs(clearances - 0.005).max() < 2e-4:
            tried += 1
            assert kept.success[0] and abs(kept.q[0] - q[row]).max() < 1e-5
            detour = np.linalg.norm(found.q[0] - far) - np.linalg.norm(usual - far)
            assert detour < 0.3 or gain > min(1e-3 * detour, 0.005) - 2e-4  # 1 mm a radian
    assert tried > 20


CUBE = """<mujoco><worldbody><geom type="plane" size="2 2 .1"/>
<body pos="0 0 .3"><joint/><geom type="capsule" fromto="0 0 0 .3 0 0" size=".03"/>
  <body pos=".3 0 0"><joint/><geom type="capsule" fromto="0 0 0 .3 0 0" size=".03"/>
    <site name="tip" pos=".3 0 0"/></body></body>
<body pos="1.5 0 .02"><freejoint/><geom type="box" size=".02 .02 .02"/></body>
</worldbody></mujoco>"""


def test_only_pairs_that_the_moving_joints_affect_can_fail_a_row():
    model = mujoco.MjModel.from_xml_string(CUBE)
    scene = mw.CollisionScene(model)
    scene.add_sphere("touching the cube", (1.5, 0, 0.05), 0.02)
    solver = mw.PoseSolver(model, "tip", orientation_axes="", collisions=scene)
    target, q0 = (0.4, 0.1, 0.3), np.tile(model.qpos0, (3, 1))
    q0[1, 2:5] = target  # the cube is in the way
    q0[2, 5:] = 0.0  # a zero quaternion
    assert scene.clearance(q0[0]) < 0
    result = solver.solve([target] * 3, q0)
    assert result.success.tolist() == [True, False, True]
    np.testing.assert_array_equal(result.q[2, 2:], model.qpos0[2:])


def test_a_single_query_follows_the_scene_as_it_changes(arm):
    solver, scene, _, targets = arm
    batch = solver.solve(targets[:60])
    singles = [solver.solve(target, first_row=i) for i, target in enumerate(targets[:60])]
    assert [single.success[0] for single in singles] == batch.success.tolist()
    q = np.concatenate([single.q for single in singles])
    assert np.mean(abs(q - batch.q)[batch.success].max(axis=1) < 1e-3) > 0.95

    target = targets[np.argmax(batch.success)]
    scene.add_sphere("in the way", target[0, 4:], 0.05)
    blocked = solver.solve(target)
    scene.remove("in the way")
    assert not blocked.success[0] and blocked.position_error[0] < 1e-4
    assert solver.solve(target).success[0]


@pytest.mark.parametrize("with_q0", [False, True])
def test_a_row_does_not_depend_on_those_that_are_tested_with_it(arm, with_q0):
    """The batch is larger than a thread's pool of rows, and some rows are blocked or not valid."""
    solver, _, q, targets = arm
    targets, q0 = np.tile(targets, (4, 1, 1)), np.tile(q[::-1], (4, 1))
    targets[::701] = np.nan
    solver = copy.copy(solver)
    solver.attempts = 12

    def solve(part):
        return solver.solve(targets[part], q0[part] if with_q0 else None, first_row=part.start)

    whole = solve(slice(0, None))
    assert 0.3 < whole.success.mean() < 1.0
    for part in (slice(0, 2), slice(5, 22), slice(4000, 4777), slice(5990, 6000)):
        assert same(solve(part), [column[part] for column in whole])


def test_pooled_shares_are_those_of_single_tests(arm):
    """The held spheres bring more checks than a kernel has slots for."""
    model, q = arm[0].model, arm[2][:300].astype(np.float32)
    scene, rng = mw.CollisionScene(model), np.random.default_rng(2)
    clutter(scene, np.random.default_rng(0))
    for i in range(24):
        scene.add_sphere(f"held {i}", rng.uniform(-0.03, 0.03, 3) + (0, 0, 0.2), 0.01)
        scene.fix(f"held {i}", arm[0].frames[0])
    assert len(scene.snapshot.checks) > scene._tables.slots
    q[7] = np.nan

    def query_at(row):
        return scene.at(Kinematics(arm[0].group.tree, jit.rows("q", model.nq).load(row)), world=0)

    def trace():
        pooled, rows = PooledShares(query_at, 100), jit.Worklist(100)
        for _ in jit.span(100):
            rows.append(row := jit.take_row(), row != jit.NO_ROW)
        pooled.measure(rows, lambda: False)
        for row, is_item in rows:
            both = [*pooled.shares.load(row), *query_at(row).shares_of_margins()]
            jit.rows("shares", 4).store(both, row, is_item)

    shares = np.empty((len(q), 4), np.float32)
    jit.Program(jit.Kernel(trace), {"q": q, "shares": shares}, len(q))()
    free = shares[:, 2] > 0
    assert 0 < (shares[free, 2] < 1).sum() < free.sum() < len(q) and not free[7]
    np.testing.assert_allclose(shares[:, 0], shares[:, 2], atol=1e-3)
    np.testing.assert_allclose(shares[free, 1], shares[free, 3], atol=1e-3)


def test_a_scene_of_another_model_is_refused(arm):
    with pytest.raises(mw.InvalidArgument, match="same model"):
        mw.PoseSolver(mw.load_model(), "tool", collisions=arm[1])


@pytest.mark.parametrize("base", ["", '<joint type="slide" axis="1 0 0"/>'], ids=["tight", "rail"])
def test_a_search_in_float64_avoids_obstacles(base):
    model = mujoco.MjModel.from_xml_string(CUBE.replace('.3"><joint/>', f'.3">{base}<joint/>'))
    scene, tolerance = mw.CollisionScene(model), 1e-4 if base else 1e-8
    solver = mw.PoseSolver(
        model, "tip", orientation_axes="", position_tolerance=tolerance, collisions=scene
    )
    scene.add_sphere("ball", (0.3, 0.3, 0.3), 0.05)
    result = solver.solve([(0.3, 0.3, 0.3), (0.3, -0.3, 0.3)])
    assert result.success.tolist() == [False, True]
    assert result.position_error.max() < tolerance
    assert (
        np.linalg.norm(poses(model, ["tip"], result.q[1:])[..., 4:] - (0.3, -0.3, 0.3)) < tolerance
    )


def test_a_pair_that_is_always_inside_its_margin_does_not_hide_the_others(arm):
    """Solutions then rank by distance and clearance together, so a near one may lack a little."""
    solver, scene, q, targets = arm
    clear = np.flatnonzero(scene.clearance(q, stretched=True) > scene.margin)
    base = scene.model.body(int(scene.model.jnt_bodyid[0])).name
    scene.add_plane("far below", (0, 0, -3))
    scene.set_margin(base, "far below", 10.0)
    found = solver.solve(targets[clear], np.zeros(q.shape[1])).q
    assert (scene.clearance(found, stretched=True) < 0.4 * scene.margin).all()
    scene.remove("far below")
    assert np.mean(scene.clearance(found, stretched=True) >= scene.margin) > 0.98
