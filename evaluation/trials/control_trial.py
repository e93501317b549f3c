"""Runs of the node's controller through obstacles and through the robot, with braking tails."""

from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicHermiteSpline

import mink_warp_ros as mw
from mink_warp_ros.control.controller import Controller
from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.control.settings import Settings
from mink_warp_ros.control.status import Code
from mink_warp_ros.trajectory import Trajectory

from ..oracles.collisions import ROBOTS, Judge, densely, furnish, load, random_q

PERIOD = 0.01
TICKS = 80  # for each of a run's two targets
TAIL_EVERY = 8  # ticks
ACCELERATION = 20.0  # rad/s²: enough for the arms to reach their speed limits


class TrialResult(NamedTuple):
    """Per run."""

    least: np.ndarray  # the judge's least distance
    pressed: np.ndarray  # whether it came up against a margin
    speed: np.ndarray  # the most that a joint used of its limit
    blocked: np.ndarray  # whether its status said so


class Trial:
    """`robots` arms that do exactly as they are told."""

    def __init__(self, name: str, robots: int) -> None:
        self.model = load(name)
        self.axes, self.scene = (
            RobotModel(self.model, [ROBOTS[name][1]]),
            mw.CollisionScene(self.model),
        )
        self._now, self._reported, self._robots = 0.0, None, robots
        self._new_controller()

    def _new_controller(self) -> None:
        settings = Settings(
            max_acceleration=ACCELERATION, max_tracking_error=0, joint_state_timeout=0
        )
        self.controller = Controller(
            self.axes, self._robots, settings, lambda: self._now, scene=self.scene
        )

    def tick(self, elapsed: float) -> None:
        self._now += elapsed
        if self._reported is not None:
            needed = self.axes.needed  # with the fingers, which the controller waits for too
            for robot, q in enumerate(self._reported[:, list(needed.values())].tolist()):
                self.controller.set_joint_states(robot, list(needed), q)
        self.controller.tick()
        self.controller.assess()

    def _restart(self, start: np.ndarray) -> None:
        if self._now:  # One that has driven these arms would not trust that they are elsewhere.
            self._new_controller()
        self.controller.pause(True)
        self.tick(10.0)
        self._reported = start
        for _ in range(40):
            self.tick(0.05)
        self._reported = None
        self.controller.pause(False)

    def _path(self, robot: int, message: Trajectory) -> np.ndarray:
        """The step and the tail of a message, as a controller would interpolate them."""
        times, rows = message.times[-4:], np.tile(self.controller.q[robot], (5, 1))
        spline = CubicHermiteSpline(times, *message.knots[-4:].swapaxes(0, 1))
        rows[:, self.axes.addresses] = spline(np.r_[times[0], times[:2].mean(), times[1:]])
        return rows

    def run(self, rng: np.random.Generator) -> TrialResult:
        """One random scene. Each arm aims beyond an obstacle, then beyond its own base column."""
        scene, count = self.scene, self._robots
        furnish(scene, rng)
        start = random_q(self.model, rng, 100 * count)
        self._restart(start[scene.clearance(start, stretched=True) > scene.margin][:count])
        controller = self.controller
        centres = np.array([obstacle.pose[4:] for obstacle in scene.obstacles.values()])
        obstacle = centres[rng.integers(1, len(centres), count)]
        column = rng.uniform((0, 0, -0.1), (0, 0, 0.4), (count, 3))

        path, tails = [], [[] for _ in range(count)]
        pressed, blocked, speed = np.zeros((3, count))
        for aim, way in (
            (obstacle, obstacle - controller.tips[:, 0, 4:]),
            (column, column - obstacle),
        ):
            for robot, point in enumerate(aim + rng.uniform(0, 0.5, (count, 1)) * way):
                self.controller.set_pose(robot, 0, [*rng.normal(size=4), *point])
            for tick in range(TICKS):
                self.tick(PERIOD * rng.uniform(0.5, 1.5))
                path.append(controller.q.copy())
                pressed += scene.clearance(controller.q, stretched=True) < 1.25 * scene.margin
                blocked += [self.controller.status(r)[0] == Code.BLOCKED for r in range(count)]
                for robot, message in controller.commands().items():
                    used = abs(message.knots[:, 1]) / controller.limits.velocity
                    speed[robot] = max(speed[robot], used.max())
                    if robot % TAIL_EVERY == tick % TAIL_EVERY:
                        tails[robot].append(self._path(robot, message))

        judge = Judge(self.model, scene.obstacles)
        least = [
            min(judge.least(densely(rows)) for rows in [followed, *unfollowed])
            for followed, unfollowed in zip(np.swapaxes(path, 0, 1), tails)
        ]
        return TrialResult(np.array(least), pressed > 0, speed, blocked > 0)
