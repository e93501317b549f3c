"""The Warp arrays that callers read on every step."""

from typing import Any

import numpy as np
import warp as wp


def quick_to_read(array: Any) -> Any:
    """The same memory, with a `numpy()` that skips the streams and checks of Warp's on the CPU.

    Those take longer than a whole step of one arm. It is a second array because the view refers
    to the first, and Python cannot collect a cycle that runs through NumPy.
    """
    if not array.device.is_cpu:
        return array
    view = array.numpy()

    def numpy(_suppress_bfloat16_warning: bool = False) -> np.ndarray:  # as Warp calls it
        return view.view()

    alias = wp.array(ptr=array.ptr, dtype=array.dtype, shape=array.shape, device=array.device)
    alias.numpy = numpy  # This also keeps the memory alive.
    return alias
