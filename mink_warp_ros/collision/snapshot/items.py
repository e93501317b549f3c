"""An obstacle as a scene keeps it: its shape, and where it is in each world of a batch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...model.frames import Frame
from ..geometry import Geometry

Rule = tuple[bool | None, ...]
"""Whether two things may touch in each world, or None for as usual. Entries are as in `Item`."""

Rules = Mapping[frozenset[str | int], Rule]
"""What callers have said. An obstacle goes by its name, and a link by its body's id."""

Margins = Mapping[frozenset[str | int], tuple[float | None, ...]]
"""The margins of single pairs in metres, or None for the usual. Keys and entries are as above."""


def kept_apart(rule: Rule | None, usually: bool, worlds: int = 0) -> list[bool]:
    """For each of at least that many worlds, whether a pair is checked."""
    apart = [usually if allowed is None else not allowed for allowed in rule or (None,)]
    return apart + apart[-1:] * (worlds - len(apart))


class _Description(NamedTuple):
    shape: str
    pose: tuple[float, ...]
    size: tuple[float, ...]


class Obstacle(_Description):
    """What was added: `pose` is wxyz_xyz, and `size` holds the lengths given to `add_<shape>`.

    Attributes:
        link: What it is attached to in world 0, and what `pose` is then relative to; or None.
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
    """The link that carries an obstacle, and the other bodies that it may touch."""

    link: str
    frame: Frame
    touching: frozenset[int]


@dataclass(frozen=True, eq=False)
class Item:
    """Entry i of `poses` and `holds` is for world i. The last is also for all later worlds."""

    shape: str
    size: tuple[float, ...]
    geometry: Geometry | None  # a cloud may be empty
    poses: np.ndarray  # (k, 7), relative to the hold's link, or else to the model's world
    holds: tuple[Hold | None, ...] = (None,)

    @cached_property
    def obstacle(self) -> Obstacle:
        """As callers see it."""
        obstacle = Obstacle(self.shape, tuple(self.poses[0].tolist()), self.size)
        obstacle.link = self.holds[0].link if self.holds[0] else None
        if self.geometry and self.geometry.block.size:
            obstacle._geometry, points = self.geometry, self.geometry.vertices
            obstacle.data = (points, self.geometry.faces) if self.shape == "mesh" else points
        elif not self.geometry:
            obstacle.data = np.zeros((0, 3), np.float32)
        return obstacle

    def entry(self, world: int) -> int:
        """The entry that describes a world."""
        return min(world, len(self.holds) - 1)

    def widened(self, count: int) -> "Item":
        """With at least `count` entries."""
        entries = np.minimum(np.arange(max(count, len(self.holds))), len(self.holds) - 1)
        holds = self.holds + self.holds[-1:] * (count - len(self.holds))
        return replace(self, poses=self.poses[entries], holds=holds)

    def moved(self, entries: Sequence[int], poses: np.ndarray) -> "Item":
        """With new poses for those of these entries that no link holds."""
        holds = [self.holds[i] for i in entries]
        is_held = np.array([hold is not None for hold in holds])[:, None]
        return self.placed(entries, np.where(is_held, self.poses[list(entries)], poses), holds)

    def placed(self, entries: Sequence[int], poses: Any, holds: Sequence[Hold | None]) -> "Item":
        """With some entries replaced."""
        new_poses, new_holds = self.poses.copy(), list(self.holds)
        new_poses[list(entries)] = poses
        for entry, hold in zip(entries, holds):
            new_holds[entry] = hold
        alike = len(set(new_holds)) == 1 and (new_poses == new_poses[0]).all()
        kept = 1 if alike else len(new_holds)
        return replace(self, poses=new_poses[:kept], holds=tuple(new_holds[:kept]))
