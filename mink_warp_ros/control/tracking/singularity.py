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
from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.control.tracking.convergence import FAR_TARGET, LARGEST_ERROR, is_held_back, pace
from mink_warp_ros.control.tracking.joint_target import is_in_joints
from mink_warp_ros.control.tracking.pose_target import Intermediate
from mink_warp_ros.model.frames import find_frame
from mink_warp_ros.model.goal import FrameGoal, pose_error
from mink_warp_ros.model.kinematics import Kinematics, Pose
from mink_warp_ros.solvers.objective import RIGID
from mink_warp_ros.transforms import WxyzXyz

STALL = 0.2  # of step per unit of error; a free arm's step is about as large as its error
CRAWL = 2.0  # errors per second by which the tip moves; a free one is seven times as fast
CRAWL_STEP = 0.06  # With a longer step than this, it is the speed limits that slow the tip.
HEADWAY = 0.25  # of the cost at the last search, below which a stall is a new one
STALL_TIME = 0.04  # s before a search begins
LEAST_ERROR = 1e-4  # below which a jog has not stalled, and a target has not moved
TRIES = 3  # detours for one target
ATTEMPTS = 9  # descents in a round, one on each tick
ASIDE = 0.3  # the most by which a joint is off at the start of a descent
ITERATIONS = 24  # of a descent
FIRST_DAMPING = 0.01  # of the largest squared cost
EASING, STIFFENING = 0.25, 6.0  # the factors on it after a step that gains, and one that fails
FURTHEST = 2.0  # that a joint may go: above a wrist's quarter turn, below the half of a flip
CHARGE = 0.03  # of the cost at the stall, for each squared radian of a detour
WORTHWHILE = 0.9  # of that cost, which a detour must get below, its charge included
CLEARLY_BETTER = 0.98  # of the best so far; between equals, rounding must not choose
LEAST_DETOUR = 4.0  # steps; the solver covers a shorter way by itself
PULL = 0.4  # how far the damping's centre is drawn along the detour
LEAST_STEP = 0.01  # along the detour, below which it is over
NEAR_LIMIT = 0.1  # A stall may begin this far before the limit that makes it a dead end.
INWARDS = 1.0  # from its limit at which a joint starts, in the search out of a dead end
WORTH_FORCING = 0.4  # of the cost, which a detour out of one must get below
OFF_DISTANCE, OFF_ANGLE = 0.03, 0.1  # arm lengths and rad by which it may take a tip aside
SHORT_WAY = 0.075  # arm lengths, beyond which those two grow in proportion to the way
SAMPLES = 7  # points along the detour at which they are checked
FIRMNESS = 0.25  # of the largest squared cost: the damping while it is followed
OUTDATED = 0.05  # m or quaternion units by which a target may move during a detour


def escape(
    robot: RobotModel,
    tick: Tick,
    setup: Setup,
    supervision: Supervision,
    start: Start,
    aiming: Aiming,
    near: Intermediate,
    progress: Progress,
    aimed: Aiming,
    guarded: Guarded,
    command: Command,
    last: Escape,
) -> Escape:
    """Notices a stall, searches, and follows a detour. `aimed` and `command` are a tick old."""
    jogging = aiming.modes[0] == JOG
    first_error = jit.minimum(near.first_error, LARGEST_ERROR)
    short = (command.distance < STALL * first_error) | (progress.slow_for > 0)
    crawl = CRAWL * pace(setup) * tick.elapsed * first_error
    motion = _motion(robot, aimed, aiming)
    crawling = (command.distance < CRAWL_STEP) & (motion < crawl)
    missed = (near.miss > 1) | (jogging & (near.error > LEAST_ERROR))
    stalled = supervision.driving & supervision.was_driving & (short | crawling) & missed
    stalled = stalled & logical_not(is_in_joints(aiming.modes))

    def attend() -> Escape:
        moved = largest(sub(jit.flatten(aiming.targets), jit.flatten(last.targets)))
        other = moved > FAR_TARGET * first_error + LEAST_ERROR
        other = other | (near.cost < HEADWAY * last.cost)
        stalled_for = select(stalled, last.stalled_for + tick.elapsed, 0.0)
        tries = select(other & (last.attempt == 0), 0.0, last.tries)
        searching = (stalled_for > STALL_TIME) & (tries < TRIES)
        searching = searching & logical_not(last.under_way)

        way = sub(last.detour, start.profile.position)
        gained = dot(sub(command.goal, command.profile.position), way)
        under_way = (
            last.under_way
            & supervision.driving
            & supervision.was_driving
            & (gained > LEAST_STEP * norm(way))
            & (moved < OUTDATED)
            & logical_not(is_in_joints(aiming.modes))
            & logical_not(is_held_back(setup, command, guarded))
        )
        state = last._replace(
            stalled_for=select(last.under_way, 0.0, stalled_for),
            attempt=select(searching, last.attempt, 0.0),
            tries=tries,
            under_way=under_way,
        )
        inputs = robot, setup, start, aiming, near, guarded, command
        return jit.branch(searching, lambda: _search(*inputs, state), state)

    tries = select(supervision.was_driving, last.tries, 0.0)
    idle = last._replace(stalled_for=0.0, attempt=0.0, tries=tries)
    return jit.branch(stalled | last.under_way, attend, idle)


