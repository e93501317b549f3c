"""Parts, pairs and obstacles as the tables that rolled loops walk through."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from glass_kernels import jit
from glass_kernels.jit import Scalar

from ..errors import ModelError
from ..model.frames import Frame
from ..model.kinematics import Kinematics, Vector
from ..parameter import Shared
from .fit import bounding_capsule
from .obstacles import Obstacle, Obstacles
from .pairs import GeomPair
from .routes import Routes
from .shapes import PLANE, enclose, is_fixed

MAX_PARTS = 512
MAX_PAIRS = 16_384
CORNERS_AT_ONCE = 4
FAR = 1e6
"""Metres that stand for no bound."""


class Records:
    """A table of rows of one width, which grows until a trace first reads it."""

    def __init__(self, width: int) -> None:
        self.width, self.rows = width, list[Sequence[float]]()
        self._shared: Shared | None = None

    def extend(self, rows: Iterable[Sequence[float]]) -> tuple[int, int]:
        """Append rows; returns the first one's index and their number."""
        first = len(self.rows)
        self.rows.extend(rows)
        return first, len(self.rows) - first

    def __getitem__(self, index: Scalar) -> list[Scalar]:
        if self._shared is None:
            self._shared = Shared(self.rows or [0.0] * self.width)
        start = jit.cast(index, jit.INT) * self.width
        return [self._shared[start + i] for i in range(self.width)]


class PartRecord(NamedTuple):
    """A part, as a trace reads it. Each span is a first row and a number of rows."""

    body: Scalar
    radius: Scalar
    capsules: Vector
    corners: Vector
    bound_radius: Scalar


class Layout:
    """The pairs in `gaps` (with their usual gaps), and `exposed` geoms against named obstacles.

    A route is the list of levers for one distance: first those of the pairs, then those of each
    part against anything fixed.
    """

    def __init__(
        self,
        routes: Routes,
        gaps: Mapping[GeomPair, float],
        exposed: Sequence[int] = (),
        max_obstacles: int = 0,
    ) -> None:
        self.joints, model = routes.joints, routes.model
        geoms = sorted({*exposed, *(geom for pair in gaps for geom in pair)})
        if len(geoms) > MAX_PARTS or len(gaps) > MAX_PAIRS:
            raise ModelError(
                f"there are {len(geoms)} collision geoms in {len(gaps)} pairs; "
                f"the limits are {MAX_PARTS} and {MAX_PAIRS}"
            )
        planes = [
            geom
            for geom in geoms
            if model.geom_type[geom] == PLANE and is_fixed(model, model.geom_bodyid[geom])
        ]
        index = {geom: i for i, geom in enumerate(g for g in geoms if g not in planes)}
        self.parts = [enclose(model, geom) for geom in index]

        self.capsules, self.corners, self._parts = Records(7), Records(3), Records(7)
        self.bounds = []
        for part in self.parts:
            rows = np.array([(*c.start, *c.end, c.radius) for c in part.capsules])
            self.bounds.append(bounding_capsule(rows[:, :6], rows[:, 6]))
            count = -(-len(part.corners) // CORNERS_AT_ONCE) * CORNERS_AT_ONCE
            corners = np.resize(part.corners, (count, 3))
            spans = (*self.capsules.extend(rows), *self.corners.extend(corners))
            self._parts.extend([(part.body, part.radius, *spans, self.bounds[-1][6])])

        # The closest come first, so that a search for the least distance can skip most others.
        among_parts = sorted((p for p in gaps if not set(p) & set(planes)), key=gaps.__getitem__)
        self.pairs, self.levers, self.routes = Records(3), Records(2), Records(2)
        self.pairs.extend((index[a], index[b], min(gaps[a, b], FAR)) for a, b in among_parts)
        ends = [[self.parts[index[geom]] for geom in pair] for pair in among_parts]
        for parts in ends + [[part] for part in self.parts]:
            self.routes.extend([self.levers.extend(routes.levers(*parts).items())])

        self.exposed = Records(2)
        rest = Kinematics(self.joints, model.qpos0.tolist())

        def span(rows: Iterable[tuple[int, float]]) -> range:
            first, count = self.exposed.extend((index[g], min(gap, FAR)) for g, gap in rows)
            return range(first, first + count)

        def fixed(plane: int) -> tuple[Obstacle, range]:
            place: Any = model.geom_bodyid, model.geom_pos, model.geom_quat
            pose = rest.pose(Frame(*(column[plane].tolist() for column in place))).wxyz_xyz()
            partners = ((sum(pair) - plane, gap) for pair, gap in gaps.items() if plane in pair)
            return Obstacle("plane", tuple(pose), ()), span(partners)

        self.obstacles = Obstacles(
            [fixed(plane) for plane in planes], span((g, FAR) for g in exposed), max_obstacles
        )

    @property
    def slots(self) -> int:
        """How many distances there can be: of the pairs, then of each obstacle to each part."""
        return len(self.pairs.rows) + self.obstacles.rows * len(self.parts)

    def names(self, slot: int) -> tuple[str, str]:
        """The link, and the other link or the obstacle, whose distance has that slot."""
        links = [self.joints.model.body(part.body).name for part in self.parts]
        if slot < len(self.pairs.rows):
            a, b, _ = self.pairs.rows[slot]
            return links[int(a)], links[int(b)]
        row, part = divmod(slot - len(self.pairs.rows), len(links))
        return links[part], self.obstacles.name_at(row) or self.joints.model.body(0).name

    def part(self, index: Scalar) -> PartRecord:
        """In a trace: one part."""
        x = self._parts[index]
        return PartRecord(x[0], x[1], x[2:4], x[4:6], x[6])
