"""Pose targets: the one that holds for each frame, and the nearby pose that the solver is given.

The solver never sees a far target. It sees an *intermediate target* on the straight way there, near
enough for its linear model to hold. So the tip moves in a line, and no joint changes branch.

Its step is also damped by a term ½μ‖Δq‖². Gauss-Newton ignores the curvature Σ eᵢ∇²eᵢ, which is
all that is left at a singularity or at the edge of the workspace; ignoring it is what makes an arm
shake there. That curvature is of the order of ‖e‖ times the arm's length, and so is μ. It vanishes
with the error, so it costs no accuracy. A slow joint is damped more, since the whole step has to
wait for it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import glass_kernels as glass
from glass_kernels import jit
from glass_kernels.jit import Scalar, select
from glass_kernels.vectors import dot, norm, scale
from mink_warp_ros.control.output.kernel.profile import TINY, Vector, largest
from mink_warp_ros.control.records import JOG, MOVE, POSE, ActiveTargets, Records, Setup
from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.control.tracking.joint_target import is_in_joints, joint_step, joint_target
from mink_warp_ros.control.tracking.twist_jog import jog
from mink_warp_ros.model.goal import pose_error
from mink_warp_ros.transforms import WXYZ, WxyzXyz, compose

LEAD_DISTANCE = 0.25  # arm lengths to an intermediate target: the linear model holds that far
LEAD_ANGLE = 0.8  # rad, likewise
CURVATURE = 0.06  # damping per unit of error; arms do not shake at two thirds of this either
LEAST_DAMPING = 1e-6  # of the largest squared cost: what float32 can still resolve
JOINT_STIFFNESS = 1e4  # of the largest squared cost: a joint target outweighs the frames
PULL_SHARE = 0.015  # of the position's pull, for an orientation that yields: under almost any lever
LEAST_PULL = 0.025  # tolerances: on a lever of a quarter of the arm, it costs a tenth of one
PULL_TOLERANCES = (1e-4, 1e-3)  # m: the range in which LEAST_PULL follows `position_tolerance`


class Intermediate(NamedTuple):
    """The intermediate targets of one tick, and measures of their error."""

    poses: list[WxyzXyz]  # per target frame
    orientation_weights: list[Scalar]  # per target frame: below 1 where the orientation yields
    costs: Sequence[Vector]  # per target frame, with that weight in them
    damping: list[Scalar]  # μ, per coordinate
    error: Scalar  # the largest, in arm lengths or radians
    first_error: Scalar  # likewise, without orientations that yield
    cost: Scalar  # the sum of the squares of cost times error
    miss: Scalar  # the largest distance or angle from a target, in tolerances
    step: Vector  # towards a target in joint space


def active_targets(robot: RobotModel, now: Records) -> ActiveTargets:
    """Returns a pose for every target frame. One with no target holds that at which it can stop."""
    targets, last, joints = now.targets, now.active, joint_target(robot, now)
    tips, stops = robot.poses(now.setup.offsets, now.start.q), tips_at(robot, now, joints)
    keeps_poses = now.supervision.was_driving & jit.logical_not(is_in_joints(targets.modes))
    going_on = [keeps_poses & (a == b) for a, b in zip(targets.modes, last.modes)]
    poses = []
    for i, (mode, given) in enumerate(zip(targets.modes, targets.poses)):
        is_given = (mode == POSE) | ((mode == MOVE) & jit.is_finite(given[0]))
        held = jit.choose(going_on[i], last.targets[i], stops[i])
        poses.append(jit.choose(is_given, given, held))
    length, yields = robot.chains[0].length, is_position_first(robot, now.setup, 0)
    line = jog(now, going_on[0], tips[0], stops[0], length, yields)
    poses[0] = jit.choose(targets.modes[0] == JOG, line.target, poses[0])
    stated = jit.choose(now.events.new_posture, now.setup.posture, last.posture)
    posture = [
        select(jit.is_finite(p) | jit.logical_not(now.supervision.engaged), p, x)
        for p, x in zip(stated, now.start.profile.position)
    ]
    return ActiveTargets(targets.modes, poses, tips, posture, joints, line)


def tips_at(robot: RobotModel, now: Records, x: Vector) -> list[WxyzXyz]:
    """Returns the tools' poses, if the coordinates went from this tick's start to x."""
    return robot.poses(now.setup.offsets, robot.qpos(now.start.q, now.start.q, x))


def intermediate_targets(robot: RobotModel, now: Records) -> Intermediate:
    """Returns the nearby poses that the solver is given, and the damping of its step."""
    setup, active = now.setup, now.active
    poses, weights, weighted = [], [], []
    error = first_error = cost = miss = 0.0
    least = LEAST_DAMPING * largest(jit.flatten(setup.costs)) ** 2 + 1e-12
    damping = [least] * len(robot.dofs)
    for index, (costs, chain) in enumerate(zip(setup.costs, robot.chains)):
        tip, yields = active.tips[index], is_position_first(robot, setup, index)
        shift, turn = pose_error(tip, active.targets[index], costs)
        distance, angle = norm(shift), norm(turn)
        miss = largest(
            [miss, distance / setup.position_tolerance, angle / setup.orientation_tolerance]
        )
        too_far = jit.maximum(distance / (LEAD_DISTANCE * chain.length), 1.0)
        excess = jit.maximum(angle / LEAD_ANGLE, too_far)
        shift, turn = scale(1 / select(yields, too_far, excess), shift), scale(1 / excess, turn)
        # A turn that may never come must not slow the way to the position, or bend it.
        position = jit.choose(yields, shift, tuple(glass.se3_exp(shift, turn)[1]))
        poses.append(compose(tip, (*glass.quat_exp(turn, layout=WXYZ), *position)))

        force = [c * c * e for c, e in zip(costs, (*shift, *turn))]
        weight = select(yields, _orientation_weight(setup, costs, force, chain.length), 1.0)
        force[3:] = scale(weight * weight, force[3:])
        weights.append(weight)
        weighted.append((*costs[:3], *scale(weight, costs[3:])))
        cost = cost + dot(force, (*shift, *turn))
        curvature = CURVATURE * (chain.length * norm(force[:3]) + norm(force[3:]))
        for coordinate in chain.coordinates:
            damping[coordinate] = damping[coordinate] + curvature
        error = largest([error, norm(shift) / chain.length, norm(turn)])
        first_error = largest(
            [first_error, norm(shift) / chain.length, select(yields, 0.0, norm(turn))]
        )
    damping = [mu * w for mu, w in zip(damping, setup.joint_weights)]
    step = joint_step(now)
    near = Intermediate(poses, weights, weighted, damping, error, first_error, cost, miss, step)

    way, stiff = largest(step), JOINT_STIFFNESS * least / LEAST_DAMPING
    of_joints = near._replace(
        poses=list(active.tips),
        damping=[stiff] * len(step),
        error=way,
        first_error=way,
        miss=way / setup.position_tolerance,
    )
    return jit.choose(is_in_joints(active.modes), of_joints, near)


def is_position_first(robot: RobotModel, setup: Setup, frame: int) -> Scalar:
    """Whether a frame's orientation yields to its position. One with the higher cost does not."""
    if frame >= len(robot.frames) or len(robot.chains[frame].coordinates) >= 6:
        return False
    position, orientation = largest(setup.costs[frame][:3]), largest(setup.costs[frame][3:])
    return setup.position_first & (orientation > 0) & (orientation <= position)


def _orientation_weight(setup: Setup, costs: Vector, force: Vector, length: float) -> Scalar:
    """Returns the factor on the orientation's costs that caps its pull. `force` is cost² · error.

    An arm with fewer than six joints cannot have most orientations, and a weighted sum of errors
    would give up position for them. So the orientation's pull is capped at a small share of the
    position's. It can then never hold the tip away from its position, yet it moves the spare joints
    at full speed, because the damping shrinks with the same pull. The cap lifts as the angle
    closes, so a pose that the arm can have is reached in full.
    """
    tolerance = jit.clip(setup.position_tolerance, *PULL_TOLERANCES)
    least = LEAST_PULL * tolerance * largest(costs[:3]) ** 2
    most = length * (PULL_SHARE * norm(force[:3]) + least)
    return jit.sqrt(jit.minimum(most / (norm(force[3:]) + TINY), 1.0))
