"""Other kinds of joint, other sources of limits, and real meshes."""

import runpy
from pathlib import Path

import mujoco
import numpy as np
import pytest
from planning_support import PATIENT, check_motion, gaps, poses_of
from toy_robots import TURRET

import mink_warp_ros as mw
from evaluation.oracles import triangles
from evaluation.oracles.collisions import Judge, load
from evaluation.oracles.judge import locate
from evaluation.oracles.planning import MeshJudge, Robot, sampled
from mink_warp_ros.planning.launcher import Launcher

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="module")
def turret():
    model = mw.load_model(TURRET)
    return mw.MotionPlanner(model, "tip", orientation_axes="", timeout=PATIENT)


def test_a_continuous_joint_takes_the_short_way_and_a_mimic_follows(turret):
    q0 = np.array([3.0 + 2000 * np.pi, 0.0, 0.0, 0.0])
    result = turret.to_joints(q0, [-3.0, 0.1, 0.9, 1.8])
    q = check_motion(turret, result, q0)
    assert q[-1, 0] - q0[0] == pytest.approx(2 * np.pi - 6.0, abs=1e-9)
    np.testing.assert_allclose(q[:, 3], 2 * q[:, 2], atol=1e-12)
    assert 2.99 < abs(result.trajectory.knots[:, 1, 3]).max() <= 3.0  # the mimic's own limit
    assert "'bend'" in turret.to_joints(q0, [0, 0, 1.2, 2.4]).message  # and its own range


def test_positions_alone_can_be_reached_and_followed(turret):
    q0 = np.array([3.0, 0.2, 0.3, 0.6])
    rows = [[angle, -0.5, 0.7, 1.4] for angle in np.linspace(3.0, 10.0, 50)]
    points = poses_of(turret.model, "tip", rows)[:, 4:]
    for result in turret.to_pose(q0, points[-1]), turret.along(q0, points, 0.3):
        q = check_motion(turret, result, q0)
        assert np.linalg.norm(poses_of(turret.model, "tip", q[-1:])[0, 4:] - points[-1]) <= 1e-4
    assert q[-1, 0] == pytest.approx(10.0, abs=1e-3)


def test_one_whole_pose_serves_all_rows_where_only_positions_count(turret):
    pose = poses_of(turret.model, "tip", [[1.0, -0.5, 0.7, 1.4]])[0]
    starts = [[0.0, 0.2, 0.3, 0.6], [0.5, 0.2, 0.3, 0.6]]
    for goal in pose, pose[4:], {"tip": pose}:
        assert [motion.success for motion in turret.to_pose_batch(starts, goal)] == [True, True]


def test_limits_come_from_the_model_the_file_the_arguments_and_the_defaults(turret, tmp_path):
    assert turret.max_velocity.tolist() == [1, 2, 1.5]
    assert turret.max_acceleration.tolist() == [5, 5, 5]
    file = tmp_path / "joint_limits.yaml"
    file.write_text(
        "joint_limits:\n"
        "  lift: {has_jerk_limits: true, max_jerk: 7.0, has_velocity_limits: true,"
        " max_velocity: 0.5}\n"
        "  knuckle: {has_acceleration_limits: true, max_acceleration: 3.0}\n"
    )
    planner = mw.MotionPlanner(turret.model, "tip", joint_limits=file, max_velocity=[4, 4, 1])
    assert planner.max_velocity.tolist() == [4, 0.5, 1]
    assert planner.max_acceleration.tolist() == [5, 5, 1.5] and planner.max_jerk[1] == 7
    check_motion(planner, planner.to_joints(np.zeros(4), [1, 1, 0.5, 1]), np.zeros(4))
    soft = '<safety_controller soft_lower_limit="-1" soft_upper_limit="0.5" k_velocity="1"/>'
    model = mw.load_model(TURRET.replace('<child link="arm"/>', '<child link="arm"/>' + soft))
    result = mw.MotionPlanner(model, "tip").to_joints([0, 0.6, 0, 0], np.zeros(4))
    assert result.status == mw.PlanStatus.OUT_OF_RANGE and "'lift'" in result.message


def test_joints_with_unlike_limits_take_only_as_long_as_the_slowest(turret):
    limits = {"max_velocity": [1, 2, 1], "max_acceleration": [50, 2, 5], "max_jerk": 1000}
    planner = mw.MotionPlanner(turret.model, "tip", timeout=PATIENT, **limits)
    start, goals = np.zeros(4), np.diag([1.4, 1.0, 0.1, 0.0])
    goals[:, 3] = 2 * goals[:, 2]
    alone = max(planner.to_joints(start, goal).trajectory.duration for goal in goals)
    result = planner.to_joints(start, goals.sum(axis=0))
    np.testing.assert_allclose(check_motion(planner, result, start)[-1], goals.sum(axis=0))
    assert result.trajectory.duration == pytest.approx(alone, abs=3e-3)


