"""Streamed targets, cycle by cycle: jerk limits, lag, a noisy hand, a jump, and joint targets."""

import functools

import numpy as np
import pytest

import mink_warp_ros as mw
from evaluation.rigs.control_rig import shifted
from evaluation.rigs.cycle_rig import FAR, HOME, JOINTS, PERIOD, CycleRig
from evaluation.rigs.move_rig import LEFT, shared_rig, tool
from evaluation.trials.teleoperation import FRANKA, SINE_SPEED, TELEOP, Hand, lag, panda, sine
from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.control.settings import Settings
from mink_warp_ros.control.status import Code
from mink_warp_ros.exceptions import InvalidTarget


@pytest.fixture(scope="module")
def hand():
    """Makes a hand over a Panda that has Franka's limits."""
    arm, start = panda()

    def make(**settings):
        return Hand(CycleRig(arm=arm, start=start, settings=Settings(**settings), rate=1000))

    return make


def assert_frankas_limits(hand):
    assert max(hand.rig.arm.peaks(hand.rig.speed, *FRANKA)) <= 1


@pytest.mark.parametrize(("jerk", "rate"), [(5.0, 100), (100.0, 500), (2500.0, 1000)])
def test_tracking_jogging_and_braking_keep_a_jerk_limit(jerk, rate):
    rig = CycleRig(settings=Settings(max_jerk=jerk), rate=rate, lag=0.02)
    rig.aim(FAR)
    rig.run(0.6)
    rig.aim(HOME - 0.3)
    rig.run(0.6)
    rig.run(0.5, each=functools.partial(rig.controller.set_twist, 0, [0.1, 0, 0.2, 0, 0, 0.5]))
    rig.aim(FAR)
    rig.run(0.5)
    rig.controller.pause(True)
    rig.run(3.0)
    rig.controller.pause(False)
    rig.run(0.6)
    rig.wait(3.0)  # as if it were killed
    rig.run(12.0 if jerk < 10 else 4.0)
    assert rig.code() == Code.REACHED
    *others, share = rig.arm.peaks(rig.speed, 5.0, jerk)
    assert max(others) <= 1 and 0.49 < share <= 1


def test_a_urdfs_jerk_limit_is_kept(tmp_path):
    (path := tmp_path / "slide.urdf").write_text("""
        <robot name="slide" version="1.2"> <link name="base"/> <link name="tool"/>
          <joint name="x" type="prismatic"> <parent link="base"/> <child link="tool"/>
            <limit lower="-1" upper="1" effort="1" velocity="1" acceleration="4" jerk="150"/>
          </joint>
        </robot>""")
    rig = CycleRig(arm=RobotModel(mw.load_model(path), ["tool"]), start=[0.0])
    rig.controller.set_pose(0, 0, (1, 0, 0, 0, 0.5, 0, 0))
    rig.run(2.0)
    assert rig.code() == Code.REACHED and max(rig.arm.peaks(1.0, 4.0, 150.0)) <= 1


def test_a_jerk_limit_can_be_set_at_rest():
    rig = CycleRig()
    rig.controller.configure(Settings(max_jerk=200.0))
    rig.aim(FAR)
    rig.run(3.0)
    assert rig.code() == Code.REACHED and rig.arm.peaks(rig.speed, 5.0, 200.0)[2] <= 1


def test_a_panda_follows_a_sine_within_40_ms_and_the_filter_adds_under_20(hand):
    lags = []
    for settings in ({"feed_forward": True}, TELEOP):
        follower = hand(**settings)
        times, tips = follower.stream(sine, 5.0)
        lags.append(lag(times, tips))
        assert abs(tips[times > 1] - sine(times[times > 1] - lags[-1])).max() < 0.006
        assert_frankas_limits(follower)
    assert lags[0] <= 0.04 and lags[1] <= lags[0] + 0.02


@pytest.mark.parametrize("settings", [{"feed_forward": True}, TELEOP | {"max_target_speed": 0}])
@pytest.mark.parametrize("size", [0.01, 0.1, 0.3])
def test_a_step_in_a_stream_does_not_overshoot(hand, settings, size):
    _, tips = hand(**settings).stream(lambda t: np.multiply.outer(t > 0.3, [0, size, 0]), 1.8)
    assert tips[:, 1].max() < size + 1e-4 and abs(tips[-1, 1] - size) < 1e-4


@pytest.mark.parametrize("falls_silent", [True, False])
def test_a_stream_that_stops_dead_is_overshot_by_the_braking_distance(hand, falls_silent):
    follower = hand(feed_forward=True)
    follower.stream(sine, 2.0)
    last, arm = follower.sent, follower.rig.arm
    braking = 0.5 * SINE_SPEED * abs(arm.rates(1)[-1] / FRANKA[0]).max()
    _, tips = follower.stream(None if falls_silent else lambda _: last, 1.0)
    assert (
        tips[:, 1].max() - last[1] <= braking + SINE_SPEED * PERIOD * falls_silent
    )  # seen a tick on
    assert abs(tips[-1] - last).max() < 1e-4 and follower.rig.code() == Code.REACHED
    assert_frankas_limits(follower)


