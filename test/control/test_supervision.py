"""Time-outs, lag, pause, clocks and jogging."""

import numpy as np
import pytest
from scipy.interpolate import CubicHermiteSpline
from scipy.spatial.transform import Rotation

import mink_warp_ros as mw
from evaluation.oracles.trajectory_judge import hermite_spline
from evaluation.rigs.control_rig import Rig, pose_distance, shifted, state_on
from mink_warp_ros.control.settings import Settings
from mink_warp_ros.control.status import Code
from mink_warp_ros.exceptions import InvalidArgument, InvalidTarget
from mink_warp_ros.trajectory import Trajectory

ARM = mw.load_model()
HOME = ARM.key("home").qpos
FAR = HOME + [1.5, 0.5, 0, 0.3, 0, 0, 0.5]


def under_way(**options):
    rig = Rig(ARM, ["tool"], **options).stand()
    rig.controller.set_pose(0, 0, rig.pose(FAR))
    rig.run(0.4)
    assert rig.code() == Code.TRACKING
    return rig


def first_command(rig):
    sent = rig.sent[0]
    for _ in range(300):
        rig.tick()
        if rig.sent[0] > sent:
            return rig.command()
    raise AssertionError("nothing was sent")


def test_nothing_is_commanded_until_every_joint_and_a_target_are_known():
    rig = Rig(ARM, ["tool"])
    rig.silent, controller = {0}, rig.controller
    controller.set_pose(0, 0, rig.pose(FAR))
    controller.set_joint_states(0, ["gripper", "joint3", "joint1"], [9.0, 0.3, 0.1])
    controller.set_joint_states(0, ["joint2", "joint4", "joint5"], HOME[[1, 3, 4]])
    with pytest.raises(InvalidArgument, match="joint6"):
        controller.set_joint_states(0, ["joint6", "joint7"], [np.nan, 0.7])
    with pytest.raises(InvalidArgument, match="2 names and 1 positions"):
        controller.set_joint_states(0, ["joint6", "joint7"], [1.0])
    rig.run(0.1)
    assert controller.status(0) == (Code.WAITING, "Waiting for joint states of joint6.")
    assert not rig.sent.any()

    controller.set_joint_states(0, ["joint6"], [1.5])
    assert first_command(rig).tolist() == [0.1, HOME[1], 0.3, HOME[3], 0, 1.5, 0.7]


def test_a_joint_that_moves_the_frame_is_needed_even_if_it_is_not_commanded():
    rig = Rig(ARM, ["tool"], axes={"joints": ["joint1", "joint7"]})
    rig.silent = {0}
    rig.controller.set_pose(0, 0, rig.pose())
    rig.controller.set_joint_states(0, [f"joint{i}" for i in (1, 2, 3, 5, 6, 7)], [0.0] * 6)
    rig.run(0.05)
    assert rig.controller.status(0) == (Code.WAITING, "Waiting for joint states of joint4.")


def test_with_no_target_nothing_is_sent():
    rig = Rig(ARM, ["tool"])
    rig.run(0.2)
    assert (rig.code(), rig.sent[0]) == (Code.WAITING, 0)


@pytest.mark.parametrize(
    "bad", [[0, 0, 0, 0, 0.3, 0, 0.5], [1, 0, 0, 0, np.nan, 0, 0], [np.inf] * 7, [1e300] * 7]
)
def test_a_bad_target_changes_nothing(bad):
    rig = under_way()
    with pytest.raises(InvalidTarget):
        rig.controller.set_pose(0, 0, bad)
    rig.settle()
    assert max(pose_distance(rig.pose(), rig.pose(FAR))) < 1e-4


@pytest.mark.parametrize("fault", ["stale", "pause", "lag"])
def test_a_fault_brakes_reports_and_resumes_from_the_measured_state(fault):
    rig = under_way()
    if fault == "pause":
        rig.controller.pause(True)
    (rig.silent if fault == "stale" else rig.held if fault == "lag" else set()).add(0)
    rig.settle(2.0)
    assert rig.code() == (Code.PAUSED if fault == "pause" else Code.STALE)
    assert pose_distance(rig.pose(rig.command()), rig.pose(FAR))[0] > 0.02

    moved = HOME + 0.2
    rig.place(moved)
    rig.controller.pause(False)
    rig.silent = rig.held = set()
    np.testing.assert_array_equal(first_command(rig), moved)
    rig.until(Code.REACHED)


