"""The simulator drops what joint_trajectory_controller drops, and follows the rest."""

import signal
import time

import numpy as np
import pytest
from builtin_interfaces.msg import Time
from rclpy.duration import Duration
from scipy.interpolate import CubicHermiteSpline
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from evaluation.oracles.trajectory_judge import CycleJudge
from mink_warp_ros.nodes.sim.controller import SimulatedArm, rejection

AB = ["a", "b"]


def point(at, positions=(0.0, 0.0), **fields):
    duration = Duration(seconds=at).to_msg()
    return JointTrajectoryPoint(time_from_start=duration, positions=positions, **fields)


def trajectory(*points, names=AB, stamp=0):
    message = JointTrajectory(joint_names=names, points=points)
    message.header.stamp = Time(sec=stamp)
    return message


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        (trajectory(point(1, [0.0]), names=["a"]), "1 joints"),
        (trajectory(point(1), names=["a", "c"]), "no joint 'c'"),
        (trajectory(), "no points"),
        (trajectory(point(1), names=[]), "no joint names"),
        (trajectory(point(1, velocities=[0.0, -2e-7])), "not at rest"),
        (trajectory(point(1), stamp=98), "in the past"),
        (trajectory(point(1), point(1)), "strictly increase"),
        (trajectory(point(1, [0.0])), "1 positions"),
        (trajectory(point(1, velocities=[0.0])), "wrong length"),
        (trajectory(point(1, accelerations=[0.0] * 3)), "wrong length"),
        (trajectory(point(1, effort=[0.0, 0.0])), "effort"),
    ],
)
def test_dropped(message, reason):
    assert reason in rejection(message, AB, now=100.0)


@pytest.mark.parametrize(
    "message",
    [
        trajectory(point(1), names=["b", "a"]),
        trajectory(point(0), point(1, velocities=[1e-7, 0.0])),
        trajectory(point(3), stamp=98),
        trajectory(point(1, [np.nan, 1e9])),
    ],
)
def test_accepted(message):
    assert rejection(message, AB, now=100.0) is None


def test_path_is_the_hermite_spline_from_the_present_state():
    arm = SimulatedArm(np.array([0.1, 9.0, 0.2]), 9.75, 0.25, 0.0, False)
    points = point(1, [1.0, 2.0], velocities=[0.5, -1.0]), point(3, velocities=[0.0, 0.0])
    arm.deliver(trajectory(*points), [2, 0], 10.0)
    spline = CubicHermiteSpline(
        [10, 11, 13], [[0.2, 0.1], [1, 2], [0, 0]], [[0, 0], [0.5, -1], [0, 0]]
    )
    for now in np.linspace(10, 14, 17):
        arm.advance(now)
        expected = [spline(min(now, 13), derivative) for derivative in (0, 1)]
        np.testing.assert_allclose(arm.state[:, [2, 0]], expected, atol=1e-12)
    assert arm.state[0, 1] == 9.0


@pytest.mark.parametrize("stamped", [False, True])
@pytest.mark.parametrize("from_desired", [False, True])
@pytest.mark.parametrize(("rate", "lag"), [(100, 0.02), (500, 0.0), (1000, 0.05)])
def test_every_cycle_is_the_judges(rate, lag, from_desired, stamped):
    rng, start = np.random.default_rng(0), np.array([0.3, -0.2])
    arm = SimulatedArm(start, 5.0, 1 / rate, lag, from_desired)
    judge, commanded = CycleJudge(start, 5.0, rate, from_desired, lag), []
    for sent in 5.0003 + np.cumsum(rng.uniform(0.001, 0.03, 40)):
        times = np.cumsum(rng.integers(1, 30, 3)) / 1000
        positions, velocities = rng.normal(size=(2, 3, 2)) * [[[0.01]], [[1]]]
        velocities[-1] = 0
        message = trajectory(
            *(
                point(t, q, velocities=v)
                for t, q, v in zip(times, positions.tolist(), velocities.tolist())
            )
        )
        stamp = round(sent - 0.002, 3) * stamped
        message.header.stamp = Time(sec=int(stamp), nanosec=round(stamp % 1 * 1e9))
        arm.deliver(message, [0, 1], sent)
        judge.deliver(sent, stamp, times, positions, velocities)
        commanded += list(arm.advance(sent))
    judge.run_until(arm.time + 1e-6)
    np.testing.assert_allclose(commanded, judge.commands[-len(commanded) :], atol=1e-8)
    np.testing.assert_allclose(arm.state[0], judge.position, atol=1e-8)


def test_a_clock_that_jumps_back_stops_the_robot_where_it_is():
    arm = SimulatedArm(np.zeros(2), 9.5, 0.5, 0.0, False)
    arm.deliver(trajectory(point(2, [2.0, 4.0])), [0, 1], 10.0)
    for now in (10.5, 3.0, 20.0, 1e9):
        arm.advance(now)
    np.testing.assert_allclose(arm.state[0], [1, 2])


def test_a_fleet_over_ros(ros):
    joints = ["joint2", "joint1"]
    sim = ros.start(
        "sim_node",
        robots=["left", "right"],
        joints=joints,
        start_joints=["joint3"],
        start_positions=[0.25],
        lag=0.3,
    )
    left, right = (ros.record(JointState, f"{name}/joint_states") for name in ("left", "right"))
    trajectories = ros.publisher(JointTrajectory, "left/joint_trajectory")
    commands = ros.publisher(Float64MultiArray, "right/joint_command")
    ros.wait(lambda: left and right)
    assert left[0].name == [f"joint{i}" for i in range(1, 8)]
    assert left[0].position[:4] == pytest.approx([0, -0.785398, 0.25, -2.356194])

    trajectories.publish(trajectory(point(0.1, [1.0, 1.0], velocities=[0.1, 0.0]), names=joints))
    ros.wait(lambda: "Rejected a trajectory: its last point is not at rest" in sim.output)
    trajectories.publish(trajectory(point(0.1, [0.5, 0.75]), names=joints))
    sent = time.time()
    commands.publish(Float64MultiArray(data=[-0.5, -0.25]))
    ros.wait(lambda: list(left[-1].position[:2]) == [0.75, 0.5])
    ros.wait(lambda: list(right[-1].position[:2]) == [-0.25, -0.5])
    moved = next(state.header.stamp for state in right if state.position[0] != 0)
    assert moved.sec + 1e-9 * moved.nanosec >= sent + 0.3
    assert max(state.position[0] for state in left) == 0.75
    assert sim.stop(signal.SIGTERM) == 0


def test_an_unknown_joint_is_one_line(ros):
    sim = ros.start("sim_node", joints=["elbow"])
    assert sim.wait(120) == 1
    assert sim.output.startswith("error: unknown joint 'elbow'; choose from joint1, joint2")
    assert sim.output.count("\n") == 1
