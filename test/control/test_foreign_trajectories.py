"""Other planners' trajectories, on a model of the stock controller, judged cycle by cycle."""

import functools
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import cKDTree
from toy_robots import GRIPPING

import mink_warp_ros as mw
from evaluation.oracles import other_planners as other
from evaluation.oracles.collisions import Judge
from evaluation.oracles.drivers import MotoRos2
from evaluation.rigs import driver_rig, move_rig
from evaluation.rigs.cycle_rig import ARM, HOME, JOINTS, robot_model
from evaluation.rigs.move_rig import LEFT, RIGHT, to_joints, tool
from mink_warp_ros import Trajectory
from mink_warp_ros.control.moves.given.reading import read_given
from mink_warp_ros.control.moves.given.routes import GivenRoutes
from mink_warp_ros.control.moves.goal import Backdrop, Goal, Outcome
from mink_warp_ros.control.moves.planner_calls import PlannerCalls
from mink_warp_ros.control.moves.plans import PlanRequest
from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.control.scene.seen_names import MAP
from mink_warp_ros.planning.overlay import Overlay

CORNERS = [LEFT, LEFT + [-0.5, 0.3, 0, 0.3, 0, 0.2, 0], LEFT + [-0.7, 0, 0.4, 0.2, 0.3, 0, 0.5]]
END = CORNERS[-1]
VELOCITY = robot_model().group.rate_limits("velocity")
OFF_PATH = 1.1e-3  # rad: the promise, and the spacing of the judge's samples


@functools.cache
def optimal(scale=0.3):
    return other.time_optimal(CORNERS, scale * VELOCITY, scale * 5.0)


def with_times(points, times):
    return Trajectory(np.asarray(times, float), points.knots)


def of_order(points, order):
    return Trajectory(points.times, points.knots[:, :order])


def lines(*rows, seconds=1.0):
    return Trajectory(seconds * np.arange(len(rows)), np.array(rows, float)[:, None])


def goal(points, names=JOINTS, q=LEFT, **options):
    return Goal([read_given(robot_model(), (), q, list(names), points)], **options)


def run(rig, points, **options):
    """Returns the move and the seconds for which the arm moved, once it has arrived in limits."""
    move = rig.start(goal(points, **options))
    assert rig.finish(move) == Outcome.SUCCEEDED, move.sentence
    rig.run(0.05)
    assert max(rig.arm.peaks(rig.speed, rig.acceleration)) <= 1.001 and not rig.arm.dropped
    moving = np.flatnonzero(rig.speeds() > 1e-9)
    return move, np.ptp(moving) * rig.arm.period if len(moving) else 0.0


def off_path(rig, points):
    path = other.controller_curve(points)(np.linspace(0, points.times[-1], 60_000))
    return cKDTree(path).query(rig.arm.commands)[0].max()


@pytest.fixture
def rig():
    return driver_rig.shared_rig().reset()


@pytest.mark.parametrize(
    "points",
    [
        optimal,
        lambda: of_order(optimal(), 2),
        lambda: of_order(optimal(0.1), 1),
        lambda: other.jerk_limited(LEFT, END, 1.53),
        lambda: other.differenced(optimal(0.1)),
        lambda: Trajectory(
            np.array([0.0, 1.5, 3.0]), np.eye(2)[0, :, None] * np.array(CORNERS)[:, None]
        ),
    ],
    ids=["optimal", "cubic", "linear", "ruckig", "pilz", "stops"],
)
def test_a_curve_inside_the_limits_is_run_in_its_own_time(rig, points):
    move, seconds = run(rig, points := points())
    assert move.sentence == "The move is done." and seconds < 1.03 * points.duration + 0.05
    times, delay = np.linspace(0, points.duration, 500), move.trajectory.times[1]
    misses = move.trajectory.at(times + delay)[0] - other.controller_curve(points)(times)
    assert abs(misses).max() < 6e-4 and off_path(rig, points) < OFF_PATH
    np.testing.assert_allclose(rig.arm.command, END, atol=1e-9)


