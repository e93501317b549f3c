"""The governor: from a goal in joint space to the next plan, inside every limit.

A new plan starts at the state that the old one has reached, so the messages join into one curve
with continuous velocity, whenever they are sent. It is adopted only if all of it, tail included,
is inside the position limits. Otherwise the old plan goes on, and that one was. By induction no
goal, however wrong, and no timing can break a limit.

Everything here works on floats and on traced scalars.
"""

from typing import NamedTuple

from glass_kernels import jit
from glass_kernels.jit import Scalar
from mink_warp_ros.control.plan import TINY, Plan, Vector, largest, rest_position, turning_position

# `daring`: how far a step may depart from braking towards the wanted velocity.
DARING, BRAKE, COAST = 1.0, 0.0, -1.0
_RETREATS = (1.0, 0.5, 0.2, 0.0)

# With g the goal and H the horizon, the approach obeys q̈ = (g − q)/(τH) − q̇(1/H + 1/2τ), which
# is critically damped at τ = 2.91 H.
_RESPONSE = 3.0
# The approach brakes with this share of the acceleration. The rest absorbs a goal that moves
# closer, as it does when the solver's linear model was optimistic.
_APPROACH_SHARE = 0.7
_ROUNDING = 1e-12


class Limits(NamedTuple):
    """Per joint, in radians or metres and seconds."""

    lower: Vector
    upper: Vector
    velocity: Vector
    acceleration: Vector


def approach_velocity(plan: Plan, goal: Vector, limits: Limits, horizon: Scalar) -> Vector:
    """The fastest velocity λd along d, the way to `goal`, that can still stop there.

    Responding takes the time τ and covers λτd. Braking takes λN/β, with N = max |dᵢ|/aᵢ and β
    the share of the acceleration, and covers λ²Nd/2β. Together they must not exceed d. One factor
    λ scales all joints, so the tip keeps its direction.
    """
    way = [g - q - 0.5 * horizon * v for g, q, v in zip(goal, plan.position, plan.velocity)]
    response = _RESPONSE * horizon
    braking = _ratio(way, limits.acceleration) / _APPROACH_SHARE
    duration = 0.5 * (response + jit.sqrt(response * response + 2 * braking))
    duration = jit.maximum(duration, _ratio(way, limits.velocity))
    return [d / duration for d in way]


def govern(
    plan: Plan, wanted: Vector, limits: Limits, horizon: Scalar, daring: Scalar = DARING
) -> Plan:
    """The plan that replaces `plan`, with a step of `horizon` towards the velocity `wanted`.

    `plan` is the remainder of the last one, and `wanted` is inside the velocity limits. The new
    step ends later than the old by the time that has really passed. Only that time is available
    to change the velocity, so ticking faster gains nothing.
    """
    window = horizon - plan.step_time
    braking = _towards(plan.step_velocity, [0.0] * len(wanted), limits, window)
    driving = _towards(plan.step_velocity, wanted, limits, window)

    chosen = plan
    for retreat in reversed(_RETREATS):
        share = retreat * daring
        blend: Vector = [b + share * (d - b) for b, d in zip(braking, driving)]
        velocity = jit.choose(share > 0, blend, braking)  # A NaN must not reach the brake.
        brake_time = jit.maximum(_ratio(velocity, limits.acceleration), horizon)
        brake_time = (jit.floor(brake_time * 1e6) + 1) * 1e-6  # whole microseconds
        candidate = Plan(plan.position, plan.velocity, velocity, horizon, brake_time)
        # A step that already ends at rest is left to finish: stretching it would never end.
        useful = (largest([*velocity, *plan.step_velocity]) > 0) | (largest(plan.velocity) == 0)
        chosen = jit.choose(useful & (daring >= 0) & _inside(candidate, limits), candidate, chosen)
    return chosen


def _ratio(values: Vector, bounds: Vector) -> Scalar:
    """max |xᵢ|/boundᵢ."""
    return largest([x / bound for x, bound in zip(values, bounds)])


def _towards(start: Vector, end: Vector, limits: Limits, window: Scalar) -> Vector:
    """The velocity nearest to `end`, on the line from `start`, that `window` seconds can reach."""
    change = [b - a for a, b in zip(start, end)]
    needed = _ratio(change, limits.acceleration)
    short = jit.maximum(needed - window, 0.0) / jit.maximum(needed, TINY)
    return [b - short * d for b, d in zip(end, change)]


def _inside(plan: Plan, limits: Limits) -> Scalar:
    """Whether no joint leaves its range, or goes further out than it is. False for a NaN."""
    inside: Scalar = True
    for extreme in (turning_position(plan), rest_position(plan)):
        for x, q, lower, upper in zip(extreme, plan.position, limits.lower, limits.upper):
            above = x >= jit.minimum(lower - _ROUNDING, q)
            inside = inside & above & (x <= jit.maximum(upper + _ROUNDING, q))
    return inside
