"""A Panda with Franka's limits, and a hand that streams poses to it at 72 Hz."""

from pathlib import Path

import numpy as np
import yaml

from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.exceptions import InvalidTarget
from mink_warp_ros.model.files.joint_limits_yaml import JointLimits

from ..oracles.collisions import load
from ..oracles.judge import frame_pose

_FILE = Path(__file__).parents[2] / "config" / "teleop.yaml"
TELEOP = yaml.safe_load(_FILE.read_text())["/**"]["ros__parameters"]
RATE = 72.0
FRANKA = np.outer([1, 500], [15, 7.5, 10, 12.5, 15, 20, 20])  # accelerations and jerks
READY = np.array([0.0, -0.3, 0.0, -2.2, 0.0, 2.0, 0.785])
SINE_SPEED = 0.15 * np.pi  # m/s at its fastest


def panda():
    """Its mechanism, and its joints at the start."""
    names = [f"panda_joint{i}" for i in range(1, 8)]
    acceleration, jerk = (dict(zip(names, row.tolist())) for row in FRANKA)
    stated = JointLimits(acceleration=acceleration, jerk=jerk)
    return RobotModel(load("Panda"), ["panda_hand"], stated=stated), READY


def sine(time):
    """±15 cm along y, at 0.5 Hz."""
    return np.multiply.outer(np.sin(np.pi * time), [0.0, 0.15, 0.0])


def lag(times, tips):
    """Seconds by which the tips trail `sine`, after its first second."""
    shifts, late = np.arange(0.0, 0.3, 2e-4), times > 1.0
    return shifts[np.argmin([((sine(times[late] - s) - tips[late]) ** 2).sum() for s in shifts])]


class Hand:
    """Drives a `CycleRig` as the node would be: each pose brings a tick forward.

    Attributes:
        sent: The last offset from the starting pose that was sent.
        refused: How many poses were refused.
    """

    def __init__(self, rig):
        self.rig, self.sent, self.refused = rig, np.zeros(3), 0
        self._pose = self._tool(rig.arm.command)

    def stream(self, offset, seconds):
        """Sends `offset(time)`, unless that is None. Gives the commands' times and offsets."""
        rig, began, cycle = self.rig, self.rig.now, len(self.rig.arm.commands)
        for sample in np.arange(1, round(seconds * RATE) + 1) / RATE:
            arrival = began + sample + rig.rng.uniform(0, rig.jitter)
            while arrival - rig.now > 0.01:
                self._tick(0.01)
            pose = None if offset is None else np.array(offset(sample))
            self._tick(arrival - rig.now, pose)
        commands = rig.arm.commands[cycle:]
        # A cycle's command is for the end of that cycle.
        times = rig.arm.time + rig.arm.period * (2 - len(commands) + np.arange(len(commands)))
        tips = np.array([self._tool(x)[4:] for x in commands[::4]])
        return times[::4] - began, tips - self._pose[4:]

    def _tick(self, after, offset=None):
        self.rig.wait(after)
        self.rig.read()
        if offset is not None:
            self.sent = offset
            try:
                self.rig.controller.set_pose(0, 0, self._pose + np.r_[0, 0, 0, 0, offset])
            except InvalidTarget:
                self.refused += 1
        self.rig.tick()

    def _tool(self, joints):
        robot_model = self.rig.robot_model
        q = robot_model.default_qpos()
        q[robot_model.addresses] = joints
        return frame_pose(robot_model.model, robot_model.frames[0], q)
