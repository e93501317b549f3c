"""Parts, pairs and obstacles as the tables that rolled loops walk through."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from glass_kernels import jit
from glass_kernels.jit import Scalar

from ..exceptions import ModelError
from ..model.frames import Frame
from ..model.kinematics import Kinematics, Vector
from ..parameter import Shared
from .fit import bounding_capsule
from .obstacles import Obstacle, Obstacles, Solid
from .pairs import GeomPair
from .routes import Routes
from .shapes import PLANE, enclose, is_fixed

MAX_DISTANCES = 50_000
"""Pairs of parts, and of a part and an obstacle. A kernel keeps one number each on its stack."""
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


class Pair(NamedTuple):
    """Two things to keep apart. All of it is the same in every lane."""

    part: Scalar
    other: Scalar | Solid  # a part, or an obstacle
    slot: Scalar
    route: Scalar
    bodies: tuple[Scalar, Scalar]  # the normal points to the first; an obstacle's is 0
    usual_gap: Scalar

    def margin(self, wanted: Scalar) -> Scalar:
        """The margin for this pair: links that are built close keep half of their usual gap."""
        return jit.minimum(wanted, 0.5 * self.usual_gap)


def over(span: Vector, body: Callable[[Scalar, Any], Any], state: Any) -> Any:
    """`jit.loop` over the rows of a span."""
    first = jit.cast(span[0], jit.INT)
    return jit.loop(span[1], lambda i, state: body(first + i, state), state)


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
        planes = [
            geom
            for geom in geoms
            if model.geom_type[geom] == PLANE and is_fixed(model, model.geom_bodyid[geom])
        ]
        distances = len(gaps) + (len(planes) + max_obstacles) * len(geoms)
        if distances > MAX_DISTANCES:
            raise ModelError(
                f"{len(geoms)} collision geoms and room for {max_obstacles} obstacles make "
                f"{distances} pairs; the limit is {MAX_DISTANCES}"
            )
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

    def fold(
        self,
        state: Any,
        visit: Callable[[Any, Pair], Any],
        moved_by: Collection[int] | None = None,
    ) -> Any:
        """In a trace: ``state = visit(state, pair)`` for all pairs, or those the dofs move."""
        among_parts = len(self.pairs.rows)
        if moved_by is not None:
            visit = self._where_moved(visit, moved_by)

        def of_parts(i: Scalar, state: Any) -> Any:
            a, b, usual_gap = self.pairs[i]
            return visit(state, Pair(a, b, i, i, (self.part(a).body, self.part(b).body), usual_gap))

        def of_obstacle(row: Scalar, state: Any) -> Any:
            solid = self.obstacles.solid(row)

            def of_part(i: Scalar, state: Any) -> Any:
                a, usual_gap = self.exposed[i]
                route = among_parts + jit.cast(a, jit.INT)
                slot, bodies = route + row * len(self.parts), (self.part(a).body, 0.0)
                return visit(state, Pair(a, solid, slot, route, bodies, usual_gap))

            return over((solid.first, solid.count), of_part, state)

        if among_parts:
            state = jit.loop(among_parts, of_parts, state)
        if self.obstacles.rows:
            state = jit.loop(self.obstacles.used, of_obstacle, state)
        return state

    def _where_moved(
        self, visit: Callable[[Any, Pair], Any], dofs: Collection[int]
    ) -> Callable[[Any, Pair], Any]:
        moves = Records(1)
        for first, count in self.routes.rows:
            levers = self.levers.rows[int(first) : int(first + count)]
            moves.extend([(float(any(dof in dofs for dof, _ in levers)),)])

        def if_moved(state: Any, pair: Pair) -> Any:
            return jit.branch(moves[pair.route][0] != 0.0, lambda: visit(state, pair), state)

        return if_moved

    def part(self, index: Scalar) -> PartRecord:
        """In a trace: one part."""
        x = self._parts[index]
        return PartRecord(x[0], x[1], x[2:4], x[4:6], x[6])
