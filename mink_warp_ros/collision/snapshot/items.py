"""An obstacle as a scene stores it (`Item`) and as users see it (`Obstacle`).

A *world* is a row of a batch. Where something may differ between worlds, it has a sequence of
*entries*: entry i is for world i, and the last also stands for all later worlds.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...model.frames import Frame
from ..geometry import Geometry

Rule = tuple[bool | None, ...]
"""Entries that say whether a pair may touch. None leaves the default."""

Rules = Mapping[frozenset[str | int], Rule]
"""The rules from `allow` and `forbid`, by pair. An obstacle is its name, and a link its body id."""

Margins = Mapping[frozenset[str | int], tuple[float | None, ...]]
"""The entries from `set_margin` in metres, by pair as in `Rules`. None leaves the default."""


def kept_apart(rule: Rule | None, usually: bool, worlds: int = 0) -> list[bool]:
    """Returns whether a pair is checked, for at least `worlds` worlds. `usually` is the default."""
    apart = [usually if allowed is None else not allowed for allowed in rule or (None,)]
    return apart + apart[-1:] * (worlds - len(apart))


class _Description(NamedTuple):
    shape: str
    pose: tuple[float, ...]
    size: tuple[float, ...]


class Obstacle(_Description):
    """A read-only description of an obstacle: the tuple (shape, pose, size), with two attributes.

    `pose` is wxyz_xyz, and `size` holds the lengths that were given to `add_<shape>`, in metres.

    Attributes:
        link: The link that it is attached to in world 0, or None. `pose` is relative to that.
        data: A mesh's (vertices, faces) or a cloud's (n, 3) points, in the frame of `pose`.
    """

    link: str | None = None
    data: Any = None
    _geometry: Geometry | None = None  # stands for `data` in comparisons

    def __eq__(self, other: Any) -> bool:
        extras = getattr(other, "link", None), getattr(other, "_geometry", None)
        return tuple.__eq__(self, other) is True and (self.link, self._geometry) == extras

    def __ne__(self, other: Any) -> bool:
        return not self == other

    __hash__ = tuple.__hash__


class Hold(NamedTuple):
    """An attachment: the link that carries an obstacle, and the other bodies that it may touch."""

    link: str
    frame: Frame
    touching: frozenset[int]


@dataclass(frozen=True, eq=False)
class Item:
    """An immutable obstacle: its shape, and its entries of pose and attachment."""

    shape: str
    size: tuple[float, ...]
    geometry: Geometry | None  # None for an empty cloud
    poses: np.ndarray  # (entries, 7) wxyz_xyz, in the frame of the hold, or else of the world
    holds: tuple[Hold | None, ...] = (None,)

    @cached_property
    def obstacle(self) -> Obstacle:
        """The description that users see, which is that of world 0."""
        obstacle = Obstacle(self.shape, tuple(self.poses[0].tolist()), self.size)
        obstacle.link = self.holds[0].link if self.holds[0] else None
        if self.geometry and self.geometry.block.size:
            obstacle._geometry, points = self.geometry, self.geometry.vertices
            obstacle.data = (points, self.geometry.faces) if self.shape == "mesh" else points
        elif not self.geometry:
            obstacle.data = np.zeros((0, 3), np.float32)
        return obstacle

    def entry(self, world: int) -> int:
        """Returns the index of the entry that describes a world."""
        return min(world, len(self.holds) - 1)

    def widened(self, count: int) -> "Item":
        """Returns an equivalent item with at least `count` entries."""
        entries = np.minimum(np.arange(max(count, len(self.holds))), len(self.holds) - 1)
        holds = self.holds + self.holds[-1:] * (count - len(self.holds))
        return replace(self, poses=self.poses[entries], holds=holds)

    def moved(self, entries: Sequence[int], poses: np.ndarray) -> "Item":
        """Returns a copy with new poses in these entries, except where it is attached."""
        holds = [self.holds[i] for i in entries]
        is_held = np.array([hold is not None for hold in holds])[:, None]
        return self.placed(entries, np.where(is_held, self.poses[list(entries)], poses), holds)

    def placed(self, entries: Sequence[int], poses: Any, holds: Sequence[Hold | None]) -> "Item":
        """Returns a copy with these entries replaced. If all are then equal, one is kept."""
        new_poses, new_holds = self.poses.copy(), list(self.holds)
        new_poses[list(entries)] = poses
        for entry, hold in zip(entries, holds):
            new_holds[entry] = hold
        alike = len(set(new_holds)) == 1 and (new_poses == new_poses[0]).all()
        kept = 1 if alike else len(new_holds)
        return replace(self, poses=new_poses[:kept], holds=tuple(new_holds[:kept]))
