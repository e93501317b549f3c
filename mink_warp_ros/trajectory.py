"""A motion in joint space, as a value."""

from dataclasses import dataclass
from functools import cache
from math import perm

import numpy as np
from numpy.typing import ArrayLike

SAME_TIME = 5e-7
"""Seconds within which two times count as one. The controller's are whole microseconds."""


@dataclass(frozen=True, slots=True)
class Trajectory:
    """The Hermite spline through knots, which is how a trajectory controller joins its points.

    Attributes:
        times: (k,) seconds, strictly increasing.
        knots: (k, order, n). With positions alone (order 1) the pieces are straight, with
            velocities too they are cubics, and with accelerations too they are quintics.
    """

    times: np.ndarray
    knots: np.ndarray

    @property
    def duration(self) -> float:
        """Seconds from the first knot to the last."""
        return float(self.times[-1] - self.times[0])

    def at(self, times: ArrayLike) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Positions, velocities and accelerations, a row for each time.

        Before the first knot and after the last, the joints stand still there.
        """
        times, order = np.atleast_1d(np.asarray(times, float)), self.knots.shape[1]
        piece = np.searchsorted(self.times[1:-1], times, "right")
        after = np.minimum(piece + 1, len(self.times) - 1)
        span = np.where(after > piece, self.times[after] - self.times[piece], 1.0)[:, None, None]
        phase = (times - self.times[piece])[:, None, None] / span

        # Positions are taken relative to the piece's start, so that short pieces keep their digits.
        ends = np.stack([self.knots[piece], self.knots[after]], axis=1)
        origin = self.knots[piece, 0]
        ends[:, :, 0] -= origin[:, None]
        ends *= span[:, None] ** np.arange(order)[:, None]
        powers = phase.clip(0.0, 1.0) ** np.arange(2 * order)
        weights = np.einsum("tp,dpe->tde", powers[:, 0], _hermite_basis(order))
        values = weights @ ends.reshape(len(times), 2 * order, origin.shape[1])
        values /= span ** np.arange(3)[:, None]
        values[(times < self.times[0]) | (times >= self.times[-1]), 1:] = 0.0
        return origin + values[:, 0], values[:, 1], values[:, 2]

    def misses_of_cubics(self) -> tuple[float, float]:
        """With accelerations: about the furthest that a piece is from a cubic, in rad or m.

        That cubic starts at the piece's first knot, and has the accelerations of both knots. The
        second number is the most by which such a cubic misses the next knot's velocity.
        """
        (x, v, a), span = self.knots.transpose(1, 0, 2), np.diff(self.times)[:, None]
        places = abs(x[:-1] + span * (v[:-1] + span * (2.0 * a[:-1] + a[1:]) / 6.0) - x[1:])
        speeds = abs(v[:-1] + 0.5 * span * (a[:-1] + a[1:]) - v[1:])
        # A quintic that makes up for an error e in the last velocity strays by under e · span / 5.
        strays = places + 0.2 * abs(span) * speeds
        return float(strays.max(initial=0.0)), float(speeds.max(initial=0.0))

    def joined(self, later: "Trajectory", since: float) -> "Trajectory":
        """Its pieces from the one that holds `since`, up to where `later` begins, then those."""
        ends = since + SAME_TIME, later.times[0] - SAME_TIME
        first, end = self.times.searchsorted(ends).tolist()
        kept = slice(max(first - 1, 0), end)
        times, knots = (self.times[kept], later.times), (self.knots[kept], later.knots)
        return Trajectory(np.concatenate(times), np.concatenate(knots))


@cache
def _hermite_basis(order: int) -> np.ndarray:
    """[d, p, e]: the factor of sᵖ in the d-th derivative, per unit of end condition e."""
    size = 2 * order
    derive = [np.diag([float(perm(p, d)) for p in range(size + d)])[d:, :size] for d in range(3)]
    conditions = [end ** np.arange(size) @ derive[d] for end in (0.0, 1.0) for d in range(order)]
    return np.array(derive) @ np.linalg.inv(conditions)
