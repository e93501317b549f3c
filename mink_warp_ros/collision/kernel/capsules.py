"""The gap of two moving capsules, which their ends in the world frame give with no narrow phase."""

from glass_kernels import jit
from glass_kernels.jit import Scalar

from .broad_phase import BroadPhase
from .gjk import Gap
from .narrow_phase import capsule_gap
from .rows import Row


def are_capsules(at: BroadPhase, check: Row) -> Scalar:
    """Returns whether a check is of two moving shapes that are their own bounding capsules."""
    is_self = check.other >= 0
    other = at.form(jit.select(is_self, check.other, check.moving))
    return is_self & at.form(check.moving).is_capsule & other.is_capsule


def gap_of_capsules(at: BroadPhase, check: Row) -> Gap:
    """Returns the gap of the bounding capsules of a check's two moving shapes."""
    a, b = ((*at.ends(number), at.form(number).bound[6]) for number in (check.moving, check.other))
    return capsule_gap(*a, *b)
