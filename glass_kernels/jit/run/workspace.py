"""The heap memory of a sequential kernel, and the host's views of it."""

import threading
from collections.abc import Sequence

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


class Workspace(threading.local):
    """Memory for every `Array` of a kernel, and the `program` that runs the kernel in it.

    The attributes of `shared` are the `Points` that the host uses too. The workspace has a NumPy
    view of each, of shape (count, width), under the same name. Each thread that uses it gets its
    own memory, so calls may overlap.
    """

    def __init__(self, kernel: Kernel, shared: object) -> None:
        arrays = {key: key.allocate() for key in kernel.arrays if isinstance(key, Array)}
        self.program = Program(kernel, arrays, 1)
        for name, points in vars(shared).items():
            rows = arrays.get(points.array, points.array.allocate())[: points.count * points.width]
            setattr(self, name, rows.reshape(points.count, points.width))
