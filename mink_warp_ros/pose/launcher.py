"""The host's side of the pose search: builds its kernels, and hands them the arrays of a call."""

import threading
from collections.abc import Callable
from concurrent.futures import CancelledError
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import warp as wp

from glass_kernels import jit
from glass_kernels.jit import FLOAT32, FLOAT64, Kind

from ..collision import CollisionScene
from ..runtime.cancel import is_stopped, quick_turns, run_stoppably
from ..runtime.inputs import keep_for_replay
from ..runtime.kernels import traced
from .among_obstacles import each_row_pooled
from .descent import Descent
from .on_gpu import LaunchSeries, each_row_in_launches
from .search import Counts, PoseSearch

_SCENE_COST = 20.0  # of an attempt, since loops over obstacles and triangles repeat operations

Schedule = Callable[[PoseSearch], None]
"""Traces a kernel: it decides which lane or thread makes which attempt, and when."""


class PoseResult(NamedTuple):
    """Joints for each target: NumPy arrays, or Warp arrays if the targets were on a GPU.

    Attributes:
        q: (n, nq) float64. Where `success` is false, the closest found; do not command it.
        success: (n,) bool. Whether q meets the tolerances, the limits and the model's
            constraints, and collides nowhere.
        position_error: (n,) metres, of the worst frame. NaN for a row that was not valid.
        orientation_error: (n,) radians, likewise.
    """

    q: Any
    success: Any
    position_error: Any
    orientation_error: Any


class Options(NamedTuple):
    """The settings of one launch, which all of its targets share."""

    counts: Counts
    tolerances: tuple[float, float]  # a distance, and the chord of an angle
    slack: tuple[float, float]  # factors that ease a met position or orientation: see `descent`
    precision: Kind
    offsets: tuple[float, ...] = ()  # per frame, if any has one: a rotation matrix and a position


class Launcher:
    """The kernels of one solver, each compiled when it is first needed. Calls may overlap."""

    def __init__(self, descent: Descent, scene: CollisionScene | None) -> None:
        self._descent, self._scene = descent, scene
        self._cost = _SCENE_COST if scene else 1.0
        self.kernel = cache(self._trace)
        self._program = cache(jit.Program)
        self._series = cache(partial(LaunchSeries, has_scene=scene is not None))
        self._per_thread = threading.local()

    def __reduce__(self) -> tuple[Any, ...]:
        return Launcher, (self._descent, self._scene)

    def _trace(
        self, schedule: Schedule, precision: Kind, kinds: tuple[Kind, ...], has_offsets: bool
    ) -> jit.Kernel:
        """Returns the kernel of a schedule. Targets and q0 are of `kinds`, or float64."""
        arguments = self._descent, self._scene, kinds or (FLOAT64, FLOAT64), has_offsets
        what = "one target" if schedule is PoseSearch.one_row else "batches"
        name = f"the pose search for {what}"
        return traced(lambda: schedule(PoseSearch(*arguments)), name, precision)

    def one(self, target: np.ndarray, q0: np.ndarray, options: Options) -> PoseResult:
        """Solve one target on the CPU. It may have any shape that holds one row."""
        own: dict[Any, _OneRow] = self._per_thread.__dict__
        if (form := (options.precision, (), bool(options.offsets))) not in own:
            kernel = self.kernel(PoseSearch.one_row, *form)
            lanes = kernel.lanes // 2  # the fewest, as in float64
            own[form] = _OneRow(kernel, options, quick_turns(kernel, 1, self._cost) * lanes)
        return own[form].solve(target, q0, options)

    def batch(self, targets: Any, q0: Any, options: Options, wait: bool = True) -> PoseResult:
        """Solve packed rows of NumPy arrays, or of Warp arrays on their device.

        Unless told to `wait`, it only queues the work of a GPU.
        """
        kinds = tuple(FLOAT32 if a.dtype is wp.float32 else FLOAT64 for a in (targets, q0))
        count, on_host = len(targets), isinstance(targets, np.ndarray)
        device = "cpu" if on_host else targets.device.alias
        on_cpu = each_row_pooled if self._scene else PoseSearch.each_row
        schedule = on_cpu if device == "cpu" else each_row_in_launches
        kernel = self.kernel(schedule, options.precision, kinds, bool(options.offsets))
        result = _empty_result(count, q0.shape[1], None if on_host else device)
        is_captured = device != "cpu" and targets.device.is_capturing
        tables = _captured_tables(options, result.q) if is_captured else _tables(options, device)
        arrays = dict(result._asdict(), targets=targets, q0=q0, **tables)
        if device == "cpu":
            launch = partial(self._program(kernel).run, arrays, count)
        else:
            attempts = options.counts.last_attempt + 1 - options.counts.first_attempt
            launch = partial(self._series(kernel, device).run, arrays, count, attempts, wait)

        def launch_and_wait() -> None:
            launch()
            if not on_host:
                wp.synchronize_stream(targets.device.stream)

        if wait and options.counts.attempts > quick_turns(kernel, count, self._cost):
            run_stoppably(launch_and_wait)
        else:
            launch()
        if is_stopped():
            raise CancelledError("the pose search was stopped")  # Some rows were never written.
        return result


