"""The kernels that make attempts until a row is answered.

Attempt k of a row depends only on the row's inputs, the seed, the row's index and k. The answer
is the best of attempts 0 to `last`, and `last` drops when one succeeds. So it is the same whether
a lane makes them one after another (`each_row`) or the lanes make them side by side (`one_row`).
"""

import math
from typing import NamedTuple

from glass_kernels import jit
from glass_kernels.jit import BOOL, FLOAT64, INT, NO_ROW, Kind, Scalar, choose, logical_not, select
from glass_kernels.vectors import dot

from ..collision import CollisionScene
from ..model.kinematics import Kinematics, Vector
from .descent import COST_CAP, Attempt, Descent, Query, shifted

_GAIN = 0.05
_CREDIT, _MORE_CREDIT, _MOST_CREDIT = 3.0, 0.05, 8.0  # hard rows get longer attempts
_POLISHES = 6  # where all attempts fail, these descend from the closest, with adaptive damping
_POLISH_CREDIT = 40.0
_NEAR = 1.0  # rad; a solution that q0 leads to within this distance ends the search
_TOUCHING = 0.01  # of the margin; less clearance may be rounding, and counts as a collision
_TRIES_FOR_MARGIN = 4  # attempts that follow a solution inside the collision margin
_MARGIN_WORTH = 10.0  # rad from q0 that a solution may be further for each margin that it gains
_FOREVER = 2**32 - 1


class Counts(NamedTuple):
    """The whole numbers of a launch, in the order of its table."""

    seed: Scalar
    first_row: Scalar
    first_attempt: Scalar  # 0 is the one from q0; a search that skips it does not polish either
    attempts: Scalar
    candidates: Scalar  # attempts to compare for nearness to q0; 0 takes the first success


class Candidate(NamedTuple):
    """What an attempt came to. The lower its `rank` the better, and below 0 it is a success."""

    rank: Scalar
    x: list[Scalar]
    position: Scalar
    orientation: Scalar


class _Lane(NamedTuple):
    row: Scalar
    query: Query
    number: Scalar  # of the attempt in hand
    last: Scalar
    best: Candidate


