"""The supervisor's states, and the table of transitions between them.

docs/controller.md draws this table. `supervisor.py` works out the conditions on each tick.
"""

from enum import IntEnum
from functools import reduce
from operator import or_
from typing import NamedTuple

from glass_kernels.jit import Scalar, select


class State(IntEnum):
    """What a robot's command is doing. The properties of `Supervision` rely on the order."""

    IDLE = 0  # The command follows the measured state, and nothing is sent.
    REJOINING = 1  # The controller is on its way from the last command to the measured state.
    BRAKING = 2  # It comes to rest, because of a fault or for lack of a target.
    PROBING = 3  # It heads for a target, but the arm has not been seen to follow.
    DRIVING = 4  # It heads for a target, or rests on one, and the arm follows.
    AWAITING = 5  # The arm has not answered a probe, so the last command runs out as it is.
    COASTING = 6  # Likewise, but there is a fault or no target.
    DETACHED = 7  # The controller has left the curve that it was sent. Nothing more is sent.


class Conditions(NamedTuple):
    """The facts of one tick that can change the state."""

    must_rejoin: Scalar  # A new try is due, but the arm is not where the last command ended.
    has_rejoined: Scalar  # The controller has had the time to get there.
    has_stopped: Scalar  # The command may not go on, and has stood still for long enough.
    lost_controller: Scalar  # The controller is inactive or at factor 0, or the clock was reset.
    unanswered: Scalar  # The command has gone as far as it may before the arm is seen to follow.
    must_await: Scalar  # Likewise, and there is a target and no fault.
    answered: Scalar  # The arm has been seen to follow.
    may_drive: Scalar  # There is a target, no fault, and an arm that has been seen to follow.
    may_probe: Scalar  # There is a target and no fault.
    must_stop: Scalar  # There is a fault, or no target.


IDLE, REJOINING, BRAKING, PROBING, DRIVING, AWAITING, COASTING, DETACHED = State

TRANSITIONS = (
    ((IDLE,), "must_rejoin", REJOINING),
    ((REJOINING,), "has_rejoined", IDLE),
    ((BRAKING, PROBING, DRIVING, AWAITING, COASTING, DETACHED), "has_stopped", IDLE),
    ((BRAKING, PROBING, DRIVING, AWAITING, COASTING), "lost_controller", DETACHED),
    ((BRAKING, PROBING), "must_await", AWAITING),
    ((BRAKING, PROBING), "unanswered", COASTING),
    ((IDLE, BRAKING, PROBING, AWAITING, COASTING), "may_drive", DRIVING),
    ((IDLE, BRAKING), "may_probe", PROBING),
    ((COASTING,), "may_probe", AWAITING),
    ((AWAITING, COASTING), "answered", BRAKING),
    ((PROBING, DRIVING), "must_stop", BRAKING),
    ((AWAITING,), "must_stop", COASTING),
)
"""Rows of (from any of these states, on this field of `Conditions`, to this state)."""


def next_state(state: Scalar, conditions: Conditions) -> Scalar:
    """Returns the state after one tick. The first row that applies is taken, if any does."""
    result = state
    for sources, condition, target in reversed(TRANSITIONS):
        is_source = reduce(or_, (state == source for source in sources))
        result = select(is_source & getattr(conditions, condition), target, result)
    return result
