"""The parts of a motion that are proved one by one, and what a proof finds."""

import math
from typing import NamedTuple

import numpy as np

ANYWHERE = math.inf
"""The `reach` of a stretch whose course is dictated: a line, an arc or a stop."""


class Stretch(NamedTuple):
    """A part of a motion. A pair may be inside its margin only if it is so at one of `ends`.

    Attributes:
        until: The time at which it ends. It begins where the one before it ends.
        ends: (2, n) points: a move's start and goal, or the joints at a line's two poses.
        reach: How far from an end such a pair may stay inside its margin, as a multiple of the
            usual distance. A search raises it only if the end is hard to leave.
    """

    until: float
    ends: np.ndarray
    reach: float = 1.0


class Proof(NamedTuple):
    """The outcome of a proof.

    Attributes:
        clear: True if all of it is allowed, False at a fault, None if time or work ran out.
        until: The time of the fault, or else the time up to which the motion is proved.
    """

    clear: bool | None
    until: float
