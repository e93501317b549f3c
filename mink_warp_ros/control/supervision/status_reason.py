"""The last stage of a tick: how far a robot is from its targets, and the reason for its status."""

from collections.abc import Sequence
from functools import reduce
from operator import or_

from glass_kernels import jit
from glass_kernels.jit import Scalar, logical_not, select
from glass_kernels.vectors import norm, sub
from mink_warp_ros.control.output.kernel.profile import Vector, largest
from mink_warp_ros.control.records import HOLD, JOG, JOINT_JOG, MOVE, Assessment, Records
from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.control.status import Reason
from mink_warp_ros.control.supervision.faults import first, when
from mink_warp_ros.control.supervision.state_checks import SETTLE_TIME
from mink_warp_ros.control.supervision.states import State
from mink_warp_ros.control.tracking.convergence import creeps, is_held_back
from mink_warp_ros.control.tracking.joint_target import is_in_joints
from mink_warp_ros.control.tracking.pose_target import is_position_first, tips_at
from mink_warp_ros.model.goal import pose_error
from mink_warp_ros.transforms import WxyzXyz

NEAR_LIMIT = 1e-3  # rad or m from a limit that count as at it: well above the goals' margin
SINGULAR = 0.04  # error removed per radian of joint motion, below which the tip is slow


def assess(robot: RobotModel, now: Records) -> tuple[Assessment]:
    """Returns the errors of the measured state, and the reason that the status gives."""
    setup, active, targets, supervision = now.setup, now.active, now.targets, now.supervision
    position, settled = robot.coordinates(now.measured.q), now.command.settled
    actual = robot.qpos(now.measured.q, now.start.q, position)
    errors = _errors(now, robot.poses(setup.offsets, actual))
    commanded = _errors(now, active.tips)
    in_joints, mode = is_in_joints(active.modes), active.modes[0]

    def is_at(position: Vector, joints: Vector) -> Scalar:
        return robot.distance(position, joints) <= setup.orientation_tolerance

    on_target, is_there = (
        _within_tolerance(now, each) & (is_at(x, active.joints) | logical_not(in_joints))
        for each, x in ((commanded, now.start.profile.position), (errors, position))
    )
    yields = reduce(or_, (is_position_first(robot, setup, a) for a in range(robot.target_count)))
    in_position = yields & (largest(commanded[0]) <= setup.position_tolerance)
    singular = _is_singular(robot, now) & logical_not(in_joints)
    blocked = is_held_back(now) | (now.guarded.hindered & settled)

    # Each line overrides those above it.
    reason = select(singular, Reason.SINGULAR, Reason.TRACKING)
    reason = select(settled, select(in_position, Reason.POSITION_ONLY, Reason.UNREACHABLE), reason)
    reason = select(_is_at_limit(now), Reason.AT_LIMIT, reason)
    reason = select(settled & _is_out_of_reach(robot, now), Reason.UNREACHABLE, reason)
    reason = select(blocked, Reason.BLOCKED, reason)
    arrived = select(is_there, Reason.REACHED, Reason.ARRIVING)
    arrived = select(now.guarded.touching, Reason.BLOCKED, arrived)
    finished = settled & (mode != JOG) & (mode != JOINT_JOG)
    reason = select(on_target, select(finished, arrived, Reason.TRACKING), reason)
    at_the_end = select(on_target, arrived, Reason.OFF_GOAL)
    reason = first(when(creeps(now), now.guarded.yielding), reason)
    of_move = select(targets.reason == Reason.ARRIVING, at_the_end, targets.reason)
    at_stop = select(is_there, Reason.AT_STOP, Reason.ARRIVING)  # A grasp is meant to touch.
    at_stop = select(on_target, at_stop, Reason.OFF_GOAL)
    of_move = select(targets.reason == Reason.AT_STOP, at_stop, of_move)
    reason = select(mode == MOVE, of_move, reason)
    moved_on = (targets.reason == Reason.MOVED) & logical_not(is_at(position, targets.joints))
    idle = select(moved_on, Reason.NO_TARGET, targets.reason)
    reason = select(supervision.driving, reason, idle)

    # An overdue answer to a probe shows as lag. It is no fault yet: the arm may still follow.
    overdue = (supervision.state == State.AWAITING) & (supervision.rested > SETTLE_TIME)
    reason = first(
        when(supervision.fault == Reason.PAUSED, Reason.PAUSED),
        when(now.tick.halted, Reason.HALTED),
        supervision.fault,
        when(now.report.is_frozen, Reason.ZERO_SPEED),
        when(overdue, Reason.LAGGING),
        reason,
    )
    return (Assessment(errors, reason),)


def _errors(now: Records, tips: Sequence[WxyzXyz]) -> list[Vector]:
    """Returns the distances, then the angles, of the tips from their targets; zero without one."""
    frames = zip(now.active.modes, tips, now.active.targets, now.setup.costs)
    errors = [
        [select(mode == HOLD, 0.0, norm(part)) for part in pose_error(tip, target, costs)]
        for mode, tip, target, costs in frames
    ]
    return list(zip(*errors))


def _within_tolerance(now: Records, errors: list[Vector]) -> Scalar:
    distance, angle = map(largest, errors)
    return (distance <= now.setup.position_tolerance) & (angle <= now.setup.orientation_tolerance)


def _is_singular(robot: RobotModel, now: Records) -> Scalar:
    """Whether the step moves the joints far and the tips hardly at all."""
    goals, motion = tips_at(robot, now, now.command.goal), []
    for tip, goal, costs, chain in zip(now.active.tips, goals, now.setup.costs, robot.chains):
        shift, turn = pose_error(tip, goal, costs)
        motion += [norm(shift) / chain.length, norm(turn)]
    return largest(motion) < SINGULAR * largest(sub(now.command.goal, now.command.profile.position))


def _is_at_limit(now: Records) -> Scalar:
    """Whether a joint is at a limit and is to stay there. A locked joint does not count."""
    found, command = False, now.command
    for q, goal, lower, upper in zip(command.profile.position, command.goal, *now.setup.limits[:2]):
        gap = jit.minimum(jit.maximum(q, goal) - lower, upper - jit.minimum(q, goal))
        found = ((gap < NEAR_LIMIT) & (upper - lower >= NEAR_LIMIT)) | found
    return found


def _is_out_of_reach(robot: RobotModel, now: Records) -> Scalar:
    """Whether some target is further away than its arm is long."""
    found: Scalar = False
    for target, chain, offset in zip(now.active.targets, robot.chains, now.setup.offsets):
        found = found | (norm(sub(target[4:], chain.centre)) > chain.reach + norm(offset[4:]))
    return found
