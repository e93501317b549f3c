"""A robot's shapes and the distances to check, as tables for the loops of a kernel."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from glass_kernels import jit
from glass_kernels.jit import Scalar

from ..model.frames import find_frame
from ..model.kinematics import Kinematics, Vector
from ..parameter import Shared
from .chains import Chains
from .fit import bounding_capsule
from .obstacles import Solid
from .pairs import GeomPair
from .shapes import PLANE, enclose, is_fixed
from .world import World

CORNERS_AT_ONCE = 4
_MOST_SLOTS = 50_000  # obstacle distances that a kernel remembers; more obstacles share slots
_FAR = 1e6  # metres; the usual gap of a pair that has none


class RowTable:
    """Rows of one width, which must all be added before a trace reads one."""

    def __init__(self, width: int) -> None:
        self.width, self.rows = width, list[Sequence[float]]()
        self._shared: Shared | None = None

    def extend(self, rows: Iterable[Sequence[float]]) -> tuple[int, int]:
        """Append rows. Returns their span: the first one's index, and their number."""
        first = len(self.rows)
        self.rows.extend(rows)
        return first, len(self.rows) - first

    def __getitem__(self, index: Scalar) -> list[Scalar]:
        if self._shared is None:
            self._shared = Shared(self.rows or [0.0] * self.width)
        start = jit.cast(index, jit.INT) * self.width
        return [self._shared[start + i] for i in range(self.width)]


class PartRow(NamedTuple):
    """A `Part` in a trace. `capsules` and `corners` are spans of those tables."""

    body: Scalar
    radius: Scalar
    capsules: Vector
    corners: Vector
    bound_radius: Scalar


class Check(NamedTuple):
    """A part, and another part or (where `other` is -1) any number of obstacles."""

    part: Scalar
    other: Scalar
    usual_gap: Scalar  # metres
    levers: Vector  # a span

    def margin(self, wanted: Scalar) -> Scalar:
        """The margin of this check: links that are built close keep half of their usual gap."""
        return jit.minimum(wanted, 0.5 * self.usual_gap)


class Pair(NamedTuple):
    """One distance of check number `index`. It is the same pair in every lane."""

    index: Scalar
    check: Check
    slot: Scalar  # where `PairTables.new_slots` keeps its distance
    solid: Solid | None = None  # the obstacle, if it is one
    row: Scalar = 0.0  # and its row in the world

    def remember(self, slots: jit.Scratch, distance: Scalar) -> None:
        """Keep its distance. Obstacles may share a slot, which then holds the least of theirs."""
        slots[self.slot] = jit.minimum(slots[self.slot], distance) if self.solid else distance


def loop_over(span: Vector, body: Callable[[Scalar, Any], Any], state: Any) -> Any:
    """`jit.loop` over the rows of a span."""
    first = jit.cast(span[0], jit.INT)
    return jit.loop(span[1], lambda i, state: body(first + i, state), state)


