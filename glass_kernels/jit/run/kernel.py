"""`Kernel`: a traced function, and its code for the CPU and for CUDA.

Tracing is skipped where the cache holds the result for an equal function: see `fingerprint.py`.
"""

import gc
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import astuple
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from ..codegen.emit import ThreadEmitter
from ..codegen.emit_lanes import LaneEmitter, stack_per_lane
from ..trace.graph import FLOAT32, Graph, Kind, TraceError
from ..trace.memory import ARRAY_WORDS, HEADER_WORDS, Rows, Table
from ..trace.sequential import Array
from . import compiler, cpu, machine_code
from .cache import Entries


class _Outline(NamedTuple):
    """All that a launch needs to know of a graph. See the attributes of `Kernel`."""

    arrays: dict[Hashable, Rows | Table]
    size: int
    stack_per_lane: int


class Kernel:
    """The function `trace`, recorded for one world, so that a `Program` can run it on a batch.

    Args:
        trace: Takes no arguments, and declares its arrays with `rows` and `table`.
        precision: The kind that plain floats take.
        lanes: The number of float32 lanes on the CPU, by default this CPU's. float64 gets half.
        name: Logged if the kernel has to be compiled.

    Attributes:
        arrays: The declared arrays, by key.
        size: The number of operations that reach the compiler.
        words: The length of its argument block, in 64-bit words.
    """

    def __init__(
        self,
        trace: Callable[[], object],
        precision: Kind = FLOAT32,
        *,
        lanes: int | None = None,
        name: str | None = None,
    ) -> None:
        self.name, self.precision = name, precision
        self.lanes = lanes or cpu.default_lanes()
        self._trace = trace
        self._code: Future[machine_code.Entry] | None = None
        self._cached = Entries(trace, precision)
        outline = self._cached.load("outline")
        if outline is None:
            self.graph = graph = self._record()
            outline = _Outline(graph.arrays, len(graph.live()), stack_per_lane(graph))
            # A trace may make an `Array` for its own use, and then a copy serves as well.
            if all(type(k) is Array or self._cached.keeps_identity(k) for k in graph.arrays):
                self._cached.save("outline", outline)
        self.arrays, self.size = outline.arrays, outline.size
        self._stack_per_lane = outline.stack_per_lane
        self.words = HEADER_WORDS + ARRAY_WORDS * len(self.arrays)

    def __fingerprint__(self) -> tuple[()]:
        """A trace cannot run a kernel, so holding one does not change what is traced."""
        return ()

    @property
    def _width(self) -> int:
        return self.lanes if self.precision == FLOAT32 else self.lanes // 2

    @property
    def stack(self) -> int:
        """A bound on the bytes of stack that it needs on the CPU."""
        return self._width * self._stack_per_lane

    @cached_property
    def graph(self) -> Graph:
        """The recorded operations. A kernel that came from the cache is traced now."""
        graph = self._record()
        if _layout(graph.arrays) != _layout(self.arrays):
            raise TraceError("a function declares other arrays than when its kernel was made")
        return graph

    def source(self, cuda: bool = False) -> str:
        """Return the generated C, for the CPU's lanes or for CUDA's threads."""
        if not cuda:
            return LaneEmitter(self.graph, self._width).kernel()
        if (source := self._cached.load("cuda")) is None:
            source = ThreadEmitter(self.graph).kernel()
            self._cached.save("cuda", source)
        return source

    def for_cpu(self) -> Future[machine_code.Entry]:
        """Return the kernel's function for the CPU, which may still be compiling."""
        code = self._code
        if code is None or (code.done() and (code.cancelled() or code.exception())):
            code = self._code = self._request_code()
        return code

    def for_cuda(self) -> Any:
        """Return the kernel as a Warp kernel, which Warp compiles when it is loaded."""
        return compiler.define(self.source(cuda=True), self.words)

    def compile_for_cuda(self, directory: Path, arch: int = 90, ptx: bool = False) -> Path:
        """Compile for ``sm_<arch>`` into `directory`; needs no GPU. Returns the binary's path."""
        return compiler.compile_for_cuda(self.for_cuda(), arch, directory, ptx)

    def _record(self) -> Graph:
        graph = Graph(self.precision)
        with _collector_paused(), graph.tracing():
            self._trace()
        self._cached.confirm()
        return graph

    def _request_code(self) -> Future[machine_code.Entry]:
        flags = cpu.target_flags(self.lanes)
        target = f"{self._width} lanes, {machine_code.target(flags)}"
        if (key := self._cached.load(target)) and (code := machine_code.find(key)):
            return code
        key, code = machine_code.request(self.source(), self.words, flags, self.name)
        self._cached.save(target, key)
        return code


def _layout(arrays: dict[Hashable, Rows | Table]) -> list[tuple]:
    return [astuple(declared) for declared in arrays.values()]


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Pause the garbage collector, which would double the time of a trace and find nothing."""
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