class Search:
    """One trace. `kinds` are those of the arrays of targets and of q0."""

    def __init__(
        self, descent: Descent, scene: CollisionScene | None, kinds: tuple[Kind, Kind]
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

    def each_row(self) -> None:
        """A row per lane. A lane whose row is answered takes the next, so none waits for long."""
        # Steps between two looks for lanes that have ended. Results do not depend on it.
        # A collision check costs as much as many steps, so solutions wait to share one.
        stride = 4 if self.scene is None else 16

        def turn(_: Scalar, state: tuple[_Lane, Attempt]) -> tuple[_Lane, Attempt]:
            lane, attempt = state
            attempt = jit.loop(stride, lambda _, a: self._advance(lane, a), attempt)
            candidate, last = self._judge(lane, attempt)
            lane = self._after(lane, choose(attempt.ended, candidate, lane.best), last)
            answered = attempt.ended & (lane.number >= lane.last) & (lane.row != NO_ROW)
            self._store(lane, lane.row, answered)
            lane = lane._replace(number=lane.number + attempt.ended)
            lane = choose(answered, self._open(jit.take_row(answered)), lane)
            return lane, choose(attempt.ended, self._begin(lane), attempt)

        def done(state: tuple[_Lane, Attempt]) -> Scalar:
            return logical_not(jit.any_lane(state[0].row != NO_ROW))

        first = self._open(jit.take_row())
        jit.loop(_FOREVER, turn, (first, self._begin(first)), done)

    def one_row(self) -> None:
        """One row, with an attempt in each lane."""
        attempts, opened = self.counts.attempts, self._open(None)

        def turn(_: Scalar, state: tuple[Scalar, Scalar, Candidate]) -> tuple[Scalar, ...]:
            first, last, best = state
            polishing = first >= attempts  # each needs the one before, so all lanes do the same
            number = select(polishing, first, jit.minimum(first + jit.lane_index(), attempts - 1))
            lane = _Lane(0, opened.query, number, last, best)

            def done(attempt: Attempt) -> Scalar:
                needed = last if self.scene else jit.lane_minimum(self._judge(lane, attempt)[1])
                return logical_not(jit.any_lane(logical_not(attempt.ended) & (number <= needed)))

            def advance(_: Scalar, attempt: Attempt) -> Attempt:
                return self._advance(lane, attempt)

            candidate, last = self._judge(
                lane, jit.loop(_FOREVER, advance, self._begin(lane), done)
            )
            last = jit.lane_minimum(last)
            rank = select((number <= last) & (candidate.rank < best.rank), candidate.rank, math.inf)
            least = jit.lane_minimum(rank)
            wins = number == jit.lane_minimum(select(rank == least, number, _FOREVER))
            *x, position, orientation = (
                jit.lane_minimum(select(wins, value, math.inf))
                for value in jit.flatten(candidate[1:])
            )
            lane = self._after(lane, Candidate(least, x, position, orientation), last)
            after = select(polishing, first + 1, jit.minimum(first + jit.lane_count(), attempts))
            return after, lane.last, lane.best

        start = opened.number, opened.last, opened.best
        *_, best = jit.loop(_FOREVER, turn, start, done=lambda state: state[0] > state[1])
        self._store(opened._replace(best=best), None, True)

    def _advance(self, lane: _Lane, attempt: Attempt) -> Attempt:
        return self.descent.advance(lane.query, attempt, self.slack)

    def _load(self, row: Scalar) -> tuple[list[Scalar], list[Scalar]]:
        targets, q0 = ([jit.cast(x, FLOAT64) for x in rows.load(row)] for rows in self.inputs)
        return targets, self.group.tree.oriented(q0)

    def _open(self, row: Scalar) -> _Lane:
        """A row before its first attempt. One that is not valid gets no second."""
        targets, q0 = self._load(row)
        query, first = self.descent.query(targets, q0, self.tolerances), self.counts.first_attempt
        last = self.counts.attempts + select(first == 0, _POLISHES, 0) - 1
        nothing = Candidate(math.inf, self.descent.start(query.q0), math.nan, math.nan)
        return _Lane(row, query, first, select(query.valid, last, first), nothing)

    def _begin(self, lane: _Lane) -> Attempt:
        """Attempt 0 and the polishes start from the best x, which at first is q0's."""
        counts, number, real = self.counts, lane.number, jit.precision()
        bits = jit.random_bits(jit.random_bits(counts.seed) + counts.first_row + lane.row, number)
        polishing = number >= counts.attempts
        drawn = self.descent.searched.sample(lane.query.q0, bits, self.descent.extent.size)
        x = choose((number == 0) | polishing, lane.best.x, self.group.positions(drawn))

        def polish() -> tuple[Scalar, Scalar]:
            # Out of reach, the curvature that a step leaves out grows as the root of the cost.
            cost, stage = lane.best.rank, jit.cast(number - counts.attempts + 1, real)
            return stage * jit.sqrt(cost) / jit.minimum(cost, COST_CAP), _POLISH_CREDIT

        credit = jit.minimum(_CREDIT + _MORE_CREDIT * jit.cast(number, real), _MOST_CREDIT)
        return Attempt(x, *jit.branch(polishing, polish, (_GAIN, credit)), polishing)

    def _judge(self, lane: _Lane, attempt: Attempt) -> tuple[Candidate, Scalar]:
        """An attempt's candidate, and the number of the last one that is needed in view of it.

        Solutions rank from -2 to -1 by their distance from q0, those inside the collision margin
        from -1 to 0 by that and the clearance that they lack, and failures by their cost.
        """
        query, number, candidates = lane.query, lane.number, self.counts.candidates
        fit, x = attempt.fit, attempt.x
        success = fit.met & query.valid
        distance = jit.branch(candidates > 0, lambda: self._squared_distance(x, query.q0), 0.0)
        rank = -1.0 - 1.0 / (1.0 + distance)
        settled = (number == 0) & (candidates > 0) & (distance < _NEAR**2)
        last = select(settled | (number >= candidates), number, candidates - 1)
        if self.scene:
            share = jit.branch(success, lambda: self._share_of_margin(query, x), 0.0)
            success &= share > 0.0
            price = jit.sqrt(distance) + _MARGIN_WORTH * (1.0 - share)
            rank = select(share < 1.0, -1.0 / (1.0 + price), rank)
            goes_on = (share < 1.0) & logical_not(settled)
            last = select(goes_on, jit.maximum(number + _TRIES_FOR_MARGIN, last), last)
            last = jit.minimum(last, jit.maximum(number, self.counts.attempts - 1))
        rank = select(success, rank, select(query.valid, fit.cost, math.inf))
        last = select(success, jit.minimum(last, lane.last), lane.last)
        return Candidate(rank, x, fit.position, fit.orientation), last

    def _squared_distance(self, x: Vector, q0: Vector) -> Scalar:
        change = self.group.difference(self.descent.nearest(x, q0), q0)
        return dot(change, change)

    def _share_of_margin(self, query: Query, x: Vector) -> Scalar:
        """The clearance at x over the scene's margin, up to 1; 0 in collision."""
        assert self.scene
        group = self.group
        q = shifted(group.configuration(x, query.q0), query.origin, group.tree)
        at = self.scene.at(Kinematics(group.tree, q), moved_by=set(group.source), depths=False)
        margin, clearance = at.margin, at.nearest(at.margin, stretched=True)[0]
        doubt = _TOUCHING * margin + 2.0**-19 * sum(abs(value) for value in query.origin)
        return select(clearance > doubt, clearance / margin, 0.0)

    def _after(self, lane: _Lane, candidate: Candidate, last: Scalar) -> _Lane:
        """The lane, having seen a candidate. Of two that rank alike the earlier stays."""
        best = choose(candidate.rank < lane.best.rank, candidate, lane.best)
        return lane._replace(best=best, last=last)

    def _store(self, lane: _Lane, row: Scalar, where: Scalar) -> None:
        (targets, q0), best = self._load(row), lane.best
        q = self.descent.answer(best.x, q0, self.descent.origin(targets))
        angle = 2.0 * jit.asin(jit.minimum(1.0, 0.5 * jit.sqrt(best.orientation)))
        columns = [best.rank < 0.0], [jit.sqrt(best.position)], [angle]
        for rows, values in zip(self.outputs, (choose(best.rank < math.inf, q, q0), *columns)):
            rows.store(values, row, where)
