"""Finds the points that lie near any of some others."""

import numpy as np

from glass_kernels import jit
from glass_kernels.jit import Scalar

from ..launch import entries, run
from ..snapshot import bvh


def trace_near() -> None:
    """Sets "near" for each of "points" that is within "limits" of a leaf of the tree "nodes"."""
    point, (distance, end) = jit.rows("points", 3).load(), entries("limits", 2)

    def visit(_: Scalar, state: tuple) -> tuple:
        node = state[0]
        *box, skip, _ = jit.rows("nodes", bvh.NODE_WIDTH).load(jit.cast(node, jit.INT))
        gaps = [jit.maximum(abs(x - at) - half, 0.0) for x, at, half in zip(point, box, box[3:])]
        is_near = sum(gap * gap for gap in gaps) <= distance * distance
        return jit.select(is_near, node + 1.0, skip), is_near & (skip == node + 1.0)

    _, found = jit.loop(2 * bvh.MOST_ITEMS, visit, (1.0, False), lambda at: at[1] | (at[0] >= end))
    jit.rows("near", 1, jit.BOOL).store([found])


def near(points: np.ndarray, others: np.ndarray, distance: float) -> np.ndarray:
    """Returns which (n, 3) float32 points lie within `distance` of one of the (m, 3) others."""
    found = np.zeros(len(points), bool)
    for first in range(0, len(others), bvh.MOST_ITEMS):
        columns, out = others[first : first + bvh.MOST_ITEMS].T.copy(), np.empty_like(found)
        nodes = bvh.build(columns, columns, 1).nodes
        limits = np.array([distance, len(nodes) - 1], np.float32)
        run(trace_near, len(points), points=points, nodes=nodes, limits=limits, near=out)
        found |= out
    return found
