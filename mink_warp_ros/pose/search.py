"""The kernels that run attempts until a row is answered.

Attempt k of a row depends only on the row's inputs, the seed, the row's index and k. The answer
is the best of attempts 0 to `last`, and `last` drops when one succeeds. So it is the same whether
a lane makes them one after another (`each_row`) or the lanes make them side by side (`one_row`).
"""

import math
import os
from collections.abc import Callable
from typing import NamedTuple

from glass_kernels import jit
from glass_kernels.jit import BOOL, FLOAT64, INT, NO_ROW, Kind, Scalar, choose, select

from .descent import Attempt, Descent, Fit, Problem, T
from ..model.kinematics import Vector

POLISHES = 8
"""Where all attempts fail, this many more descend from the closest, with ever less damping."""

_FOREVER = 2**32 - 1


class Counts(NamedTuple):
    """The whole numbers of a launch, in the order of its table."""

    seed: Scalar
    first_row: Scalar
    first_attempt: Scalar  # 0 is the one from q0
    attempts: Scalar
    candidates: Scalar  # attempts to compare for nearness to q0; 0 takes the first success


class Best(NamedTuple):
    """The best outcome so far. Its `rank` is negative for a success, and the cost otherwise."""

    rank: Scalar
    x: list[Scalar]
    position: Scalar
    orientation: Scalar


class _Lane(NamedTuple):
    row: Scalar
    problem: Problem
    index: Scalar  # of the attempt in hand
    attempt: Attempt
    best: Best
    last: Scalar


