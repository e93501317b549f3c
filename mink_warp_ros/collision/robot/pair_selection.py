"""Chooses what a scene checks: which pairs of geoms, and which geoms against obstacles."""

from collections.abc import Iterable, Mapping, Sequence

import mujoco
import numpy as np

from glass_kernels import jit

from ...exceptions import NoCollisionShapes
from ...model.files.packages import PathLike
from ...model.joints import Joints
from . import pairs
from .concave_distance import ConcaveGeomCache
from .gap_sampling import GeomPair, Touch, measure, nearly_always_touch, touches, usual_gaps
from .link_shapes import can_be_checked, is_fixed_plane
from .model import Robot
from .motion_bounds import Chains
from .srdf import read_rules


class PairSelection:
    """The checks that are built into a scene. Most arguments are those of `CollisionScene`.

    Attributes:
        robot: The shapes, with the pairs that are kept apart and their median distances.
        protected_joints: The independent hinges and slides that change a checked distance.

    Raises:
        MissingMeshes: A collision mesh of the model was not read.
        NoCollisionShapes: There is nothing to check.
    """

    def __init__(
        self,
        model: mujoco.MjModel,
        srdf: PathLike | None,
        ignore: Iterable[Sequence[str]],
        xacro_args: Mapping[str, object] | None,
        package_dirs: Iterable[PathLike],
        has_obstacles: bool,
    ) -> None:
        pairs.require_meshes(model, range(model.nbody))
        chains = Chains(Joints(model))
        geoms = pairs.colliding_geoms(model)
        moving = [geom for geom in geoms if chains.between(model.geom_bodyid[geom], 0)[0]]
        if not moving:
            raise NoCollisionShapes(
                "no moving link has a collision shape, so nothing could be protected"
            )
        rules = read_rules(model, ignore, srdf, xacro_args, package_dirs)
        exposed = [geom for geom in moving if model.geom_bodyid[geom] not in rules.exempt]
        candidates = pairs.self_pairs(chains, rules)
        wanted = [p for p in candidates if not rules.allows(*model.geom_bodyid[list(p)].tolist())]
        others = [geom for geom in geoms if geom in exposed or can_be_checked(model, geom)]
        links, distances = jit.remembered(_fit_and_measure, chains, others, wanted)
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
        self.robot = Robot(chains, gaps, others, moving, rules.exempt, links)

    @property
    def always_touching(self) -> list[tuple[str, str]]:
        """The names of the links with geoms that are not checked, as they nearly always touch."""
        model = self.robot.model
        names = [model.body(body).name or f"#{body}" for body in model.geom_bodyid]
        left_out = [pair for pair, state in self._states.items() if state == "always"]
        return list(dict.fromkeys((names[a], names[b]) for a, b in left_out))

    def touching(self, q: np.ndarray, checked: Iterable[GeomPair]) -> list[Touch]:
        """Returns the pairs of links that touch at q, given the geom pairs now `checked`."""
        states = self._states | dict.fromkeys(checked, "checked")
        return touches(self.robot.links, q, states)


def _fit_and_measure(
    chains: Chains, geoms: Sequence[int], wanted: Sequence[GeomPair]
) -> tuple[ConcaveGeomCache, dict[GeomPair, np.ndarray]]:
    """Returns the fitted shapes of `geoms`, and each pair's distances in random configurations.

    A mesh's openings are covered, unless that makes it touch a link which its triangles do not.
    """
    links = ConcaveGeomCache(chains)
    distances = measure(links, wanted)
    stuck = [pair for pair in wanted if nearly_always_touch(links, pair, distances[pair])]
    doubtful = [pair for pair in stuck if any(map(links.is_open, pair))]
    opened = links.with_openings(geom for pair in doubtful for geom in pair)
    distances |= measure(opened, doubtful)
    freed = [pair for pair in doubtful if not nearly_always_touch(opened, pair, distances[pair])]
    links = links.with_openings(geom for pair in freed for geom in pair)
    links.build(geom for geom in geoms if not is_fixed_plane(chains.model, geom))
    return links, distances
