"""Finds a way out of a singularity.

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
from mink_warp_ros.control.output.kernel.profile import TINY, Vector, largest
from mink_warp_ros.control.output.kernel.rate_limiter import goal_range
from mink_warp_ros.control.records import JOG, ActiveTargets, Escape, Records
from mink_warp_ros.control.robot import RobotModel
from mink_warp_ros.control.tracking.convergence import FAR_TARGET, LARGEST_ERROR, is_held_back, pace
from mink_warp_ros.control.tracking.joint_target import is_in_joints
from mink_warp_ros.control.tracking.pose_target import Intermediate, tips_at
from mink_warp_ros.model.frames import Frame
from mink_warp_ros.model.goal import FrameGoal, pose_error
from mink_warp_ros.model.kinematics import Kinematics, Pose
from mink_warp_ros.solvers.objective import RIGID
from mink_warp_ros.transforms import WxyzXyz

# A stall. An *error* is in arm lengths or radians; steps and detours are in rad or m of the joints.
STALL = 0.2  # step per unit of error that counts as one; a free arm's is about 1
CRAWL = 2.0  # errors per second of tip speed that count as one; a free tip is seven times as fast
CRAWL_STEP = 0.06  # With a longer step than this, it is the speed limits that slow the tip.
STALL_TIME = 0.04  # s that a stall lasts before a search begins
LEAST_ERROR = 1e-4  # Below this, a jog has not stalled, and a target has not moved.
HEADWAY = 0.25  # share of the cost at the last search, below which a stall is a new one
TRIES = 3  # detours for one target

# The search.
ATTEMPTS = 9  # descents in a round, one on each tick
ASIDE = 0.3  # the most by which a joint is displaced at the start of a descent
ITERATIONS = 24  # of a descent
FIRST_DAMPING = 0.01  # of a descent, as a share of the largest squared cost
EASING, STIFFENING = 0.25, 6.0  # factors on it after a step that gains, and after one that fails
FURTHEST = 2.0  # that a joint may go: above a wrist's quarter turn, below the half turn of a flip
CHARGE = 0.03  # share of the cost at the stall that each squared radian of a detour adds
WORTHWHILE = 0.9  # share of that cost which a detour must get below, its charge included
CLEARLY_BETTER = 0.98  # share of the best score that replaces it, so that rounding does not choose
LEAST_DETOUR = 4.0  # solver's steps in a detour; it covers a shorter way by itself

# Following a detour.
PULL = 0.4  # how far the damping's centre is drawn along it
LEAST_STEP = 0.01  # progress along it in one step, below which it is over
OUTDATED = 0.05  # m or quaternion units by which the target may move meanwhile

# A forced detour, out of a dead end.
NEAR_LIMIT = 0.1  # A stall may begin this far before the limit that makes it a dead end.
INWARDS = 1.0  # how far from that limit the joint starts its descent
WORTH_FORCING = 0.4  # share of the cost at the stall which the detour must get below
OFF_DISTANCE, OFF_ANGLE = 0.03, 0.1  # arm lengths and rad by which it may take a tip aside
SHORT_WAY = 0.075  # arm lengths of tip travel, beyond which those two grow in proportion
SAMPLES = 7  # points along the detour at which they are checked
FIRMNESS = 0.25  # the damping while it is followed, as a share of the largest squared cost


def escape(robot: RobotModel, now: Records, before: ActiveTargets, near: Intermediate) -> Escape:
    """Notices a stall, searches, and follows a detour. Returns the record after this tick.

    `before` are the last tick's targets.
    """
    active, command, last, elapsed = now.active, now.command, now.escape, now.tick.elapsed
    goes_on = now.supervision.driving & now.supervision.was_driving
    goes_on = goes_on & logical_not(is_in_joints(active.modes))
    jogging = active.modes[0] == JOG
    first_error = jit.minimum(near.first_error, LARGEST_ERROR)
    short = (command.distance < STALL * first_error) | (now.progress.slow_for > 0)
    crawl = CRAWL * pace(now.setup) * elapsed * first_error
    crawling = (command.distance < CRAWL_STEP) & (_motion(robot, before, active) < crawl)
    missed = (near.miss > 1) | (jogging & (near.error > LEAST_ERROR))
    stalled = goes_on & (short | crawling) & missed

    def attend() -> Escape:
        moved = largest(sub(jit.flatten(active.targets), jit.flatten(last.targets)))
        other = moved > FAR_TARGET * first_error + LEAST_ERROR
        other = other | (near.cost < HEADWAY * last.cost)
        stalled_for = select(stalled, last.stalled_for + elapsed, 0.0)
        tries = select(other & (last.attempt == 0), 0.0, last.tries)
        searching = (stalled_for > STALL_TIME) & (tries < TRIES)
        searching = searching & logical_not(last.under_way)

        way = sub(last.detour, now.start.profile.position)
        gained = dot(sub(command.goal, command.profile.position), way)
        is_useful = (gained > LEAST_STEP * norm(way)) & (moved < OUTDATED)
        state = last._replace(
            stalled_for=select(last.under_way, 0.0, stalled_for),
            attempt=select(searching, last.attempt, 0.0),
            tries=tries,
            under_way=last.under_way & goes_on & is_useful & logical_not(is_held_back(now)),
        )
        return jit.branch(searching, lambda: _search(robot, now, near, state), state)

    tries = select(now.supervision.was_driving, last.tries, 0.0)
    idle = last._replace(stalled_for=0.0, attempt=0.0, tries=tries)
    return jit.branch(stalled | last.under_way, attend, idle)


def pull(now: Records, joints: int) -> Vector:
    """Returns how far each joint's spring is drawn along the detour."""
    way = sub(now.escape.detour, now.start.profile.position)[:joints]
    return scale(select(now.escape.under_way, PULL, 0.0) / largest([*way, PULL]), way)


