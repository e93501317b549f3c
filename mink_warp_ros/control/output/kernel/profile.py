"""A velocity profile: one step at constant acceleration, then a braking tail that ends at rest.

    velocity ──(step_time)──▶ step_velocity ──(brake_time)──▶ 0

The velocity is linear in time on both pieces, so the cubic splines of a trajectory controller
reproduce a profile exactly from positions and velocities at its knots. All joints stop together:
the tail is a straight line in joint space.

Everything here works on floats and on traced scalars. Times are seconds from the start.
"""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from glass_kernels import jit
from glass_kernels.jit import Scalar

Vector = Sequence[Scalar]

TINY = 1e-30  # Guards a divisor whose quotient is then unused or zero.
WAYPOINTS = 4
_INSTANT = 1e-6  # s: the shortest time between two waypoints

# Values of the rate limiter's `step_scale`, from braking (0) to the wanted step (1).
FULL_STEP, BRAKE = 1.0, 0.0
COAST = -1.0  # Keep the last profile.


class Limits(NamedTuple):
    """The limits of each coordinate, in radians or metres and seconds."""

    lower: Vector
    upper: Vector
    velocity: Vector
    acceleration: Vector


class Profile(NamedTuple):
    """The command of tracking from one tick on. The module's diagram names its parts."""

    position: Vector
    velocity: Vector
    step_velocity: Vector
    step_time: Scalar
    brake_time: Scalar


def standing(position: Vector) -> Profile:
    """Returns the profile that stays at `position`."""
    zero = [0.0] * len(position)
    return Profile(list(position), zero, zero, 0.0, 0.0)


def remainder(profile: Profile, time: Scalar) -> Profile:
    """Returns what is left of `profile` after `time`. It begins with the state then."""
    stepped = jit.minimum(time, profile.step_time)
    braked = jit.minimum(time - stepped, profile.brake_time)
    step_left, brake_left = profile.step_time - stepped, profile.brake_time - braked
    before_knot = step_left / jit.maximum(profile.step_time, TINY)
    before_rest = brake_left / jit.maximum(profile.brake_time, TINY)

    position, velocity = [], []
    for q, v0, v1 in zip(profile.position, profile.velocity, profile.step_velocity):
        in_step = v1 + (v0 - v1) * before_knot
        in_tail = in_step * before_rest
        position.append(q + 0.5 * ((v0 + in_step) * stepped + (in_step + in_tail) * braked))
        velocity.append(in_tail)
    step_velocity = [v1 * before_rest for v1 in profile.step_velocity]
    return Profile(position, velocity, step_velocity, step_left, brake_left)


def rest_position(profile: Profile) -> Vector:
    """Returns where the profile ends."""
    return [
        q + 0.5 * ((v0 + v1) * profile.step_time + v1 * profile.brake_time)
        for q, v0, v1 in zip(profile.position, profile.velocity, profile.step_velocity)
    ]


def is_at_rest(profile: Profile) -> Scalar:
    """Whether nothing moves, now or later."""
    return largest([*profile.velocity, *profile.step_velocity]) == 0


def waypoints(profile: Profile, step_duration: Scalar) -> tuple[Vector, list[Sequence[Vector]]]:
    """Returns the times and knots of a message: the start, the step's end, mid-tail, and rest.

    The times are whole microseconds, and increase strictly. The last velocity is exactly zero.
    """
    end = profile.step_time + profile.brake_time
    end = jit.select(end < 4 * _INSTANT, 2 * step_duration, end)
    first = jit.select(
        profile.step_time > _INSTANT, profile.step_time, jit.minimum(step_duration, end / 2)
    )
    times = [jit.rint(t * 1e6) * 1e-6 for t in (0.0, first, (first + end) / 2, end)]
    moving = [remainder(profile, t)[:2] for t in times[:-1]]
    return times, [*moving, standing(rest_position(profile))[:2]]


def largest(values: Vector) -> Scalar:
    """Returns the largest magnitude."""
    return reduce(lambda most, value: jit.maximum(abs(value), most), values, 0.0)
