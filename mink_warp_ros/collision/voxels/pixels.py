"""Images of a sensor's readings, and the filter of their stray and flying pixels.

In a prepared image, a positive depth marks its voxel, a negative one only clears the space before
it, and NaN is a hole. Depths are in metres.
"""

import math
from functools import reduce
from itertools import product

import numpy as np

from glass_kernels import jit
from glass_kernels.jit import Scalar

from ..launch import beside, entries, run

NEAREST = 1e-3
"""A point that is nearer to its sensor is a hole: drivers write those as zeros."""

_BORDER = 4  # holes around an image, so that every pixel has neighbours
_LINES = (0, 1), (1, 0), (1, 1), (1, -1)
_TOO_NEAR = 1e-6  # the depth that stands for -inf
_SCATTER = 0.015  # Neighbours on one surface differ by up to this fraction of their depth.
_STEEPEST = 3.0  # Or by this many times their spacing, which is a slope of 72 degrees.
_SAMPLES = 512  # pixels from which an image's noise is estimated
_MEDIAN_BEND = 0.6745 * math.sqrt(6.0)  # of a second difference, in standard deviations


class Image:
    """The working memory for images of one size. Its arrays are flat, and have a border.

    Attributes:
        raw: The readings, for the caller to fill through `inside`.
        filtered: The prepared image, after `prepare`.
        cells: Room for the numbers of the pixels' cells.
        start: The index of the first pixel.
        count: The number of entries from there to the end of the last row.
    """

    def __init__(self, height: int, width: int) -> None:
        self.shape = height, width
        self.stride = width + _BORDER
        self.start, self.count = _BORDER * self.stride, height * self.stride
        size = self.count + 2 * self.start
        self.raw, self.filtered = np.full((2, size), np.nan, np.float32)
        self.cells = np.full(self.start + self.count, -1, np.int32)
        self._samples = self.start + scattered(_SAMPLES, self.count) + np.array([[-1], [0], [1]])

    def inside(self, flat: np.ndarray) -> np.ndarray:
        """Returns the (height, width) view of one of its arrays."""
        return flat[self.start :][: self.count].reshape(-1, self.stride)[:, : self.shape[1]]

    def prepare(
        self, ignored: np.ndarray | None, max_range: float, size: float, pitch: float
    ) -> None:
        """Fills `filtered`, for voxels of `size` metres and pixels that are `pitch` radians apart.

        Readings past `max_range` count as `ignored` ones at that depth.
        """
        raw, filtered = self.raw[self.start :], self.filtered[self.start :]
        noise = self._noise()
        limits = np.array([max_range, size, _STEEPEST * pitch, noise or 0.0, noise is None], "f4")
        run(trace_signed, self.count, depth=raw, limits=limits)
        if ignored is not None:
            np.copysign(
                self.inside(self.raw), np.float32(-1.0), self.inside(self.raw), where=ignored
            )
        layout = np.array([self.start, self.stride], np.int32)
        run(trace_filter, self.count, depth=self.raw, layout=layout, out=filtered, limits=limits)

    def _noise(self) -> float | None:
        """Returns the standard deviation of the readings at 1 m, from second differences.

        It is taken to grow with the square of the depth, as a stereo camera's does. An image that
        is too sparse to tell gives None.
        """
        left, middle, right = self.raw[self._samples]
        with np.errstate(all="ignore"):
            bends = abs(left + right - 2.0 * middle) / (middle * middle)
        bends = np.sort(bends[(bends < math.inf) & (left > 0.0) & (right > 0.0)])
        return float(bends[len(bends) // 2]) / _MEDIAN_BEND if len(bends) > _SAMPLES // 16 else None


def scattered(count: int, end: int) -> np.ndarray:
    """Returns `count` indices below `end`, evenly spread but with no period."""
    return (np.arange(count) * (0.5 * (math.sqrt(5.0) - 1.0)) % 1.0 * end).astype(int)


def row_and_column(index: Scalar, stride: Scalar) -> tuple[Scalar, Scalar]:
    """Returns an index below 2**24, divided by a real `stride`, and the remainder, as reals."""
    index = jit.cast(index, jit.FLOAT32)
    row = jit.floor((index + 0.5) * (1.0 / stride))
    column = index - row * stride
    row += jit.select(column < 0.0, -1.0, jit.select(column >= stride, 1.0, 0.0))
    return row, index - row * stride


def trace_signed() -> None:
    """Rewrites "depth", as a sensor gives it (REP 117), in the form of a prepared image."""
    (depth,), (max_range,) = jit.rows("depth", 1).load(), entries("limits", 1)
    signed = jit.select(depth > max_range, -max_range, depth)
    unread = jit.select(depth == -math.inf, -_TOO_NEAR, math.nan)
    jit.rows("depth", 1).store([jit.select((depth > 0.0) & (max_range > 0.0), signed, unread)])


def trace_filter() -> None:
    """Copies "depth" to "out", in which stray and flying pixels mark nothing.

    A *stray* pixel has fewer than two neighbours at its depth, and several elsewhere. With none at
    its depth, it becomes a hole. A *flying* pixel lies between a nearer and a further surface. A
    thin rod is neither, and nor is a pixel that continues a slope, however steep.

    Among holes, where no later frame would clear it, a pixel is also stray if none within three
    steps is at its depth. That does not apply to a sparse image, which has little else.

    Noise of more than a quarter of a voxel would thicken surfaces frame by frame. There a pixel
    moves towards the mean of its neighbours, but by no more than the noise explains, and
    `_SCATTER` allows.
    """
    pixel, (_, size, steepest, noise, is_sparse) = beside("depth"), entries("limits", 5)
    signed = pixel(0, 0)
    depth = abs(signed)
    least = jit.maximum(size, steepest * depth)  # A smaller step is no edge.
    scatter = jit.maximum(least, _SCATTER * depth)

    def step(row: int, column: int) -> Scalar:
        return abs(pixel(row, column)) - depth

    steps = {at: step(*at) for at in product((-1, 0, 1), repeat=2) if any(at)}
    largest = reduce(lambda most, x: jit.maximum(abs(x), most), steps.values(), 0.0)
    smallest = reduce(lambda least, x: jit.minimum(abs(x), least), steps.values(), math.inf)
    is_alone = (smallest > scatter) & (is_sparse == 0.0)
    most = jit.clip(4.0 * noise * depth * depth - size, 0.0, _SCATTER * depth)

    def averaged() -> Scalar:
        total, count = 0.0, 1.0
        for row, column in _LINES:  # Opposite neighbours count together, so a slope adds nothing.
            a, b = steps[row, column], steps[-row, -column]
            are_alike = (abs(a) <= scatter + most) & (abs(b) <= scatter + most)
            total += jit.select(are_alike, a + b, 0.0)
            count += jit.select(are_alike, 2.0, 0.0)
        return jit.copysign(depth + jit.clip(total / count, -most, most), signed)

    smooth = jit.branch(most > 0.0, averaged, signed)

    def at_an_edge() -> Scalar:
        alike = sum(jit.select(abs(x) <= scatter, 1.0, 0.0) for x in steps.values())
        unlike = sum(jit.select(abs(x) > scatter, 1.0, 0.0) for x in steps.values())
        is_flying, is_on_slope, has_company = False, False, False
        for row, column in _LINES:
            sides, continues = [], False
            for r, c in (row, column), (-row, -column):
                first, second, third = steps[r, c], step(2 * r, 2 * c), step(3 * r, 3 * c)
                has_company |= (abs(second) <= scatter) | (abs(third) <= scatter)
                is_even = abs(second - 2.0 * first) < 0.6 * abs(first)
                goes_on = abs(third - second - first) < 0.6 * abs(first)
                continues |= is_even & (goes_on | (abs(first) < 2.0 * scatter))
                lowest = jit.minimum(first, jit.minimum(second, 0.0))
                highest = jit.maximum(first, jit.maximum(second, 0.0))
                # The outline of what is ignored belongs to it, however little it stands out.
                is_outline = (pixel(r, c) < 0.0) & (first < least)
                sides.append((lowest, highest, (lowest < -least) | is_outline))
            is_between = False
            for (lowest, _, is_nearer), (_, highest, _) in (sides, sides[::-1]):
                is_between |= is_nearer & (highest > least) & (highest - lowest > 2.0 * scatter)
            is_flying |= is_between & jit.logical_not(continues)
            is_on_slope |= is_between & continues
        is_stray = (alike < 2.0) & (unlike > 2.0) | is_alone & jit.logical_not(has_company)
        is_stray &= jit.logical_not(is_on_slope)
        kept = jit.select(is_flying | is_stray, -depth, smooth)
        return jit.select(is_stray & (alike == 0.0), math.nan, kept)

    jit.rows("out", 1).store([jit.branch((largest > scatter) | is_alone, at_an_edge, smooth)])
