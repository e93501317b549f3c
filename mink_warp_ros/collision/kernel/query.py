"""In a trace: every question that a solver or the node asks about collisions."""

import math
from collections.abc import Collection, Sequence

from glass_kernels import jit
from glass_kernels.jit import Scalar

from ...model.kinematics import Kinematics, Vector
from ..snapshot.snapshot import SceneTables
from .broad_phase import BroadPhase, Known, Pair
from .contacts import Contact, binding_contacts
from .curve_proof import Verdict, prove_piece
from .is_free import Clearances, Sieve, is_free
from .narrow_phase import HOLLOWS, Wanted, gap
from .rows import Row
from .swept import free_fraction


class CollisionQuery:
    """The robot at one configuration, in the `Snapshot` that the launch has bound.

    Args:
        margin: In metres, of the pairs that have none of their own. By default, the world's.
        moved_by: Consider only the pairs that these dofs can move. A table holds their bits.
        depths: Whether to measure penetrations. Without, their depths mean nothing, at less cost.
        world: Which of the batch's worlds it is in. By default, that of the kernel's row.
    """

    def __init__(
        self,
        tables: SceneTables,
        kinematics: Kinematics,
        margin: Scalar = None,
        moved_by: Collection[int] | jit.Table | None = None,
        depths: bool = True,
        world: Scalar = None,
    ) -> None:
        if margin is None:
            margin = jit.cast(tables.snapshots.table("margin", jit.FLOAT64)[0], jit.precision())
        self.margin, self._depths = margin, depths
        self._at = BroadPhase(tables, kinematics, margin, moved_by, world)
        self._known: Known | None = None  # what `contacts` measured, for `free_fraction`

    @property
    def broad_phase(self) -> BroadPhase:
        """Where the shapes are, for a question that no method here asks."""
        return self._at

    def nearest(
        self, within: Scalar = math.inf, stretched: Scalar = False, exact: Scalar = False
    ) -> Vector:
        """The least distance and the numbers of its two forms, or `within` and -1 if none is less.

        A small `within` saves most of the work. The flags are as in `CollisionScene.clearance`.
        """
        at = self._at

        def share_of(level: Scalar) -> Scalar:
            return jit.select(stretched, level / self.margin, 1.0)

        def of_check(least: Vector, check: Row) -> Vector:
            shares = share_of(at.narrowest_margin(check)), share_of(at.widest_margin(check))

            def cutoff(least: Vector) -> Scalar:
                return jit.maximum(least[0] * shares[0], least[0] * shares[1])

            def visit(least: Vector, pair: Pair) -> Vector:
                level = at.margin_of(pair)
                share = share_of(level)
                hollows = jit.select(exact, math.inf, level + HOLLOWS)
                wanted = Wanted(least[0] * share, hollows, self._depths)
                distance = gap(at, pair, wanted).distance
                found = distance / share, check.moving + 0.0, pair.other + 0.0
                return jit.choose(distance < wanted.cutoff, found, least)

            return at.near(check, least, cutoff, visit)[0]

        least = at.each_check((within + 0.0, -1.0, 0.0), of_check)
        return jit.choose(at.finite, least, (math.nan, -1.0, 0.0))

    def shares_of_margins(self) -> tuple[Scalar, Scalar]:
        """The least ratio of a pair's distance to its own margin, from 0 (it touches) up to 1.

        Also the sum over the checks of what their ratios lack of 1, unless the least is 0. Unlike
        the least, that still tells configurations apart if one pair is always near.
        """
        at = self._at

        def of_check(state: tuple[Scalar, Scalar], check: Row) -> tuple[Scalar, Scalar]:
            widest = at.widest_margin(check)

            def visit(share: Scalar, pair: Pair) -> Scalar:
                level = at.margin_of(pair)
                distance = gap(at, pair, Wanted(share * level, depths=False)).distance
                return jit.select(distance < share * level, distance / level, share)

            def cutoff(share: Scalar) -> Scalar:
                return jit.select(share > 0.0, share * widest, -math.inf)

            share = at.near(check, 1.0, cutoff, visit)[0]
            return jit.minimum(share, state[0]), state[1] + (1.0 - share)

        sieve = Sieve(at, Clearances(at, 1.0), least=0.0)
        state = jit.select(sieve.run(at.finite, jit.logical_not), 1.0, 0.0), 0.0
        least, lacking = sieve.each_in_doubt(state, of_check, lambda state: state[0] <= 0.0)
        return jit.maximum(least, 0.0), lacking

    def is_free(
        self, margins: Scalar = 0.0, beyond: Scalar = 0.0, step: Vector | None = None
    ) -> Scalar:
        """Whether every pair is apart by `margins` times its own margin, and `beyond` metres more.

        With `step`, that holds wherever each dof has moved by up to its entry, either way.
        NaN is not free.
        """
        return is_free(self._at, Clearances(self._at, margins, beyond, step), together=False)

    def contacts(self, count: int, within: Scalar) -> list[Contact]:
        """The `count` most binding contacts that are less than `within` beyond their margins."""
        self._known = Known(self._at)
        return binding_contacts(self._at, count, within, self._known)

    def prove_piece(
        self, polynomials: Sequence[Vector], is_planned: Scalar, samples: Scalar, notice: Scalar
    ) -> Verdict:
        """Whether all of a cubic keeps its distances. See `marching`: this is the reference."""
        return prove_piece(self._at, polynomials, is_planned, samples, notice)

    def free_fraction(self, step: Vector) -> Scalar:
        """How much of a straight step of nv entries is free, as `sweep` defines it: 0 to 1."""
        return free_fraction(self._at, step, self._known, self._depths)
