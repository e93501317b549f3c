"""The way out of a singularity.

At a singularity the error can lie along a direction in which no joint moves the tip. The solver's
step is then zero, although the target may be near: a straight elbow has to bend first, and a
straight wrist has to turn its two rolls against each other by up to a quarter turn.

So a robot that stalls short of its target looks ahead, without moving. On each of a few ticks it
descends from a point close to where it stands. If a descent ends much nearer the target, the best
one becomes a *detour*: the centre of the solver's damping is drawn towards it. That pull is as weak
as the damping, so it moves the joints only along directions that cost the tip next to nothing, and
the solver still keeps every limit. At a true closest pose no descent gains, and nothing moves.

A joint limit just beyond a singularity makes a dead end, as for a Panda at all zeros: its elbow is
bent slightly backwards, and the tip has to rise a little before it can sink. Such a detour is
*forced* with a firm pull, but only if the tip stays close to its straight way all along it.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from glass_kernels import jit
from glass_kernels.jit import Scalar, logical_not, select
from glass_kernels.least_squares import LeastSquares
from glass_kernels.vectors import add, dot, neg, norm, scale, sub
from mink_warp_ros.control.output.profile import TINY, Vector, largest
from mink_warp_ros.control.output.rate_limiter import goal_range
from mink_warp_ros.control.records import (
    JOG,
    Aiming,
    Command,
    Escape,
    Guarded,
    Progress,
    Setup,
    Start,
    Supervision,
    Tick,
)
from mink_warp_ros.control.robot import Mechanism
from mink_warp_ros.control.tracking.convergence import is_held_back, pace
from mink_warp_ros.control.tracking.joint_target import is_in_joints
from mink_warp_ros.control.tracking.pose_target import Leads
from mink_warp_ros.control.tuning import Escaping, Settling
from mink_warp_ros.model.frames import find_frame
from mink_warp_ros.model.goal import FrameGoal, pose_error
from mink_warp_ros.model.group import JointGroup
from mink_warp_ros.model.kinematics import Kinematics, Pose
from mink_warp_ros.solvers.objective import RIGID
from mink_warp_ros.transforms import WxyzXyz


def escape(
    mechanism: Mechanism,
    tick: Tick,
    setup: Setup,
    supervision: Supervision,
    start: Start,
    aiming: Aiming,
    leads: Leads,
    progress: Progress,
    aimed: Aiming,
    guarded: Guarded,
    command: Command,
    last: Escape,
) -> Escape:
    """Notices a stall, searches, and follows a detour. `aimed` and `command` are a tick old."""
    jogging = aiming.modes[0] == JOG
    first_error = jit.minimum(leads.first_error, Settling.LARGEST_ERROR)
    short = (command.distance < Escaping.STALL * first_error) | (progress.slow_for > 0)
    crawl = Escaping.CRAWL * pace(setup) * tick.elapsed * first_error
    motion = _motion(mechanism, aimed, aiming)
    crawling = (command.distance < Escaping.CRAWL_STEP) & (motion < crawl)
    missed = (leads.miss > 1) | (jogging & (leads.error > Escaping.LEAST_ERROR))
    stalled = supervision.driving & supervision.was_driving & (short | crawling) & missed
    stalled = stalled & logical_not(is_in_joints(aiming.modes))

    def attend() -> Escape:
        moved = largest(sub(jit.flatten(aiming.targets), jit.flatten(last.targets)))
        other = moved > Settling.FAR_TARGET * first_error + Escaping.LEAST_ERROR
        other = other | (leads.cost < Escaping.HEADWAY * last.cost)
        stalled_for = select(stalled, last.stalled_for + tick.elapsed, 0.0)
        tries = select(other & (last.attempt == 0), 0.0, last.tries)
        searching = (stalled_for > Escaping.STALL_TIME) & (tries < Escaping.TRIES)
        searching = searching & logical_not(last.under_way)

        way = sub(last.detour, start.profile.position)
        gained = dot(sub(command.goal, command.profile.position), way)
        under_way = (
            last.under_way
            & supervision.driving
            & supervision.was_driving
            & (gained > Escaping.LEAST_STEP * norm(way))
            & (moved < Escaping.OUTDATED)
            & logical_not(is_in_joints(aiming.modes))
            & logical_not(is_held_back(setup, command, guarded))
        )
        state = last._replace(
            stalled_for=select(last.under_way, 0.0, stalled_for),
            attempt=select(searching, last.attempt, 0.0),
            tries=tries,
            under_way=under_way,
        )
        inputs = mechanism, setup, start, aiming, leads, guarded, command
        return jit.branch(searching, lambda: _search(*inputs, state), state)

    tries = select(supervision.was_driving, last.tries, 0.0)
    idle = last._replace(stalled_for=0.0, attempt=0.0, tries=tries)
    return jit.branch(stalled | last.under_way, attend, idle)


def pull(state: Escape, position: Vector, joints: int) -> Vector:
    """How far to one side each joint is drawn."""
    way = sub(state.detour[:joints], position[:joints])
    return scale(select(state.under_way, Escaping.PULL, 0.0) / largest([*way, Escaping.PULL]), way)


def firmness(setup: Setup, state: Escape) -> Scalar:
    """The damping that a forced detour adds, so that its pull outweighs the targets'."""
    firm = Escaping.FIRMNESS * largest(jit.flatten(setup.costs)) ** 2
    return select(state.under_way & state.forced, firm, 0.0)


