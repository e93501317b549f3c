"""Compiles a CPU kernel's C into a function, with Warp's Clang, and caches the object file.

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
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import warp as wp
from warp._src import build, context

from . import cache, compiler, cpu

Entry = Callable[[Any], None]
"""A kernel's function, which takes a pointer to the argument block."""

# The code is vectorised already, so looking for more only costs compile time. Without realigning,
# each spilled vector would straddle two cache lines. A graph is shared and pruned already, so -O2's
# further passes find nothing. (Instructions are still chosen at -O2.) Neither do lifetimes matter:
# the stack is bounded without them.
FLAGS = (
    "-fno-slp-vectorize -fno-vectorize -mstackrealign -O1 -disable-lifetime-markers "
    "-w -disable-llvm-verifier -discard-value-names"
)
_CLANG_STACK = 2**26  # bytes

_loaded: dict[str, Entry] = {}
_handles = itertools.count()
_together: ContextVar[tuple[cpu.Workers, list[Future[Entry]]] | None] = ContextVar(
    "together", default=None
)


@contextmanager
def compiling_together() -> Iterator[None]:
    """Compile the CPU programs that this thread builds inside it on all cores, as it goes on.

    A program that is run before its kernel is ready waits for it. All are ready at the end.
    """
    if _together.get():
        yield
        return
    pool = cpu.Workers(cpu.get_num_threads(), "glass-compiler", _CLANG_STACK)
    started: list[Future[Entry]] = []
    token = _together.set((pool, started))
    try:
        yield
        for future in started:
            future.result()
    finally:
        _together.reset(token)
        pool.shutdown(cancel_futures=True)


def target(flags: str) -> str:
    """Return all that decides the machine code of a source: compiler, flags and processor."""
    compiler.start_warp()
    flags = f"{FLAGS} {flags}"
    # The hash covers the compiler's version and, for -march=native, the CPU's features.
    return "\n".join([wp.config.version, context._get_cpu_target_hash(flags), flags])


def find(key: str) -> Future[Entry] | None:
    """Return the function that `request` gave this key, if it is loaded or intact on disk."""
    if key not in _loaded:
        if not (binary := cache.read(_path(key))):
            return None
        _loaded.setdefault(key, _link(binary))
    ready: Future[Entry] = Future()
    ready.set_result(_loaded[key])
    return ready


def request(body: str, words: int, flags: str, announce: str | None) -> tuple[str, Future[Entry]]:
    """Compile a function, unless it is cached. Returns its key in the cache, and the function.

    Its statements are `body`, which sees `args`: an array of `words` uint64. Outside
    `compiling_together`, the function is ready when this returns.
    """
    source = as_function(body, words)
    key = hashlib.sha256(f"{target(flags)}\n{source}".encode()).hexdigest()[:32]

    def build() -> Entry:
        binary = _build(_path(key), source, f"{FLAGS} {flags}", announce)
        return _loaded.setdefault(key, _link(binary))

    if code := find(key):
        return key, code
    if together := _together.get():
        pool, started = together
        started.append(pool.submit(build))
        return key, started[-1]
    code = Future()
    code.set_result(build())
    return key, code


def as_function(body: str, words: int) -> str:
    """Return a source file that defines `run`, with the statements `body`."""
    return (
        f'extern "C" void run(const unsigned long long (&__restrict args)[{words}]) {{\n{body}}}\n'
    )


def translate(source: str, flags: str) -> bytes:
    """Compile a source file, and return the object file."""
    compiler.start_warp()
    with tempfile.TemporaryDirectory() as folder:
        text, binary = Path(folder, "kernel.cpp"), Path(folder, "kernel.o")
        text.write_text(source)
        build.build_cpu(str(binary), str(text), extra_flags=flags)
        return binary.read_bytes()


def _path(key: str) -> Path:
    return cache.folder() / f"wp_glass_{key}" / "kernel.o"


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
        if not (binary := cache.read(path)):
            compiler.announce_compiling(announce, "cpu")
            binary = translate(source, flags)
            cached.write(cache.with_checksum(binary))
            cached.truncate()  # flushes too
        fcntl.flock(cached, fcntl.LOCK_UN)  # closing would not, if the process has forked since
    return binary


def _link(binary: bytes) -> Entry:
    """Load an object file into this process, and return its function `run`."""
    llvm, handle = context.runtime.llvm, f"glass_{next(_handles)}".encode()
    failed = llvm.wp_load_obj_from_bytes(binary, len(binary), handle, wp.config.legacy_cpu_linker)
    if failed or not (address := llvm.wp_lookup(handle, b"run")):
        raise RuntimeError("a compiled kernel could not be loaded")
    return ctypes.CFUNCTYPE(None, ctypes.c_void_p)(address)
