"""Keeps the command of a move clear of the scene.

Two proofs are at work. Each passage is proved in the tick, as it would be sent, with a budget. That
alone makes the command safe. After a change to the scene, a worker also proves the route further
ahead. Only its finding of an obstacle blocks a move: a proof that is slow or unfinished never does.

A passage may come nearer than the margin where its route does, provided that the route is proved
in the present scene. Until then it may be only as near as it starts, or as the goal is.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mink_warp_ros.control.move_planner import Job, MovePlanner
from mink_warp_ros.control.pacing import Passage
from mink_warp_ros.control.proving import Prover
from mink_warp_ros.control.tuning import Moving
from mink_warp_ros.trajectory import Trajectory


class _Proof(NamedTuple):
    """A stretch of the route that a worker is proving."""

    job: Job[bool | None]
    until: float
    changes: int  # `RouteGuard.changes` when it was asked for


class RouteGuard:
    """The guard of one plan, which was made in the scene as it is when this is constructed.

    Args:
        q: A view of the robot's configuration, which the controller keeps current.

    Attributes:
        is_blocked: Whether an obstacle has been found on the route.
        changes: How often the scene, or a joint that is not commanded, has been seen to change.
    """

    def __init__(
        self, robot: int, q: np.ndarray, planner: MovePlanner, prover: Prover | None
    ) -> None:
        self._robot, self._q, self._planner, self._prover = robot, q, planner, prover
        self._world, self._others = planner.world(), q[planner.others]
        self._clear_until = math.inf  # the τ up to which the route is proved in that world
        self._proof: _Proof | None = None
        self.is_blocked, self.changes = False, 0

    def forget(self) -> None:
        """Drops all that is known of the route, as when the move goes on to its next leg."""
        self.drop_proof()
        self._clear_until, self.is_blocked = -math.inf, False

    def drop_proof(self) -> None:
        """Frees the worker that is looking ahead, if one is."""
        if self._proof:
            self._proof.job.cancel()
            self._proof = None

    def look_ahead(self, passage: Passage) -> None:
        """Takes in a worker's finding, and asks for the next that is needed. It never waits."""
        if self._prover is None:
            return
        self._notice_changes(self._planner.world())
        if (proof := self._proof) and proof.job.done():
            is_clear, self._proof = proof.job.result(), None
            self.is_blocked = is_clear is False
            if is_clear and proof.changes == self.changes:
                self._clear_until = proof.until
        since, end = passage.progress.item(0), passage.progress.item(-1)
        runs_short = self._clear_until < end + 0.5 * Moving.LOOK_AHEAD
        if runs_short and not (self._proof or self.is_blocked):
            until = end + Moving.LOOK_AHEAD
            job = self._planner.prove(self._robot, self._q.copy(), passage.route, since, until)
            self._proof = _Proof(job, until, self.changes)

    def is_proved(self, passage: Passage) -> bool:
        """Whether the route was proved up to the passage's end, in the scene as last seen."""
        return passage.progress.item(-1) <= self._clear_until

    def allows(self, passage: Passage, sent: Trajectory, marks: Trajectory) -> bool:
        """Whether `sent`, the new part of the message that a passage would make, is proved.

        Args:
            marks: Points of the route, at the times at which `sent` passes them.
        """
        if self._prover is None:
            return True
        rows = self._prover.rows(self._robot, sent, self._q)
        left = np.arange(len(rows))
        with self._planner.frozen() as world:
            self._notice_changes(world)
            for positions, is_planned in self._references(passage, sent, marks):
                self._prover.refer(rows, positions, is_planned)
                left = left[~self._prover.prove(rows[left])]
                if not len(left):
                    return True
        return False

    def _references(
        self, passage: Passage, sent: Trajectory, marks: Trajectory
    ) -> Iterator[tuple[np.ndarray, bool]]:
        """What the pieces may be as near as. A piece needs a proof by only one of them."""
        if is_proved := self.is_proved(passage):
            points, last = marks.knots[:, 0], len(marks.times) - 1
            yield points[np.minimum(marks.times.searchsorted(sent.times[1:]), last)], True
            yield points[np.maximum(marks.times.searchsorted(sent.times[:-1]) - 1, 0)], True
        yield sent.knots[0, 0], False
        if not is_proved:
            yield passage.route.plan.knots[-1, 0], True

    def _notice_changes(self, world: object) -> None:
        others = self._q[self._planner.others]
        moved = len(others) and abs(others - self._others).max() > Moving.OTHERS_MOVED
        if world is not self._world or moved:
            self._world, self._others, self._clear_until = world, others, -math.inf
            self.changes += 1
