"""Joint states that are disputed, repeated, late or queued never make the command jump."""

import numpy as np
import pytest

from evaluation.oracles.judge import frame_pose
from evaluation.rigs.cycle_rig import ARM, FAR, HOME, JOINTS, CycleRig
from mink_warp_ros.control.settings import Settings
from mink_warp_ros.control.status import Code

stamps = pytest.mark.parametrize("stamped", [True, False])


def under_way(stamped=True, robots=1, **options):
    rig = CycleRig(robots, **options)
    rig.stamped = stamped
    for robot in range(robots):
        rig.aim(FAR, robot)
    rig.run(0.5)
    return rig


@stamps
def test_a_second_publisher_stops_its_robot_until_a_person_resumes(stamped):
    rig = under_way(stamped, robots=2)
    rig.second = HOME - 0.5
    rig.run(4.0)
    assert rig.code() == Code.STALE and "second publisher" in rig.sentences[-1]
    assert rig.code(1) == Code.REACHED

    rig.controller.pause(False)  # The cause is still there.
    rig.run(2.0)
    rig.second = None
    rig.run(4.0)
    assert rig.code() == Code.STALE and "~/pause" in rig.sentences[-1]
    rig.controller.pause(False)
    rig.run(4.0)
    assert rig.code() == Code.REACHED
    rig.assert_smooth()


@stamps
def test_a_second_publisher_that_is_there_from_the_start_lets_nothing_move(stamped):
    rig = CycleRig()
    rig.stamped, rig.second = stamped, HOME + 0.8
    rig.run(0.5)
    rig.aim(FAR)
    rig.run(3.0)
    assert "second publisher" in rig.sentences[-1]
    assert not np.ptp(rig.arm.commands, axis=0).any()


@stamps
def test_a_leftover_publisher_that_agreed_at_first_causes_no_jump(stamped):
    rig = CycleRig()
    rig.stamped, rig.second = stamped, HOME
    rig.aim(FAR)
    rig.run(8.0)
    assert "second publisher" in rig.sentences[-1]
    rig.assert_smooth()


def test_a_driver_that_repeats_its_state_and_stamp_stops_the_robot_until_it_recovers():
    rig = under_way()
    rig.frozen = True
    rig.run(6.0)
    assert rig.code() == Code.STALE and "repeat" in rig.sentences[-1]
    rig.frozen = False
    rig.run(4.0)
    assert rig.code() == Code.REACHED
    rig.assert_smooth()


@stamps
def test_a_driver_that_repeats_its_position_under_new_stamps_causes_no_jump(stamped):
    rig = under_way(stamped)
    stuck, rig.delay = rig.arm.position, np.inf
    rig.run(8.0, lambda: rig.controller.set_joint_states(0, JOINTS, stuck, rig.now * stamped, 0.0))
    assert any("lags" in sentence for sentence in rig.sentences)
    rig.assert_smooth()


@stamps
@pytest.mark.parametrize("from_the_start", [False, True])
@pytest.mark.parametrize("delay", [0.3, 0.5, 1.0, 2.5])
def test_late_states_cause_no_jump(delay, from_the_start, stamped):
    rig = CycleRig() if from_the_start else under_way(stamped)
    rig.stamped, rig.delay = stamped, delay
    rig.run(3.0 * from_the_start)
    rig.aim(FAR)
    rig.run(10.0)
    rig.assert_smooth()

    rig.delay = 0.0
    rig.run(3.0)
    rig.controller.pause(False)
    rig.run(5.0)
    assert rig.code() == Code.REACHED
    rig.assert_smooth()


@stamps
@pytest.mark.parametrize("queued", [1, 10, 200])
def test_a_node_that_was_held_up_does_not_start_from_a_queued_state(queued, stamped):
    rig = under_way(stamped)
    for _ in range(200):
        rig.wait(0.01)
    for _ in range(queued):  # It reads the oldest first, and ticks in between.
        rig.read(1)
        rig.tick()
        rig.now += 1e-4
    rig.run(5.0)
    assert rig.code() == Code.REACHED
    rig.assert_smooth()


@pytest.mark.parametrize("offset", [-3600.0, -0.5, 0.1, 0.7, 90.0])
def test_a_driver_on_another_clock_is_noticed_and_the_robot_moves(offset):
    rig = CycleRig()
    rig.offset = offset
    rig.run(2.5)
    rig.aim(FAR)
    rig.run(3.0)
    assert rig.controller.clock_offsets[0] == pytest.approx(offset, abs=0.005)
    assert rig.code() == Code.REACHED


def test_a_driver_on_a_clock_that_runs_slow_moves_the_robot():
    """A simulator at half of real time, and a node without use_sim_time."""
    rig = CycleRig()
    rig.aim(FAR)
    rig.run(6.0, lambda: setattr(rig, "offset", 0.5 * rig.now))
    rig.aim(HOME)
    rig.run(3.0, lambda: setattr(rig, "offset", 0.5 * rig.now))
    assert rig.code() == Code.REACHED