def test_a_joint_soon_takes_another_turn_if_the_arm_cuts_off_the_nearest(
    example_robots, monkeypatch
):
    """With the node's margin, a UR5's wrist cannot swing past its forearm."""
    model = mw.load_model(example_robots / "ur_description/urdf/ur5_robot.urdf")
    scene, searched, plan = mw.CollisionScene(model, margin=0.02), [], Launcher.plan
    planner = mw.MotionPlanner(model, "tool0", collisions=scene, timeout=PATIENT)
    monkeypatch.setattr(Launcher, "plan", lambda *a: searched.append(a[4]) or plan(*a))
    goal = np.array([[1.77, -0.811, -0.045, -0.309, -1.841, -2.854]])
    pose = locate(model, goal, ("tool0", "body"))[0]
    result = planner.to_pose([-0.8, -1.075, 1.556, 1.081, 1.836, -1.796], pose)
    assert result.success and sum(searched) <= 10_000
    assert Judge(model, {}).least(sampled(result.trajectory)) > 0


def test_benchmark_problems_are_solved_without_touching_the_triangles():
    folder = ROOT.parent / "shared" / "planning" / "ur5"
    if not folder.is_dir():
        pytest.skip("needs MotionBenchMaker's problems in ../shared/planning")
    robot = Robot(folder)
    judge, robot.planner.timeout = MeshJudge(robot.urdf, robot.srdf), PATIENT
    for problem in robot.problems[::25]:
        robot.furnish(problem)
        judge.furnish(problem.obstacles)
        result = robot.planner.to_joints(problem.start, problem.goal)
        check_motion(robot.planner, result, problem.start)
        assert not judge.touches(sampled(result.trajectory))
    assert judge.touches(np.array([problem.start, problem.goal]))


@pytest.mark.parametrize("name", ["Panda", "UR5"])
def test_a_proof_sees_a_speck_that_a_link_only_grazes_or_holds_inside(name):
    """Each lies by a link's corner, or inside it, at one instant of a move. coal is the judge."""
    model, rng = load(name), np.random.default_rng(0)
    scene, data = mw.CollisionScene(model, margin=1e-3), mujoco.MjData(model)
    planner = mw.MotionPlanner(model, model.body(model.geom_bodyid[-1]).name, collisions=scene)
    planner.timeout, verdicts = PATIENT, []
    start = model.qpos0 + np.resize([0.0, -0.8, 0.9, -1.5, 0.7, 1.2, 0.0, 0.0, 0.0], model.nq)
    motion = planner.to_joints(start, dict.fromkeys(planner.joints[::2], -1.0)).trajectory
    geoms = [geom for geom in scene.snapshot.robot.exposed if model.geom_dataid[geom] >= 0]
    for time in motion.duration * rng.uniform(0.4, 0.6, 150):
        data.qpos, geom = motion.at(time)[0][0], rng.choice(geoms[2:])
        mujoco.mj_kinematics(model, data)
        link = triangles.of_geom(model, geom).on(data, model.geom_bodyid[geom])
        corners = link.solid.reshape(-1, 3)
        point = rng.choice(corners) * rng.choice([0.1, 1.0, 1.0]) + rng.normal(0, 2e-3, 3)
        point = link.rotation @ point + link.position
        speck = triangles.primitive("sphere", [1e-4]).at(np.eye(3), point)
        scene.add_sphere("speck", point, 1e-4)
        ends_are_clear = scene.clearance(motion.knots[[0, -1], 0]).min() > 2e-3
        if ends_are_clear and triangles.distance(link, speck) < 0.99e-3:
            for between in (0.0, motion.duration), (time - 1e-6, time + 1e-6):
                verdicts.append(planner.is_clear(motion, between=between))
    assert len(verdicts) > 100 and set(verdicts) == {False}


def test_the_example_carries_a_cup_over_a_wall():
    names = runpy.run_path(str(ROOT / "examples" / "planning.py"))
    for motion in names["carry"], names["wipe"]:
        q = check_motion(names["planner"], motion, motion.trajectory.knots[0, 0])
        assert gaps(names["scene"], q).min() >= names["scene"].margin - 1e-5