class Search:
    """The traces. `is_clear` takes a float32 q; `kinds` are those of the targets and of q0."""

    def __init__(
        self,
        descent: Descent,
        is_clear: Callable[[Vector], Scalar] | None,
        kinds: tuple[Kind, Kind],
    ) -> None:
        self.descent, self.space, self.is_clear, self.kinds = (
            descent,
            descent.space,
            is_clear,
            kinds,
        )

    def each_row(self) -> None:
        """A row per lane. A lane whose row is answered takes the next, so that none waits long."""
        self._declare()

        def refilled(lane: _Lane, where: Scalar) -> _Lane:
            row = jit.take_row(where)
            problem = self.descent.pose(*self._load(row))
            first = self.counts.first_attempt
            best = self._nothing(problem)
            fresh = _Lane(row, problem, first, lane.attempt, best, self._last(problem))
            return choose(where, fresh, lane)

        def restarted(lane: _Lane) -> _Lane:
            attempt = self._begin(lane.problem, lane.row, lane.index, lane.best)
            return lane._replace(attempt=choose(lane.attempt.ended, attempt, lane.attempt))

        def turn(_: Scalar, lane: _Lane) -> _Lane:
            def advance(_: Scalar, attempt: Attempt) -> Attempt:
                return self.descent.advance(lane.problem, attempt, self.tolerances)

            attempt = jit.loop(jit.cast(T(6), INT), advance, lane.attempt)
            outcome, last = self._judge(lane.problem, lane.index, attempt)
            best = choose(attempt.ended & (outcome.rank < lane.best.rank), outcome, lane.best)
            last = jit.minimum(last, lane.last)
            answered = attempt.ended & (lane.index >= last) & (lane.row != NO_ROW)
            lane = _Lane(lane.row, lane.problem, lane.index + attempt.ended, attempt, best, last)

            def next_row() -> _Lane:
                self._store(lane.row, lane.problem, best, answered)
                return refilled(lane, answered)

            return restarted(next_row())

        blank = self.descent.pose(
            [0.0] * 4 * 0 + [1.0] * 7 * len(self.descent.goals), self.space.default().tolist()
        )
        idle = self.descent.begin([0.0] * len(self.space.entries), 0.0, 0.0, ended=True)
        first = restarted(refilled(_Lane(0, blank, 0, idle, self._nothing(blank), 0), True))

        def body(i: Scalar, state: tuple[_Lane, Scalar]) -> tuple[_Lane, Scalar]:
            lane = turn(i, state[0])
            return lane, jit.any_lane(lane.row != NO_ROW)

        jit.loop(
            _FOREVER,
            turn,
            first,
            done=lambda lane: jit.logical_not(jit.any_lane(lane.row != NO_ROW)),
        )

    def one_row(self) -> None:
        """One row, with an attempt in each lane."""
        self._declare()
        problem = self.descent.pose(*self._load(None))
        attempts, lanes = self.counts.attempts, jit.lane_count()

        def turn(_: Scalar, state: tuple[Scalar, Best, Scalar]) -> tuple[Scalar, Best, Scalar]:
            first, best, last = state
            polishing = first >= attempts  # each needs the one before, so all lanes do the same
            index = select(polishing, first, jit.minimum(first + jit.lane_index(), attempts - 1))

            def advance(_: Scalar, attempt: Attempt) -> Attempt:
                return self.descent.advance(problem, attempt, self.tolerances)

            def done(attempt: Attempt) -> Scalar:
                needed = last if self.is_clear else self._judge(problem, index, attempt)[1]
                waiting = jit.logical_not(attempt.ended) & (index <= jit.lane_minimum(needed))
                return jit.logical_not(jit.any_lane(waiting))

            attempt = jit.loop(_FOREVER, advance, self._begin(problem, 0, index, best), done)
            outcome, needed = self._judge(problem, index, attempt)
            last = jit.lane_minimum(jit.minimum(needed, last))
            rank = select((index <= last) & (outcome.rank < best.rank), outcome.rank, math.inf)
            least = jit.lane_minimum(rank)
            wins = index == jit.lane_minimum(select(rank == least, index, _FOREVER))
            x = [_from_lane(wins, value) for value in outcome.x]
            winner = Best(least, x, *(_from_lane(wins, miss) for miss in outcome[2:]))
            after = select(polishing, first + 1, jit.minimum(first + lanes, attempts))
            return after, choose(least < math.inf, winner, best), last

        start = (self.counts.first_attempt, self._nothing(problem), self._last(problem))
        _, best, _ = jit.loop(_FOREVER, turn, start, done=lambda state: state[0] > state[2])
        self._store(None, problem, best, True)

    def _declare(self) -> None:
        nq = self.space.model.nq
        self.inputs = (
            jit.rows("targets", 7 * len(self.descent.goals), self.kinds[0]),
            jit.rows("q0", nq, self.kinds[1]),
        )
        self.outputs = (
            jit.rows("q", nq, FLOAT64),
            jit.rows("success", 1, BOOL),
            jit.rows("position_error", 1, FLOAT64),
            jit.rows("orientation_error", 1, FLOAT64),
        )
        self.counts = Counts(*(jit.table("counts", INT)[i] for i in range(len(Counts._fields))))
        self.tolerances = [
            jit.cast(jit.table("tolerances", FLOAT64)[i], jit.precision()) for i in (0, 1)
        ]

    def _load(self, row: Scalar) -> list[list[Scalar]]:
        return [[jit.cast(value, FLOAT64) for value in rows.load(row)] for rows in self.inputs]

    def _store(self, row: Scalar, problem: Problem, best: Best, where: Scalar) -> None:
        targets, q0 = self._load(row)
        q = choose(problem.valid, self.space.answer(best.x, q0, self.descent.origin(targets)), q0)
        angle = 2.0 * jit.asin(jit.minimum(1.0, 0.5 * jit.sqrt(best.orientation)))
        values = (q, [best.rank < 0.0], [jit.sqrt(best.position)], [angle])
        for rows, value in zip(self.outputs, values):
            rows.store(value, row, where)

    def _nothing(self, problem: Problem) -> Best:
        return Best(math.inf, self.space.start(problem.q0), math.nan, math.nan)

    def _last(self, problem: Problem) -> Scalar:
        """The index of the last attempt, while none has succeeded."""
        counts = self.counts
        polishes = select(counts.first_attempt == 0, POLISHES, 0)
        return select(problem.valid, counts.attempts + polishes - 1, counts.first_attempt)

    def _begin(self, problem: Problem, row: Scalar, index: Scalar, best: Best) -> Attempt:
        """Attempt 0 and the polishes start from the best x, which at first is q0's."""
        counts = self.counts
        bits = jit.random_bits(jit.random_bits(counts.seed) + counts.first_row + row, index)
        polishing = index >= counts.attempts
        x = choose((index == 0) | polishing, best.x, self.space.draw(problem.q0, bits))
        real = jit.precision()
        # Out of reach, the curvature that Gauss-Newton leaves out grows as the error, not its square.
        gain = jit.branch(
            polishing,
            lambda: (
                T(7)
                * jit.exp(-T(8) * jit.cast(index - counts.attempts, real))
                * jit.sqrt(best.rank)
                / jit.minimum(best.rank, T(5))
            ),
            T(0),
        )
        credit = select(polishing, T(9), T(1) + T(10) * jit.cast(jit.minimum(index, 64), real))
        return self.descent.begin(x, gain, credit)

    def _judge(self, problem: Problem, index: Scalar, attempt: Attempt) -> tuple[Best, Scalar]:
        """What an attempt came to, and the index of the last one that is needed in view of it."""
        fit, candidates = attempt.fit, self.counts.candidates
        success = fit.met & problem.valid
        if self.is_clear:
            is_clear = self.is_clear
            success = jit.branch(
                success, lambda: is_clear(self.space.merged(attempt.x, problem.q0)), False
            )
        distance = jit.branch(
            candidates > 0, lambda: self.space.distance(attempt.x, problem.q0), 0.0
        )
        rank = select(success, -1.0 / (1.0 + distance), select(problem.valid, fit.cost, math.inf))
        settled = (index == 0) & (distance < T(11))
        last = select(settled | (index >= candidates), index, candidates - 1)
        return Best(rank, attempt.x, fit.position, fit.orientation), select(success, last, _FOREVER)


def _from_lane(where: Scalar, value: Scalar) -> Scalar:
    """The value of the lanes in `where`, in all lanes."""
    return jit.lane_minimum(select(where, value, math.inf))
