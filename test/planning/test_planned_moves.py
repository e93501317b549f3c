"""Moves of the built-in arm: clear by MuJoCo's distances, and within the limits by SciPy's."""

import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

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
    turned,
    z_axes,
)
from scipy.spatial.transform import Rotation
from toy_robots import SIX_AXES

import mink_warp_ros as mw
from evaluation.oracles.planning import limit_shares, sampled
from glass_kernels import jit
from mink_warp_ros.planning.mounting_plane import MountingPlanes
from mink_warp_ros.runtime.cancel import Stop

LEFT, RIGHT = turned(1.0), turned(-1.0)
KEPT = 2e-3 - 1e-5  # the margin, less the judge's own error


@pytest.fixture
def planner():
    return arm_planner()


def add_blade(scene):
    """1 mm thick, between LEFT and RIGHT."""
    scene.add_box("blade", (0.55, 0, 0.45), (0.3, 5e-4, 0.3))


def test_paths_and_motions_keep_the_margin_among_thin_obstacles(planner):
    rng, scene = np.random.default_rng(0), planner.collisions
    for _ in range(6):
        for i in range(4):
            places = rng.uniform((-0.6, -0.6, 0.2), (0.6, 0.6, 0.9), (2, 3))
            places[:, :2] += 0.25 * np.sign(places[:, :2])
            scene.add_box(f"plate {i}", [*rng.normal(size=4), *places[0]], (0.15, 0.15, 5e-4))
            scene.add_capsule(f"wire {i}", [*rng.normal(size=4), *places[1]], 5e-4, 0.25)
        rows = rng.uniform(*ARM.jnt_range.T, (64, 7))
        q0, *others = rows[scene.clearance(rows) > 3e-3]
        q1 = next(q for q in others if not scene.is_free(np.linspace(q0, q, 200)).all())
        path, pose = planner.find_path(q0, q1), poses_of(ARM, "tool", [q1])[0]
        assert np.array_equal(path.q[[0, -1]], [q0, q1]) and gaps(scene, path.q).min() >= KEPT
        q = check_motion(planner, planner.to_joints(q0, q1), q0)
        assert abs(q[-1] - q1).max() < 1e-12 and gaps(scene, q).min() >= KEPT
        q = check_motion(planner, planner.to_pose(q0, pose), q0)
        distance, angle = errors(poses_of(ARM, "tool", q[-1:]), pose)
        assert distance <= 1e-4 and angle <= 1e-3 and gaps(scene, q).min() >= KEPT


def test_a_planner_with_no_options_keeps_the_robot_off_itself():
    careful = mw.MotionPlanner(ARM, "tool", timeout=PATIENT)
    scene, rows = careful.collisions, np.random.default_rng(0).uniform(*ARM.jnt_range.T, (2000, 7))
    ends = rows[scene.clearance(rows) > 0.012]
    hitting = [(a, b) for a, b in pairwise(ends) if not scene.is_free(np.linspace(a, b)).all()]
    assert len(hitting) >= 5
    for q0, q1 in hitting[:5]:
        assert gaps(scene, np.array([q0, q1]), step=0.02).min() < 0
        q = check_motion(careful, careful.to_joints(q0, q1), q0)
        assert gaps(scene, q, step=0.02).min() > 0
    assert mw.MotionPlanner(ARM, "tool", collisions=None).collisions is not None
    assert mw.MotionPlanner(ARM, "tool", collisions=False).collisions is None


def test_a_model_whose_meshes_are_missing_is_refused_with_the_remedy():
    urdf = SIX_AXES.replace('<sphere radius="0.015"/>', '<mesh filename="package://gone/a.stl"/>')
    with warnings.catch_warnings(action="ignore", category=mw.ModelWarning):
        model = mw.load_model(urdf)
    with pytest.raises(mw.MissingMeshes, match=r"package_dirs.*collisions=False"):
        mw.MotionPlanner(model, "tool")
    assert mw.MotionPlanner(model, "tool", collisions=False).collisions is None


