"""The search kernels of one solver, and the arrays that a call hands to them."""

import threading
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
import warp as wp

from glass_kernels import jit
from glass_kernels.jit import FLOAT32, FLOAT64, Kind

from ..collision import CollisionScene
from ..program import traced
from .descent import Descent
from .result import PoseResult
from .search import Counts, Search

_Kinds = tuple[Kind, Kind]
_DOUBLES = (FLOAT64, FLOAT64)


class Options(NamedTuple):
    """What a launch reads besides its rows."""

    counts: Counts
    tolerances: tuple[float, float]  # a distance, and the chord of an angle
    slack: tuple[float, float]  # of position and of orientation: see `descent`
    precision: Kind


class Launcher:
    """Calls from several threads may overlap."""

    def __init__(self, descent: Descent, scene: CollisionScene | None) -> None:
        self._descent, self._scene = descent, scene
        self._kernel, self._program = cache(self.kernel), cache(self._build)
        self._per_thread = threading.local()

    def kernel(
        self, spread: bool = False, precision: Kind = FLOAT32, kinds: _Kinds = _DOUBLES
    ) -> jit.Kernel:
        """Trace the search for a batch, or with `spread` for one row, with inputs of `kinds`."""

        def trace() -> None:
            search = Search(self._descent, self._scene, kinds)
            search.one_row() if spread else search.each_row()

        name = f"the pose search for {'one target' if spread else 'batches'}"
        return traced(trace, name, precision)

    def one(self, target: np.ndarray, q0: np.ndarray, settings: Options) -> PoseResult:
        """Solve one row on the CPU. The arguments hold one row each; the target in any shape."""
        own: dict[Any, _OneRow] = self._per_thread.__dict__
        if settings.precision not in own:
            own[settings.precision] = _OneRow(self._kernel(True, settings.precision))
        return own[settings.precision].solve(target, q0, settings)

    def on_host(self, targets: np.ndarray, q0: np.ndarray, settings: Options) -> PoseResult:
        """Solve packed rows of float64 on the CPU."""
        n = len(targets)
        result = PoseResult(np.empty((n, q0.shape[1])), np.empty(n, bool), np.empty(n), np.empty(n))
        return self._solve(targets, q0, result, settings, "cpu", _DOUBLES)

    def on_device(self, targets: Any, q0: Any, settings: Options) -> PoseResult:
        """Queue one launch over packed Warp arrays, on their device. The results stay there."""
        n, device = targets.shape[0], targets.device
        result = PoseResult(
            wp.empty((n, q0.shape[1]), wp.float64, device),
            *(wp.empty(n, dtype, device) for dtype in (wp.bool, wp.float64, wp.float64)),
        )
        return self._solve(targets, q0, result, settings, device.alias, (_kind(targets), _kind(q0)))

    def _solve(
        self, targets: Any, q0: Any, out: PoseResult, settings: Options, device: str, kinds: _Kinds
    ) -> PoseResult:
        arrays = dict(zip(out._fields, out), targets=targets, q0=q0, **_tables(settings, device))
        self._program(settings.precision, kinds, device).run(arrays, targets.shape[0])
        return out

    def _build(self, precision: Kind, kinds: _Kinds, device: str) -> jit.Program:
        return jit.Program(self._kernel(False, precision, kinds), device=device)


def _kind(array: Any) -> Kind:
    return FLOAT32 if array.dtype == wp.float32 else FLOAT64


@lru_cache(64)
def _tables(settings: Options, device: str) -> dict[str, Any]:
    """The settings as the tables that `Search` declares. They are never written again."""
    tables = {
        "counts": np.array(settings.counts, np.uint32),
        "tolerances": np.array(settings.tolerances),
        "slack": np.array(settings.slack),
    }
    return tables if device == "cpu" else {k: wp.array(a, device=device) for k, a in tables.items()}


class _OneRow:
    """One thread's buffers: copying a row in and out is quicker than binding new arrays."""

    def __init__(self, kernel: jit.Kernel) -> None:
        self._target, self._q0, q = (
            np.zeros((1, kernel.graph.arrays[name].width)) for name in ("targets", "q0", "q")
        )
        self._result = PoseResult(q, np.zeros(1, bool), np.zeros(1), np.zeros(1))
        self._shaped: dict[tuple[int, ...], np.ndarray] = {}
        self._settings = Options(Counts(0, 0, 0, 0, 0), (0.0, 0.0), (0.0, 0.0), FLOAT32)
        arrays = {name: table.copy() for name, table in _tables(self._settings, "cpu").items()}
        arrays |= {"targets": self._target, "q0": self._q0, **self._result._asdict()}
        self._program = jit.Program(kernel, arrays, 1)

    def solve(self, target: np.ndarray, q0: np.ndarray, settings: Options) -> PoseResult:
        if settings is not self._settings:
            for name, table in _tables(settings, "cpu").items():
                self._program.arrays[name][:] = table
            self._settings = settings
        if (shape := target.shape) not in self._shaped:
            self._shaped[shape] = self._target.reshape(shape)
        self._shaped[shape][...] = target
        self._q0[...] = q0
        self._program.run()
        q, success, position, orientation = self._result
        return PoseResult(q.copy(), success.copy(), position.copy(), orientation.copy())
