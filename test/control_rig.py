"""A controller, robots that follow it and a clock, without ROS. MuJoCo judges the poses."""

from collections import deque

import mujoco
import numpy as np

from evaluation.judge import frame_pose
from evaluation.trajectory_judge import Follower
from mink_warp_ros.control.controller import Controller
from mink_warp_ros.control.mechanism import Mechanism
from mink_warp_ros.control.settings import Settings

PERIOD = 0.01


def pose_distance(a, b):
    """Metres and radians."""
    turn = np.empty(3)
    mujoco.mju_subQuat(turn, a[:4] / np.linalg.norm(a[:4]), b[:4] / np.linalg.norm(b[:4]))
    return np.linalg.norm(a[4:] - b[4:]), np.linalg.norm(turn)


def shifted(pose, *offset):
    return np.r_[pose[:4], pose[4:] + offset]


class Rig:
    """Every message of the first `judged` robots is held to the limits as a spline follows it.

    Attributes:
        actual: (robots, joints): where the robots are. A test may move them while none is driven.
        path: `actual` after each tick.
        held: Robots that do not move, whatever they are sent.
        silent: Robots whose joint states do not arrive.
    """

    def __init__(
        self,
        model,
        frames,
        robots=1,
        *,
        start=None,
        lag=0.0,
        judged=2,
        axes=None,
        controller=None,
        **settings,
    ):
        self.model, self.axes = model, Mechanism(model, frames, **(axes or {}))
        self.now, self.rng = 100.0, np.random.default_rng(0)
        self.controller = Controller(
            self.axes, robots, Settings(**settings), lambda: self.now, **(controller or {})
        )
        self.count = len(self.axes.joints)
        start = self.axes.default_qpos()[self.axes.addresses] if start is None else start
        self.actual = np.broadcast_to(start, (robots, self.count)).astype(float)
        self._others = {name: self.controller.q[0, at] for name, at in self.axes.needed.items()}
        self.lag, self.noise, self.held, self.silent = lag, 0.0, set(), set()
        self.limits = np.array(self.controller.limits)[:, : self.count]
        self.limits *= [[1], [1], [1 + 1e-6], [1 + 1e-3]]
        self.commands = {}
        self.followers = dict.fromkeys(range(min(judged, robots)))
        self.path, self.codes, self.sent = [], [], np.zeros(robots, int)
        self._commands = deque([(-np.inf, self.actual.copy())])
        self._command = self.actual.copy()

    def place(self, positions):
        self.actual[:] = self._command[:] = positions
        self._commands = deque([(-np.inf, self.actual.copy())])

    def qpos(self, joints):
        q = self.controller.q[0].copy()
        q[self.axes.addresses] = joints
        return q

    def pose(self, joints=None, frame=0):
        joints = self.actual[0] if joints is None else joints
        return frame_pose(self.model, self.axes.frames[frame], self.qpos(joints))

    def command(self, robot=0):
        """The commanded joints."""
        return self.controller.q[robot, self.axes.addresses]

    def code(self, robot=0):
        return self.controller.status(robot)[0]

    def tick(self, elapsed=None):
        self.now += round(self.rng.uniform(0.7, 1.3) * PERIOD, 6) if elapsed is None else elapsed
        reported = self.actual + self.noise * self.rng.standard_normal(self.actual.shape)
        for robot in set(range(len(reported))) - self.silent:
            state = self._others | dict(zip(self.axes.joints, reported[robot]))
            self.controller.set_joint_states(robot, list(state), list(state.values()))
        self.controller.tick()
        self.controller.assess()

        self.commands = self.controller.commands()
        for robot, trajectory in self.commands.items():
            if robot in self.followers:
                times, (positions, velocities) = trajectory.times, trajectory.knots.swapaxes(0, 1)
                follower = self.followers[robot] or Follower(positions[0], self.limits)
                follower.receive(times[0], times[1:] - times[0], positions[1:], velocities[1:])
                self.followers[robot] = follower
            self.sent[robot] += 1
            self._command[robot] = self.command(robot)
        self.followers |= dict.fromkeys(self.followers.keys() - self.commands.keys())
        self._commands.append((self.controller.time, self._command.copy()))
        while len(self._commands) > 1 and self._commands[1][0] <= self.controller.time - self.lag:
            self._commands.popleft()
        free = [robot not in self.held for robot in range(len(reported))]
        self.actual[free] = self._commands[0][1][free]
        self.path.append(self.actual.copy())
        self.codes.append(self.code())

    def run(self, seconds, each=None):
        """Returns the path over that time, (ticks, robots, joints)."""
        first = len(self.path)
        for _ in range(round(seconds / PERIOD)):
            if each:
                each()
            self.tick()
        return np.array(self.path[first:])

    def settle(self, seconds=20.0):
        """Runs until every command is at rest."""
        first = len(self.path)
        self.run(0.05)
        while self.controller.is_moving():
            self.tick()
            assert len(self.path) - first < seconds / PERIOD, "it never comes to rest"
        self.run(self.lag + 0.03)
        return np.array(self.path[first:])
