"""Decides when a robot that has a target comes to rest, and what moves it again.

A robot is *settled* once the solver's goal is where it stands. Only a new target or a clearly
larger distance moves it again, so the solver's float32 noise and a sensor's never do.

Out of reach, an arm would creep on for many seconds along directions that gain it micrometres. So
it also settles when it has been *slow* for a while: when its steps are short, and the error is
large or stagnant. A slow arm may instead be on a saddle, as when it stands straight and its target
is inside it. It is nudged slightly meanwhile, which tips it off a saddle but not out of a minimum.
`singularity.py` finds the way off saddles that are too flat for that.

Against an obstacle the solver's model fails in another way: the nearest points hop from edge to
edge, and the arm would chatter between them. Each time that it turns back or cannot start, its
damping grows and its steps shorten, until it slides smoothly or is slow.

An *error* is a distance in arm lengths or an angle in radians, whichever is larger.
"""

import math

from glass_kernels import jit
from glass_kernels.jit import Scalar, logical_not, select
from glass_kernels.vectors import dot, sub
from mink_warp_ros.control.output.kernel.profile import FULL_STEP, largest
from mink_warp_ros.control.records import ActiveTargets, Progress, Records, Setup
from mink_warp_ros.control.settings import STEP_DURATION
from mink_warp_ros.control.supervision.faults import NO_FAULT
from mink_warp_ros.control.tracking.joint_target import is_in_joints
from mink_warp_ros.control.tracking.pose_target import Intermediate

ARRIVED = 1e-5  # rad or m from the goal: about the solver's float32 noise
DISTURBED = 3e-4  # rad or m that restart a settled arm: above a joint sensor's noise
PATIENCE = 0.6  # s of slow progress, after which the arm rests short of its target
LARGEST_ERROR = 0.25  # A larger error counts as this in the ratios below.
SLOW = 0.05  # rad or m of step per unit of error, below which progress is slow
STAGNANT = 0.02  # share of the error per second, below which it has stopped changing
CLOSE = 0.5  # share of the tolerance that will do if slow; at a singularity the rest takes long
NEW_TARGET = 0.004  # share of the error: a target that moved less is the same one, with noise
FAR_TARGET = 0.2  # share of the error: a target that moved more resets the damping
NUDGE = 0.002  # rad or m per unit of error: tips an arm off a saddle, not out of a minimum
DAMPING_GROWTH = 25.0  # 1/s while the guard refuses every step: to its most in about 0.3 s
DAMPING_DECAY = 2.0  # 1/s otherwise: slow, or the chatter would return
REVERSAL_DAMPING = 3.0  # the factor each time that the goal flips to behind the arm
MOST_DAMPING = 1e3  # the factor at which steps are so short that the arm counts as slow
CREEPING = 0.02  # share of the velocity limit, below which a refused arm counts as held back


def watch_progress(now: Records, before: ActiveTargets, near: Intermediate) -> Progress:
    """Returns the progress after the last command, by the error that is left.

    `before` are the last tick's targets.
    """
    tick, setup, supervision, command = now.tick, now.setup, now.supervision, now.command
    last, error, change = now.progress, near.error, _target_change(before, now.active)
    still = STAGNANT * setup.gain * tick.elapsed * error
    stagnant = (abs(error - last.error) <= still) & (error > setup.position_tolerance)
    close = (near.miss < CLOSE) & (setup.posture_cost == 0)
    progress = last._replace(error=error, stagnant=stagnant, close=close)
    scale = jit.minimum(near.first_error, LARGEST_ERROR)
    steady = supervision.driving & (change <= NEW_TARGET * scale)
    slow = steady & (_is_slow(progress, command.distance) | close)
    # An approach may still be under way: within the tolerances, or behind an angle that stays.
    approaching = close | (near.first_error < error)
    searching = now.escape.attempt > 0  # for a way out of a singularity
    waited = tick.elapsed * select(searching, 0.0, select(approaching, pace(setup), 1.0))
    was_settled = command.settled & supervision.was_driving & logical_not(change > 0)

    behind = dot(sub(command.goal, command.profile.position), command.profile.velocity) < 0
    rate = select(was_settled, 0.0, -DAMPING_DECAY)
    rate = select(is_held_back(now), DAMPING_GROWTH, rate)
    factor = last.damping_factor * jit.exp(rate * jit.minimum(tick.elapsed, setup.step_duration))
    factor = select(behind & logical_not(last.reversed), REVERSAL_DAMPING * factor, factor)
    afresh = logical_not(supervision.driving) | (change > FAR_TARGET * scale)
    return progress._replace(
        slow_for=select(slow, last.slow_for + waited, 0.0),
        was_settled=was_settled,
        reversed=behind,
        damping_factor=select(afresh, 1.0, jit.clip(factor, 1.0, MOST_DAMPING)),
    )


def _target_change(before: ActiveTargets, after: ActiveTargets) -> Scalar:
    """Returns the largest change of any number in the targets, from one tick to the next."""
    of_poses = largest(sub(jit.flatten(after.targets), jit.flatten(before.targets)))
    of_joints = largest([of_poses, *sub(after.joints, before.joints)])
    return select(is_in_joints(after.modes), of_joints, of_poses)


def pace(setup: Setup) -> Scalar:
    """Returns how fast an error closes, as a share of the usual rate."""
    return jit.minimum(setup.gain * STEP_DURATION / setup.step_duration, 1.0)


def nudge(progress: Progress, joints: int) -> list[Scalar]:
    """Returns how far each joint is drawn aside. No two are alike, which breaks any symmetry."""
    trying = (progress.slow_for > 0) & (progress.slow_for < PATIENCE)
    size = select(trying, NUDGE * jit.minimum(progress.error, LARGEST_ERROR), 0.0)
    return [size * math.cos(2.4 * joint) for joint in range(joints)]


def is_held_back(now: Records) -> Scalar:
    """Whether even a creeping step was refused for running into something that will stay.

    Another arm does not count, so a robot goes on at once when that has passed.
    """
    return creeps(now) & (now.guarded.step_scale < FULL_STEP) & (now.guarded.yielding == NO_FAULT)


def creeps(now: Records) -> Scalar:
    """Whether the command's step is all but at rest."""
    speeds = zip(now.command.profile.step_velocity, now.setup.limits.velocity)
    return largest([v / most for v, most in speeds]) < CREEPING


def is_settled(progress: Progress, distance: Scalar) -> Scalar:
    """Whether to stay at rest, with the goal `distance` away."""
    arrived = distance < select(progress.was_settled, DISTURBED, ARRIVED)
    waited = progress.slow_for >= PATIENCE
    return select(_is_slow(progress, distance), waited, arrived | (waited & progress.close))


def _is_slow(progress: Progress, distance: Scalar) -> Scalar:
    """Whether a step of `distance` gains too little, for the error that is left."""
    error = jit.minimum(progress.error, LARGEST_ERROR)
    bound = SLOW * select(progress.stagnant, LARGEST_ERROR, error)
    bound = select(progress.slow_for >= PATIENCE, 2 * bound, bound)  # hysteresis
    short = (distance < bound) | (progress.damping_factor > 0.5 * MOST_DAMPING)
    return short & (bound > ARRIVED)
