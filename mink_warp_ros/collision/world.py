"""The obstacles and the margin at one moment, as the tables that a launch binds."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

SOLID_WIDTH = 17


class World(NamedTuple):
    """An immutable snapshot. An edit returns the next one, which shares the unchanged tables.

    Row i of a table describes the ith of `obstacles`. A last, unused row keeps it from being empty.
    """

    obstacles: Mapping[str | int, Any] = {}  # by name; the model's own planes by geom id
    solids: np.ndarray = np.zeros((1, SOLID_WIDTH), np.float32)  # see `Solid`
    spans: np.ndarray = np.zeros((1, 2), np.int32)  # each obstacle's first check, and their number
    counts: np.ndarray = np.zeros(1, np.int32)  # the number of obstacles
    margin: np.ndarray = np.zeros(1)  # metres

    def put(self, key: str | int, obstacle: Any, solid: list[float], checks: range) -> "World":
        """With an obstacle added, or in place of the one that has this key."""
        span = checks.start, len(checks)
        return self._spliced({**self.obstacles, key: obstacle}, key, [solid], [span])

    def without(self, key: str) -> "World":
        """With an obstacle removed."""
        del (obstacles := dict(self.obstacles))[key]
        return self._spliced(obstacles, key, [], [])

    def _spliced(self, obstacles: Mapping, key: str | int, *rows: list) -> "World":
        start = [*self.obstacles, key].index(key)
        end = start + (key in self.obstacles)
        solids, spans = (
            np.concatenate([old[:start], new or old[:0], old[end:]], dtype=old.dtype)
            for old, new in zip((self.solids, self.spans), rows)
        )
        return World(obstacles, solids, spans, np.array([len(obstacles)], np.int32), self.margin)
