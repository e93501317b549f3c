"""Decides whether a robot may move: time-outs, lag, pause, and the way back from each.

A robot is *engaged* from its first target until it has stood still without one for a while.
While it is, every step starts from the last command, and the measured state is only watched.
Otherwise the command follows the measured state, and nothing is sent. A fault brakes, and lasts
until the robot is disengaged and its states are trusted, so motion resumes from where the arm is.

An inactive controller ignores messages, and once active it jumps to the next one. So a command
does not run away from an arm that has not begun to follow: it *coasts* to rest, unsent. Later tries
are over in a few messages, which a controller either gets near their start or does not get at all.
"""

from collections.abc import Sequence
from functools import reduce

from glass_kernels import jit
from glass_kernels.jit import Scalar, logical_not, select
from glass_kernels.vectors import scale
from mink_warp_ros.control.output.profile import (
    TINY,
    Profile,
    Vector,
    is_at_rest,
    largest,
    remainder,
    rest_position,
    standing,
)
from mink_warp_ros.control.records import (
    FOLLOWS,
    HOLD,
    JOG,
    JOINT_JOG,
    MOVE,
    NEVER,
    SILENT,
    UNTRIED,
    Measured,
    Report,
    Setup,
    Start,
    Supervision,
    Targets,
    Tick,
    Trust,
)
from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.control.status import Reason
from mink_warp_ros.control.supervision.state_checks import (
    LONGEST_DELAY,
    SETTLE_TIME,
    judge_states,
    may_be_late,
    rejoin_time,
)

ALLOWED_LAG = 0.3  # s: the time constant of the slowest arm that counts as following
LONGEST_GAP = 2.5  # steps without a position command, after which the arm is taken to stand
SEND_AFTER_REST = 0.08  # s of messages after the command stops, so that the last is all at rest
SILENT_CONTROLLER = 0.1  # s without a report, after which a controller counts as inactive
FREEZE_TIME = 0.05  # s at factor 0, after which a report includes the last message's step
LEAST_SPEED_FACTOR = 1e-3  # A speed scaling factor below this counts as 0.
PROBE_RESPONSE = 3e-4  # rad or m that count as following: a few counts of a coarse encoder
PROBE_LEAD = 0.25  # of max_tracking_error that a try may lead by: past any dead band
FIRST_PROBE_TIME = 0.12  # s that the first may take in any case: an arm that lags 50 ms answers


def advance(tick: Tick, setup: Setup, last: Profile, follows_tail: bool) -> Profile:
    """What is left of the last profile. `follows_tail`: the arm ran on along it meanwhile."""
    if follows_tail:
        return remainder(last, tick.elapsed)
    # The arm has waited at the last position. Catching up on a long gap would be a jump.
    stalled = tick.elapsed > LONGEST_GAP * setup.step_duration
    left = remainder(last, select(stalled, 0.5 * setup.step_duration, tick.elapsed))
    return jit.choose(stalled, standing(left.position), left)


def expire(tick: Tick, setup: Setup, targets: Targets) -> Targets:
    """The targets without those that have timed out."""
    modes, expired = [], targets.expired
    for mode, heard_at in zip(targets.modes, targets.heard_at):
        timeout = select(
            (mode == JOG) | (mode == JOINT_JOG), setup.twist_timeout, setup.pose_timeout
        )
        too_old = (mode != HOLD) & (mode != MOVE) & _too_old(tick.now - heard_at, timeout)
        modes.append(select(too_old, HOLD, mode))
        expired = expired | too_old
    return targets._replace(modes=modes, expired=expired & (largest(modes) == HOLD))


def scaled(setup: Setup, report: Report) -> Setup:
    """The setup at the controller's speed scaling factor. Braking keeps its full strength."""
    factor = jit.clip(report.speed_factor, LEAST_SPEED_FACTOR, 1.0)
    limits = setup.limits._replace(velocity=scale(factor, setup.limits.velocity))
    return setup._replace(limits=limits, gain=factor * setup.gain, speed_factor=factor)


