"""Keeps the commands of tracking and jogging clear of the scene, braking tails included.

The solver's goal is clear, but a robot with momentum does not head straight for it. So each new
command is proved, as it would be sent: under a jerk limit, after averaging. One that is not proved
gives way to one that brakes harder, and in the end to the last, which was proved when it was made.
"""

from collections.abc import Sequence

import numpy as np

from glass_kernels import jit
from mink_warp_ros.control.cell.membership import Membership
from mink_warp_ros.control.output.command_proof import CommandProver
from mink_warp_ros.control.output.kernel.pieces import NOTICE, PIECES, ROBOT, SAMPLES, store_pieces
from mink_warp_ros.control.output.kernel.profile import BRAKE, COAST, FULL_STEP
from mink_warp_ros.control.output.splicing import Splicer
from mink_warp_ros.control.records import Command, Fleet, Guarded, Start
from mink_warp_ros.control.status import Reason
from mink_warp_ros.trajectory import Trajectory

SHORT_STEP = 0.4  # tried when the full step is not free, before braking


class CollisionGuard:
    """Shortens each robot's step until it is proved clear, and notes if an obstacle is near."""

    def __init__(self, fleet: Fleet, splicer: Splicer, prover: CommandProver) -> None:
        self._splicer, self._prover = splicer, prover
        self._guarded, self._command = fleet.claim(Guarded), fleet.view(Command)
        self._start = fleet.view(Start)
        self.membership: Membership | None = None  # Its cell must grant each step's space too.
        # All first pieces, then all second ones: neighbouring lanes then have about as much to do.
        self._rows = np.zeros((PIECES, fleet.robots, prover.width))
        self._verdicts = np.zeros((PIECES, fleet.robots, 2), np.float32)
        self._robots = np.arange(float(fleet.robots))
        arrays = {("piece", i): rows for i, rows in enumerate(self._rows)}
        self._lay_out = fleet.compile(store_pieces, arrays | {"robot": self._robots})
        self._prove = prover.bound_to(
            self._rows.reshape(-1, prover.width), self._verdicts.reshape(-1, 2)
        )

    def steer(self, steer: jit.Program, now: float) -> None:
        """Runs `steer`, with a smaller step for each robot until its command is proved."""
        guarded = self._guarded
        guarded.step_scale[:], guarded.yielding[:] = FULL_STEP, Reason.NO_FAULT
        steer.run()
        self._lay_out.run()
        self._prove.run()
        share = self._verdicts[0, :, 1]
        guarded.hindered[:], guarded.touching[:] = share < self._rows[0, :, NOTICE], share <= 0
        refused: Sequence[int] = range(len(share))
        for smaller in (SHORT_STEP, BRAKE, COAST):
            tried = refused
            if self._splicer.smoothing:
                refused = self._refused_after_averaging(refused, now)
            else:
                refused = self._refused(refused, is_retry=smaller != SHORT_STEP)
            refused = [*refused, *self._refused_by_cell({*tried} - {*refused}, now)]
            if not refused:
                return
            guarded.step_scale[refused] = smaller
            self._splicer.discard_drafts(refused)
            steer.run()

    def _refused(self, robots: Sequence[int], is_retry: bool) -> list[int]:
        """Returns which of these robots' commands are not proved. Only a retry needs a launch."""
        if is_retry:
            self._lay_out.run()
            self._rows[:, np.isin(self._robots, robots, invert=True), SAMPLES] = 0
            self._prove.run()
        proved = self._verdicts[..., 0]
        return [] if proved.all() else list(np.flatnonzero(proved.min(axis=0) == 0).tolist())

    def _refused_by_cell(self, robots: set[int], now: float) -> list[int]:
        """Claims the space of these robots' commands, in turn. Returns those that get none."""
        membership, command, refused = self.membership, self._command, []
        for robot in membership.active if membership else ():
            if not (membership and robot in robots and command.profile.step_time[robot]):
                continue
            curve: Trajectory | None = Trajectory(command.times[robot], command.points[robot])
            if self._splicer.smoothing:
                curve = self._splicer.draft(robot, now)
                curve = curve and self._with_base(robot, curve)
            if curve and (reason := membership.refusal(robot, curve)) != Reason.NO_FAULT:
                self._guarded.yielding[robot] = reason
                refused.append(robot)
        return refused

    def _refused_after_averaging(self, robots: Sequence[int], now: float) -> list[int]:
        """Returns the robots whose averages are not proved. One with no step has nothing new."""
        steps, rows = self._command.profile.step_time.tolist(), []
        for robot in robots:
            if steps[robot] and (curve := self._splicer.draft(robot, now)):
                curve = self._with_base(robot, curve)
                rows.append(self._prover.rows(robot, curve, self._start.q[robot]))
        if not rows:
            return []
        pieces = np.concatenate(rows)
        return sorted(set(pieces[~self._prover.prove(pieces), ROBOT].astype(int).tolist()))

    def _with_base(self, robot: int, curve: Trajectory) -> Trajectory:
        """Adds the coordinates of a floating base, which are not averaged."""
        base = self._command.points[robot, ..., curve.knots.shape[2] :]
        if not base.size:
            return curve
        states = Trajectory(self._command.times[robot], base).at(curve.times - curve.times[0])
        knots = np.concatenate([curve.knots, np.stack(states[:2], axis=1)], axis=2)
        return Trajectory(curve.times, knots)
