"""Keeps the command of a move clear of the scene.

Two proofs are at work. Each piece of the command is proved in the tick, as it would be sent, with a
budget. That alone makes the command safe. After a change to the scene, a worker also proves the
route further ahead. Only an obstacle that it finds blocks a move: a slow proof never does.

A piece may come nearer than the margin where its route does, provided that the route is proved
in the present scene. Until then it may be only as near as it starts, or as the goal is.
"""

import math
from typing import NamedTuple

import numpy as np

from mink_warp_ros.control.moves.plan_requests import LOOK_AHEAD, Job, MovePlanner
from mink_warp_ros.control.moves.time_scaling import ScaledPath
from mink_warp_ros.control.output.command_proof import CommandProver
from mink_warp_ros.trajectory import SAME_TIME, Trajectory

OTHERS_MOVED = 1e-3  # rad or m of a joint that is not commanded, which change the scene


class _Proof(NamedTuple):
    """A stretch of the route that a worker is proving."""

    job: Job[bool | None]
    until: float
    changes: int  # `PathMonitor.changes` when it was asked for


class PathMonitor:
    """Watches the path of one plan, made in the scene as it is when this is constructed.

    Args:
        q: A view of the robot's configuration, which the controller keeps current.

    Attributes:
        is_blocked: Whether an obstacle has been found on the route.
        changes: How often the scene, or a joint that is not commanded, has been seen to change.
    """

    def __init__(
        self, robot: int, q: np.ndarray, planner: MovePlanner, prover: CommandProver | None
    ) -> None:
        self._robot, self._q, self._planner, self._prover = robot, q, planner, prover
        self._snapshot, self._others = planner.snapshot(), q[planner.others]
        self._clear_until = math.inf  # the plan's time up to which it is proved in that snapshot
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

    def look_ahead(self, piece: ScaledPath, snapshot: object) -> None:
        """Takes in a worker's finding, and asks for the next that is needed. It never waits.

        Args:
            snapshot: `MovePlanner.snapshot` in this tick.
        """
        if self._prover is None:
            return
        self._notice_changes(snapshot)
        if (proof := self._proof) and proof.job.done():
            is_clear, self._proof = proof.job.result(), None
            self.is_blocked = is_clear is False
            if is_clear and proof.changes == self.changes:
                self._clear_until = proof.until
        since, end = piece.progress.item(0), piece.progress.item(-1)
        runs_short = self._clear_until < end + 0.5 * LOOK_AHEAD
        if runs_short and not (self._proof or self.is_blocked):
            until = end + LOOK_AHEAD
            job = self._planner.prove(self._robot, self._q.copy(), piece.route, since, until)
            self._proof = _Proof(job, until, self.changes)

    def is_proved(self, piece: ScaledPath) -> bool:
        """Whether the route was proved up to the piece's end, in the scene as last seen."""
        return piece.progress.item(-1) <= self._clear_until

    def allows(self, sent: Trajectory, piece: ScaledPath) -> bool:
        """Whether `sent`, the new part of the message that a piece makes, is proved clear."""
        assert self._prover
        rows = self._prover.rows(self._robot, sent, self._q)
        if (proved := self._prover.prove(rows)).all():
            return True
        with self._planner.frozen() as snapshot:
            self._notice_changes(snapshot)
            for positions in self._references(sent, piece):
                self._prover.refer_to_plan(rows, positions)
                proved[~proved] = self._prover.prove(rows[~proved])
                if proved.all():
                    return True
        return False

    def _references(self, sent: Trajectory, piece: ScaledPath) -> list[np.ndarray]:
        """Returns positions on the route whose clearance counts: at each cubic's end, or start."""
        if not self.is_proved(piece):
            return [piece.route.plan.knots[-1, 0]]
        on_route = piece.curve.knots[piece.curve.times.searchsorted(sent.times - SAME_TIME), 0]
        return [on_route[1:], on_route[:-1]]

    def _notice_changes(self, snapshot: object) -> None:
        others = self._q[self._planner.others]
        moved = len(others) and abs(others - self._others).max() > OTHERS_MOVED
        if snapshot is not self._snapshot or moved:
            self._snapshot, self._others, self._clear_until = snapshot, others, -math.inf
            self.changes += 1
