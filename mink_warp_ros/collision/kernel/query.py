"""`CollisionQuery`: the collision tests that the kernels of solvers, planner and controller use."""

import math

from glass_kernels import jit
from glass_kernels.jit import Scalar

from ...model.kinematics import Vector
from . import curve_proof
from .broad_phase import BroadPhase, CheckBounds, Pair
from .contacts import Contact, binding_contacts
from .is_free import Clearances, FirstPass
from .narrow_phase import HOLLOWS, GapRequest, gap
from .rows import Row
from .swept import free_fraction


class CollisionQuery(BroadPhase):
    """The collision queries for a robot at one configuration. Lengths are in metres.

    They see the obstacles of the `Snapshot` that each launch binds.
    """

    prove_piece = curve_proof.prove_piece
    _known: CheckBounds | None = None  # what `contacts` measured, for `free_fraction`

    def nearest(
        self, within: Scalar = math.inf, stretched: Scalar = False, exact: Scalar = False
    ) -> Vector:
        """Returns the least distance, and the numbers of its two shapes for `Snapshot.names`.

        If no pair is nearer than `within`, it returns that, and -1 as the first shape. A small
        `within` saves most of the work. The flags are as in `CollisionScene.clearance`.
        """

        def share_of(margin: Scalar) -> Scalar:
            return jit.select(stretched, margin / self.margin, 1.0)

        def visit_check(least: Vector, check: Row) -> Vector:
            shares = share_of(self.narrowest_margin(check)), share_of(self.widest_margin(check))

            def cutoff(least: Vector) -> Scalar:
                return jit.maximum(least[0] * shares[0], least[0] * shares[1])

            def visit(least: Vector, pair: Pair) -> Vector:
                margin = self.margin_of(pair)
                share = share_of(margin)
                hollows = jit.select(exact, math.inf, margin + HOLLOWS)
                wanted = GapRequest(least[0] * share, hollows)
                distance = gap(self, pair, wanted).distance
                found = distance / share, check.moving + 0.0, pair.other + 0.0
                return jit.choose(distance < wanted.cutoff, found, least)

            return self.near(check, least, cutoff, visit)[0]

        least = self.each_check((within + 0.0, -1.0, 0.0), visit_check)
        return jit.choose(self.finite, least, (math.nan, -1.0, 0.0))

    def shares_of_margins(self) -> tuple[Scalar, Scalar]:
        """Returns the least ratio of a pair's distance to its margin, and the total shortfall.

        The ratio is from 0 (touching) to 1. The shortfall is the sum of 1 − ratio over the checks,
        and means nothing if the least ratio is 0. Unlike the least, it still ranks configurations
        when one pair is always near.
        """

        def visit_check(state: tuple[Scalar, Scalar], check: Row) -> tuple[Scalar, Scalar]:
            share = self.share_in_check(check)
            return jit.minimum(share, state[0]), state[1] + (1.0 - share)

        first_pass = FirstPass(self, Clearances(self, 1.0), least=0.0)
        state = jit.select(first_pass.run(self.finite), 1.0, 0.0), 0.0
        return first_pass.each_in_doubt(state, visit_check, lambda state: state[0] <= 0.0)

    def share_in_check(self, check: Row) -> Scalar:
        """Returns the least ratio of distance to margin, from 0 to 1, among one check's pairs."""
        widest = self.widest_margin(check)

        def visit(share: Scalar, pair: Pair) -> Scalar:
            margin = self.margin_of(pair)
            distance = gap(self, pair, GapRequest(share * margin, depths=False)).distance
            return jit.select(distance < share * margin, distance / margin, share)

        def cutoff(share: Scalar) -> Scalar:
            return jit.select(share > 0.0, share * widest, -math.inf)

        return jit.maximum(self.near(check, 1.0, cutoff, visit)[0], 0.0)

    def is_free(
        self, margins: Scalar = 0.0, beyond: Scalar = 0.0, step: Vector | None = None
    ) -> Scalar:
        """Returns whether every pair is apart by `margins` times its margin, plus `beyond`.

        With `step`, that holds wherever each dof has moved by up to its entry, either way. A
        configuration with a NaN is not free.
        """
        return FirstPass(self, Clearances(self, margins, beyond, step)).is_free()

    def contacts(self, count: int, within: Scalar) -> list[Contact]:
        """Returns the `count` tightest contacts that are less than `within` past their margins."""
        self._known = CheckBounds(self)
        return binding_contacts(self, count, within, self._known)

    def free_fraction(self, step: Vector) -> Scalar:
        """Returns the fraction of a straight step of nv entries that is free: see `swept`."""
        return free_fraction(self, step, self._known)
