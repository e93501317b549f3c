"""Time scaling, on its own and in the controller. SciPy interpolates each command."""

import functools

import numpy as np
import pytest
from scipy.interpolate import CubicHermiteSpline
from scipy.spatial import cKDTree

import mink_warp_ros as mw
from evaluation.rigs.control_rig import shifted
from evaluation.rigs.cycle_rig import ARM, HOME, JOINTS
from evaluation.rigs.move_rig import LEFT, RIGHT, shared_rig, to_joints, to_pose, tool
from mink_warp_ros.control.moves.goal import Outcome
from mink_warp_ros.control.moves.time_scaling import PLANNED_SHARE, Route, ScaledPath, TimeScaler
from mink_warp_ros.control.output.kernel.profile import Limits
from mink_warp_ros.planning.point_to_point import joined

TICK, AHEAD = 0.01, 0.02  # s between two commands, and for which each drives
LIMITS = [(5.0, np.inf), (1.0, 20.0), (5.0, 100.0), (15.0, 7500.0)]  # acceleration and jerk
KINDS = ["round a wall", "zigzag", "one cubic", "too fast"]


@functools.cache
def planner():
    scene = mw.CollisionScene(ARM, margin=0.02)
    scene.add_box("wall", tool(HOME)[4:] + [0.1, 0, -0.2], [0.15, 0.005, 0.3])
    return mw.MotionPlanner(ARM, "tool", collisions=scene, timeout=60.0)


@functools.cache
def scaler():
    return TimeScaler(jerk := np.zeros(7)), jerk


@functools.cache
def route(kind, acceleration, jerk):
    shares = PLANNED_SHARE * acceleration, PLANNED_SHARE * jerk if jerk < np.inf else None
    planner().set_limits(2.0, *shares)
    if kind == "round a wall":
        plan = planner().to_joints(LEFT, RIGHT).trajectory
    elif kind == "zigzag":
        poses = [shifted(tool(LEFT), 0.04 * (i % 2), 0, -0.05 * i) for i in range(5)]
        plan = planner().along(LEFT, poses, 0.4).trajectory
    elif kind == "to a limit and back":
        there = np.r_[ARM.jnt_range[0, 1], LEFT[1:]]
        ends = (there - 0.2, there), (there, there - 0.2)
        plan = joined([planner().to_joints(*pair).trajectory for pair in ends])
    elif kind == "too fast":
        plan = route("zigzag", acceleration, jerk).plan
        plan = mw.Trajectory(plan.times / 3, plan.knots * [[1], [3], [9]])
    else:  # It begins and ends with a step of acceleration.
        way = RIGHT - LEFT
        knots = [[LEFT, 0 * way, way * 6 / 9], [RIGHT, 0 * way, -way * 6 / 9]]
        plan = mw.Trajectory(np.array([0.0, 3.0]), np.array(knots))
    return Route(plan, ())


@functools.lru_cache(1)
def points_of(route):
    dense = route.plan.at(np.linspace(0, route.duration, 100_000))[0]
    return cKDTree(dense, balanced_tree=False)


class Run:
    """A robot on a route, with a new command on each tick."""

    def __init__(self, kind, acceleration, jerk):
        self.scaler, jerks = scaler()
        jerks[:] = self.jerk = jerk
        self.limits = Limits(*ARM.jnt_range.T, np.full(7, 2.0), np.full(7, acceleration))
        self.path = ScaledPath.at_rest(route(kind, acceleration, jerk), 0.0)
        self.plan, self.now, self.sent = self.path.route.plan, 0.0, None

    def tick(self, ahead=AHEAD):
        path = self.scaler.continued(self.path, self.now, self.now + ahead, self.limits)
        if path is not self.path:
            self.sent = self.sent.joined(path.curve, -1.0) if self.sent else path.curve
        self.path, self.now = path, round(self.now + TICK, 6)

    def finish(self):
        while not self.path.is_through:
            self.tick()
            assert self.now < 60
        assert abs(self.sent.knots[-1, 0] - self.plan.knots[-1, 0]).max() < 1e-12

    def shares(self, curve):
        """Returns the largest share of each limit, cycle by cycle at 1 kHz, from a moving start."""
        spline = CubicHermiteSpline(curve.times, *curve.knots.swapaxes(0, 1))
        q = spline(np.arange(curve.times[0], curve.times[-1] + 0.004, 1e-3).clip(max=spline.x[-1]))
        assert not curve.knots[-1, 1].any()
        limits = enumerate([*self.limits[2:], self.jerk], 1)
        return [(abs(np.diff(q, k, axis=0)) / most).max() / 1e-3**k for k, most in limits]

    def off_path(self, curve):
        dense = curve.at(np.arange(curve.times[0], curve.times[-1], 2e-3))[0]
        return points_of(self.path.route).query(dense, p=np.inf)[0].max()