def test_the_filter_calms_a_noisy_hand_and_settles_on_it(hand):
    rng, follower = np.random.default_rng(1), hand(**TELEOP)
    follower.stream(lambda t: [0, 0.2 * min(t, 0.5), 0] + 1e-3 * rng.standard_normal(3), 1.5)
    _, tips = follower.stream(lambda _: [0, 0.1, 0] + 1e-3 * rng.standard_normal(3), 4.0)
    assert np.sqrt(np.mean(follower.rig.arm.rates(2)[-4000:] ** 2, axis=0)).max() < 0.5
    assert np.linalg.norm(tips - [0, 0.1, 0], axis=1).max() < 1e-3
    _, tips = follower.stream(None, 0.6)
    assert abs(tips[-1] - follower.sent).max() < 1e-4


@pytest.mark.parametrize("jump", [0.1, 0.4])
def test_a_trackers_jump_is_ignored_unless_it_lasts(hand, jump):
    follower = hand(**TELEOP)
    times, tips = follower.stream(lambda t: sine(t) + [jump * (1.0 < t < 1.2), 0, 0], 2.0)
    assert abs(tips[:, 0]).max() < 0.01 and follower.refused == 14
    assert abs(tips[-1] - sine(times[-1] - 0.04)).max() < 0.01
    _, tips = follower.stream(lambda _: [-jump / 2, 0, jump / 2], 2.0)
    assert follower.rig.code() == Code.REACHED and tips[-1, 2] == pytest.approx(jump / 2, abs=1e-3)


def test_a_jump_to_two_places_in_turn_is_ignored(hand):
    _, tips = hand(**TELEOP).stream(
        lambda t: [0.3 * (0.3 < t <= 0.35) - 0.2 * (0.35 < t < 0.4), 0, 0], 1.2
    )
    assert abs(tips).max() < 1e-4


@pytest.mark.parametrize("solver", ["constrained", "dls", "lm", "lbfgs"])
def test_joint_positions_are_tracked_in_a_straight_line(solver):
    rig = CycleRig(settings=Settings(solver=solver))
    rig.controller.set_joints(0, dict(zip(JOINTS, FAR)))
    rig.run(2.5)
    assert rig.code() == Code.REACHED and abs(rig.arm.position - FAR).max() < 1e-4
    way = rig.arm.commands - HOME
    assert abs(way - np.outer(way[:, 0] / 2.0, FAR - HOME)).max() < 0.01
    rig.assert_smooth()


def test_a_leader_arm_is_followed_closely_and_other_joints_hold():
    rig = CycleRig(settings=Settings(feed_forward=True))
    began = rig.now
    rig.run(3.0, lambda: rig.controller.set_joints(0, {"joint1": 0.5 * np.sin(rig.now - began)}))
    assert abs(rig.arm.command[0] - 0.5 * np.sin(rig.now - began)) < 0.5 * 0.04
    assert abs(rig.arm.commands[:, 1:] - HOME[1:]).max() < 1e-6
    rig.assert_smooth()


def test_a_joint_jog_has_its_speed_and_stops_at_a_limit_or_a_time_out():
    rig = CycleRig()
    jog = functools.partial(rig.controller.set_joints, 0, jog=True)
    for speed in (0.01, -0.8, 9.0):
        rig.run(1.0, lambda speed=speed: jog({"joint1": speed, "joint7": -speed / 2}))
        expected = min(speed, rig.speed[0]) * np.array([1, 0, 0, 0, 0, 0, -0.5])
        np.testing.assert_allclose(rig.arm.rates(1)[-1], expected, rtol=0.02, atol=1e-6)
    rig.run(2.5, lambda: jog({"joint1": 2.0}))
    assert (
        rig.code() == Code.AT_LIMIT and rig.arm.commands[:, 0].max() < rig.controller.limits[1][0]
    )
    jog({"joint1": -1.0})
    rig.run(1.0)
    assert rig.code() == Code.STALE and not rig.arm.rates(1)[-100:].any()
    with pytest.raises(InvalidTarget, match="NaN"):
        jog({"joint1": np.nan})
    rig.assert_smooth()


@pytest.mark.parametrize("jog", [False, True])
def test_joint_targets_stop_short_of_an_obstacle(jog):
    rig = shared_rig().reset()
    rig.scene.add_box("wall", shifted(tool(HOME), 0, 0, -0.1)[4:], [0.1, 0.001, 0.3])
    rig.run(3.0, lambda: rig.controller.set_joints(0, {"joint1": -2.0}, jog))
    assert rig.code() == Code.BLOCKED and rig.least_distance() > 0.005
    assert abs(rig.arm.commands[:, 1:] - LEFT[1:]).max() < 1e-6
    rig.run(0.5, lambda: rig.controller.set_joints(0, {"joint1": 1.0}, jog))
    assert rig.arm.rates(1)[-1, 0] > 0.1
    rig.assert_smooth()
