"""How much work one CUDA launch may be given.

A GPU that drives a display ends a launch after about 2 s. The figures here are estimates for a
small GPU at 1 GHz. A larger one runs more threads at once, each about as fast.
"""

from typing import Any

from ..trace.graph import FLOAT32, FLOAT64
from .kernel import Kernel

_LAUNCH_SECONDS = 0.1
_THREADS_PER_MULTIPROCESSOR = 256  # that many fit even if each takes the most registers, 255
# Of one thread, while that many share a multiprocessor. A desktop GPU's has two float64 units.
_SECONDS_PER_OPERATION = {FLOAT32: 5e-9, FLOAT64: 100e-9}
_PASSES_PER_WORLD = 100  # over its code, that a kernel with loops is taken to make


def resident_threads(device: Any) -> int:
    """Returns how many threads of any kernel a GPU runs at once."""
    return _THREADS_PER_MULTIPROCESSOR * device.sm_count


def passes_per_launch(kernel: Kernel) -> int:
    """Returns how often a thread can run all of a kernel's operations in one launch."""
    return int(_LAUNCH_SECONDS / (_SECONDS_PER_OPERATION[kernel.precision] * max(kernel.size, 1)))


def worlds_per_launch(kernel: Kernel, device: Any) -> int:
    """Returns the size above which a batch is cut into several launches."""
    return resident_threads(device) * max(passes_per_launch(kernel) // _PASSES_PER_WORLD, 1)
