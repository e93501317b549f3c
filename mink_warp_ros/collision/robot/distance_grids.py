"""Lower bounds of the distance of two links that only one or two hinges separate, by their angles.

Such links are close in every configuration, so bounding shapes never settle them. Their hulls are
measured once, at the centre of each cell of a grid, and the lever arms cover the rest of the cell.
"""

import math
from collections.abc import Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from glass_kernels import jit

from ...model.joints import HINGE, Joint
from ..geometry import CORNERS_AT_ONCE
from ..kernel.link_distance import trace_hull_distance
from ..snapshot.schema import GRID
from .link_shapes import Part
from .motion_bounds import Chains

_CLOSE = 0.3  # metres; pairs whose usual gap is larger need no grid
_SLACK = 0.15  # of the usual gap: how much too small a bound may be
_MOST_CELLS, _MOST_GRIDS = 2**15, 48
_ROUNDING = 2e-5  # metres


class DistanceGrids(NamedTuple):
    """Rows of `GRID`, of which row 0 is unused, and all of their cells."""

    numbers: dict[tuple[int, int], int]  # of the rows, by the numbers of the two parts
    rows: np.ndarray
    cells: np.ndarray


def measure_grids(
    chains: Chains, parts: Sequence[Part], gaps: dict[tuple[int, int], float]
) -> DistanceGrids:
    """The grids of those pairs of parts that can have one, closest first."""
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
        centres = [(np.arange(count) + 0.5) * (math.tau / count) for count in counts]
        angles = dict(zip(joints, (x.ravel() for x in np.meshgrid(*centres, indexing="ij"))))
        first, second = (_poses(chains, parts[i], side, angles) for i, side in zip((a, b), sides))
        slack = math.pi * (levers / counts).sum() + parts[a].radius + parts[b].radius + _ROUNDING
        numbers[a, b] = len(rows)
        rows.append(
            GRID.rows(
                first_cell=sum(map(len, cells)),
                first_angle=joints[0].qpos,
                second_angle=joints[-1].qpos,
                counts=[*counts, 1.0][:2],
            )
        )
        cells.append(_distances(parts[a], parts[b], first, second) - np.float32(slack))
    return DistanceGrids(numbers, np.concatenate(rows), np.concatenate(cells))


def _poses(
    chains: Chains, part: Part, path: list[Joint], angles: dict[Joint, np.ndarray]
) -> np.ndarray:
    """(n, 4, 4): a part's poses, with the hinges of a path turned and all else at rest."""
    rest, poses = chains.rest, np.eye(4)[None].copy()
    poses[0, :3] = np.column_stack([rest.xmat[part.body].reshape(3, 3), rest.xpos[part.body]])
    for joint in reversed(path):
        angle = (angles[joint] - chains.model.qpos0[joint.qpos])[:, None, None]
        skew, anchor = np.zeros((4, 4)), rest.xanchor[joint.id]
        skew[:3, :3] = np.cross(np.eye(3), rest.xaxis[joint.id])
        skew[:3, 3] = -skew[:3, :3] @ anchor
        poses = (np.eye(4) + np.sin(angle) * skew + (1 - np.cos(angle)) * (skew @ skew)) @ poses
    return poses


def _distances(a: Part, b: Part, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    inverse = second[:, :3, :3].transpose(0, 2, 1)
    shifts = inverse @ (first[:, :3, 3:] - second[:, :3, 3:])
    poses = np.hstack([(inverse @ first[:, :3, :3]).reshape(-1, 9), shifts[..., 0]])
    groups = [-(-len(part.corners) // CORNERS_AT_ONCE) for part in (a, b)]
    hulls = [np.resize(x.corners, (n * CORNERS_AT_ONCE, 3)) for x, n in zip((a, b), groups)]
    out = np.empty(len(poses), np.float32)
    arrays = {"poses": poses.astype(np.float32), "groups": np.array(groups, np.int32), "out": out}
    _program().run(arrays | {k: x.astype(np.float32) for k, x in zip("ab", hulls)}, len(out))
    return out


@cache
def _program() -> jit.Program:
    """The distance of two hulls at each of many poses. It is the same kernel for every robot."""

    trace = partial(trace_hull_distance, 2.0 * _CLOSE)
    return jit.Program(jit.Kernel(trace, name="the grids of close links"))
