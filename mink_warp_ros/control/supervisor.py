"""Decides whether a robot may move: time-outs, lag, pause, and the way back from each.

A robot is *engaged* from its first target until it has stood still without one for a while.
While it is, every step starts from the last command, and the measured state is only watched.
Otherwise the command follows the measured state, and nothing is sent. A fault brakes, and lasts
until the robot is disengaged, so motion always resumes from where the robot really is.
"""

from collections.abc import Sequence
from functools import reduce

from glass_kernels import jit
from glass_kernels.jit import Scalar, logical_not, select
from mink_warp_ros.control.mechanism import Mechanism
from mink_warp_ros.control.profile import Profile, Vector, is_at_rest, largest, remainder, standing
from mink_warp_ros.control.records import (
    HOLD,
    JOG,
    NEVER,
    Measured,
    Setup,
    Start,
    Supervision,
    Targets,
    Tick,
)
from mink_warp_ros.control.status import Reason
from mink_warp_ros.control.tuning import Supervising


def advance(tick: Tick, setup: Setup, last: Profile, follows_tail: bool) -> Profile:
    """What is left of the last profile. `follows_tail`: the arm ran on along it meanwhile."""
    if follows_tail:
        return remainder(last, tick.elapsed)
    # The arm has waited at the last position. Catching up on a long gap would be a jump.
    stalled = tick.elapsed > Supervising.LONGEST_GAP * setup.step_duration
    left = remainder(last, select(stalled, 0.5 * setup.step_duration, tick.elapsed))
    return jit.choose(stalled, standing(left.position), left)


def expire(tick: Tick, setup: Setup, targets: Targets) -> Targets:
    """The targets without those that have timed out."""
    modes, expired = [], targets.expired
    for mode, heard_at in zip(targets.modes, targets.heard_at):
        timeout = select(mode == JOG, setup.twist_timeout, setup.pose_timeout)
        too_old = (mode != HOLD) & _too_old(tick.now - heard_at, timeout)
        modes.append(select(too_old, HOLD, mode))
        expired = expired | too_old
    return targets._replace(modes=modes, expired=expired & (largest(modes) == HOLD))


def supervise(
    mechanism: Mechanism,
    tick: Tick,
    setup: Setup,
    measured: Measured,
    targets: Targets,
    last: Supervision,
    start: Start,
    was_moving: Scalar,
) -> tuple[Supervision, Start]:
    """`start` has the last tick's q and what is left of its profile. Returns the new start."""
    left, wanted = start.profile, largest(targets.modes) != HOLD
    oldest = reduce(jit.minimum, [measured.heard_at[at] for at in mechanism.needed.values()])
    stale = _too_old(tick.now - oldest, setup.joint_state_timeout)
    present = select(stale, Reason.OLD_STATE, Reason.NO_FAULT)
    present = select(oldest > NEVER, present, Reason.NO_STATE)
    present = select(tick.paused, Reason.PAUSED, present)

    actual = mechanism.coordinates(measured.q)
    corridor = _followed(last.corridor, left.position, tick.elapsed)
    strayed = _distance_from(mechanism, corridor, actual) > setup.max_tracking_error
    lagging = strayed & (setup.max_tracking_error > 0) & (last.fault == Reason.NO_FAULT)
    fault = select(present == Reason.NO_FAULT, select(lagging, Reason.LAGGING, last.fault), present)
    rested = select(is_at_rest(left) & logical_not(lagging), last.rested + tick.elapsed, 0.0)

    leads = last.engaged & (
        wanted & (fault == Reason.NO_FAULT) | (rested < Supervising.SETTLE_TIME)
    )
    fault = select(leads, fault, present)
    driving = wanted & (fault == Reason.NO_FAULT)
    left = jit.choose(leads, left, standing(actual))
    supervision = Supervision(
        corridor=jit.choose(leads, corridor, [actual, actual]),
        engaged=leads | driving,
        driving=driving,
        was_driving=last.driving & leads,
        sending=driving | (leads & was_moving),
        fault=fault,
        rested=rested,
    )
    q = mechanism.qpos(measured.q, start.q, left.position)
    return supervision, Start(q, left._replace(position=mechanism.recentred(left.position)))


def _too_old(age: Scalar, timeout: Scalar) -> Scalar:
    return (timeout > 0) & (age > timeout)


def _followed(corridor: Sequence[Vector], command: Vector, elapsed: Scalar) -> list[Vector]:
    """The corridor in which an arm that follows the command can be.

    The command pushes its ends out, and they close in on the command with a first-order lag. So an
    arm may trail a fast move by a long way, while one that is held fast is noticed early.
    """
    share = -jit.expm1(-elapsed / Supervising.ALLOWED_LAG)
    return [
        [outer(q, z + share * (q - z)) for z, q in zip(end, command)]
        for outer, end in zip((jit.minimum, jit.maximum), corridor)
    ]


def _distance_from(mechanism: Mechanism, corridor: Sequence[Vector], actual: Vector) -> Scalar:
    """Of the joint that is furthest outside the corridor."""
    excess = []
    for joint, (low, high, _) in enumerate(zip(*corridor, mechanism.joints)):
        beside = mechanism.difference(joint, actual[joint], 0.5 * (low + high))
        excess.append(jit.maximum(abs(beside) - 0.5 * (high - low), 0.0))
    return largest(excess)
