"""C for the CPU's lanes into a function, by Warp's Clang and a cache on disk.

Such a kernel uses none of Warp's types, so it is not made a Warp module: for those, each process
first parses 3 s of headers. Clang runs without Python's lock, on any number of threads at once.
"""

import ctypes
import fcntl
import hashlib
import itertools
import os
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import closing, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from queue import PriorityQueue
from typing import Any

import warp as wp
from warp._src import build, context

from . import compiler, cpu

Entry = Callable[[Any], None]
"""A kernel's function, which takes a pointer to the argument block."""

# A graph is shared and pruned already, so -O2's further passes find nothing. (Instructions are
# still chosen at -O2.) Neither do lifetimes matter: the stack is bounded without them.
FLAGS = (
    f"{compiler.CPU_FLAGS} -O1 -disable-lifetime-markers "
    "-w -disable-llvm-verifier -discard-value-names"
)
_DIGEST_BYTES = 32
_CLANG_STACK = 2**26  # bytes

_loaded: dict[str, Entry] = {}
_handles = itertools.count()
_together: ContextVar["_Compilers | None"] = ContextVar("together", default=None)


class _Compilers:
    """A thread for each core. A free one takes the largest job, so that they end together."""

    def __init__(self) -> None:
        self.started: list[Future[Entry]] = []
        self._waiting: PriorityQueue[tuple[int, int, Callable[[], Entry]]] = PriorityQueue()
        self._workers = cpu.Workers(cpu.get_num_threads(), "glass-compiler", _CLANG_STACK)

    def start(self, size: int, job: Callable[[], Entry]) -> Future[Entry]:
        self.started.append(Future())
        self._waiting.put((-size, len(self.started) - 1, job))
        self._workers.submit(self._do_largest)
        return self.started[-1]

    def close(self) -> None:
        """Drop the jobs that wait, and finish the others."""
        for future in self.started:
            future.cancel()
        self._workers.shutdown()

    def _do_largest(self) -> None:
        _, index, job = self._waiting.get()
        if (future := self.started[index]).set_running_or_notify_cancel():
            try:
                future.set_result(job())
            except Exception as error:
                future.set_exception(error)


@contextmanager
def compiling_together() -> Iterator[None]:
    """Compile the CPU programs that this thread builds inside it on all cores, as it goes on.

    A program that is run before its kernel is ready waits for it. All are ready at the end.
    """
    if _together.get():
        yield
        return
    with closing(_Compilers()) as compilers:
        token = _together.set(compilers)
        try:
            yield
        finally:
            _together.reset(token)
        for future in compilers.started:
            future.result()


def request(body: str, words: int, flags: str, announce: str | None) -> Future[Entry]:
    """The function with the statements `body`, which see `args`: that many uint64.

    Outside `compiling_together`, it is ready when this returns.
    """
    compiler.start_warp()
    source, flags = as_function(body, words), f"{FLAGS} {flags}"
    # The target's hash covers the compiler's version and, for -march=native, the CPU's features.
    identity = "\n".join([wp.config.version, context._get_cpu_target_hash(flags), flags, source])
    key = hashlib.sha256(identity.encode()).hexdigest()[:32]
    path = Path(str(wp.config.kernel_cache_dir), f"wp_glass_{key}", "kernel.o")

    def finish(binary: bytes | None = None) -> Entry:
        return _loaded.setdefault(key, _link(binary or _build(path, source, flags, announce)))

    binary = None if key in _loaded else _read(path)
    if key not in _loaded and not binary and (compilers := _together.get()):
        return compilers.start(len(source), finish)
    ready: Future[Entry] = Future()
    ready.set_result(_loaded.get(key) or finish(binary))
    return ready


def as_function(body: str, words: int) -> str:
    """A whole source file."""
    return (
        f'extern "C" void run(const unsigned long long (&__restrict args)[{words}]) {{\n{body}}}\n'
    )


def translate(source: str, flags: str) -> bytes:
    """The object file for a source file."""
    compiler.start_warp()
    with tempfile.TemporaryDirectory() as folder:
        text, binary = Path(folder, "kernel.cpp"), Path(folder, "kernel.o")
        text.write_text(source)
        build.build_cpu(str(binary), str(text), extra_flags=flags)
        return binary.read_bytes()


def _read(path: Path) -> bytes | None:
    """A cached object file, if it is intact. Its checksum follows it."""
    with suppress(OSError):
        content = path.read_bytes()
        binary, digest = content[:-_DIGEST_BYTES], content[-_DIGEST_BYTES:]
        if hashlib.sha256(binary).digest() == digest:
            return binary
    return None


def _build(path: Path, source: str, flags: str, announce: str | None) -> bytes:
    """Compile into the cache. A lock makes a second thread or process wait for the first."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        file = os.open(path, os.O_WRONLY | os.O_CREAT, 0o666)
    except OSError as error:
        if error.errno not in compiler.READ_ONLY:
            raise
        compiler.announce_read_only(announce)
        return translate(source, flags)
    with open(file, "wb") as cached:
        fcntl.flock(cached, fcntl.LOCK_EX)
        if not (binary := _read(path)):
            compiler.announce_compiling(announce, "cpu")
            binary = translate(source, flags)
            cached.write(binary + hashlib.sha256(binary).digest())
            cached.truncate()  # flushes too
        fcntl.flock(cached, fcntl.LOCK_UN)  # closing would not, if the process has forked since
    return binary


def _link(binary: bytes) -> Entry:
    llvm, handle = context.runtime.llvm, f"glass_{next(_handles)}".encode()
    failed = llvm.wp_load_obj_from_bytes(binary, len(binary), handle, wp.config.legacy_cpu_linker)
    if failed or not (address := llvm.wp_lookup(handle, b"run")):
        raise RuntimeError("a compiled kernel could not be loaded")
    return ctypes.CFUNCTYPE(None, ctypes.c_void_p)(address)
