"""A controller, robots that follow it and a clock, without ROS. MuJoCo judges the poses."""

from collections import deque

import mujoco
import numpy as np

from evaluation.oracles.judge import frame_pose
from evaluation.oracles.trajectory_judge import check_spline
from mink_warp_ros.control.controller import Controller
from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.control.settings import Settings
from mink_warp_ros.control.status import Reason

PERIOD = 0.01


def pose_distance(a, b):
    """Metres and radians."""
    turn = np.empty(3)
    mujoco.mju_subQuat(turn, a[:4] / np.linalg.norm(a[:4]), b[:4] / np.linalg.norm(b[:4]))
    return np.linalg.norm(a[4:] - b[4:]), np.linalg.norm(turn)


def shifted(pose, *offset):
    return np.r_[pose[:4], pose[4:] + offset]


def state_on(curve, time):
    """The position and velocity on the cubic Hermite spline through a message's points."""
    times, piece = curve.times, max(curve.times.searchsorted(time, "right") - 1, 0)
    if piece == len(times) - 1:
        return curve.knots[-1]
    begin, end = times[piece : piece + 2].tolist()
    (x0, v0), (x1, v1) = curve.knots[piece : piece + 2]
    span = end - begin
    s = max(time - begin, 0.0) / span
    weights = [  # of the first velocity, the displacement and the last velocity
        [span * s * (1 - s) ** 2, s * s * (3 - 2 * s), span * s * s * (s - 1)],
        [(1 - s) * (1 - 3 * s), 6 * s * (1 - s) / span, s * (3 * s - 2)],
    ]
    state = np.dot(weights, [v0, x1 - x0, v1])
    state[0] += x0
    return state


class Rig:
    """A fleet of ideal arms of any model, which get each message at once.

    Every message of the first `judged` robots must keep the limits, and join the one before. For
    what delivery and a real controller's cycle do to one arm, see `cycle_rig.py`.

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
        self.model, self.axes = model, RobotModel(model, frames, **(axes or {}))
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
        self._judged = range(min(judged, robots))
        self.path, self.codes = [], []
        self.sent = np.zeros(robots, int)
        self._commands = deque([(-np.inf, self.actual.copy())])
        self._command, self._curves = self.actual.copy(), {}
        self._follows_tail = (controller or {}).get("follows_tail", True)

    def stand(self):
        """Lets the controller see the arms at rest, so that a target moves them at once."""
        self.run(0.3)
        self.path, self.codes = [], []
        return self

    def place(self, positions):
        self.actual[:] = self._command[:] = positions
        self._curves.clear()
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
            state = self._others | dict(zip(self.axes.joints, reported[robot].tolist()))
            self.controller.set_joint_states(robot, list(state), list(state.values()))
        self.controller.tick()
        self.controller.assess()

        before, self.commands, now = self.commands, self.controller.commands(), self.controller.time
        for robot, trajectory in self.commands.items():
            if robot in self._judged:
                check_spline(trajectory.times, *trajectory.knots.swapaxes(0, 1), self.limits)
                if robot in before and now < before[robot].times[-1]:
                    was = state_on(before[robot], now)
                    assert (abs(state_on(trajectory, now) - was) <= 1e-8 + 1e-7 * abs(was)).all()
            self.sent[robot] += 1
            self._curves[robot] = trajectory
        for robot, curve in (self._curves if self._follows_tail else self.commands).items():
            self._command[robot] = state_on(curve, now)[0]
        self._commands.append((now, self._command.copy()))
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

    def until(self, code, seconds=20.0):
        end = self.now + seconds
        while self.code() != code:
            self.tick()
            assert self.now < end, self.controller.status(0)

    def settle(self, seconds=20.0):
        """Runs until every command is at rest."""
        first = len(self.path)
        self.run(0.05)
        while self.controller.is_moving() or Reason.NOT_AT_REST in self.controller.reasons():
            self.tick()
            assert len(self.path) - first < seconds / PERIOD, "it never comes to rest"
        self.run(self.lag + 0.1)
        return np.array(self.path[first:])
