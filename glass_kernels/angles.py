"""Angles on the circle, in radians. π is rounded to the working precision."""

import math

from . import jit
from .conventions import Real
from .jit import Scalar


def angle_wrap(x: Real) -> Scalar:
    """x moved by whole turns into (-π, π], to within the spacing of the numbers near x."""
    x = x - math.tau * jit.rint(x * (1.0 / math.tau))
    x = jit.clip(x, -math.tau, math.tau)  # for a huge x, rounding can exceed a turn
    return jit.select(x <= -math.pi, x + math.tau, jit.select(x > math.pi, x - math.tau, x))


def angle_diff(a: Real, b: Real) -> Scalar:
    """The shorter turn from b to a; +π between opposite angles."""
    return angle_wrap(a - b)


def angle_lerp(a: Real, b: Real, t: Real) -> Scalar:
    """The fraction t, which is not clamped, of the shorter way from a to b."""
    return angle_wrap(a + t * angle_diff(b, a))


def clamp_unit(x: Real) -> Scalar:
    """x clipped to [-1, 1], ready for an arc cosine. NaN passes through."""
    return jit.clip(x, -1.0, 1.0)
