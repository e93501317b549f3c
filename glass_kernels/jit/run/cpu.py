"""How much of the CPU a launch uses: SIMD lanes, threads and their stacks."""

import ctypes
import os
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, partial
from queue import SimpleQueue
from typing import Any

from numpy._core._multiarray_umath import __cpu_features__  # type: ignore[import-not-found]

_threads = len(os.sched_getaffinity(0))
_LEAST_STACK = 2**24  # bytes for each worker thread; pages that it never touches cost nothing
_MOST_THREADS = 1024
_stack_size_lock = threading.Lock()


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


class _ThisThread(threading.local):
    """`room` is the number of bytes of the calling thread's stack that a kernel may use."""

    def __init__(self) -> None:
        libc, size = ctypes.PyDLL(None), ctypes.c_size_t()
        attributes = (ctypes.c_uint64 * 16)()  # large enough for a pthread_attr_t
        if libc.pthread_getattr_np(ctypes.c_ulong(threading.get_ident()), attributes) == 0:
            libc.pthread_attr_getstacksize(attributes, ctypes.byref(size))
            libc.pthread_attr_destroy(attributes)
        self.room = size.value * 3 // 4  # the rest is for the frames of its callers


this_thread = _ThisThread()


def _with_stack(stack: int, start: Callable[[], Any]) -> Any:
    """`start()`, whose new threads get `stack` bytes of stack. That size is a global setting."""
    with _stack_size_lock:
        usual = threading.stack_size(stack)
        try:
            return start()
        finally:
            threading.stack_size(usual)


class Workers(ThreadPoolExecutor):
    """Up to `count` threads, which start on demand, with `stack` bytes of stack each."""

    def __init__(self, count: int, name: str, stack: int) -> None:
        super().__init__(count, name)
        self._stack = stack

    def submit(self, work: Callable[..., Any], /, *args: Any, **options: Any) -> Future[Any]:
        """Start `work(*args, **options)`."""
        return _with_stack(self._stack, partial(super().submit, work, *args, **options))


class _Pool:
    """The threads of launches, which start on demand and stay off the caller's core.

    Linux tends to wake a thread on the core that woke it, and to move it only after some
    milliseconds, by when a launch is over. This is no `ThreadPoolExecutor`, because Ctrl-C at the
    wrong moment leaves one of its locks held, and the next launch would hang.
    """

    def __init__(self, stack: int) -> None:
        self._stack = stack
        self._current_core = ctypes.PyDLL(None).sched_getcpu
        self._calls: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._idle: list[None] = []  # an entry for each thread that has nothing to do
        self._ids: list[int] = []
        self._cores: set[int] = set()

    def _serve(self) -> None:
        self._ids.append(threading.get_native_id())
        self._cores = set()
        while True:
            self._calls.get()()
            self._idle.append(None)

    def start(self, work: Callable[[int], None], first: int, end: int) -> None:
        """Start `work(first)` to `work(end - 1)`. If `first` is not 0, the caller works too."""
        allowed = os.sched_getaffinity(0)
        cores = (allowed - {self._current_core()} or allowed) if first else allowed
        if cores != self._cores:
            self._cores = cores
            for thread in self._ids:
                os.sched_setaffinity(thread, cores)
        for own in range(first, end):
            try:
                self._idle.pop()
            except IndexError:
                if len(self._ids) < _MOST_THREADS:
                    helper = threading.Thread(target=self._serve, name="glass", daemon=True)
                    _with_stack(self._stack, helper.start)
            self._calls.put(partial(work, own))


_pool = cache(_Pool)
os.register_at_fork(after_in_child=_pool.cache_clear)
os.register_at_fork(
    before=_stack_size_lock.acquire,
    after_in_parent=_stack_size_lock.release,
    after_in_child=_stack_size_lock.release,
)


def run_together(shares: Sequence[Callable[[], None]], stack: int) -> float:
    """Run each share of a batch on its own thread. A share needs `stack` bytes of stack.

    The caller is one of the threads if its stack has room. Each thread begins with its own share,
    whose data its cache still holds from the last launch, and then helps with the next.

    Returns the seconds that the first thread spent on its own share, without waking the others.
    """
    takes_part = stack <= this_thread.room
    helpers = range(int(takes_part), len(shares))
    unclaimed, at_work = dict.fromkeys(helpers, True), [threading.Lock() for _ in shares]
    outcomes: SimpleQueue[Exception | None] = SimpleQueue()
    seconds = [0.0] * len(shares)

    def work(own: int) -> None:
        start = time.perf_counter()
        shares[own]()
        seconds[own] = time.perf_counter() - start
        if len(shares) > 1:
            shares[(own + 1) % len(shares)]()

    def assist(own: int) -> None:
        with at_work[own]:
            if unclaimed.pop(own, False):
                try:
                    work(own)
                except Exception as error:
                    outcomes.put(error)
                else:
                    outcomes.put(None)

    try:
        _pool(max(_LEAST_STACK, 2 << stack.bit_length())).start(assist, helpers.start, helpers.stop)
        if takes_part:
            work(0)
        for own in helpers:
            if takes_part and unclaimed.pop(own, False):  # its helper never started
                shares[own]()
            elif error := outcomes.get():
                raise error
    except BaseException:  # such as Ctrl-C; the caller may next free the arrays that helpers write
        unclaimed.clear()
        for lock in at_work:
            with lock:
                pass
        raise
    return seconds[0]


def target_flags(lanes: int) -> str:
    """Compiler flags for this CPU, or for AVX2 if an AVX-512 CPU is asked for fewer lanes.

    A narrow kernel then lacks AVX-512's registers and masks, so its timing stands for an AVX2 CPU.
    Unless told the width, LLVM cuts each 512-bit vector in two for Intel's processors.
    """
    if lanes == 16:
        return "-march=native -mprefer-vector-width=512"
    return "-target-cpu x86-64-v3" if native_lanes() == 16 else "-march=native"