def test_a_robot_that_is_held_from_the_start_is_not_left_far_behind():
    rig = Rig(ARM, ["tool"])
    rig.held = {0}
    rig.controller.set_pose(0, 0, rig.pose(FAR))
    gaps = []
    rig.run(4.0, lambda: gaps.append(abs(rig.command() - HOME).max()))
    assert Code.STALE in rig.codes
    assert max(gaps[1:]) < 0.7


@pytest.mark.parametrize("acceleration", [5.0, 15.0])
def test_a_lag_of_100_ms_changes_nothing_but_the_time(acceleration):
    ends = []
    for lag in (0.0, 0.1):
        rig = Rig(ARM, ["tool"], lag=lag, max_acceleration=acceleration).stand()
        # The first move is small: a command waits for an arm that has not yet begun to follow.
        for goal, seconds in [(HOME + 0.01, 0.2), (FAR, 0.6), (HOME - 0.5, 0.5), (FAR, 3.0)]:
            rig.controller.set_pose(0, 0, rig.pose(goal))
            rig.run(seconds)
        assert set(rig.codes) == {Code.TRACKING, Code.REACHED}
        ends.append(rig.actual)
    np.testing.assert_array_equal(*ends)


def test_reached_waits_for_the_robot_itself():
    rig = Rig(ARM, ["tool"])
    rig.held = {0}
    rig.controller.set_pose(0, 0, shifted(rig.pose(), 0.01, 0, 0))
    rig.settle()
    assert rig.code() == Code.TRACKING
    assert rig.controller.errors[0, 0, 0] == pytest.approx(0.01)


def test_a_pose_times_out():
    rig = under_way(pose_timeout=0.5)
    rig.settle(1.0)
    assert rig.controller.status(0) == (Code.STALE, "Stopped: the target went stale.")
    sent = rig.sent[0]
    assert not np.ptp(rig.run(1.0), axis=0).any()
    assert rig.sent[0] == sent


def test_a_clock_that_stands_still_moves_nothing_and_times_nothing_out():
    rig = under_way()
    rig.silent, before = {0}, rig.commands[0].knots
    for _ in range(100):
        rig.tick(0.0)
    np.testing.assert_allclose(rig.commands[0].knots, before, atol=1e-5)
    assert rig.code() == Code.TRACKING


def test_after_a_jump_back_nothing_is_sent_until_the_new_state_is_known():
    rig = under_way()
    rig.now, sent = 0.0, rig.sent[0]
    rig.tick()
    rig.place(HOME)
    assert (rig.code(), rig.sent[0]) == (Code.STALE, sent)
    np.testing.assert_array_equal(first_command(rig), HOME)
    rig.until(Code.REACHED)


def test_position_commands_obey_the_limits_and_never_jump_after_a_stall():
    rig = under_way(judged=0, controller={"follows_tail": False})
    path = [rig.actual[0].copy()]
    for _ in range(40):
        rig.tick(0.01)
        path.append(rig.actual[0].copy())
    assert (abs(np.diff(path, axis=0)) <= rig.limits[2] * 0.01).all()
    assert (abs(np.diff(path, 2, axis=0)) <= rig.limits[3] * 0.01**2).all()
    rig.tick(0.3)
    assert (abs(rig.actual[0] - path[-1]) <= rig.limits[2] * 0.01).all()
    rig.settle()
    assert rig.code() == Code.REACHED


@pytest.mark.parametrize("in_tool", [False, True])
@pytest.mark.parametrize("twist", [[0.1, 0.05, -0.05, 0, 0, 0], [0, 0, 0, 0.2, 0.1, 0.4]])
def test_a_twist_moves_the_tip_at_its_speed_and_stops_when_commands_stop(twist, in_tool):
    rig = Rig(ARM, ["tool"])

    def jog(seconds):
        rig.run(seconds, lambda: rig.controller.set_twist(0, twist, in_tool))
        pose = rig.pose()
        return rig.controller.time, Rotation.from_quat(np.roll(pose[:4], -1)), pose[4:]

    (t0, r0, p0), (t1, r1, p1) = jog(0.6), jog(1.0)
    measured = np.array([p1 - p0, (r1 * r0.inv()).as_rotvec()]) / (t1 - t0)
    measured = r0.inv().apply(measured) if in_tool else measured
    np.testing.assert_allclose(measured.ravel(), twist, atol=0.005)
    assert rig.code() == Code.TRACKING

    rig.settle(0.5)
    assert rig.code() == Code.STALE
    assert np.linalg.norm(rig.pose()[4:] - p1) < 0.035


