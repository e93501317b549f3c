"""From the solver's step to the points of a trajectory."""

from glass_kernels import jit
from glass_kernels.jit import logical_not, select
from glass_kernels.vectors import add, sub
from mink_warp_ros.control.output.profile import Vector, largest, rest_position, waypoints
from mink_warp_ros.control.output.rate_limiter import (
    COAST,
    approach_velocity,
    goal_range,
    govern,
    within_speed,
)
from mink_warp_ros.control.records import (
    MOVE,
    SILENT,
    ActiveTargets,
    Command,
    Guarded,
    Progress,
    Setup,
    Start,
    Supervision,
)
from mink_warp_ros.control.tracking.convergence import is_settled

LATER_PROBE_STEP = 0.1  # s: a later try's step is so long that a message or two get there


def goal_at(setup: Setup, start: Start, step: Vector) -> Vector:
    """The goal that is the solver's `step` away from the start."""
    return [
        jit.clip(q + dq, lower, upper)
        for q, dq, lower, upper in zip(start.profile.position, step, *goal_range(setup.limits))
    ]


def steer(
    setup: Setup,
    supervision: Supervision,
    start: Start,
    active: ActiveTargets,
    progress: Progress,
    guarded: Guarded,
    goal: Vector,
    reference: tuple[Vector, Vector],
) -> Command:
    """The command towards the goal. `reference` is a position and a velocity on the way there."""
    left, limits, (position, velocity) = start.profile, setup.limits, reference
    probe = select(supervision.response == SILENT, LATER_PROBE_STEP, 0.0)
    duration = jit.maximum(setup.step_duration, select(supervision.driving, probe, 0.0))
    distance = largest(
        [g - q for end in (left.position, rest_position(left)) for g, q in zip(goal, end)]
    )
    settled = is_settled(progress, distance)

    eased = [q + setup.gain * (g - q) for g, q in zip(position, left.position)]
    relative = left._replace(velocity=sub(left.velocity, velocity))
    wanted = within_speed(
        add(velocity, approach_velocity(relative, eased, limits, duration)), limits
    )
    wanted = jit.choose(supervision.driving & logical_not(settled), wanted, [0.0] * len(goal))
    # A move brakes along its path, so only a new target may take the command off that.
    of_a_move = (active.modes[0] == MOVE) | (start.on_path & logical_not(supervision.driving))
    step_scale = select(supervision.coasting | of_a_move, COAST, guarded.step_scale)
    profile = govern(left, wanted, limits, duration, step_scale, setup.feed_forward)

    points = waypoints(profile, duration)
    times, states = [point.time for point in points], [point[1:] for point in points]
    return Command(profile, goal, times, states, distance, settled)
