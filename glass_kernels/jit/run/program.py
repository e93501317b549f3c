"""A kernel bound to its arrays on one device."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from .compiler import get_device
from .cpu import this_thread
from .kernel import Kernel
from .launch import Launch
from .tables import Tables

_MOST_KEPT_ROWS = 1024  # after a larger batch on the CPU, the call's arrays are released


class Program:
    """A kernel bound to its arrays on one device. Call it, from any number of threads, to run it.

    Each key that the kernel declares gets its array in one of these ways:

    - It is in `arrays`, and stays bound.
    - It is a table of a `Tables`, whose snapshot is taken once for each launch.
    - It has a method ``array_for(device, count)``. If that array can be replaced, the key must
      also have an attribute `snapshot`, which then becomes another object.
    - It is passed with each call.

    `count` is the batch size, or None if each call gives its own.
    """

    def __init__(
        self,
        kernel: Kernel,
        arrays: Mapping[Any, Any] | None = None,
        count: int | None = None,
        device: Any = "cpu",
    ) -> None:
        self.kernel, self.count, self.device = kernel, count, get_device(device)
        self.arrays = {k: a for k, a in (arrays or {}).items() if k in kernel.arrays}
        others = [key for key in kernel.arrays if key not in self.arrays]
        self._tables = [k for k in others if type(k) is tuple and isinstance(k[0], Tables)]
        self._inputs = [key for key in others if hasattr(key, "array_for")]
        self._per_call = [key for key in others if key not in {*self._tables, *self._inputs}]
        self._owners = list({owner: None for owner, _ in self._tables})
        self._watched = [*self._owners, *(k for k in self._inputs if hasattr(k, "snapshot"))]
        self._placed: dict[Tables, dict[str, Any]] = {}
        for owner, name in self._tables:
            owner.declare(name, kernel.arrays[owner, name].kind)
        if self.device.is_cpu:
            for owner, name in self._tables:
                self._placed.setdefault(owner, {})[name] = kernel.arrays[owner, name]
            self._tables = []
        self._may_be_captured = self.device.is_cuda and bool(self._owners)
        if count is not None:
            self._resolve(count)  # an input that is not set raises before the slow compilation
        self._idle = [self._new_launch()]  # a call borrows one, so calls never share a launch

    def __fingerprint__(self) -> tuple[()]:
        """A trace cannot run a program, so holding one does not change what is traced."""
        return ()

    def run(
        self, arrays: Mapping[Any, Any] | None = None, count: int | None = None, graph: bool = False
    ) -> None:
        """Run once. On the CPU this returns when the work is done; on CUDA, when it is queued.

        With `graph`, CUDA replays a captured graph for as long as no array is replaced.
        """
        try:
            launch = self._idle.pop()
        except IndexError:
            launch = self._new_launch()
        try:
            if count is None:
                count = self.count
            stale = count != launch.count or not launch.arrays
            for source, snapshot in launch.snapshots.items():
                if source.snapshot is not snapshot:
                    stale = stale or source not in self._placed
                    if not stale:
                        self._place(launch, source, source.snapshot)
            if stale or self._per_call:
                graph = not self._bind(launch, arrays or {}, count, stale) and graph
            if self._may_be_captured and self.device.is_capturing:
                for owner in self._owners:
                    owner.captured.append(dict(launch.arrays))
            if graph:
                launch.replay()
            elif launch.direct_stack <= this_thread.room:
                launch.direct()
            else:
                launch()
        finally:
            if self._per_call and launch.count > _MOST_KEPT_ROWS and self.device.is_cpu:
                launch.arrays.clear()
            self._idle.append(launch)

    __call__ = run

    def run_unchecked(self, words: Sequence[int], count: int) -> None:
        """Run on raw addresses (see `Launch.point`), for a caller that checks all arrays itself."""
        try:
            launch = self._idle.pop()
        except IndexError:
            launch = self._new_launch()
        launch.arrays.clear()
        launch.point(words, count)
        launch()
        self._idle.append(launch)

    def drop_graphs(self) -> None:
        """Forget the captured CUDA graphs."""
        for launch in self._idle:
            launch.drop_graph()

    def _new_launch(self) -> Launch:
        return Launch(self.kernel, self.device)

    def _resolve(self, count: int) -> tuple[dict[Hashable, Any], dict[Any, Any]]:
        """The arrays that can be replaced between calls, and the snapshots that they come from."""
        # Snapshots are read first, so that a change from here on makes the next launch stale.
        snapshots = {source: source.snapshot for source in self._watched}
        for owner in self._owners:
            owner.check(snapshots[owner], count)
        arrays = {key: key.array_for(self.device, count) for key in self._inputs}
        for owner, name in self._tables:
            arrays[owner, name] = owner.array(snapshots[owner], name, self.device)
        return arrays, snapshots

    def _place(self, launch: Launch, owner: Tables, snapshot: Any) -> None:
        """Point `launch` at another snapshot of one owner's tables, on the CPU."""
        count, launch.count = launch.count, -1  # If a table is refused, the next call binds all.
        owner.check(snapshot, count)
        launch.place(owner, self._placed[owner], owner.locate(snapshot))
        launch.snapshots[owner], launch.count = snapshot, count

    def _bind(self, launch: Launch, given: Mapping[Any, Any], count: Any, stale: bool) -> bool:
        """Point `launch` at the arrays that were replaced. Returns whether anything changed."""
        if count is None:
            raise ValueError("this program needs the batch size with each call")
        arrays, snapshots = self._resolve(count) if stale else ({}, launch.snapshots)
        bound, replaced = launch.arrays.get, {} if launch.arrays else dict(self.arrays)
        for keys, source in (arrays, arrays), (self._per_call, given):
            for key in keys:
                if source[key] is not bound(key):
                    replaced[key] = source[key]
        changed = bool(replaced) or count != launch.count
        if changed:
            launch.rebind(replaced, count)
        if stale:
            launch.count = -1  # If a table is refused, the next call binds them all again.
            for owner, tables in self._placed.items():
                launch.place(owner, tables, owner.locate(snapshots[owner]))
        launch.snapshots, launch.count = snapshots, count
        return changed
