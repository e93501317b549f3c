"""`along`: MuJoCo's kinematics judge the line and the speed."""

import re

import numpy as np
import pytest
from planning_support import (
    ARM,
    DOWN,
    HOME,
    PATIENT,
    arm_planner,
    check_failure,
    check_motion,
    errors,
    gaps,
    poses_of,
    z_axes,
)
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation, Slerp

import mink_warp_ros as mw
from evaluation.oracles.planning import densely


@pytest.fixture
def planner():
    return arm_planner()


def pointing_down(points):
    return np.column_stack([np.tile(DOWN, (len(points), 1)), points]).astype(float)


def follow(planner, poses, speed, q0=HOME):
    """Asserts the tolerances from the first pose on. Gives the tool's positions, each ms."""
    result = planner.along(q0, poses, speed)
    q = check_motion(planner, result, q0)
    actual = poses_of(ARM, "tool", q)
    if planner.offset is not None:
        turns = Rotation.from_quat(actual[:, :4], scalar_first=True)
        actual[:, 4:] += turns.apply(planner.offset[0, 4:].copy())
    first = np.argmax((np.transpose(errors(actual, poses[0])) < (1e-4, 1e-3)).all(axis=1))
    index = densely(np.column_stack([poses[:, 4:], 1e-9 * np.arange(len(poses))]), 2e-5)
    turns = Slerp(np.arange(len(poses)), Rotation.from_quat(poses[:, :4], scalar_first=True))
    nearest = index[KDTree(index[:, :3]).query(actual[first:, 4:])[1]]
    wxyz = turns((1e9 * nearest[:, 3]).clip(0, len(poses) - 1)).as_quat(scalar_first=True)
    distances, angles = errors(actual[first:], np.column_stack([wxyz, nearest[:, :3]]))
    assert distances.max() <= 5e-4 and angles.max() <= 5e-3
    assert KDTree(actual[:, 4:]).query(poses[:, 4:])[0].max() <= 5e-4 + speed * 5e-4
    assert np.max(errors(actual[-1], poses[-1])) < 1e-4
    assert gaps(planner.collisions, q).min() >= planner.collisions.margin - 1e-5
    speeds = np.linalg.norm(np.diff(actual[first:, 4:], axis=0), axis=1) * (len(q) - 1)
    speeds /= result.trajectory.duration * speed
    assert speeds[200:].max() <= 1.03
    return actual[first:, 4:], speeds


def test_a_glue_path_of_2000_poses_is_followed_at_its_speed(planner):
    t = np.linspace(0, 6.2, 2000)
    points = np.column_stack([0.45 + 0.12 * np.cos(t), 0.2 * np.sin(t), 0.3 + 0.03 * np.sin(3 * t)])
    turns = Rotation.from_euler("xyz", np.column_stack([np.pi + 0.3 * np.sin(t), 0 * t, 0.5 * t]))
    planner.collisions.add_plane("table", (0, 0, -0.01))
    _, speeds = follow(planner, np.column_stack([turns.as_quat(scalar_first=True), points]), 0.15)
    assert speeds[250:-250].min() >= 0.97


@pytest.mark.parametrize("offset", [None, (0.02, 0, 0.1)])
def test_the_tool_slows_only_near_corners(planner, offset):
    planner.offset = offset
    corners = np.array([(0.4, -0.1, 0.3), (0.55, -0.1, 0.3), (0.55, 0.1, 0.3), (0.4, -0.05, 0.35)])
    points, speeds = follow(planner, pointing_down(corners), 0.1)
    away = KDTree(corners).query(points[1:])[0] > 0.015
    assert speeds[away].min() >= 0.97


def test_a_slow_tool_does_not_speed_up_where_it_turns_back(planner):
    poses = poses_of(ARM, "tool", [HOME] * 3)
    poses[1:, 4] += 0.01, 0.003
    motion = planner.along(HOME, poses, 0.002).trajectory
    times, interval = np.linspace(0, motion.duration, 3000, retstep=True)
    points = poses_of(ARM, "tool", motion.at(times)[0])[:, 4:]
    speeds = np.linalg.norm(np.diff(points, axis=0), axis=1) / interval
    assert speeds.max() == pytest.approx(0.002, rel=0.03)


def test_a_solution_that_has_the_margin_at_both_ends_is_preferred(planner):
    planner.collisions.margin = 0.01  # The quickest solution folds the wrist to within 4 mm.
    turn = [0.112, -0.123, -0.592, 0.789]
    result = planner.along(HOME, [[*turn, 0.222, -0.619, 0.418], [*turn, 0.248, -0.596, 0.387]])
    assert gaps(planner.collisions, check_motion(planner, result, HOME)).min() >= 0.01 - 1e-5


def test_a_speed_beyond_the_limits_gives_what_they_allow(planner):
    poses = pointing_down([(0.45, -0.4, 0.3), (0.45, 0.4, 0.3)])
    q0 = planner.to_pose(HOME, poses[0]).trajectory.knots[-1, 0]
    result = planner.along(q0, poses, 50.0)
    check_motion(planner, result, q0)
    assert (abs(result.trajectory.knots[:, 1]) / planner.max_velocity).max() > 0.95
    assert result.trajectory.duration < 1.2


