"""The constrained solver among obstacles, judged by MuJoCo."""

import math

import mink
import mujoco
import numpy as np
import pytest

import mink_warp_ros as mw
from evaluation.oracles.collisions import DT, Judge, Trial, furnish, random_q

HOMES = {9: [0, -0.3, 0, -2, 0, 1.8, 0.785, 0.02, 0.02], 6: [0, -1.4, 1.3, -1.47, -1.57, 0]}


@pytest.fixture(scope="module", params=["Panda", "UR5"])
def shared_trial(request, device):
    return Trial(request.param, 48, device)


@pytest.fixture
def trial(shared_trial):
    shared_trial.scene.margin = 0.01
    for name in shared_trial.scene.obstacles:
        shared_trial.scene.remove(name)
    return shared_trial


def tips(trial, q):
    trial.configuration.update(q)
    pose = trial.configuration.get_transform_frame_to_world(trial.task.frame_name, "body")
    return pose.numpy().copy()


@pytest.mark.parametrize("limited", [True, False])
def test_no_penetration_through_obstacles_or_the_robot_itself(trial, limited):
    rng = np.random.default_rng(3)
    least, pressed, travel = np.hstack([trial.run(rng, limited) for _ in range(2)])
    assert least.min() > 0.003
    assert pressed.mean() > 0.8 and np.median(travel) > 2


def test_an_arm_that_is_sent_into_a_table_stops_at_its_margin(device):
    trial = Trial("Panda", 2, device)
    trial.scene.add_box("table", (0.5, 0, 0.1), (0.3, 0.6, 0.1))
    down = tips(trial, HOMES[9])[0, :4]
    targets = [[*down, 0.5, y, 0.1] for y in (-0.2, 0.1)]
    path = trial.follow(HOMES[9], [targets], 20, limited=False)
    np.testing.assert_allclose(trial.scene.clearance(path[:, -1]), 0.01, atol=1e-3)


def test_one_long_step_does_not_jump_a_thin_wire(trial):
    home = np.array(HOMES[trial.model.nq], np.float32)
    beyond = home + 0.5 * np.eye(len(home))[0]
    x, y, z = tips(trial, (home + beyond) / 2)[0, 4:]
    trial.scene.add_capsule("wire", (x, y, z), 1e-4, 0.5)
    assert trial.scene.clearance([home, beyond], stretched=True).min() > 0.01
    limit, step = trial.scene.limit(), (beyond - home).tolist()
    trial.configuration.update(home)
    [fractions] = trial.configuration.evaluate("jump", [()], lambda at: limit.shorten(at, step))
    end = home + fractions.numpy()[0] * (beyond - home)
    assert fractions.numpy()[0] < 0.5
    assert 0.005 - 1e-5 < trial.scene.clearance(end) < 0.01
    assert Judge(trial.model, trial.scene.obstacles).least(np.linspace(home, end, 100)) > 0.004


@pytest.mark.parametrize("limited", [True, False])
def test_a_hand_pressed_on_a_table_slides_along_it_and_comes_to_rest(trial, limited):
    trial.scene.add_box("table", (0.5, 0, 0.1), (0.3, 0.6, 0.1))
    home = HOMES[trial.model.nq]
    targets = [np.r_[tips(trial, home)[0, :4], 0.5, y, 0.1] for y in (-0.25, 0.25)]
    path = trial.follow(home, targets, 100, limited)[0]
    np.testing.assert_allclose(tips(trial, path[-1])[0, 4:6], (0.5, 0.25), atol=2e-3)
    assert trial.scene.clearance(path[-1]) == pytest.approx(0.01, abs=1e-4)
    assert trial.scene.clearance(path[100:]).max() < 0.013
    assert abs(path[-1] - path[-2]).max() < 1e-4


@pytest.mark.parametrize("start", [0.002, -0.02])
@pytest.mark.parametrize("shape", ["plane", "box", "sphere"])
def test_a_start_too_near_moves_out_while_the_target_pulls_in(trial, shape, start):
    scene, home = trial.scene, HOMES[trial.model.nq]
    target = tips(trial, home)[0]
    size = {"plane": [], "box": [(0.1, 0.1, 0.1)], "sphere": [0.1]}[shape]
    x = 1.0
    for _ in range(300):  # Push the obstacle against the hand from the front.
        getattr(scene, f"add_{shape}")("it", (1, 0, -1, 0, x, *target[5:]), *size)
        x -= scene.clearance(home) - start
    assert scene.clearance(home) == pytest.approx(start, abs=1e-4)
    target[4] += 0.1
    path = trial.follow(home, [target], 40)[0]
    judge = Judge(trial.model, scene.obstacles)
    distances = np.array([judge.least([q]) for q in path])
    assert np.all(np.diff(np.minimum(distances, 0.005)) > -1e-5)
    assert distances[-1] >= 0.005 and scene.clearance(path[10:]).max() > 0.009


