"""The state between two legs, and the motion from one state to the next."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..assumptions import Placed
from ..cartesian.curves import Curves
from ..launcher import Conditions
from ..stretches import Planned
from .legs import Leg


class State(NamedTuple):
    """The robot and its parts between two legs."""

    q: np.ndarray
    upright: np.ndarray | None  # from where a tilt is measured, if not from here
    rates: np.ndarray | None = None  # (2, n) velocities and accelerations, unless it is at rest
    parts: tuple[Placed, ...] = ()  # these two as in `Assumed`
    joints: tuple[tuple[int, float], ...] = ()
    aimed: np.ndarray | None = None  # the (frames, 7) poses to which the tools were last sent


class Piece(NamedTuple):
    """The motion of one or more legs, from time 0, with a column for each entry of q."""

    legs: Sequence[Leg]
    motion: Planned
    ends: Sequence[float]  # the time at which each leg ends
    conditions: Conditions
    before: State
    after: State
    remark: str = ""
    choice: int = 0  # the index in the leg's goal of the pose that it took
    curves: Curves | None = None  # of lines and arcs, one for each leg
    travel: np.ndarray | None = None  # metres along those, at each knot
    room: tuple[float, float] = (0.0, 0.0)  # metres of its two ends that a blend may replace
