"""The kernel that finds the joints along a tool path, by numerical continuation.

Each step is a damped least-squares prediction of the joints at a point a little further on, and a
correction. Three rules take the arm through singularities:

- A step that would move a joint too far is shortened, along the path too. So the tool slows where
  the joints must turn fast, as when a wrist flips.
- The damping leaves a tiny error alone if removing it would take a large motion. So a line that
  only grazes a singularity does not flip the wrist at all.
- As the error nears the tolerance, the point stops advancing and the damping falls. The joints then
  move with the tool at rest until it can go on, as when two rolls must turn against each other.
"""

from collections.abc import Sequence
from functools import reduce
from math import inf
from typing import NamedTuple

from glass_kernels import jit
from glass_kernels.jit import FLOAT64, INT, Scalar, logical_not
from glass_kernels.vectors import add, dot, mat_vec, scale, sub

from ....model.goal import FrameGoal, GoalRows
from ....model.kinematics import Kinematics, Pose, Vector
from ....pose.descent import least_norm
from ....runtime.cancel import is_stopped
from ...space import Space
from ..segments import METRES_PER_RADIAN
from .tolerance import PathTolerance

# Shares of the tolerance. The point advances fully up to the first, and not at all at the second.
_SLOW_FROM, _STOP_AT, _LOST_AT = 0.1, 0.6, 0.75
_STOPPING = 0.2  # the share of a stride below which the point counts more and more as stopped
_DAMPING = 1e-4  # the square of the singular value, in rad/rad, below which errors are left alone
_LEAST_DAMPING, _MOST_DAMPING = 1e-6, 1e2  # at a stop, and while the steps swing to and fro
_CORRECTOR = 25.0  # times the damping, in a correction
_NUDGE = 0.2  # of `Launch.turn`: how far a step at a stop goes in the course's own direction
_LONGEST_STOP = 8.0  # rad that the joints may move with the tool at rest
_NEAR_A_LIMIT = 0.15  # of a range


class Launch(NamedTuple):
    """The numbers of one launch. A `PathTolerance` follows them in their table."""

    deadline: Scalar
    last: Scalar  # the index of the last of the evenly spaced poses
    step: Scalar  # metres between them
    turn: Scalar  # the most that a joint moves in a step, in rad or m
    leniency: Scalar  # the factor on the tolerance, for long strides
    settling: Scalar  # steps before the path begins
    capacity: Scalar  # points of a track


class _Point(NamedTuple):
    x: Vector  # joint positions
    place: Scalar  # along the path, as an index of the evenly spaced poses


class _State(NamedTuple):
    here: _Point
    kept: _Point  # the last point of the track
    change: Vector  # of the last prediction
    damping: Scalar
    count: Scalar = 0  # of the track's points
    waited: Scalar = 0.0  # rad that the joints could have moved since the tool last advanced
    has_slowed: Scalar = False
    has_stopped: Scalar = False
    is_whole: Scalar = False
    ended: Scalar = False


def trace_tracks(space: Space, goals: Sequence[FrameGoal]) -> None:
    """Follows the path with one course in each row, and writes each one's points and report."""
    _Continuation(space, _with_offsets(goals)).run()


def trace_misses(space: Space, goals: Sequence[FrameGoal]) -> None:
    """Writes each row's largest distance and angle from its poses, and its tools' positions."""
    goals = _with_offsets(goals)
    poses = jit.rows("poses", 7 * len(goals)).load()
    x, q0 = jit.rows("x", space.n).load(), jit.rows("q0", space.nq).load()
    kinematics = space.kinematics(x, q0)
    worst = _worst(_residuals(goals, kinematics, poses))
    positions = [goal.pose(kinematics).position for goal in goals]
    jit.rows("out", 2 + 3 * len(goals)).store([*worst, *jit.flatten(positions)])


def _with_offsets(goals: Sequence[FrameGoal]) -> list[FrameGoal]:
    table = jit.table("offsets")
    return [
        goal._replace(offset=Pose.from_rows([table[12 * i + j] for j in range(12)]))
        for i, goal in enumerate(goals)
    ]


