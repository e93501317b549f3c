"""Proves commands clear of the scene, piece by piece, as a trajectory controller interpolates them.

One launch takes any number of cubic pieces, of any robots. `collision/kernel/curve_proof.py` has
the proof. Each piece has a budget of samples, so the work of a tick is bounded. A piece that runs
out of it is not proved, and its robot slows down.
"""

from functools import partial

import numpy as np

from glass_kernels import jit
from mink_warp_ros.collision import CollisionScene
from mink_warp_ros.control.output.kernel import pieces
from mink_warp_ros.control.output.kernel.pieces import DURATION, IS_PLANNED, KNOTS, SAMPLES
from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.runtime.kernels import traced
from mink_warp_ros.trajectory import Trajectory

SAMPLES_OF_CURVE = 1024  # of all pieces of one robot's command
_SMALLEST_BATCH = 32


class CommandProver:
    """Proves cubic pieces clear of a scene, as rows of `kernel/pieces.py`. For one thread only."""

    def __init__(self, robot_model: RobotModel, scene: CollisionScene) -> None:
        self._count, self._addresses = len(robot_model.dofs), np.array(robot_model.addresses)
        self.width = pieces.row_width(robot_model)
        trace = partial(pieces.trace_proof, robot_model, scene)
        self._kernel = traced(trace, "the collision guard")
        # By size: to bind arrays anew for each call would cost more than most proofs do.
        self._batches: dict[int, tuple[np.ndarray, np.ndarray, jit.Program]] = {}

    def bound_to(self, rows: np.ndarray, verdicts: np.ndarray) -> jit.Program:
        """Returns a program for rows that stay in place. It writes two float32 for each."""
        return jit.Program(self._kernel, {"pieces": rows, "verdicts": verdicts}, len(rows))

    def rows(self, robot: int, curve: Trajectory, q: np.ndarray) -> np.ndarray:
        """Returns a curve's pieces, with its start as their reference. Other joints are as in q."""
        count, knots = len(curve.times) - 1, curve.knots.reshape(len(curve.times), -1)
        rows, size = np.empty((count, self.width)), knots.shape[1]
        samples = min(pieces.SAMPLES_OF_PIECE, 1 + SAMPLES_OF_CURVE // (count or 1))
        rows[:, :DURATION] = robot, samples, 1.0, False
        rows[:, DURATION] = curve.times[1:] - curve.times[:-1]
        rows[:, KNOTS : KNOTS + size] = knots[:-1]
        rows[:, KNOTS + size : KNOTS + 2 * size] = knots[1:]
        start = q.copy()
        start[self._addresses] = knots[0, : len(self._addresses)]
        rows[:, -len(q) :] = start
        return rows

    def refer_to_plan(self, rows: np.ndarray, positions: np.ndarray) -> None:
        """Gives rows a planned reference: positions of the commanded joints, one or one each."""
        rows[:, KNOTS + 4 * self._count + self._addresses] = positions
        rows[:, IS_PLANNED] = True

    def prove(self, rows: np.ndarray) -> np.ndarray:
        """Returns whether each row is proved."""
        count = len(rows)
        size = max(1 << count.bit_length(), _SMALLEST_BATCH)
        if size not in self._batches:
            arrays = np.zeros((size, self.width)), np.zeros((size, 2), np.float32)
            self._batches[size] = *arrays, self.bound_to(*arrays)
        batch, verdicts, program = self._batches[size]
        batch[:count], batch[count:, SAMPLES] = rows, 0
        program.run()
        return verdicts[:count, 0] != 0
