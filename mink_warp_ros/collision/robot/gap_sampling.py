"""Measures pairs of geoms in random configurations: do they always touch, and how near are they?

A pair's *usual gap* is the median of its distances where it does not touch. Lengths are in metres.
"""

import math
import warnings
from collections.abc import Container, Iterable, Iterator, Mapping
from typing import NamedTuple

import mujoco
import numpy as np

from ...exceptions import ModelWarning, choices
from ...model.joints import BALL, FREE, HINGE, Joints
from .geom_cache import GeomCache
from .link_shapes import is_fixed
from .motion_bounds import Chains

GeomPair = tuple[int, int]

FURTHEST = 2.0  # metres; a larger distance counts as this
_FIRST_SAMPLES, _SAMPLES = 15, 200  # random configurations: for every pair, and for a near one
_NEAR = 0.15  # metres; a pair that is usually closer than this gets all samples
_ALWAYS = 0.95  # a pair that touches in this fraction of the samples is not checked

# Geoms count as touching when they are nearer than a fraction of the smaller one's radius, kept
# within these bounds. No motion could be proved in a gap that is always so narrow.
_TOUCHING_SHARE, _LEAST_TOUCHING, _MOST_TOUCHING = 0.02, 2e-5, 1e-3


class Touch(NamedTuple):
    """Two links that touch, and their signed distance in metres.

    `state` is "checked", "always" (not checked, since they touch in nearly every configuration) or
    "allowed" (not checked, because the SRDF or `ignore` says so).
    """

    link: str
    other: str
    distance: float
    state: str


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
    for sample, data in enumerate(random_states(chains, _SAMPLES if watched else 0)):
        if sample == _FIRST_SAMPLES:
            watched = [pair for pair in watched if np.median(hulls[pair]) < _NEAR]
        frames.append(_frames(data))
        for pair in watched:
            hulls[pair].append(mujoco.mj_geomDistance(model, data, *pair, FURTHEST, None))

    distances = {pair: np.array(seen) for pair, seen in hulls.items()}
    for pair in watched:
        if np.median(distances[pair]) <= _touching_distance(model, pair) + sum(
            map(links.oversize, pair)
        ):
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
        free, bodies = (
            seen[seen > _touching_distance(model, pair)],
            model.geom_bodyid[list(pair)].tolist(),
        )
        if not nearly_always_touch(links, pair, seen):
            gaps[pair] = float(np.median(free))
        elif len(free) or frozenset(bodies) in enabled or _is_far_from_fixed(links, pair):
            doubtful.add(" with ".join(model.body(body).name for body in bodies))
    if doubtful:
        message = f"not kept apart, as they touch nearly everywhere: {choices(sorted(doubtful))}"
        warnings.warn(message, ModelWarning, stacklevel=stacklevel)
    return gaps


def touches(links: GeomCache, q: np.ndarray, states: Mapping[GeomPair, str]) -> list[Touch]:
    """Returns the pairs of links that touch at q: the checked ones first, then by depth.

    `states` has the pairs of geoms to look at, each with its `Touch.state`.
    """
    model, data, found = links.model, mujoco.MjData(links.model), []
    data.qpos[:] = q
    mujoco.mj_kinematics(model, data)
    for pair, state in states.items():
        distance = mujoco.mj_geomDistance(model, data, *pair, _MOST_TOUCHING, None)
        if distance <= 0.0 and links.refine(*pair, _frames(data)[None], np.zeros(1)) <= 0.0:
            link, other = (model.body(model.geom_bodyid[geom]).name for geom in pair)
            found.append(Touch(link, other, distance, state))
    unique: dict[tuple[str, str], Touch] = {}
    for touch in sorted(found, key=lambda touch: (touch.state != "checked", touch.distance)):
        unique.setdefault((touch.link, touch.other), touch)
    return list(unique.values())


def random_states(chains: Chains, count: int) -> Iterator[mujoco.MjData]:
    """Yields the same `MjData`, placed at each of a fixed sequence of random configurations."""
    rng, data = np.random.default_rng(0), mujoco.MjData(chains.model)
    for _ in range(count):
        data.qpos[:] = _random_q(chains.joints, rng)
        mujoco.mj_kinematics(chains.model, data)
        yield data


def _is_far_from_fixed(links: GeomCache, pair: GeomPair) -> bool:
    """Returns whether one geom is fixed, and the other is more than two joints from it."""
    bodies = links.model.geom_bodyid[list(pair)]
    is_distant = sum(map(len, links.chains.between(*bodies))) > 2
    return is_distant and any(is_fixed(links.model, body) for body in bodies)


def _touching_distance(model: mujoco.MjModel, pair: GeomPair) -> float:
    """Returns the distance below which a pair counts as touching."""
    radius = min(model.geom_rbound[geom] or math.inf for geom in pair)  # A plane has none.
    return min(max(_TOUCHING_SHARE * radius, _LEAST_TOUCHING), _MOST_TOUCHING)


def _frames(data: mujoco.MjData) -> np.ndarray:
    """Returns the (nbody, 3, 4) poses of the bodies."""
    return np.concatenate([data.xmat.reshape(-1, 3, 3), data.xpos[..., None]], axis=2)


def _random_q(joints: Joints, rng: "np.random.Generator") -> list[float]:
    step = np.zeros(joints.model.nv)
    for joint in joints:
        if joint.is_scalar:
            zero, reach = joints.model.qpos0[joint.qpos], math.pi if joint.type == HINGE else 1.0
            ends = np.array(joints.range_of(joint)) - zero
            low, high = np.where(np.isfinite(ends), ends, (-reach, reach))
            step[joint.dof] = low + rng.random() * (high - low)
        elif joint.type == BALL:
            axis = rng.normal(size=3)
            angle = rng.uniform(0, min(joint.upper, math.pi))
            step[joint.dofs] = angle * axis / np.linalg.norm(axis)
    return joints.couple(joints.integrate(joints.model.qpos0.tolist(), step.tolist()))