def test_a_speck_that_only_grazes_the_straight_way_is_avoided(planner):
    scene, straight = planner.collisions, np.array([LEFT, RIGHT])
    scene.margin = 1e-3
    x, _, z = poses_of(ARM, "tool", [HOME])[0, 4:]
    for angle in np.linspace(-0.5, 0.5, 7):  # The flange's tip passes at the height of the tool.
        scene.add_sphere("speck", (x * np.cos(angle), x * np.sin(angle), z - 4.5e-4), 5e-4)
        assert -1e-4 < gaps(scene, straight, step=0.002).min() < 0
        assert gaps(scene, planner.find_path(LEFT, RIGHT).q, step=0.002).min() >= 0.99e-3


@pytest.mark.parametrize("half_height", [0.2, 5e-4], ids=["kerb", "wire"])
def test_a_held_rod_stays_clear(planner, half_height):
    scene, pose = planner.collisions, [1, 0, 0, 0, 0, 0, 0.26]
    scene.add_capsule("rod", pose, 5e-4, 0.15)
    scene.fix("rod", "link7")
    scene.add_box("bar", (0.5, 0, 0.5 - half_height), (0.3, 5e-4, half_height))
    held = {"rod": ("link7", pose)}
    assert gaps(scene, np.array([LEFT, RIGHT]), held=held, step=0.001).min() < 0
    for planner.seed in range(3):
        q = check_motion(planner, planner.to_joints(LEFT, RIGHT), LEFT)
        assert gaps(scene, q, held=held, step=0.001).min() >= KEPT


@pytest.mark.parametrize("way", [2.0, 0.1, 1e-3])
def test_a_free_move_of_one_joint_is_the_time_optimal_s_curve(planner, way):
    v, a, j = 2.175, 15.0, 500.0
    peak = min(v, (-a * a / j + np.sqrt(a**4 / j**2 + 4 * a * way)) / 2)
    least = way / peak + peak / a + a / j if peak > a * a / j else 4 * np.cbrt(way / 2 / j)
    result = planner.to_joints(HOME, turned(way))
    check_motion(planner, result, HOME)
    assert least <= result.trajectory.duration <= least + 4e-3
    slow = planner.to_joints(HOME, turned(way), speed_scale=0.01).trajectory
    assert abs(slow.knots[:, 1]).max() <= 0.01 * v


def test_going_nowhere_takes_no_time(planner):
    for result in (
        planner.to_joints(HOME, HOME),
        planner.to_pose(HOME, *poses_of(ARM, "tool", [HOME])),
    ):
        assert result.trajectory.duration == 0
        np.testing.assert_allclose(result.trajectory.at([0, 1])[0], [HOME, HOME], atol=1e-12)


@pytest.mark.parametrize("angle", [0.02, 0.3])
def test_the_tool_stays_level(planner, angle):
    add_blade(planner.collisions)
    goal = poses_of(ARM, "tool", [RIGHT])[0]
    for result in (
        planner.to_joints(LEFT, RIGHT, keep_level=angle),
        planner.to_pose(LEFT, goal, keep_level=angle),
    ):
        q = check_motion(planner, result, LEFT)
        axes = z_axes(poses_of(ARM, "tool", q))
        assert (axes @ axes[0]).min() >= np.cos(angle) and gaps(planner.collisions, q).min() >= KEPT
    tipped = RIGHT + np.eye(7)[5] * 1.1 * angle
    check_failure(planner.to_joints(LEFT, tipped, keep_level=angle), "NOT_LEVEL", "keep_level")