@pytest.mark.parametrize("streams", [False, True])
@pytest.mark.parametrize(
    ("factor", "cause", "most"),
    [
        (3.0, "contradict", 3.1),
        (1.3, "contradict", 1.35),
        (0.7, "contradict", 0.75),
        (0, "no time", 1.1),
    ],
)
def test_times_that_were_changed_keep_the_path_and_are_not_beaten(streams, factor, cause, most):
    rig, true = (move_rig if streams else driver_rig).shared_rig().reset(), optimal()
    move, seconds = run(rig, points := with_times(true, factor * true.times))
    assert cause in move.sentence and points.duration <= seconds < most * true.duration
    assert off_path(rig, of_order(true, 2 if factor else 1)) < OFF_PATH
    passed = cKDTree(rig.arm.commands).query(true.knots[1:-2, 0])[1] * rig.arm.period
    assert (np.diff(passed) > 0.95 * factor * other.INTERVAL - 0.005).all()


@pytest.mark.parametrize(
    ("points", "most"),
    [
        (lambda: optimal(1.0), 1.5),
        (lambda: optimal(3.0), 2.6),
        (lambda: lines(*CORNERS, seconds=0.01), 90),
        (lambda: lines(LEFT, END, LEFT, END), 1.4),
        (lambda: Trajectory(optimal().times[:9], optimal().knots[:9]), 1.6),  # It ends at speed.
    ],
)
def test_a_curve_that_breaks_a_limit_keeps_its_path(rig, points, most):
    move, seconds = run(rig, points := points())
    assert "pass a limit" in move.sentence and points.duration < seconds < most * points.duration
    assert off_path(rig, points) < OFF_PATH
    np.testing.assert_allclose(rig.arm.command, points.knots[-1, 0], atol=1e-9)


def test_a_jerk_limit_and_a_driver_with_few_points_are_kept():
    rig = driver_rig.shared_rig().reset(LEFT + 0.004, kind=MotoRos2, max_jerk=40.0)
    run(rig, optimal())
    assert rig.arm.peaks(rig.speed, rig.acceleration, 40.0)[2] <= 1.001
    np.testing.assert_allclose(rig.arm.command, END, atol=1e-9)


def test_points_without_times_use_the_scales_of_a_move():
    rig = driver_rig.shared_rig().reset(move_speed_scale=0.2, move_acceleration_scale=0.5)
    run(rig, lines(*CORNERS, seconds=0.0))
    speed, acceleration = rig.arm.peaks(rig.speed, rig.acceleration)
    assert 0.18 < speed <= 0.2 and acceleration <= 0.5


def test_a_repeated_point_is_a_wait_only_if_it_has_a_later_time(rig):
    rows = [LEFT, LEFT, CORNERS[1], CORNERS[1], CORNERS[1], END, END]
    run(rig, with_times(lines(*rows), [0, 0, 0.6, 0.6, 1.6, 2.2, 2.2]))
    waiting = (abs(rig.arm.commands - CORNERS[1]).max(axis=1) < OFF_PATH).sum() * rig.arm.period
    assert 1.0 <= waiting < 1.3


@pytest.mark.parametrize("order", [1, 3])
@pytest.mark.parametrize("off", [0.0, 0.01])
def test_a_single_point_leads_there_from_within_the_tolerance(rig, order, off):
    run(rig, Trajectory(np.zeros(1), (np.eye(order)[0, :, None] * (LEFT + off))[None]))
    np.testing.assert_allclose(rig.arm.command, LEFT + off, atol=1e-9)
    move = rig.start(goal(lines(RIGHT)))
    assert rig.finish(move) == Outcome.NOT_PLANNED and "away from the start" in move.sentence


def test_joints_may_be_a_subset_in_any_order(rig):
    run(rig, lines(LEFT[[6, 1]], END[[6, 1]] + 0.1), names=["joint7", "joint2"])
    np.testing.assert_allclose(rig.arm.command, [LEFT[0], END[1] + 0.1, *LEFT[2:6], END[6] + 0.1])


def test_a_path_that_ends_on_a_joint_limit_does_not_pass_it(rig):
    end = np.r_[LEFT[:3], ARM.jnt_range[3, 0], LEFT[4:]]
    run(rig, other.differenced(other.time_optimal([LEFT, end], 0.5, 1.0)))
    assert 0 <= rig.arm.commands[:, 3].min() - end[3] < 1e-5