def pull(state: Escape, position: Vector, joints: int) -> Vector:
    """How far to one side each joint is drawn."""
    way = sub(state.detour[:joints], position[:joints])
    return scale(select(state.under_way, PULL, 0.0) / largest([*way, PULL]), way)


def firmness(setup: Setup, state: Escape) -> Scalar:
    """The damping that a forced detour adds, so that its pull outweighs the targets'."""
    firm = FIRMNESS * largest(jit.flatten(setup.costs)) ** 2
    return select(state.under_way & state.forced, firm, 0.0)


def _motion(robot: RobotModel, before: Aiming, after: Aiming) -> Scalar:
    """About how far the fastest tip has moved, in arm lengths or radians."""
    changes: list[Scalar] = []
    for a, b, span in zip(before.tips, after.tips, robot.spans):
        changes += [2 * largest(sub(a[:4], b[:4])), largest(sub(a[4:], b[4:])) / span.length]
    return largest(changes)


def _search(
    robot: RobotModel,
    setup: Setup,
    start: Start,
    aiming: Aiming,
    near: Intermediate,
    guarded: Guarded,
    command: Command,
    last: Escape,
) -> Escape:
    """One more descent. A second round of them, for a dead end, starts well off the limits."""
    x, is_first = start.profile.position, last.attempt == 0
    forced = last.attempt >= ATTEMPTS
    inwards = [
        select(q < lower + NEAR_LIMIT, 1.0, 0.0) - select(q > upper - NEAR_LIMIT, 1.0, 0.0)
        for q, lower, upper in zip(x, *setup.limits[:2])
    ]
    aside = add(
        _aside(robot, last.attempt - select(forced, ATTEMPTS, 0.0)),
        scale(select(forced, INWARDS, 0.0), inwards),
    )
    # The descents know no obstacles. If a single step gains, then one of those is the cause.
    checking = is_first & guarded.hindered
    end, score = _descend(robot, setup, start, aiming, near, aside, checking)

    # The intermediate targets only stand in for the targets, so the gain has to hold for those too.
    tips = robot.poses(setup.offsets, robot.qpos(start.q, start.q, end))
    nearer = _miss(aiming, near, tips) < _miss(aiming, near, aiming.tips)
    far = largest(sub(end, x)) > LEAST_DETOUR * command.distance + LEAST_STEP
    best = select(is_first, WORTHWHILE, last.score)
    better = nearer & far & (score < CLEARLY_BETTER * best)
    passable = jit.branch(
        forced & better & (score < WORTH_FORCING),
        lambda: _is_straight(robot, setup, start, aiming.tips, end, tips),
        logical_not(forced),
    )
    best = select(better & passable, score, best)

    blocked, found = checking & (score < WORTHWHILE), best < WORTHWHILE
    rounds = select(forced | ((largest(inwards) > 0) & logical_not(found)), 2.0, 1.0)
    done = blocked | (last.attempt + 1 >= rounds * ATTEMPTS)
    found = found & done & logical_not(blocked)
    return last._replace(
        detour=jit.choose(better & passable, end, list(last.detour)),
        targets=list(aiming.targets),
        cost=near.cost,
        score=best,
        attempt=select(done, 0.0, last.attempt + 1),
        tries=select(found, last.tries + 1, select(done, TRIES, last.tries)),
        under_way=found,
        forced=forced,
    )


def _aside(robot: RobotModel, attempt: Scalar) -> Vector:
    """Where a descent starts: the first where the robot is, and the rest in opposite pairs."""
    pair, joints = jit.floor(0.5 * (attempt + 1)), len(robot.joints)
    size = select(attempt == 0, 0.0, select(2 * pair == attempt, ASIDE, -ASIDE))
    return robot.recentred([size * jit.sin(pair * (i + 1) ** 2 + i) for i in range(joints)])