@pytest.mark.parametrize(("acceleration", "jerk"), LIMITS)
@pytest.mark.parametrize("kind", KINDS[:2])
def test_at_full_speed_it_is_the_plan_and_every_tail_is_a_quick_stop(kind, acceleration, jerk):
    run = Run(kind, acceleration, jerk)
    while not run.path.is_through:
        last = run.path
        run.tick()
        if run.path is not last:
            assert max(run.shares(run.path.curve)) <= 1.001 and run.off_path(run.path.curve) < 1e-4
            assert run.path.curve.duration < 2 * 2.0 / acceleration + 0.2
    times = np.arange(0, run.path.begin, 1e-3)
    assert abs(run.sent.at(times)[0] - run.plan.at(times)[0]).max() < 1e-11


@pytest.mark.parametrize(("acceleration", "jerk"), LIMITS)
@pytest.mark.parametrize("kind", KINDS)
def test_any_sequence_of_stops_and_speed_limits_keeps_the_limits(kind, acceleration, jerk):
    for seed in range(5):
        run, rng = Run(kind, acceleration, jerk), np.random.default_rng(seed)
        for _ in range(12):
            run.limits.velocity[:] = rng.choice([0.05, 0.4, 1.0, 2.0])
            ahead = rng.choice([0.0, AHEAD, AHEAD])
            for _ in range(rng.integers(1, 40)):
                run.tick(ahead)
        run.limits.velocity[:] = 2.0
        run.finish()
        assert max(run.shares(run.sent)) <= 1.001 and run.off_path(run.sent) < 1e-4


@pytest.mark.parametrize(("acceleration", "jerk"), LIMITS)
def test_a_change_of_the_acceleration_limit_makes_no_jump(acceleration, jerk):
    for seed in range(10):
        run, rng = Run("round a wall", acceleration, jerk), np.random.default_rng(seed)
        for _ in range(40):
            run.limits.acceleration[:] = acceleration * rng.choice([0.1, 0.5, 1.0])
            for _ in range(rng.integers(1, 15)):
                run.tick()
        run.limits.acceleration[:] = acceleration
        run.finish()
        assert max(run.shares(run.sent)) <= 1.001


@pytest.mark.parametrize(("acceleration", "jerk"), LIMITS)
@pytest.mark.parametrize("speed", [0.1, 0.6])
def test_a_low_velocity_limit_is_kept_and_used_with_no_stop(speed, acceleration, jerk):
    run = Run("round a wall", acceleration, jerk)
    run.limits.velocity[:] = speed
    run.finish()
    assert run.shares(run.sent)[0] > 0.99 and max(run.shares(run.sent)) <= 1.001
    speeds = abs(run.sent.at(np.linspace(0.2, 0.8, 500) * run.sent.duration)[1]).max(axis=1)
    assert speeds.min() > 0.5 * speed and speeds.mean() > 0.9 * speed


