"""An obstacle as a scene stores it (`Item`) and as users see it (`Obstacle`).

A *world* is a row of a batch. `placement.py` explains *entries* and *frames*.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..geometry import POINT, Geometry
from .placement import Box, Entries, Hold, Presence, frame_and_box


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


class Item:
    """An immutable obstacle: its shape, and its pose and attachment in each world.

    Attributes:
        geometry: None for an empty cloud.
        pose: The wxyz_xyz in world 0: in the frame of `hold`, or else of the world.
        hold: The attachment in world 0.
        entries: The poses and attachments of all worlds, unless those are alike.
        frame: `pose` as kernels read it.
        box: A box around it in the worlds where it is not attached, or None if there are none.
        held: Its attachments.
        is_plain: Whether it is a primitive with one pose in the world, as most obstacles are.
    """

    def __init__(
        self,
        shape: str,
        size: tuple[float, ...],
        geometry: Geometry | None,
        pose: tuple[float, ...],
        hold: Hold | None = None,
        entries: Entries | None = None,
    ) -> None:
        self.shape, self.size, self.geometry = shape, size, geometry
        self.pose, self.hold, self.entries = pose, hold, entries
        self.frame, box = frame_and_box(geometry or POINT, pose, hold)
        self.box: Box | None = box
        self.held: tuple[Presence, ...] = ()
        self._obstacle: Obstacle | None = None
        self.is_plain = not (hold or entries or (geometry and geometry.block.size))
        if hold or entries:
            presences = [*entries.presences()] if entries else [Presence(hold, box)]
            self.box = next((each.box for each in presences if not each.hold), None)
            self.held = tuple(each for each in presences if each.hold)

    @property
    def obstacle(self) -> Obstacle:
        """The description that users see, which is that of world 0."""
        if self._obstacle is None:
            obstacle = tuple.__new__(Obstacle, (self.shape, self.pose, self.size))
            if self.hold:
                obstacle.link = self.hold.link
            if not self.geometry:
                obstacle.data = np.zeros((0, 3), np.float32)
            elif self.geometry.block.size:
                obstacle._geometry, points = self.geometry, self.geometry.vertices
                obstacle.data = (points, self.geometry.faces) if self.shape == "mesh" else points
            self._obstacle = obstacle
        return self._obstacle

    @property
    def width(self) -> int:
        """The number of entries, which is 1 if all worlds are alike."""
        return len(self.entries.choices) if self.entries else 1

    def hold_in(self, world: int) -> Hold | None:
        """Returns its attachment in one world."""
        return self.entries.hold_in(world) if self.entries else self.hold

    def pose_in(self, world: int) -> tuple[float, ...]:
        """Returns its wxyz_xyz in one world, relative to the link that holds it there, if any."""
        if not self.entries:
            return self.pose
        return tuple(self.entries.poses[min(world, self.width - 1)].tolist())

    def moved(self, worlds: Sequence[int] | None, poses: Any) -> "Item":
        """Returns a copy with new poses as in `placed`, except where it is attached."""
        if not self.held:
            return self.placed(worlds, poses, None)
        named = range(self.width) if worlds is None else worlds
        free = [row for row, world in enumerate(named) if not self.hold_in(world)]
        if not free:
            return self
        rows = poses if len(poses) == 1 else poses[free]
        count = 0 if worlds is None else max(worlds) + 2
        return self._with_entries(count, [named[row] for row in free], rows, None)

    def placed(self, worlds: Sequence[int] | None, poses: Any, hold: Hold | None) -> "Item":
        """Returns a copy with another attachment, and other poses, in some worlds.

        There is one pose, or one for each of `worlds`. None stands for those of all the entries.
        """
        if worlds is not None:
            return self._with_entries(max(worlds) + 2, worlds, poses, hold)
        if len(poses) > 1:
            return self._with_entries(0, range(self.width), poses, hold)
        pose = poses[0] if type(poses[0]) is tuple else tuple(map(float, poses[0]))
        return Item(self.shape, self.size, self.geometry, pose, hold)

    def reshaped(self, other: "Item") -> "Item":
        """Returns an item with the shape of `other`, and the poses and attachments of this one."""
        if entries := self.entries:
            for hold in self.entries.holds:
                worlds = entries.where(hold)
                poses = entries.poses[worlds]
                entries = entries.placed(other.geometry or POINT, 0, worlds, poses, hold)
        return Item(other.shape, other.size, other.geometry, self.pose, self.hold, entries)

    def _with_entries(
        self, count: int, worlds: Sequence[int], poses: Any, hold: Hold | None
    ) -> "Item":
        shape = self.geometry or POINT
        entries = self.entries or Entries.of(shape, self.pose, self.hold)
        entries = entries.placed(shape, count, worlds, poses, hold)
        first = tuple(entries.poses[0].tolist()), entries.holds[0]
        kept = None if entries.are_alike(worlds[0]) else entries
        return Item(self.shape, self.size, self.geometry, *first, kept)
