"""Whether the joint states may be taken as the place from which a command starts.

They must be fresh, undisputed and at rest. If they also contradict the last command, either the arm
did not follow or they are out of date. Waiting settles that for states that are late by a second.
Stamps that are older still may be a delay or a clock that is behind, and only a person can say.

States can also be false in ways that nothing shows. So before a new try, the controller is asked to
*rejoin* them: it gets one point, far enough ahead to reach it within the limits from the last
command. It goes there from wherever the arm really is, and an arm that is there does not move.
"""

from functools import reduce
from typing import NamedTuple

from glass_kernels import jit
from glass_kernels.jit import Scalar, logical_not, select
from mink_warp_ros.control.output.profile import Vector, largest
from mink_warp_ros.control.records import FOLLOWS, Measured, Report, Setup, Supervision, Tick, Trust
from mink_warp_ros.control.robot import Mechanism
from mink_warp_ros.control.status import Reason
from mink_warp_ros.control.tuning import Smoothing, Supervising, Trusting


class Verdict(NamedTuple):
    trusted: Scalar
    doubt: Scalar  # what is known to be wrong with the states, or `NO_FAULT`
    position: Vector  # from which a new command would start
    leapt_away: Scalar  # They got far from the last command as no arm could, and stay there.


def judge_states(
    mechanism: Mechanism,
    tick: Tick,
    setup: Setup,
    measured: Measured,
    report: Report,
    last: Trust,
    command: Vector,
    supervision: Supervision,
    rested: Scalar,
) -> tuple[Trust, Verdict]:
    """`command` has stood still for `rested` seconds. It is the arm's only while it is engaged."""
    actual, engaged = mechanism.coordinates(measured.q), supervision.engaged
    scale = jit.maximum(setup.max_tracking_error / Trusting.USUAL_TRACKING_ERROR, 1.0)

    # After a stall of our own, the states that wait in the queue are older than they seem.
    stalled = tick.elapsed > Trusting.STALL + setup.step_duration
    held = jit.choose(engaged, list(command), list(last.held))
    sampled_at = reduce(jit.minimum, [measured.heard_at[at] for at in mechanism.addresses])
    one_will_do = (setup.joint_state_timeout == 0) | logical_not(jit.is_finite(held[0]))
    seen_at, at_rest = select(one_will_do, tick.now, sampled_at), False
    anchors, still_since = [], []
    for width, anchor, since in zip(Trusting.WIDTHS, last.anchors, last.still_since):
        moved = stalled | (mechanism.distance(actual, anchor) > width * Trusting.STILL * scale)
        anchors.append(jit.choose(moved, actual, list(anchor)))
        still_since.append(select(moved, tick.now, since))
        at_rest = (seen_at - still_since[-1] >= width * Trusting.REST_TIME) | at_rest
    doubt = select(tick.now < measured.doubt_until, measured.doubt, Reason.NO_FAULT)
    steady = at_rest & (doubt == Reason.NO_FAULT)

    # Starting from what the controller holds, rather than from a noisy sensor, leaves no step.
    reported = report.offered & jit.is_finite(report.position[0])
    holding = jit.choose(reported, list(report.position), held)
    gap = mechanism.distance(actual, holding)
    agrees = gap <= Trusting.CONTRADICTION * scale
    # It holds the last command if the arm followed that and has not moved since, even if it sags.
    unmoved = tick.now - still_since[0] >= rested - Supervising.SETTLE_TIME
    holds = reported | (gap <= Trusting.SAME_PLACE) | (unmoved & (supervision.response == FOLLOWS))
    position = jit.choose(agrees & holds, holding, actual)

    unconfirmed = (engaged & (rested == 0)) | (last.unconfirmed & logical_not(steady & agrees))
    trusted = steady & (logical_not(unconfirmed) | (rested >= Trusting.LONGEST_DELAY))
    trusted = trusted & (tick.now >= last.rejoined_at)
    just_leapt = measured.leapt_at >= tick.now - tick.elapsed - 1e-7  # for rounding
    leapt = select(supervision.driving, just_leapt, last.leapt)
    away = leapt & (mechanism.distance(actual, held) > setup.max_tracking_error)
    trust = last._replace(
        anchors=anchors, held=held, still_since=still_since, unconfirmed=unconfirmed, leapt=leapt
    )
    return trust, Verdict(trusted, doubt, position, away)


def rejoin_time(mechanism: Mechanism, setup: Setup, held: Vector, position: Vector) -> Scalar:
    """Of a cubic between two points at rest that keeps the limits. 0 if they are one place."""
    ways = [
        abs(mechanism.difference(j, held[j], position[j])) for j in range(len(mechanism.joints))
    ]
    # Its acceleration sets in within one cycle of the controller.
    limits, sudden = setup.limits, setup.least_jerk * Smoothing.SHORTEST_CYCLE
    times = [
        jit.maximum(1.5 * way / speed, jit.sqrt(6 * way / jit.minimum(acceleration, sudden)))
        for way, speed, acceleration in zip(ways, limits.velocity, limits.acceleration)
    ]
    gap = mechanism.distance(held, position)
    return select(jit.is_finite(gap) & (gap > Trusting.SAME_PLACE), largest(times), 0.0)


def may_be_late(measured: Measured) -> Scalar:
    """Whether the offset of the stamps could as well be a delay that makes the arm seem to lag."""
    return (measured.clock_offset > Trusting.FRESH) & (measured.clock_offset < Trusting.MOST_DELAY)
