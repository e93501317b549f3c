"""The costs and gains of tasks and limits, as run-time inputs that may differ between worlds.

A kernel can read them from one shared row or from a row per world, and a flag picks one. So shared
weights cost no memory traffic, and do not tie their task or limit to one batch size.
"""

from itertools import islice
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import warp as wp

from glass_kernels import jit

from ..exceptions import InvalidArgument
from .inputs import Error, PerWorld, Shared, keep_for_replay, numbers


def side_by_side(parts: list[np.ndarray], what: str, error: Error) -> np.ndarray:
    """Arrays of shape (k,) or (nworld, k), joined along k: one row, unless any is per world."""
    batches = sorted({part.shape[:-1] for part in parts} - {()}) or [()]
    if len(batches) > 1:
        counts = " and ".join(str(count) for (count,) in batches)
        raise error(f"{what} are for different numbers of worlds: {counts}")
    return np.concatenate([np.broadcast_to(p, (*batches[0], p.shape[-1])) for p in parts], -1)


class Weights:
    """The store of all `Weight` attributes of one task or limit, which messages call `owner`."""

    def __init__(self, owner: str) -> None:
        self.owner = owner
        self.values: dict[str, Any] = {}  # by name, as callers read them
        self._columns: dict[str, np.ndarray] = {}  # the same, each as (k,) or (nworld, k)
        self._rows = np.zeros(0, np.float32)  # all columns, side by side
        self._first = Shared([0.0])  # whether the worlds differ, then the weights of world 0
        self._arrays = WeakValueDictionary[tuple[str, int], Any]()  # by device and batch size
        self.snapshot = object()  # replaced when a `jit.Program` must check its batch size again

    def __reduce__(self) -> tuple[Any, ...]:
        return Weights, (self.owner,), (self.values, self._columns)

    def __fingerprint__(self) -> tuple[Any, ...]:
        """A trace depends on the weights' names and shapes, and not on their values."""
        shapes = {
            name: (columns.shape[-1], np.ndim(self.values[name]) == columns.ndim)
            for name, columns in self._columns.items()
        }
        return shapes, self._first

    def __setstate__(self, state: tuple[dict[str, Any], dict[str, np.ndarray]]) -> None:
        for name, value in state[0].items():
            self.set(name, value, state[1][name], InvalidArgument)

    def set(self, name: str, value: Any, columns: np.ndarray, error: Error) -> None:
        """Keep `value` for callers, and the same as (k,) or (nworld, k) `columns` for kernels."""
        changed = self._columns | {name: columns}
        what = f"the costs and gains of {self.owner}"
        rows = side_by_side(list(changed.values()), what, error).astype(np.float32, order="C")
        first = [rows.ndim == 2, *np.atleast_2d(rows)[0]]
        if name in self._columns:
            self._first.set(first)
        else:
            self._first = Shared(first)
        if isinstance(value, np.ndarray):
            value.flags.writeable = False
        if rows.shape != self._rows.shape:
            self.snapshot = object()
        self.values[name], self._columns, self._rows = value, changed, rows
        for array in list(self._arrays.values()):
            if array.shape == rows.shape:
                array.assign(keep_for_replay(rows, array))

    def load(self) -> dict[str, Any]:
        """One world's traced weights by name, each a scalar or a list."""
        flag, *shared = (self._first[i] for i in range(len(self._first)))

        def own() -> list[jit.Scalar]:
            row = jit.rows(self, len(shared), jit.FLOAT32).load()
            return [jit.cast(x, jit.precision()) for x in row]

        entries, loaded = iter(jit.branch(flag != 0.0, own, shared)), {}
        for name, columns in self._columns.items():
            is_vector = np.ndim(self.values[name]) == columns.ndim
            loaded[name] = list(islice(entries, columns.shape[-1])) if is_vector else next(entries)
        return loaded

    def array_for(self, device: Any, nworld: int) -> Any:
        """The array of a row per world. It stays in place, so a CUDA graph sees every change."""
        rows = self._rows
        if rows.ndim == 2 and len(rows) != nworld:
            raise InvalidArgument(
                f"{self.owner} has costs or gains for {len(rows)} worlds, not for {nworld}"
            )
        if (array := self._arrays.get((device.alias, nworld))) is None:
            array = wp.empty((nworld, rows.shape[-1]), dtype=wp.float32, device=device)
            self._arrays[device.alias, nworld] = array
            if rows.ndim == 2:
                array.assign(rows)
        return array


class Weight:
    """A class attribute like a `Setting`, in [0, highest], that may have a value for each world.

    A number may be given as (nworld,) or (nworld, 1). With `vector` it is (k,) or (nworld, k); once
    it has been set, one number may stand for all k.
    """

    def __init__(
        self, highest: float, error: Error, *, positive: bool = False, vector: bool = False
    ) -> None:
        self.highest, self.error, self.positive, self.vector = highest, error, positive, vector

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            return self
        weights = weights_of(instance)
        if self.name not in weights.values:
            raise AttributeError(f"{weights.owner}.{self.name} has not been set")
        return (weights.load() if jit.is_tracing() else weights.values)[self.name]

    def __set__(self, instance: Any, value: Any) -> None:
        weights = weights_of(instance)
        what = f"{weights.owner} {self.name}"
        array = numbers(value, what, self.error)
        valid = (array > 0.0 if self.positive else array >= 0.0) & (array <= self.highest)
        if not valid.all():
            bounds = f"{'(' if self.positive else '['}0, {self.highest:g}]"
            raise self.error(f"{what} must be in {bounds}, not {array[~valid][0]}")
        if self.vector:
            k = np.shape(weights.values.get(self.name, array))[-1:]
            if k and array.shape[-1:] in ((), (1,)):
                array = np.broadcast_to(array, (*array.shape[:-1], *k))
            fits = array.ndim in (1, 2) and array.shape[-1:] == k
            shapes = f"() or {k}, or a row of either per world"
            columns = array
        else:
            fits, shapes = array.shape[1:] in ((), (1,)), "(), (nworld,) or (nworld, 1)"
            columns = array.reshape(-1, 1)
        if not fits or not array.size:
            raise self.error(f"{what} must have shape {shapes}, not {array.shape}")
        if columns.ndim == 2 and len(columns) == 1:
            columns = columns[0]
        kept = columns if self.vector else columns[:, 0] if columns.ndim == 2 else columns.item()
        weights.set(self.name, kept, columns, self.error)


def is_input(attribute: Any) -> bool:
    """Whether an entry of `vars(instance)` holds what kernels read at run time."""
    is_setting = isinstance(attribute, tuple) and any(isinstance(x, Shared) for x in attribute)
    return is_setting or isinstance(attribute, Shared | PerWorld | Weights)


def weights_of(instance: Any) -> Weights:
    """The store of a task's or a limit's `Weight` attributes, created on first use."""
    if "_weights" not in vars(instance):
        instance._weights = Weights(type(instance).__name__)
    return instance._weights
