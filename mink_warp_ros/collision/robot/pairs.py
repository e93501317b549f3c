"""Lists the pairs of geoms that could collide, by the model's filters and its adjacent links."""

from collections.abc import Iterable, Sized
from itertools import combinations

import mujoco

from ...exceptions import MissingMeshes, ModelError, choices
from ...model.joints import FREE
from ...model.metadata import missing_collision_meshes
from .gap_sampling import GeomPair
from .motion_bounds import Chains
from .srdf import ContactRules

MAX_GEOMS = 256


def require_meshes(model: mujoco.MjModel, bodies: Iterable[int]) -> None:
    """Refuses bodies whose collision meshes were not read."""
    names = {model.body(body).name for body in bodies}
    missing = {k: files for k, files in missing_collision_meshes(model).items() if k in names}
    if missing:
        raise MissingMeshes(
            f"collision meshes are missing for {choices(missing)} (the first is "
            f"{next(iter(missing.values()))[0]}): say where they are with package_dirs"
        )


def require_few(geoms: Sized) -> None:
    """Refuses more geoms than `MAX_GEOMS`, before any work on their pairs."""
    if len(geoms) > MAX_GEOMS:
        raise ModelError(f"there are {len(geoms)} collision geoms; the limit is {MAX_GEOMS}")


def colliding_geoms(model: mujoco.MjModel) -> list[int]:
    """Returns the ids of the geoms that MuJoCo would collide with something."""
    paired = {*model.pair_geom1.tolist(), *model.pair_geom2.tolist()}
    masks = model.geom_contype | model.geom_conaffinity
    geoms = [geom for geom in range(model.ngeom) if masks[geom] or geom in paired]
    require_few(geoms)
    return geoms


def masks_meet(model: mujoco.MjModel, a: int, b: int) -> bool:
    """Returns whether the contype of either geom meets the conaffinity of the other."""
    kind, affinity = model.geom_contype, model.geom_conaffinity
    return bool(kind[a] & affinity[b] or kind[b] & affinity[a])


def are_adjacent(chains: Chains, a: int, b: int) -> bool:
    """Returns whether two bodies are a link and its parent, or fingers that one joint closes."""
    model, (first, second) = chains.model, chains.between(a, b)
    path = first + second
    if any(joint.type == FREE for joint in path) or model.body_rootid[a] != model.body_rootid[b]:
        return False
    if first and second:
        return len({(joint.leader or joint).id for joint in path}) == 1
    return bool(model.body_parentid[max(a, b)] == min(a, b))


def self_pairs(chains: Chains, rules: ContactRules) -> list[GeomPair]:
    """Returns the pairs that pass the model's filters and are not adjacent, or are enabled."""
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
