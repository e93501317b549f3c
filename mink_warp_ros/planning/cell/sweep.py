"""`Sweep`: the space that an arm passes through, as padded capsules at samples of its motion.

Each capsule is padded by half of what it can move between two samples. So a range of samples holds
the arm at every time from the first of them to the last, however fast it goes.
"""

import math
from collections.abc import Sequence
from functools import cache, cached_property

import numpy as np

from glass_kernels import jit

from ...runtime.kernels import traced
from ...trajectory import Trajectory
from ...transforms import WxyzXyz
from .kernel.capsules import BLOCK, BOX, RADIUS, WIDTH, trace_gaps
from .outline import Capsules, Outline

SPACING = 0.03  # m that a capsule moves between two samples, at most
_LEAST_STEPS = 4  # so that a short motion gets little padding
_ALL = slice(None)


@cache
def gaps_program() -> jit.Program:
    """Returns the program that measures any two sweeps."""
    return jit.Program(traced(trace_gaps, "the gaps between arms"))


def sample_times(curves: Sequence[Trajectory], levers: np.ndarray) -> tuple[np.ndarray, float]:
    """Returns times along cubic curves that follow each other, and the step between them.

    The times count on from one curve to the next. The step is a bound on the metres that a point
    with these lever arms moves from each to the next.
    """
    spans = np.concatenate([[0.0], *(np.diff(curve.times) for curve in curves)])
    speeds = np.concatenate([[0.0], *(curve.peak_rates()[0] @ levers for curve in curves)])
    times, way = np.cumsum(spans), np.cumsum(spans * (speeds + 1e-9))
    steps = max(math.ceil(way[-1] / SPACING), _LEAST_STEPS)
    step = float(way[-1]) / steps
    return np.interp(step * np.arange(steps + 1), way, times), step


def swept(outline: Outline, curves: Sequence[Trajectory], q: np.ndarray, base: WxyzXyz) -> "Sweep":
    """Returns the coarse sweep of cubic curves of the outline's group. Other joints are as in q."""
    times, step = sample_times(curves, outline.levers)
    positions, begin = np.empty((len(times), len(outline.levers))), 0.0
    for curve in curves:
        first = min(int(times.searchsorted(begin)), len(times) - 1)
        positions[first:] = curve.at(times[first:] - begin + curve.times[0])[0]
        begin += curve.duration
    rows = outline.group.configurations(positions, q)
    return Sweep(outline, rows, base, step, times, outline.coarse)


class Sweep:
    """An outline at each of (k, nq) configurations, with the model's origin at `base`.

    Args:
        step: As from `sample_times`. With 0, the samples are unrelated and not padded.
        times: Of the samples, in seconds of their motion.
        capsules: The outline's `fine` ones, which are the default, or its `coarse` ones.

    Attributes:
        placed: (k, capsules, `WIDTH`), in the cell's world.
    """

    def __init__(
        self,
        outline: Outline,
        q: np.ndarray,
        base: WxyzXyz,
        step: float = 0.0,
        times: np.ndarray | None = None,
        capsules: Capsules | None = None,
    ) -> None:
        self.capsules = capsules = capsules or outline.fine
        self.outline, self.q, self.base, self.step = outline, q, base, step
        self.times = np.zeros(len(q)) if times is None else times
        self.placed = np.empty((len(q), len(capsules.table), WIDTH), np.float32)
        arrays = {
            "q": q.astype(np.float32),
            "base": np.array([*base, step], np.float32),
            "local": capsules.table.ravel(),
            "count": np.array([len(capsules.table)], np.int32),
            "out": self.placed.reshape(-1, WIDTH),
        }
        outline.programs.placement.run(arrays, len(q))
        self._blocks = np.minimum.reduceat(self.placed[..., BOX], np.arange(0, len(q), BLOCK))
        self._tracks = self._blocks.min(axis=0)
        self._box = self._tracks.min(axis=0).tolist()

    def __len__(self) -> int:
        return len(self.q)

    @cached_property
    def last(self) -> "Sweep":
        """The arm's shape at the last sample, by its fine capsules and with no padding."""
        return Sweep(self.outline, self.q[-1:], self.base)

    @cached_property
    def fine(self) -> "Sweep":
        """The same samples, by the outline's fine capsules."""
        if self.capsules is self.outline.fine:
            return self
        return Sweep(self.outline, self.q, self.base, self.step, self.times)

    @property
    def padding(self) -> np.ndarray:
        """The metres by which each capsule is padded."""
        return self.step * self.capsules.table[:, -1]

    def following(self, shape: "Sweep") -> "Sweep":
        """Returns the same motion with the base, the parts and the other joints of a shape."""
        outline, q = shape.outline, self.q.copy()
        q[:, outline.others] = shape.q[0, outline.others]
        capsules = outline.fine if self.capsules is self.outline.fine else outline.coarse
        longer = (outline.levers / np.maximum(self.outline.levers, 1e-12)).max()
        return Sweep(outline, q, shape.base, longer * self.step, self.times, capsules)

    def matches(self, other: "Sweep", tolerance: float) -> bool:
        """Returns whether two single shapes are of one outline, and within that many metres."""
        if other is self or other.outline is not self.outline:
            return other is self
        shifts = (self.placed[0, :, :RADIUS] - other.placed[0, :, :RADIUS]).reshape(-1, 3)
        return bool((shifts * shifts).sum(axis=1).max() <= tolerance * tolerance)

    def is_apart(self, other: "Sweep", distance: float) -> bool:
        """Returns whether boxes around both show that they are that far apart. It is quick."""
        a, b = self._box, other._box
        return any(a[i] + b[i - 3] >= distance for i in range(6))

    def gaps(
        self, other: "Sweep", checked: np.ndarray, within: float, theirs: slice = _ALL
    ) -> np.ndarray:
        """Returns the (k, capsules) signed gaps from some samples of another sweep, up to `within`.

        `checked` has a float32 for each capsule of this sweep and of that: 0 ignores the pair.
        """
        return self._search(other, checked, within, _ALL, theirs, True)[..., 0]

    def conflicts(
        self,
        other: "Sweep",
        checked: np.ndarray,
        within: float,
        own: slice = _ALL,
        theirs: slice = _ALL,
    ) -> np.ndarray:
        """Returns for each of some samples the last of the other's that is that near, or -1."""
        if self.is_apart(other, within):
            return np.full(len(self.q[own]), -1)
        return (
            self._search(other, checked, within, own, theirs, False)[..., 1].max(axis=1).astype(int)
        )

    def _search(
        self,
        other: "Sweep",
        checked: np.ndarray,
        within: float,
        own: slice,
        theirs: slice,
        wants_gap: bool,
    ) -> np.ndarray:
        rows, (first, end, _) = self.placed[own], theirs.indices(len(other))
        out = np.empty((*rows.shape[:2], 2), np.float32)
        arrays = {
            "own": rows.reshape(-1, WIDTH),
            "options": np.array([len(other._tracks), first, end, wants_gap], np.int32),
            "within": np.array([within], np.float32),
            "theirs": other.placed.ravel(),
            "blocks": other._blocks.ravel(),
            "tracks": other._tracks.ravel(),
            "checked": checked.ravel(),
            "out": out.reshape(-1, 2),
        }
        gaps_program().run(arrays, len(arrays["out"]))
        return out
