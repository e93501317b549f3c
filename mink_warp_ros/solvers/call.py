"""The arguments of a solve, kept in a table so that changing them needs no new kernel."""

import math
from numbers import Real
from typing import Any

import warp as wp

from glass_kernels import jit
from glass_kernels.jit import Scalar

from ..exceptions import InvalidArgument, InvalidDamping
from ..runtime.inputs import LARGE, Shared

MAX_ITERATIONS = 1_000_000


class Call:
    """The table of a solve's arguments: the most iterations, dt, damping and whether q advances."""

    def __init__(self, device: str, default_iterations: int) -> None:
        self._device = jit.get_device(device)
        self._default = default_iterations
        self._table = Shared([0.0] * 4)
        self._captured: dict[tuple[Any, ...], Any] = {}  # what users' CUDA graphs copy from
        self._written: tuple[Any, ...] = ()  # the arguments that the table is known to hold
        self.iterations = 0

    def __fingerprint__(self) -> Shared:
        return self._table

    def set(self, arguments: tuple[Any, ...]) -> None:
        """Check (dt, damping, iterations, advance), and make the next launch use them.

        A caller's own CUDA graph records the copy too, so it keeps the arguments of its capture.
        """
        is_capturing = self._device.is_cuda and self._device.stream.is_capturing
        if arguments == self._written and not is_capturing:
            return
        dt, damping, iterations, advance = arguments
        iterations = self._default if iterations is None else iterations
        if not isinstance(dt, Real) or not 1e-12 <= float(dt) < LARGE:
            raise InvalidArgument(f"dt must be positive and finite, not {dt}")
        if not 1 <= iterations <= MAX_ITERATIONS or iterations % 1:
            raise InvalidArgument(f"iterations must be 1 to {MAX_ITERATIONS}, not {iterations}")
        if damping is not None and not (isinstance(damping, Real) and 0 <= float(damping) <= LARGE):
            raise InvalidDamping(f"damping must be in [0, {LARGE:g}], not {damping}")
        values = (iterations, dt, math.nan if damping is None else damping, advance)
        if is_capturing:
            source = self._captured.setdefault(values, wp.array(values, wp.float32, device="cpu"))
            wp.copy(self._table.array_for(self._device, 1), source)
        else:
            self._table.set(values)
        self.iterations = iterations
        self._written = () if self._captured else arguments  # A replay overwrites the table.

    def load(self) -> tuple[Scalar, Scalar, Scalar, Scalar]:
        """The traced (dt, damping, iterations, advance). A damping that was not given is NaN."""
        table = self._table
        return table[1], table[2], jit.cast(table[0], jit.INT), table[3] != 0.0
