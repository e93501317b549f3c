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
from mink_warp_ros.control.inputs.joint_states import FRESH_AGE, LONGEST_QUEUE
from mink_warp_ros.control.output.profile import Vector, largest
from mink_warp_ros.control.records import FOLLOWS, Measured, Report, Setup, Supervision, Tick, Trust
from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.control.status import Reason

SETTLE_TIME = 0.3  # s that a lagging arm gets to catch up with a command at rest
USUAL_TRACKING_ERROR = 0.1  # rad or m
REST_NOISE = 0.005  # rad or m that an arm at rest may seem to move: above a sensor's noise
REST_TIME = 0.2  # s within that: two periods of a slow publisher
REST_WIDTHS = (1.0, 4.0)  # Both are multiplied by either, so a coarse sensor only takes longer.
SAME_PLACE = 0.002  # rad or m from the last command, within which the arm has not been moved
CONTRADICTION = 0.03  # rad or m from the last command: above the sag of a soft arm
LONGEST_DELAY = 1.2  # s that contradicting states get to catch up, whatever their stamps say
STALL = 0.1  # s by which a tick is late when the node itself was held up
SHORTEST_CYCLE = 1e-3  # s, of a trajectory controller


class Verdict(NamedTuple):
    trusted: Scalar
    doubt: Scalar  # what is known to be wrong with the states, or `NO_FAULT`
    position: Vector  # from which a new command would start
    leapt_away: Scalar  # They got far from the last command as no arm could, and stay there.


def judge_states(
    robot: RobotModel,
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
    actual, engaged = robot.coordinates(measured.q), supervision.engaged
    scale = jit.maximum(setup.max_tracking_error / USUAL_TRACKING_ERROR, 1.0)

    # After a stall of our own, the states that wait in the queue are older than they seem.
    stalled = tick.elapsed > STALL + setup.step_duration
    held = jit.choose(engaged, list(command), list(last.held))
    sampled_at = reduce(jit.minimum, [measured.heard_at[at] for at in robot.addresses])
    one_will_do = (setup.joint_state_timeout == 0) | logical_not(jit.is_finite(held[0]))
    seen_at, at_rest = select(one_will_do, tick.now, sampled_at), False
    anchors, still_since = [], []
    for width, anchor, since in zip(REST_WIDTHS, last.anchors, last.still_since):
        moved = stalled | (robot.distance(actual, anchor) > width * REST_NOISE * scale)
        anchors.append(jit.choose(moved, actual, list(anchor)))
        still_since.append(select(moved, tick.now, since))
        at_rest = (seen_at - still_since[-1] >= width * REST_TIME) | at_rest
    doubt = select(tick.now < measured.doubt_until, measured.doubt, Reason.NO_FAULT)
    steady = at_rest & (doubt == Reason.NO_FAULT)

    # Starting from what the controller holds, rather than from a noisy sensor, leaves no step.
    reported = report.offered & jit.is_finite(report.position[0])
    holding = jit.choose(reported, list(report.position), held)
    gap = robot.distance(actual, holding)
    agrees = gap <= CONTRADICTION * scale
    # It holds the last command if the arm followed that and has not moved since, even if it sags.
    unmoved = tick.now - still_since[0] >= rested - SETTLE_TIME
    holds = reported | (gap <= SAME_PLACE) | (unmoved & (supervision.response == FOLLOWS))
    position = jit.choose(agrees & holds, holding, actual)

    unconfirmed = (engaged & (rested == 0)) | (last.unconfirmed & logical_not(steady & agrees))
    trusted = steady & (logical_not(unconfirmed) | (rested >= LONGEST_DELAY))
    trusted = trusted & (tick.now >= last.rejoined_at)
    just_leapt = measured.leapt_at >= tick.now - tick.elapsed - 1e-7  # for rounding
    leapt = select(supervision.driving, just_leapt, last.leapt)
    away = leapt & (robot.distance(actual, held) > setup.max_tracking_error)
    trust = last._replace(
        anchors=anchors, held=held, still_since=still_since, unconfirmed=unconfirmed, leapt=leapt
    )
    return trust, Verdict(trusted, doubt, position, away)


def rejoin_time(robot: RobotModel, setup: Setup, held: Vector, position: Vector) -> Scalar:
    """Of a cubic between two points at rest that keeps the limits. 0 if they are one place."""
    ways = [abs(robot.difference(j, held[j], position[j])) for j in range(len(robot.joints))]
    # Its acceleration sets in within one cycle of the controller.
    limits, sudden = setup.limits, setup.least_jerk * SHORTEST_CYCLE
    times = [
        jit.maximum(1.5 * way / speed, jit.sqrt(6 * way / jit.minimum(acceleration, sudden)))
        for way, speed, acceleration in zip(ways, limits.velocity, limits.acceleration)
    ]
    gap = robot.distance(held, position)
    return select(jit.is_finite(gap) & (gap > SAME_PLACE), largest(times), 0.0)


def may_be_late(measured: Measured) -> Scalar:
    """Whether the offset of the stamps could as well be a delay that makes the arm seem to lag."""
    return (measured.clock_offset > FRESH_AGE) & (measured.clock_offset < LONGEST_QUEUE)
