"""The kernel of time scaling: it finds a time law τ(t) for a plan P, and writes P(τ(t)) as cubics.

The *rate* is dτ/dt, and its derivative is the *slope*. Time passes in steps of equal length, and
the slope is linear within each. A *manoeuvre* is one step to a new slope, and then a few in which
the slope returns to 0, so that it ends at a constant rate. Before each step, a search finds the
manoeuvre that ends nearest to the wanted rate and keeps the limits. If there is none, the last one
goes on. It can always be followed by its final rate, since that is the plan slowed evenly. Without
a jerk limit the slope may jump, so a manoeuvre is a single step at a constant slope.

A step is cut at the plan's knots. At a constant rate each part is then a cubic of the plan itself.
Otherwise it becomes three cubics that match the position, velocity and acceleration of P(τ(t)) at
both ends, or one where that does as well. The limits are checked on those cubics, exactly.
"""

from collections.abc import Sequence
from functools import partial, reduce
from operator import and_
from typing import NamedTuple

from glass_kernels import jit
from glass_kernels.jit import FLOAT64, INT, Points, Scalar, logical_not, select
from mink_warp_ros.control.output.kernel.profile import Vector
from mink_warp_ros.trajectory import ROUNDING

MOST_KNOTS = 512  # of one command. A robot is not let go so fast that its stop would need more.
_FORESIGHT = 3  # manoeuvres ahead from which the rate already falls for a velocity limit
_LOOKS = 6  # points of the plan that are looked at within that time
_MOST_TRIES = 16  # manoeuvres before one step
_CLOSE = 0.05  # share of a manoeuvre's change of rate to which the best is searched for
_SAME = 1e-9  # Two rates, or two values of τ in seconds, that are this close count as one.
_UNNOTICED = 5e-7  # s: acceleration may step by what the jerk limit allows in this time
_THIRD, _SIXTH = 1 / 3, 1 / 6  # Multiplying is several times as quick as dividing.


class Request(NamedTuple):
    """The numbers of one launch."""

    step: Scalar  # microseconds
    release: Scalar  # steps in which a manoeuvre's slope returns to 0; none if it may jump
    driven: Scalar  # steps towards `rate`, after which the wanted rate is 0
    rate: Scalar
    first_rate: Scalar  # the highest at which the plan may begin
    last_rate: Scalar  # and end
    duration: Scalar  # of the plan, in seconds


class State(NamedTuple):
    """The time law between two steps."""

    progress: Scalar  # τ, in seconds
    piece: Scalar  # the index of the plan's piece that holds τ
    rate: Scalar = 0.0
    slope: Scalar = 0.0
    steps_left: Scalar = 0.0  # of the manoeuvre under way
    final_rate: Scalar = 0.0  # at which that ends


class Memory:
    """The arrays that the host and the kernel share. The host writes the first state."""

    def __init__(self, joints: int) -> None:
        self.request = Points(1, len(Request._fields))
        self.limits = Points(5, joints)  # lower, upper, velocity, acceleration and jerk
        self.speeds = Points(1, joints)  # the velocity limits, or the first velocities if higher
        self.states = Points(MOST_KNOTS, len(State._fields))
        self.knots = Points(MOST_KNOTS + 3, 1 + 2 * joints)  # microseconds, positions, velocities
        self.counts = Points(1, 2)  # of states and knots. Both are 0 if no stop was found.


class _Place(NamedTuple):
    """How far a run of steps has got, and what it has met."""

    progress: Scalar
    piece: Scalar
    rate: Scalar
    slope: Scalar
    knot: Scalar  # the index of the last knot that was written
    fits: Scalar  # whether it has kept the limits of position, acceleration and jerk
    is_slow: Scalar  # whether it has kept the velocity limits


class _Cell:
    """A named tuple of scalars that sequential code can assign."""

    def __init__(self, first: _Place) -> None:
        self._variables = [jit.Variable(x) for x in first]

    def get(self) -> _Place:
        return _Place(*(variable.value for variable in self._variables))

    def set(self, place: _Place) -> None:
        for variable, x in zip(self._variables, place):
            variable.value = x


def trace_time_law(memory: Memory) -> None:
    """Writes the states and knots of a command that drives as requested, and then stops.

    The table "plan" has a row for each piece: its two times, and then each joint's position,
    velocity, acceleration and jerk at the first. A last row stands at the plan's end for ever.
    """
    _Search(memory).run()


