"""A timed move to a goal, from rest or from a start in motion."""

import numpy as np

from ...trajectory import Trajectory
from .. import point_to_point
from ..goals import Goal
from ..kernel.layout import Mode
from ..launcher import Conditions, Launcher
from . import moving_start
from .s_curves import quickened


def plan_move(
    launcher: Launcher,
    conditions: Conditions,
    goal: Goal,
    rates: np.ndarray | None,
    most: np.ndarray,
) -> tuple[Trajectory, str]:
    """Returns the motion, and a clause if it does not keep to the mounting plane.

    Args:
        rates: (2, n) velocities and accelerations at the start, or None for a start at rest.
        most: (3, n): the unscaled limits, up to which a start in motion may brake.
    """

    def plan(own: Conditions) -> Trajectory:
        if rates is None:
            return _from_rest(launcher, own, goal)
        return _from_motion(launcher, own, goal, rates, most)

    return launcher.mounting.prefer(conditions, plan, lambda motion: motion.knots[-1, 0])


def _from_rest(launcher: Launcher, conditions: Conditions, goal: Goal) -> Trajectory:
    point_to_point.check_level(launcher.space, conditions)
    motion = point_to_point.as_motion(
        point_to_point.search(launcher, conditions, Mode.MOTION, goal)
    )
    return quickened(launcher, conditions, motion)


def _from_motion(
    launcher: Launcher, conditions: Conditions, goal: Goal, rates: np.ndarray, most: np.ndarray
) -> Trajectory:
    space, q0 = launcher.space, conditions.q0
    point_to_point.check_start(launcher, conditions)
    stop = moving_start.brake(launcher, conditions, np.vstack([q0[space.entries], rates]), most)
    at_rest = conditions._replace(q0=space.group.configurations(stop.knots[-1:, 0], q0)[0])

    def after_the_stop(limits: np.ndarray) -> Trajectory:
        return _from_rest(launcher, at_rest._replace(limits=limits), goal)

    return moving_start.onwards(launcher, conditions, stop, after_the_stop)
