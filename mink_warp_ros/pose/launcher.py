"""The search kernels of one solver, and the arrays that a call hands to them."""

import threading
from typing import Any, NamedTuple

import numpy as np
import warp as wp

from glass_kernels import jit
from glass_kernels.jit import FLOAT32, FLOAT64, Kind

from ..collision import CollisionScene
from ..exceptions import ModelError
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
    slack: tuple[float, float]  # of position and of orientation: see `descent`
    precision: Kind


class _PerThread(threading.local):
    def __init__(self) -> None:
        self.launches: dict[Any, Any] = {}


class Launcher:
    """Each thread gets launches of its own, so calls may overlap."""

    def __init__(self, descent: Descent, scene: CollisionScene | None) -> None:
        self._descent, self._scene = descent, scene
        self._kernels: dict[tuple[bool, Kind, _Kinds], jit.Kernel] = {}
        self._lock = threading.Lock()
        self._local = _PerThread()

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
        """Solve one row on the CPU. The arguments hold one row each; the target in any shape."""
        own = self._local.launches
        if settings.precision not in own:
            own[settings.precision] = _OneRow(self.kernel(True, settings.precision))
        return own[settings.precision].solve(target, q0, settings)

    def on_host(self, targets: np.ndarray, q0: np.ndarray, settings: Settings) -> PoseResult:
        """Solve packed rows of float64 on the CPU."""
        own, key = self._local.launches, ("host", settings.precision)
        if key not in own:
            own[key] = _HostRows(self.kernel(False, settings.precision))
        return own[key].solve(targets, q0, settings)

    def on_device(self, targets: Any, q0: Any, settings: Settings) -> PoseResult:
        """Queue one launch over packed Warp arrays, where they are. The results stay there."""
        n, device = targets.shape[0], targets.device
        kinds = _kind(targets), _kind(q0)
        own, key = self._local.launches, (device.alias, settings.precision, kinds)
        if key not in own:
            own[key] = _Bound(self.kernel(False, settings.precision, kinds), device)
        result = PoseResult(
            wp.empty((n, q0.shape[1]), wp.float64, device),
            *(wp.empty(n, dtype, device) for dtype in (wp.bool, wp.float64, wp.float64)),
        )
        own[key].apply(settings)
        own[key].launch.rebind({"targets": targets, "q0": q0, **result._asdict()}, n)
        own[key].launch()
        return result


def _kind(array: Any) -> Kind:
    return FLOAT32 if array.dtype == wp.float32 else FLOAT64


class _Bound:
    """A launch with its tables, which are written only when the settings change."""

    def __init__(self, kernel: jit.Kernel, device: Any) -> None:
        self.launch = kernel.prepare(device)
        self.settings: Settings | None = None
        device, names = self.launch.device, kernel.graph.arrays
        self._values: dict[str, np.ndarray] = {
            "counts": np.zeros(len(Counts._fields), np.uint32),
            "tolerances": np.zeros(2),
            "slack": np.ones(2),
        }
        self.tables = {key: key.array_for(device, 1) for key in names if not isinstance(key, str)}
        for name, values in self._values.items():
            self.tables[name] = values if device.is_cpu else wp.array(values, device=device)
        self.launch.rebind(self.tables)

    def apply(self, settings: Settings) -> None:
        if settings != self.settings:
            for name, values in self._values.items():
                values[:] = getattr(settings, name)
                if self.tables[name] is not values:
                    self.tables[name].assign(values)
        self.settings = settings


class _HostRows(_Bound):
    """Points the launch at arrays that are known to fit, which is much quicker than binding."""

    def __init__(self, kernel: jit.Kernel) -> None:
        super().__init__(kernel, "cpu")
        # `Search` declares its rows first: the targets, q0, and the results in their order.
        tables = [self.tables[key] for key in kernel.graph.arrays if key in self.tables]
        self._table_words = [word for table in tables for word in (table.ctypes.data, 0, 1)]

    def solve(self, targets: np.ndarray, q0: np.ndarray, settings: Settings) -> PoseResult:
        n = len(targets)
        result = PoseResult(np.empty((n, q0.shape[1])), np.empty(n, bool), np.empty(n), np.empty(n))
        arrays = targets, q0, *result
        words = [word for a in arrays for word in (a.ctypes.data, a.strides[0], len(a))]
        self.apply(settings)
        self.launch.point(words + self._table_words, n)
        self.launch()
        return result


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
