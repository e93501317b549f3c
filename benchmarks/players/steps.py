"""Batched tracking. We and mink-warp run the same program, with the import changed."""

import importlib
import resource
import time
import tracemalloc
from types import SimpleNamespace
from typing import Any

import numpy as np

from . import Player

MARGIN = 0.005
"""Metres that collision avoidance keeps between shapes."""

DETECTION_DISTANCE = 0.03
"""More than a shape moves in a step, so that mink-warp sees every contact coming."""


class Steps(Player):
    """A piece sets every moving target and takes one step. `work` is a plain `Tracking`."""

    def __init__(
        self, library: str, work: dict[str, Any], backend: str, iterations: int, device: str = "cpu"
    ) -> None:
        import mujoco
        import warp as wp

        ik, ours = importlib.import_module(library), library == "mink_warp_ros"
        self.work = w = SimpleNamespace(**work)
        model = mujoco.MjModel.from_xml_string(w.mjcf)
        self.configuration = cfg = ik.Configuration(model, w.start, len(w.start), device)

        self.moving = []
        for frame, path in w.targets.items():
            task = ik.FrameTask(*frame, 1.0, 1.0) if frame else ik.ComTask(1.0)
            # Each library gets its targets in the form that it takes fastest.
            on_host = ours and device == "cpu"
            rows = [row if on_host else wp.array(row, dtype=float, device=device) for row in path]
            task.set_target(rows[0], configuration=cfg)
            self.moving.append((task, rows))
        self.pieces = len(rows)
        posture = ik.PostureTask(model, w.posture_cost)
        posture.set_target(w.start, configuration=cfg)
        self.tasks = [task for task, _ in self.moving] + [posture]
        if w.loop_cost:
            self.tasks.append(ik.EqualityConstraintTask(model, w.loop_cost))

        options: dict[str, Any] = {"tolerance": 0.0} if ours else {}
        if backend == "constrained":
            options["limits"] = [ik.ConfigurationLimit(model), ik.VelocityLimit(model, w.speeds)]
        if w.pairs:
            # mink-warp divides its bound by dt, which lets shapes through. This gain undoes that.
            gain = 0.85 if ours else 0.85 * w.dt
            pairs = [([a], [b]) for a, b in w.pairs]
            avoidance = ik.CollisionAvoidanceLimit(model, pairs, gain, MARGIN, DETECTION_DISTANCE)
            options["limits"].append(avoidance)
        self.solver = ik.make_solver(cfg, backend, **options)
        self.iterations, self.on_gpu = iterations, device != "cpu"
        self.wait = wp.synchronize

    def rewind(self) -> None:
        self.configuration.update(self.work.start)
        self.wait()

    def play(self, piece: int) -> None:
        for task, rows in self.moving:
            task.set_target(rows[piece])
        self.solver.solve_and_integrate(
            self.tasks, self.work.dt, iterations=self.iterations, use_graph=self.on_gpu
        )
        if self.on_gpu:
            self.wait()

    def answer(self) -> np.ndarray:
        return self.configuration.q.numpy().copy()


class HostSteps(Steps):
    """As a control loop steps: the targets are NumPy arrays, and q is read back every time."""

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        paths = self.work.targets.values()
        self.moving = [(task, list(path)) for (task, _), path in zip(self.moving, paths)]

    def play(self, piece: int) -> None:
        super().play(piece)
        self.configuration.q.numpy()


def first_solve(arguments: dict[str, Any]) -> float:
    """CPU seconds from before the library's import to the end of its first step."""
    start = time.process_time()
    Steps(**arguments).play(0)
    return time.process_time() - start


def growth(arguments: dict[str, Any], steps: int) -> tuple[int, int]:
    """Bytes by which Python's heap and the resident set grow over `steps`, after a warm-up."""
    player = Steps(**arguments)

    def after(count: int) -> np.ndarray:
        for step in range(count):
            player.play(step % player.pieces)
        with open("/proc/self/statm") as statm:
            resident = int(statm.read().split()[1]) * resource.getpagesize()
        return np.array([tracemalloc.get_traced_memory()[0], resident])

    player.play(0)
    tracemalloc.start()
    after(1000)
    before = after(1000)
    heap, resident = after(steps) - before
    tracemalloc.stop()
    return int(heap), int(resident)
