"""The problems of `mink-warp-ros check`. MuJoCo sets the targets and judges the answers."""

import math
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import mujoco
import numpy as np
import warp as wp

from mink_warp_ros.collision import CollisionScene
from mink_warp_ros.configuration import Configuration
from mink_warp_ros.limits import ConfigurationLimit, VelocityLimit
from mink_warp_ros.model.loader import BUILT_IN_ARM, load_model
from mink_warp_ros.pose import PoseSolver
from mink_warp_ros.runtime.inputs import to_numpy, to_wp
from mink_warp_ros.solvers import SOLVERS, make_solver
from mink_warp_ros.tasks import FrameTask

DISTANCE_TOLERANCE, ANGLE_TOLERANCE = 1e-4, 1e-3  # m, rad
_LIMIT_TOLERANCE = 1e-6  # rad; float32 cannot hold most limits exactly
_SPREAD = 0.2  # rad: how far from home each joint of a tracking target lies
_DT, _ITERATIONS = 0.02, {"lbfgs": 400}
_USUAL_ITERATIONS = 40
_LEAST_SOLVED = 0.99  # the share of poses; a random search may miss a few
_TIMING_SECONDS = 0.2
_BALL_RADIUS, _BALL_GAP, _MARGIN = 0.05, 0.04, 0.01  # m; the gap is to the tool at home


class Outcome(NamedTuple):
    """A trial's worst errors (m and rad), its answers per second, and its fault, if it has one."""

    distance: float | None
    angle: float | None
    rate: float
    fault: str