def test_a_load_that_is_held_from_the_side_stays_level(planner):
    start = LEFT + np.eye(7)[5] * np.pi / 2  # The tool's z axis is level.
    swung, rolled = start - np.eye(7)[0] * 2.0, start + np.eye(7)[6] * 0.2
    planner.collisions.add_sphere("ball", poses_of(ARM, "tool", [(start + swung) / 2])[0], 0.05)
    assert gaps(planner.collisions, np.array([start, swung])).min() < 0
    result = planner.to_pose(start, poses_of(ARM, "tool", [swung])[0], keep_level=0.1)
    q = check_motion(planner, result, start)
    turns = Rotation.from_quat(poses_of(ARM, "tool", q)[:, :4], scalar_first=True)
    assert (turns * turns[0].inv()).apply([0, 0, 1])[:, 2].min() >= np.cos(0.1)

    tool_axis = z_axes(poses_of(ARM, "tool", [start]))[0]
    for call in planner.find_path, planner.to_joints:
        check_failure(call(start, rolled, keep_level=0.1), "NOT_LEVEL")
        assert call(start, rolled, keep_level=0.1, up=3 * tool_axis).success
    poses = poses_of(ARM, "tool", [start, rolled])
    check_failure(planner.along(start, poses, keep_level=0.1), "CANNOT_FOLLOW", "keep_level")
    assert planner.along(start, poses, keep_level=0.1, up=tool_axis).success


def test_the_offset_moves_the_goal(planner):
    planner.offset = [np.sqrt(0.5), 0, np.sqrt(0.5), 0, 0, 0, 0.1]
    rolled = [np.cos(0.3), np.sin(0.3), 0, 0]
    start = mw.SE3(poses_of(ARM, "tool", [HOME])[0])
    frame = start @ mw.SE3(np.array([*rolled, 0.05, 0.1, 0]))
    result = planner.to_pose(HOME, frame @ mw.SE3(planner.offset[0].copy()))
    end = poses_of(ARM, "tool", check_motion(planner, result, HOME)[-1:])
    distance, angle = errors(end, np.ravel(frame.wxyz_xyz))
    assert distance < 2e-4 and angle < 1e-3


def test_a_start_in_motion_is_taken_up(planner):
    add_blade(planner.collisions)
    first = planner.to_joints(LEFT, RIGHT).trajectory
    for moment in np.linspace(0.02, 0.98, 7) * first.duration:
        state = np.concatenate(first.at(moment))
        for goal in LEFT, RIGHT:
            result = planner.to_joints(state[0], goal, velocity=state[1], acceleration=state[2])
            q = check_motion(planner, result, state[0], at_rest=False)
            np.testing.assert_allclose(result.trajectory.knots[0], state, atol=1e-9)
            assert abs(q[-1] - goal).max() < 1e-9 and gaps(planner.collisions, q).min() >= KEPT


def test_a_start_that_is_too_fast_fails(planner):
    add_blade(planner.collisions)
    towards = -2.0 * np.eye(7)[0]
    check_failure(planner.to_joints(turned(0.3), LEFT, velocity=towards), "CANNOT_STOP", "blade")
    check_failure(planner.to_joints(turned(-2.85), LEFT, velocity=towards), "CANNOT_STOP", "joint1")
    check_failure(planner.to_joints(LEFT, RIGHT, velocity=2 * towards), "OUT_OF_RANGE", "joint1")


def test_a_stop_that_is_not_proved_in_time_is_not_called_impossible(planner):
    planner.timeout = 1e-6
    check_failure(planner.to_joints(LEFT, RIGHT, velocity=[0.1] * 7), "NO_WAY_FOUND", "timeout")


