"""The kernels of pose IK, which restart the descent until each row of targets has its answer.

Attempt k of a row depends only on the row's inputs, the seed, the row's index and k. The answer is
the best of attempts 0 to `last`, and a success lowers `last`. So the answer is the same whether one
SIMD lane makes the attempts in turn (`each_row`) or all lanes make them side by side (`one_row`).
`among_obstacles.py` and `on_gpu.py` schedule the same attempts in two more ways.
"""

import math
from typing import NamedTuple

from glass_kernels import jit
from glass_kernels.jit import BOOL, FLOAT64, INT, NO_ROW, Kind, Scalar, choose, logical_not, select
from glass_kernels.vectors import dot

from ..collision import CollisionScene
from ..collision.kernel.query import CollisionQuery
from ..model.kinematics import Kinematics, Pose
from ..runtime.cancel import is_stopped
from .descent import COST_CAP, Attempt, Descent, Query, shifted

_DAMPING_FACTOR = 0.05  # a step's damping over its cost
_BUDGET, _BUDGET_GROWTH, _MOST_BUDGET = 3.0, 0.05, 8.0  # stalled steps; later attempts get more
_POLISHES = 6  # extra descents from the closest pose found, once every attempt has failed
_POLISH_BUDGET = 40.0  # stalled steps
_NEAR = 1.0  # rad; a solution of the attempt from q0 that is this close to q0 ends the search
_TOUCHING = 0.01  # of the margin; less clearance may be rounding, and counts as a collision
_TRIES_FOR_MARGIN = 4  # further attempts, after a solution that lies inside the collision margin
_MARGIN_WORTH = 10.0  # in the ranking, one margin of clearance is worth this many rad from q0
STRIDE = 4  # descent steps between two looks for attempts that have ended
FOREVER = 2**32 - 1


class Counts(NamedTuple):
    """The integer settings of a launch, in the order of the kernel's table "counts"."""

    seed: Scalar
    first_row: Scalar  # added to a row's index when its random starts are drawn
    first_attempt: Scalar  # attempt 0 starts at q0; a search that skips it also skips the polishes
    attempts: Scalar
    candidates: Scalar  # attempts to compare for nearness to q0; 0 takes the first success
    rows_per_world: Scalar = 1  # consecutive rows that are in the same world of a scene

    @property
    def last_attempt(self) -> Scalar:
        """The number of a row's last attempt if all fail."""
        return self.attempts + select(self.first_attempt == 0, _POLISHES, 0) - 1


class Candidate(NamedTuple):
    """The result of an attempt. A lower `rank` is better, and one below 0 is a success."""

    rank: Scalar
    x: list[Scalar]
    position: Scalar
    orientation: Scalar


class Lane(NamedTuple):
    """A SIMD lane's or a CUDA thread's progress on its row."""

    row: Scalar
    query: Query
    number: Scalar  # of the present attempt
    last: Scalar  # the number of the last attempt that the row needs
    best: Candidate


Shares = tuple[Scalar, Scalar] | None
"""A solution's `shares_of_margins`: zeros if it was not tested, and None if there is no scene."""

_BatchState = tuple[Lane, Attempt]


