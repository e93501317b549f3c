"""From the solver's step to the points of a trajectory."""

from glass_kernels import jit
from glass_kernels.jit import Scalar, logical_not
from mink_warp_ros.control.fleet import Robot, as_plan
from mink_warp_ros.control.governor import Limits, approach_velocity, govern
from mink_warp_ros.control.plan import Vector, largest, rest_position, waypoints
from mink_warp_ros.control.settling import is_calm

_GOAL_MARGIN = 1e-4  # Goals keep this far inside the limits, which leaves the governor some room.


def goal_range(limits: Limits) -> tuple[list[Scalar], list[Scalar]]:
    """The lowest and the highest goal of each coordinate."""
    ranges = list(zip(limits.lower, limits.upper))
    margins = [jit.minimum(_GOAL_MARGIN, 0.5 * (upper - lower)) for lower, upper in ranges]
    return (
        [lower + margin for lower, margin in zip(limits.lower, margins)],
        [upper - margin for upper, margin in zip(limits.upper, margins)],
    )


def steer(robot: Robot, step: Vector) -> None:
    """Plans from `left` towards the goal `step` away. It can be run again with less `daring`."""
    left, limits = as_plan(robot.left), Limits(*robot.limits)
    goal = [
        jit.clip(q + dq, lower, upper)
        for q, dq, lower, upper in zip(left.position, step, *goal_range(limits))
    ]
    robot.distance = largest(
        [g - q for end in (left.position, rest_position(left)) for g, q in zip(goal, end)]
    )
    calm = is_calm(robot)

    eased = [q + robot.gain * (g - q) for g, q in zip(goal, left.position)]
    wanted = approach_velocity(left, eased, limits, robot.horizon)
    wanted = jit.choose(robot.driving & logical_not(calm), wanted, [0.0] * len(goal))
    plan = govern(left, wanted, limits, robot.horizon, robot.daring)

    points = waypoints(plan, robot.horizon)
    robot.goal, robot.calm, robot.plan = goal, calm, jit.flatten(plan)
    robot.times = [_duration(point.time) for point in points]
    robot.points = [(point.position, point.velocity) for point in points]


def _duration(seconds: Scalar) -> tuple[Scalar, Scalar]:
    """Whole seconds and nanoseconds."""
    nanoseconds = jit.rint(seconds * 1e9)
    whole = jit.floor((nanoseconds + 0.5) / 1e9)
    return whole, nanoseconds - whole * 1e9
