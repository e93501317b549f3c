"""The ghost: a configuration for the dragged pose, and whether that is reachable and free."""

import enum
from typing import NamedTuple

import numpy as np

from ..planning import MotionPlanner

_SOLUTIONS = 16  # among which a free one is looked for


class Verdict(enum.Enum):
    """What a pose is. The value is the text that is shown."""

    FREE = "reachable and free"
    UNCHECKED = "reachable, but collisions are not checked"
    COLLIDES = "reachable, but it collides"
    OUT_OF_REACH = "out of reach"


class Ghost(NamedTuple):
    """A configuration at a pose, or the closest to it. `pair` names what touches there."""

    q: np.ndarray
    verdict: Verdict
    pair: tuple[str, ...] = ()


class Ghosts:
    """Finds ghosts with a planner's joints, tools and tolerances."""

    def __init__(self, planner: MotionPlanner) -> None:
        self._scene = planner.collisions
        self._solver = planner.solver
        self._joints = planner.joints

    def at(self, q: np.ndarray) -> Ghost:
        """Returns the ghost of a configuration."""
        if not self._scene:
            return Ghost(q, Verdict.UNCHECKED)
        distance, *pair = self._scene.nearest(q, joints=self._joints)
        return Ghost(q, Verdict.FREE) if distance > 0 else Ghost(q, Verdict.COLLIDES, tuple(pair))

    def of(self, poses: np.ndarray, near: np.ndarray, blamed: tuple[str, ...] = ()) -> Ghost:
        """Returns the ghost of (frames, 7) poses: if there is a free one, the nearest to `near`.

        Among solutions that collide, it prefers one in which the `blamed` pair touches.
        """
        found = self._solver.solve_distinct(poses[None], _SOLUTIONS, near)
        ghosts = [self.at(q) for q in found.q[0, found.success[0]]]
        return min(
            ghosts or [Ghost(found.q[0, 0], Verdict.OUT_OF_REACH)],
            key=lambda each: (bool(each.pair), {*each.pair} != {*blamed}),
        )