class PoseSearch:
    """The program of a search kernel. `kinds` are the element types of the targets and of q0."""

    def __init__(
        self,
        descent: Descent,
        scene: CollisionScene | None,
        kinds: tuple[Kind, ...],
        has_offsets: bool,
    ) -> None:
        self.descent, self.group, self.scene = descent, descent.group, scene
        nq, width = self.group.model.nq, descent.pose_width * len(descent.goals)
        self.inputs = jit.rows("targets", width, kinds[0]), jit.rows("q0", nq, kinds[1])
        self.outputs = (
            jit.rows("q", nq, FLOAT64),
            jit.rows("success", 1, BOOL),
            jit.rows("position_error", 1, FLOAT64),
            jit.rows("orientation_error", 1, FLOAT64),
        )
        counts, tolerances = jit.table("counts", INT), jit.table("tolerances", FLOAT64)
        self.counts = Counts(*(counts[i] for i in range(len(Counts._fields))))
        self.tolerances = [jit.cast(tolerances[i], jit.precision()) for i in range(2)]
        slack = jit.table("slack", FLOAT64)
        self.slack = [jit.cast(slack[i], jit.precision()) for i in range(2)]
        self.offsets = []  # each frame's tool
        for frame in range(len(descent.goals) * has_offsets):
            table = jit.table("offsets", FLOAT64)
            x = [jit.cast(table[12 * frame + i], jit.precision()) for i in range(12)]
            self.offsets.append(Pose.from_rows(x))

    def each_row(self) -> None:
        """Trace the CPU's kernel for a batch with no scene: each lane solves targets in turn."""

        def turn(_: Scalar, state: _BatchState) -> _BatchState:
            lane, attempt = state
            attempt = self.advance(lane.query, attempt, STRIDE)
            lane, answered = self.settle(lane, attempt, None, lane.row != NO_ROW)
            lane = choose(answered, self.open(jit.take_row(answered)), lane)
            return lane, choose(attempt.ended, self.begin(lane), attempt)

        def done(state: _BatchState) -> Scalar:
            return logical_not(jit.any_lane(state[0].row != NO_ROW)) | is_stopped()

        first = self.open(jit.take_row())
        jit.loop(FOREVER, turn, (first, self.begin(first)), done)

    def one_row(self) -> None:
        """Trace the kernel for a single target: each lane makes a different attempt."""
        attempts, opened = self.counts.attempts, self.open(None)

        def turn(_: Scalar, state: tuple[Scalar, Scalar, Candidate]) -> tuple[Scalar, ...]:
            first, last, best = state
            polishing = first >= attempts  # polishes run in turn, so all lanes do the same one
            number = select(polishing, first, jit.minimum(first + jit.lane_index(), attempts - 1))
            lane = Lane(0, opened.query, number, last, best)

            def judge(attempt: Attempt) -> tuple[Candidate, Scalar]:
                return self._judge(lane, attempt, self.shares(lane, attempt))

            def done(attempt: Attempt) -> Scalar:
                needed = last if self.scene else jit.lane_minimum(judge(attempt)[1])
                return logical_not(jit.any_lane(logical_not(attempt.ended) & (number <= needed)))

            def advance(_: Scalar, attempt: Attempt) -> Attempt:
                return self._step(lane.query, attempt)

            attempt = jit.loop(FOREVER, advance, self.begin(lane), done)
            candidate, last = judge(attempt)
            last = jit.lane_minimum(last)
            rank = select((number <= last) & (candidate.rank < best.rank), candidate.rank, math.inf)
            least = jit.lane_minimum(rank)
            wins = number == jit.lane_minimum(select(rank == least, number, FOREVER))
            *x, position, orientation = (
                jit.lane_minimum(select(wins, value, math.inf))
                for value in jit.flatten(candidate[1:])
            )
            lane = self._keep_best(lane, Candidate(least, x, position, orientation), last)
            after = select(polishing, first + 1, jit.minimum(first + jit.lane_count(), attempts))
            return after, lane.last, lane.best

        start = opened.number, opened.last, opened.best
        *_, best = jit.loop(FOREVER, turn, start, done=lambda s: (s[0] > s[1]) | is_stopped())
        self._store(opened._replace(best=best), None, True)

    def advance(self, query: Query, attempt: Attempt, steps: int) -> Attempt:
        """Returns the attempt after some steps. Once it has ended, further steps leave it there."""
        return jit.loop(steps, lambda _, attempt: self._step(query, attempt), attempt)

    def _step(self, query: Query, attempt: Attempt) -> Attempt:
        return self.descent.advance(query, attempt, self.slack, self.offsets)

    def _load(self, row: Scalar) -> tuple[list[Scalar], list[Scalar]]:
        targets, q0 = ([jit.cast(x, FLOAT64) for x in rows.load(row)] for rows in self.inputs)
        return targets, self.group.tree.oriented(q0)

    def open(self, row: Scalar) -> Lane:
        """Returns a lane at the start of a row. A row with invalid input gets only one attempt."""
        targets, q0 = self._load(row)
        query, first = self.descent.query(targets, q0, self.tolerances), self.counts.first_attempt
        nothing = Candidate(math.inf, self.descent.start(query.q0), math.nan, math.nan)
        return Lane(
            row, query, first, select(query.valid, self.counts.last_attempt, first), nothing
        )

    def begin(self, lane: Lane) -> Attempt:
        """Returns the next attempt: from q0 first, then at random, then from the best so far."""
        counts, number, real = self.counts, lane.number, jit.precision()
        bits = jit.random_bits(jit.random_bits(counts.seed) + counts.first_row + lane.row, number)
        polishing = number >= counts.attempts
        drawn = self.descent.searched.sample(lane.query.q0, bits, self.descent.extent.size)
        x = choose((number == 0) | polishing, lane.best.x, self.group.positions(drawn))

        def polish() -> tuple[Scalar, Scalar]:
            # Out of reach, the curvature that Gauss-Newton ignores grows as √cost: damp by that.
            cost, stage = lane.best.rank, jit.cast(number - counts.attempts + 1, real)
            return stage * jit.sqrt(cost) / jit.minimum(cost, COST_CAP), _POLISH_BUDGET

        budget = jit.minimum(_BUDGET + _BUDGET_GROWTH * jit.cast(number, real), _MOST_BUDGET)
        return Attempt(x, *jit.branch(polishing, polish, (_DAMPING_FACTOR, budget)), polishing)

    def settle(
        self, lane: Lane, attempt: Attempt, shares: Shares, where: Scalar
    ) -> tuple[Lane, Scalar]:
        """Returns the lane after an attempt, if that has ended, and whether the row is answered.

        Answers are written only for the lanes in `where`.
        """
        candidate, last = self._judge(lane, attempt, shares)
        lane = self._keep_best(lane, choose(attempt.ended, candidate, lane.best), last)
        answered = attempt.ended & (lane.number >= lane.last) & where
        self._store(lane, lane.row, answered)
        return lane._replace(number=lane.number + attempt.ended), answered

    def _judge(self, lane: Lane, attempt: Attempt, shares: Shares) -> tuple[Candidate, Scalar]:
        """Returns an attempt's result, and the number of the last attempt that the row needs.

        Solutions rank from -2 to -1, by distance from q0. Those inside the collision margin rank
        from -1 to 0, by distance and missing clearance. A failure's rank is its cost.
        """
        query, number, candidates = lane.query, lane.number, self.counts.candidates
        fit, x = attempt.fit, attempt.x
        success = fit.met & query.valid
        rank, distance = self._rank_if_clear(lane, attempt)
        settled = (number == 0) & (candidates > 0) & (distance < _NEAR**2)
        last = select(settled | (number >= candidates), number, candidates - 1)
        if self.scene and shares:
            share, lacking = shares
            rounding = 2.0**-19 * sum(abs(value) for value in query.origin)
            success &= share > _TOUCHING + rounding / self.scene.least_margin
            penalty = jit.sqrt(distance) + _MARGIN_WORTH * lacking
            rank = select(share < 1.0, -1.0 / (1.0 + penalty), rank)
            wants_margin = (share < 1.0) & logical_not(settled)
            last = select(wants_margin, jit.maximum(number + _TRIES_FOR_MARGIN, last), last)
            last = jit.minimum(last, jit.maximum(number, self.counts.attempts - 1))
        rank = select(success, rank, select(query.valid, fit.cost, math.inf))
        last = select(success, jit.minimum(last, lane.last), lane.last)
        return Candidate(rank, x, fit.position, fit.orientation), last

    def _rank_if_clear(self, lane: Lane, attempt: Attempt) -> tuple[Scalar, Scalar]:
        """Returns the rank of a solution with full margins, and its squared distance from q0."""

        def squared_distance() -> Scalar:
            q0 = lane.query.q0
            change = self.group.difference(self.descent.nearest(attempt.x, q0), q0)
            return dot(change, change)

        distance = jit.branch(self.counts.candidates > 0, squared_distance, 0.0)
        return -1.0 - 1.0 / (1.0 + distance), distance

    def needs_test(self, lane: Lane, attempt: Attempt) -> Scalar:
        """Returns whether an attempt meets the pose, and would be the best so far if clear."""
        may_win = self._rank_if_clear(lane, attempt)[0] < lane.best.rank
        return attempt.fit.met & lane.query.valid & may_win

    def collisions_at(self, lane: Lane, attempt: Attempt) -> CollisionQuery:
        """Returns the query of the scene at an attempt's configuration, in the row's world."""
        assert self.scene
        group, query, counts = self.group, lane.query, self.counts
        row = counts.first_row + lane.row
        world = jit.branch(counts.rows_per_world > 1, lambda: row // counts.rows_per_world, row)
        q = shifted(group.configuration(attempt.x, query.q0), query.origin, group.tree)
        return self.scene.at(Kinematics(group.tree, q), moved_by=set(group.source), world=world)

    def shares(self, lane: Lane, attempt: Attempt) -> Shares:
        """Returns the result of the collision test, which is made at once if it is needed."""

        def test() -> tuple[Scalar, Scalar]:
            return self.collisions_at(lane, attempt).shares_of_margins()

        return jit.branch(self.needs_test(lane, attempt), test, (0.0, 0.0)) if self.scene else None

    def _keep_best(self, lane: Lane, candidate: Candidate, last: Scalar) -> Lane:
        """Returns the lane with the better of its best and `candidate`. A tie keeps the earlier."""
        best = choose(candidate.rank < lane.best.rank, candidate, lane.best)
        return lane._replace(best=best, last=last)

    def _store(self, lane: Lane, row: Scalar, where: Scalar) -> None:
        """Write the lane's best candidate as the row's answer, or q0 if it has none."""
        (targets, q0), best = self._load(row), lane.best
        q = self.descent.answer(best.x, q0, self.descent.origin(targets))
        angle = 2.0 * jit.asin(jit.minimum(1.0, 0.5 * jit.sqrt(best.orientation)))
        columns = [best.rank < 0.0], [jit.sqrt(best.position)], [angle]
        for rows, values in zip(self.outputs, (choose(best.rank < math.inf, q, q0), *columns)):
            rows.store(values, row, where)
