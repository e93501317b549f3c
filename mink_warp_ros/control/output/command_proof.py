"""Proves commands clear of the scene, piece by piece, as a trajectory controller interpolates them.

One launch takes any number of cubic pieces, of any robots. `collision/kernel/curve_proof.py` has
the proof. Each piece has a budget of samples, so the work of a tick is bounded. A piece that runs
out of it is not proved, and its robot slows down.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from glass_kernels import jit
from glass_kernels.jit import FLOAT32, FLOAT64, INT, Scalar
from mink_warp_ros.collision import CollisionScene
from mink_warp_ros.control.output.profile import Vector
from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.model.group import JointGroup
from mink_warp_ros.model.kinematics import Kinematics
from mink_warp_ros.runtime.kernels import traced
from mink_warp_ros.trajectory import Trajectory

SAMPLES_OF_PIECE = 48  # of one piece: enough to brake from 2 rad/s along an obstacle, 10 mm from it
SAMPLES_OF_CURVE = 1024  # of all pieces of one robot's command


class Piece(NamedTuple):
    """A cubic between two knots, each a position and a velocity of the commanded coordinates."""

    robot: Scalar
    samples: Scalar  # its budget; with 0 it is passed over, and counts as proved
    notice: Scalar  # margins up to which its last knot's nearness is measured: 1 costs least
    is_planned: Scalar  # whether `reference` lies on a proved path, or is the command's start
    duration: Scalar
    first: Sequence[Vector]
    last: Sequence[Vector]
    reference: Vector  # a whole q. A floating base's displacement is counted from there.


ROBOT, SAMPLES, NOTICE, _IS_PLANNED, _DURATION, _KNOTS = range(6)  # columns of a flattened `Piece`
_SMALLEST_BATCH = 32


class Prover:
    """The kernel that proves pieces. It is for one thread.

    Attributes:
        width: The length of a row, which is a flattened `Piece`.
    """

    def __init__(self, robot_model: RobotModel, scene: CollisionScene) -> None:
        self._robot_model, self._scene = robot_model, scene
        self._count, self._addresses = len(robot_model.dofs), np.array(robot_model.addresses)
        self.width = _KNOTS + 4 * self._count + robot_model.model.nq
        self._kernel = traced(self._trace, "the collision guard")
        # By size: to bind arrays anew for each call would cost more than most proofs do.
        self._batches: dict[int, tuple[np.ndarray, np.ndarray, jit.Program]] = {}

    def bound_to(self, rows: np.ndarray, verdicts: np.ndarray) -> jit.Program:
        """A program for rows that stay in place. It writes a `Verdict` for each, in float32."""
        return jit.Program(self._kernel, {"pieces": rows, "verdicts": verdicts}, len(rows))

    def rows(self, robot: int, curve: Trajectory, q: np.ndarray) -> np.ndarray:
        """The pieces of a curve, with its start as their reference. Other joints are as in q."""
        count, knots = len(curve.times) - 1, curve.knots.reshape(len(curve.times), -1)
        rows, size = np.empty((count, self.width)), knots.shape[1]
        samples = min(SAMPLES_OF_PIECE, 1 + SAMPLES_OF_CURVE // (count or 1))
        rows[:, :_DURATION] = robot, samples, 1.0, False
        rows[:, _DURATION] = curve.times[1:] - curve.times[:-1]
        rows[:, _KNOTS : _KNOTS + size] = knots[:-1]
        rows[:, _KNOTS + size : _KNOTS + 2 * size] = knots[1:]
        start = q.copy()
        start[self._addresses] = knots[0, : len(self._addresses)]
        rows[:, -len(q) :] = start
        return rows

    def refer_to_plan(self, rows: np.ndarray, positions: np.ndarray) -> None:
        """Gives rows a planned reference: positions of the commanded joints, one or one each."""
        rows[:, _KNOTS + 4 * self._count + self._addresses] = positions
        rows[:, _IS_PLANNED] = True

    def prove(self, rows: np.ndarray) -> np.ndarray:
        """Whether each row is proved."""
        count = len(rows)
        size = max(1 << count.bit_length(), _SMALLEST_BATCH)
        if size not in self._batches:
            arrays = np.zeros((size, self.width)), np.zeros((size, 2), np.float32)
            self._batches[size] = *arrays, self.bound_to(*arrays)
        pieces, verdicts, program = self._batches[size]
        pieces[:count], pieces[count:, SAMPLES] = rows, 0
        program.run()
        return verdicts[:count, 0] != 0

    def _trace(self) -> None:
        robot_model, count = self._robot_model, self._count
        row = jit.rows("pieces", self.width, FLOAT64).load()
        x0, v0, x1, v1 = (row[_KNOTS + i * count :][:count] for i in range(4))
        piece = Piece._make([*row[:_KNOTS], (x0, v0), (x1, v1), row[_KNOTS + 4 * count :]])
        moved = JointGroup(robot_model.tree, robot_model.moved)

        def prove() -> tuple[Scalar, Scalar]:
            q, origin = piece.reference, robot_model.coordinates(piece.reference)
            q = _single(robot_model.qpos(q, q, robot_model.wrapped(origin)))
            by_power = zip(*map(_single, _from_the_end(piece, origin)))
            query = self._scene.at(
                Kinematics(robot_model.tree, q),
                moved_by=set(moved.source),
                world=jit.cast(piece.robot, INT),
            )
            polynomials = list(zip(*map(moved.expand, by_power)))
            effort = _single([piece.samples, piece.notice])
            return tuple(query.prove_piece(polynomials, piece.is_planned != 0.0, *effort))

        is_proved, share = jit.branch(piece.samples > 0.0, prove, (True, 0.0))
        jit.rows("verdicts", 2).store([jit.select(is_proved, 1.0, 0.0), share])


def _from_the_end(piece: Piece, origin: Vector) -> list[Vector]:
    """Each coordinate's cubic, from the last knot back to the first: a fault is likeliest there."""
    cubics: list[Vector] = []
    for x0, v0, x1, v1, zero in zip(*piece.first, *piece.last, origin):
        way, leaving, arriving = x0 - x1, -piece.duration * v1, -piece.duration * v0
        square, cube = 3.0 * way - 2.0 * leaving - arriving, leaving + arriving - 2.0 * way
        cubics.append((x1 - zero, leaving, square, cube))
    return cubics


def _single(values: Vector) -> list[Scalar]:
    return [jit.cast(value, FLOAT32) for value in values]
