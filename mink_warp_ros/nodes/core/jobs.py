"""Work that is too long for the control loop's thread, and services that answer once it is done."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import Any

from rclpy.service import Service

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


class DeferredService(Service):
    """Stands in for a service whose callback returns the request itself.

    An executor sends what a callback returns at once, and Jazzy's `EventsExecutor` cannot await. So
    this calls `handle(request, reply)` in place of sending, and any thread may `reply` later.
    """

    def __init__(
        self, plain: Service, handle: Callable[[Any, Callable[[Any], None]], None]
    ) -> None:
        group = plain.callback_group
        super().__init__(
            plain.handle, plain.srv_type, plain.srv_name, plain.callback, group, plain.qos_profile
        )
        group.add_entity(self)
        self._on_request = handle

    def send_response(self, request: Any, header: Any) -> None:
        send = super().send_response
        self._on_request(request, lambda response: send(response, header))
