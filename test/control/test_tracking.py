"""How the arm moves, with every backend."""

import numpy as np
import pytest

import mink_warp_ros as mw
from evaluation.rigs.control_rig import Rig, pose_distance, shifted
from mink_warp_ros.control.settings import Costs, Settings
from mink_warp_ros.control.status import Code

BACKENDS = ["constrained", "dls", "lm", "lbfgs"]
ARM = mw.load_model()
HOME = ARM.key("home").qpos
LOWER, UPPER = ARM.jnt_range.T
backends = pytest.mark.parametrize("solver", BACKENDS)


def reversals(path, size):
    """Per robot, how often its most restless joint turns back by more than `size`."""
    count, extreme = np.zeros(path.shape[1:]), path[0].copy()
    heading = np.zeros(path.shape[1:])
    for q in path:
        away = q - extreme
        turned = (abs(away) > size) & (away * heading <= 0)
        count += turned & (heading != 0)
        heading = np.where(turned, np.sign(away), heading)
        extreme = np.where(turned | (away * heading > 0), q, extreme)
    return count.max(axis=1)


def send(rig, targets):
    for robot, target in enumerate(targets):
        rig.controller.set_pose(robot, 0, target)


@backends
def test_reaches_without_overshoot_and_then_does_not_dither(solver):
    rig = Rig(ARM, ["tool"], 16, solver=solver)
    goals = HOME + rig.rng.uniform(-0.5, 0.5, (16, 7))
    targets = [rig.pose(q) for q in goals]
    send(rig, targets)
    path = rig.settle(4.0)
    for robot, target in enumerate(targets):
        errors = np.array([pose_distance(rig.pose(q), target) for q in path[::4, robot]])
        assert (errors[-1] < 1e-4).all()
        assert (errors - np.minimum.accumulate(errors)).max() < 2e-3
        assert rig.code(robot) == Code.REACHED

    rig.noise = 2e-5  # Neither a sensor's noise nor the target sent again stirs it.
    assert not np.ptp(rig.run(0.5, lambda: send(rig, targets)), axis=0).any()


@backends
def test_the_tip_goes_straight(solver):
    rig = Rig(ARM, ["tool"], solver=solver)
    start, way = rig.pose(), np.array([0.2, 0.3, -0.2])
    send(rig, [shifted(start, *way)])
    tips = np.array([rig.pose(q)[4:] for q in rig.settle()[:, 0]]) - start[4:]
    assert np.linalg.norm(np.cross(tips, way / np.linalg.norm(way)), axis=1).max() < 0.04


@backends
def test_out_of_reach_it_rests_at_the_closest_pose_without_shaking(solver):
    rig = Rig(ARM, ["tool"], 12, solver=solver, costs=(Costs(orientation=(0, 0, 0)),))
    shoulder = np.array([0, 0, 0.333])
    directions = rig.rng.uniform([0.3, -1, 0], [1, 1, 1], (12, 3))
    directions /= np.linalg.norm(directions, axis=1)[:, None]
    reach = np.hypot(0.316, 0.0825) + np.hypot(0.384, 0.0825) + np.hypot(0.088, 0.107)
    beyond = np.tile([0.002, 0.02, 0.3, 100.0], 3)
    points = shoulder + directions * (reach + beyond)[:, None]
    send(rig, [np.r_[1, 0, 0, 0, point] for point in points])
    path = rig.settle(30.0)
    left = [np.linalg.norm(rig.pose(q)[4:] - point) for q, point in zip(path[-1], points)]
    np.testing.assert_allclose(left, beyond, atol=1e-3)
    assert reversals(path, 3e-4).max() <= 3  # Finer steps than that are lost in LM's float32 cost.
    assert {rig.code(robot) for robot in range(12)} == {Code.UNREACHABLE}
    assert Code.NEAR_SINGULARITY in rig.codes
    assert not np.ptp(rig.run(0.3), axis=0).any()


@backends
def test_any_pose_at_all_ends_at_rest(solver):
    rig = Rig(ARM, ["tool"], 32, solver=solver)
    rig.place(rig.rng.uniform(LOWER, UPPER, (32, 7)))
    send(rig, rig.rng.standard_normal((32, 7)) * [1, 1, 1, 1, 0.6, 0.6, 0.6])
    path = rig.settle(60.0)
    assert reversals(path, 1e-3).max() <= 8
    assert ((path >= LOWER) & (path <= UPPER)).all()


