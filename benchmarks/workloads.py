"""Tracking workloads: a start, and targets that move on every step, for each world."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

import mujoco
import numpy as np

from evaluation.oracles import judge

from .robots import BenchmarkRobot, Frame

DT = 0.01
STEPS = 12
MAX_SPEED = 2.0
"""Radians a second, for every hinge, where a backend takes limits."""

POSTURE_COST = 1e-2
LOOP_COST = 10.0
ITERATIONS = {"dls": 1, "constrained": 1, "lm": 2, "lbfgs": 5}
"""Per step. These are mink-warp's defaults, and ours."""


@dataclass(frozen=True)
class Tracking:
    """`targets` has a (steps, worlds, width) array for each frame, and for None, the CoM.

    Those tasks have cost 1. A posture task pulls towards `start`.
    """

    mjcf: str
    start: np.ndarray
    targets: dict[Frame | None, np.ndarray]
    speeds: dict[str, float]
    pairs: list[tuple[int, int]] = field(default_factory=list)  # of geoms to keep apart
    dt: float = DT
    posture_cost: float = POSTURE_COST
    loop_cost: float = 0.0  # of the task on the model's equalities; 0 leaves it out

    @property
    def worlds(self) -> int:
        return len(self.start)

    @property
    def steps(self) -> int:
        return len(next(iter(self.targets.values())))

    def model(self) -> mujoco.MjModel:
        return mujoco.MjModel.from_xml_string(self.mjcf)

    def plain(self) -> dict[str, Any]:
        """As data that a process without this module's imports can unpickle."""
        return asdict(self)

    def resized(self, worlds: int, steps: int = STEPS) -> "Tracking":
        """The first `steps` of the first `worlds`, which repeat if there are too few."""
        return self.of_worlds(np.arange(worlds) % self.worlds, steps)

    def of_worlds(self, rows: np.ndarray, steps: int = STEPS) -> "Tracking":
        """The first `steps` of those worlds."""
        targets = {frame: path[:steps].take(rows, axis=1) for frame, path in self.targets.items()}
        return replace(self, start=self.start[rows], targets=targets)

    def error(self, q: np.ndarray) -> float:
        """The weighted error ``‖Ce‖`` at the last targets, as the mean over the worlds."""
        model = self.model()
        parts = [self.posture_cost * judge.posture_errors(model, q, self.start)]
        for frame, path in self.targets.items():
            found, target = judge.locate(model, q, frame), path[-1].astype(float)
            parts.extend(judge.pose_errors(found, target) if frame else (found - target).T)
        if self.loop_cost:
            parts.append(self.loop_cost * judge.loop_gaps(model, q))
        return float(np.linalg.norm(parts, axis=0).mean())

    def speed_shares(self, path: list[np.ndarray]) -> np.ndarray:
        """(steps, worlds): the speed of the fastest joint, as a share of its limit."""
        model = self.model()
        columns = [model.joint(name).qposadr[0] for name in self.speeds]
        moves = np.abs(np.diff(np.array([self.start, *path], float)[..., columns], axis=0))
        return (moves / (self.dt * np.array(list(self.speeds.values())))).max(axis=-1)

    def broken_limit(self, path: list[np.ndarray]) -> str:
        """Which limit the steps break, if any. The speed gets the rounding of q in float32."""
        if judge.overshoot(self.model(), np.array(path)).max() > judge.LIMIT_TOLERANCE:
            return "a position limit is broken"
        return "a velocity limit is broken" if self.speed_shares(path).max() > 1.0001 else ""


def _hinges(model: mujoco.MjModel) -> np.ndarray:
    return np.flatnonzero(model.jnt_type == mujoco.mjtJoint.mjJNT_HINGE.value)


def _tracking(robot: BenchmarkRobot, start: np.ndarray, targets: dict[Any, np.ndarray]) -> Tracking:
    model = robot.model()
    speeds = {model.joint(i).name: MAX_SPEED for i in _hinges(model)}
    targets = {frame: path.astype(np.float32) for frame, path in targets.items()}
    return Tracking(robot.mjcf, start.astype(np.float32), targets, speeds)


def swaying(
    robot: BenchmarkRobot,
    frames: list[Frame | None],
    worlds: int,
    speed: float = 0.5,
    steps: int = STEPS,
) -> Tracking:
    """`frames` follow a twin whose hinges swing at up to `speed` rad/s, each world in its own way.

    Each hinge swings by 0.3 rad around a point within 0.3 rad of home, and within its range.
    """
    model, random = robot.model(), np.random.default_rng(0)
    hinges = _hinges(model)
    columns, shape = model.jnt_qposadr[hinges], (worlds, len(hinges))
    centre, phase = random.uniform(-0.3, 0.3, shape), random.uniform(0.0, 2.0 * np.pi, shape)
    times = DT * np.arange(steps + 1)[:, None, None]
    q = np.tile(robot.home, (steps + 1, worlds, 1))
    q[..., columns] += centre + 0.3 * np.sin(phase + times * speed / 0.3)
    ranges = np.where(model.jnt_limited[hinges, None], model.jnt_range[hinges], (-np.inf, np.inf))
    q[..., columns] = np.clip(q[..., columns], *ranges.T)
    later = q[1:].reshape(-1, model.nq)
    targets = {f: judge.locate(model, later, f).reshape(steps, worlds, -1) for f in frames}
    return _tracking(robot, q[0], targets)


def squatting(robot: BenchmarkRobot, worlds: int) -> Tracking:
    """The tips stay where they are and the loops closed, while the base sinks at 0.1 to 0.5 m/s."""
    model, start = robot.model(), np.tile(robot.home, (worlds, 1))
    frames = [robot.base, *robot.tips]
    targets = {f: np.tile(judge.locate(model, start, f), (STEPS, 1, 1)) for f in frames}
    speeds = np.random.default_rng(0).uniform(0.1, 0.5, worlds)
    targets[robot.base][..., 6] -= DT * np.arange(1, STEPS + 1)[:, None] * speeds
    return replace(_tracking(robot, start, targets), loop_cost=LOOP_COST)
