"""The host's side of the planning kernel: writes a request, launches it, and reads the result.

A *point* has a position for each of the n planned joints.
"""

import math
import time
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

import numpy as np

from glass_kernels import jit

from ..collision import CollisionScene
from ..collision.snapshot.schema import CHECK
from ..runtime.cancel import is_stopped, run_stoppably
from ..runtime.kernels import traced
from ..trajectory import Trajectory
from .assumptions import STAND_IN, Scenes
from .clearance import first_contact
from .corridor import Corridor
from .kernel.layout import Exchange, Mode, Report, Request, Span
from .kernel.pipeline import Pipeline
from .mounting_plane import MountingPlanes
from .result import PlanStatus, named
from .space import Space
from .stretches import USUAL, Batch, Planned, Proof, Reach, Stretch, alike, batches, stretches_of

NO_OFFSET = (*np.eye(3).flat, 0.0, 0.0, 0.0)  # a row of `Conditions.offsets`
_DEADLINE = Request._fields.index("deadline")
UNLIMITED = math.inf, math.inf  # as `Conditions.tool_acceleration`


class Conditions(NamedTuple):
    """What all launches for one call share. Times are those of `time.monotonic`."""

    q0: np.ndarray
    upright: np.ndarray  # the configuration from which the tools' tilt is measured
    up: Sequence[float]  # the unit vector in the world from which it is measured
    held: np.ndarray  # (n,): flags for the joints that stay as they are in q0
    offsets: np.ndarray  # (frames, 12): each tool's rotation matrix and position in its frame
    limits: np.ndarray  # (3, n): velocity, acceleration and jerk
    level: float  # 2 sin(θ/2), where θ is the most that a tool may tilt; 2 or more is no limit
    seed: int
    effort: float
    hurry: float  # from when the effort is 0
    improve_until: float  # when to stop improving a result
    deadline: float  # when to give up
    listen: float = math.inf  # from when launches go to a worker, so that Ctrl-C is heard
    share: float = 1.0  # the fraction of each margin that a proof asks for
    searches: float = math.inf  # how many may find no way before the move is given up
    scenes: Scenes | None = None  # for stretches that have assumptions
    corridor: Corridor | None = None  # which the motion must keep, in place of `level`
    tool_acceleration: tuple[float, float] = UNLIMITED  # m/s² and rad/s², along lines and arcs

    def within(self, share: float) -> "Conditions":
        """Returns the conditions for a first try, in that fraction of the time that is left."""
        now = time.monotonic()
        return self._replace(
            improve_until=now + share * (self.improve_until - now),
            deadline=now + share * (self.deadline - now),
        )


