"""Storage for the records of all robots, and the compiling of control stages over it."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any, get_type_hints

import numpy as np

from glass_kernels import jit


class Fleet:
    """One float64 array for each type of record: a row per robot, or one row that all share."""

    def __init__(self, robots: int, shared: Sequence[tuple], own: Sequence[tuple]) -> None:
        self.robots = robots
        self._initial = {type(record): record for record in [*shared, *own]}
        self._arrays: dict[Hashable, np.ndarray] = {
            type(record): np.tile(np.array(jit.flatten(record), float), (rows, 1))
            for rows, records in ((1, shared), (robots, own))
            for record in records
        }

    def view(self, kind: type) -> Any:
        """A record of that type whose fields are writable arrays, with the robot as first index."""
        array = self._arrays[kind]
        return _views(self._initial[kind], array, iter(range(array.shape[1])))

    def compile(
        self, stage: Callable[..., tuple], arrays: Mapping[Any, np.ndarray] | None = None
    ) -> jit.Program:
        """A program that runs `stage` for every robot.

        Each argument gets the record of its annotated type, and the records that `stage` returns
        are stored. `arrays` are any others that it declares with `jit.rows`.
        """
        hints = get_type_hints(stage)
        del hints["return"]

        def rows(kind: type) -> jit.Rows:
            return jit.rows(kind, self._arrays[kind].shape[1])

        def trace() -> None:
            given = [_traced(self._initial[k], iter(rows(k).load())) for k in hints.values()]
            for record in stage(*given):
                rows(type(record)).store(jit.flatten(record))

        kernel = jit.Kernel(trace, jit.FLOAT64)
        return jit.Program(kernel, {**self._arrays, **(arrays or {})}, self.robots)


def _traced(example: Any, values: Iterator[jit.Scalar]) -> Any:
    """The next of `values`, in the shape of `example`."""
    if not isinstance(example, tuple | list):
        return next(values) != 0.0 if isinstance(example, bool) else next(values)
    items = [_traced(item, values) for item in example]
    return type(example)(*items) if hasattr(example, "_fields") else type(example)(items)


def _views(example: Any, array: np.ndarray, columns: Iterator[int]) -> Any:
    """The next columns of `array`, in the shape of `example`."""
    if hasattr(example, "_fields"):
        return type(example)(*(_views(item, array, columns) for item in example))
    own = [next(columns) for _ in jit.flatten(example)]
    return array[:, own[0] : own[-1] + 1].reshape(len(array), *np.shape(example))
