"""Servo's commands on the built-in arm. The group's tip, `link7`, is 107 mm behind the tool."""

import numpy as np
import pytest

import mink_warp_ros as mw
from evaluation.oracles.judge import frame_pose
from evaluation.rigs.control_rig import pose_distance, shifted
from evaluation.rigs.cycle_rig import ARM, HOME, JOINTS
from evaluation.rigs.move_rig import RIGHT, shared_rig, to_joints, tool
from mink_warp_ros.control.move_group.semantics import PlanningGroup
from mink_warp_ros.control.move_group.servo.commands import (
    CommandType,
    Origin,
    Servo,
    ServoArm,
    ServoCode,
)
from mink_warp_ros.control.move_group.servo.settings import read_settings
from mink_warp_ros.control.moves.goal import Outcome
from mink_warp_ros.transforms import IDENTITY

GROUPS = {
    name: PlanningGroup(name, joints, joints, (), (tip,), {})
    for name, joints, tip in [
        ("shoulder", tuple(JOINTS[:3]), "link3"),
        ("arm", tuple(JOINTS), "link7"),
    ]
}
WORLD = Origin("", IDENTITY, 0)
UNITS = {"command_in_type": "speed_units"}


@pytest.fixture
def rig():
    return shared_rig().reset(HOME)


def servo_of(rig, **given):
    settings = read_settings({f"moveit_servo.{name}": value for name, value in given.items()})
    return Servo(settings, ServoArm(settings, GROUPS, [rig.controller]))


def stream(rig, command, seconds):
    for _ in range(round(seconds / 0.05)):
        command()
        rig.run(0.045)


def tip(q):
    return frame_pose(ARM, "link7", q)


def tip_speeds(rig):
    places = np.array([tip(q)[4:] for q in rig.arm.commands[::50]])
    return np.linalg.norm(np.diff(places, axis=0), axis=1) / (50 * rig.arm.period)


@pytest.mark.parametrize(
    ("given", "value", "speed"),
    [
        ({}, 0.25, 0.1),
        (UNITS, 0.15, 0.15),
        (UNITS | {"scale.linear": 0.05}, 3.0, 0.05),
        ({"override_velocity_scaling_factor": 0.5}, 0.5, 0.1),
    ],
)
def test_a_twist_has_the_speed_that_the_parameters_give_it(rig, given, value, speed):
    servo = servo_of(rig, **given)
    stream(rig, lambda: servo.twist([0, value, 0, 0, 0, 0], WORLD), 1.0)
    assert tip_speeds(rig)[-3:] == pytest.approx(speed, rel=0.03)
    assert abs(tip(rig.arm.position) - tip(HOME))[[4, 6]].max() < 2e-3


@pytest.mark.parametrize("origin", [WORLD, Origin("link7", tuple(tip(HOME)), 7)])
def test_a_spin_is_about_the_groups_tip(rig, origin):
    servo = servo_of(rig, **UNITS)
    stream(rig, lambda: servo.twist([0, 0, 0, 0, 0.3, 0], origin), 1.0)
    rig.run(0.5)
    distance, angle = pose_distance(tip(rig.arm.position), tip(HOME))
    assert distance < 3e-3 and 0.28 < angle < 0.35


@pytest.mark.parametrize("timeout", [0.05, 0.6])
def test_one_jog_lasts_for_the_time_out(rig, timeout):
    servo_of(rig, incoming_command_timeout=timeout).jog(["joint2"], [0.2])
    rig.run(1.0)
    assert rig.arm.position - HOME == pytest.approx(np.eye(7)[1] * 0.1 * timeout, abs=2e-3)


def test_a_pose_is_approached_at_the_scales_and_only_while_it_is_sent(rig):
    servo, target = servo_of(rig, **{"scale.linear": 0.1}), shifted(tip(HOME), 0, 0.2, 0)
    stream(rig, lambda: servo.pose(target, WORLD), 0.8)
    rig.run(1.0)
    assert 0.07 < tip(rig.arm.position)[5] < 0.1 and tip_speeds(rig).max() < 0.15
    stream(rig, lambda: servo.pose(target, WORLD), 1.6)
    assert np.less(pose_distance(tip(rig.arm.position), target), [1e-3, 1e-2]).all()