@pytest.mark.parametrize(("acceleration", "jerk"), LIMITS)
def test_it_goes_on_promptly_after_a_stop_beside_the_end_of_a_range(acceleration, jerk):
    for share in np.linspace(0.3, 0.55, 26):
        run = Run("to a limit and back", acceleration, jerk)
        while run.now < share * run.plan.duration:
            run.tick()
        run.now += 2.0
        run.finish()
        assert run.sent.duration < run.plan.duration + 2.5 and max(run.shares(run.sent)) <= 1.001
        dense = run.sent.at(np.arange(0, run.sent.duration, 2e-4))[0]
        assert dense[:, 0].max() <= ARM.jnt_range[0, 1] + 1e-11


def test_without_a_jerk_limit_it_brakes_in_full_from_the_first_step():
    run = Run("one cubic", 5.0, np.inf)
    while run.now < 0.5 * run.plan.duration:
        run.tick()
    times = run.path.begin + run.path.step * (run.path.driven + np.arange(3))
    changes = np.diff(run.sent.at(times)[1], axis=0) / run.path.step
    assert abs(changes).max(axis=1).min() > 0.9 * 5.0


def test_one_command_can_hold_a_whole_move_and_be_replaced_by_a_stop():
    run = Run("round a wall", 5.0, 100.0)
    run.tick(ahead=run.plan.duration)
    assert run.path.is_through and run.sent.duration == pytest.approx(run.plan.duration)
    run.now = 0.6
    run.tick(ahead=0.0)
    assert run.sent.duration < 1.3 and max(run.shares(run.sent)) <= 1.001


@pytest.mark.parametrize("jerk", [None, 20.0, 100.0, 2500.0])
@pytest.mark.parametrize("straight", [False, True])
def test_the_commands_of_a_move_at_full_speed_equal_its_plan(straight, jerk):
    rig = shared_rig().reset(max_jerk=jerk)
    rig.scene.add_box("wall", tool(HOME)[4:] + [0.1, 0, -0.2], [0.15, 0.005, 0.3])
    corners = shifted(tool(LEFT), 0, 0, -0.05), shifted(tool(LEFT), 0.05, 0, -0.05)
    move = rig.start(to_pose(*corners, straight=True) if straight else to_joints(RIGHT))
    rig.until(lambda: move.trajectory and rig.controller.commands())
    # The plan begins a window after this tick, and a cycle commands the curve a cycle ahead.
    began, first = rig.now + rig.window - rig.arm.period, len(rig.arm.commands) - 1
    since = rig.arm.time - began
    assert rig.finish(move) == Outcome.SUCCEEDED
    rig.run(0.1)
    commands = rig.arm.commands[first:]
    planned = move.trajectory.at(since + rig.arm.period * np.arange(len(commands)))[0]
    assert abs(commands - planned).max() < 1e-9 < 0.05 < abs(commands - LEFT).max()


@pytest.mark.parametrize("jerk", [None, 20.0, 100.0, 2500.0])
def test_hand_overs_between_moves_and_tracking_keep_every_limit(jerk):
    rig, rng = shared_rig().reset(HOME, max_jerk=jerk), np.random.default_rng(0)
    lower, upper = ARM.jnt_range.T
    for kind in rng.choice(["move", "move", "target", "target", "stop"], 60):
        q = HOME + rng.uniform(-1, 1, 7) * [2.0, 0.3, 0.3, 0.3, 0.3, 0.3, 0.3]
        q[6] = rng.choice([q[6], upper[6]])
        if kind == "move":
            rig.start(to_joints(q))
        elif kind == "target":
            rig.controller.set_joints(0, dict(zip(JOINTS, q)))
        else:
            rig.controller.stop()
        rig.run(rng.choice([0.01, 0.05, 0.2, 0.45, 1.0]))
    assert rig.finish(rig.start(to_joints(HOME))) == Outcome.SUCCEEDED
    peaks = rig.arm.peaks(rig.speed, rig.acceleration, jerk or np.inf)
    assert 0.99 < max(peaks) <= 1.001 and not rig.arm.dropped
    assert (rig.arm.commands >= lower - 1e-9).all() and (rig.arm.commands <= upper + 1e-9).all()