@pytest.mark.parametrize("gap", [1e-4, 5e-3])
def test_ends_inside_the_margin_are_left_and_reached(planner, gap):
    scene = planner.collisions
    scene.margin = 0.02
    add_blade(scene)
    for name, (pose,) in (
        ("a", poses_of(ARM, "tool", [LEFT])),
        ("b", poses_of(ARM, "tool", [RIGHT])),
    ):
        scene.add_box(name, pose[4:] - (0, 0, 0.01 + gap), (0.05, 0.05, 0.01))
    along = gaps(scene, check_motion(planner, planner.to_joints(LEFT, RIGHT), LEFT))
    assert along[0] == pytest.approx(gap, abs=1e-5) and along.min() >= max(gap - 1e-4, 0.4 * gap)
    assert along[len(along) // 3 : -len(along) // 3].min() >= 0.02 - 1e-5


def test_each_failure_says_why(planner):
    add_blade(planner.collisions)
    for call in planner.find_path, planner.to_joints:
        check_failure(call(HOME, LEFT), "START_COLLIDES", "start", "'blade'", "link")
        check_failure(call(LEFT, HOME), "GOAL_COLLIDES", "goal", "'blade'", "link")
        check_failure(call(turned(2.91), LEFT), "OUT_OF_RANGE", "start", "joint1")
        check_failure(call(LEFT, turned(2.8974)), "OUT_OF_RANGE", "goal", "joint1")
        assert (
            call(turned(2.8973 + 9e-6), LEFT).success and call(LEFT, turned(2.8973 + 9e-6)).success
        )
    check_failure(planner.to_pose(LEFT, [*DOWN, 2, 0, 0.5]), "OUT_OF_REACH", "out of reach")
    check_failure(planner.to_pose(LEFT, [*DOWN, 0.5, 0, 0.4]), "GOAL_COLLIDES", "'blade'")
    check_failure(planner.to_pose(HOME, [*DOWN, 0.3, 0.3, 0.4]), "START_COLLIDES", "'blade'")


def test_a_start_that_is_a_hair_out_of_range_goes_no_further_out(planner):
    add_blade(planner.collisions)
    start = turned(2.8973 + 0.009)
    pose = poses_of(ARM, "tool", [RIGHT])[0]
    stays = start + np.eye(7)[3] * 0.3
    for result in (
        planner.to_joints(start, RIGHT),
        planner.to_joints(start, RIGHT, velocity=-0.1 * np.eye(7)[0]),
        planner.to_joints(start, stays),
        planner.to_pose(start, pose),
    ):
        q = sampled(result.trajectory)
        assert np.array_equal(q[0], start) and q[:, 0].max() <= start[0] + 1e-12
    check_failure(planner.to_joints(start, turned(2.8973 + 0.0095)), "OUT_OF_RANGE", "goal")
    check_failure(planner.to_joints(start, RIGHT, velocity=0.1 * np.eye(7)[0]), "CANNOT_STOP")


def test_the_acceleration_can_be_scaled(planner):
    add_blade(planner.collisions)
    line = poses_of(ARM, "tool", [LEFT, turned(1.3)])
    limits = planner.max_velocity, 0.2 * planner.max_acceleration, 0.2 * planner.max_jerk
    for result in (
        planner.to_joints(LEFT, RIGHT, acceleration_scale=0.2),
        planner.to_joints(LEFT, RIGHT, velocity=np.eye(7)[0], acceleration_scale=0.2),
        planner.to_pose(LEFT, line[1], acceleration_scale=0.2),
        planner.along(LEFT, line, 2.0, acceleration_scale=0.2),
    ):
        shares = limit_shares(result.trajectory, limits)
        assert shares.max() <= 1.0 and shares[1] > 0.7


def test_the_tolerances_can_be_assigned(planner):
    pose = poses_of(ARM, "tool", [HOME])[0] + np.eye(7)[4] * 0.004
    planner.position_tolerance = 0.005
    assert planner.to_pose(HOME, pose).trajectory.duration == 0
    planner.position_tolerance, planner.orientation_tolerance = 2e-5, 1e-4
    end = poses_of(ARM, "tool", planner.to_pose(HOME, pose).trajectory.knots[-1:, 0])
    distance, angle = errors(end, pose)
    assert distance <= 2e-5 and angle <= 1e-4


def test_a_check_that_runs_out_of_time_is_not_an_obstacle(planner):
    motion = planner.to_joints(LEFT, RIGHT).trajectory
    assert planner.is_clear(motion, timeout=1e-6) is None and planner.is_clear(motion) is True
    add_blade(planner.collisions)
    assert planner.is_clear(motion) is False


def ends_across_a_wall(scene):
    for side in (-1, 1):  # Only the base and the shoulder fit through the slot that these leave.
        scene.add_box(f"wall {side}", (side * 2.12, 0, 0), (2, 5e-4, 3))
    scene.add_box("lintel", (0, 0, 2.42), (0.2, 5e-4, 2))
    return [np.array([angle, 1.2, 0, -1, 0, 1.5, 0]) for angle in (1.57, -1.57)]


def test_a_wall_with_no_way_round_is_given_up(planner):
    planner.timeout = 0.2
    result = planner.to_joints(*ends_across_a_wall(planner.collisions))
    check_failure(result, "NO_WAY_FOUND", "no way")


def test_a_stop_from_another_thread_ends_its_own_search_and_no_other(planner):
    left, right = ends_across_a_wall(planner.collisions)
    planner.timeout, stop = 1e5, Stop()

    def search():
        with stop:
            return planner.to_joints(left, right)

    with ThreadPoolExecutor(1) as other:
        hopeless = other.submit(search)
        try:
            assert planner.to_joints(left, left + 0.05).success and not hopeless.done()
        finally:
            stop.set()
        check_failure(hopeless.result(), "NO_WAY_FOUND")
    motion = planner.to_joints(left, left + 0.05).trajectory
    with stop:
        assert planner.is_clear(motion) is None
    assert planner.is_clear(motion)


def test_each_kernel_is_built_on_first_use_before_the_clock_starts(monkeypatch):
    built, started = [], []
    make, prefer = jit.Workspace, MountingPlanes.prefer

    def make_workspace(*arguments):
        workspace = make(*arguments)
        built.append(time.monotonic())
        return workspace

    def note_start(planes, conditions, *arguments):
        started.append(conditions.deadline - 0.9 * PATIENT)
        return prefer(planes, conditions, *arguments)

    monkeypatch.setattr(jit, "Workspace", make_workspace)
    monkeypatch.setattr(MountingPlanes, "prefer", note_start)
    planner = mw.MotionPlanner(ARM, "tool", timeout=PATIENT)
    assert not built
    assert planner.to_joints(HOME, LEFT).success
    assert len(built) == 1 and started[-1] > built[0] - 1e-6
    planner.compile(poses=False, lines=False)
    assert len(built) == 1
    assert planner.to_pose(HOME, poses_of(ARM, "tool", [LEFT])[0]).success
    assert len(built) == 2 and started[-1] > built[1] - 1e-6
    planner.compile(lines=False)
    assert len(built) == 2


def test_a_seed_gives_one_motion_in_any_thread(planner):
    add_blade(planner.collisions)
    poses = poses_of(ARM, "tool", [turned(angle) for angle in np.linspace(-2, -1, 8)])

    def knots(pose):
        return planner.to_pose(LEFT, pose).trajectory.knots

    alone = list(map(knots, poses))
    with ThreadPoolExecutor(4) as threads:
        assert all(map(np.array_equal, threads.map(knots, [*poses] * 3), alone * 3))
    planner.seed = 2**32 - 1
    assert not all(map(np.array_equal, map(knots, poses), alone))


@pytest.mark.parametrize(
    "call",
    [
        lambda p: p.find_path(HOME[:6], HOME),
        lambda p: p.to_joints(HOME, HOME * np.nan),
        lambda p: p.to_joints(HOME, LEFT, velocity=[1, 2]),
        lambda p: p.to_joints(HOME, LEFT, keep_level=-1),
        lambda p: p.to_joints(HOME, LEFT, keep_level=True),
        lambda p: p.to_joints(HOME, LEFT, keep_level=5),
        lambda p: p.to_joints(HOME, LEFT, speed_scale=2),
        lambda p: p.to_joints(HOME, LEFT, acceleration_scale=0),
        lambda p: p.to_joints(HOME, LEFT, keep_level=0.1, up=(0, 0, 0)),
        lambda p: p.to_joints(HOME, LEFT, keep_level=0.1, up="z"),
        lambda p: p.to_joints(HOME, {}),
        lambda p: p.to_joints(HOME, {"joint9": 0.1}),
        lambda p: p.to_joints(HOME, {"joint1": np.nan}),
        lambda p: p.to_pose(HOME, {"hand": [*DOWN, 0.4, 0, 0.4]}),
        lambda p: setattr(p, "position_tolerance", 0),
        lambda p: p.to_pose(HOME, [0, 0, 0, 0, 0.4, 0, 0.4]),
        lambda p: p.to_pose(HOME, [*DOWN, np.nan, 0, 0.4]),
        lambda p: p.to_pose(HOME, [[*DOWN, 0.4, 0, 0.4]] * 2),
        lambda p: p.along(HOME, [[*DOWN, 0.4, 0, 0.4]], speed=0),
        lambda p: p.along(HOME, np.empty((0, 7))),
        lambda p: setattr(p, "timeout", 0),
        lambda p: setattr(p, "seed", -1),
        lambda p: setattr(p, "max_velocity", 1.0),
        lambda p: mw.MotionPlanner("robot.urdf", "tool"),
        lambda p: mw.MotionPlanner(ARM, "hand"),
        lambda p: mw.MotionPlanner(ARM, "tool", max_jerk=[1, 2]),
        lambda p: mw.MotionPlanner(ARM, "tool", max_velocity=0),
        lambda p: mw.MotionPlanner(ARM, "tool", joints="joint1"),
        lambda p: mw.MotionPlanner(mw.load_model(), "tool", collisions=p.collisions),
        lambda p: mw.MotionPlanner(ARM, "tool", joints=["joint1"]).find_path(HOME, 0.9 * HOME),
    ],
)
def test_bad_arguments_raise(planner, call):
    with pytest.raises(mw.MinkWarpError):
        call(planner)


def test_a_trajectory_is_checked_again_after_the_scene_has_changed(planner):
    scene, motion = planner.collisions, planner.to_joints(LEFT, RIGHT).trajectory
    scene.margin = 0.01
    assert planner.is_clear(motion)
    corners = motion.knots[:, 0]
    scene.add_sphere("ball", (0.0, 0.0, 5.0), 0.03)
    below = poses_of(ARM, "tool", [HOME])[0, 4:]
    for depth in np.linspace(0.02, 0.06, 9):
        scene.move("ball", below - [0, 0, depth])
        gap = gaps(scene, corners, step=0.01).min()
        for scale in (1.0, 0.5):
            if abs(gap - scale * 0.01) > 5e-4:
                assert planner.is_clear(motion, margin_scale=scale) == (gap > scale * 0.01)


def test_a_trajectory_that_a_proof_would_not_cover_is_refused(planner):
    add_blade(planner.collisions)
    through = np.zeros((2, 3, 7))
    through[:, 0] = LEFT, RIGHT
    for knots, cause in (through, "cubics"), (through[:, :2], "shape"):
        with pytest.raises(mw.InvalidArgument, match=cause):
            planner.is_clear(mw.Trajectory(np.array([0.0, 2.0]), knots))
    result = planner.to_joints(LEFT, RIGHT, speed_scale=1e-3)
    assert planner.is_clear(result.trajectory)
    with pytest.raises(mw.InvalidArgument, match="MotionResult"):
        planner.is_clear(result)
    with pytest.raises(mw.InvalidArgument, match="'joint1', which is not planned"):
        mw.MotionPlanner(ARM, "tool", joints=["joint7"]).is_clear(result.trajectory)


def test_limits_can_be_replaced(planner):
    try:
        planner.set_limits(max_velocity=0.5, max_acceleration=1.0)
        assert set(planner.max_velocity) == {0.5} and set(planner.max_acceleration) == {1.0}
        check_motion(planner, planner.to_joints(LEFT, RIGHT), LEFT)
    finally:
        planner.set_limits(max_acceleration=15, max_jerk=500)


def test_tilt_can_be_measured_from_another_configuration(planner):
    tilted, further = (HOME + np.eye(7)[5] * angle for angle in (0.08, 0.16))
    assert planner.to_joints(tilted, further, keep_level=0.1).success
    check_failure(planner.to_joints(tilted, further, keep_level=0.1, upright=HOME), "NOT_LEVEL")
    planner.timeout = 0.2
    result = planner.to_joints(further, tilted, keep_level=0.1, upright=HOME)
    check_failure(result, "NOT_LEVEL", "at the start")
