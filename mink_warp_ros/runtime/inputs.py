"""The run-time inputs of kernels. A change never recompiles, and the next launch sees it.

A kernel reads them from arrays that stay in place, so that a captured CUDA graph sees new values
too. On the CPU the array is the NumPy one itself. Each input is its own key in a `jit.Program`,
which asks its `array_for` for the array.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import warp as wp

from glass_kernels import jit
from glass_kernels.jit import Scalar
from glass_kernels.wrappers.dlpack import imported

from ..exceptions import InvalidArgument, TargetNotSet

Error = Callable[[str], Exception]


def to_wp(data: Any, *, dtype: Any = float, device: Any = None) -> Any:
    """`data` as a Warp array: itself if it is one, a view of a PyTorch or JAX array, or a copy."""
    if isinstance(data, wp.array):
        return data
    if not isinstance(data, np.ndarray) and hasattr(data, "__dlpack__"):
        return imported(data.detach() if hasattr(data, "detach") else data)
    return wp.array(np.ascontiguousarray(data), dtype=dtype, device=jit.get_device(device))


def to_numpy(array: Any) -> np.ndarray:
    """A Warp array as NumPy: a view on the CPU, or a copy once the current stream has finished.

    On a GPU, `array.numpy()` makes the null stream current for the whole process and then restores
    the one that it found. Two threads that do so at once can leave the null stream in place.
    """
    if array.device.is_cpu:
        return array.numpy()
    copy = array.to("cpu")
    wp.synchronize_stream(array.device.stream)
    return copy.numpy()


def keep_for_replay(source: np.ndarray, target: Any) -> np.ndarray:
    """Return `source`, and tie its life to `target` if a CUDA graph is recording their copy."""
    if target.device.is_cuda and target.device.stream.is_capturing:
        vars(target).setdefault("_replayed_sources", []).append(source)
    return source


def scalars(data: Any) -> Any:
    """Warp, PyTorch or JAX data as a NumPy view or, on a GPU, as a Warp array of scalars.

    Anything else is returned unchanged.
    """
    if isinstance(data, np.ndarray) or not hasattr(data, "__dlpack__"):
        return data
    if getattr(data, "ndim", None) == 0:  # Warp has no such arrays.
        return np.array(data.item())
    array = to_wp(data)
    if array.device.is_cpu:
        return array.numpy()
    scalar = getattr(array.dtype, "_wp_scalar_type_", array.dtype)  # of a vector type
    return array if array.dtype is scalar else array.view(scalar)


class Shared:
    """Float32 numbers that all worlds share. Index it in a trace; `set` it between launches."""

    def __init__(self, values: Any) -> None:
        self._host = np.array(values, dtype=np.float32).ravel()
        self._copies: dict[str, Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Shared, (self._host,)

    def __fingerprint__(self) -> int:
        return len(self._host)

    def __len__(self) -> int:
        return len(self._host)

    def __getitem__(self, index: Scalar) -> Scalar:
        return jit.cast(jit.table(self, jit.FLOAT32)[index], jit.precision())

    def set(self, values: Any) -> None:
        """Overwrite the numbers, on every device."""
        self._host[:] = values
        for copy in self._copies.values():
            copy.assign(self._host)

    def array_for(self, device: Any, nworld: int) -> Any:
        """The array that a kernel on `device` reads."""
        if device.is_cpu:
            return self._host
        if device.alias not in self._copies:
            self._copies[device.alias] = wp.array(self._host, device=device)
        return self._copies[device.alias]


class Setting:
    """A class attribute whose value kernels read at run time: a number, or a fixed-length vector.

    Declare ``height = Setting()`` in a task's class, and assigning `task.height` compiles nothing.
    Inside a trace it reads as traced scalars, elsewhere as what was assigned (a vector as a
    read-only array). A value outside [lowest, highest] raises `error`; with `positive`, so does
    `lowest` itself.
    """

    def __init__(
        self,
        lowest: float = -math.inf,
        highest: float = math.inf,
        error: Error = InvalidArgument,
        *,
        positive: bool = False,
    ) -> None:
        self.lowest, self.highest, self.error, self.positive = lowest, highest, error, positive

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            return self
        if self.name not in instance.__dict__:
            raise AttributeError(f"{type(instance).__name__}.{self.name} has not been set")
        value, shared = instance.__dict__[self.name]
        if not jit.is_tracing():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False  # here, since `pickle` and `deepcopy` lose the flag
            return value
        return [shared[i] for i in range(len(shared))] if np.ndim(value) else shared[0]

    def __set__(self, instance: Any, value: Any) -> None:
        what = f"{type(instance).__name__} {self.name}"
        array = numbers(value, what, self.error)
        above = array > self.lowest if self.positive else array >= self.lowest
        if not np.all(above & (array <= self.highest)):
            bounds = f"{'(' if self.positive else '['}{self.lowest:g}, {self.highest:g}]"
            raise self.error(f"{what} must be in {bounds}, not {array.tolist()}")
        old, shared = instance.__dict__.get(self.name) or (array, Shared(array))
        if np.shape(old) != array.shape:
            raise self.error(f"{what} must have shape {np.shape(old)}, not {array.shape}")
        shared.set(array.ravel())
        kept = array if array.ndim else value if isinstance(value, int) else float(array)
        instance.__dict__[self.name] = kept, shared


class Bounds(Setting):
    """A `Setting` of bounds. Kernels omit an entry that starts infinite, so it must stay so."""

    def __set__(self, instance: Any, value: Any) -> None:
        finite = np.isfinite(numbers(value, self.name, self.error))
        allowed = instance.__dict__.setdefault(f"{self.name} in use", finite)
        if finite.shape == allowed.shape and (finite & ~allowed).any():
            raise self.error(
                f"{type(instance).__name__} was built with no {self.name} at entries "
                f"{np.flatnonzero(finite & ~allowed).tolist()}: build another to bound them"
            )
        super().__set__(instance, value)


LARGE = 1e9
"""The most that a cost, damping or similar may be: its square must stay far from overflow."""


def numbers(value: Any, what: str, error: Error) -> np.ndarray:
    """Numbers, or an array of any library on any device, as a new float64 NumPy array.

    Anything else raises `error`, with a message that calls it `what`.
    """
    if type(value) is not np.ndarray and isinstance(value := scalars(value), wp.array):
        value = to_numpy(value)
    try:
        return np.array(value, np.float64)
    except (TypeError, ValueError):
        raise error(f"{what} must be made of numbers, not {value!r}") from None


def spread(value: Any, size: int, what: str, error: Error) -> np.ndarray:
    """`size` float64 values, from that many or from one scalar."""
    array = numbers(value, what, error)
    if array.shape not in ((), (1,), (size,)):
        raise error(f"{what} must be a scalar or have shape ({size},), not {array.shape}")
    return np.broadcast_to(array, (size,))


class PerWorld:
    """A row of `width` float32 numbers for each world, set from one row or from a row per world.

    It is stored on the device, and with the batch size, of the last launch that used it. Warp,
    PyTorch and JAX arrays on that device are copied directly, without passing through the host.
    A value of the wrong shape raises `error`, with a message that calls it `what`.
    """

    def __init__(self, width: int, what: str, error: Error = InvalidArgument) -> None:
        self.width, self.what, self.error = width, what, error
        self.snapshot: Any = None  # the Warp array; a `jit.Program` rebinds when it is replaced
        self._view: Any = None  # its NumPy view, if it is on the CPU
        # For each shape that `set` can copy with no check: where to, and whether it is one row.
        self._places: dict[tuple[int, ...], tuple[np.ndarray, bool]] = {}
        self._one_row = True  # whether it was set from one row, and so suits any batch size

    def __reduce__(self) -> tuple[Any, ...]:
        state = None
        if self.snapshot is not None:
            rows = to_numpy(self.snapshot)  # They may have been written in place since `set`.
            state = [rows[:1] if self._one_row and (rows == rows[0]).all() else rows]
        return PerWorld, (self.width, self.what, self.error), state

    def __fingerprint__(self) -> int:
        return self.width

    def __setstate__(self, state: list[np.ndarray]) -> None:
        self.set(state[0])

    def load(self) -> list[Scalar]:
        """One world's row, as traced scalars."""
        return [
            jit.cast(x, jit.precision()) for x in jit.rows(self, self.width, jit.FLOAT32).load()
        ]

    def store(self, values: list[Scalar]) -> None:
        """Overwrite one world's row with traced scalars."""
        jit.rows(self, self.width, jit.FLOAT32).store(values)

    def set(self, value: Any, nworld: int | None = None) -> None:
        """Copy `value` in. If `nworld` is given, a batch of another size is refused."""
        place = self._places.get(value.shape) if type(value) is np.ndarray else None
        if place and (nworld is None or nworld == len(self._view)):
            view, self._one_row = place
            view[...] = value
            return
        rows = self._as_rows(value)
        count = rows.shape[0]
        if count != 1 and nworld not in (None, count):
            raise self.error(self._wrong_shape(rows.shape, nworld))
        on_host = isinstance(rows, np.ndarray)
        if self.snapshot is None or count not in (1, self.snapshot.shape[0]):
            self._allocate(jit.get_device("cpu") if on_host else rows.device, count)
        self._write(rows)
        self._one_row = count == 1

    def array_for(self, device: Any, nworld: int) -> Any:
        """The live (nworld, width) Warp array. It may be written in place."""
        old = self.snapshot
        if old is None:
            raise TargetNotSet(f"{self.what} has not been set")
        if old.device != device or old.shape[0] != nworld:
            if old.shape[0] != nworld and not self._one_row:
                raise self.error(self._wrong_shape(old.shape, nworld))
            self._allocate(device, nworld)
            self._write(self._as_rows(old[:1] if old.shape[0] != nworld else old))
        return self.snapshot

    def _wrong_shape(self, shape: tuple[int, ...], nworld: int | None) -> str:
        batch = f"({nworld or 'nworld'}, {self.width})"
        return f"{self.what} must have shape ({self.width},) or {batch}, not {tuple(shape)}"

    def _as_rows(self, value: Any) -> Any:
        """`value` as a two-dimensional NumPy array, or as a float32 Warp array on a GPU."""
        dtype = value.dtype if isinstance(value, wp.array) else None
        if wp.types.type_is_transformation(dtype) or wp.types.type_is_quaternion(dtype):
            raise self.error(f"{self.what} cannot be of Warp's xyzw types: poses are wxyz_xyz")
        if not isinstance(value := scalars(value), wp.array | np.ndarray):
            value = numbers(value, self.what, self.error)
        if value.ndim not in (1, 2) or value.shape[-1] != self.width or not value.shape[0]:
            raise self.error(self._wrong_shape(value.shape, None))
        if isinstance(value, wp.array) and value.dtype != wp.float32:
            single = wp.empty(value.shape, dtype=wp.float32, device=value.device)
            wp.utils.array_cast(value.contiguous(), single)
            value = single
        if value.ndim == 2:
            return value
        return value.contiguous().reshape((1, -1)) if isinstance(value, wp.array) else value[None]

    def _allocate(self, device: Any, nworld: int) -> None:
        self.snapshot = wp.zeros((nworld, self.width), dtype=wp.float32, device=device)
        self._view, self._places = None, {}
        if device.is_cpu:
            self._view = view = self.snapshot.numpy()
            self._places[view.shape] = view, False
            self._places[1, self.width] = view, True
            self._places[self.width,] = view[0] if nworld == 1 else view, True

    def _write(self, rows: Any) -> None:
        target = self.snapshot
        if self._view is not None:
            self._view[...] = rows if isinstance(rows, np.ndarray) else to_numpy(rows)
            return
        if isinstance(rows, np.ndarray):
            # A copy: the GPU reads pinned memory only later, when its owner may have reused it.
            rows = keep_for_replay(np.array(rows, np.float32, order="C"), target)
            rows = wp.array(rows, wp.float32, device="cpu", copy=False)
        if rows.shape != target.shape or not rows.device.is_cpu:
            rows = rows.to(target.device)
        if rows.shape != target.shape:  # one row, repeated by a stride of 0
            layout = {"ptr": rows.ptr, "shape": target.shape, "strides": (0, rows.strides[1])}
            wp.copy(target, wp.array(dtype=wp.float32, device=rows.device, **layout))
        else:
            wp.copy(target, rows)