def _is_straight(
    robot: RobotModel,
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
        share = (jit.cast(index, jit.FLOAT64) + 1) / (SAMPLES + 1)
        tips = robot.poses(
            setup.offsets, robot.qpos(start.q, start.q, add(x, scale(share, sub(end, x))))
        )
        for origin, tip, way, costs, span in zip(first, tips, ways, setup.costs, robot.spans):
            slack = jit.maximum(norm(way[0]) / (SHORT_WAY * span.length), 1.0)
            allowed = slack * OFF_DISTANCE * span.length, slack * OFF_ANGLE
            for part, whole, most in zip(pose_error(origin, tip, costs), way, allowed):
                along = jit.clip(dot(part, whole) / (dot(whole, whole) + TINY), 0.0, 1.0)
                straight = straight & (norm(sub(part, scale(along, whole))) < most)
        return straight

    return jit.loop(SAMPLES, check, True)


class _Descent(NamedTuple):
    trial: Vector
    best: Vector
    cost: Scalar  # of the best
    damping: Scalar


def _descend(
    robot: RobotModel,
    setup: Setup,
    start: Start,
    aiming: Aiming,
    near: Intermediate,
    aside: Vector,
    one_step: Scalar,
) -> tuple[Vector, Scalar]:
    """Levenberg-Marquardt from `aside` of the start: its end, and the share of the cost left there.

    Joint motion is charged for, so a redundant arm gets the shortest detour.
    """
    x, group = start.profile.position, robot.whole
    lower, upper = goal_range(setup.limits)
    lower = [jit.maximum(end, q - FURTHEST) for end, q in zip(lower, x)]
    upper = [jit.minimum(end, q + FURTHEST) for end, q in zip(upper, x)]
    joints = range(len(robot.joints))
    postures = [
        select(jit.is_finite(p), robot.difference(i, p, x[i]), 0.0) if i in joints else 0.0
        for i, p in enumerate(aiming.posture)
    ]
    springs = [setup.posture_cost**2 if i in joints else 0.0 for i in range(len(x))]
    at_start = near.cost + dot(springs, [p * p for p in postures]) + TINY
    charge = CHARGE * near.cost + TINY

    def inside(point: Vector) -> list[Scalar]:
        return [jit.clip(*values) for values in zip(point, lower, upper)]

    def iterate(index: Scalar, state: _Descent) -> _Descent:
        kinematics = Kinematics(robot.tree, robot.qpos(start.q, start.q, state.trial))
        errors, rows = _linearise(robot, setup, kinematics, near)
        rows, moved = [group.reduce(row) for row in rows], sub(state.trial, x)
        off = sub(moved, postures)
        cost = dot(errors, errors) + charge * dot(moved, moved) + dot(springs, [d * d for d in off])
        kept = (cost < state.cost) & logical_not(one_step & (index > 1))
        damping = state.damping * select(kept, EASING, STIFFENING)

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

    damping = FIRST_DAMPING * largest(jit.flatten(setup.costs)) ** 2
    first = _Descent(inside(add(x, aside)), list(x), math.inf, damping)
    end = jit.loop(ITERATIONS, iterate, first)
    return end.best, end.cost / at_start


def _linearise(
    robot: RobotModel, setup: Setup, kinematics: Kinematics, near: Intermediate
) -> tuple[list[Scalar], list[Vector]]:
    """The solver's errors from its targets and their Jacobian, both times the costs."""
    errors, rows, world = [], [], find_frame(robot.model, 0, "body")
    for aim, (pose, costs) in enumerate(zip(near.poses, near.costs)):
        error: Vector
        jacobian: Sequence[Vector]
        if aim < len(robot.tips):
            goal = FrameGoal(robot.tips[aim], offset=Pose.from_wxyz_xyz(setup.offsets[aim]))
            error, jacobian = goal.twist(kinematics, Pose.from_wxyz_xyz(pose), world)
        else:
            error = sub(kinematics.center_of_mass(), pose[4:])
            jacobian = kinematics.center_of_mass_jacobian()
        errors += [cost * e for cost, e in zip(costs, error)]
        rows += [scale(cost, row) for cost, row in zip(costs, jacobian)]
    return errors, list(rows)


def _miss(aiming: Aiming, near: Intermediate, tips: Sequence[WxyzXyz]) -> Scalar:
    """The weighted distance of those tips from the targets."""
    errors = [
        cost * e
        for tip, target, costs in zip(tips, aiming.targets, near.costs)
        for cost, e in zip(costs, jit.flatten(pose_error(tip, target, costs)))
    ]
    return norm(errors)
