"""Ctrl-C during a long launch on the CPU.

Python handles a signal only in its main thread, and only between launches. So that thread hands a
long launch to another, and waits.
"""

import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait

_WAKE = 0.05  # seconds; a signal that another thread receives does not end a wait


def hears_signals() -> bool:
    """Whether Ctrl-C would be raised in the calling thread."""
    return threading.current_thread() is threading.main_thread()


def run_interruptibly(run: Callable[[], object], stop: Callable[[], object]) -> None:
    """`run()`. If a signal handler raises meanwhile, `stop()` must make it return soon."""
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
