"""The range of one hinge or slide, and the turns that make two angles equivalent."""

import math
from typing import NamedTuple

from glass_kernels import jit
from glass_kernels.jit import Scalar

from ..exceptions import ModelError
from ..model.joints import HINGE, Joint, Joints

TURN = 2.0 * math.pi


class Interval(NamedTuple):
    """One that turns fully is searched without limits, and gets its turns at the end."""

    joint: Joint
    lower: float
    upper: float
    periodic: bool

    @staticmethod
    def of(joint: Joint, joints: Joints) -> "Interval":
        """The range of an independent joint, narrowed by those of its followers."""
        lower, upper = joints.range_of(joint)
        for other in _followers(joint, joints):
            value = other.offset + other.ratio * min(max(0.0, lower), upper)
            if not other.lower - 1e-9 <= value <= other.upper + 1e-9:
                raise ModelError(
                    f"no position of joint {joint.name!r} keeps {other.name!r}, which mimics it, "
                    "within its limits"
                )
        return Interval(joint, lower, upper, is_periodic(joint, joints))

    @property
    def width(self) -> float:
        """Infinite where an end is missing."""
        return self.upper - self.lower

    @property
    def middle(self) -> float:
        """Of a range that has both ends."""
        return 0.5 * (self.lower + self.upper)

    @property
    def turns_fully(self) -> bool:
        """Whether every angle has an equivalent in the range."""
        return self.periodic and self.width >= TURN

    def wrap(self, x: Scalar) -> Scalar:
        """The equivalent of x nearest the middle, so that a step may cross a narrow gap."""
        if not self.periodic or self.width < math.pi:
            return x
        middle = 0.0 if self.turns_fully else self.middle
        return x - TURN * jit.rint((x - middle) * (1.0 / TURN))

    def clip(self, x: Scalar) -> Scalar:
        """x within the limits that a search must mind."""
        return x if self.turns_fully else clip(x, self.lower, self.upper)

    def is_blocked(self, x: Scalar, pull: Scalar) -> Scalar:
        """Whether x is at a limit, and `pull` points out of the range."""
        if self.turns_fully:
            return False
        return jit.select(pull > 0.0, x >= self.upper, x <= self.lower)

    def nearest(self, x: Scalar, to: Scalar) -> Scalar:
        """The equivalent of x in the range that is nearest `to`."""
        if not self.turns_fully:
            return x
        centre = clip(to, self.lower + math.pi, self.upper - math.pi)  # of a turn that fits
        return x + TURN * jit.rint((centre - x) * (1.0 / TURN))


def is_periodic(joint: Joint, joints: Joints) -> bool:
    """Whether a whole turn of an independent joint leaves every body where it was."""
    coupled = [joint, *_followers(joint, joints)]
    return all(j.type == HINGE and j.ratio == round(j.ratio) for j in coupled)


def _followers(joint: Joint, joints: Joints) -> list[Joint]:
    return [other for other in joints.followers if other.leader == joint]


def clip(x: Scalar, lower: float, upper: float) -> Scalar:
    """`jit.clip` that spends nothing on an infinite end."""
    x = jit.maximum(lower, x) if math.isfinite(lower) else x
    return jit.minimum(upper, x) if math.isfinite(upper) else x
