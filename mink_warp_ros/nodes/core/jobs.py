"""Work that is too long for the control loop's thread, and services that answer once it is done."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor

from mink_warp_ros.exceptions import MinkWarpError

MAX_PENDING = 16  # Jobs in progress. One more is refused, so that memory stays bounded.

Done = Callable[[BaseException | None], None]


class Jobs:
    """One worker thread. A job is an iterator; the jobs take turns at advancing by a slice."""

    def __init__(self, most: int = MAX_PENDING) -> None:
        self._most, self._room = most, threading.Semaphore(most)
        self._worker = ThreadPoolExecutor(1, thread_name_prefix="jobs")

    def submit(self, slices: Iterator[None], done: Done) -> Callable[[], None]:
        """Returns a function that cancels the job before its next slice.

        The worker calls `done` with what the job raised, a `CancelledError`, or None.
        """
        if not self._room.acquire(blocking=False):
            raise MinkWarpError(f"busy: {self._most} requests are in progress")
        cancelled = threading.Event()

        def advance() -> None:
            try:
                if cancelled.is_set():
                    raise CancelledError
                next(slices)
            except Exception as end:  # Whatever it is, the caller is waiting to hear.
                self._room.release()
                done(None if isinstance(end, StopIteration) else end)
            else:
                with contextlib.suppress(RuntimeError):  # Closed.
                    self._worker.submit(advance)

        self._worker.submit(advance)
        return cancelled.set

    def close(self) -> None:
        """Finishes the slice in hand and drops the rest."""
        self._worker.shutdown(cancel_futures=True)
