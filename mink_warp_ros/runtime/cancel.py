"""The stop flag, by which Ctrl-C or another thread ends a long kernel early.

A long kernel polls `is_stopped()`. That reads the flag of the `Stop` whose `with` block the launch
is in. Python handles signals only on its main thread, and not during a launch. So
`run_stoppably` gives the launch to a worker, waits, and sets the flag on Ctrl-C. That costs 20 to
100 µs, so a launch that is sure to end within `DEAF_SECONDS` is run directly instead.
"""

import math
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar, copy_context
from functools import cache, partial
from queue import Empty, SimpleQueue
from typing import Any

import numpy as np
import warp as wp

from glass_kernels import jit
from glass_kernels.jit.trace.memory import native_value

DEAF_SECONDS = 0.2  # the longest that Ctrl-C may have to wait
_SECONDS_PER_OPERATION = 5e-9  # at most, in one attempt of pose IK; 3.3 ns was measured on an EPYC
_WAKE_PERIOD = 0.05  # s; a signal that is delivered to another thread does not end a wait


class Stop:
    """A flag that ends the kernels launched inside its `with` block. Any thread may `set` it.

    A plan then ends as at its timeout, a tracking solve after its present iteration, and a batch of
    pose IK with `CancelledError`. The flag stays set. One thread at a time may be in the block.
    """

    def __init__(self) -> None:
        self.is_set = False
        self._on_host = np.zeros(1, np.uint32)
        self._on_gpu: dict[str, Any] = {}
        self._lock = threading.Lock()

    def __enter__(self) -> "Stop":
        self._token = _current.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        _current.reset(self._token)

    def set(self) -> None:
        """Raise the flag, on the host and on every GPU that has a copy."""
        with self._lock:
            self.is_set = True
            self._on_host[0] = 1
            for flag in self._on_gpu.values():
                # On the kernel's own stream, the copy would wait for the kernel.
                stream = wp.Stream(flag.device)
                wp.copy(flag, wp.ones(1, wp.uint32, "cpu"), stream=stream)
                wp.synchronize_stream(stream)  # The flag may be freed next.

    def array(self, device: Any) -> Any:
        """Returns the one-word array that kernels on `device` poll."""
        if device.is_cpu:
            return self._on_host
        with self._lock:
            if device.alias not in self._on_gpu:
                self._on_gpu[device.alias] = wp.array(self._on_host, device=device)
                wp.synchronize_stream(device.stream)  # Else this upload could undo a later `set`.
            return self._on_gpu[device.alias]


_NEVER = Stop()
_current = ContextVar("stop", default=_NEVER)


class _FlagKey:
    """The key of the flag's table. A `jit.Program` binds it anew whenever `snapshot` changes."""

    # Every launch reads this, so it is no Python method. Outside any block it is the key itself.
    snapshot = property(_current.get)

    def array_for(self, device: Any, count: int) -> Any:
        return _current.get().array(device)

    def __reduce__(self) -> str:
        return "_FLAG"


_FLAG = _FlagKey()


def is_stopped() -> jit.Scalar:
    """Returns whether the current `Stop` is set. A kernel reads the flag anew at each call."""
    if not jit.is_tracing():
        return _current.get().is_set
    flag = f"*(volatile unsigned*)args[{jit.table(_FLAG, jit.INT).slot}]"
    return native_value(flag, jit.INT, uniform=True) != 0


def quick_turns(kernel: jit.Kernel, rows: int, cost: float = 1.0) -> float:
    """Returns how many turns of its main loop a kernel is sure to make within `DEAF_SECONDS`.

    `cost` is that of a turn, relative to an attempt of pose IK in a kernel of the same size.
    """
    operations = cost * kernel.size * max(math.ceil(rows / kernel.lanes), 1)
    return DEAF_SECONDS / (_SECONDS_PER_OPERATION * operations)


def hears_signals() -> bool:
    """Returns whether Ctrl-C would be raised in the calling thread."""
    return threading.current_thread() is threading.main_thread()


def run_stoppably(launch: Callable[[], object]) -> None:
    """Call `launch` so that Ctrl-C ends its kernels."""
    if not hears_signals():
        launch()
        return
    context = copy_context()  # The worker must see the same frozen scene and the same `Stop`.
    if _current.get() is _NEVER:
        context.run(_current.set, Stop())
    try:
        error = _on_worker(partial(context.run, launch))
    except BaseException:  # A signal's handler raised.
        context[_current].set()
        _on_worker(lambda: None)  # The kernel must have ended before its arrays are used again.
        raise
    if error:
        raise error


def _on_worker(call: Callable[[], object]) -> BaseException | None:
    """Wait until the worker has made its earlier calls and this one. Returns what it raised."""
    outcome: SimpleQueue[BaseException | None] = SimpleQueue()
    _worker_queue().put((call, outcome))
    while True:
        with suppress(Empty):
            return outcome.get(timeout=_WAKE_PERIOD)


@cache
def _worker_queue() -> SimpleQueue[Any]:
    """Start the worker. It is no `ThreadPoolExecutor`, whose locks Ctrl-C can leave held."""
    calls: SimpleQueue[Any] = SimpleQueue()

    def serve() -> None:
        while True:
            call, outcome = calls.get()
            try:
                call()
                outcome.put(None)
            except BaseException as error:
                outcome.put(error)
            del call, outcome  # They hold the launch's arrays.

    threading.Thread(target=serve, name="stoppable", daemon=True).start()
    return calls


os.register_at_fork(after_in_child=_worker_queue.cache_clear)