def misread(rig, error):
    """What to call on each tick, so that the joint states are off by `error()`."""
    rig.delay = np.inf
    return lambda: rig.controller.set_joint_states(0, JOINTS, rig.arm.position + error())


def test_a_sensor_that_flickers_by_a_coarse_count_lets_the_robot_start():
    rig = CycleRig()
    sense = misread(rig, lambda: np.radians(0.3) * rig.rng.integers(-1, 2, 7))
    rig.run(0.5, sense)
    rig.aim(FAR)
    rig.run(4.0, sense)
    reached, target = (frame_pose(ARM, "tool", q)[4:] for q in (rig.arm.position, FAR))
    np.testing.assert_allclose(reached, target, atol=1e-3)


def test_the_sag_of_a_soft_arm_does_not_add_up_from_jog_to_jog():
    rig = CycleRig()
    sense = misread(rig, lambda: np.array([0, 0.01, 0, 0, 0, 0, 0]))
    rig.run(0.5, sense)
    firsts = []
    for speed in (0.02, -0.02, 0.02):
        firsts.append(len(rig.arm.commands))
        rig.controller.set_twist(0, [0, speed, 0, 0, 0, 0])
        rig.run(1.5, sense)
    later = rig.arm.commands[firsts[1] - 2 :]
    assert np.ptp(later[:, 0]) > 1e-3 and np.ptp(later[:, 1]) < 1e-3
    assert (abs(np.diff(later, 2, axis=0)) / rig.arm.period**2 <= 1.2 * rig.acceleration).all()


def test_without_the_lag_check_a_soft_arm_resumes_from_its_command():
    rig = CycleRig(settings=Settings(max_tracking_error=0.0))
    sense = misread(rig, lambda: np.array([0, 0.01, 0, 0, 0, 0, 0]))
    rig.aim(FAR)
    rig.run(0.8, sense)
    rig.controller.pause(True)
    rig.run(1.5, sense)
    rig.controller.pause(False)
    first = len(rig.arm.commands)
    rig.run(0.3, sense)
    later = rig.arm.commands[first - 2 :]
    assert np.ptp(later[:, 0]) > 0.01
    assert (abs(np.diff(later, 2, axis=0)) / rig.arm.period**2 <= 1.2 * rig.acceleration).all()


def test_an_arm_that_answers_after_half_a_second_is_not_given_up():
    rig = CycleRig(settings=Settings(speed_scale=0.1), lag=0.5)
    rig.aim(HOME + 0.3)
    rig.run(6.0)
    assert rig.code() == Code.REACHED
    rig.assert_smooth()


def test_a_retry_gets_past_a_dead_band():
    rig, place = CycleRig(settings=Settings(max_acceleration=1.0)), HOME.copy()
    sense = misread(rig, lambda: place - rig.arm.position)
    rig.aim(FAR)
    rig.run(1.0, sense)
    assert "lags" in rig.sentences[-1]
    rig.run(1.5, sense)

    def follow():
        place[:] = place.clip(rig.arm.position - 0.015, rig.arm.position + 0.015)
        sense()

    rig.run(6.0, follow)
    assert abs(place - HOME).max() > 0.5


def test_states_that_arrive_in_bursts_are_not_taken_for_a_second_publisher():
    rig = CycleRig(settings=Settings(max_acceleration=30.0))
    rig.delay = np.inf
    for side in [1, -1] * 3:
        rig.aim(HOME + [0, 0, 0, 0, 0, 0, 2.0 * side])
        for _ in range(9):
            burst = []
            for _ in range(3):
                rig.run(0.028)
                burst.append(rig.arm.position)
            for position in burst:
                rig.controller.set_joint_states(0, JOINTS, position)
    assert not any("Stopped" in sentence for sentence in rig.sentences)


def test_a_report_without_positions_never_becomes_a_command():
    rig = under_way()
    rig.run(2.0, lambda: rig.report([np.nan] * 7, 0.0))
    assert rig.code() == Code.PAUSED
    rig.assert_smooth()


@stamps
def test_an_arm_that_was_only_held_back_is_tried_again(stamped):
    rig = under_way(stamped)
    rig.arm.active = False
    rig.run(3.0)
    assert any("lags" in sentence for sentence in rig.sentences)
    rig.arm.active = True
    rig.run(6.0)
    assert rig.code() == Code.REACHED
    assert abs(np.diff(rig.arm.commands, axis=0)).max() < 0.04


def test_states_that_leap_to_another_place_and_stay_there_wait_for_a_person():
    rig = under_way()
    rig.run(3.0)
    rig.delay, first = np.inf, len(rig.arm.commands)
    rig.run(6.0, lambda: rig.controller.set_joint_states(0, JOINTS, HOME))
    assert rig.code() == Code.STALE and "leapt" in rig.sentences[-1]
    assert np.ptp(rig.arm.commands[first:], axis=0).max() < 1e-4

    rig.delay = 0.0
    rig.aim(HOME)
    rig.run(3.0)
    assert "~/pause" in rig.sentences[-1]
    rig.controller.pause(False)
    rig.run(4.0)
    assert rig.code() == Code.REACHED
    rig.assert_smooth()