def test_velocities_that_are_noise_leave_straight_lines(rig):
    knots = optimal().knots.copy()
    knots[:, 1:] = np.random.default_rng(0).uniform(-2, 2, knots[:, 1:].shape)
    move, _ = run(rig, points := Trajectory(optimal().times, knots))
    assert "contradict" in move.sentence and off_path(rig, of_order(points, 1)) < OFF_PATH


def test_a_continuous_joint_neither_unwinds_nor_spins_at_a_wrap():
    model = RobotModel(mw.load_model(GRIPPING.replace(' range="-3 3"', "")), ["palm"])
    planner = mw.MotionPlanner(model.model, "palm", collisions=False)
    routes, q = (
        GivenRoutes(model, planner, PlannerCalls(planner)),
        np.array([3 + 4 * np.pi, 0, 0, 0]),
    )
    for angles, seconds, turned in [([3, 3.1, -3.1, -3], 0.3, 2 * np.pi - 6), ([3, -3], 9, -6)]:
        wish = Goal([read_given(model, (), q, ["spin"], lines(*np.c_[angles], seconds=seconds))])
        limits = np.array([planner.max_velocity, planner.max_acceleration, planner.max_jerk])
        motion, _ = routes.motion(PlanRequest(0, wish, None, q, q), wish.segments[0], limits)
        assert motion.knots[[0, -1], 0, 0] == pytest.approx([q[0], q[0] + turned])
        assert np.ptp(motion.knots[:, 0, 0]) == pytest.approx(abs(turned))


def test_our_own_plan_with_stretched_times_keeps_its_curve_round_a_wall(rig):
    rig.scene.add_box("wall", tool(HOME)[4:] + [0.1, 0, -0.2], [0.15, 0.005, 0.3])
    plan = rig.preview(to_joints(RIGHT)).trajectory
    _, seconds = run(rig, with_times(plan, 2 * plan.times))
    assert off_path(rig, plan) < OFF_PATH and 2 < seconds / plan.duration < 2.06


@pytest.mark.parametrize(
    ("points", "names", "words"),
    [
        (lines(LEFT, LEFT * np.nan), JOINTS, "NaN"),
        (with_times(lines(*CORNERS), [0, 2, 1]), JOINTS, "point 2 has an earlier time"),
        (lines(LEFT, END, seconds=1e6), JOINTS, "is the most"),
        (lines(LEFT, LEFT + 3), JOINTS, "leaves a range at point 1: 'joint1'"),
        (lines(LEFT, END), ["joint1"] * 7, "twice"),
        (lines(LEFT, END), ["elbow", *JOINTS[1:]], "no joint 'elbow'"),
    ],
)
def test_malformed_points_are_refused_by_name(points, names, words):
    with pytest.raises(mw.MinkWarpError, match=words):
        goal(points, names)


def grazing(rig, gap):
    """Returns a swing of the first joint, and puts a ball that far from it, between two points."""
    points = other.time_optimal([LEFT, RIGHT], 1.0, 3.0)
    way = other.controller_curve(points)(np.arange(1.0, 1.8, 1e-3))
    centre = tool(other.controller_curve(points)(1.35))[4:] - [0, 0, 0.012]
    rig.scene.add_sphere("ball", centre, 0.01)
    centre[2] -= gap - Judge(ARM, rig.scene.obstacles).least(way)
    rig.scene.add_sphere("ball", centre, 0.01)
    return points


@pytest.mark.parametrize("streams", [False, True])
@pytest.mark.parametrize("gap", [0.005, 0.0005])
def test_a_path_inside_the_margin_runs_if_it_is_clear(streams, gap):
    rig = (move_rig if streams else driver_rig).shared_rig().reset(LEFT + 0.003)
    move = rig.start(goal(grazing(rig, gap)))
    rig.run(1.5, each=lambda: rig.scene.add_sphere("far", [3, 0, rig.now % 1], 0.1))
    assert rig.finish(move) == Outcome.SUCCEEDED and "margin of only" in move.sentence
    assert rig.least_distance() == pytest.approx(gap, abs=2e-4)


def test_a_pairs_own_margin_is_not_narrowed(rig):
    points = grazing(rig, 0.005)
    rig.scene.set_margin("link7", "ball", 0.01)
    assert rig.finish(rig.start(goal(points))) == Outcome.NOT_PLANNED


