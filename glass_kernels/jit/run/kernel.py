"""A traced function as a kernel over a batch, and that kernel bound to its arrays."""

import ctypes
import gc
import math
import threading
import time
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import warp as wp

from ..codegen import layout
from ..codegen.emit import ThreadEmitter
from ..codegen.emit_lanes import LaneEmitter
from ..codegen.emit_warp import OPERATIONS, WarpEmitter
from ..codegen.schedule import LANES
from ..trace.graph import BOOL, FLOAT32, FLOAT64, INT, Graph, Kind
from ..trace.memory import ARRAY_WORDS, HEADER_WORDS, Rows, Table
from . import compiler, cpu, machine_code

_DTYPES = {BOOL: ("bool",), INT: ("int32", "uint32"), FLOAT32: ("float32",), FLOAT64: ("float64",)}
_CUDA_BLOCK = 64  # small blocks spread a modest batch over many multiprocessors
_SECONDS_PER_THREAD = 100e-6  # seconds of work from which another thread is worth waking
_CHUNK = 64  # a thread claims rows in multiples of this, which every width divides
_MAX_THREADS = 2**31 - 1
_cpu_warp = threading.Lock()  # a CPU warp's cells are static, and equal kernels share them


@contextmanager
def _collector_paused() -> Iterator[None]:
    """A growing graph holds no garbage, and looking for some would double the time of a trace."""
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


class Kernel:
    """The function `trace`, recorded for one world, so that any device can run it on a batch.

    `trace` takes no arguments: it declares its arrays with `rows` and `table`. `lanes` is the
    number of float32 lanes on the CPU (float64 gets half); by default this CPU's. `name`, if
    given, is logged when the kernel has to be compiled.
    """

    def __init__(
        self,
        trace: Callable[[], object],
        precision: Kind = FLOAT32,
        *,
        lanes: int | None = None,
        name: str | None = None,
    ) -> None:
        self.name = name
        self.lanes = lanes or cpu.default_lanes()
        self.graph = Graph(precision)
        with _collector_paused(), self.graph.tracing():
            trace()
        self.words = HEADER_WORDS + ARRAY_WORDS * len(self.graph.arrays)
        self._defined: dict[tuple[bool, str], Any] = {}
        self._code: Future[machine_code.Entry] | None = None

    @property
    def size(self) -> int:
        """The number of nodes that reach the compiler."""
        return len(self.graph.live())

    @property
    def _width(self) -> int:
        return self.lanes if self.graph.precision == FLOAT32 else self.lanes // 2

    @cached_property
    def stack(self) -> int:
        """A bound on the bytes of stack that it needs on the CPU."""
        return self._width * layout.bytes_per_lane(self.graph)

    @cached_property
    def _shared(self) -> WarpEmitter | None:
        """The kernel with a world per warp, if it can have that form."""
        if any(node.op not in OPERATIONS for node in self.graph.nodes):
            return None
        emitter = WarpEmitter(self.graph)
        return emitter if emitter.fits else None

    def team(self, count: int, cuda: bool = True) -> str:
        """What runs each world in a batch of `count`: a "thread" (a CPU lane) or a "warp"."""
        return "warp" if layout.wants_warp(self.graph, count, cuda) and self._shared else "thread"

    def source(self, cuda: bool = False, team: str = "thread") -> str:
        """The generated C."""
        if team not in layout.TEAMS:
            raise ValueError(f"the team must be 'thread' or 'warp', not {team!r}")
        if team == "warp":
            if self._shared is None:
                raise ValueError(
                    "this kernel cannot share a world across a warp: it needs more than 48 KiB of "
                    "shared memory, or an operation such as lane refill that only threads have"
                )
            return self._shared.kernel()
        if cuda:
            return ThreadEmitter(self.graph).kernel()
        return LaneEmitter(self.graph, self._width).kernel()

    def _machine_code(self) -> Future[machine_code.Entry]:
        code = self._code
        if code is None or (code.done() and (code.cancelled() or code.exception())):
            flags = cpu.target_flags(self.lanes)
            code = self._code = machine_code.request(self.source(), self.words, flags, self.name)
        return code

    def _warp_kernel(self, cuda: bool, team: str) -> Any:
        if (cuda, team) not in self._defined:
            flags = "" if cuda else cpu.target_flags(self.lanes)
            self._defined[cuda, team] = compiler.define(self.source(cuda, team), self.words, flags)
        return self._defined[cuda, team]

    def compile_for_cuda(
        self, directory: Path, arch: int = 90, ptx: bool = False, team: str = "thread"
    ) -> Path:
        """Compile for ``sm_<arch>`` into `directory`; needs no GPU. Returns the binary's path."""
        return compiler.compile_for_cuda(self._warp_kernel(True, team), arch, directory, ptx)

    def bind(self, arrays: Mapping[Any, Any], count: int, device: Any = "cpu") -> "Launch":
        """Compile if needed, and return a launch over `count` rows of `arrays`. Prefer `Program`.

        `arrays` maps each declared key to a Warp array, or on the CPU to a NumPy array too.
        """
        device = compiler.get_device(device)
        launch = Launch(self, device, self.team(count, device.is_cuda))
        launch.rebind({key: arrays[key] for key in self.graph.arrays}, count)
        return launch

    def prepare(self, device: Any = "cpu") -> "Launch":
        """Compile if needed, and return a launch with no arrays yet, with a world per thread."""
        return Launch(self, compiler.get_device(device))


def _one_at_a_time(run: Callable[[], None]) -> None:
    with _cpu_warp:
        run()


def host_address(array: Any) -> int:
    """The address of a NumPy array's first entry."""
    try:
        return ctypes.addressof(ctypes.c_char.from_buffer(array))  # a third of the time of `ctypes`
    except (TypeError, ValueError):  # read-only, strided or empty
        return array.ctypes.data