class Launcher:
    """Searches and proves in one space and scene. Its kernel is compiled on first use."""

    def __init__(self, space: Space, scene: CollisionScene | None) -> None:
        self.space, self.scene = space, scene
        self.mounting = MountingPlanes(self)
        self._memories: dict[bool, jit.Workspace] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Launcher, (self.space, self.scene)

    def compile(self, is_bounded: bool = False) -> jit.Workspace:
        """Compile the kernel, and that of `nearest_pair`, once. Returns the kernel's workspace.

        With `is_bounded` it is the kernel that serves all corridors.
        """
        if is_bounded not in self._memories:
            space, scene = self.space, self.scene
            exchange = Exchange(space.nq, space.n, is_bounded * len(space.tools))
            kernel = traced(lambda: Pipeline(space, scene, exchange).run(), "the planner")
            memory = jit.Workspace(kernel, exchange)
            memory.program.run()  # An empty request. It loads the tables, which are fitted once.
            if scene:
                self.nearest_pair(space.group.model.qpos0)
            # Last, so that no thread starts its clock early. Another may be using its own already.
            self._memories.setdefault(is_bounded, memory)
        return self._memories[is_bounded]

    def nearest_pair(self, q: np.ndarray) -> tuple[float, tuple[str, ...]]:
        """Returns the least distance in metres among the pairs that the group moves, and names."""
        assert self.scene
        joints = [joint.id for joint in self.space.group.joints]
        distance, a, b = self.scene.nearest(q, stretched=True, joints=joints)
        return distance, _pair(a, b)

    def cause_at(
        self, conditions: Conditions, x: np.ndarray, proof: Proof
    ) -> tuple[str, tuple[str, ...]]:
        """Returns a clause on why a proof failed at the point x, and any pair that it blames."""
        if self.is_late(conditions.deadline):
            return "the timeout passed", ()
        if conditions.corridor and not proof.pair:
            return "it would leave its path constraints", ()
        q = self.space.configuration(x, conditions.q0)
        level, upright = conditions.level, conditions.upright
        if (
            not self.scene
            or level < 2.0
            and self.space.tilt(q, upright, conditions.up) > 0.99 * level
        ):
            return "the tool tilts by more than keep_level", ()
        with self.scene.as_in(proof.seen or self.scene.snapshot):
            distance, nearest = self.nearest_pair(q)
        if distance <= 0.0:
            return f"{named(nearest)} collide", nearest
        pair = proof.pair or nearest
        return f"{named(pair)} collide, or come within the margin", pair

    def is_late(self, limit: float) -> bool:
        """Returns whether a time of `Conditions` has passed. After a stop, all have."""
        return time.monotonic() >= limit or is_stopped()

    def plan(
        self,
        conditions: Conditions,
        mode: Mode,
        candidates: np.ndarray,
        iterations: int,
        weights: np.ndarray | float = 1.0,
    ) -> Planned | PlanStatus:
        """Returns a motion from q0 to one of (k, n) candidates, or else the status of the failure.

        Motions are compared by their durations, each times the weight of its candidate. The result
        of `Mode.PATH` has a knot at each corner, and its times and rates mean nothing.
        """
        memory = self.compile(bool(conditions.corridor))
        turns = self._write(conditions, mode, len(candidates), iterations)
        memory.candidates[: len(candidates)] = candidates if turns is None else candidates - turns
        memory.weights[: len(candidates), 0] = weights
        report = self._launch(conditions)
        if report.status != PlanStatus.SUCCESS:
            return PlanStatus(int(report.status))
        rows = memory.knots[: int(report.count)]
        if mode is Mode.MOTION and not np.count_nonzero(rows[:, 1 + self.space.n :]):
            rows = rows[:1]  # It goes nowhere.
        knots = rows[:, 1:].reshape(len(rows), 3, -1).copy()
        if turns is not None:
            knots[:, 0] += turns
        motion = Trajectory(rows[:, 0].copy(), knots)
        return Planned.between_own_ends(motion, Reach(report.widening, report.easing))

    def prove(
        self,
        conditions: Conditions,
        motion: Trajectory,
        stretches: Sequence[Stretch] | None = None,
        between: Sequence[float] = (-math.inf, math.inf),
    ) -> Proof:
        """Returns the proof of a motion's cubic pieces between two times. It ends at the deadline.

        The pieces are proved in order. `stretches` are by default the motion's own.
        """
        stretches, scene = stretches or stretches_of(motion), self.scene
        if not (scene and conditions.scenes and any(each.assumed for each in stretches)):
            return self._prove(conditions, motion, stretches, between)
        for part, span in alike(motion, stretches, between):
            assumed, q0 = part.stretches[0].assumed, conditions.q0.copy()
            for entry, position in assumed.joints if assumed else ():
                q0[entry] = position
            with scene.as_in(seen := conditions.scenes.snapshot(assumed)):
                if assumed and assumed.gripping:
                    q1 = self.space.configuration(part.knots[-1, 0], q0)
                    pair = first_contact(scene, self.space.group, q1, dict(assumed.gripping))
                    proof = Proof(False, span[0], _pair(*pair)) if pair else Proof(True, span[1])
                else:
                    proof = self._prove(conditions._replace(q0=q0), part, part.stretches, span)
            if not proof.clear:
                return proof._replace(seen=seen)
        return Proof(True, min(between[1], float(motion.times[-1])))

    def _prove(
        self,
        conditions: Conditions,
        motion: Trajectory,
        stretches: Sequence[Stretch],
        between: Sequence[float],
    ) -> Proof:
        """Returns the same in the scene as it is, whatever the stretches assume."""
        times = motion.times
        rows = np.column_stack([times, motion.knots.reshape(len(times), -1)])
        if len(rows) == 1:  # A motion that stands still is proved as one piece of 1 s.
            rows = rows.repeat(2, axis=0)
            rows[1, 0], rows[:, 1 + self.space.n :] = rows[0, 0] + 1.0, 0.0
            between = -math.inf, math.inf
        with self.scene.frozen() if self.scene else nullcontext():
            for batch in batches(rows[:, 0], stretches, between):
                report = self._certify(conditions, rows, batch)
                if report.status != PlanStatus.SUCCESS:
                    until = float(np.interp(report.stopped, np.arange(len(times)), times))
                    if report.ran_out:
                        return Proof(None, until)
                    return Proof(False, until, self._name(int(report.check), int(report.other)))
        return Proof(True, min(between[1], float(times[-1])))

    def crowding(self, conditions: Conditions, ends: np.ndarray) -> int:
        """Returns how many pairs are inside their margins at (2, n) points, and need not be.

        A collision counts as many, and the mounting plane as an obstacle while it applies.
        """
        batch = [(Span(0.0, 0.0, 0.0, 0.0, *USUAL), ends)]
        rows, snapshot = np.zeros((1, 1 + 3 * self.space.n)), self.mounting.snapshot()
        with self.scene.as_in(snapshot) if self.scene and snapshot else nullcontext():
            return int(self._certify(conditions, rows, batch).count)

    def _certify(self, conditions: Conditions, rows: np.ndarray, batch: Batch) -> Report:
        """Returns the report of one launch, with `stopped` as a place on all of `rows`."""
        spans, ends = zip(*batch)
        first, count = math.floor(spans[0].start), len(batch)
        rows = rows[first : math.ceil(spans[-1].end) + 1]
        memory = self.compile(bool(conditions.corridor))
        turns = self._write(conditions, Mode.CERTIFY, len(rows), 0, count)
        memory.candidates[: 2 * count] = np.concatenate(ends)
        memory.spans[:count], memory.knots[: len(rows)] = spans, rows
        memory.spans[:count, :4] -= first
        if turns is not None:
            memory.candidates[: 2 * count] -= turns
            memory.knots[: len(rows), 1 : 1 + self.space.n] -= turns
        report = self._launch(conditions)
        return report._replace(stopped=first + report.stopped)

    def _name(self, check: int, other: int) -> tuple[str, ...]:
        """Returns the names of the pair that a `Report` blames, if any."""
        if not self.scene or check < 0:
            return ()
        snapshot = self.scene.snapshot
        a, b = snapshot.names(int(CHECK.read(snapshot.packed.checks, "moving")[check]), other)
        return _pair(a, b)

    def _launch(self, conditions: Conditions) -> Report:
        """Run the kernel. A search's length is unknown, but most are too short to need Ctrl-C.

        So a launch that begins before `listen` runs directly, with that as its deadline. If that is
        not enough, it is repeated stoppably.
        """
        memory = self.compile(bool(conditions.corridor))
        if time.monotonic() < conditions.listen:
            memory.request[0, _DEADLINE] = min(conditions.deadline, conditions.listen)
            memory.program.run()
        if time.monotonic() >= conditions.listen:
            memory.request[0, _DEADLINE] = conditions.deadline
            run_stoppably(memory.program.run)
        return Report(*memory.report[0].tolist())

    def _write(
        self, conditions: Conditions, mode: Mode, count: int, iterations: int, stretches: int = 0
    ) -> np.ndarray | None:
        """Write a request. Returns any whole turns that are to be subtracted from all points."""
        memory = self.compile(bool(conditions.corridor))
        seed = conditions.seed & 0x7FFFFFFF ^ conditions.seed >> 31  # folded into 31 bits
        times = conditions.improve_until, conditions.deadline
        level = conditions.level
        if conditions.corridor:
            memory.bounds[:], memory.windows[:], level = conditions.corridor
        wishes = level, *times, conditions.share, conditions.effort, conditions.hurry
        memory.request[0] = Request(mode, seed, count, iterations, *wishes, stretches)
        memory.q0[0], memory.q0[1] = conditions.q0, conditions.upright
        memory.limits[:] = conditions.limits
        memory.up[0], memory.held[0] = conditions.up, conditions.held
        turns = None
        if self.space.has_continuous:  # Whole turns are taken out, which float32 would round.
            x0 = conditions.q0[self.space.entries]
            turns = math.tau * np.trunc(x0 / math.tau) * self.space.continuous
            memory.q0[:, self.space.entries] -= turns
        return turns


def _pair(a: str, b: str) -> tuple[str, ...]:
    """Returns a pair's names as the user knows them. A part's stand-in goes by the part's name."""
    return a.removeprefix(STAND_IN), b.removeprefix(STAND_IN)
