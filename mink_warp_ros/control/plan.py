"""A plan: one step at constant acceleration, then a braking tail that ends at rest.

    velocity ──(step_time)──▶ step_velocity ──(brake_time)──▶ 0

The velocity is linear in time on both pieces, so the cubic splines of a trajectory controller
reproduce a plan exactly from positions and velocities at its knots. All joints stop together:
the tail is a straight line in joint space.

Everything here works on floats and on traced scalars. Times are in seconds from the plan's start.
"""

from collections.abc import Sequence
from typing import NamedTuple

from glass_kernels import jit
from glass_kernels.jit import Scalar

Vector = Sequence[Scalar]

TINY = 1e-30  # Guards a divisor whose quotient is then unused or zero.
WAYPOINTS = 3
_INSTANT = 1e-6  # s: the shortest time between two waypoints


class Plan(NamedTuple):
    position: Vector
    velocity: Vector
    step_velocity: Vector
    step_time: Scalar
    brake_time: Scalar


class Waypoint(NamedTuple):
    time: Scalar
    position: Vector
    velocity: Vector


def standing(position: Vector) -> Plan:
    """The plan that stays at `position`."""
    zero = [0.0] * len(position)
    return Plan(list(position), zero, zero, 0.0, 0.0)


def remainder(plan: Plan, time: Scalar) -> Plan:
    """What is left of `plan` after `time`. Its position and velocity are the state then."""
    stepped = jit.minimum(time, plan.step_time)
    braked = jit.minimum(time - stepped, plan.brake_time)
    step_left, brake_left = plan.step_time - stepped, plan.brake_time - braked
    before_knot = step_left / jit.maximum(plan.step_time, TINY)
    before_rest = brake_left / jit.maximum(plan.brake_time, TINY)

    position, velocity = [], []
    for q, v0, v1 in zip(plan.position, plan.velocity, plan.step_velocity):
        in_step = v1 + (v0 - v1) * before_knot
        in_tail = in_step * before_rest
        position.append(q + 0.5 * ((v0 + in_step) * stepped + (in_step + in_tail) * braked))
        velocity.append(in_tail)
    step_velocity = [v1 * before_rest for v1 in plan.step_velocity]
    return Plan(position, velocity, step_velocity, step_left, brake_left)


def rest_position(plan: Plan) -> Vector:
    """Where the plan ends."""
    return [
        q + 0.5 * ((v0 + v1) * plan.step_time + v1 * plan.brake_time)
        for q, v0, v1 in zip(plan.position, plan.velocity, plan.step_velocity)
    ]


def turning_position(plan: Plan) -> Vector:
    """Where each joint reverses during the step; its start, if it does not.

    A joint's path lies between its start, this and its rest position.
    """
    return [
        jit.select(v0 * v1 < 0, q + 0.5 * v0 * plan.step_time * abs(v0) / (abs(v0 - v1) + TINY), q)
        for q, v0, v1 in zip(plan.position, plan.velocity, plan.step_velocity)
    ]


def is_at_rest(plan: Plan) -> Scalar:
    """Whether nothing moves, now or later."""
    return largest([*plan.velocity, *plan.step_velocity]) == 0


def waypoints(plan: Plan, horizon: Scalar) -> list[Waypoint]:
    """The end of the step, the middle of the tail, and rest, at whole nanoseconds.

    The times are positive and increase strictly. The last velocity is exactly zero.
    """
    end = plan.step_time + plan.brake_time
    end = jit.select(end < 4 * _INSTANT, 2 * horizon, end)
    first = jit.select(plan.step_time > _INSTANT, plan.step_time, jit.minimum(horizon, end / 2))
    times = [jit.rint(t * 1e9) * 1e-9 for t in (first, (first + end) / 2, end)]
    moving = [Waypoint(t, *remainder(plan, t)[:2]) for t in times[:-1]]
    return [*moving, Waypoint(times[-1], rest_position(plan), [0.0] * len(plan.position))]


def largest(values: Vector) -> Scalar:
    """The largest magnitude."""
    result: Scalar = 0.0
    for value in values:
        result = jit.maximum(abs(value), result)
    return result
