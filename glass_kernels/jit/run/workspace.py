"""The heap memory of a sequential kernel, and the host's views of it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..trace.graph import FLOAT64, Kind, Scalar
from ..trace.sequential import Array
from .kernel import Kernel
from .program import Program

_LEAST_SIZE = 16  # entries of an `Array`: the widest SIMD vector


class Points:
    """`count` vectors of `width` entries in one `Array`, which a trace reads and writes by row."""

    def __init__(self, count: int, width: int, kind: Kind = FLOAT64) -> None:
        self.count, self.width = count, width
        self.array = Array(max(count * width, _LEAST_SIZE), kind)

    def __getitem__(self, index: Scalar) -> list[Scalar]:
        return [self.array[index * self.width + i] for i in range(self.width)]

    def __setitem__(self, index: Scalar, values: Sequence[Scalar]) -> None:
        for i, value in enumerate(values):
            self.array[index * self.width + i] = value


class Workspace:
    """Memory for every `Array` of a kernel, and the `program` that runs the kernel in it.

    The attributes of `shared` are the `Points` that the host uses too. The workspace has a NumPy
    view of each, of shape (count, width), under the same name. It serves one launch at a time.
    """

    def __init__(self, kernel: Kernel, shared: object) -> None:
        arrays = {key: key.allocate() for key in kernel.arrays if isinstance(key, Array)}
        self.program = Program(kernel, arrays, 1)
        for name, points in vars(shared).items():
            rows = arrays.get(points.array, points.array.allocate())[: points.count * points.width]
            setattr(self, name, rows.reshape(points.count, points.width))

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> np.ndarray: ...


class WorkspacePool:
    """Lends workspaces of one kernel, so that calls may overlap. Making it compiles the kernel."""

    def __init__(self, kernel: Kernel, shared: object) -> None:
        self._kernel, self._shared = kernel, shared
        self._idle = [Workspace(kernel, shared)]

    def borrow(self) -> Workspace:
        """Returns an idle workspace, or else a new one."""
        try:
            return self._idle.pop()
        except IndexError:
            return Workspace(self._kernel, self._shared)

    def give_back(self, workspace: Workspace) -> None:
        """Keep a workspace for the next call."""
        self._idle.append(workspace)
