"""A hash of everything that a function can compute from: its code, and all data that it reaches.

`Fingerprint` follows closures, bound methods, attributes and containers. Code counts by the source
files of its package, so only packages given to `track_package` can be hashed. Anything else, such
as a user's own class, raises `Opaque`, and the caller then does without its cache. So nothing is
left out by oversight. It is left out only in these ways:

- A class defines `__fingerprint__`, which returns the part of an object that functions depend on.
  A run-time input returns its size, for example, and not its values.
- A `functools.cached_property` is skipped, since it follows from the other attributes.
- `describe` says what counts of a class from another library.
"""

import enum
import hashlib
import sys
import threading
from collections.abc import Callable, Sequence
from functools import cache, cached_property, partial
from pathlib import Path, PurePath
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import warp as wp

_PLAIN = {type(None), type(...), bool, int, float, str, bytes, range, slice}
_CONSTANT_LIBRARIES = {"builtins", "math", "numpy", "operator", "_operator"}

_packages: dict[str, tuple[Path, bytes]] = {}  # the folder, and the hash of its sources at import
_versions = [sys.version, np.__version__, wp.config.version]
_descriptions: dict[type, Callable[[Any], object]] = {
    type(threading.Lock()): lambda _: (),
    type(threading.RLock()): lambda _: (),
    type(cache(abs)): lambda cached: cached.__wrapped__,
    partial: lambda call: (call.func, call.args, call.keywords),
    MethodType: lambda method: (method.__func__, method.__self__),
    wp.array: lambda array: (array.dtype.__name__, array.ndim),
    wp.Device: lambda device: device.alias,
}


class Opaque(Exception):
    """A function reaches something that cannot be hashed."""


def track_package(folder: Path, versions: Sequence[str] = ()) -> None:
    """Let fingerprints cover the code of the package in `folder`. Call it during its import.

    `versions` are those of the libraries that the package computes with.
    """
    _packages[folder.name] = folder, _hash_sources(folder)
    _versions.extend(versions)


def describe(kind: type, description: Callable[[Any], object]) -> None:
    """Hash an object of a class from another library as `description(object)`."""
    _descriptions[kind] = description


def sources_are_unchanged() -> bool:
    """Whether the tracked packages are on disk as they were imported, and not upgraded since."""
    return all(_hash_sources(folder) == digest for folder, digest in _packages.values())


def _hash_sources(folder: Path) -> bytes:
    digest = hashlib.sha256()
    for path in sorted(map(str, folder.rglob("*.py"))):
        digest.update(hashlib.sha256(Path(path).read_bytes()).digest())
        digest.update(path.removeprefix(str(folder)).encode())
    return digest.digest()


def _is_tracked(module: str) -> bool:
    return module.partition(".")[0] in _packages


class Fingerprint:
    """The hash of some values, and of all that they reach. Raises `Opaque` if there is none.

    Attributes:
        key: The hash, in hexadecimal.
        objects: All that were reached and have an identity. Equal keys list them in the same order,
            so an index here names the corresponding object in another process.
        indices: The index of each of those, by its `id`.
    """

    def __init__(self, *values: object) -> None:
        self.objects: list[Any] = []
        self.indices: dict[int, int] = {}
        self._hash = hashlib.sha256()
        self._add([_versions, [digest for _, digest in _packages.values()], values])
        self.key = self._hash.hexdigest()[:32]

    def _write(self, *tokens: object) -> None:
        self._hash.update(repr(tokens).encode())

    def _add(self, value: Any) -> None:
        kind = type(value)
        if kind in _PLAIN or isinstance(value, np.generic | np.dtype | PurePath):
            self._write(kind.__name__, value)
        elif kind is np.ndarray and value.dtype != object:
            self._write(value.dtype.descr, value.shape)
            self._hash.update(value.tobytes())
        elif kind in (tuple, list):
            self._add_items(kind.__name__, value)
        elif kind is dict:
            self._add_items("dict", [part for item in value.items() for part in item])
        elif kind in (set, frozenset):  # Their order differs between processes.
            self._add_items("set", sorted(value, key=repr))
        elif isinstance(value, enum.Enum):
            self._write(kind.__module__, value)
        elif isinstance(value, tuple) and not hasattr(value, "__dict__"):  # a NamedTuple
            self._add_items("record", [kind, *value])
        elif kind is CodeType:
            self._write(value.co_qualname, value.co_firstlineno, value.co_code, value.co_names)
            self._add(value.co_consts)
        elif kind in (MethodType, partial):
            self._add(_descriptions[kind](value))
        elif id(value) in self.indices:
            self._write("again", self.indices[id(value)])
        else:
            self.indices[id(value)] = len(self.objects)
            self.objects.append(value)
            self._add_items(kind.__name__, _contents(value))

    def _add_items(self, label: str, items: Sequence[Any]) -> None:
        if _PLAIN.issuperset(map(type, items)):
            self._write(label, items)
            return
        self._write(label, len(items))
        for item in items:
            self._add(item)


def _contents(value: Any) -> list[Any]:
    """Return what counts of a function, a class or another object that has an identity."""
    kind = type(value)
    if kind in _descriptions:
        return [_descriptions[kind](value)]
    if kind is FunctionType and _is_tracked(module := value.__globals__["__name__"]):
        try:
            closure = [cell.cell_contents for cell in value.__closure__ or ()]
        except ValueError:  # a variable that is not assigned yet
            raise Opaque(value) from None
        return [module, value.__code__, closure, value.__defaults__, value.__kwdefaults__]
    if kind is BuiltinFunctionType and isinstance(value.__self__, ModuleType):
        if value.__module__ in _CONSTANT_LIBRARIES:
            return [value.__module__, value.__name__]
    elif isinstance(value, type):
        return _class_contents(value)
    elif _is_tracked(kind.__module__):
        if hasattr(kind, "__fingerprint__"):
            return [kind, value.__fingerprint__()]
        if kind.__new__ in (object.__new__, list.__new__) and hasattr(value, "__dict__"):
            is_derived = partial(_is_cached_property, kind)
            attributes = {name: x for name, x in vars(value).items() if not is_derived(name)}
            return [kind, attributes, *(value if isinstance(value, list) else ())]
    raise Opaque(value)


def _is_cached_property(kind: type, name: str) -> bool:
    return isinstance(getattr(kind, name, None), cached_property)


def _class_contents(kind: type) -> list[Any]:
    """Return a class's name, its bases and its constants, which a program may have assigned."""
    if kind.__module__ in _CONSTANT_LIBRARIES:
        return [kind.__module__, kind.__qualname__]
    if not _is_tracked(kind.__module__) or "<locals>" in kind.__qualname__:
        raise Opaque(kind)
    contents: list[Any] = [kind.__module__, kind.__qualname__]
    if issubclass(kind, tuple) or kind.__module__.startswith(str(__package__)):
        return contents  # Records have no code of ours, and no trace runs that of this folder.
    for name, member in vars(kind).items():
        if name.startswith("__"):
            continue
        if type(member) is FunctionType:
            module = member.__globals__["__name__"]
            if module != "contextlib" and not _is_tracked(module):
                raise Opaque(member)  # a method that was replaced
        if type(member) in _PLAIN:
            contents += [name, member]
    return [*contents, [base for base in kind.__bases__ if _is_tracked(base.__module__)]]


track_package(Path(__file__).parents[2])
