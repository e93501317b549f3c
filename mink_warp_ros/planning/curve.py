"""In a trace: a curve of cubic pieces, which can be sampled quickly or certified.

To certify it, each lane takes an interval of a piece and tries to prove all of it allowed, from the
distances at its middle and a bound on the motion. An interval that fails is split, until it is
proved or so short that the curve must be at the limit there.
"""

from glass_kernels import jit
from glass_kernels.jit import FLOAT32, INT, Scalar
from glass_kernels.vectors import scale, sub

from ..model.kinematics import Vector
from .memory import MAX_KNOTS, WIDEST, Points, single
from .validity import Validity, batches_for

_FIRST_INTERVAL = 0.04  # of the robot's size
_MOST_FIRST_INTERVALS = 256  # of one piece
_SPLIT = 3
_SHORTEST = 1e-6  # metres of travel in half an interval
_FINEST = 2.0**-24  # of a piece: float32 tells no shorter intervals apart
_STACK = 2048  # intervals: a piece's first ones, and what 16 lanes leave at each depth


class Curve:
    """Piece i is ``c0 + c1 u + c2 u² + c3 u³``, for u from 0 to 1.

    Attributes:
        spacing: Metres of travel between samples.
        is_wary: Whether samples have missed so much that every edge and change is now certified.
        fault: The piece at which certifying last failed, plus its u there.
    """

    def __init__(self, validity: Validity, spacing: Scalar) -> None:
        self._validity, self._space = validity, validity.space
        self._pieces = Points(MAX_KNOTS, 4 * self._space.n, FLOAT32)
        self._travel = jit.Array(MAX_KNOTS + 1, FLOAT32)  # before each piece
        self._count, self._top = jit.Variable(0), jit.Variable(0)
        self._stack = [jit.Array(_STACK, FLOAT32) for _ in range(3)]  # piece, middle, half width
        self._failed = [jit.Array(WIDEST, FLOAT32) for _ in range(4)]  # the same, and the travel
        self.is_wary = jit.Variable(False)
        self.spacing, self.fault = jit.Variable(spacing), jit.Variable(0.0)

    def clear(self) -> None:
        """Remove all pieces."""
        self._count.value = 0

    def add_line(self, a: Vector, b: Vector) -> None:
        """Append a straight piece."""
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

    def _coefficients(self, piece: Scalar) -> list[list[Scalar]]:
        """For each joint, its c0 to c3."""
        c, n = self._pieces[piece], self._space.n
        return [c[i::n] for i in range(n)]

    @jit.subroutine
    def seems_allowed(self) -> Scalar:
        """Whether evenly spaced samples are, or if `is_wary`, all of it. Each batch spans it."""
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
        with jit.when(allowed.value & self.is_wary.value):
            allowed.value = self.is_certified(-1)
        return allowed.value

    @jit.subroutine
    def is_certified(self, goal: Scalar) -> Scalar:
        """Whether every point is proved allowed before the deadline. `goal` is an end's index."""
        lanes, begun, good = jit.lane_count(), jit.Variable(0), jit.Variable(True)
        self._top.value = 0
        for _ in jit.span():
            for _ in jit.span():
                jit.leave_if((self._top.value >= lanes) | (begun.value == self._count.value))
                self._begin(begun.value)
                begun.value += 1
            top = self._top.value
            jit.leave_if(top == 0)
            first = self._top.value = jit.maximum(top - lanes, 0)
            interval = [a[jit.minimum(first + jit.lane_index(), top - 1)] for a in self._stack]
            proved, travel = self._try(goal, *interval)
            with jit.when(jit.any_lane(jit.logical_not(proved))):
                for array, value in zip(
                    self._failed, [*interval, jit.select(proved, -1.0, travel)]
                ):
                    array.set_lanes(0, value)
                for lane in jit.span(top - first):
                    piece, middle, half, travel = (array[lane] for array in self._failed)
                    with jit.when(jit.logical_not(travel < 0.0)):
                        with jit.when(jit.logical_not((travel > _SHORTEST) & (half > _FINEST))):
                            good.value, self.fault.value = False, piece + middle
                        self._push(piece, middle - half, half, _SPLIT)
            good.value &= (self._top.value < _STACK) & jit.logical_not(self._validity.is_late())
            jit.leave_if(jit.logical_not(good.value))
        return good.value

    def _try(self, goal: Scalar, piece: Scalar, u: Scalar, half: Scalar) -> tuple[Scalar, Scalar]:
        """Whether an interval is proved, and about how far the robot moves in half of it."""
        x, step, spread = [], [], []
        for c in self._coefficients(jit.cast(piece, INT)):
            x.append(jit.polynomial(u, c))
            step.append(half * (c[1] + u * (2.0 * c[2] + 3.0 * u * c[3])))
            spread.append(half * half * (abs(c[2] + 3.0 * u * c[3]) + half * abs(c[3])))
        travel = self._space.travel([abs(along) + aside for along, aside in zip(step, spread)])
        return self._validity.is_proved(x, step, spread, goal), travel

    def _begin(self, piece: Scalar) -> None:
        travel = self._travel[piece + 1] - self._travel[piece]
        parts = jit.minimum(travel / (_FIRST_INTERVAL * self._space.size), _MOST_FIRST_INTERVALS)
        self._push(jit.cast(piece, FLOAT32), 0.0, 0.5, jit.cast(parts, INT) + 1)

    def _push(self, piece: Scalar, start: Scalar, half: Scalar, parts: Scalar) -> None:
        """Put an interval on the stack, in equal parts."""
        half = half / jit.cast(parts, FLOAT32)
        for i in jit.span(parts):
            middle = start + half * jit.cast(2 * i + 1, FLOAT32)
            for array, value in zip(self._stack, (piece, middle, half)):
                array[self._top.value] = value
            self._top.value += 1
