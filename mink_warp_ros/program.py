"""A traced function bound to the worlds of a configuration and to the inputs that it reads."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping
from typing import Any

from glass_kernels import jit

from . import parameter
from .exceptions import ModelError

MAX_OPERATIONS = 120_000
"""The most operations in one kernel. Past it, compiling would take minutes."""


class Program:
    """`trace` over `nworld` worlds. Keys that are not in `arrays` are `Shared` or `PerWorld`."""

    def __init__(
        self,
        trace: Callable[[], object],
        device: Any,
        nworld: int,
        arrays: Mapping[Any, Any],
        name: str | None = None,
    ) -> None:
        self.device, self.nworld, self.arrays = device, nworld, arrays
        self.kernel = jit.Kernel(trace, name=name)
        if self.kernel.size > MAX_OPERATIONS:
            raise ModelError(
                f"{name or 'the kernel'} would have {self.kernel.size} operations, and the limit "
                f"is {MAX_OPERATIONS}: use fewer tasks or constraint rows, or move fewer joints"
            )
        self.launch = self.kernel.bind(self._resolve(), nworld, device)
        self._seen = parameter.reallocations

    def _resolve(self) -> dict[Hashable, Any]:
        return {
            key: self.arrays[key] if key in self.arrays else key.array_for(self.device, self.nworld)
            for key in self.kernel.graph.arrays
        }

    def ready(self) -> jit.Launch:
        """The launch, bound to the arrays that the inputs have now."""
        if self._seen != parameter.reallocations:
            bound = self.launch.arrays
            moved = {
                key: array for key, array in self._resolve().items() if array is not bound[key]
            }
            if moved:
                self.launch.rebind(moved)
            self._seen = parameter.reallocations
        return self.launch


class Recent(OrderedDict[Hashable, Any]):
    """A cache that forgets what was used longest ago, so that throwaway tasks do not pile up."""

    capacity = 64

    def find(self, key: Hashable, build: Callable[[], Any]) -> Any:
        """The entry for `key`, built if there is none."""
        if key not in self:
            self[key] = build()
            if len(self) > self.capacity:
                self.popitem(last=False)
        self.move_to_end(key)
        return self[key]
