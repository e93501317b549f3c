"""Decides whether the joint states may be taken as the place from which a command starts.

They must be fresh, undisputed and at rest. If they also contradict the last command, either the arm
did not follow or they are out of date. Waiting settles that for states that are late by a second.
Stamps that are older still may be a delay or a clock that is behind, and only a person can say.

States can also be false in ways that nothing shows. So before a new try, the controller is asked to
*rejoin* them: it gets one point, far enough ahead to reach it within the limits from the last
command. It goes there from wherever the arm really is, and an arm that is there does not move.
"""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from glass_kernels import jit
from glass_kernels.jit import Scalar, logical_not, select
from mink_warp_ros.control.inputs.joint_states import FRESH_AGE, LONGEST_QUEUE
from mink_warp_ros.control.output.kernel.profile import Vector, largest
from mink_warp_ros.control.records import FOLLOWS, Measured, Records, Setup, Trust
from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.control.status import Reason

SETTLE_TIME = 0.3  # s that a lagging arm gets to catch up with a command at rest
REST_NOISE = 0.005  # rad or m that an arm at rest may seem to move: above a sensor's noise
REST_TIME = 0.2  # s for which it must stay within that noise: two periods of a slow publisher
REST_WIDTHS = (1.0, 4.0)  # Either factor may widen both, so a coarse sensor only takes longer.
SAME_PLACE = 0.002  # rad or m from the last command, within which the arm has not been moved
CONTRADICTION = 0.03  # rad or m at which states contradict the last command: above a soft arm's sag
USUAL_TRACKING_ERROR = 0.1  # A larger `max_tracking_error` scales REST_NOISE and CONTRADICTION.
LONGEST_DELAY = 1.2  # s that contradicting states get to catch up, whatever their stamps say
STALL = 0.1  # s by which a tick is late when the node itself was held up
SHORTEST_CYCLE = 1e-3  # s: the shortest cycle of a trajectory controller


class Verdict(NamedTuple):
    """What the joint states are worth on this tick."""

    trusted: Scalar  # A new command may start from `position`.
    position: Vector
    doubt: Scalar  # the `Reason` that is known to be wrong with them, or `NO_FAULT`
    disputed_again: Scalar  # A second publisher has just shown again, after the arm was commanded.
    leapt_away: Scalar  # They got far from the last command as no arm could, and stay there.


def resting_since(still_since: Sequence[float]) -> float:
    """Returns when the arm last seemed to move, given `Trust.still_since`.

    A coarse sensor never rests by the narrow width. The wide one counts after its longer time.
    """
    return min(since + (width - 1.0) * REST_TIME for width, since in zip(REST_WIDTHS, still_since))


def judge_states(
    robot: RobotModel, now: Records, command: Vector, rested: Scalar
) -> tuple[Trust, Verdict]:
    """Returns what to remember of the joint states, and the verdict on them.

    `command` is the commanded position. It has stood still for `rested` seconds.
    """
    tick, setup, events, report = now.tick, now.setup, now.events, now.report
    measured, last, supervision = now.measured, now.trust, now.supervision
    actual = robot.coordinates(measured.q)
    scale = jit.maximum(setup.max_tracking_error / USUAL_TRACKING_ERROR, 1.0)
    held = jit.choose(supervision.engaged, list(command), list(last.held))

    # After a stall of our own, the states that wait in the queue are older than they seem.
    afresh = events.reset | (tick.elapsed > STALL + setup.step_duration)
    sampled_at = reduce(jit.minimum, [measured.heard_at[at] for at in robot.addresses])
    one_sample_will_do = (setup.joint_state_timeout == 0) | logical_not(jit.is_finite(held[0]))
    seen_at = select(one_sample_will_do, tick.now, sampled_at)
    anchors, still_since, at_rest = [], [], False
    for width, anchor, since in zip(REST_WIDTHS, last.anchors, last.still_since):
        moved = afresh | (robot.distance(actual, anchor) > width * REST_NOISE * scale)
        anchors.append(jit.choose(moved, actual, list(anchor)))
        still_since.append(select(moved, tick.now, since))
        at_rest = (seen_at - still_since[-1] >= width * REST_TIME + measured.slowness) | at_rest
    doubt = select(tick.now < measured.doubt_until, measured.doubt, Reason.NO_FAULT)
    steady = at_rest & (doubt == Reason.NO_FAULT)

    # Starting from what the controller holds, rather than from a noisy sensor, leaves no step.
    reported = report.offered & jit.is_finite(sum(report.position))
    holding = jit.choose(reported, list(report.position), held)
    gap = robot.distance(actual, holding)
    agrees = gap <= CONTRADICTION * scale
    # It holds the last command if the arm followed that and has not moved since, even if it sags.
    unmoved = tick.now - still_since[0] >= rested - SETTLE_TIME
    holds = (gap <= SAME_PLACE) | (unmoved & (supervision.response == FOLLOWS))
    holds = reported | (holds & report.takes_stream)  # Other drivers start from where the arm is.

    unconfirmed = last.unconfirmed & logical_not(events.reset | (steady & agrees))
    unconfirmed = unconfirmed | (supervision.engaged & (rested == 0))
    just_leapt = measured.leapt_at >= tick.now - tick.elapsed - 1e-7  # for rounding
    leapt = select(supervision.driving, just_leapt, last.leapt & logical_not(events.resumed))
    verdict = Verdict(
        trusted=steady & (logical_not(unconfirmed) | (rested >= LONGEST_DELAY)),
        position=jit.choose(agrees & holds, holding, actual),
        doubt=doubt,
        disputed_again=(measured.disputes > last.disputes) & jit.is_finite(last.held[0]),
        leapt_away=leapt & (robot.distance(actual, held) > setup.max_tracking_error),
    )
    return Trust(anchors, held, still_since, unconfirmed, leapt, measured.disputes), verdict


def rejoin_time(robot: RobotModel, setup: Setup, held: Vector, position: Vector) -> Scalar:
    """Returns the seconds that a cubic from rest to rest needs between two positions.

    It keeps the limits. The time is 0 if they are one place, or if `held` is not known.
    """
    times, limits = [], setup.limits
    for j, jerk in enumerate(setup.jerk):
        way = abs(robot.difference(j, held[j], position[j]))
        # The cubic's acceleration sets in within one cycle of the controller.
        acceleration = jit.minimum(limits.acceleration[j], jerk * SHORTEST_CYCLE)
        times += [1.5 * way / limits.velocity[j], jit.sqrt(6 * way / acceleration)]
    gap = robot.distance(held, position)
    return select(jit.is_finite(gap) & (gap > SAME_PLACE), largest(times), 0.0)


def may_be_late(measured: Measured) -> Scalar:
    """Whether the offset of the stamps could as well be a delay that makes the arm seem to lag."""
    return (measured.clock_offset > FRESH_AGE) & (measured.clock_offset < LONGEST_QUEUE)
