"""PyTorch and JAX arrays as Warp arrays, kept from their owner until the GPU is done with them.

A launch on a GPU only queues work. If the last view of an imported buffer were simply dropped, its
library could give that memory to another array while a kernel has yet to read it. For the same
reason, a stream of PyTorch's is made to wait before it goes on, and perhaps overwrites the buffer.
"""

import sys
import weakref
from collections import deque
from dataclasses import dataclass
from typing import Any

import warp as wp

from .. import jit

_CUDA_HOST = 3  # DLPack's number for pinned host memory


@dataclass
class _Dropped:
    """A buffer that has no view left. The work before `event` in `stream` may still use it."""

    buffer: Any
    stream: Any
    owners_stream: Any  # PyTorch's, unless that is the default one, which waits by itself
    event: Any = None


_dropped: deque[_Dropped] = deque()  # needs no lock, so the garbage collector may add to it


def imported(value: Any) -> Any:
    """A Warp view of an array that has `__dlpack__`, for work on its device's current stream."""
    jit.devices()  # starts Warp quietly
    # For pinned host memory Warp would name a stream, which PyTorch refuses.
    is_pinned = value.__dlpack_device__()[0] == _CUDA_HOST
    buffer = wp.from_dlpack(value.__dlpack__(stream=None) if is_pinned else value)
    if buffer.device.is_cpu:
        return buffer
    _release_finished()
    view = buffer.view(buffer.dtype)
    entry = _Dropped(buffer, buffer.device.stream, _side_stream(value))
    weakref.finalize(view, _drop, entry).atexit = False
    return view


def _side_stream(value: Any) -> Any:
    torch = sys.modules.get("torch")
    if not torch or not isinstance(value, torch.Tensor):
        return None
    stream = torch.cuda.current_stream(value.device)
    return stream if stream.cuda_stream else None


def _drop(entry: _Dropped) -> None:
    _release_finished()
    if not _is_capturing(entry):
        entry.event = entry.stream.record_event()
        if entry.owners_stream is not None:
            entry.owners_stream.wait_stream(wp.stream_to_torch(entry.stream))
    _dropped.append(entry)


def _release_finished() -> None:
    while True:
        try:
            entry = _dropped.popleft()
        except IndexError:
            return
        if not _has_finished(entry):
            _dropped.appendleft(entry)
            return


def _has_finished(entry: _Dropped) -> bool:
    if _is_capturing(entry):
        return False
    entry.event = entry.event or entry.stream.record_event()
    return bool(entry.event.is_complete)


def _is_capturing(entry: _Dropped) -> bool:
    """During a capture an event would become part of the graph, and none may be queried."""
    return bool(entry.stream.device.is_capturing or entry.stream.is_capturing)