def test_random_penetrations_never_deepen_and_mostly_end(trial):
    rng = np.random.default_rng(4)
    furnish(trial.scene, rng)
    rows = random_q(trial.model, rng, 4000)
    depths = trial.scene.clearance(rows)
    start = rows[(depths < 0) & (depths > -0.015)][:48]
    paths = trial.follow(start, [tips(trial, rows[:48])], 60)
    judge = Judge(trial.model, trial.scene.obstacles)
    distances = np.array([[judge.least([q]) for q in path[::4]] for path in paths])
    assert np.all(distances >= distances[:, :1] - 1e-4)
    assert np.mean(distances[:, -1] > 0) > 0.9


def test_a_link_that_cannot_leave_the_margin_holds_nothing_up(trial):
    home = np.array(HOMES[trial.model.nq])
    top = {9: 0.135, 6: 0.019}[len(home)]  # just under the first link, which only turns above it
    trial.scene.add_box("pedestal", (0, 0, top - 0.1), (0.03, 0.03, 0.1))
    trial.scene.margin = 0.02
    assert 0 < trial.scene.clearance(home) < 0.01
    target = tips(trial, home + 0.8 * np.eye(len(home))[0])
    path = trial.follow(home, [target], 80)
    np.testing.assert_allclose(tips(trial, path[0, -1])[:, 4:], target[:, 4:], atol=1e-3)


@pytest.mark.parametrize("margin", [0.03, 0.05])
def test_a_shoulder_that_is_always_inside_the_floors_margin_still_turns(trial, margin):
    """A UR5's upper arm is 29 mm above the floor at its joint, give or take its facets."""
    home = np.array(HOMES[trial.model.nq])
    trial.scene.add_plane("floor", (0, 0, 0))
    trial.scene.margin = margin
    goals = home + np.outer(np.linspace(-0.4, 0.2, 48), np.eye(len(home))[1])
    targets = tips(trial, goals)
    paths = trial.follow(home, [targets], 100)
    np.testing.assert_allclose(tips(trial, paths[:, -1])[:, 4:], targets[:, 4:], atol=1e-3)
    clearances = trial.scene.clearance(paths.reshape(-1, len(home)), stretched=True)
    assert clearances.min() > min(margin / 2, clearances[0]) - 1e-6


def test_a_nan_world_fails_alone(trial):
    trial.scene.add_plane("floor", (0, 0, 0))
    start = np.tile(np.float32(HOMES[trial.model.nq]), (48, 1))
    target = tips(trial, start + 0.1)
    start[3, 1] = math.nan
    path = trial.follow(start, [target], 3)
    np.testing.assert_array_equal(path[3, -1], start[3])
    np.testing.assert_array_equal(path[2], path[47])
    assert abs(path[2, -1] - start[2]).max() > 0.03


def test_the_solver_compiles_for_cuda(tmp_path):
    model = mw.load_model()
    solver = mw.ConstrainedSolver(mw.Configuration(model), [mw.CollisionScene(model).limit()])
    binary = solver.compile_for_cuda([mw.FrameTask("tool", "site", 1, 1)], tmp_path, ptx=True)
    assert b".entry" in binary.read_bytes()


WALKER = """<mujoco><worldbody><geom name="floor" type="plane" size="0 0 1"/>
<body name="ball" mocap="true" pos=".5 0 1"><geom name="ball" size=".1"/></body>
<body name="trunk" pos="0 0 1"><freejoint/><geom name="trunk" type="box" size=".1 .15 .2"/>
  <body pos="0 .25 .1"><joint type="ball"/><geom name="arm" type="cylinder" size=".03 .1"/>
    <body pos="0 0 -.2"><joint type="slide" range="-.1 .1"/>
      <geom name="hand" type="capsule" size=".04 .05"/></body></body></body>
</worldbody></mujoco>"""
GROUPS = [(["hand", "trunk"], ["floor", "ball", "trunk", "arm"]), ([2], [4])]


@pytest.fixture(scope="module")
def walker():
    model = mujoco.MjModel.from_xml_string(WALKER)
    return model, mw.CollisionAvoidanceLimit(model, GROUPS, 0.5, 0.02, 0.2)


def test_geom_pairs_are_expanded_and_filtered(walker):
    assert walker[1].geom_id_pairs == [(0, 2), (0, 4), (1, 2), (1, 4), (2, 4)]


