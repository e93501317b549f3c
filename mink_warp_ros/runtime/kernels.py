"""Builds kernels within a limit on their size, and lets the disk cache cover this package."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from glass_kernels import jit

from ..exceptions import ModelError

MAX_OPERATIONS = 120_000
"""The most operations in one kernel. Past it, compiling would take minutes."""


def _bytes_of(model: mujoco.MjModel) -> np.ndarray:
    saved = np.zeros(mujoco.mj_sizeModel(model), np.uint8)
    mujoco.mj_saveModel(model, None, saved)
    return saved


jit.track_package(Path(__file__).parents[1], [mujoco.__version__, version("scipy")])
jit.describe(mujoco.MjModel, _bytes_of)


def traced(
    trace: Callable[[], object], name: str | None = None, precision: jit.Kind = jit.FLOAT32
) -> jit.Kernel:
    """`trace` as a kernel for a `jit.Program`. Raises `ModelError` if it is too large."""
    kernel = jit.Kernel(trace, precision, name=name)
    if kernel.size > MAX_OPERATIONS:
        raise ModelError(
            f"{name or 'the kernel'} would have {kernel.size} operations, and the limit is "
            f"{MAX_OPERATIONS}: use fewer frames, tasks or constraint rows, or move fewer joints"
        )
    return kernel


class Recent(OrderedDict[Hashable, Any]):
    """A least-recently-used cache, so that programs for discarded tasks do not pile up."""

    capacity = 64

    def __fingerprint__(self) -> tuple[()]:
        """No trace depends on which programs have been built."""
        return ()

    def find(self, key: Hashable, build: Callable[[], Any]) -> Any:
        """The entry for `key`, built if there is none."""
        if key not in self:
            self[key] = build()
            if len(self) > self.capacity:
                self.popitem(last=False)
        self.move_to_end(key)
        return self[key]
