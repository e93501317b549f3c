"""Decides when robots must wait for a camera: before its first cloud, and once its stream dies."""

import math
from collections import deque

from mink_warp_ros.control.status import Code

# Clouds make a steady stream once `_STEADY_GAPS` gaps in a row are all short, or are even.
_STEADY_GAPS = 3
_SHORT_GAP = 2.0  # Seconds.
_EVEN = 1.5  # The largest ratio of the longest gap to the shortest.
_REMEMBERED_GAPS = 20
_MISSED = 3  # A stream is dead after this many times its second longest recent gap, ...
_LEAST_TIMEOUT = 1.0  # ... and at least this many seconds.


class CameraTimeout:
    """The time-out of one camera, learnt from the gaps between its clouds.

    Times are in seconds, on the controller's clock. `source` names the camera in the status.
    """

    def __init__(self, source: str) -> None:
        self._source = source
        self._last = -math.inf
        self._is_expected = False
        self._gaps = deque[float](maxlen=_REMEMBERED_GAPS)
        self._stream_timeout = math.inf  # Stays finite once the camera has streamed.

    @property
    def is_streaming(self) -> bool:
        """Whether the camera has sent a steady stream, so that another cloud is due."""
        return self._stream_timeout < math.inf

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
        self, now: float, timeout: float | None, is_expected: bool, has_cloud: bool, noun: str
    ) -> tuple[Code, str]:
        """Returns what the robots must stop for. The sentence is empty if they may move.

        Args:
            timeout: How long a cloud lasts. 0 is for ever, and None until a steady stream dies.
            is_expected: Whether a first cloud is to be awaited. With no `timeout`, that lasts.
            has_cloud: Whether a cloud has arrived, even if it is not in use yet.
            noun: What the sentence calls a cloud.
        """
        self._is_expected |= is_expected and timeout is None
        if self._last == -math.inf:
            if has_cloud or (self._is_expected if timeout is None else is_expected):
                return Code.WAITING, f"Waiting for a {noun} on {self._source}."
        elif now - self._last > (self._stream_timeout if timeout is None else timeout or math.inf):
            return Code.STALE, f"Stopped: the {noun} on {self._source} went stale."
        return Code.WAITING, ""