def _empty_result(n: int, nq: int, device: str | None = None) -> PoseResult:
    """Returns an unfilled result of n rows: NumPy arrays, or Warp arrays on `device`."""
    empty, real = (partial(wp.empty, device=device), wp.float64) if device else (np.empty, float)
    return PoseResult(empty((n, nq), real), empty(n, bool), empty(n, real), empty(n, real))


@lru_cache(64)
def _tables(options: Options, device: str) -> dict[str, Any]:
    """Returns the options as the tables that `PoseSearch` declares. Nothing may write them."""
    tables = {
        "counts": np.array(options.counts, np.uint32),
        "tolerances": np.array(options.tolerances),
        "slack": np.array(options.slack),
    } | ({"offsets": np.array(options.offsets)} if options.offsets else {})
    return tables if device == "cpu" else {k: wp.array(a, device=device) for k, a in tables.items()}


def _captured_tables(options: Options, output: Any) -> dict[str, Any]:
    """Returns tables that the CUDA graph being captured fills itself. They live with `output`."""
    tables = {
        name: wp.array(keep_for_replay(table, output), device=output.device)
        for name, table in _tables(options, "cpu").items()
    }
    vars(output)["_tables"] = tables
    return tables


class _OneRow:
    """One thread's program for one target. Copying a row in and out is quicker than binding it."""

    def __init__(self, kernel: jit.Kernel, options: Options, most_attempts: float) -> None:
        self._most_attempts = most_attempts  # with more, a search runs where Ctrl-C can end it
        width, nq = (kernel.arrays[name].width for name in ("targets", "q0"))
        self._target, self._q0 = np.zeros((1, width)), np.zeros((1, nq))
        self._result = _empty_result(1, nq)
        self._options = options
        self._shaped: dict[tuple[int, ...], np.ndarray] = {}  # views of `_target`
        arrays = {name: table.copy() for name, table in _tables(self._options, "cpu").items()}
        arrays |= {"targets": self._target, "q0": self._q0, **self._result._asdict()}
        self._program = jit.Program(kernel, arrays, 1)

    def solve(self, target: np.ndarray, q0: np.ndarray, options: Options) -> PoseResult:
        if options is not self._options:
            for name, table in _tables(options, "cpu").items():
                self._program.arrays[name][:] = table
            self._options = options
        if (shape := target.shape) not in self._shaped:
            self._shaped[shape] = self._target.reshape(shape)
        self._shaped[shape][...] = target
        self._q0[...] = q0
        if options.counts.attempts <= self._most_attempts:
            self._program.run()
        else:
            run_stoppably(self._program.run)
        q, success, position, orientation = self._result
        return PoseResult(q.copy(), success.copy(), position.copy(), orientation.copy())
