"""Warp's devices, and the compiling of C for CUDA threads, by way of Warp's disk cache."""

import ctypes
import errno
import fcntl
import hashlib
import logging
import os
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import warp as wp

_log = logging.getLogger("glass_kernels")
_lock = threading.RLock()

_BINARIES = (".o", ".ptx", ".cubin")
READ_ONLY = (errno.EROFS, errno.EACCES, errno.EPERM)
_ADVICE = "set WARP_CACHE_PATH to a writable directory"


@contextmanager
def _quiet() -> Iterator[None]:
    """Keep Warp's banner and timing lines off standard output, which is the caller's."""
    with _lock:
        level, wp.config.log_level = wp.config.log_level, max(wp.config.log_level, wp.LOG_WARNING)
        try:
            yield
        finally:
            wp.config.log_level = level


@cache
def start_warp() -> None:
    """Initialise Warp, without the line that its C code prints on every machine with no GPU."""
    in_memory = ctypes.CDLL(None).memfd_create(b"stderr", 0)  # conda's Python has none in `os`
    with _quiet(), open(in_memory, "w+") as captured:
        stderr = os.dup(2)
        os.dup2(captured.fileno(), 2)
        try:
            wp.init()
        except OSError as error:
            if error.errno not in READ_ONLY:
                raise
            message = f"cannot create the kernel cache {wp.config.kernel_cache_dir}: {_ADVICE}"
            raise OSError(message) from error
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)
        captured.seek(0)
        sys.stderr.writelines(line for line in captured if "NVIDIA CUDA driver" not in line)


def devices() -> list[str]:
    """The names of this machine's devices."""
    start_warp()
    return [device.alias for device in wp.get_devices()]


def get_device(device: Any = None) -> Any:
    """The Warp device of that name; Warp's default for None. ValueError if there is none."""
    start_warp()
    if str(device) != "cuda" or wp.is_cuda_available():  # else Warp would print errors of its own
        with suppress(ValueError, RuntimeError):
            return wp.get_device(device)
    raise ValueError(f"there is no device {device!r} here; valid devices: {', '.join(devices())}")


@cache
def define(source: str, words: int) -> Any:
    """The Warp kernel that runs `source`, which sees `args` (that many uint64) and `tid`."""
    block = wp.types.vector(words, wp.uint64)

    def body(args: Any, tid: int) -> None: ...

    body.__annotations__ = {"args": block, "tid": int}
    native = _native(body, source)

    def run(args: Any) -> None:
        native(args, wp.tid())

    run.__annotations__ = {"args": block}
    module = wp.get_module("glass_" + hashlib.sha256(source.encode()).hexdigest()[:24])
    module.options.update(enable_backward=False)
    return wp.Kernel(run, module=module, source=_RUN)


# Warp is given the text of both functions above. It would read them from this file, and after an
# upgrade under a running process it would find other lines and compile a kernel that does nothing.
_BODY = "def body(args: Any, tid: int) -> None: ...\n"
_RUN = "def run(args: Any) -> None:\n    native(args, wp.tid())\n"


def _native(stub: Any, snippet: str) -> Any:
    key = stub.__qualname__.replace(".<locals>.", "__locals__")
    module = wp.get_module(__name__)
    return wp.Function(
        stub, key, "", module=module, source=_BODY, native_snippet=snippet, scope_locals={}
    )


def announce_compiling(name: str | None, device: str) -> None:
    """Log that a kernel is not in the cache, if it has a name."""
    if name:
        _log.warning("Compiling %s for %s; later runs load it from the cache", name, device)


def announce_read_only(name: str | None) -> None:
    """Log that a kernel is not in the cache, and cannot be put there."""
    message = "Compiling %s at every start, because the kernel cache %s is read-only: %s"
    _log.warning(message, name or "a kernel", wp.config.kernel_cache_dir, _ADVICE)


def _digest(path: Path) -> bytes:
    return hashlib.sha256(path.read_bytes()).digest()


def _entries(cache_dir: Path, name: str) -> Iterator[tuple[Path, Path]]:
    for path in cache_dir.glob(f"wp_{name}_*/*"):
        if path.suffix in (*_BINARIES, ".meta"):
            yield path, path.with_name(path.name + ".sha256")


def _damaged(cache_dir: Path, name: str) -> list[Path]:
    return [
        path
        for path, checksum in _entries(cache_dir, name)
        if not checksum.exists() or checksum.read_bytes() != _digest(path)
    ]


@cache
def load(kernel: Any, device: str, block_dim: int, announce: str | None) -> None:
    """Compile `kernel` unless an intact copy is on disk, and load it.

    Warp would run a damaged binary, so each file in its cache gets a checksum, and one that
    fails it is built again. A lock per kernel makes a second process wait for the first.
    Warp itself keys binaries on the CPU's features, so different CPUs can share a cache.
    """
    cache_dir, name = Path(str(wp.config.kernel_cache_dir)), kernel.module.name
    lock_file = cache_dir / f"{name}.lock"
    try:
        cache_dir.mkdir(parents=True, exist_ok=True)
        lock_file.write_bytes(b"")
    except OSError as error:
        if error.errno not in READ_ONLY:
            raise
        return _load_read_only(kernel, device, block_dim, announce)
    with _quiet(), open(lock_file, "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for path in _damaged(cache_dir, name):
            path.unlink()
        if not any(p.suffix in _BINARIES for p, _ in _entries(cache_dir, name)):
            announce_compiling(announce, device)
        wp.load_module(kernel.module, device=device, block_dim=block_dim)
        for path, checksum in list(_entries(cache_dir, name)):
            checksum.write_bytes(_digest(path))


def _load_read_only(kernel: Any, device: str, block_dim: int, announce: str | None) -> None:
    """Load from a cache that cannot be written. What it lacks is compiled, and not kept."""
    cache_dir = str(wp.config.kernel_cache_dir)
    with _quiet():
        with suppress(OSError):  # Warp found no binary for this processor, and could not build one
            if not _damaged(Path(cache_dir), kernel.module.name):
                return wp.load_module(kernel.module, device=device, block_dim=block_dim)
        announce_read_only(announce)
        try:
            with tempfile.TemporaryDirectory() as wp.config.kernel_cache_dir:
                wp.load_module(kernel.module, device=device, block_dim=block_dim)
        finally:
            wp.config.kernel_cache_dir = cache_dir


def record(kernel: Any, device: Any, block_dim: int, announce: str | None) -> Any:
    """Load `kernel`, and return a `warp.Launch` of it that can be run again and again."""
    with _lock:
        load(kernel, device.alias, block_dim, announce)
        arguments = [kernel.adj.args[0].type()]
        return wp.launch(kernel, 1, arguments, device=device, block_dim=block_dim, record_cmd=True)


def compile_for_cuda(kernel: Any, arch: int, directory: Path, ptx: bool) -> Path:
    """Compile for the CUDA architecture `arch` without a GPU; returns the PTX or CUBIN file."""
    start_warp()
    with _quiet():
        wp.compile_aot_module(kernel.module, arch=arch, module_dir=directory, use_ptx=ptx)
    return next(directory.glob(f"*{kernel.module.name}*.{'ptx' if ptx else 'cubin'}"))