class _Continuation:
    """Traces the kernel that follows a path. Each lane takes one course."""

    def __init__(self, space: Space, goals: list[FrameGoal]) -> None:
        self._space, self._goals = space, goals
        table, size = jit.table("settings"), len(Launch._fields)
        values = [table[i] for i in range(size + len(PathTolerance._fields))]
        self._settings, self._tolerance = Launch(*values[:size]), PathTolerance(*values[size:])
        self._q0 = jit.rows("q0", space.nq).load()
        (self._repulsion,) = jit.rows("repulsion", 1).load()
        self._damping = _DAMPING * jit.rows("damping", 1).load()[0]
        self._drift, self._nudge, self._lower, self._upper = (
            jit.rows(name, space.n).load() for name in ("drift", "nudge", "lower", "upper")
        )
        self._poses, self._points = jit.table("poses"), jit.rows("points", space.n + 1)
        # Where both cannot be met, position and orientation share the error as the tolerances do.
        ratio = self._tolerance.end_distance / self._tolerance.end_angle
        self._weights = jit.clip(ratio, 1e-2 * METRES_PER_RADIAN, METRES_PER_RADIAN) ** 2, 1.0

    def run(self) -> None:
        """Follow the path until it ends or cannot be followed, and write the report."""
        start = _Point(self._space.group.positions(self._q0), 0.0)
        first = _State(start, start, [0.0] * self._space.n, self._damping)
        steps = 20 * jit.cast(self._settings.capacity, INT)
        state = jit.loop(steps, self._advance, first, lambda state: state.ended)
        report = state.count, state.is_whole, state.has_slowed, state.has_stopped
        jit.rows("report", 4).store([jit.cast(value, FLOAT64) for value in report])

    def _advance(self, i: Scalar, state: _State) -> _State:
        """Judge the present point, add it to the track, and take a step."""
        settings, tolerance, (x, place) = self._settings, self._tolerance, state.here
        kinematics = self._space.kinematics(x, self._q0)
        distance, angle = _worst(self._residuals(kinematics, place))
        share = tolerance.share(distance, angle) / settings.leniency
        begun = i >= jit.cast(settings.settling, INT)
        at_the_end = place >= settings.last
        is_met = (distance <= tolerance.end_distance) & (angle <= tolerance.end_angle)
        is_whole = begun & at_the_end & is_met
        goes_on = (logical_not(begun) | (share <= _LOST_AT)) & (state.waited < _LONGEST_STOP)
        goes_on &= state.count + 1 < jit.cast(settings.capacity, INT)
        goes_on &= (jit.clock() < settings.deadline) & logical_not(is_stopped())
        ended = is_whole | logical_not(goes_on)

        apart = jit.maximum(
            place - state.kept.place, _largest(sub(x, state.kept.x)) / settings.turn
        )
        keeps = ended | (begun & ((state.count == 0) | (apart >= 0.5)))
        row = jit.world_row() * jit.cast(settings.capacity, INT) + state.count
        self._points.store([*x, place], row, keeps)

        pace = jit.clip((_STOP_AT - share) / (_STOP_AT - _SLOW_FROM), 0.0, 1.0)
        pace = jit.select(begun, jit.select(at_the_end, 0.0, pace), 1.0)
        onward = jit.select(begun, jit.minimum(pace, settings.last - place), 0.0)
        stopped = jit.maximum(1.0 - pace / _STOPPING, 0.0)
        wish = self._wish(x, onward, stopped)
        change, part = self._step(
            x, self._residuals(kinematics, place + onward), wish, state.damping
        )
        x, place = self._clipped(add(x, change)), place + part * onward
        rows = self._residuals(self._space.kinematics(x, self._q0), place)
        correction, _ = self._step(x, rows, [0.0] * len(x), _CORRECTOR * state.damping)

        least = _LEAST_DAMPING + self._damping * (1.0 - stopped) ** 4
        damping = state.damping * jit.select(dot(change, state.change) < 0.0, 4.0, 0.7)
        return _State(
            here=_Point(self._clipped(add(x, correction)), place),
            kept=jit.choose(keeps, state.here, state.kept),
            change=change,
            damping=jit.clip(damping, least, _MOST_DAMPING),
            count=state.count + keeps,
            waited=jit.select(stopped > 0.75, state.waited + settings.turn, 0.0),
            has_slowed=state.has_slowed | (part * pace < 1.0) & logical_not(ended),
            has_stopped=state.has_stopped | (stopped > 0.0) & logical_not(ended),
            is_whole=is_whole,
            ended=ended,
        )

    def _wish(self, x: Vector, onward: Scalar, stopped: Scalar) -> list[Scalar]:
        """Returns the joint motion that the course prefers. The tool's task overrules it."""
        metres, nudge = onward * self._settings.step, stopped * _NUDGE * self._settings.turn
        return [
            metres * (drift + self._repulsion * _away_from_limits(value, r.lower, r.upper))
            + nudge * way
            for value, drift, way, r in zip(x, self._drift, self._nudge, self._space.group.ranges)
        ]

    def _step(
        self, x: Vector, goals: list[tuple[GoalRows, GoalRows]], wish: Vector, damping: Scalar
    ) -> tuple[Vector, Scalar]:
        """Returns the change nearest to `wish` that removes the error, and a factor up to 1.

        The change has been cut by that factor, so that no joint moves more than a step may.
        A joint is left out if it is on a bound and the error pushes it further.
        """
        parts = [entry for both in goals for entry in zip(both, self._weights)]
        rows = [self._space.group.reduce(row) for part, _ in parts for row in part.jacobian]
        error = [e for part, _ in parts for e in part.error]
        weights = [weight for part, weight in parts for _ in part.error]
        pull = [e / weight for e, weight in zip(error, weights)]
        wish = list(map(jit.clip, wish, sub(self._lower, x), sub(self._upper, x)))
        left = sub(error, mat_vec(rows, wish))
        for j, (value, lower, upper) in enumerate(zip(x, self._lower, self._upper)):
            rising = dot([row[j] for row in rows], pull) > 0.0
            blocked = jit.select(rising, value >= upper, value <= lower)
            for row in rows:
                row[j] = jit.select(blocked, 0.0, row[j])
        change = add(wish, least_norm(rows, left, scale(damping, weights)))
        part = jit.minimum(self._settings.turn / (_largest(change) + 1e-30), 1.0)
        return scale(part, change), part

    def _residuals(self, kinematics: Kinematics, place: Scalar) -> list[tuple[GoalRows, GoalRows]]:
        width = 7 * len(self._goals)
        index = jit.minimum(jit.cast(place, INT), jit.cast(self._settings.last, INT) - 1)
        a, b = ([self._poses[(index + i) * width + k] for k in range(width)] for i in range(2))
        poses = add(a, scale(place - jit.cast(index, FLOAT64), sub(b, a)))
        return _residuals(self._goals, kinematics, poses)

    def _clipped(self, x: Vector) -> list[Scalar]:
        return list(map(jit.clip, x, self._lower, self._upper))


def _residuals(
    goals: list[FrameGoal], kinematics: Kinematics, poses: Vector
) -> list[tuple[GoalRows, GoalRows]]:
    return [
        goal.residuals(kinematics, Pose.from_wxyz_xyz(poses[7 * i :][:7]))
        for i, goal in enumerate(goals)
    ]


def _worst(goals: list[tuple[GoalRows, GoalRows]]) -> list[Scalar]:
    """Returns the largest distance and the largest angle of any tool."""
    return [jit.sqrt(reduce(jit.maximum, [row.miss for row in kind])) for kind in zip(*goals)]


def _largest(change: Vector) -> Scalar:
    return reduce(jit.maximum, map(abs, change))


def _away_from_limits(x: Scalar, lower: float, upper: float) -> Scalar:
    """Returns 1 at the lower limit and −1 at the upper, falling smoothly to 0 inside them."""
    if not 0.0 < upper - lower < inf:
        return 0.0
    near = _NEAR_A_LIMIT * (upper - lower)
    low, high = (jit.maximum(1.0 - room / near, 0.0) for room in (x - lower, upper - x))
    return low * low - high * high
