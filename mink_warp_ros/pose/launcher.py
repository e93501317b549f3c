"""The search kernels of one solver, and the arrays that a call hands to them."""

import threading
from typing import Any

import numpy as np
import warp as wp

from glass_kernels import jit
from glass_kernels.jit import FLOAT32, FLOAT64, Kind

from ..errors import ModelError
from ..program import MAX_OPERATIONS
from .descent import Descent
from .result import PoseResult
from .search import Counts, Search

TUNE = np.array([0.02, 3.0, 0.7, 0.1, 10.0, 50.0, 2, 1.0, 0.7, 10.0, 0.1, 1.0], np.float32)


class Launcher:
    """Runs searches in one precision. Each thread gets launches of its own, so calls may overlap."""

    def __init__(self, descent: Descent, scene: Any, precision: Kind) -> None:
        self._descent, self._scene, self._precision = descent, scene, precision
        self._nq, self._width = descent.space.model.nq, 7 * len(descent.goals)
        self._kernels: dict[tuple[bool, tuple[Kind, Kind]], jit.Kernel] = {}
        self._lock = threading.Lock()
        self._local = threading.local()

    def kernel(
        self, spread: bool = False, kinds: tuple[Kind, Kind] = (FLOAT64, FLOAT64)
    ) -> jit.Kernel:
        """The kernel for a batch, or with `spread` for one row, whose inputs are of those kinds."""
        with self._lock:
            if (spread, kinds) not in self._kernels:
                search = Search(self._descent, None, kinds)
                name = f"pose search ({'one target' if spread else 'batches'})"
                trace = search.one_row if spread else search.each_row
                kernel = jit.Kernel(trace, self._precision, name=name)
                if kernel.size > MAX_OPERATIONS:
                    raise ModelError(
                        f"the pose search would have {kernel.size} operations, and the limit is "
                        f"{MAX_OPERATIONS}: use fewer frames, or move fewer joints"
                    )
                self._kernels[spread, kinds] = kernel
            return self._kernels[spread, kinds]

    def one(
        self,
        target: np.ndarray,
        q0: np.ndarray,
        counts: tuple[int, ...],
        tolerances: tuple[float, float],
    ) -> PoseResult:
        """Solve one row on the CPU, through buffers that stay bound."""
        try:
            bound = self._local.one
        except AttributeError:
            bound = self._local.one = _OneRow(self.kernel(spread=True), self._nq, self._width)
        return bound.solve(target, q0, counts, tolerances)

    def many(
        self,
        targets: Any,
        q0: Any,
        counts: tuple[int, ...],
        tolerances: tuple[float, float],
        device: Any,
    ) -> PoseResult:
        """Solve packed rows: float64 NumPy arrays on the CPU, Warp arrays on a GPU."""
        n = targets.shape[0]
        tables = np.array(counts, np.uint32), np.array(tolerances)
        if device.is_cpu:
            result = PoseResult(
                np.empty((n, self._nq)), np.empty(n, bool), np.empty(n), np.empty(n)
            )
        arrays = dict(
            zip(
                ("targets", "q0", *PoseResult._fields, "counts", "tolerances"),
                (targets, q0, *result, *tables),
            )
        )
        arrays["tune"] = TUNE.astype(np.float32 if self._precision == FLOAT32 else np.float64)
        launches = self._local.__dict__
        if "many" not in launches:
            launches["many"] = self.kernel().prepare(device)
        launch = launches["many"]
        launch.rebind(arrays, n)
        launch()
        launch.arrays.clear()
        return result


class _OneRow:
    def __init__(self, kernel: jit.Kernel, nq: int, width: int) -> None:
        self._nq = nq
        self._target, self._q0 = np.zeros((1, width)), np.zeros((1, nq))
        self._flat = self._target[0]
        self._out, self._success = np.zeros((1, nq + 2)), np.zeros(1, bool)
        self._counts, self._tolerances = np.zeros(len(Counts._fields), np.uint32), np.zeros(2)
        self._settings: Any = None
        arrays = {
            "targets": self._target,
            "q0": self._q0,
            "q": self._out[:, :nq],
            "success": self._success,
            "position_error": self._out[:, nq],
            "orientation_error": self._out[:, nq + 1],
            "counts": self._counts,
            "tolerances": self._tolerances,
            "tune": TUNE if kernel.graph.precision == FLOAT32 else TUNE.astype(float),
        }
        self._launch = kernel.bind(arrays, 1)
        self._views = [arrays[name] for name in PoseResult._fields]

    def solve(
        self,
        target: np.ndarray,
        q0: np.ndarray,
        counts: tuple[int, ...],
        tolerances: tuple[float, float],
    ) -> PoseResult:
        if (counts, tolerances) != self._settings:
            self._counts[:], self._tolerances[:] = self._settings = counts, tolerances
        self._target[...] = target
        self._q0[...] = q0
        self._launch()
        q, success, position, orientation = self._views
        return PoseResult(q.copy(), success.copy(), position.copy(), orientation.copy())
