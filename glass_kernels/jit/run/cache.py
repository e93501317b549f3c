"""Results that are kept on disk, beside Warp's kernels, under a fingerprint of all their inputs.

A file ends with its own checksum, so a damaged or half-written one counts as missing.
"""

import hashlib
import io
import logging
import pickle
from collections.abc import Callable, Hashable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import warp as wp

from . import compiler
from .fingerprint import Fingerprint, Opaque, sources_are_unchanged

Result = TypeVar("Result")

_CHECKSUM_BYTES = 32
_log = logging.getLogger("glass_kernels")


def folder() -> Path:
    """Return Warp's kernel cache, which `WARP_CACHE_PATH` sets."""
    compiler.start_warp()
    return Path(str(wp.config.kernel_cache_dir))


def with_checksum(content: bytes) -> bytes:
    """Return the bytes to write into a file that `read` will accept."""
    return content + hashlib.sha256(content).digest()


def read(path: Path) -> bytes | None:
    """Return the content of a file, or None if it is missing or fails its checksum."""
    with suppress(OSError):
        stored = path.read_bytes()
        content = stored[:-_CHECKSUM_BYTES]
        if with_checksum(content) == stored:
            return content
    return None


def remembered(function: Callable[..., Result], *arguments: object) -> Result:
    """Return `function(*arguments)`, from the cache if any process has computed that before.

    The function must depend on nothing but its arguments, and have no effect but its result, which
    must not be None. Where the result refers to an object of the arguments, so does a cached one.
    """
    entries = Entries(function, arguments)
    if (result := entries.load("result")) is None:
        result = function(*arguments)
        entries.confirm()
        entries.save("result", result)
    return result


class Entries:
    """The named values that are cached for some inputs. Inputs with no fingerprint have none."""

    def __init__(self, *inputs: object) -> None:
        self._inputs = inputs
        self._fingerprint = self._take_fingerprint()

    def load(self, name: str) -> Any:
        """Return the value that was saved under `name`, or None."""
        if not self._fingerprint or not (content := read(self._path(self._fingerprint, name))):
            return None
        return _load(content, self._fingerprint)

    def confirm(self) -> None:
        """Call this after computing a value, and before saving it.

        If the inputs or the source files have changed since the fingerprint was taken, the value
        may not be the one that belongs to it. Nothing is then saved or loaded any more.
        """
        if self._fingerprint:
            now = self._take_fingerprint()
            if not (now and now.key == self._fingerprint.key and sources_are_unchanged()):
                _log.debug("Not cached, since its inputs have changed: %r", self._inputs[0])
                self._fingerprint = None

    def keeps_identity(self, key: Hashable) -> bool:
        """Whether `key` would be loaded as itself or an equal, and not as a copy.

        That holds for plain values, objects of the inputs, and objects that pickle by their name.
        """
        if self._fingerprint:
            with suppress(pickle.PicklingError, TypeError, AttributeError):
                return _load(_dump(key, self._fingerprint), self._fingerprint) == key
        return False

    def save(self, name: str, value: object) -> None:
        """Keep `value` for later processes, if the cache can be written."""
        if self._fingerprint:
            content = _dump(value, self._fingerprint)
            path = self._path(self._fingerprint, name)
            with suppress(OSError):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(with_checksum(content))

    def _take_fingerprint(self) -> Fingerprint | None:
        try:
            return Fingerprint(*self._inputs)
        except Opaque as opaque:
            _log.debug("Not cached, since it reaches %r: %r", *opaque.args, self._inputs[0])
            return None

    @staticmethod
    def _path(fingerprint: Fingerprint, name: str) -> Path:
        key = hashlib.sha256(f"{fingerprint.key} {name}".encode()).hexdigest()[:32]
        return folder() / "wp_glass_entries" / key


def _dump(value: object, fingerprint: Fingerprint) -> bytes:
    """Pickle a value. An object of the inputs is written as its index in their fingerprint."""

    class Pickler(pickle.Pickler):
        def persistent_id(self, part: object) -> int | None:
            return fingerprint.indices.get(id(part))

    Pickler(file := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(value)
    return file.getvalue()


def _load(content: bytes, fingerprint: Fingerprint) -> Any:
    """Unpickle a value. Each such index is read as this process's own object."""

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, index: int) -> object:
            return fingerprint.objects[index]

    return Unpickler(io.BytesIO(content)).load()
