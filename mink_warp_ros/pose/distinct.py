"""Picks the distinct solutions of each target from the results of many short searches."""

import math

import numpy as np

from ..model.group import JointGroup
from .launcher import PoseResult


def pick_distinct(
    group: JointGroup, found: PoseResult, q0: np.ndarray, count: int, separation: float
) -> PoseResult:
    """Returns `count` distinct solutions, nearest q0 first, from results (n, searches, ...).

    A target with no solution keeps its first search's result. Unused entries hold NaN.
    """
    rows = np.arange(len(found.q))
    if group.spatial:
        q0 = np.reshape([group.tree.oriented(q) for q in q0.tolist()], q0.shape)
    distance = np.square(_gaps(group, found.q, q0[:, None], wrap=False)).sum(axis=-1)
    distance[~found.success] = np.inf
    picked = PoseResult(*(np.full((len(rows), count, *a.shape[2:]), np.nan) for a in found))
    picked = picked._replace(success=np.zeros((len(rows), count), bool))
    for place in range(count):
        nearest = distance.argmin(axis=1)
        (live,) = np.nonzero(np.isfinite(distance[rows, nearest]) | (place == 0))
        if not len(live):
            break
        for column, source in zip(picked, found):
            column[live, place] = source[live, nearest[live]]
        gaps = _gaps(group, found.q, picked.q[:, place, None], wrap=True)
        distance[np.abs(gaps).max(axis=-1) <= separation] = np.inf
    return picked


def _gaps(group: JointGroup, a: np.ndarray, b: np.ndarray, wrap: bool) -> np.ndarray:
    """Returns a minus b for each moving joint. With `wrap`, whole turns do not count."""
    entries = [r.joint.qpos for r in group.ranges]
    entries += [i for j in group.spatial for i in range(j.qpos, j.quaternion.start)]
    gaps = a[..., entries] - b[..., entries]
    for i, r in enumerate(group.ranges):
        if wrap and r.turns_fully:
            gaps[..., i] -= math.tau * np.rint(gaps[..., i] / math.tau)
    for joint in group.spatial:
        p, q = a[..., joint.quaternion], b[..., joint.quaternion]
        cosine = np.abs((p * q).sum(axis=-1)) / np.linalg.norm(q, axis=-1)
        gaps = np.concatenate([gaps, 2.0 * np.arccos(np.minimum(cosine, 1.0))[..., None]], axis=-1)
    return gaps