def _motion(mechanism: Mechanism, before: Aiming, after: Aiming) -> Scalar:
    """About how far the fastest tip has moved, in arm lengths or radians."""
    changes: list[Scalar] = []
    for a, b, span in zip(before.tips, after.tips, mechanism.spans):
        changes += [2 * largest(sub(a[:4], b[:4])), largest(sub(a[4:], b[4:])) / span.length]
    return largest(changes)


def _search(
    mechanism: Mechanism,
    setup: Setup,
    start: Start,
    aiming: Aiming,
    leads: Leads,
    guarded: Guarded,
    command: Command,
    last: Escape,
) -> Escape:
    """One more descent. A second round of them, for a dead end, starts well off the limits."""
    x, is_first = start.profile.position, last.attempt == 0
    forced = last.attempt >= Escaping.ATTEMPTS
    inwards = [
        select(q < lower + Escaping.NEAR_LIMIT, 1.0, 0.0)
        - select(q > upper - Escaping.NEAR_LIMIT, 1.0, 0.0)
        for q, lower, upper in zip(x, *setup.limits[:2])
    ]
    aside = add(
        _aside(mechanism, last.attempt - select(forced, Escaping.ATTEMPTS, 0.0)),
        scale(select(forced, Escaping.INWARDS, 0.0), inwards),
    )
    # The descents know no obstacles. If a single step gains, then one of those is the cause.
    checking = is_first & guarded.hindered
    end, score = _descend(mechanism, setup, start, aiming, leads, aside, checking)

    # The leads only stand in for the targets, so the gain has to hold for those too.
    tips = mechanism.poses(setup.offsets, mechanism.qpos(start.q, start.q, end))
    nearer = _miss(aiming, leads, tips) < _miss(aiming, leads, aiming.tips)
    far = largest(sub(end, x)) > Escaping.LEAST_DETOUR * command.distance + Escaping.LEAST_STEP
    best = select(is_first, Escaping.WORTHWHILE, last.score)
    better = nearer & far & (score < Escaping.CLEARLY_BETTER * best)
    passable = jit.branch(
        forced & better & (score < Escaping.WORTH_FORCING),
        lambda: _is_straight(mechanism, setup, start, aiming.tips, end, tips),
        logical_not(forced),
    )
    best = select(better & passable, score, best)

    blocked, found = checking & (score < Escaping.WORTHWHILE), best < Escaping.WORTHWHILE
    rounds = select(forced | ((largest(inwards) > 0) & logical_not(found)), 2.0, 1.0)
    done = blocked | (last.attempt + 1 >= rounds * Escaping.ATTEMPTS)
    found = found & done & logical_not(blocked)
    return last._replace(
        detour=jit.choose(better & passable, end, list(last.detour)),
        targets=list(aiming.targets),
        cost=leads.cost,
        score=best,
        attempt=select(done, 0.0, last.attempt + 1),
        tries=select(found, last.tries + 1, select(done, Escaping.TRIES, last.tries)),
        under_way=found,
        forced=forced,
    )


def _aside(mechanism: Mechanism, attempt: Scalar) -> Vector:
    """Where a descent starts: the first where the robot is, and the rest in opposite pairs."""
    pair, joints = jit.floor(0.5 * (attempt + 1)), len(mechanism.joints)
    size = select(attempt == 0, 0.0, select(2 * pair == attempt, Escaping.ASIDE, -Escaping.ASIDE))
    return mechanism.recentred([size * jit.sin(pair * (i + 1) ** 2 + i) for i in range(joints)])


def _is_straight(
    mechanism: Mechanism,
    setup: Setup,
    start: Start,
    first: Sequence[WxyzXyz],
    end: Vector,
    last: Sequence[WxyzXyz],
) -> Scalar:
    """Whether the tips stay near the way from `first` to `last`, as the joints go to `end`."""
    x = start.profile.position
    ways = [pose_error(*ends) for ends in zip(first, last, setup.costs)]

    def check(index: Scalar, straight: Scalar) -> Scalar:
        share = (jit.cast(index, jit.FLOAT64) + 1) / (Escaping.SAMPLES + 1)
        tips = mechanism.poses(
            setup.offsets, mechanism.qpos(start.q, start.q, add(x, scale(share, sub(end, x))))
        )
        for origin, tip, way, costs, span in zip(first, tips, ways, setup.costs, mechanism.spans):
            slack = jit.maximum(norm(way[0]) / (Escaping.SHORT_WAY * span.length), 1.0)
            allowed = slack * Escaping.OFF_DISTANCE * span.length, slack * Escaping.OFF_ANGLE
            for part, whole, most in zip(pose_error(origin, tip, costs), way, allowed):
                along = jit.clip(dot(part, whole) / (dot(whole, whole) + TINY), 0.0, 1.0)
                straight = straight & (norm(sub(part, scale(along, whole))) < most)
        return straight

    return jit.loop(Escaping.SAMPLES, check, True)


