"""Threads beside a control loop: a pool that loses no exception, and a builder of kernels."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from glass_kernels import jit

from ..exceptions import MinkWarpError

Result = TypeVar("Result")

_log = logging.getLogger("mink_warp_ros")


class Workers(ThreadPoolExecutor):
    """A thread pool that logs whatever its work raises, even if nobody reads the future."""

    def submit(self, work: Callable[..., Result], /, *args: Any, **options: Any) -> Future[Result]:
        future = super().submit(work, *args, **options)
        future.add_done_callback(_log_failure)
        return future


class Build(Future[Result]):
    """The future result of a function that compiles kernels. It gets a thread of its own.

    Poll `done()`, or use `add_done_callback`. A worker that blocks in `result()` would keep the
    process from ending until the compiler has finished.
    """

    def __init__(self, name: str, build: Callable[[], Result]) -> None:
        super().__init__()
        self.waiting_message = f"Waiting for {name} to be compiled."
        self._thread = threading.Thread(target=self._run, args=(build,), name="build", daemon=False)
        self._unstarted = threading.Semaphore()
        self.add_done_callback(_log_failure)

    def start(self) -> None:
        """Begins the build now, unless it has begun. Any thread may call this, at any time."""
        if self._unstarted.acquire(blocking=False) and self.set_running_or_notify_cancel():
            self._thread.start()

    def _run(self, build: Callable[[], Result]) -> None:
        try:
            with jit.compiling_together():
                result = build()
        except Exception as error:
            self.set_exception(error)
        else:
            self.set_result(result)


class Builder:
    """Runs builds in the background, one after another, in the order in which they were added.

    A build that something needs sooner can be started out of turn, with `Build.start`.
    """

    def __init__(self) -> None:
        self._builds: list[Build[Any]] = []
        self._is_closed = False

    def add(self, name: str, build: Callable[[], Result]) -> Build[Result]:
        """Returns the build, not yet started. `name` is a noun phrase, such as "the planner"."""
        self._builds.append(Build(name, build))
        return self._builds[-1]

    def start(self, on_done: Callable[[], object] = lambda: None) -> None:
        """Starts each build as its turn comes. Calls `on_done` after the last, unless closed."""
        if build := next((each for each in self._builds if not each.done()), None):
            build.start()
            build.add_done_callback(lambda _: self.start(on_done))
        elif not self._is_closed:
            on_done()

    def is_done(self) -> bool:
        return all(build.done() for build in self._builds)

    def close(self) -> None:
        """Cancels the builds that have not begun. A running compiler cannot be interrupted."""
        self._is_closed = True
        for build in reversed(self._builds):
            build.cancel()


def _log_failure(future: Future[Any]) -> None:
    if future.cancelled() or (error := future.exception()) is None:
        return
    if isinstance(error, MinkWarpError):
        _log.warning("%s", error)
    else:
        _log.error("A worker thread failed.", exc_info=error)
