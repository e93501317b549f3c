"""`Trajectory`, a motion in joint space, and `Extremes`, which checks one against limits."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from math import perm
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

SAME_TIME = 5e-7
"""Seconds within which two times count as one. The controller's are whole microseconds."""

ROUNDING = 1.0 + 1e-7
"""The factor by which rounding may take a velocity, acceleration or jerk over its limit."""


class Extremes(NamedTuple):
    """How far a motion takes each of n joints, and how fast.

    Attributes:
        lowest: (n,) positions, in rad or m. Likewise `highest`.
        rates: (3, n): the largest magnitudes of velocity, acceleration and jerk.
    """

    lowest: np.ndarray
    highest: np.ndarray
    rates: np.ndarray

    def broken_limit(
        self, names: Sequence[str], lower: ArrayLike, upper: ArrayLike, most: ArrayLike = np.inf
    ) -> str:
        """Returns a clause that names a limit which is passed, or "" if all are kept.

        Args:
            lower, upper: (n,) ends of the joints' ranges.
            most: (3, n) limits of velocity, acceleration and jerk.
        """
        outside = (self.lowest + 1e-12 < lower) | (self.highest - 1e-12 > upper)
        broken = [outside, *(self.rates / ROUNDING > most)]
        for kind, joints in zip(("position", "velocity", "acceleration", "jerk"), broken):
            if joints.any():
                return f"joint {names[joints.argmax()]!r} would pass its {kind} limit"
        return ""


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

    @staticmethod
    def integrated(
        times: np.ndarray, x0: np.ndarray, v0: np.ndarray, a: np.ndarray
    ) -> "Trajectory":
        """Returns the cubic pieces that have the (k, n) accelerations `a`, from position x0.

        The accelerations must bring the joints from the velocity v0 to rest.
        """
        span = np.diff(times)[:, None]
        v = np.cumsum([v0, *(0.5 * span * (a[:-1] + a[1:]))], axis=0)
        x = np.cumsum([x0, *(span * (v[:-1] + span * (2.0 * a[:-1] + a[1:]) / 6.0))], axis=0)
        v[-1] = 0.0
        return Trajectory(times, np.stack([x, v, a], axis=1))

    @property
    def duration(self) -> float:
        """Seconds from the first knot to the last."""
        return float(self.times.item(-1) - self.times.item(0))

    def at(self, times: ArrayLike) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns positions, velocities and accelerations, a row for each time.

        Before the first knot and after the last, the joints stand still there.
        """
        times, order = np.atleast_1d(np.asarray(times, float)), self.knots.shape[1]
        piece = np.searchsorted(self.times[1:-1], times, "right")
        after = np.minimum(piece + 1, len(self.times) - 1)
        span = np.where(after > piece, self.times[after] - self.times[piece], 1.0)[:, None, None]
        phase = (times - self.times[piece]) / span[:, 0, 0]

        # Positions are taken relative to the piece's start, so that short pieces keep their digits.
        ends = np.stack([self.knots[piece], self.knots[after]], axis=1)
        origin = self.knots[piece, 0]
        ends[:, :, 0] -= origin[:, None]
        ends *= span[:, None] ** np.arange(order)[:, None]
        powers = np.vander(phase.clip(0.0, 1.0), 2 * order, increasing=True)
        weights = (powers @ _hermite_basis(order)).swapaxes(0, 1)
        values = weights @ ends.reshape(len(times), 2 * order, origin.shape[1])
        values /= span ** np.arange(3)[:, None]
        values[(times < self.times[0]) | (times >= self.times[-1]), 1:] = 0.0
        return origin + values[:, 0], values[:, 1], values[:, 2]

    def cubics(self) -> tuple[np.ndarray, ...]:
        """Returns each piece's duration, and its first position, velocity, acceleration and jerk.

        The knots must hold velocities. If they hold accelerations too, the pieces must be cubics.
        """
        x, v, *given = self.knots[:-1].swapaxes(0, 1)
        x1, v1, *later = self.knots[1:].swapaxes(0, 1)
        span = (self.times[1:] - self.times[:-1])[:, None]
        if given:
            return span, x, v, given[0], (later[0] - given[0]) / span
        jerk = 12.0 * (0.5 * (v + v1) - (x1 - x) / span) / span**2
        return span, x, v, (v1 - v) / span - 0.5 * span * jerk, jerk

    def peak_rates(self) -> np.ndarray:
        """Returns (3, k − 1, n): each cubic's largest |velocity|, |acceleration| and |jerk|."""
        span, _, v, a, jerk = self.cubics()
        turn = np.minimum(np.maximum(-a * jerk / (jerk * jerk + 1e-300), 0.0), span)
        speeds = np.maximum(abs(v), abs(self.knots[1:, 1]))
        speeds = np.maximum(speeds, abs(v + turn * (a + 0.5 * turn * jerk)))
        return np.array([speeds, np.maximum(abs(a), abs(a + span * jerk)), abs(jerk)])

    def extremes(self) -> Extremes:
        """Returns the exact extremes of cubic pieces, between the knots too."""
        span, x, v, a, jerk = self.cubics()
        with np.errstate(all="ignore"):  # A root that does not exist becomes an end of the piece.
            half = -0.5 * (a + np.copysign(np.sqrt(a * a - 2.0 * jerk * v), a))
            t = np.fmin(np.fmax([2.0 * half / jerk, v / half], 0.0), span)  # where velocity is 0
        turning = x + t * (v + t * (a / 2.0 + t * jerk / 6.0))
        positions = np.concatenate([self.knots[:, 0], *turning])
        rates = self.peak_rates().max(axis=1, initial=0.0)
        return Extremes(positions.min(axis=0), positions.max(axis=0), rates)

    def misses_of_cubics(self) -> tuple[float, float]:
        """Returns how far the pieces are from being cubics. The knots must hold accelerations.

        Each piece is compared with the cubic that starts at its first knot and has the
        accelerations of both knots. The first number is about the largest distance between the
        two, in rad or m. The second is the most by which a cubic misses the next knot's velocity.
        """
        (x, v, a), span = self.knots.transpose(1, 0, 2), np.diff(self.times)[:, None]
        places = abs(x[:-1] + span * (v[:-1] + span * (2.0 * a[:-1] + a[1:]) / 6.0) - x[1:])
        speeds = abs(v[:-1] + 0.5 * span * (a[:-1] + a[1:]) - v[1:])
        # A quintic that makes up for an error e in the last velocity strays by under e · span / 5.
        strays = places + 0.2 * abs(span) * speeds
        return float(strays.max(initial=0.0)), float(speeds.max(initial=0.0))

    def joined(self, later: "Trajectory", since: float) -> "Trajectory":
        """Returns its pieces from the one that holds the time `since`, until `later` takes over."""
        ends = since + SAME_TIME, later.times[0] - SAME_TIME
        first, end = self.times.searchsorted(ends).tolist()
        kept = slice(max(first - 1, 0), end)
        times, knots = (self.times[kept], later.times), (self.knots[kept], later.knots)
        return Trajectory(np.concatenate(times), np.concatenate(knots))


@cache
def _hermite_basis(order: int) -> np.ndarray:
    """Returns [d, p, e]: the factor of sᵖ in the d-th derivative, per unit of end condition e."""
    size = 2 * order
    derive = [np.diag([float(perm(p, d)) for p in range(size + d)])[d:, :size] for d in range(3)]
    conditions = [end ** np.arange(size) @ derive[d] for end in (0.0, 1.0) for d in range(order)]
    return np.array(derive) @ np.linalg.inv(conditions)
