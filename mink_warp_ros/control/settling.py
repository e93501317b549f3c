"""When a robot that has a target comes to rest, and what wakes it.

A robot is *calm* once its goal is where it is. It then takes a new target, or a larger distance,
to wake it: the solver's float32 noise and a sensor's never do.

Out of reach, an arm would creep on for many seconds along directions that gain it micrometres. So
it is also calm when it has been *slow* for a while: when its steps are short, and the error is
large or stagnant. A slow arm may instead be on a saddle, as when it stands straight and its target
is inside it. It is leant on slightly meanwhile, which topples it from a saddle and not from a
minimum.

Against an obstacle the solver's model fails in another way: the nearest points hop from edge to
edge, and the arm would chatter between them. Each time that it turns back, or cannot
start, it grows more *cautious* and takes shorter steps, until it slides smoothly or is slow.
"""

import math

from glass_kernels import jit
from glass_kernels.jit import Scalar, logical_not, select
from glass_kernels.vectors import dot, sub
from mink_warp_ros.control.fleet import Robot, as_plan
from mink_warp_ros.control.governor import DARING, Limits
from mink_warp_ros.control.plan import largest

_SETTLED = 1e-5  # rad or m
_DISTURBED = 3e-4

# These are in units of `pull`, the error that is left.
_SLOW = 0.05
_NEW_TARGET = 0.004
_FAR_TARGET = 0.2
_LEAN = 0.002

_STAGNANT = 0.02  # of the error, per second
_PATIENCE = 0.6  # s
_LARGEST_PULL = 0.25

_ALARM, _RELIEF = 25.0, 2.0  # 1/s: how fast caution grows and fades
_STARTLE = 3.0  # what turning back multiplies it by
_MOST_CAUTION = 1e3
_CREEPING = 0.02  # of the velocity limit


def watch_progress(robot: Robot, error: Scalar, target_change: Scalar) -> None:
    """Updates `was_calm`, `slow_for` and `caution` from the last tick's outcome."""
    still = _STAGNANT * robot.gain * robot.elapsed * error
    robot.stagnant = (abs(error - robot.pull) <= still) & (error > robot.tolerances[0])
    robot.pull, pull = error, jit.minimum(error, _LARGEST_PULL)
    steady = robot.driving & (target_change <= _NEW_TARGET * pull)
    slow = steady & (_is_slow(robot) | _is_close(robot))
    robot.slow_for = select(slow, robot.slow_for + robot.elapsed, 0.0)
    robot.was_calm = robot.was_calm & logical_not(target_change > 0)

    plan = as_plan(robot.plan)
    turning = dot(sub(robot.goal, plan.position), plan.velocity) < 0
    rate = select(is_held_back(robot), _ALARM, select(robot.was_calm, 0.0, -_RELIEF))
    caution = robot.caution * jit.exp(rate * jit.minimum(robot.elapsed, robot.horizon))
    caution = select(turning & logical_not(robot.turning), _STARTLE * caution, caution)
    robot.turning = turning
    afresh = logical_not(robot.driving) | (target_change > _FAR_TARGET * pull)
    robot.caution = select(afresh, 1.0, jit.clip(caution, 1.0, _MOST_CAUTION))


def lean(robot: Robot, joint: int) -> Scalar:
    """How far to one side a joint is drawn. No two are drawn alike, which breaks any symmetry."""
    trying = (robot.slow_for > 0) & (robot.slow_for < _PATIENCE)
    pull = jit.minimum(robot.pull, _LARGEST_PULL)
    return select(trying, _LEAN * pull * math.cos(2.4 * joint), 0.0)


def is_held_back(robot: Robot) -> Scalar:
    """Whether even a creeping plan was refused for running into something."""
    speeds = zip(as_plan(robot.plan).step_velocity, Limits(*robot.limits).velocity)
    return (robot.daring < DARING) & (largest([v / top for v, top in speeds]) < _CREEPING)


def is_calm(robot: Robot) -> Scalar:
    """Whether to stay at rest, given this tick's `distance`."""
    arrived = robot.distance < select(robot.was_calm, _DISTURBED, _SETTLED)
    waited = robot.slow_for >= _PATIENCE
    return select(_is_slow(robot), waited, arrived | (waited & _is_close(robot)))


def _is_close(robot: Robot) -> Scalar:
    """Whether only a tenth of the tolerance is left, which at a singularity takes long to close."""
    return (robot.pull < 0.1 * jit.minimum(*robot.tolerances)) & (robot.posture_cost == 0)


def _is_slow(robot: Robot) -> Scalar:
    bound = _SLOW * select(robot.stagnant, _LARGEST_PULL, jit.minimum(robot.pull, _LARGEST_PULL))
    bound = select(robot.slow_for >= _PATIENCE, 2 * bound, bound)
    short = (robot.distance < bound) | (robot.caution > 0.5 * _MOST_CAUTION)
    return short & (bound > _SETTLED)
