"""The controller against a model of joint_trajectory_controller, cycle by cycle, without ROS."""

import functools
from collections import deque
from concurrent.futures import Executor, Future

import numpy as np

import mink_warp_ros as mw
from evaluation.oracles.judge import frame_pose
from evaluation.oracles.trajectory_judge import CycleJudge
from mink_warp_ros.control.controller import Controller
from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.control.settings import DELIVERY_WINDOW, Settings

ARM = mw.load_model()
HOME = ARM.key("home").qpos
FAR = HOME + [2.0, 0.5, 0, 0.3, 0, 0, 1.5]
JOINTS = [f"joint{i}" for i in range(1, 8)]
PERIOD = 0.01
robot_model = functools.cache(lambda: RobotModel(ARM, ["tool"]))


class Workers(Executor):
    """Runs each job on the first tick that is `delay` seconds after the one that it came from."""

    def __init__(self):
        self.delay, self.count, self._now, self._jobs = 0.0, 0, 0.0, deque()

    def submit(self, job, *args):
        self._jobs.append((self._now + self.delay, future := Future(), job, args))
        return future

    def run(self, now):
        self._now = now
        while self._jobs and self._jobs[0][0] <= now:
            _, future, job, args = self._jobs.popleft()
            if future.set_running_or_notify_cancel():
                future.set_result(job(*args))
                self.count += 1


class CycleRig:
    """Robot 0 is under a `CycleJudge`. Any others do at once what they are told.

    Attributes:
        delay: Seconds by which its joint states arrive late.
        offset: Seconds by which the clock that stamps them is behind.
        stamped: If false, their stamps are 0.
        frozen: If true, the driver repeats its last state and stamp.
        second: Positions that a second publisher reports on every tenth tick.
        reports: Whether the controller's state is passed on while it is active.
    """

    def __init__(
        self,
        robots=1,
        *,
        jitter=0.002,
        window=DELIVERY_WINDOW,
        settings=None,
        arm=None,
        scene=None,
        start=HOME,
        **judge,
    ):
        self.robot_model = arm or robot_model()
        self.now, self.rng = 100.0, np.random.default_rng(0)
        self.jitter, self.window = jitter, window
        self.controller = Controller(
            self.robot_model,
            robots,
            settings or Settings(),
            lambda: self.now,
            window=window,
            scene=scene,
        )
        self._joints, self.workers = self.robot_model.joints, Workers()
        (self.driver,) = self.controller.roster.arms[0]
        self.arm = CycleJudge(start, self.now, **judge)
        self.speed, self.acceleration = np.array(self.controller.limits[2:])
        self.delay = self.offset = 0.0
        self.stamped, self.frozen, self.second, self.reports = True, False, None, False
        self.sentences, self._states, self._ticks = [], deque(), 0
        self._others = np.tile(start, (robots, 1))
        self.run(0.3)

    def aim(self, q, robot=0):
        self.controller.set_pose(robot, 0, frame_pose(ARM, "tool", q))

    def code(self, robot=0):
        return self.controller.status(robot)[0]

    def peaks(self):
        return self.arm.peaks(self.speed, self.acceleration)

    def assert_smooth(self):
        speed, acceleration = self.peaks()
        assert speed <= 1.02 and acceleration <= 1.2, (speed, acceleration)
        assert not self.arm.dropped

    def wait(self, seconds):
        """Time passes for the arm and its driver, and the node does nothing."""
        self.now = round(self.now + seconds, 6)
        self.arm.run_until(self.now)
        if not self.frozen:
            self._sample = self.arm.time, self.arm.position
        if self.delay < np.inf:
            self._states.append((self.now + self.delay, *self._sample))

    def read(self, most=np.inf):
        """Passes on the joint states that have arrived, the oldest first."""
        while most and self._states and self._states[0][0] <= self.now:
            _, taken_at, position = self._states.popleft()
            stamp, most = (taken_at - self.offset) * self.stamped, most - 1
            self.controller.set_joint_states(0, self._joints, position, stamp, self.now - stamp)

    def report(self, command, factor):
        states, stamp = np.array([command, *self.arm.reference]), round(1e9 * self.arm.time)
        self.driver.hear(self.controller.now(), stamp, self.now - self.arm.time, states, factor)

    def tick(self):
        controller, self._ticks = self.controller, self._ticks + 1
        if self.second is not None and self._ticks % 10 == 0:
            controller.set_joint_states(0, JOINTS, self.second, self.now * self.stamped)
        for robot in range(1, len(self._others)):
            controller.set_joint_states(robot, JOINTS, self._others[robot])
        if self.reports and self.arm.active:
            self.report(self.arm.command, self.arm.factor)
        self.workers.run(self.now)
        controller.tick()
        controller.assess()
        self.sentences.append(controller.status(0)[1])
        for robot, trajectory in controller.commands().items():
            self._others[robot] = controller.q[robot, self.robot_model.addresses]
            if robot == 0:
                self._deliver(trajectory)

    def run(self, seconds, each=None):
        end = self.now + seconds
        while self.now < end:
            self.wait(PERIOD * self.rng.uniform(0.8, 1.2))
            self.read()
            if each:
                each()
            self.tick()

    def _deliver(self, trajectory):
        arrival = self.now + 3e-4 + self.rng.uniform(0, self.jitter)
        times, knots = trajectory.times - trajectory.times[0], trajectory.knots.swapaxes(0, 1)
        if self.window:
            stamp = self.now - self.controller.time + trajectory.times[0]
            self.arm.deliver(arrival, stamp, times, *knots)
        else:
            self.arm.deliver(arrival, 0, times[1:], *knots[:, 1:])
