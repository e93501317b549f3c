"""Point-to-point searches, and the messages for their failures.

A search offers the kernel a goal's candidates, round by round, until a way is found or time runs
out. Every failure is raised as `NotPlanned`.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import chain, count

import numpy as np

from ..model.group import JointGroup
from ..model.ranges import JointRange
from ..trajectory import Trajectory
from .goals import Goal
from .kernel.layout import Mode
from .launcher import Conditions, Launcher
from .result import NotPlanned, PlanStatus, named
from .space import Space
from .stretches import Planned, stretches_of

START_TOLERANCE = 0.01  # rad or m by which a start may be out of range, as a joint on its stop is
_SLACK = 1e-5  # the same for a goal
_BRIEF_ITERATIONS = 3000  # of a search in one of a goal's `brief_rounds`
_FIRST_ITERATIONS = 20_000  # of the search in the round after those; then doubled each round
_SEED_STEP = 7919  # between rounds, so that each makes another search
_IDLE_ROUNDS = 2  # the most rounds in which limbs that have nothing to do are held still
PROGRESS = [  # If the rounds fail in several ways, the latest in this list is reported.
    PlanStatus.OUT_OF_REACH,
    PlanStatus.NOT_LEVEL,
    PlanStatus.GOAL_COLLIDES,
    PlanStatus.NO_WAY_FOUND,
    PlanStatus.START_COLLIDES,
]


def check_start_range(group: JointGroup, x0: np.ndarray) -> None:
    """Raises `NotPlanned` if the start is out of range."""
    for r, start in zip(group.ranges, x0.tolist()):
        if not r.lower - START_TOLERANCE <= start <= r.upper + START_TOLERANCE:
            raise _out_of_range("start", r, start)


def check_goal_range(group: JointGroup, x0: np.ndarray, x1: np.ndarray) -> None:
    """Raises `NotPlanned` if the goal is out of range, and further so than the start."""
    for i, (r, goal) in enumerate(zip(group.ranges, x1.tolist())):
        if r.lower <= goal <= r.upper:
            continue
        if not min(r.lower - _SLACK, x0[i]) <= goal <= max(r.upper + _SLACK, x0[i]):
            raise _out_of_range("goal", r, goal)


def _out_of_range(end: str, r: JointRange, value: float) -> NotPlanned:
    return NotPlanned(
        PlanStatus.OUT_OF_RANGE,
        f"the {end} is out of range: joint {r.joint.name!r} is at {value:.6g}, outside its "
        f"limits [{r.lower:.6g}, {r.upper:.6g}]",
    )


def check_level(space: Space, conditions: Conditions) -> None:
    """Raises `NotPlanned` if the start is tilted too far from `conditions.upright`."""
    q0, upright, level = conditions.q0, conditions.upright, conditions.level
    if upright is not q0 and level < 2.0 and space.tilt(q0, upright, conditions.up) > level:
        message = "at the start the tool is tilted by more than keep_level"
        raise NotPlanned(PlanStatus.NOT_LEVEL, message)


def check_start(launcher: Launcher, conditions: Conditions) -> None:
    """Raises `NotPlanned` if the start collides."""
    x0 = conditions.q0[launcher.space.entries]
    if launcher.plan(conditions, Mode.PATH, x0[None], 0) is PlanStatus.START_COLLIDES:
        raise failure_of(launcher, conditions, PlanStatus.START_COLLIDES, x0)


def search(launcher: Launcher, conditions: Conditions, mode: Mode, goal: Goal) -> Planned:
    """Returns a path or a motion. A limb that is at its goal moves only if it has to make way."""
    has_limbs = len(launcher.space.limbs.masks) > 1
    if has_limbs and (still := with_idle_joints_held(conditions, goal.idle_joints(conditions))):
        with suppress(NotPlanned):
            return _rounds(launcher, still, mode, goal, range(min(goal.rounds, _IDLE_ROUNDS)))
    return _rounds(launcher, conditions, mode, goal, count())


def with_idle_joints_held(conditions: Conditions, idle: np.ndarray) -> Conditions | None:
    """Returns conditions that hold the idle joints, for half the time. None if none or all are."""
    held = conditions.held | idle
    if held.all() or (held == conditions.held).all():
        return None
    return conditions._replace(held=held).within(0.5)


def _rounds(
    launcher: Launcher, conditions: Conditions, mode: Mode, goal: Goal, rounds: Iterable[int]
) -> Planned:
    """Returns the first success. A goal with no usable candidate in `goal.rounds` is given up."""
    failure, searches = None, conditions.searches
    for round_ in rounds:
        try:
            points, weights = goal.candidates(conditions, round_)
        except NotPlanned as unreached:
            failure = failure or unreached
        else:
            seed = conditions.seed + _SEED_STEP * round_
            seeded = conditions._replace(seed=seed) if round_ else conditions
            later = round_ - goal.brief_rounds
            iterations = _BRIEF_ITERATIONS if later < 0 else _FIRST_ITERATIONS << min(later, 8)
            found = launcher.plan(seeded, mode, points, iterations, weights)
            if isinstance(found, Planned):
                return found
            searches -= found is PlanStatus.NO_WAY_FOUND
            if failure is None or PROGRESS.index(found) > PROGRESS.index(failure.status):
                failure = failure_of(launcher, conditions, found, points[0])
        hopeless = failure.status is not PlanStatus.NO_WAY_FOUND and round_ + 1 >= goal.rounds
        is_spent = searches <= 0 or launcher.is_late(conditions.deadline)
        if hopeless or is_spent or failure.status is PROGRESS[-1]:
            break
    assert failure
    raise failure


def approach(
    launcher: Launcher, conditions: Conditions, goal: np.ndarray, iterations: int
) -> tuple[Planned, str]:
    """Returns a move to one point by a single search, and the remark of `MountingPlanes.prefer`."""

    def plan(conditions: Conditions) -> Planned:
        found = launcher.plan(conditions, Mode.MOTION, goal[None], iterations)
        if isinstance(found, PlanStatus):
            raise NotPlanned(found, "no way to it was found")
        return found

    return launcher.mounting.prefer(conditions, plan)


def joined(motions: Sequence[Trajectory]) -> Planned:
    """Returns motions one after the other. Each must begin at rest, where the one before ends."""
    starts = np.cumsum([0.0, *(motion.duration for motion in motions)])
    times = [start + motion.times[1:] for start, motion in zip(starts, motions)]
    knots = [motions[0].knots[:1], *(motion.knots[1:] for motion in motions)]
    stretches = tuple(chain(*map(stretches_of, motions, starts.tolist())))
    return Planned(np.concatenate([[0.0], *times]), np.concatenate(knots), stretches)


def failure_of(
    launcher: Launcher, conditions: Conditions, status: PlanStatus, goal: np.ndarray
) -> NotPlanned:
    """Returns the exception for a search's status. `goal` is the point that it names."""
    if status is PlanStatus.NO_WAY_FOUND:
        level = ", with the tool level," if conditions.level < 2.0 else ""
        level = ", within the path constraints," if conditions.corridor else level
        message = f"no way to the goal was found{level} within the timeout"
        hint, pair = _tight_end(launcher, conditions, goal)
        return NotPlanned(status, message + hint, pair)
    if status is PlanStatus.NOT_LEVEL and conditions.corridor:
        return NotPlanned(status, "the goal is not inside the path constraints that hold the start")
    if status is PlanStatus.NOT_LEVEL:
        return NotPlanned(status, "at the goal the tool is tilted by more than keep_level")
    end, q = "start", conditions.q0
    if status is PlanStatus.GOAL_COLLIDES:
        end, q = "goal", launcher.space.configuration(goal, conditions.q0)
    pair = launcher.nearest_pair(q)[1]
    return NotPlanned(status, f"the {end} collides: {named(pair)} touch", pair)


def _tight_end(
    launcher: Launcher, conditions: Conditions, goal: np.ndarray
) -> tuple[str, tuple[str, ...]]:
    """Returns a hint for a failure's message and its pair, if an end is inside a margin."""
    if not launcher.scene:
        return "", ()
    ends = {"start": conditions.q0, "goal": launcher.space.configuration(goal, conditions.q0)}
    for name, q in ends.items():
        distance, pair = launcher.nearest_pair(q)
        if 0.0 < distance < launcher.scene.margin:
            return (
                f"; at the {name}, {named(pair)} are inside their margin, and other pairs may "
                "need a smaller one to get there"
            ), pair
    return "", ()