def test_the_status_names_an_obstacle_and_a_limit(rig):
    servo = servo_of(rig)
    rig.scene.add_box("table", tool(HOME)[4:] - [0, 0, 0.1], [0.2, 0.2, 0.05])
    stream(rig, lambda: servo.twist([0, 0, -0.5, 0, 0, 0], WORLD), 1.5)
    code, sentence = servo.status()
    assert code is ServoCode.HALT_FOR_COLLISION and "table" in sentence and rig.least_distance() > 0
    servo = servo_of(rig, **UNITS)
    rig.scene.remove("table")
    stream(rig, lambda: servo.jog(["joint7"], [2.0]), 2.0)
    assert servo.status()[0] is ServoCode.JOINT_BOUND
    rig.run(0.2)
    assert servo.status()[0] is ServoCode.NO_WARNING


@pytest.mark.parametrize("spins", [False, True])
def test_joints_keep_the_margins_from_their_limits_and_only_under_servo(rig, spins):
    servo = servo_of(rig, joint_limit_margins=[0.3] * 6 + [1.5], **UNITS)
    upper, at_tip = ARM.jnt_range[6, 1], Origin("link7", IDENTITY, 7)

    def turn(speed, seconds):
        def command():
            servo.twist([0] * 5 + [speed], at_tip) if spins else servo.jog(["joint7"], [speed])

        rig.run(seconds, each=command)
        rig.run(0.5, each=servo.mind_margins)

    turn(0.8, 1.5)
    assert rig.arm.commands[:, 6].max() == pytest.approx(upper - 1.5, abs=2e-3)
    inside = np.append(HOME[:6], upper - 0.5)
    assert rig.finish(rig.start(to_joints(inside))) == Outcome.SUCCEEDED
    rig.run(0.3)
    turn(0.8, 0.3)
    assert rig.arm.position[6] < inside[6] + 1e-3
    turn(-0.8, 0.5)
    assert inside[6] - 0.6 < rig.arm.position[6] < inside[6] - 0.1
    assert max(rig.arm.peaks(rig.speed, rig.acceleration)) <= 1.001


def test_a_pause_ends_the_command_and_neither_it_nor_an_idle_stick_touches_a_move(rig):
    servo = servo_of(rig, incoming_command_timeout=5.0)
    servo.jog(["joint1"], [1.0])
    rig.run(0.2)
    servo.pause(True)
    rig.run(0.3)
    assert not rig.controller.is_moving() and rig.arm.position[0] < 0.15
    servo.pause(False)
    servo.jog(["joint1"], [1.0])
    move = rig.start(to_joints(RIGHT))
    stream(rig, lambda: servo.twist([0.0] * 6, WORLD) or servo.jog(["joint1"], [0.0]), 0.3)
    servo.pause(True)
    assert rig.finish(move) == Outcome.SUCCEEDED


@pytest.mark.parametrize(
    ("given", "command", "words"),
    [
        ({}, lambda s: s.pause(True) or s.jog(["joint1"], [1]), "paused"),
        ({}, lambda s: s.switch(CommandType.POSE) or s.jog(["joint1"], [1]), "switch_command_type"),
        ({}, lambda s: s.twist([2, 0, 0, 0, 0, 0], WORLD), "from -1 to 1"),
        ({}, lambda s: s.twist([np.nan] * 6, WORLD), "NaN"),
        ({}, lambda s: s.jog(JOINTS, [1]), "one velocity for each"),
        ({"move_group_name": "shoulder"}, lambda s: s.jog(["joint5"], [1]), "not joint5"),
        ({"move_group_name": "shoulder"}, lambda s: s.pose(IDENTITY, WORLD), "steers 'tool'"),
        ({"move_group_name": "leg"}, None, "one of shoulder, arm"),
        ({"command_in_type": "metres"}, None, "unitless or speed_units"),
        ({"joint_limit_margins": [0.1, 0.1]}, None, "one for each of joint1"),
        ({"joint_limit_margin": -1}, None, "joint_limit_margins"),
        ({"scale.linear": "fast"}, None, "scale.linear"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(given, command, words):
    rig = shared_rig()
    rig.controller.stop()
    with pytest.raises(mw.MinkWarpError, match=words):
        command(servo_of(rig, **given))
    assert not rig.controller.activity.has_target(0)
