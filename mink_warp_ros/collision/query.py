"""In a trace: every question that a solver or the node asks about collisions."""

import math
from collections.abc import Collection

from glass_kernels import jit
from glass_kernels.jit import Scalar

from ..model.kinematics import Kinematics, Vector
from .contacts import Contact, binding_contacts
from .distances import Distances
from .sweep import free_fraction
from .tables import Pair, PairTables


class CollisionQuery:
    """The robot at one configuration, in the `World` that the launch has bound.

    Args:
        margin: In metres. By default, the world's.
        moved_by: Consider only the pairs that these dofs can move.
        depths: Whether to measure penetrations. Without, they may be overstated, at less cost.
    """

    def __init__(
        self,
        tables: PairTables,
        kinematics: Kinematics,
        margin: Scalar = None,
        moved_by: Collection[int] | None = None,
        depths: bool = True,
    ) -> None:
        if margin is None:
            margin = jit.cast(tables.world.table("margin", jit.FLOAT64)[0], jit.precision())
        self.margin, self._distances = margin, Distances(tables, kinematics, moved_by, depths)
        self._known: jit.Scratch | None = None  # what `contacts` measured, for `free_fraction`

    def nearest(self, within: Scalar = math.inf, stretched: bool = False) -> Vector:
        """The least distance and its `Pair`'s index and row, or `within` and -1 if none is less.

        A small `within` saves most of the work. `stretched` is as in `CollisionScene.clearance`.
        """

        def visit(least: Vector, pair: Pair) -> Vector:
            stretch = self.margin / pair.check.margin(self.margin) if stretched else 1.0
            distance = self._distances.gap(pair, least[0] / stretch).distance
            nearer = distance < least[0] / stretch
            return jit.choose(nearer, (distance * stretch, pair.index, pair.row), least)

        least = self._distances.fold((within + 0.0, -1.0, 0.0), visit)
        return jit.choose(self._distances.finite, least, (math.nan, -1.0, 0.0))

    def is_free(self, margins: Scalar = 0.0) -> Scalar:
        """Whether every pair is at least `margins` times its own margin apart. NaN is not free."""
        return self.nearest(margins * self.margin, stretched=True)[0] >= margins * self.margin

    def contacts(self, count: int, within: Scalar) -> list[Contact]:
        """The `count` most binding contacts that are less than `within` beyond their margins."""
        self._known = self._distances.tables.new_slots()
        return binding_contacts(self._distances, count, self.margin, within, self._known)

    def free_fraction(self, step: Vector) -> Scalar:
        """How much of a straight step of nv entries is free, as `sweep` defines it: 0 to 1."""
        return free_fraction(self._distances, step, self.margin, self._known)

    def is_edge_free(self, step: Vector) -> Scalar:
        """Whether the whole step is."""
        return self.free_fraction(step) >= 1.0
