"""One launch of a kernel: its argument block, the checks of its arrays, and its threads.

An argument is `Rows`, with a row per problem of the batch, or a flat, read-only `Table`.
"""

import ctypes
import math
import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
import warp as wp

from ..trace.graph import BOOL, FLOAT32, FLOAT64, INT, Kind
from ..trace.memory import FIRST_ROW_WORD, HEADER_WORDS, Rows, Table
from . import compiler, cpu, gpu, machine_code
from .kernel import Kernel

_DTYPES = {BOOL: ("bool",), INT: ("int32", "uint32"), FLOAT32: ("float32",), FLOAT64: ("float64",)}
_CUDA_BLOCK = 64  # small blocks spread a modest batch over many multiprocessors
_SECONDS_PER_THREAD = 50e-6  # to wake one more and hear from it; they take the GIL in turn
_CHUNK = 64  # a thread claims rows in multiples of this, which every SIMD width divides
_MAX_ROWS = 2**31 - 1


def host_address(array: Any) -> int:
    """The address of a NumPy array's first entry."""
    try:
        return ctypes.addressof(ctypes.c_char.from_buffer(array))  # 3 times as fast as `.ctypes`
    except (TypeError, ValueError):  # read-only, strided or empty
        return array.ctypes.data


HostTable = tuple[int, int, Any]
"""The address and size of memory that is fit for use as a table, and the array that owns it."""


def host_table(name: str, array: np.ndarray, kind: Kind) -> HostTable:
    """Return `array` with its address. Raises ValueError unless it is contiguous and of `kind`."""
    if array.dtype not in _DTYPES[kind] or not array.flags.c_contiguous:
        raise ValueError(f"{name!r} must be a contiguous array of {_DTYPES[kind][0]}")
    return host_address(array), array.size, array


@lru_cache(1024)
def _fit(argument: Rows | Table, dtype: Any, shape: Any, strides: Any) -> tuple[int, int]:
    """The bytes between rows and the number of rows. Raises ValueError if an array does not fit."""
    name = dtype.name if isinstance(dtype, np.dtype) else dtype.__name__
    if name not in _DTYPES[argument.kind]:
        raise ValueError(f"must be {_DTYPES[argument.kind][0]}, not {name}")
    entries, item = 1, np.dtype(name).itemsize
    # Only the first axis of `Rows` may have any stride. A negative one is returned as a uint64.
    for extent, stride in reversed(list(zip(shape, strides))[isinstance(argument, Rows) :]):
        if extent > 1 and stride != entries * item and 0 not in shape:
            raise ValueError("must have contiguous entries")
        entries *= extent
    if isinstance(argument, Table):
        if entries < argument.size:
            raise ValueError(f"needs {argument.size} entries, not {entries}")
        return 0, 1
    if entries != argument.width:
        raise ValueError(f"must have rows of {argument.width}, not shape {shape}")
    return strides[0] % 2**64 if shape[0] > 1 else 0, shape[0]


