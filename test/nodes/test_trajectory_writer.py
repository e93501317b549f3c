"""Trajectories that are serialised without rclpy."""

import numpy as np
import pytest
from rclpy.serialization import deserialize_message
from trajectory_msgs.msg import JointTrajectory

from mink_warp_ros.nodes.messages.trajectory import TrajectoryWriter


@pytest.mark.parametrize("joints", [["a"], ["shoulder", "épaule_þý", "x" * 7]])
@pytest.mark.parametrize("order", [1, 2, 3])
def test_rclpy_reads_what_the_writer_wrote(joints, order):
    writer, rng = TrajectoryWriter(joints), np.random.default_rng(0)
    for count in (3, 9, 3, 1, 2, 300):
        times, knots = np.arange(count) * 0.700001, rng.normal(size=(count, order, len(joints)))
        message = deserialize_message(writer.write(12 * 10**9 + 5, times, knots), JointTrajectory)
        assert (message.header.stamp.sec, message.header.stamp.nanosec) == (12, 5)
        assert message.joint_names == joints
        for index, (point, knot) in enumerate(zip(message.points, knots, strict=True)):
            after = point.time_from_start
            assert after.sec * 10**9 + after.nanosec == index * 700_001_000
            assert [*point.positions, *point.velocities, *point.accelerations] == list(knot.flat)