def firmness(now: Records) -> Scalar:
    """Returns the damping that a forced detour adds, so that its pull outweighs the targets'."""
    firm = FIRMNESS * largest(jit.flatten(now.setup.costs)) ** 2
    return select(now.escape.under_way & now.escape.forced, firm, 0.0)


def _motion(robot: RobotModel, before: ActiveTargets, after: ActiveTargets) -> Scalar:
    """Returns about how far the fastest tip has moved, in arm lengths or radians."""
    changes: list[Scalar] = []
    for a, b, chain in zip(before.tips, after.tips, robot.chains):
        changes += [2 * largest(sub(a[:4], b[:4])), largest(sub(a[4:], b[4:])) / chain.length]
    return largest(changes)


def _search(robot: RobotModel, now: Records, near: Intermediate, last: Escape) -> Escape:
    """Makes one more descent, and keeps its end if that is the best detour so far.

    If a round finds none and a joint is near its limit, a second round starts well off the limits.
    """
    x, is_first = now.start.profile.position, last.attempt == 0
    forced = last.attempt >= ATTEMPTS
    inwards = [
        select(q < lower + NEAR_LIMIT, 1.0, 0.0) - select(q > upper - NEAR_LIMIT, 1.0, 0.0)
        for q, lower, upper in zip(x, *now.setup.limits[:2])
    ]
    aside = add(
        _aside(robot, last.attempt - select(forced, ATTEMPTS, 0.0)),
        scale(select(forced, INWARDS, 0.0), inwards),
    )
    # The descents know no obstacles. If a single step gains, then one of those is the cause.
    checking = is_first & now.guarded.hindered
    end, score = _descend(robot, now, near, aside, checking)

    # The intermediate targets only stand in for the targets, so the gain has to hold for those too.
    tips = tips_at(robot, now, end)
    nearer = _miss(now, near, tips) < _miss(now, near, now.active.tips)
    far = largest(sub(end, x)) > LEAST_DETOUR * now.command.distance + LEAST_STEP
    best = select(is_first, WORTHWHILE, last.score)
    better = nearer & far & (score < CLEARLY_BETTER * best)
    passable = jit.branch(
        forced & better & (score < WORTH_FORCING),
        lambda: _is_straight(robot, now, end, tips),
        logical_not(forced),
    )
    best = select(better & passable, score, best)

    blocked, found = checking & (score < WORTHWHILE), best < WORTHWHILE
    rounds = select(forced | ((largest(inwards) > 0) & logical_not(found)), 2.0, 1.0)
    done = blocked | (last.attempt + 1 >= rounds * ATTEMPTS)
    found = found & done & logical_not(blocked)
    return last._replace(
        detour=jit.choose(better & passable, end, list(last.detour)),
        targets=list(now.active.targets),
        cost=near.cost,
        score=best,
        attempt=select(done, 0.0, last.attempt + 1),
        tries=select(found, last.tries + 1, select(done, TRIES, last.tries)),
        under_way=found,
        forced=forced,
    )


def _aside(robot: RobotModel, attempt: Scalar) -> Vector:
    """Returns the displacement at which a descent starts: none at first, then opposite pairs."""
    pair, joints = jit.floor(0.5 * (attempt + 1)), len(robot.joints)
    size = select(attempt == 0, 0.0, select(2 * pair == attempt, ASIDE, -ASIDE))
    return robot.recentred([size * jit.sin(pair * (i + 1) ** 2 + i) for i in range(joints)])