def supervise(
    robot: RobotModel,
    follows_tail: bool,
    tick: Tick,
    setup: Setup,
    measured: Measured,
    report: Report,
    targets: Targets,
    trust: Trust,
    last: Supervision,
    start: Start,
) -> tuple[Trust, Supervision, Start]:
    """`start` has the last tick's q and what is left of its profile. Returns the new start."""
    # An overdue answer shows as lag, but is no fault yet: the arm may still begin to follow.
    was_overdue = last.driving & (last.fault == Reason.LAGGING)
    last = last._replace(fault=select(was_overdue | last.only_halted, Reason.NO_FAULT, last.fault))
    left, wanted = start.profile, largest(targets.modes) != HOLD
    actual, watched = robot.coordinates(measured.q), setup.max_tracking_error > 0
    rested = select(last.rested > 0, last.rested + tick.elapsed, TINY)
    rested = select(is_at_rest(left) & logical_not(start.on_path), rested, 0.0)
    trust, states = judge_states(
        robot, tick, setup, measured, report, trust, left.position, last, rested
    )

    answered = last.engaged & (robot.distance(actual, last.origin) > PROBE_RESPONSE)
    response = select(answered & (last.fault == Reason.NO_FAULT), FOLLOWS, last.response)
    unanswered = last.engaged & watched & _is_too_far_ahead(robot, setup, last, response, left)
    corridor = _followed(last.corridor, left.position, tick.elapsed)
    strayed = watched & (_distance_from(robot, corridor, actual) > setup.max_tracking_error)
    given_up = unanswered & (rested > LONGEST_DELAY)
    lagging = last.engaged & (last.fault == Reason.NO_FAULT) & (strayed | given_up)
    trust = trust._replace(
        latched=select(lagging & may_be_late(measured), Reason.MAYBE_LATE, trust.latched)
    )

    of_controller = _controller_fault(tick, report)
    of_states = _state_fault(robot, tick, setup, measured, targets, states.doubt)
    of_robot = _first(trust.latched, of_states, of_controller)
    present = _first(
        select(tick.paused, Reason.PAUSED, Reason.NO_FAULT),
        select(tick.halted, Reason.HALTED, Reason.NO_FAULT),
        of_robot,
    )
    earlier = select(lagging, Reason.LAGGING, last.fault)
    fault = _first(present, earlier)
    only_halted = (fault == Reason.HALTED) & (_first(of_robot, earlier) == Reason.NO_FAULT)
    going_on = wanted & (fault == Reason.NO_FAULT)
    leads = last.engaged & (going_on | lagging | (rested < SETTLE_TIME))
    # A controller at factor 0 would later finish its frozen trajectory, from rest at its old speed.
    # So that is replaced, once, as soon as its reports show where it has stopped.
    is_frozen = (of_controller == Reason.ZERO_SPEED) & jit.is_finite(sum(report.position))
    frozen_for = select(is_frozen, last.frozen_for + tick.elapsed, 0.0)
    leads = leads & logical_not(is_frozen & (last.frozen_for > FREEZE_TIME))
    lasting = select(
        (fault == Reason.LAGGING) | (fault == Reason.CLOCK_JUMPED), fault, Reason.NO_FAULT
    )
    waiting = _first(lasting, select(wanted, Reason.NOT_AT_REST, Reason.NO_FAULT))
    fault = select(leads, fault, _first(present, select(states.trusted, Reason.NO_FAULT, waiting)))
    unsure = trust.unconfirmed | (last.fault == Reason.LAGGING)
    retrying = wanted & unsure & (fault == Reason.NO_FAULT) & logical_not(leads)
    leapt = retrying & watched & states.leapt_away
    fault = select(leapt, Reason.LEAPT, fault)
    trust = trust._replace(latched=select(leapt, fault, trust.latched))
    rejoin = rejoin_time(robot, setup, trust.held, states.position)
    rejoin = select(retrying & logical_not(leapt) & follows_tail, rejoin, 0.0)
    rejoining = trust._replace(held=states.position, rejoined_at=tick.now + rejoin + SETTLE_TIME)
    trust, fault = jit.choose(rejoin > 0, rejoining, trust), select(rejoin > 0, waiting, fault)
    explained = (fault == Reason.LAGGING) | (fault == Reason.NOT_AT_REST)
    fault = select(explained, _first(states.doubt, fault), fault)
    driving = wanted & (fault == Reason.NO_FAULT)
    overdue = driving & unanswered & (rested > SETTLE_TIME)

    detached = leads & (last.detached | (of_controller != Reason.NO_FAULT))
    coasting = leads & (detached | unanswered)
    after_rest = SEND_AFTER_REST + setup.smoothing
    sending = driving | (leads & (jit.minimum(rested, last.rested) < after_rest))
    sending = sending & logical_not(coasting if follows_tail else detached)
    frozen = last.detached & logical_not(leads) & is_frozen
    position = jit.choose(frozen, list(report.position), list(states.position))
    left = jit.choose(leads, left, standing(position))

    released = (tick.paused & logical_not(leads)) | detached  # Another controller may take over.
    response = select(released, UNTRIED, select(lagging, SILENT, response))
    supervision = Supervision(
        corridor=jit.choose(leads, corridor, [position, position]),
        origin=jit.choose(leads, list(last.origin), actual),
        engaged=leads | driving,
        leads=leads,
        driving=driving,
        was_driving=last.driving & leads,
        sending=sending | frozen | (rejoin > 0),
        coasting=coasting,
        detached=detached,
        rejoin_time=rejoin,
        fault=select(overdue, Reason.LAGGING, fault),
        response=select(watched, response, FOLLOWS),
        engaged_for=select(leads, last.engaged_for + tick.elapsed, 0.0),
        rested=select(driving & logical_not(leads), 0.0, rested),
        frozen_for=frozen_for,
        only_halted=only_halted & leads,
    )
    q = robot.qpos(measured.q, start.q, left.position)
    left = left._replace(position=robot.recentred(left.position))
    return trust, supervision, Start(q, left, start.on_path & leads)


