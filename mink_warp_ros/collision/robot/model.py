"""The part of a scene that no edit changes: the robot's shapes, and the pairs that it checks."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Any

import mujoco

from glass_kernels import jit

from ...model.frames import find_frame
from ...model.kinematics import Kinematics
from .distance_grids import DistanceGrids, measure_grids
from .geom_cache import GeomCache, is_scenery, joined
from .link_shapes import GeomPair, is_fixed_plane


class Robot:
    """The collision model of a robot. Its geoms become `parts`, numbered as in `numbers`.

    Args:
        gaps: The pairs of geoms that are kept apart, each with its *usual gap*: the median distance
            over random configurations, in metres.
        others: More geoms to include.
        exposed: The geoms that are checked against obstacles.
        exempt: The bodies that may touch any obstacle, unless a rule says otherwise.
    """

    def __init__(
        self,
        links: GeomCache,
        gaps: Mapping[GeomPair, float],
        others: Sequence[int] = (),
        exposed: Collection[int] = (),
        exempt: Collection[int] = (),
    ) -> None:
        self.links, self.chains, self.joints = links, links.chains, links.chains.joints
        self.gaps, self.exposed, self.exempt = gaps, exposed, exempt
        self.model = model = links.model
        geoms = sorted({*others, *(g for pair in gaps for g in pair)})
        planes = [g for g in geoms if is_fixed_plane(model, g)]
        self.rest = Kinematics(self.joints, model.qpos0.tolist())
        self.planes = {g: self.rest.pose(find_frame(model, g, "geom")) for g in planes}
        """The model's own fixed planes, which count as obstacles."""
        self.numbers = {geom: i for i, geom in enumerate(g for g in geoms if g not in planes)}
        shapes = [links[geom] for geom in self.numbers]
        self.parts = [shape.part for shape in shapes]
        self.geometries, self.capsules = joined(shapes)
        self._anchors = [_anchor(model, body) for body in range(model.nbody)]
        self.anchors = sorted(set(self._anchors))
        self.recent = dict[Any, Any]()  # the caches of `snapshot/pair_table.py`

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"recent": {}}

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
        return self._anchors[body]


def _anchor(model: mujoco.MjModel, body: int) -> int:
    while body and not model.body_jntnum[body] and model.body_mocapid[body] < 0:
        body = model.body_parentid[body]
    return int(body)
