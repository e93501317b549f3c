"""The kernel of time scaling: it finds a time law τ(t) for a plan P, and writes P(τ(t)) as cubics.

The *rate* is dτ/dt, and its derivative is the *slope*. Time passes in steps of equal length, and
the slope is linear within each. A *manoeuvre* is one step to a new slope, and then a few in which
the slope returns to 0, so that it ends at a constant rate. Before each step, bisection finds the
manoeuvre that ends nearest to the wanted rate and keeps the limits. If there is none, the last one
goes on. It can always be followed by its final rate, since that is the plan slowed evenly.

A step is cut at the plan's knots. At a constant rate each part is then a cubic of the plan itself.
Otherwise it becomes three cubics that match the position, velocity and acceleration of P(τ(t)) at
both ends, or one where that does as well. The limits are checked on those cubics, exactly.
"""

from functools import reduce
from operator import and_
from typing import NamedTuple

from glass_kernels import jit
from glass_kernels.jit import FLOAT64, INT, Points, Scalar, logical_not, select
from mink_warp_ros.trajectory import ROUNDING

MOST_KNOTS = 512  # of one command. A robot is not let go so fast that its stop would need more.
_FORESIGHT = 3  # manoeuvres ahead from which the rate already falls for a velocity limit
_LOOKS = 6  # points of the plan that are looked at within that time
_BISECTIONS = 16
_CLOSE = 0.02  # share of a manoeuvre's change of rate to which it is bisected
_SAME = 1e-9  # Two rates, or two values of τ in seconds, that are this close count as one.
_UNNOTICED = 5e-7  # s: acceleration may step by what the jerk limit allows in this time


class Request(NamedTuple):
    """The numbers of one launch."""

    step: Scalar  # microseconds
    release: Scalar  # steps in which a manoeuvre's slope returns to 0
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
        apart = _FORESIGHT * 1e-6 * request.step * (1.0 + request.release) / _LOOKS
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
        near, far = jit.Variable(final), jit.Variable(wanted)
        for i in jit.span(select(abs(wanted - final) > _SAME * wanted, _BISECTIONS, 0)):
            tried = select(i == 0, wanted, 0.5 * (near.value + far.value))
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
        return found.value, best.value

    def _slope(self, place: _Place, final_rate: Scalar) -> Scalar:
        """Returns the slope after the first step of the manoeuvre that ends at that rate."""
        step, release = 1e-6 * self._request.step, self._request.release
        return (2.0 * (final_rate - place.rate) / step - place.slope) / (1.0 + release)

    @jit.subroutine
    def _step(self, start: _Place, slope: Scalar) -> _Place:
        """Writes the knots of a step that ends with that slope, and returns the place after it."""
        request, here = self._request, _Cell(start)
        bend = (slope - start.slope) / (1e-6 * request.step)  # d³τ/dt³
        left = jit.Variable(request.step)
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
        memory, time = self._memory, 1e-6 * micros
        way = jit.polynomial(time, [0.0, place.rate, place.slope / 2.0, bend / 6.0])
        rate = jit.polynomial(time, [place.rate, place.slope, bend / 2.0])
        slope = place.slope + time * bend
        joints, is_one = [], True
        for (x, p1, p2, p3), jerk in zip(
            self._derivatives(place.piece, place.progress), memory.limits[4]
        ):
            q1, q2 = jit.polynomial(way, [p1, p2, p3 / 2.0]), p2 + way * p3
            shift = jit.polynomial(way, [0.0, p1, p2 / 2.0, p3 / 6.0])
            v0, v1 = p1 * place.rate, q1 * rate
            exact = p2 * place.rate**2 + p1 * place.slope, q2 * rate**2 + q1 * slope
            # The one cubic through both ends has the accelerations mean ± tilt.
            mean, tilt = (v1 - v0) / time, (6.0 * shift / time - 3.0 * (v0 + v1)) / time
            miss = jit.maximum(abs(mean + tilt - exact[0]), abs(mean - tilt - exact[1]))
            is_one = is_one & (miss <= _UNNOTICED * jerk)
            joints.append((x, v0, mean, tilt, exact))

        outer = jit.floor(micros / 3.0)
        spans = [1e-6 * outer, 1e-6 * (micros - 2.0 * outer), 1e-6 * outer]
        is_one, is_even = is_one | (outer == 0.0), (place.slope == 0.0) & (bend == 0.0)
        curves, fits, is_slow = [], [place.fits], [place.is_slow]
        limits = zip(*(memory.limits[i] for i in (0, 1, 3, 4)), memory.speeds[0])
        for (x, v, mean, tilt, exact), (lower, upper, most, jerk, speed) in zip(joints, limits):
            ends = jit.choose(is_one, (mean + tilt, mean - tilt), exact)
            accelerations, states = _three_cubics(spans, mean, tilt, *ends), []
            for span, a, b in zip(spans, accelerations, accelerations[1:]):
                x1, v1 = x + span * (v + span * (2.0 * a + b) / 6.0), v + span * (a + b) / 2.0
                turning = select(a * b < 0.0, v + 0.5 * span * a * a / (a - b), v1)
                is_slow.append(jit.maximum(abs(turning), abs(v1)) <= speed)
                fits += [jit.maximum(abs(a), abs(b)) <= most, abs(b - a) <= jerk * (span + _SAME)]
                hull = x + span * v / 3.0, x1 - span * v1 / 3.0, x1  # Bézier points
                inside = (reduce(jit.minimum, hull) >= lower) & (reduce(jit.maximum, hull) <= upper)
                fits.append(is_even | inside)
                states.append((x := x1, v := v1))
            curves.append(states)

        began = memory.knots.array[place.knot * memory.knots.width]
        for i, (after, knot) in enumerate(zip((outer, micros - outer, micros), zip(*curves))):
            last = place.knot + select(is_one, 1, i + 1)
            memory.knots[last] = [began + after, *jit.flatten(list(zip(*knot)))]
        verdicts = reduce(and_, fits), reduce(and_, is_slow)
        return _Place(place.progress + way, place.piece, rate, slope, last, *verdicts)

    def _end_of(self, piece: Scalar) -> Scalar:
        return self._plan[piece * self._width + 1]

    def _derivatives(self, piece: Scalar, progress: Scalar) -> list[list[Scalar]]:
        """Returns each joint's P, P′, P″ and P‴ at a τ in that piece."""
        row = [self._plan[piece * self._width + i] for i in range(self._width)]
        t = progress - row[0]
        return [
            [jit.polynomial(t, [x, v, a / 2.0, j / 6.0]), v + t * (a + t * j / 2.0), a + t * j, j]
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


def _three_cubics(
    spans: list[Scalar], mean: Scalar, tilt: Scalar, first: Scalar, last: Scalar
) -> list[Scalar]:
    """Returns the accelerations at the four knots of three cubics. The outer spans are equal.

    They change position and velocity as one cubic does whose acceleration goes from mean + tilt
    to mean − tilt: its integral and its first moment about the middle are the same.
    """
    outer, inner, time = spans[0], spans[0] + spans[1], sum(spans)
    total = (2.0 * mean * time - outer * (first + last)) / inner
    difference = (2.0 * tilt * time - outer * (3.0 - 2.0 * outer / time) * (first - last)) / inner
    return [first, 0.5 * (total + difference), 0.5 * (total - difference), last]