class _Search:
    def __init__(self, memory: Memory) -> None:
        self._memory, self._request = memory, Request(*memory.request[0])
        self._plan, self._width = jit.table("plan", FLOAT64), 2 + 4 * memory.limits.width

    def run(self) -> None:
        memory, request = self._memory, self._request
        first = State(*memory.states[0])
        start = _Place(first.progress, jit.cast(first.piece, INT), *first[2:4], 0, True, True)
        here = _Cell(start)
        steps_left, final_rate = jit.Variable(first.steps_left), jit.Variable(first.final_rate)
        with jit.when((first.progress == 0.0) & (first.rate == 0.0)):
            # The plan begins at rest, so it can begin at any rate.
            final_rate.value = jit.minimum(self._wanted_rate(start), request.first_rate)
            here.set(start._replace(rate=final_rate.value))
        x, tangent, _, _ = zip(*self._derivatives(start.piece, start.progress))
        memory.knots[0] = [0.0, *x, *(first.rate * p for p in tangent)]
        memory.counts[0] = [0.0, 0.0]
        # A velocity that is over a lowered limit may only fall.
        speeds = [abs(first.rate * p) for p in tangent]
        memory.speeds[0] = [ROUNDING * v for v in map(jit.maximum, memory.limits[2], speeds)]

        for i in jit.span(MOST_KNOTS - 1):
            place, drives = here.get(), jit.cast(i, FLOAT64) < request.driven
            wanted = jit.Variable(0.0, FLOAT64)
            with jit.when(drives):
                wanted.value = self._wanted_rate(place)
            is_new, final_rate.value = self._best_rate(place, final_rate.value, wanted.value)
            left = select(is_new, request.release, jit.maximum(steps_left.value - 1.0, 0.0))
            easing = place.slope * left / (left + 1.0)
            place = self._step(place, select(is_new, self._slope(place, final_rate.value), easing))
            jit.leave_if(logical_not(place.fits & place.is_slow & (place.knot < MOST_KNOTS)))

            place = place._replace(rate=select(left == 0.0, final_rate.value, place.rate))
            here.set(place)
            steps_left.value, piece = left, jit.cast(place.piece, FLOAT64)
            memory.states[i + 1] = State(place.progress, piece, *place[2:4], left, final_rate.value)
            stands = logical_not(drives) & (left == 0.0) & (place.rate == 0.0)
            is_over = stands | (place.progress >= request.duration)
            with jit.when(is_over):
                memory.counts[0] = [jit.cast(i + 2, FLOAT64), jit.cast(place.knot + 1, FLOAT64)]
            jit.leave_if(is_over)

    @jit.subroutine
    def _wanted_rate(self, place: _Place) -> Scalar:
        """Returns the requested rate, or the less that keeps the velocity limits a little ahead."""
        request, rate = self._request, jit.Variable(self._request.rate)
        apart = _FORESIGHT * 1e-6 * request.step * jit.maximum(1.0 + request.release, 2.0) / _LOOKS
        piece, there = jit.Variable(place.piece), jit.Variable(place.progress)
        for _ in jit.span(_LOOKS + 1):
            for _ in jit.span():
                jit.leave_if(logical_not(there.value >= self._end_of(piece.value)))
                piece.value += 1
            joints = self._derivatives(piece.value, there.value)
            for (_, tangent, _, _), most in zip(joints, self._memory.limits[2]):
                rate.value = jit.minimum(rate.value, most / (abs(tangent) + 1e-30))
            there.value += apart * jit.maximum(rate.value, place.rate)
        ends = there.value >= request.duration
        return select(ends, jit.minimum(rate.value, 0.99 * request.last_rate), rate.value)

    def _best_rate(self, place: _Place, final: Scalar, wanted: Scalar) -> tuple[Scalar, Scalar]:
        """Returns whether a manoeuvre can end nearer to `wanted` than `final`, and the best end."""
        request, found, best = self._request, jit.Variable(False), jit.Variable(final)
        near, far = jit.Variable(final), jit.Variable(wanted)  # The best lies between these.
        # The slope changes little from step to step, so strides grow from there, up to bisection.
        holding = place.rate + 1e-6 * request.step * place.slope * (1.0 + 0.5 * request.release)
        can_hold = (holding - final) * (wanted - holding) > 0.0
        trial = jit.Variable(select(can_hold, holding, wanted))
        stride = jit.Variable(select(can_hold, 0.9 * _CLOSE * abs(holding - place.rate), 1.0))
        for _ in jit.span(select(abs(wanted - final) > _SAME * wanted, _MOST_TRIES, 0)):
            tried = trial.value
            slope = self._slope(place, tried)
            stepped = self._step(place, slope)
            released = _Cell(stepped)
            for k in jit.span(jit.cast(request.release, INT)):
                jit.leave_if(logical_not(released.get().fits))
                share = 1.0 - jit.cast(k + 1, FLOAT64) / request.release
                released.set(self._step(released.get(), share * slope))
            fits = released.get().fits
            is_good = fits & stepped.is_slow
            found.value, best.value = found.value | is_good, select(is_good, tried, best.value)
            goes_further = is_good | (fits & (wanted < final))  # Too fast: it must brake harder.
            near.value = select(goes_further, tried, near.value)
            far.value = select(goes_further, far.value, tried)
            jit.leave_if(abs(far.value - near.value) <= _CLOSE * abs(near.value - place.rate))
            middle = 0.5 * (near.value + far.value)
            trial.value = jit.clip(middle, tried - stride.value, tried + stride.value)
            stride.value *= 3.0
        return found.value, best.value

    def _slope(self, place: _Place, final_rate: Scalar) -> Scalar:
        """Returns the slope after the first step of the manoeuvre that ends at that rate."""
        release, mean = self._request.release, (final_rate - place.rate) * 1e6 / self._request.step
        return select(release == 0.0, mean, (2.0 * mean - place.slope) / (1.0 + release))

    @jit.subroutine
    def _step(self, start: _Place, slope: Scalar) -> _Place:
        """Writes the knots of a step that ends with that slope, and returns the place after it."""
        request = self._request
        start = start._replace(slope=select(request.release == 0.0, slope, start.slope))
        bend = (slope - start.slope) / (1e-6 * request.step)  # d³τ/dt³
        here, left = _Cell(start), jit.Variable(request.step)
        for _ in jit.span():
            place = here.get()
            jit.leave_if(logical_not((left.value > 0.0) & (place.progress < request.duration)))
            law = [0.0, place.rate, place.slope / 2.0, bend / 6.0]
            end = self._end_of(place.piece)
            micros = _time_to_cover(law, end - place.progress - _SAME, left.value)
            place = self._write_cubics(place, bend, micros)
            is_passed = place.progress >= end - 2.0 * _SAME
            is_through = is_passed & (end >= request.duration)
            progress = select(is_through, end, place.progress)
            fits = place.fits & (logical_not(is_through) | (place.rate <= request.last_rate))
            here.set(place._replace(progress=progress, piece=place.piece + is_passed, fits=fits))
            left.value -= micros
        return here.get()._replace(slope=slope)

    def _write_cubics(self, place: _Place, bend: Scalar, micros: Scalar) -> _Place:
        """Writes and checks the cubics of that many microseconds, within one piece of the plan."""
        time, per_time = 1e-6 * micros, 1e6 / micros
        way = jit.polynomial(time, [0.0, place.rate, 0.5 * place.slope, _SIXTH * bend])
        rate = jit.polynomial(time, [place.rate, place.slope, 0.5 * bend])
        slope = place.slope + time * bend
        starts, exact, single = [], [], []  # `exact` and `single`: accelerations at both ends
        for x, p1, p2, p3 in self._derivatives(place.piece, place.progress):
            q1, q2 = jit.polynomial(way, [p1, p2, 0.5 * p3]), p2 + way * p3
            shift = jit.polynomial(way, [0.0, p1, 0.5 * p2, _SIXTH * p3])
            v0, v1 = p1 * place.rate, q1 * rate
            mean, tilt = per_time * (v1 - v0), per_time * (6.0 * per_time * shift - 3.0 * (v0 + v1))
            starts.append((x, v0))
            exact.append((p2 * place.rate**2 + p1 * place.slope, q2 * rate**2 + q1 * slope))
            single.append((mean + tilt, mean - tilt))  # of the one cubic through both ends
        is_close = [
            jit.maximum(abs(a[0] - b[0]), abs(a[1] - b[1])) <= _UNNOTICED * jerk
            for a, b, jerk in zip(exact, single, self._memory.limits[4])
        ]

        outer, is_even = jit.floor(_THIRD * micros + 0.1), (place.slope == 0.0) & (bend == 0.0)
        is_single, here = reduce(and_, is_close) | (outer == 0.0), _Cell(place)
        with jit.when(is_single):
            here.set(self._write(place, starts, [micros], single, is_even))
        with jit.when(logical_not(is_single)):
            accelerations = list(map(partial(_three_cubics, outer / micros), single, exact))
            spans = [outer, micros - 2.0 * outer, outer]
            here.set(self._write(place, starts, spans, accelerations, is_even))
        return here.get()._replace(progress=place.progress + way, rate=rate, slope=slope)

    def _write(
        self,
        place: _Place,
        states: Sequence[Vector],
        spans: Vector,
        accelerations: Sequence[Vector],
        is_even: Scalar,
    ) -> _Place:
        """Appends cubics, and returns the place with their verdicts.

        Args:
            states: Each joint's first position and velocity.
            spans: Each cubic's microseconds.
            accelerations: Each joint's, at all the knots.
            is_even: Whether the rate is constant. The cubics then keep the ranges as the plan does.
        """
        memory, fits, is_slow = self._memory, [place.fits], [place.is_slow]
        limits = list(zip(*(memory.limits[i] for i in (0, 1, 3, 4)), memory.speeds[0]))
        now = memory.knots[place.knot][0]
        for i, micros in enumerate(spans):
            span, ends = 1e-6 * micros, []
            for (x, v), own, (lower, upper, most, jerk, speed) in zip(
                states, accelerations, limits
            ):
                a, b = own[i : i + 2]
                x1, v1 = x + span * (v + _SIXTH * span * (2.0 * a + b)), v + 0.5 * span * (a + b)
                peaks_low = abs(v * (a - b) + 0.5 * span * a * a) <= speed * abs(a - b)
                is_slow += [abs(v1) <= speed, (a * b >= 0.0) | peaks_low]
                fits += [jit.maximum(abs(a), abs(b)) <= most, abs(b - a) <= jerk * (span + _SAME)]
                hull = x + _THIRD * span * v, x1 - _THIRD * span * v1, x1  # Bézier points
                inside = (reduce(jit.minimum, hull) >= lower) & (reduce(jit.maximum, hull) <= upper)
                fits.append(is_even | inside)
                ends.append((x1, v1))
            now, states = now + micros, ends
            memory.knots[place.knot + i + 1] = [now, *jit.flatten(list(zip(*ends)))]
        knot = place.knot + len(spans)
        return place._replace(knot=knot, fits=reduce(and_, fits), is_slow=reduce(and_, is_slow))

    def _end_of(self, piece: Scalar) -> Scalar:
        return self._plan[piece * self._width + 1]

    def _derivatives(self, piece: Scalar, progress: Scalar) -> list[list[Scalar]]:
        """Returns each joint's P, P′, P″ and P‴ at a τ in that piece."""
        row = [self._plan[piece * self._width + i] for i in range(self._width)]
        t = progress - row[0]
        return [
            [x + t * (v + t * (a / 2 + _SIXTH * t * j)), v + t * (a + t * j / 2), a + t * j, j]
            for x, v, a, j in zip(row[2::4], row[3::4], row[4::4], row[5::4])
        ]