class HostTable(NamedTuple):
    """A NumPy array that has been checked for use as a table."""

    address: int
    size: int
    array: np.ndarray


def host_table(name: str, array: np.ndarray, kind: Kind) -> HostTable:
    """Raises ValueError unless the array is contiguous, and of that kind."""
    if array.dtype not in _DTYPES[kind] or not array.flags.c_contiguous:
        raise ValueError(f"{name!r} must be a contiguous array of {_DTYPES[kind][0]}")
    return HostTable(host_address(array), array.size, array)


@lru_cache(1024)
def _fit(argument: Rows | Table, dtype: Any, shape: Any, strides: Any) -> tuple[int, int]:
    """The bytes between rows and the number of rows. Raises ValueError if an array does not fit."""
    name = dtype.name if isinstance(dtype, np.dtype) else dtype.__name__
    if name not in _DTYPES[argument.kind]:
        raise ValueError(f"must be {_DTYPES[argument.kind][0]}, not {name}")
    entries, item = 1, np.dtype(name).itemsize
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
    """A compiled kernel and one set of arguments, for one thread at a time. Prefer `Program`."""

    def __init__(self, kernel: Kernel, device: Any, team: str = "thread") -> None:
        self.kernel, self.device, self.team = kernel, device, team
        self.arrays: dict[Hashable, Any] = {}
        self.snapshots: dict[Any, Any] = {}  # see `Program`
        declared = kernel.graph.arrays.items()
        self._by_world = [(key, a) for key, a in declared if isinstance(a, Rows) and a.by_world]
        self._cuda: bool = device.is_cuda
        self._team_size = LANES if team == "warp" else 1
        self._in_lanes = not self._cuda and team == "thread"
        self.stack = kernel.stack if self._in_lanes else 0
        self._words: Any = (ctypes.c_uint64 * kernel.words)()
        self._seconds_per_row = 1.0
        self._entry: machine_code.Entry | None = None
        self._graph: Any = None

        self.direct: Callable[[], None]
        if self._in_lanes:
            self.direct = self._bind_code() if kernel._machine_code().done() else self._run_first
        else:
            compiled = kernel._warp_kernel(self._cuda, team)
            block_dim = LANES if team == "warp" else _CUDA_BLOCK
            self._block = compiled.adj.args[0].type
            self._record = compiler.record(compiled, device, block_dim, kernel.name)
            launch = self._record.launch
            self.direct = launch if self._cuda else partial(_one_at_a_time, launch)
        self.count = 0
        self.direct_stack = math.inf
        """A thread with this many bytes of stack may call `direct`, which has less overhead."""

    def _bind_code(self) -> Callable[[], None]:
        return partial(self.kernel._machine_code().result(), ctypes.byref(self._words))

    def _run_first(self) -> None:
        """The first run of a launch that was made while its kernel was being compiled."""
        self.direct = self._bind_code()
        self.direct()

    def rebind(self, arrays: Mapping[Any, Any], count: int | None = None) -> None:
        """Replace some arrays, and the number of rows. Nothing is compiled."""
        count = self.count if count is None else count
        most = _MAX_THREADS // self._team_size
        if not 0 <= count <= most:
            raise ValueError(f"a launch takes 0 to {most} rows, not {count}")
        declared, words = self.kernel.graph.arrays, self._words[:]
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
        for key, rows in self._by_world:
            size = words[rows.slot + 2]
            if size < count and (size != 1 or rows.written):
                raise ValueError(f"{key!r} has {size} rows; the batch has {count}")
        self.point(words[HEADER_WORDS:], count)
        self.arrays.update(arrays)

    def place(self, tables: Mapping[str, Table], found: Mapping[str, HostTable]) -> None:
        """A quick `rebind` of tables in the CPU's lanes. The caller keeps `found` alive."""
        words = self._words
        for name, table in tables.items():
            words[table.slot], size, _ = found[name]
            if size < table.size:
                raise ValueError(f"{name!r} needs {table.size} entries, not {size}")

    def point(self, words: Sequence[int], count: int) -> None:
        """`rebind` for a caller that has checked its arrays itself, and keeps them alive.

        `words` are those of every array (see `ARRAY_WORDS`), in the order of declaration.
        """
        self._words[HEADER_WORDS:] = words
        self.count = self._words[0] = count
        self.direct_stack = self.stack if 0 < count <= _CHUNK else math.inf
        if not self._in_lanes:
            self._graph = None
            self._record.set_param_at_index(0, self._block(*self._words))
            self._record.set_dim(count * self._team_size)

    def __call__(self) -> None:
        """Run once. On the CPU this returns when the work is done; on CUDA, when it is queued."""
        count = self.count
        if not count:
            return
        work = count * self._seconds_per_row
        threads = min(cpu._threads, int(work / _SECONDS_PER_THREAD), -(-count // _CHUNK))
        threads = max(threads, 1) if self._in_lanes else 1
        start = time.perf_counter()
        if threads > 1:
            cpu.run_together(self._shares(threads), self.stack)
        elif self.stack > cpu.this_thread.room:
            cpu.run_together([self.direct], self.stack)
        else:
            self.direct()
        self._seconds_per_row = (time.perf_counter() - start) * threads / count

    def _shares(self, threads: int) -> list[Callable[[], None]]:
        """A call for each part of the batch. Any number of threads may make it at once."""
        chunk = _CHUNK * max(1, self.count // (_CHUNK * 32 * threads))
        length = _CHUNK * -(-self.count // (_CHUNK * threads))
        # Asked for once: Ctrl-C inside a `Future` can leave its lock held against other threads.
        entry = self._entry = self._entry or self.kernel._machine_code().result()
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
