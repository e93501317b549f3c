"""How far a robot is from its targets, and why. Runs after the commands have gone out."""

from glass_kernels import jit
from glass_kernels.jit import Scalar, logical_not, select
from glass_kernels.vectors import norm, sub
from mink_warp_ros.control import status
from mink_warp_ros.control.fleet import HOLD, JOG, Robot, as_plan
from mink_warp_ros.control.governor import Limits
from mink_warp_ros.control.mechanism import Mechanism
from mink_warp_ros.control.plan import Vector, largest
from mink_warp_ros.control.poses import WxyzXyz
from mink_warp_ros.control.settling import is_held_back
from mink_warp_ros.model.goal import pose_error

NEAR_LIMIT = 1e-3  # rad or m
_SINGULAR = 0.04  # arm lengths, or radians, of tip motion per radian of joint motion


def assess(robot: Robot, axes: Mechanism) -> None:
    """Sets `errors`, from the measured state, and `reason`."""
    plan, limits = as_plan(robot.plan), Limits(*robot.limits)
    actual = axes.poses(axes.qpos(robot.measured, robot.q, axes.coordinates(robot.measured)))
    robot.errors = _errors(robot, actual)
    on_target = _within_tolerance(robot, _errors(robot, robot.tips))

    step = largest([g - q for g, q in zip(robot.goal, plan.position)])

    # Each line overrides those above it.
    reason = select(_is_singular(robot, axes, step), status.SINGULAR, status.TRACKING)
    reason = select(robot.calm, status.UNREACHABLE, reason)
    reason = select(_is_at_limit(robot, limits, plan.position), status.AT_LIMIT, reason)
    reason = select(robot.calm & _is_out_of_reach(robot, axes), status.UNREACHABLE, reason)
    reason = select(is_held_back(robot) | (robot.hindered & robot.calm), status.BLOCKED, reason)
    arrived = select(_within_tolerance(robot, robot.errors), status.REACHED, status.ARRIVING)
    settled = robot.calm & (robot.mode[0] != JOG)
    reason = select(on_target, select(settled, arrived, status.TRACKING), reason)
    idle = select(robot.expired, status.OLD_TARGET, status.NO_TARGET)
    reason = select(robot.driving, reason, idle)
    robot.reason = select(robot.fault == status.NO_FAULT, reason, robot.fault)


def _errors(robot: Robot, tips: list[WxyzXyz]) -> list[Vector]:
    """Distances, then angles, per aim; zero for an aim that has no target."""
    errors = [
        [select(mode == HOLD, 0.0, norm(part)) for part in pose_error(tip, target, costs)]
        for mode, tip, target, costs in zip(robot.mode, tips, robot.target, robot.costs)
    ]
    return list(zip(*errors))


def _within_tolerance(robot: Robot, errors: list[Vector]) -> Scalar:
    position, orientation = robot.tolerances
    return (largest(errors[0]) <= position) & (largest(errors[1]) <= orientation)


def _is_singular(robot: Robot, axes: Mechanism, step: Scalar) -> Scalar:
    """Whether the step moves the joints far and the tips hardly at all."""
    goals, motion = axes.poses(axes.qpos(robot.measured, robot.q, robot.goal)), []
    for tip, goal, costs, span in zip(robot.tips, goals, robot.costs, axes.spans):
        shift, turn = pose_error(tip, goal, costs)
        motion += [norm(shift) / span.length, norm(turn)]
    return largest(motion) < _SINGULAR * step


def _is_at_limit(robot: Robot, limits: Limits, position: Vector) -> Scalar:
    """Whether a joint is at a limit and is to stay there."""
    found: Scalar = False
    for q, goal, lower, upper in zip(position, robot.goal, limits.lower, limits.upper):
        room = jit.minimum(jit.maximum(q, goal) - lower, upper - jit.minimum(q, goal))
        found = found | ((room < NEAR_LIMIT) & logical_not(upper - lower < NEAR_LIMIT))
    return found


def _is_out_of_reach(robot: Robot, axes: Mechanism) -> Scalar:
    found: Scalar = False
    for target, span in zip(robot.target, axes.spans):
        found = found | (norm(sub(target[4:], span.centre)) > span.reach)
    return found
