"""From targets to the problem that the solver is given this tick.

The solver never sees a far target. It sees a *lead*: a pose on the straight way there, near enough
for its linear model to hold. So the tip moves in a line, and no joint leaps to another branch.

Its step is also held back by a term ½μ‖Δq‖². Gauss-Newton ignores the curvature Σ eᵢ∇²eᵢ, which
is all that is left at a singularity or at the edge of the workspace; ignoring it is what makes an
arm shake there. That curvature is of the order of ‖e‖ times the arm's length, and so is μ. It
vanishes with the error, so it costs no accuracy. A slow joint is held back more, since the whole
step has to wait for it.
"""

from typing import NamedTuple

import glass_kernels as glass
from glass_kernels import jit
from glass_kernels.jit import Scalar
from glass_kernels.vectors import norm, scale
from mink_warp_ros.control.fleet import JOG, POSE, Robot, as_plan
from mink_warp_ros.control.jogging import jogged
from mink_warp_ros.control.mechanism import Mechanism
from mink_warp_ros.control.plan import largest, rest_position
from mink_warp_ros.control.poses import WXYZ, WxyzXyz, compose
from mink_warp_ros.control.settling import watch_progress
from mink_warp_ros.model.goal import pose_error

LEAD_DISTANCE = 0.25  # of the arm's length
LEAD_ANGLE = 0.8  # rad
_CURVATURE = 0.06  # Arms do not shake at two thirds of this either.
_LEAST_RESTRAINT = 1e-6  # of the largest squared cost: what float32 can still resolve


class Problem(NamedTuple):
    """What the solver gets. Vectors are over the commanded coordinates."""

    leads: list[WxyzXyz]
    restraint: list[Scalar]  # μ


def aim(robot: Robot, axes: Mechanism) -> Problem:
    """Brings `target` up to date for frames that hold or jog, and poses the problem."""
    tips = axes.poses(robot.q)
    stops = axes.poses(axes.qpos(robot.measured, robot.q, rest_position(as_plan(robot.left))))
    targets = [
        jit.choose((mode != POSE) & (mode != before), stop, tuple(target))
        for mode, before, stop, target in zip(robot.mode, robot.aimed_mode, stops, robot.target)
    ]
    moved = jogged(robot, tips[0], stops[0], axes.spans[0].length)
    targets[0] = jit.choose(robot.mode[0] == JOG, moved, targets[0])

    change = [a - b for a, b in zip(jit.flatten(targets), jit.flatten(robot.aimed_target))]
    robot.target = robot.aimed_target = targets
    robot.aimed_mode, robot.tips = robot.mode, tips

    leads, pull = [], 0.0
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
        pull = largest([pull, norm(shift) / span.length, norm(turn)])
    watch_progress(robot, pull, largest(change))
    return Problem(leads, [robot.caution * mu * r for mu, r in zip(restraint, robot.reluctance)])
