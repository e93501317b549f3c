"""Tables that are replaced together, so that no launch sees half of an edit."""

import warnings
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any

import warp as wp

from ..trace.graph import Kind, TraceError
from ..trace.memory import Table, table
from .launch import HostTable, host_table

_pinned: ContextVar[dict["Tables", Any]] = ContextVar("glass_pinned")


class _Pin:
    """The block of `Tables.pinned`. A generator would take three times as long."""

    def __init__(self, tables: "Tables", snapshot: Any) -> None:
        self._tables, self._snapshot = tables, snapshot

    def __enter__(self) -> Any:
        snapshot = self._tables.snapshot if self._snapshot is None else self._snapshot
        self._token = _pinned.set({**_pinned.get({}), self._tables: snapshot})
        return snapshot

    def __exit__(self, *_: object) -> None:
        _pinned.reset(self._token)


class Tables:
    """A source of tables for kernels: the NumPy attributes of an immutable *snapshot* object.

    A launch binds all of its tables from one snapshot. To edit, publish a new snapshot, which
    should share the arrays that did not change. Any table may change its size.
    """

    def __init__(self, snapshot: Any) -> None:
        self.latest = snapshot
        self.captured: list[Any] = []  # arrays that a caller's own CUDA graph points to
        self._uploads: dict[tuple[str, str], tuple[Any, Any]] = {}
        self._kinds: dict[str, Kind] = {}  # of the tables that any kernel reads
        self._located: tuple[Any, dict[str, HostTable]] = None, {}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.latest,)

    def __fingerprint__(self) -> tuple[()]:
        """Snapshots are run-time inputs, so no trace depends on one."""
        return ()

    @property
    def snapshot(self) -> Any:
        """What a launch on this thread binds: the pinned snapshot, or else the latest."""
        return _pinned.get({}).get(self, self.latest)

    def publish(self, snapshot: Any) -> None:
        """Make `snapshot` the latest. A launch that is running keeps the one that it has."""
        self.latest = snapshot
        if self.captured:
            warnings.warn("your own CUDA graph misses this edit: capture it again", stacklevel=2)

    def pinned(self, snapshot: Any = None) -> AbstractContextManager[Any]:
        """Inside the block, this thread's launches all bind `snapshot`, or else the current one."""
        return _Pin(self, snapshot)

    def table(self, name: str, kind: Kind) -> Table:
        """In a trace: the snapshot's attribute `name`, as a flat table."""
        self.declare(name, kind)
        return table((self, name), kind)

    def declare(self, name: str, kind: Kind) -> None:
        """Note that a kernel reads the table `name`, so that `locate` finds it."""
        if self._kinds.setdefault(name, kind) != kind:
            raise TraceError(f"the table {name!r} is read as two kinds of number")

    def check(self, snapshot: Any, count: int) -> None:
        """Called before `snapshot` is bound for a batch of `count`. A subclass may refuse it."""

    def locate(self, snapshot: Any) -> dict[str, HostTable]:
        """Check a snapshot's tables, and find their addresses, once for all programs on the CPU.

        A subclass whose snapshots know their addresses may return those instead. A launch then
        binds only the entries that are other objects than in its last snapshot.
        """
        last, found = self._located
        if last is not snapshot or len(found) != len(self._kinds):
            kinds = self._kinds.copy().items()
            found = {name: host_table(name, getattr(snapshot, name), kind) for name, kind in kinds}
            self._located = snapshot, found
        return found

    def array(self, snapshot: Any, name: str, device: Any) -> Any:
        """A table of `snapshot` on `device`. The last copy to each GPU is reused."""
        host = getattr(snapshot, name)
        if device.is_cpu:
            return host
        upload = self._uploads.get((name, device.alias))
        if upload is None or upload[0] is not host:
            copy = wp.array(host.ravel(), wp.dtype_from_numpy(host.dtype), device=device)
            upload = self._uploads[name, device.alias] = host, copy
        return upload[1]
