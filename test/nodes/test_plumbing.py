"""The queue of jobs, and serialised trajectories."""

import queue
import threading
from concurrent.futures import CancelledError

import numpy as np
import pytest
from rclpy.serialization import deserialize_message
from trajectory_msgs.msg import JointTrajectory

from mink_warp_ros.nodes.core.jobs import Jobs
from mink_warp_ros.nodes.messages.trajectory import TrajectoryWriter


def test_jobs_take_turns_and_end_by_finishing_failing_or_being_cancelled():
    jobs, ends, order, go = Jobs(), queue.Queue(), [], threading.Event()

    def job(name, slices):
        go.wait(60)
        for _ in range(slices):
            order.append(name)
            yield
        raise ValueError(name)

    cancel = jobs.submit(job("long", 10**9), ends.put)
    jobs.submit(job("short", 2), ends.put)
    go.set()
    assert ends.get(timeout=60).args == ("short",)
    assert order[:4] == ["long", "short"] * 2
    cancel()
    assert isinstance(ends.get(timeout=60), CancelledError)
    jobs.submit(iter([None]), ends.put)
    assert ends.get(timeout=60) is None
    jobs.close()


@pytest.mark.parametrize("joints", [["a"], ["shoulder", "épaule_þý", "x" * 7]])
@pytest.mark.parametrize("order", [2, 3])
def test_rclpy_reads_what_the_writer_wrote(joints, order):
    writer, rng = TrajectoryWriter(joints), np.random.default_rng(0)
    for count in (3, 9, 3):
        times, knots = np.arange(count) * 0.700001, rng.normal(size=(count, order, len(joints)))
        message = deserialize_message(writer.write(12 * 10**9 + 5, times, knots), JointTrajectory)
        assert (message.header.stamp.sec, message.header.stamp.nanosec) == (12, 5)
        assert message.joint_names == joints
        for index, (point, knot) in enumerate(zip(message.points, knots, strict=True)):
            after = point.time_from_start
            assert after.sec * 10**9 + after.nanosec == index * 700_001_000
            assert [*point.positions, *point.velocities, *point.accelerations] == list(knot.flat)
