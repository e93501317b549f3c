"""Decides when robots must wait for a camera: before its first cloud, and once its stream dies."""

import math
from collections import deque

from mink_warp_ros.control.status import Code

_STEADY_GAPS = 3  # gaps in a row between clouds that make a stream
_SHORT_GAP = 2.0  # s; gaps up to this make a stream however uneven they are
_EVEN = 1.5  # longer ones do if the longest is at most this many times the shortest
_REMEMBERED_GAPS = 20
_MISSED = 3  # times the second longest recent gap, after which a stream is dead
_LEAST_TIMEOUT = 1.0  # s


class CameraTimeout:
    """Times are in seconds, on the controller's clock."""

    def __init__(self, topic: str) -> None:
        self._topic, self._last, self._is_expected = topic, -math.inf, False
        self._gaps = deque[float](maxlen=_REMEMBERED_GAPS)
        self._stream_timeout = math.inf  # A camera that has streamed once is expected to go on.

    def note_cloud(self, received_at: float) -> None:
        """Counts a cloud that is now in use. One that is read again counts once."""
        gaps, gap = self._gaps, received_at - self._last
        if 0 < gap < math.inf:
            gaps.append(gap)
            while max(gaps) > max(_SHORT_GAP, _EVEN * min(gaps)):
                gaps.popleft()
        if len(gaps) >= _STEADY_GAPS:
            self._stream_timeout = max(_LEAST_TIMEOUT, _MISSED * sorted(gaps)[-2])
        self._last = received_at

    def status(
        self, now: float, timeout: float | None, has_publisher: bool, is_reading: bool
    ) -> tuple[Code, str]:
        """What the robots must stop for. The sentence is empty if they may move.

        Args:
            timeout: The parameter `points.timeout`.
            is_reading: Whether a cloud has arrived, even if it is not in use yet.
        """
        self._is_expected |= has_publisher
        if self._last == -math.inf:
            if is_reading or (self._is_expected if timeout is None else timeout):
                return Code.WAITING, f"Waiting for a cloud on {self._topic}."
        elif now - self._last > (self._stream_timeout if timeout is None else timeout or math.inf):
            return Code.STALE, f"Stopped: the cloud on {self._topic} went stale."
        return Code.WAITING, ""
