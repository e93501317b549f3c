"""How much of the CPU a launch uses: SIMD lanes and threads."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from numpy._core._multiarray_umath import __cpu_features__  # type: ignore[import-not-found]

_threads = len(os.sched_getaffinity(0))


def native_lanes() -> int:
    """The float32 lanes of this CPU's widest vectors."""
    return 16 if __cpu_features__.get("AVX512F") else 8 if __cpu_features__.get("AVX") else 4


def default_lanes() -> int:
    """The float32 lanes that kernels get: `GLASS_LANES` (4, 8 or 16), else this CPU's."""
    lanes = os.environ.get("GLASS_LANES", str(native_lanes()))
    if lanes not in ("4", "8", "16"):
        raise ValueError(f"GLASS_LANES must be 4, 8 or 16, not {lanes!r}")
    return int(lanes)


def set_num_threads(count: int | None = None) -> None:
    """Use at most `count` threads per CPU launch; by default, the cores this process may use."""
    global _threads
    if count is not None and (not isinstance(count, int) or count < 1):
        raise ValueError(f"the number of threads must be a whole number from 1, not {count!r}")
    _threads = count or len(os.sched_getaffinity(0))


def get_num_threads() -> int:
    """The most threads that a CPU launch uses."""
    return _threads


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1024, "glass")  # threads start on demand, so this is only a cap


os.register_at_fork(after_in_child=_pool.cache_clear)


def run_together(work: Callable[[], None], threads: int) -> None:
    """Call `work`, which drains a shared queue, here and on `threads - 1` other threads."""
    helpers = [_pool().submit(work) for _ in range(threads - 1)]
    try:
        work()
    finally:
        for helper in helpers:
            if not helper.cancel():
                helper.result()


def target_flags(lanes: int) -> str:
    """Compile for this CPU; but with fewer lanes than AVX-512 has, for the CPUs that have those.

    Then a narrow kernel gets neither its 32 registers nor its masks, and a timing is honest.
    """
    return "-target-cpu x86-64-v3" if lanes < 16 == native_lanes() else "-march=native"
