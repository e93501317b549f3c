"""Measures pairs of geoms in random configurations: do they always touch, and how near are they?

A pair's *usual gap* is the median of its distances where it does not touch. Lengths are in metres.
"""

import math
import warnings
from collections.abc import Container, Iterable, Mapping

import mujoco
import numpy as np

from ...exceptions import ModelWarning, choices
from ...model.joints import FREE
from .geom_cache import FURTHEST, GeomCache, body_poses
from .link_shapes import GeomPair, is_fixed

_FIRST_SAMPLES, _SAMPLES = 15, 200  # random configurations: for every pair, and for a near one
_NEAR = 0.15  # metres; a pair that is usually closer than this gets all samples
_ALWAYS = 0.95  # a pair that touches in this fraction of the samples is not checked

# Geoms count as touching when they are nearer than a fraction of the smaller one's radius, kept
# within these bounds. No motion could be proved in a gap that is always so narrow.
_TOUCHING_SHARE, _LEAST_TOUCHING, _MOST_TOUCHING = 0.02, 2e-5, 1e-3


def measure(links: GeomCache, pairs: Iterable[GeomPair]) -> dict[GeomPair, np.ndarray]:
    """Returns the distances of each pair in the same random configurations.

    Where a pair's hulls are usually apart, the distances are theirs, which are lower bounds. A pair
    with a floating or mocap body can be any distance apart, and gets the one distance infinity.
    """
    chains, model = links.chains, links.model
    hulls: dict[GeomPair, list[float]] = {}
    for pair in pairs:
        bodies = model.geom_bodyid[list(pair)]
        floats = any(joint.type == FREE for side in chains.between(*bodies) for joint in side)
        is_loose = floats or (model.body_mocapid[model.body_rootid[bodies]] >= 0).any()
        hulls[pair] = [math.inf] if is_loose else []
    watched, frames = [pair for pair, seen in hulls.items() if not seen], []
    for sample, data in enumerate(chains.random_states(_SAMPLES if watched else 0)):
        if sample == _FIRST_SAMPLES:
            watched = [pair for pair in watched if np.median(hulls[pair]) < _NEAR]
        frames.append(body_poses(data))
        for pair in watched:
            hulls[pair].append(mujoco.mj_geomDistance(model, data, *pair, FURTHEST, None))

    distances = {pair: np.array(seen) for pair, seen in hulls.items()}
    for pair in watched:
        oversize = sum(map(links.oversize, pair))
        if np.median(distances[pair]) <= _touching_distance(model, pair) + oversize:
            distances[pair] = links.refine(*pair, np.array(frames), distances[pair])
    return distances


def nearly_always_touch(links: GeomCache, pair: GeomPair, distances: np.ndarray) -> bool:
    """Returns whether a pair with these distances is built to touch, and cannot be kept apart."""
    free = np.mean(distances > _touching_distance(links.model, pair))
    if _is_far_from_fixed(links, pair):
        return not free  # In a tight cell, few random configurations leave an arm's far links free.
    return bool(free <= 1 - _ALWAYS)


def usual_gaps(
    links: GeomCache,
    distances: Mapping[GeomPair, np.ndarray],
    enabled: Container[frozenset[int]] = (),
    stacklevel: int = 4,
) -> dict[GeomPair, float]:
    """Returns the usual gap of each pair that does not nearly always touch.

    Warns of a dropped pair that is sometimes free, that is a fixed geom and a far link, or whose
    bodies the user has `enabled`.
    """
    model, gaps, doubtful = links.model, {}, set()
    for pair, seen in distances.items():
        free = seen[seen > _touching_distance(model, pair)]
        bodies = model.geom_bodyid[list(pair)].tolist()
        if not nearly_always_touch(links, pair, seen):
            gaps[pair] = float(np.median(free))
        elif len(free) or frozenset(bodies) in enabled or _is_far_from_fixed(links, pair):
            doubtful.add(" with ".join(model.body(body).name for body in bodies))
    if doubtful:
        message = f"not kept apart, as they touch nearly everywhere: {choices(sorted(doubtful))}"
        warnings.warn(message, ModelWarning, stacklevel=stacklevel)
    return gaps


def _is_far_from_fixed(links: GeomCache, pair: GeomPair) -> bool:
    """Returns whether one geom is fixed, and the other is more than two joints from it."""
    bodies = links.model.geom_bodyid[list(pair)]
    is_distant = sum(map(len, links.chains.between(*bodies))) > 2
    return is_distant and any(is_fixed(links.model, body) for body in bodies)


def _touching_distance(model: mujoco.MjModel, pair: GeomPair) -> float:
    radius = min(model.geom_rbound[geom] or math.inf for geom in pair)  # A plane has none.
    return min(max(_TOUCHING_SHARE * radius, _LEAST_TOUCHING), _MOST_TOUCHING)
