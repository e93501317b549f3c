"""Tabulates the distance of two links that only one or two hinges separate, by their angles.

Such links are close in every configuration, so bounding shapes never show that they are apart.
Their hulls are measured once, at the centre of each cell of a grid. The joints' lever arms cover
the rest of the cell, so each cell holds a lower bound. A pair's *usual gap* is its median distance
over random configurations. Lengths are in metres.
"""

import math
from collections.abc import Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from glass_kernels import jit

from ...model.joints import HINGE, Joint
from ..geometry import CORNERS_AT_ONCE
from ..kernel.shape_distance import trace_hull_distance
from ..snapshot.schema import GRID
from .link_shapes import Part
from .motion_bounds import Chains

_CLOSE = 0.3  # pairs whose usual gap is larger need no grid
_SLACK = 0.15  # a bound may be too small by this fraction of the usual gap
_MOST_CELLS, _MOST_GRIDS = 2**15, 48
_ROUNDING = 2e-5  # covers float32 error in the measurement


class DistanceGrids(NamedTuple):
    """The grids of a robot: rows of `GRID`, of which row 0 is unused, and all of their cells."""

    numbers: dict[tuple[int, int], int]  # the row of each pair of indices into `parts`
    rows: np.ndarray
    cells: np.ndarray


def measure_grids(
    chains: Chains, parts: Sequence[Part], gaps: dict[tuple[int, int], float]
) -> DistanceGrids:
    """Returns the grids of those pairs of parts that can have one. `gaps` has their usual gaps."""
    numbers, rows, cells = dict[tuple[int, int], int](), [GRID.rows()], [np.zeros(1, np.float32)]
    for (a, b), gap in sorted(gaps.items(), key=lambda entry: entry[1]):
        sides = chains.between(parts[a].body, parts[b].body)
        joints = [*sides[0], *sides[1]]
        is_simple = len(joints) <= 2 and all(joint.type == HINGE for joint in joints)
        if not (is_simple and gap < _CLOSE and len(numbers) < _MOST_GRIDS):
            continue
        if parts[a].radius and parts[b].radius:  # Two capsules are measured as quickly.
            continue
        levers = np.array([chains.levers(parts[a], parts[b])[joint.dof] for joint in joints])
        counts = np.maximum(len(joints) * math.pi * levers / (_SLACK * gap), 1.0)
        counts = np.ceil(counts / max(counts.prod() / _MOST_CELLS, 1.0) ** (1 / len(joints)))
        slack = math.pi * (levers / counts).sum() + _ROUNDING
        numbers[a, b] = len(rows)
        rows.append(
            GRID.rows(
                first_cell=sum(map(len, cells)),
                first_angle=joints[0].qpos,
                second_angle=joints[-1].qpos,
                counts=[*counts, 1.0][:2],
                slack=slack,
            )
        )
        distances = _distances(parts[a], parts[b], cell_poses(chains, parts[a], parts[b], counts))
        cells.append(distances - np.float32(slack + parts[a].radius + parts[b].radius))
    return DistanceGrids(numbers, np.concatenate(rows), np.concatenate(cells))


def cell_poses(chains: Chains, a: Part, b: Part, counts: np.ndarray) -> np.ndarray:
    """Returns the (cells, 12) poses of a in the frame of b, at the centres of a grid's cells."""
    sides = chains.between(a.body, b.body)
    joints = [*sides[0], *sides[1]]
    centres = [(np.arange(count) + 0.5) * (math.tau / count) for count in counts[: len(joints)]]
    angles = dict(zip(joints, np.meshgrid(*centres, indexing="ij", sparse=True)))
    return relative_poses(_poses(chains, a, sides[0], angles), _poses(chains, b, sides[1], angles))


def _poses(
    chains: Chains, part: Part, path: list[Joint], angles: dict[Joint, np.ndarray]
) -> np.ndarray:
    """Returns a part's (..., 4, 4) poses, with the hinges of a path turned and all else at rest."""
    rest, poses = chains.rest, np.eye(4)
    poses[:3] = np.column_stack([rest.xmat[part.body].reshape(3, 3), rest.xpos[part.body]])
    for joint in reversed(path):
        angle = (angles[joint] - chains.model.qpos0[joint.qpos])[..., None, None]
        skew, anchor = np.zeros((4, 4)), rest.xanchor[joint.id]
        skew[:3, :3] = np.cross(np.eye(3), rest.xaxis[joint.id])
        skew[:3, 3] = -skew[:3, :3] @ anchor
        poses = (np.eye(4) + np.sin(angle) * skew + (1 - np.cos(angle)) * (skew @ skew)) @ poses
    return poses


def relative_poses(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Returns (..., 3 or 4, 4) poses `first` in the frames `second`, as (n, 12) `Pose` rows."""
    inverse = second[..., :3, :3].swapaxes(-1, -2)
    shifts = inverse @ (first[..., :3, 3:] - second[..., :3, 3:])
    rotations = inverse @ first[..., :3, :3]
    return np.hstack([rotations.reshape(-1, 9), shifts.reshape(-1, 3)], dtype=np.float32)


def _distances(a: Part, b: Part, poses: np.ndarray) -> np.ndarray:
    """Returns the distance of two parts' hulls at each pose of a in the frame of b."""
    groups = [-(-len(part.corners) // CORNERS_AT_ONCE) for part in (a, b)]
    hulls = [np.resize(x.corners, (n * CORNERS_AT_ONCE, 3)) for x, n in zip((a, b), groups)]
    out = np.empty(len(poses), np.float32)
    arrays = {"poses": poses, "groups": np.array(groups, np.int32), "out": out}
    _program().run(arrays | {k: x.astype(np.float32) for k, x in zip("ab", hulls)}, len(out))
    return out


@cache
def _program() -> jit.Program:
    """Returns the program that measures two hulls. It serves every robot."""
    trace = partial(trace_hull_distance, 2.0 * _CLOSE)
    return jit.Program(jit.Kernel(trace, name="the grids of close links"))