class Trials:
    """The trials of one device. They are seeded, so every device gets the same problems."""

    def __init__(self, device: str, worlds: int) -> None:
        self._device, self._worlds, self._model = device, worlds, load_model()
        self._home = self._model.key("home").qpos
        rng, shape = np.random.default_rng(0), (worlds, self._model.nq)
        self._near = self._home + rng.uniform(-_SPREAD, _SPREAD, shape)
        lower, upper = self._model.jnt_range.T
        self._anywhere = rng.uniform(lower, upper, shape)
        self._ball = self._poses(self._home[None])[0, 4:] - (0, 0, _BALL_RADIUS + _BALL_GAP)

    def each(self, collisions: bool) -> Iterator[tuple[str, Callable[[], Outcome]]]:
        """Yields each trial's name, and the function that runs it."""
        for name in SOLVERS:
            yield name, partial(self._track, name)
        yield "pose", partial(self._find_poses, False)
        if collisions:
            yield "avoidance", self._avoid
            yield "pose, clear", partial(self._find_poses, True)

    def _track(self, name: str) -> Outcome:
        targets = self._poses(self._near)
        limits = [ConfigurationLimit(self._model), VelocityLimit(self._model)]
        q, rate = self._follow(name, targets, limits if SOLVERS[name].supports_limits else [])
        return self._judge(q, targets, rate)

    def _avoid(self) -> Outcome:
        """Track to targets inside a ball. Each arm must come to rest at about the margin."""
        targets = self._poses(self._near)
        targets[:, 4:] = self._ball
        limits = [VelocityLimit(self._model), self._scene().limit()]
        q, rate = self._follow("constrained", targets, limits)
        gaps = self._gaps(q)
        is_right = gaps.min() > 0.5 * _MARGIN and gaps.max() < 2 * _MARGIN
        fault = f"it stops {1e3 * gaps.min():.1f} to {1e3 * gaps.max():.1f} mm from the obstacle"
        return Outcome(None, None, rate, "" if is_right else fault)

    def _follow(self, name: str, targets: np.ndarray, limits: list) -> tuple[np.ndarray, float]:
        """Returns the q at which tracking from home ends, and the first steps made per second."""
        configuration = Configuration(self._model, self._home, self._worlds, self._device)
        tasks = [FrameTask("tool", "site", position_cost=1.0, orientation_cost=0.3)]
        tasks[0].set_target(targets)
        solver = make_solver(configuration, name, **({"limits": limits} if limits else {}))
        solver.solve_and_integrate(tasks, _DT, iterations=_ITERATIONS.get(name, _USUAL_ITERATIONS))
        q = to_numpy(configuration.q).astype(float)
        configuration.update(self._home)
        return q, self._rate(lambda: solver.solve(tasks, _DT, iterations=1))

    def _find_poses(self, has_ball: bool) -> Outcome:
        joints = self._anywhere
        if has_ball:  # Around it, but for those whose own joints touch it.
            joints = np.where(self._gaps(self._near)[:, None] > _MARGIN, self._near, self._home)
        targets = self._poses(joints)
        solver = PoseSolver(self._model, "tool", collisions=self._scene() if has_ball else None)
        given = to_wp(targets, dtype=wp.float64, device=self._device)
        result = solver.solve(given)
        q, success = (a if isinstance(a, np.ndarray) else to_numpy(a) for a in result[:2])
        outcome = self._judge(q[success], targets[success], self._rate(lambda: solver.solve(given)))
        if (~success).sum() > math.ceil((1 - _LEAST_SOLVED) * len(q)) or not success.any():
            return outcome._replace(fault=f"only {success.sum():,} poses were solved")
        if has_ball and not self._gaps(q[success]).min() > 0:
            return outcome._replace(fault="a solution touches the obstacle")
        return outcome

    def _rate(self, solve: Callable[[], object]) -> float:
        """Returns the worlds per second of the quickest call, with the wait for the device."""
        quickest, end = math.inf, time.perf_counter() + _TIMING_SECONDS
        wp.synchronize_device(self._device)
        while (start := time.perf_counter()) < end or quickest == math.inf:
            solve()
            wp.synchronize_device(self._device)
            quickest = min(quickest, time.perf_counter() - start)
        return self._worlds / quickest

    def _judge(self, q: np.ndarray, targets: np.ndarray, rate: float) -> Outcome:
        reached, (lower, upper) = self._poses(q), self._model.jnt_range.T
        a, b = reached[:, :4], targets[:, :4]
        chord = np.minimum(np.linalg.norm(a - b, axis=1), np.linalg.norm(a + b, axis=1))
        angle = 4 * np.arcsin(chord.max(initial=0) / 2)
        distance = np.linalg.norm(reached[:, 4:] - targets[:, 4:], axis=1).max(initial=0)
        fault = ""
        if not (distance <= DISTANCE_TOLERANCE and angle <= ANGLE_TOLERANCE):
            fault = "a target was missed"
        elif np.maximum(lower - q, q - upper).max(initial=0) > _LIMIT_TOLERANCE:
            fault = "a joint is past its limit"
        return Outcome(distance, angle, rate, fault)

    def _poses(self, q: np.ndarray) -> np.ndarray:
        """Returns the tool's wxyz_xyz for each row of q, by MuJoCo."""
        data, poses = mujoco.MjData(self._model), np.empty((len(q), 7))
        tool = data.site("tool")
        for data.qpos[:], pose in zip(q, poses):
            mujoco.mj_kinematics(self._model, data)
            mujoco.mju_mat2Quat(pose[:4], tool.xmat)
            pose[4:] = tool.xpos
        return poses

    def _scene(self) -> CollisionScene:
        scene = CollisionScene(self._model, margin=_MARGIN)
        scene.add_sphere("ball", self._ball, _BALL_RADIUS)
        return scene

    def _gaps(self, q: np.ndarray) -> np.ndarray:
        """Returns the metres from the arm to the ball for each row of q, by MuJoCo."""
        spec = mujoco.MjSpec.from_file(str(BUILT_IN_ARM))
        sphere = mujoco.mjtGeom.mjGEOM_SPHERE
        spec.worldbody.add_geom(name="ball", type=sphere, pos=self._ball, size=[_BALL_RADIUS, 0, 0])
        model = spec.compile()
        data, ball, gaps = mujoco.MjData(model), model.geom("ball").id, []
        links = np.flatnonzero((model.geom_bodyid > 0) & (model.geom_contype > 0))
        for data.qpos[:] in q:
            mujoco.mj_kinematics(model, data)
            gaps.append(min(mujoco.mj_geomDistance(model, data, g, ball, 1.0, None) for g in links))
        return np.array(gaps)
