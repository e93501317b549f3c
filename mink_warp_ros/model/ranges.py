"""The ranges of hinges and slides, and the whole turns that make two angles equivalent."""

import math
import warnings
from typing import NamedTuple

import mujoco
import numpy as np

from glass_kernels import jit
from glass_kernels.jit import Scalar

from ..exceptions import LimitDefinitionError, ModelError, ModelWarning
from .joints import HINGE, Joint, Joints, Narrower

_LOCKED = 0.1  # limits that overlap by under this share of the narrowest (or of 1 rad or m) warn


class JointRange(NamedTuple):
    """Where an independent hinge or slide may be. An end that is missing is infinite."""

    joint: Joint
    lower: float
    upper: float
    periodic: bool  # a whole turn leaves every body where it was

    @staticmethod
    def of(joint: Joint, tree: Joints, narrower: Narrower = ()) -> "JointRange":
        """Returns the range that meets every limit on a joint and on its followers.

        Limits that do not overlap raise `ModelError`. A very small overlap gives a warning.
        """
        lower, upper = tree.range_of(joint, narrower)
        limits = tree.position_limits(joint, narrower)
        for other, low, high in limits:
            if not low - 1e-9 <= other.offset + other.ratio * clip(0, lower, upper) <= high + 1e-9:
                mimic = f", for its mimic joint {other.name!r}," if other.leader else ""
                raise ModelError(f"the limits given{mimic} leave joint {joint.name!r} no position")
        widths = [(high - low) / abs(j.ratio) for j, low, high in limits if j.ratio]
        if widths[0] > 0 and upper - lower <= _LOCKED * min(*widths, 1.0):
            stated = [
                f"{j.name!r} in [{a:g}, {b:g}]" for j, a, b in limits if min(-a, b) < math.inf
            ]
            ratios = {f"{j.name!r} mimics it by {j.ratio:g}" for j, *_ in limits if j.leader}
            warnings.warn(
                f"limits that contradict each other hold joint {joint.name!r} within "
                f"[{lower + 0:g}, {upper + 0:g}]: {'; '.join(stated + sorted(ratios))}",
                ModelWarning,
                stacklevel=2,
            )
        periodic = all(j.type == HINGE and j.ratio == round(j.ratio) for j, *_ in limits)
        return JointRange(joint, lower, upper, periodic)

    @property
    def width(self) -> float:
        return self.upper - self.lower

    @property
    def middle(self) -> float:
        return 0.5 * (self.lower + self.upper)

    @property
    def continuous(self) -> bool:
        """Whether it turns without end, both ways."""
        return self.periodic and (self.lower, self.upper) == (-math.inf, math.inf)

    @property
    def turns_fully(self) -> bool:
        """Whether every angle has an equivalent in the range."""
        return self.periodic and self.width >= math.tau

    def clip(self, x: Scalar) -> Scalar:
        return clip(x, self.lower, self.upper)

    def difference(self, a: Scalar, b: Scalar) -> Scalar:
        """Returns a − b; for a continuous joint, the short way round."""
        return nearest_turn(a - b, 0.0) if self.continuous else a - b

    def nearest(self, x: Scalar, to: Scalar) -> Scalar:
        """Returns the in-range equivalent of angle x that is nearest `to`, if it turns fully."""
        if not self.turns_fully:
            return x
        return nearest_turn(x, clip(to, self.lower + math.pi, self.upper - math.pi))


def nearest_turn(angle: Scalar, centre: Scalar) -> Scalar:
    """Returns the angle, moved by whole turns to within π of `centre`."""
    return angle - math.tau * jit.rint((angle - centre) * (1.0 / math.tau))


def clip(x: Scalar, lower: float, upper: float) -> Scalar:
    """Returns `jit.clip`, with no operation for an infinite end."""
    x = jit.maximum(lower, x) if math.isfinite(lower) else x
    return jit.minimum(upper, x) if math.isfinite(upper) else x


def ranges_within(
    model: mujoco.MjModel, margin: float, error: type[Exception] = LimitDefinitionError
) -> tuple[np.ndarray, np.ndarray]:
    """Returns (nv,) lower and upper ends, `margin` inside the model's; infinite if it has none.

    A ball joint's largest angle is the upper end of its first dof.
    """
    lower, upper = np.full(model.nv, -np.inf), np.full(model.nv, np.inf)
    for joint in Joints(model):
        lower[joint.dof] = joint.lower + margin if joint.is_scalar or not joint.limited else 0.0
        upper[joint.dof] = joint.upper - margin
        if not lower[joint.dof] <= upper[joint.dof]:
            raise error(f"min_distance_from_limits={margin} leaves joint {joint.name!r} no range")
    return lower, upper
