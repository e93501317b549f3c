"""A motion of a given duration from one state to another: position, velocity and acceleration.

A joint's acceleration ramps from that of the first state to a level p, passes to a level q, and
ramps to that of the second state. The two levels follow from the velocity and the position that
must be reached. Passing evenly from p to q is smoothest, and a joint does so if its limits allow.
Else it switches at whichever of several times needs the least, which is nearly time-optimal.
"""

from collections.abc import Sequence
from functools import reduce
from itertools import pairwise

from glass_kernels import jit
from glass_kernels.jit import Scalar
from glass_kernels.vectors import dot

from ....model.kinematics import Vector
from ...kernel.blend_timing import TICK

INNER_KNOTS = 8
LEAST_TICKS = INNER_KNOTS + 1


def joining(row: Vector, shared: Vector) -> Vector:
    """Returns whether the knots keep the limits, their times, and the inner (knots, 3, n) states.

    Args:
        row: The duration in ticks, from `LEAST_TICKS`, and the two (3, n) states.
        shared: The ticks that an acceleration takes from one limit to the other; (3, n) limits.
    """
    (whole, *ends), (swing, *limits) = row, shared
    n = len(limits) // 3
    ramp = jit.minimum(swing, jit.floor((whole - LEAST_TICKS) / 4.0) + 1.0)
    step = (whole - 2.0 * ramp) / (INNER_KNOTS - 1)
    inner = [ramp + jit.floor(i * step + 0.5) for i in range(INNER_KNOTS)]
    # How far each way of passing has got from p to q, at each inner knot.
    ways = [[tick / whole for tick in inner]]
    for switch in (0.5 * (a + b) for a, b in pairwise(inner)):
        ways.append([jit.clip((tick - switch) / swing + 0.5, 0.0, 1.0) for tick in inner])

    times = [TICK * tick for tick in (0.0, *inner, whole)]
    joints = [_joint(times, ways, ends[i::n], limits[i::n]) for i in range(n)]
    fits = reduce(jit.maximum, [share for share, _ in joints]) <= 1.0
    states = [own[k][i] for k in range(1, 1 + INNER_KNOTS) for i in range(3) for _, own in joints]
    return [jit.select(fits, 1.0, 0.0), *times, *states]


def _joint(
    times: Vector, ways: Sequence[Vector], ends: Vector, limits: Vector
) -> tuple[Scalar, list[Vector]]:
    """Returns the share of its limits that a joint's best way uses, and its state at each knot."""
    x0, v0, a0, x1, v1, a1 = ends
    # Each knot's acceleration adds to the velocity by its area, and to the way by its moment.
    around = list(zip([times[0], *times], times, [*times[1:], times[-1]]))
    areas = [0.5 * (after - before) for before, _, after in around]
    moments = [area * (times[-1] - sum(three) / 3.0) for area, three in zip(areas, around)]
    speed = v1 - v0 - areas[0] * a0 - areas[-1] * a1
    way = x1 - x0 - times[-1] * v0 - moments[0] * a0 - moments[-1] * a1
    area, moment = sum(areas[1:-1]), sum(moments[1:-1])

    best: tuple[Scalar, Vector] | None = None
    for passed in ways:
        b, d = dot(passed, areas[1:-1]), dot(passed, moments[1:-1])
        change = (area * way - moment * speed) * (1.0 / (area * d - b * moment))  # q − p
        level = (speed - b * change) * (1.0 / area)
        accelerations = [a0, *(level + share * change for share in passed), a1]
        used = _share_of_limits(times, _integrated(times, x0, v0, accelerations), limits)
        if best is None:
            best = jit.select(used <= 1.0, 0.0, used), accelerations
        else:
            best = jit.choose(used < best[0], (used, accelerations), best)
    assert best
    return best[0], _integrated(times, x0, v0, best[1])


def _integrated(times: Vector, x: Scalar, v: Scalar, accelerations: Vector) -> list[Vector]:
    states: list[Vector] = [(x, v, accelerations[0])]
    for (start, end), (a, b) in zip(pairwise(times), pairwise(accelerations)):
        span = end - start
        x, v = x + span * (v + span * (2.0 * a + b) * (1.0 / 6.0)), v + 0.5 * span * (a + b)
        states.append((x, v, b))
    return states


def _share_of_limits(times: Vector, states: Sequence[Vector], limits: Vector) -> Scalar:
    """Returns the largest share of acceleration or jerk, or 2 and more if a knot is too fast."""
    speed, acceleration = (
        reduce(jit.maximum, [abs(state[i]) for state in states[1:-1]]) for i in (1, 2)
    )
    steps = zip(pairwise(times), pairwise(states))
    jerk = reduce(jit.maximum, [abs(b[2] - a[2]) * (1.0 / (t - s)) for (s, t), (a, b) in steps])
    used = jit.maximum(acceleration * (1.0 / limits[1]), jerk * (1.0 / limits[2]))
    return used + jit.select(speed <= limits[0], 0.0, 2.0)