class Launch:
    """A compiled kernel and one block of arguments, for one thread at a time.

    `Program` keeps one for each of its concurrent callers. The block holds 64-bit words: a header
    (row count, cursor, rows per chunk), then each array's address, row stride and number of rows.

    Attributes:
        arrays: What is bound, by key. This keeps the arrays alive.
        snapshots: The bound version of each replaceable input. `Program` rebinds if one changes.
        direct: Runs the kernel on the calling thread, with the least overhead.
    """

    def __init__(self, kernel: Kernel, device: Any) -> None:
        self.kernel, self.device = kernel, device
        self.arrays: dict[Hashable, Any] = {}
        self.snapshots: dict[Any, Any] = {}
        declared = kernel.arrays.items()
        self._full_size = [(key, a) for key, a in declared if isinstance(a, Rows) and a.by_world]
        self._cuda: bool = device.is_cuda
        self.stack = 0 if self._cuda else kernel.stack  # bytes of stack that a thread needs
        self._words: Any = (ctypes.c_uint64 * kernel.words)()
        self._seconds_per_row = 1.0  # high until measured, so that a large first run gets threads
        self._entry: machine_code.Entry | None = None
        self._graph: Any = None

        self.direct: Callable[[], None]
        if self._cuda:
            compiled = kernel.for_cuda()
            self._block = compiled.adj.args[0].type
            self._record = compiler.record(compiled, device, _CUDA_BLOCK, kernel.name)
            self._most_worlds = gpu.worlds_per_launch(kernel, device)
            self.direct = self._record.launch
        else:
            self.direct = self._bind_code() if kernel.for_cpu().done() else self._run_first
        self.count = 0
        self.direct_stack = math.inf
        """A thread with this many bytes of stack may call `direct`. Infinite above one chunk."""

    def _bind_code(self) -> Callable[[], None]:
        return partial(self.kernel.for_cpu().result(), ctypes.byref(self._words))

    def _run_first(self) -> None:
        """Wait for a kernel that was still being compiled when this launch was made, and run it."""
        self.direct = self._bind_code()
        self.direct()

    def rebind(self, arrays: Mapping[Any, Any], count: int | None = None) -> None:
        """Replace some arrays, and the number of rows. Nothing is compiled."""
        count = self.count if count is None else count
        if not 0 <= count <= _MAX_ROWS:
            raise ValueError(f"a launch takes 0 to {_MAX_ROWS} rows, not {count}")
        declared, words = self.kernel.arrays, self._words[:]
        for key, array in arrays.items():
            if argument := declared.get(key):
                if isinstance(array, np.ndarray):
                    on_device, address = not self._cuda, host_address(array)
                else:
                    on_device, address = array.device == self.device, array.ptr or 0
                if not on_device:
                    raise ValueError(f"{key!r} must be on {self.device}")
                slot = argument.slot
                words[slot] = address
                try:
                    layout = _fit(argument, array.dtype, array.shape, array.strides)
                except ValueError as error:
                    raise ValueError(f"{key!r} {error}") from None
                words[slot + 1], words[slot + 2] = layout
        for key, rows in self._full_size:
            size = words[rows.slot + 2]
            if size < count and (size != 1 or rows.written):
                raise ValueError(f"{key!r} has {size} rows; the batch has {count}")
        self.point(words[HEADER_WORDS:], count)
        self.arrays.update(arrays)

    def place(
        self, owner: Hashable, tables: Mapping[str, Table], found: Mapping[str, HostTable]
    ) -> None:
        """Bind those of one owner's tables that changed, on the CPU. Quicker than `rebind`."""
        words, bound = self._words, self.arrays.pop(owner, None) or dict.fromkeys(tables)
        for name in tables:
            if found[name] is not bound[name]:
                table = tables[name]
                words[table.slot], size, _ = found[name]
                if size < table.size:
                    raise ValueError(f"{name!r} needs {table.size} entries, not {size}")
        self.arrays[owner] = found

    def point(self, words: Sequence[int], count: int) -> None:
        """Bind raw addresses, for a caller that has checked its arrays and keeps them alive.

        `words` are those of every array (see `ARRAY_WORDS`), in the order of declaration.
        """
        self._words[HEADER_WORDS:] = words
        self.count = self._words[0] = count
        self.direct_stack = self.stack if 0 < count <= _CHUNK else math.inf
        if self._cuda:
            self._graph = None
            self._aim(0)
            is_one = count <= self._most_worlds
            self.direct = self._record.launch if is_one else self._launch_in_slices

    def _aim(self, first: int) -> None:
        """Make the recorded CUDA launch cover as many rows from `first` on as one launch may."""
        self._words[FIRST_ROW_WORD] = first
        self._record.set_param_at_index(0, self._block(*self._words))
        self._record.set_dim(min(self.count - first, self._most_worlds))

    def _launch_in_slices(self) -> None:
        for first in range(0, self.count, self._most_worlds):
            self._aim(first)
            self._record.launch()

    def __call__(self) -> None:
        """Run once. On the CPU this returns when the work is done; on CUDA, when it is queued."""
        count = self.count
        if not count:
            return
        # n threads take work / n, and n times the cost of a thread. The sum is least at this n.
        best = math.sqrt(count * self._seconds_per_row / _SECONDS_PER_THREAD)
        threads = 1 if self._cuda else max(min(cpu._threads, int(best), -(-count // _CHUNK)), 1)
        if threads > 1:
            seconds = cpu.run_together(self._shares(threads), self.stack)
        elif self.stack > cpu.this_thread.room:
            seconds = cpu.run_together([self.direct], self.stack)
        else:
            start = time.perf_counter()
            self.direct()
            seconds = time.perf_counter() - start
        self._seconds_per_row = seconds * threads / count

    def _shares(self, threads: int) -> list[Callable[[], None]]:
        """Split the batch into a share for each thread, and return a call that runs each share.

        A share's rows are claimed in chunks from its own cursor, so several threads may run it.
        """
        # At least 32 chunks in a large share, so that a thread which finishes early can help.
        chunk = _CHUNK * max(1, self.count // (_CHUNK * 32 * threads))
        length = _CHUNK * -(-self.count // (_CHUNK * threads))
        # Cached, since Ctrl-C inside `Future.result` can leave its lock held against other threads.
        entry = self._entry = self._entry or self.kernel.for_cpu().result()
        shares: list[Callable[[], None]] = []
        for first in range(0, self.count, length):
            block = (ctypes.c_uint64 * (len(self._words) + 1))()  # the arguments, then the cursor
            ctypes.memmove(block, self._words, ctypes.sizeof(self._words))
            cursor = ctypes.addressof(block) + ctypes.sizeof(self._words)
            block[:HEADER_WORDS] = [min(first + length, self.count), cursor, chunk]
            block[-1] = first
            shares.append(partial(entry, ctypes.byref(block)))
        return shares

    def replay(self) -> None:
        """Run once, on CUDA from a captured graph, which reads the arrays' current values."""
        if not self._cuda or not self.count or self.device.is_capturing:
            self()
            return
        if self._graph is None:
            with wp.ScopedCapture(self.device, force_module_load=False) as capture:
                self.direct()
            self._graph = capture.graph
        wp.capture_launch(self._graph)

    def drop_graph(self) -> None:
        """Forget the captured graph."""
        self._graph = None
