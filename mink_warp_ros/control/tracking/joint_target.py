"""Targets in joint space: positions to track, a jog by velocities, and joints that are to stay.

Such targets pass through the solver like any other, so that it keeps them clear of obstacles. The
frames are asked to stay where they are, and a far stiffer spring draws the joints along. No joint
may move away from its own target, so an arm that is blocked stops and does not slide.
"""

from functools import reduce
from operator import and_, or_

from glass_kernels import jit
from glass_kernels.jit import Scalar, select
from glass_kernels.vectors import scale, sub
from mink_warp_ros.control.output.kernel.profile import Vector, largest, rest_position
from mink_warp_ros.control.output.kernel.rate_limiter import goal_range, lead_for, within_speed
from mink_warp_ros.control.records import HOLD, JOINT_JOG, JOINTS, Records, Setup
from mink_warp_ros.control.robot import RobotModel

JOINT_LEAD = 2.0  # rad or m of the way to a joint target that is solved for: enough to brake in


def is_in_joints(modes: Vector) -> Scalar:
    """Whether the robot's target is one of joints, or a move. All its frames share that mode."""
    return modes[0] >= JOINTS


def joint_target(robot: RobotModel, now: Records) -> Vector:
    """Returns where each coordinate is to go. One with no target stays where it can first stop."""
    setup, targets, last, left = now.setup, now.targets, now.active, now.start.profile
    known, was_driving = list(map(jit.is_finite, targets.joints)), now.supervision.was_driving
    same = was_driving & (targets.modes[0] == last.modes[0]) & is_in_joints(targets.modes)
    idle = zip(*(idle_coordinates(robot, setup, each.modes) for each in (targets, last)))
    held = [
        select(same | (was_driving & is_idle & was_idle), old, stop)
        for (is_idle, was_idle), old, stop in zip(idle, last.joints, rest_position(left))
    ]
    positions = [
        select(is_known, x + robot.difference(i, given, x), stop)
        for i, (is_known, given, x, stop) in enumerate(
            zip(known, targets.joints, left.position, held)
        )
    ]
    asked = [select(is_known, v, 0.0) for is_known, v in zip(known, targets.joints)]
    velocity = within_speed(asked, setup.limits)
    ahead = lead_for(left, velocity, setup.limits, setup.step_duration)
    jogged = [x + way / setup.gain for x, way in zip(left.position, ahead)]
    chosen = jit.choose(targets.modes[0] == JOINT_JOG, jogged, positions)
    return jit.choose(is_in_joints(targets.modes), robot.recentred(chosen), held)


def joint_step(now: Records) -> Vector:
    """Returns the way to the joints' target, inside their ranges and at most `JOINT_LEAD` long."""
    inside = [jit.clip(*each) for each in zip(now.active.joints, *goal_range(now.setup.limits))]
    way = sub(inside, now.start.profile.position)
    return scale(JOINT_LEAD / largest([*way, JOINT_LEAD]), way)


def idle_coordinates(robot: RobotModel, setup: Setup, modes: Vector) -> list[Scalar]:
    """Returns whether each coordinate has to stay still while frames head for poses or jog.

    An arm whose frame has no target does not move, and nor does a torso that carries it. Where one
    frame lies on the way to another, or a floating base or the centre of mass ties all of them
    together, a frame can hold its pose only by moving its joints. The solver then sees to that.
    """
    chains = [set(each.coordinates) for each in robot.chains]
    if robot.floating or robot.com:
        return [False] * len(robot.dofs)

    def is_idle(own: set[int]) -> Scalar:
        nested = [mode for mode, chain in zip(modes, chains) if chain <= own or own <= chain]
        return reduce(and_, (mode == HOLD for mode in nested))

    idle = [is_idle(chain) for chain in chains]
    # A joint that moves no frame has a goal only in the posture.
    spare = (setup.posture_cost == 0) & (modes[0] < JOINTS)
    moved = ([x for x, chain in zip(idle, chains) if i in chain] for i in range(len(robot.dofs)))
    return [reduce(or_, flags or [spare]) for flags in moved]