def _is_straight(robot: RobotModel, now: Records, end: Vector, last: Sequence[WxyzXyz]) -> Scalar:
    """Whether the tips stay near the straight way to `last`, as the joints go to `end`."""
    x, first, setup = now.start.profile.position, now.active.tips, now.setup
    ways = [pose_error(*ends) for ends in zip(first, last, setup.costs)]

    def check(index: Scalar, straight: Scalar) -> Scalar:
        share = (jit.cast(index, jit.FLOAT64) + 1) / (SAMPLES + 1)
        tips = tips_at(robot, now, add(x, scale(share, sub(end, x))))
        for origin, tip, way, costs, chain in zip(first, tips, ways, setup.costs, robot.chains):
            slack = jit.maximum(norm(way[0]) / (SHORT_WAY * chain.length), 1.0)
            allowed = slack * OFF_DISTANCE * chain.length, slack * OFF_ANGLE
            for part, whole, most in zip(pose_error(origin, tip, costs), way, allowed):
                along = jit.clip(dot(part, whole) / (dot(whole, whole) + TINY), 0.0, 1.0)
                straight = straight & (norm(sub(part, scale(along, whole))) < most)
        return straight

    return jit.loop(SAMPLES, check, True)


class _Descent(NamedTuple):
    """The state of a Levenberg-Marquardt descent."""

    trial: Vector
    best: Vector
    cost: Scalar  # of the best
    damping: Scalar


def _descend(
    robot: RobotModel, now: Records, near: Intermediate, aside: Vector, one_step: Scalar
) -> tuple[Vector, Scalar]:
    """Runs Levenberg-Marquardt from the start plus `aside`, for only a step if `one_step`.

    Returns its end, and the share of the cost that is left there. Joint motion is charged for, so
    a redundant arm gets the shortest detour.
    """
    setup, x = now.setup, now.start.profile.position
    lower, upper = goal_range(setup.limits)
    lower = [jit.maximum(end, q - FURTHEST) for end, q in zip(lower, x)]
    upper = [jit.minimum(end, q + FURTHEST) for end, q in zip(upper, x)]
    joints = range(len(robot.joints))
    postures = [
        select(jit.is_finite(p), robot.difference(i, p, x[i]), 0.0) if i in joints else 0.0
        for i, p in enumerate(now.active.posture)
    ]
    springs = [setup.posture_cost**2 if i in joints else 0.0 for i in range(len(x))]
    at_start = near.cost + dot(springs, [p * p for p in postures]) + TINY
    charge = CHARGE * near.cost + TINY

    def inside(point: Vector) -> list[Scalar]:
        return [jit.clip(*values) for values in zip(point, lower, upper)]

    def iterate(index: Scalar, state: _Descent) -> _Descent:
        errors, rows = _linearise(robot, now, near, state.trial)
        moved = sub(state.trial, x)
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


def _linearise(robot: RobotModel, now: Records, near: Intermediate, x: Vector) -> tuple[list, list]:
    """Returns the errors from the intermediate targets at x and their Jacobian, times the costs."""
    kinematics = Kinematics(robot.tree, robot.qpos(now.start.q, now.start.q, x))
    errors, rows, offsets = [], [], now.setup.offsets
    for frame, (pose, costs) in enumerate(zip(near.poses, near.costs)):
        error: Vector
        jacobian: Sequence[Vector]
        if frame < len(robot.tips):
            goal = FrameGoal(robot.tips[frame], offset=Pose.from_wxyz_xyz(offsets[frame]))
            error, jacobian = goal.twist(kinematics, Pose.from_wxyz_xyz(pose), Frame(0))
        else:
            error = sub(kinematics.center_of_mass(), pose[4:])
            jacobian = kinematics.center_of_mass_jacobian()
        errors += [cost * e for cost, e in zip(costs, error)]
        rows += [scale(cost, row) for cost, row in zip(costs, jacobian)]
    return errors, [robot.whole.reduce(row) for row in rows]


def _miss(now: Records, near: Intermediate, tips: Sequence[WxyzXyz]) -> Scalar:
    """Returns the weighted distance of those tips from the targets."""
    errors = [
        cost * e
        for tip, target, costs in zip(tips, now.active.targets, near.costs)
        for cost, e in zip(costs, jit.flatten(pose_error(tip, target, costs)))
    ]
    return norm(errors)
