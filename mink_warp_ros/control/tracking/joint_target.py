"""Targets in joint space: positions to track, or a jog by velocities.

They pass through the solver like any other, so that it keeps them clear of obstacles. The frames
are asked to stay where they are, and a far stiffer spring draws the joints along. No joint may move
away from its own target, so an arm that is blocked stops and does not slide.
"""

from glass_kernels import jit
from glass_kernels.jit import Scalar, select
from glass_kernels.vectors import scale, sub
from mink_warp_ros.control.output.profile import Vector, largest, rest_position
from mink_warp_ros.control.output.rate_limiter import goal_range, lead_for, within_speed
from mink_warp_ros.control.records import JOINT_JOG, JOINTS, Aiming, Setup, Start, Targets
from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.control.tracking.idle_joints import idle_coordinates

JOINT_LEAD = 2.0  # rad or m of the way to a joint target: room to brake from full speed


def is_in_joints(modes: Vector) -> Scalar:
    """Whether the robot's target is one of joints, or a move. All its aims then have that mode."""
    return modes[0] >= JOINTS


def joint_target(
    robot: RobotModel,
    setup: Setup,
    targets: Targets,
    start: Start,
    last: Aiming,
    was_driving: Scalar,
) -> Vector:
    """Where each coordinate is to go. One without a target stays where it could first stop."""
    left, known = start.profile, [jit.is_finite(given) for given in targets.joints]
    same = was_driving & (targets.modes[0] == last.modes[0]) & is_in_joints(targets.modes)
    idle = zip(*(idle_coordinates(robot, setup, each.modes) for each in (targets, last)))
    held = [
        select(same | (was_driving & now & before), old, stop)
        for (now, before), old, stop in zip(idle, last.joints, rest_position(left))
    ]
    positions = [
        select(is_known, x + robot.difference(i, given, x), stop)
        for i, (is_known, given, x, stop) in enumerate(
            zip(known, targets.joints, left.position, held)
        )
    ]
    asked = [select(is_known, v, 0.0) for is_known, v in zip(known, targets.joints)]
    velocity = within_speed(scale(setup.speed_factor, asked), setup.limits)
    ahead = lead_for(left, velocity, setup.limits, setup.step_duration)
    jogged = [x + way / setup.gain for x, way in zip(left.position, ahead)]
    chosen = jit.choose(targets.modes[0] == JOINT_JOG, jogged, positions)
    return jit.choose(is_in_joints(targets.modes), robot.recentred(chosen), held)


def joint_step(setup: Setup, start: Start, aiming: Aiming) -> Vector:
    """The way to the joints' target, inside their ranges, or its first part."""
    inside = [jit.clip(*each) for each in zip(aiming.joints, *goal_range(setup.limits))]
    way = sub(inside, start.profile.position)
    return scale(JOINT_LEAD / largest([*way, JOINT_LEAD]), way)