def test_rows_are_minks_in_step_units(walker, device):
    model, limit = walker
    theirs = mink.CollisionAvoidanceLimit(model, [(["hand"], ["floor", "ball"])], 0.5, 0.02, 0.2)
    rng, data = np.random.default_rng(0), mujoco.MjData(model)
    rows = np.hstack([rng.uniform(0, 1, (600, 3)), rng.normal(size=(600, 8)), np.zeros((600, 1))])
    for quaternion in (rows[:, 3:7], rows[:, 7:11]):
        quaternion /= np.linalg.norm(quaternion, axis=1, keepdims=True)
    configuration = mw.Configuration(model, rows, 600, device)
    ours = configuration.evaluate("rows", [(8, model.nv + 2)], lambda at: limit.rows(at, DT))
    compared = 0
    for q, own in zip(rows, ours[0].numpy()):
        data.qpos[:] = q
        G, h = theirs.compute_qp_inequalities(mink.Configuration(model, q), DT)
        for gradient, bound in zip(-G, h * DT):
            if 0 < bound < math.inf:
                difference = abs(own[:, :-1] - np.r_[gradient, -bound]).max(axis=1)
                assert difference.min() < 2e-3
                compared += 1
    assert compared > 50


def test_a_floating_body_stops_at_the_floor_and_at_a_mocap_ball(walker, device):
    model, limit = walker
    configuration = mw.Configuration(model, nworld=3, device=device)
    configuration.set_mocap_pose("ball", [[1, 0, 0, 0, x, 0, 1] for x in (5, 0.8, math.nan)])
    task = mw.FrameTask("trunk", "body", 1.0, 100.0)
    task.set_target(np.array([[1, 0, 0, 0, 0, 0, -1], *[[1, 0, 0, 0, 2, 0, 1]] * 2]))
    solver = mw.ConstrainedSolver(configuration, [limit], damping=1e-3)
    solver.solve_and_integrate([task], DT, iterations=40)
    expected = [(0, 0, 0.22), (0.58, 0, 1), (0, 0, 1)]
    np.testing.assert_allclose(configuration.q.numpy()[:, :3], expected, atol=2e-3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([("hand", "floor")],), "two lists"),
        (([(["hand"], ["wall"])],), "valid names: floor"),
        (([(["hand"], [9])],), "no geom 9"),
        ((GROUPS, 1.5), "gain"),
        ((GROUPS, 0.5, -1), "minimum_distance"),
    ],
)
def test_bad_arguments_are_named(walker, arguments, message):
    with pytest.raises(mw.MinkWarpError, match=message):
        mw.CollisionAvoidanceLimit(walker[0], *arguments)


def test_a_limit_is_refused_for_another_model(walker):
    with pytest.raises(mw.LimitDefinitionError):
        mw.ConstrainedSolver(mw.Configuration(mw.load_model()), [walker[1]])


def test_a_limit_without_pairs_changes_nothing():
    model = mw.load_model()
    configuration = mw.Configuration(model, model.key("home").qpos, device="cpu")
    task = mw.PostureTask(model, 1.0)
    task.set_target(model.key("home").qpos + 0.1)
    limit = mw.CollisionAvoidanceLimit(model, [(["column"], ["shoulder"])])
    velocity = mw.ConstrainedSolver(configuration, [limit]).solve([task], 1.0)
    np.testing.assert_allclose(velocity.numpy(), 0.1, atol=1e-5)


def test_a_capsule_stops_at_its_margin_from_a_tilted_table_and_a_ball_of_the_model(device):
    model = mujoco.MjModel.from_xml_string(
        """<mujoco><worldbody>
        <geom name="table" type="box" size=".3 .5 .05" pos=".2 -.1 .3" euler="20 -10 30"/>
        <geom name="ball" size=".1" pos="-.4 .3 .6"/>
        <body><freejoint/><geom name="rod" type="capsule" size=".02 .1"/></body>
        </worldbody></mujoco>"""
    )
    rng, data, count = np.random.default_rng(0), mujoco.MjData(model), 64
    away, turns = rng.normal(size=(count, 3)), rng.normal(size=(count, 4))
    away, turns = (x / np.linalg.norm(x, axis=1, keepdims=True) for x in (away, turns))
    centres = model.geom_pos[np.arange(count) % 2]
    configuration = mw.Configuration(model, np.c_[centres + 1.6 * away, turns], count, device)
    task = mw.FrameTask(1, "body", 1.0, 1.0, gain=0.05)
    task.set_target(np.c_[turns, centres])
    limit = mw.CollisionAvoidanceLimit(model, [(["rod"], ["table", "ball"])], 0.85, 0.01, 0.03)
    solver, least = mw.ConstrainedSolver(configuration, [limit]), []
    for _ in range(100):
        solver.step([task], DT)
        for data.qpos[:] in configuration.q.numpy():
            mujoco.mj_kinematics(model, data)
            least.append(min(mujoco.mj_geomDistance(model, data, g, 2, 9.0, None) for g in (0, 1)))
    assert min(least) > 0.005 - 1e-5
    np.testing.assert_allclose(least[-count:], 0.01, atol=1e-3)