def test_the_start_is_chosen_so_that_a_long_turn_fits_the_range(planner):
    angles = np.linspace(0, 3.6, 40)
    turns = Rotation.from_euler("xz", np.column_stack([np.pi + 0 * angles, angles + 0.5]))
    points = np.linspace((0.4, -0.1, 0.4), (0.4, 0.1, 0.4), 40)
    poses = np.column_stack([turns.as_quat(scalar_first=True), points])
    follow(planner, poses, 0.05)
    nearest = planner.to_pose(HOME, poses[0]).trajectory.knots[-1, 0]
    assert nearest[6] - 3.6 < ARM.jnt_range[6, 0]


def test_a_free_spin_lets_the_tool_pass_where_its_joint_could_not(planner):
    angles = np.linspace(0, 12.0, 100)
    turns = Rotation.from_euler("xz", np.column_stack([np.pi + 0 * angles, angles]))
    points = np.linspace((0.4, -0.1, 0.4), (0.4, 0.1, 0.4), 100)
    poses = np.column_stack([turns.as_quat(scalar_first=True), points])
    check_failure(planner.along(HOME, poses), "CANNOT_FOLLOW", "limit")
    free = mw.MotionPlanner(
        ARM, "tool", collisions=planner.collisions, orientation_axes="xy", timeout=PATIENT
    )
    result = free.along(HOME, poses)
    actual = poses_of(ARM, "tool", check_motion(free, result, HOME)[-1950:])
    assert abs(actual[:, [4, 6]] - 0.4).max() < 5e-4 and z_axes(actual)[:, 2].max() < -np.cos(5e-3)
    assert np.median(np.diff(actual[:, 5])) == pytest.approx(1e-4, rel=0.01)


def test_one_pose_is_a_move_to_it(planner):
    pose = pointing_down([(0.4, 0.2, 0.3)])
    for poses in pose, pose.repeat(3, axis=0):
        q = check_motion(planner, planner.along(HOME, poses), HOME)
        assert np.max(errors(poses_of(ARM, "tool", q[-1:]), pose)) < 1e-3


def test_a_failure_names_the_pose_and_the_cause(planner):
    line = pointing_down([(0.4, y, 0.3) for y in (-0.3, -0.2, -0.1, 0.1, 0.2)])
    far = np.vstack([line[:4], pointing_down([(1.5, 0, 0.3)])])
    check_failure(planner.along(HOME, far), "CANNOT_FOLLOW", "pose 4", "out of reach")
    check_failure(planner.along(HOME, far[::-1]), "CANNOT_FOLLOW", "pose 0", "out of reach")
    planner.collisions.add_box("foil", (0.4, 0, 0.2), (0.05, 5e-4, 0.12))
    check_failure(planner.along(HOME, line), "CANNOT_FOLLOW", "pose 3", "'foil'")
    check_failure(
        planner.along(HOME, line[:3] * [1, 1, 1, 1, 1, 0, 1]), "CANNOT_FOLLOW", "pose 0", "'foil'"
    )


def test_a_slow_path_has_few_knots():
    planner, start = arm_planner(), poses_of(ARM, "tool", [HOME])[0]
    corner = np.array([start, start + np.eye(7)[4] * 0.05, start + [0, 0, 0, 0, 0.05, 0.05, 0]])
    motion = planner.along(HOME, corner, speed=0.005)
    check_motion(planner, motion, HOME)
    assert len(motion.trajectory.times) < 500 and 19.5 < motion.trajectory.duration < 21


def lowest_speed(result):
    return float(re.search(r"lowest speed is ([\d.]+) m/s", result.message)[1])


def test_a_path_that_misses_its_speed_says_so(planner):
    line = pointing_down([(0.45, -0.3, 0.3), (0.45, 0.3, 0.3)])
    q0 = planner.to_pose(HOME, line[0]).trajectory.knots[-1, 0]
    assert planner.along(q0, line, 0.2).message == "a motion was found"
    turn = np.array([line[0], [0, np.cos(0.3), np.sin(0.3), 0, *line[0, 4:]]])
    assert planner.along(q0, turn, 0.2).message == "a motion was found"

    corner = np.vstack([line, pointing_down([(0.55, 0.3, 0.3)])])
    for poses, scale, pose in (line, 0.1, ""), (corner, 1.0, "pose 1"):
        result = planner.along(q0, poses, 0.2, speed_scale=scale)
        q = check_motion(planner, result, q0)[100:-100]
        speeds = 1e3 * np.linalg.norm(np.diff(poses_of(ARM, "tool", q)[:, 4:], axis=0), axis=1)
        assert lowest_speed(result) == pytest.approx(speeds.min(), abs=5e-3)
        assert pose in result.message


@pytest.mark.parametrize("count", [1, 40])
def test_a_line_may_be_as_near_as_its_two_poses_and_no_nearer(planner, count):
    scene = planner.collisions
    scene.margin = 0.01
    scene.add_box("work", (0.5, 0, 0.1), (0.2, 0.3, 0.1))
    corners = [(0.5, -0.1, 0.25), (0.5, -0.1, 0.205), (0.5, 0.1, 0.205), (0.5, 0.1, 0.25)]
    places = np.linspace(0, 3, 3 * count + 1)
    poses = pointing_down(np.column_stack([np.interp(places, range(4), x) for x in zip(*corners)]))
    result = planner.along(HOME, poses)
    assert gaps(scene, check_motion(planner, result, HOME)).min() == pytest.approx(5e-3, abs=6e-4)
    assert planner.is_clear(result.trajectory)
    if count == 1:  # Neither pose is near this one.
        scene.add_sphere("bead", (0.5, 0, 0.2), 0.003)
        check_failure(planner.along(HOME, poses), "CANNOT_FOLLOW", "pose 2", "'bead'")
