"""Who leads, the command or the robot: time-outs, lag, pause, and the way back from each.

A robot is *engaged* from its first target until it has stood still without one for a while.
While it is, every step starts from the last command, and the measured state is only watched.
Otherwise the command follows the measured state, and nothing is sent. A fault brakes, and lasts
until the robot is disengaged, so motion always resumes from where the robot really is.
"""

from functools import reduce

from glass_kernels import jit
from glass_kernels.jit import Scalar, logical_not, select
from mink_warp_ros.control import status
from mink_warp_ros.control.fleet import HOLD, JOG, NEVER, Robot, as_plan
from mink_warp_ros.control.mechanism import Mechanism
from mink_warp_ros.control.plan import Plan, is_at_rest, largest, remainder, standing

SETTLE_TIME = 0.3  # s for a lagging robot to catch up with a command at rest
ALLOWED_LAG = 0.3  # s: the time constant of the slowest robot that counts as following
_LONGEST_GAP = 2.5  # horizons without a position command, after which the robot stands still


def supervise(robot: Robot, axes: Mechanism, follows_tail: bool) -> None:
    """Advances the command by the elapsed time into `left`, and decides whether to drive.

    Args:
        follows_tail: Whether the robot runs on along the last plan between messages.
    """
    was_moving = logical_not(is_at_rest(as_plan(robot.plan)))
    left = _advance(robot, follows_tail)
    wanted = _expire_targets(robot)

    oldest = reduce(jit.minimum, [robot.measured_at[address] for address in axes.needed.values()])
    stale = _too_old(robot.now - oldest, robot.state_timeout)
    present = select(stale, status.OLD_STATE, status.NO_FAULT)
    present = select(oldest > NEVER, present, status.NO_STATE)
    present = select(robot.paused, status.PAUSED, present)

    measured = axes.coordinates(robot.measured)
    lagging = _is_lagging(robot, axes, left, measured) & (robot.fault == status.NO_FAULT)
    fault = select(lagging, status.LAGGING, robot.fault)
    fault = select(present == status.NO_FAULT, fault, present)
    robot.rested = select(
        is_at_rest(left) & logical_not(lagging), robot.rested + robot.elapsed, 0.0
    )

    driving = wanted & (fault == status.NO_FAULT)
    leads = robot.engaged & (driving | (robot.rested < SETTLE_TIME))
    robot.fault = select(leads, fault, present)
    driving = wanted & (robot.fault == status.NO_FAULT)
    robot.engaged = leads | driving
    robot.sending = driving | (leads & was_moving)
    robot.stretch = jit.choose(leads, robot.stretch, [measured, measured])
    robot.was_calm = robot.calm & robot.driving & leads
    robot.aimed_mode = [select(robot.driving & leads, mode, -1) for mode in robot.aimed_mode]
    robot.driving = driving

    left = jit.choose(leads, left, standing(measured))
    robot.q = axes.qpos(robot.measured, robot.q, left.position)
    robot.left = jit.flatten(left._replace(position=axes.recentred(left.position)))


def _too_old(age: Scalar, timeout: Scalar) -> Scalar:
    return (timeout > 0) & (age > timeout)


def _advance(robot: Robot, follows_tail: bool) -> Plan:
    plan = as_plan(robot.plan)
    if follows_tail:
        return remainder(plan, robot.elapsed)
    # The robot has waited at the last position. Catching up on a long gap would be a jump.
    stalled = robot.elapsed > _LONGEST_GAP * robot.horizon
    left = remainder(plan, select(stalled, 0.5 * robot.horizon, robot.elapsed))
    return jit.choose(stalled, standing(left.position), left)


def _expire_targets(robot: Robot) -> Scalar:
    """Drops the targets that are too old. Returns whether any is left."""
    modes, wanted = [], False
    for mode, heard_at in zip(robot.mode, robot.heard_at):
        timeout = select(mode == JOG, robot.twist_timeout, robot.pose_timeout)
        expired = (mode != HOLD) & _too_old(robot.now - heard_at, timeout)
        modes.append(select(expired, HOLD, mode))
        robot.expired = robot.expired | expired
        wanted = wanted | (modes[-1] != HOLD)
    robot.mode, robot.expired = modes, robot.expired & logical_not(wanted)
    return wanted


def _is_lagging(robot: Robot, axes: Mechanism, left: Plan, measured: list[Scalar]) -> Scalar:
    """Whether a joint is further than allowed from the stretch that a follower could be on.

    The command pushes the ends of that stretch out, and they close in on it with a first-order
    lag. So a robot may trail a fast move by a long way, while one held fast is noticed early.
    """
    share = -jit.expm1(-robot.elapsed / ALLOWED_LAG)
    robot.stretch = [
        [outer(q, z + share * (q - z)) for z, q in zip(end, left.position)]
        for outer, end in zip((jit.minimum, jit.maximum), robot.stretch)
    ]
    excess = []
    for joint, (low, high, _) in enumerate(zip(*robot.stretch, axes.joints)):
        beside = axes.difference(joint, measured[joint], 0.5 * (low + high))
        excess.append(jit.maximum(abs(beside) - 0.5 * (high - low), 0.0))
    return (robot.max_tracking_error > 0) & (largest(excess) > robot.max_tracking_error)