def test_a_jog_against_the_edge_stores_nothing_up_and_zero_stops_it():
    rig = Rig(ARM, ["tool"])
    rig.run(6.0, lambda: rig.controller.set_twist(0, [0.3, 0, 0, 0, 0, 0]))
    edge = rig.pose()[4]
    rig.run(1.5, lambda: rig.controller.set_twist(0, [-0.3, 0, 0, 0, 0, 0]))
    assert rig.pose()[4] < edge - 0.1
    rig.controller.set_twist(0, [0] * 6)
    rig.settle(0.6)
    assert rig.code() == Code.WAITING


@pytest.mark.parametrize(
    "twist", [[0.2, 0, 0, 0, 0, 0], [0, 0.2, 0, 0, 0, 0], [0, 0, 50, 0, 0, 0], [0, 0, 0, 0, 0, 1]]
)
def test_a_blocked_jog_stops_on_its_line_and_can_leave_in_another_direction(twist):
    rig = Rig(ARM, ["tool"], judged=0)
    start = rig.pose()
    path = rig.run(12.0, lambda: rig.controller.set_twist(0, twist))
    tips = np.array([rig.pose(q) for q in path[::10, 0]])
    assert abs(tips[:, 4:] - start[4:])[:, np.equal(twist[:3], 0)].max() < 0.025
    assert any(twist[3:]) or max(pose_distance(tip, start)[1] for tip in tips) < 0.05
    assert rig.code() in (Code.UNREACHABLE, Code.AT_LIMIT)

    away = np.negative(twist) if any(twist[3:]) else [0, 0, -0.1, 0, 0, 0]
    rig.run(1.5, lambda: rig.controller.set_twist(0, away))
    assert max(pose_distance(rig.pose(), tips[-1])) > 0.05


@pytest.mark.parametrize(("gain", "period"), [(0.2, 0.01), (1.0, 0.05)])
def test_a_soft_or_slow_loop_jogs_at_the_same_speed(gain, period):
    rig, places = Rig(ARM, ["tool"], gain=gain, controller={"period": period}), []
    for seconds in (2.0, 1.0):
        for _ in range(round(seconds / period)):
            rig.controller.set_twist(0, [0, 0.1, 0, 0, 0, 0])
            rig.tick(period)
        places.append(rig.pose()[5])
    assert places[1] - places[0] == pytest.approx(0.1, rel=0.03)


@pytest.mark.parametrize("twist", [[0, 0.2, 0, 0, 0, 0], [0, 0, 0, 0, 0, 1]])
def test_tapping_a_blocked_jog_does_not_walk_the_tip_sideways(twist):
    rig = Rig(ARM, ["tool"], judged=0)
    start = rig.pose()
    rig.run(5.0, lambda: rig.controller.set_twist(0, twist))
    for _ in range(20):
        rig.run(0.3, lambda: rig.controller.set_twist(0, twist))
        rig.controller.set_twist(0, [0] * 6)
        rig.run(0.6)
    assert abs(rig.pose()[4:] - start[4:])[np.equal(twist[:3], 0)].max() < 0.025


def test_a_target_that_timed_out_is_gone_for_good():
    rig = Rig(ARM, ["tool"], pose_timeout=0.2).stand()
    rig.controller.set_joints(0, {"joint1": 2.0})
    rig.settle(1.0)
    stopped = rig.actual[0].copy()
    rig.controller.configure(Settings())
    rig.run(0.5)
    assert rig.controller.status(0) == (Code.STALE, "Stopped: the target went stale.")

    rig.controller.set_joints(0, {"joint7": 0.0})
    rig.settle()
    np.testing.assert_allclose(rig.actual[0], [*stopped[:6], 0.0], atol=1e-4)
    rig.controller.configure(Settings(pose_timeout=0.05))  # It counts from when the target came.
    rig.tick()
    assert rig.code() == Code.STALE


def test_the_judges_splines_are_scipys():
    rng = np.random.default_rng(0)
    knots = np.cumsum(rng.uniform(1e-3, 1, 6)), *rng.standard_normal((2, 6, 3))
    np.testing.assert_array_equal(hermite_spline(*knots).c, CubicHermiteSpline(*knots).c)
    curve, spline = Trajectory(knots[0], np.stack(knots[1:], axis=1)), CubicHermiteSpline(*knots)
    for time in np.linspace(*knots[0][[0, -1]], 50):
        np.testing.assert_allclose(state_on(curve, time), [spline(time), spline(time, 1)], 1e-9)
