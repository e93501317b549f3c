"""The one table that holds all hulls, trees, triangles and points."""

import threading
from collections.abc import Iterable
from weakref import WeakKeyDictionary

import numpy as np

from ..geometry import Geometry
from .schema import BLOCK

_RESERVED = 2 * BLOCK  # zeros at the start
_SMALL = 2**20  # numbers; a smaller array is never worth shrinking


class Store:
    """Geometry is only ever appended, so a launch that has an earlier table is not disturbed.

    Replacing a cloud thus does not copy the meshes beside it. When the array is full, what is
    still in use moves to a new one.
    """

    _table: np.ndarray
    _places: WeakKeyDictionary[Geometry, int]

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._start(0)

    def __reduce__(self) -> tuple[type, tuple]:
        return Store, ()

    def has(self, shape: Geometry) -> bool:
        """Whether `place` would not have to copy it."""
        return shape in self._places

    def place(self, wanted: Iterable[Geometry]) -> tuple[np.ndarray, dict[Geometry, int]]:
        """A table that holds all of these, and the place of each."""
        wanted = [each for each in dict.fromkeys(wanted) if each.block.size]
        needed = sum(each.block.size for each in wanted)
        with self._lock:
            missing = sum(each.block.size for each in wanted if each not in self._places)
            room = len(self._array) - len(self._table)
            if missing > room or len(self._array) > max(8 * needed, _SMALL):
                self._start(2 * needed)
            for each in wanted:
                if each not in self._places:
                    used = len(self._table)
                    self._table, self._places[each] = self._array[: used + each.block.size], used
                    self._table[used:] = each.block
            return self._table, {each: self._places[each] // BLOCK for each in wanted}

    def _start(self, room: int) -> None:
        self._array = np.zeros(_RESERVED + room, np.float32)
        self._table, self._places = self._array[:_RESERVED], WeakKeyDictionary[Geometry, int]()