def _time_to_cover(law: list[Scalar], way: Scalar, most: Scalar) -> Scalar:
    """Returns the whole microseconds, up to `most`, in which a rising polynomial reaches `way`."""
    short, enough = jit.Variable(0.0, FLOAT64), jit.Variable(most)
    with jit.when(jit.polynomial(1e-6 * most, law) > way):
        for _ in jit.span():
            jit.leave_if(enough.value - short.value <= 1.0)
            tried = jit.floor(0.5 * (short.value + enough.value))
            reaches = jit.polynomial(1e-6 * tried, law) >= way
            short.value = select(reaches, short.value, tried)
            enough.value = select(reaches, tried, enough.value)
    return enough.value


def _three_cubics(outer: Scalar, single: Vector, exact: Vector) -> list[Scalar]:
    """Returns the accelerations at the four knots of three cubics that do what a single one does.

    They change position and velocity by as much, since their acceleration has the same integral
    and the same first moment about the middle.

    Args:
        outer: The share of the time that the first cubic takes, and the last too.
        single: The single cubic's accelerations at its two ends.
        exact: Those that the three are to have there.
    """
    first, last = exact
    half = 0.5 / (1.0 - outer)
    mean = half * (single[0] + single[1] - outer * (first + last))
    tilt = half * (single[0] - single[1] - outer * (3.0 - 2.0 * outer) * (first - last))
    return [first, mean + tilt, mean - tilt, last]
