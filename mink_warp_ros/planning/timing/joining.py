"""Motions of given durations from one state to another: position, velocity and acceleration.

A joint's acceleration ramps from that of the first state to a level p, passes to a level q, and
ramps to that of the second state. The two levels follow from the velocity and the position that
must be reached. Passing evenly from p to q is smoothest, and a joint does so if its limits allow.
Else it switches at whichever of several times needs the least, which is nearly time-optimal.
"""

import math
from typing import NamedTuple

import numpy as np

from ..kernel.blend_timing import TICK

_INNER = np.linspace(0.0, 1.0, 8)  # the knots between the two ramps, as shares of that time
LEAST_TICKS = len(_INNER) + 1


class Joinings(NamedTuple):
    """k motions of cubic pieces."""

    rows: np.ndarray  # (k,): the index of each among those that were asked for
    times: np.ndarray  # (k, knots), from 0, on whole ticks
    knots: np.ndarray  # (k, knots, 3, n)


def joinings(ends: np.ndarray, ticks: np.ndarray, limits: np.ndarray) -> Joinings:
    """Returns those motions between (k, 2, 3, n) states whose knots keep the (3, n) limits.

    `ticks` are their durations, each at least `LEAST_TICKS`.
    """
    (x0, v0, a0), (x1, v1, a1) = ends.transpose(1, 2, 0, 3)
    swing = 2.0 * math.ceil((limits[1] / limits[2]).max() / TICK)  # from one limit to the other
    whole = ticks[:, None]
    ramp = np.minimum(swing, (whole - LEAST_TICKS) // 4 + 1)
    inner = ramp + np.rint((whole - 2.0 * ramp) * _INNER)
    # How far each way of passing has got from p to q, at each inner knot: (k, ways, knots).
    switches = 0.5 * (inner[:, :-1] + inner[:, 1:])
    passed = ((inner[:, None] - switches[..., None]) / swing + 0.5).clip(0.0, 1.0)
    passed = np.concatenate([(inner / whole)[:, None], passed], axis=1)

    # Each knot's acceleration adds `area` times itself to the velocity, and `moment` to the way.
    t = TICK * np.hstack([0.0 * whole, 0.0 * whole, inner, whole, whole])
    area = 0.5 * (t[:, 2:] - t[:, :-2])
    moment = area * (t[:, -1:] - (t[:, :-2] + t[:, 1:-1] + t[:, 2:]) / 3.0)
    speed = v1 - v0 - area[:, :1] * a0 - area[:, -1:] * a1
    way = x1 - x0 - t[:, -1:] * v0 - moment[:, :1] * a0 - moment[:, -1:] * a1
    (a, b), (c, d) = (
        (each.sum(axis=1)[:, None, None], (passed * each[:, None]).sum(axis=2, keepdims=True))
        for each in (area[:, 1:-1], moment[:, 1:-1])
    )
    change = (a * way[:, None] - c * speed[:, None]) / (a * d - b * c)  # q − p: (k, ways, n)
    level = (speed[:, None] - b * change) / a
    first, last = level + passed[..., :1] * change, level + passed[..., -1:] * change

    spans = (t[:, 2:-1] - t[:, 1:-2])[..., None]
    steepest = ((passed[..., 1:] - passed[..., :-1]) / spans[:, None, 1:-1, 0]).max(axis=2)
    jerks = np.maximum(abs(first - a0[:, None]), abs(last - a1[:, None])) / spans[:, :1]
    jerks = np.maximum(jerks, abs(change) * steepest[..., None])
    shares = np.maximum(np.maximum(abs(first), abs(last)) / limits[1], jerks / limits[2])
    shares[:, 0] *= shares[:, 0] > 1.0
    rows = np.flatnonzero(shares.min(axis=1).max(axis=1) <= 1.0)
    joints = np.arange(ends.shape[-1])
    best, spans, ends = (rows[:, None], shares[rows].argmin(axis=1), joints), spans[rows], ends[rows]

    knots = np.empty((len(rows), len(_INNER) + 2, 3, len(joints)))
    knots[:, 0], knots[:, -1], (x, v, a) = ends[:, 0], ends[:, 1], knots.transpose(2, 0, 1, 3)
    a[:, 1:-1] = level[best][:, None] + passed[best[:2]].swapaxes(1, 2) * change[best][:, None]
    gains = 0.5 * spans * (a[:, :-1] + a[:, 1:])
    v[:, 1:-1] = v[:, :1] + gains[:, :-1].cumsum(axis=1)
    gains = spans * (v[:, :-1] + spans * (2.0 * a[:, :-1] + a[:, 1:]) / 6.0)
    x[:, 1:-1] = x[:, :1] + gains[:, :-1].cumsum(axis=1)
    is_slow = (abs(v) <= limits[0]).all(axis=(1, 2))
    return Joinings(rows[is_slow], t[rows[is_slow], 1:-1], knots[is_slow])
