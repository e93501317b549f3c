"""The rate limiter: turns a goal in joint space into the next profile, inside every limit.

A new profile starts at the state that the old one has reached, so the messages join into one curve
with continuous velocity, whenever they are sent. It is adopted only if all of it, tail included,
is inside the position limits. Otherwise the old profile goes on, which passed the same check. So no
goal, however wrong, and no timing can break a limit.
"""

from collections.abc import Callable

from glass_kernels import jit
from glass_kernels.jit import Scalar, logical_not, select
from glass_kernels.vectors import add, sub
from mink_warp_ros.control.output.kernel.profile import (
    COAST,
    FULL_STEP,
    TINY,
    Limits,
    Profile,
    Vector,
    largest,
    rest_position,
    waypoints,
)
from mink_warp_ros.control.records import MOVE, SILENT, Command, Records

# With g the goal and H the step, the approach obeys q̈ = (g − q)/(τH) − q̇(1/H + 1/2τ), which
# is critically damped at τ = 2.91 H.
RESPONSE_STEPS = 3.0  # τ, in steps
BRAKING_SHARE = 0.7  # of the acceleration limit; the rest absorbs a goal that comes closer
STEP_SCALES = (1.0, 0.5, 0.2, 0.0)  # tried in turn, until a profile is inside the ranges
GOAL_MARGIN = 1e-4  # rad or m that goals keep inside the ranges, to leave room for braking

LATER_PROBE_STEP = 0.1  # s: a later try's step is so long that a message or two get there
_ROUNDING = 1e-12  # rad or m
_INSTANT = 1e-9  # s


def steer(
    now: Records, goal: Vector, reference: tuple[Vector, Vector], is_settled: Callable[..., Scalar]
) -> Command:
    """Returns the command towards the goal.

    Args:
        reference: A position and a velocity on the way to the goal.
        is_settled: Says whether to stay at rest, with the goal that many rad or m away.
    """
    setup, supervision, start = now.setup, now.supervision, now.start
    left, limits = start.profile, setup.limits  # `left` is what remains of the last profile.
    position, velocity = reference
    probe = select(supervision.response == SILENT, LATER_PROBE_STEP, 0.0)
    duration = jit.maximum(setup.step_duration, select(supervision.driving, probe, 0.0))
    distance = largest(
        [g - q for end in (left.position, rest_position(left)) for g, q in zip(goal, end)]
    )
    settled = is_settled(distance)

    eased = [q + setup.gain * (g - q) for g, q in zip(position, left.position)]
    relative = left._replace(velocity=sub(left.velocity, velocity))
    wanted = within_speed(
        add(velocity, approach_velocity(relative, eased, limits, duration)), limits
    )
    wanted = jit.choose(supervision.driving & logical_not(settled), wanted, [0.0] * len(goal))
    # A move brakes along its path, so only a new target may take the command off that.
    of_a_move = (now.active.modes[0] == MOVE) | (start.on_path & logical_not(supervision.driving))
    of_a_move = of_a_move | supervision.delegated
    step_scale = select(supervision.coasting | of_a_move, COAST, now.guarded.step_scale)
    profile = govern(left, wanted, limits, duration, step_scale, setup.feed_forward)

    return Command(profile, goal, *waypoints(profile, duration), distance, settled)


def goal_range(limits: Limits) -> tuple[list[Scalar], list[Scalar]]:
    """Returns the lowest and the highest goal of each coordinate."""
    ranges = zip(limits.lower, limits.upper)
    margins = [jit.minimum(GOAL_MARGIN, 0.5 * (upper - lower)) for lower, upper in ranges]
    return (
        [lower + margin for lower, margin in zip(limits.lower, margins)],
        [upper - margin for upper, margin in zip(limits.upper, margins)],
    )


def within_speed(velocity: Vector, limits: Limits) -> Vector:
    """Returns the velocity, slowed as a whole until it is inside the limits."""
    excess = jit.maximum(_ratio(velocity, limits.velocity), 1.0)
    return [v / excess for v in velocity]


def braking(position: Vector, velocity: Vector, limits: Limits) -> Profile:
    """Returns the quickest stop in a straight line: a profile that is all tail."""
    return Profile(position, velocity, velocity, 0.0, _ratio(velocity, limits.acceleration))


