"""Ending a long launch on the CPU early: by Ctrl-C, or from another thread.

Python handles a signal only in its main thread, and only between launches. So that thread hands a
long launch to another, and waits.
"""

import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait

_WAKE = 0.05  # seconds; a signal that another thread receives does not end a wait
_abort: contextvars.ContextVar["Abort | None"] = contextvars.ContextVar("abort", default=None)


class Abort:
    """After `set()`, from any thread, a plan inside its `with` block ends as at its time-out."""

    def __init__(self) -> None:
        self.is_set, self._lock = False, threading.Lock()
        self._stop: Callable[[], object] | None = None

    def __enter__(self) -> None:
        self._token = _abort.set(self)

    def __exit__(self, *_: object) -> None:
        _abort.reset(self._token)

    def set(self) -> None:
        with self._lock:
            self.is_set = True
            if self._stop:
                self._stop()

    def run(self, run: Callable[[], object], stop: Callable[[], object]) -> None:
        """As `run_interruptibly`. Once this has returned, `stop` is never called."""
        with self._lock:
            self._stop = stop
            if self.is_set:
                stop()
        try:
            run()
        finally:
            with self._lock:
                self._stop = None


def present_abort() -> Abort | None:
    """The one whose block the calling thread is in."""
    return _abort.get()


def hears_signals() -> bool:
    """Whether Ctrl-C would be raised in the calling thread."""
    return threading.current_thread() is threading.main_thread()


def run_interruptibly(run: Callable[[], object], stop: Callable[[], object]) -> None:
    """`run()`. At Ctrl-C or an `Abort`, `stop()` is called, and must make it return soon."""
    if abort := present_abort():
        abort.run(run, stop)
        return
    if not hears_signals():
        run()
        return
    with ThreadPoolExecutor(1, "interruptible") as worker:
        try:
            running = worker.submit(contextvars.copy_context().run, run)  # keeps a frozen scene
            while not running.done():
                wait([running], _WAKE)
        except BaseException:
            stop()
            raise
    running.result()
