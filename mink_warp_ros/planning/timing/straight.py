"""A move on a straight line in joint space, to the first of a goal's points that allows one."""

import numpy as np

from ...trajectory import Trajectory
from ..goals import Goal
from ..kernel.layout import Mode
from ..launcher import Conditions, Launcher
from ..point_to_point import PROGRESS, check_start, failure_of
from ..result import NotPlanned, PlanStatus
from ..stretches import ANYWHERE, Planned
from .s_curves import shared_curve
from .ticks import standing

_TRIED = 8  # distinct points of each round
_DISTINCT = 0.15  # rad or m between two of them
_SAME = 1e-9  # rad or m


def straight_move(launcher: Launcher, conditions: Conditions, goal: Goal) -> Trajectory:
    """Returns the motion from rest, proved clear. Raises `NotPlanned`."""
    check_start(launcher, conditions)
    failures: list[NotPlanned] = []
    for round_ in range(goal.rounds):
        try:
            points = goal.candidates(conditions, round_).x
        except NotPlanned as unreached:
            failures.append(unreached)
            continue
        for _ in range(_TRIED):
            try:
                return _line_to(launcher, conditions, points[0])
            except NotPlanned as failure:
                failures.append(failure)
            if not len(points := points[abs(points - points[0]).max(axis=1) > _DISTINCT]):
                break
        # Later rounds offer far solutions, which a blocked line is no reason to take.
        if failures[-1].status is PlanStatus.CANNOT_FOLLOW or launcher.is_late(conditions.deadline):
            break
    order = [*PROGRESS, PlanStatus.CANNOT_FOLLOW]
    raise max(failures, key=lambda failure: order.index(failure.status))


def _line_to(launcher: Launcher, conditions: Conditions, x1: np.ndarray) -> Trajectory:
    x0 = conditions.q0[launcher.space.entries]
    if abs(x1 - x0).max() <= _SAME:
        return standing(x0)
    motion = Planned.between_own_ends(shared_curve(x0, x1, conditions.limits), ANYWHERE)
    if (proof := launcher.prove(conditions, motion)).clear:
        return motion
    at_goal = conditions._replace(q0=launcher.space.configuration(x1, conditions.q0))
    if launcher.plan(at_goal, Mode.PATH, x1[None], 0) is PlanStatus.START_COLLIDES:
        raise failure_of(launcher, conditions, PlanStatus.GOAL_COLLIDES, x1)
    cause, pair = launcher.cause_at(conditions, motion.at(proof.until)[0][0], proof)
    message = f"the straight way in joint space is not clear: {cause}"
    raise NotPlanned(PlanStatus.CANNOT_FOLLOW, message, pair)
