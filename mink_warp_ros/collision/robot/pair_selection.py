"""Chooses what a scene checks: which pairs of geoms, and which geoms against obstacles."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import mujoco
import numpy as np

from glass_kernels import jit

from ...exceptions import MissingMeshes, NoCollisionShapes, choices
from ...model.files.packages import PathLike
from ...model.files.srdf_states import Srdf
from ...model.joints import FREE, Joints
from ...model.metadata import missing_collision_meshes
from .gap_sampling import measure, nearly_always_touch, usual_gaps
from .geom_cache import GeomCache, body_poses
from .link_shapes import GeomPair, can_be_checked, colliding_geoms, is_fixed_plane
from .model import Robot
from .motion_bounds import Chains
from .srdf import ContactRules, read_rules


class Touch(NamedTuple):
    """Two links that touch, and their signed distance in metres.

    `state` is "checked", "always" (not checked, since they touch in nearly every configuration) or
    "allowed" (not checked, because the SRDF or `ignore` says so).
    """

    link: str
    other: str
    distance: float
    state: str


class PairSelection:
    """The checks that are built into a scene. Most arguments are those of `CollisionScene`.

    Attributes:
        robot: The shapes, with the pairs that are kept apart and their median distances.
        protected_joints: The independent hinges and slides that change a checked distance.
        srdf: The root element of that file.
    """

    def __init__(
        self,
        model: mujoco.MjModel,
        srdf: Srdf | None,
        ignore: Iterable[Sequence[str]],
        xacro_args: Mapping[str, object] | None,
        package_dirs: Iterable[PathLike],
        has_obstacles: bool,
    ) -> None:
        require_meshes(model, range(model.nbody))
        chains = Chains(Joints(model))
        geoms = colliding_geoms(model)
        moving = [geom for geom in geoms if chains.between(model.geom_bodyid[geom], 0)[0]]
        if not moving:
            raise NoCollisionShapes(
                "no moving link has a collision shape, so nothing could be protected"
            )
        rules = read_rules(model, ignore, srdf, xacro_args, package_dirs)
        self.srdf = rules.srdf
        exposed = [geom for geom in moving if model.geom_bodyid[geom] not in rules.exempt]
        candidates = _self_pairs(chains, geoms, rules)
        wanted = [p for p in candidates if not rules.allows(*model.geom_bodyid[list(p)].tolist())]
        others = [geom for geom in geoms if geom in exposed or can_be_checked(model, geom)]
        links, distances = jit.remembered(_fit_and_measure, chains, moving, others, wanted)
        gaps = usual_gaps(links, distances, rules.enabled)
        if not gaps and not exposed:
            raise NoCollisionShapes(
                f"{srdf} disables every moving link, so nothing could be protected"
            )
        # Why each pair is not checked, as `Touch.state` reports it.
        self._states = dict.fromkeys(candidates, "allowed") | dict.fromkeys(wanted, "always")
        self._states |= dict.fromkeys(gaps, "allowed")  # if `allow` has since exempted them

        checks = [*gaps, *((geom,) for geom in exposed if has_obstacles)]
        joints = {joint for geoms in checks for joint in chains.affecting(*geoms) if joint.ratio}
        leaders = {(joint.leader or joint).id for joint in joints if joint.is_scalar}
        self.protected_joints = tuple(chains.joints[i].name for i in sorted(leaders))

        moving = [geom for geom in moving if geom in others and has_obstacles]
        self.robot = Robot(links, gaps, others, moving, rules.exempt)

    @property
    def always_touching(self) -> list[tuple[str, str]]:
        """The names of the links with geoms that are not checked, as they nearly always touch."""
        model = self.robot.model
        names = [model.body(body).name or f"#{body}" for body in model.geom_bodyid]
        left_out = [pair for pair, state in self._states.items() if state == "always"]
        return list(dict.fromkeys((names[a], names[b]) for a, b in left_out))

    def touching(self, q: np.ndarray, checked: Iterable[GeomPair]) -> list[Touch]:
        """Returns the pairs of links that touch at q: those now `checked` first, then by depth."""
        links, model, found = self.robot.links, self.robot.model, []
        data = mujoco.MjData(model)
        data.qpos[:] = q
        mujoco.mj_kinematics(model, data)
        for pair, state in (self._states | dict.fromkeys(checked, "checked")).items():
            distance = mujoco.mj_geomDistance(model, data, *pair, 1e-3, None)
            if distance <= 0.0 and links.refine(*pair, body_poses(data)[None], np.zeros(1)) <= 0.0:
                link, other = (model.body(model.geom_bodyid[geom]).name for geom in pair)
                found.append(Touch(link, other, distance, state))
        unique: dict[tuple[str, str], Touch] = {}
        for touch in sorted(found, key=lambda touch: (touch.state != "checked", touch.distance)):
            unique.setdefault((touch.link, touch.other), touch)
        return list(unique.values())


def _fit_and_measure(
    chains: Chains, moving: list[int], geoms: list[int], wanted: Sequence[GeomPair]
) -> tuple[GeomCache, dict[GeomPair, np.ndarray]]:
    """Returns the fitted shapes of `geoms`, and each pair's distances in random configurations.

    A mesh's openings are covered, unless that makes it touch a link which its triangles do not.
    """
    links = GeomCache(chains, moving)
    distances = measure(links, wanted)
    stuck = [pair for pair in wanted if nearly_always_touch(links, pair, distances[pair])]
    doubtful = [pair for pair in stuck if any(map(links.is_open, pair))]
    opened = links.with_openings(geom for pair in doubtful for geom in pair)
    distances |= measure(opened, doubtful)
    freed = [pair for pair in doubtful if not nearly_always_touch(opened, pair, distances[pair])]
    links = links.with_openings(geom for pair in freed for geom in pair)
    for geom in geoms:
        if not is_fixed_plane(chains.model, geom):
            links[geom]  # Fitted now, it is remembered with the result.
    return links, distances


def require_meshes(model: mujoco.MjModel, bodies: Iterable[int]) -> None:
    """Refuses bodies whose collision meshes were not read."""
    names = {model.body(body).name for body in bodies}
    missing = {k: files for k, files in missing_collision_meshes(model).items() if k in names}
    if missing:
        raise MissingMeshes(
            f"collision meshes are missing for {choices(missing)} (the first is "
            f"{next(iter(missing.values()))[0]}): say where they are with package_dirs"
        )


def may_collide(chains: Chains, a: int, b: int) -> bool:
    """Returns whether two geoms can move against each other, have matching contype and conaffinity,
    and are not adjacent: on a link and its parent, or on fingers that one joint closes."""
    model = chains.model
    kind, affinity, bodies = model.geom_contype, model.geom_conaffinity, model.geom_bodyid[[a, b]]
    first, second = chains.between(*bodies)
    if not (path := first + second) or not (kind[a] & affinity[b] or kind[b] & affinity[a]):
        return False
    if any(joint.type == FREE for joint in path) or len({*model.body_rootid[bodies]}) > 1:
        return True
    if first and second:
        return len({(joint.leader or joint).id for joint in path}) > 1
    return bool(model.body_parentid[max(bodies)] != min(bodies))


def _self_pairs(chains: Chains, geoms: list[int], rules: ContactRules) -> list[GeomPair]:
    """Returns the pairs that pass the model's filters and are not adjacent, or are enabled."""
    model = chains.model
    excluded = {frozenset(divmod(int(code), 1 << 16)) for code in model.exclude_signature}
    listed = {frozenset(pair) for pair in zip(model.pair_geom1.tolist(), model.pair_geom2.tolist())}
    pairs = []
    for a, b in combinations(geoms, 2):
        bodies = model.geom_bodyid[[a, b]].tolist()
        allowed = frozenset(bodies) not in excluded and may_collide(chains, a, b)
        forced = frozenset((a, b)) in listed or frozenset(bodies) in rules.enabled
        if allowed or (forced and any(chains.between(*bodies))):
            pairs.append((a, b))
    return pairs