@backends
def test_does_not_stall_at_joint_limits_when_the_target_can_be_reached(solver):
    rig = Rig(ARM, ["tool"], 32, solver=solver)
    goals = HOME + rig.rng.uniform(-0.4, 0.4, (32, 7))
    starts = goals + rig.rng.uniform(-0.25, 0.25, (32, 7))
    for robot, joints in enumerate([[0], [2], [0, 6], [2, 6]] * 8):
        limit = (LOWER, UPPER)[robot // 4 % 2][joints]
        starts[robot, joints], goals[robot, joints] = limit, 0.995 * limit
    rig.place(starts)
    send(rig, [rig.pose(q) for q in goals])
    rig.settle(30.0)
    assert {rig.code(robot) for robot in range(32)} == {Code.REACHED}


@backends
def test_a_target_past_a_limit_is_reported_with_the_joint(solver):
    rig = Rig(ARM, ["tool"], solver=solver, axes={"joints": ["joint1", "joint7"]}, start=[2.5, 0])
    send(rig, [rig.pose([3.1, 0])])
    path = rig.settle()
    assert rig.controller.status(0) == (Code.AT_LIMIT, "A joint limit is in the way: joint1.")
    assert UPPER[0] - 1e-3 < path[-1, 0, 0] <= path[:, 0, 0].max() <= UPPER[0]


@backends
def test_a_start_outside_the_limits_returns_and_never_gets_deeper(solver):
    start = np.r_[UPPER[0] + 0.2, HOME[1:3], 0.0, HOME[4:]]
    rig = Rig(ARM, ["tool"], solver=solver, start=start)
    send(rig, [rig.pose(start + [0.2, 0, 0, 0, 0, 0, 0])])
    path = rig.settle(30.0)[:, 0]
    outside = np.maximum(path - UPPER, 0)
    assert np.diff(outside, axis=0).max() <= 0
    assert not outside[-1].any()


@backends
def test_crossing_a_singularity_makes_no_joint_jump(solver):
    """Where joint2 passes zero, joints 1 and 3 line up and two branches of solutions cross."""
    joints = [f"joint{i}" for i in (1, 2, 3, 4, 6, 7)]
    line = np.linspace([0.3, -0.4, -0.3, -2, 1.8, 0], [0.4, 0.4, -0.2, -1.8, 2, 0.1], 300)
    rig = Rig(ARM, ["tool"], solver=solver, axes={"joints": joints}, start=line[0])
    for goal in line:
        send(rig, [shifted(rig.pose(goal), 0, 2e-4, 0)])
        rig.tick()
    assert abs(np.array(rig.path)[:, 0] - line).max() < 0.15
    rig.settle()
    assert rig.code() == Code.REACHED


def test_backends_costs_and_speed_change_on_the_move_without_a_jump():
    """The rig holds every message to the acceleration limit, from the state it replaces."""
    rig = Rig(ARM, ["tool"], controller={"backends": {name: {} for name in BACKENDS}})
    for turn in range(24):
        if turn % 4 == 0:
            send(rig, [rig.pose(HOME + rig.rng.uniform(-0.6, 0.6, 7))])
        cost, share = rig.rng.choice([0, 0.1, 5]), rig.rng.uniform(0.1, 1)
        costs = (Costs(orientation=(cost,) * 3),)
        rig.controller.configure(
            Settings(
                BACKENDS[turn % 4], costs, gain=share, speed_scale=share, posture_cost=cost / 9
            )
        )
        rig.run(0.15)
    rig.controller.configure(Settings(speed_scale=0.1))
    rig.run(0.6)
    send(rig, [rig.pose(HOME)])
    rig.run(1.0)
    speed = abs(rig.commands[0].knots[-3, 1]) / rig.limits[2]
    assert speed.max() == pytest.approx(0.1, rel=1e-3)


def test_a_flood_of_ticks_cannot_raise_the_speed():
    durations = []
    for elapsed in (0.01, 0.001):
        rig = Rig(ARM, ["tool"], judged=0)
        send(rig, [rig.pose(HOME + [1, 0, 0, 0, 0, 0, 1])])
        while rig.code() != Code.REACHED:
            rig.tick(elapsed)
            assert rig.controller.time < 10, "it never arrives"
        durations.append(rig.controller.time)
    assert durations[1] == pytest.approx(durations[0], rel=0.1)


def test_a_robot_does_not_depend_on_its_neighbours(device):
    paths = []
    for robots in (1, 5):
        rig = Rig(ARM, ["tool"], robots, solver="dls", judged=0, controller={"device": device})
        rig.silent, rig.held = {1}, {2}
        targets = [shifted(rig.pose(), 0.1, 0.2 + robot, 0) for robot in range(robots)]
        send(rig, targets)
        for _ in range(200):
            rig.tick(0.01)
        paths.append(np.array(rig.path)[:, 0])
    assert np.ptp(paths[0], axis=0).max() > 0.1
    np.testing.assert_array_equal(*paths)
