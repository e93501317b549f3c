"""The part of a scene that no edit changes: the robot's shapes, and the pairs built into it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ..model.frames import find_frame
from ..model.kinematics import Kinematics
from . import geometry, meshes
from .chains import Chains
from .fit import bounding_capsule
from .geometry import UNKNOWN, Geometry
from .grids import Grids, measure_grids
from .pairs import GeomPair
from .records import FORM
from .shapes import MESH, PLANE, Part, enclose, is_fixed, triangles
from .store import Store

MOST_HELD = 32
"""The most attachments in a scene. Kernels keep room for the poses of that many."""

_SPARE_SLOTS = 32


class Robot:
    """The geoms of the pairs in `gaps` (with their usual gaps), and any `others`.

    Args:
        exposed: The geoms that are checked against obstacles.
        exempt: The bodies that may touch any obstacle, unless a rule says otherwise.
        is_scene: Whether it can hold things, and its meshes keep their hollows.
    """

    def __init__(
        self,
        chains: Chains,
        gaps: Mapping[GeomPair, float],
        others: Sequence[int] = (),
        exposed: Collection[int] = (),
        exempt: Collection[int] = (),
        is_scene: bool = False,
    ) -> None:
        self.chains, self.joints, self.model = chains, chains.joints, chains.model
        self.gaps, self.exposed, self.exempt, model = gaps, exposed, exempt, chains.model
        geoms, bodies = sorted({*others, *(g for pair in gaps for g in pair)}), model.geom_bodyid
        planes = [g for g in geoms if model.geom_type[g] == PLANE and is_fixed(model, bodies[g])]
        self.rest = Kinematics(self.joints, model.qpos0.tolist())
        self.planes = {g: self.rest.pose(find_frame(model, g, "geom")) for g in planes}
        """The model's own fixed planes, which count as obstacles."""
        self.numbers = {geom: i for i, geom in enumerate(g for g in geoms if g not in planes)}
        self.parts = [enclose(model, geom) for geom in self.numbers]

        self.geometries, self.bounds = list[Geometry](), list[list[float]]()
        capsules: list[list[float]] = []
        for geom, part in zip(self.numbers, self.parts):
            shape = None
            if is_scene and model.geom_type[geom] == MESH:
                shape = meshes.of_link(*triangles(model, geom), part.corners)
            rows = np.array([(*c.start, *c.end, c.radius, c.looseness) for c in part.capsules])
            if shape:  # The capsules were fitted to its hull, and may lie in a hollow.
                depths = np.array([meshes.depth_of(shape, x[:3], x[3:6]) for x in rows])
                rows[:, 7] = np.where(depths > 0.0, rows[:, 6] - depths, UNKNOWN)
            self.bounds.append([float(x) for x in bounding_capsule(rows[:, :6], rows[:, 6])])
            self.geometries.append(_as_link(part, shape, self.bounds[-1], len(capsules)))
            capsules += rows.tolist()
        self.capsules = np.array(capsules, np.float32).reshape(-1, 8)

        self.most_held = MOST_HELD if is_scene else 0
        self.anchors = sorted({self.anchor(b) for b in range(model.nbody)} if is_scene else ())
        """The bodies whose poses place whatever is held."""
        self.slots = len(gaps) + len(exposed) + (_SPARE_SLOTS if is_scene else 1)
        """How many checks' distances a kernel remembers. Any further checks share the last."""
        self.store, self.recent = Store(), dict[Any, Any]()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"recent": {}}

    @cached_property
    def grids(self) -> Grids:
        """They are measured when they are first needed."""
        numbers = self.numbers
        gaps = {
            (numbers[a], numbers[b]): x for (a, b), x in self.gaps.items() if {a, b} <= {*numbers}
        }
        return measure_grids(self.chains, self.parts, gaps)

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


def _as_link(part: Part, shape: Geometry | None, bound: list[float], capsule: int) -> Geometry:
    shape = shape or geometry.hull(part.corners, part.radius)
    row = FORM.write(
        shape.row.copy(),
        body=part.body,
        bound=[*bound, UNKNOWN],
        first_capsule=capsule,
        capsule_count=len(part.capsules),
        is_capsule=part.radius > 0.0,
        is_link=True,
    )
    return replace(shape, row=row)
