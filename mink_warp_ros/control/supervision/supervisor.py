"""The supervisor: decides on each tick whether a robot may move, and where its command starts.

`states.py` has the state machine. A robot is *engaged* in every state but IDLE and REJOINING. Each
step then starts from the last command, and the measured state is only watched. A fault brakes, and
lasts until the robot is IDLE with trusted joint states, so motion resumes from where the arm is.

An inactive controller ignores messages, and once active it jumps to the next one. So a command
must not run away from an arm that has not begun to follow: it is only a short *probe*. Later probes
are over in a few messages, which a controller either gets near their start or does not get at all.
A move that leaves as a goal needs no probe, since a controller accepts or rejects that.
"""

from glass_kernels import jit
from glass_kernels.jit import Scalar, logical_not, select
from mink_warp_ros.control.output.kernel.profile import (
    TINY,
    Profile,
    is_at_rest,
    largest,
    remainder,
    rest_position,
    standing,
)
from mink_warp_ros.control.output.kernel.rate_limiter import braking
from mink_warp_ros.control.records import FOLLOWS, HOLD, SILENT, UNTRIED, Records, Start
from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.control.status import Reason
from mink_warp_ros.control.supervision import faults
from mink_warp_ros.control.supervision.faults import NO_FAULT, first, when
from mink_warp_ros.control.supervision.state_checks import (
    LONGEST_DELAY,
    SETTLE_TIME,
    judge_states,
    may_be_late,
    rejoin_time,
)
from mink_warp_ros.control.supervision.states import Conditions, State, next_state

SEND_AFTER_REST = 0.08  # s of messages after the command stops, so that the last is all at rest
FREEZE_TIME = 0.05  # s at speed factor 0, after which a report includes the last message's step
PROBE_RESPONSE = 3e-4  # rad or m of motion that count as following: a few coarse encoder counts
PROBE_LEAD = 0.25  # share of `max_tracking_error` that a probe may cover: past any dead band
FIRST_PROBE_TIME = 0.12  # s for which the first probe runs in any case: enough for 50 ms of lag
LONGEST_UNSEEN = 0.35  # s for which motion may not show, in states of 5 Hz that are sent at 10