class PairTables:
    """Checks for the pairs in `gaps` (with their usual gaps), and for `exposed` geoms.

    `world` holds the present `World`, which starts with only the model's own fixed planes.
    `obstacle_checks` are those of the `exposed` geoms. `obstacles` is how many to expect.
    """

    def __init__(
        self,
        chains: Chains,
        gaps: Mapping[GeomPair, float],
        exposed: Sequence[int] = (),
        obstacles: int = 0,
    ) -> None:
        self.joints, model = chains.joints, chains.model
        geoms, bodies = sorted({*exposed, *(g for pair in gaps for g in pair)}), model.geom_bodyid
        planes = [g for g in geoms if model.geom_type[g] == PLANE and is_fixed(model, bodies[g])]
        index = {geom: i for i, geom in enumerate(g for g in geoms if g not in planes)}
        self.parts = [enclose(model, geom) for geom in index]

        self.capsules, self.corners, self._parts = RowTable(7), RowTable(3), RowTable(7)
        self.bounds = []
        for part in self.parts:
            rows = np.array([(*c.start, *c.end, c.radius) for c in part.capsules])
            self.bounds.append(bounding_capsule(rows[:, :6], rows[:, 6]))
            count = -(-len(part.corners) // CORNERS_AT_ONCE) * CORNERS_AT_ONCE
            corners = np.resize(part.corners, (count, 3))
            spans = (*self.capsules.extend(rows), *self.corners.extend(corners))
            self._parts.extend([(part.body, part.radius, *spans, self.bounds[-1][6])])

        self.checks, self.levers = RowTable(5), RowTable(2)

        def add_checks(entries: Iterable[tuple[Sequence[int], float]]) -> range:
            first = len(self.checks.rows)
            for ends, gap in entries:
                parts = [index[geom] for geom in ends if geom in index]
                levers = self.levers.extend(chains.levers(*(self.parts[i] for i in parts)).items())
                self.checks.extend([(*[*parts, -1][:2], min(gap, _FAR), *levers)])
            return range(first, len(self.checks.rows))

        # The closest come first, so that a search for the least distance can skip most others.
        by_gap = sorted(gaps.items(), key=lambda entry: entry[1])
        self._self_checks = add_checks(entry for entry in by_gap if index.keys() >= {*entry[0]})
        world, rest = World(), Kinematics(self.joints, model.qpos0.tolist())
        for plane in planes:
            solid = Solid(rest.pose(find_frame(model, plane, "geom")), is_plane=True)
            checks = add_checks(entry for entry in gaps.items() if plane in entry[0])
            world = world.put(plane, None, solid.row(), checks)
        self.obstacle_checks = add_checks(([geom], _FAR) for geom in exposed)
        self.world, self._planes = jit.Tables(world), len(planes)
        self._banks = max(1, min(obstacles, _MOST_SLOTS // (len(exposed) or 1)))  # of slots

    def names(self, world: World, index: int, row: int) -> tuple[str, str]:
        """The link of a `Pair`, and its other link or its obstacle."""
        body = self.joints.model.body
        a, b = (body(self.parts[int(i)].body).name for i in self.checks.rows[index][:2])
        key = b if index in self._self_checks else list(world.obstacles)[row]
        return a, key if isinstance(key, str) else body(0).name

    def part(self, index: Scalar) -> PartRow:
        """In a trace: one part."""
        x = self._parts[index]
        return PartRow(x[0], x[1], x[2:4], x[4:6], x[6])

    def check(self, index: Scalar) -> Check:
        """In a trace: one check."""
        x = self.checks[index]
        return Check(x[0], x[1], x[2], x[3:])

    def new_slots(self) -> jit.Scratch:
        """In a trace: the slots for `Pair.remember`. Those of obstacles start at infinity."""
        first, width, more = len(self.checks.rows), len(self.obstacle_checks), self._banks - 1
        slots, count = jit.Scratch(first + more * width), self.world.table("counts", jit.INT)[0]
        used = first + jit.select(count < more, count, more) * width
        links = len(self._self_checks)
        jit.loop(used - links, lambda i, _: slots.__setitem__(links + i, math.inf), None)
        return slots

    def fold(
        self, state: Any, visit: Callable[[Any, Pair], Any], dofs: Collection[int] | None = None
    ) -> Any:
        """In a trace: ``state = visit(state, pair)`` for all pairs, or those that `dofs` move."""
        moves, spans = RowTable(1), self.world.table("spans", jit.INT)
        for *_, first, count in self.checks.rows if dofs is not None else ():
            levers = self.levers.rows[int(first) : int(first + count)]
            moves.extend([(any(dof in (dofs or ()) for dof, _ in levers),)])

        def one(i: Scalar, state: Any, offset: Scalar = 0, *obstacle: Any) -> Any:
            pair = Pair(i, self.check(i), i + offset, *obstacle)
            return jit.branch(dofs is None or moves[i][0] != 0.0, lambda: visit(state, pair), state)

        def of_obstacle(row: Scalar, state: Any) -> Any:
            solid, span = Solid.read(self.world, row), (spans[2 * row], spans[2 * row + 1])
            added = jit.select(row < self._planes, 0, row - self._planes)
            offset = (added - added // self._banks * self._banks) * len(self.obstacle_checks)
            return loop_over(span, lambda i, state: one(i, state, offset, solid, row), state)

        if self._self_checks:
            state = jit.loop(len(self._self_checks), one, state)
        if len(self.checks.rows) > len(self._self_checks):
            state = jit.loop(self.world.table("counts", jit.INT)[0], of_obstacle, state)
        return state