class _Descent(NamedTuple):
    trial: Vector
    best: Vector
    cost: Scalar  # of the best
    damping: Scalar


def _descend(
    mechanism: Mechanism,
    setup: Setup,
    start: Start,
    aiming: Aiming,
    leads: Leads,
    aside: Vector,
    one_step: Scalar,
) -> tuple[Vector, Scalar]:
    """Levenberg-Marquardt from `aside` of the start: its end, and the share of the cost left there.

    Joint motion is charged for, so a redundant arm gets the shortest detour.
    """
    x, group = start.profile.position, JointGroup(mechanism.tree, mechanism.moved)
    lower, upper = goal_range(setup.limits)
    lower = [jit.maximum(end, q - Escaping.FURTHEST) for end, q in zip(lower, x)]
    upper = [jit.minimum(end, q + Escaping.FURTHEST) for end, q in zip(upper, x)]
    joints = range(len(mechanism.joints))
    postures = [
        select(jit.is_finite(p), mechanism.difference(i, p, x[i]), 0.0) if i in joints else 0.0
        for i, p in enumerate(aiming.posture)
    ]
    springs = [setup.posture_cost**2 if i in joints else 0.0 for i in range(len(x))]
    at_start = leads.cost + dot(springs, [p * p for p in postures]) + TINY
    charge = Escaping.CHARGE * leads.cost + TINY

    def inside(point: Vector) -> list[Scalar]:
        return [jit.clip(*values) for values in zip(point, lower, upper)]

    def iterate(index: Scalar, state: _Descent) -> _Descent:
        kinematics = Kinematics(mechanism.tree, mechanism.qpos(start.q, start.q, state.trial))
        errors, rows = _linearise(mechanism, setup, kinematics, leads)
        rows, moved = [group.reduce(row) for row in rows], sub(state.trial, x)
        off = sub(moved, postures)
        cost = dot(errors, errors) + charge * dot(moved, moved) + dot(springs, [d * d for d in off])
        kept = (cost < state.cost) & logical_not(one_step & (index > 1))
        damping = state.damping * select(kept, Escaping.EASING, Escaping.STIFFENING)

        roots, pulls = [], []
        for i, q in enumerate(state.trial):
            back = charge * moved[i] + springs[i] * off[i]
            slope = back + dot([row[i] for row in rows], errors)
            pressed = select(slope > 0, q <= lower[i], q >= upper[i])
            roots.append(select(pressed, RIGID, jit.sqrt(damping + charge + springs[i])))
            pulls.append(-back / roots[i])
        onward = inside(add(state.trial, LeastSquares(roots, rows).solve(pulls, neg(errors)).x))
        halfway = list(scale(0.5, add(state.trial, state.best)))
        return jit.choose(
            kept,
            _Descent(onward, state.trial, cost, damping),
            _Descent(halfway, state.best, state.cost, damping),
        )

    damping = Escaping.FIRST_DAMPING * largest(jit.flatten(setup.costs)) ** 2
    first = _Descent(inside(add(x, aside)), list(x), math.inf, damping)
    end = jit.loop(Escaping.ITERATIONS, iterate, first)
    return end.best, end.cost / at_start


def _linearise(
    mechanism: Mechanism, setup: Setup, kinematics: Kinematics, leads: Leads
) -> tuple[list[Scalar], list[Vector]]:
    """The solver's errors from the leads and their Jacobian, both times the costs."""
    errors, rows, world = [], [], find_frame(mechanism.model, 0, "body")
    for aim, (pose, costs) in enumerate(zip(leads.poses, leads.costs)):
        error: Vector
        jacobian: Sequence[Vector]
        if aim < len(mechanism.tips):
            goal = FrameGoal(mechanism.tips[aim], offset=Pose.from_wxyz_xyz(setup.offsets[aim]))
            error, jacobian = goal.twist(kinematics, Pose.from_wxyz_xyz(pose), world)
        else:
            error = sub(kinematics.center_of_mass(), pose[4:])
            jacobian = kinematics.center_of_mass_jacobian()
        errors += [cost * e for cost, e in zip(costs, error)]
        rows += [scale(cost, row) for cost, row in zip(costs, jacobian)]
    return errors, list(rows)


def _miss(aiming: Aiming, leads: Leads, tips: Sequence[WxyzXyz]) -> Scalar:
    """The weighted distance of those tips from the targets."""
    errors = [
        cost * e
        for tip, target, costs in zip(tips, aiming.targets, leads.costs)
        for cost, e in zip(costs, jit.flatten(pose_error(tip, target, costs)))
    ]
    return norm(errors)
