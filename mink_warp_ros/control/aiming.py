"""From targets to the problem that the solver is given this tick.

The solver never sees a far target. It sees a *lead*: a pose on the straight way there, near enough
for its linear model to hold. So the tip moves in a line, and no joint leaps to another branch.

Its step is also held back by a term ½μ‖Δq‖². Gauss-Newton ignores the curvature Σ eᵢ∇²eᵢ, which
is all that is left at a singularity or at the edge of the workspace; ignoring it is what makes an
arm shake there. That curvature is of the order of ‖e‖ times the arm's length, and so is μ. It
vanishes with the error, so it costs no accuracy. A slow joint is held back more, since the whole
step has to wait for it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import glass_kernels as glass
from glass_kernels import jit
from glass_kernels.jit import Scalar, select
from glass_kernels.vectors import add, norm, scale
from mink_warp_ros.control.axes import Axes
from mink_warp_ros.control.fleet import JOG, POSE, Robot, as_plan
from mink_warp_ros.control.plan import TINY, Vector, largest, rest_position
from mink_warp_ros.control.poses import WXYZ, Pose, compose, inverse, rotate
from mink_warp_ros.control.settling import watch_progress

LEAD_DISTANCE = 0.25  # of the arm's length
LEAD_ANGLE = 0.8  # rad
_CURVATURE = 0.06  # Arms do not shake at two thirds of this either.
_LEAST_RESTRAINT = 1e-6  # of the largest squared cost: what float32 can still resolve
_LEASH = 0.3  # s of a twist by which its target may run ahead of the tip


class Problem(NamedTuple):
    """What the solver gets. Vectors are over the commanded coordinates."""

    leads: list[Pose]
    restraint: list[Scalar]  # μ


def aim(robot: Robot, axes: Axes) -> Problem:
    """Brings `target` up to date for frames that hold or jog, and poses the problem."""
    tips = axes.poses(robot.q)
    stops = axes.poses(axes.qpos(robot.measured, robot.q, rest_position(as_plan(robot.left))))
    targets = [
        jit.choose((mode != POSE) & (mode != before), stop, tuple(target))
        for mode, before, stop, target in zip(robot.mode, robot.aimed_mode, stops, robot.target)
    ]
    jogged = _jogged(robot, tips[0], targets[0], axes.spans[0].length)
    targets[0] = jit.choose(robot.mode[0] == JOG, jogged, targets[0])

    change = [a - b for a, b in zip(jit.flatten(targets), jit.flatten(robot.aimed_target))]
    robot.target = robot.aimed_target = targets
    robot.aimed_mode, robot.tips = robot.mode, tips

    leads, robot.pull = [], 0.0
    restraint = [_LEAST_RESTRAINT * largest(jit.flatten(robot.costs)) ** 2 + 1e-12] * len(axes.dofs)
    for tip, target, costs, span in zip(tips, targets, robot.costs, axes.spans):
        shift, turn = pose_error(tip, target, costs)
        excess = largest(
            [norm(shift) / (LEAD_DISTANCE * span.length), norm(turn) / LEAD_ANGLE, 1.0]
        )
        shift, turn = scale(1 / excess, shift), scale(1 / excess, turn)
        _, position = glass.se3_exp(shift, turn)
        leads.append(compose(tip, (*glass.quat_exp(turn, layout=WXYZ), *position)))

        force = [cost * cost * e for cost, e in zip(costs, (*shift, *turn))]
        curvature = _CURVATURE * (span.length * norm(force[:3]) + norm(force[3:]))
        for coordinate in span.coordinates:
            restraint[coordinate] = restraint[coordinate] + curvature
        robot.pull = largest([robot.pull, norm(shift) / span.length, norm(turn)])
    watch_progress(robot, largest(change))
    return Problem(leads, [robot.caution * mu * r for mu, r in zip(restraint, robot.reluctance)])


def pose_error(tip: Pose, target: Pose, costs: Vector) -> tuple[Vector, Vector]:
    """The shift and the rotation vector to `target`, in the tip's axes, but for the free axes.

    The twist about free axes is taken out of the rotation first. What is left is then the shortest
    turn that lines up the rest, however far the free axes are turned.
    """
    w, *vector = (relative := compose(inverse(tip), target))[:4]
    counted = [cost > 0 for cost in costs]
    twist = [w, *(select(c, 0.0, -x) for c, x in zip(counted[3:], vector))]
    twist[0] = select(largest(twist) > 1e-9, w, 1.0)
    turn = glass.quat_log(glass.quat_mul(relative[:4], twist, layout=WXYZ), layout=WXYZ)
    error = [select(c, e, 0.0) for c, e in zip(counted, (*relative[4:], *turn))]
    return error[:3], error[3:]


def _jogged(robot: Robot, tip: Pose, target: Pose, length: float) -> Pose:
    """The target moved on by the twist, and on a leash so that a blocked jog stores nothing up."""
    to_tool = inverse(target)
    linear, angular = (
        jit.choose(robot.twist_in_tool, tuple(part), rotate(to_tool, part))
        for part in (robot.twist[:3], robot.twist[3:])
    )
    elapsed = jit.minimum(robot.elapsed, _LEASH)
    turn = glass.quat_exp(scale(elapsed, angular), layout=WXYZ)
    ahead = compose(inverse(tip), compose(target, (*turn, *scale(elapsed, linear))))

    # Each half has some slack for the other's speed, or the tip would drift along it unnoticed.
    speed, spin = norm(linear) / length, norm(angular)
    distance = length * jit.minimum(_LEASH * (speed + 0.1 * spin), LEAD_DISTANCE)
    angle = jit.minimum(_LEASH * (spin + speed), LEAD_ANGLE)
    turn = glass.quat_exp(_within(glass.quat_log(ahead[:4], layout=WXYZ), angle), layout=WXYZ)
    orientation = glass.quat_normalize(glass.quat_mul(tip[:4], turn, layout=WXYZ), layout=WXYZ)
    return (*orientation, *add(tip[4:], rotate(tip, _within(ahead[4:], distance))))


def _within(vector: Sequence[Scalar], radius: Scalar) -> Vector:
    return scale(jit.minimum(radius / (norm(vector) + TINY), 1.0), vector)
