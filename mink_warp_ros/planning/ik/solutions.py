"""The kernel that finds and ranks many solutions of one pose. `PoseSolutions` launches it.

Each lane makes one attempt of pose IK. Early starts lie near q0, and later ones anywhere. A
solution's rank is the time that it takes to reach, times the weight that `posture.py` gives it. The
descent is that of `PoseSolver`, whose own kernels keep only one solution and hold no joint still.
"""

import math
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from glass_kernels import jit
from glass_kernels.jit import FLOAT64, INT, Points, Scalar
from glass_kernels.vectors import dot, sub

from ...model.kinematics import Pose, Vector
from ...model.ranges import JointRange, clip
from ...pose.descent import Attempt, Descent
from ..kernel.layout import MAX_CANDIDATES, Movable, single
from ..space import Space
from .posture import Posture, limit_zone

FIRST_ATTEMPTS = 64  # in round 0; later rounds make MAX_CANDIDATES
_NEAR_STARTS = 48  # attempts over which the starts spread from q0 to anywhere
_DAMPING_FACTOR = 0.05  # a step's damping over its cost
_STEPS = 400  # the most in one attempt
_STALLS, _MORE_STALLS = 3.0, 3.0  # steps with little progress that end an attempt; more each round
_ADAPTS_FROM = 2  # the round from which the damping adapts, as it must at the edge of reach
_ROUNDING = 5e-7  # rad within which a solution is q0 itself


class SolutionLayout:
    """The arrays that the host and the kernel share: a request, and then its `results`.

    The results have a column for each attempt. Their rows are its rank, which is infinite if it
    failed, its weight, its cost, its squared distance and chord from the pose, and its point.
    """

    def __init__(self, space: Space) -> None:
        frames = len(space.tools)
        self.settings = Points(1, 6)  # the seed, the round, two tolerances and their slack
        self.q0 = Points(1, space.nq)
        self.speeds, self.held = Points(1, space.n), Points(1, space.n)  # as in `Conditions`
        self.poses, self.offsets = Points(frames, 7), Points(frames, 12)
        self.results = Points(5 + space.n, MAX_CANDIDATES)


class Problem(NamedTuple):
    """What an attempt is given, in float64. The fields are those of `SolutionLayout`."""

    settings: Vector
    q0: Vector
    poses: Sequence[Vector]
    offsets: Sequence[Vector]
    movable: Movable


class SolutionSearch:
    """The kernel's program. `run` traces it."""

    def __init__(self, space: Space, descent: Descent, layout: SolutionLayout) -> None:
        self._space, self._descent, self._layout = space, descent, layout

    def run(self) -> None:
        """Make the attempts of a round, and write their results."""
        layout, space, lanes = self._layout, self._space, jit.lane_count()
        round_ = jit.cast(layout.settings[0][1], INT)
        movable = Movable(space.group, layout.held[0], space.group.positions(layout.q0[0]))
        posture = Posture(space, self._descent, movable, single(layout.q0[0]))
        for batch in jit.span(jit.select(round_ == 0, FIRST_ATTEMPTS, MAX_CANDIDATES) // lanes):
            number, frames = batch * lanes + jit.lane_index(), range(len(space.tools))
            poses, offsets = ([rows[i] for i in frames] for rows in (layout.poses, layout.offsets))
            problem = Problem(layout.settings[0], layout.q0[0], poses, offsets, movable)
            x, attempt = attempted(space, self._descent, problem, number)
            weight = posture.weight(single(x))
            rank = jit.select(attempt.fit.met & attempt.ended, weight * self._seconds(x), math.inf)
            for row, value in enumerate([rank, weight, *attempt.fit[:3], *x]):
                layout.results.array.set_lanes(row * MAX_CANDIDATES + batch * lanes, value)

    def _seconds(self, x: Vector) -> Scalar:
        """Returns about how long a point takes to reach. A small term favours the nearer of two."""
        x0 = self._space.group.positions(self._layout.q0[0])
        speeds = single(self._layout.speeds[0])
        way = [abs(change) for change in single(sub(x, x0))]
        seconds = reduce(jit.maximum, [change / speed for change, speed in zip(way, speeds)])
        return seconds + 0.01 * sum(way)


def attempted(
    space: Space, descent: Descent, problem: Problem, number: Scalar
) -> tuple[Vector, Attempt]:
    """Returns the float64 point at which an attempt ends, and its state. Number 0 starts at q0."""
    group, real, movable = space.group, jit.precision(), problem.movable
    (seed, round_, *tolerances), q0 = problem.settings, problem.q0
    round_, tolerances = jit.cast(round_, INT), [jit.cast(value, real) for value in tolerances]
    targets = jit.flatten([pose[-descent.pose_width :] for pose in problem.poses])
    offsets = [Pose.from_rows([jit.cast(x, real) for x in rows]) for rows in problem.offsets]

    bits = jit.random_bits(jit.random_bits(jit.cast(seed, INT)) + round_, number)
    x0, drawn = group.positions(q0), group.positions(group.sample(q0, bits, space.size))
    share = jit.minimum(jit.cast(number, real) * (1.0 / _NEAR_STARTS), 1.0)
    start = [
        x + share * (there if r.continuous else there - x)
        for x, there, r in zip(x0, drawn, group.ranges)
    ]
    start = movable.hold(start, FLOAT64)
    query = descent.query(targets, group.configuration(start, q0), tolerances[:2])
    held = [movable.held[group.joints.index(joint)] for joint in descent.group.joints]

    def pinned(x: Vector) -> list[Scalar]:
        """Returns x with the held joints at q0. A descent would clip them to their ranges."""
        return list(map(jit.select, held, descent.group.positions(query.q0), x))

    def advance(_: Scalar, attempt: Attempt) -> Attempt:
        attempt = descent.advance(query, attempt, tolerances[2:], offsets, held)
        return attempt._replace(x=pinned(attempt.x))

    stalls = _STALLS + _MORE_STALLS * jit.cast(round_, real)
    first = pinned(descent.start(query.q0))
    attempt = jit.loop(
        _STEPS,
        advance,
        Attempt(first, _DAMPING_FACTOR, stalls, round_ >= _ADAPTS_FROM),
        lambda attempt: attempt.ended,
    )
    # A joint's turn nearest q0 may be blocked by the arm itself, so odd rounds try others.
    near = [jit.select((round_ & 1) == 0, x, there) for x, there in zip(x0, start)]
    # That turn may also be next to a limit. Odd attempts then take the next one.
    near = [jit.select((number & 1) == 0, x, _inward(r, x)) for r, x in zip(group.ranges, near)]
    q = descent.answer(attempt.x, group.configuration(near, q0), descent.origin(targets))
    x = movable.hold(group.positions(q), FLOAT64)
    stays = dot(sub(x, x0), sub(x, x0)) < _ROUNDING**2
    return jit.choose(stays, x0, x), attempt


def _inward(r: JointRange, x: Scalar) -> Scalar:
    """Returns the angle nearest to x for which all within half a turn are far from the limits."""
    edge = math.pi + limit_zone(r)
    return clip(x, r.lower + edge, r.upper - edge) if r.width >= 2.0 * edge else x
