"""Poses from a request: checked, brought into the model's frame, and solved in slices."""

import time
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np

from mink_warp_ros.collision import CollisionScene
from mink_warp_ros.exceptions import InvalidArgument
from mink_warp_ros.msg import BatchSolutions, BatchTargets
from mink_warp_ros.pose import PoseSolver
from mink_warp_ros.transforms import IDENTITY, compose

MAX_ROWS = 1_000_000
SLICE_ROWS = 8192  # Other requests get their turn between slices.

# Where (qw, qx, qy, qz, x, y, z) stand in a row of each layout.
_COLUMNS = {BatchTargets.XYZW: [6, 3, 4, 5, 0, 1, 2], BatchTargets.WXYZ: [3, 4, 5, 6, 0, 1, 2]}


def count_rows(items: int, per_row: int, what: str) -> int:
    """Returns how many rows the items make. Raises `InvalidArgument` about `what` for a misfit."""
    rows, rest = divmod(items, per_row)
    if rest:
        raise InvalidArgument(f"the length of {what} is {items}, not a multiple of {per_row}")
    if rows > MAX_ROWS:
        raise InvalidArgument(f"{what} has {rows:,} rows; the limit is {MAX_ROWS:,}")
    return rows


def transformed(frame: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """Returns `frame` composed with each of (..., 7) poses. Quaternions keep their length."""
    if np.array_equal(frame, IDENTITY):
        return poses
    with np.errstate(invalid="ignore", over="ignore"):  # Such a row fails alone, later.
        return np.stack(compose(np.asarray(frame).tolist(), list(poses.T)), axis=0).T


@dataclass
class PoseBatch:
    """Rows of poses to solve.

    Attributes:
        poses: (rows, frames, 7), given in `frame`. Taking `columns` makes a pose `wxyz_xyz`.
        frame: A pose in the model's coordinates.
        start: (nq,), the configuration that every row starts from.
        addresses: The indices in `start` of the joints that `seeds` gives and the answer holds.
        robot: The index of the robot whose obstacles count.
        seeds: (rows, joints), or None to start from `start` alone.
    """

    poses: np.ndarray
    columns: list[int]
    frame: np.ndarray
    start: np.ndarray
    addresses: np.ndarray
    robot: int
    seeds: np.ndarray | None = None

    def read_seeds(self, values: Sequence[float]) -> None:
        """Takes a message's seeds: none, one for all rows, or one for each. It copies no rows."""
        seeds = np.asarray(values, dtype=np.float32)
        rows, joints = len(self.poses), len(self.addresses)
        if len(seeds) == joints:
            self.start[self.addresses] = seeds
        elif len(seeds) == rows * joints:
            self.seeds = seeds.reshape(rows, joints)
        elif len(seeds):
            raise InvalidArgument(
                f"the length of seeds is {len(seeds)}; choose from 0, {joints}, {rows * joints}"
            )


def read_poses(message: BatchTargets, frames: int) -> tuple[np.ndarray, list[int]]:
    """Returns a `PoseBatch`'s `poses` and `columns`. It copies nothing, so it is always quick."""
    if message.quaternion_layout not in _COLUMNS:
        raise InvalidArgument(
            f"quaternion_layout is {message.quaternion_layout}; choose from "
            f"{BatchTargets.XYZW} (XYZW), {BatchTargets.WXYZ} (WXYZ)"
        )
    rows = count_rows(len(message.poses), 7 * frames, "poses")
    poses = np.asarray(message.poses, dtype=np.float32).reshape(rows, frames, 7)
    return poses, _COLUMNS[message.quaternion_layout]


def solve(
    solver: PoseSolver, scene: CollisionScene | None, batch: PoseBatch, answers: BatchSolutions
) -> Iterator[None]:
    """Solves one slice each time that it is advanced, and appends its rows to `answers`."""
    for first in range(0, len(batch.poses), SLICE_ROWS):
        if first:
            yield
        rows = slice(first, first + SLICE_ROWS)
        targets = transformed(batch.frame, batch.poses[rows][..., batch.columns])
        q0 = batch.start
        if batch.seeds is not None:
            q0 = np.tile(q0, (len(targets), 1))
            q0[:, batch.addresses] = batch.seeds[rows]
        started = time.perf_counter()
        with scene.frozen(world=batch.robot) if scene else nullcontext():
            result = solver.solve(targets, q0=q0, first_row=first)
        answers.solve_time += time.perf_counter() - started
        for field, values in (
            (answers.positions, result.q[:, batch.addresses]),
            (answers.success, result.success),
            (answers.position_error, result.position_error),
            (answers.orientation_error, result.orientation_error),
        ):
            field.frombytes(np.asarray(values, field.typecode).tobytes())
