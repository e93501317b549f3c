"""Finishes long searches so that Ctrl-C can end them. Their kernels poll the table "stop"."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import warp as wp

from ..runtime.cancel import run_interruptibly

Search = Callable[..., None]
"""Launches a search. Its one optional argument is the table `stop`."""

_MOST_REPEATED = 256  # rows; solving these again costs less than another launch


def spans(wanted: np.ndarray) -> list[slice]:
    """A few slices that hold every true entry."""
    rows = np.flatnonzero(wanted)
    if not len(rows):
        return []
    groups = np.split(rows, np.flatnonzero(np.diff(rows) > _MOST_REPEATED) + 1)
    return [slice(int(group[0]), int(group[-1]) + 1) for group in groups]


def finish_on_cpu(searches: Sequence[Search]) -> None:
    """Run each to its end, unless a signal's handler raises."""
    if searches:
        stop = np.zeros(1, np.uint32)
        run_interruptibly(lambda: [search(stop=stop) for search in searches], partial(stop.fill, 1))


def finish_on_gpu(search: Search, device: Any) -> None:
    """Launch it and wait for its end, unless a signal's handler raises."""
    stop = wp.zeros(1, wp.uint32, device)
    search(stop=stop)
    run_interruptibly(
        partial(wp.synchronize_stream, device.stream),
        # On the kernel's own stream, the copy would wait for the kernel.
        lambda: wp.copy(stop, wp.ones(1, wp.uint32, "cpu"), stream=wp.Stream(device)),
    )
