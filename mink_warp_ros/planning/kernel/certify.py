"""A curve of cubic pieces in joint space, which can be sampled quickly or proved clear.

To certify it, each lane takes an interval of a piece and tries to prove all of it allowed, from the
distances at its middle and a bound on the motion. An interval that fails is split, until it is
proved or so short that the curve must be at the limit there. Intervals are taken in order, so a
proof that is cut short has covered the curve up to some place.
"""

from glass_kernels import jit
from glass_kernels.jit import FLOAT32, FLOAT64, INT, Points, Scalar
from glass_kernels.vectors import scale, sub

from ...model.kinematics import Vector
from .layout import MAX_KNOTS, WIDEST, double, single
from .settings import PlannerSettings
from .validity import Validity, Verdict, batches_for

_MOST_FIRST_INTERVALS = 256  # of one piece
_SPLIT = 3  # parts of an interval that fails
_SHORTEST = 1e-6  # metres of travel in half an interval, below which a failure is final
_FINEST = 2.0**-24  # of a piece: float32 tells no shorter intervals apart
_STACK = 2048  # intervals: a piece's first ones, and what 16 lanes leave at each depth


class Curve:
    """The curve under test. Piece i is ``c0 + c1 u + c2 u² + c3 u³``, for u from 0 to 1.

    The number i + u is a *place* on the curve. *Travel* is about how many metres the robot moves.

    Attributes:
        spacing: The travel between samples.
        certify_every_edge: Set once sampling has missed collisions too often.
        stopped: The place at which a proof last failed, or `ran_out` of time.
        blamed: The check and the second shape of the pair that failed it, or -1.
    """

    def __init__(self, validity: Validity, spacing: Scalar) -> None:
        self._validity, self._space = validity, validity.space
        self._pieces = Points(MAX_KNOTS, 4 * self._space.n, FLOAT32)
        self._travel = jit.Array(MAX_KNOTS + 1, FLOAT32)  # metres, before each piece
        self._count = jit.Variable(0)  # of pieces
        self._top = jit.Variable(0)  # the number of intervals on the stack
        self._stack = [jit.Array(_STACK, FLOAT32) for _ in range(3)]  # piece, middle, half width
        self._failed = [jit.Array(WIDEST, FLOAT32) for _ in range(4)]  # the same, and the travel
        self._pairs = [jit.Array(WIDEST, INT) for _ in range(2)]  # the pair that failed each lane
        self.spacing = jit.Variable(spacing)
        self.certify_every_edge = jit.Variable(False)
        self.ran_out = jit.Variable(False)
        self.stopped = jit.Variable(0.0, FLOAT64)
        self.blamed = jit.Variable(-1), jit.Variable(-1)

    def clear(self) -> None:
        self._count.value = 0

    def add_line(self, a: Vector, b: Vector) -> None:
        way, still = single(sub(b, a)), [0.0] * len(a)
        self._add([single(a), way, still, still], self._space.travel(way))

    @jit.subroutine
    def add_between(self, before: Vector, after: Vector) -> None:
        """Append the piece between two knots: a time, positions, velocities and accelerations."""
        n, span = self._space.n, after[0] - before[0]
        x, velocity, acceleration = (before[1 + i * n :][:n] for i in range(3))
        c1, c2 = scale(span, velocity), scale(0.5 * span * span, acceleration)
        c3 = scale(span * span * (1.0 / 6.0), sub(after[1 + 2 * n :], acceleration))
        c = [single(part) for part in (x, c1, c2, c3)]
        self._add(c, self._space.travel([abs(p + q) + abs(r) for p, q, r in zip(*c[1:])]))

    def _add(self, c: list[list[Scalar]], travel: Scalar) -> None:
        i = self._count.value
        self._pieces[i] = jit.flatten(c)
        self._travel[i + 1] = self._travel[i] + travel
        self._count.value = i + 1

    def point(self, place: Scalar) -> list[Scalar]:
        """Returns the joints' positions at a place."""
        piece = jit.minimum(jit.cast(place, INT), self._count.value - 1)
        u = jit.cast(place - jit.cast(piece, FLOAT64), FLOAT32)
        return [jit.polynomial(u, c) for c in self._coefficients(piece)]

    def travel_between(self, first: Scalar, last: Scalar) -> Scalar:
        """Returns the travel of the whole pieces that two places span."""
        end = jit.minimum(jit.cast(last, INT) + 1, self._count.value)
        return self._travel[end] - self._travel[jit.cast(first, INT)]

    def _coefficients(self, piece: Scalar) -> list[list[Scalar]]:
        """Returns c0 to c3 for each joint."""
        c, n = self._pieces[piece], self._space.n
        return [c[i::n] for i in range(n)]

    @jit.subroutine
    def seems_allowed(self) -> Scalar:
        """Returns whether even samples are allowed, or with `certify_every_edge`, all points."""
        count, allowed = self._count.value, jit.Variable(True)
        total = self._travel[count]
        batches = batches_for(total / self.spacing.value)
        stretch = total / jit.cast(jit.lane_count(), FLOAT32)
        for batch in jit.span(batches):
            offset = (jit.cast(batch, FLOAT32) + 0.5) / jit.cast(batches, FLOAT32) + 0.5
            where = stretch * (jit.cast(jit.lane_index(), FLOAT32) + offset - jit.floor(offset))
            found = [jit.Variable(jit.varying(x)) for x in (0, 0.0, self._travel[1])]
            for i in jit.span(count - 1):
                start, end = self._travel[i + 1], self._travel[i + 2]
                for variable, value in zip(found, (i + 1, start, end)):
                    variable.value = jit.select(where > start, value, variable.value)
            piece, start, end = (variable.value for variable in found)
            u = jit.minimum((where - start) / (end - start + 1e-20), 1.0)
            x = [jit.polynomial(u, c) for c in self._coefficients(piece)]
            allowed.value = self._validity.are_allowed(x)
            jit.leave_if(jit.logical_not(allowed.value))
        with jit.when(allowed.value & self.certify_every_edge.value):
            allowed.value = self.is_certified(self._validity.goal.value)
        return allowed.value

    def is_certified(self, goal: Scalar) -> Scalar:
        """Returns whether it is proved in time, given the tight pairs of the start and `goal`."""
        start = jit.Variable(0.0, FLOAT64).value  # A plain 0.0 would compile a float32 twin.
        return self.is_certified_between(goal, start, jit.cast(self._count.value, FLOAT64))

    @jit.subroutine
    def is_certified_between(self, goal: Scalar, start: Scalar, end: Scalar) -> Scalar:
        """Returns the same for the part between two places."""
        lanes, begun = jit.lane_count(), jit.Variable(jit.cast(start, INT))
        good = jit.Variable(True)
        self._top.value, self.ran_out.value = 0, False
        for _ in jit.span():
            for _ in jit.span():
                piece = jit.cast(begun.value, FLOAT64)
                jit.leave_if((self._top.value >= lanes) | (piece >= end))
                span = jit.maximum(start - piece, 0.0), jit.minimum(end - piece, 1.0)
                self._begin(begun.value, *single(span))
                begun.value += 1
            top = self._top.value
            jit.leave_if(top == 0)
            with jit.when(self._validity.is_late()):
                piece, middle, half = double([array[top - 1] for array in self._stack])
                good.value, self.ran_out.value = False, True
                self.stopped.value = jit.maximum(piece + (middle - half), start)
            jit.leave_if(self.ran_out.value)
            good.value = self._try_next(goal, jit.cast(begun.value, FLOAT64) >= end)
            jit.leave_if(jit.logical_not(good.value))
        return good.value

    def _try_next(self, goal: Scalar, is_last: Scalar) -> Scalar:
        """Prove or split the intervals on top of the stack. Returns False at a fault."""
        top, good = self._top.value, jit.Variable(True)
        first = self._top.value = jit.maximum(top - jit.lane_count(), 0)
        interval = [a[jit.minimum(first + jit.lane_index(), top - 1)] for a in self._stack]
        (proved, *pair), travel = self._try(goal, *interval)
        with jit.when(jit.any_lane(jit.logical_not(proved))):
            values = [*interval, jit.select(proved, -1.0, travel), *pair]
            for array, value in zip(self._failed + self._pairs, values):
                array.set_lanes(0, value)
            faults = jit.Variable(0)
            for lane in jit.span(top - first):
                faults.value += jit.logical_not(self._failed[3][lane] < 0.0)
            # Lanes that would be idle take finer parts. No curve is left to fill them.
            idle = jit.select(is_last, jit.maximum(jit.lane_count() - first, 0), 0)
            parts = jit.maximum(idle // jit.maximum(faults.value, 1), _SPLIT)
            for lane in jit.span(top - first):
                piece, middle, half, travel = (array[lane] for array in self._failed)
                with jit.when(jit.logical_not(travel < 0.0)):
                    can_split = (travel > _SHORTEST) & (half > _FINEST)
                    with jit.when(jit.logical_not(can_split & (self._top.value + parts < _STACK))):
                        good.value, self.stopped.value = False, sum(double([piece, middle]))
                        for variable, array in zip(self.blamed, self._pairs):
                            variable.value = array[lane]
                    self._write(self._top.value, piece, middle + half, half, parts)
                    self._top.value += parts
        return good.value

    def _try(self, goal: Scalar, piece: Scalar, u: Scalar, half: Scalar) -> tuple[Verdict, Scalar]:
        """Returns whether an interval is proved, and the travel in half of it."""
        x, step, spread = [], [], []
        for c in self._coefficients(jit.cast(piece, INT)):
            x.append(jit.polynomial(u, c))
            step.append(half * (c[1] + u * (2.0 * c[2] + 3.0 * u * c[3])))
            spread.append(half * half * (abs(c[2] + 3.0 * u * c[3]) + half * abs(c[3])))
        travel = self._space.travel([abs(along) + aside for along, aside in zip(step, spread)])
        return self._validity.is_proved(x, step, spread, goal), travel

    def _begin(self, piece: Scalar, start: Scalar, end: Scalar) -> None:
        """Put part of a piece under the few intervals that are on the stack."""
        travel = (end - start) * (self._travel[piece + 1] - self._travel[piece])
        parts = jit.minimum(
            travel / (PlannerSettings.FIRST_INTERVAL * self._space.size), _MOST_FIRST_INTERVALS
        )
        parts, top = jit.cast(parts, INT) + 1, self._top.value
        for i in jit.span(top):
            for array in self._stack:
                array[top - 1 - i + parts] = array[top - 1 - i]
        self._write(0, jit.cast(piece, FLOAT32), end, 0.5 * (end - start), parts)
        self._top.value = top + parts

    def _write(self, at: Scalar, piece: Scalar, end: Scalar, half: Scalar, parts: Scalar) -> None:
        """Write an interval into the stack in equal parts, of which the first comes on top."""
        half = half / jit.cast(parts, FLOAT32)
        for i in jit.span(parts):
            middle = end - half * jit.cast(2 * i + 1, FLOAT32)
            for array, value in zip(self._stack, (piece, middle, half)):
                array[at + i] = value
