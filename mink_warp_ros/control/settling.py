"""When a robot that has a target comes to rest, and what wakes it.

A robot is *calm* once its goal is where it is. It then takes a new target, or a larger distance,
to wake it: the solver's float32 noise and a sensor's never do.

Out of reach, an arm would creep on for many seconds along directions that gain it micrometres. So
it is also calm when it has been *slow* for a while: when its steps are short for the error that is
left. A slow arm may instead be on a saddle, as when it stands straight and its target is inside
it. It is leant on slightly meanwhile, which topples it from a saddle and not from a minimum.
"""

import math

from glass_kernels import jit
from glass_kernels.jit import Scalar, logical_not, select
from mink_warp_ros.control.fleet import Robot

_SETTLED = 1e-5  # rad or m
_DISTURBED = 3e-4

# These three are in units of `pull`, the error that is left.
_SLOW = 0.05
_NEW_TARGET = 0.004
_LEAN = 0.002

_PATIENCE = 0.6  # s
_LARGEST_PULL = 0.25


def watch_progress(robot: Robot, target_change: Scalar) -> None:
    """Updates `was_calm` and `slow_for` from the last tick's `distance`."""
    pull = jit.minimum(robot.pull, _LARGEST_PULL)
    steady = robot.driving & (target_change <= _NEW_TARGET * pull)
    slow = steady & (_is_slow(robot) | _is_close(robot))
    robot.slow_for = select(slow, robot.slow_for + robot.elapsed, 0.0)
    robot.was_calm = robot.was_calm & logical_not(target_change > 0)


def lean(robot: Robot, joint: int) -> Scalar:
    """How far to one side a joint is drawn. No two are drawn alike, which breaks any symmetry."""
    trying = (robot.slow_for > 0) & (robot.slow_for < _PATIENCE)
    pull = jit.minimum(robot.pull, _LARGEST_PULL)
    return select(trying, _LEAN * pull * math.cos(2.4 * joint), 0.0)


def is_calm(robot: Robot) -> Scalar:
    """Whether to stay at rest, given this tick's `distance`."""
    arrived = robot.distance < select(robot.was_calm, _DISTURBED, _SETTLED)
    waited = robot.slow_for >= _PATIENCE
    return select(_is_slow(robot), waited, arrived | (waited & _is_close(robot)))


def _is_close(robot: Robot) -> Scalar:
    """Whether only a tenth of the tolerance is left, which at a singularity takes long to close."""
    return (robot.pull < 0.1 * jit.minimum(*robot.tolerances)) & (robot.posture_cost == 0)


def _is_slow(robot: Robot) -> Scalar:
    bound = _SLOW * jit.minimum(robot.pull, _LARGEST_PULL)
    bound = select(robot.slow_for >= _PATIENCE, 2 * bound, bound)
    return (robot.distance < bound) & (bound > _SETTLED)