def approach_velocity(
    profile: Profile, goal: Vector, limits: Limits, step_duration: Scalar
) -> Vector:
    """Returns the fastest velocity λd along d, the way to `goal`, that can still stop there.

    Responding takes the time τ and covers λτd. Braking takes λN/β, with N = max |dᵢ|/aᵢ and β
    the share of the acceleration, and covers λ²Nd/2β. Together they must not exceed d. One factor
    λ scales all joints, so the tip keeps its direction.
    """
    way = [
        g - q - 0.5 * step_duration * v for g, q, v in zip(goal, profile.position, profile.velocity)
    ]
    response = RESPONSE_STEPS * step_duration
    stopping = _ratio(way, limits.acceleration) / BRAKING_SHARE
    duration = 0.5 * (response + jit.sqrt(response * response + 2 * stopping))
    duration = jit.maximum(duration, _ratio(way, limits.velocity))
    return [d / duration for d in way]


def lead_for(profile: Profile, wanted: Vector, limits: Limits, step_duration: Scalar) -> Vector:
    """Returns the way to the goal for which `approach_velocity` gives `wanted`."""
    stopping = _ratio(wanted, limits.acceleration) / BRAKING_SHARE
    duration = RESPONSE_STEPS * step_duration + 0.5 * stopping
    return [duration * w + 0.5 * step_duration * v for w, v in zip(wanted, profile.velocity)]


def govern(
    profile: Profile,
    wanted: Vector,
    limits: Limits,
    step_duration: Scalar,
    step_scale: Scalar = FULL_STEP,
    prompt: Scalar = False,
) -> Profile:
    """Returns the profile that replaces `profile`, with a step towards the velocity `wanted`.

    `profile` is the remainder of the last one, and `wanted` is inside the velocity limits. The new
    step ends later than the old by the time that has really passed. Only that time is available
    to change the velocity, so ticking faster gains nothing, and the acceleration builds up over
    about a step. If `prompt`, all of the step is available, and it sets in at once.
    """
    window = step_duration - profile.step_time
    origin = jit.choose(prompt, list(profile.velocity), list(profile.step_velocity))
    time = jit.select(prompt, step_duration, window)
    slowing = _towards(origin, [0.0] * len(wanted), limits, time)
    driving = _towards(origin, wanted, limits, time)

    # A stop that was promised never gets longer. So after the acceleration limit has been lowered,
    # a tail that brakes harder than it now allows runs out as it is. So does a longer step.
    promised = _ratio(profile.step_velocity, limits.acceleration) > profile.brake_time + _INSTANT
    replaceable = (step_scale >= 0) & (window > -_INSTANT) & logical_not(promised)

    chosen = profile
    for tried in reversed(STEP_SCALES):
        share = tried * step_scale
        blend: Vector = [b + share * (d - b) for b, d in zip(slowing, driving)]
        velocity = jit.choose(share > 0, blend, slowing)  # A NaN must not reach the brake.
        brake_time = jit.maximum(_ratio(velocity, limits.acceleration), step_duration)
        brake_time = (jit.floor(brake_time * 1e6) + 1) * 1e-6  # whole microseconds
        candidate = Profile(profile.position, profile.velocity, velocity, step_duration, brake_time)
        # A step that already ends at rest is left to finish: stretching it would never end.
        useful = (largest([*velocity, *profile.step_velocity]) > 0) | (
            largest(profile.velocity) == 0
        )
        chosen = jit.choose(useful & replaceable & _inside(candidate, limits), candidate, chosen)
    return chosen


def _ratio(values: Vector, bounds: Vector) -> Scalar:
    """Returns max |xᵢ|/boundᵢ."""
    return largest([x / bound for x, bound in zip(values, bounds)])


def _towards(start: Vector, end: Vector, limits: Limits, window: Scalar) -> Vector:
    """Returns the velocity on the line from `start` to `end` that `window` seconds can reach."""
    change = [b - a for a, b in zip(start, end)]
    needed = _ratio(change, limits.acceleration)
    short = jit.maximum(needed - window, 0.0) / jit.maximum(needed, TINY)
    return [b - short * d for b, d in zip(end, change)]


def _inside(profile: Profile, limits: Limits) -> Scalar:
    """Whether no joint leaves its range, or goes further out than it is. False for a NaN."""
    inside: Scalar = True
    joints = zip(*profile[:3], rest_position(profile), limits.lower, limits.upper)
    for q, v0, v1, rest, lower, upper in joints:
        # A joint's path lies between its start, its rest, and where it reverses during the step.
        way = 0.5 * v0 * profile.step_time * abs(v0) / (abs(v0 - v1) + TINY)
        for x in (select(v0 * v1 < 0, q + way, q), rest):
            above = x >= jit.minimum(lower - _ROUNDING, q)
            inside = inside & above & (x <= jit.maximum(upper + _ROUNDING, q))
    return inside
