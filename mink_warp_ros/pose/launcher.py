"""The search kernels of one solver, and the arrays that a call hands to them."""

import threading
from typing import Any, NamedTuple

import numpy as np
import warp as wp

from glass_kernels import jit
from glass_kernels.jit import FLOAT32, FLOAT64, Kind

from ..collision import CollisionScene
from ..errors import ModelError
from ..program import MAX_OPERATIONS
from .descent import Descent
from .result import PoseResult
from .search import Counts, Search

_Kinds = tuple[Kind, Kind]
_DOUBLES = (FLOAT64, FLOAT64)


class Settings(NamedTuple):
    """What a launch reads besides its rows."""

    counts: Counts
    tolerances: tuple[float, float]  # a distance, and the chord of an angle
    precision: Kind


class Launcher:
    """Each thread gets launches of its own, so calls may overlap."""

    def __init__(self, descent: Descent, scene: CollisionScene | None) -> None:
        self._descent, self._scene, self._nq = descent, scene, descent.space.model.nq
        self._kernels: dict[tuple[bool, Kind, _Kinds], jit.Kernel] = {}
        self._lock = threading.Lock()
        self._local = threading.local()

    def kernel(
        self, spread: bool = False, precision: Kind = FLOAT32, kinds: _Kinds = _DOUBLES
    ) -> jit.Kernel:
        """The kernel for a batch, or with `spread` for one row, whose inputs are of `kinds`."""

        def trace() -> None:
            search = Search(self._descent, self._scene, kinds)
            search.one_row() if spread else search.each_row()

        with self._lock:
            if (spread, precision, kinds) not in self._kernels:
                name = f"the pose search for {'one target' if spread else 'batches'}"
                kernel = jit.Kernel(trace, precision, name=name)
                if kernel.size > MAX_OPERATIONS:
                    raise ModelError(
                        f"{name} would have {kernel.size} operations, and the limit is "
                        f"{MAX_OPERATIONS}: use fewer frames, or move fewer joints"
                    )
                self._kernels[spread, precision, kinds] = kernel
            return self._kernels[spread, precision, kinds]

    def one(self, target: np.ndarray, q0: np.ndarray, settings: Settings) -> PoseResult:
        """Solve one row on the CPU. The arguments hold one row each, in any shape."""
        own = self._local.__dict__
        if settings.precision not in own:
            own[settings.precision] = _OneRow(self.kernel(True, settings.precision))
        return own[settings.precision].solve(target, q0, settings)

    def many(self, targets: Any, q0: Any, settings: Settings) -> PoseResult:
        """Solve packed rows, of float64 NumPy arrays or of Warp arrays. Results are alike."""
        n, on_host = targets.shape[0], isinstance(targets, np.ndarray)
        shapes = (n, self._nq), n, n, n
        if on_host:
            device, kinds = jit.get_device("cpu"), _DOUBLES
            result = PoseResult(*map(np.empty, shapes, (float, bool, float, float)))
        else:
            device = targets.device
            kinds = _kind(targets), _kind(q0)
            types = wp.float64, wp.bool, wp.float64, wp.float64
            result = PoseResult(*(wp.empty(s, t, device) for s, t in zip(shapes, types)))
        own, key = self._local.__dict__, (device.alias, settings.precision, kinds)
        if key not in own:
            own[key] = _Bound(self.kernel(False, settings.precision, kinds), device)
        bound: _Bound = own[key]
        bound.apply(settings)
        bound.launch.rebind({"targets": targets, "q0": q0, **result._asdict()}, n)
        bound.launch()
        if device.is_cpu:  # a GPU may still be reading them
            bound.launch.arrays.clear()
        return result


def _kind(array: Any) -> Kind:
    return FLOAT32 if array.dtype == wp.float32 else FLOAT64


class _Bound:
    """A launch with its tables, which are written only when the settings change."""

    def __init__(self, kernel: jit.Kernel, device: Any) -> None:
        self.launch, self.settings = kernel.prepare(device), None
        self._counts = wp.zeros(len(Counts._fields), wp.uint32, device)
        self._tolerances = wp.zeros(2, wp.float64, device)
        self._tables = {"counts": self._counts, "tolerances": self._tolerances}
        for key in kernel.graph.arrays:
            if not isinstance(key, str):  # the scene's
                self._tables[key] = key.array_for(self.launch.device, 1)
        self.launch.rebind(self._tables)
        on_host = self.launch.device.is_cpu
        self._views = [t.numpy() for t in (self._counts, self._tolerances)] if on_host else None

    def apply(self, settings: Any) -> None:
        if settings != self.settings:
            if self._views:
                self._views[0][:], self._views[1][:] = settings.counts, settings.tolerances
            else:
                self._counts.assign(np.array(settings.counts, np.uint32))
                self._tolerances.assign(np.array(settings.tolerances))
            self.settings = settings


class _OneRow(_Bound):
    """Copying a row in and out of arrays that stay bound is quicker than binding new ones."""

    def __init__(self, kernel: jit.Kernel) -> None:
        super().__init__(kernel, "cpu")
        self._target, self._q0, q = (
            np.zeros((1, kernel.graph.arrays[name].width)) for name in ("targets", "q0", "q")
        )
        self._result = PoseResult(q, np.zeros(1, bool), np.zeros(1), np.zeros(1))
        self._shaped: dict[tuple[int, ...], np.ndarray] = {}
        self.launch.rebind({"targets": self._target, "q0": self._q0, **self._result._asdict()}, 1)

    def solve(self, target: np.ndarray, q0: np.ndarray, settings: Settings) -> PoseResult:
        if settings is not self.settings:
            self.apply(settings)
        if (shape := target.shape) not in self._shaped:
            self._shaped[shape] = self._target.reshape(shape)
        self._shaped[shape][...] = target
        self._q0[...] = q0
        self.launch()
        q, success, position, orientation = self._result
        return PoseResult(q.copy(), success.copy(), position.copy(), orientation.copy())
