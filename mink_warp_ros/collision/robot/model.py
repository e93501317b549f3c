"""The part of a scene that no edit changes: the robot's shapes, and the pairs that it checks."""

import math
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Any

from glass_kernels import jit

from ...model.frames import find_frame
from ...model.kinematics import Kinematics
from .distance_grids import DistanceGrids, measure_grids
from .gap_sampling import GeomPair
from .geom_cache import GeomCache, is_scenery, joined
from .link_shapes import is_fixed_plane
from .motion_bounds import Chains

MOST_HELD = 32
"""The most attachments in a scene. Kernels reserve memory for the poses of that many."""

_SPARE_SLOTS = 32  # see `Robot.slots`; these are for the checks that edits add


class Robot:
    """The collision model of a robot. Its geoms become `parts`, numbered as in `numbers`.

    Args:
        gaps: The pairs of geoms that are kept apart, each with its *usual gap*: the median distance
            over random configurations, in metres.
        others: More geoms to include.
        exposed: The geoms that are checked against obstacles.
        exempt: The bodies that may touch any obstacle, unless a rule says otherwise.
        links: A scene's shapes. Without them, meshes are their hulls, and nothing can be attached.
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
        self.gaps, self.exposed, self.exempt = gaps, exposed, exempt
        model = chains.model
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
        """The bodies whose poses place any attached obstacle: see `anchor`."""
        # Rounded up, so that scenes with slightly different pairs share their compiled kernels.
        self.slots = 64 * math.ceil((len(gaps) + len(exposed) + _SPARE_SLOTS) / 64)
        """How many checks' distances a kernel remembers. Any further checks share the last."""
        self.recent = dict[Any, Any]()  # the caches of `snapshot/pair_table.py`

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"recent": {}}

    def __fingerprint__(self) -> dict[str, Any]:
        """Returns what kernels are traced from: everything but the caches."""
        return vars(self) | {"recent": None, "grids": None}

    @cached_property
    def grids(self) -> DistanceGrids:
        """The distance grids of close links, which are measured when they are first needed."""
        numbers = self.numbers
        gaps = {
            (numbers[a], numbers[b]): x for (a, b), x in self.gaps.items() if {a, b} <= {*numbers}
        }
        return jit.remembered(measure_grids, self.chains, self.parts, gaps)

    def ordered(self, a: int, b: int) -> tuple[int, int]:
        """Returns the numbers of two moving shapes in the order in which to measure them.

        The second is searched triangle by triangle. That is the one that is a large fixed mesh, or
        else the coarser of two concave links.
        """
        if not (0 <= a < len(self.parts) and 0 <= b < len(self.parts)):
            return a, b
        first, second = self.geometries[a], self.geometries[b]
        if is_scenery(first) or is_scenery(second):
            return (b, a) if is_scenery(first) else (a, b)
        return (b, a) if self.parts[a].body and 0 < len(first.faces) < len(second.faces) else (a, b)

    def anchor(self, body: int) -> int:
        """Returns the first of the bodies that are welded to this one: the one with the joint."""
        model = self.model
        while body and not model.body_jntnum[body] and model.body_mocapid[body] < 0:
            body = model.body_parentid[body]
        return int(body)

    def dof_words(self, dofs: Collection[int]) -> list[int]:
        """Returns a set of dofs as a bit mask, in words of 30 bits."""
        bits = sum(1 << int(dof) for dof in set(dofs))
        return [bits >> first & (2**30 - 1) for first in range(0, self.model.nv + 1, 30)]
