"""The part of a scene that no edit changes: the robot's shapes, and the pairs built into it."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Any

from glass_kernels import jit

from ...model.frames import find_frame
from ...model.kinematics import Kinematics
from .distance_grids import DistanceGrids, measure_grids
from .gap_sampling import GeomPair, measure, usual_gaps
from .geom_cache import GeomCache, is_scenery, joined
from .link_shapes import is_fixed_plane
from .motion_bounds import Chains

MOST_HELD = 32
"""The most attachments in a scene. Kernels keep room for the poses of that many."""

_SPARE_SLOTS = 32


class Robot:
    """The geoms of the pairs in `gaps` (with their usual gaps), and any `others`.

    Args:
        exposed: The geoms that are checked against obstacles.
        exempt: The bodies that may touch any obstacle, unless a rule says otherwise.
        links: A scene's shapes. Without them, meshes are their hulls, and nothing can be held.
    """

    def __init__(
        self,
        chains: Chains,
        gaps: Mapping[GeomPair, float],
        others: Sequence[int] = (),
        exposed: Collection[int] = (),
        exempt: Collection[int] = (),
        links: GeomCache | None = None,
    ) -> None:
        self.chains, self.joints, self.model = chains, chains.joints, chains.model
        self.gaps, self.exposed, self.exempt, model = gaps, exposed, exempt, chains.model
        geoms = sorted({*others, *(g for pair in gaps for g in pair)})
        planes = [g for g in geoms if is_fixed_plane(model, g)]
        self.rest = Kinematics(self.joints, model.qpos0.tolist())
        self.planes = {g: self.rest.pose(find_frame(model, g, "geom")) for g in planes}
        """The model's own fixed planes, which count as obstacles."""
        self.numbers = {geom: i for i, geom in enumerate(g for g in geoms if g not in planes)}
        self.links = links or GeomCache(chains)
        shapes = self.links.build(self.numbers)
        self.parts = [shape.part for shape in shapes]
        self.geometries, self.capsules = joined(shapes)

        is_scene = links is not None
        self.most_held = MOST_HELD if is_scene else 0
        self.anchors = sorted({self.anchor(b) for b in range(model.nbody)} if is_scene else ())
        """The bodies whose poses place whatever is held."""
        self.slots = len(gaps) + len(exposed) + (_SPARE_SLOTS if is_scene else 1)
        """How many checks' distances a kernel remembers. Any further checks share the last."""
        self.recent = dict[Any, Any]()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"recent": {}}

    def __fingerprint__(self) -> dict[str, Any]:
        """All but what edits of the scene add to."""
        return vars(self) | {"recent": None, "grids": None}

    @cached_property
    def grids(self) -> DistanceGrids:
        """They are measured when they are first needed."""
        numbers = self.numbers
        gaps = {
            (numbers[a], numbers[b]): x for (a, b), x in self.gaps.items() if {a, b} <= {*numbers}
        }
        return jit.remembered(measure_grids, self.chains, self.parts, gaps)

    def usual_gaps(self, pairs: Sequence[GeomPair]) -> dict[GeomPair, float]:
        """The usual gaps of those of some further pairs that do not nearly always touch."""
        return usual_gaps(self.links, measure(self.links, pairs))

    def ordered(self, a: int, b: int) -> tuple[int, int]:
        """Two movers in the order in which to measure them. The second is taken piece by piece.

        That is the scenery, or else the coarser of two concave links.
        """
        if not (0 <= a < len(self.parts) and 0 <= b < len(self.parts)):
            return a, b
        first, second = self.geometries[a], self.geometries[b]
        if is_scenery(first) or is_scenery(second):
            return (b, a) if is_scenery(first) else (a, b)
        return (b, a) if self.parts[a].body and 0 < len(first.faces) < len(second.faces) else (a, b)

    def anchor(self, body: int) -> int:
        """The first of the bodies that are welded to this one."""
        model = self.model
        while body and not model.body_jntnum[body] and model.body_mocapid[body] < 0:
            body = model.body_parentid[body]
        return int(body)

    def dof_words(self, dofs: Collection[int]) -> list[int]:
        """A set of dofs as bits, 30 to a word."""
        bits = sum(1 << int(dof) for dof in set(dofs))
        return [bits >> first & (2**30 - 1) for first in range(0, self.model.nv + 1, 30)]
