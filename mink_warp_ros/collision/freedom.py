"""In a trace: whether every pair has a given room. It costs far less than a distance."""

import math

from glass_kernels import jit
from glass_kernels.jit import Scalar

from ..model.kinematics import Vector
from .distances import Wanted, gap
from .placement import Pair, Placement, own_margin, sizes_of
from .records import Row


def is_free(
    at: Placement,
    margin: Scalar,
    margins: Scalar,
    beyond: Scalar,
    step: Vector | None,
    together: bool,
) -> Scalar:
    """See `CollisionQuery.is_free`. If the lanes are `together`, one that is not free ends all."""
    sizes = None if step is None else sizes_of(step)

    def of_check(free: Scalar, check: Row) -> Scalar:
        room = margins * own_margin(check, margin) + beyond
        room = jit.maximum(at.rounding, room if sizes is None else room + at.travel(check, sizes))

        def visit(free: Scalar, pair: Pair) -> Scalar:
            return gap(at, pair, Wanted(room, depths=False, yes_or_no=True)).distance >= room

        return at.near(check, free, lambda free: jit.select(free, room, -math.inf), visit)[0]

    def done(free: Scalar) -> Scalar:
        return jit.any_lane(jit.logical_not(free)) if together else jit.logical_not(free)

    valid = at.finite & jit.is_finite(margins + beyond + sum(step or ()) + 0.0)
    return at.each_check(valid, of_check, done, backwards=True)
