"""Point-to-point moves: offers goals to the kernel, round by round, and says why if that fails."""

import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import chain, count

import numpy as np

from ..trajectory import Trajectory
from .goals import Goal
from .kernel.layout import Mode
from .launcher import Conditions, Found, Launcher
from .result import NotPlanned, PlanStatus
from .space import Space
from .stretches import Planned, stretches_of

_BRIEF_ITERATIONS = 3000  # of a search in one of `Goal.brief_rounds`
_FIRST_ITERATIONS = 20_000  # of the next round's; each later one may take twice as many
_IDLE_ROUNDS = 2  # the most in which limbs that have nothing to do are held still


def check_level(space: Space, conditions: Conditions) -> None:
    """Fails if the start is tilted too far from a configuration that is given as upright."""
    q0, upright, level = conditions.q0, conditions.upright, conditions.level
    if upright is not q0 and level < 2.0 and space.tilt(q0, upright, conditions.up) > level:
        message = "at the start the tool is tilted by more than keep_level"
        raise NotPlanned(PlanStatus.NOT_LEVEL, message)


def check_start(launcher: Launcher, conditions: Conditions) -> None:
    """Fails if the start collides."""
    x0 = conditions.q0[launcher.space.entries]
    status = launcher.plan(conditions, Mode.PATH, x0[None], 0).status
    if status is PlanStatus.START_COLLIDES:
        raise _failure(launcher, conditions, status, x0)


def search(launcher: Launcher, conditions: Conditions, mode: Mode, goal: Goal) -> Found:
    """The kernel's result. A limb that is at its goal already moves only if it has to make way."""
    has_limbs = len(launcher.space.limbs.masks) > 1
    if has_limbs and (still := with_idle_joints_held(conditions, goal.idle_joints(conditions))):
        with suppress(NotPlanned):
            return _rounds(launcher, still, mode, goal, range(min(goal.rounds, _IDLE_ROUNDS)))
    return _rounds(launcher, conditions, mode, goal, count())


def with_idle_joints_held(conditions: Conditions, idle: np.ndarray) -> Conditions | None:
    """Returns the conditions for a first try in half of the time, unless none or all are idle."""
    held = conditions.held | idle
    if held.all() or (held == conditions.held).all():
        return None
    now = time.monotonic()
    improve_until, deadline = (
        0.5 * (now + end) for end in (conditions.improve_until, conditions.deadline)
    )
    return conditions._replace(held=held, improve_until=improve_until, deadline=deadline)


def _rounds(
    launcher: Launcher, conditions: Conditions, mode: Mode, goal: Goal, rounds: Iterable[int]
) -> Found:
    """A goal that is not usable in any of its first `goal.rounds` is given up."""
    failure, searches = None, conditions.searches
    for round_ in rounds:
        try:
            points, weights = goal.candidates(conditions, round_)
        except NotPlanned as unreached:
            failure = failure or unreached
        else:
            seeded = (
                conditions._replace(seed=conditions.seed + 7919 * round_) if round_ else conditions
            )
            later = round_ - goal.brief_rounds
            iterations = _BRIEF_ITERATIONS if later < 0 else _FIRST_ITERATIONS << min(later, 8)
            found = launcher.plan(seeded, mode, points, iterations, weights)
            if (status := found.status) is PlanStatus.SUCCESS:
                return found
            searches -= status is PlanStatus.NO_WAY_FOUND
            if failure is None or _PROGRESS.index(status) > _PROGRESS.index(failure.status):
                failure = _failure(launcher, conditions, status, points[0])
        hopeless = failure.status is not PlanStatus.NO_WAY_FOUND and round_ + 1 >= goal.rounds
        is_spent = searches <= 0 or launcher.is_late(conditions.deadline)
        if hopeless or is_spent or failure.status is _PROGRESS[-1]:
            break
    assert failure
    raise failure


_PROGRESS = [  # Of several failures, the last of these is reported.
    PlanStatus.OUT_OF_REACH,
    PlanStatus.NOT_LEVEL,
    PlanStatus.GOAL_COLLIDES,
    PlanStatus.NO_WAY_FOUND,
    PlanStatus.START_COLLIDES,
]


def approach(
    launcher: Launcher, conditions: Conditions, goal: np.ndarray, iterations: int
) -> tuple[Planned, str]:
    """A move to one point by a single search, and the remark of `MountingPlanes.prefer`."""

    def plan(conditions: Conditions) -> Planned:
        found = launcher.plan(conditions, Mode.MOTION, goal[None], iterations)
        if found.status is not PlanStatus.SUCCESS:
            raise NotPlanned(found.status, "no way to it was found")
        return as_motion(found)

    return launcher.mounting.prefer(conditions, plan, lambda _: goal)


def as_motion(found: Found) -> Planned:
    """Returns the kernel's knots as a trajectory. A motion that goes nowhere has one knot."""
    rows = found.rows
    knots = rows[:, 1:].reshape(len(rows), 3, -1)
    moves = len(rows) if knots[:, 1].any() else 1
    return Planned.between_own_ends(Trajectory(rows[:moves, 0].copy(), knots[:moves]), found.reach)


def joined(motions: Sequence[Trajectory]) -> Planned:
    """Motions one after the other. Each begins at rest, where the last one ends."""
    starts = np.cumsum([0.0, *(motion.duration for motion in motions)])
    times = [start + motion.times[1:] for start, motion in zip(starts, motions)]
    knots = [motions[0].knots[:1], *(motion.knots[1:] for motion in motions)]
    stretches = tuple(chain(*map(stretches_of, motions, starts.tolist())))
    return Planned(np.concatenate([[0.0], *times]), np.concatenate(knots), stretches)


def _failure(
    launcher: Launcher, conditions: Conditions, status: PlanStatus, goal: np.ndarray
) -> NotPlanned:
    if status is PlanStatus.NO_WAY_FOUND:
        level = ", with the tool level," if conditions.level < 2.0 else ""
        message = f"no way to the goal was found{level} within the timeout"
        return NotPlanned(status, message + _tight_end(launcher, conditions, goal))
    if status is PlanStatus.NOT_LEVEL:
        return NotPlanned(status, "at the goal the tool is tilted by more than keep_level")
    at_start = status is PlanStatus.START_COLLIDES
    q = (
        conditions.q0
        if at_start
        else launcher.space.group.configurations(goal[None], conditions.q0)[0]
    )
    end = "start" if at_start else "goal"
    return NotPlanned(status, f"the {end} collides: {launcher.nearest_pair(q)[1]} touch")


def _tight_end(launcher: Launcher, conditions: Conditions, goal: np.ndarray) -> str:
    """The end of a failure's message, if an end lies inside a margin: the way may be as narrow."""
    ends = conditions.q0, launcher.space.group.configurations(goal[None], conditions.q0)[0]
    for name, q in zip(("start", "goal"), ends if launcher.scene else ()):
        distance, pair = launcher.nearest_pair(q)
        if launcher.scene and 0.0 < distance < launcher.scene.margin:
            return (
                f"; at the {name}, {pair} are inside their margin, and other pairs may need a "
                "smaller one to get there"
            )
    return ""
