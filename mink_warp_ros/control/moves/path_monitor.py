"""Keeps the command of a move clear of the scene.

Two proofs are at work. Each piece of the command is proved in the tick, as it would be sent, with a
budget. That alone makes the command safe. After a change to the scene, a worker also proves the
route further ahead. Only an obstacle that it finds blocks a move: a slow proof never does.

A piece may come nearer than the margin where its route does, provided that the route is proved
in the present scene. Until then it may be only as near as it starts, or as the goal is. Where a
sequence lets fingers touch a part, so does the proof; the scene's own rules are not edited.
"""

import math
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from mink_warp_ros.control.moves.plan_requests import Job, MovePlanner
from mink_warp_ros.control.moves.plans import assumptions
from mink_warp_ros.control.moves.route_planning import LOOK_AHEAD
from mink_warp_ros.control.moves.time_scaling import Route, ScaledPath
from mink_warp_ros.control.output.command_proof import CommandProver
from mink_warp_ros.planning.assumptions import Scenes
from mink_warp_ros.trajectory import SAME_TIME, Trajectory

OTHERS_MOVED = 1e-3  # rad or m of a joint that is not commanded, which change the scene

Findings = WeakKeyDictionary[Route, float]
"""For one state of the scene: the time of each route's plan up to which it is proved clear."""


class PathMonitor:
    """Watches one robot's path. The controller keeps q, its configuration, up to date.

    Attributes:
        is_blocked: Whether an obstacle has been found on the present route.
        assume: `Turn.assumed` of the present move.
        passed: How many proofs have found the way clear, in whatever scene.
        findings: Each change of the scene, or of a joint that is not commanded, starts new ones.
            A proof that was asked for before then goes into the old ones, and so has no effect.
    """

    def __init__(
        self, robot: int, q: np.ndarray, planner: MovePlanner, prover: CommandProver | None
    ) -> None:
        self._robot, self._q, self._planner, self._prover = robot, q, planner, prover
        self._snapshot: object = None
        self._scenes: Scenes | None = None  # of that snapshot, once one is needed
        self._others = q[planner.others]
        self._proof: tuple[Job[bool | None], Findings, float] | None = None
        self.findings = Findings()
        self.is_blocked = False
        self.passed = 0
        self.assume: Callable[[np.ndarray], np.ndarray] = lambda q: q

    def notice_changes(self) -> None:
        """Starts new findings if the scene has changed."""
        if scene := self._planner.scene:
            snapshot, others = scene.snapshot, self.assume(self._q)[self._planner.others]
            moved = len(others) and abs(others - self._others).max() > OTHERS_MOVED
            if snapshot is not self._snapshot or moved:
                self._snapshot, self._others, self.findings = snapshot, others, Findings()
                self._scenes = None

    def drop_proof(self) -> None:
        """Frees the worker that is looking ahead, if one is."""
        if self._proof:
            self._proof[0].cancel()
            self._proof = None

    def look_ahead(self, route: Route, since: float, stop: float) -> bool:
        """Takes in a worker's proof, and asks for the next that is needed. Returns `is_blocked`.

        The robot is at the time `since` of the route, and could come to rest by `stop`.
        """
        self.notice_changes()
        if self._proof and self._proof[0].future.done():
            (job, findings, until), self._proof = self._proof, None
            self.is_blocked = job.result() is False
            if job.result():
                findings[route] = until
                self.passed += 1
        if not (self._proof or self.is_blocked or self.is_proved(route, stop + 0.5 * LOOK_AHEAD)):
            job = self.prove(route, since, stop + LOOK_AHEAD)
            self._proof = job, self.findings, stop + LOOK_AHEAD
        return self.is_blocked

    def prove(self, route: Route, since: float, until: float) -> Job[bool | None]:
        """Has a worker prove a route between two times of its plan."""
        return self._planner.prove(self._robot, self.assume(self._q.copy()), route, since, until)

    def is_proved(self, route: Route, until: float) -> bool:
        """Whether a route is proved up to that time, in the present scene."""
        return until <= self.findings.get(route, -math.inf)

    def allows(self, sent: Trajectory, piece: ScaledPath) -> bool:
        """Whether `sent`, the new part of the message that a piece makes, is proved clear."""
        prover, scene = self._prover, self._planner.scene
        assert prover and scene
        rows = prover.rows(self._robot, sent, self._q)
        if (proved := prover.prove(rows)).all():
            return True
        with scene.frozen():
            self.notice_changes()
            # Positions on the route whose clearance counts: at each cubic's end, or at its start.
            times, knots = piece.curve.times, piece.curve.knots
            references = [piece.route.plan.knots[-1, 0]]
            if self.is_proved(piece.route, piece.progress.item(-1)):
                on_route = knots[times.searchsorted(sent.times - SAME_TIME), 0]
                references = [on_route[1:], on_route[:-1]]
            span = piece.progress.item(0), piece.progress.item(-1)
            self._scenes = self._scenes or Scenes(scene.snapshot.seen_from(self._robot))
            for assumed in assumptions(piece.route, *span):
                with scene.as_in(self._scenes.snapshot(assumed)):
                    if self._proves(rows.copy(), proved, [None] * bool(assumed) + references):
                        return True
        return False

    def _proves(self, rows: np.ndarray, proved: np.ndarray, references: list[Any]) -> bool:
        """Tries the rows that are not yet `proved` with each reference. None is their own start."""
        assert self._prover
        for positions in references:
            if positions is not None:
                self._prover.refer_to_plan(rows, positions)
            proved[~proved] = self._prover.prove(rows[~proved])
            if proved.all():
                return True
        return False
