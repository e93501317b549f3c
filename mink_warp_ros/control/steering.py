"""From the solver's step to the points of a trajectory."""

from glass_kernels import jit
from glass_kernels.jit import Scalar, logical_not, select
from mink_warp_ros.control.governor import COAST, Limits, approach_velocity, govern
from mink_warp_ros.control.profile import Vector, largest, rest_position, waypoints
from mink_warp_ros.control.records import (
    SILENT,
    Command,
    Guarded,
    Progress,
    Setup,
    Start,
    Supervision,
)
from mink_warp_ros.control.settling import is_settled
from mink_warp_ros.control.tuning import Governing, Probing


def goal_range(limits: Limits) -> tuple[list[Scalar], list[Scalar]]:
    """The lowest and the highest goal of each coordinate."""
    ranges = zip(limits.lower, limits.upper)
    margins = [jit.minimum(Governing.GOAL_MARGIN, 0.5 * (upper - lower)) for lower, upper in ranges]
    return (
        [lower + margin for lower, margin in zip(limits.lower, margins)],
        [upper - margin for upper, margin in zip(limits.upper, margins)],
    )


def steer(
    setup: Setup,
    supervision: Supervision,
    start: Start,
    progress: Progress,
    guarded: Guarded,
    step: Vector,
) -> Command:
    """The command towards the goal that is `step` away from the start."""
    left, limits = start.profile, setup.limits
    probe = select(supervision.response == SILENT, Probing.LATER_STEP, 0.0)
    duration = jit.maximum(setup.step_duration, select(supervision.driving, probe, 0.0))
    goal = [
        jit.clip(q + dq, lower, upper)
        for q, dq, lower, upper in zip(left.position, step, *goal_range(limits))
    ]
    distance = largest(
        [g - q for end in (left.position, rest_position(left)) for g, q in zip(goal, end)]
    )
    settled = is_settled(progress, distance)

    eased = [q + setup.gain * (g - q) for g, q in zip(goal, left.position)]
    wanted = approach_velocity(left, eased, limits, duration)
    wanted = jit.choose(supervision.driving & logical_not(settled), wanted, [0.0] * len(goal))
    step_scale = select(supervision.coasting, COAST, guarded.step_scale)
    profile = govern(left, wanted, limits, duration, step_scale)

    points = waypoints(profile, duration)
    times, states = [point.time for point in points], [point[1:] for point in points]
    return Command(profile, goal, times, states, distance, settled)