@pytest.mark.parametrize("gap", [1e-4, -1e-4, -0.003])
def test_a_path_that_touches_between_its_points_never_starts(rig, gap):
    move = rig.start(goal(grazing(rig, gap)))
    assert rig.finish(move) == Outcome.NOT_PLANNED and "near 'ball' after 1.3" in move.sentence
    assert not rig.speeds().any()


def test_the_margin_is_narrow_only_where_the_path_needs_that(rig):
    move = rig.start(goal(grazing(rig, 0.002)))
    rig.run(0.5)
    rig.scene.add_sphere("late", tool(LEFT + 0.8 * (RIGHT - LEFT))[4:] - [0, 0, 0.018], 0.01)
    assert rig.finish(move) == Outcome.BLOCKED and rig.arm.command[0] > 0


@pytest.mark.parametrize("streams", [False, True])
def test_an_obstacle_that_appears_beside_a_narrow_place_has_the_whole_margin(streams):
    rig = (move_rig if streams else driver_rig).shared_rig().reset()
    move = rig.start(goal(grazing(rig, 0.002)))
    rig.run(0.3)
    rig.scene.add_sphere("late", np.add(rig.scene.obstacles["ball"].pose[4:], [0, 0, -0.011]), 0.01)
    assert rig.finish(move) == Outcome.BLOCKED and rig.arm.command[0] > 0


@pytest.mark.parametrize(("gap", "outcome"), [(0.005, "NOT_PLANNED"), (0.017, "SUCCEEDED")])
def test_what_a_camera_sees_is_not_passed_closely(rig, gap, outcome):
    points, centre = grazing(rig, 0.005), rig.scene.obstacles["ball"].pose[4:]
    rig.scene.remove("ball")
    rig.scene.add_sphere(MAP, np.add(centre, [0, 0, 0.005 - gap]), 0.01)
    assert rig.finish(move := rig.start(goal(points))).name == outcome and "15 mm" in move.sentence


def behind(points, **backdrop):
    return Goal([replace(goal(points).segments[0], backdrop=Backdrop(**backdrop))])


def test_our_own_plan_passes_closely_only_what_it_was_planned_among(rig):
    points = grazing(rig, 0.008)
    wish = behind(points, obstacles=rig.scene.snapshot.items.merged())
    assert rig.preview(wish).outcome == Outcome.SUCCEEDED
    grazing(rig, 0.002)
    assert rig.finish(move := rig.start(wish)) == Outcome.NOT_PLANNED
    assert "changed there since it was planned" in move.sentence


def overlay_of(rig, change):
    now = rig.scene.snapshot
    return Overlay.between(now.contents, rig.scene.edited(now, change).contents)


def test_an_obstacle_of_the_request_alone_counts(rig):
    overlay = overlay_of(rig, lambda scene: scene.add_sphere("own", tool(HOME)[4:], 0.02))
    move = rig.start(behind(lines(LEFT, RIGHT), overlay=overlay))
    assert rig.finish(move) == Outcome.NOT_PLANNED and "'own'" in move.sentence


@pytest.mark.parametrize("streams", [False, True])
def test_a_contact_that_the_request_allows_is_made_and_left(streams):
    rig = (move_rig if streams else driver_rig).shared_rig().reset()
    rig.scene.add_sphere("part", tool(HOME)[4:] - [0, 0, 0.008], 0.01)
    overlay = overlay_of(rig, lambda scene: scene.allow("link7", "part"))
    assert rig.finish(rig.start(goal(lines(LEFT, HOME)))) == Outcome.NOT_PLANNED
    for ends in ((LEFT, HOME), (HOME + 0.003, LEFT)):
        move = rig.start(behind(lines(*ends), overlay=overlay))
        rig.run(0.8, each=lambda: rig.scene.add_sphere("far", [3, 0, rig.now % 1], 0.1))
        assert rig.finish(move) == Outcome.SUCCEEDED, move.sentence
    assert not rig.scene.snapshot.rules


def test_an_earlier_plan_must_still_keep_the_whole_margin(rig):
    plan = rig.preview(to_joints(RIGHT)).trajectory
    rig.scene.add_sphere("late", tool(HOME)[4:] - [0, 0, 0.018], 0.01)
    assert rig.finish(rig.start(goal(plan))) == Outcome.NOT_PLANNED
