"""The command that joint_trajectory_controller makes of our messages on each of its cycles."""

import dataclasses
from dataclasses import astuple

import numpy as np
import pytest

from evaluation.oracles.judge import frame_pose
from evaluation.oracles.trajectory_judge import check_spline
from evaluation.rigs.cycle_rig import ARM, FAR, HOME, CycleRig
from mink_warp_ros.control.settings import Settings
from mink_warp_ros.control.status import Code


def there_and_back(rig):
    for goal, seconds in [(FAR, 0.8), (HOME - 0.3, 0.5), (FAR, 2.6)]:
        rig.aim(goal)
        rig.run(seconds)


@pytest.mark.parametrize("lag", [0.0, 0.02, 0.05])
@pytest.mark.parametrize("rate", [100, 125, 500, 1000])
@pytest.mark.parametrize("from_desired", [False, True])
def test_every_cycle_keeps_the_limits(from_desired, rate, lag):
    rig = CycleRig(
        settings=Settings(speed_scale=0.6), rate=rate, from_desired=from_desired, lag=lag
    )
    there_and_back(rig)
    rig.assert_smooth()
    assert min(rig.peaks()) > 0.9 and rig.code() == Code.REACHED
    assert not any("Stopped" in sentence for sentence in rig.sentences)


@pytest.mark.parametrize(("from_desired", "lag"), [(True, 0.0), (False, 0.02)])
def test_the_judge_sees_what_stamp_zero_does(from_desired, lag):
    rig = CycleRig(window=0.0, jitter=0.0, from_desired=from_desired, lag=lag)
    there_and_back(rig)
    assert rig.peaks()[1] > 10


@pytest.mark.parametrize("behind", [0.04, 0.15])
def test_a_controller_whose_clock_is_a_little_behind_stays_on_the_curve(behind):
    rig = CycleRig(lag=0.02)
    rig.offset, deliver = behind, rig.arm.deliver
    rig.arm.deliver = lambda arrival, stamp, *points: deliver(arrival, stamp + behind, *points)
    rig.run(2.5)
    there_and_back(rig)
    rig.run(1.0)
    rig.assert_smooth()
    assert rig.code() == Code.REACHED


def test_a_node_that_dies_leaves_a_smooth_stop():
    rig = CycleRig()
    rig.aim(FAR)
    rig.run(0.6)
    rig.wait(2.0)
    rig.assert_smooth()
    assert not np.ptp(rig.arm.commands[-100:], axis=0).any()


def inactive(reports):
    rig = CycleRig()
    rig.reports, rig.arm.active = reports, False
    rig.driver.describe(reports=reports)
    rig.run(0.3)
    rig.aim(FAR)
    return rig


@pytest.mark.parametrize("after", [0.05, 0.4, 3.0])
def test_a_controller_that_reports_is_activated_without_a_jump(after):
    rig = inactive(reports=True)
    rig.run(after)
    assert rig.controller.status(0) == (Code.WAITING, "Waiting for the controller to be active.")
    rig.arm.active = True
    rig.run(3.0)
    rig.assert_smooth()
    assert rig.code() == Code.REACHED


@pytest.mark.parametrize("after", [0.05, 0.11, 0.4, 1.0, 1.7, 2.3, 3.0])
def test_without_reports_activation_jumps_little(after):
    rig = inactive(reports=False)
    rig.run(after)
    rig.arm.active = True
    rig.run(6.0)
    assert abs(np.diff(rig.arm.commands, axis=0)).max() < 0.04
    assert rig.code() == Code.REACHED


def test_a_controller_that_is_switched_off_in_mid_move_comes_back_without_a_jump():
    rig = CycleRig()
    rig.reports = True
    rig.aim(FAR)
    rig.run(0.5)
    rig.arm.active = False
    rig.run(0.3)
    rig.arm.active = True
    rig.run(5.0)
    assert rig.peaks()[0] <= 1.02 and rig.code() == Code.REACHED


def test_a_stream_ends_when_the_speed_scaling_factor_falls_and_its_tail_is_slowed():
    rig = CycleRig()
    rig.reports = True
    rig.aim(FAR)
    rig.run(0.4)
    rig.arm.factor, first = 0.25, len(rig.arm.commands)
    rig.run(3.0)
    assert rig.code() == Code.REJECTED and "25% of its speed" in rig.sentences[-1]
    assert (abs(rig.arm.rates(1)[first + 2 :]) / rig.speed).max() <= 0.25
    assert (abs(rig.arm.rates(2)[first + 2 :]) / rig.acceleration).max() <= 1.0
    rig.arm.factor = 1.0
    rig.run(4.0)
    assert rig.code() == Code.REACHED


@pytest.mark.parametrize("hold", [0.07, 0.5, 3.0])
def test_at_factor_zero_the_arm_stops_and_later_goes_on_without_a_jump(hold):
    rig = CycleRig()
    rig.reports = True
    rig.aim(FAR)
    rig.run(0.5)
    rig.arm.factor = 0.0
    rig.run(0.05)
    stopped = rig.arm.command
    rig.run(hold)
    assert rig.code() == Code.PAUSED and "factor is 0" in rig.sentences[-1]
    np.testing.assert_allclose(rig.arm.command, stopped, atol=1e-9)
    rig.arm.factor, first = 1.0, len(rig.arm.commands) - 2
    rig.run(5.0)
    assert abs(np.diff(rig.arm.commands[first:], 2, axis=0)).max() / rig.arm.period**2 <= 5.0
    assert rig.code() == Code.REACHED


def test_a_lower_acceleration_limit_does_not_lengthen_a_promised_stop():
    rig = CycleRig(settings=Settings(max_acceleration=5.0))
    rig.aim(FAR)
    rig.run(0.3)
    promised = rig.controller.commands()[0].knots[-1, 0]
    rig.controller.configure(dataclasses.replace(rig.controller.settings, max_acceleration=0.3))
    rig.controller.pause(True)
    rig.run(3.0)
    assert (abs(rig.arm.command - HOME) <= abs(promised - HOME) + 1e-9).all()
    rig.assert_smooth()

    rig.controller.pause(False)
    first = len(rig.arm.commands)
    rig.run(12.0)
    assert abs(np.diff(rig.arm.commands[first:], 2, axis=0)).max() / rig.arm.period**2 <= 0.3
    reached = frame_pose(ARM, "tool", rig.arm.position)
    np.testing.assert_allclose(reached[4:], frame_pose(ARM, "tool", FAR)[4:], atol=1e-3)


def test_a_piece_of_a_microsecond_keeps_the_limits_after_days_of_running():
    rig = CycleRig()
    rig.now = rig.arm.time = rig.now + 3e5
    rig.run(0.5)
    rig.aim(FAR)
    rig.run(0.2)
    limits = np.array(rig.controller.limits) * [[1], [1], [1.001], [1.001]]
    for _ in range(20):
        rig.wait(0.020001)  # one more than a step
        rig.read()
        rig.tick()
        times, knots = astuple(rig.controller.commands()[0])
        check_spline(np.round(times - times[0], 6), knots[:, 0], knots[:, 1], limits)