def _first(*faults: Scalar) -> Scalar:
    """The first that is one."""
    return reduce(lambda a, b: select(a == Reason.NO_FAULT, b, a), faults)


def _state_fault(
    robot: RobotModel,
    tick: Tick,
    setup: Setup,
    measured: Measured,
    targets: Targets,
    doubt: Scalar,
) -> Scalar:
    times = [measured.heard_at[address] for address in robot.needed.values()]
    for index, address in enumerate(robot.carriers.values()):
        for mode, carried in zip(targets.modes, targets.carried):
            matters = (mode != HOLD) & (carried <= index)
            times.append(select(matters, measured.heard_at[address], tick.now))
    oldest = reduce(jit.minimum, times)
    stale = _too_old(tick.now - oldest, setup.joint_state_timeout)
    return _first(
        select(oldest > NEVER, Reason.NO_FAULT, Reason.NO_STATE),
        select(
            stale | (doubt == Reason.DISPUTED_STATE),
            _first(doubt, Reason.OLD_STATE),
            Reason.NO_FAULT,
        ),
    )


def _controller_fault(tick: Tick, report: Report) -> Scalar:
    # Counted up to the last tick, since a report may be waiting behind this one.
    silent = tick.now - tick.elapsed - report.heard_at > SILENT_CONTROLLER
    stopped = select(report.speed_factor < LEAST_SPEED_FACTOR, Reason.ZERO_SPEED, Reason.NO_FAULT)
    return select(report.offered, select(silent, Reason.NO_CONTROLLER, stopped), Reason.NO_FAULT)


def _is_too_far_ahead(
    robot: RobotModel, setup: Setup, last: Supervision, response: Scalar, command: Profile
) -> Scalar:
    """Whether the command has gone as far as it may before the arm is seen to follow."""
    now, in_the_end = (
        robot.distance(position, last.origin) / setup.max_tracking_error
        for position in (command.position, rest_position(command))
    )
    first = (now > PROBE_LEAD) & (last.engaged_for > FIRST_PROBE_TIME + 0.5 * setup.smoothing)
    later = in_the_end > PROBE_LEAD
    return ((response == UNTRIED) & first) | ((response == SILENT) & later)


def _too_old(age: Scalar, timeout: Scalar) -> Scalar:
    return (timeout > 0) & (age > timeout)


def _followed(corridor: Sequence[Vector], command: Vector, elapsed: Scalar) -> list[Vector]:
    """The corridor in which an arm that follows the command can be.

    The command pushes its ends out, and they close in on the command with a first-order lag. So an
    arm may trail a fast move by a long way, while one that is held fast is noticed early.
    """
    share = -jit.expm1(-elapsed / ALLOWED_LAG)
    return [
        [outer(q, z + share * (q - z)) for z, q in zip(end, command)]
        for outer, end in zip((jit.minimum, jit.maximum), corridor)
    ]


def _distance_from(robot: RobotModel, corridor: Sequence[Vector], actual: Vector) -> Scalar:
    """Of the joint that is furthest outside the corridor."""
    excess = []
    for joint, (low, high, _) in enumerate(zip(*corridor, robot.joints)):
        beside = robot.difference(joint, actual[joint], 0.5 * (low + high))
        excess.append(jit.maximum(abs(beside) - 0.5 * (high - low), 0.0))
    return largest(excess)
