"""Which geoms are kept apart, and how far apart they can be asked to stay."""

import math
import warnings
from collections.abc import Container, Iterable, Mapping, Sized
from itertools import combinations
from typing import NamedTuple

import mujoco
import numpy as np

from ..exceptions import MissingMeshes, ModelError, ModelWarning, choices
from ..model.joints import BALL, FREE, HINGE, Joints
from ..model.metadata import missing_collision_meshes
from .chains import Chains
from .shapes import is_fixed
from .srdf import ContactRules

GeomPair = tuple[int, int]

MAX_GEOMS = 256

_FIRST_SAMPLES, _SAMPLES = 15, 200  # random configurations
_NEAR = 0.15  # metres; a pair that is usually closer than this gets all samples
_TOUCHING = 1e-3  # metres
_ALWAYS = 0.95  # a pair that touches in this share of the samples is not checked


def require_meshes(model: mujoco.MjModel, bodies: Iterable[int]) -> None:
    """Refuse bodies whose collision meshes were not read."""
    names = {model.body(body).name for body in bodies}
    missing = {k: files for k, files in missing_collision_meshes(model).items() if k in names}
    if missing:
        raise MissingMeshes(
            f"collision meshes are missing for {choices(missing)} (the first is "
            f"{next(iter(missing.values()))[0]}): say where they are with package_dirs"
        )


def require_few(geoms: Sized) -> None:
    """Refuse more geoms than `MAX_GEOMS`, before any work on their pairs."""
    if len(geoms) > MAX_GEOMS:
        raise ModelError(f"there are {len(geoms)} collision geoms; the limit is {MAX_GEOMS}")


def colliding_geoms(model: mujoco.MjModel) -> list[int]:
    """The geoms that MuJoCo would collide with something."""
    paired = {*model.pair_geom1.tolist(), *model.pair_geom2.tolist()}
    masks = model.geom_contype | model.geom_conaffinity
    geoms = [geom for geom in range(model.ngeom) if masks[geom] or geom in paired]
    require_few(geoms)
    return geoms


def masks_meet(model: mujoco.MjModel, a: int, b: int) -> bool:
    """Whether the contype of either geom meets the conaffinity of the other."""
    kind, affinity = model.geom_contype, model.geom_conaffinity
    return bool(kind[a] & affinity[b] or kind[b] & affinity[a])


def are_adjacent(chains: Chains, a: int, b: int) -> bool:
    """Whether two bodies are a link and its parent, or fingers that one joint closes."""
    model, (first, second) = chains.model, chains.between(a, b)
    path = first + second
    if any(joint.type == FREE for joint in path) or model.body_rootid[a] != model.body_rootid[b]:
        return False
    if len({joint.body for joint in path}) > 1:
        return len({(joint.leader or joint).id for joint in path}) == 1
    parent, child = (b, a) if first else (a, b)
    while child > parent:
        child = model.body_parentid[child]
    # A fixed body beside the base, such as a wall, does not count as the first link's parent.
    return child == parent or not is_fixed(model, parent)


def self_pairs(chains: Chains, rules: ContactRules) -> list[GeomPair]:
    """The pairs that are not adjacent and pass the model's filters, or that `rules` enable."""
    model = chains.model
    excluded = {frozenset(divmod(int(code), 1 << 16)) for code in model.exclude_signature}
    listed = {frozenset(pair) for pair in zip(model.pair_geom1.tolist(), model.pair_geom2.tolist())}
    pairs = []
    for a, b in combinations(colliding_geoms(model), 2):
        bodies = model.geom_bodyid[[a, b]].tolist()
        if not any(chains.between(*bodies)):
            continue
        allowed = masks_meet(model, a, b) and frozenset(bodies) not in excluded
        forced = frozenset((a, b)) in listed or frozenset(bodies) in rules.enabled
        if forced or (allowed and not are_adjacent(chains, *bodies)):
            pairs.append((a, b))
    return pairs


class Touch(NamedTuple):
    """Two links that touch, and their signed distance in metres.

    `state` is "checked", "always" (not checked, since they touch in nearly every configuration) or
    "allowed" (not checked, because the SRDF or `ignore` says so).
    """

    link: str
    other: str
    distance: float
    state: str


def touches(model: mujoco.MjModel, q: np.ndarray, states: Mapping[GeomPair, str]) -> list[Touch]:
    """One entry for each pair of links that touch at q: checked pairs first, then by depth."""
    data, found = mujoco.MjData(model), []
    data.qpos[:] = q
    mujoco.mj_kinematics(model, data)
    for pair, state in states.items():
        if (distance := mujoco.mj_geomDistance(model, data, *pair, _TOUCHING, None)) <= 0.0:
            link, other = (model.body(model.geom_bodyid[geom]).name for geom in pair)
            found.append(Touch(link, other, distance, state))
    unique: dict[tuple[str, str], Touch] = {}
    for touch in sorted(found, key=lambda touch: (touch.state != "checked", touch.distance)):
        unique.setdefault((touch.link, touch.other), touch)
    return list(unique.values())


def usual_gaps(
    chains: Chains, pairs: Iterable[GeomPair], enabled: Container[frozenset[int]] = ()
) -> dict[GeomPair, float]:
    """For each pair that does not always touch, its usual gap: the median over free samples.

    Warns of a dropped pair that is sometimes free, or whose bodies the user has `enabled`.
    """
    model, data = chains.model, mujoco.MjData(chains.model)
    gaps: dict[GeomPair, float] = {}
    distances: dict[GeomPair, list[float]] = {}
    for pair in pairs:
        bodies = model.geom_bodyid[list(pair)]
        floats = any(joint.type == FREE for side in chains.between(*bodies) for joint in side)
        if floats or (model.body_mocapid[model.body_rootid[bodies]] >= 0).any():
            gaps[pair] = math.inf
        else:
            distances[pair] = []
    rng, watched = np.random.default_rng(0), list(distances)
    for sample in range(_SAMPLES):
        if sample == _FIRST_SAMPLES:
            watched = [pair for pair in watched if np.median(distances[pair]) < _NEAR]
        data.qpos[:] = _random_q(chains.joints, rng)
        mujoco.mj_kinematics(model, data)
        for pair in watched:
            distances[pair].append(mujoco.mj_geomDistance(model, data, *pair, 2.0, None))

    doubtful = set()
    for pair, seen in distances.items():
        free = [distance for distance in seen if distance > _TOUCHING]
        if len(free) > (1 - _ALWAYS) * len(seen):
            gaps[pair] = float(np.median(free))
        elif free or frozenset(model.geom_bodyid[list(pair)].tolist()) in enabled:
            doubtful.add(" with ".join(model.body(model.geom_bodyid[g]).name for g in pair))
    if doubtful:
        message = f"not kept apart, as they touch nearly everywhere: {choices(sorted(doubtful))}"
        warnings.warn(message, ModelWarning, stacklevel=5)
    return gaps


def _random_q(joints: Joints, rng: np.random.Generator) -> list[float]:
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
