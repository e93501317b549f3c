"""The supervisor: decides on each tick whether a robot may move, and where its command starts.

`states.py` has the state machine. A robot is *engaged* in every state but IDLE and REJOINING. Each
step then starts from the last command, and the measured state is only watched. A fault brakes, and
lasts until the robot is IDLE with trusted joint states, so motion resumes from where the arm is.

An inactive controller ignores messages, and once active it jumps to the next one. So a command
must not run away from an arm that has not begun to follow: it is only a short *probe*. Later probes
are over in a few messages, which a controller either gets near their start or does not get at all.
"""

from glass_kernels import jit
from glass_kernels.jit import Scalar, logical_not, select
from glass_kernels.vectors import scale
from mink_warp_ros.control.output.kernel.profile import (
    TINY,
    Profile,
    is_at_rest,
    largest,
    remainder,
    rest_position,
    standing,
)
from mink_warp_ros.control.records import (
    FOLLOWS,
    HOLD,
    SILENT,
    UNTRIED,
    Events,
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
from mink_warp_ros.control.supervision import faults
from mink_warp_ros.control.supervision.faults import LEAST_SPEED_FACTOR, NO_FAULT, first, when
from mink_warp_ros.control.supervision.state_checks import (
    LONGEST_DELAY,
    SETTLE_TIME,
    judge_states,
    may_be_late,
    rejoin_time,
)
from mink_warp_ros.control.supervision.states import Conditions, State, next_state

LONGEST_GAP = 2.5  # steps without a position command, after which the arm is taken to stand
SEND_AFTER_REST = 0.08  # s of messages after the command stops, so that the last is all at rest
FREEZE_TIME = 0.05  # s at speed factor 0, after which a report includes the last message's step
PROBE_RESPONSE = 3e-4  # rad or m of motion that count as following: a few coarse encoder counts
PROBE_LEAD = 0.25  # share of `max_tracking_error` that a probe may cover: past any dead band
FIRST_PROBE_TIME = 0.12  # s for which the first probe runs in any case: enough for 50 ms of lag


def advance(tick: Tick, setup: Setup, last: Profile) -> Profile:
    """Returns what is left of the last tick's profile."""
    # An arm that is sent only positions has waited at the last one. To catch up would be a jump.
    stalled = logical_not(setup.follows_tail) & (tick.elapsed > LONGEST_GAP * setup.step_duration)
    left = remainder(last, select(stalled, 0.5 * setup.step_duration, tick.elapsed))
    return jit.choose(stalled, standing(left.position), left)


def scaled(setup: Setup, report: Report) -> Setup:
    """Returns the setup at the controller's speed scaling factor. Braking keeps its strength."""
    factor = jit.clip(report.speed_factor, LEAST_SPEED_FACTOR, 1.0)
    limits = setup.limits._replace(velocity=scale(factor, setup.limits.velocity))
    return setup._replace(limits=limits, gain=factor * setup.gain, speed_factor=factor)


def supervise(
    robot: RobotModel,
    tick: Tick,
    setup: Setup,
    events: Events,
    measured: Measured,
    report: Report,
    targets: Targets,
    trust: Trust,
    last: Supervision,
    start: Start,
) -> tuple[Trust, Supervision, Start]:
    """Takes one transition, and returns the records after it.

    `start` comes in with the last tick's q, and with what is left of its profile.
    """
    left, actual = start.profile, robot.coordinates(measured.q)
    has_target = largest(targets.modes) != HOLD
    watched = setup.max_tracking_error > 0
    rested = select((last.rested > 0) & logical_not(events.reset), last.rested + tick.elapsed, TINY)
    rested = select(is_at_rest(left) & logical_not(start.on_path), rested, 0.0)
    trust, states = judge_states(
        robot, tick, setup, events, measured, report, trust, left.position, last, rested
    )

    # Does the arm follow?
    is_sound = last.engaged & (last.fault == NO_FAULT) & logical_not(events.reset)
    has_moved = is_sound & (robot.distance(actual, last.origin) > PROBE_RESPONSE)
    response = select(has_moved | logical_not(watched), FOLLOWS, last.response)
    answered = response == FOLLOWS
    corridor = faults.follow_corridor(last.corridor, left.position, tick.elapsed)
    strayed = watched & (faults.distance_from(robot, corridor, actual) > setup.max_tracking_error)
    given_up = (last.state == State.COASTING) & logical_not(answered) & (rested > LONGEST_DELAY)
    lagging = is_sound & (strayed | given_up)

    # Which fault holds? An engaged robot keeps its last one. Any other waits for trusted states.
    latched = select(events.resumed, NO_FAULT, last.latched)
    latched = first(when(states.disputed_again, Reason.DISPUTED_FOR_GOOD), latched)
    latched = first(when(lagging & may_be_late(measured), Reason.MAYBE_LATE), latched)
    of_states = faults.state_fault(robot, tick, setup, measured, targets, states.doubt)
    of_controller = faults.controller_fault(tick, report)
    was_reset = last.engaged & events.reset
    kept = first(when(was_reset, Reason.CLOCK_JUMPED), when(lagging, Reason.LAGGING), last.fault)
    explains_wait = (kept == Reason.LAGGING) | (kept == Reason.CLOCK_JUMPED)
    waiting = select(explains_wait, kept, when(has_target, Reason.NOT_AT_REST))
    is_ready = (last.state == State.IDLE) & states.trusted
    earlier = select(last.engaged, kept, when(logical_not(is_ready), waiting))
    fault = first(when(tick.paused, Reason.PAUSED), latched, of_states, of_controller, earlier)
    may_go = has_target & (fault == NO_FAULT) & logical_not(tick.halted)

    # Before a new try, the joint states must be explained, and the controller brought to them.
    retrying = is_ready & may_go & (trust.unconfirmed | (last.fault == Reason.LAGGING))
    leapt = retrying & watched & states.leapt_away
    gap_time = rejoin_time(robot, setup, trust.held, states.position)
    must_rejoin = retrying & logical_not(leapt) & setup.follows_tail & (gap_time > 0)
    may_go = may_go & logical_not(leapt | must_rejoin)
    fault = first(when(leapt, Reason.LEAPT), when(must_rejoin, waiting), fault)
    is_vague = (fault == Reason.LAGGING) | (fault == Reason.NOT_AT_REST)
    fault = first(when(is_vague, states.doubt), fault)

    # A controller at factor 0 would later finish its frozen trajectory, from rest at its old speed.
    # So that trajectory is replaced, once, as soon as the reports show where it has stopped.
    is_frozen = (of_controller == Reason.ZERO_SPEED) & jit.is_finite(sum(report.position))
    has_rested = logical_not(may_go | lagging) & (rested >= SETTLE_TIME)

    conditions = Conditions(
        must_rejoin=must_rejoin,
        has_rejoined=tick.now >= last.rejoined_at,
        has_stopped=has_rested | (is_frozen & (last.frozen_for > FREEZE_TIME)),
        lost_controller=was_reset | (of_controller != NO_FAULT),
        unanswered=_is_probe_over(robot, setup, last, response, left),
        answered=answered,
        may_drive=may_go & answered,
        may_probe=may_go,
        must_stop=logical_not(may_go),
    )
    now = last._replace(state=next_state(last.state, conditions))

    # What the new state means for this tick's command.
    continues = last.engaged & now.engaged
    detached = now.state == State.DETACHED
    replaces_frozen = (last.state == State.DETACHED) & (now.state == State.IDLE) & is_frozen
    is_fresh = jit.minimum(rested, last.rested) < SEND_AFTER_REST + setup.smoothing
    is_muted = select(setup.follows_tail, now.coasting, detached)
    sending = (may_go | (continues & is_fresh)) & logical_not(is_muted)
    position = jit.choose(replaces_frozen, list(report.position), list(states.position))
    left = jit.choose(continues, left, standing(position))
    may_be_replaced = detached | (tick.paused & logical_not(continues))  # by another controller

    now = now._replace(
        fault=fault,
        latched=select(leapt, Reason.LEAPT, latched),
        response=select(may_be_replaced, UNTRIED, select(lagging, SILENT, response)),
        corridor=jit.choose(continues, corridor, [position, position]),
        origin=jit.choose(continues, list(last.origin), actual),
        engaged_for=select(continues, last.engaged_for + tick.elapsed, 0.0),
        rested=select(may_go & logical_not(continues), 0.0, rested),
        frozen_for=select(is_frozen, last.frozen_for + tick.elapsed, 0.0),
        rejoined_at=select(must_rejoin, tick.now + gap_time + SETTLE_TIME, last.rejoined_at),
        continues=continues,
        driving=may_go,
        was_driving=last.driving & continues & logical_not(events.relocated),
        sending=sending | replaces_frozen | must_rejoin,
        rejoin_time=select(must_rejoin, gap_time, 0.0),
    )
    trust = trust._replace(held=jit.choose(must_rejoin, states.position, trust.held))
    q = robot.qpos(measured.q, start.q, left.position)
    left = left._replace(position=robot.recentred(left.position))
    return trust, now, Start(q, left, start.on_path & continues)


def _is_probe_over(
    robot: RobotModel, setup: Setup, last: Supervision, response: Scalar, command: Profile
) -> Scalar:
    """Whether the command has gone as far as it may before the arm is seen to follow."""
    reach = PROBE_LEAD * setup.max_tracking_error
    is_past = robot.distance(command.position, last.origin) > reach
    is_late = last.engaged_for > FIRST_PROBE_TIME + 0.5 * setup.smoothing
    ends_past = robot.distance(rest_position(command), last.origin) > reach
    return ((response == UNTRIED) & is_past & is_late) | ((response == SILENT) & ends_past)