def supervise(robot: RobotModel, now: Records) -> Records:
    """Takes one transition. Returns the records with a new `trust`, `supervision` and `start`."""
    tick, setup, events, report = now.tick, now.setup, now.events, now.report
    last, left = now.supervision, _left_of_command(now)
    actual = robot.coordinates(now.measured.q)
    has_target = largest(now.targets.modes) != HOLD
    watched = setup.max_tracking_error > 0
    rested = select((last.rested > 0) & logical_not(events.reset), last.rested + tick.elapsed, TINY)
    rested = select(is_at_rest(left) & logical_not(now.path.active), rested, 0.0)
    trust, states = judge_states(robot, now, left.position, rested)

    # Does the arm follow?
    is_sound = last.engaged & (last.fault == NO_FAULT) & logical_not(events.reset)
    has_moved = is_sound & (robot.distance(actual, last.origin) > PROBE_RESPONSE)
    response = select(has_moved | logical_not(watched), FOLLOWS, last.response)
    delegated = faults.is_delegated(now)
    answered = (response == FOLLOWS) | delegated
    corridor = faults.follow_corridor(now, left.position)
    strayed = watched & (faults.distance_from(robot, corridor, actual) > setup.max_tracking_error)
    # Slow joint states are behind for a while before each new sample.
    unseen = jit.minimum(4.0 * now.measured.slowness, LONGEST_UNSEEN)
    strayed_for = select(strayed & is_sound, last.strayed_for + tick.elapsed, 0.0)
    given_up = last.coasting & logical_not(answered) & (rested > LONGEST_DELAY)
    lagging = is_sound & ((strayed_for > unseen) | given_up)

    # Which fault holds? An engaged robot keeps its last one. Any other waits for trusted states.
    latched = select(events.resumed, NO_FAULT, last.latched)
    latched = first(when(states.disputed_again, Reason.DISPUTED_FOR_GOOD), latched)
    latched = first(when(lagging & may_be_late(now.measured), Reason.MAYBE_LATE), latched)
    of_states = faults.state_fault(robot, now, states.doubt)
    of_controller = faults.controller_fault(now, has_target | (last.engaged & (rested == 0)))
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
    unanswered = _is_probe_over(robot, now, response, left, unseen) & logical_not(delegated)

    conditions = Conditions(
        must_rejoin=must_rejoin,
        has_rejoined=tick.now >= last.rejoined_at,
        has_stopped=has_rested | (is_frozen & (last.frozen_for > FREEZE_TIME)),
        lost_controller=was_reset | (of_controller != NO_FAULT),
        unanswered=unanswered,
        must_await=may_go & unanswered,
        answered=answered,
        may_drive=may_go & answered,
        may_probe=may_go,
        must_stop=logical_not(may_go),
    )
    new = last._replace(state=next_state(last.state, conditions))

    # What the new state means for this tick's command.
    continues = last.engaged & new.engaged
    detached = new.state == State.DETACHED
    replaces_frozen = (last.state == State.DETACHED) & (new.state == State.IDLE) & is_frozen
    is_fresh = jit.minimum(rested, last.rested) < SEND_AFTER_REST + setup.smoothing
    is_muted = select(setup.follows_tail, new.coasting, detached) | delegated
    sending = (new.driving | (continues & is_fresh)) & logical_not(is_muted)
    position = jit.choose(replaces_frozen, list(report.position), list(states.position))
    left = jit.choose(continues, left, standing(position))
    may_be_replaced = detached | (tick.paused & logical_not(continues))  # by another controller

    new = new._replace(
        fault=fault,
        latched=select(leapt, Reason.LEAPT, latched),
        response=select(may_be_replaced & watched, UNTRIED, select(lagging, SILENT, response)),
        corridor=jit.choose(continues, corridor, [position, position]),
        origin=jit.choose(continues, list(last.origin), actual),
        engaged_for=select(continues, last.engaged_for + tick.elapsed, 0.0),
        rested=select(new.driving & logical_not(continues), 0.0, rested),
        strayed_for=strayed_for,
        frozen_for=select(is_frozen, last.frozen_for + tick.elapsed, 0.0),
        rejoined_at=select(must_rejoin, tick.now + gap_time + SETTLE_TIME, last.rejoined_at),
        continues=continues,
        was_driving=last.driving & continues & logical_not(events.relocated),
        delegated=delegated,
        sending=sending | replaces_frozen | must_rejoin,
        rejoin_time=select(must_rejoin, gap_time, 0.0),
    )
    trust = trust._replace(held=jit.choose(must_rejoin, states.position, trust.held))
    q = robot.qpos(now.measured.q, now.start.q, left.position)
    left = left._replace(position=robot.recentred(left.position))
    start = Start(q, left, now.path.active & continues)
    return now._replace(trust=trust, supervision=new, start=start)


def _left_of_command(now: Records) -> Profile:
    """Returns what is left of the last tick's profile. On a move, that is a stop from its curve."""
    last, path, stalled = now.command.profile, now.path, now.events.stalled
    # To catch up after a stall would be a jump. So would even braking be, after a reset.
    left = remainder(last, select(stalled, 0.5 * now.setup.step_duration, now.tick.elapsed))
    left = jit.choose(stalled, standing(left.position), left)
    left = jit.choose(path.active, braking(path.position, path.velocity, now.setup.limits), left)
    return jit.choose(now.events.reset, standing(last.position), left)


def _is_probe_over(
    robot: RobotModel, now: Records, response: Scalar, command: Profile, unseen: Scalar
) -> Scalar:
    """Whether the command has gone as far as it may before the arm is seen to follow."""
    last, reach = now.supervision, PROBE_LEAD * now.setup.max_tracking_error
    is_past = robot.distance(command.position, last.origin) > reach
    is_late = last.engaged_for > FIRST_PROBE_TIME + unseen + 0.5 * now.setup.smoothing
    ends_past = robot.distance(rest_position(command), last.origin) > reach
    return ((response == UNTRIED) & is_past & is_late) | ((response == SILENT) & ends_past)
