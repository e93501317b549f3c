"""When a robot that has a target comes to rest, and what moves it again.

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
"""

import math

from glass_kernels import jit
from glass_kernels.jit import Scalar, logical_not, select
from glass_kernels.vectors import dot, sub
from mink_warp_ros.control.output.profile import largest
from mink_warp_ros.control.output.rate_limiter import FULL_STEP
from mink_warp_ros.control.records import Command, Guarded, Progress, Setup, Supervision, Tick
from mink_warp_ros.control.settings import STEP_DURATION
from mink_warp_ros.control.tracking.pose_target import Leads
from mink_warp_ros.control.tuning import Damping, Settling


def watch_progress(
    tick: Tick,
    setup: Setup,
    supervision: Supervision,
    command: Command,
    guarded: Guarded,
    last: Progress,
    leads: Leads,
    target_change: Scalar,
    searching: Scalar,
) -> Progress:
    """Judges the last tick's `command` by the error that is left now."""
    error = leads.error
    still = Settling.STAGNANT * setup.gain * tick.elapsed * error
    stagnant = (abs(error - last.error) <= still) & (error > setup.position_tolerance)
    close = (leads.miss < Settling.CLOSE) & (setup.posture_cost == 0)
    progress = last._replace(error=error, stagnant=stagnant, close=close)
    scale = jit.minimum(leads.first_error, Settling.LARGEST_ERROR)
    steady = supervision.driving & (target_change <= Settling.NEW_TARGET * scale)
    slow = steady & (_is_slow(progress, command.distance) | close)
    # An approach may still be under way: within the tolerances, or behind an angle that stays.
    approaching = close | (leads.first_error < error)
    waited = tick.elapsed * select(searching, 0.0, select(approaching, pace(setup), 1.0))
    was_settled = command.settled & supervision.was_driving & logical_not(target_change > 0)

    behind = dot(sub(command.goal, command.profile.position), command.profile.velocity) < 0
    rate = select(was_settled, 0.0, -Damping.DECAY)
    rate = select(is_held_back(setup, command, guarded), Damping.GROWTH, rate)
    factor = last.damping_factor * jit.exp(rate * jit.minimum(tick.elapsed, setup.step_duration))
    factor = select(behind & logical_not(last.reversed), Damping.ON_REVERSAL * factor, factor)
    afresh = logical_not(supervision.driving) | (target_change > Settling.FAR_TARGET * scale)
    return progress._replace(
        slow_for=select(slow, last.slow_for + waited, 0.0),
        was_settled=was_settled,
        reversed=behind,
        damping_factor=select(afresh, 1.0, jit.clip(factor, 1.0, Damping.MOST)),
    )


def pace(setup: Setup) -> Scalar:
    """How fast an error closes, as a share of the usual rate."""
    return jit.minimum(setup.gain * STEP_DURATION / setup.step_duration, 1.0)


def nudge(progress: Progress, joints: int) -> list[Scalar]:
    """How far to one side each joint is drawn. No two are alike, which breaks any symmetry."""
    trying = (progress.slow_for > 0) & (progress.slow_for < Settling.PATIENCE)
    size = select(trying, Settling.NUDGE * jit.minimum(progress.error, Settling.LARGEST_ERROR), 0.0)
    return [size * math.cos(2.4 * joint) for joint in range(joints)]


def is_held_back(setup: Setup, command: Command, guarded: Guarded) -> Scalar:
    """Whether even a creeping step was refused for running into something."""
    shares = [v / most for v, most in zip(command.profile.step_velocity, setup.limits.velocity)]
    return (guarded.step_scale < FULL_STEP) & (largest(shares) < Damping.CREEPING)


def is_settled(progress: Progress, distance: Scalar) -> Scalar:
    """Whether to stay at rest, with the goal `distance` away."""
    arrived = distance < select(progress.was_settled, Settling.DISTURBED, Settling.ARRIVED)
    waited = progress.slow_for >= Settling.PATIENCE
    return select(_is_slow(progress, distance), waited, arrived | (waited & progress.close))


def _is_slow(progress: Progress, distance: Scalar) -> Scalar:
    error = jit.minimum(progress.error, Settling.LARGEST_ERROR)
    bound = Settling.SLOW * select(progress.stagnant, Settling.LARGEST_ERROR, error)
    bound = select(progress.slow_for >= Settling.PATIENCE, 2 * bound, bound)  # hysteresis
    short = (distance < bound) | (progress.damping_factor > 0.5 * Damping.MOST)
    return short & (bound > Settling.ARRIVED)
